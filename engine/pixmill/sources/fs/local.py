"""The file system for local disks."""

import glob
import io
import os
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from functools import partial
from itertools import compress, islice
from operator import itemgetter
from pathlib import Path
from stat import S_IFDIR, S_IFMT, S_IFREG, S_ISDIR
from typing import Any, BinaryIO

import numpy as np

from pixmill.base.formats import HEAD_BYTES
from pixmill.sources.fs.limits import screen
from pixmill.sources.fs.protocol import FileChanged, FileKind, Page, Status, Version
from pixmill.sources.fs.retries import with_retries
from pixmill.sources.locations import Content
from pixmill.system.files import open_to_read, read_at, read_soon
from pixmill.system.folders import statuses
from pixmill.system.paths import native, slashed

_PAGE_FILES = 1 << 15
_TYPE_BITS = 0o170000
_KINDS = {S_IFREG: FileKind.FILE, S_IFDIR: FileKind.FOLDER}
_AHEAD_FILES = 32
_AHEAD_BYTES = 32 << 20
_BATCH_FILES = 16
_BATCH_BYTES = 512 << 10
_SIZE = itemgetter(1)

_Opened = tuple[bytes, int, int]
"""A file's path, size and descriptor. A descriptor of -1 leaves the file to `_read_file`."""


def _check_version(descriptor: int, path: bytes, version: Version) -> None:
    """Raise unless the open file is `version`. Called after each read, it also notices a file rewritten in place."""
    status = os.fstat(descriptor)
    if (status.st_size, status.st_mtime_ns) != version:
        raise FileChanged.of(path)


class _PinnedStream(io.FileIO):
    def __init__(self, path: bytes, version: Version) -> None:
        super().__init__(native(path))
        self._path, self._version = path, version

    def readinto(self, buffer: Any) -> int:
        count = super().readinto(buffer)
        _check_version(self.fileno(), self._path, self._version)
        return count


class LocalFile:
    """An open local file. If `version` is given, each read checks that the file has not changed."""

    def __init__(self, path: bytes, version: Version | None = None) -> None:
        self._descriptor, self._path, self._version = open_to_read(native(path)), path, version

    def read_at(self, offset: int, size: int) -> bytes:
        data = read_at(self._descriptor, size, offset)
        if self._version:
            _check_version(self._descriptor, self._path, self._version)
        return data

    def read_soon(self, offset: int, size: int) -> None:
        read_soon(self._descriptor, offset, size)

    def will_read(self, start: int, stop: int) -> None:
        """Do nothing, since `read_soon` serves a disk better."""

    def keep(self, offset: int, size: int) -> None:
        """Do nothing, since the page cache keeps the bytes."""

    def close(self) -> None:
        os.close(self._descriptor)


class LocalFileSystem:
    """Implements `FileSystem` for local paths."""

    def absolute(self, path: bytes) -> bytes:
        return os.fsencode(slashed(str(Path(os.fsdecode(native(path))).absolute())))

    def resolve(self, path: bytes) -> bytes:
        return os.fsencode(slashed(os.path.realpath(os.fsdecode(native(path)))))

    def stat(self, path: bytes) -> Status:
        status = os.stat(native(path))
        kind = _KINDS.get(S_IFMT(status.st_mode), FileKind.SPECIAL)
        identity = (status.st_dev, status.st_ino) if status.st_ino else self.resolve(path)  # Some shares have none.
        return Status(kind, status.st_size, status.st_mtime_ns, identity)

    def list(self, path: bytes) -> Iterator[Page]:
        with os.scandir(path := native(path)) as remaining:
            while entries := [*islice(remaining, _PAGE_FILES)]:
                yield _page(path, entries)

    def will_walk(self, path: bytes) -> None:
        """Do nothing, since a disk is listed folder by folder."""

    def glob(self, pattern: str) -> Iterator[str]:
        return glob.iglob(pattern, recursive=True)

    def read_heads(self, paths: Iterable[bytes], size: int) -> Iterator[bytes]:
        for path in paths:
            head = b""
            with suppress(OSError), closing(LocalFile(path)) as file:
                head = file.read_at(0, size)
            yield head

    def open(self, path: bytes, version: Version | None = None) -> LocalFile:
        return LocalFile(path, version)

    def stream(self, path: bytes, version: Version | None = None) -> BinaryIO:
        return io.BufferedReader(_PinnedStream(path, version)) if version else open(native(path), "rb")

    def read_files(self, files: Iterable[tuple[bytes, int, int]]) -> Iterator[Content]:
        """Open files and read them in batches, so that the disk works ahead and system calls run back to back."""
        ahead: deque[list[_Opened]] = deque()
        count = waiting = 0
        try:
            for batch in _batches(files):
                ahead.append(_open_ahead(batch))
                count, waiting = count + len(batch), waiting + sum(map(_SIZE, batch))
                while count > _AHEAD_FILES or waiting > _AHEAD_BYTES:
                    count, waiting = count - len(ahead[0]), waiting - sum(map(_SIZE, ahead[0]))
                    yield from _finish_reads(ahead.popleft())
            while ahead:
                yield from _finish_reads(ahead.popleft())
        finally:
            for opened in ahead:
                _close(opened)


def _page(folder: bytes, entries: list[os.DirEntry[bytes]]) -> Page:
    names = [entry.name for entry in entries]
    found = statuses(folder, names)
    is_file = found["mode"] & _TYPE_BITS == S_IFREG
    others = [(names[row], _kind(entries[row], int(found["mode"][row]))) for row in np.flatnonzero(~is_file)]
    if others:
        names, found = [*compress(names, is_file.tolist())], found[is_file]
    # Inode order is closer to the order on disk than the directory's order is.
    positions = np.where(found["links"] == 1, found["inode"] >> 1, 0).astype(np.int64)
    return Page(names, found["size"], found["modified"], positions, others)


def _kind(entry: os.DirEntry[bytes], mode: int) -> FileKind:
    if entry.is_dir(follow_symlinks=False):
        return FileKind.FOLDER
    if not mode:
        return FileKind.DANGLING_LINK if entry.is_symlink() else FileKind.UNKNOWN
    return FileKind.FOLDER_LINK if S_ISDIR(mode) else FileKind.SPECIAL


def _batches(files: Iterable[tuple[bytes, int, int]]) -> Iterator[list[tuple[bytes, int, int]]]:
    """Yield small files several at a time, and large ones singly, since a batch is held in memory."""
    remaining = iter(files)
    while batch := [*islice(remaining, _BATCH_FILES)]:
        yield from [batch] if sum(map(_SIZE, batch)) <= _BATCH_BYTES else ([file] for file in batch)


def _open_ahead(files: list[tuple[bytes, int, int]]) -> list[_Opened]:
    """Open the files, and have the disk fetch their bytes."""
    opened = []
    for path, size, _ in files:
        descriptor = -1
        try:
            if size <= _AHEAD_BYTES:
                descriptor = open_to_read(native(path))
                read_soon(descriptor, 0, size)
        except OSError:
            pass
        opened.append((path, size, descriptor))
    return opened


def _finish_reads(opened: list[_Opened]) -> Iterator[Content]:
    try:
        found = [_read_whole(descriptor, size) for _, size, descriptor in opened]
    finally:
        _close(opened)
    for (path, _, _), data in zip(opened, found, strict=True):
        yield with_retries(partial(_read_file, path)) if data is None else data


def _read_whole(descriptor: int, size: int) -> bytes | None:
    """Return the file's bytes, or None unless it can be read and has the size that the scan found."""
    try:
        data = os.read(descriptor, size + 1) if descriptor >= 0 else None  # One byte more shows a file that grew.
    except OSError:
        return None
    return data if data is not None and len(data) == size else None


def _close(opened: list[_Opened]) -> None:
    for _, _, descriptor in opened:
        if descriptor >= 0:
            os.close(descriptor)


def _read_file(path: bytes) -> Content:
    with open(native(path), "rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        return screen(path, size, partial(read_at, file.fileno(), HEAD_BYTES, 0)) or file.readall()
