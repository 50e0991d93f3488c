"""`ds.show()` and `loader.show()`: a grid of samples with their targets."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Protocol

from PIL import Image

from pixmill.base.arrays import Ints, Pixels
from pixmill.base.errors import UsageError
from pixmill.imaging.deep.values import as_floats, eight_bit_view
from pixmill.preview.overlays import captioned, overlay_sheet, thinned, to_picture
from pixmill.store.dataset import Dataset
from pixmill.targets.protocol import Overlay, label_overlay

Sample = tuple[Pixels, Overlay]
"""Deep pixels come as floats, with NaN for missing values."""

_KEPT = (512, 512)
"""Of each picture until the sheet is drawn. Packed photos may be huge."""


class HasClasses(Protocol):
    @property
    def classes(self) -> list[str]: ...


def grid(samples: Iterable[Sample], dataset: HasClasses) -> Image.Image:
    pictures, is_deep = [], False
    for pixels, overlay in samples:
        is_deep = pixels.dtype.kind == "f"
        picture = to_picture(eight_bit_view(pixels) if is_deep else pixels)
        picture.thumbnail(_KEPT)
        pictures.append((picture, overlay))
    if not pictures:
        raise UsageError(f"there is nothing to show: no image of {dataset!r} is served")
    sheet = overlay_sheet(pictures, dataset.classes)
    return captioned(sheet) if is_deep else sheet


def stored_samples(dataset: Dataset, rows: Ints) -> Iterator[Sample]:
    """The dataset's first samples, which are `rows` among its stored ones."""
    near, targets = dataset.near(rows), dataset.stored_targets()
    for index, number in enumerate(near.numbers):
        overlay = label_overlay(dataset.labels[index]) if dataset.manifest.kind.is_the_label else targets.overlay(index)
        mask = thinned(near.masks.mask(number) if near.masks else None)
        image, deep = near.rows.image(number), dataset.manifest.recipe.deep
        yield as_floats(image, deep) if deep else image, replace(overlay, mask=mask)
