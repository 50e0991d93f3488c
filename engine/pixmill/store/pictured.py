"""The part of `Dataset` that gives a row's pixels, and brings new images into the same form."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pixmill.base.arrays import Ints, Item, Mask, Pixels, Records
from pixmill.imaging.geometry import stored_sizes
from pixmill.settings.recipe import Size
from pixmill.store.levels import Normalize, restore_levels
from pixmill.store.manifest import Manifest
from pixmill.store.picks import parse_box, parse_crop_size
from pixmill.store.rows.fields import FieldRows
from pixmill.store.rows.protocol import Rows
from pixmill.store.split import PLACEHOLDER

if TYPE_CHECKING:
    from PIL.Image import Image

    from pixmill.imaging.preprocess import Preprocessor


class Near(NamedTuple):
    """Rows that can be read at once, and the numbers among them of those that were asked for."""

    rows: Rows
    fields: Mapping[str, FieldRows]
    numbers: Ints


class Pictured(ABC):
    details: Records
    manifest: Manifest

    @abstractmethod
    def _near(self, index: int) -> Near: ...

    @property
    def mean(self) -> tuple[float, ...] | None:
        """For each channel of train, or None without train. uint8 has a 0-1 scale, and other dtypes their own."""
        return self.manifest.moments.mean

    @property
    def std(self) -> tuple[float, ...] | None:
        """Like `mean`."""
        return self.manifest.moments.std

    @property
    def is_packed(self) -> bool:
        """Whether each image is kept encoded, at its own size."""
        return self.manifest.row_shape is None

    @cached_property
    def sizes(self) -> Ints:
        """Read-only int64 (N, 2): the width and height of each `image`."""
        originals = np.column_stack([self.details["width"], self.details["height"]]) * ~self.placeholders[:, None]
        return read_only(stored_sizes(originals, self.manifest.size, self.manifest.recipe))

    def image(self, index: int) -> Pixels:
        """Upright (C, H, W), in uint8 unless the dataset has another `dtype`."""
        near = self._near(index)
        return near.rows.image(near.numbers[0])

    def pil_image(self, index: int) -> Image:
        """The same as a PIL image, in mode L or RGB."""
        near = self._near(index)
        return near.rows.pil_image(near.numbers[0])

    def encoded(self, index: int) -> bytes:
        """The file that a packed dataset keeps. A row of fixed size comes as a PNG, or as a TIFF if it is deep."""
        near = self._near(index)
        return near.rows.encoded(near.numbers[0])

    def crop(self, index: int, box: Sequence[int], size: int | Sequence[int]) -> Pixels:
        """The left, top, width and height `box` of `image`, resized to a side or a (width, height) as loaders do."""
        near, (width, height) = self._near(index), parse_crop_size(size)
        corners = parse_box(box, self.sizes[index])
        out = np.empty((1, self.manifest.recipe.channels, height, width), self.manifest.recipe.dtype)
        near.rows.crop(near.numbers, [(corners[None], out)], True)
        return np.asarray(out[0])

    @property
    def placeholders(self) -> Mask:
        """A mask of the rows that stand in for rejected images."""
        return np.asarray(self.details["flags"] & PLACEHOLDER != 0)

    def denormalize(self, images: Any, normalize: Normalize = True, *, layout: str | None = None) -> Pixels:
        """The stored levels of a loader's batch, or of one image of it, in the same layout. It may be a tensor.

        `normalize` is what the loader was given. `layout` is needed only where the shape fits both NCHW and NHWC.
        """
        recipe = self.manifest.recipe
        return restore_levels(images, normalize, layout, self.manifest.moments, recipe.channels, recipe.deep)

    def preprocess(self, image: object) -> Pixels:
        """The (C, H, W) row that `convert` would store for a path, bytes, a PIL image or an HWC array."""
        return self._preprocessor(image)

    def prepare(
        self,
        images: object,
        *,
        size: int | str | Size | None = None,
        crop_fraction: float | None = None,
        normalize: Normalize = True,
        layout: str = "NCHW",
    ) -> NDArray[Any]:
        """The batch that `Loader` would serve with these keywords, for one new image or several.

        Each is what `preprocess` takes. The batch is float32, or as stored with `normalize=False`.
        """
        from pixmill.store.preparing import prepare

        return prepare(self._preprocessor, self.manifest, images, size, crop_fraction, normalize, layout)

    @cached_property
    def _preprocessor(self) -> Preprocessor:
        from pixmill.imaging.preprocess import Preprocessor

        return Preprocessor(self.manifest.recipe, self.manifest.decoders, self.manifest.size)


def read_only(values: NDArray[Item]) -> NDArray[Item]:
    values.flags.writeable = False
    return values
