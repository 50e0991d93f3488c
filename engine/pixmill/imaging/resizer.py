"""The one path from an image to resized pixels, for conversions, packs, previews and loaders.

A file goes to the first of these that takes it: the JPEG kernel, the codec of its format, or Pillow. The kernel resizes
what a codec or Pillow gives. Where there is no kernel, Pillow-SIMD or Pillow does. Deep pixels keep their type and
bands all the way, so `deep/` reads and resizes them.
"""

import math
from collections.abc import Callable, Collection, Sequence

import numpy as np
from PIL import Image
from PIL import __version__ as pillow_version

from pixmill import native
from pixmill.base import formats
from pixmill.base.arrays import Pixels
from pixmill.base.deep import Deep
from pixmill.base.errors import UsageError
from pixmill.imaging import alpha, simd
from pixmill.imaging.boxes import orientation_of
from pixmill.imaging.codecs.lines import Context, Lines
from pixmill.imaging.codecs.registry import CODECS
from pixmill.imaging.decode import Reserve, decode, our_settings
from pixmill.imaging.deep.reading import Bands, read_bands, row_values
from pixmill.imaging.deep.resizing import needed_area, resize_area
from pixmill.imaging.geometry import FILTER_RADII, Box, turned
from pixmill.imaging.metadata import trusts_xmp
from pixmill.imaging.profiles import foreign_profile
from pixmill.settings.recipe import Recipe, Size

Target = tuple[Pixels, Box, tuple[int, int, int, int]]
"""A C-contiguous (C, H, W) array, the box of the upright image to show, and the x, y, width and height to fill."""
Plan = Callable[[Size], Sequence[Target]]
"""Gives the targets for an image of this upright size. It may be called more than once."""

_JPEG_BYTES_A_PIXEL = 8
"""The kernel's worst case: every coefficient of a progressive file, and its strips of pixels."""
_PILLOW_CHOOSES_ORDER = int(pillow_version.partition(".")[0]) >= 13


def whole(out: Pixels, box: Box) -> Target:
    """Return the target that fills all of `out` with `box`."""
    return out, box, (0, 0, out.shape[2], out.shape[1])


def to_image(planes: Pixels) -> Image.Image:
    """Return a copy of (1 or 3, H, W) pixels in mode L or RGB."""
    if planes.dtype != np.uint8 or len(planes) not in (1, 3):
        raise UsageError(f"a PIL image cannot hold {Deep(planes.dtype.name, len(planes))}; use arrays or tensors")
    bands = [Image.fromarray(plane) for plane in planes]
    return bands[0].copy() if len(bands) == 1 else Image.merge("RGB", bands)


def resize_deep(
    planes: Pixels, targets: Sequence[Target], filter: str, isolate: bool, deep: Deep, is_native: bool = True
) -> None:
    """Fill targets from deep (C, H, W) pixels."""
    for target in targets:
        box, out = target[1], _filled(target)
        lines, columns = area = needed_area(box, out, filter, isolate)
        resize_area(planes[:, lines, columns], area, box, out, filter, deep, is_native)


def _filled(target: Target) -> Pixels:
    """Return the part of a target's array that gets the image."""
    out, _, (x, y, width, height) = target
    return out[:, y : y + height, x : x + width]


class Resizer:
    """Decodes and resizes with the `decoders` that are named. Any number of threads may use it at once.

    Without `decoders`, it uses the kernel unless the recipe rules that out. Bad files raise `Rejected`.
    """

    def __init__(
        self, recipe: Recipe, decoders: Collection[str] | None = None, reserve: Reserve = lambda _: None
    ) -> None:
        if decoders is None:
            decoders = ["native"] if recipe.decoder in ("auto", "native") and not recipe.exact else []
        self.recipe, self.kernels = recipe, native.load() if "native" in decoders else None
        self._reserve, self._wants_simd = reserve, "simd" in decoders
        self._context = self.kernels and Context(self.kernels, recipe, reserve)
        self._deep = recipe.deep

    def from_file(self, data: bytes, plan: Plan, filter: str) -> Size:
        """Check a whole file, fill the targets that `plan` gives for it, and return its upright size."""
        if self._deep:
            planes, upright = self.planes(data)
            resize_deep(planes, plan(upright), filter, False, self._deep, bool(self.kernels))
            return upright
        if size := self._with_kernel(data, plan, filter):
            return size
        image = decode(data, self.recipe, self._reserve, False).image
        self.from_image(image, plan(image.size), filter)
        return image.size

    def crop_file(self, data: bytes, targets: Sequence[Target], isolate: bool, filter: str = "bilinear") -> None:
        """Fill targets from a file that has been checked before, and decode no further down than they need.

        With `isolate`, each box is cut out before it is resized, so that no pixel outside it counts.
        """
        if self._deep:
            outs = [_filled(target) for target in targets]
            areas = [needed_area(box, out, filter, isolate) for (_, box, _), out in zip(targets, outs, strict=True)]
            bands = read_bands(data, self.recipe, self.kernels, self._reserve, areas)
            for (_, box, _), out, area in zip(targets, outs, areas, strict=True):
                resize_area(
                    row_values(bands, self.recipe, area), area, box, out, filter, self._deep, bool(self.kernels)
                )
            return
        reach = 0 if isolate else FILTER_RADII.get(filter, 1)
        bottom = max(box[3] + reach * (1 + (box[3] - box[1]) / rect[3]) for _, box, rect in targets)
        lines = self.read_lines(data, math.ceil(bottom))
        if not (lines and self._resize(lines, targets, filter, isolate)):
            self.from_image(decode(data, self.recipe, self._reserve, False).image, targets, filter, isolate)

    def from_planes(self, planes: Pixels, targets: Sequence[Target], filter: str, isolate: bool = False) -> None:
        """Fill targets from (1 or 3, H, W) pixels."""
        if self._deep:
            resize_deep(
                row_values(Bands.of(planes), self.recipe), targets, filter, isolate, self._deep, bool(self.kernels)
            )
        elif not self._resize(Lines.of_planes(planes), targets, filter, isolate):
            self._with_pillow(to_image(planes), targets, filter, isolate)

    def from_image(self, image: Image.Image, targets: Sequence[Target], filter: str, isolate: bool = False) -> None:
        """Fill targets from an image in mode L or RGB."""
        if not (self.kernels and self._resize(Lines.of_image(image), targets, filter, isolate)):
            self._with_pillow(image, targets, filter, isolate)

    def planes(self, data: bytes, reduce: bool = False) -> tuple[Pixels, Size]:
        """Return Pillow's very pixels as (C, H, W), and the upright size. `reduce` is as in `decode`."""
        if self._deep:
            bands = read_bands(data, self.recipe, self.kernels, self._reserve)
            return row_values(bands, self.recipe), bands.size
        if (planes := self._planes_without_pillow(data)) is not None:
            return planes, (planes.shape[2], planes.shape[1])
        image, size = decode(data, self.recipe, self._reserve, reduce)
        planes = np.empty((self.recipe.channels, image.height, image.width), np.uint8)
        self.from_image(image, [whole(planes, (0, 0, *image.size))], "box")
        return planes, size

    def image(self, data: bytes) -> Image.Image:
        """Return the same pixels as an image in mode L or RGB, without metadata."""
        if self._deep:
            return to_image(self.planes(data)[0])
        if (planes := self._planes_without_pillow(data)) is not None:
            return to_image(planes)
        image = decode(data, self.recipe, self._reserve, False).image.convert("L" if self.recipe.gray else "RGB")
        image.info.clear()
        return image

    def _planes_without_pillow(self, data: bytes) -> Pixels | None:
        return self._planes_of_jpeg(data) if data.startswith(b"\xff\xd8") else self._planes_by_codec(data)

    def _planes_of_jpeg(self, data: bytes) -> Pixels | None:
        """Decode an unturned JPEG to RGB as an unscaled crop, for which the kernel gives libjpeg's very pixels."""
        recipe = self.recipe
        if not self.kernels or recipe.gray or not (header := self.kernels.probe(data)):
            return None
        width, height, orientation = header
        if orientation != 1 or not self._admit_jpeg(data, width * height):
            return None
        file, planes = np.frombuffer(data, np.uint8), np.empty((1, 3, height, width), np.uint8)
        views, bounds = ((np.array([[0, 0, width, height]], np.float32), planes),), np.array([[0, len(data), 0, 0]])
        decoder = native.thread_decoder(self.kernels)
        (done,) = decoder.crop_encoded(file, file, bounds, views, True, False, recipe.max_pixels, "bilinear")
        return planes[0] if done else None

    def _planes_by_codec(self, data: bytes) -> Pixels | None:
        if not (lines := self.read_lines(data, None)):
            return None
        planes = np.empty((self.recipe.channels, lines.size[1], lines.size[0]), np.uint8)
        return planes if self._resize_and_judge(lines, [whole(planes, (0, 0, *lines.size))], "box") else None

    def _with_kernel(self, data: bytes, plan: Plan, filter: str) -> Size | None:
        recipe = self.recipe
        if not self.kernels or filter == "nearest":
            return None
        if not (header := self.kernels.probe(data)):
            lines = self.read_lines(data, None)
            return lines.size if lines and self._resize_and_judge(lines, plan(lines.size), filter) else None
        width, height, orientation = header
        if not self._admit_jpeg(data, width * height):
            return None
        if orientation != 1 and not trusts_xmp(recipe):
            orientation = orientation_of(data, xmp=False)
        orientation = orientation if recipe.exif else 1
        size = turned((width, height), orientation)
        return size if native.thread_decoder(self.kernels).decode(data, orientation, filter, plan(size)) else None

    def _admit_jpeg(self, data: bytes, pixels: int) -> bool:
        """Return whether the kernel may decode a JPEG, given its size and profile. If so, wait for the memory."""
        if pixels > self.recipe.max_pixels or (self.recipe.srgb and foreign_profile(data)):
            return False
        self._reserve(_JPEG_BYTES_A_PIXEL * pixels + 2 * len(data))
        return True

    def read_lines(self, data: bytes, rows: int | None) -> Lines | None:
        """Decompress a file with its format's native codec, or return None if no codec can read it."""
        codec = CODECS.get(formats.sniff(data))
        if not (codec and self._context) or (self.recipe.srgb and foreign_profile(data)):
            return None
        lines = codec(data, self._context, rows)
        if lines and self.recipe.alpha == "ignore" and lines.layout in ("LA", "RGBA"):
            return lines._replace(layout="RGBX") if lines.layout == "RGBA" else None
        return lines

    def _resize(self, lines: Lines, targets: Sequence[Target], filter: str, isolate: bool) -> tuple[int, int] | None:
        """Return the least and the greatest alpha, or None if the kernel has not filled the targets."""
        if not self.kernels:
            return None
        return native.thread_decoder(self.kernels).resize(lines, self.recipe.background, filter, targets, isolate)

    def _resize_and_judge(self, lines: Lines, targets: Sequence[Target], filter: str) -> bool:
        """Return whether the targets are filled. Pillow must look at an image whose transparency is suspicious."""
        if not (alphas := self._resize(lines, targets, filter, False)):
            return False
        if alphas[0] == 255:
            return True
        return alpha.accept_ordinary(*alphas, _filled(targets[0]), self.recipe)

    def _with_pillow(self, image: Image.Image, targets: Sequence[Target], filter: str, isolate: bool) -> None:
        module, resampling = simd.load() if self._wants_simd else None, Image.Resampling[filter.upper()]
        image = image.convert("L") if len(targets[0][0]) == 1 and image.mode != "L" else image
        image = simd.adopt(module, image) if module else image
        for out, box, (x, y, width, height) in targets:
            source = image
            if isolate:
                with our_settings():
                    source = image.crop(box)
                box = 0, 0, *source.size
            if module and _starts_along_columns(source.size, (width, height)):
                source = source.resize((source.width, height), resampling, (0, box[1], source.width, box[3]))
                box = box[0], 0, box[2], height
            small = source.resize((width, height), resampling, box)
            planes = b"".join([small.tobytes("raw", band) for band in small.mode])
            out[:, y : y + height, x : x + width] = np.frombuffer(planes, np.uint8).reshape(-1, height, width)


def _starts_along_columns(size: Size, target: Size) -> bool:
    """Return whether stock Pillow does. Pillow-SIMD never does, and the order decides where overshoot is clipped."""
    return _PILLOW_CHOOSES_ORDER and size[1] - target[1] > max(2 * (size[0] - target[0]), 0)
