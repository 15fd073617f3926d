"""Cells as dates: the time on the clock where each was written, and that clock's offset from UTC."""

import re
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfleet.cells.numerals import is_missing
from tfleet.cells.text import as_text, distinct, flags, is_text, normalize_text

DAY = 86_400
POSIX_LAST_YEAR = 2068  # the latest that two digits stand for, unless a column shows otherwise
PARSED = pa.struct({"clock": pa.timestamp("s"), "offset": pa.int32()})  # in seconds; null without a zone
_FIRST, _LAST = -62_135_596_800, 253_402_300_799  # the years 1 to 9999, which ISO form can write
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_NAME = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]*\.?"
_DAY, _MONTH = r"(?P<day>\d\d?)", r"(?P<month>\d\d?)"
_YEAR, _ANY_YEAR = r"(?P<year>\d{4})", r"(?P<year>\d{4}|\d\d)"
_ONLY_MONTH = r"(?P<month>0[1-9]|1[0-2])(?P<day>)"
_TIME = (
    r"(?:(?:t|,? )(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)?"
    r" ?(?P<half>[ap]m)? ?(?P<zone>z|utc|gmt|[-+]\d\d(?::?\d\d)?)?)?"
)
_CLEAR = (
    f"{_YEAR}[-/.]{_MONTH}[-/.]{_DAY}",
    f"{_DAY}[.]{_MONTH}[.]{_YEAR}",
    f"{_DAY}[.]?[- ]{_NAME}[- ]{_ANY_YEAR}",
    f"{_NAME} {_DAY},? {_YEAR}",
    # A month alone stands for its first day.
    f"{_YEAR}[-/]{_ONLY_MONTH}",
    f"{_ONLY_MONTH}/{_YEAR}",
    f"{_NAME}[- ]{_YEAR}(?P<day>)",
    f"{_NAME}-{_ANY_YEAR}(?P<day>)",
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
    return bool(pa.types.is_timestamp(kind) or pa.types.is_date(kind) or kind == PARSED)


def order_shown(cells: pa.Array) -> str | None:
    """Whether the day or the month comes first, if some day is past the 12th."""
    text, late = normalize_text(as_text(cells)), r"(1[3-9]|2\d|3[01])"
    day = pc.match_substring_regex(text, rf"^{late}[-/]\d\d?[-/]\d\d").true_count
    month = pc.match_substring_regex(text, rf"^\d\d?[-/]{late}[-/]\d\d").true_count
    return "day-first" if day > month else "month-first" if month else None


def last_short_year(text: pa.Array, *, past: bool) -> int | None:
    """The latest year that two digits stand for in a column of normalized text, if it has any such.

    The years are taken as one run with no long break. Its middle is within 80 years before today or 20
    after, and a column that holds only the `past` ends by today.
    """
    short = pc.extract_regex(
        text, r"(?i)^(?:\d\d?/\d\d?/|\d\d?\.?[- ][a-z]+\.?[- ]|[a-z]+-)(?P<year>\d\d)\b(?:$|[^-/])"
    )
    if not len(years := np.unique(short.drop_null().field("year").cast(pa.int64()).to_numpy())):
        return None
    today, breaks = datetime.now(UTC).year, np.diff(years, append=years[0] + 100)
    if breaks.max() < 5:
        return today
    if past:
        return min(today, today - (today - int(years[breaks.argmax()])) % 100 + int(breaks.max()) // 2)
    middle = int(years[breaks.argmax()]) - (100 - int(breaks.max())) // 2
    return today + 20 - (today + 20 - middle) % 100 + 50


def parse(cells: pa.Array, order: str | None, last_year: int = POSIX_LAST_YEAR) -> np.ndarray:
    """Two rows of float64: the clock's seconds since 1970, and its offset, which is NaN without a zone.

    The seconds are NaN for a missing value, and infinite for a cell that is no date.
    """
    offsets = np.full(len(cells), np.nan)
    if cells.type == PARSED:
        clock, zone = cells.flatten()
        cells, offsets = clock, np.asarray(zone, np.float64)
    elif pa.types.is_timestamp(cells.type):
        instants = pc.floor_temporal(cells.cast(pa.timestamp(cells.type.unit)), unit="second")
        zoned, cells = cells.type.tz, pc.floor_temporal(pc.local_timestamp(cells), unit="second")
        offsets = _whole_seconds(cells) - _whole_seconds(instants) if zoned else offsets
    if is_date(cells.type) or is_text(cells):
        try:
            seconds = _whole_seconds(cells)
            return np.stack([np.where((seconds < _FIRST) | (seconds > _LAST), np.inf, seconds), offsets])
        except pa.ArrowInvalid:
            pass
    values, places = distinct(cells)
    text = pc.ascii_lower(normalize_text(values))
    found = np.stack([np.where(is_missing(text), np.nan, np.inf), np.full(len(text), np.nan)])
    for form in (*_ORDERED.get(order or "", ()), *_CLEAR):
        if (unread := np.flatnonzero(np.isinf(found[0]))).size:
            parts = pc.extract_regex(text.take(unread), f"^{form}{_TIME}$")
            known = parts.drop_null()
            found[:, unread[flags(parts.is_valid())]] = (
                _seconds(known, last_year),
                _offsets(known.field("zone")),
            )
    return found[:, places]


def _whole_seconds(cells: pa.Array) -> np.ndarray:
    return np.asarray(cells.cast(pa.timestamp("s")).cast(pa.int64()), np.float64)


def _offsets(zones: pa.Array) -> np.ndarray:
    def seconds(zone: str) -> float:
        if not zone or zone[0].isalpha():
            return 0 if zone else np.nan
        digits = zone[1:].replace(":", "")
        return int(f"{zone[0]}1") * (int(digits[:2]) * 3600 + int(digits[2:] or 0) * 60)

    values, places = distinct(zones)
    return np.array([seconds(zone) for zone in values.to_pylist()], np.float64)[places]


def _seconds(parts: pa.StructArray, last_year: int) -> np.ndarray:
    def number(field: str) -> np.ndarray:
        digits = parts.field(field)
        if field == "month":
            named = pc.add(pc.index_in(digits, pa.array(_MONTHS)), 1)
            digits = pc.coalesce(named.cast(pa.string()), digits)
        return pc.utf8_lpad(digits, 1, "0").cast(pa.int64()).to_numpy()

    year, month, day, hour, minute, second = map(number, ("year", "month", "day", "hour", "minute", "second"))
    short = pc.binary_length(parts.field("year")).to_numpy() == 2
    year = np.where(short, last_year - (last_year - year) % 100, year)
    day = day + flags(pc.equal(parts.field("day"), ""))
    am, pm = (flags(pc.equal(parts.field("half"), half)) for half in ("am", "pm"))
    hour = np.where((am | pm) & (hour <= 12), hour % 12 + 12 * pm, hour)
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1)
    real = (year > 0) & (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
    real &= (hour < 24) & (minute < 60) & (second < 60)
    return np.where(real, days.astype(np.int64) * DAY + hour * 3600 + minute * 60 + second, np.inf)


def to_arrow(found: np.ndarray) -> pa.StructArray:
    """What `parse` found, as `PARSED`."""
    known = np.isfinite(found) & np.isfinite(found[0])
    whole = np.where(known, found, 0).astype(np.int64)
    parts = [
        pa.array(row, mask=~mask).cast(field.type)
        for row, mask, field in zip(whole, known, PARSED, strict=True)
    ]
    return pa.StructArray.from_arrays(parts, fields=list(PARSED))
