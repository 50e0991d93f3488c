"""Checks whether an earlier `augment` into the same folder had the same input, and how far it got."""

import json
from contextlib import suppress
from pathlib import Path

import numpy as np

from pixmill.augmenting.rows import AugmentedRows
from pixmill.base.arrays import Ints
from pixmill.base.errors import DatasetError, UsageError
from pixmill.store.files import replace_file
from pixmill.store.manifest import AUGMENT_SETTINGS, Manifest, json_bytes
from pixmill.store.snapshot import Snapshot
from pixmill.store.split import COPY
from pixmill.store.transaction import Transaction
from pixmill.store.truncation import digest_of
from pixmill.train.augment import Augment

_RECORD = "augment.json"


def finished(folder: Path, made: AugmentedRows, template: Manifest, settings: bytes) -> Manifest | None:
    """Return the manifest of the dataset in `folder` if it is intact and holds exactly these rows, or else None."""
    with suppress(DatasetError, OSError, UsageError, KeyError, TypeError, ValueError):
        snapshot = Snapshot.open(folder)
        columns, manifest = [split.columns for split in snapshot.splits.values()], snapshot.manifest
        details = np.concatenate([each.details for each in columns])
        originals = details["pixels"][details["flags"] & COPY == 0]
        labels = np.concatenate([each.labels for each in columns])
        keys = np.concatenate([each.keys.blob for each in columns])
        targets = columns[0].targets.concatenate([each.targets for each in columns])
        sizes = np.array([*map(len, (each.labels for each in columns))])
        digest = digest_of([sizes, keys, labels, originals, *targets.arrays().values()])
        found = _parsed((folder / AUGMENT_SETTINGS).read_bytes()), manifest.classes, digest
        if found == (_parsed(settings), template.classes, made.digest()):
            return manifest
    return None


def _parsed(settings: bytes) -> object:
    """Return stored settings in a form that is equal whether or not they name the effects that are off."""
    values = json.loads(settings)
    return {**values, "augment": Augment(**values["augment"])}


class Checkpoints:
    """Records how many train rows are safely in the staged file, so that the same command can continue from there."""

    def __init__(self, transaction: Transaction, made: AugmentedRows, settings: bytes) -> None:
        self._transaction, self._run = transaction, [made.digest(), settings.decode(), made.hole_levels.tolist()]
        self.path, self.earlier = transaction.staged / "train/images.npy", 0
        with suppress(OSError, ValueError):
            *run, rows = json.loads((transaction.folder / _RECORD).read_bytes())
            if run == self._run and transaction.holds_rows and self.path.stat().st_size >= made.bytes_up_to(rows):
                self.earlier = rows
        self._train_rows = made.train_rows
        if not self.earlier:
            (transaction.folder / _RECORD).unlink(missing_ok=True)
            transaction.unstage()

    def reached(self, rows: Ints) -> None:
        if (count := min(int(rows.max()) + 1, self._train_rows)) > self.earlier:
            if not self._transaction.holds_rows:
                self._transaction.keep_staged()
            replace_file(self._transaction.folder / _RECORD, json_bytes([*self._run, count]))
