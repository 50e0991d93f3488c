"""Choosing the storage for a recipe, and listing its layers."""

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
    """Return all layers in the order that shards number them: the images of each size, and then the others."""
    storages = {size: storage_for(recipe, size) for size in recipe.sizes}
    others = [SizedLayer(size, layer) for size, storage in storages.items() for layer in storage.companions]
    return [*map(SizedLayer._make, storages.items()), *others]


def expected_bytes(recipe: Recipe, file_sizes: Ints) -> list[int]:
    """Estimate the bytes that the rows of each size take, for source files of these sizes."""
    return [storage_for(recipe, size).expected_bytes(file_sizes) for size in recipe.sizes]


def layer_numbers(recipe: Recipe, size: Size) -> list[int]:
    """Return the indexes in `layers_of` of one size's layers, the images first."""
    return [number for number, each in enumerate(layers_of(recipe)) if each.size == size]
