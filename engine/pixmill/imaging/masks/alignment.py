"""Rotates and resizes a mask to match its image."""

import json
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from pixmill.base.arrays import Ints
from pixmill.base.faults import Fault, Rejected
from pixmill.imaging.boxes import orientation_of
from pixmill.imaging.geometry import Box, turned
from pixmill.imaging.masks import outlines
from pixmill.imaging.masks.files import Coding, read_mask
from pixmill.imaging.masks.legend import IGNORED, Legend, name_value
from pixmill.imaging.masks.samples import find_runs, resize, turn, turn_back
from pixmill.imaging.metadata import trusts_xmp
from pixmill.settings.recipe import Recipe, Size

BLANK = bytes.fromhex(
    "89504e470d0a1a0a0000000d49484452000000010000000108000000003a7e9b5500"
    "00000a49444154789c636000000002000148afa4710000000049454e44ae426082"
)
"""A PNG of one black pixel, which stands for a mask that is all background at any size."""


class MaskContent(NamedTuple):
    """One image's mask, as the source provides it."""

    data: bytes
    """An image file, or a drawing as `outlines.py` describes it."""
    is_drawing: bool
    legend: Legend
    resizes: bool = False
    """Whether a file may show its image at another scale."""


class MaskAlignment(IntEnum):
    """How a mask file without an EXIF orientation is aligned with an image that has one."""

    NONE = 0
    FITS_EITHER_WAY = 1
    LIES_UPRIGHT = 2
    LIES_AS_STORED = 3


class AlignedMask(NamedTuple):
    """A mask that is aligned with its decoded image."""

    samples: Ints
    coding: Coding | None
    """None where the samples are class ids."""
    remark: MaskAlignment


class Fitter:
    """Resizes aligned masks by nearest neighbour, and maps their values to the class ids of one legend."""

    def __init__(self, legend: Legend, ignore_id: int) -> None:
        self.legend, self._ignore_id = legend, ignore_id
        self._tables: dict[tuple[Coding | None, np.dtype[Any]], Ints] = {}

    def fill(self, laid: AlignedMask, box: Box, out: Ints) -> None:
        """Resize `box` of the mask into the (H, W) `out`."""
        if laid.samples.itemsize == 1:
            resize(laid.samples, box, out, self._table(laid.coding, out.dtype))
        else:
            ids, lengths = self.runs(laid, box, (out.shape[1], out.shape[0]))
            out[...] = np.repeat(ids.astype(out.dtype), lengths).reshape(out.shape)

    def runs(self, laid: AlignedMask, box: Box, size: Size) -> tuple[Ints, Ints]:
        """Return the ids and lengths of the runs of `box`, resized to `size`."""
        small = laid.samples
        if small.shape != size[::-1] or box != (0, 0, *size):
            resize(laid.samples, box, small := np.empty(size[::-1], small.dtype))
        samples, lengths = find_runs(small)
        if samples.itemsize == 1:
            return self._table(laid.coding, np.dtype(np.uint16))[samples], lengths
        return self._ids_of(laid.coding, samples), lengths

    def _ids_of(self, coding: Coding | None, samples: Ints) -> Ints:
        legend = self.legend
        ids = legend.ids_of(coding.values_of(samples, legend.by_index, legend.bit)) if coding else samples
        return np.where(ids == IGNORED, self._ignore_id, ids)

    def _table(self, coding: Coding | None, dtype: np.dtype[Any]) -> Ints:
        """Return the id of each of the 256 samples that a byte can hold."""
        if (table := self._tables.get((coding, dtype))) is None:
            table = self._tables[coding, dtype] = self._ids_of(coding, np.arange(256)).astype(dtype)
        return table


def lay(mask: MaskContent, image: object, size: Size, recipe: Recipe) -> AlignedMask:
    """Decode a mask and align it with its image.

    `image` is the picture's content, and `size` what it was decoded to. Raises `Rejected`.

    Where the mask's shape does not tell: outlines were drawn on the picture as labelling tools show it, and a file with
    no orientation of its own lies as the recipe says.
    """
    orientation = orientation_of(image, trusts_xmp(recipe))
    stored = turned(size, orientation) if recipe.exif else size
    upright, remark = turned(stored, orientation), MaskAlignment.NONE
    if mask.is_drawing:
        width, height, shapes = json.loads(mask.data)
        is_upright = orientation == 1 or orientation_of(image, False) != 1
        own = (width, height) if width and height else upright if is_upright else stored
    else:
        file = read_mask(mask.data, recipe.max_pixels)
        if mask.data == BLANK:
            return AlignedMask(np.zeros(size[::-1], file.samples.dtype), file.coding, remark)
        if mask.resizes:
            file = file._replace(samples=_rescaled(file.samples, stored, upright))
        own, is_upright = file.samples.shape[::-1], file.is_turned or recipe.has_upright_masks
        if orientation != 1 and not file.is_turned:
            if stored != upright:
                remark = MaskAlignment.LIES_UPRIGHT if own == upright else MaskAlignment.LIES_AS_STORED
            elif not np.array_equal(turn(file.samples, orientation), file.samples):
                remark = MaskAlignment.FITS_EITHER_WAY
    if own not in (stored, upright):
        raise Rejected(Fault.MASK_SHAPE, Fault.note_of(*own))
    is_upright = is_upright if stored == upright else own == upright
    plane = _drawn(shapes, own, mask.legend) if mask.is_drawing else file.samples
    if orientation != 1 and is_upright != recipe.exif:
        plane = (turn_back if is_upright else turn)(plane, orientation)
    return AlignedMask(plane, None if mask.is_drawing else file.coding, remark)


def _rescaled(samples: Ints, *sizes: Size) -> Ints:
    """Return a mask at the first of `sizes` that has its proportions, to within a pixel, or else as it is."""
    height, width = samples.shape
    for across, down in sizes:
        if (width, height) not in sizes and abs(width * down - height * across) <= max(width, height, across, down):
            resize(samples, (0, 0, width, height), scaled := np.empty((down, across), samples.dtype))
            return scaled
    return samples


def _drawn(shapes: list[object], size: Size, legend: Legend) -> Ints:
    """Rasterise shapes into a mask. Pixels that no shape covers get the legend's first value."""

    def id_of(name: str | None) -> int:
        return IGNORED if name is None else int(legend.ids_of(np.array([name_value(name)]))[0])

    return outlines.draw(shapes, size, id_of, legend.ids[0])
