"""Further spellings of a missing value: words, numbers such as -200, and ranges such as >1000."""

import re
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfleet.cells.text import distinct, flags, is_text, normalize_category

_RULE = re.compile(r"([<>]=?)? ?([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)", re.IGNORECASE)


@dataclass(frozen=True)
class Markers:
    words: tuple[str, ...] = ()  # as categories are compared; the numbers are among them
    numbers: tuple[float, ...] = ()
    low: float = -np.inf  # this and anything below it is missing
    high: float = np.inf

    def among(self, values: np.ndarray) -> np.ndarray:
        """Which numbers are markers. They are compared in their own type, as the export compares them."""
        low, high, *numbers = np.array([self.low, self.high, *self.numbers], values.dtype)
        return np.isfinite(values) & (np.isin(values, numbers) | (values <= low) | (values >= high))

    def without_words(self, cells: pa.Array) -> pa.Array:
        """Text cells, with null for each marker that is no number."""
        words = [word for word in self.words if not _RULE.fullmatch(word)]
        if not words or not is_text(cells):
            return cells
        values, places = distinct(cells)
        return pc.if_else(flags(pc.is_in(normalize_category(values), pa.array(words)))[places], None, cells)


@cache
def markers(*spellings: str) -> Markers:
    words, numbers, low, high = [], [], -np.inf, np.inf
    for spelling in spellings:
        rule = _RULE.fullmatch(spelling.strip())
        if not rule or not rule[1]:
            words += normalize_category(pa.array([spelling])).to_pylist()
            numbers += [float(rule[2])] if rule else []
            continue
        sign, bound = rule[1], float(rule[2])
        if "=" not in sign:  # the next number that the export's float32 can tell from it
            bound = float(np.nextafter(np.float32(bound), np.float32(np.inf if sign == ">" else -np.inf)))
        low, high = (low, min(high, bound)) if sign[0] == ">" else (max(low, bound), high)
    return Markers(tuple(words), tuple(numbers), low, high)
