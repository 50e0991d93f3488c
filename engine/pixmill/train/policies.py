"""The steps of `Augment`'s RandAugment and TrivialAugmentWide, as tables."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from pixmill.base.arrays import Ints
from pixmill.train.augment import MAGNITUDES
from pixmill.train.steps import UNIT, Kind, nearest_steps, steps_of


@dataclass(frozen=True)
class PolicyStrength:
    """The strength of a policy's operations at its greatest magnitude."""

    shear: float
    pixels_across: float
    pixels_down: float
    degrees: float
    factor: float
    lost_bits: int


def rand_augment_steps(height: int, width: int) -> Ints:
    """Return the steps of torchvision's RandAugment, by magnitude, sign (plus, minus) and operation."""
    return _policy(PolicyStrength(0.3, 150 / 331 * width, 150 / 331 * height, 30, 0.9, 4), height, width)


def trivial_augment_steps(height: int, width: int) -> Ints:
    """Return the steps of torchvision's TrivialAugmentWide, indexed like those of `rand_augment_steps`."""
    return _policy(PolicyStrength(0.99, 32, 32, 135, 0.99, 6), height, width)


@lru_cache(32)
def _policy(reach: PolicyStrength, height: int, width: int) -> Ints:
    shares = np.arange(MAGNITUDES) / (MAGNITUDES - 1)
    signed = shares[:, None] * [1, -1]
    shear, factor = reach.shear * signed, UNIT * (1 + reach.factor * signed)
    cos, sin = np.cos(math.radians(reach.degrees) * signed), np.sin(math.radians(reach.degrees) * signed)
    x, y = width / 2, height / 2
    operations = [
        steps_of(Kind.NOTHING),
        nearest_steps(1, shear, 0, 0, 1, 0),
        nearest_steps(1, 0, 0, shear, 1, 0),
        nearest_steps(1, 0, -np.trunc(reach.pixels_across * signed), 0, 1, 0),
        nearest_steps(1, 0, 0, 0, 1, -np.trunc(reach.pixels_down * signed)),
        nearest_steps(cos, -sin, x - cos * x + sin * y, sin, cos, y - sin * x - cos * y),
        *(steps_of(kind, factor) for kind in (Kind.BRIGHTNESS, Kind.SATURATION, Kind.CONTRAST, Kind.SHARPNESS)),
        steps_of(Kind.POSTERIZE, 256 - 2 ** np.rint(reach.lost_bits * abs(signed))),
        steps_of(Kind.SOLARIZE, np.ceil(np.round(255 * (1 - abs(signed)), 6))),
        steps_of(Kind.STRETCH),
        steps_of(Kind.EQUALIZE),
    ]
    return np.stack(np.broadcast_arrays(*operations), axis=2)
