"""Rows of one shape, as the (N, C, H, W) array in `images.npy`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pixmill.base.arrays import Bytes, Floats, Ints, Pixels
from pixmill.base.deep import DTYPES, Deep
from pixmill.base.ragged import Ragged
from pixmill.imaging.deep.values import as_floats, deep_sums, eight_bit_view
from pixmill.imaging.sums import channel_sums
from pixmill.settings.recipe import Size
from pixmill.store import npy
from pixmill.store.rows.extents import Extents
from pixmill.store.rows.fields import FieldLayer

if TYPE_CHECKING:
    from PIL.Image import Image

PLACEHOLDER_LEVEL = 128


@dataclass(frozen=True)
class FixedStorage:
    """The `Storage` for images of one shape."""

    shape: tuple[int, int, int]
    fields: tuple[FieldLayer, ...] = ()
    deep: Deep | None = None
    file_name = "images.npy"

    @property
    def dtype(self) -> str:
        return self.deep.dtype if self.deep else "uint8"

    @property
    def companions(self) -> Sequence[FieldLayer]:
        return self.fields

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape) * DTYPES[self.dtype]

    def expected_bytes(self, file_sizes: Ints) -> int:
        return sum(layer.row_bytes or 0 for layer in (self, *self.companions)) * len(file_sizes)

    def header(self, rows: int) -> bytes:
        return npy.header(self.dtype, (rows, *self.shape))

    def index(self, lengths: Ints) -> dict[str, NDArray[np.generic]]:
        return {}

    def thumbnail(self, row: Bytes, side: int) -> tuple[Pixels, Size]:
        (image,) = self._array(row)
        return eight_bit_view(as_floats(image, self.deep)) if self.deep else image, (self.shape[2], self.shape[1])

    def sums(self, data: Bytes, lengths: Ints) -> NDArray[Any]:
        return np.asarray(self.row_sums(self._array(data)).sum(axis=1))

    def row_sums(self, rows: Pixels) -> NDArray[Any]:
        """Return what `sums` adds up, with an axis of rows in the middle."""
        return deep_sums(rows, self.deep) if self.deep else np.array(channel_sums(rows))

    def _array(self, data: Bytes) -> Pixels:
        return data.view(self.dtype).reshape(-1, *self.shape)

    def placeholder(self) -> bytes:
        return np.full(self.shape, self.deep.blank if self.deep else PLACEHOLDER_LEVEL, self.dtype).tobytes()

    def of_bytes(self, folder: Path, layers: Sequence[Ragged[np.uint8]], numbers: Ints) -> FixedRows:
        return FixedRows(self._array(layers[0].values), self.deep)

    def open(self, folder: Path, rows: int) -> FixedRows:
        return FixedRows(npy.map_rows(folder / self.file_name, self.dtype, (rows, *self.shape)), self.deep)

    def extents(self, folder: Path, rows: int | None = None) -> Extents:
        return Extents.of_equal_rows(folder / self.file_name, len(self.header(0)), self.row_bytes, rows)


@dataclass(frozen=True)
class FixedRows:
    """The opened `Rows` of an image array. Pillow is imported late, because opening a dataset must not load it."""

    array: Pixels
    deep: Deep | None = None

    @cached_property
    def maps(self) -> list[Ragged[np.uint8]]:
        rows, *shape = self.array.shape
        data = np.reshape(self.array, -1).view(np.uint8)
        return [Ragged(data, np.arange(rows + 1) * math.prod(shape) * self.array.dtype.itemsize)]

    def image(self, row: int) -> Pixels:
        return np.asarray(self.array[row])

    def pil_image(self, row: int) -> Image:
        from pixmill.imaging.resizer import to_image

        return to_image(self.image(row))

    def encoded(self, row: int) -> bytes:
        return self.file(row)[1]

    def file(self, row: int) -> tuple[str, bytes]:
        from pixmill.imaging.packing import lossless_file

        return lossless_file(self.image(row), self.deep)

    def crop(self, rows: Ints, views: Sequence[tuple[Floats, Pixels]], isolate: bool, filter: str = "bilinear") -> None:
        from pixmill.imaging.cropping import crop_pixels

        if isinstance(self.array, np.ndarray) and self.array.flags.c_contiguous:
            crop_pixels(self.array, rows, views, isolate, filter, self.deep)
        else:  # As CIFAR files have them.
            crop_pixels(np.ascontiguousarray(self.array[rows]), np.arange(len(rows)), views, isolate, filter)

    def loaded(self) -> FixedRows:
        array = np.array(self.array)
        array.flags.writeable = False
        return FixedRows(array, self.deep)
