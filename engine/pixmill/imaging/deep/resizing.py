"""Resizing deep pixels with Pillow's filters, in floats, so that missing values do not spread."""

import math

import numpy as np
from PIL import Image

from pixmill.base.arrays import Pixels
from pixmill.base.deep import Deep
from pixmill.imaging.deep.values import find_missing, rounded
from pixmill.imaging.geometry import FILTER_RADII, Box
from pixmill.native import deep_kernel

Area = tuple[slice, slice]
"""Some lines and some columns of an image."""

_LEAST_WEIGHT = 0.25
"""Where the known values have less of a filter's weight, their mean is unsteady, and the nearest value serves."""


def needed_area(box: Box, out: Pixels, filter: str, isolate: bool) -> Area:
    """Return the part of an image that resizing `box` into `out` reads. It may reach past the bottom and the right."""

    def span(start: float, stop: float, outputs: int) -> slice:
        reach = 0 if isolate else FILTER_RADII.get(filter, 1) * max(1, (stop - start) / outputs) + 1
        return slice(max(0, math.floor(start - reach)), math.ceil(stop + reach))

    return span(box[1], box[3], out.shape[1]), span(box[0], box[2], out.shape[2])


def resize_area(part: Pixels, area: Area, box: Box, out: Pixels, filter: str, deep: Deep, is_native: bool) -> None:
    """Fill the (C, h, w) `out` with `box` of an image, of which `part` is the `needed_area`.

    A box of whole pixels that has the size of `out` is copied exactly. Otherwise a value is missing where the nearest
    one of the image is, and each other value is a weighted mean of known ones.
    """
    x, y = area[1].start, area[0].start
    left, top, right, bottom = box = (box[0] - x, box[1] - y, box[2] - x, box[3] - y)
    if (bottom - top, right - left) == out.shape[1:] and left % 1 == top % 1 == 0:
        out[...] = part[:, int(top) : int(bottom), int(left) : int(right)]
    elif filter == "nearest" or (missing := find_missing(part, deep)) is None:
        _resize(part, box, out, filter, is_native)
    else:
        sums, weights, nearest = np.empty((3, *out.shape), np.float32)
        _resize(np.where(missing, 0, part).astype(np.float32, copy=False), box, sums, filter, is_native)
        _resize((~missing).astype(np.float32), box, weights, filter, is_native)
        _resize(part, box, nearest, "nearest", is_native)
        is_blended = weights > _LEAST_WEIGHT
        if (holes := find_missing(nearest, deep)) is not None:
            is_blended &= ~holes
        out[...] = rounded(np.divide(sums, weights, out=nearest, where=is_blended), out.dtype)


def _resize(image: Pixels, box: Box, out: Pixels, filter: str, is_native: bool) -> None:
    if is_native and filter != "nearest" and (kernel := deep_kernel.load()):
        channel_step, _, column_step = (step // image.itemsize for step in image.strides)
        is_in_order = column_step == 1 or (channel_step, column_step) == (1, len(image))
        if kernel.resize(image if is_in_order else np.ascontiguousarray(image), box, filter, out):
            return
    size, resampling = (out.shape[2], out.shape[1]), Image.Resampling[filter.upper()]
    for plane, own in zip(image, out, strict=True):
        resized = Image.fromarray(np.ascontiguousarray(plane, np.float32)).resize(size, resampling, box)
        own[...] = rounded(np.asarray(resized), out.dtype)
