"""The `gate` section of a job file."""

from typing import Annotated

from pydantic import Field

from tfleet.job.base import Count, Section


class GateSpec(Section):
    tolerance: Annotated[float, Field(ge=0)] | None = None  # None: the noise of the comparison
    keep: Count = 10
