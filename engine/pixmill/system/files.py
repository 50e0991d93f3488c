"""Portable file operations: positional reads and writes, syncing, preallocation, and page cache hints."""

import errno
import mmap
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from threading import Lock
from typing import BinaryIO

import numpy as np

if sys.platform == "win32":
    from pixmill.system import windows
    from pixmill.system.windows import pread, pwrite
else:
    import fcntl
    from os import pread, pwrite

HOLDS_OPEN_FILES = sys.platform == "win32"
"""Whether a file that is open or mapped cannot be renamed, replaced, shortened or removed, nor its folder renamed."""

_BINARY = getattr(os, "O_BINARY", 0)
_BLOCK, _DIRECT_BYTES = 4096, 4 << 20
_MOST_BUFFERS = 1024
"""The most buffers that one system call takes."""
_PAUSES = (0.01, 0.03, 0.1, 0.3, 0.6, 1.0) if HOLDS_OPEN_FILES else ()
"""The seconds between retries on Windows, where a virus scanner or the search index briefly holds a new file."""


def open_to_read(path: bytes | str | Path) -> int:
    """Open a file for reading, and return a descriptor that the caller closes."""
    return os.open(path, os.O_RDONLY | _BINARY)


def open_shared(path: Path) -> int:
    """Open or create a file that only this user can read and write, and return its descriptor."""
    return os.open(path, os.O_RDWR | os.O_CREAT | _BINARY, 0o600)


def is_for_writing(flags: int) -> bool:
    """Return whether a file that is opened with these flags can be written to."""
    return bool(flags & (os.O_WRONLY | os.O_RDWR))


def write_at(descriptor: int, data: bytes | memoryview, offset: int) -> None:
    """Write all of `data` at an offset. Threads may share the descriptor."""
    while count := len(data) and pwrite(descriptor, data, offset):
        data, offset = data[count:], offset + count


def read_at(descriptor: int, size: int, offset: int) -> bytes:
    """Read `size` bytes at an offset, or fewer if the file ends. Threads may share the descriptor."""
    data = pread(descriptor, size, offset)
    while len(data) < size and (more := pread(descriptor, size - len(data), offset + len(data))):
        data += more
    return data


def read_into(descriptor: int, buffers: Sequence[memoryview], offset: int) -> int:
    """Fill the buffers in order from `offset` on, and return the bytes read, which are fewer if the file ends."""
    left, start = list(buffers), offset
    while left:
        batch = left[:_MOST_BUFFERS]
        count = _preadv(descriptor, batch, offset)
        offset += count
        if count == sum(map(len, batch)):
            del left[:_MOST_BUFFERS]
            continue
        if not count:
            break
        while count >= len(left[0]):
            count -= len(left.pop(0))
        left[0] = left[0][count:]
    return offset - start


def _read_and_scatter(descriptor: int, buffers: Sequence[memoryview], offset: int) -> int:
    data, start = memoryview(pread(descriptor, sum(map(len, buffers)), offset)), 0
    for buffer in buffers:
        part = data[start : start + len(buffer)]
        buffer[: len(part)] = part
        start += len(part)
    return start


_preadv: Callable[[int, Sequence[memoryview], int], int] = getattr(os, "preadv", _read_and_scatter)


def read_soon(descriptor: int, offset: int, size: int) -> None:
    """Ask the system to read these bytes ahead."""
    if hasattr(os, "posix_fadvise"):
        os.posix_fadvise(descriptor, offset, size, os.POSIX_FADV_WILLNEED)


def evict(descriptor: int, offset: int = 0) -> bool:
    """Start writing the file's dirty pages from `offset` on, and drop its clean ones. Return False if unsupported."""
    if hasattr(os, "posix_fadvise"):
        os.posix_fadvise(descriptor, offset, 0, os.POSIX_FADV_DONTNEED)
    return hasattr(os, "posix_fadvise")


class DirectWriter:
    """Writes a file from `offset` on, bypassing the page cache, which saves most CPU time. It is thread-safe.

    The disk takes only whole blocks from aligned memory, so the bytes are gathered in a buffer first.
    """

    def __init__(self, descriptor: int, offset: int) -> None:
        self._descriptor, self._offset, self._filled = descriptor, offset, 0
        self._buffer, self._lock = np.frombuffer(mmap.mmap(-1, _DIRECT_BYTES), np.uint8), Lock()

    @staticmethod
    def suits(descriptor: int) -> bool:
        """Return whether the file lies on a Linux block device. Over a network, the page cache hides the latency."""
        if sys.platform == "linux":
            return os.major(os.fstat(descriptor).st_dev) != 0
        return False

    def write(self, data: memoryview) -> None:
        with self._lock:
            head = data[: -self._offset % _BLOCK]
            write_at(self._descriptor, head, self._offset)
            self._offset += len(head)
            left = np.frombuffer(data, np.uint8)[len(head) :]
            while len(part := left[: _DIRECT_BYTES - self._filled]):
                self._buffer[self._filled : self._filled + len(part)] = part
                self._filled, left = self._filled + len(part), left[len(part) :]
                if self._filled == _DIRECT_BYTES:
                    self._write_blocks()

    def flush(self) -> None:
        """Hand every byte to the system. A last partial block stays in the buffer too, and is written again later."""
        with self._lock:
            self._write_blocks()
            write_at(self._descriptor, self._buffer[: self._filled].data, self._offset)

    def _write_blocks(self) -> None:
        count = self._filled - self._filled % _BLOCK
        try:
            with _bypassing_cache(self._descriptor):
                write_at(self._descriptor, self._buffer[:count].data, self._offset)
        except OSError as error:
            if error.errno != errno.EINVAL:  # EINVAL means that the file system does not support direct writes.
                raise
            write_at(self._descriptor, self._buffer[:count].data, self._offset)
        self._buffer[: self._filled - count] = self._buffer[count : self._filled]
        self._offset, self._filled = self._offset + count, self._filled - count


@contextmanager
def _bypassing_cache(descriptor: int) -> Iterator[None]:
    with ExitStack() as stack:
        if sys.platform == "linux":
            flags = fcntl.fcntl(descriptor, fcntl.F_GETFL)
            fcntl.fcntl(descriptor, fcntl.F_SETFL, flags | os.O_DIRECT)
            stack.callback(fcntl.fcntl, descriptor, fcntl.F_SETFL, flags)
        yield


def evict_file(path: bytes) -> None:
    """Drop a file from the page cache, as far as the system does so. Nothing is raised, and no pipe blocks it."""
    with suppress(OSError, ValueError):
        descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0))
        try:
            evict(descriptor)
        finally:
            os.close(descriptor)


def claim_blocks(file: BinaryIO, size: int) -> None:
    """Preallocate a file with zeros, so that a full disk raises here and not later in a memory map."""
    if hasattr(os, "posix_fallocate"):
        os.posix_fallocate(file.fileno(), 0, size)
    elif sys.platform == "win32":
        mmap.mmap(file.fileno(), size).close()
    else:
        while file.tell() < size:
            file.write(bytes(min(1 << 20, size - file.tell())))


def sync_file(file: BinaryIO) -> None:
    file.flush()
    _sync(file.fileno())


def sync_folder(path: Path) -> None:
    if sys.platform == "win32":
        windows.sync_folder(path)
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        _sync(descriptor)
    finally:
        os.close(descriptor)


def _sync(descriptor: int) -> None:
    if sys.platform == "darwin":  # macOS's fsync does not flush the drive. It is the fallback for network shares.
        with suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


def held_files(paths: Iterable[Path]) -> list[Path]:
    """Return the files that cannot be replaced because a program, possibly this one, has them open."""
    held: list[Path] = []
    if sys.platform == "win32":
        held = [*filter(windows.is_held, paths)]
        for pause in _PAUSES:
            time.sleep(pause * bool(held))
            held = [*filter(windows.is_held, held)]
    return held


def retry_while_held(change: Callable[..., object], *arguments: object) -> None:
    """Call a rename or a removal, retrying while another program briefly holds the file."""
    for pause in _PAUSES:
        with suppress(PermissionError):
            change(*arguments)
            return
        time.sleep(pause)
    change(*arguments)
