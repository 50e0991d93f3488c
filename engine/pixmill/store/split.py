"""Reading and writing the columns of one split: its labels, keys, details and targets."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixmill.base.arrays import Ints, Records
from pixmill.base.columns import TextColumn
from pixmill.store import npy
from pixmill.store.files import FileSet
from pixmill.store.manifest import Manifest
from pixmill.targets.classes import LabelOnly
from pixmill.targets.columns import Column
from pixmill.targets.fields import Bundle, Field, first_of, further_of
from pixmill.targets.protocol import ArrayFiles, Targets, open_texts

DETAIL = np.dtype(
    [
        ("source", "<u4"),  # An index into the manifest's sources.
        ("width", "<u4"),  # The upright size of the original.
        ("height", "<u4"),
        ("flags", "<u4"),
        ("group", "<u8"),  # Shared by the rows that must stay on one side of a split.
        ("named_group", "<u8"),  # The hash of the row's --group-by match, or 0.
        ("content", "<u8"),  # XXH3-64 of the source file's bytes.
        ("pixels", "<u8", (2,)),  # XXH3-128 of the row; see `digests.PICTURE`.
    ]
)
FLAT = 1
"""The flag of an image that has one colour."""
PLACEHOLDER = 2
"""The flag of a row that stands in for a rejected image. Its label is -1, and it is grey."""
COPY = 8
"""The flag of an augmented copy. Its other details, including the group, are its original's, except `pixels`."""


@dataclass(frozen=True)
class SplitColumns:
    """Everything that a split holds besides its pixels."""

    labels: Ints
    keys: TextColumn
    details: Records
    targets: Targets = field(default_factory=LabelOnly)


def images_name(split: str) -> str:
    """Return the name of the file that holds a split's fixed-size images."""
    return f"{split}/images.npy"


def write_arrays(files: FileSet, split: str, arrays: dict[str, NDArray[np.generic]]) -> None:
    for name, values in arrays.items():
        npy.write_array(files, f"{split}/{name}.npy", values.dtype, values)


def column_arrays(labels: Ints, keys: TextColumn, targets: Targets) -> dict[str, NDArray[np.generic]]:
    """Return the arrays of a split's labels, keys and targets, by file name."""
    return {"labels": np.asarray(labels, "<i8"), "keys": keys.blob, "key_offsets": keys.offsets, **targets.arrays()}


def write_columns(files: FileSet, split: str, columns: SplitColumns) -> None:
    arrays = column_arrays(columns.labels, columns.keys, columns.targets)
    write_arrays(files, split, {**arrays, "details": columns.details})


@dataclass(frozen=True)
class SplitFiles:
    """Maps the arrays in a split's folder."""

    folder: Path

    def array(self, name: str, dtype: str | np.dtype[Any], shape: tuple[int, ...]) -> NDArray[Any]:
        return np.asarray(npy.map_rows(self.folder / f"{name}.npy", dtype, shape))

    def offsets(self, name: str, rows: int, check_all: bool = True) -> Ints:
        return npy.map_offsets(self.folder / f"{name}.npy", rows, check_all)


def map_columns(root: Path, manifest: Manifest, split: str) -> SplitColumns:
    files, rows = SplitFiles(root / split), manifest.splits[split].rows
    labels, details = files.array("labels", "<i8", (rows,)), files.array("details", DETAIL, (rows,))
    return SplitColumns(labels, open_keys(files, rows), details, open_targets(files, manifest, rows))


def open_keys(files: ArrayFiles, rows: int) -> TextColumn:
    return open_texts(files, "keys", "key_offsets", rows, check_all=False)


def open_targets(files: ArrayFiles, manifest: Manifest, rows: int) -> Targets:
    targets = manifest.kind.open(files, rows, len(manifest.classes))
    types, recipes = (manifest.columns or {}).items(), manifest.recipe.by_field
    columns = {name: Column.open(files, f"column_{n}", rows, dtype) for n, (name, dtype) in enumerate(types)}
    fields = {name: Field.open(files, name, recipes[name], rows, own.classes) for name, own in manifest.fields.items()}
    return Bundle(targets, columns, fields) if columns or fields else targets


def fields_of(manifest: Manifest, labels: Ints, targets: Targets) -> dict[str, Field]:
    """Return every field of some rows, the first included, each with its raster."""
    first = Field(manifest.recipe, first_of(targets), labels, manifest.classes)
    fields = {next(iter(manifest.recipe.by_field)): first, **further_of(targets)}
    return fields | {each.field: replace(fields[each.field], raster=each.raster) for each in manifest.storage.fields}
