"""Decodes plain PNGs that already have the target's size, where opening a file costs Pillow more than its pixels."""

from __future__ import annotations

import struct
import zlib
from typing import TYPE_CHECKING

from pixmill.native._png import unfilter

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_START = b"\x89PNG\r\n\x1a\n\x00\x00\x00\x0dIHDR"
_END = b"\x00\x00\x00\x00IEND\xae\x42\x60\x82"
_HEADER = struct.Struct(">II5sI")
_HEADER_END = len(_START) + _HEADER.size
_CHUNK = struct.Struct(">I4s")
_CHANNELS = {b"\x08\x00\x00\x00\x00": 1, b"\x08\x02\x00\x00\x00": 3}  # 8-bit grey or RGB, not interlaced
# Chunks that change neither Pillow's pixels nor the orientation. Text under other keywords can hold EXIF or XMP.
_INERT_SIZES = {b"gAMA": {4}, b"cHRM": {32}, b"sRGB": {1}, b"pHYs": {9}, b"tIME": {7}, b"bKGD": {2, 6}, b"sBIT": {1, 3}}
_INERT_KEYWORDS = (b"Software\0", b"Comment\0", b"date:")


def decode_png(data: bytes, out: NDArray[np.uint8]) -> bool:
    """Fill `out`, C-contiguous (1 or 3, H, W), exactly as Pillow would, if `data` is a plain PNG of that size.

    False leaves `out` untouched: Pillow must decide.
    """
    if not data.startswith(_START) or not data.endswith(_END) or len(data) < _HEADER_END:
        return False
    width, height, kind, checksum = _HEADER.unpack_from(data, len(_START))
    channels = _CHANNELS.get(kind)
    if not channels or (height, width) != out.shape[1:] or zlib.crc32(data[12 : _HEADER_END - 4]) != checksum:
        return False
    stream = _join_pixel_chunks(data)
    if stream is None:
        return False
    inflater = zlib.decompressobj()
    try:
        # One byte over, so that a stream with too much in it shows.
        rows = inflater.decompress(stream, height * (1 + width * channels) + 1)
    except zlib.error:
        return False
    return inflater.eof and not inflater.unused_data and unfilter(rows, channels, out)


def _join_pixel_chunks(data: bytes) -> bytes | None:
    parts: list[bytes] = []
    start, limit, pixels_end = _HEADER_END, len(data) - len(_END), 0
    while start < limit:
        size, name = _CHUNK.unpack_from(data, start)
        body, end = start + 8, start + 8 + size
        if end + 4 > limit or zlib.crc32(data[start + 4 : end]) != int.from_bytes(data[end : end + 4], "big"):
            return None
        if name == b"IDAT" and pixels_end in (0, start):
            parts.append(data[body:end])
            pixels_end = end + 4
        elif not _is_inert(name, data[body:end]):
            return None
        start = end + 4
    return b"".join(parts)


def _is_inert(name: bytes, body: bytes) -> bool:
    if name == b"tEXt":
        return body.startswith(_INERT_KEYWORDS)
    return name == b"iCCP" or len(body) in _INERT_SIZES.get(name, ())
