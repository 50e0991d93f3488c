"""Random numbers and distributions. All are pure functions of a sample's "draw", which is its own 64-bit seed."""

from dataclasses import dataclass
from functools import cache
from typing import Protocol

import numpy as np

from pixmill.base.arrays import Floats, Hashes
from pixmill.base.hashing import draw, mix


def uniforms(draws: Hashes, purpose: str, count: int) -> Floats:
    """Return (count, len(draws)) numbers in [0, 1). Each purpose has its own, so no effect moves another's."""
    return (mix(_salts(purpose, count) ^ draws) >> np.uint64(11)).view(np.int64) * 2.0**-53


def normals(draws: Hashes, purpose: str, count: int) -> Floats:
    """Return (count, len(draws)) standard normal numbers."""
    shares = uniforms(draws, purpose, 2 * count)
    return np.asarray(np.sqrt(-2 * np.log1p(-shares[:count])) * np.cos(2 * np.pi * shares[count:]))


def branches(draws: Hashes, count: int) -> Hashes:
    """Return (count, len(draws)) new draws, which are independent of each other and of the given ones."""
    return mix(_salts("branch", count) ^ draws)


def between(bounds: tuple[float, float], shares: Floats) -> Floats:
    """Return the values that lie these shares of the way from one bound to the other."""
    return bounds[0] + shares * (bounds[1] - bounds[0])


@cache
def _salts(purpose: str, count: int) -> Hashes:
    return draw(np.arange(count), purpose)[:, None]


class Distribution(Protocol):
    def draw(self, draws: Hashes, purpose: str) -> Floats:
        """Return a value for each draw."""


@dataclass(frozen=True)
class Uniform:
    """Any value between two bounds."""

    least: float
    most: float

    def draw(self, draws: Hashes, purpose: str) -> Floats:
        if self.least == self.most:
            return np.full(len(draws), float(self.least))
        return between((self.least, self.most), uniforms(draws, purpose, 1)[0])


@dataclass(frozen=True)
class OneOf:
    """One of some values, all equally likely."""

    values: tuple[float, ...]

    def draw(self, draws: Hashes, purpose: str) -> Floats:
        return np.asarray(
            np.array(self.values, float)[(uniforms(draws, purpose, 1)[0] * len(self.values)).astype(np.int64)]
        )


def constant(value: float) -> Uniform:
    """Return the distribution that always gives `value`."""
    return Uniform(value, value)


ZERO, ONE = constant(0), constant(1)
