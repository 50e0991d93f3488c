"""The operations that change colours or blur, as Pillow and torchvision do."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from pixmill.base.arrays import Floats, Hashes, Ints
from pixmill.train.operations.draws import ZERO, Distribution
from pixmill.train.steps import FINE, MOST_BLUR_RADIUS, UNIT, Kind, blur_steps, steps_of

_BOX_PASSES = 3


@dataclass(frozen=True)
class Adjust:
    """One of `ADJUSTMENTS`, by a drawn amount."""

    name: str
    is_tensor: bool
    """Whether to act as torchvision does on a uint8 tensor, or else as Pillow does."""
    amount: Distribution = ZERO

    def draw(self, draws: Hashes, sizes: Ints) -> Ints:
        return ADJUSTMENTS[self.name](self.amount.draw(draws, "amount"), self.is_tensor)[:, None]


@dataclass(frozen=True)
class Blur:
    """A Gaussian blur that mirrors the image's edges."""

    sigma: Distribution
    most_radii: tuple[int, int] = (MOST_BLUR_RADIUS, MOST_BLUR_RADIUS)

    def draw(self, draws: Hashes, sizes: Ints) -> Ints:
        return blur_steps(self.sigma.draw(draws, "sigma"), self.most_radii)[:, None]


def _enhance(kind: Kind, factors: Floats, is_tensor: bool) -> Ints:
    return steps_of(kind, FINE * factors, is_tensor)


def _hue(turns: Floats, is_tensor: bool) -> Ints:
    return steps_of(Kind.HUE, 6 * UNIT * turns) if is_tensor else steps_of(Kind.HSV_HUE, np.trunc(255 * turns))


def _solarize(thresholds: Floats, _: bool) -> Ints:
    return steps_of(Kind.SOLARIZE * (thresholds <= 255), np.ceil(thresholds).clip(0, 255))


def _box_blur(sigmas: Floats, _: bool) -> Ints:
    """Return the box filters that together have this standard deviation, as in Pillow's `GaussianBlur`."""
    variance = sigmas**2 / _BOX_PASSES
    whole = np.floor((np.sqrt(12 * variance + 1) - 1) / 2)
    part = (2 * whole + 1) * (3 * variance - whole * (whole + 1)) / (6 * ((whole + 1) ** 2 - variance))
    inner = np.floor(2**24 / (2 * (whole + part) + 1))
    return steps_of(Kind.BOX_BLUR, whole, inner, (2**24 - (2 * whole + 1) * inner) // 2)


ADJUSTMENTS: dict[str, Callable[[Floats, bool], Ints]] = {
    "brightness": partial(_enhance, Kind.ENHANCE_BRIGHTNESS),
    "contrast": partial(_enhance, Kind.ENHANCE_CONTRAST),
    "saturation": partial(_enhance, Kind.ENHANCE_COLOUR),
    "sharpness": partial(_enhance, Kind.ENHANCE_SHARPNESS),
    "hue": _hue,
    "posterize": lambda bits, _: steps_of(Kind.POSTERIZE, 256 - 2 ** (8 - bits.clip(0, 8))),
    "solarize": _solarize,
    "solarize_add": lambda added, _: steps_of(Kind.SOLARIZE_ADD, added),
    "invert": lambda unused, _: steps_of(Kind.SOLARIZE, 0 * unused),
    "autocontrast": lambda unused, is_tensor: steps_of(Kind.STRETCH if is_tensor else Kind.AUTOCONTRAST, unused),
    "equalize": lambda unused, _: steps_of(Kind.EQUALIZE, unused),
    "box_blur": _box_blur,
}
"""For each name, the function from amounts to steps."""
