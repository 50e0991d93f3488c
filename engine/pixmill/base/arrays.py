"""Type aliases for numpy arrays, named after what they hold."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
"""Encoded data or text."""
Pixels = NDArray[Any]
"""Pixel values, with channels before height and width. They are uint8 unless the dataset is deep; see `deep.py`."""
Mask = NDArray[np.bool_]
Ints = NDArray[np.integer[Any]]
"""Indexes, counts, labels and offsets, at any width."""
Hashes = NDArray[np.uint64]
"""Hashes, and the random numbers that are derived from them."""
Floats = NDArray[np.floating[Any]]
Records = NDArray[np.void]
"""Items of a structured dtype."""

Item = TypeVar("Item", bound=np.generic)
"""The dtype of a function that returns the same dtype that it is given, as `NDArray[Item]`."""
Index = slice | Ints | Mask
"""Anything that selects rows of an array."""
Take = Callable[[int], Bytes]
"""An allocator, which returns a writable buffer of the given number of bytes."""


def new_bytes(count: int) -> Bytes:
    return np.empty(count, np.uint8)


def read_only(values: NDArray[Item]) -> NDArray[Item]:
    values.flags.writeable = False
    return values
