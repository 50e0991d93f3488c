"""The units of a loader's work: one batch, a run of batches, and how they are spread over threads."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from pixmill.base.arrays import Ints

Spread = Callable[[Callable[[slice], None], Iterable[slice]], object]
"""Does some work for each part of a batch, on any threads, and returns once all is done."""


class Schedule(NamedTuple):
    threads: int
    """Each assembles a run of batches."""
    ahead: int
    """The runs in the making."""
    run_batches: int
    helpers: int = 0
    """The threads that `BatchRequest.spread` has."""


class BatchRequest(NamedTuple):
    """One batch to assemble."""

    indexes: Ints
    """Of each sample in the loader's dataset."""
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
