"""CIFAR-10's Python version."""

from itertools import chain

from pixmill.exporting.batches import cut, write_pickled
from pixmill.exporting.job import Job
from pixmill.store.cifar import opcodes
from pixmill.store.cifar.writer import TRAIN_BATCHES, batch_stem, meta_pickle


def write(job: Job) -> None:
    batch_rows = 0
    for part in job.parts:
        for batch in cut(job, part, batch_stem(part.name), TRAIN_BATCHES if part.name == "train" else 1):
            labels = opcodes.integers_item(b"labels", part.labels[batch.rows])
            write_pickled(job, part, batch, chain(labels, opcodes.texts_item(b"filenames", part.keys[batch.rows])))
            batch_rows = batch_rows or batch.rows.stop
    job.files.write("batches.meta", meta_pickle(job.manifest.classes, job.manifest.shape, batch_rows))
