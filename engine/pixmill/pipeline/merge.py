"""The fourth stage: one pass over the shards feeds the npy files, the CIFAR batches and their hashes."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from pixmill.columns import Array, chunks
from pixmill.pipeline.cautions import class_counts
from pixmill.pipeline.place import Placement
from pixmill.pipeline.windows import ShardRows
from pixmill.recipe import SPLITS
from pixmill.sources.listing import Listing
from pixmill.store import npy
from pixmill.store.batches import CifarCopy, Sink
from pixmill.store.files import FileSet
from pixmill.store.manifest import Moments, SplitInfo
from pixmill.store.split import DETAIL, FLAT, PLACEHOLDER, SplitColumns, images_name, write_columns


@dataclass(frozen=True)
class Merger:
    listing: Listing
    outcomes: Array
    placement: Placement
    sequence: Array
    """All entries in the final order."""

    def write(
        self, files: FileSet, rows: ShardRows, size_number: int, shape: tuple[int, int, int], cifar: bool
    ) -> Iterator[int]:
        """Write every split at one size. Yields the number of entries in each window as it is passed on."""
        sinks: list[tuple[int, Sink]] = []
        batches = CifarCopy(files, self.listing.classes, shape)
        for split, name in self._filled_splits():
            columns = self._columns(split, size_number)
            write_columns(files, name, columns)
            images = files.create(images_name(name))
            images.write(npy.header(np.uint8, (len(columns.labels), *shape)))
            sinks.append((split, images.write))
            if cifar:
                sinks.append((split, batches.sink(name, columns)))
            del columns

        splits = self.placement.splits
        with ThreadPoolExecutor(len(sinks)) as threads:
            writing: list[Future[None]] = []
            for entries, window in rows.windows(self.sequence, splits):
                edges = np.searchsorted(splits[entries], np.arange(len(SPLITS) + 1))
                _finish(writing)
                writing = [threads.submit(sink, window[edges[split] : edges[split + 1]]) for split, sink in sinks]
                yield len(entries)
            _finish(writing)
        for _, name in self._filled_splits():
            files.finish(images_name(name))

    def split_infos(self) -> dict[str, SplitInfo]:
        placement, infos = self.placement, {}
        for split, name in self._filled_splits():
            own = placement.splits == split
            counts = class_counts(placement.labels[own], len(self.listing.classes))
            infos[name] = SplitInfo(int(own.sum()), tuple(counts.tolist()), int(placement.placeholders[own].sum()))
        return infos

    def moments(self, size_number: int, shape: tuple[int, int, int]) -> Moments:
        is_train = (self.placement.splits == 0) & ~self.placement.placeholders
        # Python's integers take over from chunk to chunk, and cannot overflow.
        sums, squares = np.zeros((2, shape[0]), object)
        for part in chunks(len(is_train)):
            sums += self.outcomes["sums"][part, size_number][is_train[part]].sum(axis=0).astype(object)
            squares += self.outcomes["squares"][part, size_number][is_train[part]].sum(axis=0).astype(object)
        return Moments(int(is_train.sum()) * shape[1] * shape[2], tuple(sums), tuple(squares))

    def _filled_splits(self) -> list[tuple[int, str]]:
        return [(split, name) for split, name in enumerate(SPLITS) if (self.placement.splits == split).any()]

    def _columns(self, split: int, size_number: int) -> SplitColumns:
        rows = self.sequence[self.placement.splits[self.sequence] == split]
        entries, outcomes = self.listing.entries, self.outcomes
        details = np.empty(len(rows), DETAIL)
        details["source"], details["named_group"] = entries["source"][rows], entries["group"][rows]
        for name in ("width", "height", "content"):
            details[name] = outcomes[name][rows]
        details["flags"] = outcomes["flat"][rows] * FLAT + self.placement.placeholders[rows] * PLACEHOLDER
        details["named_group"][self.placement.placeholders[rows]] = 0
        details["group"] = self.placement.groups[rows]
        details["pixels"] = outcomes["pixels"][rows, size_number]
        return SplitColumns(self.placement.labels[rows], self.listing.keys[rows], details)


def _finish(writing: list[Future[None]]) -> None:
    for future in writing:
        future.result()
