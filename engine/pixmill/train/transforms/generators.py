"""Finds and seeds the random generators that a transform holds."""

import gc
import random
import sys
from collections.abc import Iterator
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

_DEPTH = 8
_MOST_ITEMS = 256
"""Longer lists are not searched, since they hold data rather than transforms."""


def generators_in(holder: object) -> list[Any]:
    """Return the generators of Python, numpy and PyTorch that an object holds, always in the same order."""
    kinds = [np.random.Generator, np.random.RandomState, random.Random]
    kinds += [sys.modules["torch"].Generator] if "torch" in sys.modules else []
    return [*_search(holder, tuple(kinds), _DEPTH, set())]


def seed_generator(generator: Any, seed: int) -> None:
    """Seed a random generator, or the module `random` or `numpy.random`, with a uint64."""
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = type(generator.bit_generator)(seed).state
    elif hasattr(generator, "manual_seed"):
        generator.manual_seed(seed)
    else:
        generator.seed(seed & 0xFFFF_FFFF)


def _search(holder: object, kinds: tuple[type, ...], depth: int, seen: set[int]) -> Iterator[Any]:
    if id(holder) in seen or not depth:
        return
    seen.add(id(holder))
    if isinstance(holder, kinds):
        yield holder
    elif not isinstance(holder, type | ModuleType):
        for part in _parts(holder):
            yield from _search(part, kinds, depth - 1, seen)


def _parts(holder: object) -> list[object]:
    """Return what an object holds or a function names. The order decides which generator gets which seed."""
    if isinstance(holder, list | tuple | dict):
        return [] if len(holder) > _MOST_ITEMS else [*(holder.values() if isinstance(holder, dict) else holder)]
    if isinstance(holder, partial):
        return [holder.func, holder.args, holder.keywords]
    if isinstance(holder, MethodType):
        return [holder.__self__, holder.__func__]
    if isinstance(holder, FunctionType):
        # `inspect.getclosurevars` would fail on a variable that has no value yet, and its order is not fixed.
        named = map(holder.__globals__.get, holder.__code__.co_names)
        return [*named, *gc.get_referents(*holder.__closure__ or ()), holder.__defaults__]
    return [*getattr(holder, "__dict__", {}).values()]
