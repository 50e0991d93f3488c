"""The rows of all of a dataset's splits, numbered as one sequence."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixmill.base.arrays import Hashes, Ints, Mask, Pixels
from pixmill.base.columns import TextColumn, chunks
from pixmill.base.errors import DatasetError
from pixmill.base.hashing import draw
from pixmill.imaging.deep.values import as_floats, eight_bit_view
from pixmill.imaging.geometry import frame
from pixmill.settings.recipe import SPLITS
from pixmill.store.dataset import Dataset
from pixmill.store.digests import digests
from pixmill.store.opening import open_splits
from pixmill.store.split import COPY, PLACEHOLDER, fields_of
from pixmill.targets.fields import Field
from pixmill.targets.protocol import Targets

_SAMPLES_AT_ONCE = 1 << 20


class AllRows:
    """Reads the images, labels and targets of all splits by one row number."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.parts = open_splits(path, trusting=True)
        self.manifest = self.parts[0].manifest
        self.kind, self.deep = self.manifest.kind, self.manifest.recipe.deep
        self.channels = 3 if self.deep else self.manifest.recipe.channels
        """The number of channels that `images` returns."""
        self.is_overlaid = bool(self.manifest.fields) or self.kind.follows_geometry
        """Whether a page shows its rows with their fields drawn on."""
        self.starts = np.cumsum([0, *map(len, self.parts)])
        self.splits = np.repeat(
            np.array([SPLITS.index(part.split) for part in self.parts], np.int8), np.diff(self.starts)
        )
        labels = np.concatenate([part.labels for part in self.parts])
        self.labels = np.where((labels >= 0) & (labels < len(self.manifest.classes)), labels, -1).astype(np.int32)
        """Each row's label, or -1 if it has none or it is out of range."""
        flags = self.detail("flags")
        self.counted: Mask = flags & PLACEHOLDER == 0
        self.original: Mask = flags & (PLACEHOLDER | COPY) == 0
        """Which rows come straight from a source, and so can be excluded from it."""

    def __len__(self) -> int:
        return len(self.labels)

    def detail(self, field: str) -> NDArray[Any]:
        return np.concatenate([part.details[field] for part in self.parts])

    @cached_property
    def keys(self) -> TextColumn:
        return TextColumn.concatenate([part.keys for part in self.parts])

    @cached_property
    def targets(self) -> Targets:
        """Return the targets of all rows, without any that damage has put out of range."""
        parts = [part.stored_targets() for part in self.parts]
        return parts[0].concatenate(parts).sound(len(self.manifest.classes))

    @cached_property
    def target_counts(self) -> Ints:
        return self.targets.shown_classes(self.labels).counts

    @cached_property
    def class_hashes(self) -> Hashes:
        """Return a hash of each row's class counts. It is 0 for a row that shows no class."""
        shown, sums = self.targets.shown_classes(self.labels), np.zeros(len(self), np.uint64)
        np.add.at(sums, shown.owners, draw(shown.values, "class"))
        return sums

    def memberships(self) -> tuple[Ints, Ints]:
        """Return a row and a class for each target, as two arrays.

        A row with no target appears once, with the class -1.
        """
        shown = self.targets.shown_classes(self.labels)
        bare = np.flatnonzero(self.counted & (shown.counts == 0))
        return np.concatenate([shown.owners, bare]), np.concatenate([shown.values, np.full(len(bare), -1)])

    def class_name(self, label: int) -> str:
        return self.manifest.classes[label] if label >= 0 else ""

    def pieces(self, count: int) -> Iterator[slice]:
        """Cut `count` rows into slices whose floats fit a processor's cache."""
        return chunks(count, max(1, _SAMPLES_AT_ONCE // max(math.prod(self.manifest.shape), 3072)))

    @cached_property
    def sizes(self) -> Ints:
        return np.concatenate([part.sizes for part in self.parts])

    def images(self, rows: Ints) -> Pixels:
        """Return 8-bit images: the stored ones, or a view of deep ones."""
        images = self.stored(rows)
        if not self.deep:
            return images
        views = [eight_bit_view(image) for image in as_floats(images, self.deep)] if len(rows) else []
        return np.array(views, np.uint8).reshape(len(rows), self.channels, *images.shape[2:])

    def stored(self, rows: Ints) -> Pixels:
        """Return the images in their stored dtype. Those of a pack are stretched to the nominal size."""
        images = np.empty((len(rows), *self.manifest.shape), self.manifest.recipe.dtype)
        for part, start, own in self._by_split(rows):
            images[own] = _whole(part, rows[own] - start) if part.is_packed else part.images[rows[own] - start]
        return images

    @cached_property
    def fields(self) -> dict[str, Field]:
        return fields_of(self.manifest, self.labels, self.targets)

    def pixels(self, name: str, row: int) -> NDArray[Any] | None:
        """Return a row's raster in one field. None if the field has none, or damage keeps it from being read."""
        for part, start, _ in self._by_split(np.array([row])) if self.fields[name].raster else ():
            with suppress(DatasetError):
                return part.near(np.array([row - start])).fields[name].pixels(row - start)
        return None

    def digests(self, rows: Ints, images: Pixels) -> Hashes:
        """Return the digests of what is stored for `rows`, which must ascend. `images` are their decoded images."""
        if self.manifest.row_shape:
            return digests(self.stored(rows).view(np.uint8) if self.deep else images)
        return digests(part.encoded(row - start) for part, start, own in self._by_split(rows) for row in rows[own])

    def contents(self, rows: Ints, images: Pixels) -> Iterator[tuple[Ints | slice, Pixels]]:
        """Yield the `images` of `rows` without letterbox padding, as positions and pixels for each distinct shape."""
        if self.manifest.recipe.fit != "letterbox":
            yield slice(None), images
            return
        rects = np.empty((len(rows), 4), np.int64)
        for part, start, own in self._by_split(rows):
            sizes = part.details[rows[own] - start][["width", "height"]].tolist()
            rects[own] = [
                frame((width or 1, height or 1), self.manifest.size, "letterbox").rect for width, height in sizes
            ]
        for left, top, width, height in np.unique(rects, axis=0):
            alike = np.flatnonzero((rects == (left, top, width, height)).all(axis=1))
            yield alike, images[alike, :, top : top + height, left : left + width]

    def _by_split(self, rows: Ints) -> Iterator[tuple[Dataset, int, Ints]]:
        for part, start in zip(self.parts, self.starts.tolist(), strict=False):
            if (own := (rows >= start) & (rows < start + len(part))).any():
                yield part, start, own


def _whole(part: Dataset, rows: Ints) -> Pixels:
    """Decode whole images from a pack. A damaged one comes out grey, and the digest check reports it."""
    images = np.full((len(rows), *part.manifest.shape), 128, part.manifest.recipe.dtype)
    for image, row in zip(images, rows.tolist(), strict=True):
        with suppress(DatasetError):
            image[...] = part.crop(row, (0, 0, *part.sizes[row]), part.manifest.size)
    return images
