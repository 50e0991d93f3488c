"""Fetching rows from a bucket into memory, by range requests in the order in which the rows will be needed."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import CancelledError, Executor, Future
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from pixmill.base.arrays import Ints, Take
from pixmill.base.ragged import Ragged
from pixmill.store.remote.files import CachedFiles

_RANGE, _EARLY_RANGE = 4 << 20, 1 << 20
"""The sizes of a request. The smaller is used while a reader waits, so that its first batch arrives sooner."""
_GAP = 16 << 10
"""A request may span this many unwanted bytes between two rows."""
_LINE = 64


@dataclass(frozen=True)
class RowFile:
    """The positions of the rows in one layer's file."""

    name: str
    start: int
    row_bytes: int | None
    offsets: Ints | None

    def edges(self, rows: Ints) -> Ints:
        """Return the offset at which each row begins. The row after the last is allowed too."""
        return self.start + (rows * (self.row_bytes or 0) if self.offsets is None else self.offsets[rows])


class HeldRows:
    """A buffer of some rows of a split, which threads fill from the bucket."""

    def __init__(self, files: CachedFiles, layers: Sequence[RowFile], wanted: Ints, urgent: int, take: Take) -> None:
        """Plan the requests for `wanted`, which come in order of use. The first `urgent` get requests of their own."""
        self._files, self._bucket = files, files.dataset.bucket
        self.rows, needs = np.unique(wanted, return_index=True)
        self._layers = [(layer.name, layer.edges(self.rows), layer.edges(self.rows + 1)) for layer in layers]
        lengths = [stops - starts for _, starts, stops in self._layers]
        # Each layer begins at a cache line, as its own array would.
        firsts = [0, *accumulate(-(-int(each.sum()) // _LINE) * _LINE for each in lengths)]
        memory = take(firsts.pop())
        pairs = zip(firsts, lengths, strict=True)
        self._buffers = [Ragged.of_counts(memory[first : first + each.sum()], each) for first, each in pairs]
        self.data = [Ragged(np.asarray(each.values.data.toreadonly()), each.offsets) for each in self._buffers]
        """Each layer's bytes for `rows`, of which only those that `wait` was asked for may be read."""
        (_, starts, stops), is_urgent = self._layers[0], needs < urgent
        is_apart = (starts[1:] - stops[:-1] > _GAP) | (is_urgent[1:] != is_urgent[:-1])
        begins = np.append(True, is_apart)
        stretches = np.cumsum(begins) - 1
        cells = (starts - starts[begins][stretches]) // (_EARLY_RANGE if urgent else _RANGE)
        begins[1:] |= cells[1:] != cells[:-1]
        self._ranges, self._edges = np.cumsum(begins) - 1, np.append(np.flatnonzero(begins), len(begins))
        self._order = np.argsort(np.minimum.reduceat(needs, self._edges[:-1]), kind="stable")
        self._is_in = np.zeros(len(self._order), bool)
        self._coming: dict[int, Future[None]] = {}

    def start(self, threads: Executor) -> None:
        """Request every range that has not arrived."""
        missing = self._order[~self._is_in[self._order]].tolist()
        self._coming = {number: threads.submit(self._fetch, number) for number in missing}

    def find(self, rows: Ints) -> Ints | None:
        """Return the indexes of these rows in the buffer, or None unless it has them all."""
        numbers = np.minimum(np.searchsorted(self.rows, rows), len(self.rows) - 1)
        return numbers if (self.rows[numbers] == rows).all() else None

    def wait(self, numbers: Ints) -> None:
        ranges = self._ranges[numbers]
        for number in np.unique(ranges[~self._is_in[ranges]]).tolist():
            with suppress(KeyError, CancelledError):
                self._coming[number].result()
            if not self._is_in[number]:
                self._fetch(number)

    def _fetch(self, number: int) -> None:
        first, last = self._edges[number : number + 2].tolist()
        for (name, starts, stops), held in zip(self._layers, self._buffers, strict=True):
            begin = int(starts[first])
            data = np.frombuffer(self._files.read(self._bucket, name, begin, int(stops[last - 1])), np.uint8)
            holes = first + 1 + np.flatnonzero(starts[first + 1 : last] != stops[first : last - 1])
            for row, end in pairwise([first, *holes.tolist(), last]):
                held.values[held.offsets[row] : held.offsets[end]] = data[starts[row] - begin : stops[end - 1] - begin]
        self._is_in[number] = True
