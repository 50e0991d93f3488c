"""Watches private memory against the budget, and says how many workers may run."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable

from pixmill.system.machine import private_memory

WORKER_BYTES = 48 << 20
"""What a worker takes before it decodes anything, with room for ordinary images."""
_PARENT_BYTES = 64 << 20
_INTERVAL = 0.05
_PRESSURE, _EASE = 0.9, 0.6
_CALM_SHARDS = 8


def affordable_workers(wanted: int, budget: int) -> int:
    return max(1, min(wanted, (budget - _PARENT_BYTES) // WORKER_BYTES))


class Governor:
    """Samples the run's memory on a thread, and keeps the number of workers that may run in `allowed`."""

    def __init__(self, budget: int, workers: int, pids: Callable[[], list[int]]) -> None:
        self.budget = budget
        self.allowed = self._ceiling = workers
        self.current = self.peak = 0
        self._pids = pids
        self._recent_peak = self._calm = 0
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> Governor:
        self.sample()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()

    def _watch(self) -> None:
        while not self._stop.wait(_INTERVAL):
            self.sample()

    def sample(self) -> None:
        self.current = sum(map(private_memory, [os.getpid(), *self._pids()]))
        self.peak, self._recent_peak = max(self.peak, self.current), max(self._recent_peak, self.current)

    def review(self) -> None:
        """Adjust the worker count after a shard: one fewer under memory pressure, and one more after a calm stretch."""
        recent, self._recent_peak = self._recent_peak, self.current
        self._calm = self._calm + 1 if recent < _EASE * self.budget else 0
        if recent > _PRESSURE * self.budget:
            self.allowed = max(1, self.allowed - 1)
        elif self._calm >= _CALM_SHARDS and self.allowed < self._ceiling:
            self.allowed, self._calm = self.allowed + 1, 0

    def killed(self) -> None:
        """Allow one worker fewer, since the system killed one.

        It does that when memory runs out, whatever the samples said.
        """
        self.allowed, self._calm = max(1, self.allowed - 1), -4 * _CALM_SHARDS

    def spare(self, workers: int) -> int:
        """Return the bytes of the budget that are left beside the parent process and `workers` idle workers."""
        return max(0, self.budget - private_memory(os.getpid()) - workers * WORKER_BYTES)
