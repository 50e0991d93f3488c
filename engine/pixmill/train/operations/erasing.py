"""Random erasing, of 8-bit levels or of normalised values."""

from dataclasses import dataclass

import numpy as np

from pixmill.base.arrays import Floats, Hashes, Ints
from pixmill.train.operations.draws import between, branches, normals, uniforms
from pixmill.train.operations.protocol import Operation
from pixmill.train.steps import FINE, Kind, steps_of

_TRIES = 10
_MEANS, _SPREADS = slice(6, 9), slice(9, 12)


@dataclass(frozen=True)
class Erase:
    """Rectangles whose areas add up to a random share of the image. Their ratio is the height over the width."""

    areas: tuple[float, float]
    ratios: tuple[float, float]
    counts: tuple[int, int] = (1, 1)
    fill: int | None = None
    """The levels that they get. Without it, they get `values` or `noise` once the sample is in floats."""
    values: tuple[float, ...] = (0, 0, 0)
    noise: str | None = None
    """Standard normal numbers: "colour" for one in each channel of a rectangle, or "pixel" for one in each place."""

    def draw(self, draws: Hashes, sizes: Ints) -> Ints:
        least, most = self.counts
        if most == 1 == least:
            return self._rectangles(draws, sizes, 1)[:, None]
        counts = np.floor(between((least, most + 1), uniforms(draws, "erase count", 1)[0]))
        steps = np.stack([self._rectangles(own, sizes, counts.clip(1)) for own in branches(draws, max(most, 1))], 1)
        return np.asarray(steps * (np.arange(steps.shape[1]) < counts[:, None])[..., None])

    def _rectangles(self, draws: Hashes, sizes: Ints, counts: Floats | int) -> Ints:
        """Return the first of several tries whose sides are both shorter than the image's, or else no step."""
        (width, height), (least, most) = sizes.T, self.ratios
        _, across, down = uniforms(draws, "erase", 3)  # The first is the chance of `Augment.erase`.
        area = height * width * between(self.areas, uniforms(draws, "erase area", _TRIES)) / counts
        ratio = least * (most / least) ** uniforms(draws, "erase ratio", _TRIES)
        heights, widths = np.rint(np.sqrt(area * ratio)), np.rint(np.sqrt(area / ratio))
        fits = (heights < height) & (widths < width)
        first = fits.argmax(axis=0), np.arange(len(draws))
        left, top = np.floor(across * (width - widths[first] + 1)), np.floor(down * (height - heights[first] + 1))
        box = left, top, left + widths[first], top + heights[first]
        steps = self._painted(box, draws) if self.fill is None else steps_of(Kind.FILL, *box, fill=self.fill)
        return np.asarray(steps * fits[first][:, None])

    def _painted(self, box: tuple[Floats, ...], draws: Hashes) -> Ints:
        steps = steps_of(Kind.ERASE, *box, draws.view(np.int64))
        means = normals(draws, "erase colour", 3).T if self.noise == "colour" else np.array(self.values)
        steps[:, _MEANS], steps[:, _SPREADS] = np.rint(FINE * means), FINE * (self.noise == "pixel")
        return steps


@dataclass(frozen=True)
class Normalised:
    """An operation that erases floats, and is then followed by `value * scale + bias` in each channel."""

    operation: Operation
    scale: tuple[float, ...]
    bias: tuple[float, ...]

    def draw(self, draws: Hashes, sizes: Ints) -> Ints:
        steps = self.operation.draw(draws, sizes)
        erases = steps[..., 0] == Kind.ERASE
        steps[erases, _MEANS] = np.rint(steps[erases, _MEANS] * self.scale + FINE * np.array(self.bias))
        steps[erases, _SPREADS] = np.rint(steps[erases, _SPREADS] * self.scale)
        return steps
