"""Decodes a file with stock Pillow into an upright 8-bit image, or rejects it with a reason."""

import math
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from io import BytesIO
from typing import NamedTuple

from PIL import Image, ImageFile, features

from pixmill.base import formats
from pixmill.base.faults import Fault, Rejected
from pixmill.imaging import uncommon
from pixmill.imaging.colour import flatten, load_eight_bits
from pixmill.imaging.geometry import frame, inverse_orientation, turned
from pixmill.imaging.metadata import read_orientation, strip_metadata, trusts_xmp
from pixmill.imaging.profiles import foreign_profile
from pixmill.settings.recipe import Recipe, Size

_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_MARGIN = 2
"""A JPEG decoded at reduced scale keeps this many pixels for each one of the row, on each axis."""

Reserve = Callable[[int], None]
"""Told the bytes that decoding will take, before they are taken. It may wait."""


class Decoded(NamedTuple):
    image: Image.Image
    """Upright, in mode L or RGB, and perhaps at reduced scale."""
    size: Size
    """The upright size at full scale."""


def decode(data: bytes, recipe: Recipe, reserve: Reserve, reduce: bool) -> Decoded:
    """Decode a file into an upright image.

    Raises `Rejected`, but lets `MemoryError` pass: lack of memory is no fault of the image.

    `reduce` lets a JPEG decode at reduced scale. That serves statistics, but no row: fine detail aliases and is
    clipped otherwise, and the result shows no trace of it.
    """
    kind = identify(data)
    if kind == "JPEG" and data.endswith(bytes(32)):
        data = data.rstrip(b"\0")  # A download that stopped in a preallocated file; zeros would decode as picture.
    profile = foreign_profile(data) if recipe.srgb else None

    def admit(pixels: int, need: int) -> None:
        if pixels > recipe.max_pixels:
            raise Rejected(Fault.TOO_MANY_PIXELS, pixels)
        reserve(need)

    def finish(image: Image.Image) -> Decoded:
        orientation = read_orientation(image) if recipe.exif else 1
        return _upright(flatten(image, profile, recipe, kind == "TIFF"), image.size, orientation)

    with our_settings():
        if kind == "TIFF" and not uncommon.suits_pillow(data):
            return finish(uncommon.read_tiff(data, recipe, admit))
        try:
            return _decode(data, b"", profile, kind, recipe, reserve, reduce)
        except (Rejected, MemoryError):
            raise
        except Exception as error:  # Decoders raise many kinds of error, and the bytes are in memory already.
            fault = fault_of(str(error).lower(), data)
        if kind == "JPEG" and (image := uncommon.read_jpeg(data, admit)):
            return finish(image)
        bare, exif = strip_metadata(data, kind)
        if len(bare) < len(data):
            try:
                return _decode(bare, exif, profile, kind, recipe, reserve, reduce)
            except (Rejected, MemoryError):
                raise
            except Exception:
                pass
    raise Rejected(fault)


def fault_of(message: str, data: bytes) -> Fault:
    """Return the fault that a decoder's lower-case message stands for."""
    if "unsupported" in message or data[12:16] == b"CgBI":  # Apple's own kind of PNG.
        return Fault.ODD_VARIANT
    return Fault.TRUNCATED if "truncated" in message else Fault.CORRUPT


def _decode(
    data: bytes, exif: bytes, profile: bytes | None, kind: str, recipe: Recipe, reserve: Reserve, reduce: bool
) -> Decoded:
    reopen = partial(_open, data, kind)
    image = reopen()
    width, height = stored = image.size
    if width * height > recipe.max_pixels:
        raise Rejected(Fault.TOO_MANY_PIXELS, width * height)
    if exif:
        image.info["exif"] = exif
    # A PNG's EXIF block may follow its pixels, so it is read after them.
    orientation = 1 if kind == "PNG" else read_orientation(image, trusts_xmp(recipe))
    scale = 1
    if reduce and kind == "JPEG":
        scale = _draft(image, recipe, orientation if recipe.exif else 1)
    reserve(_peak_bytes(image, kind, width * height))
    flat = flatten(load_eight_bits(image, reopen, recipe), profile, recipe, kind == "TIFF")
    if kind == "JPEG" and _ends_early(image, data, scale):
        raise Rejected(Fault.TRUNCATED)
    if kind == "PNG":
        orientation = read_orientation(image, trusts_xmp(recipe))
    if kind == "TIFF":  # Pillow has turned it upright while loading.
        stored, orientation = flat.size, 1 if recipe.exif else inverse_orientation(orientation)
    elif not recipe.exif:
        orientation = 1
    return _upright(flat, stored, orientation)


def _upright(flat: Image.Image, stored: Size, orientation: int) -> Decoded:
    return Decoded(turn(flat, orientation), turned(stored, orientation))


def turn(image: Image.Image, orientation: int) -> Image.Image:
    """Apply an EXIF orientation, so that the image is upright."""
    return image.transpose(_TURNS[orientation]) if orientation != 1 else image


def turn_back(image: Image.Image, orientation: int) -> Image.Image:
    return turn(image, inverse_orientation(orientation))


def _open(data: bytes, kind: str) -> ImageFile.ImageFile:
    return Image.open(BytesIO(data), formats=[kind])


def _ends_early(image: Image.Image, data: bytes, scale: int) -> bool:
    """Return whether a JPEG's end marker comes before its last block, where libjpeg silently fills in grey.

    More bytes before the marker change nothing in a whole scan, while a cut one decodes them.
    """
    corner = image.getpixel((image.width - 1, image.height - 1))
    head, marker, tail = data.rpartition(b"\xff\xd9")
    if corner not in (128, (128, 128, 128), (127, 127, 127, 127)) or not marker:
        return False
    longer = _open(head + b"\x55" * 256 + marker + tail, "JPEG")
    longer.draft(None, (longer.width // scale, longer.height // scale))
    return longer.size == image.size and longer.tobytes() != image.tobytes()


def _draft(image: Image.Image, recipe: Recipe, orientation: int) -> int:
    """Have a JPEG decode at the smallest scale that serves every size, and return the divisor."""
    stored = image.size
    width, height = upright = turned(stored, orientation)
    across = down = 0.0
    for size in recipe.sizes:
        (left, top, right, bottom), rect = frame(upright, size, recipe.fit)
        across, down = max(across, rect[2] * width / (right - left)), max(down, rect[3] * height / (bottom - top))
    drafted = image.draft(None, turned((math.ceil(_MARGIN * across), math.ceil(_MARGIN * down)), orientation))
    return round(stored[0] / drafted[1][2]) if drafted else 1


def _peak_bytes(image: Image.Image, kind: str, stored_pixels: int) -> int:
    """Return an upper estimate of the bytes of the decoded image and of its converted and rotated copies."""
    plain = image.mode in ("L", "RGB") and kind in ("JPEG", "PNG", "BMP", "PPM") and "transparency" not in image.info
    coefficients = 6 * stored_pixels if image.info.get("progressive") else 0
    return image.width * image.height * (9 if plain else 17) + coefficients


def identify(data: bytes) -> str:
    """Return the name of a file's format, or raise `Rejected` if it cannot be decoded here."""
    kind = formats.sniff(data)
    if kind is None:
        head = data[:64].lstrip(b"\xef\xbb\xbf \t\r\n").lower()
        if head.startswith((b"<!doctype", b"<html", b"<head")):
            raise Rejected(Fault.WEB_PAGE)
        if head.startswith(b"version https://git-lfs"):
            raise Rejected(Fault.LFS_POINTER)
        raise Rejected(Fault.NOT_AN_IMAGE if data else Fault.EMPTY)
    if not has_codec(kind):
        raise Rejected(Fault.NEEDS_HEIC if kind == "HEIF" else Fault.NEEDS_CODEC)
    return kind


@cache
def has_codec(kind: str) -> bool:
    if kind == "HEIF":
        try:
            import pillow_heif
        except ImportError:
            return False
        pillow_heif.register_heif_opener()
    feature = {"JPEG": "jpg", "PNG": "zlib", "WEBP": "webp", "AVIF": "avif"}.get(kind)
    return feature is None or bool(features.check(feature))


@contextmanager
def _override_settings() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="PIL|pillow_heif")  # The caller's other threads keep their warnings.
        saved = Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES
        Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES = None, False
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES = saved


_settings_lock, _overridden, _users = threading.Lock(), ExitStack(), 0


@contextmanager
def our_settings() -> Iterator[None]:
    """Set Pillow's global options for the length of a block. The caller's program may have set them otherwise.

    Threads share them: the first to come sets them, and the last to leave puts the caller's back.
    """
    global _users
    with _settings_lock:
        if not _users:
            _overridden.enter_context(_override_settings())
        _users += 1
    try:
        yield
    finally:
        with _settings_lock:
            _users -= 1
            if not _users:
                _overridden.close()
