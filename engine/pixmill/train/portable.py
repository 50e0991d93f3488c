"""The batch kernel in numpy, for machines without a compiler.

It has the steps that an `Augment` can ask for, and gives the native kernel's result for them to the bit.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from pixmill.base.arrays import Floats, Ints, Mask, Pixels
from pixmill.base.columns import chunks
from pixmill.train.portable_steps import take_step
from pixmill.train.steps import FILL, LUMA, Kind, no_steps

_PIXELS_AT_ONCE = 1 << 18
"""Bounds the wide temporaries, whatever the batch's size."""


def assemble(
    images: Pixels,
    rows: Ints,
    out: NDArray[Any],
    *,
    steps: Ints | None = None,
    mixes: Ints | None = None,
    scale: Floats | None = None,
    bias: Floats | None = None,
    channels_last: bool = False,
) -> None:
    """Do the work of the batch kernel, which `native/_batch.pyi` documents. Here `images` may have any strides."""
    batch = np.asarray(images[rows])
    parts = list(chunks(len(rows), max(1, _PIXELS_AT_ONCE // (images.shape[2] * images.shape[3]))))
    steps = no_steps(len(rows)) if steps is None else steps
    for part in parts:
        for column in steps[part].swapaxes(0, 1):
            _take_steps(batch[part], column)
    planes = out.transpose(0, 3, 1, 2) if channels_last else out
    for part in parts:
        previous = np.arange(part.start, part.stop) - 1
        planes[part] = batch[part] if mixes is None else _mix(batch[part], batch[previous], mixes[part])
        if scale is not None and bias is not None:
            planes[part] *= scale[:, None, None]
            planes[part] += bias[:, None, None]
            for column in steps[part].swapaxes(0, 1):
                if (erases := column[:, :1] == Kind.ERASE).any():
                    np.copyto(planes[part], 0, where=_inside(column[:, 1:5] * erases, batch))


def _take_steps(batch: Pixels, steps: Ints) -> None:
    """Give each image its one step, in place."""
    for kind in set(steps[:, 0].tolist()) - {Kind.NOTHING, Kind.ERASE}:
        chosen = steps[:, 0] == kind
        if kind in _BATCH_STEPS:
            batch[chosen] = _BATCH_STEPS[kind](batch[chosen], steps[chosen, 1:])
        else:
            batch[chosen] = [take_step(image, step) for image, step in zip(batch[chosen], steps[chosen], strict=True)]


def _fill(batch: Pixels, values: Ints) -> Pixels:
    levels = (values[:, FILL - 1, None] >> 8 * np.arange(batch.shape[1])).astype(np.uint8)
    return np.where(_inside(values[:, :4], batch), levels[:, :, None, None], batch)


def _recolour(batch: Pixels, colours: Ints) -> Ints:
    count, channels, height, width = batch.shape
    grey = (batch.sum(axis=(2, 3), dtype=np.int64) * LUMA).sum(axis=1) // (height * width)
    offsets = ((colours[:, 9] * grey >> 8) + 2048).astype(np.int32)
    matrices = colours[:, : 3 * channels].astype(np.int32).reshape(count, channels, 3, 1, 1)
    fixed = sum((matrices[:, :, c] * batch[:, c % channels, None] for c in range(3)), offsets[:, None, None, None])
    return np.asarray(np.clip(fixed >> 12, 0, 255))


def _shift(batch: Pixels, shifts: Ints) -> Pixels:
    height, width = batch.shape[2:]
    x, y = shifts[:, 0].clip(-width, width), shifts[:, 1].clip(-height, height)
    across, down = abs(x).max(), abs(y).max()
    padded = np.pad(batch, ((0, 0), (0, 0), (down, down), (across, across)))
    windows = sliding_window_view(padded, (height, width), (2, 3))  # type: ignore[call-overload, unused-ignore]
    crops: Pixels = windows[np.arange(len(batch)), :, y + down, x + across]
    for axis, flips in ((3, shifts[:, 2] != 0), (2, shifts[:, 3] != 0)):
        crops[flips] = np.flip(crops[flips], axis)
    return crops


def _warp(batch: Pixels, warps: Ints) -> Ints:
    height, width = batch.shape[2:]
    xx, xy, x0, yx, yy, y0 = warps.T[:6, :, None, None]
    y, x = np.ogrid[:height, :width]
    u, v = xx * x + xy * y + x0, yx * x + yy * y + y0
    framed = np.pad(batch, ((0, 0), (0, 0), (1, 1), (1, 1)))
    samples = np.arange(len(batch))[:, None, None]
    total = np.full((*u.shape, batch.shape[1]), 32768, np.int32)
    for row, down in ((v >> 16, 256 - (v >> 8 & 255)), ((v >> 16) + 1, v >> 8 & 255)):
        for column, across in ((u >> 16, 256 - (u >> 8 & 255)), ((u >> 16) + 1, u >> 8 & 255)):
            levels = framed[samples, :, row.clip(-1, height) + 1, column.clip(-1, width) + 1]
            total += levels * (across * down).astype(np.int32)[..., None]
    return (total >> 16).transpose(0, 3, 1, 2)


def _inside(boxes: Ints, batch: Pixels) -> Mask:
    left, top, right, bottom = boxes.T[:, :, None, None, None]
    y, x = np.ogrid[: batch.shape[2], : batch.shape[3]]
    return np.asarray(((left <= x) & (x < right)) & ((top <= y) & (y < bottom)))


def _mix(own: Pixels, other: Pixels, mixes: Ints) -> Ints:
    weight: NDArray[np.uint16] = mixes[:, 0, None, None, None].astype(np.uint16)
    blend: Ints = np.asarray(own * (256 - weight) + other * weight + 128)
    return np.where(_inside(mixes[:, 1:], own), other, blend >> 8)


_BATCH_STEPS: dict[int, Callable[[Pixels, Ints], Ints]] = {
    Kind.COLOUR_MATRIX: _recolour,
    Kind.SHIFT: _shift,
    Kind.WARP: _warp,
    Kind.FILL: _fill,
}
"""The steps that numpy takes for many images at once."""
