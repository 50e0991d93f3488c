"""Worker processes. Each has a joblib executor of its own, so one that dies takes no other's work with it."""

from __future__ import annotations

import gc
import os
import re
import resource
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from importlib import import_module
from typing import Any, TypeVar

from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

T = TypeVar("T")

_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",  # Each worker has one core.
    "PYTHONFAULTHANDLER": "",  # A crash is reported as a reject, not as a traceback.
}


class Worker:
    def __init__(self) -> None:
        self._executor = ProcessPoolExecutor(1, initializer=_prepare, initargs=(os.getpid(),), env=_ENVIRONMENT)
        # The child inherits the mask, so Ctrl-C cannot catch it half started.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            self._hello: Future[int] = self._executor.submit(os.getpid)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    @property
    def pid(self) -> int | None:
        return self._hello.result() if self._hello.done() and not self._hello.exception() else None

    def submit(self, function: Callable[..., T], *arguments: Any) -> Future[T]:
        future: Future[T]
        try:
            future = self._executor.submit(function, *arguments)
        except BrokenProcessPool as death:  # It died while idle, which the caller learns as it does any death.
            future = Future()
            future.set_exception(death)
        return future

    def stop(self) -> None:
        self._executor.shutdown(wait=True, kill_workers=True)


class Pool:
    """Starts its workers at once, so that they import while the parent scans."""

    def __init__(self, size: int) -> None:
        self.workers: list[Worker] = []
        self._size = size

    def __enter__(self) -> Pool:
        for _ in range(self._size):
            self.add()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def add(self) -> Worker:
        self.workers.append(worker := Worker())
        return worker

    def retire(self, worker: Worker) -> None:
        self.workers.remove(worker)
        worker.stop()

    def close(self) -> None:
        for worker in list(self.workers):
            self.retire(worker)

    def pids(self) -> list[int]:
        return [pid for worker in list(self.workers) if (pid := worker.pid)]


def is_death(error: BaseException | None) -> bool:
    return isinstance(error, BrokenProcessPool)


def fatal_signal(death: BaseException) -> int:
    """The signal that ended a worker, or 0. joblib gives it only in its message."""
    match = re.search(r"\{\w+\(-(\d+)\)", str(death))
    return int(match[1]) if match else 0


def _prepare(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    threading.Thread(target=_follow_parent, args=(parent,), daemon=True).start()
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    import_module("pixmill.pipeline.worker")
    gc.freeze()  # Collecting between shards then skips all that was imported.


def _follow_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.1)
    os._exit(1)
