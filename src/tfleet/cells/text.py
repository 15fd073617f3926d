"""Cells as text: one spelling for what people write in several ways."""

import re
import unicodedata
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_SPACE = re.compile(r"[\s\x00-\x1f\x7f]+")
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\ufeff"))


def is_text(cells: pa.Array) -> bool:
    return bool(pa.types.is_string(cells.type))


def is_plain(kind: pa.DataType) -> bool:
    """Whether a cell of this type is one value that can be written as text."""
    opaque = (pa.types.is_nested, pa.types.is_binary, pa.types.is_large_binary, pa.types.is_fixed_size_binary)
    return not any(test(kind) for test in opaque)


def as_text(cells: pa.Array) -> pa.Array:
    """Strings without nulls: a missing value is empty."""
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), None, cells)
        whole = pc.and_(pc.equal(pc.floor(cells), cells), pc.less(pc.abs(cells), 2.0**53))
        # Arrow would write a long code, which pandas turned into a float, with an exponent.
        digits = pc.if_else(whole, cells, None).cast(pa.int64()).cast(pa.string())
        cells = pc.coalesce(digits, cells.cast(pa.string()))
    return cells.cast(pa.string()).fill_null("")


def distinct(cells: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """The different values as text, and each cell's place among them, so that work is done once a value."""
    if pa.types.is_null(cells.type):
        cells = cells.cast(pa.string())
    encoded = cells.dictionary_encode(null_encoding="encode")
    return as_text(encoded.dictionary), encoded.indices.to_numpy()


def flags(mask: pa.Array) -> np.ndarray:
    return mask.fill_null(False).to_numpy(zero_copy_only=False)


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    return flags(pc.match_substring_regex(text, f"^(?:{pattern})$"))


def holds(text: pa.Array, character: str) -> bool:
    """A quick look at the bytes under an array; for a slice, it also sees the cells around it."""
    data = text.buffers()[2]
    return data is not None and bool((np.frombuffer(data, np.uint8) == ord(character)).any())


def _change(text: pa.Array, where: pa.Array, change: Callable[[str], str]) -> pa.Array:
    if not where.true_count:
        return text
    changed = pa.array([change(value) for value in text.filter(where).to_pylist()], pa.string())
    return pc.replace_with_mask(text, where, changed)


def _normalize(value: str) -> str:
    value = _SPACE.sub(" ", unicodedata.normalize("NFKC", value.translate(_INVISIBLE))).strip()
    # CSV parsers keep the quotes of a field that follows a space.
    return value[1:-1].strip() if re.fullmatch(r'"[^"]*"', value) else value


def normalize_text(text: pa.Array) -> pa.Array:
    """Composed accents, ordinary letters, digits and spaces, and no space at either end."""
    text = pc.ascii_trim_whitespace(text)
    return _change(text, pc.match_substring_regex(text, r'[^ -~]|  |^"'), _normalize)


def normalize_label(text: pa.Array) -> pa.Array:
    """A category or class as it is shown. 1.0 is 1, because pandas writes it so beside a missing value."""
    text = normalize_text(text)
    return pc.replace_substring_regex(text, r"^(-?(?:0|[1-9]\d*))\.0+$", r"\1") if holds(text, ".") else text


def lower(text: pa.Array) -> pa.Array:
    """Lower case as TensorFlow makes it, which Arrow's own does not for Greek and Turkish."""
    return _change(pc.ascii_lower(text), pc.invert(pc.string_is_ascii(text)), str.lower)


def normalize_for_request(text: pa.Array) -> pa.Array:
    """A category as it is sent to an export: `Yes.` is `Yes`."""
    text = normalize_label(text)
    return pc.replace_substring_regex(text, r"(\pL)\.$", r"\1") if holds(text, ".") else text


def normalize_category(text: pa.Array) -> pa.Array:
    """A category or class as it is compared."""
    return lower(normalize_for_request(text))


def normalize_name(name: str) -> str:
    """A column's name as it is compared: `Pickup Zone` is `pickup_zone`."""
    return re.sub(r"[\s_-]+", "", _normalize(name).casefold())


def listing(names: list[str], most: int = 20) -> str:
    shown = ", ".join(name[:60] if name.isprintable() else repr(name[:60]) for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")
