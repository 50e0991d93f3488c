"""Exports the binary format of CIFAR-10, or that of CIFAR-100 if there are coarse classes."""

from collections.abc import Sequence

import numpy as np

from pixmill.base.display import printable
from pixmill.base.errors import DatasetError
from pixmill.exporting.batches import cut, write_shape
from pixmill.exporting.export import Export
from pixmill.store.cifar.writer import TRAIN_BATCHES, batch_stem

MAX_CLASSES = 256


def write(export: Export) -> None:
    classes, coarse_classes = export.manifest.classes, export.coarse_classes
    if (count := max(len(classes), len(coarse_classes or ()))) > MAX_CLASSES:
        raise DatasetError(
            f"{printable(export.source)}: has {count:,} classes, and a label of cifar-bin is one byte, enough for "
            f"{MAX_CLASSES}; choose --format cifar10"
        )
    export.require_labels("cifar-bin")
    for part in export.parts:
        if part.coarse is None:
            columns = [part.labels]
            batches = cut(export, part, batch_stem(part.name), TRAIN_BATCHES if part.name == "train" else 1)
        else:
            columns, batches = [part.coarse, part.labels], cut(export, part, part.name)
        for batch in batches:
            file = export.files.create(f"{batch.name}.bin")
            for place, images in export.windows(part, batch.rows):
                labels = [column[place].astype(np.uint8) for column in columns]
                file.write(np.column_stack([*labels, images.reshape(len(images), -1)]))
            export.files.finish(f"{batch.name}.bin")
    if coarse_classes is None:
        export.files.write("batches.meta.txt", _lines(classes))
    else:
        export.files.write("fine_label_names.txt", _lines(classes))
        export.files.write("coarse_label_names.txt", _lines(coarse_classes))
    write_shape(export)


def _lines(names: Sequence[str]) -> bytes:
    """Return exactly one non-blank line for each class, since a blank one would shift the later ids."""
    return "".join(f"{printable(name).strip() or number}\n" for number, name in enumerate(names)).encode()
