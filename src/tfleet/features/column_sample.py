"""What a whole column holds, in bounded memory and whatever the order of its rows."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfleet.cells import dates, numerals
from tfleet.cells.text import distinct, is_plain, is_text, matches, normalize_text

EXACT_UP_TO = 2.0**53  # float64 cannot tell all whole numbers apart beyond this
_MOST_VALUES = 1 << 17
# These are also names of quantities, so they count only if no value repeats.
_SERIAL_NAME = re.compile(r"(.*[\W_])?(no|nr|num|number|key|code)\.?|[a-z]{3,}[^aeiou]id", re.IGNORECASE)
_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|guid)|id[\W_].*|index|row[\W_]?(no|num|number)?)|.*[a-z](Id|ID)"
)
# These count only if the values count up from 0 or 1.
_COUNTER_NAME = re.compile(
    r"[#№in]|n[°º]|(.*[\W_])?(idx|ind|index|indx|seq|sequence|serial|counter|ordinal|pk|lfd|#)|(s|sl|sr|lfd)\W*(n|no|nr)\.?"
    r"|(row|rec|record|line|obs|observation|entry|case|sample|item|instance|serial|seq)s?[\W_]?(n|no|nr|num|number|names?|id)?\.?"
    r"|no\.?|nr\.?|num|number|id|level_0|_c0|\.\.\.1|(?-i:X)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class ColumnSample:
    """Unless all are plain numbers or dates, a column's different values: of very many, a fair share."""

    name: str
    cell_type: pa.DataType
    all_numbers: bool
    all_dates: bool
    text: pa.Array  # normalized
    counts: np.ndarray
    rows: int  # of the table
    width: int  # its number of columns

    @cached_property
    def named_id(self) -> bool:
        if _ID_NAME.fullmatch(self.name):
            return True
        return bool(_SERIAL_NAME.fullmatch(self.name) and 20 <= len(self.counts) == self.counts.sum())

    @cached_property
    def is_row_counter(self) -> bool:
        """Allows for rows that were deleted, and for several files that each start again."""
        if self.width <= 2 or len(self.text) < 20 or not _COUNTER_NAME.fullmatch(self.name):
            return False
        if not matches(self.text, r"\d{1,12}(\.0)?").all():
            return False
        numbers = np.asarray(self.text.cast(pa.float64()))
        counts = self.counts[np.argsort(numbers)]
        if counts.max() == 1:
            return bool(numbers.max() <= 2 * self.rows and numbers.min() <= 0.05 * self.rows + 1)
        return bool(numbers.min() <= 1 and np.ptp(numbers) < len(numbers) and (np.diff(counts) <= 0).all())

    @cached_property
    def known(self) -> pa.Array:
        """The different values, less the words for a missing one."""
        return self.text.filter(self._filled)

    @property
    def filled_share(self) -> float:
        return self.counts[self._filled].sum() / self.counts.sum()

    @cached_property
    def _filled(self) -> np.ndarray:
        return ~numerals.is_missing(self.text)

    def mostly(self, fits: np.ndarray) -> bool:
        """Whether the `known` values that do not fit are mistakes, not categories such as 5+ among 1 to 4."""
        if not fits.any():
            return False
        if fits.all() or (fits.sum() > 20 and fits.mean() >= 0.9):
            return True
        counts = self.counts[self._filled]
        odd = counts[~fits]
        return bool(odd.max() == 1 and odd.sum() <= max(1, counts.sum() // 20) and counts[fits].sum() >= 4)


class ColumnSurvey:
    """Sees every cell of a column. Counting values is slow, so it starts only when one is not plain."""

    def __init__(self, name: str, *, count: bool = False) -> None:
        count = count or any(each.fullmatch(name) for each in (_ID_NAME, _SERIAL_NAME, _COUNTER_NAME))
        self._name, self._type, self._seen = name, pa.string(), False
        self._tests = set() if count else {_all_numbers, _all_dates}
        self.incomplete = False  # counting started late, so the column must be read again
        self._counts = pa.table({"value": pa.array([], pa.string()), "count": pa.array([], pa.int64())})
        self._hash_limit = np.uint64(2**64 - 1)

    def add(self, cells: pa.Array) -> None:
        if not len(cells := cells.drop_null()) or self.incomplete or not is_plain(self._type):
            return
        self._type = cells.type
        if not is_plain(cells.type):
            self._tests = set()
            return
        passing = next(
            ({test} for test in (_all_numbers, _all_dates) if test in self._tests and test(cells)), set()
        )
        self.incomplete = bool(self._seen and self._tests and not passing)
        self._tests, self._seen = passing, True
        if not passing:
            values, places = distinct(cells)
            block = pa.table({"value": values, "count": np.bincount(places, minlength=len(values))})
            self._counts = pa.concat_tables([self._counts, self._under_limit(block)])
            if len(self._counts) > 2 * _MOST_VALUES:
                self._merge()

    def sample(self, rows: int, width: int) -> ColumnSample:
        self._merge()
        text, counts = self._counts["value"].combine_chunks(), np.asarray(self._counts["count"])
        numbers, times = (self._seen and test in self._tests for test in (_all_numbers, _all_dates))
        return ColumnSample(self._name, self._type, numbers, times, normalize_text(text), counts, rows, width)

    def _merge(self) -> None:
        """Keeps the values with the lowest hashes, which are the same in any order of the rows."""
        values, places = distinct(self._counts["value"].combine_chunks())
        counts = np.bincount(places, np.asarray(self._counts["count"]), len(values)).astype(np.int64)
        self._counts = pa.table({"value": values, "count": counts})
        while len(self._counts) > _MOST_VALUES:
            self._hash_limit >>= np.uint64(1)
            self._counts = self._under_limit(self._counts)

    def _under_limit(self, counts: pa.Table) -> pa.Table:
        if self._hash_limit == 2**64 - 1:
            return counts
        from pandas.util import hash_array

        return counts.filter(hash_array(counts["value"].to_numpy(), categorize=False) <= self._hash_limit)


def _cast(cells: pa.Array, kind: pa.DataType) -> pa.Array | None:
    """The cells that are not missing, if all of them can be cast."""
    for strip in (False, True):
        known = cells.filter(~numerals.is_missing(cells)) if strip else cells
        try:
            known[:20].cast(kind)  # failing is slow, so it is done on few cells
            return known.cast(kind) if len(known) else None
        except pa.ArrowInvalid:
            continue
    return None


def _all_numbers(cells: pa.Array) -> bool:
    if is_text(cells):
        zeros = cells.filter(pc.and_(pc.starts_with(cells, "0"), pc.ascii_is_decimal(cells)))
        numbers = None if matches(zeros, r"0\d+").any() else _cast(cells, pa.float64())
    else:
        numbers = cells.cast(pa.float64(), safe=False) if numerals.is_number(cells.type) else None
    if numbers is None or not pc.is_finite(numbers).true_count:
        return False
    return pa.types.is_floating(cells.type) or pc.max(pc.abs(numbers)).as_py() < EXACT_UP_TO


def _all_dates(cells: pa.Array) -> bool:
    return dates.is_date(cells.type) or (is_text(cells) and _cast(cells, pa.timestamp("s")) is not None)
