"""The contents of an existing dataset, with the rows of all its splits numbered as one sequence."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixmill.base.arrays import Hashes, Ints, Mask, Records
from pixmill.base.columns import TextColumn
from pixmill.base.display import printable
from pixmill.base.errors import DatasetError, UsageError
from pixmill.base.hashing import hash_texts
from pixmill.settings.recipe import SPLITS, Recipe
from pixmill.sources.listing import Listing
from pixmill.store.edits import Edits, Relabelled
from pixmill.store.excluded import Excluded
from pixmill.store.manifest import AUGMENT_SETTINGS, Manifest, dataset_name, datasets_in
from pixmill.store.report import escaped_hashes, find_rows
from pixmill.store.rows.extents import Extents
from pixmill.store.rows.storages import layers_of
from pixmill.store.snapshot import Snapshot
from pixmill.store.split import DETAIL, PLACEHOLDER, SplitColumns
from pixmill.targets.protocol import Targets

_RECORD = f"V{DETAIL.itemsize}"


@dataclass(frozen=True)
class ExistingRows:
    """The datasets of all sizes in `out`, read as one table of rows."""

    out: Path
    snapshots: list[Snapshot]
    """One for each of the recipe's sizes, in that order."""

    @staticmethod
    def read(out: Path) -> ExistingRows:
        found = {folder: Snapshot.open(folder) for folder in datasets_in(out) or [out]}
        manifests = [snapshot.manifest for snapshot in found.values()]
        recipe = manifests[0].recipe
        folders = [out / dataset_name(recipe, size) for size in recipe.sizes]
        if set(folders) != set(found) or len({repr((each.recipe, each.splits)) for each in manifests}) > 1:
            raise DatasetError(
                f"{printable(out)}: is not the whole output of one conversion, which made {len(folders)} size(s) "
                "together; pass the OUT that holds them all, or convert again with --restart"
            )
        return ExistingRows(out, [found[folder] for folder in folders])

    @staticmethod
    def to_change(out: Path, command: str) -> ExistingRows:
        """Open the dataset for `command` to change. The manifests are verified, so that damage gets no new checksum."""
        existing = ExistingRows(out, [snapshot.for_writer() for snapshot in ExistingRows.read(out).snapshots])
        for snapshot in existing.snapshots:
            snapshot.check_manifest()
        if AUGMENT_SETTINGS in existing.manifest.files:
            raise UsageError(
                f"{printable(out)}: has augmented copies, which would not follow their originals; "
                f"{command} the dataset that it was made from, and augment that again"
            )
        return existing

    def check_columns(self) -> None:
        for snapshot in self.snapshots:
            snapshot.check_columns()

    def __len__(self) -> int:
        return len(self.splits)

    @property
    def manifest(self) -> Manifest:
        return self.snapshots[0].manifest

    @property
    def manifests(self) -> dict[Path, Manifest]:
        return {self.out / dataset_name(self.recipe, each.manifest.size): each.manifest for each in self.snapshots}

    @property
    def recipe(self) -> Recipe:
        return self.manifest.recipe

    def _columns(self, size_number: int = 0) -> list[SplitColumns]:
        return [split.columns for split in self.snapshots[size_number].splits.values()]

    def extents(self, layer_number: int) -> Extents:
        size, layer = layers_of(self.recipe)[layer_number]
        return self.snapshots[self.recipe.sizes.index(size)].extents(layer)

    @property
    def row_files(self) -> list[Path]:
        pairs = ((each, layer) for each in self.snapshots for layer in each.manifest.layers)
        return [each.folder / split / layer.file_name for each, layer in pairs for split in each.splits]

    def targets(self, size_number: int) -> Targets:
        parts = [columns.targets for columns in self._columns(size_number)]
        return parts[0].concatenate(parts)

    def detail(self, field: str, size_number: int = 0) -> NDArray[Any]:
        return np.concatenate([columns.details[field] for columns in self._columns(size_number)])

    def details(self, rows: Ints, size_number: int = 0) -> Records:
        """Return the detail records of `rows`, without reading the others. Rows past the last are left unset."""
        found, first = np.empty(len(rows), DETAIL), 0
        for columns in self._columns(size_number):
            own = (rows >= first) & (rows < first + len(columns.details))
            # View the records as raw bytes, since numpy would copy them field by field.
            found.view(_RECORD)[own] = columns.details.view(_RECORD).take(rows[own] - first)
            first += len(columns.details)
        return found

    @cached_property
    def is_real(self) -> Mask:
        """Return which rows hold an image, and not a placeholder."""
        if not any(info.placeholders for info in self.manifest.splits.values()):
            return np.ones(len(self), bool)
        return np.asarray(self.detail("flags") & PLACEHOLDER == 0)

    @cached_property
    def keys(self) -> TextColumn:
        return TextColumn.concatenate([columns.keys for columns in self._columns()])

    @cached_property
    def key_hashes(self) -> Hashes:
        return hash_texts(self.keys)

    @cached_property
    def labels(self) -> Ints:
        return np.concatenate([columns.labels for columns in self._columns()], dtype=np.int32)

    @cached_property
    def splits(self) -> Ints:
        infos = self.manifest.splits
        return np.repeat(np.array([*map(SPLITS.index, infos)], np.int8), [info.rows for info in infos.values()])

    @cached_property
    def excluded(self) -> Excluded:
        return self.snapshots[0].excluded()

    @cached_property
    def relabelled(self) -> Relabelled:
        return self.snapshots[0].relabelled()

    @cached_property
    def relabelled_rows(self) -> Ints:
        rows = find_rows(self.keys, TextColumn.of(self.relabelled))
        return np.unique(rows[rows >= 0])

    @property
    def edits(self) -> Edits:
        return self.manifest.edits or Edits()

    @cached_property
    def rejected_keys(self) -> TextColumn:
        return TextColumn.of(key for key, _, _ in self.snapshots[0].rejects())

    def has_rejected(self, keys: TextColumn) -> Mask:
        return _among(keys, self.rejected_keys)

    def has_excluded(self, keys: TextColumn) -> Mask:
        return _among(keys, self.excluded.keys)

    def class_ids(self, listing: Listing) -> Ints:
        """Return a table from the listing's class ids to the dataset's.

        An unknown class maps to one past the last id, and -1 maps to -1.
        """
        ids = {name: number for number, name in enumerate(self.manifest.classes)}
        return np.array([*(ids.get(name, len(ids)) for name in listing.classes), -1], np.int32)


def base_name(source: str) -> str:
    """Return a source's name without the suffix that tells namesakes apart: `photos~2` gives `photos`."""
    return re.sub(r"~\d+$", "", source)


def _among(keys: TextColumn, reported: TextColumn) -> Mask:
    if not len(reported):
        return np.zeros(len(keys), bool)
    return np.isin(escaped_hashes(keys), hash_texts(reported))
