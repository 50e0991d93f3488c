"""Datasets on disk with chosen pixels, labels, groups and flags."""

import numpy as np

import pixmill
from pixmill.base.columns import TextColumn
from pixmill.settings.recipe import Recipe
from pixmill.store import manifest, npy
from pixmill.store.files import FileSet
from pixmill.store.split import DETAIL, SplitColumns, images_name, write_columns


def fabricate(folder, rows=20, shape=(3, 6, 9), *, images=None, labels=None, groups=0, flags=0, split="train"):
    if images is None:
        images = np.random.default_rng(rows).integers(0, 256, (rows, *shape), np.uint8)
    rows, channels, height, width = images.shape
    labels = np.arange(rows) % 3 if labels is None else np.asarray(labels, np.int64)
    details = np.zeros(rows, DETAIL)
    details["group"], details["flags"] = groups, flags
    with FileSet(folder) as files:
        npy.write_array(files, images_name(split), np.uint8, images)
        write_columns(files, split, SplitColumns(labels, TextColumn.of(f"{row}.png" for row in range(rows)), details))
    counts = np.bincount(labels[labels >= 0], minlength=3)
    levels = images[: rows if split == "train" else 0].astype(np.int64)
    sums, squares = (tuple((levels**power).sum(axis=(0, 2, 3)).tolist()) for power in (1, 2))
    described = manifest.Manifest(
        recipe=Recipe(sizes=((width, height),), gray=channels == 1),
        size=(width, height),
        decoders={},
        sources=("made",),
        classes=tuple(f"class{number}" for number in range(len(counts))),
        splits={split: manifest.SplitInfo(rows, tuple(counts.tolist()))},
        moments=manifest.Moments(len(levels) * height * width, sums, squares),
        rejects={},
        files=files.checksums,
    )
    (folder / manifest.NAME).write_bytes(manifest.json_bytes(described.to_json()))
    return pixmill.open(folder, split)


def joined(batches):
    """Each part of the batches, concatenated."""
    return [np.concatenate(parts) for parts in zip(*batches, strict=True)]


def same_batches(ours, theirs):
    pairs = zip(ours, theirs, strict=True)
    return all(np.array_equal(a, b) for left, right in pairs for a, b in zip(left, right, strict=True))
