"""The result of a scan: each image's key, label, split and location, in read-only columns."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, cast

import numpy as np

from pixmill.base.arrays import Hashes, Index, Ints, Mask
from pixmill.base.columns import TextColumn, run_starts
from pixmill.base.hashing import draw
from pixmill.settings.recipe import Recipe
from pixmill.sources import frozen
from pixmill.sources.locations import COLUMNS as _WHERE
from pixmill.sources.locations import Container, Content, Locations, Streamable
from pixmill.targets.classes import LabelOnly
from pixmill.targets.fields import Field, first_of, further_of, with_further
from pixmill.targets.protocol import Stated
from pixmill.targets.rasters import StatedPixels

__all__ = ["ClassOrder", "Content", "Listing"]

ClassOrder = Literal["name", "own", "number"]
"""What fixes class ids: the names' natural order, the source's own list, or integer labels that are their own ids."""

_COLUMNS = {
    "sizes": np.int64,
    "stamps": np.int64,
    "labels": np.int32,
    "splits": np.int8,
    "source_ids": np.uint32,
    "groups": np.uint64,
    "ranks": np.int64,
    "contents": np.uint64,
}
_RECORDED = "sizes", "stamps", "ranks"


@dataclass(frozen=True, eq=False)
class Listing:
    """The images of some sources, in the order that reads fastest. No byte of a dataset depends on that order.

    Columns are cast to their dtypes and are read-only. A scalar array is repeated in every row.
    """

    keys: TextColumn
    locations: Locations
    sizes: Ints = field(default_factory=lambda: np.array(0))
    """The size of each encoded image in bytes."""
    stamps: Ints = field(default_factory=lambda: np.array(0))
    """A modification time or checksum, which changes when the content may have."""
    labels: Ints = field(default_factory=lambda: np.array(-1))
    """Indexes into `classes`, or -1."""
    splits: Ints = field(default_factory=lambda: np.array(-1))
    """The source's own split, or -1."""
    source_ids: Ints = field(default_factory=lambda: np.array(0))
    """Indexes into `sources`."""
    groups: Hashes = field(default_factory=lambda: np.array(0))
    """The hash of a named group, or 0."""
    ranks: Ints = field(default_factory=lambda: np.array(-1))
    """The place in the source's own order, such as a table's rows, or -1."""
    classes: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    class_order: ClassOrder = "name"
    targets: Stated = field(default_factory=LabelOnly)
    """Each entry's annotations besides its label, such as boxes."""
    contents: Hashes = field(default_factory=lambda: np.array(0))
    """Where an entry is a dataset's row, the digest of the file that it was made from. Else 0."""
    field_name: str | None = None
    """What a description calls the first field."""

    def __post_init__(self) -> None:
        for name, dtype in _COLUMNS.items():
            object.__setattr__(self, name, frozen.freeze(getattr(self, name), dtype, len(self)))

    @staticmethod
    def of(container: Container, names: TextColumn, offsets: Ints | None = None, **columns: Any) -> Listing:
        """Make a listing of one container's entries, with their names as keys. `columns` are any other fields."""
        where = Locations((container,), names, offsets=np.array(0) if offsets is None else offsets)
        return Listing(names, where, **columns)

    @staticmethod
    def concatenate(parts: Sequence[Listing]) -> Listing:
        """Join listings without renumbering labels or source ids. The first part gives the classes and sources."""
        if len(parts) == 1:
            return parts[0]
        keys = TextColumn.concatenate([part.keys for part in parts])
        are_keys = all(part.names is part.keys for part in parts)
        names = keys if are_keys else TextColumn.concatenate([part.names for part in parts])
        numbers: dict[Container, int] = {}
        places = []
        for part in parts:
            table = np.array([numbers.setdefault(box, len(numbers)) for box in part.locations.containers], np.int32)
            places.append(replace(part.locations, container_ids=frozen.compact(table[part.locations.container_ids])))
        where = Locations(tuple(numbers), names, **_joined(places, _WHERE))
        targets = parts[0].targets.concatenate([part.targets for part in parts])
        return replace(parts[0], keys=keys, locations=where, targets=targets, **_joined(parts, _COLUMNS))

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def names(self) -> TextColumn:
        return self.locations.names

    def key_hashes(self) -> Hashes:
        """Return a hash of each entry's key and source, which tells apart equal keys of different sources."""
        return self.keys.hashes() ^ self.source_ids.astype(np.uint64)

    def name_hashes(self) -> Hashes:
        """Return a hash of each entry's source and its name there, whatever key it was given."""
        return self.names.hashes() ^ self.source_ids.astype(np.uint64)

    def source_splits(self) -> Ints:
        """Return a number for each entry's source and split: four times the source, plus the split, plus one."""
        return self.source_ids.astype(np.int64) * 4 + self.splits + 1

    def further_fields(self) -> dict[str, Listing]:
        """Return a listing for each field after the first, with only that field's targets."""
        return {
            name: replace(
                self, targets=own.targets, labels=own.labels, classes=own.classes, class_order=own.class_order
            )
            for name, own in further_of(self.targets).items()
        }

    def with_fields(self, further: Mapping[str, Listing]) -> Listing:
        """Return the listing with the targets of other listings of the same entries as its further fields."""
        fields = {
            name: Field(Recipe(task=own.targets.kind.task), own.targets, own.labels, own.classes, own.class_order)
            for name, own in further.items()
        }
        return replace(self, targets=with_further(self.targets, fields)) if fields else self

    @property
    def pixel_fields(self) -> dict[str, StatedPixels]:
        """The fields that are decoded, and so travel to the workers and count as content. The first has no name."""
        every = {"": first_of(self.targets), **{name: own.targets for name, own in further_of(self.targets).items()}}
        return {name: cast(StatedPixels, stated) for name, stated in every.items() if stated.kind.raster}

    def _salted(self, hashes: Callable[[StatedPixels], Hashes]) -> Hashes:
        salts = np.broadcast_to(np.uint64(0), len(self))
        for name, stated in self.pixel_fields.items():
            salts = salts ^ (draw(hashes(stated), name) if name else hashes(stated))
        return salts

    @property
    def salts(self) -> Hashes:
        """The hash that each entry's masks and paired images add to the digest of its content."""
        return self._salted(lambda stated: stated.digests)

    def versions(self) -> Ints:
        """Return the stamps, changed so that they also depend on each entry's masks and paired images."""
        if not self.pixel_fields:
            return self.stamps
        return self.stamps ^ self._salted(lambda own: own.versions()).view(np.int64)

    @property
    def total_sizes(self) -> Ints:
        """The encoded bytes of each entry together with the files of its fields."""
        return sum((stated.files.sizes for stated in self.pixel_fields.values()), self.sizes)

    def located(self, **changes: Any) -> Listing:
        """Return a copy with other values in some fields of `locations`."""
        return replace(self, locations=replace(self.locations, **changes))

    def below(self, prefix: bytes) -> Listing:
        """Return a copy with `prefix` before each name, and the names as keys."""
        names = TextColumn.of_bytes(prefix + name for name in self.names.iter_raw())
        return replace(self, keys=names).located(names=names)

    def take(self, index: Index) -> Listing:
        keys = self.keys[index]

        def taken(holder: object, names: dict[str, Any]) -> dict[str, Any]:
            return {name: frozen.take(getattr(holder, name), index, len(keys)) for name in names}

        names = keys if self.names is self.keys else self.names[index]
        where = Locations(self.locations.containers, names, **taken(self.locations, _WHERE))
        return replace(self, keys=keys, locations=where, targets=self.targets.take(index), **taken(self, _COLUMNS))

    def parcel(self, index: Index) -> Listing:
        """Return some entries with only what a worker needs to read them."""
        part = Listing(self.keys, self.locations, self.sizes, self.stamps).take(index)
        if parcels := {name: stated.parcel(index) for name, stated in self.pixel_fields.items()}:
            first, fields = parcels.pop("", part.targets), further_of(self.targets)
            further = {name: Field(fields[name].recipe, own, part.labels, ()) for name, own in parcels.items()}
            part = replace(part, targets=with_further(first, further))
        used, numbers = np.unique(part.locations.container_ids, return_inverse=True)
        return part.located(containers=tuple(self.locations.containers[n] for n in used), container_ids=numbers)

    def runs(self) -> Iterator[tuple[Container, slice]]:
        """Yield each run of consecutive entries that are in one container."""
        numbers = self.locations.container_ids
        for start, stop in pairwise([*run_starts(numbers).tolist(), len(self)]):
            yield self.locations.containers[numbers[start]], slice(start, stop)

    def spans(self) -> Iterator[tuple[int, int]]:
        """Yield each entry's offset in its container, and its size."""
        return zip(self.locations.offsets.tolist(), self.sizes.tolist(), strict=True)

    def read(self) -> Iterator[Content]:
        for container, run in self.runs():
            yield from container.read(self if run.stop - run.start == len(self) else self.take(run))

    def in_reading_order(self, rows: Ints) -> Ints:
        """Return the distinct `rows` in the order that reads fastest: an archive is read forwards."""
        rows = np.unique(rows)
        return rows[np.lexsort((self.locations.offsets[rows], self.locations.container_ids[rows]))]

    def is_streamed(self, index: Index = slice(None)) -> Mask:
        """Return a mask of the entries that can only be read sequentially, as in a compressed tar."""
        used, numbers = np.unique(self.locations.container_ids[index], return_inverse=True)
        containers = (self.locations.containers[number] for number in used)
        return np.array([isinstance(box, Streamable) and box.is_streamed for box in containers], bool)[numbers]

    def origins(self) -> Hashes:
        """Return a hash of each entry's container path, which tells apart two folders of one name."""
        hashes = TextColumn.of(map(ascii, self.locations.containers)).hashes()
        return np.broadcast_to(hashes, len(self)) if len(hashes) == 1 else hashes[self.locations.container_ids]

    def with_classes(self, classes: Sequence[str]) -> Listing:
        """Return a copy whose labels index `classes`, with -2 for a class that is not among them."""
        classes = tuple(classes)
        if self.classes == classes[: len(self.classes)]:
            return replace(self, classes=classes)
        ids = {name: number for number, name in enumerate(classes)}
        table = np.array([*(ids.get(name, -2) for name in self.classes), -1], np.int32)
        return replace(self, classes=classes, labels=table[self.labels], targets=self.targets.renumbered(table))

    def mapped(self, folder: Path) -> Listing:
        """Write the columns to .npy files in `folder` and return them memory-mapped, using no private memory.

        The files that `recorded` reads are synced.
        """

        def saved(holder: object, names: dict[str, Any]) -> dict[str, Any]:
            return {name: frozen.save(folder, name, getattr(holder, name), name in _RECORDED) for name in names}

        if self.pixel_fields:
            frozen.save(folder, "versions", self.versions())
        keys = frozen.save_texts(folder, "keys", self.keys)
        names = keys if self.names is self.keys else frozen.save_texts(folder, "names", self.names)
        where = Locations(self.locations.containers, names, **saved(self.locations, _WHERE))
        return replace(self, keys=keys, locations=where, **saved(self, _COLUMNS))

    @staticmethod
    def recorded(folder: Path) -> Listing:
        """Load the keys, sizes, versions and ranks that `mapped` wrote.

        The result has no containers, so it cannot be read.
        """
        keys = frozen.load_texts(folder, "keys")
        names = "sizes", "versions" if (folder / "versions.npy").exists() else "stamps", "ranks"
        sizes, stamps, ranks = (frozen.load(folder, name, len(keys)) for name in names)
        return Listing(keys, Locations((), keys), sizes, stamps, ranks=ranks)


def _joined(holders: Sequence[object], names: dict[str, Any]) -> dict[str, Any]:
    return {name: frozen.concatenate([getattr(holder, name) for holder in holders]) for name in names}
