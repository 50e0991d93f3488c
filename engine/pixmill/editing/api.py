"""`pixmill.edit`, which checks its arguments, plans the edit and commits it."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from pixmill.base.arrays import Ints
from pixmill.base.columns import TextColumn
from pixmill.base.display import counted, examples, printable, quoted
from pixmill.base.errors import RunError, UsageError
from pixmill.base.observer import Observer
from pixmill.editing.classes import Merges, Names, Renames, listed
from pixmill.editing.plan import Plan, Request, plan_edit
from pixmill.editing.writing import stage_edit
from pixmill.pipeline.appending.existing import ExistingRows
from pixmill.settings.values import PathLike, Paths, check_whole, parse_path, parse_paths, parse_split
from pixmill.sources.exclusion import read_exclusions
from pixmill.store.consistent_reads import read_manifests
from pixmill.store.manifest import Manifest
from pixmill.store.transaction import Transaction
from pixmill.system.machine import private_memory


@dataclass(frozen=True)
class Edited:
    """What an edit did, or with `dry_run` would do."""

    out: Path
    relabelled: int
    dropped: int
    moved: int
    """The rows that changed their split."""
    classes: tuple[str, ...] = field(repr=False)
    written: bool
    warnings: tuple[str, ...]
    datasets: dict[Path, Manifest] = field(repr=False)
    """The manifests as they are on disk, one for each size."""


def edit(
    out: PathLike,
    *,
    labels: Paths | Mapping[str, object] = (),
    label_column: str | None = None,
    label_map: PathLike | None = None,
    new_classes: bool = False,
    rename: Renames = (),
    merge: Merges = (),
    drop_classes: Names = (),
    drop_keys: Names = (),
    exclude: Paths = (),
    split: str | Mapping[str, float] | None = None,
    seed: int | None = None,
    dry_run: bool = False,
    restart: bool = False,
    observer: Observer | None = None,
) -> Edited:
    """Correct the dataset in `out`, in one transaction and without its sources.

    The keywords mirror the flags of `pixmill edit`. `labels` may also be {key: class}. `rename` is {old: new}, and
    `merge` is {new: [old, ...]}.
    """
    folder, observer, warnings = parse_path(out), observer or Observer(), list[str]()
    tables = (labels,) if isinstance(labels, Mapping) else parse_paths(labels)
    lists = parse_paths(exclude)
    keys = TextColumn.concatenate([TextColumn.of(listed(drop_keys)), *map(read_exclusions, lists)])
    if not (tables or rename or merge or drop_classes or lists or split or drop_keys != ()):
        raise UsageError("name an edit: --labels, --rename, --merge, --drop-class, --drop-key, --exclude or --split")
    if seed is not None and split is None:
        raise UsageError("--seed is for --split; add that, or leave it out")
    if (label_column or label_map or new_classes) and not tables:
        raise UsageError("--label-column, --label-map and --new-classes are for --labels; add that, or leave them out")
    request = Request(
        *(tables, label_column, None if label_map is None else parse_path(label_map), new_classes),
        *(rename, merge, drop_classes, keys),
        split=None if split is None else parse_split(split),
        seed=None if seed is None else check_whole("--seed", seed, 0),
    )
    read_manifests(folder)  # Nothing is made in a folder that is no dataset.
    try:
        with Transaction(folder, None) as transaction:
            existing = ExistingRows.to_change(folder, "edit")
            plan = plan_edit(existing, request, warnings)
            for warning in warnings:
                observer.warned(warning)
            changes = [*_describe_changes(existing, plan)]
            for message in changes or [f"{printable(folder)} needs no such edit; nothing was changed"]:
                observer.noted(message)
            datasets, written = existing.manifests, bool(changes) and not dry_run
            if written:
                datasets = _write(transaction, existing, plan, restart, observer)
    except OSError as error:
        where = printable(str(error.filename or folder))
        raise RunError(f"{where}: {error.strerror or error}; fix this, and run again") from error
    counts = len(plan.corrected), int((plan.splits < 0).sum()), len(_moved(existing, plan))
    return Edited(folder, *counts, plan.template.classes, written, tuple(warnings), datasets)


def _write(
    transaction: Transaction, existing: ExistingRows, plan: Plan, restart: bool, observer: Observer
) -> dict[Path, Manifest]:
    if transaction.is_unfinished and not restart:
        raise RunError(
            f"{printable(existing.out)}: holds an interrupted run, whose work an edit would spoil; "
            "run that command again first, or pass --restart to forget it"
        )
    transaction.clear()

    def advanced(done: int) -> None:
        observer.advanced("edit", done, len(existing), private_memory(os.getpid()))

    datasets = stage_edit(transaction, existing, plan, advanced)
    transaction.commit()
    return datasets


def _moved(existing: ExistingRows, plan: Plan) -> Ints:
    return np.flatnonzero((plan.splits >= 0) & (plan.splits != existing.splits))


def _describe_changes(existing: ExistingRows, plan: Plan) -> Iterator[str]:
    """Yield a line for each kind of change that the plan makes."""
    change, after = plan.change, plan.template
    if renamed := [f"{quoted(old)} to {quoted(new)}" for old, new in change.renamed.items() if new]:
        yield f"rename {', '.join(renamed[:10])}" + f", and {len(renamed) - 10:,} more" * (len(renamed) > 10)
    if gone := [old for old, new in change.renamed.items() if new is None]:
        yield f"drop {counted(len(gone), 'class', 'classes')}: {examples(gone, len(gone), 10)}"
    if fresh := after.classes[len(change.after) :]:
        yield f"add {counted(len(fresh), 'class', 'classes')}: {examples(fresh, len(fresh), 10)}"
    if shifted := [old for number, old in enumerate(change.before) if change.ids[number] not in (number, -1)]:
        yield f"give another id to {examples(shifted, len(shifted))}, so models must be trained again"
    kinds = {"relabel": plan.corrected, "drop": np.flatnonzero(plan.splits < 0), "move": _moved(existing, plan)}
    for verb, rows in kinds.items():
        if len(rows):
            where = " to another split" * (verb == "move")
            yield f"{verb} {counted(len(rows), 'row')}{where}: {examples(existing.keys[rows[:3]], len(rows))}"
    if after.recipe != existing.recipe:
        if plan.is_own is not None and (own := int((plan.is_own & (plan.splits > 0)).sum())):
            yield f"keep {counted(own, 'row')} in val and test, where the source has put them"
        yield "split later appends by these shares"
