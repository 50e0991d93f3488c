"""Pools of memory for batches. A buffer is reused only once nothing refers to it.

Without a pool, each batch would get new pages from the system, and the page faults cost more than filling the batch.
"""

from __future__ import annotations

import math
from collections import deque
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pixmill.base.arrays import Bytes

_CACHE_LINE, _HUGE_PAGE = 64, 2 << 20


class BufferPool:
    """Hands out aligned arrays of up to `size` bytes, and keeps up to `spares` released buffers for reuse."""

    def __init__(self, size: int, spares: int) -> None:
        self._size, self._spares = size, spares
        self._free: deque[Bytes] = deque(maxlen=spares)

    def take(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        """Return a writable array of undefined content. Any thread may call this."""
        dtype = np.dtype(dtype)
        # numpy asks for huge pages from 4 MiB up, and the system grants them only for aligned ranges.
        unit = _HUGE_PAGE if self._size >= _HUGE_PAGE else _CACHE_LINE
        try:
            memory = self._free.pop()
        except IndexError:
            memory = np.empty((math.ceil(self._size / unit) + 1) * unit, np.uint8)
        start = -memory.ctypes.data % unit
        array = memory[start : start + math.prod(shape) * dtype.itemsize].view(dtype).reshape(shape)
        return np.asarray(_Lease(array, memory, self._free))

    def __reduce__(self) -> tuple[Any, ...]:
        return BufferPool, (self._size, self._spares)


class GrowingPool:
    """A pool for successive blocks of much the same size. Any thread may take one."""

    def __init__(self, spares: int = 1) -> None:
        self._pool = BufferPool(0, spares)

    def take(self, size: int) -> Bytes:
        return self.array((size,), np.uint8)

    def array(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        """Return a writable array of undefined content."""
        pool, size = self._pool, math.prod(shape) * np.dtype(dtype).itemsize
        if size > pool._size:  # The extra room costs no memory until it is written.
            pool = self._pool = BufferPool(size + size // 8, pool._spares)
        return pool.take(shape, dtype)


class _Lease:
    """The base of a handed-out array. Every view and tensor of the array keeps it alive."""

    def __init__(self, array: NDArray[Any], memory: Bytes, free: deque[Bytes]) -> None:
        self.__array_interface__ = array.__array_interface__
        self._memory, self._free = memory, free

    def __del__(self) -> None:
        self._free.append(self._memory)
