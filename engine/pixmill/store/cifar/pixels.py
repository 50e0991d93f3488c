"""Working out the image shape of a flat row, and whether its channels are planar or interleaved."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pixmill.base.arrays import Pixels
from pixmill.store.cifar.diagnosis import CifarError

SHAPE_FIX = "write its channels, height and width, as in 3 48 64, to image_shape.txt beside it"

_SAMPLE_BYTES = 4 << 20
_LEAST_EVIDENCE = 3000
_SMOOTHER = 0.7


@dataclass(frozen=True)
class RowForm:
    """The shape and the channel order of the image in a flat row."""

    shape: tuple[int, int, int]
    """(C, H, W), however the bytes are ordered."""
    interleaved: bool = False

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def view(self, rows: Pixels) -> Pixels:
        """Return flat rows as (N, C, H, W)."""
        channels, height, width = self.shape
        if self.interleaved:
            return rows.reshape(len(rows), height, width, channels).transpose(0, 3, 1, 2)
        return rows.reshape(len(rows), channels, height, width)


def parse_form(sides: Any) -> RowForm | None:
    """Parse (C, H, W), (H, W, C) or a grey (H, W). Return None for anything else."""
    if not isinstance(sides, list | tuple | np.ndarray) or getattr(sides, "ndim", 1) != 1 or len(sides) not in (2, 3):
        return None
    if not all(isinstance(side, int | np.integer) and 0 < side < 1 << 20 for side in sides):
        return None
    first, second, third = map(int, sides if len(sides) == 3 else (1, *sides))
    if first in (1, 3):
        return RowForm((first, second, third))
    return RowForm((third, first, second), third == 3) if third in (1, 3) else None


def square_form(length: int) -> RowForm:
    """Return the square RGB or grey form that has `length` values. No length fits both."""
    for channels in (3, 1):
        side = math.isqrt(length // channels)
        if length and channels * side * side == length:
            return RowForm((channels, side, side))
    raise CifarError(f"its rows of {length:,} values are not square RGB or grey images; {SHAPE_FIX}")


def looks_interleaved(batches: Sequence[Pixels]) -> bool:
    """Return whether (N, 3, H, W) images were clearly saved pixel by pixel, as a flattened HWC array is.

    Neighbours lie 1 and W bytes apart in a planar row, and 3 and 3W apart in an interleaved one, and neighbours
    are alike. If neither order is much smoother, as in noise, planar is assumed.
    """
    _, channels, height, width = batches[0].shape
    if channels != 3 or min(height, width) < 8:
        return False
    count = max(1, _SAMPLE_BYTES // (3 * height * width * len(batches)))
    sample = np.concatenate([batch[:: max(1, len(batch) // count)] for batch in batches])
    if sample.size < _LEAST_EVIDENCE:
        return False
    rows = sample.reshape(len(sample), -1).astype(np.int16)
    triples = rows.reshape(-1, 3)
    # Grey pictures change only from one triple to the next. So would planar ones that were enlarged three times.
    if width % 3 and (triples == triples[:, :1]).all() and np.count_nonzero(np.diff(rows)) > 32:
        return True
    one, three, line, lines = (np.abs(rows[:, lag:] - rows[:, :-lag]).mean() for lag in (1, 3, width, 3 * width))
    return bool(three + lines < _SMOOTHER * (one + line))
