"""Transparency: compositing it on the background, and recognising an alpha band that holds something else."""

from collections.abc import Iterable
from typing import cast

import numpy as np
from PIL import Image

from pixmill.base.arrays import Pixels
from pixmill.base.faults import Fault, Rejected
from pixmill.imaging.evidence import Alpha, report
from pixmill.settings.recipe import Colour, Recipe

_FAINTEST = 8
"""A shape that stays within this many levels of the background counts as invisible."""


def remove_alpha(image: Image.Image, is_tiff: bool, recipe: Recipe) -> Image.Image:
    """Return an RGB image, composited on the recipe's background unless its alpha is to be ignored.

    Raises `Rejected` if a shape vanishes in the background, as a white icon does on white.
    """
    layer = image if image.mode == "RGBA" else image.convert("RGBA")
    band = layer.getchannel("A")
    low, high = cast(tuple[int, int], band.getextrema())
    if low == 255:
        return layer.convert("RGB")
    report(found := _classify(band, low, high, is_tiff))
    if is_ignored(found, recipe):
        return layer.convert("RGB")
    flat = Image.new("RGB", layer.size, recipe.background)
    flat.paste(layer, mask=band)
    if recipe.judges_alpha and high - low > 4 * _FAINTEST and _is_blank(flat, recipe.background):
        raise Rejected(Fault.INVISIBLE)
    return flat


def accept_ordinary(low: int, high: int, result: Pixels, recipe: Recipe) -> bool:
    """Report the alpha of an image that the kernel has composited, or return False if `remove_alpha` must judge it.

    `result` is the resized (C, H, W) composite, in which a faint shape can have overshot.
    """
    if 0 < low < high < 255:
        return False
    if recipe.judges_alpha and high - low > 4 * _FAINTEST and all(np.ptp(plane) <= 4 * _FAINTEST for plane in result):
        return False
    report(Alpha.ORDINARY)
    return True


def is_ignored(found: Alpha, recipe: Recipe) -> bool:
    """Return whether the recipe keeps the colour bands of such an image as they are stored."""
    if not recipe.judges_alpha or found < Alpha.TIFF_ORDINARY:
        return recipe.alpha == "ignore"
    return recipe.tiff_alpha == "ignore" if recipe.tiff_alpha else found == Alpha.TIFF_VEILED


def _classify(band: Image.Image, low: int, high: int, is_tiff: bool) -> Alpha:
    if 0 < low < high < 255:
        return Alpha.TIFF_VEILED if is_tiff else Alpha.VEILED
    if not is_tiff:
        return Alpha.ORDINARY
    is_soft = low < high and 2 * sum(band.histogram()[1:255]) > band.width * band.height
    return Alpha.TIFF_SOFT if is_soft else Alpha.TIFF_ORDINARY


def _is_blank(flat: Image.Image, background: Colour) -> bool:
    def matches(colour: Iterable[int]) -> bool:
        return all(abs(level - wanted) <= _FAINTEST for level, wanted in zip(colour, background, strict=True))

    # One pixel is enough to clear most images.
    if not matches(cast(Colour, flat.getpixel((flat.width // 2, flat.height // 2)))):
        return False
    return all(map(matches, zip(*cast(Iterable[tuple[int, int]], flat.getextrema()), strict=True)))
