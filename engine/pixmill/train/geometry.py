"""Applies an image's crops, flips and warps to its targets: points, boxes, masks and larger pictures."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixmill.base.arrays import Floats, Ints, Mask
from pixmill.imaging.geometry import box_areas
from pixmill.settings.recipe import Size
from pixmill.train.masks import follow_plan
from pixmill.train.plans import Plan
from pixmill.train.steps import FINE, WARP_CENTRE, WIDTH, Kind, moving_steps, sets_size

_ONE = 1 << 16


@dataclass(frozen=True)
class PlanGeometry:
    """The `Geometry` of one view."""

    plan: Plan

    @property
    def size(self) -> Size:
        width, height = self.plan.ends[0].tolist()
        return width, height

    @cached_property
    def _stages(self) -> list[tuple[Floats, Ints]]:
        """The (n, 2, 3) forward matrices and the output sizes, for the decoder's crop and then for each step."""
        plan, sizes = self.plan, self.plan.sizes
        crop = np.zeros((len(sizes), 2, 3))
        crop[:, [0, 1], [0, 1]], crop[..., 2] = (plan.boxes[:, 2:] - plan.boxes[:, :2]) / sizes, plan.boxes[:, :2]
        stages = [(inverted(crop), sizes)]
        for step in moving_steps(plan.steps).swapaxes(0, 1):
            after = np.where(sets_size(step)[:, None], step[:, WIDTH:], sizes)
            stages.append((inverted(_backwards(step, sizes, after)), sizes := after))
        return stages

    @property
    def mirrored(self) -> Mask:
        flips = [each[:, 0, 0] * each[:, 1, 1] < each[:, 0, 1] * each[:, 1, 0] for each, _ in self._stages]
        return np.asarray(np.logical_xor.reduce(flips))

    def move_points(self, points: Floats, samples: Ints) -> tuple[Floats, Mask]:
        inside = np.ones(len(points), bool)
        for maps, sizes in self._stages:
            points = _mapped(maps[samples], points)
            inside &= ((points >= 0) & (points <= sizes[samples])).all(axis=1)
        return points, inside

    def move_boxes(self, corners: Floats, samples: Ints) -> tuple[Floats, Floats]:
        shares = np.ones(len(corners))
        for maps, sizes in self._stages:
            points = np.array([_mapped(maps[samples], corners[:, [x, y]]) for x in (0, 2) for y in (1, 3)])
            whole = np.hstack([points.min(axis=0), points.max(axis=0)])
            corners = whole.clip(0, np.tile(sizes[samples], 2))
            shares *= box_areas(corners) / np.maximum(box_areas(whole), 1e-12)
        return corners, shares

    def move_mask(self, mask: NDArray[Any], sample: int, padding: int = 0) -> Ints:
        return follow_plan(mask, self.plan, sample, padding)


def enlarged(plan: Plan, scale: int) -> Plan:
    """Return the geometry of a plan for pictures that have `scale` times the width and height of its images."""
    steps = moving_steps(plan.steps)
    kinds = steps[..., 0]
    if scale > 1:
        steps[..., WIDTH:] *= scale
        steps[..., 1:3] *= np.where(np.isin(kinds, (Kind.WINDOW, Kind.SHIFT)), scale, 1)[..., None]
        for offset in (3, 6):
            # Only the part of an offset that is measured between the images' corners grows.
            half = (steps[..., offset - 2] + steps[..., offset - 1]) / 2
            rest = np.select([kinds == Kind.AFFINE, kinds == Kind.WARP], [half, half - WARP_CENTRE], 0)
            grown = steps[..., offset] * scale - np.rint(rest * (scale - 1)).astype(np.int64)
            np.copyto(steps[..., offset], grown, where=np.isin(kinds, (Kind.AFFINE, Kind.RESAMPLE, Kind.WARP)))
    sides = {name: getattr(plan, name) * scale for name in ("boxes", "sizes", "ends")}
    return plan._replace(steps=steps, mixes=None, **sides)


def _backwards(step: Ints, before: Ints, after: Ints) -> Floats:
    """Return one step's (n, 2, 3) maps from its output to its input, both measured from their corners."""
    kinds, terms = step[:, 0], step[:, 1:7].reshape(-1, 2, 3).astype(np.float64)
    signs = np.where((kinds == Kind.SHIFT)[:, None], 1 - 2 * step[:, 3:5], 1)
    maps = np.zeros((len(step), 2, 3))
    maps[:, [0, 1], [0, 1]] = np.where((kinds == Kind.RESIZE)[:, None], before / after, signs)
    maps[..., 2] = step[:, 1:3] * np.isin(kinds, (Kind.WINDOW, Kind.SHIFT))[:, None] + before * (signs < 0)
    maps[kinds == Kind.RESAMPLE] = terms[kinds == Kind.RESAMPLE] / FINE
    terms[..., 2] += WARP_CENTRE * (kinds == Kind.WARP)[:, None] - terms[..., :2].sum(axis=2) / 2
    return np.where(np.isin(kinds, (Kind.AFFINE, Kind.WARP))[:, None, None], terms / _ONE, maps)


def inverted(maps: Floats) -> Floats:
    """Return the inverses of (n, 2, 3) maps. Written out, so that zeros stay exact and no BLAS thread wakes."""
    (a, b, x), (c, d, y) = maps.transpose(1, 2, 0)
    inverses = np.array([[d, -b, b * y - d * x], [-c, a, c * x - a * y]]) / (a * d - b * c)
    return np.asarray(inverses.transpose(2, 0, 1))


def _mapped(maps: Floats, points: Floats) -> Floats:
    return np.asarray((maps[..., :2] * points[:, None]).sum(axis=2) + maps[..., 2])
