"""Expands an `Augment` into a list of operations, and defines those that only it uses.

Saved loader states resume with the same batches, so the purposes of the draws and the rounding here must not change.
All images have one size by the time that these operations act.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pixmill.base.arrays import Floats, Hashes, Ints, Pixels
from pixmill.settings.recipe import Size
from pixmill.train.augment import Augment
from pixmill.train.operations.colours import Blur
from pixmill.train.operations.crops import CentreCrop, RandomResizedCrop, ResizeToCover
from pixmill.train.operations.draws import Uniform, uniforms
from pixmill.train.operations.erasing import Erase
from pixmill.train.operations.protocol import Always, Chain, Chance, Operation
from pixmill.train.operations.windows import RandomWindow
from pixmill.train.policies import rand_augment_steps, trivial_augment_steps
from pixmill.train.steps import LUMA, UNIT, Kind, pack_fill, steps_of


def operations_of(
    augment: Augment,
    mean_levels: Pixels,
    zero_levels: Pixels | None,
    size: Size | None = None,
    crop_fraction: float = 1,
) -> Chain:
    """Return what `augment` does but for mixing, after a crop to `size` if there is one.

    Cutout paints `mean_levels`. Erasing paints `zero_levels`, or with None it writes 0 into the normalised floats.
    """
    crop: list[Operation] = []
    if size and augment.resized_crop:
        crop = [RandomResizedCrop(size, augment.resized_crop, augment.crop_ratio, (augment.filter,))]
    elif size and augment.window:
        crop = [RandomWindow(size, augment.window, augment.filter)]
    elif size:
        crop = [ResizeToCover(size, crop_fraction, augment.filter), CentreCrop(size)]
    return Chain((*crop, *_effects(augment, mean_levels, zero_levels)), shares_draws=True)


def _effects(augment: Augment, mean_levels: Pixels, zero_levels: Pixels | None) -> Iterator[Operation]:
    if any(augment.jitter) and augment.jitter_chance is None:
        yield ColourMatrix(augment.jitter)
    shift = Shift(augment.crop_padding, augment.flip, augment.vertical_flip)
    if augment.rotate or augment.scale != (1, 1):
        yield Warp(shift, augment.rotate, augment.scale)
    elif shift != Shift():
        yield shift
    if augment.jitter_chance:
        yield Chance(augment.jitter_chance, Jitter(augment.jitter), "jitter")
    if augment.rand_augment:
        yield RandAugment(*augment.rand_augment)
    if augment.trivial_augment:
        yield TrivialAugment()
    if augment.grayscale:
        yield Chance(augment.grayscale, Always((Kind.SATURATION, 0)), "grayscale")
    if augment.blur:
        yield Chance(augment.blur, Blur(Uniform(*augment.blur_sigma)), "blur")
    if augment.solarize:
        yield Chance(augment.solarize, Always((Kind.SOLARIZE, 128)), "solarize")
    if augment.cutout:
        yield Cutout(augment.cutout, pack_fill(mean_levels))
    if augment.erase:
        fill = None if zero_levels is None else pack_fill(zero_levels)
        yield Chance(augment.erase, Erase(augment.erase_area, augment.erase_ratio, fill=fill), "erase")


@dataclass(frozen=True)
class ColourMatrix:
    """Brightness, contrast, saturation and hue as one matrix."""

    jitter: tuple[float, ...]

    def draw(self, draws: Hashes, sizes: Ints) -> Ints:
        swings = _swings(self.jitter, draws)
        (brightness, contrast, saturation), angle = 1 + swings[:3], 2 * np.pi * swings[3]
        # Hue turns about the grey axis. Only the colour's distance from its own grey is turned, which keeps the luma.
        grey = np.tile(LUMA / 256, (3, 1))
        chroma = np.eye(3) - grey
        quarter_turn = chroma @ np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / np.sqrt(3)
        along, across = saturation * np.cos(angle), saturation * np.sin(angle)
        matrix = grey.reshape(9, 1) + chroma.reshape(9, 1) * along + quarter_turn.reshape(9, 1) * across
        pivot = 4096 * brightness * (1 - contrast)
        return steps_of(Kind.COLOUR_MATRIX, *(4096 * brightness * contrast * matrix), pivot)[:, None]


@dataclass(frozen=True)
class Shift:
    """A random crop of the image's own size from the padded image, and the chances of mirroring it."""

    padding: int = 0
    flip: float = 0
    vertical_flip: float = 0

    def draw(self, draws: Hashes, sizes: Ints) -> Ints:
        chances = uniforms(draws, "shift", 4)
        x, y = (chances[:2] * (2 * self.padding + 1)).astype(np.int64) - self.padding
        return steps_of(Kind.SHIFT, x, y, chances[2] < self.flip, chances[3] < self.vertical_flip)[:, None]


@dataclass(frozen=True)
class Warp:
    """A translation, a rotation and a zoom, with one bilinear sampling for them all."""

    shift: Shift
    degrees: float
    zooms: tuple[float, float]

    def draw(self, draws: Hashes, sizes: Ints) -> Ints:
        x, y, flip_x, flip_y = self.shift.draw(draws, sizes)[:, 0, 1:5].T
        turn, zoom = uniforms(draws, "warp", 2)
        angle, (least, most) = np.radians(self.degrees) * (2 * turn - 1), self.zooms
        cos, sin = np.array([np.cos(angle), np.sin(angle)]) * 65536 / (least + zoom * (most - least))
        across, down = 1 - 2 * flip_x, 1 - 2 * flip_y
        xx, xy, yx, yy = np.rint([cos * across, -sin * down, sin * across, cos * down])
        middle_x, middle_y = (sizes[0] - 1) / 2
        # 128 rounds to the nearest of the 256 steps between two pixels.
        x0 = (middle_x + x) * 65536 - xx * middle_x - xy * middle_y + 128
        y0 = (middle_y + y) * 65536 - yx * middle_x - yy * middle_y + 128
        return steps_of(Kind.WARP, xx, xy, np.floor(x0), yx, yy, np.floor(y0))[:, None]


@dataclass(frozen=True)
class Jitter:
    """Brightness, contrast, saturation and hue one by one, in a random order."""

    jitter: tuple[float, ...]

    def draw(self, draws: Hashes, sizes: Ints) -> Ints:
        amounts = UNIT * (_swings(self.jitter, draws).T * [1, 1, 1, 6] + [1, 1, 1, 0])
        steps = steps_of([Kind.BRIGHTNESS, Kind.CONTRAST, Kind.SATURATION, Kind.HUE], amounts)
        used = np.flatnonzero(self.jitter)
        order = used[uniforms(draws, "jitter order", 4)[used].argsort(axis=0)]
        return steps[np.arange(len(draws))[:, None], order.T]


@dataclass(frozen=True)
class RandAugment:
    """Some of torchvision's RandAugment steps at one magnitude."""

    count: int
    magnitude: int

    def draw(self, draws: Hashes, sizes: Ints) -> Ints:
        table = rand_augment_steps(*sizes[0, ::-1].tolist())[self.magnitude]
        return _pick(table, uniforms(draws, "rand augment", self.count))


@dataclass(frozen=True)
class TrivialAugment:
    """One of torchvision's TrivialAugmentWide steps at any magnitude."""

    def draw(self, draws: Hashes, sizes: Ints) -> Ints:
        return _pick(trivial_augment_steps(*sizes[0, ::-1].tolist()), uniforms(draws, "trivial augment", 1))


@dataclass(frozen=True)
class Cutout:
    """A filled square, whose centre lies anywhere in the image."""

    side: int
    fill: int

    def draw(self, draws: Hashes, sizes: Ints) -> Ints:
        box = boxes_around(uniforms(draws, "cutout", 2), self.side, self.side, *sizes[0, ::-1].tolist())
        return steps_of(Kind.FILL, *box, fill=self.fill)[:, None]


def mirrored(augment: Augment, draws: Hashes) -> Ints:
    """Return 1 for each sample that is flipped left and right."""
    return np.asarray((uniforms(draws, "shift", 4)[2] < augment.flip).astype(np.int64))


def boxes_around(
    centres: Floats, box_height: Floats | int, box_width: Floats | int, height: int, width: int
) -> list[Floats]:
    """Return the left, top, right and bottom of boxes that are clipped to the image."""
    left, top = np.floor(centres[0] * width) - box_width // 2, np.floor(centres[1] * height) - box_height // 2
    return [left.clip(0), top.clip(0), (left + box_width).clip(0, width), (top + box_height).clip(0, height)]


def _swings(jitter: tuple[float, ...], draws: Hashes) -> Floats:
    return np.asarray((2 * uniforms(draws, "colour", 4) - 1) * np.array(jitter)[:, None])


def _pick(choices: Ints, chances: Floats) -> Ints:
    steps = choices.reshape(-1, choices.shape[-1])
    return np.ascontiguousarray(steps[(chances.T * len(steps)).astype(np.int64)])
