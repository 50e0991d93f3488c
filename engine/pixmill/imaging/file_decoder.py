"""Decodes and crops unconverted image files, which nothing has validated or indexed before."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from io import BytesIO
from typing import NamedTuple

import numpy as np
from PIL import Image

from pixmill import native
from pixmill.base.arrays import Pixels
from pixmill.base.faults import Rejected
from pixmill.imaging.codecs.lines import Lines
from pixmill.imaging.cropping import View, offer_to_kernel
from pixmill.imaging.geometry import turned
from pixmill.imaging.metadata import trusts_xmp
from pixmill.imaging.profiles import foreign_profile
from pixmill.imaging.resizer import Resizer, Target, to_image
from pixmill.settings.recipe import Recipe, Size

Fallback = Callable[[bytes], Image.Image]
"""Decodes a file that the kernels leave, to mode L or RGB. It may raise any error."""

_END_OF_IMAGE, _START_OF_SCAN = b"\xff\xd9", b"\xff\xda"
_PNG_DEPTH = slice(24, 25)


def pillow_rgb(data: bytes) -> Image.Image:
    """Decode a file as torchvision's `pil_loader` does, under whatever settings the program has given Pillow."""
    return Image.open(BytesIO(data)).convert("RGB")


class Opened(NamedTuple):
    """An image whose size is known."""

    size: Size
    content: bytes | Pixels
    is_jpeg: bool = False
    """Whether the JPEG kernel may try it."""
    lines: Lines | None = None
    """All its pixels, where finding the size has decoded them."""


class FileDecoder:
    """Decodes as a conversion with `recipe` would. Any number of threads may use it at once."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe, self._resizer = recipe, Resizer(recipe)
        self._kernels = self._resizer.kernels
        self._minds_metadata = recipe.srgb or not trusts_xmp(recipe)

    def open(self, content: bytes | Pixels, most_kept: int) -> Opened:
        """Find an image's size. Pixels that this decodes are kept for its crops, if they fit in `most_kept` bytes."""
        if not isinstance(content, bytes):
            return Opened((content.shape[2], content.shape[1]), content, False, Lines.of_planes(content))
        if self._kernels and (header := self._kernels.probe(content)) and self._suits_kernel(content):
            width, height, orientation = header
            if width * height <= self.recipe.max_pixels:
                return Opened(turned((width, height), orientation if self.recipe.exif else 1), content, True)
        lines = self._read(content, 1) or Lines.of_image(self.pil_image(content))
        is_kept = abs(lines.stride) * lines.size[1] <= memoryview(lines.data).nbytes <= most_kept
        return Opened(lines.size, content, False, lines if is_kept else None)

    def pil_image(self, content: bytes | Pixels) -> Image.Image:
        """Return the whole image in mode L or RGB."""
        if isinstance(content, bytes):
            return self._resizer.image(content)
        return to_image(content).convert("L" if self.recipe.gray else "RGB")

    def crop_jpegs(self, images: Sequence[Opened], views: Sequence[View], isolate: bool, filter: str) -> list[int]:
        """Fill sample `i` of each view from `images[i]`, in one native call. Return those that are left for `crop`."""
        files = [image.content if image.is_jpeg and isinstance(image.content, bytes) else b"" for image in images]
        if not (self._kernels and any(files)):
            return list(range(len(images)))
        data, bounds = np.frombuffer(b"".join(files), np.uint8), np.zeros((len(files), 4), np.int64)
        bounds[:, 1] = np.cumsum([*map(len, files)])
        bounds[1:, 0] = bounds[:-1, 1]
        crop, exif = native.thread_decoder(self._kernels).crop_encoded, self.recipe.exif
        return offer_to_kernel(lambda some: crop(data, data, bounds, some, isolate, exif, 1 << 32, filter), views)

    def crop(self, image: Opened, targets: Sequence[Target], isolate: bool, filter: str) -> None:
        """Fill targets from one image, through its codec or else from `pil_image`."""
        lines = image.lines
        if lines is None and isinstance(image.content, bytes):
            lines = self._read(image.content, math.ceil(max(box[3] for _, box, _ in targets)) if isolate else None)
        if lines and self._resize(lines, targets, isolate, filter):
            return
        whole = self.pil_image(image.content)
        if self._kernels and self._resize(Lines.of_image(whole), targets, isolate, filter):
            return
        # The resizer would isolate a box under its own settings of Pillow, which other threads' fallbacks would see.
        for out, box, rect in targets:
            part = whole.crop(box) if isolate else whole
            self._resizer.from_image(part, [(out, (0, 0, *part.size) if isolate else box, rect)], filter)

    def _suits_kernel(self, jpeg: bytes) -> bool:
        """Return whether the kernel may decode this JPEG.

        It stops below a crop, so it would miss a truncation there. It also ignores colour profiles, and obeys XMP.
        """
        if not jpeg.endswith(_END_OF_IMAGE) and jpeg.rfind(_END_OF_IMAGE) < jpeg.rfind(_START_OF_SCAN):
            return False
        return not (self._minds_metadata and (foreign_profile(jpeg) or b"tiff:Orientation" in jpeg))

    def _read(self, data: bytes, rows: int | None) -> Lines | None:
        return self._resizer.read_lines(data, rows)

    def _resize(self, lines: Lines, targets: Sequence[Target], isolate: bool, filter: str) -> bool:
        """Return whether the targets are filled. An alpha that is zero throughout is for `pil_image` to judge."""
        if not self._kernels:
            return False
        alphas = native.thread_decoder(self._kernels).resize(lines, self.recipe.background, filter, targets, isolate)
        return alphas is not None and alphas[1] > 0


class PillowDecoder(FileDecoder):
    """Decodes as `Image.open(file).convert("RGB")` does: without EXIF rotation, and with alpha dropped.

    Whatever is irregular goes to `fallback`: 16-bit, CMYK, damaged and oversized files, and rarer formats.
    """

    def __init__(self, fallback: Fallback = pillow_rgb) -> None:
        most = min(max(int(Image.MAX_IMAGE_PIXELS or 1 << 32), 1), 1 << 32)
        super().__init__(Recipe(exif=False, alpha="ignore", max_pixels=most))
        self._fallback = fallback

    def pil_image(self, content: bytes | Pixels) -> Image.Image:
        return self._fallback(content) if isinstance(content, bytes) else super().pil_image(content)

    def _read(self, data: bytes, rows: int | None) -> Lines | None:
        if not (data.startswith(b"\x89PNG") and data[_PNG_DEPTH] == b"\x10"):  # The codec scales what Pillow clips.
            with suppress(Rejected):
                return super()._read(data, rows)
        return None
