"""Fast lookups among millions of hashes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixmill.base.arrays import Ints, Mask
from pixmill.base.columns import TextColumn
from pixmill.base.hashing import hash_texts


def find_last(wanted: NDArray[Any], among: NDArray[Any]) -> Ints:
    """Return the last index in `among` of each of `wanted`, or -1."""
    if not len(among):
        return np.full(len(wanted), -1, np.int64)
    order = np.argsort(among, kind="stable")
    found: Ints = order[np.searchsorted(among[order], wanted, side="right") - 1]
    found[among[found] != wanted] = -1
    return found


def is_among(wanted: NDArray[Any], among: NDArray[Any]) -> Mask:
    """Return a mask of the items of `wanted` that occur in `among`.

    `np.isin` takes a second to look up a few hashes among a million, because it first finds the distinct ones.
    """
    if not len(among):
        return np.zeros(len(wanted), bool)
    ordered = np.sort(among)
    return np.asarray(ordered[np.searchsorted(ordered, wanted) % len(ordered)] == wanted)


def is_repeated(texts: TextColumn) -> Mask:
    """Return a mask of the texts that occur more than once."""
    hashes = hash_texts(texts)
    ordered = np.sort(hashes)
    return np.isin(hashes, ordered[1:][ordered[1:] == ordered[:-1]])
