"""Prefetches a shuffle window's rows from disk in file order, before they are read from the memory map in random order.

These are only hints to the page cache. No pixel depends on them, and the process holds no copy of a window.
"""

from __future__ import annotations

import mmap
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

from pixmill.base.arrays import Ints, Pixels
from pixmill.base.prefetch import prefetched
from pixmill.native import batch_kernel
from pixmill.system import maps


def advised(windows: Iterable[Ints], advise: Callable[[Ints], Callable[[], None]]) -> Iterator[Ints]:
    """Yield each window once `advise` has requested its rows. Meanwhile a thread requests those of the next.

    `advise` returns a function that releases the rows.
    """
    held: deque[Callable[[], None]] = deque()

    def advance(window: Ints) -> Ints:
        # Keep the two previous windows: one is in use, and the other's last batches are still being assembled.
        if len(held) > 2:
            held.popleft()()
        held.append(advise(window))
        return window

    yield from prefetched(advance, windows, threads=1, ahead=1)
    while len(held) > 1:
        held.popleft()()


class ReadAhead:
    """Asks the operating system to load some rows of a memory-mapped array, and to release them after use."""

    def __init__(self, mapping: mmap.mmap, array: Pixels, edges: Callable[[Ints], Ints]) -> None:
        """Prepare to prefetch `array`.

        `edges` gives the byte at which each row begins, and takes the row after the last too.
        """
        self._mapping, self._edges = mapping, edges
        self._start = array.ctypes.data - np.frombuffer(mapping, np.uint8).ctypes.data

    @staticmethod
    def of(images: Pixels) -> ReadAhead | None:
        """Return a read-ahead for `images`, or None unless they are contiguous in a read-only memory map."""
        mapping = maps.mapping_of(images)
        if mapping is None or not images.size or images.strides[0] < images[0].nbytes:
            return None
        return ReadAhead(mapping, images, lambda rows: rows * images.strides[0])

    def follow(self, windows: Iterable[Ints], rows_of: Callable[[Ints], Ints]) -> Iterator[Ints]:
        """Yield each window once its rows have been requested from the disk."""

        def advise(window: Ints) -> Callable[[], None]:
            self.fetch(spans := self.spans(rows_of(window)))
            return partial(self.release, spans)

        return advised(windows, advise)

    def spans(self, rows: Ints) -> Ints:
        """Return the (start, stop) bytes of the map that hold `rows`: whole pages, ascending and merged."""
        rows = np.sort(rows)
        firsts, stops = self._start + self._edges(rows), self._start + self._edges(rows + 1)
        starts, stops = firsts - firsts % mmap.PAGESIZE, np.minimum(stops, len(self._mapping))
        apart = starts[1:] > stops[:-1]
        return np.stack([starts[np.append(True, apart)], stops[np.append(apart, True)]], axis=1)

    def fetch(self, spans: Ints) -> None:
        counts = -((spans[:, 0] - spans[:, 1]) // maps.MOST_FETCHED)
        steps = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        requests = np.repeat(spans, counts, axis=0)
        requests[:, 0] += steps * maps.MOST_FETCHED
        requests[:, 1] = np.minimum(requests[:, 1], requests[:, 0] + maps.MOST_FETCHED)
        self._advise(maps.FETCH, requests)

    def release(self, spans: Ints) -> None:
        self._advise(maps.RELEASE, spans)

    def _advise(self, advices: list[int], spans: Ints) -> None:
        kernel = batch_kernel.load()  # The kernel makes all the system calls without the GIL.
        for advice in advices:
            (kernel.advise if kernel else maps.advise)(self._mapping, advice, spans)
