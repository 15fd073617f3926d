"""Cells as numbers, with decimal commas, thousands, currency signs and words for a missing value."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfleet.cells.text import as_text, distinct, flags, holds, is_text, matches, normalize_text

# Only in a column of numbers or dates. In a column of text, these are values like any other.
MISSING_WORDS = (
    *("", "na", "n/a", "n.a.", "<na>", "nan", "nat", "null", "none", "missing", "unknown", "\\n"),
    *("?", "-", "--", ".", "..", "\u2013", "\u2014"),
    *("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
)
LARGEST = float(np.finfo(np.float32).max)


def _numeral(mark: str, thousands: str) -> str:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{thousands} ']\d{{3}})+)"
    return rf"[-+]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[-+]?\d+)?"


_NUMERALS = {
    ".": _numeral(".", ","),
    ",": _numeral(",", "."),
    None: r"[-+]?(?:\d+|\d{1,3}(?:[ ']\d{3})+)(?:e[-+]?\d+)?",
}
ANY_NUMERAL = f"{_NUMERALS['.']}|{_NUMERALS[',']}"


def is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def is_missing(text: pa.Array) -> np.ndarray:
    """For tidy text."""
    return flags(pc.is_in(pc.ascii_lower(text), pa.array(MISSING_WORDS)))


def bare(text: pa.Array) -> pa.Array:
    """Tidy text without a currency or per cent sign, and with an accountant's (5) as -5."""
    text = pc.replace_substring(pc.ascii_lower(text), "\u2212", "-")
    if pc.match_substring_regex(text, "[$€£¥₹%(]").true_count:
        text = pc.replace_substring_regex(text, r"^([-+(]?)[$€£¥₹] ?| ?[$€£¥₹%]$", r"\1")
        text = pc.replace_substring_regex(text, r"^\((.+)\)$", r"-\1")
    return text


def decimal_mark(cells: pa.Array) -> str | None:
    """The mark that most cells prove. 1,234 proves neither."""
    text = bare(normalize_text(as_text(cells)))
    point, comma = matches(text, _NUMERALS["."]), matches(text, _NUMERALS[","])
    lead = int((point & ~comma).sum()) - int((comma & ~point).sum())
    return "." if lead > 0 else "," if lead < 0 else None


def may_be_thousands(cells: pa.Array, *, least: int) -> bool:
    """Whether `least` or more cells have a point, all as in 1.234, and it is not simply three decimals."""
    head = cells[:1000]
    if matches(head, r".*\.(\d{0,2}|\d{4,})|-?0\..*").any():
        return False
    dotted = flags(pc.match_substring(head, "."))
    return bool(dotted.sum() >= least and (least == 1 or matches(head, r"-?[1-9]\d{0,2}").any()))


def parse(cells: pa.Array, mark: str | None) -> np.ndarray:
    """float64, with NaN for a missing value and infinity for a cell that is no number.

    While the decimal mark is unknown, so is the value of any cell with a point or a comma.
    """
    if is_number(cells.type) or pa.types.is_boolean(cells.type):
        return _floats(cells)
    if is_text(cells) and (mark == "." or (mark is None and not holds(cells, "."))):
        try:
            return _floats(cells)
        except pa.ArrowInvalid:
            pass
    values, places = distinct(cells)
    written = normalize_text(values)
    text = bare(written)
    valid = matches(text, _NUMERALS[mark])
    for sign in " '" + ("." if mark == "," else ","):
        text = pc.replace_substring(text, sign, "")
    numbers = _floats(pc.if_else(valid, pc.replace_substring(text, ",", "."), "inf"))
    return np.where(is_missing(written), np.nan, numbers)[places]


def _floats(cells: pa.Array) -> np.ndarray:
    return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
