"""What was learnt from the training rows: how each input is read, scaled and encoded."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from tfleet.job.data import ColumnKind
from tfleet.store import versions

FEATURES = "features"
IMAGE = "image"
SPLITS = ("train", "validation", "test")


class Column(BaseModel):
    """One column of a table, and one input of the export.

    Prepared rows keep columns in three arrays, each in the schema's order: `numbers` (float32, NaN for a
    gap) for the kinds number and raw, `codes` (int32) for category and embedding, and `dates` (int32 pairs
    of days since 1970 and seconds into the day, which are -1 for a gap).
    """

    name: str
    kind: ColumnKind
    input: str = FEATURES  # the model input it is part of; an embedding column is an input of its own
    mean: float = 0  # also fills gaps; in days for a date
    scale: float = 1
    has_gaps: bool = False
    # Lower case, without outer ASCII spaces, sorted. Entry i has code i + 1; a gap or other value has 0.
    vocabulary: list[str] = []
    spellings: dict[str, str] = {}  # other ways the training rows wrote an entry, such as 1.0 for 1

    def codes(self) -> dict[str, int]:
        """The code of each known value, once it is stripped and in lower case."""
        codes = {value: code for code, value in enumerate(self.vocabulary, 1)}
        return {spelling: codes[value] for spelling, value in self.spellings.items()} | codes


class Array(BaseModel):
    """An input that is an array already. Prepared rows keep it as `input-N`, by its place in the schema."""

    name: str
    shape: tuple[int, ...]
    dtype: Literal["float32", "int32", "uint8"]
    image: bool = False  # uint8 height x width x channels, which the model sees divided by 255
    vocabulary_size: int | None = None  # for integers: the largest value plus one


class Target(BaseModel):
    """What is predicted. Prepared rows keep it as `target-N`: float32 in its own unit, or an int32 class."""

    name: str
    classes: list[str] = []  # as the file spells them; empty for regression
    shape: tuple[int, ...] = ()
    mean: float = 0
    scale: float = 1
    class_counts: list[int] = []


class Schema(BaseModel):
    """A table has columns, any other data has arrays, and an autoencoder's data has no targets."""

    columns: list[Column] = []
    arrays: list[Array] = []
    targets: list[Target] = []
    weighted: bool = False  # prepared rows then have a float32 array `weight`
    left_out: dict[str, str] = {}  # column -> why
    key: list[str] = []  # the columns or arrays whose values tell one row from another
    key_is_id: bool = False

    @classmethod
    def of_version(cls, folder: Path) -> "Schema":
        return cls.model_validate_json((folder / versions.SCHEMA).read_bytes())

    def of_kind(self, *kinds: ColumnKind) -> list[Column]:
        return [column for column in self.columns if column.kind in kinds]
