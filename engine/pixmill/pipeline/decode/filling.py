"""How a worker fills one shard's files of rows, for each kind of storage."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from pixmill.base.arrays import Ints, Pixels, Records
from pixmill.imaging.decode import Reserve
from pixmill.imaging.packing import Packer
from pixmill.imaging.renderer import Renderer
from pixmill.imaging.sums import channel_sums
from pixmill.settings.recipe import Recipe, Size
from pixmill.store.digests import PICTURE, digests
from pixmill.store.npy import create_map
from pixmill.store.rows.fixed import PLACEHOLDER_LEVEL
from pixmill.store.rows.packed import PackedStorage


class Filler(Protocol):
    """It serves one shard after another. A slot is a place in the shard's files, of which each layer has one."""

    def begin(self, paths: Sequence[Path], count: int) -> None: ...

    def add(self, slot: int, content: bytes | Pixels) -> Size:
        """Returns the original's upright size, or raises `Rejected`."""

    def add_placeholder(self, slot: int) -> None: ...

    def finish(self, outcomes: Records, slots: Ints) -> None:
        """Close the files, and record the sums, digests and lengths of each entry, whose slots are given."""


def filler_for(recipe: Recipe, decoders: Collection[str], reserve: Reserve) -> Filler:
    return (PackedFiller if recipe.pack else FixedFiller)(recipe, decoders, reserve)


class FixedFiller:
    """Images are decoded straight into maps of the files."""

    def __init__(self, recipe: Recipe, decoders: Collection[str], reserve: Reserve) -> None:
        self._shapes, self._renderer = recipe.shapes, Renderer(recipe, decoders, reserve)

    def begin(self, paths: Sequence[Path], count: int) -> None:
        pairs = zip(paths, self._shapes, strict=True)
        self._maps = [create_map(path, np.uint8, (count, *shape)) for path, shape in pairs]

    def add(self, slot: int, content: bytes | Pixels) -> Size:
        return self._renderer.render(content, [rows[slot] for rows in self._maps])

    def add_placeholder(self, slot: int) -> None:
        for rows in self._maps:
            rows[slot] = PLACEHOLDER_LEVEL

    def finish(self, outcomes: Records, slots: Ints) -> None:
        for number, rows in enumerate(self._maps):
            sums, squares = channel_sums(rows)
            outcomes["sums"][:, number], outcomes["squares"][:, number] = sums[slots], squares[slots]
            outcomes["pixels"][:, number] = digests(rows)[slots]
        del self._maps


class PackedFiller:
    """A row's place depends on the lengths of those before it, so the shard waits in memory."""

    def __init__(self, recipe: Recipe, decoders: Collection[str], reserve: Reserve) -> None:
        self._storage, self._packer = PackedStorage(recipe=recipe), Packer(recipe, decoders, reserve)

    def begin(self, paths: Sequence[Path], count: int) -> None:
        self._paths, self._layers = paths, ([b""] * count, [b""] * count)
        self._moments = np.zeros((2, count, self._storage.recipe.channels))
        self._fingerprints = np.zeros(count, np.uint64)

    def add(self, slot: int, content: bytes | Pixels) -> Size:
        data, survey, original = self._packer.pack(content)
        self._layers[0][slot], self._layers[1][slot] = data, survey.index
        self._moments[0, slot], self._moments[1, slot] = survey.means, survey.squares
        self._fingerprints[slot] = survey.fingerprint
        return original

    def add_placeholder(self, slot: int) -> None:
        self._layers[0][slot], self._layers[1][slot] = self._storage.placeholder(), b""

    def finish(self, outcomes: Records, slots: Ints) -> None:
        outcomes["sums"][:, 0], outcomes["squares"][:, 0] = self._storage.weighed(*self._moments[:, slots])
        for number, (path, rows) in enumerate(zip(self._paths, self._layers, strict=True)):
            with path.open("wb", buffering=1 << 20) as file:
                file.writelines(rows)
            outcomes["lengths"][:, number] = np.array([*map(len, rows)])[slots]
            outcomes["pixels"][:, number] = digests(rows)[slots]
        outcomes["pixels"][:, 0, PICTURE] = self._fingerprints[slots]
        del self._layers
