"""The client, against real servers and against replicas that misbehave to order."""

import asyncio
import shutil
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import grpc
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfleet
from tests.serve import servers
from tests.support import wait_for
from tfleet.client import AsyncClient, Client, array_inputs
from tfleet.client.model import in_order
from tfleet.errors import InputError, TfleetError
from tfleet.store import rollout

ROW = {"x": 1, "note": "a"}


@pytest.fixture
def sign(server):
    with Client("sign", server.grpc) as client:
        yield client


@pytest.fixture
def tiny(server):
    with Client("tiny", server.grpc) as client:
        yield client


def test_a_frame_gives_a_frame_with_its_index_and_the_classes_named(sign):
    frame = pd.DataFrame({"other": 0, " Note": [None, 3], "X": ["-1.5", "2"]}, index=["b", "a"])
    result = sign.predict(frame)
    assert result.to_dict("index") == {
        "b": {"prediction": "minus", "probability_minus": 1, "probability_plus": 0},
        "a": {"prediction": "plus", "probability_minus": 0, "probability_plus": 1},
    }
    assert list(sign.predict(frame[:0])) == list(result)
    assert (sign.classes(), sign.version()) == (["minus", "plus"], 1)


@pytest.mark.parametrize(
    "data",
    [
        ROW,
        ROW | {"tags": ["a", "b"]},
        [ROW],
        pd.Series(ROW),
        {"x": [1], "note": [None]},
        {"x": np.array([1]), "note": np.array(["a"])},
        [[1, "a"]],
        np.array([[1.0, 2.0]]),
    ],
    ids=["row", "tagged", "rows", "series", "columns", "arrays", "lists", "matrix"],
)
def test_other_forms_give_arrays(sign, data):
    result = sign.predict(data)
    assert {name: array.tolist() for name, array in result.items()} == {
        "prediction": ["plus"],
        "probabilities": [[0, 1]],
    }


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"x": [1]}, "no column 'note'"),
        ({"x": ["lots"], "note": [""]}, "'lots' is not a finite number"),
        ({"x": [1, 2], "note": ["a"]}, "one length"),
        ({"x": [1, 2], "note": "ab"}, "'note' is not a list"),
        ({}, "no columns x, note. It has: none"),
        ([ROW, {"x": 1, "nte": "a"}], "index 1 has no column 'note'. The closest is 'nte'"),
        (np.ones((2, 3)), "in this order: x, note"),
        ("rows.csv", "Expected a DataFrame"),
    ],
)
def test_bad_input_is_named(sign, data, message):
    with pytest.raises(InputError, match=message):
        sign.predict(data)


def test_each_row_of_a_list_may_spell_its_keys_in_its_own_way(sign):
    rows = [{"x": -1, "note": "a"}, {"Note": "a", "X": 1}, {" x": 1, "note": None, "other": [1]}]
    assert sign.predict(rows)["probabilities"].tolist() == [[1, 0], [0, 1], [0, 1]]


def test_the_inputs_can_be_asked_for(sign, tiny):
    assert sign.inputs() == {"x": "number", "note": "category"}
    assert tiny.inputs() == {"color": "string [-1]", "x": "float32 [-1]"}


def test_a_model_that_tfleet_did_not_make(tiny):
    assert tiny.predict(pd.DataFrame({"x": [1], "color": ["red"]}))["score"].tolist() == [4.5]
    assert tiny.predict({"x": [1], "color": ["red"]})["label"].tolist() == ["high"]
    assert tiny.predict([[0, 2]], signature="matrix")["y"].tolist() == [[3, 4]]
    assert tiny.predict([b"\xff\0"], signature="blob")["echo_bytes"].tolist() == [b"\xff\0"]
    types = pd.DataFrame({"i64": [2**53 + 1], "i32": [-5], "u8": [255], "flag": [True], "f64": [0.1]})
    echoed = tiny.predict(types, signature="types").rename(columns=lambda name: name.removesuffix("_out"))
    assert echoed.to_dict() == types.to_dict()
    for column, value in [("u8", 300), ("i32", 1.5), ("i32", np.nan)]:
        with pytest.raises(InputError, match=f"'{column}' holds"):
            tiny.predict(types.assign(**{column: value}), signature="types")
    with pytest.raises(InputError, match=r"has shape \(1, 3\). Expected \(rows, 2\)"):
        tiny.predict([[1, 2, 3]], signature="matrix")
    with pytest.raises(InputError, match="must not be negative"):
        tiny.predict([-1], signature="checked")


def test_a_large_input_comes_back_in_order(tiny):
    x = np.arange(12 * array_inputs.CHUNK_ROWS + 5)
    np.testing.assert_array_equal(tiny.predict(x, signature="identity")["y"], x)


def test_a_reply_of_32_megabytes(tiny):
    blob = bytes(32 << 20)
    assert tiny.predict(blob, signature="blob")["echo_bytes"][0] == blob


def test_a_version_can_be_named(server):
    with Client("tiny", server.grpc, version=1) as client:
        assert client.predict([0], signature="vector")["y"] == [2]
    with Client("other", server.grpc) as client, pytest.raises(InputError, match="does not serve this model"):
        client.predict([0])


def test_the_async_form(server):
    async def main():
        async with AsyncClient("sign", server.grpc) as client:
            return await asyncio.gather(*(client.predict(ROW | {"x": x}) for x in range(-20, 20)))

    assert [reply["prediction"][0] for reply in asyncio.run(main())] == ["minus"] * 20 + ["plus"] * 20


def test_a_stored_version_runs_without_a_server(handmade_store):
    with tfleet.Client("sign", store=handmade_store.root, version=2) as client:
        assert client.predict(ROW)["prediction"] == ["above"]


def test_it_needs_no_tensorflow_and_imports_no_table_library_until_it_must(embedded):
    code = f"""
import sys
sys.modules["tensorflow"] = sys.modules["tensorflow_serving"] = sys.modules["keras"] = None
from tfleet import Client
assert not {{"pandas", "pyarrow", "pydantic"}} & sys.modules.keys()
print(Client("sign", "{embedded.grpc}").predict({ROW})["prediction"][0])
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "plus\n"


@contextmanager
def replica(upstream, before=lambda context: None, credentials=None):
    """Passes each call on to a server, after `before`. Yields its port."""

    class Relay(grpc.GenericRpcHandler):
        def service(self, call):
            def relay(request, context):
                before(context)
                reply = channel.unary_unary(call.method).future(request)
                return context.abort(reply.code(), reply.details()) if reply.exception() else reply.result()

            return grpc.unary_unary_rpc_method_handler(relay)

    with grpc.insecure_channel(upstream.grpc) as channel:
        server = grpc.server(ThreadPoolExecutor(4), [Relay()])
        address = "127.0.0.1:0"
        port = (
            server.add_secure_port(address, credentials) if credentials else server.add_insecure_port(address)
        )
        server.start()
        try:
            yield port
        finally:
            server.stop(0).wait()


def addresses(*ports):
    return "ipv4:" + ",".join(f"127.0.0.1:{port}" for port in ports)


def test_calls_are_spread_over_replicas_and_survive_the_loss_of_one(embedded):
    calls = Counter()
    with ExitStack() as lasting, ExitStack() as lost:
        ports = [
            stack.enter_context(replica(embedded, lambda _, name=name: calls.update([name])))
            for name, stack in enumerate([lasting, lasting, lost])
        ]
        client = lasting.enter_context(Client("tiny", addresses(*ports)))
        for _ in range(300):
            client.predict([1], signature="vector")
        assert min(calls[name] for name in range(3)) >= 60
        lost.close()
        assert [client.predict([2], signature="vector")["y"][0] for _ in range(6)] == [4] * 6


def test_each_answer_has_the_classes_of_the_version_that_gave_it(embedded, copy_of_store):
    store = copy_of_store()
    rollout.promote(store, "sign", 2)
    with (
        servers.embedded(store.root) as canary,
        Client("sign", addresses(embedded.port, canary.port)) as client,
    ):
        seen = set()

        def both_have_answered():
            [row] = client.predict(pd.DataFrame([ROW])).to_dict("records")
            assert row[f"probability_{row['prediction']}"] == 1
            seen.add(row["prediction"])
            return seen == {"plus", "above"}

        wait_for(both_have_answered)


@pytest.mark.parametrize(
    ("code", "retries", "attempts", "succeeds"),
    [
        ("UNAVAILABLE", 7, 3, True),
        ("RESOURCE_EXHAUSTED", 7, 3, True),
        ("UNAVAILABLE", 1, 2, False),
        ("INTERNAL", 7, 1, False),
    ],
)
def test_only_passing_faults_are_retried(embedded, code, retries, attempts, succeeds):
    calls = []

    def fail_twice(context):
        calls.append(1)
        if len(calls) <= 2:
            context.abort(grpc.StatusCode[code], "not now")

    with replica(embedded, fail_twice) as port, Client("sign", addresses(port), retries=retries) as client:
        if succeeds:
            assert client.version() == 1
        else:
            with pytest.raises(TfleetError, match="not now"):
                client.version()
    assert len(calls) == attempts


def test_a_silent_server_meets_the_deadline(embedded):
    release = threading.Event()
    with (
        replica(embedded, lambda _: release.wait()) as port,
        Client("sign", addresses(port), timeout=0.2) as client,
    ):
        try:
            with pytest.raises(TfleetError, match=r"did not answer within 0\.2 s"):
                client.predict(ROW)
        finally:
            release.set()


def test_wrong_addresses_are_explained(embedded):
    with pytest.raises(InputError, match="not a gRPC address"):
        Client("sign", embedded.rest)
    client = Client("sign", f"127.0.0.1:{embedded.rest_port}", retries=0)
    with client, pytest.raises(TfleetError, match="its gRPC port"):
        client.predict(ROW)


def test_tls_checks_the_certificate(embedded, tmp_path):
    if not shutil.which("openssl"):
        pytest.skip("openssl is missing")
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    credentials = grpc.ssl_server_credentials([(key.read_bytes(), certificate.read_bytes())])
    with replica(embedded, credentials=credentials) as port:
        with Client("sign", f"127.0.0.1:{port}", tls=certificate) as client:
            assert client.predict(ROW)["prediction"] == ["plus"]
        with Client("sign", f"127.0.0.1:{port}", tls=True, retries=0) as client, pytest.raises(TfleetError):
            client.predict(ROW)


@given(st.integers(0, 30), st.integers(1, 5))
def test_work_is_returned_in_order_and_taken_only_when_there_is_room(count, width):
    taken, results = [], []
    for result in in_order(lambda item: item, (taken.append(item) or item for item in range(count)), width):
        results.append(result)
        assert len(taken) - len(results) <= width
    assert results == list(range(count))
