"""Finds the table in the first lines of a text file: its separator, its header and its first row of data."""

import csv
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from tfleet.cells import dates, numerals

SPACES = " "  # as a separator: any run of spaces and tabs
_SEPARATORS = "\t;|,"  # on a tie the comma loses, since it may be a decimal mark
_NUMERAL = re.compile(numerals.ANY_NUMERAL, re.IGNORECASE)
_VALUE = re.compile(
    rf"[$€£]?(?:{numerals.ANY_NUMERAL})%?|{dates.ANY_DATE.removeprefix('(?i)')}", re.IGNORECASE
)
_UNIT = re.compile(r"[\[(].*[\])]|(?:1/)?[^\d\s.,+-].{0,19}")


class Found(NamedTuple):
    separator: str
    names: list[str]
    has_header: bool
    lines_above: int  # the first row of data
    notes: list[str]


def split_lines(lines: Iterable[str], separator: str, *, strict: bool = False) -> Any:
    if separator == SPACES:
        lines = (line.strip().replace("\t", " ") for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=separator == SPACES, strict=strict)


def find(lines: list[str], separator: str | None, header: bool | None) -> Found:
    if told := re.fullmatch(r'"?sep=([\t -~])"?\s*', lines[0]):
        separator, lines = separator or told[1], ["\n", *lines[1:]]
    separator = separator or _separator(lines)
    reader = split_lines(lines, separator)
    ends, rows = map(list, zip(*((reader.line_num, row) for row in reader), strict=True))
    width = _usual_width(rows)[1]
    first = _first_row(rows, width)
    names, below = rows[first], [row for row in rows[first + 1 :] if not is_blank(row)]
    numbered = [f"column_{i + 1}" for i in range(max(map(len, [names, *below])))]
    if not re.fullmatch(r"column_\d+", "".join(names[:1])) and (
        header is False or (header is None and _is_data(names, below))
    ):
        notes = [] if header is False else ["The first row is data, so the columns are numbered"]
        return Found(separator, numbered, False, ends[first - 1] if first else 0, notes)
    full = [row for row in below if len(row) == width]
    if len(names) < width:
        # A separator ends each row, or else R has put an unnamed row label before it.
        names = [*names, ""] if not any(row[-1].strip() for row in full) else ["", *names]
        if any(len(row) == width - 1 for row in below) or (not names[0] and len(full) < 3):
            names = rows[first]  # the rows are ragged, which reading them reports
    elif not any(name.strip() for name in names[width:]):
        names = names[:width]
    if below and _is_units(below[0], below[1:]):
        units = ", ".join(filter(None, map(str.strip, below[0])))[:60]
        return Found(
            separator, names, True, ends[rows.index(below[0])], [f"Skipped a row of units: {units!r}"]
        )
    return Found(separator, names, True, ends[first], [])


def _separator(lines: list[str]) -> str:
    fits = {mark: _usual_width(list(split_lines(lines, mark))) for mark in _SEPARATORS}
    best = max(fits, key=lambda mark: fits[mark][0] or mark == ",")
    rows = [row for row in split_lines(lines, SPACES) if row]
    count, width = _usual_width(rows)
    if count < max(0.9 * len(rows), len(rows) - 3, 2) or any(row[0][-1:] in _SEPARATORS for row in rows):
        return best
    lined_up = sum("  " in line.strip() for line in lines) >= count
    numeric = all(any(map(_NUMERAL.fullmatch, row)) for row in rows[-count + 1 :])
    # Some old tables are lined up with spaces and have one tab too.
    return (
        SPACES
        if (lined_up and best == "\t" and width > fits[best][1])
        or (not fits[best][0] and (numeric or lined_up))
        else best
    )


def is_blank(row: list[str]) -> bool:
    return not "".join(row).strip()


def _usual_width(rows: list[list[str]]) -> tuple[int, int]:
    """How many rows have the commonest width, and that width."""
    widths = Counter(len(row) for row in rows if len(row) > 1 and not is_blank(row))
    count, width = max(((count, width) for width, count in widths.items()), default=(0, 1))
    return (count, width) if count * 4 >= sum(not is_blank(row) for row in rows) else (0, 1)


def _first_row(rows: list[list[str]], width: int) -> int:
    """The place of the header, below any title, export details or row of group names."""
    filled = [[cell.strip() for cell in row if cell.strip()] for row in rows]
    numeric = [any(map(_NUMERAL.fullmatch, cells)) for cells in filled]
    full = [i for i, row in enumerate(rows) if filled[i] and len(row) >= width]
    if not full:
        return 0
    usual = np.median([len(filled[i]) for i in full])
    first = next(i for i in full if len(filled[i]) > usual / 2 or (usual <= 2 and not rows[i][0]))
    is_data = numeric[first] or not rows[first][-1].strip()
    if first and is_data and len(filled[first - 1]) == len(rows[first - 1]) == width - 1 > 1:
        return first - 1  # the rows have one field more than the header
    if first + 1 in full and not numeric[first + 1] and any(numeric[first + 2 :]):
        return first + (len(set(filled[first])) < len(set(filled[first + 1])) - 1)
    return first


def _column(rows: list[list[str]], place: int) -> list[str]:
    """The cells that are not missing."""
    cells = (row[place].strip() for row in rows if place < len(row))
    return [cell for cell in cells if cell.lower() not in numerals.MISSING_WORDS]


def _holds_values(cells: list[str]) -> bool:
    """Whether a column is of numbers or dates."""
    return 0 < 0.9 * len(cells) <= sum(bool(_VALUE.fullmatch(cell)) for cell in cells)


def _is_data(row: list[str], below: list[list[str]]) -> bool:
    """Whether the first row looks like the rows below it, and not like their names."""
    filled = [cell.strip() for cell in row if cell.strip()]
    values = [cell for cell in filled if _VALUE.fullmatch(cell)]
    counting = values in ([str(i + start) for i in range(len(values))] for start in (0, 1))
    if len(values) > 2 and counting and values[0] == "0":  # as pandas writes an array
        return False
    if all(map(_NUMERAL.fullmatch, filled)):
        return True
    below = [other for other in below if other != row]  # joined files repeat their header
    recurs = []
    for place, cell in enumerate(map(str.strip, row)):
        cells = _column(below, place)
        if cell.lower() in numerals.MISSING_WORDS or not cells:
            continue
        if not _holds_values(cells):
            recurs.append(cell in cells)
        elif not _VALUE.fullmatch(cell):
            return False
    if not values:
        return len(recurs) > 1 and 2 * sum(recurs) > len(recurs)
    # Names can be values too: the rising numbers, years, dates or wavelengths of a wide table.
    rising = values == sorted(set(values), key=lambda value: (len(value), value))
    years = all(re.fullmatch(r"(19|20)\d\d", value) for value in values)
    names = rising and (
        years or (len(values) > 1 and (counting or any(_unlike(row, below, v) for v in values)))
    )
    return any(recurs) or bool(below and not names)


def _unlike(row: list[str], below: list[list[str]], value: str) -> bool:
    """Whether a cell is written as no other in its column is."""
    cells = _column(below, [cell.strip() for cell in row].index(value))
    return re.sub(r"\d", "0", value) not in {re.sub(r"\d", "0", cell) for cell in cells}


def _is_units(row: list[str], below: list[list[str]]) -> bool:
    """Whether a row has a unit, or nothing, above each column of numbers, and no value of any column."""
    units = 0
    for place, cell in enumerate(map(str.strip, row)):
        if cell.lower() in numerals.MISSING_WORDS:
            continue
        cells = _column(below, place)
        if _VALUE.fullmatch(cell) or cell in cells or not _UNIT.fullmatch(cell):
            return False
        units += _holds_values(cells)
    return units > 0
