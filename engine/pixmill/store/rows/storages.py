"""The storage that a recipe asks for, and all its layers."""

from typing import NamedTuple

from pixmill.base.arrays import Ints
from pixmill.settings.recipe import Recipe, Size
from pixmill.store.rows.fields import field_layers
from pixmill.store.rows.fixed import FixedStorage
from pixmill.store.rows.packed import PackedStorage
from pixmill.store.rows.protocol import Layer, Storage

ROW_FILES = (FixedStorage.file_name, PackedStorage.file_name)


class SizedLayer(NamedTuple):
    size: Size
    layer: Layer


def storage_for(recipe: Recipe, size: Size) -> Storage:
    fields = field_layers(recipe, size)
    if recipe.pack:
        return PackedStorage(recipe=recipe, fields=fields)
    return FixedStorage((recipe.channels, size[1], size[0]), fields, recipe.deep)


def layers_of(recipe: Recipe) -> list[SizedLayer]:
    """Numbered as shards number them: the pixels of each size, and then all others."""
    storages = {size: storage_for(recipe, size) for size in recipe.sizes}
    others = [SizedLayer(size, layer) for size, storage in storages.items() for layer in storage.companions]
    return [*map(SizedLayer._make, storages.items()), *others]


def expected_bytes(recipe: Recipe, file_sizes: Ints) -> list[int]:
    """About what the rows of each size take, for source files of these sizes."""
    return [storage_for(recipe, size).expected_bytes(file_sizes) for size in recipe.sizes]


def layer_numbers(recipe: Recipe, size: Size) -> list[int]:
    """Those of one size's dataset, the pixels first."""
    return [number for number, each in enumerate(layers_of(recipe)) if each.size == size]
