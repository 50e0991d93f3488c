"""The interface of a codec, and the scanlines that it returns."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from PIL import Image

from pixmill.base.arrays import Pixels
from pixmill.base.faults import Fault, Rejected
from pixmill.native import Kernels
from pixmill.settings.recipe import Recipe, Size

OWN_FILTERS = -1
MOST_SIDE = 1 << 20
"""The codecs leave an image with a longer side to Pillow."""
_BYTES_A_PIXEL = 4
"""The most that the kernel takes beside the lines themselves."""


class Lines(NamedTuple):
    """An upright image in memory, one line after another. Lines at the bottom may be absent."""

    data: bytes | memoryview
    size: Size
    layout: str
    """The 8-bit samples of a pixel: L, LA, RGB, RGBA, RGBX, BGR or BGRX. "planes" is an RGB array (3, H, W)."""
    start: int
    """Where the top line begins in `data`."""
    stride: int
    """The bytes from one line to the next. It is negative in an image that is stored bottom up."""
    filter_step: int = 0
    """The bytes of a pixel, if the lines are filtered as in PNG."""
    filter: int = OWN_FILTERS
    """PNG's number for the filter of all lines. By default, a byte before each line names its own."""
    index_bits: int = 0
    """1, 2, 4 or 8, if the lines hold indexes into `palette`."""
    palette: bytes = b""
    """256 pixels in `layout`."""

    @staticmethod
    def of_image(image: Image.Image) -> "Lines":
        """Return the lines of an image in mode L or RGB."""
        layout = "L" if image.mode == "L" else "RGBX"
        return Lines(image.tobytes("raw", layout), image.size, layout, 0, image.width * len(layout))

    @staticmethod
    def of_planes(planes: Pixels) -> "Lines":
        """Return the lines of a (1 or 3, H, W) array."""
        channels, height, width = planes.shape
        return Lines(np.ascontiguousarray(planes).data, (width, height), "L" if channels == 1 else "planes", 0, width)


class Context(NamedTuple):
    """The settings and services that a codec may need besides the file."""

    kernels: Kernels
    recipe: Recipe
    reserve: Callable[[int], None]

    def admit(self, size: Size, line_bytes: int) -> None:
        """Wait until there is memory for an image. Raises `Rejected` if it has too many pixels."""
        if (pixels := size[0] * size[1]) > self.recipe.max_pixels:
            raise Rejected(Fault.TOO_MANY_PIXELS, pixels)
        self.reserve(line_bytes + _BYTES_A_PIXEL * pixels)


Codec = Callable[[bytes, Context, int | None], Lines | None]
"""Takes a file, and how many of its lines are needed. None asks for all of them, and for every check of the file.

The result has Pillow's very pixels. A codec returns None for a file that is unusual, turned or damaged.
"""


def smallest_palette(entries: Pixels) -> tuple[str, bytes]:
    """Return the layout and the bytes of (256, 4) RGBA entries. Grey and opaque ones are cheaper to resize."""
    is_grey, is_opaque = (entries[:, :3] == entries[:, :1]).all(), (entries[:, 3] == 255).all()
    if is_grey:
        return ("L", entries[:, 0].tobytes()) if is_opaque else ("LA", entries[:, 2:].tobytes())
    return "RGBX" if is_opaque else "RGBA", entries.tobytes()
