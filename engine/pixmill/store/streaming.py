"""Defines `RowSource`, from which the dataset writer gets its rows, and reads ahead from it on threads."""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from pixmill.base.arrays import Bytes, Ints
from pixmill.base.columns import run_starts
from pixmill.store.files import Checksum
from pixmill.system.machine import usable_cores

LEAST_WINDOW = 4 << 20
WINDOWS_HELD = 7
"""The most windows that are in memory at once."""


@dataclass(frozen=True)
class RowSource:
    """A way to read one layer's rows, in any order."""

    lengths: Ints
    """The bytes of each candidate's row."""
    read: Callable[[Ints, Bytes], None]
    """Reads some rows into a buffer, end to end. It is called on several threads, and may be asked for a row twice."""
    window: int = LEAST_WINDOW
    """About how many bytes to ask for at once."""
    ahead: Callable[[Iterator[Ints]], Iterator[Ints]] = iter
    """Wraps the iterator of each window's rows, so that the source can prefetch."""
    release: Callable[[Ints], None] | None = None
    """Is called with rows that are safely on disk and will not be read again."""
    written: Mapping[str, Checksum] | None = None
    """The checksums of the files that `write_layer` has already written for these rows, if any."""

    def fetch(self, rows: Ints) -> list[Bytes]:
        ends = np.cumsum(self.lengths[rows])
        self.read(rows, data := np.empty(ends[-1] if len(rows) else 0, np.uint8))
        return np.split(data, ends)[:-1]


def stream_rows(
    source: RowSource, order: Ints, splits: Ints, held: int
) -> Generator[tuple[Ints, dict[int, Bytes]], None, None]:
    """Yield each window of `order`, with its bytes for each split. Only the last `held` windows stay valid."""
    ends = np.cumsum(source.lengths[order])
    firsts = run_starts((ends - 1) // source.window)
    edges, longest = (
        [*firsts.tolist(), len(order)],
        int(np.diff(ends[firsts[1:] - 1], prepend=0, append=ends[-1]).max()),
    )
    del ends
    readers = min(usable_cores(), WINDOWS_HELD - held)
    buffers = np.empty((readers + held, longest), np.uint8)

    def read(rows: Ints, buffer: Bytes) -> tuple[Ints, dict[int, Bytes]]:
        rows = rows[np.argsort(splits[rows], kind="stable")]
        starts = run_starts(splits[rows])
        *pieces, spare = np.split(buffer, np.cumsum(np.add.reduceat(source.lengths[rows], starts, dtype=np.int64)))
        source.read(rows, buffer[: len(buffer) - len(spare)])
        return rows, dict(zip(splits[rows[starts]].tolist(), pieces, strict=True))

    reading: deque[Future[tuple[Ints, dict[int, Bytes]]]] = deque()
    with ThreadPoolExecutor(readers) as threads:
        for turn, rows in enumerate(source.ahead(order[start:stop] for start, stop in pairwise(edges))):
            reading.append(threads.submit(read, rows, buffers[turn % len(buffers)]))
            if len(reading) > readers:
                yield reading.popleft().result()
        while reading:
            yield reading.popleft().result()
