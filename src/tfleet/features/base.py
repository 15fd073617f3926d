"""The interface that every kind of input implements."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, Self, TypeAlias

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, ConfigDict, Field

from tfleet.cells.missing import Markers, markers
from tfleet.cells.table import Batch, Table
from tfleet.features.column_sample import ColumnSample
from tfleet.features.lazy import tf
from tfleet.features.specs import Input
from tfleet.features.statistics import Summary
from tfleet.wire.signatures import DEFAULT_SIGNATURE

FEATURES = "features"  # the model input that a table's columns are joined into
Tensors: TypeAlias = "Mapping[str, tf.Tensor]"


class ServingInput(NamedTuple):
    name: str
    dtype: str
    shape: tuple[int, ...] = ()  # of one row


class Reader(NamedTuple):
    """The graph from the serving inputs of a group of features to their prepared values."""

    read: Callable[[list[tf.Tensor]], tf.Tensor]
    resources: Sequence[Any] = ()  # lookup tables, which the export must hold
    known: Callable[[list[tf.Tensor]], tf.Tensor] | None = None  # whether training saw each value
    # Called as answer(group, rows, model), if some rows need the mean of several of the model's answers.
    answer: Callable[..., Tensors] | None = None


class Encoded(NamedTuple):
    """A group's part of a model input. All groups' `values` come first, then all their `indicators`."""

    values: tf.Tensor | None = None
    indicators: tf.Tensor | None = None  # 0 or 1


class Feature(BaseModel, ABC):
    """One input of an export, with what was learnt about it from the training rows.

    A value passes through three forms: the serving input that a client sends, the prepared value that a
    dataset stores, and the model input. Class methods take a whole group of features, so that a table of a
    thousand numbers needs a few ops and not a few thousand.

    Example:
        age = Number(name="age", mean=40, scale=10)
        Number.encode([age], tf.constant([[50.0]])).values  # [[1.0]]
    """

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    name: str
    kind: str
    signatures: ClassVar[tuple[str, ...]] = (DEFAULT_SIGNATURE,)  # a dataset's rows are sent to the last

    @property
    def input_name(self) -> str:
        """The model input that this feature is, or is a part of."""
        return self.name

    @abstractmethod
    def model_input(self) -> Input:
        """The shape and type of what `encode` makes of this feature."""

    @abstractmethod
    def serving_input(self, signature: str) -> ServingInput:
        """What a client sends to one of `signatures`."""

    @classmethod
    @abstractmethod
    def reader(cls, features: Sequence[Self], signature: str) -> Reader:
        """Builds the graph that checks a request and turns it into prepared values."""

    @classmethod
    @abstractmethod
    def encode(cls, features: Sequence[Self], values: tf.Tensor) -> Encoded:
        """Turns prepared values into the model's input. Training and the export both run this graph."""

    @abstractmethod
    def summarize(self, values: Any) -> Summary:
        """Statistics of some training rows, for the report."""

    @abstractmethod
    def example(self) -> Any:
        """A typical value as JSON, which is not taken from any one row."""

    def interface_change(self, earlier: Feature) -> str | None:
        """Why clients of the `earlier` feature of this name would break, though no type has changed."""
        return None


class Accumulator(Protocol):
    def add(self, cells: pa.Array) -> None: ...


class Guess(NamedTuple):
    """What a column seems to hold."""

    feature: type[Column] | None  # what parses its cells, if anything can
    unusable: str = ""  # why it is no input, unless the job gives it a kind
    mixed: bool = False  # some cells are not of the kind
    ignored_by_split: bool = False  # text that no amount of data would make an input


class Column(Feature):
    """A feature that is a column of a table.

    The prepared values of all columns with the same `group` are stacked in one array, in the schema's order.
    """

    input: str = FEATURES
    has_missing: bool = Field(default=False, alias="has_gaps")  # the alias is its name in a stored schema
    missing: list[str] = []  # further spellings of a missing value

    group: ClassVar[str]
    parsed_type: ClassVar[pa.DataType]
    serving_dtype: ClassVar[str] = "string"
    client_fields: ClassVar[set[str]] = {"missing"}  # what `to_request` needs, which `describe` gives out
    own_input: ClassVar[bool] = False  # whether it is a model input by itself
    own_array: ClassVar[bool] = False  # whether its prepared values have a shape of their own
    for_any_model: ClassVar[bool] = (
        True  # if not, a user's model gets it only by asking, or for want of others
    )
    task: ClassVar[str | None] = None  # what a target of this kind is trained for
    array_dtype: ClassVar[str | None] = None  # what an array of this kind is read as

    @property
    def input_name(self) -> str:
        return self.input

    @property
    def label(self) -> str:
        """The column in the summary that `train` prints."""
        return self.name

    def serving_input(self, signature: str) -> ServingInput:
        return ServingInput(self.name, self.serving_dtype)

    @classmethod
    def kind_name(cls) -> str:
        return cls.model_fields["kind"].default

    @classmethod
    def infer(cls, sample: ColumnSample) -> Guess | None:
        """Claims a column that the job gave no kind. None leaves it to the next kind in the registry."""
        return None

    @property
    def markers(self) -> Markers:
        return markers(*self.missing)

    def surveyed(self, sample: ColumnSample) -> str | None:
        """Settles what must be known before any cell is parsed. Returns a note on what it assumed."""
        return None

    def remember(self, written: Sequence[tuple[Table, int]]) -> None:
        """Keeps how the training tables, each with this column's place in it, wrote their cells."""

    @abstractmethod
    def parse(self, batch: Batch, column: int, *, strict: bool = True, advice: str = "") -> pa.Array:
        """Reads cells as `parsed_type`. A bad cell is an error that ends with `advice`, if `strict`."""

    @abstractmethod
    def to_request(self, batch: Batch, column: int) -> pa.Array:
        """Reads cells as the serving input, without nulls."""

    @abstractmethod
    def accumulator(self) -> Accumulator:
        """An object that is given the parsed cells of the training rows, a block at a time."""

    @abstractmethod
    def fit(self, seen: Any, *, chosen: bool) -> Fitted:
        """Learns from the accumulator. `chosen` says that the job gave the kind, which must then stay."""

    @abstractmethod
    def prepare(self, cells: pa.Array) -> np.ndarray:
        """Turns parsed cells into prepared values, exactly as `reader` turns a request."""

    def check_in_memory(self, values: Any) -> None:
        """Refuses a Python caller's column if pandas may have changed what its cells meant."""

    def keeping_interface(self, live: Self) -> Self:
        """This column, changed as far as the `live` version's clients need."""
        return self

    def continuing(self, earlier: Self) -> Self:
        """This column with the scale and codes that the weights of an `earlier` version expect."""
        kept = {name: value for name, value in earlier if name in ("mean", "scale")}
        return self.model_copy(update=kept | {"has_missing": self.has_missing or earlier.has_missing})

    def indicator_names(self) -> list[str]:
        """What each of its 0/1 features stands for; "" is a missing value."""
        return [""] * self.has_missing


class Fitted(NamedTuple):
    column: Column
    distinct: int  # how many values the training rows have; any number above 1 will do for "several"


def require(condition: tf.Tensor, message: str) -> None:
    """Makes a request fail with INVALID_ARGUMENT."""
    tf.raw_ops.Assert(condition=condition, data=[message])


def stack_columns(inputs: list[tf.Tensor]) -> tf.Tensor:
    """Rows x columns. Stacking fails on unequal lengths, and transposing on any rank but 1."""
    return tf.transpose(tf.stack(inputs), [1, 0])


def pick(values: tf.Tensor, places: list[int]) -> tf.Tensor:
    """Some columns of a matrix, with no op if they are all of them."""
    return values if places == list(range(values.shape[1])) else tf.gather(values, places, axis=1)


def missing_indicators(columns: Sequence[Column], known: tf.Tensor) -> tf.Tensor | None:
    """A 0/1 feature for each column that had missing values in training."""
    places = [place for place, column in enumerate(columns) if column.has_missing]
    return tf.cast(~pick(known, places), tf.float32) if places else None
