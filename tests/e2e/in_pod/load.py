"""Steady load on a model, until standard input closes. Prints the replies of each kind of client, as JSON.

Only `client` may retry. The others count every failure.
"""

import http.client
import json
import sys
import threading
import urllib.request
from collections import Counter

import grpc
import numpy as np

import tfleet
from tfleet import wire
from tfleet.wire import PREDICTION_SERVICE
from tfleet.wire.serving_pb2 import PredictResponse

NAME, ROW = sys.argv[1], json.loads(sys.argv[2])
stop = threading.Event()


def plain_grpc():
    channel = grpc.insecure_channel("tfleet-serving:8500")
    call = channel.unary_unary(
        f"/{PREDICTION_SERVICE}/Predict", response_deserializer=PredictResponse.FromString
    )
    feeds = {column: np.float32([value]) for column, value in ROW.items()}
    request = wire.predict_request(NAME, wire.DEFAULT_SIGNATURE, feeds).SerializeToString()
    return lambda: f"version {call(request, timeout=30).model_spec.version.value}"


def rest():
    url, body = (
        f"http://tfleet-serving:8501/v1/models/{NAME}:predict",
        json.dumps({"instances": [ROW]}).encode(),
    )
    return lambda: f"answer {json.load(urllib.request.urlopen(url, body, timeout=30))['predictions'][0]}"


def kept_alive():
    connection, body = (
        http.client.HTTPConnection("tfleet-serving", 8501, 30),
        json.dumps({"instances": [ROW]}),
    )

    def call():
        connection.request("POST", f"/v1/models/{NAME}:predict", body.encode())
        return f"answer {json.load(connection.getresponse())['predictions'][0]}"

    return call


def client():
    model = tfleet.Client(NAME, "tfleet-headless:8500")
    return lambda: f"answer {model.predict(ROW)['prediction'][0]}"


def run(call, replies):
    while not stop.wait(0.04):
        try:
            replies[call()] += 1
        except Exception as error:
            replies[f"FAILED {error}"] += 1


KINDS = (plain_grpc, rest, kept_alive, client)
replies = {kind.__name__: Counter() for kind in KINDS}
threads = [threading.Thread(target=run, args=(kind(), replies[kind.__name__])) for kind in KINDS]
for thread in threads:
    thread.start()
print("started", flush=True)
sys.stdin.read()
stop.set()
for thread in threads:
    thread.join()
print(json.dumps(replies))
