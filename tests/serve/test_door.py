"""The cluster's front door: a real HAProxy with the shipped config, before `tfleet serve`."""

import hashlib
import http.client
import json
import signal
import ssl
import subprocess
from contextlib import closing

import grpc
import pytest

from tests.serve import servers
from tests.support import wait_for
from tfleet.client import Client
from tfleet.cluster import replicas
from tfleet.errors import InputError, TfleetError

pytestmark = pytest.mark.skipif(not servers.HAPROXY, reason="haproxy is not installed")

ROW = {"x": 1.0, "note": ""}
PATH, BODY = "/v1/models/sign:predict", json.dumps({"instances": [ROW]}).encode()


def logged(door, count):
    """The access log, once it has `count` predictions."""

    def predictions():
        entries = [json.loads(line) for line in door.log().splitlines() if line.endswith("}")]
        return [entry for entry in entries if "redict" in entry["path"].rpartition("/")[2]]

    wait_for(lambda: len(predictions()) >= count)
    return predictions()


def code(door, method):
    with grpc.insecure_channel(door.grpc) as channel:
        return channel.unary_unary(method).future(b"").code().name


def test_only_prediction_metadata_status_and_health_pass(embedded):
    with servers.door(embedded, None) as (door, _), Client("sign", door.grpc) as client:
        assert client.predict(ROW)["prediction"] == ["plus"]
        assert door.predict("sign", instances=[ROW] * 20_000) == embedded.predict(
            "sign", instances=[ROW] * 20_000
        )
        for path in ("sign", "sign/metadata", "sign/versions/1/metadata", "absent"):
            assert door.get(f"/v1/models/{path}") == embedded.get(f"/v1/models/{path}")
        assert code(door, "/grpc.health.v1.Health/Check") == "OK"
        assert code(door, "/tensorflow.serving.ModelService/GetModelStatus") == "INVALID_ARGUMENT"
        for method in (
            "/tensorflow.serving.ModelService/HandleReloadConfigRequest",
            "/tensorflow.serving.PredictionService/Predict/../../ModelService/HandleReloadConfigRequest",
            "/tensorflow.ProfilerService/Profile",
            PATH,
        ):
            assert code(door, method) == "PERMISSION_DENIED"
        for path in ("/monitoring/prometheus/metrics", "/v1/models/../../monitoring", '/"\\', "/?share=5000"):
            assert door.get(path)[0] == door.request("POST", path)[0] == 403
        assert logged(door, 3)  # each line is JSON, whatever the path


@pytest.mark.parametrize("percent", [0, 0.5, 5, 50])
def test_the_canary_gets_its_share_of_each_of_two_clients_that_take_turns(embedded, percent):
    with servers.door(embedded, embedded) as (door, control), Client("sign", door.grpc) as client:
        client.predict(ROW)
        earlier = len(logged(door, 2))
        replicas.fetch(f"127.0.0.1:{control}", f"/?share={round(percent * 100)}", b"")
        for _ in range(200):
            client.predict(ROW)
            door.predict("sign", instances=[ROW])
        backends = [entry["backend"] for entry in logged(door, earlier + 400)]
    for protocol in ("grpc", "rest"):
        assert backends.count(f"canary-{protocol}") == pytest.approx(2 * percent, abs=2 * bool(percent))


def test_no_request_fails_when_the_canary_has_died(embedded):
    with servers.door(embedded, None) as (door, control), Client("sign", door.grpc, retries=0) as client:
        replicas.fetch(f"127.0.0.1:{control}", "/?share=5000", b"")
        for _ in range(10):
            assert client.predict(ROW)["prediction"] == ["plus"]
            assert door.predict("sign", instances=[ROW])[0] == 200


def test_an_idle_connection_is_closed_without_a_reset_and_a_channel_goes_on(embedded):
    with servers.door(embedded, None, idle="1s") as (door, _), Client("sign", door.grpc, retries=0) as client:
        client.predict(ROW)
        with closing(door.connect()) as connection:
            connection.request("POST", PATH, BODY)
            connection.getresponse().read()
            assert connection.sock.recv(1) == b""
        with closing(door.connect()) as connection:  # by its end, the channel has been idle for longer
            connection.request("POST", PATH, BODY)
            connection.getresponse().read()
            connection.sock.recv(1)
        assert client.predict(ROW)["prediction"] == ["plus"]


def test_when_stopping_it_answers_a_kept_connection_once_more(embedded):
    with servers.door(embedded, None) as (door, _), closing(door.connect()) as connection:
        connection.request("POST", PATH, BODY)
        connection.getresponse().read()
        door.process.send_signal(signal.SIGUSR1)
        wait_for(lambda: "stopped" in door.log())
        connection.request("POST", PATH, BODY)
        reply = connection.getresponse()
        assert (reply.status, reply.getheader("connection")) == (200, "close")


def test_tls_and_a_token_for_each_client(embedded, tmp_path):
    certificate, tokens = tmp_path / "door.pem", tmp_path / "tokens"
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-keyout", f"{certificate}.key", "-out", certificate], check=True)
    tokens.write_text(
        "".join(f"{hashlib.sha256(f'{n}-key'.encode()).hexdigest()} {n}\n" for n in ("shop", "app"))
    )
    with servers.door(embedded, None, TLS=certificate, TOKENS=tokens) as (door, _):

        def rest(headers):
            trust = ssl.create_default_context(cafile=certificate)
            with closing(
                http.client.HTTPSConnection("127.0.0.1", door.rest_port, context=trust)
            ) as connection:
                connection.request("POST", PATH, BODY, headers)
                return connection.getresponse().status

        with Client("sign", door.grpc, tls=certificate, token="shop-key") as client:
            assert client.predict(ROW)["prediction"] == ["plus"]
        assert rest({"Authorization": "Bearer app-key"}) == 200
        assert {entry["client"] for entry in logged(door, 3)} == {"shop", "app"}
        assert rest({}) == rest({"Authorization": "Bearer shop"}) == rest({"Authorization": "Bearer "}) == 401
        for token in (None, "wrong"):
            with (
                Client("sign", door.grpc, tls=certificate, token=token) as client,
                pytest.raises(TfleetError, match="does not know this client"),
            ):
                client.predict(ROW)
        with Client("sign", door.grpc, retries=0) as client, pytest.raises(TfleetError, match="unavailable"):
            client.predict(ROW)
        with pytest.raises(InputError, match="plain text"):
            Client("sign", door.grpc, token="shop-key")
        assert "-key" not in door.log()
