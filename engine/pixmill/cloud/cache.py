"""A disk cache for pages of objects, in two files of bounded size that processes share without a lock.

Each page has a fixed place in the one file, and a checksum in the other. The checksum covers whose page it is. So a
page that was torn, or written over by another's, is merely absent. No name from a bucket ever becomes a path.
"""

import os
import weakref
from contextlib import suppress
from pathlib import Path

import numpy as np
from xxhash import xxh3_64_intdigest

from pixmill.base.arrays import Hashes
from pixmill.base.errors import StorageError, install_hint
from pixmill.system.files import open_shared, read_at, read_into, write_at

PAGE = 4096
_RECORD = 16
"""The bytes recorded for each page: the id of its owner, and its checksum."""


def cache_folder() -> Path:
    if named := os.environ.get("PIXMILL_CACHE"):
        return Path(named).expanduser()
    try:
        from platformdirs import user_cache_path
    except ImportError:
        raise StorageError(f"a dataset in a bucket needs a cache; {install_hint('cloud')}") from None
    return user_cache_path("pixmill")


class PageCache:
    """A ring of cached pages. A full or failing disk only makes it keep less."""

    def __init__(self, folder: Path, size: int) -> None:
        self.pages = size // (PAGE + _RECORD)
        folder.mkdir(parents=True, exist_ok=True)
        self._data, self._records = (open_shared(folder / name) for name in ("pages", "checksums"))
        for descriptor, each in ((self._data, PAGE), (self._records, _RECORD)):
            weakref.finalize(self, os.close, descriptor)
            if os.fstat(descriptor).st_size > self.pages * each:
                os.ftruncate(descriptor, self.pages * each)

    def read(self, place: int, owner: int, into: memoryview) -> bool:
        """Fill `into` from the pages at `place`, if they all are those of `owner` and its successors."""
        if place * PAGE + len(into) > self.pages * PAGE:
            cut = self.pages - place
            return self.read(place, owner, into[: cut * PAGE]) and self.read(0, owner + cut, into[cut * PAGE :])
        marks = _marks(owner, into)
        with suppress(OSError):
            records = read_at(self._records, len(marks) * _RECORD, place * _RECORD)
            if len(records) == len(marks) * _RECORD:
                had, sums = np.frombuffer(records, np.uint64).reshape(-1, 2).T
                if (had == marks).all() and read_into(self._data, [into], place * PAGE) == len(into):
                    return bool((_checksums(marks, into) == sums).all())
        return False

    def write(self, place: int, owner: int, data: memoryview) -> None:
        if place * PAGE + len(data) > self.pages * PAGE:
            cut = self.pages - place
            self.write(0, owner + cut, data[cut * PAGE :])
            data = data[: cut * PAGE]
        marks = _marks(owner, data)
        with suppress(OSError):
            write_at(self._data, data, place * PAGE)
            write_at(self._records, np.column_stack([marks, _checksums(marks, data)]).tobytes(), place * _RECORD)


def _marks(owner: int, data: memoryview) -> Hashes:
    return np.arange(-(-len(data) // PAGE), dtype=np.uint64) + np.uint64(owner)


def _checksums(marks: Hashes, data: memoryview) -> Hashes:
    pages = (data[start : start + PAGE] for start in range(0, len(data), PAGE))
    return np.fromiter(map(xxh3_64_intdigest, pages, marks.tolist()), np.uint64, len(marks))
