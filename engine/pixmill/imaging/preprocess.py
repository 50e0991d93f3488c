"""Preprocesses one new image for inference, exactly as a dataset's images were."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image

from pixmill.base.arrays import Pixels
from pixmill.base.display import printable
from pixmill.base.errors import ImageError, UsageError
from pixmill.base.faults import Rejected
from pixmill.imaging.build import Build, available
from pixmill.imaging.deep.tiffs import to_tiff
from pixmill.imaging.metadata import read_orientation
from pixmill.imaging.packing import Packed, Packer, unpack
from pixmill.imaging.renderer import Renderer
from pixmill.settings.recipe import Recipe, Size


class Preprocessor:
    """Applies a dataset's recipe to new images, and warns if the installed decoders differ from its own."""

    def __init__(self, recipe: Recipe, build: Build, size: Size) -> None:
        here = available()
        if changed := [version for name, version in build.items() if here.get(name) != version]:
            warnings.warn(
                f"the dataset was made with {' and '.join(changed)}, which this environment lacks; "
                "preprocessed pixels may differ slightly from stored ones",
                stacklevel=4,
            )
        self._recipe, self._renderer, self._packer = recipe, Renderer(recipe, build), Packer(recipe, build)
        self._shapes = recipe.shapes
        self._wanted = recipe.sizes.index(size)

    def __call__(self, image: object) -> Pixels:
        # All sizes are rendered, because the kernel takes an image for all of them or for none.
        rows = [np.empty(shape, self._recipe.dtype) for shape in self._shapes]
        with _naming(image):
            if self._recipe.pack:
                return unpack(self._packer.pack(_encoded(image, self._recipe)).data, self._recipe)
            self._renderer.render(_encoded(image, self._recipe), rows)
        return rows[self._wanted]

    def pack(self, image: object) -> Packed:
        with _naming(image):
            return self._packer.pack(_encoded(image, self._recipe))


@contextmanager
def _naming(image: object) -> Iterator[None]:
    name = printable(image) if isinstance(image, str | os.PathLike) else "the image"
    try:
        yield
    except Rejected as reject:
        raise ImageError(f"{name}: {reject}") from None
    except OSError as error:
        raise ImageError(f"{name}: cannot be read ({error.strerror or error})") from None


def _encoded(image: object, recipe: Recipe) -> bytes:
    if isinstance(image, str | os.PathLike):
        return Path(image).read_bytes()
    if isinstance(image, bytes | bytearray | memoryview):
        return bytes(image)
    if recipe.deep and isinstance(image, np.ndarray) and image.ndim in (2, 3) and image.dtype.kind in "uif":
        return to_tiff(np.atleast_3d(image).transpose(2, 0, 1), compress=False)
    if isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.shape[2:] in ((), (3,), (4,)):
        image = Image.fromarray(image)
    if not isinstance(image, Image.Image):
        raise UsageError("preprocess takes a path, a file's bytes, a PIL image or a uint8 (H, W[, 3 or 4]) array")
    # Lossless bytes take the same way as any file, so that no rule is written twice.
    buffer, exif = BytesIO(), Image.Exif()
    exif[0x0112] = read_orientation(image)
    if image.mode == "RGBA" and recipe.tiff_alpha == "ignore" and image.format in (None, "TIFF"):
        image = image.convert("RGB")
    if image.mode in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16"):
        image.save(buffer, "PNG", compress_level=0, exif=exif)
    else:
        (image if image.mode in ("I", "F", "CMYK") else image.convert("RGB")).save(buffer, "TIFF", exif=exif)
    return buffer.getvalue()
