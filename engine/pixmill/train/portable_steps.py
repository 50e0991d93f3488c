"""The batch kernel's steps in numpy, to the bit. Each takes one image as int32 levels, and the step's numbers."""

from collections.abc import Callable

import numpy as np

from pixmill.base.arrays import Ints, Pixels
from pixmill.train.steps import LUMA, UNIT, Kind


def take_step(image: Pixels, step: Ints) -> Ints:
    kind, *values = step.tolist()
    if len(image) != 3 and kind in (Kind.SATURATION, Kind.HUE):
        return image
    return _STEPS[kind](image.astype(np.int32), *values)


def _blend(base: Ints | int, image: Ints, factor: int) -> Ints:
    return np.asarray(base + (image - base) * factor // UNIT).clip(0, 255)


def _affine(image: Ints, xx: int, xy: int, x0: int, yx: int, yy: int, y0: int, *_: int) -> Ints:
    height, width = image.shape[1:]
    y, x = np.ogrid[:height, :width]
    rows, columns = (yx * x + yy * y + y0) >> 16, (xx * x + xy * y + x0) >> 16
    return np.pad(image, ((0, 0), (1, 1), (1, 1)))[:, rows.clip(-1, height) + 1, columns.clip(-1, width) + 1]


def _contrast(image: Ints, factor: int, *_: int) -> Ints:
    grey = int((image.sum(axis=(1, 2), dtype=np.int64) * LUMA).sum()) // image[0].size
    return _blend((grey + 128) >> 8, image, factor)


def _saturation(image: Ints, factor: int, *_: int) -> Ints:
    return _blend((image * LUMA[:, None, None]).sum(axis=0) >> 8, image, factor)


def _hue(image: Ints, turn: int, *_: int) -> Ints:
    """Rotate the hue. On a circle whose length is six times the pixel's chroma, the hue is a whole number."""
    red, green, blue = image
    most, least = image.max(axis=0), image.min(axis=0)
    chroma = most - least
    hue = np.select([most == red, most == green], [green - blue, 2 * chroma + blue - red], 4 * chroma + red - green)
    hue += (chroma * turn + UNIT // 2) // UNIT
    away = abs(hue - np.stack([0 * chroma, 2 * chroma, 4 * chroma]))
    return np.asarray(least + (2 * chroma - np.minimum(away, abs(away - 6 * chroma))).clip(0, chroma))


def _sharpness(image: Ints, factor: int, *_: int) -> Ints:
    columns = image[:, :-2] + image[:, 1:-1] + image[:, 2:]
    sharpened, inner = image.copy(), image[:, 1:-1, 1:-1]
    smooth = (columns[..., :-2] + columns[..., 1:-1] + columns[..., 2:] + 4 * inner + 6) // 13
    sharpened[:, 1:-1, 1:-1] = _blend(smooth, inner, factor)
    return sharpened


def _stretch(image: Ints, *_: int) -> Ints:
    least, spread = image.min(axis=(1, 2), keepdims=True), np.ptp(image, axis=(1, 2), keepdims=True)
    return np.where(spread, (image - least) * 255 // np.maximum(spread, 1), image)


def _equalize_plane(plane: Ints) -> Ints:
    counts = np.bincount(plane.ravel())
    if not (step := counts[:-1].sum() // 255):
        return plane
    return np.asarray(np.minimum((np.cumsum(counts) - counts + step // 2) // step, 255)[plane])


def _bell(radius: int, falloff: int) -> list[int]:
    """Return a Gaussian's weight in 65536ths for each of the two pixels at each distance. The centre counts as two."""
    heights, ratio = [1 << 30], falloff
    for _ in range(radius):
        heights.append(heights[-1] * ratio >> 30)
        ratio = ratio * (falloff * falloff >> 30) >> 30
    sides = [height * 65536 // (2 * sum(heights) - heights[0]) for height in heights[1:]]
    return [32768 - sum(sides), *sides]


def _blur(image: Ints, radius: int, falloff: int, *_: int) -> Ints:
    levels = image.astype(np.int64) << 7
    for _axis in range(2):
        size, framed = levels.shape[1], np.pad(levels, ((0, 0), (radius, radius), (0, 0)), "reflect")
        levels = np.zeros_like(levels)
        for away, weight in enumerate(_bell(radius, falloff)):
            levels += (framed[:, radius - away :][:, :size] + framed[:, radius + away :][:, :size]) * weight >> 16
        levels = levels.swapaxes(1, 2)
    return (levels + 64) >> 7


_STEPS: dict[int, Callable[..., Ints]] = {
    Kind.AFFINE: _affine,
    Kind.BRIGHTNESS: lambda image, factor, *_: _blend(0, image, factor),
    Kind.CONTRAST: _contrast,
    Kind.SATURATION: _saturation,
    Kind.HUE: _hue,
    Kind.SHARPNESS: _sharpness,
    Kind.POSTERIZE: lambda image, mask, *_: image & mask,
    Kind.SOLARIZE: lambda image, threshold, *_: np.where(image < threshold, image, 255 - image),
    Kind.STRETCH: _stretch,
    Kind.EQUALIZE: lambda image, *_: np.stack([_equalize_plane(plane) for plane in image]),
    Kind.BLUR: _blur,
}
