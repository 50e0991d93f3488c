"""The batch kernel for deep pixels, in numpy. It has the geometric steps of an `Augment`, erasing and mixing.

A cut or a flip is a view of the stored row, so a patch reads only its own pixels.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixmill.base.arrays import Floats, Ints, Pixels
from pixmill.base.deep import Deep
from pixmill.base.errors import UsageError
from pixmill.imaging.deep.values import as_floats, normalise, rounded
from pixmill.train.augment import Augment
from pixmill.train.steps import FILTERS, FINE, MODE, WARP_CENTRE, WIDTH, Kind, no_steps

_COLOUR_EFFECTS = (
    *("brightness", "contrast", "saturation", "hue", "rand_augment", "trivial_augment"),
    *("grayscale", "blur", "solarize", "cutout"),
)


def check_effects(augment: Augment, deep: Deep) -> None:
    """Raise `UsageError` if `augment` has an effect that is defined on 8-bit colour alone."""
    if named := [name for name in _COLOUR_EFFECTS if getattr(augment, name)]:
        raise UsageError(
            f"the dataset has {deep}, and 8-bit colour is needed for {' and '.join(named)}; keep to crops, windows, "
            "flips, rotate, scale, erase, mixup and cutmix"
        )


def assemble(
    deep: Deep, images: Pixels, rows: Ints, out: NDArray[Any], steps: Ints | None, terms: Sequence[Floats] | None
) -> None:
    """Run each sample's steps on `images[rows]`, and write the results to the (n, C, H, W) `out`."""
    images, programs = np.asarray(images), (no_steps(len(rows)) if steps is None else steps).tolist()
    for row, program, own in zip(rows.tolist(), programs, out, strict=True):
        image = images[row]
        for step in program:
            image = _take_step(image, step, deep)
        if terms:
            normalise(image, terms, deep, own)
        else:
            own[...] = image
        for kind, left, top, right, bottom, *_ in program:
            if kind == Kind.ERASE:
                own[:, top:bottom, left:right] = 0


def _take_step(image: Pixels, step: list[int], deep: Deep) -> Pixels:
    kind, x, y, flip_x, flip_y = step[:5]
    if kind == Kind.WINDOW:
        return _window(image, x, y, step[WIDTH], step[WIDTH + 1], deep)
    if kind == Kind.SHIFT:
        return _window(image, x, y, image.shape[2], image.shape[1], deep)[:, :: 1 - 2 * flip_y, :: 1 - 2 * flip_x]
    if kind == Kind.WARP:
        return _warp(image, step[1:7], (image.shape[2], image.shape[1]), deep)
    size = (step[WIDTH], step[WIDTH + 1]) if step[WIDTH] else (image.shape[2], image.shape[1])
    if kind in (Kind.AFFINE, Kind.RESAMPLE):
        matrix = np.reshape(step[1:7], (2, 3)) / (1 if kind == Kind.AFFINE else FINE >> 16)
        matrix[:, 2] += (kind == Kind.RESAMPLE) * matrix[:, :2].sum(axis=1) / 2 - WARP_CENTRE
        return _warp(image, np.rint(matrix).astype(np.int64).ravel().tolist(), size, deep)
    if kind == Kind.RESIZE:
        from pixmill.imaging.resizer import resize_deep, whole

        out = np.empty((len(image), size[1], size[0]), image.dtype)
        resize_deep(image, [whole(out, (0, 0, image.shape[2], image.shape[1]))], FILTERS[step[MODE]], True, deep)
        return out
    if kind not in (Kind.NOTHING, Kind.ERASE):
        raise UsageError(f"the step {Kind(kind).name} needs 8-bit colour, and the dataset has {deep}")
    return image


def _window(image: Pixels, x: int, y: int, width: int, height: int, deep: Deep) -> Pixels:
    inner = image[:, max(y, 0) : max(y + height, 0), max(x, 0) : max(x + width, 0)]
    if inner.shape[1:] == (height, width):
        return inner
    padded, left, top = np.full((len(image), height, width), deep.blank, image.dtype), max(-x, 0), max(-y, 0)
    padded[:, top : top + inner.shape[1], left : left + inner.shape[2]] = inner
    return padded


def _warp(image: Pixels, matrix: list[int], size: tuple[int, int], deep: Deep) -> Pixels:
    """Sample bilinearly, as `Kind.WARP` says. Beside a missing value, take the nearest one."""
    (channels, height, width), (xx, xy, x0, yx, yy, y0) = image.shape, matrix
    y, x = np.ogrid[: size[1], : size[0]]
    u, v = xx * x + xy * y + x0, yx * x + yy * y + y0
    framed = _window(image, -1, -1, width + 2, height + 2, deep).reshape(channels, -1)

    def places(line: Ints, column: Ints) -> Ints:
        return np.asarray((line.clip(-1, height) + 1) * (width + 2) + column.clip(-1, width) + 1)

    floats, total = as_floats(framed, deep), np.zeros((channels, *u.shape), np.float32)
    for line, down in ((v >> 16, 256 - (v >> 8 & 255)), ((v >> 16) + 1, v >> 8 & 255)):
        for column, across in ((u >> 16, 256 - (u >> 8 & 255)), ((u >> 16) + 1, u >> 8 & 255)):
            total += floats.take(places(line, column), axis=1) * (across * down / 65536).astype(np.float32)
    if (holes := np.isnan(total)).any():
        total[holes] = framed.take(places((v + WARP_CENTRE) >> 16, (u + WARP_CENTRE) >> 16), axis=1)[holes]
    return rounded(total, image.dtype)


def mix(batch: NDArray[Any], mixes: Ints, deep: Deep | None) -> None:
    """Mix each sample of a finished (n, C, H, W) batch with the one before it, in place.

    `deep` says which values are missing, if the batch is not normalised. A sample keeps its own value beside those.
    """
    last = batch[-1].copy()
    for sample, (weight, left, top, right, bottom) in reversed([*enumerate(mixes.tolist())]):
        own, other = batch[sample], batch[sample - 1] if sample else last
        if weight:
            first, second = (as_floats(each, deep) if deep else each for each in (own, other))
            blend = first + (second - first) * np.float32(weight / 256)
            own[...] = rounded(np.where(np.isnan(blend), own, blend), own.dtype)
        own[:, top:bottom, left:right] = other[:, top:bottom, left:right]
