"""How a worker fills a shard's layers of masks, beside those of its images."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pixmill.base.arrays import Ints, Records
from pixmill.base.runs import pack_runs
from pixmill.imaging.geometry import frame, stored_sizes
from pixmill.imaging.masks.fitting import Laid, MaskContent, Remark, lay
from pixmill.settings.recipe import Recipe, Size
from pixmill.store.digests import digests
from pixmill.store.npy import create_map
from pixmill.store.rows.masks import FixedMasks, PackedMasks
from pixmill.store.rows.storages import layers_of


class MaskFiller:
    """Like a `Filler`, and it takes the same `paths`."""

    def __init__(self, recipe: Recipe, paths: Sequence[Path], count: int) -> None:
        self._recipe, self._paths, self._fixed, self._packed = (
            recipe,
            paths,
            dict[int, Ints](),
            dict[int, list[bytes]](),
        )
        for number, (_, layer) in enumerate(layers_of(recipe)):
            if isinstance(layer, FixedMasks):
                self._fixed[number] = create_map(paths[number], layer.dtype, (count, *layer.shape))
                self._fixed[number][...] = layer.ignore_id
            elif isinstance(layer, PackedMasks):
                self._packed[number] = [layer.placeholder()] * count

    def add(self, slot: int, mask: MaskContent, image: object, size: Size) -> Remark:
        """`size` is the decoded image's. Raises `Rejected`, and the slot then holds a placeholder."""
        recipe = self._recipe
        laid = lay(mask, image, size, recipe)
        for rows in self._fixed.values():
            self._fit(laid, size, rows[slot])
        for packed in self._packed.values():
            ((width, height),) = stored_sizes(np.array([size]), recipe.sizes[0], recipe).tolist()
            packed[slot] = pack_runs(*laid.runs((width, height), None, recipe.ignored_id), height, width)
        return laid.remark

    def _fit(self, laid: Laid, size: Size, row: Ints) -> None:
        box, (x, y, width, height) = frame(size, (row.shape[1], row.shape[0]), self._recipe.fit)
        ids, lengths = laid.runs((width, height), box, self._recipe.ignored_id)
        row[y : y + height, x : x + width] = np.repeat(ids.astype(row.dtype), lengths).reshape(height, width)

    def finish(self, outcomes: Records, slots: Ints) -> None:
        for number, array in self._fixed.items():
            outcomes["pixels"][:, number] = digests(array.view(np.uint8))[slots]
        for number, rows in self._packed.items():
            with self._paths[number].open("wb", buffering=1 << 20) as file:
                file.writelines(rows)
            outcomes["lengths"][:, number] = np.array([*map(len, rows)])[slots]
            outcomes["pixels"][:, number] = digests(rows)[slots]
