"""An image as a packed dataset keeps it: its own file, or one that is made for it. Each is checked in full."""

from collections.abc import Collection
from dataclasses import replace
from io import BytesIO
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from xxhash import xxh3_64_intdigest

from pixmill import native
from pixmill.base.arrays import Pixels
from pixmill.base.cutout import Cutout
from pixmill.base.faults import Fault, Rejected
from pixmill.imaging.cropping import Survey, survey
from pixmill.imaging.decode import Reserve, decode, our_settings
from pixmill.imaging.geometry import frame, stored_sizes, turned
from pixmill.imaging.metadata import read_orientation
from pixmill.imaging.profiles import foreign_profile
from pixmill.imaging.renderer import Renderer
from pixmill.settings.recipe import DEFAULT_QUALITY, Recipe, Size

_LEVELS = np.arange(256.0)


class Packed(NamedTuple):
    data: bytes
    survey: Survey
    original: Size


class Packer:
    """One thread uses it at a time."""

    def __init__(self, recipe: Recipe, decoders: Collection[str], reserve: Reserve = lambda _: None) -> None:
        self._recipe, self._decoders, self._reserve = recipe, decoders, reserve
        self._cutter = Renderer(recipe, (), reserve)

    def pack(self, content: bytes | Pixels) -> Packed:
        """What has no file of its own becomes a PNG. Raises `Rejected`."""
        recipe = self._recipe
        if isinstance(content, Cutout):
            content = _encoded(self._cutter.cut(content), "PNG", compress_level=1)
        elif not isinstance(content, bytes):
            content = to_png(content)
        found = measure(content, recipe, self._reserve)
        if not recipe.max_side or max(found.size) <= recipe.max_side:
            return Packed(content, found, found.size)
        ((width, height),) = stored_sizes(np.array([found.size]), recipe.sizes[0], recipe).tolist()
        row = np.empty((recipe.channels, height, width), np.uint8)
        fixed = replace(recipe, sizes=((width, height),), pack=False, max_side=None, quality=None)
        Renderer(fixed, self._decoders, self._reserve).render(content, [row])
        data = _encoded(_to_image(row), "JPEG", quality=recipe.quality or DEFAULT_QUALITY)
        return Packed(data, measure(data, recipe, self._reserve), found.size)


def measure(data: bytes, recipe: Recipe, reserve: Reserve = lambda _: None) -> Survey:
    """Raises `Rejected`."""
    if recipe.decoder in ("auto", "native") and not recipe.exact and (found := survey(data, recipe)):
        if (pixels := found.size[0] * found.size[1]) > recipe.max_pixels:
            raise Rejected(Fault.TOO_MANY_PIXELS, pixels)
        return found
    decoded = decode(data, recipe, reserve, reduce=True)
    counts = np.reshape(decoded.image.histogram(), (-1, 256)) * np.ones((recipe.channels, 1))
    shares = counts / counts.sum(axis=1, keepdims=True)
    pixels = decoded.image.convert("L" if recipe.gray else "RGB").tobytes()
    return Survey(decoded.size, b"", shares @ _LEVELS, shares @ _LEVELS**2, xxh3_64_intdigest(pixels, decoded.size[0]))


def unpack(data: bytes, recipe: Recipe) -> Pixels:
    """Upright (C, H, W), by Pillow's full decode."""
    image = decode(data, recipe, lambda _: None, reduce=False).image
    planes = np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)
    return np.array(np.broadcast_to(planes, (recipe.channels, *planes.shape[1:])), order="C")


def thumbnail(data: bytes, recipe: Recipe, side: int) -> tuple[Pixels, Size]:
    """Return the upright (C, H, W) image, shrunk to fit a square of `side`, and its full size."""
    kernels = native.load()
    if kernels and (header := kernels.probe(data)) and not recipe.srgb:
        orientation = header[2] if recipe.exif else 1
        size = turned(header[:2], orientation)
        width, height = frame(size, (side, side), "letterbox").rect[2:]
        small = np.empty((recipe.channels, height, width), np.uint8)
        target = small, (0, 0, *size), (0, 0, width, height)
        if max(size) > side and kernels.Decoder().decode(data, orientation, "bilinear", [target]):
            return small, size
    fixed = replace(recipe, pack=False, max_side=None, quality=None, sizes=((side, side),))
    image, size = decode(data, fixed, lambda _: None, reduce=True)
    image.thumbnail((side, side), Image.Resampling.BILINEAR)
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1), size


def plain_file(data: bytes, recipe: Recipe) -> tuple[str, bytes]:
    """An extension, and a file that any program reads as `unpack` does. It is `data` itself where that will do."""
    if (
        not (data.startswith(b"\x89PNG") and data[24] == 16)  # The recipe scales its samples.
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
    return "png", to_png(unpack(data, recipe))


def to_png(pixels: Pixels) -> bytes:
    return _encoded(_to_image(pixels), "PNG", compress_level=2)  # Photos hardly shrink further, and take far longer.


def _to_image(pixels: Pixels) -> Image.Image:
    return Image.merge("L" if len(pixels) == 1 else "RGB", [Image.fromarray(plane) for plane in pixels])


def _encoded(image: Image.Image, kind: str, **options: Any) -> bytes:
    image.info.clear()  # A turned image must not keep its orientation.
    image.save(buffer := BytesIO(), kind, **options)
    return buffer.getvalue()
