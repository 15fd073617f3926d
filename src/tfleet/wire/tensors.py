"""NumPy arrays to and from TensorProto messages, ours or TensorFlow's."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from tfleet.wire.serving_pb2 import PredictionLog, PredictRequest

STRING = 7
MAX_PADDED_BYTES = 16 << 20  # a message of a few bytes can ask for any shape
_LISTED_AT_ONCE = 1 << 16  # a value in a list takes eight times the memory

# TensorFlow's DataType number -> the array's type and the field that holds its values.
_TYPES = {
    1: ("float32", "float_val"),
    2: ("float64", "double_val"),
    3: ("int32", "int_val"),
    4: ("uint8", "int_val"),
    5: ("int16", "int_val"),
    6: ("int8", "int_val"),
    STRING: ("object", "string_val"),
    9: ("int64", "int64_val"),
    10: ("bool", "bool_val"),
}
DTYPES = {number: np.dtype(name) for number, (name, _) in _TYPES.items()}
_NUMBERS = {dtype: number for number, dtype in DTYPES.items()}


def type_name(number: int) -> str:
    return "string" if number == STRING else DTYPES[number].name if number in DTYPES else f"type {number}"


def to_array(tensor: Any) -> np.ndarray:
    """The tensor's values; strings are `bytes` objects. Raises ValueError if they do not fit its shape.

    As in TensorFlow, too few typed values repeat the last one, and none mean zeros.
    """
    number = tensor.dtype
    if number not in _TYPES:
        raise ValueError(f"unsupported tensor type {number}")
    dtype = DTYPES[number]
    shape = [dim.size for dim in tensor.tensor_shape.dim]
    if shape and min(shape) < 0:
        raise ValueError(f"shape {shape} is not fully known")
    if content := tensor.tensor_content:
        return np.frombuffer(content, dtype).reshape(shape)
    size = math.prod(shape)
    field = getattr(tensor, _TYPES[number][1])
    if len(field) >= size > _LISTED_AT_ONCE:
        starts = range(0, size, _LISTED_AT_ONCE)
        parts = [np.array(field[at : min(at + _LISTED_AT_ONCE, size)], dtype) for at in starts]
        return np.concatenate(parts).reshape(shape)
    values = field[:size]
    if len(values) < size:
        last: Any = values[-1] if values else b"" if number == STRING else 0
        if size * (dtype.itemsize + (len(last) if number == STRING else 0)) > MAX_PADDED_BYTES:
            raise ValueError(f"{len(values)} values are too few for shape {shape}")
        padded = np.empty(size, dtype)
        padded.fill(last)
        padded[: len(values)] = values
        return padded.reshape(shape)
    array = np.array(values, dtype)
    return array if len(shape) == 1 else array.reshape(shape)


def fill_tensor(tensor: Any, array: np.ndarray, *, typed: bool = False) -> None:
    """Writes `array` into an empty tensor message.

    `typed` uses `float_val` and its like, where clients of TensorFlow Serving look for a reply's values.
    Otherwise numbers go as one block of bytes, which is much faster.
    """
    number = tensor.dtype = STRING if array.dtype.kind in "SU" else _NUMBERS[array.dtype]
    dims = tensor.tensor_shape.dim
    for size in array.shape:
        dims.add(size=size)
    if number == STRING:
        values = array.ravel().tolist()
        tensor.string_val.extend([value.encode() if isinstance(value, str) else value for value in values])
    elif typed:
        field, flat = getattr(tensor, _TYPES[number][1]), array.ravel()
        for start in range(0, flat.size, _LISTED_AT_ONCE):
            field.extend(flat[start : start + _LISTED_AT_ONCE].tolist())
    else:
        tensor.tensor_content = array.tobytes()


def predict_request(
    model: str, signature: str, feeds: Mapping[str, np.ndarray], version: int | None = None
) -> Any:
    request = PredictRequest(model_spec={"name": model, "signature_name": signature})
    if version is not None:
        request.model_spec.version.value = version
    for name, array in feeds.items():
        fill_tensor(request.inputs[name], array)
    return request


def warmup_record(signature: str, feeds: Mapping[str, np.ndarray]) -> bytes:
    """One record of `assets.extra/tf_serving_warmup_requests`: a PredictRequest inside a PredictionLog."""
    log = PredictionLog(predict_log={"request": predict_request("", signature, feeds)})
    return log.SerializeToString(deterministic=True)
