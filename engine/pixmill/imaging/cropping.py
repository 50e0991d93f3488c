"""Crops of stored rows, resized with one of Pillow's antialiased filters.

Any number of threads may call these at once. With `isolate`, boxes are whole pixels and the result is Pillow's
`crop(box).resize(size)`. Without it the result is `resize(size, box=box)`, in which the pixels just outside the box
count.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from pixmill import native
from pixmill.base.arrays import Floats, Ints, Pixels
from pixmill.base.deep import Deep
from pixmill.base.faults import Rejected
from pixmill.base.ragged import Ragged
from pixmill.imaging.geometry import turned
from pixmill.imaging.metadata import trusts_xmp
from pixmill.imaging.profiles import foreign_profile
from pixmill.imaging.resizer import Resizer, Target, resize_deep, whole
from pixmill.settings.recipe import Recipe, Size

View = tuple[Floats, Pixels]
"""Each sample's left, top, right and bottom in the upright image, (n, 4); and the C-contiguous (n, C, H, W) to fill."""
_KernelViews = tuple[tuple[NDArray[np.float32], Pixels], ...]
_VIEWS_A_CALL = 16
_PILLOW = Resizer(Recipe(), ())


class Survey(NamedTuple):
    """What a scan of one encoded image finds: its size, an index for cropping, statistics and a fingerprint."""

    size: Size
    """Upright, if the recipe turns images."""
    index: bytes  # type: ignore[assignment]  # It hides a method of tuples.
    """Lets `crop_encoded` jump into the file. Empty where it cannot."""
    means: Floats
    """Each channel's mean level in the full-size image, estimated."""
    squares: Floats
    """Likewise its mean squared level."""
    fingerprint: int
    """A 64-bit hash that files share if they hold the same picture, however they were saved."""
    missing: Floats | None = None
    """In deep pixels, each channel's share of missing values. They count as 0 in the means."""

    @property
    def moments(self) -> Floats:
        """Each channel's mean and mean square as (2, C). Deep pixels add a row for their missing values."""
        return np.array([self.means, self.squares, *([] if self.missing is None else [self.missing])])


def survey(data: bytes, recipe: Recipe) -> Survey | None:
    """Check every symbol of a JPEG, and index it. None for any other file, and for one that Pillow must judge."""
    kernels = Resizer(recipe).kernels
    if not kernels or recipe.deep or not data.startswith(b"\xff\xd8") or _needs_pillow(data, recipe):
        return None
    found = native.thread_decoder(kernels).survey(data, recipe.max_pixels)
    if found is None:
        return None
    size, orientation, index, means, squares, blocks = found
    channels = slice(3, 4) if recipe.gray else slice(3)
    orientation = orientation if recipe.exif else 1
    fingerprint = xxh3_64_intdigest(b"%d %d %d" % (*size, orientation), blocks)
    return Survey(turned(size, orientation), index, np.array(means[channels]), np.array(squares[channels]), fingerprint)


def crop_encoded(
    recipe: Recipe,
    rows: Ragged[np.uint8],
    indexes: Ragged[np.uint8] | None,
    chosen: Ints,
    views: Sequence[View],
    isolate: bool,
    filter: str = "bilinear",
) -> None:
    """Fill sample `i` of each view from the file `rows.item(chosen[i])`, with the help of its index if it has one.

    A file that cannot be decoded raises `Rejected`, with `i` as its `position`.
    """
    left: Sequence[int] = range(len(chosen))
    resizer = Resizer(recipe)
    if resizer.kernels and not recipe.deep:
        decoder = native.thread_decoder(resizer.kernels)
        bounds = np.zeros((len(chosen), 4), np.int64)
        bounds[:, 0], bounds[:, 1] = rows.offsets[:-1][chosen], rows.offsets[1:][chosen]
        if indexes is not None:
            bounds[:, 2], bounds[:, 3] = indexes.offsets[:-1][chosen], indexes.offsets[1:][chosen]
        if recipe.srgb or not trusts_xmp(recipe):
            for position in np.flatnonzero(bounds[:, 2] == bounds[:, 3]).tolist():  # Such files get no index.
                if _needs_pillow(rows.item(chosen[position]).tobytes(), recipe):
                    bounds[position, 1] = bounds[position, 0]
        arrays = rows.values, (rows if indexes is None else indexes).values, bounds
        left = offer_to_kernel(
            lambda some: decoder.crop_encoded(*arrays, some, isolate, recipe.exif, recipe.max_pixels, filter), views
        )
    for position in left:
        data, targets = rows.item(chosen[position]).tobytes(), _targets(views, position)
        try:
            resizer.crop_file(data, targets, isolate, filter)
        except Rejected as error:
            error.position = position
            raise


def crop_pixels(
    images: Pixels,
    chosen: Ints,
    views: Sequence[View],
    isolate: bool,
    filter: str = "bilinear",
    deep: Deep | None = None,
) -> None:
    """Fill sample `i` of each view from `images[chosen[i]]`, which is (C, H, W)."""
    if deep:
        for position, row in enumerate(chosen.tolist()):
            resize_deep(np.asarray(images[row]), _targets(views, position), filter, isolate, deep)
        return
    left: Sequence[int] = range(len(chosen))
    if kernels := native.load():
        decoder = native.thread_decoder(kernels)
        if not images.flags.c_contiguous:
            images, chosen = np.ascontiguousarray(images[chosen]), np.arange(len(chosen))
        numbers = np.ascontiguousarray(chosen, np.int64)
        left = offer_to_kernel(lambda some: decoder.crop_pixels(images, numbers, some, isolate, filter), views)
    for position in left:
        _PILLOW.from_planes(images[chosen[position]], _targets(views, position), filter, isolate)


def _needs_pillow(data: bytes, recipe: Recipe) -> bool:
    """Return whether Pillow must decode this file, because the kernel ignores colour profiles and always obeys XMP."""
    return bool(recipe.srgb and foreign_profile(data)) or (not trusts_xmp(recipe) and b"tiff:Orientation" in data)


def offer_to_kernel(crop: Callable[[_KernelViews], bytes], views: Sequence[View]) -> list[int]:
    """Run the kernel, and return the positions of the samples that it could not handle."""
    ready = tuple((np.ascontiguousarray(boxes, np.float32), out) for boxes, out in views)
    results = [crop(ready[start : start + _VIEWS_A_CALL]) for start in range(0, len(ready), _VIEWS_A_CALL)]
    return [position for position, done in enumerate(zip(*results, strict=True)) if not all(done)]


def _targets(views: Sequence[View], position: int) -> list[Target]:
    return [whole(out[position], tuple(boxes[position].tolist())) for boxes, out in views]
