"""The TIFF and JPEG files that Pillow refuses or misreads. tifffile and imagecodecs decode them."""

import logging
import math
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from io import BytesIO
from typing import Any

import numpy as np
from PIL import Image, ImageOps, TiffImagePlugin

from pixmill.base.faults import Fault, Rejected
from pixmill.imaging.depth import to_eight_bits
from pixmill.imaging.metadata import jpeg_segments, strip_metadata
from pixmill.settings.recipe import Recipe

Admit = Callable[[int, int], None]
"""Is called with an image's pixel count and the bytes needed to decode it. It may wait, or raise `Rejected`."""

_WHITE_IS_ZERO, _GREY, _RGB, _PALETTE, _INKS, _YCBCR = 0, 1, 2, 3, 5, 6
_PREMULTIPLIED, _ALPHA = 1, 2
_ORIENTATION = 274
_PILLOWS_COMPRESSIONS = (1, 2, 3, 4, 5, 6, 7, 8, 32771, 32773, 32946, 34925, 50000)
_JPEG_COMPRESSIONS = (6, 7, 33007, 34892)
_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_DECODABLE_FRAMES = (0xC0, 0xC1, 0xC2, 0xC3, 0xC9, 0xCA)
_QUIET = logging.NullHandler()
"""Without a handler, tifffile's remarks on odd files would go to the terminal."""


def suits_pillow(data: bytes) -> bool:
    """Return whether Pillow decodes this kind of TIFF correctly. It opens many kinds that it then garbles."""
    try:
        image = TiffImagePlugin.TiffImageFile(BytesIO(data))
        tags = image.tag_v2
        bits, bands, colours = max(tags.get(258, (1,))), tags.get(277, 1), tags.get(262)
        is_unsigned, is_planar = set(tags.get(339, (1,))) == {1}, tags.get(284) == 2
        extras = tuple(tags.get(338, ()))
    except Exception:  # Pillow raises many kinds of error on what it does not know.
        return False
    if tags.get(259, 1) not in _PILLOWS_COMPRESSIONS or 32997 in tags:
        return False
    if is_planar and (bits != 8 or bands not in (3, 4) or extras not in ((), (_ALPHA,)) or colours != _RGB):
        return False
    if colours in (_WHITE_IS_ZERO, _GREY) and bands > 1 and extras != (_ALPHA,):
        return False
    if is_unsigned:
        return bits <= 16 and (bits <= 8 or _PREMULTIPLIED not in extras)
    return bits in (16, 32) and data.startswith(b"II")


def read_tiff(data: bytes, recipe: Recipe, admit: Admit) -> Image.Image:
    """Decode the first page to eight bits a sample, unrotated and with its orientation tag. Raises `Rejected`."""
    with opened_tiff(data) as file:
        page = file.pages.first
        colours, alpha = colour_bands(page)
        check_storage(page, len(data))
        admit(page.imagewidth * page.imagelength, 3 * page.nbytes + 17 * page.imagewidth * page.imagelength)
        planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
        samples = np.moveaxis(planes, 0, 2).reshape(page.imagelength, page.imagewidth, -1)
        image = _tiff_image(page, samples[..., :colours], None if alpha is None else samples[..., alpha], recipe)
        image.getexif()[_ORIENTATION] = page.tags.valueof(_ORIENTATION, 1)
        return image


def tiff_header(data: bytes) -> tuple[tuple[int, int], int]:
    """Return the first page's stored size and its orientation. Raises `Rejected`."""
    with opened_tiff(data) as file:
        page = file.pages.first
        orientation = page.tags.valueof(_ORIENTATION, 1)
        return (page.imagewidth, page.imagelength), int(orientation) if orientation in range(1, 9) else 1


@contextmanager
def opened_tiff(data: bytes) -> Iterator[Any]:
    """Yield a `tifffile.TiffFile`. Whatever goes wrong in the block raises `Rejected`."""
    import tifffile

    if data[2:4] in (b"*\0", b"\0*") and int.from_bytes(data[4:8], "little" if data[2] else "big") >= len(data):
        raise Rejected(Fault.TRUNCATED)  # Many programs write the directory last.
    logging.getLogger("tifffile").addHandler(_QUIET)
    try:
        with tifffile.TiffFile(BytesIO(data), is_ome=False, is_lsm=False, is_ndpi=False, is_scanimage=False) as file:
            yield file
    except (Rejected, MemoryError):
        raise
    except Exception as error:  # Decoders raise many kinds of error, and the bytes are in memory already.
        if "imagecodecs" in str(error) and not find_spec("imagecodecs"):
            raise Rejected(Fault.NEEDS_CODECS) from None
        raise Rejected(Fault.ODD_VARIANT if isinstance(error, NotImplementedError) else Fault.CORRUPT) from None


def colour_bands(page: Any) -> tuple[int, int | None]:
    """Return how many bands hold the colour, and which one is alpha."""
    is_jpeg = page.photometric == _YCBCR and page.compression in _JPEG_COMPRESSIONS and page.planarconfig == 1
    counts = {_WHITE_IS_ZERO: 1, _GREY: 1, _RGB: 3, _PALETTE: 1, _INKS: 4}
    if (colours := 3 if is_jpeg else counts.get(page.photometric)) is None:
        raise Rejected(Fault.ODD_COLOURS, int(page.photometric))
    first_extra = page.samplesperpixel - len(page.extrasamples)
    alpha = next(
        (band for band, kind in enumerate(page.extrasamples, first_extra) if kind in (_PREMULTIPLIED, _ALPHA)), None
    )
    bands = page.samplesperpixel - (alpha is not None)
    if page.photometric == _GREY and bands == 3 and alpha in (None, 3):
        return 3, alpha  # Scientific programs store colour this way.
    if bands < colours or (bands > colours and page.photometric != _RGB):
        raise Rejected(Fault.ODD_BANDS, bands)
    return colours, alpha


def check_storage(page: Any, size: int, has_decompressor: bool = False) -> None:
    """Raise `Rejected` unless a page lies whole in a file of `size` bytes, and can be decoded."""
    import tifffile

    if not page.imagewidth * page.imagelength or len(page.dataoffsets) < math.prod(page.chunked):
        raise Rejected(Fault.CORRUPT)
    if page.dtype is None or page.dtype.kind not in "buif" or not isinstance(page.bitspersample, int):
        raise Rejected(Fault.ODD_SAMPLES)
    if any(start + length > size for start, length in zip(page.dataoffsets, page.databytecounts, strict=True)):
        raise Rejected(Fault.TRUNCATED)
    if not has_decompressor and page.compression not in tifffile.TIFF.DECOMPRESSORS:
        raise Rejected(Fault.ODD_COMPRESSION if find_spec("imagecodecs") else Fault.NEEDS_CODECS, int(page.compression))


def _tiff_image(page: Any, colours: Any, alpha: Any, recipe: Recipe) -> Image.Image:
    own_depth = page.bitspersample if page.bitspersample not in (16, 32, 64) and page.dtype.kind != "f" else None
    stated = own_depth if page.dtype.kind != "i" else None
    if page.photometric == _PALETTE:
        image = to_eight_bits(page.colormap.T[colours[..., 0].astype(np.intp)], None, None)
    else:
        image = to_eight_bits(colours, stated or recipe, None, "CMYK" if page.photometric == _INKS else None)
    if page.photometric == _WHITE_IS_ZERO:
        image = ImageOps.invert(image)
    if alpha is None:
        return image
    bands = [*image.convert("RGB").split(), to_eight_bits(alpha, own_depth, None)]
    return Image.merge("RGBa" if _PREMULTIPLIED in page.extrasamples else "RGBA", bands).convert("RGBA")


def read_jpeg(data: bytes, admit: Admit) -> Image.Image | None:
    """Decode a JPEG whose depth is not eight bits.

    Return None for an ordinary one, which is broken if Pillow refuses it.
    """
    if not (found := jpeg_samples(data, admit)):
        return None
    image = to_eight_bits(*found, None)
    image.info["exif"] = strip_metadata(data, "JPEG")[1]
    return image


def jpeg_samples(data: bytes, admit: Admit) -> tuple[Any, int] | None:
    """Return the (H, W[, bands]) samples and the bit depth of a JPEG that is not 8-bit, or else None."""
    found = [(marker, data[at + 4 : end]) for marker, at, end in jpeg_segments(data) if marker in _FRAMES]
    if not found or len(found[0][1]) < 6:
        return None
    marker, (bits, height, width, bands) = found[0][0], struct.unpack_from(">BHHB", found[0][1])
    if len(found[0][1]) != 6 + 3 * bands or not (bits in (8, 12) or (marker & 3 == 3 and 2 <= bits <= 16)):
        return None
    if marker not in _DECODABLE_FRAMES or not height or bands == 2 or (bands > 3 and bits != 8):
        raise Rejected(Fault.ODD_VARIANT)
    if bits == 8:
        return None
    if not find_spec("imagecodecs"):
        raise Rejected(Fault.NEEDS_CODECS)
    import imagecodecs

    bare = strip_metadata(data, "JPEG")[0]
    if b"\xff\xd9" not in bare[bare.rfind(b"\xff\xda") :]:  # The decoder would fill in the rest with grey.
        raise Rejected(Fault.TRUNCATED)
    admit(width * height, 40 * width * height)
    try:
        return imagecodecs.jpeg8_decode(bare), bits
    except (RuntimeError, ValueError):
        raise Rejected(Fault.CORRUPT) from None
