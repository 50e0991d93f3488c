"""Windows replacements for POSIX calls. Only system/ imports this module, and only on Windows."""

import ctypes
import mmap
import msvcrt
import os
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from ctypes.wintypes import DWORD, HANDLE, LPCWSTR, LPVOID
from functools import cache
from multiprocessing import connection
from multiprocessing.context import get_spawning_popen
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

import psutil

assert sys.platform == "win32"  # Elsewhere, mypy reads no further.

OUT_OF_TIME = 0xE0707801
"""The exit status of a child that passed its deadline. Bit 29 marks a status as a program's own."""

_DELETE, _GENERIC_WRITE, _SHARE_ALL, _OPEN_EXISTING, _FOLDERS_TOO = 0x10000, 0x40000000, 7, 3, 0x2000000
_SHARING_VIOLATION = 32
_EXTENDED_LIMITS, _KILL_ON_JOB_CLOSE = 9, 0x2000

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateFileW.argtypes = LPCWSTR, DWORD, DWORD, LPVOID, DWORD, DWORD, HANDLE
_kernel.CreateFileW.restype = _kernel.CreateJobObjectW.restype = HANDLE
_positions = [threading.Lock() for _ in range(64)]
"""A descriptor has one position, which its threads must take turns with."""
_deadline = memoryview(bytearray(16)).cast("d")
"""The CPU time that this process may use, or 0, and a count of such deadlines. In a child, the parent sees them."""


def pread(descriptor: int, size: int, offset: int) -> bytes:
    with _positions[descriptor % len(_positions)]:
        os.lseek(descriptor, offset, os.SEEK_SET)
        return os.read(descriptor, size)


def pwrite(descriptor: int, data: bytes | memoryview, offset: int) -> int:
    with _positions[descriptor % len(_positions)]:
        os.lseek(descriptor, offset, os.SEEK_SET)
        return os.write(descriptor, data)


@contextmanager
def _opened(path: Path, access: int) -> Iterator[HANDLE]:
    handle = _kernel.CreateFileW(os.fspath(path), access, _SHARE_ALL, None, _OPEN_EXISTING, _FOLDERS_TOO, None)
    if handle == HANDLE(-1).value:
        raise ctypes.WinError(ctypes.get_last_error())
    try:
        yield HANDLE(handle)
    finally:
        _kernel.CloseHandle(HANDLE(handle))


def sync_folder(path: Path) -> None:
    """Flush a folder's entries to the disk, if its file system supports that."""
    with suppress(OSError), _opened(path, _GENERIC_WRITE) as handle:
        _kernel.FlushFileBuffers(handle)


def is_held(path: Path) -> bool:
    """Return whether a program has the file open.

    Asking for the right to delete a file changes nothing, and fails where deleting it would.
    """
    try:
        with _opened(path, _DELETE):
            return False
    except OSError as error:
        return error.winerror == _SHARING_VIOLATION


def lock_byte(descriptor: int, number: int, may_wait: bool) -> None:
    """Lock one byte of a file. Unless `may_wait`, raise `PermissionError` if another process has it.

    It polls, because Windows' own waiting would try once a second and then give up.
    """
    os.lseek(descriptor, number, os.SEEK_SET)
    while True:
        try:
            return msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        except PermissionError:
            if not may_wait:
                raise
            time.sleep(0.005)


def unlock_byte(descriptor: int, number: int) -> None:
    os.lseek(descriptor, number, os.SEEK_SET)
    msvcrt.locking(descriptor, msvcrt.LK_UNLCK, 1)


def set_cpu_deadline(seconds: float) -> None:
    _deadline[1] += 1
    _deadline[0] = seconds


def terminate(process: BaseProcess, status: int) -> None:
    _kernel.TerminateProcess(HANDLE(process.sentinel), DWORD(status))


class _ChildsEnd:
    """A pipe's end that is put into the child as it starts.

    A pickled pipe stays open in the parent until the child fetches it, so a child's early death would go unseen.
    """

    def __init__(self, pipe: connection.PipeConnection) -> None:
        self._pipe = pipe

    def __reduce__(self) -> tuple[Any, ...]:
        starting: Any = get_spawning_popen()
        handle = starting.duplicate_for_child(self._pipe.fileno())
        return connection.PipeConnection, (handle, self._pipe.readable, self._pipe.writable)


def start_watched(start: Callable[..., BaseProcess], function: Callable[..., None], *arguments: Any) -> BaseProcess:
    """Start a child, and a thread that enforces its CPU deadline.

    Windows has no timer of CPU time, and a stuck child runs no thread of its own.
    """
    name = f"pixmill-{uuid.uuid4().hex}"
    deadline = _shared_times(name)
    handed = [_ChildsEnd(each) if isinstance(each, connection.PipeConnection) else each for each in arguments]
    _kernel.SetConsoleCtrlHandler(None, True)  # The child inherits this, so Ctrl-C cannot catch it half started.
    try:
        process = start(_run_watched, name, function, *handed)
    finally:
        _kernel.SetConsoleCtrlHandler(None, False)
    _kernel.AssignProcessToJobObject(_job(), HANDLE(process.sentinel))
    threading.Thread(target=_watch, args=(process, deadline), daemon=True).start()
    return process


@cache
def _job() -> HANDLE:
    """Return the job object that ends the children with this process.

    Windows closes this handle when this process ends, however it ends, and then ends the job's processes.
    """
    job = HANDLE(_kernel.CreateJobObjectW(None, None))
    limits = (DWORD * 36)(0, 0, 0, 0, _KILL_ON_JOB_CLOSE)  # A `JOBOBJECT_EXTENDED_LIMIT_INFORMATION`, up to its flags.
    _kernel.SetInformationJobObject(job, _EXTENDED_LIMITS, limits, ctypes.sizeof(limits))
    return job


def _shared_times(name: str) -> "memoryview[float]":
    return memoryview(mmap.mmap(-1, 16, name)).cast("d")


def _run_watched(name: str, function: Callable[..., None], *arguments: Any) -> None:
    global _deadline
    _deadline = _shared_times(name)
    msvcrt.SetErrorMode(msvcrt.SEM_FAILCRITICALERRORS | msvcrt.SEM_NOGPFAULTERRORBOX)  # No dialog holds up a crash.
    function(*arguments)


def _watch(process: BaseProcess, deadline: "memoryview[float]") -> None:
    """End the child when it passes its deadline.

    Time is counted from when a deadline is first seen to last, so quick images cost no look at the child.
    """
    seen, start = 0.0, None
    while not connection.wait([process.sentinel], 0.25):
        if not (seconds := deadline[0]) or deadline[1] != seen:
            seen, start = deadline[1], None
            continue
        with suppress(psutil.Error):  # Wine knows the times of another process's threads, and not its total.
            used = sum(thread.user_time + thread.system_time for thread in psutil.Process(process.pid).threads())
            start = used if start is None else start
            if used - start > seconds and deadline[1] == seen:
                terminate(process, OUT_OF_TIME)
