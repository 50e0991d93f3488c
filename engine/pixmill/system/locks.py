"""Locks between processes. The kernel frees them when their holder ends, however it ends."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pixmill.system.files import HOLDS_OPEN_FILES, open_shared

if sys.platform == "win32":
    from pixmill.system.windows import lock_byte, unlock_byte
else:
    import fcntl

    def lock_byte(descriptor: int, number: int, may_wait: bool) -> None:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | (0 if may_wait else fcntl.LOCK_NB), 1, number)

    def unlock_byte(descriptor: int, number: int) -> None:
        fcntl.lockf(descriptor, fcntl.LOCK_UN, 1, number)


class Busy(Exception):
    """The lock is already held."""


@contextmanager
def try_lock(path: Path) -> Iterator[None]:
    """Hold the lock that the file `path` stands for, or raise `Busy` on entering.

    The file and its folders are made as needed (`OSError` if they cannot be), and the holder may remove them.
    Where it cannot, the file goes afterwards, and its folder if that is empty.
    """
    from filelock import FileLock, Timeout

    lock = FileLock(path, blocking=False, thread_local=False)
    try:
        lock.acquire()
    except Timeout:
        raise Busy(path) from None
    try:
        yield
    finally:
        lock.release()
        if HOLDS_OPEN_FILES:
            with suppress(OSError):  # Both fail if another has opened the file meanwhile.
                path.unlink(missing_ok=True)
                path.parent.rmdir()


class NumberedLocks:
    """Many locks in one file, each a byte of it. Closing frees all that this process holds."""

    def __init__(self, path: Path) -> None:
        self._descriptor = open_shared(path)

    def take(self, number: int) -> None:
        lock_byte(self._descriptor, number, may_wait=True)

    def try_take(self, number: int) -> bool:
        try:
            lock_byte(self._descriptor, number, may_wait=False)
        except (BlockingIOError, PermissionError):
            return False
        return True

    def free(self, number: int) -> None:
        unlock_byte(self._descriptor, number)

    def close(self) -> None:
        os.close(self._descriptor)
