"""Uncompressed BMP files of 8, 24 or 32 bits. The kernel reads their lines where they lie."""

import struct

import numpy as np

from pixmill.imaging.codecs.lines import MOST_SIDE, Context, Lines, smallest_palette

_FILE_HEADER = 14
_HEADERS = struct.Struct("<10xIIiiHHI12xI")
_INFO_SIZES = 40, 108, 124


def read(data: bytes, context: Context, rows: int | None) -> Lines | None:
    if len(data) < _HEADERS.size:
        return None
    start, info_size, width, height, planes, bits, compression, colours = _HEADERS.unpack_from(data)
    is_bottom_up, height = height > 0, abs(height)
    if info_size not in _INFO_SIZES or planes != 1 or compression or bits not in (8, 24, 32):
        return None
    colours, stride = (colours or 256) * (bits == 8), (width * bits + 31) // 32 * 4
    if not (0 < width <= MOST_SIDE and 0 < height <= MOST_SIDE) or colours > 256:
        return None
    if not _FILE_HEADER + info_size + 4 * colours <= start <= len(data) - stride * height:
        return None
    context.admit((width, height), 0)
    if is_bottom_up:
        start, stride = start + stride * (height - 1), -stride
    if bits > 8:
        return Lines(data, (width, height), "BGRX"[: bits // 8], start, stride)
    entries = np.full((256, 4), (0, 0, 0, 255), np.uint8)
    entries[:colours, :3] = np.frombuffer(data, np.uint8, 4 * colours, _FILE_HEADER + info_size).reshape(-1, 4)[
        :, 2::-1
    ]
    layout, palette = smallest_palette(entries)
    return Lines(data, (width, height), layout, start, stride, index_bits=8, palette=palette)
