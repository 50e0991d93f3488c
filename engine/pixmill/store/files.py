"""Writing files durably, and computing their checksums as they are written."""

from __future__ import annotations

import hashlib
import io
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixmill.system.files import DirectWriter, evict, retry_while_held, sync_file, sync_folder

_WRITE_BEHIND = 8 << 20
_SMALL = 64 << 10
"""Writing and hashing so few bytes takes less time than starting a thread."""


@dataclass(frozen=True)
class Checksum:
    """The size and the SHA-256 of a file."""

    size: int
    sha256: str


class HashedFile:
    """A file that is hashed as it is written."""

    def __init__(self, path: Path, kept: int = 0, pending: list[Future[None]] | None = None) -> None:
        """Open the file. The first `kept` bytes passed to `write` are only hashed, since the file already has them.

        With `pending`, one thread writes and another hashes, and their futures are added to that list.
        """
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = io.BufferedWriter(io.FileIO(path, "r+" if kept else "w"))
        self._file.seek(kept)
        self._hash, self._pending = hashlib.sha256(), pending
        self._size, self._sent, self._kept = 0, kept, kept
        self._disk, self._hasher = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._direct: DirectWriter | None = None

    def _do(self, thread: ThreadPoolExecutor, work: Callable[..., None], *arguments: Any) -> None:
        if self._pending is None:
            work(*arguments)
        else:
            self._pending.append(thread.submit(work, *arguments))

    def write(self, data: bytes | NDArray[np.generic]) -> None:
        view = memoryview(data if isinstance(data, bytes) else data.reshape(-1).view("u1").data)
        new, self._size = view[max(0, self._kept - self._size) :], self._size + len(view)
        if self._size <= _SMALL:
            self._hash.update(view)
            self._store(new, self._size)
        else:
            self._do(self._hasher, self._hash.update, view)
            self._do(self._disk, self._store, new, self._size)

    def _store(self, view: memoryview, end: int) -> None:
        if self._direct:
            self._direct.write(view)
            return
        self._file.write(view)
        if end - self._sent >= _WRITE_BEHIND:
            # The last sync then has little left to do, and a long file goes through a few reused pages instead of
            # flooding the cache.
            evict(self._file.fileno(), self._kept)
            self._sent = end
            if self._pending is not None and DirectWriter.suits(self._file.fileno()):  # Direct writes block.
                self._file.flush()
                self._direct = DirectWriter(self._file.fileno(), end)

    def hash_so_far(self) -> hashlib._Hash:
        """Return a copy of the running hash. It is valid once no write is pending."""
        return self._hash.copy()

    def sync(self) -> None:
        """Flush the completed writes to the disk. Any thread may call it."""
        if self._direct:
            self._direct.flush()
        sync_file(self._file)

    def finish(self) -> None:
        self._do(self._disk, self._close)

    def _close(self) -> None:
        with self._file:
            self.sync()
        self._direct = None

    def checksum(self) -> Checksum:
        """Return the file's size and checksum. They are valid once no write is pending."""
        return Checksum(self._size, self._hash.hexdigest())

    def abandon(self) -> None:
        for thread in (self._disk, self._hasher):
            thread.shutdown(cancel_futures=True)
        self._file.raw.close()


class FileSet:
    """The files written below one folder, by their relative names.

    `side_by_side` writes and hashes each file on threads of its own. What is given to `write` must then stay as it
    is until the futures of the next `take_pending` are done. `before` has the last version's checksums.
    """

    def __init__(self, root: Path, side_by_side: bool = False, before: Mapping[str, Checksum] | None = None) -> None:
        self.root, self._before = root, before or {}
        self._kept: dict[str, Checksum] = {}
        self._files: dict[str, HashedFile] = {}
        self._finished: list[str] = []
        self._pending: list[Future[None]] | None = [] if side_by_side else None

    def create(self, name: str) -> HashedFile:
        return self.extend(name, self.root / name, 0)

    def extend(self, name: str, path: Path, kept: int) -> HashedFile:
        """Write `name` by appending to the existing file at `path`, whose first `kept` bytes stay."""
        file = self._files[name] = HashedFile(path, kept, self._pending)
        return file

    def finish(self, name: str) -> None:
        self._files[name].finish()
        self._finished.append(name)

    def keep(self, name: str) -> None:
        """Keep the previous version's file instead of writing a new one."""
        self._kept[name] = self._before[name]

    def adopt(self, checksums: Mapping[str, Checksum]) -> None:
        """Count as finished some files that another `FileSet` wrote into the same folder."""
        self._kept |= checksums

    def write(self, name: str, data: bytes) -> None:
        if name in self._before and self._before[name] == Checksum(len(data), hashlib.sha256(data).hexdigest()):
            self.keep(name)
        else:
            self.create(name).write(data)
            self.finish(name)

    def take_pending(self) -> list[Future[None]]:
        """Return the writes that were submitted since the last call. The caller must wait for them."""
        given = list(self._pending or ())
        if self._pending:
            self._pending.clear()
        return given

    @property
    def checksums(self) -> dict[str, Checksum]:
        """The checksums of the finished files and the kept ones."""
        wait_for_all(self.take_pending())
        return self._kept | {name: self._files[name].checksum() for name in self._finished}

    def __enter__(self) -> FileSet:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        try:
            if error is None:
                wait_for_all(self.take_pending())
        finally:
            for file in self._files.values():
                file.abandon()


def wait_for_all(work: list[Future[None]]) -> None:
    for future in work:
        future.result()


def file_checksum(path: Path) -> Checksum:
    digest, size = hashlib.sha256(), 0
    with path.open("rb", buffering=0) as file:
        while block := file.read(1 << 20):
            digest.update(block)
            size += len(block)
    return Checksum(size, digest.hexdigest())


def replace_file(path: Path, data: bytes) -> None:
    """Replace a file atomically and durably, so that readers see either the old content or the new."""
    draft = path.with_name(f".{path.name}.draft")
    with draft.open("wb") as file:
        file.write(data)
        sync_file(file)
    retry_while_held(draft.replace, path)
    sync_folder(path.parent)
