"""Everything that tfleet takes from the private parts of Keras and TensorFlow, in one module for each."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from tfleet.errors import TfleetError


def require(library: str, version: str, present: Mapping[str, object]) -> None:
    """Fails, naming them, if any of a library's private parts is not `present`."""
    if missing := [name for name, found in present.items() if not found]:
        raise TfleetError(
            f"{library} {version} lacks {', '.join(missing)}, which tfleet uses. "
            "Install the version that tfleet requires."
        )


@contextmanager
def patch(owner: Any, name: str, value: Any) -> Iterator[None]:
    """Replaces a method of one object for the length of a block."""
    if not hasattr(owner, name):  # or the patch would silently do nothing
        raise TfleetError(f"{type(owner).__name__} has no {name}, which tfleet needs to replace.")
    attributes = vars(owner)  # past Keras's attribute tracking
    own = {name: attributes[name]} if name in attributes else {}
    attributes[name] = value
    try:
        yield
    finally:
        del attributes[name]
        attributes.update(own)
