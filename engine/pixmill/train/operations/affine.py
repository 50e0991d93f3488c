"""The operation that rotates, translates, zooms and shears."""

from dataclasses import dataclass

import numpy as np

from pixmill.base.arrays import Floats, Hashes, Ints, Mask
from pixmill.train.operations.draws import ONE, ZERO, Distribution, OneOf
from pixmill.train.steps import FINE, Kind, Sampling, nearest_steps, steps_of


@dataclass(frozen=True)
class Sampler:
    """How a moved image is sampled, and what lies outside it."""

    samplings: tuple[Sampling, ...] = ()
    """Each sample gets one of these. With none, the nearest pixel is copied."""
    fill: int = 0


@dataclass(frozen=True)
class Slope:
    """The tangent of an angle that is drawn in degrees."""

    degrees: Distribution

    def draw(self, draws: Hashes, purpose: str) -> Floats:
        return np.tan(np.radians(self.degrees.draw(draws, purpose)))


@dataclass(frozen=True)
class Affine:
    """A shear, then a zoom and a clockwise rotation, all about `centre`, and then a translation."""

    sampler: Sampler
    degrees: Distribution = ZERO
    zoom: Distribution = ONE
    shear_x: Distribution = ZERO
    """A slope, like `shear_y`."""
    shear_y: Distribution = ZERO
    shift_x: Distribution = ZERO
    shift_y: Distribution = ZERO
    shift_is_share: bool = False
    """Whether the shifts are shares of the width and the height, or else pixels."""
    shift_rounding: str | None = None
    """How shifts are rounded to whole pixels: "nearest", "down" (towards zero), or None for not at all."""
    centre: tuple[float, float] | None = None
    """In pixels from the top left corner. It defaults to the image's own centre."""
    expands: bool = False
    """Whether the image grows to hold all of the result."""

    def draw(self, draws: Hashes, sizes: Ints) -> Ints:
        degrees = self.degrees.draw(draws, "angle")
        linear = self._inverse(np.radians(degrees), draws)
        centre = sizes.T / 2 if self.centre is None else np.reshape(self.centre, (2, 1))
        offset = centre - _times(linear, centre + self._shifts(draws, sizes))
        grown = None
        if self.expands:
            grown = _bounds(linear, offset, sizes, (degrees % 90 == 0) & (self.centre is None))
            offset += _times(linear, (sizes - grown).T / 2)
        terms, samplings, fill = (
            (*linear[0], offset[0], *linear[1], offset[1]),
            self.sampler.samplings,
            self.sampler.fill,
        )
        if not samplings:
            return nearest_steps(*terms, fill=fill, size=grown)[:, None]
        modes = OneOf(samplings).draw(draws, "sampling") if len(samplings) > 1 else samplings[0]
        return steps_of(Kind.RESAMPLE, *(FINE * np.array(terms)), fill=fill, mode=modes, size=grown)[:, None]

    def _inverse(self, angles: Floats, draws: Hashes) -> Floats:
        """Return the (2, 2, n) matrices from the output to the image."""
        cos, sin = np.round([np.cos(angles), np.sin(angles)], 15)
        across, down = self.shear_x.draw(draws, "shear across"), self.shear_y.draw(draws, "shear down")
        yx, yy = cos * down - sin, cos + sin * down
        return np.asarray(np.array([[cos + yx * across, sin + yy * across], [yx, yy]]) / self.zoom.draw(draws, "zoom"))

    def _shifts(self, draws: Hashes, sizes: Ints) -> Floats:
        shifts = np.array([self.shift_x.draw(draws, "shift across"), self.shift_y.draw(draws, "shift down")])
        if self.shift_is_share:
            shifts *= sizes.T
        if self.shift_rounding == "down":  # A share in single precision may fall just short of a whole pixel.
            return np.asarray(np.trunc(shifts * (1 + 2e-7)))
        return np.rint(shifts) if self.shift_rounding else shifts


def _times(linear: Floats, points: Floats | Ints) -> Floats:
    return np.asarray(linear[:, 0] * points[0] + linear[:, 1] * points[1])


def _bounds(linear: Floats, offset: Floats, sizes: Ints, is_exact: Mask) -> Ints:
    """Return the (n, 2) whole pixels that the mapped corners span. An exact quarter turn needs no spare pixel."""
    corners = np.array([_times(linear, (sizes * corner).T) + offset for corner in ((0, 0), (1, 0), (0, 1), (1, 1))])
    least, most = corners.min(axis=0), corners.max(axis=0)
    return np.asarray(np.where(is_exact, np.rint(most - least), np.ceil(most) - np.floor(least)).T.astype(np.int64))
