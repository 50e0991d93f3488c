"""Reads an image's orientation tag, and strips metadata that Pillow fails on."""

import struct
from collections.abc import Iterator

from PIL import Image

from pixmill.settings.recipe import Recipe

_ORIENTATION = 0x0112
_PNG_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")


def trusts_xmp(recipe: Recipe) -> bool:
    """Return whether to apply an orientation that is only in XMP. Labelling tools and OpenCV ignore it."""
    return not recipe.reads_shapes


def read_orientation(image: Image.Image, xmp: bool = True) -> int:
    """Return the EXIF orientation, 1 to 8, or else XMP's. It is 1 where the tag is missing or broken."""
    try:
        value = image.getexif().get(_ORIENTATION, 1)
        if value != 1 and not xmp and image.format != "TIFF" and not image.info.get("Raw profile type exif"):
            exif = Image.Exif()
            exif.load(image.info.get("exif", b""))
            value = exif.get(_ORIENTATION, 1)
    except Exception:  # Pillow raises many kinds of error on broken metadata.
        return 1
    return int(value) if value in range(1, 9) else 1


def strip_metadata(data: bytes, kind: str) -> tuple[bytes, bytes]:
    """Return the file with only what its pixels need, and the EXIF block that it had."""
    if kind == "PNG":
        return _strip_png(data)
    return _strip_jpeg(data) if kind == "JPEG" else (data, b"")


def _strip_png(data: bytes) -> tuple[bytes, bytes]:
    kept, exif, at = bytearray(data[:8]), b"", 8
    while at + 12 <= len(data):
        length, name = struct.unpack_from(">I4s", data, at)
        if name in _PNG_PIXEL_CHUNKS:
            kept += data[at : at + 12 + length]
        elif name == b"eXIf":
            exif = data[at + 8 : at + 8 + length]
        at += 12 + length
    return bytes(kept), exif


def jpeg_segments(data: bytes) -> Iterator[tuple[int, int, int]]:
    """Yield the marker, start and end of each segment before the first scan."""
    at, last = 2, len(data) - 4
    while at <= last and data[at] == 0xFF and (marker := data[at + 1]) != 0xDA:
        if marker == 0xFF:
            at += 1
        else:
            yield marker, at, (at := at + 2 + (data[at + 2] << 8 | data[at + 3]))


def _strip_jpeg(data: bytes) -> tuple[bytes, bytes]:
    kept, exif, end = bytearray(data[:2]), b"", 2
    for marker, at, end in jpeg_segments(data):
        body = data[at + 4 : end]
        says_colour_space = len(body) >= 12 and (marker, body[:4]) in ((0xE0, b"JFIF"), (0xEE, b"Adob"))
        if marker < 0xE0 or says_colour_space:
            kept += data[at:end]
        elif marker == 0xE1 and body.startswith(b"Exif\0\0"):
            exif = exif or body
    return bytes(kept) + data[end:], exif
