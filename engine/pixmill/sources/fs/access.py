"""Finds the file system of a path, and wraps the common operations on it."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from pixmill.base.addresses import is_remote
from pixmill.base.display import byte_size, printable
from pixmill.base.errors import SourceError
from pixmill.base.text import decode_text
from pixmill.sources.fs.local import LocalFileSystem
from pixmill.sources.fs.protocol import FileKind, FileSystem, Status

AnyPath = bytes | str | os.PathLike[str]

FILE_SYSTEMS: dict[bytes, FileSystem] = {b"": LocalFileSystem()}
"""The file system for each URL scheme. All clouds share one, which is made on first use."""
_BUCKETS = b"buckets"


def file_system(path: AnyPath) -> FileSystem:
    scheme, colon, _ = os.fsencode(path).partition(b":/")
    if is_remote(path):
        from pixmill.sources.fs.buckets import BucketFileSystem

        return FILE_SYSTEMS.get(_BUCKETS) or FILE_SYSTEMS.setdefault(_BUCKETS, BucketFileSystem())
    return FILE_SYSTEMS.get(scheme if colon else b"", FILE_SYSTEMS[b""])


@contextmanager
def one_view() -> Iterator[None]:
    """Cache the listings and metadata of buckets for the duration of this block."""
    FILE_SYSTEMS.pop(_BUCKETS, None)
    try:
        yield
    finally:
        FILE_SYSTEMS.pop(_BUCKETS, None)


def absolute(path: AnyPath) -> bytes:
    return file_system(path).absolute(os.fsencode(path))


def resolve(path: AnyPath) -> str:
    return os.fsdecode(file_system(path).resolve(os.fsencode(path)))


def stat(path: AnyPath) -> Status:
    return file_system(path).stat(os.fsencode(path))


def kind_of(path: AnyPath) -> FileKind | None:
    """Return what kind of file a path is, or None if it does not exist."""
    with suppress(OSError, ValueError):
        return stat(path).kind
    return None


def is_file(path: AnyPath) -> bool:
    return kind_of(path) is FileKind.FILE


def is_folder(path: AnyPath) -> bool:
    return kind_of(path) is FileKind.FOLDER


def read_head(path: AnyPath, size: int) -> bytes:
    with closing(file_system(path).open(os.fsencode(path))) as file:
        return file.read_at(0, size)


def read_whole(path: str | os.PathLike[str], limit: int) -> bytes:
    """Read a file or a pipe of at most `limit` bytes, or raise `SourceError`."""
    try:
        with file_system(path).stream(os.fsencode(path)) as file:
            # A read allocates all that it asks for, so a small file is not asked for the whole limit.
            raw = file.read(min(limit, stat(path).size or limit) + 1)
    except OSError as error:
        raise SourceError(f"{printable(path)}: cannot be read ({error.strerror}); check the path") from None
    if len(raw) > limit:
        raise SourceError(f"{printable(path)}: is larger than {byte_size(limit)}; check that it is the right file")
    return raw


def read_text(path: str | os.PathLike[str], limit: int) -> str:
    """Read a text file, with every line ending as a newline."""
    return decode_text(read_whole(path, limit), printable(path))[0]
