"""Writes a conversion's row files while the workers are still decoding.

A row's place depends on every reject and duplicate, so it is known only after the last image. The follower guesses it
from a forecast of those, and writes each shard's rows as soon as the shard is done. If the guess proves wrong, the
shards get their rows back and the ordinary merge runs. Either way the dataset has the same bytes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache, partial
from itertools import takewhile
from queue import SimpleQueue
from threading import Condition, Lock

import numpy as np

from pixmill.base.arrays import Bytes, Hashes, Ints, Records
from pixmill.base.columns import sorted_distinct
from pixmill.base.display import printable
from pixmill.base.errors import RunError
from pixmill.base.hashing import hash_texts
from pixmill.pipeline.decode.finished import locate_rows, read_outcomes
from pixmill.pipeline.decode.order import final_order, is_in_final_order, sort_keys
from pixmill.pipeline.decode.restoring import restore_shards
from pixmill.pipeline.decode.shards import Span, row_lengths
from pixmill.pipeline.merge.shard_rows import releasing
from pixmill.pipeline.placement.fitting import fit_targets
from pixmill.pipeline.placement.place import Candidates, Placement, place
from pixmill.settings.recipe import Recipe
from pixmill.sources.fs.forecasts import fingerprints, has_random_access
from pixmill.sources.listing import Listing
from pixmill.store.batches import CifarCopy
from pixmill.store.digests import PICTURE
from pixmill.store.files import FileSet
from pixmill.store.manifest import dataset_name
from pixmill.store.rows.extents import Extents
from pixmill.store.rows.storages import expected_bytes, layers_of
from pixmill.store.streaming import LEAST_WINDOW, WINDOWS_HELD, RowSource
from pixmill.store.transaction import Transaction
from pixmill.store.writer import Layout, write_layer, written_rows

_LEAST_BYTES = 64 << 20
_LEAST_ROW_BYTES = 16 << 10
"""A smaller row is merged in less time than the forecast for its file takes."""
_MEMORY_SHARE = 0.25
"""The most of the spare memory that the writer may take from the workers."""


def is_worth_following(listing: Listing, recipe: Recipe, spare_memory: int) -> bool:
    """Return whether the rows are large, have known lengths, and can be decoded in their final order at no cost."""
    total = sum(expected_bytes(recipe, listing.sizes))
    return (
        total >= max(_LEAST_BYTES, _LEAST_ROW_BYTES * len(listing))
        and not (recipe.pack and recipe.max_side)
        and len(_followed_layers(recipe)) * WINDOWS_HELD * LEAST_WINDOW <= _MEMORY_SHARE * spare_memory
        and has_random_access(listing)
    )


def in_final_order(listing: Listing, recipe: Recipe) -> Listing:
    """Return the listing sorted so that each shard is one stretch of the output."""
    return listing.take(final_order(sort_keys(listing, hash_texts(listing.keys), recipe)))


def _followed_layers(recipe: Recipe) -> list[int]:
    """Return the numbers of the layers whose row lengths are known before decoding. A pack's rows are its files."""
    return [number for number, each in enumerate(layers_of(recipe)) if not number or each.layer.row_bytes]


class Follower:
    """Writes rows to their predicted places as shards finish.

    One thread predicts the placement and checks each shard against it. Another for each layer writes the rows. It does
    nothing until `begin` is called. Its public methods are for the main thread.
    """

    def __init__(self, transaction: Transaction, listing: Listing, recipe: Recipe, cifar: Sequence[bool]) -> None:
        self._transaction, self._listing, self._recipe, self._cifar = transaction, listing, recipe, cifar
        self._threads = ThreadPoolExecutor(1 + len(_followed_layers(recipe)))
        self._checker: Future[None] | None = None
        self._writers: dict[int, Future[RowSource]] = {}
        self._finished: SimpleQueue[Span | None] = SimpleQueue()
        self._guess: Placement | None = None
        self._written: dict[int, int] = {}
        self._paths: dict[int, list[str]] = {}
        self._lending = Lock()
        self._changed = Condition()
        self._ready = 0
        """The entries before this one are decoded, and agree with the guess."""
        self._is_stopped = False

    def __enter__(self) -> Follower:
        return self

    def __exit__(self, *_: object) -> None:
        self._join()

    def begin(self, key_hashes: Hashes, order: Hashes) -> None:
        if is_in_final_order(order):  # A resumed run keeps the order in which it began.
            self._hashes, self._order = key_hashes, order
            self._checker = self._threads.submit(self._follow)

    def add(self, shard: Span) -> None:
        """Take a finished shard. Raises whatever has made writing fail, such as a full disk."""
        self._finished.put(shard)
        self._raise_failure()

    def give_back(self) -> None:
        """Stop for good, and return to the shards the rows that were cut from them."""
        self._join()
        self._raise_failure()
        had_begun, self._writers = bool(self._writers), {}
        if had_begun and not restore_shards(self._transaction, self._recipe, self._order):
            raise RunError(
                f"{printable(self._transaction.staged)}: some rows were changed or removed during the run; "
                "run the same command to decode them again"
            )

    def finish(self, placement: Placement, advanced: Callable[[int, int], None]) -> dict[int, RowSource]:
        """Return the written layers by number if `placement` was predicted.

        Otherwise restore the shards, and return none.
        `advanced` is called with the number of rows written so far, and their total.
        """
        self._finished.put(None)
        if (guess := self._guess) and all(
            np.array_equal(getattr(guess, name), getattr(placement, name))
            for name in ("splits", "labels", "placeholders")
        ):
            wait(filter(None, [self._checker]))
            total = int((placement.splits >= 0).sum())
            while not self._is_stopped:
                is_done = not wait(self._writers.values(), timeout=0.2).not_done
                advanced(min(self._written.values()), total)
                if is_done and not self._is_stopped:
                    return {number: writer.result() for number, writer in self._writers.items()}
        self.give_back()
        return {}

    def _stop(self) -> None:
        with self._changed:
            self._is_stopped = True
            self._changed.notify_all()
        self._finished.put(None)

    def _join(self) -> None:
        self._stop()
        wait(filter(None, [self._checker]))  # It may be about to start the writers.
        self._threads.shutdown()

    def _raise_failure(self) -> None:
        for work in (self._checker, *list(self._writers.values())):
            if work and work.done():
                with suppress(CancelledError):
                    work.result()

    def _follow(self) -> None:
        try:
            forecast = np.fromiter(takewhile(lambda _: not self._is_stopped, fingerprints(self._listing)), np.uint64)
            if not self._is_stopped and (guess := self._place(forecast)):
                self._check_shards(forecast, self._start_writers(guess, forecast))
        finally:
            if self._ready < len(self._listing):
                self._stop()

    def _place(self, forecast: Hashes) -> Placement | None:
        """Return the placement that follows from the forecast, or None if the follower cannot write it."""
        listing, recipe, sides = self._listing, self._recipe, np.ones(len(forecast), np.int64)
        pixels = np.broadcast_to(forecast[:, None, None], (len(forecast), len(recipe.sizes), 2))
        columns = listing.keys, self._hashes, listing.labels, listing.splits, listing.groups, pixels, forecast != 0
        candidates = Candidates(*columns, targets=lambda: fit_targets(listing, sides, sides, recipe).by_size[0])
        guess = place(candidates, recipe) if forecast.any() else None
        # A copy that `--dedupe` drops would be cut from its shard and written nowhere, so a kill could lose it.
        return guess if guess and not len(guess.copies.entries) else None

    def _start_writers(self, guess: Placement, forecast: Hashes) -> dict[int, Extents]:
        """Return for each layer where its rows lie in the shards. `_check_shards` fills that in."""
        total, places = len(forecast), {}
        layout = Layout(np.arange(total), guess.splits, guess.labels, guess.placeholders, self._listing.keys)
        for number in _followed_layers(self._recipe):
            layer = layers_of(self._recipe)[number].layer
            lengths: Ints = (
                np.broadcast_to(layer.row_bytes, total)
                if layer.row_bytes
                else np.where(forecast != 0, self._listing.sizes, len(layer.placeholder()))
            )
            places[number] = Extents(
                self._paths.setdefault(number, []), np.zeros(total, np.int32), np.zeros(total, np.int64), lengths
            )
            self._written[number] = 0
            self._writers[number] = self._threads.submit(self._write, number, layout, places[number])
        self._guess = guess
        return places

    def _check_shards(self, forecast: Hashes, places: dict[int, Extents]) -> None:
        """Pass the finished shards to the writers in order, until one of them contradicts the forecast."""
        scratch, recipe, stops = self._transaction.scratch, self._recipe, dict[int, int]()
        pictures, compared = np.zeros(len(forecast), np.uint64), 0
        while (finished := self._finished.get()) and not self._is_stopped:
            stops[finished.start] = finished.stop
            while self._ready in stops and not self._is_stopped:
                span = Span(self._ready, stops.pop(self._ready))
                outcomes = read_outcomes(scratch, span, recipe)
                if not self._is_as_forecast(span, outcomes, forecast, places):
                    return
                pictures[span.entries] = outcomes["pixels"][:, 0, PICTURE] * (outcomes["fault"] == 0)
                if span.stop > 1.05 * compared:  # Only to give up early: `finish` compares the placements themselves.
                    compared = span.stop
                    if len(sorted_distinct(pictures[:compared])) != len(sorted_distinct(forecast[:compared])):
                        return
                for number, rows in places.items():
                    own = locate_rows(scratch, recipe, number, [span], self._order[span.entries], outcomes)
                    rows.files[span.entries], rows.offsets[span.entries] = len(rows.paths), own.offsets
                    self._paths[number].extend(own.paths)
                with self._changed:
                    self._ready = span.stop
                    self._changed.notify_all()

    def _is_as_forecast(self, span: Span, outcomes: Records, forecast: Hashes, places: dict[int, Extents]) -> bool:
        """Return whether the shard has the expected rejects and row lengths, and is unlikely to be decoded again."""
        recipe = self._recipe
        return (
            np.array_equal(outcomes["fault"] == 0, forecast[span.entries] != 0)
            and np.array_equal(row_lengths(outcomes, recipe, 0), places[0].lengths[span.entries])
            and bool(recipe.value_range or recipe.bit_depth or not outcomes["samples"].any())
        )

    def _write(self, number: int, layout: Layout, shards: Extents) -> RowSource:
        def read(rows: Ints, into: Bytes) -> None:
            last = int(rows.max())
            with self._changed:
                self._changed.wait_for(lambda: self._is_stopped or last < self._ready)
            if self._is_stopped:
                raise CancelledError
            shards.read(rows, into)

        recipe, (size, layer) = self._recipe, layers_of(self._recipe)[number]
        source = RowSource(shards.lengths, read, release=releasing(shards, cache(self._keep_staged)))
        has_batches = number < len(self._cifar) and self._cifar[number]
        try:
            with FileSet(self._transaction.staged / dataset_name(recipe, size), True) as files:
                batches = (
                    CifarCopy(files, self._listing.classes, recipe.shapes[number], layout.splits)
                    if has_batches
                    else None
                )
                write_layer(files, layer, source, layout, batches, partial(self._written.__setitem__, number))
                return written_rows(files, layer, source.lengths, layout)
        except BaseException:
            self._stop()
            raise

    def _keep_staged(self) -> None:
        with self._lending:
            self._transaction.keep_staged()
