"""The contract of a row storage.

To the writer a row is a string of bytes, and a split's rows lie end to end in one file, after a header. Such a file is
a layer. A storage is the layer that holds the pixels, and may have others beside it.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from pixmill.base.arrays import Bytes, Floats, Ints, Pixels
from pixmill.base.ragged import Ragged
from pixmill.settings.recipe import Size
from pixmill.store.rows.extents import Extents
from pixmill.store.rows.fields import FieldLayer

if TYPE_CHECKING:
    from PIL.Image import Image


class Rows(Protocol):
    """The opened rows of one split. They stay as they are when the files are replaced."""

    @property
    def array(self) -> Pixels | None:
        """All rows as a read-only (N, C, H, W), if they have one shape."""

    @property
    def maps(self) -> list[Ragged[np.uint8]]:
        """The bytes of each layer, that of the pixels first."""

    def image(self, row: int) -> Pixels:
        """(C, H, W)."""

    def pil_image(self, row: int) -> "Image":
        """The same as a new image in mode L or RGB."""

    def encoded(self, row: int) -> bytes:
        """The file that is stored, or else a lossless one."""

    def file(self, row: int) -> tuple[str, bytes]:
        """An extension, and a file that any program reads as `image`."""

    def crop(self, rows: Ints, views: Sequence[tuple[Floats, Pixels]], isolate: bool, filter: str = "bilinear") -> None:
        """As in `imaging/cropping.py`."""

    def loaded(self) -> "Rows":
        """The same in memory."""


class Layer(Protocol):
    @property
    def file_name(self) -> str: ...

    @property
    def row_bytes(self) -> int | None:
        """None where rows differ in length."""

    def header(self, rows: int) -> bytes:
        """Its length does not depend on `rows`, so that the file can grow in place."""

    def index(self, lengths: Ints) -> dict[str, NDArray[np.generic]]:
        """The arrays that find each row, given their lengths. Each becomes `<split>/<name>.npy`."""

    def placeholder(self) -> bytes:
        """The row that keeps a reject's place."""

    def extents(self, folder: Path, rows: int | None = None) -> Extents:
        """Where a split's rows lie, for whoever holds the writer's lock. By default, all that the file holds whole."""


class Storage(Layer, Protocol):
    @property
    def companions(self) -> Sequence[Layer]: ...

    @property
    def fields(self) -> Sequence[FieldLayer]:
        """The last of the companions: one for each field that has pixels."""

    def expected_bytes(self, file_sizes: Ints) -> int:
        """About what all its layers take for source files of these sizes. It errs on the low side."""

    def thumbnail(self, row: Bytes, side: int) -> tuple[Pixels, Size]:
        """Return an 8-bit (C, H, W) picture, shrunk to about `side` where that is cheaper, and its full size."""

    def sums(self, data: Bytes, lengths: Ints) -> NDArray[Any]:
        """The (2, C) sums of the samples and of their squares, which these rows add to the statistics.

        Those of deep pixels are floats, and have a third line that counts the missing samples.
        """

    def of_bytes(self, folder: Path, layers: Sequence[Ragged[np.uint8]], numbers: Ints) -> Rows:
        """From each layer's bytes for some rows of a split, whose `numbers` there are for messages."""

    def open(self, folder: Path, rows: int) -> Rows:
        """Damage raises `DatasetError`. The files may be growing past `rows`."""
