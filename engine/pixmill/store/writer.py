"""The one writer of datasets. A conversion, an append, an edit and `augment` differ only in where rows come from."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from threading import Event
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixmill.base.arrays import Bytes, Ints, Mask, Pixels, Records
from pixmill.base.columns import TextColumn
from pixmill.settings.recipe import SPLITS, Size
from pixmill.store.batches import CifarCopy, Sink
from pixmill.store.files import FileSet, HashedFile, wait_for_all
from pixmill.store.manifest import FieldInfo, Manifest, Moments, SplitInfo, count_classes
from pixmill.store.metadata import Reports, describe
from pixmill.store.rows.extents import Extents
from pixmill.store.rows.protocol import Layer
from pixmill.store.split import column_arrays, fields_of, write_arrays
from pixmill.store.streaming import RowSource, stream_rows
from pixmill.store.unchanged_splits import Unmoved
from pixmill.targets.fields import Field, columns_of, further_of
from pixmill.targets.protocol import Targets

_WINDOWS_PENDING = 3
"""The windows that may be on their way to the disk and the hashes at once."""
_RELEASE_SHARE, _LEAST_RELEASE = 0.03, 8 << 20


@dataclass(frozen=True)
class Layout:
    """The order and the split of every row.

    Each array has an item for each candidate, as the row source numbers them.
    """

    order: Ints
    """All candidates, in the order of their rows."""
    splits: Ints
    """Negative for a candidate that gets no row."""
    labels: Ints
    placeholders: Mask
    keys: TextColumn

    def members(self) -> dict[str, Ints]:
        """Return the candidates of each split that has any, in the order of their rows."""
        splits = self.splits[self.order]
        return {name: own for split, name in enumerate(SPLITS) if len(own := self.order[splits == split])}


@dataclass(frozen=True)
class Contents(Layout):
    """Everything that a new dataset will hold, except its pixels."""

    targets: Targets
    details: Callable[[Ints], Records]
    moments: Callable[[], Moments]
    """This and `details` are called once all rows have been read."""
    reports: Reports = field(default_factory=Reports)


@dataclass(frozen=True)
class SplitView:
    """A split that is about to be written, as a preview needs it."""

    labels: Ints
    targets: Targets
    thumbnail: Callable[[int, int], tuple[Pixels, Size]]
    """Takes a row's number and a side, and answers as `Storage.thumbnail` does."""
    fields: Mapping[str, Field]
    pixels: Callable[[str, int], NDArray[Any] | None]
    """Takes a field's name and a row's number, and gives the row's raster if the field has one."""


Draw = Callable[[Manifest, Mapping[str, SplitView]], bytes]


def write_dataset(
    folder: Path,
    template: Manifest,
    contents: Contents,
    sources: Sequence[RowSource],
    *,
    cifar: bool,
    draw: Draw,
    advanced: Callable[[int], None],
    grows: Path | None = None,
    unmoved: Unmoved | None = None,
    begun: Mapping[str, int] | None = None,
) -> Manifest:
    """Write a whole dataset into `folder`, and return `template` completed with counts, statistics and checksums.

    `sources` has one for each of the template's layers. `advanced` is given the count of rows so far. `grows` names
    the dataset of `template`, if each split begins with all that one's rows: they then stay where they are, and the
    files are lengthened there. Of the splits that are `unmoved`, only what differs is written. `begun` has the bytes
    that an interrupted run left in files of rows in `folder`.
    """
    members, ended = contents.members(), Event()
    views = {name: _view(template, contents, sources, rows, ended) for name, rows in members.items()}
    manifest = _counted(template, contents, members, views)
    carried = {name: members.pop(name) for name in views if unmoved and name in unmoved.splits}
    layout = contents
    if carried:
        is_written = np.isin(contents.splits, [*map(SPLITS.index, members)])
        layout = replace(contents, splits=np.where(is_written, contents.splits, -1))
    with (
        FileSet(folder, True, template.files if unmoved else None) as files,
        ThreadPoolExecutor(1) as aside,
        ExitStack() as stack,
    ):
        stack.callback(ended.set)
        preview = aside.submit(draw, manifest, views)
        batches = CifarCopy(files, manifest.classes, manifest.shape, contents.splits)
        for name, view in views.items():
            if unmoved and name in carried:
                unmoved.carry(files, name, view.labels, view.targets)
                if cifar:
                    plan = batches.plan(name, contents.placeholders[carried[name]])
                    unmoved.carry_batches(files, name, view.labels, *plan)
                continue
            keys = contents.keys[members[name]]
            write_arrays(files, name, column_arrays(view.labels, keys, view.targets))
        layers = zip((template.storage, *template.storage.companions), sources, strict=True) if members else ()
        for number, (layer, source) in enumerate(layers):
            if source.written is not None:
                files.adopt(source.written)
                continue
            starts = {path: (folder / path, size) for path, size in (begun or {}).items()}
            if grows:
                starts |= {path: (grows / path, checksum.size) for path, checksum in template.files.items()}
            copy, told = (None, lambda _: None) if number else (batches if cifar else None, advanced)
            # Rows are released in the preview's thread, so not before it has read its samples.
            write_layer(files, layer, source, layout, copy, told, starts, aside)
        for name, rows in members.items():
            write_arrays(files, name, {"details": contents.details(rows)})
        moments = template.moments if template.like else contents.moments()
        return describe(files, replace(manifest, moments=moments), contents.reports, preview.result)


def write_layer(
    files: FileSet,
    layer: Layer,
    source: RowSource,
    layout: Layout,
    batches: CifarCopy | None,
    advanced: Callable[[int], None],
    starts: Mapping[str, tuple[Path, int]] | None = None,
    releasing: ThreadPoolExecutor | None = None,
) -> None:
    """Write one layer's file for each split, and with `batches` the CIFAR copy of its rows.

    `starts` gives, by their names, the files that exist already and the bytes that each keeps. `releasing` is the
    thread on which `source.release` is called.
    """
    row_files, sinks = {}, dict[int, list[Sink]]()
    for name, rows in layout.members().items():
        write_arrays(files, name, layer.index(source.lengths[rows]))
        path = f"{name}/{layer.file_name}"
        row_files[path] = file = files.extend(path, *(starts or {}).get(path, (files.root / path, 0)))
        file.write(layer.header(len(rows)))
        sinks[SPLITS.index(name)] = [file.write]
        if batches:
            copy = batches.sink(name, layout.labels[rows], layout.keys[rows], layout.placeholders[rows])
            sinks[SPLITS.index(name)].append(copy)
    order = layout.order[layout.splits[layout.order] >= 0]
    room = int(source.lengths[order].sum()) * (3 if batches else 1)
    # Left to the garbage collector, the stream could wait for its threads from inside another thread's start.
    with (
        ThreadPoolExecutor(1) as spare,
        closing(stream_rows(source, order, layout.splits, _WINDOWS_PENDING)) as windows,
    ):
        _write_rows(files, windows, sinks, _Releaser(source, releasing or spare, [*row_files.values()], room), advanced)
    for path in row_files:
        files.finish(path)


def written_rows(files: FileSet, layer: Layer, lengths: Ints, layout: Layout) -> RowSource:
    """Return a source that reads back what `write_layer` gave to `files`, and that `write_dataset` need not write."""
    offsets = np.zeros(len(lengths), np.int64)
    for rows in layout.members().values():
        offsets[rows] = len(layer.header(0)) + np.cumsum(lengths[rows]) - lengths[rows]
    paths = [str(files.root / name / layer.file_name) for name in SPLITS]
    return RowSource(lengths, Extents(paths, layout.splits, offsets, lengths).read, written=files.checksums)


def _view(template: Manifest, contents: Contents, sources: Sequence[RowSource], rows: Ints, ended: Event) -> SplitView:
    def fetch(source: RowSource, number: int) -> Bytes:
        if ended.is_set():  # An error or Ctrl-C should not wait for a preview that nobody will see.
            raise CancelledError
        return source.fetch(rows[number : number + 1])[0]

    def thumbnail(number: int, side: int) -> tuple[Pixels, Size]:
        return template.storage.thumbnail(fetch(sources[0], number), side)

    def pixels(name: str, number: int) -> NDArray[Any] | None:
        for layer, source in zip(reversed(template.storage.fields), reversed(sources), strict=False):
            if layer.field == name:
                return layer.raster.decode(fetch(source, number))
        return None

    targets = contents.targets.take(rows).cleared(contents.placeholders[rows])
    labels = contents.labels[rows]
    return SplitView(labels, targets, thumbnail, fields_of(template, labels, targets), pixels)


def _counted(template: Manifest, contents: Contents, members: dict[str, Ints], views: dict[str, SplitView]) -> Manifest:
    infos, tallies = {}, {}
    for name, view in views.items():
        counts, placeholders = count_classes(view.labels, template.classes), contents.placeholders[members[name]]
        infos[name] = SplitInfo(len(view.labels), counts, int(placeholders.sum()))
        if not template.kind.is_the_label:
            tallies[name] = count_classes(view.targets.shown_classes(view.labels).values, template.classes)
    tallied: dict[str, Any] = {template.kind.tally.key: tallies or None}
    types = {name: column.type for view in views.values() for name, column in columns_of(view.targets).items()}
    fields = dict[str, FieldInfo]()
    for split, view in views.items():
        for name, own in further_of(view.targets).items():
            counts = count_classes(own.shown_classes().values, own.classes)
            fields.setdefault(name, FieldInfo(own.classes, {})).counts[split] = counts
    return replace(template, splits=infos, columns=types or None, fields=fields, **tallied)


def _write_rows(
    files: FileSet,
    windows: Iterator[tuple[Ints, dict[int, Bytes]]],
    sinks: dict[int, list[Sink]],
    releaser: _Releaser,
    advanced: Callable[[int], None],
) -> None:
    writing: deque[tuple[Ints, list[Future[None]]]] = deque()
    done = 0

    def wait_for_oldest() -> None:
        nonlocal done
        rows, work = writing.popleft()
        wait_for_all(work)
        releaser.add(rows)
        advanced(done := done + len(rows))

    for rows, by_split in windows:
        for split, data in by_split.items():
            for sink in sinks[split]:
                sink(data)
        writing.append((rows, files.take_pending()))
        if len(writing) == _WINDOWS_PENDING:
            wait_for_oldest()
    while writing:
        wait_for_oldest()
    releaser.wait()


def least_released(row_bytes: int, output_bytes: int) -> int:
    """Return how many of a source's `row_bytes` are sure to be released by the time that all are written."""
    return max(0, row_bytes - 2 * max(_LEAST_RELEASE, int(2 * _RELEASE_SHARE * output_bytes)))


class _Releaser:
    """Tells the source which rows are safely on disk, whenever they add up to a small share of `room`."""

    def __init__(self, source: RowSource, thread: ThreadPoolExecutor, files: Iterable[HashedFile], room: int) -> None:
        self._source, self._thread, self._files = source, thread, files
        self._step = max(_LEAST_RELEASE, _RELEASE_SHARE * room)
        self._rows: list[Ints] = []
        self._bytes = 0
        self._work: list[Future[None]] = []

    def add(self, rows: Ints) -> None:
        self._rows.append(rows)
        self._bytes += int(self._source.lengths[rows].sum())
        if self._source.release and self._bytes >= self._step:
            self.wait()
            self._work = [self._thread.submit(self._release, self._source.release, np.concatenate(self._rows))]
            self._rows, self._bytes = [], 0

    def _release(self, release: Callable[[Ints], None], rows: Ints) -> None:
        for file in self._files:
            file.sync()
        release(rows)

    def wait(self) -> None:
        wait_for_all(self._work)
