"""`gate.require`: what the test metrics must reach."""

from collections.abc import Mapping

from tfleet.cells.text import listing
from tfleet.data.dataset import Dataset
from tfleet.errors import InputError
from tfleet.evaluate.metrics import lower_is_better, metric_names


def check(require: Mapping[str, float], data: Dataset) -> None:
    """Refuses, before any training, what no model of this data could meet."""
    if require and not data.rows("test"):
        raise InputError("gate.require needs test rows, and this job has none. Set data.test, or remove it.")
    known = metric_names(data.schema)
    if unknown := [name for name in require if name not in known]:
        raise InputError(f"gate.require names {listing(unknown)}. Expected some of: {listing(known)}.")


def unmet(require: Mapping[str, float], metrics: Mapping[str, float]) -> str | None:
    """An error must be no higher than its bound, and any other metric no lower."""
    for name, bound in require.items():
        if name not in metrics:
            return f"gate.require names {name}, which these test rows cannot measure"
        lower = lower_is_better(name)
        if not (metrics[name] <= bound if lower else metrics[name] >= bound):
            asked = f"at {'most' if lower else 'least'} {bound:g}"
            return f"{name} is {metrics[name]:.5g}, and gate.require asks for {asked}"
    return None
