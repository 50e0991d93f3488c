"""`pixmill.export`, and the table of what each format can hold."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pixmill.base.display import printable
from pixmill.base.errors import RunError, UsageError
from pixmill.base.observer import Observer
from pixmill.exporting import cifar10, cifar100, cifar_bin, folder, imagenet32, normalized, rasters, webdataset, yolo
from pixmill.exporting.coarse import CoarseMap, read_coarse_map
from pixmill.exporting.destination import check_destination, staged
from pixmill.exporting.export import Export, SplitRows
from pixmill.settings.recipe import check_choice, check_whole
from pixmill.store.cifar.collection import read_collection
from pixmill.store.cifar.dataset import CifarDataset, describe, split_batches
from pixmill.store.consistent_reads import read_consistently
from pixmill.store.opening import is_cifar, open_splits
from pixmill.store.snapshot import Snapshot
from pixmill.system.machine import private_memory
from pixmill.targets.protocol import Kind


@dataclass(frozen=True)
class _Format:
    write: Callable[[Export], None]
    has_batches: bool = False
    has_coarse: bool = False
    has_files: bool = False
    """Whether each image is a file, which may have any size."""
    takes_any_kind: bool = False
    has_table: bool = False
    """Whether it holds kept columns, and targets that do not depend on the pixels."""
    takes_deep: bool = False
    """Whether it holds more than 8-bit colour."""
    kind: Kind | None = None
    """The targets that it needs. None where it writes the labels alone."""

    @property
    def takes_extras(self) -> bool:
        """Whether it holds kept columns and the fields after the first."""
        return self.takes_any_kind or self.has_table

    def takes(self, kind: Kind) -> bool:
        return self.takes_any_kind or (self.has_table and (bool(kind.raster) or not kind.follows_geometry))


FORMATS = {
    "cifar10": _Format(cifar10.write, has_batches=True),
    "cifar100": _Format(cifar100.write, has_batches=True, has_coarse=True),
    "cifar-bin": _Format(cifar_bin.write, has_batches=True, has_coarse=True),
    "imagenet32": _Format(imagenet32.write, has_batches=True),
    "folder": _Format(folder.write, has_files=True, has_table=True, takes_deep=True),
    "normalized": _Format(normalized.write, takes_deep=True),
    "yolo": _Format(yolo.write, has_files=True, kind=yolo.KIND),
    "webdataset": _Format(webdataset.write, has_batches=True, has_files=True, takes_any_kind=True, takes_deep=True),
}


@dataclass(frozen=True)
class Exported:
    path: Path
    format: str
    splits: dict[str, int]
    """The number of images written for each split."""
    placeholders: int
    """The rows left out because they stand for rejected images."""


def export(
    out: str | os.PathLike[str],
    dest: str | os.PathLike[str],
    format: str,
    *,
    batch_rows: int | None = None,
    coarse_map: CoarseMap | None = None,
    observer: Observer | None = None,
) -> Exported:
    """Write the dataset `out`, or any CIFAR files that `pixmill.open` reads, into the new or empty folder `dest`.

    The keywords mirror the flags of `pixmill export`. Raises `PixmillError`, and then leaves `dest` as it was.
    """
    source, target, listener = Path(out).expanduser(), Path(dest).expanduser(), observer or Observer()
    check_choice("--format", format, list(FORMATS))
    chosen = FORMATS[format]
    if batch_rows is not None:
        batch_rows = check_whole("--batch-rows", batch_rows, 1)
        if not chosen.has_batches:
            raise UsageError(f"--format {format} has no batches; leave out --batch-rows")
    if coarse_map is not None and not chosen.has_coarse:
        raise UsageError(f"--format {format} has no coarse classes; choose cifar100 or cifar-bin for --coarse-map")
    try:
        check_destination(target, source)
        parts, coarse_classes = _read(source, listener)
        manifest = parts[0].dataset.manifest
        if (deep := manifest.recipe.deep) and not (deep.is_picture or chosen.takes_deep):
            able = " or ".join(name for name, each in FORMATS.items() if each.takes_deep)
            raise UsageError(
                f"{printable(source)}: has {deep}, and --format {format} needs 8-bit colour; choose {able}"
            )
        if not (manifest.row_shape or chosen.has_files):
            raise UsageError(
                f"{printable(source)}: is packed, and --format {format} needs images of one size; choose folder or "
                f"webdataset, or first run `pixmill convert {printable(source)} fixed --size 32`"
            )
        if manifest.columns and not chosen.takes_extras:
            listener.warned(f"{format} has no place for the kept columns; --format folder or webdataset keeps them")
        if format == "folder" and manifest.storage.fields:
            chosen = replace(chosen, write=rasters.write)
        if not (chosen.takes(manifest.kind) or (chosen.has_table and manifest.fields)):
            _check_targets(source, manifest.kind, format, listener)
        if manifest.fields and not chosen.takes_extras:
            lost = " and ".join(manifest.fields)
            listener.warned(f"{format} has no place for {lost}; --format folder or webdataset keeps every field")
        if coarse_map is not None:
            coarse_classes, table = read_coarse_map(coarse_map, manifest.classes)
            parts = [replace(part, coarse=table[part.labels]) for part in parts]
        done, total = 0, sum(map(len, parts))

        def advance(count: int) -> None:
            nonlocal done
            done += count
            listener.advanced("export", done, total, private_memory(os.getpid()))

        advance(0)
        with staged(target) as files:
            filled = [part for part in parts if len(part)]
            job = Export(source, manifest, filled, coarse_classes, batch_rows, files, advance, listener.warned)
            chosen.write(job)
            if manifest.fields and chosen.takes_extras:
                job.write_field_list()
    except OSError as error:
        raise RunError(f"{printable(target)}: {error.strerror or error}; nothing was exported") from error
    placeholders = sum(len(part.dataset) for part in parts) - total
    return Exported(target, format, {part.name: len(part) for part in filled}, placeholders)


def _check_targets(source: Path, kind: Kind, format: str, observer: Observer) -> None:
    """Raise `UsageError` if the format cannot hold this kind of target, or warn if it keeps only the labels."""
    needed = FORMATS[format].kind
    if needed and needed is not kind:
        raise UsageError(
            f"{printable(source)}: has no {needed.plural}, which --format {format} needs; choose --format folder"
        )
    if not needed and not kind.label_serves:
        able = " or ".join(name for name, each in FORMATS.items() if each.takes(kind) or each.kind is kind)
        raise UsageError(f"{printable(source)}: has {kind.plural}, which --format {format} cannot hold; choose {able}")
    if not needed and not kind.is_the_label:
        advice = "".join(f"; --format {name} keeps them" for name, each in FORMATS.items() if each.kind is kind)
        observer.warned(f"{format} has no {kind.plural}, so each image gets its rarest class{advice}")


def _read(source: Path, observer: Observer) -> tuple[list[SplitRows], tuple[str, ...] | None]:
    """Return the splits, and the coarse classes where the source has its own, as CIFAR-100 does."""
    if not is_cifar(source):
        read_consistently(source, lambda: Snapshot.open(source).check_splits())
        return [SplitRows.of(dataset) for dataset in open_splits(source)], None
    collection = read_collection(source)
    manifest = describe(collection)
    for warning in collection.warnings:
        observer.warned(warning)
    parts = [SplitRows.of(CifarDataset.of(collection, manifest, split)) for split in manifest.splits]
    if not all("coarse" in batch.labels for batch in collection.batches):
        return parts, None
    coarse, splits = collection.labels(True), split_batches(collection)
    parts = [replace(part, coarse=np.concatenate([coarse[number] for number in splits[part.name]])) for part in parts]
    return parts, collection.classes(True)
