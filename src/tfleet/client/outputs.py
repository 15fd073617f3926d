"""A model's outputs as people want them: text for bytes, and one column for each value."""

import numpy as np

from tfleet.client.model import Answer, Arrays
from tfleet.errors import InputError


def decoded(outputs: Arrays) -> Arrays:
    """Strings become `str`, but by TensorFlow Serving's convention not in an output named `..._bytes`."""
    return {
        name: _text(array) if array.dtype == object and not name.endswith("_bytes") else array
        for name, array in outputs.items()
    }


def _text(array: np.ndarray) -> np.ndarray:
    values = array.ravel().tolist()
    text = {value: value.decode(errors="backslashreplace") for value in set(values)}
    return np.array([text[value] for value in values], object).reshape(array.shape)


def columns(answer: Answer, rows: int) -> Arrays:
    """Predictions first. `probabilities` gives `probability_CLASS`, and other arrays `NAME_0` and on."""
    result: Arrays = {}
    for name, array in sorted(decoded(answer.outputs).items(), key=lambda item: (item[1].ndim, item[0])):
        if array.shape[:1] != (rows,):
            raise InputError(
                f"The output {name!r} has shape {array.shape}, not a value for each of {rows} rows."
            )
        flat = array.reshape(rows, int(np.prod(array.shape[1:])))
        if name in answer.classes and array.ndim == 2:
            labels = [f"{name.replace('probabilities', 'probability', 1)}_{c}" for c in answer.classes[name]]
        else:
            labels = [name] if flat.shape[1] == 1 else [f"{name}_{i}" for i in range(flat.shape[1])]
        result.update(zip(labels, flat.T, strict=True))
    return result
