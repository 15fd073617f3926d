"""`tfleet serve`."""

import logging
import signal
from pathlib import Path
from typing import Annotated

from typer import Option

from tfleet.cli.inference import import_tensorflow
from tfleet.cli.options import DEFAULT_STORE, StorePath
from tfleet.errors import InputError


def serve(
    store: StorePath = DEFAULT_STORE,
    port: Annotated[int, Option(min=0, max=65535, help="The gRPC port; 0 takes a free one.")] = 8500,
    rest_port: Annotated[int, Option(min=0, max=65535, help="The REST port; 0 takes a free one.")] = 8501,
    host: Annotated[str, Option(help="Where to listen. There is no authentication.")] = "127.0.0.1",
    config: Annotated[Path | None, Option(help="A model config. Default: the store's models.config.")] = None,
) -> None:
    """Serve the store's live models over gRPC and REST."""
    from tfleet.store import Store, rollout

    opened = Store.at(store)
    if not opened.root.is_dir():
        raise InputError(f"There is no store at {opened.root}. Train a model, or name a store with --store.")
    if config and not config.exists() and not (config := opened.root / config).exists():
        raise InputError(f"There is no config {config}. Leave out --config to serve the live versions.")
    if not config and not opened.config.exists():
        rollout.read(opened)  # refuses a store that has lost the file
    # Until the server takes over. A container's first process would otherwise ignore the signal.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    import_tensorflow("`tfleet serve`")
    from tfleet.serve import server

    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
    server_log = logging.getLogger("tfleet.serve")
    server_log.addHandler(handler)
    server_log.setLevel(logging.INFO)
    server_log.propagate = False
    server.serve(
        opened, config.resolve() if config else opened.config, host=host, port=port, rest_port=rest_port
    )
