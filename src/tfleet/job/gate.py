"""The `gate` section of a job file."""

from typing import Annotated

from pydantic import Field

from tfleet.job.base import Count, Section


class GateSpec(Section):
    tolerance: Annotated[float, Field(ge=0)] | None = None  # None: the noise of the comparison
    require: dict[str, float] = {}  # floors on test metrics, or ceilings on those that are errors
    keep: Count = 10
