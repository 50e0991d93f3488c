"""Measures images: their content digests, their channel sums, and whether they are of one colour."""

import math

import numpy as np
from xxhash import xxh3_64_intdigest

from pixmill.base.arrays import Ints, Mask, Pixels, Records
from pixmill.base.columns import chunks
from pixmill.base.cutout import Cutout
from pixmill.imaging.colour import channel_levels
from pixmill.imaging.geometry import frame
from pixmill.settings.recipe import Recipe

_FLAT_VARIANCE = 0.25
_FLAT_SHARE = 1e-12
"""Floats have no fixed scale, so their variance is compared with their mean square."""


def content_digest(content: bytes | Pixels) -> int:
    if isinstance(content, Cutout):
        return xxh3_64_intdigest(content, xxh3_64_intdigest(np.array(content.corners, "<f8").data))
    return xxh3_64_intdigest(content if isinstance(content, bytes) else content.data)


def total_sums(outcomes: Records, chosen: Mask, size_number: int) -> Ints:
    """Return the (2, C) sums and sums of squares of the `chosen` outcomes, as Python integers, which cannot overflow.

    Deep pixels have (3, C) floats, which are added without loss so that their order plays no part.
    """
    if outcomes["sums"].dtype.kind == "f":
        columns = [outcomes[name][:, size_number].T for name in ("sums", "squares", "missing")]
        return np.array([[math.fsum(channel[chosen]) for channel in own] for own in columns], object)
    totals = np.zeros((2, outcomes["sums"].shape[2]), object)
    for part in chunks(len(chosen)):
        for total, name in zip(totals, ("sums", "squares"), strict=True):
            total += outcomes[name][part, size_number][chosen[part]].sum(axis=0).astype(object)
    return totals


def is_flat(outcomes: Records, recipe: Recipe) -> Mask:
    """Return which images have one colour, judged at the last size and without a letterbox's padding."""
    size = recipe.sizes[-1]
    area = np.full((len(outcomes), 1), float(size[0] * size[1]))
    sums, squares = (outcomes[name][:, -1].astype(np.float64) for name in ("sums", "squares"))
    deep = recipe.deep
    if recipe.fit == "letterbox" and not (deep and deep.nodata is not None):
        originals = zip(outcomes["width"].tolist(), outcomes["height"].tolist(), strict=True)
        rects = np.array([frame((width or 1, height or 1), size, recipe.fit).rect for width, height in originals])
        padded = area - rects[:, 2:3] * rects[:, 3:4]
        levels = np.array(0 if deep else channel_levels(recipe.padding, recipe.channels))
        area, sums, squares = area - padded, sums - padded * levels, squares - padded * levels**2
    if deep:
        area = (area - outcomes["missing"][:, -1]).clip(1e-9)
    variances = squares / area - (sums / area) ** 2
    is_even = variances <= _FLAT_SHARE * squares / area if recipe.dtype == "float32" else variances < _FLAT_VARIANCE
    flat: Mask = is_even.all(axis=1) & (outcomes["fault"] == 0)
    return flat
