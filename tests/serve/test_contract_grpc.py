"""The gRPC protocol through the stock `tensorflow-serving-api` stubs, and the metrics, on both servers."""

import re

import grpc
import numpy as np
import pytest
import tensorflow as tf
from grpc import StatusCode
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc
from tensorflow_serving.apis import (
    get_model_metadata_pb2,
    get_model_status_pb2,
    model_service_pb2_grpc,
    predict_pb2,
    prediction_service_pb2_grpc,
)

X, RED = tf.make_tensor_proto([1.0]), tf.make_tensor_proto(["red"])


@pytest.fixture
def channel(server):
    with grpc.insecure_channel(server.grpc) as channel:
        yield channel


@pytest.fixture
def stub(channel):
    return prediction_service_pb2_grpc.PredictionServiceStub(channel)


def request(inputs=None, output_filter=(), **spec):
    inputs = inputs or {"x": X, "color": RED}
    return predict_pb2.PredictRequest(
        model_spec={"name": "tiny"} | spec, inputs=inputs, output_filter=output_filter
    )


def code_of(method, message):
    with pytest.raises(grpc.RpcError) as caught:
        method(message)
    return caught.value.code()


def test_a_reply_names_its_version_and_uses_typed_fields(stub):
    reply = stub.Predict(request())
    assert (reply.model_spec.name, reply.model_spec.version.value) == ("tiny", 2)
    assert reply.model_spec.signature_name == "serving_default"
    assert reply.outputs["score"].float_val == [4.5]
    assert reply.outputs["color_id"].int64_val == [1]
    assert reply.outputs["label"].string_val == [b"high"]


def test_a_version_and_outputs_can_be_chosen(stub):
    reply = stub.Predict(request(version={"value": 1}, output_filter=["score"]))
    assert {name: list(tensor.float_val) for name, tensor in reply.outputs.items()} == {"score": [3.5]}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"tensor_content": np.float32([1, 2, 3]).tobytes()}, [1, 2, 3]),
        ({"float_val": [1, 2]}, [1, 2, 2]),
        ({"float_val": [1, 2, 3, 4]}, [1, 2, 3]),
        ({}, [0, 0, 0]),
    ],
)
def test_the_forms_of_a_tensor(stub, fields, expected):
    x = {"dtype": "DT_FLOAT", "tensor_shape": {"dim": [{"size": 3}]}, **fields}
    assert stub.Predict(request({"x": x}, signature_name="identity")).outputs["y"].float_val == expected


SHORT = {"dtype": "DT_FLOAT", "tensor_shape": {"dim": [{"size": 3}]}, "tensor_content": b"1234"}


@pytest.mark.parametrize(
    ("message", "code"),
    [
        (request(name="other"), StatusCode.NOT_FOUND),
        (request(version={"value": 9}), StatusCode.NOT_FOUND),
        (request(version={"value": 0}), StatusCode.NOT_FOUND),
        (request(version_label="stable"), StatusCode.INVALID_ARGUMENT),
        (request(name=""), StatusCode.INVALID_ARGUMENT),
        (predict_pb2.PredictRequest(), StatusCode.INVALID_ARGUMENT),
        (request(signature_name="other"), StatusCode.FAILED_PRECONDITION),
        (request({"x": X}), StatusCode.INVALID_ARGUMENT),
        (request({"x": X, "colour": RED}), StatusCode.INVALID_ARGUMENT),
        (request({"x": X, "color": RED, "z": X}), StatusCode.INVALID_ARGUMENT),
        (request({"x": tf.make_tensor_proto([1.0], tf.float64), "color": RED}), StatusCode.INVALID_ARGUMENT),
        (request({"x": SHORT, "color": RED}), StatusCode.INVALID_ARGUMENT),
        (request({"x": tf.make_tensor_proto([-1.0])}, signature_name="checked"), StatusCode.INVALID_ARGUMENT),
        (request(output_filter=["other"]), StatusCode.INVALID_ARGUMENT),
        (request(output_filter=["score", "score"]), StatusCode.INVALID_ARGUMENT),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_errors(stub, message, code):
    assert code_of(stub.Predict, message) == code


def test_metadata(stub):
    message = get_model_metadata_pb2.GetModelMetadataRequest(model_spec={"name": "tiny"})
    assert code_of(stub.GetModelMetadata, message) == StatusCode.INVALID_ARGUMENT
    message.metadata_field.append("signature_def")
    reply, signatures = stub.GetModelMetadata(message), get_model_metadata_pb2.SignatureDefMap()
    assert reply.metadata["signature_def"].Unpack(signatures)
    assert set(signatures.signature_def["serving_default"].inputs) == {"x", "color"}
    assert reply.model_spec.version.value == 2


def test_status(channel):
    method = model_service_pb2_grpc.ModelServiceStub(channel).GetModelStatus
    reply = method(get_model_status_pb2.GetModelStatusRequest(model_spec={"name": "tiny"}))
    available = get_model_status_pb2.ModelVersionStatus.AVAILABLE
    assert [(s.version, s.state) for s in reply.model_version_status] == [(2, available), (1, available)]
    unknown = get_model_status_pb2.GetModelStatusRequest(model_spec={"name": "other"})
    assert code_of(method, unknown) == StatusCode.NOT_FOUND


def test_health(channel):
    check = health_pb2_grpc.HealthStub(channel).Check
    for service in ("", "PredictionService", "ModelService"):
        assert (
            check(health_pb2.HealthCheckRequest(service=service)).status
            == health_pb2.HealthCheckResponse.SERVING
        )
    assert code_of(check, health_pb2.HealthCheckRequest(service="tiny")) == StatusCode.NOT_FOUND


def test_reflection(channel):
    question = reflection_pb2.ServerReflectionRequest(list_services="")
    [reply] = reflection_pb2_grpc.ServerReflectionStub(channel).ServerReflectionInfo(iter([question]))
    assert "tensorflow.serving.PredictionService" in [s.name for s in reply.list_services_response.service]


def total(page, name, **labels):
    lines = re.findall(rf"^:tensorflow:serving:{name}{{(.*)}} (\S+)$", page, re.MULTILINE)
    return sum(
        float(value) for found, value in lines if all(f'{k}="{v}"' in found for k, v in labels.items())
    )


def test_metrics_have_the_same_names_labels_and_units(server, stub):
    before = server.metrics()
    stub.Predict(request())
    code_of(stub.Predict, request({"x": X}))
    server.predict("tiny", instances=[{"x": 1, "color": "red"}])
    after = server.metrics()

    def rise(name, **labels):
        return total(after, name, model_name="tiny", **labels) - total(
            before, name, model_name="tiny", **labels
        )

    assert rise("request_count", status="OK") == 2
    assert rise("request_count", status="INVALID_ARGUMENT") == 1
    assert rise("request_latency_count", API="Predict", entrypoint="GRPC") == 1
    assert rise("request_latency_bucket", API="predict", entrypoint="REST", le="+Inf") == 1
    assert rise("request_latency_sum") > 20  # microseconds: in any larger unit it would be a fraction of this
