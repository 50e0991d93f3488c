"""The fourth stage: one pass over the shards feeds the npy files, the CIFAR batches and their hashes."""

import math
from collections.abc import Callable, Iterator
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
from pixmill.store.cifar.writer import BatchWriter, plan_batches, write_meta
from pixmill.store.files import FileSet
from pixmill.store.manifest import Moments, SplitInfo
from pixmill.store.split import DETAIL, FLAT, SplitColumns, images_name, write_columns

Sink = Callable[[Array], None]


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
        row_bytes, sinks, batch_rows = math.prod(shape), list[tuple[int, Sink]](), 0
        for split, name in self._filled_splits():
            columns = self._columns(split, size_number)
            write_columns(files, name, columns)
            images = files.create(images_name(name))
            images.write(npy.header(np.uint8, (len(columns.labels), *shape)))
            sinks.append((split, images.write))
            if cifar:
                batches = plan_batches(name, len(columns.labels), row_bytes)
                sinks.append((split, BatchWriter(files, batches, row_bytes, columns.labels, columns.keys).write))
                batch_rows = batch_rows or batches[0].rows.stop
            del columns
        if cifar:
            write_meta(files, self.listing.classes, shape, batch_rows)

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
        labels, classes = self.listing.entries["label"], len(self.listing.classes)
        chosen = {name: labels[self.placement.splits == split] for split, name in self._filled_splits()}
        return {name: SplitInfo(len(own), tuple(class_counts(own, classes).tolist())) for name, own in chosen.items()}

    def moments(self, size_number: int, shape: tuple[int, int, int]) -> Moments:
        is_train = self.placement.splits == 0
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
        details["flags"] = outcomes["flat"][rows] * FLAT
        details["group"] = self.placement.groups[rows]
        details["pixels"] = outcomes["pixels"][rows, size_number]
        return SplitColumns(entries["label"][rows], self.listing.keys[rows], details)


def _finish(writing: list[Future[None]]) -> None:
    for future in writing:
        future.result()
