"""The interface of targets that are images themselves, such as masks. They are stored as rows beside the images."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol

from numpy.typing import NDArray

from pixmill.base.arrays import Bytes, Hashes, Index, Ints
from pixmill.settings.recipe import Size
from pixmill.targets.protocol import Overlay, Stated

Conversion = Callable[[Bytes], Bytes]
"""Turns a stored row of one raster into a row of another. A damaged row raises as in `Raster.decode`."""


class StatedPixels(Stated, Protocol):
    """The annotations of a field with pixels. Its files are sent to the workers, and count as the entry's content."""

    @property
    def digests(self) -> Hashes:
        """Hashes that are equal where two entries' pixels are."""

    @property
    def files(self) -> Any:
        """A `Listing` with an entry for each image."""

    @property
    def is_in_memory(self) -> bool:
        """Whether reading `files` touches no disk."""

    def versions(self) -> Hashes:
        """Return hashes that change with whatever an entry's stored pixels depend on."""

    def parcel(self, index: Index) -> StatedPixels:
        """Return some entries with only what a worker needs."""

    def read(self) -> Iterator[Any]:
        """Yield for each entry what `Raster.load` takes, or a `Rejected`."""


class Raster(ABC):
    """Converts one field's pixels to and from stored rows, for a fixed-size dataset or a pack.

    Creating one must not import Pillow.
    """

    stem: str
    """The stem of its file, which is an array if rows have a `shape`."""
    noun: str
    """The word that names a row's file in an exported shard, and the offsets file if rows have no `shape`."""

    @property
    @abstractmethod
    def dtype(self) -> str: ...

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...] | None:
        """The shape of every row, or None where each row is bytes of its own length."""

    @property
    def padding(self) -> int:
        """The value with which `Serving.ids` fills the areas outside the image."""
        return 0

    @abstractmethod
    def placeholder(self) -> bytes:
        """Return the row that is stored in place of a rejected sample."""

    @abstractmethod
    def load(self, content: Any, image: object, size: Size) -> tuple[Any, int]:
        """Decode one entry's content and orient it like its `image`, whose upright size is `size`.

        Return the pixels for `fill` or `encode`, and a `MaskAlignment` that describes the orientation. Raise `Rejected`
        if the content is unusable.
        """

    @abstractmethod
    def fill(self, loaded: Any, size: Size, out: NDArray[Any]) -> None:
        """Resize loaded pixels into `out`, a row of `shape` that holds the placeholder."""

    @abstractmethod
    def encode(self, loaded: Any, size: Size) -> bytes:
        """Return loaded pixels as a row of bytes, where there is no `shape`."""

    @abstractmethod
    def decode(self, row: Bytes) -> NDArray[Any]:
        """Return the pixels of a stored row. A damaged one raises `ValueError` or `Rejected`."""

    @abstractmethod
    def overlay(self, pixels: NDArray[Any]) -> Overlay: ...

    @abstractmethod
    def file(self, pixels: NDArray[Any]) -> tuple[str, bytes]:
        """Return an extension and a lossless file, for an export."""

    @abstractmethod
    def joined(
        self, parts: Sequence[tuple[Any, Ints]], classes: int, size: Size | None
    ) -> tuple[Raster, list[Conversion]]:
        """Return the raster of a mix whose images have `size`, and how the rows of each dataset become its rows.

        `parts` has each dataset's raster, and the id of each of its classes among the mix's `classes`.
        """

    def renumbering(self, ids: Ints, classes: Sequence[str]) -> Callable[[Bytes, Ints], None] | None:
        """Return a function that renumbers class `c` to `ids[c]` in place, or None if no pixel changes.

        It takes rows and their lengths.
        """
        return None

    def check_room(self, before: int, after: int) -> None:  # noqa: B027
        """Raise `UsageError` if the classes cannot grow from one number to another."""

    def class_list(self, classes: Sequence[str]) -> str | None:
        """Return the text that names the values of exported files."""
        return None

    def measure(self, splits: Mapping[str, Iterable[NDArray[Any]]], classes: int) -> dict[str, Any]:
        """Return entries of an audit's JSON. Each split's rows are decoded as they are iterated."""
        return {}
