"""Loads the batch kernel alone, so that training imports no image decoder."""

from functools import cache
from types import ModuleType

from pixmill.native import optional


@cache
def load() -> ModuleType | None:
    """Return the compiled module that `_batch.pyi` describes, or None if it was not built."""
    return optional("_batch")
