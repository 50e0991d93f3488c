"""`ds.show()` and `loader.show()`: a grid of samples with their targets."""

from collections.abc import Iterable, Mapping, Sequence

from PIL import Image

from pixmill.base.arrays import Pixels
from pixmill.base.deep import Deep
from pixmill.base.errors import UsageError
from pixmill.imaging.deep.values import as_floats, eight_bit_view
from pixmill.preview.overlays import captioned, overlay_sheet, row_tiles, to_picture
from pixmill.targets.fields import Field
from pixmill.targets.protocol import Overlay

Sample = tuple[Pixels, Sequence[Overlay]]
"""An image and its tiles. Deep pixels come as floats, with NaN for missing values."""

_KEPT = (512, 512)
"""The size that each image is shrunk to until the sheet is drawn. Packed photos may be huge."""


def grid(samples: Iterable[Sample], dataset: object) -> Image.Image:
    """Draw the samples as one image. `dataset` is named in the error if there are none."""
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


def stored_sample(
    image: Pixels, deep: Deep | None, fields: Mapping[str, Field], row: int, rasters: Mapping[str, Pixels]
) -> Sample:
    """Return a stored row as `grid` takes it. `rasters` has the row's pixels for each field that has any."""
    return as_floats(image, deep) if deep else image, row_tiles(fields, row, rasters.get)
