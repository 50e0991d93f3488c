"""Splits a batch's steps into those that the decoder does and those that follow. No pixels are touched here."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pixmill.base.arrays import Floats, Ints, Mask
from pixmill.train.steps import FILTERS, MODE, WIDTH, Kind, no_steps, sizes_after

_BILINEAR, _NEAREST = FILTERS.index("bilinear"), FILTERS.index("nearest")


class Plan(NamedTuple):
    """The decoder's crop and the later steps, for some samples in one view."""

    boxes: Floats
    """(n, 4): the left, top, right and bottom of what the decoder gives, in the upright image."""
    sizes: Ints
    """(n, 2): the width and height that it resizes that box to."""
    filters: Ints
    """Indexes into `FILTERS`."""
    isolated: Mask
    """Whether the box is cut out before it is resized, so that no pixel outside it counts."""
    whole: Mask
    """Whether the steps begin with the image as it is."""
    steps: Ints
    ends: Ints
    """(n, 2): the width and height after the steps."""
    mixes: Ints | None = None
    """The records of `mixup.draw_mixes`."""


def split_program(steps: Ints, sizes: Ints, has_pixels: bool) -> Plan:
    """Hand each sample's leading crop, resize and crop to the decoder, which then reads only what they need.

    `sizes` are those of the images. With `has_pixels` they need no decoding, so a crop alone stays a step.
    """
    samples, ends = np.arange(len(steps)), sizes_after(steps, sizes)
    steps = np.concatenate([steps, no_steps(len(steps), 2)], axis=1)
    leading = (steps[..., 0] == 0).argsort(axis=1, kind="stable")[:, :2]
    first, second = steps[samples, leading[:, 0]], steps[samples, leading[:, 1]]
    crop_first = _is_crop(first, sizes)
    resize = np.where(crop_first[:, None], second, first)
    resizes = (resize[:, 0] == Kind.RESIZE.value) & (resize[:, MODE] != _NEAREST)
    if has_pixels:
        crop_first &= resizes
    crop_last = resizes & ~crop_first & _is_crop(second, resize[:, WIDTH:])

    inner = np.where(crop_first[:, None], first[:, WIDTH:], sizes)
    resized = np.where(resizes[:, None], resize[:, WIDTH:], inner)
    kept = np.where(crop_last[:, None], second[:, WIDTH:], resized)
    outer_corner, corner = first[:, 1:3] * crop_first[:, None], second[:, 1:3] * crop_last[:, None]
    boxes = np.hstack([outer_corner + edge * inner / resized for edge in (corner, corner + kept)])

    taken = crop_first.astype(np.int64) + resizes + crop_last
    for place in range(2):
        steps[samples[taken > place], leading[taken > place, place]] = 0
    steps = np.ascontiguousarray(steps[:, steps[..., 0].any(axis=0)])
    return Plan(boxes, kept, np.where(resizes, resize[:, MODE], _BILINEAR), crop_first, taken == 0, steps, ends)


def whole_plan(steps: Ints, sizes: Ints, mixes: Ints | None) -> Plan:
    """Return the plan of steps that begin with the whole images and keep their size."""
    always = np.ones(len(steps), bool)
    boxes = np.hstack([0 * sizes, sizes]).astype(np.float64)
    return Plan(boxes, sizes, np.full(len(steps), _BILINEAR), ~always, always, steps, sizes, mixes)


def are_alike(values: NDArray[Any]) -> bool:
    """Return whether all samples have the same value."""
    return bool((values == values[0]).all())


def _is_crop(steps: Ints, sizes: Ints) -> Mask:
    """Return whether each step is a window that needs no padding."""
    corners = steps[:, 1:3]
    inside = ((corners >= 0) & (corners + steps[:, WIDTH:] <= sizes)).all(axis=1)
    return np.asarray((steps[:, 0] == Kind.WINDOW.value) & inside)
