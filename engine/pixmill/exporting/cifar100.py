"""Exports the Python (pickle) format of CIFAR-100. Without a coarse map, each class is its own coarse class."""

from itertools import chain

import numpy as np

from pixmill.base.columns import TextColumn
from pixmill.exporting.batches import cut, write_pickled
from pixmill.exporting.export import Export
from pixmill.store.cifar import opcodes


def write(export: Export) -> None:
    for part in export.parts:
        coarse = part.labels if part.coarse is None else part.coarse
        for batch in cut(export, part, part.name):
            items = chain(
                opcodes.integers_item(b"fine_labels", part.labels[batch.rows]),
                opcodes.integers_item(b"coarse_labels", coarse[batch.rows]),
                opcodes.texts_item(b"filenames", part.keys[batch.rows]),
            )
            write_pickled(export, part, batch, items)
    pieces = [
        opcodes.OPEN,
        *opcodes.texts_item(b"fine_label_names", TextColumn.of(export.manifest.classes)),
        *opcodes.texts_item(b"coarse_label_names", TextColumn.of(export.coarse_classes or export.manifest.classes)),
        *opcodes.integers_item(b"image_shape", np.array(export.manifest.shape)),
        opcodes.CLOSE,
    ]
    export.files.write("meta", b"".join(pieces))
