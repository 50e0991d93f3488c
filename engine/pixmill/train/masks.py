"""Crops, flips and warps a batch of masks exactly as their images are. Ids are copied and never interpolated.

Crops, shifts and flips act on each axis alone, so they come down to a list of lines and one of columns for each sample.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from pixmill.base import runs
from pixmill.base.arrays import Bytes, Floats, Ints, Mask
from pixmill.base.columns import chunks
from pixmill.native import mask_kernel
from pixmill.store.rows.fields import FieldRows
from pixmill.train.batch_request import Spread
from pixmill.train.buffers import GrowingPool
from pixmill.train.plans import Plan
from pixmill.train.steps import BORDERS, FINE, MODE, WARP_CENTRE, WIDTH, Kind, sets_size

_CHUNK_PIXELS = 1 << 20
_SPARE_BATCHES = 5
_ONE = 1 << 16
_STILL = [_ONE, 0, 0, 0, _ONE, 0]


class MaskAssembler:
    """Makes the batches of masks for one view."""

    def __init__(self) -> None:
        self._buffers = GrowingPool(_SPARE_BATCHES)

    def assemble(self, stored: FieldRows, rows: Ints, sizes: Ints, plan: Plan, spread: Spread) -> Ints:
        """Return int64 (n, H, W). All samples of the plan must end at one size."""
        (width, height), count = plan.ends[0].tolist(), len(plan.ends)
        out = self._buffers.array((count, height, width), np.int64)
        kinds = plan.steps[..., 0]
        steps = plan.steps[:, ((kinds != Kind.NOTHING) & (kinds <= Kind.SHIFT)).any(axis=0)]
        bounds = np.column_stack([stored.data.offsets[rows], stored.data.offsets[rows + 1], sizes]).astype(np.int64)
        moves = int(np.logical_and.accumulate(_is_move(steps).all(axis=0)).sum())
        if not sets_size(warps := steps[:, moves:]).any():
            columns, lines = (
                _moved(_picks(plan.boxes, plan.isolated, sizes, plan.sizes, axis), plan.sizes, steps[:, :moves], axis)
                for axis in (0, 1)
            )
            fill = partial(_fill, stored, rows, bounds, columns, lines, _warps(warps, width, height), out)
        else:
            fill = partial(_follow_each, stored, rows, bounds, plan._replace(steps=steps), out)
        spread(fill, chunks(count, max(1, _CHUNK_PIXELS // (width * height))))
        if plan.mixes is not None:
            _cut_and_mix(out, plan.mixes[:, 1:])
        return out


def _picks(boxes: Floats, isolated: Mask, sizes: Ints, resized: Ints, axis: int) -> Ints:
    """Return int32 (n, longest side): along one axis, the place in the mask that each pixel of a resized box copies.

    The steps are added up one by one, from edges in single precision, since that is how Pillow rounds.
    """
    edges, isolated = boxes[:, axis::2].astype(np.float32), isolated[:, None]
    sides = resized[..., axis, None]
    starts, steps = edges[:, :1].astype(np.float64), np.diff(edges).astype(np.float64) / sides
    places = np.repeat(steps, sides.max(), axis=1)
    places[:, :1] = starts * ~isolated + steps / 2
    picks = np.cumsum(places, axis=1).astype(np.int32) + (starts * isolated).astype(np.int32)
    return np.asarray(np.minimum(picks, sizes[:, axis, None] - 1, dtype=np.int32))


def _is_move(steps: Ints) -> Mask:
    """Return whether each step at most shifts, mirrors, cuts, or pads with a constant."""
    kinds, is_constant = steps[..., 0], steps[..., MODE] == BORDERS.index("constant")
    return np.asarray((kinds == Kind.NOTHING) | (kinds == Kind.SHIFT) | ((kinds == Kind.WINDOW) & is_constant))


def _moved(picks: Ints, sizes: Ints, moves: Ints, axis: int) -> Ints:
    """Return the picks of images of (n, 2) `sizes` after steps for which `_is_move` holds, with -1 for padding."""
    sides = sizes[:, axis, None]
    for step in moves.swapaxes(0, 1):
        after = np.where(sets_size(step)[:, None], step[:, WIDTH + axis, None], sides)
        turns = np.arange(after.max())
        moved = np.where(step[:, 3 + axis, None], sides - 1 - turns, turns) + step[:, 1 + axis, None]
        taken = np.take_along_axis(picks, moved.clip(0, sides - 1), axis=1)
        picks, sides = np.where((moved >= 0) & (moved < sides), taken, np.int32(-1)), after
    return picks


def _warps(steps: Ints, width: int, height: int) -> Ints:
    """Return (..., 6) in 65536ths: each step's map from a pixel to a place in the one that it copies."""
    kinds, terms = steps[..., :1], steps[..., 1:7]
    warps = np.where(kinds == Kind.AFFINE, terms, _STILL)
    warps = np.where(kinds == Kind.WARP, terms + np.array([0, 0, 1, 0, 0, 1]) * WARP_CENTRE, warps)
    if (chosen := kinds[..., 0] == Kind.RESAMPLE).any():
        matrices = terms[chosen].reshape(-1, 2, 3) / (FINE // _ONE)
        matrices[..., 2] += matrices[..., :2].sum(axis=2) / 2
        warps[chosen] = np.rint(matrices).reshape(-1, 6)
    if (chosen := kinds[..., 0] == Kind.SHIFT).any():
        x, y, flip_x, flip_y = terms[chosen].T[:4]
        across, down = x + flip_x * (width - 1), y + flip_y * (height - 1)
        warps[chosen] = _ONE * np.column_stack([1 - 2 * flip_x, 0 * x, across, 0 * x, 1 - 2 * flip_y, down])
    return np.ascontiguousarray(warps)


def _fill(
    stored: FieldRows, rows: Ints, bounds: Ints, columns: Ints, lines: Ints, warps: Ints, out: Ints, part: slice
) -> None:
    raster, kernel = stored.raster, mask_kernel.load()
    gather: Callable[..., int] = kernel.gather if kernel else portable_gather
    item = np.dtype(raster.dtype).itemsize if raster.shape else 0
    tables = bounds[part], columns[part], lines[part], warps[part]
    if (damaged := gather(stored.data.values, item, *tables, raster.padding, out[part])) >= 0:
        raise stored.damaged(rows[part][damaged])


def _follow_each(stored: FieldRows, rows: Ints, bounds: Ints, plan: Plan, out: Ints, part: slice) -> None:
    """Fill some masks one by one, for programs in which the size changes."""
    for sample in range(part.start, part.stop):
        own, size = slice(sample, sample + 1), plan.sizes[sample]
        columns, lines = (_picks(plan.boxes[own], plan.isolated[own], bounds[own, 2:], size, axis) for axis in (0, 1))
        masks = np.empty((1, size[1], size[0]), np.int64)
        _fill(stored, rows[own], bounds[own], columns, lines, np.zeros((1, 0, 6), np.int64), masks, slice(1))
        mask = masks[0]
        for step in plan.steps[sample]:
            mask = _follow(mask, step, stored.raster.padding)
        out[sample] = mask


def follow_plan(mask: Ints, plan: Plan, sample: int, padding: int) -> Ints:
    """Return any mask of one sample's stored image, moved as that image is."""
    own, sides = slice(sample, sample + 1), np.array([mask.shape[::-1]])
    columns, lines = (_picks(plan.boxes[own], plan.isolated[own], sides, plan.sizes[sample], axis) for axis in (0, 1))
    mask = _taken(mask, columns[0], lines[0], padding)
    for step in plan.steps[sample]:
        mask = _follow(mask, step, padding)
    return mask


def _follow(mask: Ints, step: Ints, ignore_id: int) -> Ints:
    """Return a mask after one step."""
    old = np.array(mask.shape[::-1])
    size = step[WIDTH:] if sets_size(step) else old
    if step[0] == Kind.RESIZE:
        columns, lines = (
            _picks(np.array([[0, 0, *old]]), np.zeros(1, bool), old[None], size, axis)[0] for axis in (0, 1)
        )
    elif step[0] == Kind.WINDOW:
        columns, lines = (_padded(old[axis], step[1 + axis], size[axis], BORDERS[step[MODE]]) for axis in (0, 1))
    elif step[0] == Kind.SHIFT:
        columns, lines = (_moved(np.arange(old[axis])[None], old[None], step[None, None], axis)[0] for axis in (0, 1))
    else:
        return _warped(mask, _warps(step[None], *old)[0].tolist(), size[0], size[1], ignore_id)
    return _taken(mask, columns, lines, ignore_id)


def _padded(side: int, start: int, count: int, border: str) -> Ints:
    """Return the picks of a window along one axis, with -1 for constant padding."""
    before, after = max(-start, 0), max(start + count - side, 0)
    return np.asarray(np.pad(np.arange(1, side + 1), (before, after), border)[start + before :][:count] - 1)  # type: ignore[call-overload, unused-ignore]


def _taken(mask: Ints, columns: Ints, lines: Ints, ignore_id: int) -> Ints:
    mask = mask.take(lines, 0).take(columns, 1).astype(np.uint16, copy=False)
    mask[lines < 0] = mask[:, columns < 0] = ignore_id
    return mask


def _warped(mask: Ints, warp: list[int], width: int, height: int, ignore_id: int) -> Ints:
    if warp == _STILL and mask.shape == (height, width):
        return mask
    (xx, xy, x0, yx, yy, y0), (y, x) = warp, np.ogrid[:height, :width]
    down, across = (yx * x + yy * y + y0) >> 16, (xx * x + xy * y + x0) >> 16
    framed = np.pad(mask, 1, constant_values=ignore_id)
    return np.asarray(framed[down.clip(-1, len(mask)) + 1, across.clip(-1, mask.shape[1]) + 1])


def portable_gather(
    data: Bytes, item: int, bounds: Ints, columns: Ints, lines: Ints, warps: Ints, ignore_id: int, out: Ints
) -> int:
    """Do the work of the mask kernel in numpy. `native/_masks.pyi` documents the arguments."""
    for sample, (start, stop, width, height) in enumerate(bounds.tolist()):
        try:
            whole = data[start:stop].view(f"<u{item}") if item else runs.unpack_runs(data[start:stop], np.uint16)
            mask = _taken(whole.reshape(height, width), columns[sample], lines[sample], ignore_id)
        except ValueError:
            return sample
        for warp in warps[sample].tolist():
            mask = _warped(mask, warp, out.shape[2], out.shape[1], ignore_id)
        out[sample] = mask
    return -1


def _cut_and_mix(masks: Ints, boxes: Ints) -> None:
    """Apply CutMix to masks. Each sample takes its box from the unmixed sample before it."""
    last = masks[-1].copy()
    for sample, (left, top, right, bottom) in reversed([*enumerate(boxes.tolist())]):
        masks[sample, top:bottom, left:right] = (masks[sample - 1] if sample else last)[top:bottom, left:right]
