"""Reads the values that a file stores, and converts them to a deep row's dtype and channels. Nothing is scaled."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from io import BytesIO
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageFile

from pixmill.base.arrays import Pixels
from pixmill.base.deep import DTYPES, NODATA_MARKS, can_hold
from pixmill.base.faults import Fault, Rejected
from pixmill.imaging import depth, uncommon
from pixmill.imaging.codecs import png
from pixmill.imaging.decode import Reserve, decode, fault_of, identify, our_settings
from pixmill.imaging.deep import tiffs
from pixmill.imaging.deep.resizing import Area
from pixmill.imaging.deep.values import rounded
from pixmill.imaging.metadata import read_orientation, strip_metadata, trusts_xmp
from pixmill.native import Kernels
from pixmill.settings.recipe import Recipe, Size

_PALETTE, _INKS, _ORIENTATION = 3, 5, 274
_LUMA = np.array([0.299, 0.587, 0.114])
_BYTES_A_VALUE = 20
"""The most that a value takes while it is decoded, converted and resized around missing ones."""


class Bands(NamedTuple):
    """An upright image with the bands and values that its file stores."""

    values: Pixels
    """(bands, H, W), of any type and strides."""
    colours: int
    """How many of the first bands are grey or RGB, where the recipe asks for those."""
    alpha: int | None = None
    nodata: float | None = None
    """The value that the file names as missing."""

    @property
    def size(self) -> Size:
        return self.values.shape[2], self.values.shape[1]

    @staticmethod
    def of(values: Pixels) -> "Bands":
        """Return the bands of a (C, H, W) image that is grey or RGB, and may have alpha."""
        return Bands(values, 3 if len(values) >= 3 else 1, len(values) - 1 if len(values) in (2, 4) else None)


def read_bands(
    data: bytes, recipe: Recipe, kernels: Kernels | None, reserve: Reserve, areas: Sequence[Area] | None = None
) -> Bands:
    """Decode a file, or raise `Rejected`. With `areas`, values that lie in none of them may be undefined."""

    def admit(pixels: int, values: int) -> None:
        if pixels > recipe.max_pixels:
            raise Rejected(Fault.TOO_MANY_PIXELS, pixels)
        reserve(_BYTES_A_VALUE * values)

    kind = identify(data)
    if kind == "TIFF" and (bands := _read_tiff(data, recipe, kernels, admit, areas)):
        return bands
    file = png.parse(data, recipe.exif) if kind == "PNG" else None
    if file and kernels and file.colour_type != png.PALETTE and file.bits >= 8:
        admit(file.size[0] * file.size[1], file.line_bytes * file.size[1] * 8 // file.bits)
        if (samples := png.samples(file, kernels)) is not None:
            return Bands.of(samples.transpose(2, 0, 1))
    if kind == "JPEG":
        samples, orientation = _read_jpeg(data, recipe, reserve, admit)
    else:
        samples, orientation = _read_with_pillow(data, kind, recipe, admit)
    values = samples.reshape(*samples.shape[:2], -1).transpose(2, 0, 1)
    return Bands.of(turned_values(values, orientation if recipe.exif else 1))


def _read_tiff(
    data: bytes, recipe: Recipe, kernels: Kernels | None, admit: uncommon.Admit, areas: Sequence[Area] | None
) -> Bands | None:
    """Return None for a palette image, whose stored values are no colours."""
    with uncommon.opened_tiff(data) as file:
        page, keeps_all = file.pages.first, recipe.kept_channels == "all"
        if page.photometric == _PALETTE:
            return None
        colours, alpha = (0, None) if keeps_all else uncommon.colour_bands(page)
        if page.photometric == _INKS and not keeps_all:
            raise Rejected(Fault.ODD_BANDS, colours)
        orientation = page.tags.valueof(_ORIENTATION, 1) if recipe.exif else 1
        stack = tiffs.stack_of(file) if keeps_all else None
        admit(page.imagewidth * page.imagelength, (page if stack is None else stack).size)
        if stack is None:
            values = tiffs.read_page(data, page, kernels, areas if orientation == 1 else None)
        else:
            uncommon.check_storage(page, len(data))
            values = tiffs.read_stack(stack)
        return Bands(turned_values(values, int(orientation)), colours, alpha, tiffs.stated_nodata(page))


def _read_jpeg(data: bytes, recipe: Recipe, reserve: Reserve, admit: uncommon.Admit) -> tuple[Pixels, int]:
    if not (wide := uncommon.jpeg_samples(data, admit)):
        return np.asarray(decode(data, replace(recipe, gray=False), reserve, False).image), 1
    holder = Image.new("L", (1, 1))
    holder.info["exif"] = strip_metadata(data, "JPEG")[1]
    return wide[0], read_orientation(holder)


def _read_with_pillow(data: bytes, kind: str, recipe: Recipe, admit: uncommon.Admit) -> tuple[Pixels, int]:
    """Return (H, W[, bands]) values, and the orientation that is still to be applied."""
    if kind in ("AVIF", "HEIF") and re.search(rb"(?s)pixi\0{4}.[\x09-\x10]", data[:4096]):
        raise Rejected(Fault.ODD_VARIANT)  # Pillow would give only eight of its bits.
    reopen = partial(Image.open, BytesIO(data), formats=[kind])
    with our_settings():
        try:
            image = reopen()
            admit(image.width * image.height, 4 * image.width * image.height)
            if data[:2] in (b"P2", b"P3", b"P5", b"P6"):
                return _netpbm_values(data, image), 1
            if depth.has_wide_colour(image):
                samples = depth.wide_colour_samples(reopen)
            elif image.mode in (*depth.WIDE_MODES, "1", "L", "LA", "RGB", "RGBA"):
                step = depth.grey_step(image)
                samples = np.asarray(image) // step if step else np.asarray(image)
            else:
                samples = np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB"))
            return samples, 1 if kind == "TIFF" else read_orientation(image, trusts_xmp(recipe))
        except (Rejected, MemoryError):
            raise
        except Exception as error:  # Decoders raise many kinds of error, and the bytes are in memory already.
            raise Rejected(fault_of(str(error).lower(), data)) from None


def _netpbm_values(data: bytes, image: ImageFile.ImageFile) -> Pixels:
    """Return the values of a PGM or PPM file, which Pillow would stretch from its stated maximum."""
    shape = image.height, image.width, len(image.getbands())
    count = shape[0] * shape[1] * shape[2]
    start, is_wide = image.tile[0].offset, image.mode == "I" or (depth.ppm_maximum(image) or 0) > 255
    if data[1] in b"23":
        return np.array(data[start:].split()[:count], np.int64).reshape(shape)
    return np.frombuffer(data, ">u2" if is_wide else "u1", count, start).reshape(shape)


def turned_values(values: Pixels, orientation: int) -> Pixels:
    """Return the upright view of (C, H, W) values that are stored in this EXIF orientation."""
    across, down = -1 if orientation in (2, 3, 6, 7) else 1, -1 if orientation in (3, 4, 7, 8) else 1
    return (values.swapaxes(1, 2) if orientation in (5, 6, 7, 8) else values)[:, ::down, ::across]


def row_values(bands: Bands, recipe: Recipe, area: Area = (slice(None), slice(None))) -> Pixels:
    """Return an area of an image in the recipe's dtype and channels. Raises `Rejected` if anything would be lost."""
    values = bands.values[:, area[0], area[1]]
    if recipe.kept_channels == "all":
        if len(values) != recipe.channels:
            raise Rejected(Fault.BAND_COUNT, len(values))
    else:
        if bands.alpha is not None and recipe.alpha != "ignore":
            opaque = np.iinfo(values.dtype).max if values.dtype.kind in "iu" else 1
            if (values[bands.alpha] != opaque).any():
                raise Rejected(Fault.TRANSPARENT)
        values = values[: bands.colours]
    values = _converted(values, recipe.dtype, bands.nodata)
    own = usable_nodata(bands, recipe) if recipe.nodata is None else None
    if own not in (None, recipe.stated_nodata) and (values == values.dtype.type(own)).any():
        raise Rejected(Fault.OTHER_NODATA)
    if len(values) > recipe.channels:
        return rounded(np.tensordot(_LUMA, values, 1)[None], recipe.dtype)
    return values if len(values) == recipe.channels else np.broadcast_to(values, (recipe.channels, *values.shape[1:]))


def usable_nodata(bands: Bands, recipe: Recipe) -> float | None:
    """Return the file's no-data value, unless rows cannot hold it or take it for missing anyway."""
    value = bands.nodata
    return value if value is not None and value not in NODATA_MARKS and can_hold(recipe.dtype, value) else None


def _converted(values: Pixels, dtype: str, nodata: float | None) -> Pixels:
    if np.can_cast(values.dtype, dtype):
        return values.astype(dtype, copy=False)
    for wider in [*DTYPES][[*DTYPES].index(dtype) :]:
        with np.errstate(invalid="ignore", over="ignore"):
            converted = values.astype(wider)
        if values.dtype.kind == converted.dtype.kind == "f":  # A double may be rounded, but must not overflow.
            is_kept = (np.isinf(converted) == np.isinf(values)) | (values == nodata)
        else:
            is_kept = converted == values
        if is_kept.all():
            if wider == dtype:
                return converted
            raise Rejected(Fault.NEEDS_UINT16 if wider == "uint16" else Fault.NEEDS_FLOAT32)
    raise Rejected(Fault.NO_DTYPE)
