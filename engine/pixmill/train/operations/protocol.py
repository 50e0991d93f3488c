"""The `Operation` protocol, and the containers of operations: sequences, probabilities, choices and random orders."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from pixmill.base.arrays import Hashes, Ints
from pixmill.train.operations.draws import branches, uniforms
from pixmill.train.steps import RECORD, no_steps, sizes_after, steps_of


class Operation(Protocol):
    def draw(self, draws: Hashes, sizes: Ints) -> Ints:
        """Return the (n, k, 12) steps for images of these (n, 2) widths and heights.

        `draws` holds a random seed for each sample. A sample's steps depend only on its seed and size. The caller may
        modify the result.
        """


@dataclass(frozen=True)
class Always:
    """One step that is the same for every sample: its kind, then its numbers."""

    record: tuple[int, ...]

    def draw(self, draws: Hashes, sizes: Ints) -> Ints:
        return np.tile(steps_of(*self.record), (len(draws), 1, 1))


@dataclass(frozen=True)
class Chain:
    """Applies operations in order, like torchvision's `Compose`."""

    operations: tuple[Operation, ...] = ()
    shares_draws: bool = False
    """Whether all operations get the same seeds. That is safe if each draws under a different `purpose`."""

    def draw(self, draws: Hashes, sizes: Ints) -> Ints:
        count, programs = len(self.operations), list[Ints]()
        for operation, own in zip(
            self.operations, [draws] * count if self.shares_draws else branches(draws, count), strict=True
        ):
            sizes = sizes_after(programs[-1], sizes) if programs else sizes
            programs.append(operation.draw(own, sizes))
        return programs[0] if count == 1 else np.concatenate([no_steps(len(draws)), *programs], axis=1)


@dataclass(frozen=True)
class Chance:
    """Applies an operation with some probability, like torchvision's `RandomApply`.

    The operation gets the same seeds. Wrap a nested `Chance` in a `Chain`, so that the two are independent.
    """

    chance: float
    operation: Operation
    purpose: str = "chance"

    def draw(self, draws: Hashes, sizes: Ints) -> Ints:
        if self.chance >= 1:
            return self.operation.draw(draws, sizes)
        skips = uniforms(draws, self.purpose, 1)[0] >= self.chance
        return _draw_picked([self.operation], skips.view(np.uint8), draws, sizes)


@dataclass(frozen=True)
class Choice:
    """Applies `count` randomly chosen operations. If `count` is above 1, they must keep the image's size."""

    options: tuple[Operation, ...]
    weights: tuple[float, ...] | None = None
    count: int = 1
    repeats: bool = True
    """Whether a sample may get the same option more than once."""

    def draw(self, draws: Hashes, sizes: Ints) -> Ints:
        if not (self.count and self.options):
            return no_steps(len(draws))
        own = branches(draws, self.count).T.ravel()
        steps = _draw_picked(self.options, self._picks(draws).T.ravel(), own, np.repeat(sizes, self.count, axis=0))
        return steps.reshape(len(draws), self.count * steps.shape[1], RECORD)

    def _picks(self, draws: Hashes) -> Ints:
        weights = np.array(self.weights or [1] * len(self.options), float)
        if self.repeats:
            edges = np.cumsum(weights)
            return np.asarray(np.searchsorted(edges, uniforms(draws, "choice", self.count) * edges[-1], side="right"))
        with np.errstate(divide="ignore"):  # Sorting exponential times gives a weighted sample without repeats.
            times = -np.log1p(-uniforms(draws, "choice", len(weights))) / weights[:, None]
        return np.asarray(times.argsort(axis=0)[: self.count])


@dataclass(frozen=True)
class Shuffled:
    """Operations in a random order."""

    operations: tuple[Operation, ...]

    def draw(self, draws: Hashes, sizes: Ints) -> Ints:
        count, programs = len(self.operations), [no_steps(len(draws))]
        for picks, own in zip(uniforms(draws, "order", count).argsort(axis=0), branches(draws, count), strict=True):
            sizes = sizes_after(programs[-1], sizes)
            programs.append(_draw_picked(self.operations, picks, own, sizes))
        return np.concatenate(programs, axis=1)


def _draw_picked(options: Sequence[Operation], picks: Ints, draws: Hashes, sizes: Ints) -> Ints:
    """Return for each sample the steps of the option that it picked, or none if there is no such option."""
    groups = [(option, (picks == number).nonzero()[0]) for number, option in enumerate(options)]
    drawn = [(chosen, option.draw(draws[chosen], sizes[chosen])) for option, chosen in groups if len(chosen)]
    steps = no_steps(len(draws), max((own.shape[1] for _, own in drawn), default=0))
    for chosen, own in drawn:
        steps[chosen, : own.shape[1]] = own
    return steps
