"""Runs the steps of a transform that are not native, as they are and with seeded random generators."""

import multiprocessing
import os
import pickle
import random
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixmill.base.arrays import Hashes
from pixmill.base.columns import chunks
from pixmill.base.errors import UsageError
from pixmill.base.hashing import draw
from pixmill.system.interrupts import ignore_interrupts
from pixmill.train.operations.draws import branches
from pixmill.train.transforms.generators import generators_in, seed_generator

_IDLE_SECONDS = 120
_ENVIRONMENT = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}

Sample = tuple[NDArray[Any], bool]
"""A result as an array, and whether it was a PIL image. Such an image is (C, H, W)."""


@dataclass(frozen=True)
class PythonSteps:
    """Some callables, and the type of sample that the first one takes, as `Form.type` names it."""

    sample_type: str
    steps: tuple[Callable[[Any], Any], ...]

    def run(self, images: Sequence[NDArray[Any]] | NDArray[Any], draws: Hashes) -> list[Any]:
        """Return each (C, H, W) image's result. The images may be written to.

        The global generators are seeded for each sample and then put back, so no other thread may use them meanwhile.
        """
        samples = [self._wrapped(image) for image in images]
        if not self.steps:
            return samples
        results = []
        with _global_generators() as shared:
            generators = [*shared, *generators_in(self.steps)]
            for sample, seeds in zip(samples, branches(~draws, len(generators)).T.tolist(), strict=True):
                for generator, seed in zip(generators, seeds, strict=True):
                    seed_generator(generator, seed)
                for step in self.steps:
                    sample = step(sample)
                results.append(sample)
        return results

    @cached_property
    def pickled(self) -> bytes | None:
        """Pickle the steps for another process.

        Return None if they cannot be sent, or this process may not start one.
        """
        from joblib import wrap_non_picklable_objects

        if multiprocessing.current_process().daemon:
            return None
        try:
            return pickle.dumps(wrap_non_picklable_objects(PythonSteps(self.sample_type, self.steps), False))
        except Exception:  # An object's own __reduce__ may raise anything.
            return None

    def arrays(self, images: Sequence[NDArray[Any]] | NDArray[Any], draws: Hashes, processes: int) -> list[Sample]:
        """Return `run`'s results as arrays, from so many worker processes, or with 0 from the calling thread."""
        if not (processes and self.pickled):
            return [*map(_as_array, self.run(images, draws))]
        pool, parts = _pool(processes, os.getpid()), chunks(len(draws), -(-len(draws) // processes))
        try:
            futures = [pool.submit(_run_pickled, self.pickled, images[part], draws[part]) for part in parts]
            return [sample for future in futures for sample in future.result()]
        except BrokenExecutor as error:
            _pool.cache_clear()
            raise UsageError(
                "a process that ran the transform's Python steps has died; pass threads=0 to run them in this one"
            ) from error

    def _wrapped(self, image: NDArray[Any]) -> Any:
        if self.sample_type == "pil":
            from pixmill.imaging.resizer import to_image

            return to_image(image)
        if self.sample_type == "numpy":
            return image
        tensor = import_module("torch").from_numpy(image)
        return import_module("torchvision.tv_tensors").Image(tensor) if self.sample_type == "image" else tensor


@contextmanager
def seeded(seed: int, others: Sequence[Any]) -> Iterator[None]:
    """Seed the global generators and some `others`, and put the global ones back afterwards."""
    with _global_generators() as shared:
        generators = [*shared, *others]
        for generator, own in zip(generators, draw(np.arange(len(generators)), seed).tolist(), strict=True):
            seed_generator(generator, own)
        yield


@contextmanager
def _global_generators() -> Iterator[list[Any]]:
    """Give the generators of Python, numpy and PyTorch, and put their states back afterwards."""
    torch = [sys.modules["torch"].default_generator] if "torch" in sys.modules else []
    python_state, numpy_state, torch_states = random.getstate(), np.random.get_state(), [g.get_state() for g in torch]
    try:
        yield [random, np.random, torch[0] if torch else random.Random(0)]  # The later seeds never depend on an import.
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        for generator, state in zip(torch, torch_states, strict=True):
            generator.set_state(state)


def _as_array(result: Any) -> Sample:
    if hasattr(result, "getbands"):
        return np.atleast_3d(result).transpose(2, 0, 1), True
    if hasattr(result, "detach"):
        return result.detach().cpu().numpy(), False
    if not isinstance(result, np.ndarray):
        raise UsageError(
            f"the transform returns a {type(result).__name__}, and this loader takes one image, tensor or array for "
            "each sample; for several crops, pass views=[View(transform=...), ...]"
        )
    return result, False


@cache
def _pool(processes: int, _owner: int) -> Executor:
    """Return the workers that all loaders of one process share. They do not run the user's script again."""
    from joblib.externals.loky import ProcessPoolExecutor

    pool: Executor = ProcessPoolExecutor(
        processes, timeout=_IDLE_SECONDS, env=_ENVIRONMENT, initializer=ignore_interrupts
    )
    return pool


@lru_cache(64)
def _unpickled(pickled: bytes) -> PythonSteps:
    try:
        steps: PythonSteps = pickle.loads(pickled)
    except (ImportError, AttributeError) as error:
        raise UsageError(
            f"another process cannot load the transform ({error}); pass threads=0 to run it here"
        ) from error
    return steps


def _run_pickled(pickled: bytes, images: Sequence[NDArray[Any]] | NDArray[Any], draws: Hashes) -> list[Sample]:
    return _unpickled(pickled).arrays(images, draws, 0)
