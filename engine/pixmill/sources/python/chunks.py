"""Fetches runs of items into files on disk, from which they are then decoded like any other source."""

import errno
import json
import os
import struct
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from pixmill.base.arrays import Pixels, Records
from pixmill.base.columns import TextColumn
from pixmill.base.errors import SourceError
from pixmill.base.faults import Fault, Rejected
from pixmill.settings.recipe import Recipe
from pixmill.sources.fs import access
from pixmill.sources.fs.protocol import FileKind
from pixmill.sources.listing import Listing
from pixmill.sources.locations import Content
from pixmill.sources.python.items import NoImage, UnclearItem, content_of, label_text, unpack
from pixmill.sources.python.pickling import PickledDataset
from pixmill.store.transaction import FETCHED
from pixmill.system.files import is_for_writing

SPOOLED, FILE, REFETCHED, RAISED, NO_IMAGE, NO_FILE = range(6)
"""Where an item's image is, or why it has none."""
FAULTS = {RAISED: (Fault.RAISED, 0), NO_IMAGE: (Fault.NOT_AN_IMAGE, 0), NO_FILE: (Fault.UNREADABLE, errno.ENOENT)}
"""The fault and the note of an item that has no image."""
ENTRY = np.dtype([("place", "u1"), ("offset", "<i8"), ("size", "<i8"), ("stamp", "<i8")])
_SHAPE = struct.Struct("<3I")
"""Precedes each image in a spool: its channels, height and width, or zeros if it is encoded."""


class Fetched(NamedTuple):
    content: bytes | Pixels | Path | Exception
    label: str = ""
    name: str = ""


@dataclass(frozen=True)
class Chunk:
    """The result of fetching a run of items. The stamp of an image that is no file is a hash of its content."""

    start: int
    spool: Path
    entries: Records
    labels: TextColumn
    names: TextColumn
    """Each image's path, or the name that its dataset gives it, or else nothing."""
    errors: dict[int, str]
    """The error messages, by the item's number."""
    seconds: float
    """The median time of an item."""
    opened: dict[str, tuple[int, int]] = field(default_factory=dict)
    """The size and time of each file that the dataset has read for these items."""

    def record(self) -> None:
        """Write what `recall` needs. Nothing is synced, since `is_current` finds what a power cut has damaged."""
        facts = self.start, self.entries.tolist(), [*self.labels], [*self.names], self.opened
        self.spool.with_suffix(FETCHED).write_text(json.dumps(facts), "ascii")

    @staticmethod
    def recall(path: Path) -> "Chunk | None":
        """Return the chunk that `path` records, unless the record is torn."""
        try:
            start, rows, labels, names, opened = json.loads(path.read_bytes())
        except ValueError:
            return None
        entries, texts = np.array([*map(tuple, rows)], ENTRY), (TextColumn.of(labels), TextColumn.of(names))
        versions = {name: (size, stamp) for name, (size, stamp) in opened.items()}
        return Chunk(start, path.with_suffix(""), entries, *texts, {}, 0.0, versions)

    @property
    def stop(self) -> int:
        return self.start + len(self.entries)

    @property
    def is_current(self) -> bool:
        """Whether the spool is whole, and the files that the items came from are unchanged."""
        files = np.flatnonzero(self.entries["place"] == FILE)
        stated = zip(self.names[files], self.entries[["size", "stamp"]][files].tolist(), strict=True)
        versions = chain(self.opened.items(), stated)
        if not (self.spool.exists() and all(_version(path) == was for path, was in versions)):
            return False
        with self.spool.open("rb") as file:
            spooled = self.entries[self.entries["place"] == SPOOLED].tolist()
            return all(_stamp(file.read(_SHAPE.size), file.read(size)) == stamp for _, _, size, stamp in spooled)


def _version(path: str) -> tuple[int, int] | None:
    try:
        status = access.stat(path)
    except (OSError, ValueError):
        return None
    return (status.size, status.stamp) if status.kind is FileKind.FILE else None


def fetch(get: Callable[[], Any], number: int, recipe: Recipe) -> Fetched:
    """Return what the item that `get` gives holds, or the error that it raises."""
    label = ""
    try:
        image, stated = unpack(get(), recipe.source)
        label = label_text(stated)
        name = os.path.basename(image.get("path") or "") if isinstance(image, Mapping) else ""
        return Fetched(content_of(image, recipe), label, name)
    except UnclearItem as error:
        raise SourceError(f"item {number:,}: {error}") from None
    except MemoryError:
        raise
    except Exception as error:
        return Fetched(error, label)


def fetch_range(dataset: Any, start: int, stop: int, recipe: Recipe) -> Iterator[Fetched]:
    return (fetch(partial(dataset.__getitem__, index), index, recipe) for index in range(start, stop))


def write_chunk(items: Iterable[Fetched], start: int, spool: Path, keeps: bool = True) -> Chunk:
    """Write the images to `spool`. Without `keeps`, only record them, to be fetched again when they are decoded."""
    entries, labels, names, errors, times = [], [], [], {}, [time.perf_counter()]
    with spool.open("wb") as file:
        for number, (content, label, name) in enumerate(items, start):
            if isinstance(content, Exception):
                is_odd = isinstance(content, NoImage)
                entries.append((NO_IMAGE if is_odd else RAISED, 0, 0, 0))
                errors[number] = str(content) if is_odd else f"{type(content).__name__}: {content}"[:300]
            elif isinstance(content, Path):
                version = _version(name := os.fsdecode(access.absolute(content)))
                entries.append((FILE, 0, *version) if version else (NO_FILE, 0, 0, 0))
                errors |= {} if version else {number: f"there is no file {str(content)[:200]!r}"}
            else:
                entries.append(_write_image(content, number, file if keeps else None))
            labels.append(label)
            names.append(name)
            times.append(time.perf_counter())
    seconds = float(np.median(np.diff(times))) if entries else 0.0
    return Chunk(start, spool, np.array(entries, ENTRY), TextColumn.of(labels), TextColumn.of(names), errors, seconds)


def _stamp(header: bytes, data: bytes | memoryview) -> int:
    return xxh3_64_intdigest(data, xxh3_64_intdigest(header)) >> 8


def _write_image(content: bytes | Pixels, number: int, file: BinaryIO | None) -> tuple[int, int, int, int]:
    shape, data = ((0, 0, 0), memoryview(content)) if isinstance(content, bytes) else (content.shape, content.data)
    header = _SHAPE.pack(*shape)
    stamp = _stamp(header, data)
    if file is None:
        return REFETCHED, number, data.nbytes, stamp
    offset = file.tell()
    file.writelines([header, data])
    return SPOOLED, offset, data.nbytes, stamp


def fetch_in_worker(
    pickled: PickledDataset, start: int, stop: int, recipe: Recipe, spool: Path, keeps: bool
) -> Chunk | str:
    """Return the chunk of these items, or the reason that the dataset cannot be loaded in another process."""
    try:
        dataset = pickled.load()
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    (opened := _opened_files()).clear()
    chunk = write_chunk(fetch_range(dataset, start, stop, recipe), start, spool, keeps)
    chunk.opened.update({path: version for path in [*opened] if (version := _version(path)) and version[0]})
    if not chunk.errors:  # A later run tries those items again.
        chunk.record()
    return chunk


@cache
def _opened_files() -> set[str]:
    """Return a set to which each file that Python opens for reading is added, for as long as the process lives."""
    opened = set[str]()

    def listen(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(arguments[0], int) and not is_for_writing(arguments[2]):
            opened.add(os.fsdecode(arguments[0]))

    sys.addaudithook(listen)
    return opened


@dataclass(frozen=True)
class Spool:
    """A container for the images of one chunk. An entry's offset counts bytes."""

    path: Path = field(repr=False)  # The stamps say all about the content, wherever it waits.

    def read(self, files: Listing) -> Iterator[Content]:
        with self.path.open("rb") as file:
            for offset, size in files.spans():
                file.seek(offset)
                shape, data = _SHAPE.unpack(file.read(_SHAPE.size)), file.read(size)
                yield np.frombuffer(data, np.uint8).reshape(shape) if shape[0] else data


@dataclass(frozen=True)
class Refetched:
    """A container for items that did not fit on the disk, and are fetched again.

    An entry's offset is its index, and its name the label that it had.
    """

    pickled: PickledDataset = field(repr=False)
    recipe: Recipe = field(repr=False)

    def read(self, files: Listing) -> Iterator[Content]:
        dataset = self.pickled.load()
        for index, was in zip(files.locations.offsets.tolist(), files.names, strict=True):
            content, label, _ = next(fetch_range(dataset, index, index + 1, self.recipe))
            if isinstance(content, Exception):
                yield Rejected(Fault.RAISED)
            elif label != was or isinstance(content, Path):
                raise SourceError(
                    f"item {index:,} had the label {was!r} and now has {label!r}; make the dataset give the same "
                    "item for an index each time, or pass an iterator over it"
                )
            else:
                yield content
