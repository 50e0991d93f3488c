"""CIFAR files as a `Dataset`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from pixmill.base.arrays import Pixels, Records
from pixmill.base.columns import TextColumn, chunks
from pixmill.base.hashing import hash_texts
from pixmill.imaging.sums import channel_sums
from pixmill.settings.recipe import SPLITS, Recipe
from pixmill.store.cifar.collection import Collection, read_collection
from pixmill.store.cifar.diagnosis import CifarError, blaming
from pixmill.store.cifar.members import split_of
from pixmill.store.cifar.reader import even_images, join_images
from pixmill.store.dataset import Dataset
from pixmill.store.digests import digests
from pixmill.store.manifest import Manifest, Moments, SplitInfo
from pixmill.store.split import DETAIL


@dataclass(eq=False, repr=False)
class CifarDataset(Dataset):
    """One split of some CIFAR files. Its manifest exists only in memory."""

    _coarse: bool = False
    _shape: Sequence[int] | None = None

    @staticmethod
    def of(
        collection: Collection,
        manifest: Manifest,
        split: str,
        in_memory: bool = False,
        coarse: bool = False,
        shape: Sequence[int] | None = None,
    ) -> CifarDataset:
        chosen, all_labels, all_keys = split_batches(collection)[split], collection.labels(coarse), collection.keys()
        images = join_images([collection.batches[number] for number in chosen], in_memory)
        labels = np.concatenate([all_labels[number] for number in chosen])
        keys = TextColumn.concatenate([all_keys[number] for number in chosen])
        details = _details(images, keys)
        labels.flags.writeable = details.flags.writeable = False
        path = collection.path.absolute()
        return CifarDataset(path, split, images, labels, keys, details, manifest, _coarse=coarse, _shape=shape)

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self.path, self.manifest, self.split, self._coarse, self._shape)


def _reopen(path: Path, manifest: Manifest, split: str, coarse: bool, shape: Sequence[int] | None) -> CifarDataset:
    return CifarDataset.of(read_collection(path, shape), manifest, split, False, coarse, shape)


def split_batches(collection: Collection) -> dict[str, list[int]]:
    """Return the indexes of each split's batches. A batch whose name gives no split belongs to train."""
    numbers = np.array([max(0, split_of(batch.member.name)) for batch in collection.batches])
    return {SPLITS[split]: np.flatnonzero(numbers == split).tolist() for split in np.unique(numbers)}


def describe(collection: Collection, coarse: bool = False) -> Manifest:
    """Build a manifest for CIFAR files. This reads the train split's pixels once, for their mean and std."""
    arrays, labels, classes = even_images(collection.batches), collection.labels(coarse), collection.classes(coarse)
    with blaming(str(collection.path)):
        if not len(arrays[0]):
            raise CifarError("holds no images; name another batch, or their folder")
    _, channels, height, width = arrays[0].shape
    splits, infos = split_batches(collection), {}
    for name, chosen in splits.items():
        own = np.concatenate([labels[number] for number in chosen])
        infos[name] = SplitInfo(len(own), tuple(np.bincount(own + 1, minlength=len(classes) + 1)[1:].tolist()))
    moments = _moments([arrays[number] for number in splits.get("train", [])], channels)
    recipe = Recipe(sizes=((width, height),), gray=channels == 1, decoder="pillow")
    return Manifest(recipe, (width, height), {}, (collection.path.resolve().name,), classes, infos, moments, {}, {})


def _moments(arrays: Sequence[Pixels], channels: int) -> Moments:
    totals = np.zeros((2, channels), np.uint64)
    for array in arrays:
        for part in chunks(len(array), max(1, (1 << 22) // array[0].size)):
            totals += np.array(channel_sums(array[part])).sum(axis=1)
    sums, squares = map(tuple, totals.tolist())
    return Moments(sum(array.size for array in arrays) // channels, sums, squares)


def _details(images: Pixels, keys: TextColumn) -> Records:
    details, rows = np.zeros(len(images), DETAIL), np.asarray(images)
    details["height"], details["width"] = rows.shape[2:]
    details["group"] = hash_texts(keys)
    details["content"] = np.fromiter(map(xxh3_64_intdigest, rows), np.uint64, len(rows))
    for part in chunks(len(rows)):
        details["pixels"][part] = digests(rows[part])
    return details
