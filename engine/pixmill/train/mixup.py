"""MixUp and CutMix, which blend each finished sample with the one before it in the batch."""

from functools import cache

import numpy as np

from pixmill.base.arrays import Floats, Hashes, Ints
from pixmill.train.augment import Augment
from pixmill.train.effects import boxes_around
from pixmill.train.operations.draws import uniforms


def draw_mixes(augment: Augment, draws: Hashes, height: int, width: int) -> Ints | None:
    """Return (n, 5): the partner's weight in 256ths, then a box that is taken from it alone. None without mixing."""
    if not augment.mixes:
        return None
    chances = uniforms(draws, "mix", 4)
    cuts = chances[2] < (0.5 if augment.mixup and augment.cutmix else bool(augment.cutmix))
    side = np.sqrt(cuts * _beta(augment.cutmix, chances[3]) / 256)
    box = boxes_around(chances, np.rint(side * height), np.rint(side * width), height, width)
    return np.column_stack([~cuts * _beta(augment.mixup, chances[3]), *box]).astype(np.int64, order="C")


def partner_shares(mixes: Ints, height: int, width: int) -> Floats:
    """Return how much of each mixed image comes from the previous sample."""
    weight, left, top, right, bottom = mixes.T
    return np.asarray(weight / 256 + (right - left) * (bottom - top) / (height * width), np.float32)


def _beta(alpha: float, chances: Floats) -> Ints:
    """Return samples of Beta(alpha, alpha) in 256ths, or 0 for an alpha of 0."""
    return np.searchsorted(_beta_edges(alpha), chances, side="right") if alpha else np.zeros(len(chances), np.int64)


@cache
def _beta_edges(alpha: float) -> Floats:
    """Return the cumulative distribution function, halfway between each two 256ths."""
    edges = np.linspace(0, 0.5, 257)
    # x ** (alpha - 1) has a pole at 0, so it is integrated exactly; the other factor is smooth up to a half.
    below = np.cumsum(np.diff(edges**alpha) * (1 - (edges[1:] + edges[:-1]) / 2) ** (alpha - 1))
    lower = below[::2] / (2 * below[-1])
    return np.concatenate([lower, 1 - lower[::-1]])
