"""Opening one consistent version of a dataset, which is what every reader starts from."""

from __future__ import annotations

import csv
from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from pixmill.base.arrays import Hashes
from pixmill.base.display import printable
from pixmill.base.errors import DatasetError
from pixmill.store.consistent_reads import read_consistently, work_folder
from pixmill.store.edits import RELABELLED, Relabelled
from pixmill.store.excluded import EXCLUDED, Excluded
from pixmill.store.files import file_checksum
from pixmill.store.integrity import label_problems, manifest_problems, refuse, size_problems
from pixmill.store.manifest import CHECKSUMS, Manifest
from pixmill.store.npy import REPAIR
from pixmill.store.reference import REFERENCE
from pixmill.store.report import REJECTS, RejectRow, text_of
from pixmill.store.rows.extents import Extents
from pixmill.store.rows.fields import FieldRows
from pixmill.store.rows.protocol import Layer, Rows
from pixmill.store.split import SplitColumns, map_columns
from pixmill.store.transaction import is_growing
from pixmill.system.files import HOLDS_OPEN_FILES


@dataclass(frozen=True)
class StoredSplit:
    """The mapped rows and columns of one split."""

    rows: Rows
    columns: SplitColumns
    fields: Mapping[str, FieldRows] = field(default_factory=dict)
    """The pixels of the fields that have any."""

    @staticmethod
    def open(folder: Path, manifest: Manifest, split: str) -> StoredSplit:
        storage, where = manifest.storage, (folder / split, manifest.splits[split].rows)
        fields = {layer.field: FieldRows.open(layer, *where) for layer in storage.fields}
        return StoredSplit(storage.open(*where), map_columns(folder, manifest, split), fields)


@dataclass(frozen=True)
class Snapshot:
    """One version of a dataset.

    Its arrays are memory maps that later writers do not disturb; reports are read lazily.
    """

    folder: Path
    manifest: Manifest
    splits: dict[str, StoredSplit]

    @staticmethod
    def open(
        folder: Path,
        choose: Callable[[Manifest], Iterable[str]] = lambda manifest: manifest.splits,
        trusting: bool = False,
    ) -> Snapshot:
        """Map the splits that `choose` names.

        `trusting` skips the checks, for callers that report damage themselves.
        """

        def read() -> Snapshot:
            manifest = Manifest.read(folder)
            splits = {name: StoredSplit.open(folder.absolute(), manifest, name) for name in choose(manifest)}
            for name, split in {} if trusting else splits.items():
                if not is_growing(work_folder(folder)):
                    refuse(size_problems(folder, manifest, name))
                refuse(label_problems(folder, manifest, name, split.columns))
            return Snapshot(folder.absolute(), manifest, splits)

        return read_consistently(folder, read)

    def for_writer(self) -> Snapshot:
        """Return a snapshot without open files, on systems where an open file would block a commit.

        Read its rows through `extents`.
        """
        if not HOLDS_OPEN_FILES:
            return self
        storage = self.manifest.storage
        bare = {
            name: StoredSplit(storage.open(self.folder / name, 0), own.columns) for name, own in self.splits.items()
        }
        return replace(self, splits=deepcopy(bare))

    def check_manifest(self) -> None:
        """Check the manifest against SHA256SUMS. If that file is lost, the manifest is trusted."""
        if (self.folder / CHECKSUMS).exists():
            refuse(manifest_problems(self.folder, self.manifest))

    def check_splits(self) -> None:
        """Verify the checksums of the manifest and of the opened splits, before they are copied or exported."""
        self.check_manifest()
        self.check(name for name in self.manifest.files if name.partition("/")[0] in self.splits)

    def check(self, names: Iterable[str]) -> None:
        """Verify the checksums of some files.

        A file that is copied into a new version gets a new checksum, so damage must be found first.
        """
        for name in names:
            if not ((self.folder / name).exists() and file_checksum(self.folder / name) == self.manifest.files[name]):
                raise DatasetError(f"{printable(self.folder / name)}: has changed since it was written; {REPAIR}")

    def check_columns(self) -> None:
        """Verify the checksums of the files that a new version copies, except the files of rows."""
        reports, layers = (REJECTS, self.manifest.fault_report), {each.file_name for each in self.manifest.layers}
        names = (name for name in self.manifest.files if name in reports or name.endswith((".npy", ".bin")))
        self.check(name for name in names if name.rpartition("/")[2] not in layers)

    def extents(self, layer: Layer) -> Extents:
        """Locate a layer's rows, split after split. The caller must hold the writer's lock."""
        counts = {name: self.manifest.splits[name].rows for name in self.splits}
        return Extents.concatenate([layer.extents(self.folder / name, rows) for name, rows in counts.items()])

    def rejects(self) -> Iterator[RejectRow]:
        return ((text_of(row[0]), row[1], text_of(row[2])) for row in self._report(REJECTS) if len(row) == 3)

    def faults(self) -> Iterator[tuple[str, ...]]:
        return (tuple(map(text_of, row)) for row in self._report(self.manifest.fault_report) if row)

    def excluded(self) -> Excluded:
        self.check({EXCLUDED} & self.manifest.files.keys())
        sources = np.fromiter((int(source) for _, source in self._report(EXCLUDED)), np.uint32)
        return Excluded.of((text_of(key) for key, _ in self._report(EXCLUDED)), sources)

    def relabelled(self) -> Relabelled:
        self.check({RELABELLED} & self.manifest.files.keys())
        return {text_of(key): text_of(was) for key, was in self._report(RELABELLED)}

    def reference(self) -> Hashes:
        """Return the digests of the images that must stay out of val and test. Only `--like` gives any."""
        if REFERENCE not in self.manifest.files:
            return np.zeros(0, np.uint64)
        self.check([REFERENCE])
        return np.asarray(np.load(self.folder / REFERENCE))

    def _report(self, name: str | None) -> Iterator[list[str]]:
        if name is not None and name in self.manifest.files:
            with (self.folder / name).open(newline="", encoding="utf-8", errors="replace") as file:
                rows = csv.reader(file)
                next(rows, None)
                yield from rows
