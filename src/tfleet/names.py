"""Model names, which become folders, URL paths, metric labels and Kubernetes names."""

import re
import unicodedata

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
