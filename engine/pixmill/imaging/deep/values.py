"""Arithmetic on deep pixels that respects their missing values. It needs numpy alone."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixmill.base.arrays import Floats, Mask, Pixels
from pixmill.base.deep import LARGEST, NODATA_MARKS, Deep
from pixmill.native import deep_kernel

VIEW_CAPTION = (
    "An 8-bit view of the first bands. Each image is stretched from its 1st to its 99th percentile, "
    "and missing values are magenta unless they were normalised."
)
_MAGENTA = (255, 0, 255)
_MOST_RANKED = 1 << 16


def find_missing(values: Pixels, deep: Deep) -> Mask | None:
    """Return which values are missing, or None if none is."""
    marks: list[float] = [] if deep.nodata is None else [deep.nodata]
    if values.dtype.kind == "f" and not (max(NODATA_MARKS) < values.min() and values.max() < LARGEST):
        found, marks = ~(abs(values) < LARGEST), [*marks, *NODATA_MARKS]
    elif marks:
        found = values == values.dtype.type(marks.pop())
    else:
        return None
    for mark in marks:
        found |= values == np.float32(mark)
    return np.asarray(found) if found.any() else None


def as_floats(values: Pixels, deep: Deep) -> Floats:
    """Return a float32 copy with NaN for each missing value."""
    copy, missing = np.array(values, np.float32), find_missing(values, deep)
    if missing is not None:
        copy[missing] = np.nan
    return copy


def rounded(values: NDArray[Any], dtype: Any) -> Pixels:
    """Return computed values as `dtype`. Integers are rounded, and kept within their type."""
    if np.dtype(dtype).kind != "f":
        values = np.rint(values).clip(0, np.iinfo(dtype).max)
    return values.astype(dtype, copy=False)


def normalise(values: Pixels, terms: Sequence[Floats], deep: Deep, out: Floats) -> None:
    """Write `values * scale + bias` for each channel of (..., C, H, W) values to `out`, and 0 for missing ones."""
    out[...] = values
    if (missing := find_missing(values, deep)) is not None:
        out[missing] = 0  # The largest floats would overflow.
    out *= terms[0][:, None, None]
    out += terms[1][:, None, None]
    if missing is not None:
        out[missing] = 0


def deep_sums(rows: Pixels, deep: Deep) -> Floats:
    """Return float64 (3, N, C): the sum and the sum of squares of the valid values, and the count of missing ones."""
    planes = np.ascontiguousarray(rows).reshape(-1, rows.shape[2] * rows.shape[3])
    totals = np.empty((len(planes), 3))
    if kernel := deep_kernel.load():
        kernel.plane_sums(planes, np.nan if deep.nodata is None else deep.nodata, totals)
    else:
        for plane, own in zip(planes, totals, strict=True):
            missing = find_missing(plane, deep)
            known = (plane if missing is None else plane[~missing]).astype(np.float64)
            own[:] = known.sum(), np.square(known).sum(), len(plane) - len(known)
    return totals.T.reshape(3, *rows.shape[:2])


def eight_bit_view(image: Floats) -> Pixels:
    """Return uint8 (3, H, W) for a (C, H, W) image with NaN for missing values, as `VIEW_CAPTION` describes it."""
    shown = image[: 3 if len(image) >= 3 else 1]
    missing = np.isnan(shown).any(axis=0)
    known = shown[:, ~missing]
    known = known[:, :: known.size // _MOST_RANKED + 1]
    low, high = np.percentile(known, (1, 99)) if known.size else (0, 0)
    if low == high and known.size:
        low, high = known.min(), known.max()
    levels = (shown - low) * (255 / float(high - low)) if high > low else np.full_like(shown, 128)
    view = np.array(np.broadcast_to(rounded(np.nan_to_num(levels), np.uint8), (3, *missing.shape)))
    view[:, missing] = np.array(_MAGENTA, np.uint8)[:, None]
    return view
