"""Makes wholly native batches ahead of their use, on threads."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from functools import partial
from itertools import islice
from typing import Any, Protocol

from pixmill.torch.dropin.batches import Stacked, Task
from pixmill.train.batch_request import Spread

_WAKE_SECONDS = 1
"""On Windows, Ctrl-C does not interrupt a wait."""


class Tasks(Protocol):
    def __iter__(self) -> Iterator[Task]: ...

    def __len__(self) -> int: ...


class ThreadedBatches:
    """An iterator whose threads act as PyTorch's workers do: each makes a batch, and `ahead` batches are in progress.

    Its threads end when it is exhausted or dropped, and when it raises. It can go on after an error, as PyTorch's does.
    """

    def __init__(
        self,
        stack: Callable[[Task, Spread], Stacked],
        tasks: Tasks,
        *,
        threads: int,
        ahead: int,
        in_order: bool,
        timeout: float,
    ) -> None:
        self._pool: ThreadPoolExecutor | None = None
        self._stopped, self._process = threading.Event(), os.getpid()
        self._stack, self._tasks = stack, tasks
        self._threads, self._ahead, self._in_order, self._timeout = threads, max(ahead, 1), in_order, timeout
        self._pending: dict[Future[Stacked], Task] = {}
        self._fill()

    def __len__(self) -> int:
        return len(self._tasks)

    def __iter__(self) -> "ThreadedBatches":
        return self

    def __next__(self) -> Stacked:
        try:
            self._fill()
            if not self._pending:
                raise StopIteration
            del self._pending[future := self._wait()]
            self._fill()
            return future.result()
        except BaseException:
            self._stop()  # The traceback may keep this iterator alive for long.
            raise

    def __del__(self) -> None:
        self._stop()

    def _fill(self) -> None:
        """Start the tasks that were stopped, if any, and then new ones."""
        tasks: list[Task] = []
        if self._pool is None:
            self._pool, self._stopped = ThreadPoolExecutor(self._threads, "pixmill-batch"), threading.Event()
            tasks, self._pending = [*self._pending.values()], {}
        for task in [*tasks, *islice(self._tasks, self._ahead - len(self._pending) - len(tasks))]:
            self._pending[self._pool.submit(self._stack, task, partial(_until, self._stopped))] = task

    def _wait(self) -> Future[Stacked]:
        awaited = [*islice(self._pending, 1 if self._in_order else None)]
        while not (done := wait(awaited, self._timeout or _WAKE_SECONDS, FIRST_COMPLETED).done):
            if self._timeout:
                raise RuntimeError(f"DataLoader timed out after {self._timeout} seconds")
        return next(future for future in awaited if future in done)

    def _stop(self) -> None:
        # It does not wait, for the garbage collector can get here on one of the threads. A fork has none of them.
        if self._pool and os.getpid() == self._process:
            self._stopped.set()
            self._pool.shutdown(wait=False, cancel_futures=True)
            self._pool = None


def _until(stopped: threading.Event, work: Callable[[slice], Any], parts: Iterable[slice]) -> None:
    """Do the parts of a batch in turn, unless nobody waits for it any longer."""
    for part in parts:
        if stopped.is_set():
            raise CancelledError
        work(part)
