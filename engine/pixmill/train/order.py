"""Which samples a rank gets in an epoch, and in what order. Pure functions, without I/O.

An epoch is dealt to the ranks in blocks of neighbouring samples, and each rank shuffles its share window by window.
The deal does not depend on the window, so ranks with different memory still get disjoint samples. Data that fits in
memory is the case of one window. If the number of ranks changes within an epoch, what is left is dealt in the same way.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pixmill.base.arrays import Floats, Hashes, Ints
from pixmill.base.columns import chunks, rank_within
from pixmill.base.hashing import draw

BLOCK_BYTES = 1 << 20
"""Long enough that a disk spends its time reading, not seeking."""
_BLOCKS_PER_RANK = 512
"""Small data gets smaller blocks, so that a share is a fair sample even where the rows are sorted by class."""


class Stage(NamedTuple):
    """A stretch of an epoch in which the number of ranks stayed the same."""

    world_size: int
    batch_size: int
    window: int
    """In batches, or 0 for a rank's whole share."""
    batch: int
    """The batches that each rank has served, as far as its share had them."""


@dataclass(frozen=True)
class Order:
    """The order of the indexes below `samples` for one rank.

    Neighbouring indexes lie next to each other on the disk.
    """

    samples: int
    row_bytes: int
    shuffle: bool
    seed: int
    rank: int
    world_size: int
    stage: int = 0
    """The stages of the epoch that came before. Each stage has draws of its own."""

    def __len__(self) -> int:
        """Return the number of samples that this rank gets."""
        share, spare = divmod(self.samples, self.world_size)
        return share + (not self.shuffle and self.rank < spare)

    def batches(self, batch_size: int, drop_last: bool) -> int:
        """Return the number of batches in this rank's share."""
        return (len(self) + (0 if drop_last else batch_size - 1)) // batch_size

    def windows(self, epoch: int, size: int, first: int = 0) -> Iterator[Ints]:
        """Yield this rank's indexes in serving order, `size` at a time, from window number `first` on."""
        return self._windows(self._deal(epoch), epoch, size, first)

    def _deal(self, epoch: int) -> "_ShuffledBlocks | None":
        return _ShuffledBlocks(self, epoch) if self.shuffle and len(self) else None

    def _windows(self, deal: "_ShuffledBlocks | None", epoch: int, size: int, first: int) -> Iterator[Ints]:
        share, spare = divmod(self.samples, self.world_size)
        start = self.rank * share + (0 if self.shuffle else min(self.rank, spare))
        for part in list(chunks(len(self), size))[first:]:
            places = np.arange(start + part.start, start + part.stop)
            yield deal.samples_at(permuted(places, "window", self.seed, epoch)) if deal else places

    def draws(self, epoch: int, start: int, stop: int) -> Hashes:
        """Return a random uint64 for each position in this rank's epoch, which seeds that sample's augmentation."""
        purpose = f"lot {self.stage}" if self.stage else "lot"
        return draw(np.arange(start, stop) * self.world_size + self.rank, purpose, self.seed, epoch)

    def after(self, stages: Sequence[Stage], drop_last: bool) -> "Order":
        """Return the order of what `stages` have left of an epoch. Its numbers are places in `unserved`."""
        order = self
        for stage in stages:
            served = sum(count for _, count in order._ranks_in(stage, drop_last))
            order = replace(order, samples=order.samples - served, stage=order.stage + 1)
        return order

    def unserved(self, epoch: int, stages: Sequence[Stage], drop_last: bool) -> Ints:
        """Return the samples that no rank has served in `stages`, in rising order."""
        left = np.arange(self.samples)
        for number, stage in enumerate(stages):
            ranks = self.after(stages[:number], drop_last)._ranks_in(stage, drop_last)
            deal, waiting = ranks[0][0]._deal(epoch), np.ones(len(left), bool)
            for rank, count in ranks:
                if count:
                    size = (stage.window or rank.batches(stage.batch_size, drop_last)) * stage.batch_size
                    for start, window in zip(range(0, count, size), rank._windows(deal, epoch, size, 0), strict=False):
                        waiting[window[: count - start]] = False
            left = left[waiting]
        return left

    def _ranks_in(self, stage: Stage, drop_last: bool) -> list[tuple["Order", int]]:
        """Return each rank's order in a stage, with the number of samples that it served."""
        size = stage.batch_size
        ranks = [replace(self, rank=rank, world_size=stage.world_size) for rank in range(stage.world_size)]
        return [(rank, min(min(stage.batch, rank.batches(size, drop_last)) * size, len(rank))) for rank in ranks]


class _ShuffledBlocks:
    """An epoch's samples as a row of shuffled blocks, whose edges move from epoch to epoch."""

    def __init__(self, order: Order, epoch: int) -> None:
        self._samples = order.samples
        spare = order.samples % order.world_size
        dealt = order.samples - spare
        # The samples form a ring. Those just before `origin` sit this epoch out, and it moves on by their number.
        self._origin = (_number("origin", order.seed) + epoch * spare) % order.samples
        block = max(1, min(BLOCK_BYTES // order.row_bytes, dealt // (_BLOCKS_PER_RANK * order.world_size)))
        starts = permuted(np.arange(-(_number("phase", order.seed, epoch) % block), dealt, block), order.seed, epoch)
        stops = np.minimum(starts + block, dealt)
        self._sizes = stops - np.maximum(starts, 0)
        self._ends = np.cumsum(self._sizes)
        self._offsets = stops - self._ends

    def samples_at(self, places: Ints) -> Ints:
        least = places.min()
        first, last = np.searchsorted(self._ends, [least, places.max()], side="right")
        offsets = np.repeat(self._offsets[first : last + 1], self._sizes[first : last + 1])
        begin = self._ends[first] - self._sizes[first]
        return np.asarray((places + offsets[places - begin] + self._origin) % self._samples)


def permuted(values: Ints, *context: int | str) -> Ints:
    """Return distinct values in a random order. Their draws are distinct too, so any sort gives the same result."""
    return values[np.argsort(draw(values, "order", *context))]


def _number(*context: int | str) -> int:
    return int(draw(np.zeros(1, np.uint64), *context)[0])


def balanced(labels: Ints, seed: int, epoch: int, weights: Floats | None = None, total: int | None = None) -> Ints:
    """Return `total` picks among `labels`, by default one for each. Each class has an equal share, or its weight's.

    Shares are exact to within one. No item comes again before its whole class has come.
    """
    present, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    total = len(labels) if total is None else total
    if weights is None:
        quotas = np.full(len(sizes), total // max(len(sizes), 1))
        quotas[permuted(np.arange(len(sizes)), "quota", seed, epoch)[: total - quotas.sum()]] += 1
    else:
        quotas = apportion(total, weights[present], seed, epoch)
    rounds, spare = np.divmod(quotas, sizes)
    ranks = rank_within(classes, draw(np.arange(len(labels)), "balance", seed, epoch))
    return _in_rounds(rounds[classes] + (ranks < spare[classes]))


def weighted(weights: Floats, seed: int, epoch: int, total: int | None = None) -> Ints:
    """Return `total` picks, by default one for each weight. To within one, each item has its weight's share."""
    return _in_rounds(apportion(len(weights) if total is None else total, weights, seed, epoch))


def apportion(total: int, weights: Floats, seed: int, epoch: int) -> Ints:
    """Divide `total` by `weights`.

    Each share is rounded up or down at random, so that it is exact on average and the sum is `total`.
    """
    order = permuted(np.arange(len(weights)), "quota", seed, epoch)
    sums, offset = np.cumsum(weights[order]), (_number("rounding", seed, epoch) % 4096 + 0.5) / 4096
    counts = np.empty(len(weights), np.int64)
    counts[order] = np.diff(np.floor(sums / sums[-1] * total + offset), prepend=0)
    return counts


def _in_rounds(repeats: Ints) -> Ints:
    """Return each index as often as it repeats.

    First picks come first and repeats after them, each round in ascending order.
    So neighbours stay together, and the repeats of one item do not.
    """
    picks = np.repeat(np.arange(len(repeats)), repeats)
    turns = np.arange(len(picks)) - np.repeat(np.cumsum(repeats) - repeats, repeats)
    return picks[np.argsort(turns, kind="stable")]
