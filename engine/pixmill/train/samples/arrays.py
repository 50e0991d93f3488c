"""Images in memory as `Samples`."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from xxhash import xxh3_64_hexdigest

from pixmill.base.arrays import Ints, Pixels
from pixmill.base.columns import TextColumn
from pixmill.base.display import counted
from pixmill.base.errors import UsageError
from pixmill.store.rows.fixed import FixedRows
from pixmill.train.batch_request import Spread
from pixmill.train.samples.protocol import CropViews, Fetched, in_turn
from pixmill.train.samples.unconverted import Unconverted


class ArraySamples(Unconverted):
    """A uint8 (N, H, W, C) or (N, H, W) array, such as the `data` of torchvision's CIFAR10. It is not copied.

    A row's key is its number.
    """

    def __init__(self, images: Pixels, labels: ArrayLike | None = None, classes: Sequence[str] = ()) -> None:
        self._images = images[..., None] if images.ndim == 3 else images
        if images.dtype != np.uint8 or self._images.shape[3:] not in ((1,), (3,)) or 0 in images.shape[1:]:
            raise UsageError(f"images must be uint8 (N, H, W, 1 or 3); got {images.dtype} {images.shape}")
        count, height, width, self.channels = self._images.shape
        self.size = width, height
        super().__init__(count, labels, classes, height * width * self.channels)

    def __repr__(self) -> str:
        return f"<{counted(len(self), 'image')} in memory, {counted(len(self.classes), 'class', 'classes')}>"

    @cached_property
    def keys(self) -> TextColumn:
        return TextColumn.of(map(str, range(len(self))))

    def fetch(self, rows: Ints, spread: Spread = in_turn) -> Fetched:
        return FetchedPlanes(np.ascontiguousarray(self._images[rows].transpose(0, 3, 1, 2)))

    def fingerprint(self) -> str:
        return xxh3_64_hexdigest(self.labels.tobytes() + self._images[:1].tobytes() + self._images[-1:].tobytes())


class FetchedPlanes(Fetched):
    """Rows that have been gathered into an (n, C, H, W) array."""

    def __init__(self, planes: Pixels) -> None:
        self._planes = planes

    @property
    def sizes(self) -> Ints:
        count, _, height, width = self._planes.shape
        return np.tile(np.array([width, height], np.int64), (count, 1))

    def crop(self, positions: Ints, views: CropViews, isolate: bool, filter: str = "bilinear") -> None:
        FixedRows(self._planes).crop(positions, views, isolate, filter)

    def image(self, position: int) -> Pixels:
        return np.asarray(self._planes[position])

    def array(self) -> tuple[Pixels, Ints]:
        return self._planes, np.arange(len(self._planes))
