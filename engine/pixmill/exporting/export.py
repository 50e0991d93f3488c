"""The input that every format's writer gets: the splits to write, as streams of rows."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from pixmill.base.arrays import Ints, Pixels
from pixmill.base.columns import TextColumn, chunks
from pixmill.base.display import counted, printable
from pixmill.base.errors import DatasetError
from pixmill.base.prefetch import prefetched
from pixmill.store.dataset import Dataset
from pixmill.store.files import FileSet
from pixmill.store.manifest import EXPORTED_FIELDS, Manifest, json_bytes
from pixmill.store.npy import REPAIR
from pixmill.system.machine import usable_cores
from pixmill.targets.fields import prefixed

Made = TypeVar("Made")

_WINDOW_BYTES = 4 << 20
_ROWS_AT_ONCE = 16


@dataclass(frozen=True)
class SplitRows:
    """The images of one split, without its placeholders."""

    dataset: Dataset
    rows: Ints
    """Which of the dataset's rows they are. The other columns hold these rows alone."""
    labels: Ints
    keys: TextColumn
    coarse: Ints | None = None

    @staticmethod
    def of(dataset: Dataset) -> "SplitRows":
        if ((dataset.labels < -1) | (dataset.labels >= len(dataset.classes))).any():
            path = dataset.path / dataset.split / "labels.npy"
            raise DatasetError(f"{printable(path)}: has labels of no class; {REPAIR}")
        rows = np.flatnonzero(~dataset.placeholders)
        keys = dataset.keys if len(rows) == len(dataset) else dataset.keys[rows]
        return SplitRows(dataset, rows, dataset.labels[rows], keys)

    @property
    def name(self) -> str:
        return self.dataset.split

    def __len__(self) -> int:
        return len(self.rows)


@dataclass(frozen=True)
class Export:
    """One export in progress: the splits to write, the output files, and helpers that read rows."""

    source: Path
    manifest: Manifest
    parts: list[SplitRows]
    coarse_classes: tuple[str, ...] | None
    batch_rows: int | None
    files: FileSet
    advance: Callable[[int], None]
    warn: Callable[[str], None]

    @property
    def row_bytes(self) -> int:
        return math.prod(self.manifest.shape) * np.dtype(self.manifest.recipe.dtype).itemsize

    def windows(
        self, part: SplitRows, span: slice | None = None, counts: bool = True
    ) -> Iterator[tuple[slice, Pixels]]:
        """Yield a few MiB of (N, C, H, W) rows at a time, each with its slice of `part`.

        `counts` advances the progress.
        """
        start, stop = (span.start, span.stop) if span else (0, len(part))
        for piece in chunks(stop - start, max(1, _WINDOW_BYTES // self.row_bytes)):
            place = slice(start + piece.start, start + piece.stop)
            yield place, np.asarray(part.dataset.images)[part.rows[place]]
            if counts:
                self.advance(piece.stop - piece.start)

    def each_row(self, part: SplitRows, make: Callable[[int], Made]) -> Iterator[Made]:
        """Yield `make(position)` for each row of `part`, in order. The calls run on several threads."""
        threads, pieces = usable_cores(), chunks(len(part), _ROWS_AT_ONCE)
        for made in prefetched(lambda piece: [*map(make, range(len(part))[piece])], pieces, threads, 2 * threads):
            self.advance(len(made))
            yield from made

    def image_files(self, part: SplitRows) -> Iterator[tuple[str, bytes]]:
        """Yield an extension and the bytes of a standard image file for each row."""
        stored = part.dataset.stored_rows()
        return self.each_row(part, lambda place: stored.file(int(part.rows[place])))

    def require_labels(self, format: str) -> None:
        if count := sum(int(np.count_nonzero(part.labels < 0)) for part in self.parts):
            raise DatasetError(
                f"{printable(self.source)}: has {counted(count, 'image')} with no label, which {format} cannot "
                "express; choose --format cifar10, folder or normalized"
            )

    def field_file_name(self, field: str, name: str) -> str:
        """Return `name` for a file of the first field, and with the field's name in front for any other."""
        return prefixed(field, name) if field in self.manifest.fields else name

    def write_field_list(self) -> None:
        """List the fields, so that a conversion of the export does not take one of them for all there is."""
        self.files.write(EXPORTED_FIELDS, json_bytes({name: kind.name for name, kind in self.manifest.kinds.items()}))

    def write_label_map(self) -> None:
        ids = {name: number for number, name in enumerate(self.manifest.classes)}
        self.files.write("label_map.json", json_bytes(ids))
