"""Carries a dataset to the workers in a file, whose hash also tells whether a later run has the same dataset."""

import mmap
import os
import pickle
import re
import sys
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import cloudpickle
import numpy as np
from xxhash import xxh3_128

_ALIGNMENT = 64


@dataclass(frozen=True)
class PickledDataset:
    """A file that holds a dataset's arrays, which all workers map and share, and then its pickle."""

    path: Path
    buffers: tuple[tuple[int, int], ...]
    start: int
    digest: str

    @staticmethod
    def write(dataset: Any, path: Path) -> "PickledDataset":
        """Pickle a dataset to `path`. Errors from pickling are passed on."""
        digest, spans, held, stream = xxh3_128(), [], list[pickle.PickleBuffer](), _Pieces()
        _Pickler(stream, 5, held.append).dump(dataset)
        with path.open("wb") as file:
            for buffer in map(pickle.PickleBuffer.raw, held):
                file.write(bytes(-file.tell() % _ALIGNMENT))
                spans.append((file.tell(), file.tell() + buffer.nbytes))
                file.write(buffer)
                digest.update(buffer)
            start = file.tell()
            for piece in stream:
                file.write(piece)
                digest.update(piece)
        return PickledDataset(path, tuple(spans), start, digest.hexdigest())

    @lru_cache(maxsize=1)  # noqa: B019
    def load(self) -> Any:
        with self.path.open("rb") as file:
            data = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
        return pickle.loads(data[self.start :], buffers=[data[start:stop] for start, stop in self.buffers])


class _Pieces(list[bytes]):
    write = list.append


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Leaves out what differs from one process to the next, and copies no array that lies in a file already."""

    def reducer_override(self, value: Any) -> Any:
        torch = sys.modules.get("torch")
        if torch and type(value) is torch.Tensor and value.dtype != torch.bfloat16:
            return torch.from_numpy, (value.detach().cpu().numpy(),)  # Its own pickle holds an address.
        if isinstance(value, np.memmap) and isinstance(value.base, mmap.mmap) and value.filename and value.mode != "c":
            order = "C" if value.flags.c_contiguous else "F"
            stamp = os.stat(value.filename).st_mtime_ns
            return _map_again, (stamp, value.filename, value.dtype, "c", value.offset, value.shape, order)
        if isinstance(value, ModuleType) and type(value) is not ModuleType:
            return import_module, (value.__name__,)  # cloudpickle takes any `self.classes` for `torch.classes`.
        if isinstance(value, CodeType):  # A notebook's file names hold a process id.
            return self.dispatch_table[CodeType](value.replace(co_filename="<dataset>"))
        reduced = super().reducer_override(value)
        if isinstance(value, type) and reduced is not NotImplemented:  # A class from `__main__` gets a random id.
            arguments = (
                None if isinstance(each, str) and re.fullmatch("[0-9a-f]{32}", each) else each for each in reduced[1]
            )
            return reduced[0], tuple(arguments), *reduced[2:]
        return reduced


def _map_again(_stamp: int, *arguments: Any) -> Any:
    return np.memmap(*arguments)
