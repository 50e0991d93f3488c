"""Reading all batches of a CIFAR dataset, with one list of classes and a key for each row."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from pixmill.base.arrays import Ints, Pixels
from pixmill.base.columns import TextColumn, encode
from pixmill.base.display import counted, printable
from pixmill.base.errors import UsageError
from pixmill.base.hashing import hash_texts
from pixmill.store.cifar.batch import LoadedBatch, read_batch
from pixmill.store.cifar.diagnosis import CifarError, blaming
from pixmill.store.cifar.members import find_members
from pixmill.store.cifar.meta import Meta, read_meta
from pixmill.store.cifar.pixels import RowForm, looks_interleaved, parse_form

_IMAGENET = re.compile(r"train_data_batch_\d+|val_data(?:_\d+)?")


@dataclass(frozen=True)
class Collection:
    """The batches of a CIFAR dataset, and their metadata."""

    path: Path
    batches: list[LoadedBatch]
    meta: Meta
    others: list[str]
    """The names of the files that do not belong to the dataset."""
    warnings: list[str]

    def labels(self, coarse: bool) -> list[Ints]:
        """Return each batch's labels."""
        if coarse and not all("coarse" in batch.labels for batch in self.batches):
            raise UsageError(f"{printable(self.path)}: has no coarse labels, as CIFAR-100 has; ask for the usual ones")
        kind = "coarse" if coarse else "fine"
        return [batch.labels.get(kind, np.full(len(batch), -1, np.int64)) for batch in self.batches]

    def classes(self, coarse: bool) -> tuple[str, ...]:
        """Return the class names. If no file names them, they are called by their ids."""
        kind = "coarse" if coarse else "fine"
        tops = [int(labels.max(initial=-1)) for labels in self.labels(coarse)]
        names = self.meta.names.get(kind, tuple(map(str, range(max(tops) + 1))))
        for batch, top in zip(self.batches, tops, strict=True):
            if top >= len(names):
                with blaming(batch.member.where):
                    raise CifarError(
                        f"has the label {top}, but {self.meta.origins[kind]} names "
                        f"{counted(len(names), 'class', 'classes')}; count labels from 0, or add the missing names"
                    )
        return names

    def keys(self) -> list[TextColumn]:
        """Return each batch's keys: the stored file names, or else `batch/row`."""
        names = [batch.member.name for batch in self.batches]
        columns = [
            batch.filenames or TextColumn.of(f"{name}/{row}" for row in range(len(batch)))
            for batch, name in zip(self.batches, names, strict=True)
        ]
        return unique_keys(columns, names)


def unique_keys(columns: Sequence[TextColumn], names: Sequence[str]) -> list[TextColumn]:
    """Make keys unique by renaming each repeated one to `name/row/key`, where `name` is that of its column."""
    columns = list(columns)
    edges = np.cumsum([len(column) for column in columns])[:-1]
    for everywhere in (False, True):
        hashes = np.concatenate([hash_texts(column) for column in columns])
        _, inverse, counts = np.unique(hashes, return_inverse=True, return_counts=True)
        if len(counts) == len(hashes):
            break
        for number, shared in enumerate(np.split((counts[inverse] > 1) | everywhere, edges)):
            name, keys = encode(names[number]), enumerate(columns[number].iter_raw())
            columns[number] = TextColumn.of_bytes(b"%b/%d/%b" % (name, row, k) if shared[row] else k for row, k in keys)
    return columns


def read_collection(path: Path, shape: Sequence[int] | None = None) -> Collection:
    """Read a folder, a tar archive or one batch. Empty batches are left out, unless there are no others."""
    form = None if shape is None else parse_form(shape)
    if shape is not None and form is None:
        raise UsageError(f"shape takes (C, H, W) or (H, W, C), with 1 or 3 channels; got {shape!r}")
    members = find_members(path)
    meta, batches = read_meta(members.metas), []
    for member in members.batches:
        with blaming(member.where):
            batches.append(read_batch(member, meta, form))
    with blaming(str(path)):
        if not batches:
            names = (
                f"the names of {counted(len(meta.names['fine']), 'class', 'classes')} but "
                if "fine" in meta.names
                else ""
            )
            raise CifarError(f"holds {names}no CIFAR batch, such as data_batch_1 or train; add the batches")
    warnings = [f"{printable(path)}: {text}" for text in _missing_batches([batch.member.name for batch in batches])]
    batches = [batch for batch in batches if len(batch)] or batches[:1]
    _count_from_zero(batches, meta)
    if shape := _fix_interleaved(batches):
        warnings.append(
            f"{printable(path)}: its rows look interleaved (RGBRGB), not planar as CIFAR's are, and are read so; "
            f"to overrule that, write {' '.join(map(str, shape))} to image_shape.txt beside the batches"
        )
    return Collection(path, batches, meta, members.others, warnings)


def _missing_batches(names: list[str]) -> list[str]:
    numbers = sorted(int(match[1]) for name in names if (match := re.search(r"data_batch_(\d{1,9})\b", name)))
    gaps = [number + 1 for number, following in pairwise(numbers) if following > number + 1]
    return [f"batch {gaps[0]} is missing, between {numbers[0]} and {numbers[-1]}"] if gaps else []


def _count_from_zero(batches: list[LoadedBatch], meta: Meta) -> None:
    """Shift the labels of downsampled ImageNet, which counts its classes from 1.

    It is recognised by its file names or its `mean`, and has no meta file.
    """
    names = [batch.member.name for batch in batches]
    # `test_data` is a common name, so it means ImageNet only if `export` wrote a shape file beside it.
    is_exported = meta.form is not None and all(name.startswith("test_data") for name in names)
    is_imagenet = (is_exported or any(map(_IMAGENET.fullmatch, names)) or any(b.has_mean for b in batches)) and all(
        "fine" in batch.labels and batch.filenames is None for batch in batches
    )
    if is_imagenet and all(batch.labels["fine"].min(initial=1) > 0 for batch in batches):
        top = max(batch.labels["fine"].max(initial=0) for batch in batches)
        if meta.origins.get("fine") in (None, "label_map.json") or top == len(meta.names["fine"]):
            for batch in batches:
                batch.labels["fine"] -= 1


def _fix_interleaved(batches: list[LoadedBatch]) -> tuple[int, ...] | None:
    """Reinterpret the rows that were wrongly assumed to be planar. Return their shape, if there were any."""
    alike: dict[tuple[int, ...], list[tuple[LoadedBatch, Pixels]]] = {}
    for batch in batches:
        if batch.is_guess and isinstance(batch.images, np.ndarray) and len(batch):
            alike.setdefault(batch.images.shape[1:], []).append((batch, batch.images))
    fixed = None
    for (channels, height, width), group in alike.items():
        if looks_interleaved([images for _, images in group]):
            fixed = channels, height, width
            for batch, images in group:
                batch.form = RowForm(fixed, interleaved=True)
                batch.images = batch.form.view(images.reshape(len(images), -1))
    return fixed
