"""The units of a loader's work: one batch, a run of batches, and how they are spread over threads."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from pixmill.base.arrays import Ints

Spread = Callable[[Callable[[slice], None], Iterable[slice]], object]
"""Does some work for each part of a batch, on any threads, and returns once all is done."""


class Schedule(NamedTuple):
    """How many threads a loader uses, and how far ahead they work."""

    threads: int
    """The number of threads, each of which assembles a run of consecutive batches."""
    ahead: int
    """The number of runs that are prepared ahead."""
    run_batches: int
    helpers: int = 0
    """The number of extra threads over which `BatchRequest.spread` divides one batch."""


class BatchRequest(NamedTuple):
    """One batch to assemble."""

    indexes: Ints
    """Each sample's index in the loader's dataset."""
    plan: Any
    """What `_plan` returned for a run of batches."""
    part: slice
    """This batch's samples among those of `plan`."""
    epoch: int
    window: Ints
    """All the indexes that this rank serves from the same window, and so has in memory."""
    spread: Spread


class Run(NamedTuple):
    """Some consecutive batches."""

    position: int
    indexes: Ints
    window: Ints
    held: object
    """Keeps rows from a bucket in memory."""
