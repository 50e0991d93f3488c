"""The files of a dataset in a bucket, read through the cache."""

from __future__ import annotations

import hashlib
import math
import os
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from pixmill.base.arrays import Ints
from pixmill.base.columns import chunks
from pixmill.base.display import printable
from pixmill.base.errors import DatasetError, UsageError
from pixmill.cloud.bucket import Bucket
from pixmill.cloud.cache import PAGE, PageCache, cache_folder
from pixmill.cloud.reading import fetch_each
from pixmill.settings.values import parse_bytes
from pixmill.store import npy
from pixmill.store.remote.layout import BucketDataset

DEFAULT_CACHE_SIZE = 8 << 30
_COLUMN_BLOCK = 4 << 20


@dataclass(frozen=True)
class CacheSettings:
    folder: Path
    size: int

    @staticmethod
    def of(folder: str | os.PathLike[str] | None, size: int | str | None) -> CacheSettings:
        size = os.environ.get("PIXMILL_CACHE_SIZE", DEFAULT_CACHE_SIZE) if size is None else size
        where = Path(folder).expanduser().absolute() if folder else cache_folder()
        is_count = not isinstance(size, bool) and str(size).isdecimal()
        return CacheSettings(where, int(size) if is_count else parse_bytes("cache_size", size))


class CachedFiles:
    """Reads a dataset's files through the page cache.

    The smallest files get the cache's first pages, and whatever does not fit is never cached.

    An epoch comes to each row once, in a new order. So evicting old pages for new ones would gain nothing.
    """

    def __init__(self, dataset: BucketDataset, settings: CacheSettings) -> None:
        self.dataset, self.settings, self._checksums = dataset, settings, dataset.manifest.files
        names = sorted((name for name in self._checksums if not name.startswith("cifar/")), key=self.size_of)
        self._firsts = dict(
            zip(names, accumulate((-(-self.size_of(n) // PAGE) for n in names), initial=0), strict=False)
        )
        self._origin = xxh3_64_intdigest(str(dataset.address).encode())

    def __reduce__(self) -> tuple[Any, ...]:
        return CachedFiles, (self.dataset, self.settings)

    @cached_property
    def _cache(self) -> PageCache:
        try:
            return PageCache(self.settings.folder, self.settings.size)
        except OSError as error:
            where = printable(self.settings.folder)
            raise UsageError(
                f"{where}: cannot hold a cache ({error.strerror}); name another, or pass cache_size=0"
            ) from None

    def size_of(self, name: str) -> int:
        if name not in self._checksums:
            raise DatasetError(f"{self.shown(name)}: is not among the manifest's files; {npy.REPAIR}")
        return self._checksums[name].size

    def shown(self, name: str) -> str:
        return printable(str(self.dataset.address / name))

    def read(self, bucket: Bucket, name: str, start: int, stop: int) -> memoryview:
        """Return a range of a file, from the cache if it is there. It is thread-safe."""
        if start == stop:
            return memoryview(b"")
        first, last = start // PAGE, -(-stop // PAGE)
        room = self._cache.pages - self._firsts[name] - first if self.settings.size else 0
        if room <= 0:
            return self.dataset.fetch(bucket, name, start, stop)
        begin, end, cache = first * PAGE, min(last * PAGE, self.size_of(name)), self._cache
        place = (self._origin + self._firsts[name] + first) % cache.pages
        owner = int(self._checksums[name].sha256[:15], 16) + first
        data = memoryview(np.empty(end - begin, np.uint8).data)
        if last - first > room or not cache.read(place, owner, data):
            data = self.dataset.fetch(bucket, name, begin, end)
            cache.write(place, owner, data[: room * PAGE])
        return data[start - begin : stop - begin]

    def whole(self, name: str) -> NDArray[np.uint8]:
        """Return a whole file, after verifying its checksum."""
        data, bucket = np.empty(self.size_of(name), np.uint8), self.dataset.bucket

        def fill(part: slice) -> None:
            data.data[part] = self.read(bucket, name, part.start, part.stop)

        list(fetch_each(fill, ((part, _COLUMN_BLOCK) for part in chunks(len(data), _COLUMN_BLOCK)), 16 * _COLUMN_BLOCK))
        if hashlib.sha256(data.data).hexdigest() != self._checksums[name].sha256:
            raise DatasetError(f"{self.shown(name)}: its content has changed, for its SHA-256 differs; {npy.REPAIR}")
        data.flags.writeable = False
        return data


@dataclass(frozen=True)
class SplitObjects:
    """Fetches the arrays of one split."""

    files: CachedFiles
    split: str

    def array(self, name: str, dtype: str | np.dtype[Any], shape: tuple[int, ...]) -> NDArray[Any]:
        data, head = self.files.whole(path := f"{self.split}/{name}.npy"), npy.header(dtype, shape)
        if data[: len(head)].tobytes() != head or len(data) != len(head) + math.prod(shape) * np.dtype(dtype).itemsize:
            raise DatasetError(f"{self.files.shown(path)}: is not what the manifest states; {npy.REPAIR}")
        return data[len(head) :].view(dtype).reshape(shape)

    def offsets(self, name: str, rows: int, check_all: bool = True) -> Ints:
        return npy.checked_offsets(self.array(name, "<i8", (rows + 1,)), self.files.shown(f"{self.split}/{name}.npy"))
