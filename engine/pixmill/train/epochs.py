"""What every loader shares: seeding, ranks, resuming, prefetch and reading ahead. It never looks at a pixel."""

from __future__ import annotations

import copy
import os
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
from xxhash import xxh3_64_hexdigest

from pixmill.base.arrays import Hashes, Ints
from pixmill.base.columns import chunks
from pixmill.base.display import counted
from pixmill.base.errors import UsageError
from pixmill.base.prefetch import prefetched, thread_pool
from pixmill.settings.options import parse_bytes
from pixmill.settings.recipe import check_whole
from pixmill.settings.values import check_switch
from pixmill.store.dataset import FETCHERS, MOST_SHOWN
from pixmill.system import machine
from pixmill.train.batch_request import BatchRequest, Run, Schedule, Spread
from pixmill.train.budget import default_memory, window_batches
from pixmill.train.buffers import GrowingPool
from pixmill.train.order import Order, Stage
from pixmill.train.readahead import advised
from pixmill.train.samples.adapting import Servable, as_samples
from pixmill.train.samples.protocol import in_turn
from pixmill.train.sampling import Balance, Weights, epoch_members, members_of, parse_balance
from pixmill.train.state import Cursor, saved_place

if TYPE_CHECKING:
    from PIL.Image import Image

    from pixmill.preview.showing import Sample

Served = TypeVar("Served")

_RUN_BYTES, _RUN_BATCHES = 4 << 20, 32
"""Waking a thread or planning can cost as much as a small batch does, so a run of batches shares each."""
_DEFAULT_THREADS = 2


class EpochLoader(ABC, Generic[Served]):
    """The base class of the loaders.

    Each `iter` is one epoch. A subclass turns random draws into a plan, and requests into batches.
    """

    _balance: bool | Weights

    def __init__(
        self,
        dataset: Servable,
        batch_size: int,
        *,
        shuffle: bool,
        drop_last: bool,
        seed: int,
        balance: Balance,
        placeholders: bool,
        rank: int,
        world_size: int,
        memory: int | str | None,
        threads: int | None,
        unlabelled: bool = False,
    ) -> None:
        self._source = source = as_samples(dataset)
        shuffle, placeholders = check_switch("shuffle", shuffle), check_switch("placeholders", placeholders)
        self._drop_last, self._balance = check_switch("drop_last", drop_last), parse_balance(balance, source)
        if self._balance and not shuffle:
            raise UsageError("balance draws samples at random; pass shuffle=True with it")
        if source.shares and not shuffle:
            raise UsageError("a mix with weights draws samples at random; pass shuffle=True, or mix without weights")
        if placeholders and shuffle:
            raise UsageError("placeholders=True is for inference and never for training; pass shuffle=False with it")
        self.dataset: Any = source if isinstance(dataset, str | os.PathLike) else dataset
        self.batch_size = check_whole("batch_size", batch_size, 1)
        self._members = members_of(source, shuffle, self._balance, placeholders, check_switch("unlabelled", unlabelled))
        world_size = check_whole("world_size", world_size, 1)
        if check_whole("rank", rank, 0) >= world_size:
            raise UsageError(f"rank counts from 0 and must be below world_size, {world_size}; got {rank}")
        row_bytes = source.row_bytes
        samples = len(source if self._members is None else self._members)
        self._order = Order(samples, row_bytes, shuffle, check_whole("seed", seed, 0), int(rank), world_size)
        self._check_not_empty(world_size)
        default_threads = min(_DEFAULT_THREADS, machine.usable_cores())
        self._threads = default_threads if threads is None else check_whole("threads", threads, 0, 256)
        self._pace(row_bytes)

        memory = default_memory() if memory is None else parse_bytes("memory", memory)
        self._memory = memory if source.reads_ahead and source.total_bytes > memory else 0
        self._own_window = self._window()
        self._cursor = Cursor(0, 0, self._own_window)

    @abstractmethod
    def _plan(self, draws: Hashes) -> Any:
        """Draw what is random for a run of samples. What a sample gets may depend on its own draw alone."""

    @abstractmethod
    def _assemble(self, request: BatchRequest) -> Served:
        """Make one batch. Like `_plan`, it is called on several threads at once."""

    @abstractmethod
    def _samples(self, batch: Served) -> Iterator[Sample]:
        """Yield the batch's pictures, each with its targets."""

    @abstractmethod
    def _described(self) -> Iterable[object]:
        """Return phrases that describe a batch, for the repr. False ones are left out."""

    def __repr__(self) -> str:
        order = self._order
        parts = (
            f"{counted(EpochLoader.__len__(self), 'batch', 'batches')} of {self.batch_size}",
            *self._described(),
            "balanced" if self._balance else "shuffled" if order.shuffle else "in order",
            order.world_size > 1 and f"rank {order.rank} of {order.world_size}",
            f"epoch {self.epoch}",
        )
        return f"<{type(self).__name__}: {', '.join(str(part) for part in parts if part)}, from {self.dataset!r}>"

    def show(self, count: int = 20) -> Image:
        """Return a grid of the first images of `epoch` as they are served, like `Dataset.show`.

        The loader keeps its position.
        """
        from pixmill.preview.showing import grid

        count, size, epoch = check_whole("count", count, 1, MOST_SHOWN), self.batch_size, self.epoch
        batches: Iterable[Served] = ()
        if len(self):
            index = next(self._windows(epoch, (self._own_window or len(self)) * size, 0, None))
            run = Run(0, index[: min(-(-count // size), len(self)) * size], index, None)
            batches = self._make(epoch, in_turn, run)
        return grid(islice(chain.from_iterable(map(self._samples, batches)), count), self._source)

    def _window(self) -> int:
        order = self._order
        return self._memory and window_batches(self._memory, self.batch_size * order.row_bytes, order.world_size)

    def _check_not_empty(self, world_size: int) -> None:
        """Stop if no rank would ever get a batch. Every rank comes to the same verdict, so none is left waiting."""
        order = replace(self._order, rank=0, world_size=world_size)  # No rank has more than the first.
        if len(order) >= (self.batch_size if self._drop_last else 1) or not (order.shuffle or len(self._source)):
            return
        samples = counted(order.samples, "sample")
        if not order.samples:
            cause = "has only placeholders for rejected images" if len(self._source) else "has no rows"
            fix = "choose another split or subset"
        elif not len(order):
            cause, fix = f"has {samples} for {world_size} ranks", "use fewer ranks, or pass world_size=1 on each"
        else:
            each = f", {len(order):,} for each of {world_size} ranks," if world_size > 1 else ","
            cause = f"has {samples}{each} and drop_last drops a batch of fewer than {self.batch_size:,}"
            fix = f"pass drop_last=False, or a batch_size of at most {len(order):,}"
        raise UsageError(f"every epoch would be empty: {self.dataset!r} {cause}; {fix}")

    def _move_to(self, rank: int, world_size: int) -> None:
        """Change the rank and world size. A loaded position is kept, and a pass that has begun ends its epoch."""
        self._check_not_empty(world_size)
        old, stages = self._cursor, (*self._cursor.earlier, self._stage())
        self._order = replace(self._order, rank=rank, world_size=world_size)
        self._own_window = self._window()
        self._cursor = Cursor(old.epoch + 1, 0, self._own_window) if old.started else self._resumed(old.epoch, stages)
        self._cursor.chosen = old.chosen and not old.started

    def _stage(self) -> Stage:
        return Stage(self._order.world_size, self.batch_size, self._cursor.window, self._cursor.batch)

    def _resumed(self, epoch: int, stages: tuple[Stage, ...]) -> Cursor:
        """Return this loader's place after `stages`. What other ranks have left of the epoch is dealt out again."""
        stages, size = tuple(stage for stage in stages if stage.batch), self.batch_size
        if not stages:
            return Cursor(epoch, 0, self._own_window)
        earlier, last = stages[:-1], stages[-1]
        if (last.world_size, last.batch_size) == (self._order.world_size, size):
            # The saved window finishes a begun epoch, so that no sample is missed or repeated under another `memory`.
            return Cursor(epoch, min(last.batch, self._batch_count(earlier)), last.window, earlier)
        first = replace(self._order, rank=0)  # No rank has more than the first.
        before = replace(first, world_size=last.world_size).after(earlier, self._drop_last)
        was_finished = last.batch >= before.batches(last.batch_size, self._drop_last)
        if was_finished or not first.after(stages, self._drop_last).batches(size, self._drop_last):
            return Cursor(epoch, self._batch_count(()), self._own_window)
        return Cursor(epoch, 0, self._own_window, stages)

    def _batch_count(self, earlier: tuple[Stage, ...]) -> int:
        """Return this rank's batches in what `earlier` stages have left of an epoch."""
        return self._order.after(earlier, self._drop_last).batches(self.batch_size, self._drop_last)

    def _pace(self, sample_bytes: int) -> None:
        self._run_batches = min(max(1, _RUN_BYTES // (self.batch_size * sample_bytes)), _RUN_BATCHES)
        self._batches_in_flight = (self._threads + 2) * self._run_batches + 1

    def _schedule(self) -> Schedule:
        return Schedule(self._threads, self._threads + 1, self._run_batches)

    def __len__(self) -> int:
        """Return the number of batches in a whole epoch on this rank."""
        return self._batch_count(())

    @property
    def epoch(self) -> int:
        """The epoch in progress. Once its last batch has been handed out, the next one."""
        return self._cursor.epoch + self._is_finished()

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next pass. A state that was just loaded for that epoch keeps its place."""
        cursor, epoch = self._cursor, check_whole("epoch", epoch, 0)
        if cursor.started or cursor.epoch != epoch:
            self._cursor = Cursor(epoch, 0, self._own_window)
        self._cursor.chosen = True

    def __iter__(self) -> Iterator[Served]:
        if self._cursor.started or (self._is_finished() and not self._cursor.chosen):
            self._cursor = Cursor(self._cursor.epoch + 1, 0, self._own_window)
        self._cursor.started = True
        return copy.copy(self)._serve(self._cursor)  # A pass keeps the settings that it began with.

    def state_dict(self) -> dict[str, Any]:
        """Return the position after the last batch that was yielded, as plain values.

        One rank's state serves all ranks.
        """
        cursor = self._cursor
        place = {"epoch": cursor.epoch, "batch": cursor.batch, "window": cursor.window}
        return {**place, "earlier": [stage._asdict() for stage in cursor.earlier], **self._settings()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass resume from a saved position, also on another number of ranks.

        A run that served unlabelled rows goes on serving them.
        """
        saver: EpochLoader[Served] = self
        if isinstance(state, Mapping) and state.get("samples") != self._order.samples and self._order.shuffle:
            wider = self._with_unlabelled()
            saver = wider if state.get("samples") == wider._order.samples else self
        epoch, stages = saved_place(state, saver._settings())
        self._members, self._order = saver._members, saver._order
        self._cursor = self._resumed(epoch, stages)

    def _with_unlabelled(self) -> EpochLoader[Served]:
        """Return a copy of this shuffling loader that also serves unlabelled rows."""
        wider = copy.copy(self)
        with self._source.read_guard:
            wider._members = members = members_of(self._source, True, self._balance, False, True)
        wider._order = replace(self._order, samples=len(self._source if members is None else members))
        return wider

    def _settings(self) -> dict[str, Any]:
        order = self._order
        rows, shares = self._source.positions, self._source.shares
        if self._members is not None:
            rows = self._members if rows is None else rows[self._members]
        return {
            "dataset": self._fingerprint,
            "samples": order.samples,
            "subset": "none" if rows is None else xxh3_64_hexdigest(rows.astype("<i8").data),
            "row_bytes": order.row_bytes,
            "batch_size": self.batch_size,
            "shuffle": order.shuffle,
            "drop_last": self._drop_last,
            "balance": self._balance.name() if isinstance(self._balance, Weights) else self._balance,
            "weights": " ".join(f"{weight:.12g}" for weight in shares.weights) if shares else "none",
            "seed": order.seed,
            "world_size": order.world_size,
        }

    @cached_property
    def _fingerprint(self) -> str:
        with self._source.read_guard:
            return self._source.fingerprint()

    def _is_finished(self) -> bool:
        return 0 < self._batch_count(self._cursor.earlier) <= self._cursor.batch

    def _serve(self, cursor: Cursor) -> Iterator[Served]:
        """Run a pass. This is called on a copy of the loader, whose order becomes that of what is left to serve."""
        left = self._order.unserved(cursor.epoch, cursor.earlier, self._drop_last) if cursor.earlier else None
        self._order = self._order.after(cursor.earlier, self._drop_last)
        while cursor.batch < len(self):
            process = os.getpid()
            with closing(self._batches(cursor.epoch, cursor.batch, cursor.window or len(self), left)) as batches:
                for batch in batches:
                    cursor.batch += 1
                    yield batch
                    if os.getpid() != process:  # A fork has none of the threads, so it starts its own from here.
                        break

    def _batches(self, epoch: int, first: int, window: int, left: Ints | None) -> Generator[Served, None, None]:
        schedule = self._schedule()
        with thread_pool(max(schedule.helpers, 1)) as helpers, thread_pool(FETCHERS) as fetchers:
            runs = self._runs(epoch, first, window, left, schedule.run_batches, fetchers)
            each: Any = helpers.map if schedule.helpers > 1 else map
            make = partial(self._make, epoch, lambda work, parts: list(each(partial(self._guarded, work), parts)))
            with closing(prefetched(make, runs, schedule.threads, schedule.ahead)) as made:
                for batches in made:
                    while batches:
                        yield batches.popleft()

    def _guarded(self, work: Callable[[Any], object], part: object) -> object:
        """Do a helper thread's part of a batch, which goes on after another part has failed and ended the batch."""
        with self._source.read_guard:
            return work(part)

    def _make(self, epoch: int, spread: Spread, run: Run) -> deque[Served]:
        position, index, window, _ = run
        with self._source.read_guard:
            plan = self._plan(self._order.draws(epoch, position, position + len(index)))
            return deque(
                self._assemble(BatchRequest(index[part], plan, part, epoch, window, spread))
                for part in chunks(len(index), self.batch_size)
            )

    def _runs(
        self, epoch: int, first: int, window: int, left: Ints | None, run_batches: int, fetchers: Executor
    ) -> Iterator[Run]:
        """Yield the runs of an epoch, from batch number `first` on."""
        size = self.batch_size
        position, end = first * size, min(len(self) * size, len(self._order))
        windows = self._windows(epoch, window * size, first // window, left)
        for whole, held in self._fetched(windows, fetchers, position % (window * size), window >= len(self)):
            index = whole[position % (window * size) :][: end - position]
            for run in chunks(len(index), run_batches * size):
                yield Run(position + run.start, index[run], whole, held)
            position += len(index)

    def _fetched(
        self, windows: Iterator[Ints], fetchers: Executor, served: int, is_whole: bool
    ) -> Iterator[tuple[Ints, object]]:
        """Yield each window once its download from a bucket, and that of the next, has begun.

        `served` samples of the first have been used already.
        """
        coming, take = deque[tuple[Ints, object]](), GrowingPool().take
        for number, index in enumerate(windows):
            rows = np.roll(index, -served) if served and not number else index
            held = self._source.download(rows, fetchers, 0 if number else self.batch_size, is_whole, take)
            coming.append((index, held))
            if held is None or number:
                yield coming.popleft()
        yield from coming

    def _windows(self, epoch: int, size: int, first: int, left: Ints | None) -> Iterator[Ints]:
        """Yield each window's indexes into the dataset, once the disk has been asked for its rows.

        `left` are the epoch's samples that are still to be served, unless all are.
        """
        members = self._members
        if members is not None:
            with self._source.read_guard:
                members = epoch_members(self._source, members, self._balance, self._order.seed, epoch)
        if left is not None:
            members = left if members is None else members[left]
        windows = (part if members is None else members[part] for part in self._order.windows(epoch, size, first))
        if size > 4 * self._own_window * self.batch_size:  # All data fits, or a loaded window does not fit here.
            return windows
        return advised(windows, self._source.advise)
