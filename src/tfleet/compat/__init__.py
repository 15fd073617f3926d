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
    """Replaces a method of one object or class, or a function of a module, for the length of a block."""
    if not hasattr(owner, name):  # or the patch would silently do nothing
        raise TfleetError(f"{type(owner).__name__} has no {name}, which tfleet needs to replace.")
    # An object's own __setattr__ is passed over, because Keras tracks what is assigned through it.
    setter = type if isinstance(owner, type) else object
    own = {name: vars(owner)[name]} if name in vars(owner) else {}
    setter.__setattr__(owner, name, value)
    try:
        yield
    finally:
        if own:
            setter.__setattr__(owner, name, own[name])
        else:
            setter.__delattr__(owner, name)
