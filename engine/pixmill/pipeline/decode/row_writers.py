"""Writes decoded images into a shard's row files, with one class for each kind of storage."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from pixmill.base.arrays import Ints, Pixels, Records
from pixmill.imaging.decode import Reserve
from pixmill.imaging.packing import Packer
from pixmill.imaging.renderer import Renderer
from pixmill.pipeline.decode.shards import sum_fields
from pixmill.settings.recipe import Recipe, Size
from pixmill.store.digests import PICTURE, digests
from pixmill.store.npy import create_map
from pixmill.store.rows.fixed import FixedStorage
from pixmill.store.rows.packed import PackedStorage


class Filler(Protocol):
    """Writes the rows of one shard after another.

    A shard has a file for each layer, and a slot is a position in those files.
    """

    def begin(self, paths: Sequence[Path], count: int) -> None: ...

    def add(self, slot: int, content: bytes | Pixels) -> Size:
        """Decode an image into `slot`, and return the original's upright size. Raises `Rejected` for a bad image."""

    def add_placeholder(self, slot: int) -> None: ...

    def finish(self, outcomes: Records, slots: Ints) -> None:
        """Close the files, and record the sums, digests and lengths of each entry, whose slots are given."""


def filler_for(recipe: Recipe, decoders: Collection[str], reserve: Reserve) -> Filler:
    return (PackedFiller if recipe.pack else FixedFiller)(recipe, decoders, reserve)


class FixedFiller:
    """A `Filler` for rows of one size, which decodes images straight into memory-mapped files."""

    def __init__(self, recipe: Recipe, decoders: Collection[str], reserve: Reserve) -> None:
        self._storages = [FixedStorage(shape, deep=recipe.deep) for shape in recipe.shapes]
        self._renderer, self._sum_fields = Renderer(recipe, decoders, reserve), sum_fields(recipe)

    def begin(self, paths: Sequence[Path], count: int) -> None:
        pairs = zip(paths, self._storages, strict=True)
        self._maps = [create_map(path, storage.dtype, (count, *storage.shape)) for path, storage in pairs]

    def add(self, slot: int, content: bytes | Pixels) -> Size:
        return self._renderer.render(content, [rows[slot] for rows in self._maps])

    def add_placeholder(self, slot: int) -> None:
        for rows, storage in zip(self._maps, self._storages, strict=True):
            rows[slot].reshape(-1)[:] = np.frombuffer(storage.placeholder(), storage.dtype)

    def finish(self, outcomes: Records, slots: Ints) -> None:
        for number, rows in enumerate(self._maps):
            for name, sums in zip(self._sum_fields, self._storages[number].row_sums(rows), strict=True):
                outcomes[name][:, number] = sums[slots]
            outcomes["pixels"][:, number] = digests(rows.view(np.uint8))[slots]
        del self._maps


class PackedFiller:
    """A `Filler` for packs. It holds the shard in memory, since a row's offset depends on the rows before it."""

    def __init__(self, recipe: Recipe, decoders: Collection[str], reserve: Reserve) -> None:
        self._storage, self._packer = PackedStorage(recipe=recipe), Packer(recipe, decoders, reserve)

    def begin(self, paths: Sequence[Path], count: int) -> None:
        self._paths, self._layers = paths, ([b""] * count, [b""] * count)
        self._moments = np.zeros((len(sum_fields(self._storage.recipe)), count, self._storage.recipe.channels))
        self._fingerprints = np.zeros(count, np.uint64)

    def add(self, slot: int, content: bytes | Pixels) -> Size:
        data, survey, original = self._packer.pack(content)
        self._layers[0][slot], self._layers[1][slot] = data, survey.index
        self._moments[:, slot] = survey.moments
        self._fingerprints[slot] = survey.fingerprint
        return original

    def add_placeholder(self, slot: int) -> None:
        self._layers[0][slot], self._layers[1][slot] = self._storage.placeholder(), b""

    def finish(self, outcomes: Records, slots: Ints) -> None:
        for name, moments in zip(sum_fields(self._storage.recipe), self._moments, strict=True):
            outcomes[name][:, 0] = self._storage.weighed(moments[slots])
        for number, (path, rows) in enumerate(zip(self._paths, self._layers, strict=True)):
            with path.open("wb", buffering=1 << 20) as file:
                file.writelines(rows)
            outcomes["lengths"][:, number] = np.array([*map(len, rows)])[slots]
            outcomes["pixels"][:, number] = digests(rows)[slots]
        outcomes["pixels"][:, 0, PICTURE] = self._fingerprints[slots]
        del self._layers
