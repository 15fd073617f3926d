"""`tfleet predict`."""

import signal
from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tfleet.cli import options
from tfleet.cli.inference import import_tensorflow
from tfleet.imports import without
from tfleet.terminal import say


def predict(
    name: options.Name,
    file: Annotated[
        Path, Argument(metavar="FILE", help="A table, an array file, an image or a folder of them.")
    ],
    out: Annotated[
        Path | None, Option("-o", "--out", help="A .csv, .tsv or .parquet file. Default: standard output.")
    ] = None,
    store: options.StorePath = options.DEFAULT_STORE,
    server: Annotated[str | None, Option(metavar="HOST:PORT", help="Ask a server, not the store.")] = None,
    version: options.Chosen = None,
    all_outputs: Annotated[bool, Option("--all-outputs", help="Also write probabilities and codes.")] = False,
    array: Annotated[
        list[str] | None, Option(metavar="NAME", help="Read only these of a file's arrays.")
    ] = None,
    tls: options.Tls = False,
    ca: options.Authority = None,
    token: options.Token = None,
    timeout: options.Timeout = 60,
    allow_unseen: Annotated[
        bool, Option("--allow-unseen", help="Answer even if most of a column is new.")
    ] = False,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    dates: options.Dates = None,
) -> None:
    """Write a file's rows with a prediction added to each."""
    from tfleet.cells.table import Reading
    from tfleet.client.batch_predict import predict_file
    from tfleet.client.model import Model
    from tfleet.client.remote import RemoteModel

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a half-written file is removed
    predict_file.check_paths(file, out)
    model: Model
    if server:
        model = RemoteModel(name, server, version=version, timeout=timeout, tls=ca or tls, token=token)
    else:
        from tfleet.client.stored import StoredModel, choose_version
        from tfleet.store import Store

        opened = Store.at(store)
        version = choose_version(opened, name, version)
        import_tensorflow("Predicting from a store", ", or use --server")
        model = StoredModel(opened, name, version)
    with closing(model), without("pandas"):  # Arrow would spend a second importing it
        reading = Reading(encoding=encoding, decimal=decimal, dates=dates, sheet=sheet)
        answered = f"{name} {model.version()} " + (f"at {server}" if server else f"in {store}")
        rows = predict_file.predict_file(
            model,
            file,
            out,
            reading=reading,
            arrays=array,
            all_outputs=all_outputs,
            allow_unseen=allow_unseen,
        )
    if out:
        say(f"wrote {rows:,} row{'s' * (rows != 1)} to {out}, from {answered}")
