"""Plans what an edit does to each row, without touching any pixel."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pixmill.base.arrays import Ints, Mask
from pixmill.base.columns import TextColumn
from pixmill.base.display import printable, quoted
from pixmill.base.errors import SourceError, UsageError
from pixmill.editing.classes import ClassChange, Merges, Names, Renames
from pixmill.pipeline.appending.existing import ExistingRows
from pixmill.settings.recipe import Ratios
from pixmill.sources.exclusion import find_named
from pixmill.store.edits import Relabelled
from pixmill.store.excluded import Excluded
from pixmill.store.manifest import Manifest
from pixmill.store.report import find_rows, spelt
from pixmill.targets.protocol import Targets, rarest_classes, renamed_signature


@dataclass(frozen=True)
class Request:
    """The parsed arguments of `pixmill.edit`."""

    tables: tuple[Path | Mapping[str, object], ...]
    label_column: str | None
    label_map: Path | None
    new_classes: bool
    rename: Renames
    merge: Merges
    drop_classes: Names
    drop_keys: TextColumn
    split: Ratios | None
    seed: int | None


@dataclass(frozen=True)
class Plan:
    """The outcome of an edit. Each array has an item for each existing row."""

    change: ClassChange
    template: Manifest
    """The first size's old manifest, with the next classes, recipe and record of edits."""
    labels: Ints
    splits: Ints
    """-1 for a row that is dropped."""
    corrected: Ints
    """The rows whose label a table has changed."""
    excluded: Excluded | None
    relabelled: Relabelled | None
    """The new record of relabelled rows, or None if it stays as it is."""
    targets: Targets | None = None
    """The targets after a table's corrections. They are the same at every size."""
    is_own: Mask | None = None
    """If the splits are redrawn, the rows that their source put into val or test."""

    def targets_of(self, existing: ExistingRows, size_number: int) -> Targets:
        return _targets(existing, self.change, self.targets, size_number)


def _targets(existing: ExistingRows, change: ClassChange, corrected: Targets | None, size_number: int) -> Targets:
    return change.targets_of(existing, size_number) if corrected is None else corrected


def plan_edit(existing: ExistingRows, request: Request, warnings: list[str]) -> Plan:
    """Work out each row's next label and split, and the records that later appends need."""
    manifest, recipe = existing.manifest, existing.recipe
    change = ClassChange.of(manifest.classes, existing.edits, request.rename, request.merge, request.drop_classes)
    classes, labels = change.after, change.ids[existing.labels]
    stays: Mask = (labels >= 0) | (existing.labels < 0)
    if not manifest.kind.is_the_label:  # A row keeps its other classes, and without any it is a background.
        if not stays.all():
            shown = change.targets_of(existing, 0).shown_classes(labels)
            labels = np.where(stays, labels, rarest_classes(shown))
        stays[:] = True
    stated, deleted, corrected = (
        labels.copy(),
        _rows_to_drop(existing, request.drop_keys, warnings),
        np.zeros(0, np.int64),
    )
    targets = None
    if not manifest.kind.balances and len(change.after) < sum(name is not None for name in change.names):
        raise UsageError(f"{printable(existing.out)}: has {manifest.kind.plural}, which cannot be merged; drop one")
    if request.tables and not manifest.kind.is_the_label:
        targets, classes = _retargeted(existing, request, change, warnings)
        corrected = np.flatnonzero(targets.differs(change.targets_of(existing, 0)))
        labels[corrected] = rarest_classes(targets.shown_classes(labels))[corrected]
    elif request.tables:
        rows, ids, classes = _corrections(existing, request, change, warnings)
        labels[rows], stays[rows], corrected = ids, ids >= 0, rows[ids != stated[rows]]
    stays[deleted] = False
    if not (stays & existing.is_real).any():
        raise UsageError(f"{printable(existing.out)}: no row would be left; drop less")

    splits, is_own = existing.splits, None
    if request.split is not None:
        from pixmill.editing.splitting import find_own_rows, split_again

        recipe = replace(recipe, split=request.split, seed=recipe.seed if request.seed is None else request.seed)
        if recipe != existing.recipe or not manifest.edits:  # Repeating the same split changes nothing.
            is_own = find_own_rows(existing)
            splits = split_again(
                existing, recipe, labels, stays, is_own, lambda: _targets(existing, change, targets, 0)
            )
            if (splits[stays] < 0).any():
                raise UsageError(
                    f"{printable(existing.out)}: has images that {quoted(manifest.like or 'its reference')} trains on, "
                    "which cannot go into val or test; give train a share"
                )
    template = replace(manifest, classes=classes, recipe=recipe, edits=existing.edits.then(change.renamed))
    if manifest.kind.correct:
        relabelled = _retargeted_record(existing, change, classes, targets, corrected, stays)
    else:
        relabelled = _relabelled(existing, change, classes, stated, labels, corrected, stays)
    # Appends skip a dropped class by name. Rows that an edit had moved into it have another name in their source.
    leavers = np.union1d(deleted, [row for row in (*existing.relabelled_rows, *corrected) if not stays[row]])
    excluded = _excluded(existing, leavers.astype(np.int64))
    return Plan(
        change,
        template,
        labels,
        np.where(stays, splits, -1),
        corrected[stays[corrected]],
        excluded,
        relabelled,
        targets,
        is_own,
    )


def _corrections(
    existing: ExistingRows, request: Request, change: ClassChange, warnings: list[str]
) -> tuple[Ints, Ints, tuple[str, ...]]:
    from pixmill.editing.label_corrections import corrected_names, label_ids
    from pixmill.editing.table import read_corrections
    from pixmill.sources.label_map import read_label_map

    tables = [read_corrections(table, request.label_column, existing, warnings) for table in request.tables]
    names = corrected_names(
        tables, existing, read_label_map(request.label_map) if request.label_map else None, warnings
    )
    return np.fromiter(names, np.int64), *label_ids(names, change, existing, request.new_classes)


def _retargeted(
    existing: ExistingRows, request: Request, change: ClassChange, warnings: list[str]
) -> tuple[Targets, tuple[str, ...]]:
    from pixmill.editing.target_corrections import TargetCorrector
    from pixmill.sources.label_map import read_label_map

    editor = TargetCorrector(existing, change, request.new_classes, warnings)
    for table in request.tables:
        editor.apply(table, request.label_column, read_label_map(request.label_map) if request.label_map else None)
    return editor.targets, editor.classes


def _retargeted_record(
    existing: ExistingRows,
    change: ClassChange,
    classes: tuple[str, ...],
    targets: Targets | None,
    corrected: Ints,
    stays: Mask,
) -> Relabelled | None:
    """Return the record that `_relabelled` does, with a signature of the source's targets in place of a class name."""
    rows, record = np.union1d(existing.relabelled_rows, corrected), {}
    stated, now = (_targets(existing, change, each, 0) for each in (None, targets))
    for row, key in zip(rows.tolist(), map(spelt, existing.keys[rows]), strict=True):
        was = existing.relabelled.get(key)
        was = stated.overlay(row).signature(classes) if was is None else renamed_signature(was, change.renamed)
        if stays[row] and was != now.overlay(row).signature(classes):
            record[key] = was
    return None if record == existing.relabelled else record


def _relabelled(
    existing: ExistingRows,
    change: ClassChange,
    classes: tuple[str, ...],
    stated: Ints,
    labels: Ints,
    corrected: Ints,
    stays: Mask,
) -> Relabelled | None:
    """Return the source's class for each relabelled row, by key, or None if that record is unchanged.

    `stated` has the labels without this edit's corrections.
    """
    names, record = [*map(spelt, classes), ""], {}
    renamed = {spelt(old): spelt(new or "") for old, new in change.renamed.items()}
    rows = np.union1d(existing.relabelled_rows, corrected)
    for row, key in zip(rows.tolist(), map(spelt, existing.keys[rows]), strict=True):
        was = existing.relabelled.get(key)
        was = names[stated[row]] if was is None else renamed.get(was, was)
        if stays[row] and was != names[labels[row]]:
            record[key] = was
    return None if record == existing.relabelled else record


def _excluded(existing: ExistingRows, rows: Ints) -> Excluded | None:
    if not len(rows):
        return None
    earlier = existing.excluded
    sources = np.concatenate([earlier.sources, existing.details(rows)["source"]])
    return Excluded.of(TextColumn.concatenate([earlier.keys, existing.keys[rows]]), sources)


def _rows_to_drop(existing: ExistingRows, wanted: TextColumn, warnings: list[str]) -> Ints:
    """Return the rows that the keys in `wanted` name. A key that matches nothing gives a warning."""
    rows = find_rows(existing.keys, wanted)
    if (rows >= 0).all():
        return np.unique(rows)
    known = TextColumn.concatenate([existing.keys, existing.excluded.keys, existing.rejected_keys])
    named = find_named(known, wanted, doubts := list[str]())
    warnings += (doubt.replace("--exclude has", "to be dropped:", 1) for doubt in doubts)
    if not named.any():
        raise SourceError(warnings[-1])
    return np.flatnonzero(named[: len(existing)])
