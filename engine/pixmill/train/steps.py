"""Steps: the records that say exactly what happens to one sample's pixels.

A step is twelve int64: its `Kind`, then that kind's numbers. A program is an (n, k, 12) array, which gives each of n
samples k steps in turn. Operations draw programs, the batch kernel runs them, and masks follow their geometry.
"""

from enum import IntEnum

import numpy as np
from numpy.typing import ArrayLike

from pixmill.base.arrays import Floats, Ints, Mask

RECORD = 12
FILL, MODE, WIDTH, HEIGHT = 7, 8, 10, 11
"""The places in a step of its fill (a byte for each channel), its mode, and the size that it gives the image."""
UNIT = 8192
"""A factor of 1 in the kinds from `BRIGHTNESS` to `SHARPNESS`."""
FINE = 1 << 40
"""A value of 1 where a step holds real numbers."""
WARP_CENTRE = (1 << 15) - 128
"""Turns a `WARP` offset into an `AFFINE` one. A warp leads to pixels' centres, and holds half a step of rounding."""
LUMA = np.array([77, 150, 29])
"""The weights of red, green and blue in grey, in 256ths."""
FILTERS = ("lanczos", "bicubic", "bilinear", "box", "nearest")
"""The modes of `RESIZE`."""
BORDERS = ("constant", "edge", "reflect", "symmetric")
"""The modes of `WINDOW`, by numpy's names."""
MOST_BLUR_RADIUS = 32


class Kind(IntEnum):
    """The opcode of a step, with the meaning of the numbers that follow it.

    The kinds up to `RESIZE` may set a new size.
    """

    NOTHING = 0
    AFFINE = 1
    """In 65536ths: the 2x3 matrix from an output pixel to a place in the pixel that it copies."""
    RESAMPLE = 2
    """The real 2x3 matrix from the output to the image, both measured from their corners. The mode is a `Sampling`."""
    WINDOW = 3
    """The x and y of a crop's corner. The crop may reach outside the image, which pads it."""
    RESIZE = 4
    WARP = 5
    """In 65536ths: the 2x3 matrix from an output pixel to its place in the image, which is sampled bilinearly."""
    SHIFT = 6
    """The x and y of a crop of the image's own size, then whether it is mirrored across and down. Black pads it."""
    COLOUR_MATRIX = 7
    """In 4096ths: a 3x3 matrix on the levels, then the weight of the image's mean grey."""
    BRIGHTNESS = 8
    CONTRAST = 9
    SATURATION = 10
    HUE = 11
    """A turn, for which `UNIT` is a sixth of the circle."""
    SHARPNESS = 12
    POSTERIZE = 13
    """A mask of the bits that are kept."""
    SOLARIZE = 14
    """The least level that is inverted."""
    STRETCH = 15
    """Stretches each channel to span all levels."""
    EQUALIZE = 16
    BLUR = 17
    """The radius across, the weight of the nearest neighbour where the centre's is 2**30, and the radius down."""
    FILL = 18
    """The left, top, right and bottom of a box that gets the fill."""
    ERASE = 19
    """A box, a seed, and each channel's real mean and then standard deviation. It acts last, on float output only."""
    GREY_LEVELS = 20
    """The number of channels to give, and whether to round as torchvision does on tensors, or else as Pillow does."""
    ENHANCE_BRIGHTNESS = 21
    """This and the next three take a real factor, and the same choice of rounding."""
    ENHANCE_CONTRAST = 22
    ENHANCE_COLOUR = 23
    ENHANCE_SHARPNESS = 24
    HSV_HUE = 25
    """What is added to Pillow's 8-bit hue."""
    AUTOCONTRAST = 26
    """`STRETCH` with Pillow's rounding."""
    SOLARIZE_ADD = 27
    """What is added to the levels below 128."""
    BOX_BLUR = 28
    """The radius of three box filters, then in units of 2**-24 the weight of a pixel inside and just outside it."""


class Sampling(IntEnum):
    """How `RESAMPLE` weighs the pixels around a place, and what it does at the image's edge."""

    PILLOW_BILINEAR = 0
    PILLOW_BICUBIC = 1
    TENSOR_BILINEAR = 2
    """Fades to black beyond the edge."""
    TENSOR_BILINEAR_FILLED = 3


def steps_of(
    kinds: ArrayLike, *values: ArrayLike, fill: int = 0, mode: ArrayLike = 0, size: ArrayLike | None = None
) -> Ints:
    """Return records in a new last axis, with the values rounded. `size` is (..., 2). The arguments broadcast."""
    sides = () if size is None else (np.asarray(size)[..., 0], np.asarray(size)[..., 1])
    records = np.zeros((*np.broadcast(kinds, *values, *sides, mode).shape, RECORD), np.int64)
    records[..., 0] = kinds
    for place, value in enumerate(map(np.asarray, values), 1):
        records[..., place] = np.rint(value) if value.dtype.kind == "f" else value
    if fill:
        records[..., FILL] = fill
    if np.ndim(mode) or mode:
        records[..., MODE] = mode
    if sides:
        records[..., WIDTH], records[..., HEIGHT] = sides
    return records


def no_steps(count: int, length: int = 0) -> Ints:
    """Return a program that does nothing to `count` samples."""
    return np.zeros((count, length, RECORD), np.int64)


def pack_fill(levels: ArrayLike) -> int:
    """Return the fill that gives the channels these levels."""
    return int.from_bytes(np.asarray(levels, np.uint8).tobytes(), "little")


def sets_size(steps: Ints) -> Mask:
    """Return whether each step gives the image a new size."""
    return np.asarray((steps[..., 0] <= Kind.RESIZE.value) & (steps[..., WIDTH] != 0))


def moving_steps(steps: Ints) -> Ints:
    """Return a copy of a program with only the steps that move pixels."""
    moves = (steps[..., 0] != Kind.NOTHING) & (steps[..., 0] <= Kind.SHIFT)
    return np.ascontiguousarray((steps * moves[..., None])[:, moves.any(axis=0)])


def sizes_after(steps: Ints, sizes: Ints) -> Ints:
    """Return the (n, 2) widths and heights that a program leaves, given those before it."""
    if not (sized := sets_size(steps)).any():
        return sizes
    last = steps.shape[1] - 1 - sized[:, ::-1].argmax(axis=1)
    return np.where(sized.any(axis=1, keepdims=True), steps[np.arange(len(steps)), last, WIDTH:], sizes)


def nearest_steps(*terms: Floats | int, fill: int = 0, size: Ints | None = None) -> Ints:
    """Return `AFFINE` steps from a 2x3 matrix in coordinates where the first pixel's centre is at (0.5, 0.5)."""
    xx, xy, x0, yx, yy, y0 = (65536 * term for term in terms)
    return steps_of(Kind.AFFINE, xx, xy, x0 + (xx + xy) / 2, yx, yy, y0 + (yx + yy) / 2, fill=fill, size=size)


def blur_steps(sigmas: Floats, most_radii: tuple[int, int] = (MOST_BLUR_RADIUS,) * 2) -> Ints:
    """Return Gaussian blurs that reach to three sigmas, or to `most_radii` across and down."""
    radii = np.rint(3 * sigmas)
    across, down = (np.minimum(radii, most) for most in most_radii)
    return steps_of(Kind.BLUR * (radii > 0), across, 2**30 * np.exp(-0.5 / sigmas**2), down)
