"""Exact sums of each channel's samples, for the mean and the standard deviation."""

import numpy as np
from numpy.typing import NDArray

from pixmill.base.arrays import Pixels
from pixmill.base.columns import chunks

_BLOCK = 1 << 16
"""The squares of this many samples just fit in 32 bits."""


def channel_sums(rows: Pixels) -> tuple[NDArray[np.uint64], NDArray[np.uint64]]:
    """Return the (N, C) sums of the samples, and of their squares."""
    planes = rows.reshape(len(rows) * rows.shape[1], -1)
    try:
        from pixmill.native._sums import plane_sums
    except ImportError:
        sums, squares = _plane_sums_in_numpy(planes)
    else:
        sums, squares = np.frombuffer(plane_sums(np.ascontiguousarray(planes)), np.uint64).reshape(-1, 2).T.copy()
    return sums.reshape(rows.shape[:2]), squares.reshape(rows.shape[:2])


def _plane_sums_in_numpy(planes: Pixels) -> NDArray[np.uint64]:
    totals = np.zeros((2, len(planes)), np.uint64)
    for part in chunks(len(planes), max(1, _BLOCK // planes.shape[1])):
        for columns in chunks(planes.shape[1], _BLOCK):
            values = planes[part, columns].astype(np.uint32)
            totals[0, part] += values.sum(axis=1, dtype=np.uint32)
            totals[1, part] += np.einsum("ij,ij->i", values, values)
    return totals
