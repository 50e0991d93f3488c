"""Reads finished shards: verifies them, gathers their outcomes, and locates their rows."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from pixmill.base.arrays import Hashes, Ints, Mask, Records
from pixmill.base.errors import DatasetError
from pixmill.base.faults import RETRIED_FAULTS
from pixmill.pipeline.decode.order import stored_order
from pixmill.pipeline.decode.shards import (
    LEDGER,
    OUTCOMES,
    Span,
    count_failures,
    find_spans,
    outcome_dtype,
    row_lengths,
    rows_kind,
)
from pixmill.settings.recipe import Recipe
from pixmill.store import npy
from pixmill.store.digests import CHECKSUM
from pixmill.store.rows.extents import Extents
from pixmill.store.rows.storages import layers_of
from pixmill.system.files import HOLDS_OPEN_FILES


def widest_spans(scratch: Path, layer_number: int) -> list[Span]:
    """Return the spans of one layer's row files, and delete any file that a longer, merged one covers."""
    kind, spans = rows_kind(layer_number), list[Span]()
    for span in sorted(find_spans(scratch, kind), key=lambda span: (span.start, -span.stop)):
        if spans and span.start < spans[-1].stop:
            span.file(scratch, kind).unlink()
        else:
            spans.append(span)
    return spans


def locate_rows(
    scratch: Path, recipe: Recipe, layer_number: int, spans: Sequence[Span], order: Hashes, outcomes: Records
) -> Extents:
    """Return the file and offset of each row of `spans`. `order` and `outcomes` have an item for each entry."""
    lengths, offsets = row_lengths(outcomes, recipe, layer_number), np.empty(len(order), np.int64)
    start, head = 0, len(layers_of(recipe)[layer_number].layer.header(0))
    for span in spans:
        slots = start + stored_order(order[start : start + span.length])
        offsets[slots] = head + np.cumsum(lengths[slots]) - lengths[slots]
        start += span.length
    paths = tuple(str(span.file(scratch, rows_kind(layer_number))) for span in spans)
    files = np.repeat(np.arange(len(spans), dtype=np.int32), [span.length for span in spans])
    return Extents(paths, files, offsets, lengths, is_read_backwards=True)


def entries_of(spans: Sequence[Span]) -> Ints:
    return np.concatenate([np.arange(0), *(np.arange(*span) for span in spans)])


def keep_valid_shards(scratch: Path, recipe: Recipe, order: Hashes, retry: bool) -> list[Span]:
    """Return the shards of an earlier run whose rows match their digests, and delete all its other files.

    Shards are not synced as they are written, so after a power cut their names alone prove nothing. With `retry`, a
    shard also goes if it has a reject that may pass, such as a read error.
    """
    shards = {span for span in find_spans(scratch, OUTCOMES) if _is_final(scratch, span, recipe, retry)}
    kinds = [rows_kind(number) for number in range(len(layers_of(recipe)))]
    holders = [dict(_valid_files(scratch, recipe, order, number, sorted(shards))) for number in range(len(kinds))]
    # A rows file is of use only with all its shards, and a shard only with its rows in every layer.
    while True:
        holders = [{span: held for span, held in files.items() if held <= shards} for files in holders]
        covered = shards.intersection(*(set().union(*files.values()) for files in holders))
        if covered == shards:
            break
        shards = covered
    keep = {span.file(scratch, kind) for kind, files in zip(kinds, holders, strict=True) for span in files}
    keep |= {span.file(scratch, OUTCOMES) for span in shards} | {scratch / LEDGER}
    for path in set(scratch.iterdir()) - keep:
        path.unlink()
    return sorted(shards)


def drop_shards(scratch: Path, stale: Mask) -> None:
    """Mark as unfinished each shard that holds a `stale` entry."""
    for span in find_spans(scratch, OUTCOMES):
        if stale[span.entries].any():
            span.file(scratch, OUTCOMES).unlink()


def read_outcomes(scratch: Path, span: Span, recipe: Recipe) -> Records:
    return npy.read_rows(span.file(scratch, OUTCOMES), outcome_dtype(recipe), span.length)


def _is_final(scratch: Path, span: Span, recipe: Recipe, retry: bool) -> bool:
    try:
        return not np.isin(read_outcomes(scratch, span, recipe)["fault"], RETRIED_FAULTS if retry else ()).any()
    except DatasetError:
        return False


def _valid_files(
    scratch: Path, recipe: Recipe, order: Hashes, number: int, shards: list[Span]
) -> Iterator[tuple[Span, set[Span]]]:
    for span in widest_spans(scratch, number):
        held = shards[bisect_right(shards, (span.start, 0)) : bisect_right(shards, (span.stop, 0))]
        if sum(shard.length for shard in held) == span.length and held[-1].stop == span.stop:
            outcomes = np.concatenate([read_outcomes(scratch, shard, recipe) for shard in held])
            rows = locate_rows(scratch, recipe, number, [span], order[span.entries], outcomes)
            if rows.are_whole().all() and (rows.digests() == outcomes["pixels"][:, number])[:, CHECKSUM].all():
                yield span, set(held)


def count_rejects(scratch: Path, shards: list[Span], recipe: Recipe) -> int:
    return sum(count_failures(read_outcomes(scratch, span, recipe)) for span in shards)


def gather_outcomes(scratch: Path, recipe: Recipe, total: int, skip_torn: bool = False) -> Records:
    """Return all outcomes in the listing's order.

    They are memory-mapped so that they take no private memory, unless the system cannot delete a mapped file.
    """
    dtype = outcome_dtype(recipe)
    outcomes = (
        np.zeros(total, dtype) if HOLDS_OPEN_FILES else npy.create_map(scratch / "all-outcomes.npy", dtype, (total,))
    )
    records = outcomes.view(f"V{outcomes.itemsize}")  # Whole records copy many times faster than their fields.
    for span in find_spans(scratch, OUTCOMES):
        with suppress(*[DatasetError] * skip_torn):
            records[span.entries] = read_outcomes(scratch, span, recipe).view(records.dtype)
    return outcomes
