"""Reads a file to predict on, in parts: the rows to write back, and the requests that answer them."""

import logging
import math
import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfleet import wire
from tfleet.cells.table import Table
from tfleet.cells.text import is_text, listing
from tfleet.client import array_inputs, inputs, table_inputs
from tfleet.client.model import Arrays, Description
from tfleet.data.readers.formats import IMAGES, form_of
from tfleet.data.sources import walk
from tfleet.errors import InputError

log = logging.getLogger(__name__)


class Part(NamedTuple):
    cells: pa.RecordBatch
    signature: str
    requests: list[Arrays]
    decimal_comma: bool = False


def of_table(description: Description, table: Table) -> Iterator[Part]:
    signature, columns = wire.DEFAULT_SIGNATURE, description.schema.readers
    wanted = description.inputs(signature)
    places = table.columns.places(wanted)
    numbers = [places[name] for name, spec in wanted.items() if spec.dtype.kind == "f"]
    comma = None
    for batch in table.batches():
        requests = list(table_inputs.from_batch(batch, wanted, columns))
        if comma is None:
            texts = {place: batch.column(place) for place in numbers if is_text(batch.column(place))}
            comma = table.separator != "," and "," in [table.decimal_mark(*each) for each in texts.items()]
        yield Part(batch.cells, signature, requests, comma)


def of_pixel_table(description: Description, table: Table) -> Iterator[Part]:
    """An image a row. Beside other columns, the pixels are those named alike, as pixel0, pixel1 and so on."""
    from tfleet.data.ingest.from_tables import read_pixels

    [(name, spec)] = description.inputs(wire.PIXELS_SIGNATURE).items()
    shape, places = (spec.shape or ())[1:], list(range(len(table.header)))
    if len(places) != math.prod(shape):
        patterns = [re.sub(r"\d+", "#", column) for column in table.columns.names]
        [(usual, _)] = Counter(patterns).most_common(1)
        places = [place for place in places if patterns[place] == usual]
    if len(places) != math.prod(shape):
        raise InputError(
            f"{table.source} has {len(table.header):,} columns, but this model takes images. Expected image "
            f"files, arrays, or a table with {math.prod(shape):,} columns of pixels. "
            "Remove any others, such as a label, or add a header that names the pixels alike."
        )
    for batch in table.batches():
        signature, requests = inputs.chunks(description, {name: read_pixels(batch, places, shape)})
        yield Part(batch.cells, signature, list(requests))


def of_images(description: Description, path: Path) -> Iterator[Part]:
    if description.schema.columns or [
        s.dtype for s in description.inputs(wire.DEFAULT_SIGNATURE).values()
    ] != [object]:
        what = "a folder" if path.is_dir() else "an image"
        raise InputError(f"{path} is {what}, but this model does not take images. Give it one file of rows.")
    found = [file for file, _ in walk(path)] if path.is_dir() else [path]
    files = [file for file in found if form_of(file) == "images"]
    if others := [file.name for file in found if form_of(file) != "images"]:
        log.warning("left out, as no %s: %s", IMAGES, listing(others, 5))
    start = 0
    for chunk in inputs.read_files(files, images=inputs.takes_images(description)) if files else ():
        names = [os.fsencode(file).decode(errors="replace") for file in files[start : start + len(chunk)]]
        start += len(chunk)
        signature, requests = inputs.chunks(description, chunk)
        yield Part(pa.record_batch({"file": names}), signature, list(requests))


def of_arrays(description: Description, path: Path, only: list[str]) -> Iterator[Part]:
    """The rows written back are numbered, and keep the arrays that have one value a row, such as ids."""
    from tfleet.data.ingest.from_arrays import plain_name
    from tfleet.data.readers.array_files import arrays_in

    signature = wire.PIXELS_SIGNATURE if inputs.takes_images(description) else wire.DEFAULT_SIGNATURE
    wanted = description.inputs(signature)
    present = [array for array in arrays_in(path) if array.shape]
    stored = [array for array in present if not only or array.name in only]
    chosen = {}
    for name, spec in wanted.items():
        fitting = [array for array in stored if name in (array.name, plain_name(array.name)[0])]
        if not fitting and len(wanted) == 1:
            size = math.prod((spec.shape or ())[1:])
            fitting = [array for array in stored if math.prod(array.shape[1:]) == size]
        if len(fitting) != 1:
            shown = listing([f"{array.name} {array.shape}" for array in present])
            raise InputError(
                f"{path} has {len(fitting) or 'no'} arrays for the input {name!r} of shape {spec.shape}. "
                f"It has: {shown}. Choose with --array NAME."
            )
        chosen[name] = fitting[0]
    if len(lengths := {array.shape[0] for array in chosen.values()}) > 1:
        raise InputError(f"{path} has inputs of {sorted(lengths)} rows. Expected arrays of one length.")
    rows = lengths.pop()
    kept = [a for a in stored if a.shape == (rows,) and a.dtype.kind in "biufU" and a.name != "row"]
    step = array_inputs.rows_in_chunk(sum(4 * math.prod(array.shape[1:]) for array in chosen.values()))
    streams = [array.read(step) for array in (*chosen.values(), *kept)]
    for start, blocks in zip(range(0, rows, step), zip(*streams, strict=True), strict=True):
        cells = {"row": np.arange(start, start + len(blocks[0]))}
        for array, block in zip(kept, blocks[len(chosen) :], strict=True):
            cells[array.name] = block.astype(block.dtype.newbyteorder("="))
        _, requests = inputs.chunks(description, dict(zip(chosen, blocks, strict=False)), signature)
        yield Part(pa.record_batch(cells), signature, list(requests))
