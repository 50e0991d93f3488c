"""`TextColumn`, which holds millions of strings without a Python object for each, and helpers for long arrays."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from pixmill.base.arrays import Bytes, Floats, Hashes, Ints, Mask

CHUNK = 1 << 16
"""The number of rows to handle at a time wherever they become Python objects or large temporary arrays."""


def encode(text: str) -> bytes:
    """Encode text as UTF-8, restoring the original bytes of a file name that was not UTF-8."""
    return text.encode("utf-8", "surrogateescape")


def decode(raw: bytes) -> str:
    return raw.decode("utf-8", "surrogateescape")


def plain_index(index: Any) -> Any:
    """Convert a tensor on any device, or a 0-d array, to a list or a number. Other indexes are unchanged.

    numpy would read a tensor of one item as a number.
    """
    is_array = isinstance(index, np.ndarray) and index.ndim
    return index.tolist() if hasattr(index, "tolist") and not is_array else index


def chunks(count: int, step: int = CHUNK) -> Iterator[slice]:
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def run_starts(ordered: NDArray[Any]) -> Ints:
    """Return the index at which each run of equal values begins."""
    return np.flatnonzero(np.concatenate([np.ones(min(1, len(ordered)), bool), ordered[1:] != ordered[:-1]]))


def sorted_distinct(values: Ints) -> Ints:
    """Return the distinct values in order.

    `np.unique` hashes them, which is many times slower when most of millions differ, and it imports `numpy.ma`.
    """
    ordered = np.sort(values)
    return ordered[run_starts(ordered)]


def rank_within(groups: NDArray[Any], draw: Hashes) -> Ints:
    """Return each item's position in its own group, when the group is ordered by `draw`."""
    order = np.lexsort((draw, groups))
    starts = run_starts(groups[order])
    positions = np.arange(len(order))
    positions -= np.repeat(starts, np.diff(starts, append=len(order)))
    ranks = np.empty_like(positions)
    ranks[order] = positions
    return ranks


def spread(values: Ints | Floats) -> dict[str, float]:
    """Return the minimum, the median, the maximum and the 5th and 95th percentiles."""
    levels = np.percentile(values, [0, 5, 50, 95, 100], method="nearest").tolist()
    return dict(zip(("min", "p5", "median", "p95", "max"), levels, strict=True))


class TextColumn(Sequence[str]):
    """A sequence of strings, held as one array of bytes and an array of offsets.

    String `i` is `blob[offsets[i]:offsets[i + 1]]`. Either array may be memory-mapped.
    """

    def __init__(self, blob: Bytes, offsets: Ints) -> None:
        self.blob = blob
        self.offsets = offsets

    @staticmethod
    def of(texts: Iterable[str]) -> TextColumn:
        return TextColumn.of_bytes(map(encode, texts))

    @staticmethod
    def of_bytes(items: Iterable[bytes]) -> TextColumn:
        builder = TextBuilder()
        for item in items:
            builder.add(item)
        return builder.finish()

    @staticmethod
    def concatenate(columns: Sequence[TextColumn]) -> TextColumn:
        if len(columns) == 1:
            return columns[0]
        lengths = np.concatenate([[0], *(np.diff(column.offsets) for column in columns)])
        return TextColumn(np.concatenate([column.blob for column in columns]), np.cumsum(lengths, dtype=np.int64))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice | Ints | Mask | list[int]) -> TextColumn: ...
    def __getitem__(self, index: int | slice | Ints | Mask | list[int]) -> str | TextColumn:
        if isinstance(index, slice):
            start, stop, step = index.indices(len(self))
            if step != 1:
                return self[np.arange(start, stop, step)]
            offsets = self.offsets[start : max(start, stop) + 1]
            return TextColumn(self.blob[offsets[0] : offsets[-1]], offsets - offsets[0])
        if isinstance(index := plain_index(index), list | np.ndarray):
            return self._take(np.asarray(index) if len(index) else np.zeros(0, np.int64))
        return decode(self.raw(index))

    def _take(self, index: Ints | Mask) -> TextColumn:
        offsets = np.zeros(np.count_nonzero(index) + 1 if index.dtype == bool else len(index) + 1, np.int64)
        starts = self.offsets[:-1][index]
        np.cumsum(self.offsets[1:][index] - starts, out=offsets[1:])
        blob = np.empty(offsets[-1], np.uint8)
        for part in chunks(len(starts), 4096):
            edges = offsets[part.start : part.stop + 1]
            shifts = np.repeat(starts[part] - edges[:-1], np.diff(edges))
            blob[edges[0] : edges[-1]] = self.blob[shifts + np.arange(edges[0], edges[-1])]
        return TextColumn(blob, offsets)

    def raw(self, index: int) -> bytes:
        index = range(len(self))[index]
        return self.blob[self.offsets[index] : self.offsets[index + 1]].tobytes()

    def iter_raw(self) -> Iterator[bytes]:
        for part in chunks(len(self), 4096):
            piece = self[part]
            blob = piece.blob.tobytes()
            yield from [blob[start:stop] for start, stop in pairwise(piece.offsets.tolist())]

    def __iter__(self) -> Iterator[str]:
        return map(decode, self.iter_raw())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Sequence) or isinstance(other, str):
            return NotImplemented
        return len(self) == len(other) and all(ours == theirs for ours, theirs in zip(self, other, strict=True))

    def __repr__(self) -> str:
        return f"<{len(self):,} strings: {', '.join(map(repr, self[:3]))}{', ...' if len(self) > 3 else ''}>"

    def hashes(self) -> Hashes:
        return np.fromiter(map(xxh3_64_intdigest, self.iter_raw()), np.uint64, len(self))

    def distinct(self) -> tuple[TextColumn, Ints]:
        """Return the distinct strings in order of first appearance, and each row's index among them."""
        _, firsts, places = np.unique(self.hashes(), return_index=True, return_inverse=True)
        return self[np.sort(firsts)], np.argsort(np.argsort(firsts))[places]

    def differs(self, other: TextColumn) -> Mask:
        return np.asarray(self.hashes() != other.hashes())

    def argsort(self) -> Ints:
        """Return the order of the strings by their bytes, sorted eight bytes at a time."""
        order = np.arange(len(self))
        tied, runs, depth = order.copy(), np.zeros(len(self), np.int64), 0
        while len(tied):
            rows = order[tied]
            starts, stops = self.offsets[rows] + depth, self.offsets[rows + 1]
            words = np.zeros(len(tied), np.uint64)
            for byte in range(8):
                words <<= np.uint64(8)
                present = starts + byte < stops
                words[present] |= self.blob[starts[present] + byte]
            left = np.minimum(stops - starts, 9)
            inner = np.lexsort((left, words, runs))
            order[tied], words, left = rows[inner], words[inner], left[inner]
            same = (runs[1:] == runs[:-1]) & (words[1:] == words[:-1]) & (left[:-1] > 8)
            follows, leads = np.concatenate([[False], same]), np.concatenate([same, [False]])
            tied, runs, depth = tied[follows | leads], np.cumsum(~follows)[follows | leads], depth + 8
        return order


class TextBuilder:
    """Builds a `TextColumn` one string at a time."""

    def __init__(self) -> None:
        self._blob = bytearray()
        self._offsets = array("q", [0])

    def add(self, raw: bytes) -> None:
        self._blob += raw
        self._offsets.append(len(self._blob))

    def finish(self) -> TextColumn:
        return TextColumn(np.frombuffer(self._blob, np.uint8), np.frombuffer(self._offsets, np.int64))
