"""The REST protocol, on both servers."""

import base64
import gzip
import json
import math
from pathlib import Path

import pytest

RECORDED = Path(__file__).with_name("rest_cases.json")  # from TensorFlow Serving 2.19.1
ROW = {"x": 1, "color": "red"}


def _comparable(case, body):
    if case["compare"] == "bytes":
        return b"".join(body.split())
    content = json.loads(body, parse_constant=str)
    if case["compare"] == "metadata":
        signatures = content["metadata"]["signature_def"]["signature_def"]
        for name in ("half_in", "half_out", "classify", "regress"):
            signatures.pop(name, None)
        for signature in signatures.values():
            for tensor in (*signature["inputs"].values(), *signature["outputs"].values()):
                del tensor["name"]
    return json.dumps(content, sort_keys=True)  # as text, so that 1 and 1.0 differ


def test_exchanges_recorded_from_tensorflow_serving(server):
    cases = json.loads(RECORDED.read_bytes())
    wrong = {}
    for case in cases:
        status, body = server.request(case["method"], case["path"], case["body"] and case["body"].encode())
        expected = base64.b64decode(case["response_b64"]) if "response_b64" in case else case["response"]
        if status != case["status"] or (
            status == 200 and _comparable(case, body) != _comparable(case, expected)
        ):
            wrong[case["name"]] = status, body[:300]
    assert len(cases) > 100
    assert wrong == {}


def test_rows_and_columns(server):
    row = {"color_id": 1, "score": 4.5, "label": "high"}
    assert server.predict("tiny", instances=[ROW]) == (200, {"predictions": [row]})
    columns = {name: [value] for name, value in row.items()}
    assert server.predict("tiny", inputs={"x": [1], "color": ["red"]}) == (200, {"outputs": columns})


def test_a_lone_input_and_output_need_no_names(server):
    reply = server.predict("tiny/versions/1", signature_name="matrix", instances=[[0, 2]])
    assert reply == (200, {"predictions": [[2.0, 3.0]]})


def test_a_missing_number_is_a_bare_nan(server):
    status, reply = server.predict("tiny", instances=[{"x": math.nan, "color": ""}])
    assert status == 200
    assert math.isnan(reply["predictions"][0]["score"])


def test_floats_keep_six_digits_or_nine(server):
    _, reply = server.predict("tiny", signature_name="identity", inputs=[0.1, 1 / 3, 1e-7])
    assert reply == {"outputs": [0.1, 0.333333343, 1e-7]}


def test_bytes_travel_as_base64(server):
    _, reply = server.predict("tiny", signature_name="blob", instances=[{"b64": "AP8A"}])
    assert reply == {"predictions": [{"echo_bytes": {"b64": "AP8A"}, "size": 3}]}


def test_a_gzip_body(server):
    body = gzip.compress(json.dumps({"instances": [ROW] * 20}).encode())
    status, reply = server.request("POST", "/v1/models/tiny:predict", body, {"Content-Encoding": "gzip"})
    assert status == 200, reply
    assert json.loads(reply)["predictions"][0]["score"] == 4.5


@pytest.mark.parametrize(
    ("model", "body", "status"),
    [
        ("tiny", {"instances": [{"x": None, "color": "red"}]}, 400),
        ("tiny", {"instances": [{"x": "1", "color": "red"}]}, 400),
        ("tiny", {"instances": [{"x": 1}]}, 400),
        ("tiny", {"instances": [ROW | {"more": 1}]}, 400),
        ("tiny", {"instances": []}, 400),
        ("tiny", {"inputs": [[1], [2, 3]], "signature_name": "matrix"}, 400),
        ("tiny", {"inputs": [-1], "signature_name": "checked"}, 400),
        ("tiny", {"inputs": [1], "signature_name": "other"}, 400),
        ("sign", {"inputs": {}, "signature_name": "describe"}, 400),
        ("tiny/versions/9", {"instances": [ROW]}, 404),
        ("other", {"instances": [ROW]}, 404),
    ],
)
def test_errors(server, model, body, status):
    found, reply = server.predict(model, **body)
    assert found == status
    assert reply["error"]


def test_status_and_metadata(server):
    fine = {"state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}
    assert server.get("/v1/models/sign") == (200, {"model_version_status": [{"version": "1", **fine}]})
    _, metadata = server.get("/v1/models/tiny/metadata")
    assert metadata["model_spec"] == {"name": "tiny", "version": "2", "signature_name": ""}
    x = metadata["metadata"]["signature_def"]["signature_def"]["matrix"]["inputs"]["x"]
    assert (x["dtype"], [dim["size"] for dim in x["tensor_shape"]["dim"]]) == ("DT_FLOAT", ["-1", "2"])
