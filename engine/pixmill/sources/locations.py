"""Where the bytes of a listing's entries are stored. Only the `sources` package reads these fields."""

from __future__ import annotations

from collections.abc import Iterator, Sized
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

import numpy as np

from pixmill.base.arrays import Ints, Pixels, Records
from pixmill.base.columns import TextColumn
from pixmill.base.faults import Fault, Rejected
from pixmill.sources.frozen import freeze

CROP = np.dtype([("corners", "<f8", (4,)), ("declared", "<i8", (2,))])
"""A box as fractions of its image, and the width and height that the label file states."""
COLUMNS: dict[str, Any] = {"container_ids": np.int32, "offsets": np.int64, "crops": CROP}

Content = bytes | Pixels | Rejected
"""An encoded image, a contiguous (C, H, W) array of pixels, or the reason that the entry could not be read."""


class Container(Protocol):
    """A folder, archive or file that holds images. It is sent to workers, so it is small and keeps nothing open.

    Its `repr` says where it is, and `append` uses it to recognise unchanged files.
    """

    def read(self, files: Any) -> Iterator[Content]:
        """Yield the content of each entry of the `Listing` in turn, or the reason that it has none."""


class Cursor(Protocol):
    """Reads containers of one type, and keeps its place between calls."""

    def read(self, container: Any, files: Any) -> Iterator[Content]: ...

    def close(self) -> None: ...


@runtime_checkable
class Streamable(Protocol):
    """A container that may support only sequential reads. `is_streamed` is True if so."""

    @property
    def is_streamed(self) -> bool: ...

    def cursor(self) -> Cursor: ...


@dataclass(frozen=True)
class Unreadable:
    """A container for entries that are known to have no content. Reading one gives a `Rejected`."""

    fault: Fault
    note: int = 0

    def read(self, files: Sized) -> Iterator[Content]:
        return (Rejected(self.fault, self.note) for _ in range(len(files)))


@dataclass(frozen=True, eq=False)
class Locations:
    """The container of each entry of a listing, and its name and offset there."""

    containers: tuple[Container, ...]
    names: TextColumn
    """Each entry's name in its container. This is usually the same object as the listing's keys."""
    container_ids: Ints = field(default_factory=lambda: np.array(0))
    offsets: Ints = field(default_factory=lambda: np.array(0))
    """The entry's position in a container that is one file: a byte offset or a row number."""
    crops: Records = field(default_factory=lambda: np.zeros((), CROP))
    """The part of the image that is wanted, where the container cuts one out."""

    def __post_init__(self) -> None:
        for name, dtype in COLUMNS.items():
            object.__setattr__(self, name, freeze(getattr(self, name), dtype, len(self.names)))
