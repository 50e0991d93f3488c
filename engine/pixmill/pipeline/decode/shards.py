"""Shards: ranges of the listing that are decoded, kept and retried as one, and their files in the scratch folder.

A shard has a rows file for each layer, with its images in reverse final order, and an outcome file, in the
listing's order. Renaming the outcome file into place marks the shard done.
"""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pixmill.base.arrays import Hashes, Ints, Records
from pixmill.base.faults import UNCOUNTED_FAULTS
from pixmill.settings.recipe import Recipe
from pixmill.store.rows.storages import layers_of

# Work is counted in bytes read and written, plus a fixed share for each file.
_FILE_COST = 16 << 10
_MOST_COST = 160 << 20
_MOST_HELD = 40 << 20
"""The most bytes of a shard that a worker holds in memory, as it does for a pack."""
_SHORT_COST = 12 << 20
"""The size of a short shard, for each worker, so that shards finish no more often when there are many workers."""
_LEAST_COST = 1 << 20
_MOST_IMAGES = _MOST_COST // _FILE_COST


class Span(NamedTuple):
    """A half-open range of the listing's entries."""

    start: int
    stop: int

    @property
    def length(self) -> int:
        return self.stop - self.start

    @property
    def entries(self) -> slice:
        return slice(self.start, self.stop)

    def file(self, scratch: Path, kind: str) -> Path:
        return scratch / f"{self.start}-{self.stop}.{kind}.npy"


OUTCOMES = "outcomes"
DRAFT_SUFFIX = ".draft"
LEDGER = "settled.json"
"""The pixel settings that the shards follow; see `pixel_settings.py`."""


def rows_kind(layer_number: int) -> str:
    return f"rows{layer_number}"


def sum_fields(recipe: Recipe) -> tuple[str, ...]:
    """Return the fields of an outcome that hold the lines of `Storage.sums`."""
    return ("sums", "squares", "missing") if recipe.deep else ("sums", "squares")


def outcome_dtype(recipe: Recipe) -> np.dtype[Any]:
    """Return the dtype of the record that a worker writes for each image."""
    sizes, layers, channels = len(recipe.sizes), len(layers_of(recipe)), recipe.channels
    sum_type = "<f8" if recipe.deep else "<u8"
    return np.dtype(
        [
            ("fault", "u1"),
            ("flat", "?"),
            ("unconverted", "?"),
            ("remark", "u1"),
            ("alpha", "u1"),  # This and the next two are the image's evidence; see `imaging/evidence.py`.
            ("samples", "u1"),
            ("extremes", "<f8", (2,)),
            ("note", "<i8"),
            ("width", "<u4"),
            ("height", "<u4"),
            ("content", "<u8"),
            ("pixels", "<u8", (layers, 2)),
            ("lengths", "<i8", (layers,)),  # Set only for layers whose rows differ in length.
            *((name, sum_type, (sizes, channels)) for name in sum_fields(recipe)),
        ]
    )


def count_failures(outcomes: Records) -> int:
    return int(np.count_nonzero(~np.isin(outcomes["fault"], UNCOUNTED_FAULTS)))


def pixel_digests(outcomes: Records, recipe: Recipe) -> Hashes:
    """Return the (N, sizes, 2) digests of the images' rows, without those of other layers."""
    return outcomes["pixels"][:, : len(recipe.sizes)]


def row_lengths(outcomes: Records, recipe: Recipe, layer_number: int) -> Ints:
    fixed = layers_of(recipe)[layer_number].layer.row_bytes
    return np.array(outcomes["lengths"][:, layer_number]) if fixed is None else np.broadcast_to(fixed, len(outcomes))


def find_spans(scratch: Path, kind: str) -> list[Span]:
    pattern = re.compile(rf"(\d+)-(\d+)\.{kind}\.npy")
    matches = (pattern.fullmatch(path.name) for path in scratch.iterdir())
    return sorted(Span(int(match[1]), int(match[2])) for match in matches if match)


def gaps(done: Iterable[Span], total: int) -> list[Span]:
    """Return the parts of the listing that `done`, which is sorted, does not cover."""
    edges = [0, *(edge for span in done for edge in span), total]
    return [Span(start, stop) for start, stop in zip(edges[::2], edges[1::2], strict=True) if start < stop]


def plan_shards(todo: list[Span], sizes: Ints, recipe: Recipe, workers: int, short: bool = False) -> Iterator[Span]:
    """Cut `todo` into shards of a second or so, which shrink toward the end so that all workers finish together.

    `short` shards are for a writer that takes each one at once, so that the same few pages of memory serve them all.
    """
    fixed, most = (_FILE_COST, _MOST_HELD) if recipe.pack else (_FILE_COST + recipe.row_bytes, _MOST_COST)
    most = min(most, _SHORT_COST * workers) if short else most
    left = sum(int(sizes[span.entries].sum()) + fixed * span.length for span in todo)
    for start, stop in todo:
        while start < stop:
            costs = np.cumsum(sizes[start : min(stop, start + _MOST_IMAGES)] + fixed)
            wanted = min(most, max(_LEAST_COST, left // (2 * workers)))
            count = max(1, int(np.searchsorted(costs, wanted, side="right")))
            yield Span(start, start + count)
            start, left = start + count, left - int(costs[count - 1])
