"""PNG files that are not interlaced, animated or turned. ISA-L inflates them, and the kernel undoes their filters."""

import re
import struct
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from isal import isal_zlib
from PIL import Image

from pixmill import native
from pixmill.base.arrays import Ints
from pixmill.imaging import depth
from pixmill.imaging.codecs.deflate import inflate
from pixmill.imaging.codecs.lines import MOST_SIDE, OWN_FILTERS, Context, Lines, smallest_palette
from pixmill.settings.recipe import Size

GREY, RGB, PALETTE, GREY_ALPHA, RGB_ALPHA = 0, 2, 3, 4, 6
_BANDS = {GREY: "L", RGB: "RGB", PALETTE: "P", GREY_ALPHA: "LA", RGB_ALPHA: "RGBA"}
_DEPTHS = {GREY: (1, 2, 4, 8, 16), RGB: (8, 16), PALETTE: (1, 2, 4, 8), GREY_ALPHA: (8, 16), RGB_ALPHA: (8, 16)}
_START = b"\x89PNG\r\n\x1a\n\0\0\0\x0dIHDR"
_HEADER = struct.Struct(">IIBB3s")
_CHUNK = struct.Struct(">I4s")
_CRC = struct.Struct(">I")
_FILTERS = bytes(range(5))
_TEXTS = b"tEXt", b"zTXt", b"iTXt"
_XMP = b"XML:com.adobe.xmp\0"
_XMP_TURN = re.compile(rb'tiff:Orientation(="|>)[02-9]')
_ORIENTATION = 0x0112


class Png(NamedTuple):
    """The header and data chunks of a valid PNG file."""

    size: Size
    bits: int
    colour_type: int
    stream: bytes | memoryview
    palette: bytes
    transparency: bytes | None

    @property
    def line_bytes(self) -> int:
        return (self.size[0] * len(_BANDS[self.colour_type]) * self.bits + 7) // 8

    @property
    def pixel_bytes(self) -> int:
        return max(1, len(_BANDS[self.colour_type]) * self.bits // 8)


def read(data: bytes, context: Context, rows: int | None) -> Lines | None:
    png = parse(data, context.recipe.exif)
    if png is None or (png.transparency is not None and (png.bits == 16 or png.colour_type not in (GREY, PALETTE))):
        return None
    if png.bits == 16:
        return _read_wide(png, context)
    layout, palette = _BANDS[png.colour_type], b""
    if png.colour_type == PALETTE or png.bits < 8 or png.transparency is not None:
        if not (table := _palette(png.colour_type, png.bits, png.palette, png.transparency)):
            return None
        layout, palette = table
    context.admit(png.size, len(data) + png.line_bytes * png.size[1])
    if (filtered := _filtered_lines(png, rows)) is None:
        return None
    index_bits = png.bits if palette else 0
    return Lines(filtered, png.size, layout, 1, png.line_bytes + 1, png.pixel_bytes, OWN_FILTERS, index_bits, palette)


def parse(data: bytes, upright: bool) -> Png | None:
    """Check every chunk, and gather those that the pixels need. With `upright`, a file that is turned gives None."""
    if not data.startswith(_START) or len(data) < len(_START) + _HEADER.size:
        return None
    width, height, bits, colour_type, methods = _HEADER.unpack_from(data, len(_START))
    if methods != b"\0\0\0" or bits not in _DEPTHS.get(colour_type, ()):
        return None
    if not (0 < width <= MOST_SIDE and 0 < height <= MOST_SIDE):
        return None
    view, parts, palette, transparency = memoryview(data), list[memoryview](), b"", None
    at, last, previous = 8, len(data) - 12, b""
    while at <= last:
        length, name = _CHUNK.unpack_from(data, at)
        end = at + 8 + length
        if at + length > last or isal_zlib.crc32(view[at + 4 : end]) != _CRC.unpack_from(data, end)[0]:
            return None
        if name == b"IDAT":
            if parts and previous != name:
                return None
            parts.append(view[at + 8 : end])
        elif name == b"IEND":
            stream = parts[0] if len(parts) == 1 else b"".join(parts)
            return Png((width, height), bits, colour_type, stream, palette, transparency)
        elif name == b"PLTE" and not parts:
            palette = data[at + 8 : end]
        elif name == b"tRNS" and not parts:
            transparency = data[at + 8 : end]
        elif previous and not _is_inert(name, data[at + 8 : end], upright):
            return None
        at, previous = end + 4, name
    return None


def _is_inert(name: bytes, body: bytes, upright: bool) -> bool:
    """Return whether a chunk leaves the pixels and their orientation as they are."""
    if not name.isalpha() or name[:1].isupper() or name in (b"tRNS", b"acTL", b"fcTL", b"fdAT"):
        return False
    if not upright:
        return True
    if name == b"eXIf":
        exif = Image.Exif()
        try:
            exif.load(body)
            return bool(exif.get(_ORIENTATION, 1) == 1)
        except Exception:  # Pillow raises many kinds of error on broken metadata.
            return False
    if name in _TEXTS and body.startswith(_XMP):
        is_plain_text = name == b"iTXt" and body.startswith(b"\0", len(_XMP))
        return is_plain_text and not _XMP_TURN.search(body)
    return name not in _TEXTS or not body.startswith((b"exif\0", b"xmp\0", b"Raw profile type exif\0"))


def _filtered_lines(png: Png, rows: int | None = None) -> bytes | None:
    """Return the first `rows` filtered lines, or all of them. Only the whole stream has a checksum."""
    stride, height = png.line_bytes + 1, png.size[1]
    rows = height if rows is None else min(rows, height)
    filtered = inflate(png.stream, stride * rows, rows == height)
    return None if filtered is None or filtered[::stride].strip(_FILTERS) else filtered


def samples(png: Png, kernels: native.Kernels) -> Ints | None:
    """Return the (H, W, bands) samples as they are stored: uint8 or uint16, and indexes in a palette image."""
    if (filtered := _filtered_lines(png)) is None:
        return None
    height, is_packed = png.size[1], png.bits < 8
    width = png.size[0] if is_packed else png.line_bytes
    lines = Lines(filtered, (width, height), "L", 1, png.line_bytes + 1, png.pixel_bytes)
    if is_packed:
        lines = lines._replace(index_bits=png.bits, palette=bytes(range(256)))
    out = np.empty((1, height, width), np.uint8)
    target = out, (0, 0, width, height), (0, 0, width, height)
    if not native.thread_decoder(kernels).resize(lines, (0, 0, 0), "box", [target], False):
        return None
    return (out.view(">u2").astype(np.uint16) if png.bits == 16 else out).reshape(height, png.size[0], -1)


def _read_wide(png: Png, context: Context) -> Lines | None:
    """Reduce a 16-bit PNG to eight bits. This comes before the resize, since the scale can depend on all samples."""
    context.admit(png.size, len(png.stream) + 4 * png.line_bytes * png.size[1])
    if (wide := samples(png, context.kernels)) is None:
        return None
    layout, narrow = _BANDS[png.colour_type], depth.narrow_png(wide, context.recipe)
    return Lines(narrow.data, png.size, layout, 0, png.size[0] * len(layout))


@lru_cache(maxsize=8)
def _palette(colour_type: int, bits: int, colours: bytes, transparency: bytes | None) -> tuple[str, bytes] | None:
    """Return the layout and the entries of a palette image, or of a grey one that is looked up like one."""
    entries = np.full((256, 4), (0, 0, 0, 255), np.uint8)
    if colour_type == PALETTE:
        count, alphas = len(colours) // 3, transparency or b""
        if len(colours) % 3 or not 0 < count <= 256 or len(alphas) > count:
            return None
        entries[:count, :3] = np.frombuffer(colours, np.uint8).reshape(count, 3)
        entries[: len(alphas), 3] = np.frombuffer(alphas, np.uint8)
    else:
        entries[: 1 << bits, :3] = np.arange(1 << bits)[:, None] * (255 // ((1 << bits) - 1))
        if transparency is not None:
            if len(transparency) != 2 or (level := int.from_bytes(transparency, "big")) >= 1 << bits:
                return None
            entries[level, 3] = 0
    return smallest_palette(entries)
