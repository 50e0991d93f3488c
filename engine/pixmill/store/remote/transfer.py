"""The parts that push and pull share: when they may replace a dataset, and how they report progress."""

import os
import threading
from dataclasses import dataclass

from pixmill.base.display import printable
from pixmill.base.errors import RunError
from pixmill.base.observer import Observer
from pixmill.store.history import History
from pixmill.system.machine import private_memory


class Conflict(RunError):
    """The destination holds something that the dataset to be copied lacks."""


def refuse_loss(command: str, destination: object, old: History, new: History | None) -> None:
    """Raise `Conflict` unless `new` is `old` or a later version of it. `command` is "push" or "pull"."""
    if new and new.includes(old):
        return
    if new and old.includes(new):
        fault = f"is a later version of this dataset, whose changes the {command} would undo"
        fix = "pull it" if command == "push" else "push it"
    elif new and new.shares_a_past_with(old):
        fault = "was changed separately from this copy, so each has changes that the other lacks"
        fix = "pull the bucket's version into a new folder and repeat the local changes there"
    else:
        fault, fix = "holds another dataset", f"choose a new {'prefix' if command == 'push' else 'folder'}"
    raise Conflict(f"{printable(str(destination))}: {fault}; {fix}, or pass --replace to overwrite it")


@dataclass(frozen=True)
class Transferred:
    """The result of a push or a pull."""

    destination: str
    size: int
    """The size of the dataset in bytes."""
    moved: int
    """The bytes that went over the network. The rest were there already."""


class Tally:
    """Counts bytes from any thread, and tells the observer in MiB."""

    def __init__(self, stage: str, size: int, observer: Observer) -> None:
        self._stage, self._observer, self._lock = stage, observer, threading.Lock()
        self.size, self.done, self.moved = size, 0, 0

    def add(self, count: int, moved: bool) -> None:
        with self._lock:
            self.done, self.moved = min(self.size, self.done + count), self.moved + count * moved
            self._observer.advanced(self._stage, self.done >> 20, self.size >> 20, private_memory(os.getpid()))
