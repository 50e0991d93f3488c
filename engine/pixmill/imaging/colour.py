"""Converts any of Pillow's modes to plain 8-bit grey or RGB."""

from collections.abc import Callable

import numpy as np
from PIL import Image, ImageFile, ImageOps

from pixmill.imaging import depth
from pixmill.imaging.alpha import remove_alpha
from pixmill.imaging.profiles import to_srgb
from pixmill.settings.recipe import Colour, Recipe

_PHOTOMETRIC, _WHITE_IS_ZERO = 262, 0


def flatten(flat: Image.Image, profile: bytes | None, recipe: Recipe, is_tiff: bool) -> Image.Image:
    """Convert to mode L or RGB and from `profile` to sRGB, and composite on the background.

    Grey stays L, which resizes faster.
    """
    if profile:
        flat = to_srgb(flat, profile)
    if flat.has_transparency_data:
        flat = remove_alpha(flat, is_tiff, recipe)
    elif flat.mode not in ("L", "RGB"):
        flat = flat.convert("L" if flat.mode == "1" else "RGB")
    return flat.convert("L") if recipe.gray and flat.mode != "L" else flat


def load_eight_bits(
    image: ImageFile.ImageFile, reopen: Callable[[], ImageFile.ImageFile], recipe: Recipe
) -> Image.Image:
    """Load an opened image with eight bits a sample."""
    transparent = image.info.get("transparency")
    if image.mode in depth.WIDE_MODES:
        scale = depth.stated_depth(image) or recipe
        grey = depth.to_eight_bits(np.asarray(image), scale, transparent)
        is_negative = image.format == "TIFF" and image.getexif().get(_PHOTOMETRIC) == _WHITE_IS_ZERO
        return ImageOps.invert(grey) if is_negative else grey
    if depth.has_wide_colour(image):
        if transparent is None and depth.high_bytes_suffice(lambda: int(np.asarray(image)[..., :3].max()), recipe):
            return image
        return depth.to_eight_bits(depth.wide_colour_samples(reopen), recipe, transparent)
    # Pillow stretches 2- and 4-bit grey to 0-255, but not the value that marks transparency.
    if isinstance(transparent, int) and (step := depth.grey_step(image)) and transparent * step <= 255:
        image.info["transparency"] = transparent * step
    image.load()
    return image


def channel_levels(colour: Colour, channels: int) -> list[int]:
    """Return a colour as one level for each channel. Grey uses Pillow's luma weights."""
    red, green, blue = colour
    return [red, green, blue] if channels == 3 else [(red * 19595 + green * 38470 + blue * 7471 + 0x8000) >> 16]
