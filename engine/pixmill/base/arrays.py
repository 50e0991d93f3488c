"""Names for arrays, by what their items are."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
"""Encoded data or text."""
Pixels = NDArray[Any]
"""Levels, with channels before height and width. They are uint8, unless the rows are deep; see `deep.py`."""
Mask = NDArray[np.bool_]
Ints = NDArray[np.integer[Any]]
"""Indexes, counts, labels and offsets, at any width."""
Hashes = NDArray[np.uint64]
"""Digests, and the random draws that are made from them."""
Floats = NDArray[np.floating[Any]]
Records = NDArray[np.void]
"""Items of a structured dtype."""

Item = TypeVar("Item", bound=np.generic)
"""For a function that gives back the dtype that it gets, as `NDArray[Item]`."""
Index = slice | Ints | Mask
"""What chooses some rows."""
Take = Callable[[int], Bytes]
"""Gives so many writable bytes."""


def new_bytes(count: int) -> Bytes:
    return np.empty(count, np.uint8)


def read_only(values: NDArray[Item]) -> NDArray[Item]:
    values.flags.writeable = False
    return values
