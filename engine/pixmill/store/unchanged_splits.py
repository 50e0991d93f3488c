"""Updating splits whose rows do not move, by rewriting only the files in which a label or a target changes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixmill.base.arrays import Ints, Mask
from pixmill.base.columns import TextColumn, chunks
from pixmill.base.display import printable
from pixmill.base.errors import DatasetError
from pixmill.store.cifar.writer import Batch, batch_closing, batch_opening
from pixmill.store.files import FileSet, wait_for_all
from pixmill.store.npy import REPAIR
from pixmill.store.snapshot import Snapshot
from pixmill.store.split import write_arrays
from pixmill.targets.protocol import Targets

_BLOCK = 16 << 20


@dataclass(frozen=True)
class Unmoved:
    """The splits of the previous version whose files a new version can reuse."""

    snapshot: Snapshot
    splits: frozenset[str]
    """The splits that keep their rows, keys and details."""

    def carry(self, files: FileSet, split: str, labels: Ints, targets: Targets) -> None:
        old = self.snapshot.splits[split].columns
        before = {"labels": old.labels, **old.targets.arrays()}
        after = {"labels": np.asarray(labels, "<i8"), **targets.arrays()}
        changed = {name: values for name, values in after.items() if not _same(values, before.get(name))}
        replaced = {f"{split}/{name}.npy" for name in before if name in changed or name not in after}
        self.snapshot.check(replaced)
        write_arrays(files, split, changed)
        for name in self.snapshot.manifest.files.keys() - replaced:
            if name.startswith(f"{split}/"):
                files.keep(name)

    def carry_batches(self, files: FileSet, split: str, labels: Ints, batches: Sequence[Batch], wanted: Mask) -> None:
        old, rows = self.snapshot.splits[split].columns, np.flatnonzero(wanted)
        differs = (labels != old.labels)[wanted]
        for batch in batches:
            if differs[batch.rows].any():
                self._relabel(files, batch, labels[rows[batch.rows]], old.keys[rows[batch.rows]])
            else:
                files.keep(batch.name)

    def _relabel(self, files: FileSet, batch: Batch, labels: Ints, keys: TextColumn) -> None:
        """Copy a CIFAR batch with new labels.

        The labels follow the pixels, so one pass over the pixels serves both the old checksum and the new.
        """
        manifest, path = self.snapshot.manifest, self.snapshot.folder / batch.name
        row_bytes, file = math.prod(manifest.shape), files.create(batch.name)
        with path.open("rb") as old:
            for part in chunks(len(batch_opening(batch, row_bytes)) + len(labels) * row_bytes, _BLOCK):
                earlier = files.take_pending()
                file.write(old.read(part.stop - part.start))
                wait_for_all(earlier)
            wait_for_all(files.take_pending())
            digest = file.hash_so_far()
            digest.update(old.read())
        if digest.hexdigest() != manifest.files[batch.name].sha256:
            raise DatasetError(f"{printable(path)}: has changed since it was written; {REPAIR}")
        for piece in batch_closing(labels, keys):
            file.write(piece)
        files.finish(batch.name)


def _same(ours: NDArray[Any], theirs: NDArray[Any] | None) -> bool:
    return (
        theirs is not None
        and ours.dtype == theirs.dtype
        and np.array_equal(ours, theirs, equal_nan=ours.dtype.kind == "f")
    )
