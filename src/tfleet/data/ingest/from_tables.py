"""Tables as training data: one column an input, or all of them the pixels of an image."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa

from tfleet.cells.header import Header
from tfleet.cells.missing import markers
from tfleet.cells.table import Batch, Layout, Reading, Table
from tfleet.cells.text import listing
from tfleet.data.ingest import roles, sampling
from tfleet.data.ingest.staging import Block, IngestPlan, is_blank
from tfleet.data.readers.table_files import open_table, with_partitions
from tfleet.data.sources import Sources
from tfleet.errors import InputError
from tfleet.features.base import FEATURES, Column
from tfleet.features.category import Category
from tfleet.features.image import IMAGE, Image
from tfleet.features.kinds import infer
from tfleet.features.number import Number
from tfleet.job.data import TAGS, DataSpec, ImageSize


def reading_of(spec: DataSpec) -> Reading:
    return Reading(spec.encoding, spec.separator, spec.decimal, spec.dates, spec.header, spec.sheet)


def read(spec: DataSpec, sources: Sources) -> tuple[IngestPlan, Iterator[Block]]:
    tables = [with_partitions(open_table(file.path, reading_of(spec)), file.path) for file in sources.files]
    header = _all_columns(tables)
    plan, candidates, kinds, inputs = roles.assign(spec, header)
    if not any(next(table.batches(), None) for table in tables):
        raise InputError(f"{tables[0].source} has a header but no rows. Expected data below it.")
    for place, name in enumerate(header.names):
        if sampling.is_unnamed(name) and name not in {*kinds, *inputs, *plan.targets, plan.id, plan.weight}:
            plan.left_out[name or f"column {place + 1}"] = "has no name"
    candidates = [name for name in candidates if name not in plan.left_out]
    pixels = candidates if spec.image else []
    skipped = {"", *pixels, *(name for name, why in plan.left_out.items() if why == "has no name")}
    missing = {name: markers(*plan.missing.get(name, ())) for name in header.names if name not in skipped}
    samples = sampling.survey(tables, missing, list(plan.targets), len(header.names))
    guesses = {name: infer(sample) for name, sample in samples.items()}

    # Dropped columns are kept too: they help to decide the split, and the live model may take them.
    parsed_as = {name: guess.feature for name, guess in guesses.items() if guess.feature}
    for name, task in plan.targets.items():
        numeric = (guess := guesses[name]).feature and guess.feature.task == "regression"
        classes = not numeric or task == TAGS or (task == "classification" and guess.mixed)
        parsed_as[name] = Category if classes and task != "regression" else Number
    parsed_as |= {name: kind for name, kind in ((plan.id, Category), (plan.weight, Number)) if name}
    used = []
    for name in [] if spec.image else candidates:
        if guesses[name].unusable and name not in kinds and name not in inputs:
            plan.left_out[name] = guesses[name].unusable
        else:
            parsed_as[name] = kinds.get(name) or guesses[name].feature or Category
            used.append(name)
    parsers = {
        name: kind(
            name=name,
            kind=kind.kind_name(),
            input=inputs.get(name, FEATURES),
            missing=plan.missing.get(name, []),
        )
        for name, kind in parsed_as.items()
    }
    notes = {name: parser.surveyed(samples[name]) for name, parser in parsers.items()}
    plan.columns, plan.chosen = [parsers[name] for name in used], {*kinds, *inputs}
    plan.notes += [note for name in used if (note := notes[name])]
    plan.arrays = [_image(spec.image, len(pixels), tables[0])] if spec.image else []
    ignored = {name for name in plan.left_out if name in guesses and guesses[name].ignored_by_split}
    plan.split_by = (
        [IMAGE] if spec.image else [name for name in parsers if name not in {*ignored, plan.weight}]
    )
    plan.layout = _layout(tables[0], list(plan.targets))
    optional = _compare_files(plan, sources, tables)

    def blocks() -> Iterator[Block]:
        for file, table in zip(sources.files, tables, strict=True):
            absent = plan.left_out.keys() - {plan.id} | (optional if file.split == "train" else set())
            yield from table_blocks(table, file.split, plan, parsers, pixels, absent)
            plan.notes += [note for note in table.notes if note not in plan.notes]
        for column in plan.columns:
            column.remember([(t, t.columns.find(column.name)) for t in tables if column.name in t.columns])

    return plan, blocks()


def _all_columns(tables: list[Table]) -> Header:
    names = list(tables[0].columns.names)
    for table in tables[1:]:
        known = Header(names, "")
        names += [name for name in table.columns.names if name not in known and not sampling.is_unnamed(name)]
    return Header(names, tables[0].source)


def _compare_files(plan: IngestPlan, sources: Sources, tables: list[Table]) -> set[str]:
    """The inputs that only some training files have. Those that none has are left out."""
    training = [table for file, table in zip(sources.files, tables, strict=True) if file.split == "train"]
    optional = set()
    for column in list(plan.columns):
        lacking = [Path(table.source).name for table in training if column.name not in table.columns]
        if len(lacking) == len(training):
            plan.columns.remove(column)
            plan.left_out[column.name] = "is in no training file"
        elif lacking:
            optional.add(column.name)
            plan.notes.append(f"{column.name} is missing in the rows of {listing(lacking, 3)}, which lack it")
        if column.name not in tables[0].columns or column.name in tables[0].constants:
            plan.added.append(column.name)
    return optional


def _layout(table: Table, targets: list[str]) -> Layout | None:
    if not (file := table.file):
        return None
    if file.has_header:
        return Layout(file.encoding, file.separator)
    places = tuple(table.columns.find(name) for name in targets if name in table.columns)
    return Layout(file.encoding, file.separator, False, len(table.header) - len(table.constants), places)


def table_blocks(
    table: Table,
    split: str,
    plan: IngestPlan,
    parsers: Mapping[str, Column],
    pixels: list[str],
    may_lack: Collection[str] = (),
) -> Iterator[Block]:
    places = {
        name: table.columns.find(name)
        for name in (*parsers, *pixels)
        if name in table.columns or name not in may_lack
    }
    for batch in table.batches():
        cells = {name: _parse(batch, places.get(name), parser, plan) for name, parser in parsers.items()}
        images = {
            each.name: read_pixels(batch, [places[name] for name in pixels], each.shape)
            for each in plan.arrays
        }
        yield Block(split, cells, images)


def _parse(batch: Batch, column: int | None, parser: Column, plan: IngestPlan) -> pa.Array:
    if column is None:
        return pa.nulls(len(batch.cells), parser.parsed_type)
    name = parser.name
    advice = (
        f", list it in data.missing, or read the column as text with --set 'data.columns.{name}=category'"
    )
    cells = parser.parse(
        batch, column, strict=name not in plan.left_out, advice=advice * (name != plan.weight)
    )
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
