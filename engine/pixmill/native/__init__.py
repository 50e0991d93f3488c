"""C kernels. They do no I/O, and the package works without them."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pixmill.native._images import Decoder

REVISION = 4
"""Raised whenever a change to the kernels can change a pixel. Datasets record it."""


@dataclass(frozen=True)
class Kernels:
    """The image kernels; `_images.pyi` states their contracts."""

    probe: Callable[[bytes], tuple[int, int, int] | None]
    Decoder: type[Decoder]
    expand_lzw: Callable[[memoryview, memoryview], bool]


def optional(name: str) -> ModuleType | None:
    """Import one compiled module, or return None if it was not built."""
    try:
        return import_module(f"{__name__}.{name}")
    except ImportError:
        return None


@cache
def load() -> Kernels | None:
    """Import the image kernels, or return None where they were not built."""
    try:
        from pixmill.native._images import Decoder, expand_lzw, probe
    except ImportError:
        return None
    return Kernels(probe, Decoder, expand_lzw)


_thread = threading.local()


def thread_decoder(kernels: Kernels) -> Decoder:
    """Return the calling thread's own decoder."""
    try:
        decoder: Decoder = _thread.decoder
    except AttributeError:
        decoder = _thread.decoder = kernels.Decoder()
    return decoder
