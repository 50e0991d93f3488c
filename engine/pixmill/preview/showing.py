"""`ds.show()` and `loader.show()`: a grid of samples with their targets."""

from collections.abc import Iterable, Iterator, Sequence

from PIL import Image

from pixmill.base.arrays import Ints, Pixels
from pixmill.base.errors import UsageError
from pixmill.imaging.deep.values import as_floats, eight_bit_view
from pixmill.preview.overlays import captioned, overlay_sheet, row_tiles, to_picture
from pixmill.store.dataset import Dataset
from pixmill.targets.protocol import Overlay

Sample = tuple[Pixels, Sequence[Overlay]]
"""An image and its tiles. Deep pixels come as floats, with NaN for missing values."""

_KEPT = (512, 512)
"""Of each picture until the sheet is drawn. Packed photos may be huge."""


def grid(samples: Iterable[Sample], dataset: object) -> Image.Image:
    pictures, is_deep = [], False
    for pixels, tiles in samples:
        is_deep = pixels.dtype.kind == "f"
        picture = to_picture(eight_bit_view(pixels) if is_deep else pixels)
        picture.thumbnail(_KEPT)
        pictures.append((picture, tiles))
    if not pictures:
        raise UsageError(f"there is nothing to show: no image of {dataset!r} is served")
    sheet = overlay_sheet(pictures)
    return captioned(sheet) if is_deep else sheet


def stored_samples(dataset: Dataset, rows: Ints) -> Iterator[Sample]:
    """The dataset's first samples, which are `rows` among its stored ones."""
    near, deep = dataset.near(rows), dataset.manifest.recipe.deep
    for index, number in enumerate(near.numbers):
        image, pixels = near.rows.image(number), {name: own.pixels(number) for name, own in near.fields.items()}
        yield as_floats(image, deep) if deep else image, row_tiles(dataset.stored_fields, index, pixels.get)
