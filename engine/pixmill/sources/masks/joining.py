"""Joining the masks of an image that has one file for each object, such as `7_mask.png` and `7_mask_1.png`."""

import re
from collections import defaultdict
from io import BytesIO

import numpy as np
from PIL import Image

from pixmill.base.arrays import Ints
from pixmill.base.columns import TextColumn
from pixmill.base.display import quoted
from pixmill.base.errors import SourceError
from pixmill.base.faults import Rejected
from pixmill.imaging.masks.files import read_mask
from pixmill.imaging.masks.legend import COLOUR, channels_of
from pixmill.sources.listing import Listing
from pixmill.sources.masks.matching import are_marked
from pixmill.sources.paths import stem

_NUMBER = re.compile(r"(?<=[a-zA-Z])[-_ ]\d+$")


def further_masks(names: TextColumn, found: Ints) -> dict[int, list[int]]:
    """Return, for each matched mask that has any, the unmatched ones whose names only add a number to its own."""
    free = np.setdiff1d(np.arange(len(names)), found)
    numbered = defaultdict(list)
    for row in free[are_marked(names[free])].tolist():
        if (base := _NUMBER.sub("", stem(names[row]))) != stem(names[row]):
            numbered[base].append(row)
    matched = np.unique(found[found >= 0]).tolist() if numbered else []
    return {row: numbered[stem(names[row])] for row in matched if stem(names[row]) in numbered}


def join(files: Listing, max_pixels: int) -> bytes:
    """Return one PNG with the foreground of all files, or no bytes if one is unreadable. Raises `SourceError`."""
    files = files.take(files.in_reading_order(np.arange(len(files))))
    try:
        masks = [read_mask(each if isinstance(each, bytes) else b"", max_pixels) for each in files.read()]
    except Rejected:
        return b""
    joined = np.zeros(masks[0].samples.shape, np.int64)
    for mask in masks:
        values = mask.coding.values_of(mask.samples, by_index=False, bit=255).clip(0)
        if mask.is_lossy or mask.is_turned or values.shape != joined.shape or _overlap(joined, values):
            first, second = sorted(files.keys)[:2]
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
    """Objects may touch, but masks that share much of their area are rival annotations of one object."""
    shared = (first > 0) & (second > 0)
    smaller = min(np.count_nonzero(first), np.count_nonzero(second))
    return bool(2 * shared.sum() > smaller or (first != second)[shared].any())
