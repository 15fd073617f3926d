"""Other forms of a known category: as pandas has read it, or as a client without tfleet sends it."""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from functools import cache

from tfleet.features.base import require
from tfleet.features.lazy import tf

PANDAS_MISSING = {
    "NA",
    "N/A",
    "n/a",
    "#NA",
    "#N/A",
    "<NA>",
    "NULL",
    "null",
    "None",
    "NaN",
    "nan",
    "-NaN",
    "-nan",
}
_YES, _NO = {"yes", "y", "true", "t", "1"}, {"no", "n", "false", "f", "0"}
_NUMBER = re.compile(r"[-+]?(\d{1,15}\.?\d*|\.\d+)(e[-+]?\d\d?)?")
# As cells.text.normalize_category, in the patterns that TensorFlow's string ops take.
_REWRITES = (
    (r"[\x{200b}\x{200e}\x{200f}\x{feff}]", ""),
    (r"[\pZ\x00-\x1f\x7f\x85]+", " "),
    (r'^ ?" ?([^"]*?) ?" ?$|^ ?(.*?) ?$', r"\1\2"),
    (r"^(-?(?:0|[1-9]\d*))\.0+$|(\pL)\.$", r"\1\2"),
)


def as_number(value: str) -> str:
    """A numeral as it is sent after pandas has made it a number."""
    number = float(value)
    return str(int(number)) if number.is_integer() else repr(number)


def of_vocabulary(vocabulary: list[str]) -> tuple[dict[str, str], list[str]]:
    """Each guise with the one entry that it can stand for, and the entries that have a guise in common."""
    meanings = defaultdict(set)
    for value in vocabulary:
        if _NUMBER.fullmatch(value):
            meanings[as_number(value)].add(value)
        elif not value.isascii():
            meanings[unicodedata.normalize("NFD", value)].add(value)
    yes, no = _YES.intersection(vocabulary), _NO.intersection(vocabulary)
    if len(yes) == len(no) == 1 and len(vocabulary) <= 3 - ("0" in no):  # the third may be "unknown"
        meanings.update(dict.fromkeys(_YES, yes) | dict.fromkeys(_NO, no))
    merged = sorted(
        value
        for values in meanings.values()
        if len(values) > 1
        for value in values
        if _NUMBER.fullmatch(value)
    )
    return {
        guise: min(values) for guise, values in meanings.items() if len(values) == 1 and guise not in values
    }, merged


def normalize_in_graph(text: tf.Tensor) -> tf.Tensor:
    """Stock ops have no Unicode normalization, so text that needs more of it than this is refused."""
    for pattern, rewrite in _REWRITES:
        text = tf.strings.regex_replace(text, pattern, rewrite)
    unnormalized = tf.strings.regex_full_match(text, f"(?s).*[{_compatibility_characters()}].*")
    require(
        ~tf.reduce_any(unnormalized), "a category that the model does not know must be in Unicode's form NFKC"
    )
    return tf.strings.lower(text, encoding="utf-8")


@cache
def _compatibility_characters() -> str:
    ranges: list[list[int]] = []
    for code in (
        *range(0xA0, 0x3400),
        *range(0xA000, 0xAC00),
        *range(0xF900, 0x10000),
        *range(0x1D400, 0x1F300),
    ):
        if not unicodedata.is_normalized("NFKC", chr(code)):
            if ranges and ranges[-1][1] == code - 1:
                ranges[-1][1] = code
            else:
                ranges.append([code, code])
    return "".join(rf"\x{{{low:x}}}-\x{{{high:x}}}" for low, high in ranges)
