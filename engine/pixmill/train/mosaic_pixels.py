"""Paints the pixels of a mosaic, with the C kernel or else with OpenCV."""

from collections.abc import Sequence
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

import numpy as np

from pixmill.base.arrays import Floats, Ints, Pixels
from pixmill.base.errors import UsageError, install_hint
from pixmill.native import optional

_SEAM = 1e-6


@cache
def kernel() -> ModuleType | None:
    """Return the module that `_mosaic.pyi` describes, or None where it was not built or OpenCV is faster."""
    module = optional("_mosaic")
    return module if module and (module.is_fast() or not find_spec("cv2")) else None


def opencv() -> ModuleType:
    try:
        return import_module("cv2")
    except ImportError:
        raise UsageError(f"without its compiled kernel, Mosaic needs OpenCV; {install_hint('detect')}") from None


def paint_tile(source: Pixels, rect: Sequence[int], inverse: Floats, out: Pixels) -> None:
    """Warp `rect` of a (C, H, W) image into `out`, whose other pixels stay. `inverse` leads from `out` to the image."""
    if ours := kernel():
        ours.tile(source, rect, inverse.ravel().tolist(), out)
        return
    starts, stops = _spans(rect, inverse, *out.shape[1:])
    lines = np.flatnonzero(starts < stops)
    if not len(lines):
        return
    cv2, down = opencv(), slice(lines[0], lines[-1] + 1)
    across = slice(starts[lines].min(), stops[lines].max())
    columns = np.arange(across.start, across.stop, dtype=np.int16)
    mask = ((columns >= starts[down, None]) & (columns < stops[down, None])).view(np.uint8)
    # OpenCV counts from the centre of the first pixel.
    matrix = np.array(inverse[:2])
    matrix[:, 2] = matrix @ [across.start + 0.5, down.start + 0.5, 1] - rect[:2] - 0.5
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    for plane, target in zip(source[:, rect[1] : rect[3], rect[0] : rect[2]], out[:, down, across], strict=True):
        cv2.copyTo(cv2.warpAffine(plane, matrix, mask.shape[::-1], None, flags, cv2.BORDER_REPLICATE), mask, target)


def _spans(rect: Sequence[int], inverse: Floats, height: int, width: int) -> tuple[Ints, Ints]:
    """Return, for each line of the output, the range of pixels whose centres lie in `rect`."""
    origins = inverse[:2, 1:2] * (np.arange(height) + 0.5) + inverse[:2, 2:]
    steps = np.where(inverse[:2, :1] == 0, 1e-12, inverse[:2, :1])
    edges = np.reshape(rect, (2, 2, 1)) + np.reshape([-_SEAM, _SEAM], (2, 1, 1))
    crossings = (edges - origins) / steps - 0.5
    starts, stops = np.ceil(crossings.min(axis=0).max(axis=0)), np.floor(crossings.max(axis=0).min(axis=0)) + 1
    return starts.clip(0, width).astype(np.int16), stops.clip(0, width).astype(np.int16)


def recolour(image: Pixels, hue: float, saturation: float, value: float) -> None:
    """Rotate the hue by a share of the circle, and multiply saturation and value, in place."""
    if len(image) == 1:
        image[...] = np.minimum(np.arange(256) * value + 0.5, 255).astype(np.uint8)[image]
    elif ours := kernel():
        ours.hsv(image, hue, saturation, value)
    else:
        cv2 = opencv()
        hues, saturations, values = cv2.split(cv2.cvtColor(cv2.merge(list(image)), cv2.COLOR_RGB2HSV))
        hues = cv2.LUT(hues, ((np.arange(256) + round(180 * hue)) % 180).astype(np.uint8))
        planes = hues, cv2.convertScaleAbs(saturations, alpha=saturation), cv2.convertScaleAbs(values, alpha=value)
        cv2.split(cv2.cvtColor(cv2.merge(planes), cv2.COLOR_HSV2RGB), list(image))


def blend(image: Pixels, other: Pixels, share: float) -> None:
    """Blend `share` of `other` into `image`, in place."""
    weight = round(256 * share)
    mixed = np.multiply(image, 256 - weight, dtype=np.uint16)
    mixed += np.multiply(other, weight, dtype=np.uint16)
    mixed += 128
    np.right_shift(mixed, 8, out=image, casting="unsafe")
