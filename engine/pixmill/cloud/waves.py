"""Reading many small objects on an event loop. Collecting responses in batches takes half the CPU that threads do."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from pixmill.base.formats import LARGE
from pixmill.base.prefetch import thread_pool
from pixmill.cloud.bucket import Bucket
from pixmill.cloud.reading import IN_FLIGHT_BYTES

_WAVES, _IN_FLIGHT = 3, 96


class Answer(NamedTuple):
    """The result of one attempt to read an object."""

    key: str
    size: int
    data: bytes | None
    """None for an empty or large object, and after any fault. `Bucket.read` knows which faults to retry."""
    tag: str | None = None


def try_each(bucket: Bucket, objects: Iterable[tuple[str, int]]) -> Iterator[list[Answer]]:
    """Try once to read each (key, size), and yield the answers in batches, in order.

    One byte more than `size` is requested, which reveals an object that has grown.
    """
    flight, loop = _Flight(bucket, iter(objects)), asyncio.SelectorEventLoop()
    try:
        with thread_pool(1) as thread:  # A notebook's own loop may be running on this one.
            while wave := thread.submit(loop.run_until_complete, flight.next_wave()).result():
                yield wave
    finally:
        if not loop.is_running():
            if flight.is_waiting:
                with thread_pool(1) as thread:
                    thread.submit(loop.run_until_complete, flight.cancel()).result()
            loop.close()


class _Flight:
    def __init__(self, bucket: Bucket, objects: Iterator[tuple[str, int]]) -> None:
        self._bucket, self._objects, self._bytes = bucket, objects, 0
        self._asked: deque[tuple[str, int, asyncio.Future[Answer] | None]] = deque()

    async def next_wave(self) -> list[Answer]:
        while self._has_room() and (each := next(self._objects, None)):
            self._ask(*each)
        return [await self._oldest() for _ in range(-(-len(self._asked) // _WAVES))]

    def _has_room(self) -> bool:
        """Return whether another request may start.

        Two are always allowed, so that one loads while the other is used.
        """
        return len(self._asked) < (_IN_FLIGHT if self._bytes < IN_FLIGHT_BYTES else 2)

    def _ask(self, key: str, size: int) -> None:
        future = asyncio.ensure_future(self._try(key, size)) if 0 < size <= LARGE else None
        self._asked.append((key, size, future))
        self._bytes += size

    async def _oldest(self) -> Answer:
        key, size, future = self._asked.popleft()
        self._bytes -= size
        return await future if future else Answer(key, size, None)

    async def _try(self, key: str, size: int) -> Answer:
        with suppress(Exception):
            return Answer(key, size, *await self._bucket.try_reading(key, size + 1))
        return Answer(key, size, None)

    @property
    def is_waiting(self) -> bool:
        return bool(self._asked)

    async def cancel(self) -> None:
        futures = [future for _, _, future in self._asked if future]
        for future in futures:
            future.cancel()
        await asyncio.gather(*futures, return_exceptions=True)
