"""`pixmill.augment`: a new dataset whose train split also holds augmented copies of each row."""

import math
import os
import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path

from pixmill.augmenting.checkpoints import Checkpoints, finished
from pixmill.augmenting.copies import count_copies, plan_copies
from pixmill.augmenting.rows import AugmentedRows
from pixmill.base.display import byte_size, counted, printable
from pixmill.base.errors import DatasetError, RunError, UsageError
from pixmill.base.observer import Observer
from pixmill.settings.recipe import check_whole
from pixmill.store.batches import wants_batches
from pixmill.store.dataset import Dataset
from pixmill.store.manifest import AUGMENT_SETTINGS, Manifest, json_bytes
from pixmill.store.metadata import Reports
from pixmill.store.opening import open_splits
from pixmill.store.preview import preview_png
from pixmill.store.snapshot import Snapshot
from pixmill.store.split import COPY
from pixmill.store.transaction import Transaction, check_output, output_bytes
from pixmill.store.verify import verify
from pixmill.store.writer import write_dataset
from pixmill.system.machine import private_memory
from pixmill.train.augment import Augment

MAX_COPIES = 1000


@dataclass(frozen=True)
class Augmented:
    path: Path
    added: int
    manifest: Manifest = field(repr=False)
    written: bool = True
    """False where `dest` was up to date."""


def augment(
    out: str | os.PathLike[str],
    dest: str | os.PathLike[str],
    *,
    copies: int | None = None,
    augment: Augment | None = None,
    balance: bool = False,
    seed: int = 0,
    restart: bool = False,
    observer: Observer | None = None,
) -> Augmented:
    """Write to `dest` the dataset `out`, with `copies` augmented copies added for each train image.

    `balance` adds more, until each class is as large as the largest. `copies` defaults to 1, or to 0 with `balance`.
    `augment` defaults to a random crop and a flip. `restart` replaces a dataset in `dest`.
    The same call again continues an interrupted run, and leaves a finished one as it is.
    """
    source, target, observer = Path(out).expanduser(), Path(dest).expanduser(), observer or Observer()
    copies = int(not balance) if copies is None else check_whole("--copies", copies, int(not balance), MAX_COPIES)
    seed = check_whole("--seed", seed, 0)
    splits = open_splits(source)
    train = _train_of(source, splits, balance)
    effects = _check_effects(augment, train.manifest)
    check_output(target, [source])
    if source.resolve() in target.resolve().parents:
        raise UsageError(f"{printable(target)}: lies in the dataset that is augmented; choose a folder outside it")
    counts = count_copies(train, copies, balance, seed)
    settings = json_bytes({"copies": copies, "balance": bool(balance), "seed": seed, "augment": effects.to_json()})
    made = AugmentedRows(splits, plan_copies(train, counts, seed), effects)
    try:
        with Transaction(target, None) as transaction:
            if transaction.datasets() and not restart:
                if manifest := finished(target, made, train.manifest, settings):
                    observer.noted(f"{printable(target)} is up to date; nothing was changed")
                    return Augmented(target, int(counts.sum()), manifest, written=False)
                raise RunError(
                    f"{printable(target)}: holds another dataset; "
                    f"choose another folder, or {transaction.restart_advice()}"
                )
            transaction.refuse_unrelated_files()
            rows, recipe = int(counts.sum()) + sum(map(len, splits)), train.manifest.recipe
            (cifar,) = wants_batches(replace(recipe, sizes=(train.manifest.size,)), rows, observer.warned)
            reports = replace(_checked_reports(source, train.manifest), extras={AUGMENT_SETTINGS: settings})
            marks = Checkpoints(transaction, made, settings)
            _check_room(transaction, train, rows - marks.earlier, cifar)
            if marks.earlier:
                observer.noted(f"continuing after the {counted(marks.earlier, 'row')} of an interrupted run")
            observer.advanced("augment", 0, rows, 0)
            manifest = write_dataset(
                transaction.staged,
                train.manifest,
                made.contents(reports),
                [made.source(marks.path.parent, marks.earlier, marks.reached)],
                cifar=cifar,
                draw=preview_png,
                advanced=lambda done: observer.advanced("augment", done, rows, private_memory(os.getpid())),
                begun={"train/images.npy": made.bytes_up_to(marks.earlier)} if marks.earlier else None,
            )
            if (share := made.share_unchanged()) > 0.1:
                observer.warned(
                    f"{share:.0%} of the copies equal their original; add an effect, such as --crop-padding 4"
                )
            transaction.commit(afresh=True)
    except OSError as error:
        raise RunError(
            f"{printable(str(error.filename or target))}: {error.strerror or error}; fix this, and run again"
        ) from error
    return Augmented(target, int(counts.sum()), manifest)


def _train_of(source: Path, splits: list[Dataset], balance: bool) -> Dataset:
    train, where = splits[0], printable(source)
    for kind in (kind for kind in train.manifest.kinds.values() if kind.follows_geometry):
        raise UsageError(f"{where}: has {kind.plural}, which `augment` cannot move; use {kind.loader}, which does")
    if deep := train.manifest.recipe.deep:
        raise UsageError(f"{where}: has {deep}, and `augment` needs 8-bit colour; pass augment= to pixmill.Loader")
    if train.is_packed:
        raise UsageError(f"{where}: is packed, so the loader augments it as it crops; pass augment= to pixmill.Loader")
    if train.split != "train" or train.placeholders.all():
        raise UsageError(f"{where}: has no train images, and only those are augmented; convert with --split train")
    if (train.details["flags"] & COPY).any():
        raise UsageError(f"{where}: is already augmented; augment the original, with more --copies")
    if balance and not (kind := train.manifest.kind).balances:
        raise UsageError(f"{where}: has {kind.plural}, which form no classes to top up; leave out --balance")
    if balance and not (train.labels >= 0).any():
        raise UsageError(f"{where}: has no labels in train, so there are no classes to top up; leave out --balance")
    return train


def _check_effects(effects: Augment | None, manifest: Manifest) -> Augment:
    if effects is None:
        return Augment(crop_padding=max(1, min(manifest.size) // 8), flip=0.5)
    if not isinstance(effects, Augment):
        raise UsageError(f"augment takes a pixmill.Augment; got {effects!r}")
    if effects.mixes:
        raise UsageError("MixUp and CutMix blend labels, and a dataset stores one for each row; use them in the Loader")
    if name := effects.random_crop:
        raise UsageError(f"{name} draws another crop in each epoch; use it in the Loader, or zoom with scale")
    if effects.filter != Augment.filter:
        raise UsageError("filter says how a loader resizes its crops, and copies are not resized; leave it out")
    if effects == Augment():
        raise UsageError("every effect is off, so the copies would equal their originals; name one, such as --flip 0.5")
    return effects


def _check_room(transaction: Transaction, train: Dataset, rows: int, cifar: bool) -> None:
    key_bytes = rows * (len(train.keys.blob) // len(train) + 10)
    needed = output_bytes([rows * math.prod(train.manifest.shape)], [cifar], rows, key_bytes)
    if needed > (free := shutil.disk_usage(transaction.folder).free):
        raise RunError(
            f"{printable(transaction.out)}: the disk has {byte_size(free)} free, and {rows:,} rows need "
            f"{byte_size(needed)}; make room, or ask for fewer copies"
        )


def _checked_reports(source: Path, manifest: Manifest) -> Reports:
    if not manifest.files:
        return Reports()
    if problems := verify(source).problems:  # What is copied gets new hashes, which would hide damage.
        raise DatasetError(problems[0])
    snapshot = Snapshot.open(source)
    return Reports(snapshot.rejects(), snapshot.faults(), snapshot.excluded(), reference=snapshot.reference())
