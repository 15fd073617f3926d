"""What every section of a job file shares."""

import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo

Count = Annotated[int, Field(gt=0, lt=2**31)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)


def _refuse_urls(value: Any) -> Any:
    if isinstance(value, str) and re.match(r"[a-z][a-z0-9+]*://", value):
        raise ValueError("expected a local path; copy the files here, or mount the bucket as a volume")
    return value


def _beside_job_file(path: Path, info: ValidationInfo) -> Path:
    folder = (info.context or {}).get("folder", Path.cwd())
    return (folder / path.expanduser()).resolve()


JobPath = Annotated[Path, BeforeValidator(_refuse_urls), AfterValidator(_beside_job_file)]
"""A path that a job file gives relative to itself, made absolute."""


def listed(value: Any) -> Any:
    """Lets a job file give one value where a list is allowed."""
    return value if isinstance(value, list | tuple) else [value]
