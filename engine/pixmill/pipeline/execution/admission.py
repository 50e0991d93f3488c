"""Stops workers from decoding several large images at once when that would exceed the memory budget.

The memory for decoding is cut into units, each with a lock. A worker locks as many as its image needs. The
kernel frees a dead worker's locks, so a crash costs no units.
"""

import time
from pathlib import Path

from pixmill.system.locks import NumberedLocks

_UNITS = 256
_GATE = _UNITS


class Admission:
    """One worker's handle on the decoding memory that all workers of a host share."""

    def __init__(self, path: Path, pool_bytes: int, workers: int) -> None:
        self._path, self._pool_bytes = path, max(1, pool_bytes)
        # Smaller images take no lock. If every worker had one, they would hold a quarter of the pool.
        self._unasked = self._pool_bytes // (4 * workers)
        self._locks: NumberedLocks | None = None
        self.largest = 0

    def reserve(self, needed: int) -> None:
        """Wait until `needed` bytes are free, and reserve them. A request larger than the pool takes all of it."""
        self.largest = max(self.largest, needed)
        if needed <= self._unasked:
            return
        self.release()
        wanted = min(_UNITS, -(-needed * _UNITS * 4 // (3 * self._pool_bytes)))
        locks = self._locks = NumberedLocks(self._path)
        # One worker gathers at a time, so that two never wait for each other's half.
        locks.take(_GATE)
        held: set[int] = set()
        while True:
            for unit in range(_UNITS):
                if len(held) < wanted and unit not in held and locks.try_take(unit):
                    held.add(unit)
            if len(held) == wanted:
                break
            time.sleep(0.005)
        locks.free(_GATE)

    def release(self) -> None:
        if self._locks is not None:
            self._locks.close()
            self._locks = None
