"""Loads the kernel that resizes and sums deep pixels."""

from functools import cache
from types import ModuleType

from pixmill.native import optional


@cache
def load() -> ModuleType | None:
    """Return the module that `_deep.pyi` describes, or None where it was not built."""
    return optional("_deep")
