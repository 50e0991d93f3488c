"""Writes the fields that have pixels, such as masks, into a shard's files beside its images."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixmill.base.arrays import Ints, Records
from pixmill.settings.recipe import Recipe, Size
from pixmill.store.digests import digests
from pixmill.store.npy import create_map
from pixmill.store.rows.fields import FieldLayer, FixedField
from pixmill.store.rows.storages import layers_of
from pixmill.targets.rasters import Raster


class FieldFiller:
    """The counterpart of `Filler` for fields that have pixels. `paths` has a file for each layer of the recipe."""

    def __init__(self, recipe: Recipe, paths: Sequence[Path], count: int) -> None:
        self._paths, self._fields = paths, dict[str, dict[int, Raster]]()
        self._fixed: dict[int, NDArray[Any]] = {}
        self._packed: dict[int, list[bytes]] = {}
        for number, (_, layer) in enumerate(layers_of(recipe)):
            if not isinstance(layer, FieldLayer):
                continue
            self._fields.setdefault(layer.field, {})[number] = raster = layer.raster
            if isinstance(layer, FixedField):
                self._fixed[number] = create_map(paths[number], raster.dtype, (count, *layer.shape))
                self._fixed[number][...] = np.frombuffer(layer.placeholder(), raster.dtype).reshape(layer.shape)
            else:
                self._packed[number] = [layer.placeholder()] * count
        self.layers = len(self._fixed) + len(self._packed)

    def add(self, slot: int, contents: Sequence[Any], image: object, size: Size) -> int:
        """Store each field, and return a `MaskAlignment`. After `Rejected`, the slot holds placeholders."""
        pairs = zip(self._fields.values(), contents, strict=True)
        loads = [(rasters, *next(iter(rasters.values())).load(content, image, size)) for rasters, content in pairs]
        for rasters, loaded, _ in loads:
            for number, raster in rasters.items():
                if number in self._fixed:
                    raster.fill(loaded, size, self._fixed[number][slot])
                else:
                    self._packed[number][slot] = raster.encode(loaded, size)
        return max(remark for *_, remark in loads)

    def finish(self, outcomes: Records, slots: Ints) -> None:
        for number, array in self._fixed.items():
            outcomes["pixels"][:, number] = digests(array.view(np.uint8))[slots]
        for number, rows in self._packed.items():
            with self._paths[number].open("wb", buffering=1 << 20) as file:
                file.writelines(rows)
            outcomes["lengths"][:, number] = np.array([*map(len, rows)])[slots]
            outcomes["pixels"][:, number] = digests(rows)[slots]
