"""Turns one encoded image into its finished rows."""

import math
from collections.abc import Collection, Sequence

import numpy as np
from PIL import Image

from pixmill.base.arrays import Pixels
from pixmill.base.cutout import Cutout
from pixmill.imaging.boxes import follow_orientation
from pixmill.imaging.colour import channel_levels
from pixmill.imaging.decode import Reserve, our_settings
from pixmill.imaging.evidence import Evidence, collecting, report
from pixmill.imaging.geometry import frame
from pixmill.imaging.resizer import Resizer, Target
from pixmill.settings.recipe import Recipe, Size


class Renderer:
    """Fits each image to the sizes of a recipe. One thread uses it at a time."""

    def __init__(self, recipe: Recipe, decoders: Collection[str], reserve: Reserve = lambda _: None) -> None:
        self._recipe, self.resizer = recipe, Resizer(recipe, decoders, reserve)
        levels = [recipe.deep.blank] if recipe.deep else channel_levels(recipe.padding, recipe.channels)
        self._padding = np.array(levels, recipe.dtype).reshape(-1, 1, 1)
        self._whole: tuple[bytes, Image.Image | Pixels, list[Evidence]] | None = None

    def render(self, content: bytes | Pixels, rows: Sequence[Pixels]) -> Size:
        """Fill one (C, H, W) row for each size of the recipe, and return the image's upright size.

        `content` is an encoded image, or (C, H, W) pixels. Raises `Rejected`, which leaves nothing of use in the rows.
        """
        recipe = self._recipe
        if recipe.fit == "letterbox":
            for row in rows:
                row[...] = self._padding

        def plan(size: Size) -> list[Target]:
            return [(row, *frame(size, own, recipe.fit)) for own, row in zip(recipe.sizes, rows, strict=True)]

        if isinstance(content, Cutout):
            image = self.cut(content)
            if isinstance(image, Image.Image):
                self.resizer.from_image(image, plan(image.size), recipe.filter)
                return image.size
            content = image
        if isinstance(content, bytes):
            return self.resizer.from_file(content, plan, recipe.filter)
        size = content.shape[2], content.shape[1]
        if recipe.shapes == [content.shape]:
            rows[0][...] = content
        else:
            self.resizer.from_planes(content, plan(size), recipe.filter)
        return size

    def cut(self, cutout: Cutout) -> Image.Image | Pixels:
        """Return the pixels whose centres lie in the box, or the nearest one. The image is cached for its next box."""
        if self._whole is None or self._whole[0] != cutout:
            self._whole = None
            try:
                with collecting() as evidence:
                    data, resizer = bytes(cutout), self.resizer
                    self._whole = (
                        cutout,
                        resizer.planes(data)[0] if self._recipe.deep else resizer.image(data),
                        evidence,
                    )
            finally:
                report(*evidence)
        else:
            report(*self._whole[2])
        image = self._whole[1]
        width, height = image.size if isinstance(image, Image.Image) else image.shape[:0:-1]
        corners = follow_orientation(np.array([cutout.corners]), cutout.declared, cutout, self._recipe)
        left, top, right, bottom = (math.floor(edge + 0.5) for edge in corners[0] * (width, height, width, height))
        left, top = min(left, width - 1), min(top, height - 1)
        right, bottom = max(right, left + 1), max(bottom, top + 1)
        if not isinstance(image, Image.Image):
            return image[:, top:bottom, left:right]
        with our_settings():
            return image.crop((left, top, right, bottom))
