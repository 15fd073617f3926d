"""The `data` section of a job file."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from tfleet.job.base import JobPath, Section, listed

TAGS = "tags"  # the kind of a target with several labels in a cell
Paths = Annotated[list[JobPath], BeforeValidator(listed), Field(min_length=1)]
Names = Annotated[list[str], BeforeValidator(listed)]
Share = Annotated[float, Field(ge=0, lt=1)]
RandomState = Annotated[int, Field(ge=0, lt=2**32)]
Side = Annotated[int, Field(gt=0, le=4096)]


def _known_kind(kind: str) -> str:
    from tfleet.features.kinds import COLUMNS  # commands that only read a job start sooner without Arrow

    if kind not in (*COLUMNS, TAGS):
        raise ValueError(f"expected one of: {', '.join(COLUMNS)}, {TAGS}")
    return kind


def _grey_or_colour(channels: int) -> int:
    if channels not in (1, 3):
        raise ValueError("expected 1 (grey) or 3 (colour)")
    return channels


class ShuffledSplit(Section):
    """The rows that scikit-learn's `train_test_split` picks. Without a state, the last rows are taken."""

    random_state: RandomState | None = None
    validation_random_state: RandomState | None = None


class ImageSize(Section):
    height: Side
    width: Side
    channels: Annotated[int, AfterValidator(_grey_or_colour)] | None = None


class DataSpec(Section):
    path: Paths
    target: Names = []
    task: Literal["auto", "regression", "classification", "autoencoder"] = "auto"
    classes: list[str] | dict[str, list[str]] = []  # their order; by target if there are several
    columns: dict[str, Annotated[str, AfterValidator(_known_kind)]] = {}
    drop: Names = []
    missing: dict[str, Names] | Names | None = None  # by column, or for all. None: markers are looked for
    inputs: dict[str, Names] = {}
    id: str | None = None
    weight: str | None = None
    validation: Share | Paths = 0.2  # a share of the rows that the test leaves
    test: Share | Paths = 0.2
    split: ShuffledSplit | Literal["hash", "last"] = "hash"
    image: ImageSize | None = None

    # How text files are written. None: as the file itself shows.
    encoding: str | None = None
    separator: Annotated[str, Field(pattern=r"^[\t !#-~]$")] | None = None
    decimal: Literal[".", ","] | None = None
    dates: Literal["day-first", "month-first"] | None = None
    header: bool | None = None
    sheet: str | None = None

    def files(self) -> list[Path]:
        """Every file or folder that the data is read from."""
        return [p for part in (self.path, self.validation, self.test) if isinstance(part, list) for p in part]
