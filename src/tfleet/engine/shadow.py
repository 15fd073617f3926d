"""Replaces a method of one Keras object while a step is traced."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    vars(owner)[name] = value  # past Keras's attribute tracking
    try:
        yield
    finally:
        del vars(owner)[name]
