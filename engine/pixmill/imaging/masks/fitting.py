"""How a mask follows its image: through the orientation, and through the fit."""

import json
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from PIL import Image

from pixmill.base.arrays import Ints
from pixmill.base.faults import Fault, Rejected
from pixmill.base.runs import find_runs
from pixmill.imaging.boxes import read_header
from pixmill.imaging.decode import turn, turn_back
from pixmill.imaging.geometry import Box, turned
from pixmill.imaging.masks import outlines
from pixmill.imaging.masks.files import open_mask, samples_of, values_of
from pixmill.imaging.masks.legend import IGNORED, Legend, name_value
from pixmill.imaging.metadata import trusts_xmp
from pixmill.settings.recipe import Recipe, Size


class MaskContent(NamedTuple):
    """What a source gives for one image's mask."""

    data: bytes
    """An image file, or a drawing as `outlines.py` describes it."""
    is_drawing: bool
    legend: Legend


class Remark(IntEnum):
    """How a mask file with no orientation of its own lies on an image that has one."""

    NONE = 0
    FITS_EITHER_WAY = 1
    LIES_UPRIGHT = 2
    LIES_AS_STORED = 3


class Laid(NamedTuple):
    """A mask that lies as its decoded image does."""

    image: Image.Image
    legend: Legend | None
    """None where the image holds ids."""
    remark: Remark

    def runs(self, size: Size, box: Box | None, ignore_id: int) -> tuple[Ints, Ints]:
        """The ids and lengths of the runs of `box`, resized to `size` by taking the nearest pixels."""
        small = self.image.resize(size, Image.Resampling.NEAREST, box)
        ids, lengths = find_runs(samples_of(small))
        if legend := self.legend:
            ids = legend.ids_of(values_of(self.image, ids, legend.by_index, legend.bit))
        return np.where(ids == IGNORED, ignore_id, ids), lengths


def lay(mask: MaskContent, image: object, size: Size, recipe: Recipe) -> Laid:
    """`image` is the picture's content, and `size` what it was decoded to. Raises `Rejected`.

    Where the mask's shape does not tell: outlines were drawn on the picture as labelling tools show it, and a file with
    no orientation of its own lies as the recipe says.
    """
    orientation = _orientation(image, trusts_xmp(recipe))
    stored = turned(size, orientation) if recipe.exif else size
    upright, remark = turned(stored, orientation), Remark.NONE
    if mask.is_drawing:
        width, height, shapes = json.loads(mask.data)
        is_upright = orientation == 1 or _orientation(image, False) != 1
        own = (width, height) if width and height else upright if is_upright else stored
    else:
        file = open_mask(mask.data, recipe.max_pixels)
        own, is_upright = file.image.size, file.is_turned or recipe.has_upright_masks
        if orientation != 1 and not file.is_turned:
            if stored != upright:
                remark = Remark.LIES_UPRIGHT if own == upright else Remark.LIES_AS_STORED
            elif turn(file.image, orientation).tobytes() != file.image.tobytes():
                remark = Remark.FITS_EITHER_WAY
    if own not in (stored, upright):
        raise Rejected(Fault.MASK_SHAPE, Fault.note_of(*own))
    is_upright = is_upright if stored == upright else own == upright
    plane = _drawn(shapes, own, mask.legend) if mask.is_drawing else file.image
    if is_upright != recipe.exif:
        plane = (turn_back if is_upright else turn)(plane, orientation)
    return Laid(plane, None if mask.is_drawing else mask.legend, remark)


def _orientation(image: object, xmp: bool) -> int:
    return (read_header(image, xmp) or (None, 1))[1]


def _drawn(shapes: list[object], size: Size, legend: Legend) -> Image.Image:
    """The legend's first value is what no shape covers."""

    def id_of(name: str | None) -> int:
        return IGNORED if name is None else int(legend.ids_of(np.array([name_value(name)]))[0])

    return outlines.draw(shapes, size, id_of, legend.ids[0])
