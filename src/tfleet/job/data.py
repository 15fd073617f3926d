"""The `data` section of a job file."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from tfleet.job.base import JobPath, Section, listed

ColumnKind = Literal["number", "raw", "category", "embedding", "date"]
Paths = Annotated[list[JobPath], BeforeValidator(listed), Field(min_length=1)]
Names = Annotated[list[str], BeforeValidator(listed)]
Share = Annotated[float, Field(ge=0, lt=1)]


class DataSpec(Section):
    path: Paths
    target: Names = []
    task: Literal["auto", "regression", "classification", "autoencoder"] = "auto"
    columns: dict[str, ColumnKind] = {}
    drop: Names = []
    inputs: dict[str, Names] = {}
    id: str | None = None
    weight: str | None = None
    validation: Share | Paths = 0.2
    test: Share | Paths = 0.2

    def files(self) -> list[Path]:
        """Every file or folder that the data is read from."""
        return [p for part in (self.path, self.validation, self.test) if isinstance(part, list) for p in part]
