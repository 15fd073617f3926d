"""Requests a second: `tfleet serve` against plain handlers, and our export in a real TensorFlow Serving.

Each server has one core and the load generator another. The last table needs $TF_MODEL_SERVER.
"""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import serving_data as data
from benchmarks.measure import show
from benchmarks.serving_load import Grpc, Load, Rest, run
from tests.serve import servers
from tfleet import wire

QUICK = "--quick" in sys.argv
SECONDS, ROUNDS = (0.5, 1) if QUICK else (2, 5)
CORES = sorted(os.sched_getaffinity(0))
ON_ONE_CORE = {"preexec_fn": partial(os.sched_setaffinity, 0, CORES[:1])}
BASELINES = [sys.executable, "-m", "benchmarks.serving_baselines"]
PATHS = {Grpc: "/tensorflow.serving.PredictionService/Predict", Rest: f"/v1/models/{data.NAME}:predict"}
HEADER = [
    "Case",
    "Baseline",
    "tfleet",
    "Ratio",
    "Target",
    "Refused: baseline, tfleet",
    "Peak MB: baseline, tfleet",
]


def body(protocol: type, rows: int, shape: tuple[int, ...] = (-1,)) -> bytes:
    frame = data.table(rows)
    if protocol is Rest:
        return json.dumps({"instances": frame.to_dict("records")}).encode()
    types = {name: np.float32 if name in data.NUMBERS else object for name in frame}
    feeds = {name: frame[name].to_numpy(types[name]).reshape(shape) for name in frame}
    return wire.predict_request(data.NAME, wire.DEFAULT_SIGNATURE, feeds).SerializeToString()


def peak_megabytes(server: servers.Server) -> str:
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return str(int(re.search(r"VmHWM:\s*(\d+)", status)[1]) >> 10)


def compare(protocol: type, sides: list[tuple[servers.Server, bytes]], clients: int, rows: int) -> list[str]:
    """The two sides take turns, after a round that warms them up, and the medians are compared."""

    def measure(server: servers.Server, request: bytes) -> Load:
        port = server.port if protocol is Grpc else server.rest_port
        return run(protocol, port, PATHS[protocol], request, clients=clients, seconds=SECONDS)

    rounds = [[measure(*side) for side in sides] for _ in range(1 + ROUNDS)]
    loads = list(zip(*rounds[1:], strict=True))
    name = "gRPC" if protocol is Grpc else "REST"
    case = f"{name}, {clients} client{'s' * (clients > 1)}, {rows} row{'s' * (rows > 1)} a call"
    if clients == 1:
        theirs, ours = (statistics.median(load.p99 for load in side) * 1000 for side in loads)
        figures = [f"{case}, p99", f"{theirs:.2f} ms", f"{ours:.2f} ms", f"{theirs / ours:.1f}x", "over 1x"]
    else:
        theirs, ours = (statistics.median(load.per_second for load in side) for side in loads)
        figures = [case, f"{theirs:,.0f}/s", f"{ours:,.0f}/s", f"{ours / theirs:.1f}x", "2x"]
    refused = ", ".join(str(sum(load.failed for load in side)) for side in loads)
    return [*figures, refused, ", ".join(peak_megabytes(server) for server, _ in sides)]


def plain_handler(protocol: type, export: Path, port: int, rest_port: int) -> list:
    return [*BASELINES, "grpc", export, port] if protocol is Grpc else [*BASELINES, "rest", export, rest_port]


def embedded(store: Path) -> None:
    export, table = store / "models" / data.NAME / "1", []
    with ExitStack() as stack:
        ours = stack.enter_context(servers.embedded(store, **ON_ONE_CORE))
        for protocol in (Grpc, Rest):
            with servers.running(partial(plain_handler, protocol, export), any, **ON_ONE_CORE) as theirs:
                for clients, rows in ((32, 1), (32, 100), (1, 1)):
                    request = body(protocol, rows)
                    table.append(compare(protocol, [(theirs, request), (ours, request)], clients, rows))
    print("`tfleet serve` against a grpcio or FastAPI handler that calls the same SavedModel:\n")
    show(HEADER, table)


def real(store: Path, folder: Path) -> None:
    subprocess.run([*BASELINES, "export", folder / "keras/1"], check=True, capture_output=True)
    flags = [f"--model_name={data.NAME}", f"--model_base_path={folder / 'keras'}", "--grpc_max_threads=128"]
    with (
        servers.real(store, flags=flags, **ON_ONE_CORE) as theirs,
        servers.real(store, cpus=1, **ON_ONE_CORE) as ours,
    ):
        table = [
            compare(Grpc, [(theirs, body(Grpc, rows, (-1, 1))), (ours, body(Grpc, rows))], 32, rows)
            for rows in (1, 100)
        ]
    print("TensorFlow Serving: our export and flags against `model.export()` with the thread cap lifted:\n")
    show(HEADER, table)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        store = data.train(Path(folder))
        os.sched_setaffinity(0, CORES[-1:])
        embedded(store)
        if servers.REAL_SERVER:
            real(store, Path(folder))
        else:
            print("TensorFlow Serving was not measured: TF_MODEL_SERVER does not name its binary.")


if __name__ == "__main__":
    main()
