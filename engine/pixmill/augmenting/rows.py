"""The rows of an augmented dataset, made as the writer asks for them."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from pixmill.augmenting.copies import CopyPlan
from pixmill.base.arrays import Bytes, Ints, Records
from pixmill.base.columns import TextColumn
from pixmill.imaging.sums import channel_sums
from pixmill.settings.recipe import SPLITS
from pixmill.store.dataset import Dataset
from pixmill.store.digests import digests
from pixmill.store.manifest import Moments
from pixmill.store.metadata import Reports
from pixmill.store.rows.extents import Extents
from pixmill.store.rows.fixed import FixedStorage
from pixmill.store.split import COPY, PLACEHOLDER
from pixmill.store.streaming import RowSource
from pixmill.store.truncation import digest_of
from pixmill.store.writer import Contents
from pixmill.train.augment import Augment
from pixmill.train.budget import default_memory
from pixmill.train.effects import operations_of
from pixmill.train.output import Output
from pixmill.train.readahead import ReadAhead

_WINDOW_BYTES = 4 << 20


class AugmentedRows:
    """The enlarged train split, then the others as they are, numbered as one sequence."""

    def __init__(self, splits: list[Dataset], plan: CopyPlan, effects: Augment) -> None:
        self._parts, self._plan = splits, plan
        self._shape = splits[0].manifest.shape
        self._chosen = [plan.rows, *(np.arange(len(split)) for split in splits[1:])]
        self._origins = np.concatenate(self._chosen)
        self._splits = np.repeat([SPLITS.index(split.split) for split in splits], [*map(len, self._chosen)])
        self._details = np.concatenate([split.details[rows] for split, rows in zip(splits, self._chosen, strict=True)])
        self._details["flags"][np.flatnonzero(plan.is_copy)] |= COPY
        self._sums = np.zeros((len(plan.rows), 2, self._shape[0]), np.uint64)
        self.train_rows = len(plan.rows)
        self.hole_levels = np.rint(255 * np.array(splits[0].mean or ())).astype(np.uint8)
        self._output = Output(self._shape[0])
        self._operation = operations_of(effects, self.hole_levels, self._output.zero_levels())

    def contents(self, reports: Reports) -> Contents:
        pairs = list(zip(self._parts, self._chosen, strict=True))
        targets = [split.stored_targets().take(rows) for split, rows in pairs]
        return Contents(
            order=np.arange(len(self._origins)),
            splits=self._splits,
            labels=np.concatenate([split.labels[rows] for split, rows in pairs]),
            placeholders=self._details["flags"] & PLACEHOLDER != 0,
            keys=TextColumn.concatenate([self._plan.keys, *(split.keys for split in self._parts[1:])]),
            targets=targets[0].concatenate(targets),
            details=self._details_of,
            moments=self._moments,
            reports=reports,
        )

    def digest(self) -> int:
        """Return a digest of everything that the rows are made from."""
        contents, originals = self.contents(Reports()), self._details["pixels"][self._details["flags"] & COPY == 0]
        sizes, targets = np.array([*map(len, self._chosen)]), contents.targets.arrays().values()
        return digest_of([sizes, contents.keys.blob, contents.labels, originals, *targets])

    def bytes_up_to(self, row: int) -> int:
        """Return the offset of `row` in train's image file."""
        return len(FixedStorage(self._shape).header(0)) + row * math.prod(self._shape)

    def source(self, folder: Path, earlier: int, release: Callable[[Ints], None]) -> RowSource:
        """Return the writer's row source.

        The first `earlier` rows are read from the staged train `folder`, not made again.
        """
        lengths = np.broadcast_to(math.prod(self._shape), len(self._origins))
        staged = FixedStorage(self._shape).extents(folder, earlier)
        return RowSource(lengths, partial(self._read, staged), _WINDOW_BYTES, self._ahead, release)

    def share_unchanged(self) -> float:
        """Return the share of copies that equal their original. Call it after all rows are made."""
        copies = np.flatnonzero(self._plan.is_copy)
        same = self._details["pixels"][copies] == self._parts[0].details["pixels"][self._origins[copies]]
        return float(same.all(axis=1).sum() / max(1, len(copies)))

    def _ahead(self, windows: Iterator[Ints]) -> Iterator[Ints]:
        stored = self._parts[0].images
        if stored.nbytes > default_memory() and (reader := ReadAhead.of(stored)):
            return reader.follow(windows, lambda rows: self._origins[rows] * (self._splits[rows] == 0))
        return windows

    def _read(self, staged: Extents, rows: Ints, into: Bytes) -> None:
        window, is_staged = into.reshape(-1, *self._shape), rows < len(staged)
        is_copy = self._details["flags"][rows] & COPY != 0
        for split in self._parts:
            own = (self._splits[rows] == SPLITS.index(split.split)) & ~is_staged
            split.check_files()
            window[own] = split.images[self._origins[rows[own]]]
        if is_staged.any():
            earlier = np.empty((int(is_staged.sum()), *self._shape), np.uint8)
            staged.read(rows[is_staged], earlier.reshape(-1))
            window[is_staged] = earlier
        if len(chosen := np.flatnonzero(is_copy & ~is_staged)):
            sizes = np.broadcast_to(self._shape[:0:-1], (len(chosen), 2))
            steps = self._operation.draw(self._plan.draws[rows[chosen]], sizes)
            changed = np.empty((len(chosen), *self._shape), np.uint8)
            self._output.write(window, chosen, changed, steps)
            window[chosen] = changed
        self._details["pixels"][rows[is_copy]] = digests(window[is_copy])
        if (is_train := self._splits[rows] == 0).any():
            self._sums[rows[is_train]] = np.stack(channel_sums(window), axis=1)[is_train]

    def _details_of(self, rows: Ints) -> Records:
        return self._details[rows]

    def _moments(self) -> Moments:
        is_real = self._details["flags"][: len(self._sums)] & PLACEHOLDER == 0
        totals = self._sums[is_real].sum(axis=0).tolist()
        sums, squares = map(tuple, totals)
        return Moments(int(is_real.sum()) * math.prod(self._shape[1:]), sums, squares)
