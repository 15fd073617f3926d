"""What the cluster's front door costs: `python -m benchmarks.door`, with haproxy on PATH.

The server has one core. The front door shares the other with the load generator.
"""

import os
import statistics
import tempfile
from pathlib import Path

import psutil

from benchmarks import serving_data as data
from benchmarks.measure import show
from benchmarks.serving import CORES, ON_ONE_CORE, PATHS, body
from benchmarks.serving_load import Grpc, Load, Rest, run
from tests.serve import servers

SECONDS, ROUNDS = 1, 3


def compare(
    server: servers.Server, door: servers.Server, protocol: type, clients: int, rows: int
) -> list[str]:
    request, proxy = body(protocol, rows), psutil.Process(door.process.pid)

    def measure(side: servers.Server) -> Load:
        port = side.port if protocol is Grpc else side.rest_port
        return run(protocol, port, PATHS[protocol], request, clients=clients, seconds=SECONDS)

    measure(door)
    before = sum(proxy.cpu_times()[:2])
    rounds = [(measure(server), measure(door)) for _ in range(ROUNDS)]
    cpu = (sum(proxy.cpu_times()[:2]) - before) / sum(through.per_second * SECONDS for _, through in rounds)
    rates = [statistics.median(load.per_second for load in side) for side in zip(*rounds, strict=True)]
    return [
        f"{'gRPC' if protocol is Grpc else 'REST'}, {clients} x {rows}",
        *(f"{1000 / rate:.2f} ms" if clients == 1 else f"{rate:,.0f}/s" for rate in rates),
        f"{cpu * 1e6:.0f} µs",
        str(sum(through.failed for _, through in rounds)),
    ]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        store = data.train(Path(folder))
        os.sched_setaffinity(0, CORES[-1:])
        with servers.embedded(store, **ON_ONE_CORE) as server, servers.door(server, None) as (door, _):
            cases = [(protocol, *case) for protocol in (Grpc, Rest) for case in ((1, 1), (32, 1), (32, 100))]
            table = [compare(server, door, *case) for case in cases]
    show(["Clients x rows", "Direct", "Through the front door", "Its CPU for a call", "Failed"], table)


if __name__ == "__main__":
    main()
