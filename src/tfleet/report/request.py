"""A request to paste into a shell. It holds no row of the data, because pages get passed around."""

import json

from tfleet.features.schema import Schema
from tfleet.features.statistics import Summary


def curl(name: str, schema: Schema, summaries: list[Summary]) -> str | None:
    """None for inputs too large to paste."""
    command = f"curl http://localhost:8501/v1/models/{name}:predict --data-binary @-"
    if schema.has_images:
        body = """printf '{"instances": [{"b64": "%s"}]}' "$(base64 < image.png | tr -d '\\n')\""""
        return f"{body} |\n  {command}"
    commonest = {summary.name: summary.shares[0][0] for summary in summaries if summary.shares}
    row = {feature.name: commonest.get(feature.name) or feature.example() for feature in schema.features}
    if None in row.values():
        return None
    body = json.dumps({"instances": [row]}, ensure_ascii=False)
    if not body.isprintable():
        body = json.dumps({"instances": [row]})
    # A shell expands nothing in a quoted here-document, and one line of JSON cannot end it.
    return f"{command} <<'JSON'\n{body}\nJSON"
