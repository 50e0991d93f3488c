"""What the format records of a row's pixels: a digest, and exact sums for the mean and std."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_128_digest

from pixmill.base.arrays import Hashes, Pixels
from pixmill.base.columns import chunks

PICTURE, CHECKSUM = 0, 1
"""The two words of a row's digest. Rows that show the same picture share the first, and the second proves the bytes.

Both are halves of one hash, except in a pack: there the first is a fingerprint that ignores how the file was saved.
"""

_BLOCK = 1 << 16
"""The squares of this many samples just fit in 32 bits."""


def digests(rows: Pixels | Iterable[bytes]) -> Hashes:
    """(N, 2) uint64."""
    return np.frombuffer(b"".join(map(xxh3_128_digest, rows)), "<u8").reshape(-1, 2)


def channel_sums(rows: Pixels) -> tuple[NDArray[np.uint64], NDArray[np.uint64]]:
    """The (N, C) sums of the samples, and of their squares."""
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
