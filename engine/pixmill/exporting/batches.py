"""Helpers for the CIFAR formats, which cut a split into batches and pickle each."""

from collections.abc import Iterable
from itertools import chain

import numpy as np

from pixmill.base.errors import UsageError
from pixmill.exporting.export import Export, SplitRows
from pixmill.store.cifar import opcodes
from pixmill.store.cifar.writer import Batch, even_edges, name_batches

MAX_PICKLED_BYTES = (1 << 32) - 1
"""The pixels are one string, whose length has 32 bits."""


def cut(export: Export, part: SplitRows, stem: str, usual: int = 1) -> list[Batch]:
    """Cut a split into `usual` near-equal batches, or by `--batch-rows`.

    Scripts that expect one file get one while it fits.
    """
    if export.batch_rows:
        return name_batches(part.name, stem, [*range(0, len(part), export.batch_rows), len(part)])
    most_bytes = MAX_PICKLED_BYTES if usual == 1 else None
    return name_batches(part.name, stem, even_edges(len(part), export.row_bytes, usual, most_bytes))


def write_pickled(export: Export, part: SplitRows, batch: Batch, items: Iterable[bytes]) -> None:
    """Write one pickled batch. `items` are the pickle opcodes of the entries besides `data` and `batch_label`."""
    shape = batch.rows.stop - batch.rows.start, export.row_bytes
    if shape[0] * shape[1] > MAX_PICKLED_BYTES:
        raise UsageError(
            f"a pickled batch holds under 4 GiB; give --batch-rows {MAX_PICKLED_BYTES // shape[1]} or less"
        )
    file = export.files.create(batch.name)
    file.write(opcodes.OPEN + opcodes.item(b"batch_label", opcodes.text(batch.title.encode())))
    file.write(opcodes.array_opening(b"data", shape, np.dtype(np.uint8)))
    for _, images in export.windows(part, batch.rows):
        file.write(images)
    for piece in chain([opcodes.ARRAY_CLOSING], items, [opcodes.CLOSE]):
        file.write(piece)
    export.files.finish(batch.name)


def write_shape(export: Export) -> None:
    """Write `image_shape.txt`, for the formats that do not record the shape."""
    export.files.write("image_shape.txt", b"%d %d %d\n" % export.manifest.shape)
