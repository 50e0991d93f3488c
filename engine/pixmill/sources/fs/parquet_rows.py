"""Reads encoded images from the rows of a Parquet file."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from pixmill.base.display import printable
from pixmill.base.errors import SourceError, install_hint
from pixmill.base.faults import MAX_IMAGE_BYTES, Fault, Rejected
from pixmill.sources.fs import access
from pixmill.sources.fs.protocol import Version
from pixmill.sources.fs.retries import with_retries
from pixmill.sources.listing import Listing
from pixmill.sources.locations import Content

_BATCH_ROWS = 32


@contextmanager
def plain_errors(path: str, noun: str = "a Parquet file") -> Iterator[None]:
    """Turn pyarrow's absence, and its errors for a damaged file, into a `SourceError`."""
    try:
        import pyarrow
    except ImportError:
        raise SourceError(f"{printable(path)}: is {noun}; {install_hint('parquet')}") from None
    try:
        yield
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None):
            raise
        raise SourceError(f"{printable(path)}: is cut short or damaged; download or copy it again") from error


def open_parquet(path: str, version: Version | None = None) -> Any:
    from pyarrow import parquet

    return parquet.ParquetFile(
        access.file_system(path).stream(os.fsencode(path), version), buffer_size=1 << 20, pre_buffer=False
    )


def column_values(file: Any, column: str, groups: Sequence[int] | None = None, rows: int = 4096) -> Iterator[Any]:
    """Yield a column's values. `column` is a name, or the dotted path to a field of a struct."""
    for batch in file.iter_batches(rows, groups, [column], use_threads=False):
        values = batch.column(0)
        yield from (values if batch.schema.names[0] == column else values.flatten()[0]).to_pylist()


@dataclass(frozen=True)
class ParquetImages:
    """A container for one image column of a Parquet file. An entry's offset is its row."""

    path: str
    column: str
    is_streamed: bool
    version: Version | None = field(default=None, repr=False)
    """The only version of the file that may be read."""

    def cursor(self) -> "ParquetCursor":
        return ParquetCursor()

    def read(self, files: Listing) -> Iterator[Content]:
        with closing(self.cursor()) as cursor:
            yield from cursor.read(self, files)


class ParquetCursor:
    def __init__(self) -> None:
        self._container: ParquetImages | None = None
        self._file: Any = None
        self._starts = np.zeros(1, np.int64)
        self._rows: Iterator[bytes | None] = iter(())
        self._next = self._stop = 0

    def read(self, container: ParquetImages, files: Listing) -> Iterator[Content]:
        with plain_errors(container.path):
            for row, size in files.spans():
                yield with_retries(partial(self._read_one, container, row, size))

    def _read_one(self, container: ParquetImages, row: int, mean_size: int) -> Content:
        """Read one row. Parquet states only the mean size of a row group's values, and unpacks many at once."""
        if mean_size > MAX_IMAGE_BYTES:
            return Rejected(Fault.TOO_MANY_BYTES, mean_size)
        if container != self._container:
            self.close()
            self._file, self._container = open_parquet(container.path, container.version), container
            self._starts = np.cumsum([0, *(group.num_rows for group in row_groups(self._file))])
        if row >= self._starts[-1]:
            return Rejected(Fault.MISSING)
        if not self._next <= row < self._stop:
            group = int(np.searchsorted(self._starts, row, side="right")) - 1
            self._rows = column_values(self._file, container.column, [group], _BATCH_ROWS)
            self._next, self._stop = int(self._starts[group]), int(self._starts[group + 1])
        stop, self._stop = self._stop, 0  # After a failed read, the group starts again.
        try:
            for _ in range(row + 1 - self._next):
                content = next(self._rows)
        except OSError as error:
            if error.errno:
                raise
            raise SourceError(f"{printable(container.path)}: is damaged; download or copy it again") from error
        self._next, self._stop = row + 1, stop
        if content and len(content) > MAX_IMAGE_BYTES:
            return Rejected(Fault.TOO_MANY_BYTES, len(content))
        return content or Rejected(Fault.NO_IMAGE)

    def close(self) -> None:
        if self._file is not None:
            self._file.close(force=True)
        self._container, self._file, self._rows, self._stop = None, None, iter(()), 0


def row_groups(file: Any) -> Iterator[Any]:
    return map(file.metadata.row_group, range(file.metadata.num_row_groups))
