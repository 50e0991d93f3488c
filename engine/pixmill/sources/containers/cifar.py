"""Reads CIFAR batches from a file, a folder or an archive, keeping their class ids and splits."""

import posixpath
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from pixmill.base.addresses import is_remote
from pixmill.base.columns import decode
from pixmill.base.display import printable
from pixmill.base.errors import SourceError
from pixmill.base.formats import EXTENSIONS, HEAD_BYTES, extension, sniff
from pixmill.settings.recipe import check_choice
from pixmill.sources.fs import access
from pixmill.sources.fs.archives import tar
from pixmill.sources.fs.archives.index import archive_at, open_tar
from pixmill.sources.fs.archives.streams import Opener
from pixmill.sources.fs.pixel_rows import PickledRows, RawRows, StoredFile, as_source_errors
from pixmill.sources.labels import class_name
from pixmill.sources.listing import Listing
from pixmill.sources.request import Request
from pixmill.sources.roots import Root
from pixmill.store.cifar.collection import read_collection
from pixmill.store.cifar.diagnosis import is_pickle
from pixmill.store.cifar.members import cifar_folders, is_archive_name, is_batch_name, split_of

_FIRST_MEMBERS = 16
_PEEK_BYTES = 8 << 20


def has_batches(root: Root) -> bool:
    """Return whether a root holds CIFAR batches. A batch with image files near it is only a stray file."""
    path = root.path
    try:
        if root.is_folder:
            return bool(cifar_folders(path) and root.outer and not len(root.outer.paths))
        if is_archive_name(path.name):
            return _archive_holds_batches(path)
        ending = path.name.rpartition(".")[2].lower()
        if is_batch_name(path.name) or is_batch_name(ending) or ending in ("bin", "meta"):
            return True
        head = access.read_head(path, HEAD_BYTES)
        return head.startswith((b"\x80", b"(dp")) and is_pickle(head)
    except OSError:
        return False


def _archive_holds_batches(path: Path) -> bool:
    found = False
    with closing(Opener()) as opener, suppress(SourceError):  # The scan reports the damage.
        data, start, stop = open_tar(archive_at(access.absolute(path), str(path)), opener)
        for member in islice(tar.tar_members(data, start, stop), _FIRST_MEMBERS):
            name = posixpath.basename(decode(member.name))
            if member.kind != tar.FILE or name.startswith("."):
                continue
            head = data.read_at(member.offset, min(member.size, HEAD_BYTES))
            if is_batch_name(name):
                found = True
            elif extension(member.name) in EXTENSIONS or sniff(head):
                return False
            # Reading past a large member is slow. A lone `train.pkl` is too little evidence.
            if member.size > _PEEK_BYTES:
                return is_batch_name(name) and not name.endswith((".p", ".pkl", ".pickle"))
    return found


@as_source_errors()
def read(source: Root, field: str, request: Request) -> tuple[Listing, list[str]]:
    """Return the images with the labels in `field`, and the names of the batches."""
    if is_remote(source.path):
        raise SourceError(f"{printable(source.path)}: holds CIFAR batches, which are read from a disk; download it")
    field = field or "fine_labels"
    check_choice("for CIFAR files, --label-field", field, ("fine_labels", "coarse_labels"))
    collection, coarse, report = read_collection(source.path), field == "coarse_labels", request.report
    parts = []
    for batch, keys, labels in zip(collection.batches, collection.keys(), collection.labels(coarse), strict=True):
        member, rows = batch.member, np.arange(len(batch))
        stored = StoredFile(member.path.absolute(), member.stamp, member.archive == "gzip")
        if place := batch.placement():
            start, step, form = place
            offsets = member.offset + start + step * rows
            part = Listing.of(RawRows(stored, form), keys, offsets, sizes=np.array(form.size))
        else:
            container = PickledRows(stored, member.offset, len(member.content), batch.form)
            part = Listing.of(container, keys, rows, sizes=np.array([image.size for image in batch.images]))
        split = np.array(split_of(member.name))
        parts.append(replace(part, stamps=np.array(member.stamp), labels=np.asarray(labels), splits=split))
    source.report.ignored.clear()  # A folder may have been listed, and its other files are counted below.
    report.warnings += collection.warnings
    if collection.others:
        report.ignored["not a CIFAR batch"] += len(collection.others)
    # An archive is read fastest in its own order.
    order = sorted(range(len(parts)), key=lambda number: collection.batches[number].member.offset)
    whole = Listing.concatenate([parts[number] for number in order])
    names = [batch.member.name for batch in collection.batches]
    return replace(whole, classes=_spelt_alike(collection.classes(coarse)), class_order="own"), names


def _spelt_alike(classes: Sequence[str]) -> tuple[str, ...]:
    """Normalise class names as for other sources, unless that would merge two classes."""
    names = tuple(map(class_name, classes))
    return names if len(set(names)) == len(names) else tuple(classes)
