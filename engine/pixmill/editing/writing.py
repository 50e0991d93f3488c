"""Writes an edited dataset into a transaction. A split that gains and loses no row keeps its files."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from pixmill.base.arrays import Bytes, Ints, Records
from pixmill.editing.classes import Renumbering
from pixmill.editing.plan import Plan
from pixmill.pipeline.appending.copied_rows import checked_read, find_unmoved, moments_of
from pixmill.pipeline.appending.existing import ExistingRows
from pixmill.store.manifest import Manifest, dataset_name
from pixmill.store.metadata import Reports
from pixmill.store.own_splits import SPLIT_FLAGS, split_flags
from pixmill.store.preview import preview_png
from pixmill.store.report import spelt
from pixmill.store.streaming import RowSource
from pixmill.store.transaction import Transaction
from pixmill.store.unchanged_splits import Unmoved
from pixmill.store.writer import Contents, write_dataset


def stage_edit(
    transaction: Transaction, existing: ExistingRows, plan: Plan, advanced: Callable[[int], None]
) -> dict[Path, Manifest]:
    """Stage the edited dataset of each size, and return the manifests by the folders that they will have."""
    renumberings = [plan.change.renumbering(each.manifest) for each in existing.snapshots]
    if any(renumberings) or (plan.splits != existing.splits).any():
        existing.check_columns()
    touched, has_classes = np.full(len(existing), any(renumberings)), bool(plan.template.classes)
    sizes = [find_unmoved(existing, n, plan.splits, touched, has_classes) for n in range(len(existing.snapshots))]
    transaction.check_room(sum(map(_rewritten_bytes, sizes)))
    datasets = {}
    for number, unmoved in enumerate(sizes):
        old, fields = unmoved.snapshot.manifest, ("classes", "recipe", "edits")
        name = dataset_name(old.recipe, old.size)
        datasets[existing.out / name] = write_dataset(
            transaction.staged / name,
            replace(old, **{field: getattr(plan.template, field) for field in fields}),
            _contents(existing, number, plan),
            _sources(existing, number, renumberings[number], is_copied=len(unmoved.splits) < len(old.splits)),
            cifar=old.has_cifar,
            draw=preview_png,
            advanced=advanced,
            unmoved=unmoved,
        )
    return datasets


def _rewritten_bytes(unmoved: Unmoved) -> int:
    manifest = unmoved.snapshot.manifest
    rewritten = tuple(f"{split}/" for split in manifest.splits.keys() - unmoved.splits)
    return sum(checksum.size for name, checksum in manifest.files.items() if name.startswith(rewritten)) * (
        1 + manifest.has_cifar
    )


def _contents(existing: ExistingRows, number: int, plan: Plan) -> Contents:
    faults = None
    if len(dropped := np.flatnonzero(plan.splits < 0)) and existing.manifest.fault_report:
        gone = set(map(spelt, existing.keys[dropped]))
        faults = (row for row in existing.snapshots[number].faults() if row[0] not in gone)

    def details(rows: Ints) -> Records:
        records = existing.details(rows, number)
        if plan.is_own is not None:
            flags = split_flags(plan.template, plan.splits[rows], plan.is_own[rows])
            records["flags"] = records["flags"] & ~SPLIT_FLAGS | flags
        return records

    return Contents(
        order=np.arange(len(existing)),
        splits=plan.splits,
        labels=plan.labels,
        placeholders=~existing.is_real,
        keys=existing.keys,
        targets=plan.targets_of(existing, number),
        details=details,
        moments=lambda: moments_of(existing, number, (plan.splits == 0) & existing.is_real),
        reports=Reports(None, faults, plan.excluded, plan.relabelled),
    )


def _sources(existing: ExistingRows, number: int, renumber: Renumbering | None, is_copied: bool) -> list[RowSource]:
    """Return a row source for each layer. Unless some row `is_copied`, only the preview reads them."""
    snapshot = existing.snapshots[number]
    pixels, *others = map(snapshot.extents, snapshot.manifest.layers)
    checked = checked_read(snapshot, pixels, lambda rows: existing.details(rows, number)["pixels"], existing.keys)
    first = RowSource(pixels.lengths, checked if is_copied else pixels.read)
    sources = [first, *(RowSource(each.lengths, each.read) for each in others)]
    if renumber:
        place = -len(snapshot.manifest.storage.fields)  # That of the first field's layer.

        def read_renumbered(rows: Ints, into: Bytes) -> None:
            others[place].read(rows, into)
            renumber(into, others[place].lengths[rows])

        sources[place] = replace(sources[place], read=read_renumbered)
    return sources
