"""Exports the Downsampled ImageNet format: labels start at 1, and each train batch holds the mean image."""

from itertools import chain

import numpy as np

from pixmill.exporting.batches import cut, write_pickled, write_shape
from pixmill.exporting.export import Export, SplitRows
from pixmill.store.cifar import opcodes

TRAIN_BATCHES = 10


def write(export: Export) -> None:
    export.require_labels("imagenet32")
    has_val = any(part.name == "val" for part in export.parts)
    for part in export.parts:
        if part.name == "train":
            batches, mean = cut(export, part, "train_data_batch", TRAIN_BATCHES), _mean_item(export, part)
        else:
            # The scripts evaluate on `val_data`, so a lone test split takes that name.
            batches, mean = cut(export, part, f"{part.name if has_val else 'val'}_data"), []
        for batch in batches:
            write_pickled(
                export, part, batch, chain(opcodes.integers_item(b"labels", part.labels[batch.rows] + 1), mean)
            )
    export.write_label_map()
    write_shape(export)


def _mean_item(export: Export, part: SplitRows) -> list[bytes]:
    sums = np.zeros(export.manifest.shape, np.uint64)
    for _, images in export.windows(part, counts=False):
        sums += images.sum(axis=0, dtype=np.uint64)
    mean = (sums.reshape(-1) / len(part)).astype("<f8")
    return [opcodes.array_opening(b"mean", mean.shape, mean.dtype), mean.tobytes(), opcodes.ARRAY_CLOSING]
