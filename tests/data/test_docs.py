"""docs/data.md against the code."""

import re
from pathlib import Path

from tfleet.job import load_job
from tfleet.job.data import DataSpec

PAGE = (Path(__file__).parents[2] / "docs" / "data.md").read_text()
EXAMPLES = re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)


def test_the_reference_lists_every_key():
    reference = PAGE[PAGE.index("| Key |") : PAGE.index("## Tables")]
    assert set(re.findall(r"^\| `(\w+)`", reference, re.MULTILINE)) == set(DataSpec.model_fields)


def test_the_examples_are_valid_and_the_first_prepares(write, frame, prepared):
    first, *others = (load_job(write(example, "job.yaml")).data for example in EXAMPLES)
    assert others
    table = frame().assign(returned=["yes", "no"] * 150, floor=1, customer="a", refund=0, order=range(300))
    fields = first.model_dump(exclude={"path"})
    data = prepared(table, **fields)
    assert data.schema.targets[0].classes == ["no", "yes"]
    assert set(data.schema.left_out) == {"refund", "order"}
