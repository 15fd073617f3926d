"""`tfleet evaluate`."""

import json
import signal
from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tfleet.cli import options
from tfleet.cli.inference import import_tensorflow
from tfleet.cli.output import scores
from tfleet.errors import InputError


def evaluate(
    name: options.Name,
    file: Annotated[
        Path, Argument(metavar="FILE", help="Labelled data: a table, an array file or a folder of images.")
    ],
    store: options.StorePath = options.DEFAULT_STORE,
    version: options.Chosen = None,
    server: Annotated[str | None, Option(metavar="HOST:PORT", help="Ask a server for the answers.")] = None,
    target: Annotated[
        str | None, Option(help="The target, if the store does not have the server's version.")
    ] = None,
    tls: options.Tls = False,
    ca: options.Authority = None,
    token: options.Token = None,
    timeout: options.Timeout = 60,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    dates: options.Dates = None,
    as_json: options.Json = False,
) -> None:
    """Score a version on a labelled file, leaving out the rows that it trained on."""
    from tfleet.client.evaluate_file import evaluate_file, is_same_model
    from tfleet.client.model import Model
    from tfleet.client.remote import RemoteModel
    from tfleet.client.stored import StoredModel, choose_version
    from tfleet.job.data import DataSpec
    from tfleet.runtime.artifact import Artifact
    from tfleet.store import Store, files

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that temporary files are removed
    if not file.exists():
        raise InputError(f"There is no file or folder {file}. Check the path.")
    given = {"target": target, "encoding": encoding, "sheet": sheet, "decimal": decimal, "dates": dates}
    spec = DataSpec.model_validate({"path": file} | {key: value for key, value in given.items() if value})
    opened = Store.at(store)

    def remote(address: str, number: int | None) -> RemoteModel:
        return RemoteModel(name, address, version=number, timeout=timeout, tls=ca or tls, token=token)

    model: Model
    if server:
        with closing(remote(server, version)) as first:
            version = first.version()  # asked for by number from here on, so that a rollout cannot mix two
        model = remote(server, version)
    else:
        version = choose_version(opened, name, version)
        import_tensorflow("Evaluating from a store", ", or use --server")
        model = StoredModel(opened, name, version)
    with closing(model):
        artifact: Artifact | None = Artifact.of(opened, name, version)
        if server and artifact:
            stored = files.exists(artifact.path) and choose_version(opened, name, version)
            artifact = artifact if stored and is_same_model(model.describe(), artifact) else None
        found = evaluate_file(model, artifact, spec)
    if as_json:
        print(json.dumps({"name": name, "version": version} | found))
        return
    left_out = (
        f"the store {store} does not have this version, so rows that it trained on may be among them"
        if found["trained_on"] is None
        else f"{found['trained_on']:,} left out because it trained on them"
    )
    print(f"version  {name} {version} " + (f"at {server}" if server else f"in {store}"))
    print(f"rows     {found['rows']:,} scored; {left_out}")
    print(f"metrics  {scores(found['metrics'])}")
