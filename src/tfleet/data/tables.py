"""Tables as training data: one column an input, or all of them the pixels of an image."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from tfleet.data import infer, roles
from tfleet.data.schema import FEATURES, IMAGE, Array, Column
from tfleet.data.sources import Sources
from tfleet.data.stage import Block, Plan, is_blank
from tfleet.data.table import Batch, Reading, Table, open_table
from tfleet.data.text import as_text
from tfleet.errors import InputError
from tfleet.job.data import DataSpec, ImageSize

_FORMS = {"number": "number", "raw": "number", "date": "date", "category": "text", "embedding": "text"}


def read(spec: DataSpec, sources: Sources) -> tuple[Plan, Iterator[Block]]:
    reading = Reading(spec.encoding, spec.separator, spec.decimal, spec.dates, spec.header)
    tables = [open_table(file.path, reading) for file in sources.files]
    header = tables[0].columns
    plan, candidates, kinds, inputs = roles.assign(spec, header)
    if not any(next(table.batches(), None) for table in tables):
        raise InputError(f"{tables[0].source} has a header but no rows. Expected data below it.")
    for place, name in enumerate(header.names):
        if infer.is_unnamed(name) and name not in {*kinds, *inputs, *plan.targets, plan.id, plan.weight}:
            plan.left_out[name or f"column {place + 1}"] = "has no name"
    candidates = [name for name in candidates if name not in plan.left_out]
    pixels = candidates if spec.image else []
    skipped = {"", *pixels, *(name for name, why in plan.left_out.items() if why == "has no name")}
    samples = infer.sample(tables, [name for name in header.names if name not in skipped])
    longest = max(map(len, samples.values()), default=0)
    guesses = {
        name: infer.guess("" if name in plan.targets else name, cells, longest)
        for name, cells in samples.items()
    }

    # Dropped columns are kept too: they help to decide the split, and the live model may take them.
    forms = {name: guess.form for name, guess in guesses.items() if guess.form}
    for name, task in plan.targets.items():
        classes = guesses[name].form != "number" or (task == "classification" and guesses[name].mixed)
        forms[name] = "text" if classes and task != "regression" else "number"
    forms |= {name: form for name, form in ((plan.id, "text"), (plan.weight, "number")) if name}
    if spec.image:
        plan.arrays = [_image(spec.image, len(pixels), tables[0])]
    for name in [] if spec.image else candidates:
        if kind := kinds.get(name) or guesses[name].kind or (name in inputs and "category"):
            plan.columns.append(Column(name=name, kind=kind, input=inputs.get(name, FEATURES)))
            forms[name] = _FORMS[kind]
        else:
            plan.left_out[name] = guesses[name].reason
    if partition := next((file.label for file in sources.files if "=" in file.label), None):
        plan.notes.append(f"Folder names such as {partition} are not read as columns")
    plan.chosen = {*kinds, *inputs}
    aside = {name for name in plan.left_out if name in guesses and guesses[name].aside} | {plan.weight}
    plan.split_by = [IMAGE] if spec.image else [name for name in forms if name not in aside]

    def blocks() -> Iterator[Block]:
        for file, table in zip(sources.files, tables, strict=True):
            places = {
                name: table.columns.find(name) for name in (*forms, *pixels) if _needed(name, table, plan)
            }
            for batch in table.batches():
                cells = {
                    name: _parse(batch, places.get(name), name, form, plan) for name, form in forms.items()
                }
                images = {
                    array.name: read_pixels(batch, [places[name] for name in pixels], array.shape)
                    for array in plan.arrays
                }
                yield Block(file.split, cells, images)

    return plan, blocks()


def _needed(name: str, table: Table, plan: Plan) -> bool:
    return name not in plan.left_out or name == plan.id or name in table.columns


def _parse(batch: Batch, column: int | None, name: str, form: str, plan: Plan) -> pa.Array:
    if column is None:
        return pa.nulls(
            len(batch.cells), {"number": pa.float64(), "date": pa.timestamp("s")}.get(form, pa.string())
        )
    strict = name not in plan.left_out
    advice = f", or read the column as text with --set 'data.columns.{name}=category'"
    if form == "date":
        return batch.dates(column, strict=strict, advice=advice)
    if form == "number":
        numbers = batch.numbers(column, strict=strict, advice=advice if name != plan.weight else "")
        if name == plan.weight and not (valid := numbers >= 0).all():
            raise batch.fault(column, int(valid.argmin()), "is not a weight. Expected a number of 0 or more")
        return pa.array(numbers)
    text = as_text(batch.column(column))
    if name == plan.id and (blank := is_blank(text)).any():
        raise batch.fault(column, int(blank.argmax()), "is not an id. Give every row one, or remove data.id")
    return text


def _image(size: ImageSize, columns: int, table: Table) -> Array:
    area = size.height * size.width
    channels = size.channels or (3 if columns == 3 * area else 1)
    if columns != area * channels:
        raise InputError(
            f"{table.source} has {columns:,} columns of pixels, but an image of {size.height} x "
            f"{size.width} x {channels} needs {area * channels:,}. Correct data.image, or drop other columns."
        )
    return Array(name=IMAGE, shape=(size.height, size.width, channels), dtype="uint8", image=True)


def read_pixels(batch: Batch, columns: list[int], shape: tuple[int, ...]) -> np.ndarray:
    pixels = np.empty((len(columns), len(batch.cells)), np.uint8)
    for place, column in enumerate(columns):
        numbers = batch.numbers(column)
        if not (valid := (numbers >= 0) & (numbers <= 255) & (numbers == np.floor(numbers))).all():
            raise batch.fault(
                column, int(valid.argmin()), "is not a pixel. Expected a whole number from 0 to 255"
            )
        pixels[place] = numbers
    return pixels.T.reshape(-1, *shape)
