"""`madvise` hints for memory-mapped files. The system may ignore them, and no result depends on them."""

import mmap
import sys
from contextlib import suppress

import numpy as np

from pixmill.base.arrays import Ints

FETCH: list[int] = []
"""Have the disk read these pages."""
RELEASE: list[int] = []
"""Unmap these pages, and make them the first that the system drops."""
if sys.platform != "win32":
    _COLD = [20] if sys.platform == "linux" else []  # MADV_COLD, which Python does not name.
    FETCH, RELEASE = [mmap.MADV_WILLNEED], [*_COLD, mmap.MADV_DONTNEED]

MOST_FETCHED = 128 << 10
"""Linux cuts one `FETCH` short at the disk's read-ahead size, which by default is this."""


def mapping_of(array: object) -> mmap.mmap | None:
    """Return the read-only map of a file that holds the array, if there is one."""
    while isinstance(array, np.ndarray | memoryview):
        array = array.base if isinstance(array, np.ndarray) else array.obj
    return array if isinstance(array, mmap.mmap) and memoryview(array).readonly else None


def prepare_to_fill(array: object) -> None:
    """Prefault all pages of a writable map at once, which costs a quarter of what a fault on each would."""
    if sys.platform == "linux" and isinstance(mapping := getattr(array, "base", None), mmap.mmap):
        with suppress(OSError):
            mapping.madvise(mmap.MADV_HUGEPAGE)
        with suppress(OSError):
            mapping.madvise(23)  # MADV_POPULATE_WRITE, since Linux 5.14.


def advise(mapping: mmap.mmap, advice: int, spans: Ints) -> None:
    """Give `advice` for each (start, stop) span. Each start must be page-aligned."""
    with suppress(OSError):
        for start, stop in spans:
            mapping.madvise(advice, start, stop - start)
