"""Reads the target picture that is paired with an image, and aligns it with that image without changing a value."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pixmill import native
from pixmill.base.arrays import Pixels
from pixmill.base.faults import Fault, Rejected
from pixmill.imaging.boxes import orientation_of
from pixmill.imaging.deep.reading import Bands, read_bands, row_values, turned_values
from pixmill.imaging.geometry import turned
from pixmill.imaging.masks.alignment import MaskAlignment
from pixmill.settings.recipe import Recipe, Size


class LaidPair(NamedTuple):
    planes: Pixels
    file: bytes | None
    """Its own file, if a pack decodes that to `planes`."""
    remark: MaskAlignment


def read_pair(data: bytes, recipe: Recipe) -> tuple[Bands, bool]:
    """Return a file's bands without an alpha band that is opaque throughout, and whether those are all of them."""
    every = Recipe(dtype="float32", kept_channels="all", exif=recipe.exif, max_pixels=recipe.max_pixels, scales=())
    bands = read_bands(data, every, native.load(), lambda _: None)
    values = bands.values
    if bands.alpha is None or values.dtype.kind != "u" or (values[-1] != np.iinfo(values.dtype).max).any():
        return bands, True
    return bands._replace(values=values[:-1], alpha=None), False


def lay_pair(data: bytes, image: object, size: Size, scale: int, recipe: Recipe, decoding: Recipe) -> LaidPair:
    """Decode the partner of an `image` of this upright `size`, in the dtype and channels of `decoding`.

    Beside a turned image, a picture with no orientation of its own is judged as a mask is. Raises `Rejected`.
    """
    try:
        bands, is_whole = read_pair(data, recipe)
    except Rejected:
        raise Rejected(Fault.BAD_PAIR) from None
    values, wanted, remark = bands.values, (size[0] * scale, size[1] * scale), MaskAlignment.NONE
    if recipe.exif and (orientation := orientation_of(image)) != 1 and orientation_of(data) == 1:
        is_upright, remark = recipe.has_upright_masks, MaskAlignment.FITS_EITHER_WAY
        if turned(size, orientation) != size:
            is_upright = bands.size == wanted
            remark = MaskAlignment.LIES_UPRIGHT if is_upright else MaskAlignment.LIES_AS_STORED
        if not is_upright:
            values, is_whole = turned_values(values, orientation), False
    if values.shape[:0:-1] != wanted:
        raise Rejected(Fault.PAIR_SHAPE, Fault.note_of(*bands.size))
    if (len(values), decoding.channels) == (1, 3):
        values, is_whole = np.repeat(values, 3, axis=0), is_whole and not decoding.deep
    try:
        exact = replace(decoding, kept_channels="all", bands=decoding.channels, gray=False, alpha="auto")
        planes = row_values(bands._replace(values=values), exact)
    except Rejected:
        raise Rejected(Fault.PAIR_FORM) from None
    is_plain = data.startswith(b"\xff\xd8") or (data.startswith(b"\x89PNG") and data[24] == 8)
    is_kept = is_whole and (decoding.deep or (is_plain and values.dtype == np.uint8))
    return LaidPair(planes, data if is_kept else None, remark)
