"""Transforms bounding boxes to match their image's EXIF rotation and its resize."""

from io import BytesIO

import numpy as np
from PIL import Image

from pixmill import native
from pixmill.base import formats
from pixmill.base.arrays import Floats, Ints, Mask
from pixmill.base.faults import Rejected
from pixmill.imaging.codecs import png
from pixmill.imaging.decode import decode, has_codec, our_settings
from pixmill.imaging.geometry import frame, inverse_orientation, turned
from pixmill.imaging.metadata import read_orientation, trusts_xmp
from pixmill.imaging.uncommon import tiff_header
from pixmill.settings.recipe import Recipe, Size


def read_header(data: object, xmp: bool = True) -> tuple[Size, int] | None:
    """Return an encoded image's upright size and its EXIF orientation, or None if it has no valid header."""
    if not isinstance(data, bytes):
        return None
    if unturned := _unturned_size(data):
        return unturned, 1
    if not (kind := formats.sniff(data)) or not has_codec(kind):
        return None
    with our_settings():
        try:
            image = Image.open(BytesIO(data), formats=[kind])
            size, orientation = image.size, read_orientation(image, xmp)
        except Exception:  # Pillow raises many kinds of error on broken files.
            return _decoded_header(data)
    return size if kind == "TIFF" else turned(size, orientation), orientation  # Pillow gives a TIFF's upright size.


def orientation_of(data: object, xmp: bool = True) -> int:
    """Return an encoded image's EXIF orientation, or 1 if it has no valid header."""
    return (read_header(data, xmp) or (None, 1))[1]


def _unturned_size(data: bytes) -> Size | None:
    """Return the size of an ordinary PNG or JPEG with no orientation. Pillow decodes a whole PNG to look for one."""
    if file := png.parse(data, True):
        return file.size
    header = kernels.probe(data) if (kernels := native.load()) else None
    return header[:2] if header and header[2] == 1 else None


def _decoded_header(data: bytes) -> tuple[Size, int] | None:
    """Return the size and orientation of a file that Pillow cannot open."""
    try:
        if formats.sniff(data) == "TIFF":
            size, orientation = tiff_header(data)
            return turned(size, orientation), orientation
        return decode(data, Recipe(), lambda _: None, reduce=False).size, 1
    except Rejected:
        return None


def may_need_turning(declared: Ints, sizes: Ints, exif: bool) -> Mask:
    """Return which images' boxes may need rotating, judged by (N, 2) sizes alone.

    `declared` are the sizes in the annotations, or zeros, and `sizes` the decoded ones.
    """
    is_crosswise = np.sign(declared[:, 0] - declared[:, 1]) * np.sign(sizes[:, 0] - sizes[:, 1]) < 0
    return np.asarray(is_crosswise | (not exif))


def follow_orientation(corners: Floats, declared: Size, data: object, recipe: Recipe) -> Floats:
    """Return relative (n, 4) corners, rotated to match the decoded image."""
    return turn_corners(corners, orientation_to_follow(declared, data, recipe))


def orientation_to_follow(declared: Size, data: object, recipe: Recipe) -> int:
    """Return the EXIF orientation that turns annotations as their decoded image lies.

    They were drawn on the image as labelling tools show it, unless their file states the other shape.
    """
    if recipe.exif and not all(declared):
        return 1
    (width, height), orientation = header = read_header(data) or ((1, 1), 1)
    is_shown_turned = trusts_xmp(recipe) or read_header(data, xmp=False) == header
    agreement = (declared[0] - declared[1]) * (width - height) if orientation > 4 else 0
    is_drawn_turned = agreement > 0 if agreement else is_shown_turned
    if is_drawn_turned == (recipe.exif and is_shown_turned):
        return 1
    return inverse_orientation(orientation) if is_drawn_turned else orientation


def turn_points(points: Floats, orientation: int) -> Floats:
    """Apply an EXIF orientation to points whose last axis has x and y, as shares of the image."""
    points = points[..., ::-1] if orientation > 4 else points
    return np.where([orientation in (2, 3, 6, 7), orientation in (3, 4, 7, 8)], 1 - points, points)


def turn_corners(corners: Floats, orientation: int) -> Floats:
    if orientation == 1:
        return corners
    return np.sort(turn_points(corners.reshape(-1, 2, 2), orientation), axis=1).reshape(-1, 4)


def placements(sizes: Ints, target: Size, fit: str) -> Floats:
    """Return the (N, 4) x, y, width and height of each whole image in its row. One with no size fills its row."""
    distinct, inverse = np.unique(sizes, axis=0, return_inverse=True)
    found = np.zeros((len(distinct), 4))
    for placement, (width, height) in zip(found, distinct.tolist(), strict=True):
        size = (width, height) if width and height else target
        (left, top, right, bottom), (x, y, across, down) = frame(size, target, fit)
        zoom_x, zoom_y = across / (right - left), down / (bottom - top)
        placement[:] = x - left * zoom_x, y - top * zoom_y, size[0] * zoom_x, size[1] * zoom_y
    return found[inverse.reshape(-1)]
