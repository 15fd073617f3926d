"""Tables as training data: one column an input, or all of them the pixels of an image."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from tfleet.cells.table import Batch, Reading, Table
from tfleet.data.ingest import roles, sampling
from tfleet.data.ingest.staging import Block, IngestPlan, is_blank
from tfleet.data.readers.table_files import open_table
from tfleet.data.sources import Sources
from tfleet.errors import InputError
from tfleet.features.base import FEATURES, Column
from tfleet.features.category import Category
from tfleet.features.column_sample import ColumnSample
from tfleet.features.image import IMAGE, Image
from tfleet.features.kinds import infer
from tfleet.features.number import Number
from tfleet.job.data import DataSpec, ImageSize


def read(spec: DataSpec, sources: Sources) -> tuple[IngestPlan, Iterator[Block]]:
    reading = Reading(spec.encoding, spec.separator, spec.decimal, spec.dates, spec.header)
    tables = [open_table(file.path, reading) for file in sources.files]
    header = tables[0].columns
    plan, candidates, kinds, inputs = roles.assign(spec, header)
    if not any(next(table.batches(), None) for table in tables):
        raise InputError(f"{tables[0].source} has a header but no rows. Expected data below it.")
    for place, name in enumerate(header.names):
        if sampling.is_unnamed(name) and name not in {*kinds, *inputs, *plan.targets, plan.id, plan.weight}:
            plan.left_out[name or f"column {place + 1}"] = "has no name"
    candidates = [name for name in candidates if name not in plan.left_out]
    pixels = candidates if spec.image else []
    skipped = {"", *pixels, *(name for name, why in plan.left_out.items() if why == "has no name")}
    samples = sampling.sample(tables, [name for name in header.names if name not in skipped])
    longest = max(map(len, samples.values()), default=0)
    guesses = {
        name: infer(ColumnSample("" if name in plan.targets else name, cells, longest))
        for name, cells in samples.items()
    }

    # Dropped columns are kept too: they help to decide the split, and the live model may take them.
    parsers = {name: guess.feature for name, guess in guesses.items() if guess.feature}
    for name, task in plan.targets.items():
        numeric = (guess := guesses[name]).feature and guess.feature.task == "regression"
        classes = not numeric or (task == "classification" and guess.mixed)
        parsers[name] = Category if classes and task != "regression" else Number
    parsers |= {name: kind for name, kind in ((plan.id, Category), (plan.weight, Number)) if name}
    if spec.image:
        plan.arrays = [_image(spec.image, len(pixels), tables[0])]
    for name in [] if spec.image else candidates:
        guess = guesses[name]
        if guess.unusable and name not in kinds and name not in inputs:
            plan.left_out[name] = guess.unusable
            continue
        parsers[name] = kind = kinds.get(name) or guess.feature or Category
        plan.columns.append(kind(name=name, kind=kind.kind_name(), input=inputs.get(name, FEATURES)))
    if partition := next((file.label for file in sources.files if "=" in file.label), None):
        plan.notes.append(f"Folder names such as {partition} are not read as columns")
    plan.chosen = {*kinds, *inputs}
    aside = {name for name in plan.left_out if name in guesses and guesses[name].ignored_by_split} | {
        plan.weight
    }
    plan.split_by = [IMAGE] if spec.image else [name for name in parsers if name not in aside]

    def blocks() -> Iterator[Block]:
        for file, table in zip(sources.files, tables, strict=True):
            places = {
                name: table.columns.find(name) for name in (*parsers, *pixels) if _needed(name, table, plan)
            }
            for batch in table.batches():
                cells = {
                    name: _parse(batch, places.get(name), name, kind, plan) for name, kind in parsers.items()
                }
                images = {
                    array.name: read_pixels(batch, [places[name] for name in pixels], array.shape)
                    for array in plan.arrays
                }
                yield Block(file.split, cells, images)

    return plan, blocks()


def _needed(name: str, table: Table, plan: IngestPlan) -> bool:
    return name not in plan.left_out or name == plan.id or name in table.columns


def _parse(batch: Batch, column: int | None, name: str, kind: type[Column], plan: IngestPlan) -> pa.Array:
    if column is None:
        return pa.nulls(len(batch.cells), kind.parsed_type)
    advice = f", or read the column as text with --set 'data.columns.{name}=category'"
    cells = kind.parse(batch, column, strict=name not in plan.left_out, advice=advice * (name != plan.weight))
    if name == plan.weight and not (valid := np.asarray(cells) >= 0).all():
        raise batch.fault(column, int(valid.argmin()), "is not a weight. Expected a number of 0 or more")
    if name == plan.id and (blank := is_blank(cells)).any():
        raise batch.fault(column, int(blank.argmax()), "is not an id. Give every row one, or remove data.id")
    return cells


def _image(size: ImageSize, columns: int, table: Table) -> Image:
    area = size.height * size.width
    channels = size.channels or (3 if columns == 3 * area else 1)
    if columns != area * channels:
        raise InputError(
            f"{table.source} has {columns:,} columns of pixels, but an image of {size.height} x "
            f"{size.width} x {channels} needs {area * channels:,}. Correct data.image, or drop other columns."
        )
    return Image(shape=(size.height, size.width, channels))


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
