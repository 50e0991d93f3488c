"""The geometry of stretch, crop and letterbox: which part of an upright image lands where in a row."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pixmill.base.arrays import Floats, Ints
from pixmill.settings.recipe import Recipe, Size

PLACEHOLDER_SIDE = 8
"""Of the image that keeps a reject's place among packed rows."""

FILTER_RADII = {"bicubic": 2, "lanczos": 3}
"""How far these filters reach, in pixels at the same scale. The others reach one at most."""

Box = tuple[float, float, float, float]
"""Left, top, right and bottom."""


class Frame(NamedTuple):
    box: Box
    """The part of the image that is used."""
    rect: tuple[int, int, int, int]
    """The x, y, width and height that it fills in the row."""


@lru_cache(maxsize=4096)
def frame(image: Size, target: Size, fit: str) -> Frame:
    (width, height), (across, down) = image, target
    whole = (0.0, 0.0, float(width), float(height))
    if fit == "crop" and width * down != height * across:
        kept_width, kept_height = min(width, height * across / down), min(height, width * down / across)
        left, top = (width - kept_width) / 2, (height - kept_height) / 2
        return Frame((left, top, left + kept_width, top + kept_height), (0, 0, across, down))
    if fit == "letterbox":
        scale = min(across / width, down / height)
        inner_width, inner_height = max(1, round(width * scale)), max(1, round(height * scale))
        return Frame(whole, ((across - inner_width) // 2, (down - inner_height) // 2, inner_width, inner_height))
    return Frame(whole, (0, 0, across, down))


def stored_sizes(originals: Ints, size: Size, recipe: Recipe) -> Ints:
    """Return the (N, 2) width and height of the rows for upright originals of these sizes.

    Zeros mark a rejected image.
    """
    if not recipe.pack:
        return np.broadcast_to(np.array(size, np.int64), originals.shape)
    sizes = np.where(originals > 0, originals.astype(np.int64), PLACEHOLDER_SIDE)
    longer = sizes.max(axis=1, keepdims=True)
    kept = np.minimum(longer, recipe.max_side) if recipe.max_side else longer
    return np.asarray(np.maximum(1, (2 * sizes * kept + longer) // (2 * longer)))


def turned(size: Size, orientation: int) -> Size:
    """Return a size after (or before) an EXIF orientation is applied."""
    return (size[1], size[0]) if orientation > 4 else size


def inverse_orientation(orientation: int) -> int:
    """Return the EXIF orientation that undoes another."""
    return {6: 8, 8: 6}.get(orientation, orientation)


def box_areas(corners: Floats) -> Floats:
    return np.asarray((corners[:, 2:] - corners[:, :2]).prod(axis=1))


def covering_sizes(sizes: Ints, size: Size, fraction: float) -> Ints:
    """Return the sizes that `Resize` gives images so that they cover `size / fraction`."""
    across, down = (math.floor(side / fraction + 1e-6) for side in size)
    widths, heights = sizes.T.astype(np.int64)
    return np.column_stack([down * widths // heights, across * heights // widths]).clip((across, down))


def centre_boxes(sizes: Ints, size: Size, fraction: float) -> Floats:
    """Return the boxes that `Resize` to `size / fraction` and then `CenterCrop` keep, with the rounding of both."""
    resized = covering_sizes(sizes, size, fraction)
    corners = np.rint((resized - size) / 2)
    return np.asarray(np.hstack([corners, corners + size]) * np.tile(sizes, 2) / np.tile(resized, 2))
