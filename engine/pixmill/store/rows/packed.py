"""Rows as encoded files at their own sizes, end to end in `images.bin`, with an index for jumping into JPEGs."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pixmill.base.arrays import Bytes, Floats, Ints, Pixels
from pixmill.base.display import printable
from pixmill.base.errors import DatasetError
from pixmill.base.faults import Rejected
from pixmill.base.ragged import Ragged
from pixmill.imaging.deep.values import as_floats, eight_bit_view
from pixmill.imaging.geometry import PLACEHOLDER_SIDE
from pixmill.settings.recipe import Recipe, Size
from pixmill.store.npy import REPAIR
from pixmill.store.rows.fields import FieldLayer
from pixmill.store.rows.fixed import PLACEHOLDER_LEVEL
from pixmill.store.rows.protocol import Layer
from pixmill.store.rows.ragged import RaggedLayer

if TYPE_CHECKING:
    from PIL.Image import Image

INDEX = RaggedLayer("index.bin", "index_offsets")
_BYTES_A_PIXEL, _BOX_SHARE = 0.2, 0.1
_GREY = b"P5 %d %d 255\n" % (PLACEHOLDER_SIDE, PLACEHOLDER_SIDE) + bytes([PLACEHOLDER_LEVEL]) * PLACEHOLDER_SIDE**2


@dataclass(frozen=True)
class PackedStorage(RaggedLayer):
    """The `Storage` for encoded images. Pillow is imported late, because opening a dataset must not load it."""

    file_name: str = "images.bin"
    offsets_name: str = "offsets"
    recipe: Recipe = Recipe()  # noqa: RUF009
    fields: tuple[FieldLayer, ...] = ()

    @property
    def companions(self) -> list[Layer]:
        return [INDEX, *self.fields]

    def placeholder(self) -> bytes:
        if not (deep := self.recipe.deep):
            return _GREY
        from pixmill.imaging.deep.tiffs import to_tiff

        blank = np.full((deep.channels, PLACEHOLDER_SIDE, PLACEHOLDER_SIDE), deep.blank, deep.dtype)
        return to_tiff(blank, compress=False)

    def expected_bytes(self, file_sizes: Ints) -> int:
        if self.recipe.max_side:
            file_sizes = np.minimum(file_sizes, int(self.recipe.max_side**2 * _BYTES_A_PIXEL))
        return int(file_sizes.sum() * (_BOX_SHARE if self.recipe.cuts_out else 1))

    def thumbnail(self, row: Bytes, side: int) -> tuple[Pixels, Size]:
        from pixmill.imaging.packing import thumbnail

        image, size = thumbnail(row.tobytes(), self.recipe, side)
        return eight_bit_view(as_floats(image, self.recipe.deep)) if self.recipe.deep else image, size

    def sums(self, data: Bytes, lengths: Ints) -> NDArray[Any]:
        from pixmill.imaging.packing import measure

        found = [measure(row.tobytes(), self.recipe) for row in np.split(data, np.cumsum(lengths)[:-1])]
        return np.asarray(sum(self.weighed(each.moments) for each in found))

    def weighed(self, moments: Floats) -> NDArray[Any]:
        """Return an image's sums, scaled to the recipe's nominal size so that every image counts equally."""
        sums = moments * math.prod(self.recipe.sizes[0])
        return sums if self.recipe.deep else np.rint(sums).astype(np.uint64)

    def of_bytes(self, folder: Path, layers: Sequence[Ragged[np.uint8]], numbers: Ints) -> PackedRows:
        return PackedRows(self, folder, layers[0], layers[1], numbers)

    def open(self, folder: Path, rows: int) -> PackedRows:
        index = None
        with suppress(DatasetError):  # It only saves time.
            index = INDEX.map(folder, rows)
        return PackedRows(self, folder, self.map(folder, rows), index)


@dataclass(frozen=True)
class PackedRows:
    """The opened `Rows` of a packed split."""

    storage: PackedStorage
    folder: Path
    files: Ragged[np.uint8]
    index: Ragged[np.uint8] | None
    numbers: Ints | None = None
    """Each row's index in its split, if these are only some of the split's rows."""
    array = None

    @property
    def maps(self) -> list[Ragged[np.uint8]]:
        return [self.files] if self.index is None else [self.files, self.index]

    def image(self, row: int) -> Pixels:
        from pixmill.imaging.packing import unpack

        with self._naming_damaged_row([row]):
            return unpack(self.encoded(row), self.storage.recipe)

    def pil_image(self, row: int) -> Image:
        from pixmill.imaging.resizer import Resizer

        with self._naming_damaged_row([row]):
            return Resizer(self.storage.recipe).image(self.encoded(row))

    def encoded(self, row: int) -> bytes:
        return self.files.item(row).tobytes()

    def file(self, row: int) -> tuple[str, bytes]:
        from pixmill.imaging.packing import plain_file

        with self._naming_damaged_row([row]):
            return plain_file(self.encoded(row), self.storage.recipe)

    def crop(self, rows: Ints, views: Sequence[tuple[Floats, Pixels]], isolate: bool, filter: str = "bilinear") -> None:
        from pixmill.imaging.cropping import crop_encoded

        with self._naming_damaged_row(rows):
            crop_encoded(self.storage.recipe, self.files, self.index, rows, views, isolate, filter)

    def loaded(self) -> PackedRows:
        files, *index = (Ragged(np.array(layer.values), np.array(layer.offsets)) for layer in self.maps)
        return replace(self, files=files, index=index[0] if index else None)

    @contextmanager
    def _naming_damaged_row(self, rows: Sequence[int] | Ints) -> Iterator[None]:
        try:
            yield
        except Rejected as error:
            where, row = printable(self.folder / self.storage.file_name), rows[error.position]
            row = row if self.numbers is None else self.numbers[row]
            fix = f"run `pixmill verify`; if it is damaged, {REPAIR}"
            raise DatasetError(f"{where}: row {row} cannot be decoded ({error}); {fix}") from None
