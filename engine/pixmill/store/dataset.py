"""One split of a dataset, ready to index."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pixmill.base.addresses import as_typed
from pixmill.base.arrays import Ints, Mask, Pixels, Records, Take, new_bytes
from pixmill.base.columns import TextColumn, plain_index
from pixmill.base.display import counted, printable
from pixmill.base.errors import DatasetError, UsageError
from pixmill.settings.recipe import check_whole
from pixmill.store.folds import assign_folds
from pixmill.store.guarding import ReadGuard, digest_of
from pixmill.store.labelled import Labelled, NoArrayError
from pixmill.store.manifest import Manifest
from pixmill.store.picks import PickedRows, parse_index
from pixmill.store.pictured import Near, read_only
from pixmill.store.rows.fields import FieldRows
from pixmill.store.rows.fixed import FixedRows
from pixmill.store.rows.protocol import Rows
from pixmill.store.snapshot import Snapshot, StoredSplit
from pixmill.store.steady import steadily
from pixmill.targets.classes import LabelOnly
from pixmill.targets.protocol import Targets

if TYPE_CHECKING:
    from PIL.Image import Image

FETCHERS = 48
"""The threads that `Dataset.fetch_ahead` can keep busy."""
MOST_SHOWN = 200


@dataclass(eq=False, repr=False)
class Dataset(Labelled):
    """Made by `pixmill.open`. It pickles as its path and row count, never as pixels."""

    path: Path
    split: str
    images: Pixels
    """Read-only (N, C, H, W), in uint8 unless the dataset has another `dtype`."""
    labels: Ints
    """Read-only int64 (N,), with -1 for no label."""
    keys: TextColumn
    """Each row's name, as a sequence of str."""
    details: Records
    """A record for each row: `source`, the original `width` and `height`, `group`, and digests."""
    manifest: Manifest
    _targets: Targets = dataclasses.field(default=LabelOnly(), kw_only=True)
    _rows: Rows | None = dataclasses.field(default=None, kw_only=True)
    _layers: Mapping[str, FieldRows] = dataclasses.field(default_factory=dict, kw_only=True)
    is_in_bucket: ClassVar[bool] = False

    @staticmethod
    def of_snapshot(snapshot: Snapshot, split: str, in_memory: bool = False) -> Dataset:
        stored = snapshot.splits[split]
        rows, own = stored.rows.loaded() if in_memory else stored.rows, stored.columns
        kind, images = PackedDataset if rows.array is None else Dataset, cast(Pixels, rows.array)
        columns = own.labels, own.keys, own.details
        dataset = kind(snapshot.folder, split, images, *columns, snapshot.manifest, _targets=own.targets, _rows=rows)
        dataset._layers = {name: own.loaded() if in_memory else own for name, own in stored.fields.items()}
        return dataset

    @staticmethod
    def load(path: Path, manifest: Manifest, split: str, in_memory: bool) -> Dataset:
        """The rows that `manifest` counts, which may have been read before an append."""
        snapshot = Snapshot(path, manifest, {split: StoredSplit.open(path, manifest, split)})
        return Dataset.of_snapshot(snapshot, split, in_memory)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: Any) -> tuple[Pixels, Any]:
        """An image and its target, or several for a slice or an array of indexes. Packed images then come as a list."""
        if isinstance(index, str):
            raise IndexError(f"{self!r} takes row numbers, not {index!r}; for a split, call pixmill.open(path, split)")
        with self.read_guard:
            if not self.labels[index := plain_index(index)].ndim:
                return self.image(index), self._item(index)
            if self.is_packed:
                return [*map(self.image, np.arange(len(self))[index])], self._items(index)  # type: ignore[return-value]
            return np.asarray(self.images[index]), self._items(index)

    def __iter__(self) -> Iterator[tuple[Pixels, Any]]:
        return (self[index] for index in range(len(self)))

    def stored_rows(self) -> Rows:
        """The pixels as the files hold them. For a subset, those of its `base`."""
        return self._rows or FixedRows(self.images, self.manifest.recipe.deep)

    def near(self, rows: Ints) -> Near:
        """For some of `stored_rows`. In a bucket, this waits for them."""
        return Near(self.stored_rows(), self._layers, rows)

    def _field_array(self, name: str) -> NDArray[Any]:
        return cast(NDArray[Any], self._layers[name].array)

    def fetch_ahead(self, rows: Ints, threads: Executor, urgent: int, keep: bool, take: Take = new_bytes) -> object:
        """Begin to fetch rows from a bucket, the first `urgent` before all others.

        They stay in memory for `near` as long as the result lives, or with `keep` until others are kept.
        `take` gives that memory.
        """
        return None

    def _near(self, index: int) -> Near:
        return self.near(np.array([self._row(index)]))

    def _row(self, index: int) -> int:
        """Among `stored_rows`."""
        with self.read_guard:
            return range(len(self))[index]

    def check_files(self) -> None:
        """Raise `DatasetError` if a file has been cut short since it was opened, so that reading it would crash."""
        with self.read_guard:
            pass

    @cached_property
    def read_guard(self) -> ReadGuard:
        """Within `with ds.read_guard:`, reading an array whose file is cut short raises `DatasetError`, not SIGBUS."""
        if self.is_in_bucket:
            return ReadGuard((), self.path)
        layers = [*(self._rows.maps if self._rows else ()), *(own.data for own in self._layers.values())]
        rows = [part for layer in layers for part in (layer.values, layer.offsets)]
        columns = self.labels, self.keys.blob, self.keys.offsets, self.details, *self._targets.arrays().values()
        return ReadGuard((*rows, *columns, None if self.is_packed else self.images), self.path)

    def stored_targets(self) -> Targets:
        """What all rows carry besides their labels, as the files hold it."""
        return self._targets

    def subset(self, index: ArrayLike | slice) -> Subset:
        """A view of the rows that indexes, a mask or a slice choose, in that order. No pixel is copied."""
        return Subset(self, parse_index(index, len(self)))

    def folds(self, count: int = 5, *, seed: int = 0) -> list[tuple[Subset, Subset]]:
        """The (train, held-out) views of a stratified cross-validation that keeps each group on one side."""
        count, seed = check_whole("the number of folds", count, 2, 1000), check_whole("seed", seed, 0)
        rows = np.flatnonzero(~self.placeholders)
        strata = self.stored_targets().strata()
        strata = strata if isinstance(strata, np.ndarray) else self.labels
        folds = assign_folds(strata[rows], self.details["group"][rows], count, seed)
        if (filled := len(np.unique(folds))) < count:
            raise UsageError(f"{self!r} has {filled} independent images or groups, too few for {count} folds")
        return [(self.subset(rows[folds != fold]), self.subset(rows[folds == fold])) for fold in range(count)]

    def show(self, count: int = 20) -> Image:
        """A grid of the first images with their targets, as a PIL image: a notebook displays it, and it has `save`."""
        from pixmill.preview.showing import grid, stored_samples

        count = min(check_whole("count", count, 1, MOST_SHOWN), len(self))
        return grid(stored_samples(self, np.array([*map(self._row, range(count))], np.int64)), self)

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self.path, self.manifest, self.split, self._digest)

    @cached_property
    def _digest(self) -> int:
        """A checksum of the rows, which an append leaves as it is and a change to any row does not."""
        with self.read_guard:
            return digest_of([self.keys.blob, self.labels, self.details["pixels"], *self._targets.arrays().values()])

    def __repr__(self) -> str:
        rows = counted(len(self), "packed image") if self.is_packed else self.images.shape
        kind, count = self.manifest.kind, len(self.manifest.classes)
        targets = counted(count, kind.noun, kind.plural) if kind.matrix else counted(count, "class", "classes")
        if not (kind.is_the_label or kind.matrix):
            targets = f"{kind.plural} of {targets}" if count else kind.plural
        targets += f", fields {', '.join(self.fields)}" * bool(self.manifest.fields)
        return f"<pixmill.Dataset {as_typed(str(self.path))!r} {self.split}: {rows}, {targets}>"


class PackedDataset(Dataset):
    @property
    def images(self) -> Pixels:
        raise NoArrayError(
            f"{printable(self.path)}: is packed, so its images differ in size and form no array; use ds.image(i), "
            "ds.sizes, ds.encoded(i), ds.crop(i, (left, top, width, height), 224), or pixmill.Loader(ds, size=224)"
        )

    @images.setter
    def images(self, _: Pixels) -> None:
        """The constructor of `Dataset` assigns it."""


def _reopen(path: Path, manifest: Manifest, split: str, digest: int) -> Dataset:
    with suppress(DatasetError):
        dataset = steadily(path, lambda: Dataset.load(path, manifest, split, False))
        if digest == dataset._digest:
            return dataset
    raise DatasetError(f"{printable(path)}: was moved, or had rows changed, since it was opened; open it again")


class Subset(Dataset):
    """Some rows of a dataset. `images` reads them from `base` when indexed; the mean and std stay those of `base`."""

    base: Dataset
    """Never itself a subset."""
    rows: Ints
    """The index in `base` of each row."""

    def __init__(self, base: Dataset, rows: Ints) -> None:
        self.base, self.rows = (base.base, base.rows[rows]) if isinstance(base, Subset) else (base, rows)
        self.path, self.split, self.manifest = base.path, base.split, base.manifest

    @cached_property
    def images(self) -> Pixels:  # type: ignore[override]
        return cast(Pixels, PickedRows(self.base.images, self.rows))

    def stored_rows(self) -> Rows:
        return self.base.stored_rows()

    def near(self, rows: Ints) -> Near:
        return self.base.near(rows)

    def _field_array(self, name: str) -> NDArray[Any]:
        return cast(NDArray[Any], PickedRows(self.base._field_array(name), self.rows))

    @property
    def read_guard(self) -> ReadGuard:
        return self.base.read_guard

    def _row(self, index: int) -> int:
        return int(self.rows[super()._row(index)])

    # The columns are taken on first use: a list of folds holds many views that are never read.
    @cached_property
    def labels(self) -> Ints:  # type: ignore[override]
        return read_only(self.base.labels[self.rows])

    @cached_property
    def keys(self) -> TextColumn:  # type: ignore[override]
        return self.base.keys[self.rows]

    @cached_property
    def details(self) -> Records:  # type: ignore[override]
        return read_only(self.base.details[self.rows])

    @cached_property
    def _targets(self) -> Targets:  # type: ignore[override]
        return self.base.stored_targets().take(self.rows)

    @property
    def placeholders(self) -> Mask:
        return np.asarray(self.base.placeholders[self.rows])

    def __len__(self) -> int:
        return len(self.rows)

    def __reduce__(self) -> tuple[Any, ...]:
        return Subset, (self.base, self.rows)

    def __repr__(self) -> str:
        return f"<{len(self):,} rows of {self.base!r}>"
