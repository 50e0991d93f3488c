"""Merges the masks of an image that has one file for each object, such as `7_mask.png` and `7_mask_1.png`."""

from io import BytesIO

import numpy as np
from PIL import Image

from pixmill.base.arrays import Ints
from pixmill.base.display import quoted
from pixmill.base.errors import SourceError
from pixmill.base.faults import Rejected
from pixmill.imaging.masks.files import read_mask
from pixmill.imaging.masks.legend import COLOUR, channels_of
from pixmill.sources.listing import Listing


def join(files: Listing, max_pixels: int, ids: Ints | None = None) -> bytes:
    """Return one PNG with the foreground of all files, or no bytes if one is unreadable. Raises `SourceError`.

    With `ids`, each file shows one class, and later ones lie on top.
    """
    try:
        masks = [read_mask(each if isinstance(each, bytes) else b"", max_pixels) for each in files.read()]
    except Rejected:
        return b""
    joined = np.zeros(masks[0].samples.shape, np.int64)
    for number, mask in enumerate(masks):
        values = mask.coding.values_of(mask.samples, by_index=False, bit=255).clip(0)
        if ids is not None and values.shape == joined.shape and not mask.is_turned:
            joined[channels_of(values.ravel()).max(axis=1).reshape(values.shape) > 127 * mask.is_lossy] = ids[number]
            continue
        if mask.is_lossy or mask.is_turned or values.shape != joined.shape or _overlap(joined, values):
            first, second = (sorted(files.keys) * 2)[:2]
            raise SourceError(
                f"{quoted(first)} and {quoted(second)} are masks of one image, and cannot be joined since they "
                "overlap, differ in size, are lossy or have an orientation; keep one mask for each image"
            )
        joined = np.maximum(joined, values)
    if joined.max() >= COLOUR:
        image = Image.fromarray(channels_of(joined.ravel()).reshape(*joined.shape, 3).astype(np.uint8))
    else:
        image = Image.fromarray(joined.astype(np.uint16 if joined.max() > 255 else np.uint8))
    image.save(buffer := BytesIO(), "PNG")
    return buffer.getvalue()


def _overlap(first: Ints, second: Ints) -> bool:
    """Return whether two masks conflict. Objects may touch, but a large overlap means two annotations of one object."""
    shared = (first > 0) & (second > 0)
    smaller = min(np.count_nonzero(first), np.count_nonzero(second))
    return bool(2 * shared.sum() > smaller or (first != second)[shared].any())
