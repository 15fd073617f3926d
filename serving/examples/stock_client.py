"""Calls a model with the stock `tensorflow-serving-api` stubs.

Usage: python stock_client.py [HOST:PORT]
"""

import sys

import grpc
import tensorflow as tf
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc

request = predict_pb2.PredictRequest(
    model_spec={"name": "houses"},
    inputs={
        "area": tf.make_tensor_proto([72.0, float("nan")], tf.float32),  # NaN is a missing number
        "town": tf.make_tensor_proto(["Leeds", ""]),  # and "" is missing text
    },
)
server = sys.argv[1] if len(sys.argv) > 1 else "localhost:8500"
# gRPC refuses replies past 4 MB unless it is told otherwise.
with grpc.insecure_channel(server, [("grpc.max_receive_message_length", -1)]) as channel:
    reply = prediction_service_pb2_grpc.PredictionServiceStub(channel).Predict(request, timeout=30)
print(tf.make_ndarray(reply.outputs["prediction"]).tolist())
