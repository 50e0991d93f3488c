"""Chooses which images of a source are timed."""

import numpy as np

from pixmill.base.arrays import Ints
from pixmill.base.hashing import draw

_RUN = 8
_SWEEPS = 4


def choose(sizes: Ints, count: int, most_bytes: int | None = None, row_bytes: int = 0) -> Ints:
    """Return the indexes of `count` entries, or of fewer where they and their rows would pass `most_bytes`.

    A conversion reads neighbours, and single files from all over would make a disk look slower than it is. So this
    takes short runs of neighbours, in a few sweeps across the source: a sample that is cut short still spans it.
    """
    count = min(count, len(sizes))
    if most_bytes is not None:
        count = max(1, min(count, int(most_bytes / (sizes.mean() + row_bytes + 1))))
    run = max(1, min(_RUN, count // 16))
    starts = np.arange(0, len(sizes), run)
    starts = starts[shuffled(len(starts))[: count // run + 2]]
    chosen = (starts[:, None] + np.arange(run)).ravel()
    chosen = np.sort(chosen[chosen < len(sizes)][:count])
    sweep = np.unique(chosen // run, return_inverse=True)[1] % _SWEEPS
    return chosen[np.argsort(sweep, kind="stable")]


def shuffled(count: int) -> Ints:
    return np.argsort(draw(np.arange(count), "bench"))
