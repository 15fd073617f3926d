"""Model names, which become folders, URL paths, metric labels and Kubernetes names."""

import hashlib
import os
import re
import unicodedata
from pathlib import PurePath

from tfleet.errors import InputError

MAX_LENGTH = 40


def check_name(name: str) -> str:
    if len(name) > MAX_LENGTH or not re.fullmatch(r"[a-z0-9]([a-z0-9_-]*[a-z0-9])?", name):
        raise InputError(
            f"{name[:80]!r} is not a model name. Expected up to {MAX_LENGTH} lower-case letters and digits, "
            f"with - or _ between them, such as {name_from(name)!r}."
        )
    return name


def name_from(text: str) -> str:
    """The nearest valid name, as for a data file's stem."""
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().lower()
    return re.sub(r"[^a-z0-9_]+", "-", plain)[:MAX_LENGTH].strip("-_") or "model"


def distinct_name_from(text: str) -> str:
    """As `name_from`, but what ASCII cannot spell leaves a hash, or every Chinese name would be "model"."""
    letters = unicodedata.normalize("NFKD", text)
    if all(letter.isascii() or unicodedata.combining(letter) for letter in letters):
        return name_from(text)
    digest = hashlib.sha256(os.fsencode(letters.casefold())).hexdigest()[:6]
    return f"{name_from(text)[: MAX_LENGTH - 7].rstrip('-_')}-{digest}"


def without_format(path: PurePath) -> str:
    """A file's name without suffixes such as .csv.gz, but with those that tell files apart, such as .2024."""
    return re.sub(r"(\.[a-z][a-z0-9]*)?(\.(gz|bz2|zst|lz4|xz|zip))?$", "", path.name.casefold(), count=1)
