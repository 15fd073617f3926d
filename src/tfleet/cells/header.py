"""The names of a table's columns, or of a file's arrays."""

import difflib
import re
from collections import defaultdict
from collections.abc import Collection

from tfleet.cells.text import listing, normalize_name
from tfleet.errors import InputError

_NO_HEADER = " If its first row does name the columns, set data.header to true."
_MAY_LACK_HEADER = " If its first row is data, set data.header to false."


class Header:
    """Finds names despite letter case, spaces and order."""

    def __init__(self, names: list[str], source: str, noun: str = "column"):
        self.names = [re.sub(r'^ +"(.*)"$', r"\1", name).strip() for name in names]  # as after ", "
        self._source, self._noun = source, noun
        self._alike: dict[str, list[int]] = defaultdict(list)
        for place, name in enumerate(self.names):
            self._alike[normalize_name(name)].append(place)

    def __contains__(self, name: str) -> bool:
        return normalize_name(name) in self._alike

    def places(self, names: Collection[str]) -> dict[str, int]:
        """As `find` for each name, but the error names all that are missing."""
        if len(missing := [name for name in names if name not in self]) > 1:
            raise InputError(f"{self._source} has no {self._noun}s {listing(missing)}. {self._contents}")
        return {name: self.find(name) for name in names}

    @property
    def _contents(self) -> str:
        known = listing([name for name in self.names if name]) or "none"
        return f"It has: {known}." + (_NO_HEADER if self.names[:1] == ["column_1"] else "")

    def find(self, name: str) -> int:
        alike = self._alike.get(normalize_name(name), [])
        found = [place for place in alike if self.names[place] == name.strip()] or alike
        if len(found) > 1:
            places = " and ".join(str(place + 1) for place in found[:5])
            raise InputError(f"{self._source}: {self._noun}s {places} are both named {name!r}. Rename one.")
        if not found:
            close = difflib.get_close_matches(name, self.names, 1)
            raise InputError(
                f"{self._source} has no {self._noun} {name!r}. "
                + (f"The closest is {close[0]!r}. " if close else "")
                + self._contents
                + (_MAY_LACK_HEADER if re.fullmatch(r"column_\d+", name) and "column_1" not in self else "")
            )
        return found[0]
