"""Ragged arrays, whose items differ in length."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic

import numpy as np
from numpy.typing import NDArray

from pixmill.base.arrays import Index, Ints, Item, Mask


@dataclass(frozen=True)
class Ragged(Generic[Item]):
    """Items of varying length, held as one array and its offsets.

    Item `i` is `values[offsets[i]:offsets[i + 1]]`.
    """

    values: NDArray[Item]
    offsets: Ints

    @staticmethod
    def of_counts(values: NDArray[Item], counts: Ints) -> Ragged[Item]:
        return Ragged(values, np.concatenate([[0], np.cumsum(counts, dtype=np.int64)]))

    @staticmethod
    def concatenate(parts: Sequence[Ragged[Item]]) -> Ragged[Item]:
        return Ragged.of_counts(np.concatenate([p.values for p in parts]), np.concatenate([p.counts for p in parts]))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def counts(self) -> Ints:
        return np.diff(self.offsets)

    @property
    def owners(self) -> Ints:
        """The item that each value belongs to."""
        return np.repeat(np.arange(len(self)), self.counts)

    def item(self, index: int) -> NDArray[Item]:
        return self.values[self.offsets[index] : self.offsets[index + 1]]

    def take(self, index: Index) -> Ragged[Item]:
        starts = self.offsets[:-1][index]
        counts = self.offsets[1:][index] - starts
        shifts = np.repeat(starts - (np.cumsum(counts) - counts), counts)
        return Ragged.of_counts(self.values[shifts + np.arange(len(shifts))], counts)

    def differs(self, other: Ragged[Item]) -> Mask:
        """Return a mask of the items whose values differ from those in `other`."""
        differs: Mask = self.counts != other.counts
        alike = np.flatnonzero(~differs)
        ours, theirs = self.take(alike), other.take(alike)
        differs[alike[ours.owners[np.nonzero(ours.values != theirs.values)[0]]]] = True
        return differs

    def where(self, kept: Mask) -> Ragged[Item]:
        """Keep only the values that `kept` marks. The number of items is unchanged."""
        return Ragged.of_counts(self.values[kept], np.bincount(self.owners[kept], minlength=len(self)))
