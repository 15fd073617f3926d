"""What `tfleet serve` does beyond the protocol: rollouts, limits and stopping."""

import gzip
import json
import re
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import grpc
import numpy as np
import psutil
import pytest

from tests.serve import handmade, servers
from tests.support import cli, wait_for
from tfleet import wire
from tfleet.client import Client
from tfleet.errors import InputError, TfleetError
from tfleet.serve.load import MAX_HELD_REQUESTS
from tfleet.serve.models import read_config
from tfleet.serve.request_errors import MAX_REQUEST_BYTES
from tfleet.serve.status import wait_until_served
from tfleet.store import Store, files, rollout

ROW = {"x": 1.0, "note": ""}
PREDICT = "/tensorflow.serving.PredictionService/Predict"


@pytest.fixture(scope="module")
def changing(copy_of_store):
    """A server on a store that has been moved since its config was written."""
    first = copy_of_store()
    store = Store.at(first.root.rename(first.root.with_name("moved")))
    with servers.embedded(store.root) as server:
        yield store, server


def answer(server):
    return server.predict("sign", instances=[ROW])[1]["predictions"][0]["prediction"]


def promote(store, version):
    rollout.promote(store, "sign", version)
    assert wait_until_served(store, "sign", version) == 1


def spin(seconds):
    return wire.predict_request("sign", "spin", {"seconds": np.float32([seconds])}).SerializeToString()


@contextmanager
def steady_load(server):
    """Calls over both protocols, never retried. Yields the answers seen; a failure is raised at the end."""
    seen, stop = set(), threading.Event()

    def over_grpc():
        with Client("sign", server.grpc, retries=0) as client:
            while not stop.wait(0.002):
                seen.add(("grpc", client.predict(ROW)["prediction"][0]))

    def over_rest():
        while not stop.wait(0.002):
            seen.add(("rest", answer(server)))

    with ThreadPoolExecutor() as threads:
        callers = [threads.submit(caller) for caller in (over_grpc, over_rest) * 2]
        try:
            yield seen
        finally:
            stop.set()
            for caller in callers:
                caller.result()


def test_promote_and_rollback_return_once_served_and_fail_no_request(changing):
    store, server = changing
    with steady_load(server) as seen:
        wait_for(lambda: {("grpc", "plus"), ("rest", "plus")} <= seen)
        promote(store, 2)
        assert answer(server) == "above"
        assert 'tfleet_served_version{model_name="sign"} 2' in server.metrics()
        wait_for(lambda: {("grpc", "above"), ("rest", "above")} <= seen)
        wait_until_served(store, "sign", rollout.rollback(store, "sign"))
        assert answer(server) == "plus"
    states = {s["version"]: s["state"] for s in server.get("/v1/models/sign")[1]["model_version_status"]}
    assert states == {"1": "AVAILABLE", "2": "END"}


@pytest.mark.parametrize(
    "spoil",
    [
        lambda folder: shutil.rmtree(folder / "variables"),
        lambda folder: (folder / "saved_model.pb").write_bytes(b"damaged"),
        lambda folder: handmade.write_warmup(
            folder, {"x": np.ones(2, "float32"), "note": np.array([*"abc"])}
        ),
    ],
    ids=["no variables", "damaged graph", "failing warm-up"],
)
def test_the_old_version_stays_when_a_new_one_fails_to_load(changing, spoil):
    store, server = changing
    version = handmade.publish(store, "sign", lambda f: spoil(shutil.copytree(store.version("sign", 2), f)))
    with pytest.raises(TfleetError, match=f"could not load version {version} of sign"):
        promote(store, version)
    assert answer(server) == "plus"
    [state] = server.get(f"/v1/models/sign/versions/{version}")[1]["model_version_status"]
    assert state["state"] == "END"
    assert state["status"]["error_message"]
    promote(store, 1)


def test_other_weights_under_the_same_number_are_loaded(changing):
    store, server = changing
    shutil.copytree(store.version("sign", 1), store.version("again", 1))
    rollout.promote(store, "again", 1)
    wait_until_served(store, "again", 1)
    shutil.rmtree(store.model("again"))
    shutil.copytree(store.version("sign", 2), store.version("again", 1))
    rollout.promote(store, "again", 1)
    wait_until_served(store, "again", 1)
    assert server.predict("again", instances=[ROW])[1]["predictions"][0]["prediction"] == "above"
    assert server.get("/v1/models/again")[1]["model_version_status"][0]["state"] == "AVAILABLE"


def test_a_bad_config_or_entry_holds_up_nothing_else(changing):
    store, server = changing
    good = store.config.read_text()
    files.write(store.config, "model_config_list {")
    wait_for(lambda: "still serving the same versions" in server.log())
    assert answer(server) == "plus"
    absent = 'config { name: "absent" model_version_policy { specific { versions: 1 } } }'
    files.write(
        store.config, good.replace("_list {", "_list {" + absent).replace("versions: 2", "versions: 1")
    )
    wait_for(lambda: server.get("/v1/models/tiny/metadata")[1]["model_spec"]["version"] == "1")
    files.write(store.config, good)


@pytest.mark.parametrize("text", ["", "nonsense", 'model_config_list { config { name: "a" } }'])
def test_configs_that_tfleet_did_not_write_are_refused(tmp_path, text):
    (tmp_path / "config").write_text(text)
    with pytest.raises(InputError, match="config"):
        read_config(tmp_path / "config")


def test_it_listens_on_loopback_alone_and_starts_without_noise(embedded):
    sockets = psutil.Process(embedded.process.pid).net_connections()
    assert {s.laddr.ip.removeprefix("::ffff:") for s in sockets if s.status == "LISTEN"} == {"127.0.0.1"}
    wait_for(lambda: re.search("serving gRPC", embedded.log()))
    assert re.match(r"(\S+ loaded \w+ version \d\n)+\S+ serving gRPC", embedded.log())


def test_unknown_models_add_no_series(embedded):
    def series():
        return [line.rpartition(" ")[0] for line in embedded.metrics().splitlines()]

    before = series()
    for name in ("one", "two"):
        assert embedded.predict(name, instances=[1])[0] == 404
        assert embedded.request("POST", f"/v1/models/{name}:predict", "{")[0] == 400
    assert series() == before


def test_requests_past_the_limit_are_refused(embedded):
    path, huge = "/v1/models/tiny:predict", bytes(MAX_REQUEST_BYTES + 1)
    assert embedded.request("POST", path, headers={"Content-Length": len(huge)})[0] == 413
    assert embedded.request("POST", path, iter([huge]))[0] == 413
    assert embedded.request("POST", path, gzip.compress(huge, 1), {"Content-Encoding": "gzip"})[0] == 413
    assert embedded.request("POST", path, "[" * 100_000)[0] == 400
    vast = wire.predict_request("tiny", "identity", {"x": np.float32([])})
    vast.inputs["x"].tensor_shape.dim[0].size = 10**11
    with grpc.insecure_channel(embedded.grpc) as channel:
        call = channel.unary_unary(PREDICT).future
        assert call(huge).code() == grpc.StatusCode.RESOURCE_EXHAUSTED
        assert call(vast.SerializeToString()).code() == grpc.StatusCode.INVALID_ARGUMENT
        assert call(b"\xff not a message").code() == grpc.StatusCode.INVALID_ARGUMENT


def test_overload_is_shed_and_passes(embedded):
    """Requests that queue behind a slow one hold the server's every place."""
    with grpc.insecure_channel(embedded.grpc) as channel:
        predict = channel.unary_unary(PREDICT).future
        calls = [predict(spin(0.1))]
        calls[0].result()  # the server now knows these for slow, and goes on listening while they run
        for seconds in (2, 8, 30):  # longer, if this machine is too busy to fill it in that time
            calls += [predict(spin(seconds)), *(predict(spin(0)) for _ in range(MAX_HELD_REQUESTS + 50))]
            if len({call.code() for call in calls}) > 1:
                break
        assert {call.code() for call in calls} == {grpc.StatusCode.OK, grpc.StatusCode.UNAVAILABLE}
        assert any("overloaded" in (call.details() or "") for call in calls)
    assert embedded.predict("sign", instances=[ROW])[0] == 200


def test_a_promotion_that_fails_to_load_is_undone_and_a_model_retires(changing):
    store, server = changing
    version = handmade.publish(store, "sign", lambda f: (f.mkdir(), (f / "saved_model.pb").write_text("no")))
    done = cli("promote", "sign", version, "--store", store.root)
    assert (done.returncode, "undone: sign 1 is live" in done.stderr) == (1, True)
    assert (rollout.live(store, "sign"), answer(server)) == (1, "plus")
    assert cli("retire", "sign", "--store", store.root).returncode == 0
    assert server.predict("sign", instances=[ROW])[0] == 404
    promote(store, 1)


def test_a_second_server_on_the_same_port_is_refused(embedded, tmp_path):
    done = cli("serve", "--store", tmp_path, "--rest-port", 0, "--port", embedded.port)
    assert done.returncode == 2
    assert done.stderr.startswith("error: Cannot listen on")


def test_a_canary_server_finishes_its_requests_on_sigterm(copy_of_store):
    store = copy_of_store()
    rollout.set_canary(store, "sign", 2)
    with (
        servers.embedded(store.root, "--config", "canary.config") as server,
        grpc.insecure_channel(server.grpc) as channel,
        closing(server.connect()) as connection,
    ):
        predict = channel.unary_unary(PREDICT)
        slow = predict.future(spin(1.5))
        body = json.dumps({"signature_name": "spin", "inputs": [0]})
        connection.request("POST", "/v1/models/sign:predict", body)
        # Once later calls are answered, the two above have arrived.
        predict.future(b"").code()
        assert answer(server) == "above"
        server.process.send_signal(signal.SIGTERM)
        assert slow.code() == grpc.StatusCode.OK
        assert connection.getresponse().status == 200
        assert server.process.wait(60) == 0
