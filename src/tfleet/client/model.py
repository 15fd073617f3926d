"""What a client knows of a model, whether it is on a server or in this process."""

import json
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

import numpy as np

from tfleet import wire
from tfleet.errors import InputError, TfleetError

if TYPE_CHECKING:
    from tfleet.features.base import Column

Arrays = dict[str, np.ndarray]
Item = TypeVar("Item")
Result = TypeVar("Result")


class TensorSpec(NamedTuple):
    dtype: np.dtype  # object for strings
    shape: tuple[int, ...] | None  # -1 for any size; None for any rank

    def __str__(self) -> str:
        kind = "string" if self.dtype == object else self.dtype.name
        return kind if self.shape is None else f"{kind} {list(self.shape)}"


@dataclass(frozen=True)
class ExportInfo:
    """What a tfleet export says of itself. Other models leave it empty."""

    columns: dict[str, str] = field(default_factory=dict)  # name -> kind, in the training file's order
    classes: dict[str, list[str]] = field(default_factory=dict)  # output -> the class of each of its columns
    fields: dict[str, dict[str, Any]] | None = None  # how each column is read; None if it does not say
    layout: dict[str, Any] | None = None  # how the training file was written

    @cached_property
    def readers(self) -> "list[Column]":
        from tfleet.features.requests import described

        return described(self.columns, self.fields)

    @classmethod
    def from_outputs(cls, outputs: Arrays) -> "ExportInfo":
        content = json.loads(outputs["schema"][0])
        return cls(content["columns"], content["classes"], content.get("fields"), content.get("layout"))


@dataclass(frozen=True)
class Description:
    signatures: Mapping[str, Any]  # SignatureDefs
    schema: ExportInfo

    def inputs(self, signature: str) -> dict[str, TensorSpec]:
        if signature not in self.signatures:
            known = ", ".join(sorted(name for name in self.signatures if not name.startswith("__")))
            raise InputError(f"The model has no signature {signature!r}. It has: {known}.")
        inputs = {}
        for name, info in sorted(self.signatures[signature].inputs.items()):
            if info.dtype not in wire.DTYPES:
                raise InputError(f"Cannot send input {name!r}, of TensorFlow's {wire.type_name(info.dtype)}.")
            shape = None if info.tensor_shape.unknown_rank else tuple(d.size for d in info.tensor_shape.dim)
            inputs[name] = TensorSpec(wire.DTYPES[info.dtype], shape)
        return inputs


class Answer(NamedTuple):
    outputs: Arrays
    classes: dict[str, list[str]]  # of the version that answered


class Model(Protocol):
    def describe(self) -> Description: ...

    def run(self, signature: str, feeds: Arrays) -> Answer: ...

    def version(self) -> int: ...

    def close(self) -> None: ...


def joined(answers: list[Answer]) -> Answer:
    first = answers[0]
    if len(answers) == 1:
        return first
    if any(
        answer.classes != first.classes or answer.outputs.keys() != first.outputs.keys() for answer in answers
    ):
        raise changed_midway()
    if any(array.ndim == 0 for array in first.outputs.values()):
        raise InputError("This input takes several requests, but the model does not answer row by row.")
    outputs = {name: np.concatenate([answer.outputs[name] for answer in answers]) for name in first.outputs}
    return Answer(outputs, first.classes)


def reason(message: str) -> str:
    """TensorFlow's message without the lines of node names that follow it."""
    return message.partition("\n\t [[")[0].strip()


def changed_midway() -> TfleetError:
    return TfleetError("Versions with different outputs each answered a part of the rows. Try again.")


def in_order(work: Callable[[Item], Result], items: Iterable[Item], width: int) -> Iterator[Result]:
    """As `map`, on several threads, taking an item only when there is room for it."""
    with ThreadPoolExecutor(width) as threads:
        running: deque[Any] = deque()
        for item in items:
            running.append(threads.submit(work, item))
            if len(running) > width:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
