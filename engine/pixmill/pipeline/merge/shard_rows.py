"""Reads rows from the shards for the dataset writer.

Every row file is in the reverse of the final order. So any window of that order is one stretch of each file, and what
has been written can be cut off the files' ends.
"""

import math
import os
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from pixmill.base.arrays import Ints
from pixmill.base.columns import chunks
from pixmill.pipeline.decode.finished import locate_rows, widest_spans
from pixmill.pipeline.decode.order import is_in_final_order, stored_order
from pixmill.pipeline.decode.shards import DRAFT_SUFFIX, Span, row_lengths, rows_kind
from pixmill.pipeline.decode.stage import DecodedShards
from pixmill.store.rows.extents import LONG_READ, Extents
from pixmill.store.rows.storages import layers_of
from pixmill.store.streaming import LEAST_WINDOW, WINDOWS_HELD, RowSource
from pixmill.system.files import retry_while_held, sync_file

_LEAST_STRETCH = 32 << 10


def shard_rows(decoded: DecodedShards, layer_number: int, memory: int) -> tuple[Extents, int]:
    """Return the location of each entry's row, and a window size in bytes that reads a fair stretch of each file.

    Where the files are too many for that in `memory`, neighbours are first merged into longer runs. Files that
    are each one stretch of the output never need that.
    """
    most_window = max(memory // WINDOWS_HELD, 1 << 20)
    usual_row = int(row_lengths(decoded.outcomes, decoded.recipe, layer_number)[:1000].max(initial=0))
    fan_in = max(8, most_window // max(_LEAST_STRETCH, min(usual_row, LONG_READ)))
    spans = widest_spans(decoded.scratch, layer_number)
    do_interleave = not is_in_final_order(decoded.sort_keys)
    while do_interleave and len(spans) > fan_in:
        step = min(fan_in, math.isqrt(len(spans)) + 1)
        spans = [_merge(decoded, layer_number, spans[part]) for part in chunks(len(spans), step)]
    rows = locate_rows(decoded.scratch, decoded.recipe, layer_number, spans, decoded.sort_keys, decoded.outcomes)
    return rows, min(most_window, max(LEAST_WINDOW, do_interleave * len(spans) * _LEAST_STRETCH))


def _merge(decoded: DecodedShards, layer_number: int, spans: Sequence[Span]) -> Span:
    run, recipe = Span(spans[0].start, spans[-1].stop), decoded.recipe
    if len(spans) > 1:
        order, path = decoded.sort_keys[run.entries], run.file(decoded.scratch, rows_kind(layer_number))
        rows = locate_rows(decoded.scratch, recipe, layer_number, spans, order, decoded.outcomes[run.entries])
        with path.with_suffix(DRAFT_SUFFIX).open("wb") as file:
            file.write(layers_of(recipe)[layer_number].layer.header(run.length))
            for _, data in rows.blocks(stored_order(order)):
                file.write(data.data)
            sync_file(file)  # Its shards go next, and it is then the only copy.
        retry_while_held(path.with_suffix(DRAFT_SUFFIX).replace, path)
        for shard in rows.paths:
            retry_while_held(os.unlink, shard)
    return run


def draining(decoded: DecodedShards, layer_number: int, memory: int, before: Callable[[], None]) -> RowSource:
    """Return a row source that truncates the shards as their rows are written.

    `before` runs once, ahead of the first cut.
    """
    rows, window = shard_rows(decoded, layer_number, memory)
    return RowSource(rows.lengths, rows.read, window, release=releasing(rows, cache(before)))


def releasing(shards: Extents, before: Callable[[], None]) -> Callable[[Ints], None]:
    """Return a function that cuts written rows off the ends of `shards`, and calls `before` ahead of that."""

    def release(rows: Ints) -> None:
        before()
        cuts = np.full(len(shards.paths), np.iinfo(np.int64).max)
        np.minimum.at(cuts, shards.files[rows], shards.offsets[rows])
        for file in np.unique(shards.files[rows]).tolist():
            retry_while_held(os.truncate, shards.paths[file], cuts[file])

    return release
