"""Reading rows that are scattered over any number of files, in as few system calls as possible."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from pathlib import Path

import numpy as np
from xxhash import xxh3_128_digest

from pixmill.base.arrays import Bytes, Hashes, Index, Ints, Mask
from pixmill.base.columns import run_starts
from pixmill.system.files import open_to_read, read_into, read_soon

LONG_READ = 256 << 10
"""A read of this length is about as fast as a sequential one."""
_BLOCK = 4 << 20


@dataclass(frozen=True)
class Extents:
    """The locations of rows in files.

    Row `i` is `lengths[i]` bytes at `offsets[i]` of `paths[files[i]]`.
    """

    paths: Sequence[str]
    files: Ints
    offsets: Ints
    lengths: Ints
    is_read_backwards: bool = False
    """Whether files are read from the end. The system does not prefetch in that direction, so `read` asks it to."""

    @staticmethod
    def end_to_end(path: os.PathLike[str], start: int, lengths: Ints) -> Extents:
        offsets = start + np.cumsum(lengths, dtype=np.int64) - lengths
        return Extents((os.fspath(path),), np.zeros(len(lengths), np.int32), offsets, lengths)

    @staticmethod
    def of_equal_rows(path: Path, start: int, row_bytes: int, rows: int | None) -> Extents:
        """Locate rows of equal length. `rows` defaults to all complete rows in the file."""
        rows = max(0, path.stat().st_size - start) // row_bytes if rows is None else rows
        return Extents.end_to_end(path, start, np.broadcast_to(row_bytes, rows))

    @staticmethod
    def concatenate(parts: Sequence[Extents]) -> Extents:
        firsts = np.cumsum([0, *(len(part.paths) for part in parts)]).tolist()
        return Extents(
            tuple(path for part in parts for path in part.paths),
            np.concatenate([part.files + first for part, first in zip(parts, firsts, strict=False)]),
            np.concatenate([part.offsets for part in parts]),
            np.concatenate([part.lengths for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.lengths)

    def take(self, index: Index) -> Extents:
        return replace(self, files=self.files[index], offsets=self.offsets[index], lengths=self.lengths[index])

    def read(self, rows: Ints, into: Bytes) -> None:
        """Read these rows into one buffer, end to end. It is thread-safe."""
        if not len(rows):
            return
        order = np.lexsort((self.offsets[rows], self.files[rows]))
        stops, wanted = np.cumsum(self.lengths[rows], dtype=np.int64)[order], self.take(rows[order])
        view, ends = into.data, wanted.offsets + wanted.lengths
        places = [
            view[start:stop] for start, stop in zip((stops - wanted.lengths).tolist(), stops.tolist(), strict=True)
        ]
        breaks = np.flatnonzero((np.diff(wanted.files) != 0) | (wanted.offsets[1:] != ends[:-1])) + 1
        firsts, lasts = np.append(0, breaks), np.append(breaks, len(rows))
        runs = np.column_stack([wanted.files[firsts], firsts, lasts, wanted.offsets[firsts], ends[lasts - 1]])
        for file, own in groupby(runs.tolist(), lambda run: run[0]):
            descriptor = open_to_read(self.paths[file])
            try:
                for _, first, last, start, end in own:
                    if read_into(descriptor, places[first:last], start) != end - start:
                        raise OSError(errno.EIO, "the file is cut short", self.paths[file])
                    if self.is_read_backwards and start // LONG_READ < end // LONG_READ:
                        # The disk gets long reads, and the page cache holds them, so `into` can stay small.
                        read_soon(descriptor, max(0, start // LONG_READ - 1) * LONG_READ, 2 * LONG_READ)
            finally:
                os.close(descriptor)

    def blocks(self, rows: Ints) -> Iterator[tuple[Ints, Bytes]]:
        """Yield `rows` a few megabytes at a time, with their bytes."""
        for part in np.split(rows, run_starts(np.cumsum(self.lengths[rows]) // _BLOCK)[1:]) if len(rows) else ():
            self.read(part, data := np.empty(self.lengths[part].sum(), np.uint8))
            yield part, data

    def digests(self) -> Hashes:
        parts = (row_digests(data, self.lengths[rows]) for rows, data in self.blocks(np.arange(len(self))))
        return np.concatenate([np.zeros((0, 2), np.uint64), *parts])

    def are_whole(self) -> Mask:
        """Return a mask of the rows that still lie entirely within their files."""
        sizes = np.array([*map(os.path.getsize, self.paths)], np.int64)
        return np.asarray(self.offsets + self.lengths <= sizes[self.files])


def row_digests(data: Bytes, lengths: Ints) -> Hashes:
    """Return the (N, 2) digests of rows that lie end to end."""
    view, edges = data.data, [0, *np.cumsum(lengths).tolist()]
    joined = b"".join([xxh3_128_digest(view[start:stop]) for start, stop in pairwise(edges)])
    return np.frombuffer(joined, "<u8").reshape(-1, 2)
