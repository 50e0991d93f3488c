"""Streaming a split's rows into CIFAR-10 batches."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from pixmill.base.arrays import Ints, Pixels
from pixmill.base.columns import TextColumn
from pixmill.store.cifar import opcodes
from pixmill.store.files import FileSet, HashedFile

FOLDER = "cifar"
MAX_BATCH_BYTES = 1 << 30
TRAIN_BATCHES = 5
"""Many scripts read exactly five."""


@dataclass(frozen=True)
class Batch:
    """The file name, the `batch_label` and the rows of a batch to be written."""

    name: str
    title: str
    rows: slice


def plan_batches(split: str, rows: int, row_bytes: int) -> list[Batch]:
    """Return the batches in a dataset's own `cifar` folder."""
    edges = even_edges(rows, row_bytes, TRAIN_BATCHES if split == "train" else 1)
    return name_batches(split, f"{FOLDER}/{batch_stem(split)}", edges)


def batch_stem(split: str) -> str:
    return "data_batch" if split == "train" else f"{split}_batch"


def even_edges(rows: int, row_bytes: int, usual: int, most_bytes: int | None = None) -> list[int]:
    """Return the row boundaries of `usual` near-equal batches, or of more if one would be too large.

    The limit is `most_bytes`, which defaults to `MAX_BATCH_BYTES`.
    """
    count = max(usual, -(-rows // max(1, (most_bytes or MAX_BATCH_BYTES) // row_bytes)))
    return [-(-rows * number // count) for number in range(count + 1)]


def name_batches(split: str, stem: str, edges: Sequence[int]) -> list[Batch]:
    """Name the batches between `edges`.

    A single batch has no number, unless its stem ends in `data_batch`: scripts always number those.
    """
    count = len(edges) - 1
    activity = {"train": "training", "val": "validation", "test": "testing"}[split]
    return [
        Batch(
            f"{stem}_{number}" if count > 1 or stem.endswith("data_batch") else stem,
            f"{activity} batch {number} of {count}",
            slice(edges[number - 1], edges[number]),
        )
        for number in range(1, count + 1)
    ]


class BatchWriter:
    """Writes a split's rows into batches. Rows come in order, any number at a time, and each full batch is closed."""

    def __init__(
        self, files: FileSet, batches: Sequence[Batch], row_bytes: int, labels: Ints, keys: TextColumn
    ) -> None:
        self._files, self._row_bytes, self._labels, self._keys = files, row_bytes, labels, keys
        self._batches = deque(batches)
        self._written = 0
        self._file = self._begin()

    def write(self, rows: Pixels) -> None:
        while self._batches:
            batch = self._batches[0]
            taken = rows[: batch.rows.stop - self._written]
            self._file.write(taken)
            self._written += len(taken)
            rows = rows[len(taken) :]
            if self._written < batch.rows.stop:
                return
            self._end(self._batches.popleft())
            if self._batches:
                self._file = self._begin()

    def _begin(self) -> HashedFile:
        batch = self._batches[0]
        file = self._files.create(batch.name)
        file.write(batch_opening(batch, self._row_bytes))
        return file

    def _end(self, batch: Batch) -> None:
        for piece in batch_closing(self._labels[batch.rows], self._keys[batch.rows]):
            self._file.write(piece)
        self._files.finish(batch.name)


def batch_opening(batch: Batch, row_bytes: int) -> bytes:
    """Return the bytes of a batch that precede its pixels."""
    title = opcodes.item(b"batch_label", opcodes.text(batch.title.encode()))
    shape = batch.rows.stop - batch.rows.start, row_bytes
    return opcodes.OPEN + title + opcodes.array_opening(b"data", shape, np.dtype(np.uint8))


def batch_closing(labels: Ints, keys: TextColumn) -> Iterator[bytes]:
    items = opcodes.integers_item(b"labels", labels), opcodes.texts_item(b"filenames", keys)
    return chain([opcodes.ARRAY_CLOSING], *items, [opcodes.CLOSE])


def write_meta(files: FileSet, classes: Sequence[str], shape: tuple[int, int, int], batch_rows: int) -> None:
    files.write(f"{FOLDER}/batches.meta", meta_pickle(classes, shape, batch_rows))


def meta_pickle(classes: Sequence[str], shape: tuple[int, int, int], batch_rows: int) -> bytes:
    """Return the bytes of `batches.meta`.

    pixmill adds `image_shape`, because a row's length does not give the sides of an image that is not square.
    """
    pieces = [
        opcodes.OPEN,
        *opcodes.texts_item(b"label_names", TextColumn.of(classes)),
        opcodes.item(b"num_cases_per_batch", opcodes.integer(batch_rows)),
        opcodes.item(b"num_vis", opcodes.integer(int(np.prod(shape)))),
        *opcodes.integers_item(b"image_shape", np.array(shape)),
        opcodes.CLOSE,
    ]
    return b"".join(pieces)
