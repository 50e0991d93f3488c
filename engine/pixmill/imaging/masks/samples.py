"""Orients, resizes and counts the (H, W) pixel values of a mask, with the native kernel or else with numpy."""

from functools import lru_cache

import numpy as np
from PIL import Image

from pixmill.base import runs
from pixmill.base.arrays import Ints, Records
from pixmill.imaging.geometry import Box, inverse_orientation
from pixmill.native import mask_kernel

TALLY = np.dtype([("index", "<i4"), ("colour", "<i4"), ("pixels", "<u4"), ("solid", "<u4")])
"""One distinct value of a mask: the value as a palette index and as a colour, its number of pixels,
and how many of those lie inside solid patches rather than along blended edges."""


def turn(samples: Ints, orientation: int) -> Ints:
    """Return the upright view of samples that are stored in this EXIF orientation."""
    across, down = -1 if orientation in (2, 3, 6, 7) else 1, -1 if orientation in (3, 4, 7, 8) else 1
    return (samples.T if orientation > 4 else samples)[::down, ::across]


def turn_back(samples: Ints, orientation: int) -> Ints:
    return turn(samples, inverse_orientation(orientation))


def resize(samples: Ints, box: Box, out: Ints, table: Ints | None = None) -> None:
    """Fill `out` with the samples that Pillow's nearest-neighbour resize of `box` takes.

    uint8 samples may be looked up in a `table` of 256 items on the way. Otherwise `out` has the samples' dtype.
    """
    (height, width), (down, across), is_16_bit = samples.shape, out.shape, samples.itemsize == 2
    columns = _nearest(width, box[0], box[2], across, is_16_bit)
    lines = _nearest(height, box[1], box[3], down, is_16_bit)
    if kernel := mask_kernel.load():
        kernel.pick(samples, columns, lines, table, out)
    else:
        picked = samples[lines][:, columns]
        out[...] = picked if table is None else table[picked]


@lru_cache(maxsize=4096)
def _nearest(length: int, start: float, stop: float, count: int, is_16_bit: bool) -> Ints:
    """Return the places that Pillow picks along one axis, by having it resize a line of pixels that number themselves.

    Where a pixel's centre falls on a border, Pillow's rounding differs between 16-bit images and all others.
    """

    def resized(line: Ints) -> Ints:
        image = Image.fromarray(line[None]).resize((count, 1), Image.Resampling.NEAREST, (start, 0, stop, 1))
        return np.frombuffer(image.tobytes(), line.dtype).astype(np.int32)

    places = np.arange(length, dtype=np.int32)
    if not is_16_bit:
        return resized(places)
    return resized((places >> 16).astype("<u2")) << 16 | resized(places.astype("<u2"))


def find_runs(samples: Ints) -> tuple[Ints, Ints]:
    """Return the sample and the length of each run."""
    if not (kernel := mask_kernel.load()):
        return runs.find_runs(samples)
    found = np.frombuffer(kernel.find_runs(np.ascontiguousarray(samples), False)[0], np.int64)
    middle = len(found) // 2 + 1
    return found[2:middle].astype(samples.dtype), found[middle:]


def tally(samples: Ints) -> tuple[Ints, Records]:
    """Return the whole mask as runs, and a `TALLY` for each distinct sample, with the sample as its index and colour.

    The runs are int64: the width, the height, each run's sample, and each run's length.
    """
    if kernel := mask_kernel.load():
        found, tallies = kernel.find_runs(np.ascontiguousarray(samples), True)
        return np.frombuffer(found, np.int64), np.frombuffer(tallies, TALLY)
    (height, width), flat = samples.shape, samples.reshape(-1)
    values, lengths = runs.find_runs(flat)
    middles = np.cumsum(lengths) - (lengths + 1) // 2
    above, below = (flat.take(middles + step, mode="clip") for step in (-width, width))
    is_solid = (lengths >= 3) & (above == values) & (below == values)
    distinct, inverse = np.unique(values, return_inverse=True)
    tallies = np.empty(len(distinct), TALLY)
    tallies["index"] = tallies["colour"] = distinct
    tallies["pixels"], tallies["solid"] = np.bincount(inverse, lengths), np.bincount(inverse, lengths * is_solid)
    return np.concatenate([(width, height), values, lengths], dtype=np.int64), tallies
