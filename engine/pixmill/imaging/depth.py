"""Reading samples of more than eight bits, and bringing them to eight."""

import sys
from collections.abc import Callable
from functools import lru_cache
from typing import cast

import numpy as np
from PIL import Image, ImageFile

from pixmill.base.arrays import Floats, Ints, Pixels
from pixmill.base.columns import chunks
from pixmill.base.deep import LARGEST, NODATA_MARKS
from pixmill.base.faults import Fault, Rejected
from pixmill.imaging.evidence import Extremes, report
from pixmill.imaging.scales import SIXTEEN_BITS, fixed_scale, scale_for
from pixmill.settings.recipe import Recipe, Scale

WIDE_MODES = ("I", "F", "I;16", "I;16B", "I;16L", "I;16N")

_NATIVE_IS_BIG = sys.byteorder == "big"


def raw_mode(image: ImageFile.ImageFile) -> str:
    """Return Pillow's raw mode, which says how the file stores its samples.

    It is only known until the image is loaded.
    """
    arguments = image.tile[0].args if image.tile else None
    mode = arguments[0] if isinstance(arguments, tuple) and arguments else arguments
    return mode if isinstance(mode, str) else ""


def grey_step(image: ImageFile.ImageFile) -> int | None:
    """Return the factor by which Pillow stretches 2- or 4-bit grey to 0-255, or None for any other image."""
    return {"L;2": 85, "L;4": 17}.get(raw_mode(image))


def stated_depth(image: ImageFile.ImageFile) -> int | None:
    """Return the bit depth of Pillow's pixels, if the file declares one. Pillow stretches such a PGM to 16 bits."""
    return 16 if ppm_maximum(image) not in (None, 65535) else 12 if raw_mode(image) == "I;12" else None


def ppm_maximum(image: ImageFile.ImageFile) -> int | None:
    """Return the maximum that a PGM or PPM file states, unless Pillow reads its values as they are."""
    arguments = image.tile[0].args if image.format == "PPM" else None
    return arguments[-1] if isinstance(arguments, tuple) and image.tile[0].codec_name != "raw" else None


def has_wide_colour(image: ImageFile.ImageFile) -> bool:
    """Return whether this unloaded image has 16-bit colour, of which Pillow alone keeps only the high bytes."""
    if image.format == "PPM":
        return image.mode == "RGB" and ppm_maximum(image) == 65535 and image.tile[0].codec_name == "ppm"
    return image.mode in ("RGB", "RGBA") and raw_mode(image).endswith((";16B", ";16L", ";16N"))


def high_bytes_suffice(highest: Callable[[], int], recipe: Recipe) -> bool:
    """Return whether a 16-bit colour image is on the full scale, so that its low bytes do not matter.

    `highest` gives the greatest high byte of its colours.
    """
    if recipe.bit_depth or fixed_scale("integer", recipe) not in (None, SIXTEEN_BITS):
        return False
    high = highest() << 8
    if high < 1 << 14 and recipe.scales is not None and not fixed_scale("integer", recipe):
        return False
    report(Extremes("integer", 0.0, high + 255.0))
    return True


def narrow_png(samples: Ints, recipe: Recipe) -> Pixels:
    """Convert a PNG's uint16 (H, W, bands) samples to 8 bits, with the same result as decoding through Pillow."""
    colours = 3 if samples.shape[2] >= 3 else 1
    if samples.shape[2] > 1 and high_bytes_suffice(lambda: int(samples[..., :colours].max()) >> 8, recipe):
        return (samples >> 8).astype(np.uint8)
    return _narrow(samples, recipe, None)


def wide_colour_samples(reopen: Callable[[], ImageFile.ImageFile]) -> Ints:
    """Return the (H, W, bands) samples of a file for which `has_wide_colour` holds."""
    image = reopen()
    if image.format == "PPM" and image.fp:
        image.fp.seek(image.tile[0].offset)
        return np.frombuffer(image.fp.read(6 * image.width * image.height), ">u2").reshape(image.height, image.width, 3)
    bands, _, packing = raw_mode(image).partition(";")
    if bands == "LA":
        return np.ascontiguousarray(_load_as(image, "RGBA")).view(">u2")
    is_big = packing == "16B" or (packing == "16N" and _NATIVE_IS_BIG)
    low = _load_as(reopen(), f"{bands};16{'L' if is_big else 'B'}")
    samples: Ints = np.asarray(image).astype(np.uint16) << 8 | low
    return samples


def _load_as(image: ImageFile.ImageFile, mode: str) -> Pixels:
    image.tile = [
        tile._replace(args=(mode, *tile.args[1:]) if isinstance(tile.args, tuple) else mode) for tile in image.tile
    ]
    return np.asarray(image)


def to_eight_bits(
    samples: Ints | Floats, scale: Recipe | int | None, transparent: object, mode: str | None = None
) -> Image.Image:
    """Scale wide samples to an 8-bit image. It is L, LA, RGB or RGBA by the number of bands, unless `mode` is given.

    `scale` is the bit depth that the file states, or the recipe that decides, or None to go by the samples alone.
    `transparent` is a PNG's transparent colour key, or None.
    """
    samples = samples.reshape(*samples.shape[:2], -1)
    if mode:
        return Image.frombytes(mode, samples.shape[1::-1], _scale(samples, scale).tobytes())
    pixels = _narrow(samples, scale, transparent)
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def _narrow(samples: Ints | Floats, scale: Recipe | int | None, transparent: object) -> Pixels:
    colours = 3 if samples.shape[2] >= 3 else 1
    planes = [_scale(samples[..., :colours], scale)]
    if samples.shape[2] > colours:
        planes.append(_scale(samples[..., colours:], None))
    elif isinstance(transparent, int | tuple):
        planes.append((samples != transparent).any(axis=2, keepdims=True).astype(np.uint8) * 255)
    return np.concatenate(planes, axis=2)


def _scale(samples: Ints | Floats, scale: Recipe | int | None) -> Pixels:
    if isinstance(scale, Recipe):
        report(found := _measure(samples))
        black, white = scale_for(found, scale) or _own_scale(samples, scale.bit_depth)
    else:
        black, white = _own_scale(samples, scale)
    scaled = np.empty(samples.shape, np.uint8)
    for part in chunks(len(samples), 64):
        if samples.dtype == np.uint16:
            _table(black, white).take(cast(Ints, samples[part]), out=scaled[part], mode="clip")
        else:
            scaled[part] = _levels(samples[part], black, white)
    return scaled


def _levels(samples: Ints | Floats, black: float, white: float) -> Floats:
    values = np.nan_to_num(samples.astype(np.float64), nan=0, posinf=white, neginf=black)
    return np.asarray(np.rint((values.clip(black, white) - black) * (255 / (white - black))))


@lru_cache(maxsize=8)
def _table(black: float, white: float) -> Pixels:
    return _levels(np.arange(1 << 16), black, white).astype(np.uint8)


def _measure(samples: Ints | Floats) -> Extremes:
    """Return the extremes of the samples, without NaN, infinities and the usual marks of missing data."""
    low, high = float(samples.min(initial=0)), float(samples.max(initial=0))
    if low in NODATA_MARKS or not -LARGEST < low <= high < LARGEST:
        known = (samples > np.float64(-LARGEST)) & (samples < np.float64(LARGEST))
        if (low := float(samples.min(initial=0, where=known))) in NODATA_MARKS:
            known &= samples != low
        low, high = float(samples.min(initial=0, where=known)), float(samples.max(initial=0, where=known))
    return Extremes("float" if samples.dtype.kind == "f" else "integer", low, high)


def _own_scale(samples: Ints | Floats, bit_depth: int | None) -> Scale:
    """Return a scale from one image alone: for alpha, palettes, stated depths, and datasets with no recorded scale."""
    known = np.isfinite(samples) if samples.dtype.kind == "f" else True
    low, high = float(samples.min(initial=0, where=known)), float(samples.max(initial=0, where=known))
    if bit_depth is not None and not (low < 0 and samples.itemsize == 1):
        if high >= 1 << bit_depth:
            raise Rejected(Fault.TOO_DEEP, int(high).bit_length())
        return low, float((1 << bit_depth) - 1)
    if samples.dtype.kind == "u" and high >= 1 << 8 * samples.itemsize - 8:
        return low, float(np.iinfo(samples.dtype.name).max)
    if samples.dtype.kind == "f":
        # A little past 1 is a 0-1 image that overshoots, which the 0-255 scale would turn black.
        return low, 255.0 if 16 <= high <= 255 else max(1.0, high)
    return low, max(65535.0, high) if low == 0 else high
