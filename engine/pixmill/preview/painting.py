"""Choosing a colour for each class, and drawing a mask over its image."""

import colorsys
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from pixmill.base.arrays import Ints
from pixmill.base.display import printable
from pixmill.preview.fonts import Fonts

_MOST_NAMED = 8
_LINE = 13


def class_colour(label: int) -> tuple[int, ...]:
    return tuple(round(255 * level) for level in colorsys.hsv_to_rgb(label * 0.381966 % 1, 0.65, 1))


def paint_mask(picture: Image.Image, mask: Ints, classes: Sequence[str], fonts: Fonts) -> Image.Image:
    """Draw a mask over its image, and list the largest classes with their shares.

    Class 0 is dimmed, and ignored pixels are hatched.
    """
    ids = np.asarray(Image.fromarray(mask.astype(np.int32)).resize(picture.size, Image.Resampling.NEAREST))
    shown, places = np.unique(ids, return_inverse=True)
    colours = np.array([class_colour(label) if label else (0, 0, 0) for label in shown.tolist()], np.uint8)
    paint, is_ignored = colours[places.reshape(ids.shape)], ids >= len(classes)
    paint[is_ignored] = 255 * (np.indices(ids.shape).sum(axis=0)[is_ignored, None] % 6 < 3)
    painted = Image.blend(picture, Image.fromarray(paint), 0.5)
    pen, shares = ImageDraw.Draw(painted), np.bincount(mask[mask < len(classes)]) / mask.size
    for line, label in enumerate(
        np.argsort(-shares, kind="stable")[: min(_MOST_NAMED, np.count_nonzero(shares))].tolist()
    ):
        font, text = fonts.choose(f"{printable(classes[label])[:24]}: {shares[label]:.1%}")
        corner = 2, 1 + line * _LINE
        pen.rectangle(pen.textbbox(corner, text, font), class_colour(label) if label else "#cccccc")
        pen.text(corner, text, "#111111", font)
    return painted


def paint_instances(picture: Image.Image, instances: Ints) -> Image.Image:
    """Tint each object in a colour of its own, and leave the pixels that are 0 as they are."""
    numbers = np.asarray(Image.fromarray(instances.astype(np.int32)).resize(picture.size, Image.Resampling.NEAREST))
    colours = np.array([*map(class_colour, range(int(numbers.max()) + 1))], np.uint8)
    paint = np.where(numbers[..., None] > 0, colours[numbers], np.asarray(picture))
    return Image.blend(picture, Image.fromarray(paint), 0.5)
