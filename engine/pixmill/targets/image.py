"""Paired images as a kind of target. Each has its image's size or a multiple of it, and keeps its file's values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pixmill.base.arrays import Bytes, Hashes, Index, Ints, Pixels
from pixmill.base.deep import Deep
from pixmill.base.errors import UsageError
from pixmill.base.ragged import Ragged
from pixmill.imaging.deep.values import as_floats
from pixmill.imaging.geometry import PLACEHOLDER_SIDE, frame, stored_sizes
from pixmill.settings.recipe import Recipe, Size
from pixmill.targets.protocol import ArrayFiles, Kind, Overlay, Tally, Targets
from pixmill.targets.rasters import Conversion, Raster
from pixmill.targets.serving import Serving, Typed

if TYPE_CHECKING:
    from pixmill.targets.fields import Field


class Form(NamedTuple):
    """What all pictures of a field share. The field's recipe keeps it as `found`."""

    scale: int
    dtype: str
    channels: int
    nodata: float | None

    def __str__(self) -> str:
        return f"{Deep(self.dtype, self.channels)} at {self.scale} times the size"


@dataclass(frozen=True)
class StoredPictures(Targets):
    """The stored columns of a paired-image field. Its pixels are stored separately, as rows."""

    digests: Hashes
    """Hashes that are equal where the source's files are."""

    @staticmethod
    def open(files: ArrayFiles, rows: int, classes: int) -> StoredPictures:
        return StoredPictures(files.array("picture_digests", "<u8", (rows,)))

    def arrays(self) -> dict[str, NDArray[np.generic]]:
        return {"picture_digests": self.digests}

    def concatenate(self, parts: Sequence[StoredPictures]) -> StoredPictures:
        return StoredPictures(np.concatenate([part.digests for part in parts]))

    def take(self, index: Index) -> StoredPictures:
        return StoredPictures(self.digests[index])

    def shown_classes(self, labels: Ints) -> Ragged[np.int64]:
        return Ragged(np.zeros(0, np.int64), np.zeros(len(self.digests) + 1, np.int64))

    def identities(self) -> Hashes:
        return self.digests

    def batch(self, serving: Serving) -> list[NDArray[Any]]:
        raster = serving.field.raster
        assert isinstance(raster, PictureRaster)
        return serving.pictures(raster.decoding, raster.form.scale)

    def batch_overlay(self, batch: Any, sample: int) -> Overlay:
        return Overlay(picture=np.asarray(batch[sample]))

    def sample(self, field: Field, row: int, pixels: Any, size: Size, draw: Callable[[], Hashes]) -> Typed:
        return Typed("Image", pixels)


@dataclass(frozen=True)
class PictureRaster(Raster):
    """Stores paired images: as (C, H, W) arrays, or in a pack as the file itself or a lossless one."""

    recipe: Recipe
    size: Size | None
    """The size of the images' rows."""
    stem, noun = "pictures", "picture"

    @cached_property
    def form(self) -> Form:
        return Form(**dict(self.recipe.found))

    @cached_property
    def decoding(self) -> Recipe:
        """The recipe that reads and resizes the pictures. The dataset's settings for colour concern only its images."""
        (_, dtype, channels, nodata), own = self.form, self.recipe
        plain = Recipe(exif=own.exif, max_pixels=own.max_pixels, decoder=own.decoder, exact=own.exact, scales=())
        if Deep(dtype, channels, nodata).is_picture:
            return replace(plain, gray=channels == 1, alpha="ignore")
        return replace(plain, dtype=dtype, kept_channels="all", bands=channels, nodata=nodata)

    @property
    def dtype(self) -> str:
        return self.form.dtype

    @property
    def shape(self) -> tuple[int, int, int] | None:
        return self.size and (self.form.channels, self.size[1] * self.form.scale, self.size[0] * self.form.scale)

    def placeholder(self) -> bytes:
        from pixmill.imaging.colour import channel_levels
        from pixmill.imaging.packing import lossless_file

        deep, channels, side = self.decoding.deep, self.form.channels, PLACEHOLDER_SIDE * self.form.scale
        blank = np.empty(self.shape or (channels, side, side), self.dtype)
        blank[...] = deep.blank if deep else np.reshape(channel_levels(self.recipe.padding, channels), (-1, 1, 1))
        return blank.tobytes() if self.shape else lossless_file(blank, deep)[1]

    def load(self, content: bytes, image: object, size: Size) -> tuple[Any, int]:
        from pixmill.imaging.pairs import lay_pair

        laid = lay_pair(content, image, size, self.form.scale, self.recipe, self.decoding)
        return laid, laid.remark

    def fill(self, loaded: Any, size: Size, out: NDArray[Any]) -> None:
        self._resize(loaded.planes, *frame(size, self.size, self.recipe.fit), out)

    def encode(self, loaded: Any, size: Size) -> bytes:
        from pixmill.imaging.packing import lossless_file

        (width, height), planes = stored_sizes(np.array([size]), size, self.recipe)[0].tolist(), loaded.planes
        if (width, height) != size:
            planes = np.empty((len(planes), height * self.form.scale, width * self.form.scale), self.dtype)
            self._resize(loaded.planes, (0, 0, *size), (0, 0, width, height), planes)
        elif loaded.file:
            return bytes(loaded.file)
        return lossless_file(planes, self.decoding.deep)[1]

    def _resize(self, planes: Pixels, box: Sequence[float], rect: Sequence[int], out: Pixels) -> None:
        """Resize a paired image into `out`. `box` and `rect` are in the pixels of the main image."""
        from pixmill.imaging.resizer import Resizer

        target: Any = out, *(tuple(edge * self.form.scale for edge in edges) for edges in (box, rect))
        Resizer(self.decoding).from_planes(planes, [target], self.recipe.filter)

    def decode(self, row: Bytes) -> Pixels:
        if self.shape:
            return row.view(self.dtype).reshape(self.shape)
        from pixmill.imaging.packing import unpack

        return unpack(row.tobytes(), self.decoding)

    def overlay(self, pixels: NDArray[Any]) -> Overlay:
        return Overlay(picture=as_floats(pixels, deep) if (deep := self.decoding.deep) else pixels)

    def file(self, pixels: NDArray[Any]) -> tuple[str, bytes]:
        from pixmill.imaging.packing import lossless_file

        return lossless_file(pixels, self.decoding.deep)

    def joined(
        self, parts: Sequence[tuple[Any, Ints]], classes: int, size: Size | None
    ) -> tuple[Raster, list[Conversion]]:
        if other := next((own.form for own, _ in parts if own.form != self.form), None):
            raise UsageError(f"paired pictures of {self.form} and of {other} cannot share a batch")
        joint = replace(self, size=size)
        return joint, [partial(joint._adopted, own) for own, _ in parts]

    def _adopted(self, other: PictureRaster, row: Bytes) -> Bytes:
        from pixmill.imaging.deep.tiffs import to_tiff

        if (other.shape, other.decoding.exif) == (self.shape, self.decoding.exif) or self.shape:
            return row
        return np.frombuffer(to_tiff(other.decode(row), self.form.nodata, compress=False), np.uint8)


KIND = Kind(
    task="image",
    noun="paired picture",
    plural="paired pictures",
    open=StoredPictures.open,
    raster=lambda recipe, size: PictureRaster(recipe, None if recipe.pack else size),
    size=256,
    fit="letterbox",
    follows_geometry=True,
    balances=False,
    tally=Tally(heading="", bare=""),
    source_hint='describe it with a target such as {kind: image, file: "sharp/{stem}.png"}',
    readme="""
## Paired pictures

Each image has a second picture that shows the same part of the scene, at its size or a whole multiple of it.

```python
import os

if os.path.exists("{split}/pictures.npy"):  # (N, C, H, W)
    first_picture = np.load("{split}/pictures.npy", mmap_mode="r")[0]
else:  # Packed: image files, end to end.
    start, stop = np.load("{split}/picture_offsets.npy")[:2]
    first_picture_file = np.memmap("{split}/pictures.bin", np.uint8, "r")[start:stop].tobytes()
```
""",
)
