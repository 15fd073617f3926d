"""A request to paste into a shell. It holds no row of the data, because pages get passed around."""

import json
import math
from typing import Any

import numpy as np

from tfleet.data.schema import Column, Schema
from tfleet.report.profile import Summary

MOST_VALUES = 20_000


def curl(name: str, schema: Schema, summaries: list[Summary]) -> str | None:
    """None for inputs too large to paste."""
    command = f"curl http://localhost:8501/v1/models/{name}:predict --data-binary @-"
    if any(array.image for array in schema.arrays):
        body = """printf '{"instances": [{"b64": "%s"}]}' "$(base64 < image.png | tr -d '\\n')\""""
        return f"{body} |\n  {command}"
    if sum(math.prod(array.shape) for array in schema.arrays) > MOST_VALUES:
        return None
    commonest = {summary.name: summary.shares[0][0] for summary in summaries if summary.shares}
    row = {column.name: commonest.get(column.name) or _typical(column) for column in schema.columns}
    row |= {array.name: np.zeros(array.shape, int).tolist() for array in schema.arrays}
    body = json.dumps({"instances": [row]}, ensure_ascii=False)
    if not body.isprintable():
        body = json.dumps({"instances": [row]})
    # A shell expands nothing in a quoted here-document, and one line of JSON cannot end it.
    return f"{command} <<'JSON'\n{body}\nJSON"


def _typical(column: Column) -> Any:
    if column.kind == "date":
        return str(np.datetime64(round(column.mean), "D"))
    if column.kind in ("number", "raw"):
        return float(f"{column.mean:.4g}")
    return next(iter(column.vocabulary), "")
