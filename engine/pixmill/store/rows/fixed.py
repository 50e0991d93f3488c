"""Rows of one shape, as the uint8 (N, C, H, W) array in `images.npy`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from pixmill.base.arrays import Bytes, Floats, Ints, Pixels
from pixmill.base.ragged import Ragged
from pixmill.imaging.sums import channel_sums
from pixmill.settings.recipe import Size
from pixmill.store import npy
from pixmill.store.rows.extents import Extents
from pixmill.store.rows.masks import MaskLayer

if TYPE_CHECKING:
    from PIL.Image import Image

PLACEHOLDER_LEVEL = 128


@dataclass(frozen=True)
class FixedStorage:
    shape: tuple[int, int, int]
    masks: MaskLayer | None = None
    file_name = "images.npy"

    @property
    def companions(self) -> list[MaskLayer]:
        return [self.masks] if self.masks else []

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape)

    def expected_bytes(self, file_sizes: Ints) -> int:
        return sum(layer.row_bytes or 0 for layer in (self, *self.companions)) * len(file_sizes)

    def header(self, rows: int) -> bytes:
        return npy.header(np.uint8, (rows, *self.shape))

    def index(self, lengths: Ints) -> dict[str, NDArray[np.generic]]:
        return {}

    def thumbnail(self, row: Bytes, side: int) -> tuple[Pixels, Size]:
        return row.reshape(self.shape), (self.shape[2], self.shape[1])

    def sums(self, data: Bytes, lengths: Ints) -> Ints:
        return np.asarray(np.array(channel_sums(data.reshape(-1, *self.shape))).sum(axis=1))

    def placeholder(self) -> bytes:
        return bytes([PLACEHOLDER_LEVEL]) * self.row_bytes

    def of_bytes(self, folder: Path, layers: Sequence[Ragged[np.uint8]], numbers: Ints) -> FixedRows:
        return FixedRows(layers[0].values.reshape(-1, *self.shape))

    def open(self, folder: Path, rows: int) -> FixedRows:
        return FixedRows(npy.map_rows(folder / self.file_name, np.uint8, (rows, *self.shape)))

    def extents(self, folder: Path, rows: int | None = None) -> Extents:
        return Extents.of_equal_rows(folder / self.file_name, len(self.header(0)), self.row_bytes, rows)


@dataclass(frozen=True)
class FixedRows:
    """Encoding and cropping import Pillow, which opening must not."""

    array: Pixels

    @cached_property
    def maps(self) -> list[Ragged[np.uint8]]:
        rows, *shape = self.array.shape
        return [Ragged(np.reshape(self.array, -1), np.arange(rows + 1) * math.prod(shape))]

    def image(self, row: int) -> Pixels:
        return np.asarray(self.array[row])

    def pil_image(self, row: int) -> Image:
        from pixmill.imaging.resizer import to_image

        return to_image(self.image(row))

    def encoded(self, row: int) -> bytes:
        from pixmill.imaging.packing import to_png

        return to_png(self.image(row))

    def file(self, row: int) -> tuple[str, bytes]:
        return "png", self.encoded(row)

    def crop(self, rows: Ints, views: Sequence[tuple[Floats, Pixels]], isolate: bool, filter: str = "bilinear") -> None:
        from pixmill.imaging.cropping import crop_pixels

        if isinstance(self.array, np.ndarray) and self.array.flags.c_contiguous:
            crop_pixels(self.array, rows, views, isolate, filter)
        else:  # As CIFAR files have them.
            crop_pixels(np.ascontiguousarray(self.array[rows]), np.arange(len(rows)), views, isolate, filter)

    def loaded(self) -> FixedRows:
        array = np.array(self.array)
        array.flags.writeable = False
        return FixedRows(array)
