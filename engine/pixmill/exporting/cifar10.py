"""Exports the Python (pickle) format of CIFAR-10."""

from itertools import chain

from pixmill.exporting.batches import cut, write_pickled
from pixmill.exporting.export import Export
from pixmill.store.cifar import opcodes
from pixmill.store.cifar.writer import TRAIN_BATCHES, batch_stem, meta_pickle


def write(export: Export) -> None:
    batch_rows = 0
    for part in export.parts:
        for batch in cut(export, part, batch_stem(part.name), TRAIN_BATCHES if part.name == "train" else 1):
            labels = opcodes.integers_item(b"labels", part.labels[batch.rows])
            write_pickled(export, part, batch, chain(labels, opcodes.texts_item(b"filenames", part.keys[batch.rows])))
            batch_rows = batch_rows or batch.rows.stop
    export.files.write("batches.meta", meta_pickle(export.manifest.classes, export.manifest.shape, batch_rows))
