"""Stores the pixels of fields such as masks: in an npy array if all rows have one shape, or else as ragged bytes."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixmill.base.arrays import Ints
from pixmill.base.display import printable
from pixmill.base.errors import DatasetError
from pixmill.base.faults import Rejected
from pixmill.base.ragged import Ragged
from pixmill.settings.recipe import Recipe, Size
from pixmill.store import npy
from pixmill.store.rows.extents import Extents
from pixmill.store.rows.ragged import RaggedLayer
from pixmill.targets.fields import prefixed
from pixmill.targets.kinds import first_kind
from pixmill.targets.rasters import Raster


@dataclass(frozen=True)
class FixedField:
    """The layer of a field whose rows have one shape, stored as an npy array."""

    file_name: str
    shape: tuple[int, ...]
    field: str
    raster: Raster

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.raster.dtype).itemsize

    def header(self, rows: int) -> bytes:
        return npy.header(self.raster.dtype, (rows, *self.shape))

    def index(self, lengths: Ints) -> dict[str, NDArray[np.generic]]:
        return {}

    def placeholder(self) -> bytes:
        return self.raster.placeholder()

    def extents(self, folder: Path, rows: int | None = None) -> Extents:
        return Extents.of_equal_rows(folder / self.file_name, len(self.header(0)), self.row_bytes, rows)

    def map(self, folder: Path, rows: int) -> Ragged[np.uint8]:
        array = npy.map_rows(folder / self.file_name, self.raster.dtype, (rows, *self.shape))
        return Ragged(np.asarray(array).reshape(-1).view(np.uint8), np.arange(rows + 1) * self.row_bytes)


@dataclass(frozen=True)
class RaggedField(RaggedLayer):
    """The layer of a field whose rows differ in size."""

    field: str
    raster: Raster

    def placeholder(self) -> bytes:
        return self.raster.placeholder()


FieldLayer = FixedField | RaggedField


def field_layers(recipe: Recipe, size: Size) -> tuple[FieldLayer, ...]:
    """Return a layer for each field that has pixels, in the order of the fields."""
    layers: list[FieldLayer] = []
    for name, own in recipe.by_field.items():
        if make := first_kind(own).raster:
            raster = make(own, size)
            stem, noun = (each if own is recipe else prefixed(name, each) for each in (raster.stem, raster.noun))
            if raster.shape:
                layers.append(FixedField(f"{stem}.npy", raster.shape, name, raster))
            else:
                layers.append(RaggedField(f"{stem}.bin", f"{noun}_offsets", name, raster))
    return tuple(layers)


@dataclass(frozen=True)
class FieldRows:
    """The opened pixels of one field in one split."""

    raster: Raster
    path: Path
    data: Ragged[np.uint8]
    numbers: Ints | None = None
    """Each row's index in its split, if these are only some of the split's rows."""

    @staticmethod
    def open(layer: FieldLayer, folder: Path, rows: int) -> FieldRows:
        return FieldRows(layer.raster, folder / layer.file_name, layer.map(folder, rows))

    @property
    def array(self) -> NDArray[Any] | None:
        """All rows as one read-only array, if they have one shape."""
        shape = self.raster.shape
        return self.data.values.view(self.raster.dtype).reshape(-1, *shape) if shape else None

    def pixels(self, row: int) -> NDArray[Any]:
        try:
            return np.asarray(self.raster.decode(self.data.item(row)))
        except (ValueError, Rejected):
            raise self.damaged(row) from None

    def damaged(self, row: int) -> DatasetError:
        row = row if self.numbers is None else self.numbers[row]
        return DatasetError(f"{printable(self.path)}: row {row} is damaged; {npy.REPAIR}")

    def loaded(self) -> FieldRows:
        values = np.array(self.data.values)
        values.flags.writeable = False
        return replace(self, data=Ragged(values, np.array(self.data.offsets)))
