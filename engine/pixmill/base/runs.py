"""Run-length encoding of masks in row-major order, which is how a packed dataset stores them."""

import struct

import numpy as np
from numpy.typing import DTypeLike

from pixmill.base.arrays import Bytes, Ints
from pixmill.base.columns import run_starts

HEAD = struct.Struct("<II")
"""The height and the width. Pairs of uint16 follow: a run's length, and its id."""
_LONGEST = 0xFFFF


def find_runs(plane: Ints) -> tuple[Ints, Ints]:
    """Return the value and the length of each run."""
    flat = plane.reshape(-1)
    starts = run_starts(flat)
    return flat[starts], np.diff(starts, append=len(flat))


def pack_runs(ids: Ints, lengths: Ints, height: int, width: int) -> bytes:
    if lengths.max() > _LONGEST:
        pieces = -(-lengths // _LONGEST)
        ids, rests, lengths = np.repeat(ids, pieces), (lengths - 1) % _LONGEST + 1, np.full(pieces.sum(), _LONGEST)
        lengths[np.cumsum(pieces) - 1] = rests
    pairs = np.empty((len(ids), 2), "<u2")
    pairs[:, 0], pairs[:, 1] = lengths, ids
    return HEAD.pack(height, width) + pairs.tobytes()


def pairs_of(row: Bytes) -> Ints:
    """Return a (runs, 2) view of an encoded mask's lengths and ids."""
    return row[HEAD.size :].view("<u2").reshape(-1, 2)


def unpack_runs(row: Bytes, dtype: DTypeLike) -> Ints:
    """Decode a mask to (H, W). Raises `ValueError` if it is damaged."""
    pairs = pairs_of(row)
    if not len(pairs):
        raise ValueError("there are no runs")
    height, width = HEAD.unpack_from(row.data)
    if pairs[:, 0].sum(dtype=np.int64) != height * width:
        raise ValueError("the runs do not fill the mask")
    return np.repeat(pairs[:, 1].astype(dtype), pairs[:, 0]).reshape(height, width)
