"""Containers for sources that are datasets already: CIFAR batches and pixmill's own rows."""

import gzip
import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from pixmill.base.arrays import Bytes
from pixmill.base.display import printable
from pixmill.base.errors import DatasetError, SourceError
from pixmill.sources.fs import access
from pixmill.sources.listing import Listing
from pixmill.sources.locations import Content
from pixmill.store.cifar.batch import LoadedBatch, read_batch
from pixmill.store.cifar.diagnosis import blaming
from pixmill.store.cifar.members import Member
from pixmill.store.cifar.meta import Meta
from pixmill.store.cifar.pixels import RowForm


@contextmanager
def as_source_errors() -> Iterator[None]:
    try:
        yield
    except DatasetError as error:
        raise SourceError(str(error)) from None


@dataclass(frozen=True)
class StoredFile:
    """A file as it was when it was scanned."""

    path: Path
    stamp: int
    is_gzip: bool = False

    def pieces(self, spans: Iterable[tuple[int, int]]) -> Iterator[Bytes]:
        """Yield byte ranges of the file. A failure here is not one image's fault, so it stops the run."""
        changed = SourceError(f"{printable(self.path)}: has changed since it was scanned; run again with --restart")
        with (
            as_source_errors(),
            blaming(str(self.path)),
            access.file_system(self.path).stream(os.fsencode(self.path)) as plain,
        ):
            if access.stat(self.path).stamp != self.stamp:
                raise changed
            file = _gzip_stream(self, os.getpid()) if self.is_gzip else plain
            for offset, size in spans:
                try:
                    file.seek(offset)
                    raw = file.read(size)
                except (EOFError, zlib.error):
                    raw = b""
                if len(raw) < size:
                    raise changed
                yield np.frombuffer(raw, np.uint8)


@lru_cache(maxsize=1)
def _gzip_stream(stored: StoredFile, _process: int) -> gzip.GzipFile:
    """Open a gzip file once for each process, so that a worker decompresses it once across shards."""
    return gzip.GzipFile(stored.path)


@dataclass(frozen=True)
class RawRows:
    """Rows that lie in a file as plain bytes. An entry's offset counts bytes."""

    stored: StoredFile
    form: RowForm

    def read(self, files: Listing) -> Iterator[Content]:
        for piece in self.stored.pieces(files.spans()):
            yield np.ascontiguousarray(self.form.view(piece[None])[0])


@dataclass(frozen=True)
class EncodedRows:
    """Image files that lie end to end in one file. An entry's offset counts bytes."""

    stored: StoredFile

    def read(self, files: Listing) -> Iterator[Content]:
        return (piece.tobytes() for piece in self.stored.pieces(files.spans()))


@dataclass(frozen=True)
class PickledRows:
    """Rows that a pickle holds in some other way. An entry's offset counts rows."""

    stored: StoredFile
    offset: int
    size: int
    form: RowForm | None

    def read(self, files: Listing) -> Iterator[Content]:
        images = _unpickled(self).images
        return (np.ascontiguousarray(images[row]) for row in files.locations.offsets.tolist())


@lru_cache(maxsize=1)
def _unpickled(rows: PickledRows) -> LoadedBatch:
    (content,) = rows.stored.pieces([(rows.offset, rows.size)])
    return read_batch(Member("", rows.stored.path, content, rows.stored.stamp), Meta(), rows.form)
