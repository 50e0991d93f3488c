"""The interfaces that a row storage implements.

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
        """Return one image as (C, H, W)."""

    def pil_image(self, row: int) -> "Image":
        """Return one image as a new PIL image in mode L or RGB."""

    def encoded(self, row: int) -> bytes:
        """Return the stored image file, or a lossless encoding if the row is not stored as a file."""

    def file(self, row: int) -> tuple[str, bytes]:
        """Return an extension, and a file that any program decodes to the same pixels as `image`."""

    def crop(self, rows: Ints, views: Sequence[tuple[Floats, Pixels]], isolate: bool, filter: str = "bilinear") -> None:
        """Crop and resize rows into each view's output, as `imaging/cropping.py` describes."""

    def loaded(self) -> "Rows":
        """Return a copy that is held in memory."""


class Layer(Protocol):
    """One file in each split that holds a string of bytes for each row."""

    @property
    def file_name(self) -> str: ...

    @property
    def row_bytes(self) -> int | None:
        """The length of a row, or None if rows differ in length."""

    def header(self, rows: int) -> bytes:
        """Return the file's header. Its length does not depend on `rows`, so that the file can grow in place."""

    def index(self, lengths: Ints) -> dict[str, NDArray[np.generic]]:
        """Return the arrays that locate each row, given their lengths. Each becomes `<split>/<name>.npy`."""

    def placeholder(self) -> bytes:
        """Return the row that stands in for a rejected image."""

    def extents(self, folder: Path, rows: int | None = None) -> Extents:
        """Locate a split's rows, by default all complete ones. The caller must hold the writer's lock."""


class Storage(Layer, Protocol):
    """The layer that holds the images, and knows how to read them."""

    @property
    def companions(self) -> Sequence[Layer]: ...

    @property
    def fields(self) -> Sequence[FieldLayer]:
        """The last of the companions: one for each field that has pixels."""

    def expected_bytes(self, file_sizes: Ints) -> int:
        """Estimate the size of all layers for source files of these sizes. It errs on the low side."""

    def thumbnail(self, row: Bytes, side: int) -> tuple[Pixels, Size]:
        """Return an 8-bit (C, H, W) picture, shrunk to about `side` where that is cheaper, and its full size."""

    def sums(self, data: Bytes, lengths: Ints) -> NDArray[Any]:
        """Return the (2, C) sums of these rows' values and of their squares, for the mean and std.

        Those of deep pixels are floats, and have a third line that counts the missing samples.
        """

    def of_bytes(self, folder: Path, layers: Sequence[Ragged[np.uint8]], numbers: Ints) -> Rows:
        """Wrap each layer's bytes for some rows of a split. `numbers` are their indexes in the split, for messages."""

    def open(self, folder: Path, rows: int) -> Rows:
        """Map a split's first `rows` rows, or raise `DatasetError` if they are damaged.

        An append may be adding more.
        """
