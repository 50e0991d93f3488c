"""Selecting parts of a dataset: some rows of a large array, read lazily, or a box of one image."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from pixmill.base.arrays import Floats, Ints, Pixels
from pixmill.base.errors import UsageError
from pixmill.settings.values import MAX_SIDE, Size, check_whole


def parse_index(index: ArrayLike | slice, count: int) -> Ints:
    """Convert indexes, a mask or a slice to a new int64 array of rows from 0 to `count`."""
    if isinstance(index, slice):
        return np.arange(*index.indices(count), dtype=np.int64)
    chosen = np.asarray(index)
    if chosen.ndim != 1 or (chosen.size and chosen.dtype.kind not in "biu"):
        raise UsageError(f"subset takes a list of indexes, a mask or a slice; got {chosen.dtype} {chosen.shape}")
    if chosen.dtype == bool:
        if len(chosen) != count:
            raise UsageError(f"subset takes a mask with a value for each of {count:,} rows; got {len(chosen):,}")
        return np.flatnonzero(chosen)
    if len(outside := chosen[(chosen < -count) | (chosen >= count)]):
        raise UsageError(f"subset got the index {outside[0]}, and the dataset has {count:,} rows")
    return chosen.astype(np.int64) % max(count, 1)


def parse_box(box: ArrayLike, size: Ints) -> Floats:
    """Convert (left, top, width, height) to corners, and check that they lie within an image of this size."""
    given = np.asarray(box)
    if given.shape != (4,) or given.dtype.kind not in "iuf" or (given % 1 != 0).any():
        raise UsageError(f"a crop's box is four whole numbers: left, top, width and height; got {box!r}")
    corners = np.array([*given[:2], *given[:2].astype(float) + given[2:]], np.float64)
    if (given < (0, 0, 1, 1)).any() or (corners[2:] > size).any():
        raise UsageError(f"the box {tuple(given.tolist())} is empty, or leaves the image of {size[0]}x{size[1]}")
    return corners


def parse_crop_size(size: int | Sequence[int]) -> Size:
    sides = np.ravel(size).tolist()
    if len(sides) not in (1, 2):
        raise UsageError(f"size takes a side, or a width and a height; got {size!r}")
    return check_whole("size", sides[0], 1, MAX_SIDE), check_whole("size", sides[-1], 1, MAX_SIDE)


class PickedRows:
    """A lazy view of `array[rows]`. Indexing it, or `np.asarray`, gives a real array."""

    def __init__(self, array: Pixels, rows: Ints) -> None:
        self._array, self._rows = array, rows
        self.shape = (len(rows), *array.shape[1:])
        self.dtype, self.ndim = array.dtype, array.ndim

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: Any) -> Any:
        first, *rest = index if isinstance(index, tuple) else (index,)
        if first is Ellipsis or first is None:
            return np.asarray(self)[index]
        if isinstance(first, slice):
            return np.asarray(self._array[self._rows[first]])[(slice(None), *rest)]
        return self._array[(self._rows[first], *rest)]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Pixels:
        if copy is False:
            raise ValueError("the rows of a subset cannot become one array without a copy")
        return np.asarray(self._array[self._rows], dtype)

    def __repr__(self) -> str:
        return f"<a view of {self.dtype} {self.shape}>"
