"""A detection set as if it had been converted at another size. Each image is resized when it is asked for."""

from functools import cached_property
from typing import Any

import numpy as np

from pixmill.base.arrays import Ints, Pixels
from pixmill.base.errors import UsageError
from pixmill.base.ragged import Ragged
from pixmill.settings.recipe import Size
from pixmill.targets.boxes import StoredBoxes, picture_rects
from pixmill.targets.fields import Field
from pixmill.train.samples.protocol import Fetched, Samples

CANVAS_LEVEL = 114


def boxes_of(samples: Samples) -> Field:
    """Return the first field of boxes, which a detection loader serves."""
    for field in samples.fields.values():
        if isinstance(field.targets, StoredBoxes):
            return field
    raise UsageError(f"{samples!r} has no boxes; convert a YOLO, COCO or Pascal VOC dataset")


class Letterboxed:
    def __init__(self, samples: Samples, size: Size) -> None:
        self._samples, self.size = samples, size

    def image(self, fetched: Fetched, position: int, row: int) -> Pixels:
        """Return the picture of `row`, which has been fetched at `position`."""
        left, top, width, height = self._rects[row].tolist()
        inner = np.empty((self._samples.channels, height, width), np.uint8)
        fetched.crop(np.array([position]), [(np.array([[0, 0, *self._sizes[row]]], np.float64), inner[None])], True)
        image = np.full((len(inner), self.size[1], self.size[0]), CANVAS_LEVEL, np.uint8)
        image[:, top : top + height, left : left + width] = inner
        return image

    @cached_property
    def boxes(self) -> StoredBoxes:
        stored, sizes = boxes_of(self._samples).targets, self._sizes
        corners, sides, owners = self._rects[:, :2], self._rects[:, 2:], stored.boxes.owners
        values = np.array(stored.boxes.values)
        values[:, 1:3] = (values[:, 1:3] * sides[owners] + corners[owners]) / self.size
        values[:, 3:] = values[:, 3:] * sides[owners] / self.size
        pictures = picture_rects(stored.placements, sizes) * np.tile(sides / sizes, 2)
        placements = np.hstack([corners + pictures[:, :2], pictures[:, 2:] - pictures[:, :2]])
        return StoredBoxes(Ragged(values, stored.boxes.offsets), placements.astype(np.float32))

    @cached_property
    def _sizes(self) -> Ints:
        return self._samples.recorded_sizes(np.arange(len(self._samples)))[:, :2].copy()

    @cached_property
    def _rects(self) -> Ints:
        """The x, y, width and height that each image fills, rounded as `convert` does."""
        sizes = self._sizes
        sides = np.rint(sizes * (self.size / sizes).min(axis=1, keepdims=True)).clip(1).astype(np.int64)
        return np.hstack([(self.size - sides) // 2, sides])

    def __reduce__(self) -> tuple[Any, ...]:
        return Letterboxed, (self._samples, self.size)
