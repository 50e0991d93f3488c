"""Reads another pixmill dataset as a source, keeping its class ids, splits, groups, targets and columns."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np

from pixmill.base.addresses import is_remote
from pixmill.base.columns import TextColumn
from pixmill.base.display import printable, quoted
from pixmill.base.errors import SourceError
from pixmill.settings.recipe import SPLITS
from pixmill.sources.fs import access
from pixmill.sources.fs.pixel_rows import EncodedRows, RawRows, StoredFile, as_source_errors
from pixmill.sources.listing import Listing
from pixmill.sources.request import Request
from pixmill.sources.roots import Root
from pixmill.store.cifar.collection import unique_keys
from pixmill.store.cifar.pixels import RowForm
from pixmill.store.manifest import datasets_in, has_manifest
from pixmill.store.snapshot import Snapshot
from pixmill.store.split import PLACEHOLDER
from pixmill.targets.fields import Bundle, columns_of, first_of
from pixmill.targets.kinds import FOUND_UNASKED
from pixmill.targets.protocol import Stated, Targets


def is_dataset(source: Root) -> bool:
    if is_remote(source.path):
        _refuse_in_bucket(source)
        return False
    with suppress(OSError):
        return any(map(has_manifest, datasets_in(source.path)))
    return False


def _refuse_in_bucket(source: Root) -> None:
    """Raise for a dataset in a bucket, whose preview would otherwise be read as the source's only image."""
    access.file_system(source.path).will_walk(os.fsencode(source.path))
    if access.is_file(path := source.path / "manifest.json") and b'"format": "pixmill"' in access.read_head(path, 200):
        raise SourceError(f"{printable(source.path)}: is a dataset; copy it to a folder with `pixmill pull` first")


@as_source_errors()
def read(root: Root, _column: str, request: Request) -> tuple[Listing, list[str]]:
    """Return the rows, and the name of the file that describes them."""
    snapshot = Snapshot.open(path := root.path)
    manifest, report = snapshot.manifest, request.report
    if manifest.storage.fields or manifest.fields:
        lost = " and ".join(manifest.fields) or manifest.kind.plural
        raise SourceError(
            f"{printable(path)}: has {lost}, which would be lost; convert its source, "
            "or export it with `pixmill export --format folder` and convert a description of those files"
        )
    if manifest.recipe.deep and manifest.row_shape:
        raise SourceError(
            f"{printable(path)}: has rows of {manifest.recipe.deep}, which are no source; convert its source, "
            "or what `pixmill export --format folder` makes of it"
        )
    if manifest.kind.follows_geometry:
        raise SourceError(
            f"{printable(path)}: is a detection set, whose boxes would be lost; convert its source, "
            "or what `pixmill export --format yolo` makes of it"
        )
    if not manifest.kind.is_the_label and request.recipe.task not in (manifest.kind.task, FOUND_UNASKED.task):
        raise SourceError(f"{printable(path)}: has {manifest.kind.plural}, which would be lost; leave out --task")
    snapshot.check_splits()
    report.datasets[path] = snapshot
    form, parts, groups = RowForm(manifest.shape), [], []
    for split, stored in snapshot.splits.items():
        own, extents = stored.columns, manifest.storage.extents(snapshot.folder / split, len(stored.columns.labels))
        rows = np.flatnonzero(own.details["flags"] & PLACEHOLDER == 0)
        if len(rows) < len(own.labels):
            report.ignored["placeholder row"] += len(own.labels) - len(rows)
        file = Path(extents.paths[0])
        held = StoredFile(file, access.stat(file).stamp)
        container = RawRows(held, form) if manifest.row_shape else EncodedRows(held)
        part = Listing.of(container, own.keys[rows], extents.offsets[rows], sizes=extents.lengths[rows])
        part = replace(part, stamps=np.array(held.stamp), splits=np.array(SPLITS.index(split)))
        part = replace(part, targets=_stated(own.targets.take(rows), path, request))
        parts.append(replace(part, labels=own.labels[rows], groups=own.details["named_group"][rows]))
        groups.append(own.details["group"][rows])
    whole, group = Listing.concatenate(parts), np.concatenate(groups)
    _, inverse, counts = np.unique(group, return_inverse=True, return_counts=True)
    keys = TextColumn.concatenate(unique_keys([part.keys for part in parts], list(manifest.splits)))
    named = np.where((counts[inverse] > 1) & (whole.groups == 0), group, whole.groups)
    whole = replace(whole, keys=keys, groups=named, classes=manifest.classes, class_order="own")
    return whole.located(names=keys), ["manifest.json"]


def _stated(targets: Targets, path: Path, request: Request) -> Stated:
    """Return the targets with the columns that `--keep-column` names, or else with all."""
    columns = columns_of(targets)
    wanted = request.recipe.source.keep_columns or columns
    if lacking := [name for name in wanted if name not in columns]:
        raise SourceError(f"{printable(path)}: has no kept column {quoted(lacking[0])}; leave out --keep-column")
    own = cast(Stated, first_of(targets))
    return Bundle(own, {name: columns[name] for name in wanted}) if wanted else own
