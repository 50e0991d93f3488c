"""Decodes a mask file without the colour conversions that an image gets."""

from functools import lru_cache
from io import BytesIO
from typing import NamedTuple

import numpy as np
from PIL import Image

from pixmill import native
from pixmill.base import formats
from pixmill.base.arrays import Ints, Records
from pixmill.base.faults import Fault, Rejected
from pixmill.imaging import depth
from pixmill.imaging.codecs import png
from pixmill.imaging.decode import has_codec, our_settings, turn
from pixmill.imaging.masks.legend import TRANSPARENT, colour_values
from pixmill.imaging.masks.samples import tally
from pixmill.imaging.metadata import read_orientation

_OPAQUE = np.uint32(0xFF000000)
_PALETTE_BYTES = 768


class Coding(NamedTuple):
    """What the samples of a mask file stand for."""

    mode: str
    """1 for bits, L for uint8 levels, P for a palette's indexes, I for wider numbers, or RGB for RGBA in a uint32."""
    palette: bytes = b""

    def values_of(self, samples: Ints, by_index: bool, bit: int) -> Ints:
        """Return the values by which a legend knows these samples."""
        if self.mode == "P" and not by_index:
            return _palette_values(self.palette)[samples]
        samples = samples.astype(np.int64)
        if self.mode == "RGB":
            colours = colour_values(samples & 255, samples >> 8 & 255, samples >> 16 & 255)
            return np.where(samples >> 24 & 255 < 128, TRANSPARENT, colours)
        return samples * bit if self.mode == "1" else samples


@lru_cache(maxsize=64)
def _palette_values(palette: bytes) -> Ints:
    return colour_values(*np.frombuffer(palette.ljust(_PALETTE_BYTES, b"\0"), np.uint8).reshape(-1, 3).T)


class MaskFile(NamedTuple):
    samples: Ints
    """(H, W): one number for each pixel, turned as the file's own orientation says."""
    coding: Coding
    is_turned: bool = False
    is_lossy: bool = False


def read_mask(data: bytes, max_pixels: int) -> MaskFile:
    """Decode a mask, by the PNG codec if it is an ordinary PNG and otherwise by Pillow. Raises `Rejected`."""
    if file := _by_codec(data, max_pixels):
        return file
    image, is_turned = open_mask(data, max_pixels)
    kind = formats.sniff(data)
    is_lossy = kind in ("JPEG", "AVIF", "HEIF") or (kind == "WEBP" and b"VP8L" not in data)
    if image.mode in ("RGB", "RGBA"):
        return MaskFile(np.asarray(image.convert("RGBA")).view("<u4")[..., 0], Coding("RGB"), is_turned, is_lossy)
    samples = np.asarray(image.convert("L")) >> 7 if image.mode == "1" else np.asarray(image)
    palette = bytes(image.getpalette() or ()) if image.mode == "P" else b""
    return MaskFile(samples, Coding(image.mode.partition(";")[0], palette), is_turned, is_lossy)


def _by_codec(data: bytes, max_pixels: int) -> MaskFile | None:
    if not (kernels := native.load()) or not (file := png.parse(data, True)) or not _is_ordinary(file):
        return None
    if file.size[0] * file.size[1] > max_pixels or (stored := _stored(file, kernels)) is None:
        return None
    if stored.shape[2] > 1:
        return MaskFile(_as_rgba(stored), Coding("RGB"))
    samples = stored[..., 0]
    if file.colour_type == png.PALETTE:
        return MaskFile(samples, Coding("P", file.palette))
    if file.bits in (2, 4):  # Pillow spreads these levels from 0 to 255.
        samples = samples * np.uint8(255 // ((1 << file.bits) - 1))
    return MaskFile(samples, Coding("1" if file.bits == 1 else "I" if file.bits == 16 else "L"))


def _stored(file: png.Png, kernels: native.Kernels) -> Ints | None:
    """Return what `png.samples` does. Single bits are read as whole bytes, since numpy unpacks them much faster."""
    if file.bits > 1:
        return png.samples(file, kernels)
    packed = png.samples(file._replace(size=(file.line_bytes, file.size[1]), bits=8), kernels)
    return None if packed is None else np.unpackbits(packed[..., 0].view(np.uint8), 1, file.size[0])[..., None]


def _is_ordinary(file: png.Png) -> bool:
    """Return whether the file's samples are all that a mask needs. Transparency counts only among colours."""
    if file.colour_type == png.PALETTE:
        count, rest = divmod(len(file.palette), 3)
        return not rest and 0 < count <= 256 and len(file.transparency or b"") <= count
    if file.colour_type == png.GREY:
        return file.transparency is None or len(file.transparency) == 2
    return file.bits == 8 and file.transparency is None


def _as_rgba(stored: Ints) -> Ints:
    """Return each of the (H, W, 2, 3 or 4) pixels as one uint32."""
    height, width, bands = stored.shape
    if bands != 3:
        return (stored.take([0, 0, 0, 1], axis=2) if bands == 2 else stored).view("<u4")[..., 0]
    # Four bytes are read at every third, and alpha covers the extra one. The last pixel has no byte after it.
    rgba = np.empty(height * width, "<u4")
    np.bitwise_or(np.ndarray(len(rgba) - 1, "<u4", stored.data, strides=(3,)), _OPAQUE, out=rgba[:-1])
    rgba[-1] = int.from_bytes(stored[-1, -1].tobytes() + b"\xff", "little")
    return rgba.reshape(height, width)


def open_mask(data: bytes, max_pixels: int) -> tuple[Image.Image, bool]:
    """Return Pillow's upright image in mode 1, L, P, I, I;16, RGB or RGBA, and whether it was turned.

    Raises `Rejected`.
    """
    kind = formats.sniff(data)
    if kind is None or not has_codec(kind):
        raise Rejected(Fault.BAD_MASK)
    with our_settings():
        try:
            opened = Image.open(BytesIO(data), formats=[kind])
            # Pillow would keep only the high bytes of 16-bit colour, in which ids are all 0.
            is_cut = opened.mode in ("RGB", "RGBA") and ";16" in depth.raw_mode(opened)
            if opened.width * opened.height > max_pixels or is_cut:
                raise ValueError
            orientation = read_orientation(opened, xmp=False)
            opened.load()
            image = _plain(opened)
        except MemoryError:
            raise
        except Exception:  # Decoders raise many kinds of error.
            raise Rejected(Fault.BAD_MASK) from None
    return image if kind == "TIFF" else turn(image, orientation), orientation != 1


def _plain(image: Image.Image) -> Image.Image:
    if image.mode in ("1", "L", "P", "I;16", "RGB", "RGBA"):
        return image
    if image.mode not in depth.WIDE_MODES:
        return image.convert("RGBA")
    numbers = np.asarray(image)
    if not 0 <= numbers.min() <= numbers.max() <= 0xFFFF or (numbers % 1).any():
        raise ValueError
    return Image.fromarray(numbers.astype(np.int32))


def take_census(file: MaskFile) -> tuple[Ints, Records]:
    """Return the mask as runs, which are equal where its values are, and the `TALLY` of each distinct sample."""
    (runs, tallies), coding = tally(file.samples), file.coding
    if coding.mode in ("P", "RGB"):
        tallies["colour"] = coding.values_of(tallies["index"], False, 1)
    if coding.mode == "RGB":
        samples = runs[2 : len(runs) // 2 + 1]
        samples[:] = tallies["colour"][np.searchsorted(tallies["index"].astype(np.uint32), samples)]
        tallies["index"] = tallies["colour"]
    return runs, tallies
