"""Runs the decode stage, from the start or from where an interrupted run stopped."""

from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import numpy as np

from pixmill.base.arrays import Hashes, Ints, Records
from pixmill.base.display import counted
from pixmill.base.errors import RunError
from pixmill.base.hashing import hash_texts
from pixmill.base.observer import Plan
from pixmill.imaging.build import Build
from pixmill.pipeline.decode import finished, pixel_settings
from pixmill.pipeline.decode.order import sort_keys
from pixmill.pipeline.decode.rejects import accepts_rejects, describe_rejects
from pixmill.pipeline.decode.restoring import restore_shards
from pixmill.pipeline.decode.scheduler import ShardScheduler
from pixmill.pipeline.decode.shards import OUTCOMES, Span, find_spans, gaps, outcome_dtype
from pixmill.pipeline.decode.worker import DecodeJob
from pixmill.pipeline.execution.governor import Governor
from pixmill.pipeline.execution.pool import Pool
from pixmill.pipeline.progress import Progress
from pixmill.settings.options import RunOptions
from pixmill.settings.recipe import Recipe
from pixmill.sources.listing import Listing
from pixmill.store.rows.storages import expected_bytes
from pixmill.store.split import DETAIL, FLAT
from pixmill.store.transaction import Transaction
from pixmill.store.writer import least_released


@dataclass(frozen=True)
class Workers:
    """A run's worker pool, with its memory limit and its options."""

    pool: Pool
    governor: Governor
    options: RunOptions


class ShardConsumer(Protocol):
    """Takes the rows out of finished shards while others are still being decoded."""

    def begin(self, key_hashes: Hashes, order: Hashes) -> None: ...

    def add(self, shard: Span) -> None: ...

    def give_back(self) -> None:
        """Stop, and restore to every shard the rows that were taken from it."""


@dataclass(frozen=True)
class DecodeRequest:
    """What to decode, and what it is for."""

    listing: Listing
    """The listing in the order that `resume.resume_or_begin` returned."""
    recipe: Recipe
    decoders: Build
    output_bytes: int
    gives_back: bool = False
    """Whether the shards shrink as the output grows."""
    old_rows: int = 0
    """The number of rows in the dataset that is appended to."""
    consumer: ShardConsumer | None = None


@dataclass(frozen=True)
class DecodedShards:
    """The result of the decode stage: the shards in `scratch`. Each array has an item for each entry of the listing."""

    listing: Listing
    recipe: Recipe
    """The requested recipe, with the settings that were decided from the images."""
    scratch: Path
    key_hashes: Hashes
    sort_keys: Hashes
    outcomes: Records
    count: int
    """The number of images that this run decoded."""

    def details(self, entries: Ints, size_number: int) -> Records:
        """Return the detail records of `entries`, with only the fields that do not depend on placement."""
        details, outcomes = np.zeros(len(entries), DETAIL), self.outcomes
        details["source"] = self.listing.source_ids[entries]
        for name in ("width", "height", "content"):
            details[name] = outcomes[name][entries]
        np.copyto(details["content"], inherited := self.listing.contents[entries], where=inherited != 0)
        details["flags"] = outcomes["flat"][entries] * FLAT
        details["pixels"] = outcomes["pixels"][entries, size_number]
        return details


def decode_all(wanted: DecodeRequest, transaction: Transaction, workers: Workers, progress: Progress) -> DecodedShards:
    """Decode every image, and decode again those that the evidence of the whole dataset shows to be stored wrongly."""
    listing, scratch = wanted.listing, transaction.scratch
    total, hashes = len(listing), hash_texts(listing.keys)
    order = sort_keys(listing, hashes, wanted.recipe)
    restore_shards(transaction, wanted.recipe, order)
    ledger = pixel_settings.Ledger(scratch, wanted.recipe)
    if (recipe := ledger.recall()) is None:
        recipe, stale = wanted.recipe, np.zeros(total, bool)
        if find_spans(scratch, OUTCOMES):
            stale = pixel_settings.depends_on_settings(finished.gather_outcomes(scratch, recipe, total, skip_torn=True))
        ledger.advance(recipe, stale)
    retry = not accepts_rejects(scratch, workers.options.max_rejects)
    shards = finished.keep_valid_shards(scratch, recipe, order, retry)
    earlier = sum(span.length for span in shards)
    _announce(wanted, earlier, transaction, workers, progress)
    if wanted.consumer:
        wanted.consumer.begin(hashes, order)
        for shard in shards:
            wanted.consumer.add(shard)
    while True:
        batch = _decode_gaps(replace(wanted, recipe=recipe), shards, order, scratch, workers, progress)
        settled, stale = pixel_settings.settle(batch, recipe)
        if wanted.consumer and stale.any():
            wanted.consumer.give_back()
        if settled != recipe:
            ledger.advance(recipe := settled, stale)
        if not stale.any():
            break
        shards = finished.keep_valid_shards(scratch, recipe, order, retry)
    workers.pool.close()
    for note in pixel_settings.describe(wanted.recipe, recipe):
        progress.note(note)
    return DecodedShards(listing, recipe, scratch, hashes, order, batch.outcomes, total - earlier)


def _decode_gaps(
    wanted: DecodeRequest, shards: list[Span], order: Hashes, scratch: Path, workers: Workers, progress: Progress
) -> pixel_settings.Batch:
    """Decode the images that the finished `shards` lack, and return the outcomes of all."""
    recipe, listing, options = wanted.recipe, wanted.listing, workers.options
    total, done = len(listing), sum(span.length for span in shards)
    faults, allowed = finished.count_rejects(scratch, shards, recipe), options.max_rejects.allowed(total)
    pool, governor = workers.pool, workers.governor
    spare = governor.spare(pool.local_workers)
    job = DecodeJob(recipe, tuple(wanted.decoders.items()), scratch, options.image_seconds, spare, governor.allowed)
    pool.prepare(job, listing)
    progress.advance("decode", done, total)
    scheduler = ShardScheduler(job, listing, order, pool, governor, progress.messages)
    with closing(scheduler.run(gaps(shards, total), short=bool(wanted.consumer))) as steps:
        for ended in steps:
            for shard, rejects in ended:
                done, faults = done + shard.length, faults + rejects
                if wanted.consumer:
                    wanted.consumer.add(shard)
            progress.advance("decode", done, total)
            if faults > allowed:
                break
    governor.sample()
    if faults > allowed:
        pool.close()
    batch = pixel_settings.Batch(listing.keys, finished.gather_outcomes(scratch, recipe, total), wanted.old_rows)
    pixel_settings.stop_for_faults(batch, recipe)
    if faults > allowed:
        raise RunError(
            f"{counted(faults, 'image')} of the first {done:,} were rejected, and the limit is {allowed:,}. "
            f"{describe_rejects(listing.keys, batch.outcomes)}. Fix the source and pass --restart, "
            "or raise --max-rejects to continue from the finished shards"
        )
    return batch


def _announce(
    wanted: DecodeRequest, earlier: int, transaction: Transaction, workers: Workers, progress: Progress
) -> None:
    recipe, total, output = wanted.recipe, len(wanted.listing), wanted.output_bytes
    per_outcome, governor = outcome_dtype(recipe).itemsize, workers.governor
    rows = sum(expected_bytes(recipe, wanted.listing.total_sizes))
    scratch = (total - earlier) * (rows // max(total, 1) + per_outcome) + total * per_outcome
    classes = len(wanted.listing.classes)
    progress.messages.observer.planned(
        Plan(total, classes, output, scratch, governor.allowed, governor.budget, (*wanted.decoders,))
    )
    transaction.check_room(output, scratch, wanted.gives_back * least_released(rows, output))
    if earlier:
        progress.note(f"continuing an interrupted run, which had finished {counted(earlier, 'image')}")
