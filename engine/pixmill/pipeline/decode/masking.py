"""How a worker fills a shard's layers of masks, beside those of its images."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pixmill.base.arrays import Ints, Records
from pixmill.base.runs import pack_runs
from pixmill.imaging.geometry import frame, stored_sizes
from pixmill.imaging.masks.fitting import Fitter, MaskContent, Remark, lay
from pixmill.settings.recipe import Recipe, Size
from pixmill.store.digests import digests
from pixmill.store.npy import create_map
from pixmill.store.rows.masks import FixedMasks, PackedMasks
from pixmill.store.rows.storages import layers_of


class MaskFiller:
    """Like a `Filler`, and it takes the same `paths`."""

    def __init__(self, recipe: Recipe, paths: Sequence[Path], count: int) -> None:
        self._recipe, self._paths = recipe, paths
        self._fixed: dict[int, Ints] = {}
        self._packed: dict[int, list[bytes]] = {}
        self._fitter: Fitter | None = None
        for number, (_, layer) in enumerate(layers_of(recipe)):
            if isinstance(layer, FixedMasks):
                self._fixed[number] = create_map(paths[number], layer.dtype, (count, *layer.shape))
                self._fixed[number][...] = layer.ignore_id
            elif isinstance(layer, PackedMasks):
                self._packed[number] = [layer.placeholder()] * count

    def add(self, slot: int, mask: MaskContent, image: object, size: Size) -> Remark:
        """`size` is the decoded image's. Raises `Rejected`, and the slot then holds a placeholder."""
        recipe, fitter = self._recipe, self._fitter
        if not fitter or fitter.legend is not mask.legend:
            fitter = self._fitter = Fitter(mask.legend, recipe.ignored_id)
        laid = lay(mask, image, size, recipe)
        for rows in self._fixed.values():
            box, (x, y, width, height) = frame(size, (rows.shape[2], rows.shape[1]), recipe.fit)
            fitter.fill(laid, box, rows[slot, y : y + height, x : x + width])
        for packed in self._packed.values():
            ((width, height),) = stored_sizes(np.array([size]), recipe.sizes[0], recipe).tolist()
            packed[slot] = pack_runs(*fitter.runs(laid, (0, 0, *size), (width, height)), height, width)
        return laid.remark

    def finish(self, outcomes: Records, slots: Ints) -> None:
        for number, array in self._fixed.items():
            outcomes["pixels"][:, number] = digests(array.view(np.uint8))[slots]
        for number, rows in self._packed.items():
            with self._paths[number].open("wb", buffering=1 << 20) as file:
                file.writelines(rows)
            outcomes["lengths"][:, number] = np.array([*map(len, rows)])[slots]
            outcomes["pixels"][:, number] = digests(rows)[slots]
