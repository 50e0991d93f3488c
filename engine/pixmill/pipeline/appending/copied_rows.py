"""Copies existing rows into a dataset's next version, and verifies them so that damage never gets a new checksum."""

from collections.abc import Callable

import numpy as np

from pixmill.base.arrays import Bytes, Hashes, Ints, Mask
from pixmill.base.columns import TextColumn
from pixmill.base.display import printable, quoted
from pixmill.base.errors import DatasetError
from pixmill.pipeline.appending.existing import ExistingRows
from pixmill.settings.recipe import SPLITS
from pixmill.store.digests import CHECKSUM
from pixmill.store.manifest import Moments
from pixmill.store.npy import REPAIR
from pixmill.store.rows.extents import Extents, row_digests
from pixmill.store.snapshot import Snapshot
from pixmill.store.unchanged_splits import Unmoved


def checked_read(
    snapshot: Snapshot, extents: Extents, digests: Callable[[Ints], Hashes], keys: TextColumn
) -> Callable[[Ints, Bytes], None]:
    """Wrap `extents.read` so that it raises `DatasetError` for a row that does not match its checksum."""

    def read(rows: Ints, into: Bytes) -> None:
        extents.read(rows, into)
        _check(snapshot, into, extents.lengths[rows], digests(rows), lambda wrong: keys[int(rows[wrong])])

    return read


def _check(snapshot: Snapshot, data: Bytes, lengths: Ints, digests: Hashes, key: Callable[[int], str]) -> None:
    for wrong in np.flatnonzero((row_digests(data, lengths) != digests)[:, CHECKSUM]).tolist():
        raise DatasetError(
            f"{printable(snapshot.folder)}: the stored pixels of {quoted(key(wrong))} are damaged; {REPAIR}"
        )


def moments_of(existing: ExistingRows, number: int, counted: Mask) -> Moments:
    """Return the pixel statistics of the `counted` existing rows.

    They are the stored sums, less the rows that leave train, plus those that enter it.
    """
    snapshot, was_counted = existing.snapshots[number], (existing.splits == 0) & existing.is_real
    manifest = snapshot.manifest
    if np.array_equal(counted, was_counted):
        return manifest.moments
    totals, extents = manifest.moments.totals, existing.extents(number)
    for sign, chosen in ((-1, was_counted & ~counted), (1, ~was_counted & counted)):
        for rows, data in extents.blocks(np.flatnonzero(chosen)):
            digests, keys = existing.details(rows, number)["pixels"], existing.keys[rows]
            _check(snapshot, data, extents.lengths[rows], digests, keys.__getitem__)
            totals += sign * manifest.storage.sums(data, extents.lengths[rows]).astype(object)
    return Moments.of(manifest.size, manifest.recipe, int(counted.sum()), totals)


def find_unmoved(existing: ExistingRows, number: int, splits: Ints, touched: Mask, has_classes: bool) -> Unmoved:
    """Return the splits whose files the next version can reuse.

    `splits` holds the next split of each existing row, and then of each new row. `touched` marks the rows that change
    in more than their label.
    """
    snapshot, old = existing.snapshots[number], len(existing)
    moving = touched | (splits[:old] != existing.splits)
    numbers = {*np.unique(np.concatenate([existing.splits[moving], splits[:old][moving], splits[old:]])).tolist()}
    if has_classes != bool(snapshot.manifest.classes) and not existing.is_real.all():
        numbers.add(0)  # CIFAR batches of train hold placeholders only where there are no classes.
    still = frozenset(name for name in snapshot.splits if SPLITS.index(name) not in numbers)
    companions = snapshot.manifest.storage.companions
    snapshot.check(f"{name}/{layer.file_name}" for name in snapshot.splits.keys() - still for layer in companions)
    return Unmoved(snapshot, still)
