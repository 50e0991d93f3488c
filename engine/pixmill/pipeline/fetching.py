"""Scans Python datasets. A label is known only once its item is fetched, so the images wait on disk to be decoded."""

import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import fields
from itertools import chain, islice
from pathlib import Path
from typing import Any

from xxhash import xxh3_64_hexdigest

from pixmill.base.errors import PixmillError, RunError, SourceError, UsageError
from pixmill.base.version import __version__
from pixmill.pipeline.decode.shards import Span, gaps
from pixmill.pipeline.execution.pool import Pool, Runner, WorkerDied
from pixmill.settings.options import Inputs
from pixmill.settings.recipe import Recipe
from pixmill.settings.source_options import SourceOptions
from pixmill.sources.label_map import read_label_map
from pixmill.sources.labels import LabelRules
from pixmill.sources.listing import Listing
from pixmill.sources.python.chunks import SPOOLED, Chunk, Refetched, fetch, fetch_in_worker, fetch_range, write_chunk
from pixmill.sources.python.datasets import Part, open_part
from pixmill.sources.python.listing import join_parts, list_part
from pixmill.sources.python.pickling import PickledDataset
from pixmill.sources.report import Reading, ScanReport
from pixmill.store.transaction import FETCHED
from pixmill.targets.kinds import first_kind

_CHUNK_ITEMS, _CHUNK_SECONDS = 1024, 0.25
_SPOOL_BYTES = 16 << 30
"""The most bytes to keep on disk, or a quarter of the free space if that is less. Further items are fetched twice."""
_SPOOLED_A_SECOND = 500e6
_SLOW_ITEM_SECONDS, _SLOW_DATASET_SECONDS, _LONG_DATASET_SECONDS = 2e-4, 0.2, 4.0
"""Workers are used only for slow or large datasets, since each must first import the dataset's libraries."""
_PROBES, _CHECKED_CHUNKS, _MOST_FAILURES = 3, 8, 1000


class Fetcher:
    """Fetches each split of `inputs.data` once, into `folder`. Without a local `pool`, this process does it all."""

    def __init__(
        self, inputs: Inputs, folder: Path, pool: Pool | None = None, advance: Callable[[int, int], None] | None = None
    ) -> None:
        self._inputs, self._folder, self._advance = inputs, folder, advance or (lambda *_: None)
        self._pool = pool if type(pool) is Pool else None
        self._fetched: dict[str, tuple[Part, list[Chunk], Refetched | None]] = {}
        self._notes: list[str] = []
        self._room = 0

    def scan(self, recipe: Recipe) -> tuple[Listing, ScanReport]:
        inputs, report, parts = self._inputs, ScanReport(notes=self._notes), {}
        _check_settings(inputs, recipe)
        rules = LabelRules(read_label_map(inputs.label_map) if inputs.label_map else None, recipe.classes)
        self._folder.mkdir(parents=True, exist_ok=True)
        self._room = min(_SPOOL_BYTES, shutil.disk_usage(self._folder).free // 4)
        for split, data in inputs.data.items():
            if split not in self._fetched:
                part = open_part(data, recipe.source)
                self._fetched[split] = part, *self._fetch(part, self._folder / f"split-{split}", recipe)
            part, chunks, refetched = self._fetched[split]
            if chunks:
                parts[split or part.name] = list_part(split, part, chunks, refetched, rules, report)
                reason = f"has {len(parts[split or part.name]):,} items"
                report.readings.append(Reading(Path(split or part.name), "Python", (reason,), ()))
        if not parts:
            raise SourceError("the data has no items; if it is an iterator that has been used up, pass a fresh one")
        return join_parts(parts, recipe.classes, report), report

    def _fetch(self, part: Part, folder: Path, recipe: Recipe) -> tuple[list[Chunk], Refetched | None]:
        folder.mkdir(exist_ok=True)
        if not part.is_indexed:
            _keep_only(folder, None)
            return _gather(_fetch_stream(part.items, folder, recipe)), None
        dataset, total = part.items, len(part.items)
        pickled = self._pickle(dataset, folder)  # Before any item is fetched, for that may open files.
        probe = write_chunk(fetch_range(dataset, 0, min(_PROBES, total), recipe), 0, folder / "probe")
        seconds = probe.seconds + int(probe.entries["size"].sum()) / _PROBES / _SPOOLED_A_SECOND
        is_slow = seconds * total > (_SLOW_DATASET_SECONDS if seconds > _SLOW_ITEM_SECONDS else _LONG_DATASET_SECONDS)
        if isinstance(pickled, PickledDataset):
            pixels = recipe.exif, recipe.srgb, recipe.value_range, recipe.bit_depth, recipe.source
            home = folder / xxh3_64_hexdigest(ascii((pickled.digest, pixels, __version__)).encode())
            _keep_only(folder, home, pickled.path, probe.spool)
            kept = _kept_chunks(dataset, home, recipe)
            if kept or is_slow:
                try:
                    chunks = _gather(chain(kept, self._fetch_in_pool(pickled, total, kept, seconds, home, recipe)))
                    return sorted(chunks, key=lambda chunk: chunk.start), Refetched(pickled, recipe)
                except _NotLoaded as error:
                    pickled = str(error)
        if pickled and is_slow:
            self._notes.append(f"the dataset cannot be sent to the workers, so one process fetched it ({pickled})")
        rest = (
            write_chunk(
                fetch_range(dataset, start, min(start + _CHUNK_ITEMS, total), recipe), start, folder / str(start)
            )
            for start in range(probe.stop, total, _CHUNK_ITEMS)
        )
        return _gather(chain([probe] if total else [], rest)), None

    def _pickle(self, dataset: Any, folder: Path) -> PickledDataset | str:
        """Return the pickled dataset, or why there is none."""
        if self._pool is None:
            return ""
        try:
            return PickledDataset.write(dataset, folder / "dataset")
        except Exception as error:
            return f"{type(error).__name__}: {error}"

    def _fetch_in_pool(
        self, pickled: PickledDataset, total: int, kept: Sequence[Chunk], seconds: float, home: Path, recipe: Recipe
    ) -> Iterator[Chunk]:
        """Yield the chunks that `kept` lacks, as the workers finish them."""
        assert self._pool
        workers, done = self._pool.workers, sum(len(chunk.entries) for chunk in kept)
        if done:
            self._notes.append(f"continuing an interrupted run, which had fetched {done:,} items")
        self._room -= sum(map(_spooled_bytes, kept))
        length = max(1, min(_CHUNK_ITEMS, int(_CHUNK_SECONDS / max(seconds, 1e-6)), total // (8 * len(workers))))
        todo = gaps((Span(chunk.start, chunk.stop) for chunk in kept), total)
        spans = ((start, min(start + length, last)) for first, last in todo for start in range(first, last, length))
        running: dict[Future[Chunk | str], tuple[Runner, int, int]] = {}
        idle = workers * self._pool.depth
        while True:
            for worker, (start, stop) in zip(idle, spans, strict=False):
                call = pickled, start, stop, recipe, home / f"{start}-{stop}", self._room > 0
                running[worker.submit(fetch_in_worker, *call)] = worker, start, stop
            if not running:
                return
            idle, ended = [], wait(running, timeout=0.5, return_when=FIRST_COMPLETED).done
            for future in [future for future in running if future in ended]:
                worker, start, stop = running.pop(future)
                chunk = _result(future, start, stop)
                self._room, done = self._room - _spooled_bytes(chunk), done + stop - start
                idle.append(worker)
                self._advance(done, total)
                yield chunk


class _NotLoaded(Exception):
    """A worker cannot unpickle the dataset."""


def _result(future: Future[Chunk | str], start: int, stop: int) -> Chunk:
    try:
        chunk = future.result()
    except WorkerDied as death:
        raise RunError(
            f"a worker ended with {death.how} while it fetched items {start:,} to {stop - 1:,}; fix the dataset, "
            "or pass fewer `workers` if memory ran out. The same call then continues"
        ) from None
    if isinstance(chunk, str):
        raise _NotLoaded(chunk)
    return chunk


def _spooled_bytes(chunk: Chunk) -> int:
    return int(chunk.entries["size"][chunk.entries["place"] == SPOOLED].sum())


def _fetch_stream(items: Iterable[Any], folder: Path, recipe: Recipe) -> Iterator[Chunk]:
    """Yield the items of an iterable in chunks on disk.

    Each image is written before the next is fetched, so that memory is bounded and a reused buffer does no harm.
    """
    fetched = (fetch(lambda: item, number, recipe) for number, item in enumerate(_guarded(items)))  # noqa: B023
    start = 0
    while len((chunk := write_chunk(islice(fetched, _CHUNK_ITEMS), start, folder / str(start))).entries):
        yield chunk
        start = chunk.stop


def _guarded(items: Iterable[Any]) -> Iterator[Any]:
    count = 0
    try:
        for count, item in enumerate(items, 1):  # noqa: B007
            yield item
    except (PixmillError, MemoryError):
        raise
    except Exception as error:
        raise SourceError(
            f"the iterable raised {type(error).__name__}: {error} after {count:,} items, and cannot go on; "
            "catch the error in it, or pass a dataset that can be indexed"
        ) from error


def _gather(chunks: Iterable[Chunk]) -> list[Chunk]:
    """Collect the chunks, and stop early if no item gives an image."""
    found: list[Chunk] = []
    has_images, failures = False, 0
    for chunk in chunks:
        found.append(chunk)
        has_images, failures = has_images or len(chunk.errors) < len(chunk.entries), failures + len(chunk.errors)
        if not has_images and failures >= _MOST_FAILURES:
            break
    if found and not has_images:
        number, error = min(found[0].errors.items())
        raise SourceError(f"none of {failures:,} items gave an image; item {number:,}: {error}")
    return found


def _keep_only(folder: Path, home: Path | None, *files: Path) -> None:
    """Delete what other data has left in `folder`."""
    for path in {*folder.iterdir()} - {home, *files}:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    if home:
        home.mkdir(exist_ok=True)


def _kept_chunks(dataset: Any, home: Path, recipe: Recipe) -> list[Chunk]:
    """Return in order the chunks that an interrupted run has fetched from the same data, and delete all others."""
    chunks = sorted(filter(None, map(Chunk.recall, home.glob(f"*{FETCHED}"))), key=lambda chunk: chunk.start)
    chunks = [chunk for chunk in chunks if chunk.is_current]

    def gives_the_same(chunk: Chunk) -> bool:
        """Return whether the chunk's first item is unchanged.

        If the dataset augments at random, only the label is checked.
        """
        first, second = (
            write_chunk(fetch_range(dataset, chunk.start, chunk.start + 1, recipe), chunk.start, home / "check")
            for _ in range(2)
        )
        was, now, again = (each.entries["stamp"][0] for each in (chunk, first, second))
        return first.labels[0] == chunk.labels[0] and (now == was or now != again)

    if not all(map(gives_the_same, chunks[:: max(1, -(-len(chunks) // _CHECKED_CHUNKS))])):
        chunks = []
    _keep_only(home, None, *(path for chunk in chunks for path in (chunk.spool, chunk.spool.with_suffix(FETCHED))))
    return chunks


def _check_settings(inputs: Inputs, recipe: Recipe) -> None:
    """Refuse the settings that would do nothing, since the result would not be what they ask for."""
    given: Mapping[str, Any] = inputs.keywords
    unused = {each.name for each in fields(SourceOptions)} - {"image_column", "label_column"}
    names = [name for name in sorted({*unused, "labels", "masks", "keep_column"}) if given.get(name)]
    if names or given.get("task") not in (None, "class") or recipe.cuts_out or not first_kind(recipe).label_serves:
        raise UsageError(
            f"Python data gives each image one class, and takes no `{names[0] if names else 'task'}`; "
            "leave that out, or convert files"
        )
