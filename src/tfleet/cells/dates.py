"""Cells as dates. A time is the one on the clock where it was written: a zone's offset is not applied."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfleet.cells.numerals import is_missing
from tfleet.cells.text import as_text, distinct, flags, is_text, normalize_text

DAY = 86_400
_FIRST, _LAST = -62_135_596_800, 253_402_300_799  # the years 1 to 9999, which ISO form can write
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_NAME = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]*\.?"
_DAY, _MONTH = r"(?P<day>\d\d?)", r"(?P<month>\d\d?)"
_YEAR, _ANY_YEAR = r"(?P<year>\d{4})", r"(?P<year>\d{4}|\d\d)"
_TIME = (
    r"(?:(?:t|,? )(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt|[-+]\d\d(?::?\d\d)?)?)?"
)
_CLEAR = (
    f"{_YEAR}[-/.]{_MONTH}[-/.]{_DAY}",
    f"{_DAY}[.]{_MONTH}[.]{_YEAR}",
    f"{_DAY}[.]?[- ]{_NAME}[- ]{_ANY_YEAR}",
    f"{_NAME} {_DAY},? {_YEAR}",
)
_ORDERED = {
    "day-first": (f"{_DAY}/{_MONTH}/{_ANY_YEAR}", f"{_DAY}-{_MONTH}-{_YEAR}"),
    "month-first": (f"{_MONTH}/{_DAY}/{_ANY_YEAR}", f"{_MONTH}-{_DAY}-{_YEAR}"),
}


def _any_of(*forms: str) -> str:
    return re.sub(r"\?P<\w+>", "?:", f"(?i)(?:{'|'.join(forms)}){_TIME}")


ANY_DATE = _any_of(*_CLEAR, *_ORDERED["day-first"])
NEEDS_ORDER = _any_of(*_ORDERED["day-first"])


def is_date(kind: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(kind) or pa.types.is_date(kind))


def order_shown(cells: pa.Array) -> str | None:
    """Whether the day or the month comes first, if some day is past the 12th."""
    text, late = normalize_text(as_text(cells)), r"(1[3-9]|2\d|3[01])"
    day = pc.match_substring_regex(text, rf"^{late}[-/]\d\d?[-/]\d\d").true_count
    month = pc.match_substring_regex(text, rf"^\d\d?[-/]{late}[-/]\d\d").true_count
    return "day-first" if day > month else "month-first" if month else None


def parse(cells: pa.Array, order: str | None) -> np.ndarray:
    """Seconds since 1970 as float64, with NaN if missing and infinity for a cell that is no date."""
    if pa.types.is_timestamp(cells.type):
        cells = pc.floor_temporal(pc.local_timestamp(cells), unit="second")
    if is_date(cells.type) or is_text(cells):
        try:
            whole = cells.cast(pa.timestamp("s")).cast(pa.int64())
            seconds = whole.to_numpy(zero_copy_only=False).astype(np.float64)
            return np.where((seconds < _FIRST) | (seconds > _LAST), np.inf, seconds)
        except pa.ArrowInvalid:
            pass
    values, places = distinct(cells)
    text = pc.ascii_lower(normalize_text(values))
    seconds = np.where(is_missing(text), np.nan, np.inf)
    for form in (*_ORDERED.get(order or "", ()), *_CLEAR):
        if (unread := np.flatnonzero(np.isinf(seconds))).size:
            parts = pc.extract_regex(text.take(unread), f"^{form}{_TIME}$")
            seconds[unread[flags(parts.is_valid())]] = _seconds(parts.drop_null())
    return seconds[places]


def _seconds(parts: pa.StructArray) -> np.ndarray:
    def number(field: str) -> np.ndarray:
        digits = parts.field(field)
        if field == "month":
            named = pc.add(pc.index_in(digits, pa.array(_MONTHS)), 1)
            digits = pc.coalesce(named.cast(pa.string()), digits)
        return pc.utf8_lpad(digits, 1, "0").cast(pa.int64()).to_numpy()

    year, month, day, hour, minute, second = map(number, ("year", "month", "day", "hour", "minute", "second"))
    short = pc.binary_length(parts.field("year")).to_numpy() == 2
    year = year + short * np.where(year < 69, 2000, 1900)  # as POSIX reads two digits
    am, pm = (flags(pc.equal(parts.field("half"), half)) for half in ("am", "pm"))
    hour = np.where((am | pm) & (hour <= 12), hour % 12 + 12 * pm, hour)
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1)
    real = (year > 0) & (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
    real &= (hour < 24) & (minute < 60) & (second < 60)
    return np.where(real, days.astype(np.int64) * DAY + hour * 3600 + minute * 60 + second, np.inf)


def timestamps(seconds: np.ndarray) -> pa.Array:
    missing = ~np.isfinite(seconds)
    return pa.array(np.where(missing, 0, seconds).astype(np.int64), pa.timestamp("s"), mask=missing)
