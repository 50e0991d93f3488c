"""The geometry of a batch of mosaics: which part of which row lands where, and the boxes that follow. No pixels.

Coordinates are continuous: pixel i covers i to i + 1.
"""

from typing import NamedTuple

import numpy as np

from pixmill.base.arrays import Floats, Hashes, Ints, Mask
from pixmill.base.hashing import draw
from pixmill.settings.recipe import Size
from pixmill.targets.boxes import StoredBoxes, picture_rects, to_centred, to_corners
from pixmill.train.mosaic import Mosaic
from pixmill.train.operations.draws import uniforms

_LEAST_SIDE = 2
_MOST_ASPECT = 100
_LEAST_AREA = 0.1
_QUADRANTS = np.array([[0, 0], [1, 0], [0, 1], [1, 1]], bool)
"""Whether each tile lies to the right of the centre, and below it."""


class Tiles(NamedTuple):
    """The tiles of a batch of mosaics, sorted by sample and then by layer."""

    samples: Ints
    layers: Mask
    """1 in the second mosaic of a MixUp."""
    rows: Ints
    rects: Ints
    """The left, top, right and bottom of what is taken from the row."""
    matrices: Floats
    """(T, 3, 3), from the row to the output."""


def lay_out(augment: Mosaic, draws: Hashes, rows: Ints, pool: Ints, stored: StoredBoxes, size: Size) -> Tiles:
    """Return the tiles of a batch. Each of `rows` draws the other images of its mosaic from `pool`."""
    chances = uniforms(draws, "mosaic", 4)
    is_mosaic = chances[0] < augment.mosaic
    mixed = np.flatnonzero(is_mosaic & (chances[1] < augment.mixup))
    samples = np.concatenate([np.arange(len(draws)), mixed])
    layers = np.arange(len(samples)) >= len(draws)
    draws, is_mosaic = np.concatenate([draws, draw(draws[mixed], "second mosaic")]), is_mosaic[samples]
    sides, picks = np.array(size), uniforms(draws, "tiles", 7)

    chosen = pool[(picks[:4].T * len(pool)).astype(np.int64)]
    chosen[np.arange(len(rows)), ((picks[4] * 4).astype(np.int64) * is_mosaic)[: len(rows)]] = rows
    centres = ((0.5 + picks[5:].T) * sides).astype(np.int64)[:, None]
    rects = picture_rects(stored.placements[chosen.ravel()], size).reshape(-1, 4, 4)
    shifts = centres - np.where(_QUADRANTS, rects[..., :2], rects[..., 2:])
    rects = np.concatenate([np.maximum(rects[..., :2], -shifts), np.minimum(rects[..., 2:], 2 * sides - shifts)], 2)
    # A lone image keeps its padding, and has its centre on that of the canvas.
    rects[~is_mosaic] = [[0, 0, *size], *[[0] * 4] * 3]
    shifts = np.where(is_mosaic[:, None, None], shifts, sides / 2)

    flips = [augment.flip, augment.vertical_flip] > chances[2:, samples].T
    matrices = np.repeat(_warps(augment, draws, flips, sides)[:, None], 4, axis=1)
    matrices[..., :2, 2] += (matrices[..., :2, :2] * (shifts - sides)[:, :, None]).sum(axis=3)
    order = np.argsort(samples, kind="stable")
    picture, corner = np.nonzero((rects[order, :, 2:] > rects[order, :, :2]).all(axis=2))
    at = order[picture], corner
    return Tiles(samples[at[0]], layers[at[0]], chosen[at], rects[at], matrices[at])


def _warps(augment: Mosaic, draws: Hashes, flips: Mask, sides: Ints) -> Floats:
    """Return the affine matrices from the canvas, with its centre as the origin, to the output."""
    turn, zoom, shear_x, shear_y, *moves = 2 * uniforms(draws, "warp", 6) - 1
    angle, zoom = np.radians(turn * augment.degrees), 1 + zoom * augment.scale
    cos, sin = zoom * np.cos(angle), zoom * np.sin(angle)
    across, down = np.tan(np.radians(np.array([shear_x, shear_y]) * augment.shear))
    matrices = np.zeros((len(draws), 3, 3))
    matrices[:, 0, 0], matrices[:, 0, 1] = cos - across * sin, sin + across * cos
    matrices[:, 1, 0], matrices[:, 1, 1] = down * cos - sin, down * sin + cos
    matrices[:, :2, 2] = np.transpose(moves) * augment.translate * sides
    matrices[:, :2] *= np.where(flips, -1, 1)[:, :, None]
    matrices[:, :, 2] += [*sides / 2, 1]
    return matrices


def move_boxes(tiles: Tiles, stored: StoredBoxes, size: Size) -> Floats:
    """Return the boxes that stay large enough, as float32 (n, 6): sample, class, cx, cy, w, h."""
    boxes = stored.boxes.take(tiles.rows)
    owners, scale = boxes.owners, np.array(size * 2)
    rects, matrices = tiles.rects[owners], tiles.matrices[owners]
    corners = (to_corners(boxes.values[:, 1:]) * scale).clip(rects[:, [0, 1, 0, 1]], rects[:, [2, 3, 2, 3]])
    xs, ys = corners[:, [0, 2, 2, 0], None], corners[:, [1, 1, 3, 3], None]
    points = xs * matrices[:, None, :2, 0] + ys * matrices[:, None, :2, 1] + matrices[:, None, :2, 2]
    whole = np.concatenate([points.min(axis=1), points.max(axis=1)], axis=1)
    seen = _visible_bounds(points, size) if matrices[:, [0, 1], [1, 0]].any() else whole.clip(0, scale)

    sides = seen[:, 2:] - seen[:, :2]
    shorter, longer = sides.min(axis=1), sides.max(axis=1)
    kept = (shorter > _LEAST_SIDE) & (longer < _MOST_ASPECT * shorter) & (corners[:, 2:] > corners[:, :2]).all(axis=1)
    kept &= shorter * longer > _LEAST_AREA * (whole[:, 2:] - whole[:, :2]).prod(axis=1)
    targets = np.column_stack([tiles.samples[owners], boxes.values[:, 0], to_centred(seen / scale)])
    return np.asarray(targets[kept], np.float32)


def _visible_bounds(points: Floats, size: Size) -> Floats:
    """Return the bounds of what the output shows of each (4, 2) parallelogram.

    Its clipped bounds would be far looser.
    """
    edges = np.roll(points, -1, axis=1) - points
    steps = np.where(edges == 0, 1e-12, edges)
    near, far = -points / steps, (size - points) / steps
    enters = np.minimum(near, far).max(axis=2, initial=0)[..., None]
    leaves = np.maximum(near, far).min(axis=2, initial=1)[..., None]
    frame = np.broadcast_to(_QUADRANTS * size, points.shape)
    toward = frame[:, :, None] - points[:, None]
    turns = edges[:, None, :, 0] * toward[..., 1] - edges[:, None, :, 1] * toward[..., 0]
    is_covered = ((turns > 0).all(axis=2) | (turns < 0).all(axis=2))[..., None]
    outline = np.concatenate([points + enters * edges, points + leaves * edges, frame], axis=1)
    counts = np.concatenate([enters <= leaves, enters <= leaves, is_covered], axis=1)
    bounds = [np.where(counts, outline, np.inf).min(axis=1), np.where(counts, outline, -np.inf).max(axis=1)]
    return np.asarray(np.concatenate(bounds, axis=1).clip(0, size * 2))
