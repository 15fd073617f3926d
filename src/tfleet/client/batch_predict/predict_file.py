"""Predicts on a file of any size, holding a few parts of it at a time."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from tfleet.cells.table import Layout, Reading
from tfleet.client import inputs, outputs
from tfleet.client.batch_predict import file_parts, writers
from tfleet.client.model import Answer, Model, changed_midway, in_order, joined
from tfleet.client.unseen import UnseenValues
from tfleet.cpus import cpu_count
from tfleet.data.readers.formats import JSON_LINES, PARQUET, WORKBOOKS, form_of, suffix_of
from tfleet.data.readers.table_files import open_as_trained
from tfleet.errors import InputError

MOST_PARTS_AT_ONCE = 8


def check_paths(file: Path, out: Path | None) -> None:
    """Refuses what can be refused before a model is loaded."""
    if not file.exists():
        raise InputError(f"There is no file or folder {file}. Check the path.")
    if out is None:
        return
    if out.is_dir() or not out.resolve().parent.is_dir():
        raise InputError(f"Cannot write {out}. Expected a file's name in a folder that exists.")
    if out.exists() and out.samefile(file):
        raise InputError(f"{out} is the input itself. Write to another file.")
    writers.check_format(out)


def predict_file(
    model: Model,
    file: Path,
    out: Path | None,
    *,
    reading: Reading | None = None,
    arrays: list[str] | None = None,
    all_outputs: bool = False,
    allow_unseen: bool = False,
) -> int:
    """Writes the file's rows with the model's answers to `out`, or standard output. Returns their number."""
    description, separator, form = model.describe(), ",", form_of(file)
    if file.is_dir() or form == "images":
        source = file_parts.of_images(description, file)
    elif form == "arrays":
        source = file_parts.of_arrays(description, file, arrays or [])
    else:
        layout = Layout(**description.schema.layout) if description.schema.layout else None
        table = open_as_trained(file, reading or Reading(), layout, description.schema.columns)
        read = file_parts.of_pixel_table if inputs.takes_images(description) else file_parts.of_table
        source, separator = read(description, table), table.separator
    if description.schema.columns and not allow_unseen:
        source = _checking_unseen(source, UnseenValues(model, description))
    as_text = not writers.is_parquet(out)
    # Cells that came as CSV go back as they were. All other text is new to a spreadsheet.
    from_text = (
        form in ("tables", None)
        and file.is_file()
        and suffix_of(file) not in (*PARQUET, *WORKBOOKS, *JSON_LINES)
    )

    def answered(part: file_parts.Part) -> pa.RecordBatch:
        added = _added(_run(model, part), part.cells, all_outputs)
        cells = part.cells.columns
        if as_text:
            cells = cells if from_text else [writers.inert(column) for column in cells]
            added = {name: _as_cells(column, part.decimal_comma) for name, column in added.items()}
        return pa.record_batch([*cells, *added.values()], [*part.cells.schema.names, *added])

    batches = in_order(answered, source, min(max(cpu_count(), 2), MOST_PARTS_AT_ONCE))
    return writers.write(_checked(batches, file), out, writers.separator(out, separator))


def _checking_unseen(parts: Iterator[file_parts.Part], unseen: UnseenValues) -> Iterator[file_parts.Part]:
    """Stays one part ahead, so that a small file is refused before any of it is printed."""
    earlier = None
    for part in parts:
        for feeds in part.requests:
            unseen.add(feeds)
        yield from [earlier] if earlier else []
        earlier = part
    unseen.check("pass --allow-unseen")
    yield from [earlier] if earlier else []


def _run(model: Model, part: file_parts.Part) -> Answer:
    run = partial(model.run, part.signature)
    try:
        return joined([run(feeds) for feeds in part.requests])
    except InputError:
        if part.cells.schema.names != ["file"]:
            raise
        # The graph cannot say which image was at fault.
        [(name, images)] = part.requests[0].items()
        for place, file in enumerate(part.cells["file"].to_pylist()):
            try:
                run({name: images[place : place + 1]})
            except InputError as error:
                raise InputError(f"{file}: {error}") from None
        raise


def _added(answer: Answer, cells: pa.RecordBatch, all_outputs: bool) -> dict[str, pa.Array]:
    """The predictions. An autoencoder gives its error, and a model that tfleet did not make, everything."""
    names = [name for name in answer.outputs if name.startswith("prediction")]
    names = names or [name for name in answer.outputs if name == "error"]
    if names and not all_outputs:
        answer = answer._replace(outputs={name: answer.outputs[name] for name in names})
    columns = outputs.columns(answer, cells.num_rows)
    if taken := columns.keys() & {name.strip() for name in cells.schema.names}:
        raise InputError(f"The input already has a column {min(taken)!r}. Rename or remove it.")
    return {name: pa.array(values) for name, values in columns.items()}


def _as_cells(column: pa.Array, decimal_comma: bool) -> pa.Array:
    if not pa.types.is_floating(column.type):
        return writers.inert(column)
    text = column.cast(pa.string())
    return pc.replace_substring(text, ".", ",") if decimal_comma else text


def _checked(batches: Iterator[pa.RecordBatch], file: Path) -> Iterator[pa.RecordBatch]:
    if (first := next(batches, None)) is None:
        raise InputError(f"{file} has nothing to predict on. Expected at least one row or image.")
    yield first
    for rows in batches:
        if rows.schema != first.schema:
            raise changed_midway()
        yield rows
