"""Turns one encoded image into its finished rows."""

from collections.abc import Collection, Sequence

import numpy as np
from PIL import Image

from pixmill.columns import Array
from pixmill.imaging import simd
from pixmill.imaging.colour import channel_levels
from pixmill.imaging.decode import Reserve, decode
from pixmill.imaging.geometry import frame
from pixmill.recipe import Recipe, Size


class Renderer:
    def __init__(self, recipe: Recipe, decoders: Collection[str], reserve: Reserve = lambda _: None) -> None:
        self._recipe = recipe
        self._reserve = reserve
        self._simd = simd.load() if "simd" in decoders else None
        self._filter = Image.Resampling[recipe.filter.upper()]
        # Box and nearest take whole source pixels, so a reduced image would give other pixels altogether.
        self._reduce = not recipe.exact and recipe.filter not in ("box", "nearest")
        self._padding = np.array(channel_levels(recipe.padding, recipe.channels), np.uint8).reshape(-1, 1, 1)

    def render(self, data: bytes, rows: Sequence[Array]) -> Size:
        """Fill one uint8 (C, H, W) row for each size of the recipe, and return the image's upright size.

        Raises `Rejected`, after which the rows hold nothing of use.
        """
        recipe = self._recipe
        if recipe.fit == "letterbox":
            for row in rows:
                row[...] = self._padding
        decoded = decode(data, recipe, self._reserve, self._reduce)
        image = simd.adopt(self._simd, decoded.image) if self._simd else decoded.image
        for size, row in zip(recipe.sizes, rows, strict=True):
            box, (x, y, width, height) = frame(decoded.size, size, recipe.fit)
            small = image.resize((width, height), self._filter, decoded.locate(box))
            planes = b"".join([small.tobytes("raw", band) for band in small.mode])
            row[:, y : y + height, x : x + width] = np.frombuffer(planes, np.uint8).reshape(-1, height, width)
        return decoded.size
