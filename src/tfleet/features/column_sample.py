"""Some cells of a column, with the facts about them that decide its kind."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from tfleet.cells import numerals
from tfleet.cells.text import distinct, normalize_text

# These are also names of quantities, so they count only if no value repeats.
_SERIAL_NAME = re.compile(r"(.*[\W_])?(no|nr|num|number|key|code)\.?|[a-z]{3,}[^aeiou]id", re.IGNORECASE)
_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|guid)|id[\W_].*|index|row[\W_]?(no|num|number)?)|.*[a-z](Id|ID)"
)


@dataclass(frozen=True)
class ColumnSample:
    name: str
    cells: pa.Array  # none is null
    rows: int  # the length of the table's longest sample

    @cached_property
    def named_id(self) -> bool:
        if _ID_NAME.fullmatch(self.name):
            return True
        return bool(_SERIAL_NAME.fullmatch(self.name) and 20 <= len(self.cells) == len(self.cells.unique()))

    @cached_property
    def values(self) -> tuple[pa.Array, np.ndarray]:
        """The different values as normalized text, and how often each occurs."""
        values, places = distinct(self.cells)
        return normalize_text(values), np.bincount(places, minlength=len(values))

    @cached_property
    def known(self) -> pa.Array:
        """The different values, less the words for a missing one."""
        return self.values[0].filter(self._filled)

    @cached_property
    def _filled(self) -> np.ndarray:
        return ~numerals.is_missing(self.values[0])

    def mostly(self, fits: np.ndarray) -> bool:
        """Whether the `known` values that do not fit are mistakes, not categories such as 5+ among 1 to 4."""
        if not fits.any():
            return False
        if fits.all() or (fits.sum() > 20 and fits.mean() >= 0.9):
            return True
        counts = self.values[1][self._filled]
        odd = counts[~fits]
        return bool(odd.max() == 1 and odd.sum() <= max(1, counts.sum() // 20) and counts[fits].sum() >= 4)
