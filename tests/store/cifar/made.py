"""CIFAR files and datasets for tests, made in the ways that other programs make them."""

import pickle
import struct
import tarfile
from dataclasses import replace

import numpy as np

from pixmill.base.columns import TextColumn
from pixmill.settings.recipe import Recipe
from pixmill.store import npy
from pixmill.store.files import FileSet
from pixmill.store.manifest import Manifest, Moments, SplitInfo, json_bytes
from pixmill.store.split import DETAIL, SplitColumns, write_columns


def noise(count, shape=(3, 32, 32), seed=0):
    return np.random.default_rng(seed).integers(0, 256, (count, *shape), np.uint8)


def flat(images):
    return images.reshape(len(images), -1)


def dump(path, value, protocol=4):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(pickle.dumps(value, protocol))
    return path


def python2(value):
    """The opcodes of the official files: every string is Python 2's `str`, and a dtype's flags are 0 and 1."""

    def emit(item):
        if isinstance(item, bytes):
            return b"T" + struct.pack("<I", len(item)) + item
        if isinstance(item, str):
            return b"U" + bytes([len(item)]) + item.encode()
        if isinstance(item, int):
            return b"K" + bytes([item]) if 0 <= item < 256 else b"J" + struct.pack("<i", item)
        if isinstance(item, list):
            return b"](" + b"".join(map(emit, item)) + b"e"
        if isinstance(item, dict):
            return b"}q\x01(" + b"".join(emit(key) + emit(inner) for key, inner in item.items()) + b"u"
        return (
            b"cnumpy.core.multiarray\n_reconstruct\nq\x02cnumpy\nndarray\nK\x00\x85U\x01b\x87Rq\x03(K\x01"
            + b"".join(map(emit, item.shape))
            + b"\x86cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNN"
            + emit(-1) * 2
            + b"K\x00tb\x89"
            + emit(item.tobytes())
            + b"tb"
        )

    return b"\x80\x02" + emit(value) + b"."


def cifar10(folder):
    """Two train batches and a test batch of 6 rows each. Returns the 18 images and labels."""
    images, labels = noise(18), np.arange(18) % 3
    folder.mkdir(parents=True)
    for start, name in ((0, "data_batch_1"), (6, "data_batch_2"), (12, "test_batch")):
        rows = slice(start, start + 6)
        names = [f"img_{row}.png" for row in range(start, start + 6)]
        batch = {"labels": labels[rows].tolist(), "data": flat(images[rows]), "filenames": names}
        (folder / name).write_bytes(python2(batch))
    (folder / "batches.meta").write_bytes(python2({"label_names": ["zebra", "ant", "moth"], "num_vis": 3072}))
    (folder / "readme.html").write_text("<meta>")
    return images, labels


def archive(folder, path):
    """Members come in no useful order, as in the official archive."""
    with tarfile.open(path, "w:gz" if path.suffix != ".tar" else "w") as tar:
        for file in sorted(folder.iterdir(), reverse=True):
            tar.add(file, f"{folder.name}/{file.name}")
    return path


def dataset(folder, classes, splits):
    """A pixmill dataset from `{split: (images, labels, keys)}`, with columns of `details` in an optional dict after."""
    _, channels, height, width = next(iter(splits.values()))[0].shape
    recipe = Recipe(sizes=((width, height),), gray=channels == 1)
    train = splits["train"][0].astype(np.int64)
    sums = (tuple((train**power).sum(axis=(0, 2, 3)).tolist()) for power in (1, 2))
    infos, first = {}, 1
    with FileSet(folder) as files:
        for name, (images, labels, keys, *columns) in splits.items():
            labels, details = np.array(labels), np.zeros(len(images), DETAIL)
            details["group"], first = first + np.arange(len(images)), first + len(images)
            for column, values in dict(*columns).items():
                details[column] = values
            npy.write_array(files, f"{name}/images.npy", np.uint8, images)
            write_columns(files, name, SplitColumns(labels, TextColumn.of(keys), details))
            infos[name] = SplitInfo(
                len(images), tuple(np.bincount(labels + 1, minlength=len(classes) + 1)[1:].tolist())
            )
        moments = Moments(train.size // channels, *sums)
        manifest = Manifest(recipe, (width, height), {}, ("made",), tuple(classes), infos, moments, {}, {})
        files.write("manifest.json", json_bytes(replace(manifest, files=dict(files.checksums)).to_json()))
    return folder
