"""Decides from a sample of each column whether it holds numbers, dates, categories or nothing of use."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfleet.data import dates, numerals
from tfleet.data.table import Table
from tfleet.data.text import as_text, category, distinct, holds, is_plain, is_text, matches, tidy

_SAMPLE_ROWS, _SAMPLE_CELLS = 20_000, 1_000_000
_ROW_LABEL = re.compile(r"|unnamed: ?\d+(\.\d+)?|__index_level_\d+__", re.IGNORECASE)
# These are also names of quantities, so they count only if no value repeats.
_SERIAL_NAME = re.compile(r"(.*[\W_])?(no|nr|num|number|key|code)\.?|[a-z]{3,}[^aeiou]id", re.IGNORECASE)
_NOTES_NAME = re.compile(r"notes?|comments?|remarks?", re.IGNORECASE)
_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|guid)|id[\W_].*|index|row[\W_]?(no|num|number)?)|.*[a-z](Id|ID)"
)


class Guess(NamedTuple):
    form: str  # how cells are parsed: number, date or text
    kind: str  # a column kind, or empty if the column is of no use
    reason: str = ""
    mixed: bool = False  # some cells are not of the form
    aside: bool = False  # text that no amount of data would make an input, so the split ignores it


def is_unnamed(name: str) -> bool:
    """Row labels and notes at the side, which no export could ask for by name."""
    return bool(_ROW_LABEL.fullmatch(name))


def sample(tables: list[Table], names: list[str]) -> dict[str, pa.Array]:
    """Each column's first cells that are not empty, however far down they are."""
    size = max(min(_SAMPLE_ROWS, _SAMPLE_CELLS // max(len(names), 1)), 500)
    found: dict[str, list[pa.Array]] = {name: [] for name in names}
    wanted = dict.fromkeys(names, size)
    for table in tables:
        places = {name: table.columns.find(name) for name in wanted if name in table.columns}
        for batch in table.batches():
            for name in places.keys() & wanted.keys():
                cells = batch.cells.column(places[name]).drop_null()[: wanted[name]]
                if len(cells) and (not found[name] or cells.type == found[name][0].type):
                    found[name].append(pa.concat_arrays([cells]))  # a copy lets go of the batch
                wanted[name] -= len(cells)
            wanted = {name: count for name, count in wanted.items() if count}
            if not wanted:
                break
        if not wanted:
            break
    return {name: pa.concat_arrays(parts or [pa.array([], pa.string())]) for name, parts in found.items()}


def guess(name: str, cells: pa.Array, rows: int) -> Guess:
    """`rows` is the length of the longest sample."""
    if not is_plain(cells.type):
        return Guess("", "", f"holds {cells.type}, not single values")
    if dates.is_date(cells.type):
        return Guess("date", "date")
    named_id = bool(_ID_NAME.fullmatch(name)) or bool(
        _SERIAL_NAME.fullmatch(name) and 20 <= len(cells) == len(cells.unique())
    )
    if not named_id and _all_numbers(cells):
        return Guess("number", "number")
    values, places = distinct(cells)
    counts = np.bincount(places, minlength=len(values))
    text = tidy(values)
    if not (filled := ~numerals.is_gap(text)).any():
        blank = matches(text, "").all()
        return Guess("text", "", "is empty") if blank else Guess("text", "category")
    known, known_counts = text.filter(filled), counts[filled]
    is_code = matches(known, r"0\d+").any() or (named_id and matches(known, r"\d+(\.0)?").all())
    numeral = matches(numerals.bare(known), numerals.ANY_NUMERAL)
    if not is_code and _mostly(numeral, known_counts):
        return Guess("number", "number", mixed=not numeral.all())
    if _mostly(date := matches(known, dates.ANY_DATE), known_counts):
        return Guess("date", "date", mixed=not date.all())
    if _NOTES_NAME.fullmatch(name):
        return Guess("text", "", "holds notes", aside=True)
    return _guess_text(text, counts, rows, named_id=named_id)


def _all_numbers(cells: pa.Array) -> bool:
    """The usual case, found quickly."""
    if not is_text(cells):
        return numerals.is_number(cells.type)
    try:
        cells[:20].cast(pa.float64())  # failing is slow, so it is done on few cells
        numbers = cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return False
    return bool(pc.is_finite(numbers).true_count) and not matches(cells, r"0\d+").any()


def _mostly(fits: np.ndarray, counts: np.ndarray) -> bool:
    """Whether the values that do not fit are mistakes, rather than categories such as 5+ among 1 to 4."""
    if fits.all():
        return True
    if fits.sum() > 20 and fits.mean() >= 0.9:
        return True
    odd = counts[~fits]
    return bool(odd.max() == 1 and odd.sum() <= max(1, counts.sum() // 20) and counts[fits].sum() >= 4)


def _guess_text(text: pa.Array, counts: np.ndarray, rows: int, *, named_id: bool) -> Guess:
    filled = ~matches(text, "")
    cells, text = int(counts[filled].sum()), as_text(text.filter(filled))
    different = len(category(text).unique())
    words = pc.mean(pc.count_substring(text, " ")).as_py() + 1
    never_repeats = different == cells and (cells >= 10 or cells * 10 < rows or named_id)
    if never_repeats or (different > 20 and different > cells * (0.2 if words >= 8 else 0.5)):
        what = "free text" if words >= 3 else "an identifier"
        if matches(text, r"-?[\d.,]+ ?[\pL°/]{1,5}\d?").all() and holds(text, "."):
            what = f"numbers with a unit to remove, as in {text[0].as_py()!r}"
        reason = f"looks like {what}: {different:,} different values in {cells:,}"
        return Guess("text", "", reason, aside=words >= 8 or different >= 0.95 * cells)
    return Guess("text", "category")
