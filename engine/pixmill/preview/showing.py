"""`ds.show()` and `loader.show()`: a grid of samples with their targets."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Protocol

from PIL import Image

from pixmill.base.arrays import Ints, Pixels
from pixmill.base.errors import UsageError
from pixmill.preview.overlays import overlay_sheet, thinned, to_picture
from pixmill.store.dataset import Dataset
from pixmill.targets.protocol import Overlay, label_overlay

Sample = tuple[Pixels, Overlay]

_KEPT = (512, 512)
"""Of each picture until the sheet is drawn. Packed photos may be huge."""


class HasClasses(Protocol):
    @property
    def classes(self) -> list[str]: ...


def grid(samples: Iterable[Sample], dataset: HasClasses) -> Image.Image:
    pictures = []
    for pixels, overlay in samples:
        picture = to_picture(pixels)
        picture.thumbnail(_KEPT)
        pictures.append((picture, overlay))
    if not pictures:
        raise UsageError(f"there is nothing to show: no image of {dataset!r} is served")
    return overlay_sheet(pictures, dataset.classes)


def stored_samples(dataset: Dataset, rows: Ints) -> Iterator[Sample]:
    """The dataset's first samples, which are `rows` among its stored ones."""
    near, targets = dataset.near(rows), dataset.stored_targets()
    for index, number in enumerate(near.numbers):
        overlay = label_overlay(dataset.labels[index]) if dataset.manifest.kind.is_the_label else targets.overlay(index)
        mask = thinned(near.masks.mask(number) if near.masks else None)
        yield near.rows.image(number), replace(overlay, mask=mask)
