"""`tfleet serve` under a memory cap, with a damaged model, vast replies and clients that stall."""

import json
import re
import resource
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import grpc
import numpy as np
import pytest

from tests.serve import handmade, servers
from tests.support import wait_for
from tfleet import wire
from tfleet.client import Client
from tfleet.serve import exports
from tfleet.serve.load import MAX_HELD_REQUESTS
from tfleet.serve.request_errors import MAX_GRPC_VALUES, MAX_JSON_VALUES, MAX_ROWS
from tfleet.store import rollout

CLASSES = 1000
CAP = 2 << 30
ROW = {"x": 1.0, "note": ""}
HEAD = b"POST /v1/models/sign:predict HTTP/1.1\r\nHost: here\r\nContent-Length: %d\r\n\r\n"


@pytest.fixture(scope="module")
def capped(copy_of_store):
    store, classes = copy_of_store(), [f"class {n}" for n in range(CLASSES)]
    rollout.promote(store, "wide", handmade.publish(store, "wide", lambda f: handmade.save_sign(f, classes)))
    (store.version("tiny", 2) / "saved_model.pb").write_bytes(b"damaged")
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 4096), hard))
    with servers.embedded(store.root) as server:
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (CAP, CAP))
        yield server
        peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]
        assert int(peak) << 10 < 0.75 * CAP


def columns(rows):
    return {"x": [1] * rows, "note": [""] * rows}


def test_it_starts_without_a_damaged_model_and_serves_the_others(capped):
    assert capped.predict("sign", instances=[ROW])[0] == 200
    [state] = capped.get("/v1/models/tiny")[1]["model_version_status"]
    assert "fails its checksum" in state["status"]["error_message"]


def test_too_many_rows_or_values_are_refused(capped):
    for model, rows, limit in (("wide", 10_000, MAX_JSON_VALUES), ("sign", MAX_ROWS + 1, MAX_ROWS)):
        status, reply = capped.predict(model, inputs=columns(rows))
        assert (status, f"limit is {limit:,}" in reply["error"]) == (413, True)
    assert capped.request("POST", "/v1/models/sign:predict", b'{"inputs": [' + b"[]," * 20_000_000)[0] == 413
    padded = wire.predict_request("wide", "", {"x": np.float32([]), "note": np.array([], object)})
    for tensor in padded.inputs.values():
        tensor.tensor_shape.dim[0].size = MAX_ROWS
    with grpc.insecure_channel(capped.grpc) as channel:
        call = channel.unary_unary(f"/{wire.PREDICTION_SERVICE}/Predict").future(padded.SerializeToString())
        assert call.code() == grpc.StatusCode.RESOURCE_EXHAUSTED


def test_the_client_splits_rows_whose_reply_is_too_large(capped):
    from tfleet.client.remote import RemoteModel

    x = np.resize(np.float32([-1, 1, 1]), MAX_GRPC_VALUES // CLASSES + 1)
    model = RemoteModel("wide", capped.grpc, timeout=300)
    outputs = model.run(wire.DEFAULT_SIGNATURE, {"x": x, "note": np.full(len(x), b"", object)}).outputs
    model.close()
    assert np.array_equal(outputs["probabilities"].argmax(1), x > 0)


def test_small_calls_are_answered_while_large_replies_are_made(capped):
    rows, answered = 1500, 0
    body = json.dumps({"instances": [ROW] * rows})
    with ThreadPoolExecutor(3) as threads, Client("sign", capped.grpc, retries=0) as client:
        large = [threads.submit(capped.request, "POST", "/v1/models/wide:predict", body) for _ in range(3)]
        while not all(call.done() for call in large):
            assert client.predict(ROW)["prediction"] == ["plus"]
            answered += not any(call.done() for call in large)
    assert answered >= 3
    predictions = json.loads(large[0].result()[1])["predictions"]
    assert predictions == [{"prediction": "class 1", "probabilities": [0, 1] + [0] * (CLASSES - 2)}] * rows


def test_stalled_uploads_shut_nobody_out_and_are_ended(capped):
    with ExitStack() as stack:

        def stall(sent):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", capped.rest_port), 120))
            connection.sendall(sent)
            return connection

        stalled = [stall(HEAD % 100 + b" ") for _ in range(MAX_HELD_REQUESTS + 10)]
        stalled += [stall(HEAD[:20]), *(stall(HEAD % (64 << 20) + bytes(63 << 20)) for _ in range(4))]
        assert capped.predict("sign", instances=[ROW])[0] == 200
        with Client("sign", capped.grpc, retries=0) as client:
            assert client.predict(ROW)["prediction"] == ["plus"]
        assert {connection.recv(12) for connection in stalled} == {b"HTTP/1.1 408"}
        wait_for(lambda: capped.predict("sign", instances=[ROW], padding=" " * (8 << 20))[0] == 200)


def test_a_version_larger_than_the_memory_is_not_loaded(tmp_path):
    (tmp_path / "saved_model.pb").touch()
    assert exports.lack_of_memory(tmp_path) is None
    (tmp_path / "variables").mkdir()
    with (tmp_path / "variables/data").open("wb") as sparse:
        sparse.truncate(4 << 40)
    assert "MB are free" in exports.lack_of_memory(tmp_path)
