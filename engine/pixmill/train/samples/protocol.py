"""The `Samples` protocol: the interface between a loader and its data.

`Samples` holds what is known of every row without reading a pixel. Its `fetch` gives a `Fetched` for some rows, and
that gives their sizes and then their crops. Sizes come after the fetch because those of loose files are in their bytes.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pixmill.base.arrays import Floats, Ints, Mask, Pixels, Take, read_only
from pixmill.base.columns import TextColumn
from pixmill.base.deep import Deep
from pixmill.base.errors import UsageError
from pixmill.settings.recipe import Recipe, Size
from pixmill.store.dataset import NoArrayError
from pixmill.store.levels import Normalize, denormalize_images
from pixmill.store.manifest import Moments
from pixmill.store.rows.fields import FieldRows
from pixmill.store.selection import parse_index
from pixmill.targets.classes import LabelOnly
from pixmill.targets.fields import Field
from pixmill.targets.protocol import Kind
from pixmill.train.batch_request import Spread

if TYPE_CHECKING:
    from PIL.Image import Image

CropViews = Sequence[tuple[Floats, Pixels]]
"""For each view, the (n, 4) left, top, right and bottom of the crops, and the C-contiguous (n, C, H, W) to fill."""
Release = Callable[[], None]
_OF_CLASSES = Recipe()


def in_turn(work: Callable[[slice], None], parts: Iterable[slice]) -> None:
    """Do each part on the calling thread. This is the `Spread` of a caller that has no threads."""
    for part in parts:
        work(part)


class Fetched(ABC):
    """Some rows that are ready to be read. A position counts among these rows. Threads may share it."""

    @property
    @abstractmethod
    def sizes(self) -> Ints:
        """Int64 (n, 2): the width and height of each image."""

    @abstractmethod
    def crop(self, positions: Ints, views: CropViews, isolate: bool, filter: str = "bilinear") -> None:
        """Fill sample `i` of each view from the image at `positions[i]`, as `imaging/cropping.py` describes."""

    @abstractmethod
    def image(self, position: int) -> Pixels:
        """Return a whole image as (C, H, W). Unless it owns its data, it must not be written to."""

    def pil_image(self, position: int) -> Image:
        """Return a whole image as a new PIL image, in mode L or RGB."""
        from pixmill.imaging.resizer import to_image

        return to_image(self.image(position))

    def array(self) -> tuple[Pixels, Ints]:
        """Return an (N, C, H, W) array that holds the images, and each one's index in it. They must have one size."""
        positions = np.arange(len(self.sizes))
        return np.stack([self.image(position) for position in positions.tolist()]), positions

    def layer(self, name: str) -> tuple[FieldRows, Ints]:
        """Return rows that hold the pixels of a field, and each image's index among them."""
        raise UsageError(f"these images have no pixels in the field {name!r}")


class Shares(NamedTuple):
    """How much of each epoch some groups of rows get."""

    groups: Ints
    """Each row's group."""
    weights: Floats
    """Each group's weight."""


class Samples(ABC):
    """Images with their names and targets, wherever they lie. The defaults are those of images with one class each."""

    classes: list[str]
    """The names, in the order of their ids."""
    channels: int
    deep: Deep | None = None
    """What the images hold, unless it is 8-bit grey or RGB."""
    size: Size | None = None
    """The width and height of every image, or None where they may differ."""
    kind: Kind = LabelOnly.kind
    """That of the first field."""
    positions: Ints | None = None
    """Where each row lies in its storage, unless all rows lie there in order. Neighbours are read together."""
    shares: Shares | None = None
    row_bytes: int
    """The bytes of an average row. The order of an epoch depends on it."""
    total_bytes: int
    """The bytes of the whole storage, also for a subset: the system reads a row's neighbours along with it."""
    reads_ahead: bool = False
    """Whether `advise` or `download` does anything."""
    has_stored_moments: bool = False
    """Whether `moments` are known without reading an image."""

    @property
    @abstractmethod
    def labels(self) -> Ints:
        """Int64 (N,), with -1 for no label."""

    @property
    @abstractmethod
    def keys(self) -> TextColumn:
        """Each row's name, as a sequence of str."""

    @property
    @abstractmethod
    def moments(self) -> tuple[Moments, float]:
        """The sums behind `mean` and `std`, and the number of images that they stand for."""

    @abstractmethod
    def fetch(self, rows: Ints, spread: Spread = in_turn) -> Fetched:
        """Make some rows ready to read. They may repeat. Call it, and use the result, inside `read_guard`."""

    @abstractmethod
    def fingerprint(self) -> str:
        """Return a checksum by which a saved state knows the storage, also after it was copied elsewhere."""

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def dtype(self) -> str:
        """The type of the images' values."""
        return self.deep.dtype if self.deep else "uint8"

    @property
    def fields(self) -> Mapping[str, Field]:
        """The targets by their names. The first gives `labels` and `classes`."""
        return {LabelOnly.kind.name: Field(_OF_CLASSES, LabelOnly(), self.labels, tuple(self.classes))}

    @property
    def ignore_id(self) -> int | None:
        """What the first masks hold for pixels of no class. It is None where there are no masks."""
        ids = (getattr(field.raster, "ignore_id", None) for field in self.fields.values())
        return next((each for each in ids if each is not None), None)

    @property
    def placeholders(self) -> Mask:
        """A mask of the rows that stand in for rejected images."""
        return np.zeros(len(self), bool)

    @property
    def read_guard(self) -> AbstractContextManager[None]:
        """Return a context in which a truncated memory-mapped file raises `DatasetError`."""
        return nullcontext()

    def recorded_sizes(self, rows: Ints) -> Ints:
        """Return int64 (n, 4) without a fetch: each image's width and height, then those of its original."""
        raise UsageError(f"{self!r} has no record of its images' sizes; convert it first")

    def advise(self, rows: Ints) -> Release:
        """Ask the disk to read some rows soon. Return a function that lets the system forget them again."""
        return lambda: None

    def download(self, rows: Ints, threads: Executor, urgent: int, keep: bool, take: Take) -> object:
        """Begin to download some rows, as `Dataset.fetch_ahead` does. Return None if all are local."""
        return None

    @property
    def mean(self) -> tuple[float, ...] | None:
        """The mean of each channel, in the units of `Dataset.mean`."""
        return self.moments[0].mean

    @property
    def std(self) -> tuple[float, ...] | None:
        """The standard deviation of each channel, in the units of `mean`."""
        return self.moments[0].std

    @property
    def targets(self) -> NDArray[Any]:
        """(N, K): uint8 with a 1 for each tag, or float32 values with NaN where one is missing."""
        if not self.kind.matrix:
            raise NoArrayError(f"{self!r} has {self.kind.plural}, and no tags or values; use its labels for classes")
        return self.kind.matrix(next(iter(self.fields.values())).targets, len(self.classes))

    def denormalize(self, images: Any, normalize: Normalize = True, *, layout: str | None = None) -> Pixels:
        """Return the stored levels of a loader's batch, as `Dataset.denormalize` does."""
        return denormalize_images(images, normalize, layout, self.moments[0], self.channels, self.deep)

    def subset(self, index: ArrayLike | slice) -> Samples:
        """Return a view of the rows that indexes, a mask or a slice choose, in that order."""
        return Selection(self, parse_index(index, len(self)))


class Selection(Samples):
    """Some rows of other samples, whose mean and std it keeps."""

    base: Samples
    rows: Ints

    def __init__(self, base: Samples, rows: Ints) -> None:
        if isinstance(base, Selection):
            rows, base = base.rows[rows], base.base
        self.base, self.rows, self.deep = base, rows, base.deep
        self.classes, self.channels, self.size = base.classes, base.channels, base.size
        self.kind, self.has_stored_moments = base.kind, base.has_stored_moments
        self.row_bytes, self.total_bytes, self.reads_ahead = base.row_bytes, base.total_bytes, base.reads_ahead
        self.positions = rows if base.positions is None else base.positions[rows]
        self.shares = base.shares and base.shares._replace(groups=base.shares.groups[rows])

    def __len__(self) -> int:
        return len(self.rows)

    def __reduce__(self) -> tuple[Any, ...]:
        return Selection, (self.base, self.rows)

    def __repr__(self) -> str:
        return f"<{len(self):,} rows of {self.base!r}>"

    @cached_property
    def labels(self) -> Ints:
        return read_only(self.base.labels[self.rows])

    @cached_property
    def keys(self) -> TextColumn:
        return self.base.keys[self.rows]

    @cached_property
    def fields(self) -> Mapping[str, Field]:
        return {name: field.take(self.rows) for name, field in self.base.fields.items()}

    @property
    def placeholders(self) -> Mask:
        return np.asarray(self.base.placeholders[self.rows])

    @property
    def moments(self) -> tuple[Moments, float]:
        return self.base.moments

    @property
    def read_guard(self) -> AbstractContextManager[None]:
        return self.base.read_guard

    def fetch(self, rows: Ints, spread: Spread = in_turn) -> Fetched:
        return self.base.fetch(self.rows[rows], spread)

    def fingerprint(self) -> str:
        return self.base.fingerprint()

    def recorded_sizes(self, rows: Ints) -> Ints:
        return self.base.recorded_sizes(self.rows[rows])

    def advise(self, rows: Ints) -> Release:
        return self.base.advise(self.rows[rows])

    def download(self, rows: Ints, threads: Executor, urgent: int, keep: bool, take: Take) -> object:
        return self.base.download(self.rows[rows], threads, urgent, keep, take)
