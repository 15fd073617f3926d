"""`tfleet monitor`."""

import signal
from contextlib import suppress
from typing import Annotated

from typer import Option

from tfleet.cli import options


def monitor(
    store: options.StorePath = options.DEFAULT_STORE,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="The port of /metrics.")] = 9401,
) -> None:
    """Tell Prometheus each model's live and canary version, and how its last run ended."""
    from prometheus_client import CollectorRegistry, start_http_server

    from tfleet.monitor import StoreMetrics
    from tfleet.store import Store

    registry = CollectorRegistry()
    registry.register(StoreMetrics(Store.at(store)))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    server, thread = start_http_server(port, host, registry)
    print(f"Metrics of {store} are at http://{host}:{server.server_port}/metrics", flush=True)
    with suppress(KeyboardInterrupt):
        thread.join()
