"""The interface of a file system. Paths are bytes separated by `/`, and a file's failure is an `OSError`.

A failure of the network is a `StorageError`, which nothing takes for a bad file.
"""

import os
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import BinaryIO, NamedTuple, Protocol

from pixmill.base.arrays import Ints
from pixmill.base.display import printable
from pixmill.base.errors import SourceError
from pixmill.sources.locations import Content


class FileKind(Enum):
    FILE = auto()
    FOLDER = auto()
    FOLDER_LINK = auto()
    DANGLING_LINK = auto()
    SPECIAL = auto()
    """A pipe or a device."""
    UNKNOWN = auto()
    """It is listed, and cannot be examined."""


class Version(NamedTuple):
    """A file as a scan saw it. The offsets and labels that the scan found hold for this version only."""

    size: int
    stamp: int


class FileChanged(SourceError):
    """A file is no longer the version that was scanned. No single image is to blame, so the run stops."""

    @staticmethod
    def of(path: bytes) -> "FileChanged":
        shown = printable(os.fsdecode(path))
        return FileChanged(f"{shown}: has changed since it was scanned; wait until nothing writes to it, and run again")


class Status(NamedTuple):
    kind: FileKind
    """For a link, the kind of its target."""
    size: int
    stamp: int
    """A number that changes when the content may have."""
    identity: Hashable
    """The same for all paths that lead to one file or folder."""

    @property
    def version(self) -> Version:
        return Version(self.size, self.stamp)


@dataclass(frozen=True)
class Page:
    """A batch of a folder's direct entries. All columns but `others` have an item for each regular file."""

    names: list[bytes]
    sizes: Ints
    stamps: Ints
    positions: Ints
    """Files are read fastest in this order."""
    others: list[tuple[bytes, FileKind]]


class File(Protocol):
    def read_at(self, offset: int, size: int) -> bytes:
        """Read a range. It returns fewer than `size` bytes only at the end of the file."""

    def read_soon(self, offset: int, size: int) -> None:
        """Hint that this range will be read next."""

    def will_read(self, start: int, stop: int) -> None:
        """Hint that this range will be read from its start to its end."""

    def keep(self, offset: int, size: int) -> None:
        """Hint that this range, which a scan is passing, will be read again before the scan ends."""

    def close(self) -> None: ...


class FileSystem(Protocol):
    def absolute(self, path: bytes) -> bytes:
        """Return a path that leads to the same file from any process."""

    def resolve(self, path: bytes) -> bytes:
        """Return the absolute path with no link in it."""

    def stat(self, path: bytes) -> Status: ...

    def list(self, path: bytes) -> Iterator[Page]: ...

    def will_walk(self, path: bytes) -> None:
        """Hint that all folders below this one will be listed next."""

    def glob(self, pattern: str) -> Iterator[str]: ...

    def read_heads(self, paths: Iterable[bytes], size: int) -> Iterator[bytes]:
        """Yield the first bytes of each file, or b"" where it cannot be read."""

    def open(self, path: bytes, version: Version | None = None) -> File:
        """Open a file for reading ranges. With `version`, a read of any other version raises `FileChanged`."""

    def stream(self, path: bytes, version: Version | None = None) -> BinaryIO:
        """Open a file as a seekable file object, for libraries that want one. `version` is as for `open`."""

    def read_files(self, files: Iterable[tuple[bytes, int, int]]) -> Iterator[Content]:
        """Read each file whole, prefetching the later ones.

        A file is given by its path and by the size and stamp that the scan saw. A stamp of 0 is unknown.
        """
