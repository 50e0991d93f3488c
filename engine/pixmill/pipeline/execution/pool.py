"""Worker processes. Each has a pipe of its own, so one that dies takes no other's work with it."""

from __future__ import annotations

import gc
import os
import pickle
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection, Pipe
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from pixmill.system.machine import private_memory
from pixmill.system.processes import Ending, kill_child, start_child, wait_for_ending

if TYPE_CHECKING:
    from pixmill.pipeline.decode.worker import DecodeJob
    from pixmill.sources.listing import Listing

T = TypeVar("T")

_LEAK_BYTES = 300 << 20


class WorkerDied(Exception):
    """A worker ended before it answered, or a cluster lost it."""

    def __init__(self, ending: Ending, how: str) -> None:
        super().__init__(ending, how)
        self.ending, self.how = ending, how


class Runner(Protocol):
    """Runs calls one at a time, in the order that they were submitted."""

    @property
    def pid(self) -> int | None: ...

    @property
    def has_leaked(self) -> bool:
        """Return whether it holds on to so much memory between calls that a fresh one should take its place."""

    def submit(self, function: Callable[..., T], *arguments: Any) -> Future[T]: ...

    def kill(self) -> None:
        """Begin to stop, without waiting."""

    def stop(self) -> None: ...


class Worker:
    """A worker process and its pipe.

    Its threads start with the first call, so that a parent can fork several workers safely.
    """

    def __init__(self, fork: bool = False) -> None:
        self._pipe, theirs = Pipe()
        with theirs:
            self._process = start_child(_serve, theirs, fork=fork)
        self.pid, self.has_leaked = self._process.pid, False
        # A busy worker reads nothing, so a large call can block its sender.
        self._sender, self._receiver = ThreadPoolExecutor(1), ThreadPoolExecutor(1)

    def submit(self, function: Callable[..., T], *arguments: Any) -> Future[T]:
        self._sender.submit(self._pipe.send_bytes, pickle.dumps((function, arguments), pickle.HIGHEST_PROTOCOL))
        return self._receiver.submit(self._receive)

    def _receive(self) -> Any:
        try:
            value, error, self.has_leaked = self._pipe.recv()
        except (EOFError, OSError):
            raise WorkerDied(*wait_for_ending(self._process)) from None
        if error is not None:
            raise error from RuntimeError(f"in the worker:\n{value}")
        return value

    def kill(self) -> None:
        kill_child(self._process)

    def stop(self) -> None:
        self.kill()
        self._sender.shutdown()
        self._receiver.shutdown()
        wait_for_ending(self._process)
        self._pipe.close()


def _serve(pipe: Connection) -> None:
    os.environ.setdefault("TOKIO_WORKER_THREADS", "1")  # A bucket's client would start one for each core.
    gc.set_threshold(100_000)  # Importing makes many objects, and next to no garbage.
    import_module("pixmill.pipeline.decode.worker")
    gc.freeze()  # Collecting between shards then skips all that was imported.
    gc.set_threshold(2000)  # Garbage here can hold whole images.
    most = private_memory(os.getpid()) + _LEAK_BYTES
    with suppress(EOFError, ConnectionError):  # The parent is gone.
        while True:
            pipe.send((*_answer(pipe.recv_bytes()), private_memory(os.getpid()) > most))


def _answer(call: bytes) -> tuple[Any, Exception | None]:
    """Run a pickled call. Return its result and None, or a traceback and the exception."""
    try:
        function, arguments = pickle.loads(call)
        return function(*arguments), None
    except Exception as error:
        return traceback.format_exc(), error.with_traceback(None)


class Pool:
    """A pool of local worker processes. They start at once, so that they import while the parent scans."""

    may_fork = False
    """Whether workers may be forked, which saves their imports. Only a program that holds little memory sets it."""
    depth = 2
    """The shards that a worker is given at once. With one at hand, it never waits for the parent."""

    def __init__(self, size: int) -> None:
        self.workers: list[Runner] = []
        self._size = size

    def __enter__(self) -> Pool:
        fork = self.may_fork and threading.active_count() == 1
        self.workers = [self._start_worker(fork) for _ in range(self._size)]
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def local_workers(self) -> int:
        """Return how many workers take their memory from this machine's budget."""
        return self._size

    def prepare(self, job: DecodeJob, listing: Listing) -> None:
        """Check that the workers can do the job. Local workers always can."""

    def watch(self) -> None:
        """Raise if the running shards can no longer finish. It is called often while they run."""

    def _start_worker(self, fork: bool = False) -> Runner:
        return Worker(fork)

    def add(self) -> Runner:
        self.workers.append(worker := self._start_worker())
        return worker

    def retire(self, worker: Runner) -> None:
        self.workers.remove(worker)
        worker.stop()

    def close(self) -> None:
        for worker in self.workers:  # So that they end side by side.
            worker.kill()
        for worker in list(self.workers):
            self.retire(worker)

    def pids(self) -> list[int]:
        return [pid for worker in list(self.workers) if (pid := worker.pid)]


def is_death(error: BaseException | None) -> bool:
    return isinstance(error, WorkerDied)
