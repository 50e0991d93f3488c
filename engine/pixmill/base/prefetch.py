"""Running work ahead on threads, with the results in order."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")


@contextmanager
def thread_pool(threads: int) -> Iterator[ThreadPoolExecutor]:
    """Provide a thread pool that, on exit, cancels the work that has not begun and does not wait for the rest."""
    pool, process = ThreadPoolExecutor(threads, "pixmill-prefetch"), os.getpid()
    try:
        yield pool
    finally:
        # No waiting: the garbage collector can get here on one of the pool's own threads.
        if os.getpid() == process:  # In a fork, its locks may be held for ever.
            pool.shutdown(wait=False, cancel_futures=True)


def prefetched(
    work: Callable[[Task], Result], tasks: Iterable[Task], threads: int, ahead: int
) -> Generator[Result, None, None]:
    """Yield `map(work, tasks)`, computing `ahead` results in advance. Closing or dropping it ends the threads."""
    if not threads:
        yield from map(work, tasks)
        return
    pending: deque[Future[Result]] = deque()
    with thread_pool(threads) as pool:
        for task in tasks:
            pending.append(pool.submit(work, task))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
