"""Imports TensorFlow for the commands that only run SavedModels."""

import importlib.util
import logging
import os
import sys
from pathlib import Path

from tfleet.errors import TfleetError


def import_tensorflow(needed_for: str, otherwise: str = "") -> None:
    """Without its start-up notices, and without Keras, which a session never uses and is half of the time."""
    if importlib.util.find_spec("tensorflow") is None:
        raise TfleetError(f"{needed_for} needs TensorFlow. Install tfleet[train]{otherwise}.")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    sys.modules.setdefault("keras", None)  # type: ignore[arg-type]
    stderr = os.dup(2)
    try:
        # Some notices are written before TensorFlow has read its log level.
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        importlib.import_module("tensorflow")
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)
        if sys.modules["keras"] is None:
            del sys.modules["keras"]
    logging.getLogger("tensorflow").setLevel(logging.ERROR)
