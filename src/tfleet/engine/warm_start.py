"""Starts a run from the weights of an earlier version."""

import warnings

from tfleet.errors import InputError
from tfleet.model.adapter import ModelAdapter
from tfleet.store import versions
from tfleet.store.run import Run


def start_from(run: Run, adapter: ModelAdapter, version: int) -> None:
    folder = run.store.version(run.name, version)
    source = next(
        path for name in (versions.KERAS_MODEL, versions.KERAS_WEIGHTS) if (path := folder / name).exists()
    )
    try:
        with warnings.catch_warnings(action="ignore"):  # that the optimizer starts afresh
            adapter.model.load_weights(source)
    except ValueError as error:
        detail = str(error).partition("List of objects")[0].strip()
        raise InputError(
            f"train.start_from: version {version}'s weights do not fit this model. {detail}"
        ) from None
