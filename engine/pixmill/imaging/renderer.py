"""Turns one encoded image into its finished rows."""

import math
from collections.abc import Collection, Sequence

import numpy as np
from PIL import Image
from PIL import __version__ as pillow_version

from pixmill import native
from pixmill.base.arrays import Pixels
from pixmill.base.cutout import Cutout
from pixmill.imaging import simd
from pixmill.imaging.boxes import follow_orientation
from pixmill.imaging.colour import channel_levels
from pixmill.imaging.decode import Reserve, decode, our_settings
from pixmill.imaging.evidence import Evidence, collecting, report
from pixmill.imaging.geometry import frame
from pixmill.imaging.native_route import NativeRoute
from pixmill.settings.recipe import Recipe, Size

_PILLOW_CHOOSES_ORDER = int(pillow_version.partition(".")[0]) >= 13


class Renderer:
    """Gives each image to the first of `decoders` that takes it. One thread uses it at a time."""

    def __init__(self, recipe: Recipe, decoders: Collection[str], reserve: Reserve = lambda _: None) -> None:
        self._recipe = recipe
        self._reserve = reserve
        kernels = native.load() if "native" in decoders else None
        self._native = NativeRoute(kernels, recipe, reserve) if kernels else None
        self._wants_simd = "simd" in decoders
        self._filter = Image.Resampling[recipe.filter.upper()]
        self._padding = np.array(channel_levels(recipe.padding, recipe.channels), np.uint8).reshape(-1, 1, 1)
        self._whole: tuple[bytes, Image.Image, list[Evidence]] | None = None

    def render(self, content: bytes | Pixels, rows: Sequence[Pixels]) -> Size:
        """Fill one uint8 (C, H, W) row for each size of the recipe, and return the image's upright size.

        `content` is an encoded image, or (C, H, W) pixels. Raises `Rejected`, which leaves nothing of use in the rows.
        """
        recipe = self._recipe
        if recipe.fit == "letterbox":
            for row in rows:
                row[...] = self._padding
        if isinstance(content, Cutout):
            return self._resize(self.cut(content), rows)
        if isinstance(content, bytes):
            if self._native and (size := self._native.render(content, rows)):
                return size
            return self._resize(decode(content, recipe, self._reserve, False).image, rows)
        if recipe.shapes == [content.shape]:
            rows[0][...] = content
            return recipe.sizes[0]
        image = Image.fromarray(content[0] if len(content) == 1 else content.transpose(1, 2, 0))
        return self._resize(image.convert("L") if recipe.gray else image, rows)

    def cut(self, cutout: Cutout) -> Image.Image:
        """The pixels whose centres lie in the box, or the nearest one. The image is kept for its next box."""
        if self._whole is None or self._whole[0] != cutout:
            self._whole = None
            try:
                with collecting() as evidence:
                    self._whole = cutout, decode(bytes(cutout), self._recipe, self._reserve, False).image, evidence
            finally:
                report(*evidence)
        else:
            report(*self._whole[2])
        image = self._whole[1]
        corners = follow_orientation(np.array([cutout.corners]), cutout.declared, cutout, self._recipe)
        left, top, right, bottom = (math.floor(edge + 0.5) for edge in corners[0] * (image.size * 2))
        left, top = min(left, image.width - 1), min(top, image.height - 1)
        with our_settings():
            return image.crop((left, top, max(right, left + 1), max(bottom, top + 1)))

    def _resize(self, whole: Image.Image, rows: Sequence[Pixels]) -> Size:
        module = simd.load() if self._wants_simd else None
        image = simd.adopt(module, whole) if module else whole
        for size, row in zip(self._recipe.sizes, rows, strict=True):
            box, (x, y, width, height) = frame(whole.size, size, self._recipe.fit)
            source = image
            if module and _starts_along_columns(image.size, (width, height)):
                source = image.resize((image.width, height), self._filter, (0, box[1], image.width, box[3]))
                box = (box[0], 0, box[2], height)
            small = source.resize((width, height), self._filter, box)
            planes = b"".join([small.tobytes("raw", band) for band in small.mode])
            row[:, y : y + height, x : x + width] = np.frombuffer(planes, np.uint8).reshape(-1, height, width)
        return whole.size


def _starts_along_columns(size: Size, target: Size) -> bool:
    """Whether stock Pillow does. Pillow-SIMD never does, and the order decides where overshoot is clipped."""
    return _PILLOW_CHOOSES_ORDER and size[1] - target[1] > max(2 * (size[0] - target[0]), 0)
