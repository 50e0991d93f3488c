"""Gives each `DataLoader` worker randomness of its own.

PyTorch seeds a worker's global generators, but alike on all ranks that called `manual_seed` alike. And a generator
that a transform holds is copied into every worker, where each would draw the same numbers in every epoch.
"""

import random
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from pixmill.base.display import counted
from pixmill.base.errors import UsageError
from pixmill.base.hashing import draw
from pixmill.torch.ranks import current_rank
from pixmill.train.transforms.generators import generators_in, seed_generator

_GLOBAL = torch.default_generator, random, np.random


class SeededDataset(torch.utils.data.Dataset):
    """A dataset that seeds its transforms in each worker. torchdata's `StatefulDataLoader` saves its state."""

    _worker_seed: int | None = None

    def __init__(self) -> None:
        self._rank = current_rank()[0]

    def __repr__(self) -> str:
        images, classes = counted(len(self), "image"), counted(len(self.classes), "class", "classes")
        return f"<{type(self).__name__}: {images}, {classes}>"

    def state_dict(self) -> dict[str, Any]:
        """Return the state of the transforms' generators, and in a worker of the global ones too, as plain values."""
        self._seed_once()
        return {"rank": self._own_rank(), "generators": [*map(_state_of, self._own_generators())]}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Restore the generators. Another rank's state is ignored, since it would have all ranks draw alike."""
        self._seed_once()
        if len(generators := self._own_generators()) != len(state["generators"]):
            raise UsageError("the state is that of a dataset with other transforms; use the saved ones")
        if state["rank"] == self._own_rank():
            for generator, own in zip(generators, state["generators"], strict=True):
                _restore(generator, own)

    def _transforms(self) -> object:
        return ()

    def _own_rank(self) -> int:
        return current_rank()[0] or self._rank

    def _own_generators(self) -> list[Any]:
        in_worker = torch.utils.data.get_worker_info() is not None
        return [*generators_in(self._transforms()), *_GLOBAL * in_worker]

    def _seed_once(self) -> None:
        worker = torch.utils.data.get_worker_info()
        if worker is not None and worker.seed != self._worker_seed:
            self._worker_seed = worker.seed
            seed_worker(worker.seed, self._own_rank(), self._transforms())

    def __getstate__(self) -> dict[str, Any]:
        # A spawned worker is in no process group, so it learns its rank here.
        return {**self.__dict__, "_rank": self._own_rank()}


def seed_worker(seed: int, rank: int, transforms: object) -> None:
    """Seed a worker's generators and its transforms. `seed` is the one that PyTorch gave this worker."""
    generators = generators_in(transforms)
    if rank:
        generators += _GLOBAL
    for generator, value in zip(generators, draw(np.arange(len(generators)), seed, rank).tolist(), strict=True):
        seed_generator(generator, value)


def _state_of(generator: Any) -> Any:
    if isinstance(generator, torch.Generator):
        return generator.get_state().tolist()
    if generator is random or isinstance(generator, random.Random):
        return None if isinstance(generator, random.SystemRandom) else generator.getstate()
    is_legacy = not isinstance(generator, np.random.Generator)
    return _plain(generator.get_state(legacy=False) if is_legacy else generator.bit_generator.state)


def _plain(state: Any) -> Any:
    """Convert numpy arrays in a state to plain values, since `torch.load` refuses them."""
    if isinstance(state, dict):
        return {name: _plain(value) for name, value in state.items()}
    return state.tolist() if isinstance(state, np.ndarray) else state


def _restore(generator: Any, state: Any) -> None:
    if isinstance(generator, torch.Generator):
        generator.set_state(torch.tensor(state, dtype=torch.uint8))
    elif isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif isinstance(state, dict):
        generator.set_state(state)
    elif state is not None:
        generator.setstate(state)
