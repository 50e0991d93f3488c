"""Reading a dataset directly from a bucket."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable
from concurrent.futures import Executor
from functools import cached_property
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pixmill.base.arrays import Ints, Mask, Pixels, Records, Take, new_bytes
from pixmill.base.columns import TextColumn, plain_index
from pixmill.base.display import printable
from pixmill.base.errors import DatasetError, UsageError
from pixmill.base.prefetch import thread_pool
from pixmill.store import npy
from pixmill.store.dataset import FETCHERS, Dataset, Near, PackedDataset
from pixmill.store.remote.files import CachedFiles, SplitObjects
from pixmill.store.remote.row_buffer import HeldRows, RowFile
from pixmill.store.rows.fields import FieldRows
from pixmill.store.rows.protocol import Layer, Rows
from pixmill.store.rows.ragged import RaggedLayer
from pixmill.store.split import DETAIL, open_keys, open_targets
from pixmill.targets.protocol import Targets


class RemoteDataset(Dataset):
    """One split of a dataset in a bucket. A column is fetched on first use, and rows when they are requested."""

    is_in_bucket = True

    def __init__(self, files: CachedFiles, split: str) -> None:
        self.path, self.split, self.manifest = files.dataset.address.path, split, files.dataset.manifest
        self._files, self._arrays, self._process = files, SplitObjects(files, split), os.getpid()
        self._held: list[weakref.ref[HeldRows]] = []
        self._kept: HeldRows | None = None

    def __len__(self) -> int:
        return self.manifest.splits[self.split].rows

    def __reduce__(self) -> tuple[Any, ...]:
        return RemoteDataset, (self._files, self.split)

    @cached_property
    def labels(self) -> Ints:  # type: ignore[override]
        return self._arrays.array("labels", "<i8", (len(self),))

    @cached_property
    def keys(self) -> TextColumn:  # type: ignore[override]
        return open_keys(self._arrays, len(self))

    @cached_property
    def details(self) -> Records:  # type: ignore[override]
        return self._arrays.array("details", DETAIL, (len(self),))

    @cached_property
    def _targets(self) -> Targets:  # type: ignore[override]
        return open_targets(self._arrays, self.manifest, len(self))

    @property
    def placeholders(self) -> Mask:
        has_any = self.manifest.splits[self.split].placeholders
        return super().placeholders if has_any else np.zeros(len(self), bool)

    @cached_property
    def images(self) -> Pixels:  # type: ignore[override]
        if self.is_packed:
            return PackedDataset.images.fget(self)  # type: ignore[attr-defined, no-any-return]
        return cast(
            Pixels, FetchedArray(self, self.manifest.shape, self.manifest.recipe.dtype, lambda near: near.rows.array)
        )

    def _field_array(self, name: str) -> NDArray[Any]:
        (raster,) = (layer.raster for layer in self.manifest.storage.fields if layer.field == name)
        fetched = FetchedArray(self, raster.shape or (), raster.dtype, lambda near: near.fields[name].array)
        return cast(NDArray[Any], fetched)

    def stored_rows(self) -> Rows:
        raise UsageError(f"{printable(self.path)}: is in a bucket; copy it to a folder with `pixmill pull` first")

    def load_rows(self) -> None:
        """Fetch all rows, and keep them in memory."""
        with thread_pool(FETCHERS) as threads:
            self.fetch_ahead(everything := np.arange(len(self)), threads, 0, True, new_bytes)
            near = self.near(everything)
        if near.rows.array is not None:
            self.images = near.rows.array

    def fetch_ahead(self, rows: Ints, threads: Executor, urgent: int, keep: bool, take: Take = new_bytes) -> HeldRows:
        held = next((each for each in self._in_memory() if each is self._kept and each.find(rows) is not None), None)
        if held is None:
            self._kept = None if keep else self._kept
            held = HeldRows(self._files, self._row_files, rows, urgent, take)
            self._held = [*(each for each in self._held if each()), weakref.ref(held)]
        if keep:
            self._kept = held
        held.start(threads)
        return held

    def near(self, rows: Ints) -> Near:
        for held in self._in_memory():
            if (numbers := held.find(rows)) is not None:
                held.wait(numbers)
                break
        else:
            held = HeldRows(self._files, self._row_files, rows, 0, new_bytes)
            numbers = np.searchsorted(held.rows, rows)
            with thread_pool(FETCHERS) as threads:
                if len(rows) > 1:
                    held.start(threads)
                held.wait(numbers)
        storage, folder = self.manifest.storage, self.path / self.split
        pairs = zip(reversed(storage.fields), reversed(held.data), strict=False)
        fields = {each.field: FieldRows(each.raster, folder / each.file_name, data, held.rows) for each, data in pairs}
        return Near(storage.of_bytes(folder, held.data, held.rows), fields, numbers)

    def _in_memory(self) -> list[HeldRows]:
        if self._process != os.getpid():  # A fork has none of the threads that were filling them.
            self._process, self._held, self._kept = os.getpid(), [], None
        return [held for each in self._held if (held := each())]

    @cached_property
    def _row_files(self) -> list[RowFile]:
        with thread_pool(len(self.manifest.layers)) as threads:
            return list(threads.map(self._row_file, self.manifest.layers))

    def _row_file(self, layer: Layer) -> RowFile:
        name, is_ragged = f"{self.split}/{layer.file_name}", isinstance(layer, RaggedLayer)
        offsets = self._arrays.offsets(layer.offsets_name, len(self)) if isinstance(layer, RaggedLayer) else None
        file = RowFile(name, len(layer.header(len(self))), None if is_ragged else layer.row_bytes, offsets)
        if file.edges(np.array([len(self)]))[0] != self._files.size_of(name):
            raise DatasetError(f"{self._files.shown(name)}: has not the length of its rows; {npy.REPAIR}")
        return file


class FetchedArray:
    """A lazy array in a bucket. Indexing it, or `np.asarray`, fetches rows and gives a real array."""

    def __init__(self, dataset: Dataset, row: tuple[int, ...], dtype: DTypeLike, take: Callable[[Any], Any]) -> None:
        self._dataset, self._take = dataset, take
        self.shape, self.dtype, self.ndim = (len(dataset), *row), np.dtype(dtype), 1 + len(row)
        self.nbytes = int(np.prod(self.shape, dtype=np.int64)) * self.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Any:
        first, *rest = index if isinstance(index, tuple) else (index,)
        if first is Ellipsis or first is None:
            return np.asarray(self)[index]
        first = plain_index(first)
        is_plain = isinstance(first, int | np.integer | slice)
        rows = np.array(range(len(self))[first], np.int64) if is_plain else np.arange(len(self))[first]
        if not rows.size:
            return np.empty((*rows.shape, *self.shape[1:]), self.dtype)[(slice(None), *rest)]
        near = self._dataset.near(rows.reshape(-1))
        if isinstance(first, slice):
            return self._take(near)[near.numbers][(slice(None), *rest)]
        return self._take(near)[(near.numbers.reshape(rows.shape), *rest)]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[:], dtype)

    def __repr__(self) -> str:
        return f"<{self.dtype} {self.shape} in a bucket>"
