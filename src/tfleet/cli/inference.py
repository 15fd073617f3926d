"""A quick, quiet start for the commands that only run SavedModels."""

import gc
import importlib.util
import logging
import os
from pathlib import Path

from tfleet.errors import TfleetError
from tfleet.imports import without


def import_tensorflow(needed_for: str, otherwise: str = "") -> None:
    """Without its start-up notices, and without Keras, which a session never uses and is half of the time."""
    if importlib.util.find_spec("tensorflow") is None:
        raise TfleetError(f"{needed_for} needs TensorFlow. Install tfleet[train]{otherwise}.")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    stderr = os.dup(2)
    gc.disable()
    try:
        with Path(os.devnull).open("w") as nowhere, without("keras", "scipy"):
            os.dup2(nowhere.fileno(), 2)  # some notices are written before the log level is read
            importlib.import_module("tensorflow")
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)
        gc.freeze()  # or each full collection would stall requests to walk TensorFlow's modules
        gc.enable()
    logging.getLogger("tensorflow").setLevel(logging.ERROR)
