"""A proxy dataset that PyTorch's own loader can use, and that makes its samples natively."""

import copy
import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import torch

from pixmill.torch.dropin.batches import Batches, Collate, Task, batch_memory
from pixmill.train.transforms.form import NotNative


class StandIn(torch.utils.data.Dataset):
    """Shares the class and the attributes of a dataset, so that a script or a `worker_init_fn` may read and set them.

    Besides an index, it takes a `Task`, and then gives the batch that `collate` makes.
    """

    _stands_for: Any
    _collate: Collate
    _cached: tuple[int, Batches | None]
    """A worker's process id, and the dataset as that worker first saw it."""

    def __init__(self, dataset: Any, collate: Collate = list) -> None:
        self.__dict__.update(_stands_for=dataset, _collate=collate, _memory=batch_memory(), _cached=(0, None))

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._stands_for)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stands_for, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._stands_for, name, value)

    def __repr__(self) -> str:
        return repr(self._stands_for)

    def __reduce_ex__(self, _: Any) -> tuple[Any, ...]:
        return StandIn, (self._stands_for, self._collate)

    def __copy__(self) -> "StandIn":
        return StandIn(copy.copy(self._stands_for), self._collate)

    def __len__(self) -> int:
        return len(self._stands_for)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, Task):
            return self._make(index, self._collate)
        return self.__getitems__([index])[0] if isinstance(index, int) else self._stands_for[index]

    def __getitems__(self, indexes: Sequence[int]) -> Any:
        """Return a list of samples, whose draws follow PyTorch's global generator as a transform's do."""
        task, batches = Task.of(indexes, int(torch.randint(1 << 62, (), device="cpu"))), self._batches()
        return batches.samples(task) if batches else [self._stands_for[index] for index in indexes]

    def _make(self, task: Task, collate: Collate) -> Any:
        if batches := self._batches():
            return batches.make(task, collate)
        return collate([self._stands_for[index] for index in task.indexes])

    def _batches(self) -> Batches | None:
        """Read the dataset once in a worker. Elsewhere nothing says when an epoch begins, so read it each time."""
        if self._cached[0] == os.getpid():
            return self._cached[1]
        batches = None
        with suppress(NotNative):
            batches = Batches(self._stands_for, torch.get_num_threads(), self._memory)
        if torch.utils.data.get_worker_info():
            self.__dict__["_cached"] = os.getpid(), batches
        return batches
