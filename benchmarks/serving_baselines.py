"""What a user would write without tfleet. Run as `grpc|rest EXPORT PORT`, or `export FOLDER`."""

import sys
from concurrent.futures import ThreadPoolExecutor

import tensorflow as tf

from benchmarks import serving_data as data


def serve_grpc(export: str, port: str) -> None:
    import grpc
    from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc

    model = tf.saved_model.load(export)
    signature = model.signatures["serving_default"]

    class Service(prediction_service_pb2_grpc.PredictionServiceServicer):
        def Predict(self, request, context):
            outputs = signature(
                **{name: tf.constant(tf.make_ndarray(t)) for name, t in request.inputs.items()}
            )
            return predict_pb2.PredictResponse(
                outputs={name: tf.make_tensor_proto(values.numpy()) for name, values in outputs.items()}
            )

    server = grpc.server(ThreadPoolExecutor())
    prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(Service(), server)
    server.add_insecure_port(f"127.0.0.1:{port}")
    server.start()
    server.wait_for_termination()


def serve_rest(export: str, port: str) -> None:
    """Without FastAPI's validation and thread pool, both of which would slow it."""
    import uvicorn
    from fastapi import FastAPI, Request
    from fastapi.responses import JSONResponse

    model = tf.saved_model.load(export)
    signature = model.signatures["serving_default"]
    app = FastAPI()

    @app.post(f"/v1/models/{data.NAME}:predict")
    async def predict(request: Request) -> JSONResponse:
        rows = (await request.json())["instances"]
        columns = {name: [row[name] for row in rows] for name in rows[0]}
        types = {name: tf.float32 if name in data.NUMBERS else tf.string for name in columns}
        outputs = signature(**{name: tf.constant(columns[name], types[name]) for name in columns})
        pairs = zip(outputs["prediction"].numpy(), outputs["probabilities"].numpy().tolist(), strict=True)
        return JSONResponse(
            {"predictions": [{"prediction": a.decode(), "probabilities": b} for a, b in pairs]}
        )

    uvicorn.run(app, host="127.0.0.1", port=int(port), access_log=False)


def export(folder: str) -> None:
    """`model.export()`, with a Keras preprocessing layer for each column."""
    import keras

    frame, inputs, features = data.training_table(), {}, []
    for name in data.NUMBERS:
        inputs[name] = keras.Input((1,), name=name)
        features.append(
            keras.layers.Normalization(mean=frame[name].mean(), variance=frame[name].var())(inputs[name])
        )
    for name, values in data.CATEGORIES.items():
        inputs[name] = keras.Input((1,), dtype="string", name=name)
        features.append(keras.layers.StringLookup(vocabulary=values, output_mode="one_hot")(inputs[name]))
    joined = keras.layers.Concatenate()(features)
    keras.Model(inputs, data.dense(joined.shape[1])(joined)).export(folder, verbose=False)


if __name__ == "__main__":
    {"grpc": serve_grpc, "rest": serve_rest, "export": export}[sys.argv[1]](*sys.argv[2:])
