"""Starts `tfleet serve` or a real TensorFlow Serving on a store, and talks REST to either."""

import http.client
import json
import os
import re
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import yaml

from tests.support import COMMAND, ROOT, wait_for

REAL_SERVER = os.environ.get("TF_MODEL_SERVER")
HAPROXY = shutil.which("haproxy")


@dataclass
class Server:
    process: subprocess.Popen
    port: int
    rest_port: int
    log_file: Path

    @property
    def grpc(self):
        return f"127.0.0.1:{self.port}"

    @property
    def rest(self):
        return f"http://127.0.0.1:{self.rest_port}"

    def log(self):
        return self.log_file.read_text(errors="replace")

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.rest_port, timeout=60)

    def request(self, method, path, body=None, headers=None):
        connection = self.connect()
        try:
            connection.request(method, path, body, headers or {})
            reply = connection.getresponse()
            return reply.status, reply.read()
        finally:
            connection.close()

    def get(self, path):
        status, body = self.request("GET", path)
        return status, json.loads(body)

    def predict(self, model, **body):
        status, body = self.request("POST", f"/v1/models/{model}:predict", json.dumps(body))
        return status, json.loads(body)

    def metrics(self):
        return self.request("GET", "/monitoring/prometheus/metrics")[1].decode()


def free_ports(count):
    with ExitStack() as stack:
        return [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


def _is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(command, ready=all, **popen):
    """Runs `command(port, rest_port)` until the block ends, entering it once all (or any) ports are open."""
    ports = free_ports(2)
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen(list(map(str, command(*ports))), stdout=log, stderr=log, **popen) as process,
    ):
        server = Server(process, *ports, Path(log.name))
        try:
            wait_for(lambda: process.poll() is not None or ready(map(_is_open, ports)))
            assert process.poll() is None, server.log()
            yield server
        finally:
            process.kill()


def embedded(store, *options, **popen):
    serve = [*COMMAND, "serve", "--store", store, *options]
    return running(lambda port, rest_port: [*serve, "--port", port, "--rest-port", rest_port], **popen)


def manifest_flags(config, cpus):
    """The flags that the cluster's pods run with, but for the ports."""
    deployment = yaml.safe_load((ROOT / "serving/server/deployment.yaml").read_text())
    [server] = [c for c in deployment["spec"]["template"]["spec"]["containers"] if c["name"] == "server"]
    values = {"MODEL_CONFIG": str(config), "CPUS": str(cpus)}
    return [
        re.sub(r"\$\((\w+)\)", lambda name: values[name[1]], flag).replace("/etc/tfleet/", f"{ROOT}/serving/")
        for flag in server["args"]
        if not flag.startswith(("--port=", "--rest_api_port="))
    ]


def real(store, *, flags=None, cpus=2, **popen):
    flags = flags or manifest_flags(Path(store, "models.config"), cpus)
    return running(
        lambda port, rest: [REAL_SERVER, f"--port={port}", f"--rest_api_port={rest}", *flags], **popen
    )


@contextmanager
def door(stable, canary, *, idle="60s", **settings):
    """The cluster's front door on loopback, and its control port. Fixed addresses stand for its DNS."""
    control, *closed = free_ports(3)
    config = (ROOT / "serving/door/haproxy.cfg").read_text()
    config = re.sub(
        r"(?s)resolvers cluster\n.*?\n\n|resolvers cluster resolve-prefer ipv4 init-addr none", "", config
    )
    for track, server in (("stable", stable), ("canary", canary)):
        for port, ours in zip(
            (8500, 8501), (server.port, server.rest_port) if server else closed, strict=True
        ):
            config = re.sub(
                rf'server-template {track} \d+ "\S+:{port}"', f"server {track} 127.0.0.1:{ours}", config
            )
    config = config.replace("http-keep-alive 60s", f"http-keep-alive {idle}")
    with tempfile.TemporaryDirectory() as folder:

        def command(*ports):
            ours = dict(zip(("8500", "8501", "8404"), (*ports, control), strict=True))
            text = re.sub(r"bind :(\d+)", lambda bind: f"bind 127.0.0.1:{ours[bind[1]]}", config)
            Path(folder, "haproxy.cfg").write_text(text.replace("maxconn 4000", "maxconn 200"))
            return [HAPROXY, "-db", "-f", Path(folder, "haproxy.cfg")]

        with running(command, env={key: str(value) for key, value in settings.items()}) as proxy:
            yield proxy, control
