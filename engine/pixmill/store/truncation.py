"""Detecting that the files of an open dataset were truncated or changed."""

import mmap
from collections.abc import Iterable
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64

from pixmill.base.columns import chunks
from pixmill.base.display import printable
from pixmill.base.errors import DatasetError
from pixmill.store.npy import REPAIR
from pixmill.system.maps import mapping_of

try:
    from pixmill.system import _lost_pages
except ImportError:  # Without a compiler, or on Windows, where a mapped file cannot be cut.
    _lost_pages = None  # type: ignore[assignment]

_watches: WeakKeyDictionary[mmap.mmap, object] = WeakKeyDictionary()
"""Datasets that share a map must share its watch, which counts the readers."""


class ReadGuard:
    """A context in which reading a mapped file that is cut short raises `DatasetError`, where it would raise SIGBUS.

    The error comes on entering or on leaving, and replaces any that the lost bytes caused in between. So nothing that
    was read may be used before the block ends. Each thread that reads must enter the guard, and blocks may nest.
    Without the C module the guard only compares file sizes, and a cut in the middle of a block can still crash.
    """

    def __init__(self, arrays: Iterable[object], folder: Path) -> None:
        files = {mapping: _file_of(array) or folder for array in arrays if (mapping := mapping_of(array)) is not None}
        self._mappings, self._paths = list(files), list(files.values())
        self._watches = tuple(map(_watch_of, files)) if _lost_pages else ()
        self._check_sizes()  # A watch sees only the cuts that come after it.

    def __enter__(self) -> None:
        if not self._watches:
            self._check_sizes()
        elif (cut := _lost_pages.enter(self._watches)) >= 0:
            raise self._error(cut)

    def __exit__(self, *_: object) -> None:
        if not self._watches:
            self._check_sizes()
        elif (cut := _lost_pages.leave(self._watches)) >= 0:
            raise self._error(cut) from None

    def _check_sizes(self) -> None:
        for number, mapping in enumerate(self._mappings):
            if mapping.size() < len(mapping):
                raise self._error(number) from None

    def _error(self, number: int) -> DatasetError:
        return DatasetError(
            f"{printable(self._paths[number])}: was cut short or became unreadable while it was open; "
            f"open the dataset again, and if that fails, {REPAIR}"
        )


def _watch_of(mapping: mmap.mmap) -> object:
    return _watches.get(mapping) or _watches.setdefault(mapping, _lost_pages.watch(mapping))


def _file_of(array: object) -> Path | None:
    while isinstance(array, np.ndarray):
        if isinstance(array, np.memmap) and array.filename:
            return Path(array.filename)
        array = array.base
    return None


def digest_of(arrays: Iterable[NDArray[np.generic]]) -> int:
    digest = xxh3_64()
    for array in arrays:
        for part in chunks(len(array)):
            digest.update(array[part].tobytes())
    return digest.intdigest()
