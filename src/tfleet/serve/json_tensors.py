"""TensorFlow Serving's JSON forms of a predict request and its reply."""

import base64
import json
import math
import re
from itertools import chain
from typing import Any

import numpy as np
import orjson

from tfleet import wire
from tfleet.serve.batching import Arrays
from tfleet.serve.request_errors import MAX_JSON_VALUES, RequestError, TooLarge

_ACCEPTED: dict[str, set[type]] = {"f": {int, float}, "i": {int}, "u": {int}, "b": {bool}, "O": {str, dict}}
_VALUES_AT_ONCE = 8192
_STRING_OR_INF = re.compile(r'("(?:[^"\\]++|\\.)*+"?)|Inf\b')
# Non-finite numbers go out as bare words, and strings as the bytes they are, as the real server's do.
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def _finite(text: str) -> float:
    if math.isinf(number := float(text)):
        raise ValueError("Number too big to be stored in double")
    return number


def parse(body: bytes) -> dict[str, Any]:
    # Each of these marks becomes an object of up to 200 bytes.
    if len(body) > MAX_JSON_VALUES and sum(map(body.count, (b",", b"[", b"{", b":"))) > MAX_JSON_VALUES:
        raise TooLarge(f"The request has more than {MAX_JSON_VALUES:,} values, keys and lists")
    try:
        request = orjson.loads(body)
    except orjson.JSONDecodeError:
        # The protocol goes beyond JSON: bare NaN, Inf and Infinity, and any text after the closing brace.
        try:
            text = body.decode().lstrip()
            if "Inf" in text:
                text = _STRING_OR_INF.sub(lambda match: match[1] or "Infinity", text)
            request, _ = json.JSONDecoder(parse_float=_finite).raw_decode(text)
        except (ValueError, RecursionError) as error:
            raise RequestError(f"JSON Parse error: {error}") from None
    if type(request) is not dict:
        raise RequestError("The JSON body is not an object")
    if type(request.get("signature_name", "")) is not str:
        raise RequestError("'signature_name' must be a string")
    return request


def to_feeds(request: dict[str, Any], types: dict[str, int]) -> Arrays:
    if not types:  # the real server cannot, and what works here must work there
        raise RequestError("Failed to get input map for signature: one without inputs needs gRPC")
    if "instances" in request and "inputs" in request:
        raise RequestError("Not formatted correctly, expecting only one of 'inputs' or 'instances' keys")
    if "instances" in request:
        columns = _from_rows(request["instances"], types)
    elif "inputs" in request:
        columns = _from_columns(request["inputs"], types)
    else:
        raise RequestError("Missing 'inputs' or 'instances' key")
    feeds = {}
    with np.errstate(over="ignore"):  # 1e39 is infinity as a float32
        for name, dtype in types.items():
            try:
                feeds[name] = _tensor(columns[name], dtype)
            except (ValueError, OverflowError) as error:
                raise RequestError(f"Failed to process input {name}: {error}") from None
    return feeds


def _is_named(value: Any) -> bool:
    return type(value) is dict and not (len(value) == 1 and type(value.get("b64")) is str)


def _from_rows(rows: Any, types: dict[str, int]) -> dict[str, Any]:
    if type(rows) is not list or not rows:
        raise RequestError("Expecting 'instances' to be a list with at least one value")
    if len(types) == 1 and not _is_named(rows[0]):
        return dict.fromkeys(types, rows)
    for index, row in enumerate(rows):
        if type(row) is not dict or row.keys() != types.keys():
            raise RequestError(
                f"Failed to process element: {index} of 'instances' list. "
                f"Expecting an object whose keys must be equal to: {','.join(sorted(types))}"
            )
    return {name: [row[name] for row in rows] for name in types}


def _from_columns(inputs: Any, types: dict[str, int]) -> dict[str, Any]:
    if not _is_named(inputs):
        if len(types) != 1:
            raise RequestError("inputs is a plain value/list, but expecting an object with a key an input")
        return dict.fromkeys(types, inputs)
    if missing := types.keys() - inputs.keys():
        raise RequestError(f"Missing named input: {min(missing)} in 'inputs' object.")
    return inputs


def _tensor(value: Any, number: int) -> np.ndarray:
    if (dtype := wire.DTYPES.get(number)) is None:
        raise ValueError(f"JSON cannot carry {wire.type_name(number)}")
    shape, flat = ([len(value)], value) if type(value) is list else ([], [value])
    while list in (kinds := set(map(type, flat))):
        if len(kinds) > 1 or len(set(map(len, flat))) > 1:
            raise ValueError(f"the lists at level {len(shape)} are not all of one size")
        shape.append(len(flat[0]))
        flat = list(chain.from_iterable(flat))
    if not kinds <= (accepted := _ACCEPTED[dtype.kind]):
        wrong = next(item for item in flat if type(item) not in accepted)
        missing = {"f": "NaN", "O": '""'}.get(dtype.kind)
        advice = f". Send a missing value as {missing}" if wrong is None and missing else ""
        raise ValueError(
            f"{json.dumps(wrong)[:80]} is not of expected type: {wire.type_name(number)}{advice}"
        )
    if dtype.kind == "O":
        flat = [item.encode() if type(item) is str else _from_base64(item) for item in flat]
    array = np.array(flat, dtype)
    return array if len(shape) == 1 else array.reshape(shape)


def _from_base64(value: dict[str, Any]) -> bytes:
    if _is_named(value):
        raise ValueError('an object among the values must have the form {"b64": "..."}')
    text = "".join(value["b64"].split()).rstrip("=")
    return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)


def _values(name: str, array: np.ndarray) -> Any:
    if array.dtype == np.float32:
        # Six digits where they identify the number, else nine.
        exact = array.ravel().tolist()
        short = [float(f"{value:.6g}") for value in exact]
        trips = zip(exact, short, np.array(short, np.float32).tolist(), strict=True)
        flat: list[Any] = [six if back == value else float(f"{value:.9g}") for value, six, back in trips]
    elif array.dtype == object and name.endswith("_bytes"):
        flat = [{"b64": base64.b64encode(value).decode()} for value in array.flat]
    elif array.dtype == object:
        flat = [value.decode(errors="surrogateescape") for value in array.flat]
    else:
        return array.tolist()
    return flat if array.ndim == 1 else np.array(flat, object).reshape(array.shape).tolist()


def to_reply(outputs: Arrays, *, by_row: bool) -> bytes:
    if by_row and (len(sizes := {array.shape[:1] for array in outputs.values()}) > 1 or () in sizes):
        raise RequestError("The outputs do not have one value for each row. Send 'inputs', not 'instances'.")
    if len(outputs) == 1 or by_row:
        text = _rows(outputs)
    else:
        text = b"{%b}" % b",".join(
            _bytes(name) + b":" + _rows({name: array}) for name, array in outputs.items()
        )
    return b'{"%b":%b}' % (b"predictions" if by_row else b"outputs", text)


def _bytes(value: Any) -> bytes:
    return _encode(value).encode(errors="surrogateescape")


def _rows(outputs: Arrays) -> bytes:
    """One output's values, or an object for each row of several. A few rows at a time, to spare memory."""

    def encode(part: Arrays) -> bytes:
        columns = [_values(name, array) for name, array in part.items()]
        if len(columns) == 1:
            return _bytes(columns[0])
        return _bytes([dict(zip(part, row, strict=True)) for row in zip(*columns, strict=True)])

    size, first = sum(array.size for array in outputs.values()), next(iter(outputs.values()))
    if size <= _VALUES_AT_ONCE:
        return encode(outputs)
    step = max(1, len(first) * _VALUES_AT_ONCE // size)
    parts = (
        {name: array[at : at + step] for name, array in outputs.items()} for at in range(0, len(first), step)
    )
    return b"[%b]" % b",".join(encode(part)[1:-1] for part in parts)
