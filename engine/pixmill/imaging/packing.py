"""Prepares images for a packed dataset, which keeps each one's own file or re-encodes it. Each is validated in full."""

from collections.abc import Collection
from io import BytesIO
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from xxhash import xxh3_64_intdigest

from pixmill.base.arrays import Pixels
from pixmill.base.cutout import Cutout
from pixmill.base.deep import Deep
from pixmill.base.faults import Fault, Rejected
from pixmill.imaging.cropping import Survey, survey
from pixmill.imaging.decode import Reserve, our_settings
from pixmill.imaging.deep.tiffs import to_tiff
from pixmill.imaging.deep.values import deep_sums
from pixmill.imaging.geometry import frame, stored_sizes
from pixmill.imaging.metadata import read_orientation
from pixmill.imaging.profiles import foreign_profile
from pixmill.imaging.renderer import Renderer
from pixmill.imaging.resizer import Resizer, Target, to_image, whole
from pixmill.imaging.sums import channel_sums
from pixmill.settings.recipe import DEFAULT_QUALITY, Recipe, Size


class Packed(NamedTuple):
    data: bytes
    survey: Survey
    original: Size


class Packer:
    """Validates and, where needed, re-encodes images for a packed dataset. One thread uses it at a time."""

    def __init__(self, recipe: Recipe, decoders: Collection[str], reserve: Reserve = lambda _: None) -> None:
        self._recipe, self._reserve = recipe, reserve
        self._renderer = Renderer(recipe, decoders, reserve)

    def pack(self, content: bytes | Pixels) -> Packed:
        """Return an image as a pack stores it.

        Raw pixels become a PNG, or a TIFF if they are deep. Raises `Rejected`.
        """
        recipe = self._recipe
        if isinstance(content, Cutout):
            cut = self._renderer.cut(content)
            content = _encoded(cut, "PNG", compress_level=1) if isinstance(cut, Image.Image) else cut
        if not isinstance(content, bytes):
            content = lossless_file(content, recipe.deep)[1]
        found = measure(content, recipe, self._reserve)
        if not recipe.max_side or max(found.size) <= recipe.max_side:
            return Packed(content, found, found.size)
        ((width, height),) = stored_sizes(np.array([found.size]), recipe.sizes[0], recipe).tolist()
        row = np.empty((recipe.channels, height, width), recipe.dtype)
        self._renderer.resizer.from_file(content, lambda size: [whole(row, (0, 0, *size))], recipe.filter)
        if recipe.deep:
            data = lossless_file(row, recipe.deep)[1]
        else:
            data = _encoded(to_image(row), "JPEG", quality=recipe.quality or DEFAULT_QUALITY)
        return Packed(data, measure(data, recipe, self._reserve), found.size)


def measure(data: bytes, recipe: Recipe, reserve: Reserve = lambda _: None) -> Survey:
    """Decode a file in full, and return its size and statistics. Raises `Rejected`."""
    if found := survey(data, recipe):
        if (pixels := found.size[0] * found.size[1]) > recipe.max_pixels:
            raise Rejected(Fault.TOO_MANY_PIXELS, pixels)
        return found
    planes, size = Resizer(recipe, None, reserve).planes(data, reduce=True)
    if recipe.deep:
        planes = np.ascontiguousarray(planes)
        means, squares, missing = deep_sums(planes[None], recipe.deep)[:, 0] / planes[0].size
        return Survey(size, b"", means, squares, xxh3_64_intdigest(planes.data, size[0]), missing)
    means, squares = (sums[0] / planes[0].size for sums in channel_sums(planes[None]))
    return Survey(size, b"", means, squares, xxh3_64_intdigest(planes.data, size[0]))


def unpack(data: bytes, recipe: Recipe) -> Pixels:
    """Return the upright (C, H, W) pixels, as Pillow's full decode gives them."""
    planes = Resizer(recipe).planes(data)[0]
    return np.array(planes, order="C") if recipe.deep else planes  # Deep ones may be a view of `data`.


def thumbnail(data: bytes, recipe: Recipe, side: int) -> tuple[Pixels, Size]:
    """Return the upright (C, H, W) image, shrunk to fit a square of `side`, and its full size."""
    targets: list[Target] = []

    def plan(size: Size) -> list[Target]:
        width, height = size if max(size) <= side else frame(size, (side, side), "letterbox").rect[2:]
        targets[:] = [whole(np.empty((recipe.channels, height, width), recipe.dtype), (0, 0, *size))]
        return targets

    size = Resizer(recipe, ["native"]).from_file(data, plan, "bilinear")
    return targets[0][0], size


def plain_file(data: bytes, recipe: Recipe) -> tuple[str, bytes]:
    """Return an extension, and a file that any program reads as `unpack` does.

    It is `data` itself where that will do.
    """
    if (
        not recipe.deep
        and not (data.startswith(b"\x89PNG") and data[24] == 16)  # The recipe scales its samples.
        and not (recipe.srgb and foreign_profile(data))
        and data.startswith((b"\xff\xd8", b"\x89PNG"))
    ):
        try:
            with our_settings():
                image = Image.open(BytesIO(data), formats=["JPEG", "PNG"])
                is_opaque = image.mode in ("L", "L" if recipe.gray else "RGB") and "transparency" not in image.info
                if is_opaque and read_orientation(image) == 1:
                    return "png" if image.format == "PNG" else "jpg", data
        except Exception:  # Damaged metadata, which `unpack` gets past and other programs may not.
            pass
    return lossless_file(unpack(data, recipe), recipe.deep)


def lossless_file(pixels: Pixels, deep: Deep | None) -> tuple[str, bytes]:
    """Return an extension and a file of (C, H, W) pixels."""
    return ("tif", to_tiff(pixels, deep.nodata)) if deep and not deep.is_picture else ("png", to_png(pixels))


def to_png(pixels: Pixels) -> bytes:
    return _encoded(to_image(pixels), "PNG", compress_level=2)  # Photos hardly shrink further, and take far longer.


def _encoded(image: Image.Image, kind: str, **options: Any) -> bytes:
    image.info.clear()  # A turned image must not keep its orientation.
    image.save(buffer := BytesIO(), kind, **options)
    return buffer.getvalue()
