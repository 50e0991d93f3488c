"""Loads the batch kernel alone, so that training imports no image decoder."""

from functools import cache
from importlib import import_module
from types import ModuleType


@cache
def load() -> ModuleType | None:
    """The module that `_batch.pyi` describes, or None where it was not built."""
    try:
        return import_module("pixmill.native._batch")
    except ImportError:
        return None
