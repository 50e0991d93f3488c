"""Reading objects with many requests in flight, to hide the latency of each."""

from __future__ import annotations

import io
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

from pixmill.base.prefetch import thread_pool
from pixmill.cloud.bucket import Bucket, Fetched

Task = TypeVar("Task")
Result = TypeVar("Result")

IN_FLIGHT = 64
IN_FLIGHT_BYTES = 24 << 20
_LEAST_STEP, _MOST_STEP, _STEPS_AHEAD = 64 << 10, 4 << 20, 5
_GAP = 2 << 20
"""Reading through a gap of up to this many bytes is quicker than a new request."""


def fetch_each(
    fetch: Callable[[Task], Result], tasks: Iterable[tuple[Task, int]], most_bytes: int = IN_FLIGHT_BYTES
) -> Iterator[Result]:
    """Yield `fetch(task)` for each (task, size) in order, with about `most_bytes` in flight."""
    ahead: deque[tuple[Future[Result], int]] = deque()
    waiting = 0
    with thread_pool(IN_FLIGHT) as threads:
        for task, size in tasks:
            ahead.append((threads.submit(fetch, task), size))
            waiting += size
            # Results wait their turn, so that one slow request leaves the other threads something to do.
            while len(ahead) > 4 * IN_FLIGHT or (waiting > most_bytes and len(ahead) > 1):
                waiting -= ahead[0][1]
                yield ahead.popleft()[0].result()
        while ahead:
            yield ahead.popleft()[0].result()


class _Piece(NamedTuple):
    start: int
    stop: int
    future: Future[Fetched]


class ObjectFile:
    """Reads ranges of one object. The longer reads stay sequential, the further it reads ahead."""

    def __init__(self, bucket: Bucket, key: str, size: int | None, check: Callable[[str | None], None]) -> None:
        """Open the object. `check` gets each response's ETag before its bytes are used, and raises if it is wrong."""
        self._check = check
        self._bucket, self._key, self._end = bucket, key, 1 << 62 if size is None else size
        self._threads, self._pieces = ThreadPoolExecutor(_STEPS_AHEAD + 2), deque[_Piece]()
        self._asked, self._step, self._announced = 0, _LEAST_STEP, range(0)
        self._current, self._current_start = memoryview(b""), 0

    def will_read(self, start: int, stop: int) -> None:
        """Announce that this range will be read from its start to its end, and no further."""
        self._announced = range(start, stop)

    def read_at(self, offset: int, size: int) -> bytes:
        if 0 <= (start := offset - self._current_start) <= start + size <= len(self._current):
            return bytes(self._current[start : start + size])
        stop = min(offset + size, self._end)
        if stop <= offset:
            return b""
        self._move_to(offset)
        horizon = offset + _STEPS_AHEAD * self._step * (self._step > _LEAST_STEP)
        limit = max(stop, min(self._announced.stop if offset in self._announced else self._end, self._end))
        while self._asked < max(stop, min(horizon, limit)):
            span = self._asked, min(self._asked + max(self._step, min(stop - self._asked, _MOST_STEP)), limit)
            self._pieces.append(_Piece(*span, self._threads.submit(self._bucket.read, self._key, span)))
            self._asked = span[1]
        needed = [piece for piece in self._pieces if piece.start < stop]
        return b"".join(self._data(piece)[max(0, offset - piece.start) : stop - piece.start] for piece in needed)

    def _move_to(self, offset: int) -> None:
        pieces = self._pieces
        if not pieces or not pieces[0].start <= offset <= self._asked + _GAP:
            for piece in pieces:
                piece.future.cancel()
            pieces.clear()
            self._asked, self._step = offset, _MOST_STEP // 4 if offset in self._announced else _LEAST_STEP
        while pieces and pieces[0].stop <= offset:
            pieces.popleft()
            self._step = min(4 * self._step, _MOST_STEP)
        self._asked = max(self._asked, offset)

    def _data(self, piece: _Piece) -> memoryview:
        try:
            data, size, tag = piece.future.result()
        except OSError:
            self._pieces.clear()
            raise
        self._end = min(self._end, size)
        self._check(tag)
        self._current, self._current_start = data, piece.start
        return data

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)


class ObjectStream(io.RawIOBase):
    """An `ObjectFile` for libraries that want a file object."""

    def __init__(self, file: ObjectFile, size: int) -> None:
        self._file, self._size, self._position = file, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = (0, self._position, self._size)[whence] + offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self._file.read_at(self._position, len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def close(self) -> None:
        self._file.close()
        super().close()
