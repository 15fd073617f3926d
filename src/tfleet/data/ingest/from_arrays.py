"""Arrays as training data: which are inputs, targets and images, and which split each belongs to."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from tfleet.cells.header import Header
from tfleet.cells.numerals import LARGEST
from tfleet.cells.text import as_text, listing
from tfleet.data.ingest import roles
from tfleet.data.ingest.array_targets import target_form
from tfleet.data.ingest.staging import Block, IngestPlan
from tfleet.data.readers.array_files import Stored, arrays_in
from tfleet.data.row_store import BLOCK_BYTES
from tfleet.data.sources import SPLIT_WORDS, Sources
from tfleet.data.split import SPLITS
from tfleet.errors import InputError
from tfleet.features.base import Column
from tfleet.features.column_sample import EXACT_UP_TO
from tfleet.features.image import IMAGE, Image
from tfleet.features.targets.per_position import mark_padding
from tfleet.features.tensor import Tensor
from tfleet.job.data import DataSpec, ImageSize

MAX_ROW_VALUES = 1 << 26
_USUAL_TARGETS = ("y", "label", "labels", "target", "targets")
Group = tuple[str, dict[str, Stored]]  # a split, and arrays with the same rows


def plain_name(name: str) -> tuple[str, str | None]:
    """`x_train` and `train_set_x` are both the array x of the training split."""
    words = re.split(r"[/_\- ]", name)
    split = next((SPLIT_WORDS[word.lower()] for word in words if word.lower() in SPLIT_WORDS), None)
    rest = [word for word in words if word.lower() not in (*SPLIT_WORDS, "set")]
    return ("_".join(rest) or "x", split) if split else (name, None)


def _groups(sources: Sources, left_out: dict[str, str]) -> list[Group]:
    contents = [(file, [a for a in arrays_in(file.path) if a.shape]) for file in sources.files]
    worded = any(plain_name(a.name)[1] == "train" for _, arrays in contents for a in arrays)
    groups = []
    for file, arrays in contents:
        by_split: dict[str | None, dict[str, Stored]] = defaultdict(dict)
        for array in arrays:
            name, split = plain_name(array.name) if worded else (array.name, None)
            by_split[split][name] = array
        if not by_split:
            raise InputError(f"{file.path} holds no arrays. Expected inputs and a target, such as x and y.")
        if len(by_split) > 1:
            left_out |= dict.fromkeys(by_split.pop(None, ()), "belongs to no split")
        if file.split == "train":
            groups += [(split or "train", members) for split, members in by_split.items()]
        elif file.split in by_split or len(by_split) == 1:
            groups.append((file.split, by_split.get(file.split) or next(iter(by_split.values()))))
        else:
            raise InputError(f"{file.path} has several splits, and none is {file.split}. Give a file of one.")
    groups.sort(key=lambda group: SPLITS.index(group[0]))
    return groups


def read(spec: DataSpec, sources: Sources) -> tuple[IngestPlan, Iterator[Block]]:
    left_out: dict[str, str] = {}
    groups = _groups(sources, left_out)
    first = groups[0][1]
    # A job may call an array as the file does, or by its plain name.
    plain = {array.name: name for name, array in first.items()}
    renamed = {key: [plain.get(name, name) for name in getattr(spec, key)] for key in ("target", "drop")}
    header = Header(list(first), str(next(iter(first.values())).path), "array")
    usual = next((name for name in first if name.lower() in _USUAL_TARGETS), None)
    plan, names, kinds, inputs = roles.assign(spec.model_copy(update=renamed), header, usual)
    plan.left_out |= left_out
    if len(set(inputs.values())) < len(inputs):
        raise InputError("data.inputs gives an input several arrays. Expected one array for each input.")
    rows = max(first[name].shape[0] for name in plan.targets or names or first)
    if any(first[name].shape[0] == rows for name in names):
        for name in [name for name in names if first[name].shape[0] * 2 <= rows and name not in inputs]:
            plan.left_out[name] = f"has {first[name].shape[0]:,} rows, not {rows:,}"  # such as class names
    names = [name for name in names if name not in plan.left_out]
    if spec.image and len(names) != 1:
        raise InputError(f"data.image needs one input array, but got: {listing(names)}. Drop the others.")
    specs = {
        name: (len(names) == 1 and name not in kinds and _image(first[name], spec.image))
        or _input(first[name], inputs.get(name, name), kinds.get(name))
        for name in names
    }
    plan.arrays = list(specs.values())
    plan.split_by = [array.name for array in plan.arrays] + (
        [] if IMAGE in (a.name for a in plan.arrays) else [*plan.targets]
    )
    return plan, _blocks(groups, plan, specs)


def _image(stored: Stored, size: ImageSize | None) -> Tensor | None:
    shape = stored.shape[1:]
    if size:
        area = size.height * size.width
        wanted = (size.height, size.width, size.channels or (3 if math.prod(shape) == 3 * area else 1))
        if shape not in (wanted, (math.prod(wanted),), wanted[:2] if wanted[2] == 1 else wanted):
            raise InputError(
                f"{stored} has rows of shape {shape}, but data.image gives {wanted}. Arrays are not resized."
            )
        return Image(shape=wanted)
    shape = (*shape, 1) if len(shape) == 2 else shape
    if stored.dtype == np.uint8 and len(shape) == 3 and shape[2] in (1, 3) and min(shape[:2]) >= 4:
        return Image(shape=shape)
    return None


def _input(stored: Stored, name: str, kind: type[Column] | None) -> Tensor:
    if kind and not kind.array_dtype:
        raise InputError(
            f"{stored} is given the kind {kind.kind_name()}, which only a table's column can have."
        )
    dtype: Any = kind.array_dtype if kind else "int32" if stored.dtype.kind in "iu" else "float32"
    return Tensor(name=name, shape=stored.shape[1:], dtype=dtype)


def _blocks(groups: list[Group], plan: IngestPlan, inputs: dict[str, Tensor]) -> Iterator[Block]:
    names = [*inputs, *plan.targets, *filter(None, (plan.weight, plan.id))]
    forms = {}
    for name, task in plan.targets.items():
        parts = [_same_rows(members, [name], groups[0][1])[name] for _, members in groups]
        if math.prod(parts[0].shape[1:]) > 1:
            forms[name], plan.targets[name] = target_form(parts, task, list(inputs.values()))
    negative: set[str] = set()
    for split, members in groups:
        stored = _same_rows(members, names, groups[0][1])
        size = max(1, BLOCK_BYTES // sum(8 * math.prod(array.shape[1:]) for array in stored.values()))
        for number, pieces in enumerate(zip(*(array.read(size) for array in stored.values()), strict=True)):
            block, start = dict(zip(stored, pieces, strict=True)), number * size
            cells, arrays = {}, {}
            for name, array in inputs.items():
                values = _checked(block[name], array.dtype, stored[name], start).reshape(-1, *array.shape)
                arrays[array.name] = values
                if array.dtype == "int32":
                    negative |= {name} if values.min() < 0 else set()
                    largest = max(array.vocabulary_size or 0, int(values.max()) + 1)
                    array.vocabulary_size = None if name in negative else largest
            for name, task in plan.targets.items():
                values = block[name]
                if values[:1].size == 1:
                    cells[name] = _column(values, stored[name], start, numeric=task == "regression")
                elif forms[name] == "one-hot":
                    codes = values.argmax(axis=-1)
                    if values.ndim == 2:
                        cells[name] = pa.array(codes.astype(np.float64))
                    else:
                        arrays[name] = _without_padding(codes.astype(np.int32), arrays)
                elif forms[name] == "classes":
                    codes = _checked(values, "int32", stored[name], start)
                    arrays[name] = _without_padding(codes[..., 0] if codes.shape[-1] == 1 else codes, arrays)
                else:
                    arrays[name] = _checked(values, "float32", stored[name], start)
            if name := plan.weight or "":
                cells[name] = _column(block[name], stored[name], start, numeric=True)
                _expect(block[name] >= 0, block[name], stored[name], start, "a weight of 0 or more")
            if name := plan.id or "":
                cells[name] = as_text(pa.array(_single(block[name], stored[name])))
            yield Block(split, cells, arrays)


def _without_padding(classes: np.ndarray, inputs: dict[str, np.ndarray]) -> np.ndarray:
    """The token 0 is padding, where a model that masks it has never been taught an answer."""
    tokens = (each for each in inputs.values() if each.dtype == np.int32 and each.shape == classes.shape)
    return (
        mark_padding(classes, found == 0)
        if classes.ndim == 2 and (found := next(tokens, None)) is not None
        else classes
    )


def _same_rows(members: dict[str, Stored], names: list[str], first: dict[str, Stored]) -> dict[str, Stored]:
    header = Header(list(members), str(next(iter(members.values())).path), "array")
    stored = {name: list(members.values())[header.find(name)] for name in names}
    lead = stored[names[0]]
    for name, array in stored.items():
        if array.shape[0] != lead.shape[0]:
            raise InputError(
                f"{array} has {array.shape[0]:,} rows, but {lead.name!r} has {lead.shape[0]:,}. "
                "Expected one row for each example, along the first axis."
            )
        sorts = {one.dtype.kind in "US" for one in (array, first[name])}
        if array.shape[1:] != first[name].shape[1:] or len(sorts) > 1:
            raise InputError(
                f"{array} has {array.dtype} rows of shape {array.shape[1:]}, but {first[name]} has "
                f"{first[name].dtype} rows of shape {first[name].shape[1:]}. Expected the same in both."
            )
        if not 0 < math.prod(array.shape[1:]) <= MAX_ROW_VALUES:
            raise InputError(
                f"{array} has rows of shape {array.shape[1:]}. Expected 1 to {MAX_ROW_VALUES:,} values."
            )
    return stored


def _expect(valid: np.ndarray, values: np.ndarray, stored: Stored, start: int, expected: str) -> None:
    if not valid.all():
        place = np.unravel_index(valid.argmin(), valid.shape)
        index = ", ".join(map(str, (start + place[0], *place[1:])))
        raise InputError(f"{stored} has {values[place]} at [{index}]. Expected {expected}.")


def _numeric(values: np.ndarray, stored: Stored) -> np.ndarray:
    if values.dtype.kind not in "biuf":
        raise InputError(
            f"{stored} holds {stored.dtype}. Expected numbers: drop it, or give the data as a table."
        )
    return values.astype(np.float32) if values.dtype == np.float16 else values


def _checked(values: np.ndarray, dtype: str, stored: Stored, start: int) -> np.ndarray:
    values = _numeric(values, stored)
    if dtype == "float32":
        _expect(
            np.abs(values) <= LARGEST,
            values,
            stored,
            start,
            "a finite number: fill in the missing value or drop the row",
        )
    elif values.dtype != dtype:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        valid = (values >= low) & (values <= high) & (values == np.floor(values))
        _expect(valid, values, stored, start, f"a whole number from {low} to {high}")
    return values.astype(dtype, copy=False)


def _single(values: np.ndarray, stored: Stored) -> np.ndarray:
    if values[:1].size != 1:
        raise InputError(f"{stored} has shape {stored.shape}. Expected one value for each row.")
    values = values.reshape(-1).astype(values.dtype.newbyteorder("="))
    return np.char.decode(values, "utf-8", "replace") if values.dtype.kind == "S" else values


def _column(values: np.ndarray, stored: Stored, start: int, *, numeric: bool) -> pa.Array:
    values = _single(values, stored)
    if values.dtype.kind in "UO" and not numeric:
        return pa.array(values, pa.string())
    if values.dtype.kind in "iu" and not numeric and np.abs(values).max() >= EXACT_UP_TO:
        return as_text(pa.array(values))
    numbers = _numeric(values, stored).astype(np.float64)
    _expect(~(np.abs(numbers) > LARGEST), values, stored, start, "a finite number")
    return pa.array(numbers)
