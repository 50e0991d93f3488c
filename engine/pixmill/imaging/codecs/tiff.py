"""TIFF files of 8-bit grey or RGB in strips, which are uncompressed, or compressed with LZW or Deflate."""

import struct

import numpy as np

from pixmill.imaging.codecs.deflate import inflate
from pixmill.imaging.codecs.lines import MOST_SIDE, Context, Lines
from pixmill.native import Kernels

_WIDTH, _HEIGHT, _BITS, _COMPRESSION, _PHOTOMETRIC = 256, 257, 258, 259, 262
_OFFSETS, _BANDS, _STRIP_ROWS, _COUNTS, _PREDICTOR = 273, 277, 278, 279, 317
_SAMPLE_FORMAT = 339
_USUAL = {266: 1, 274: 1, 284: 1, _SAMPLE_FORMAT: 1}
"""Fill order, orientation, planes and sample format: any other value needs Pillow."""
_UNUSUAL = {322, 338, 700, 32997}
"""Tiles, extra bands, XMP and volumes."""
_READ = {
    _WIDTH,
    _HEIGHT,
    _BITS,
    _COMPRESSION,
    _PHOTOMETRIC,
    _OFFSETS,
    _BANDS,
    _STRIP_ROWS,
    _COUNTS,
    _PREDICTOR,
    *_USUAL,
}
_INTEGERS = {3: "H", 4: "I"}
_RAW, _LZW, DEFLATE = 1, 5, (8, 32946)
EXPANDED = (_RAW, _LZW, *DEFLATE)
"""The compressions that `expand` takes."""
_LAYOUTS = {(1, 1): "L", (2, 3): "RGB"}
_SUB = 1
"""TIFF's horizontal predictor is this filter of PNG's."""


def read(data: bytes, context: Context, rows: int | None) -> Lines | None:
    try:
        tags = _first_directory(data)
        (width,), (height,), (colours,), (bands,) = (
            tags[_WIDTH],
            tags[_HEIGHT],
            tags[_PHOTOMETRIC],
            tags.get(_BANDS, (1,)),
        )
        (compression,), (predictor,) = tags.get(_COMPRESSION, (_RAW,)), tags.get(_PREDICTOR, (1,))
        layout, size, strip_rows = _LAYOUTS[colours, bands], (width, height), min((*tags.get(_STRIP_ROWS, ()), height))
        strips = [slice(at, at + count) for at, count in zip(tags[_OFFSETS], tags[_COUNTS], strict=True)]
        is_usual = tags[_BITS] == (8,) * bands and all(
            {*tags.get(tag, [value])} == {value} for tag, value in _USUAL.items()
        )
    except (KeyError, ValueError, struct.error):
        return None
    if not is_usual or compression not in EXPANDED or predictor not in (1, 1 + (compression != _RAW)):
        return None
    if not (0 < width <= MOST_SIDE and 0 < strip_rows <= height <= MOST_SIDE):
        return None
    if len(strips) != -(-height // strip_rows) or not all(0 < part.start < part.stop <= len(data) for part in strips):
        return None
    stride = width * len(layout)
    context.admit(size, 2 * stride * height)
    strips, step = strips[: rows and -(-rows // strip_rows)], stride * strip_rows
    view, out = memoryview(data), np.empty(min(step * len(strips), stride * height), np.uint8).data
    for number, strip in enumerate(strips):
        if not expand(view[strip], out[number * step : (number + 1) * step], compression, context.kernels):
            return None
    return Lines(out, size, layout, 0, stride, len(layout) * (predictor == 2), _SUB)


def _first_directory(data: bytes) -> dict[int, tuple[int, ...]]:
    """Return the values of the tags that are read. Raises `ValueError`, `KeyError` or `struct.error` for anything odd.

    Pillow's parser passes over damaged entries, and a lost predictor would change every pixel.
    """
    order = {b"II*\0": "<", b"MM\0*": ">"}[data[:4]]
    (start,) = struct.unpack_from(f"{order}I", data, 4)
    (entries,) = struct.unpack_from(f"{order}H", data, start)
    struct.unpack_from(f"{order}I", data, end := start + 2 + 12 * entries)  # The link to the next page must be there.
    tags, last = {}, -1
    for at in range(start + 2, end, 12):
        tag, kind, count, place = struct.unpack_from(f"{order}HHII", data, at)
        if tag <= last or tag in _UNUSUAL:
            raise ValueError
        if (last := tag) in _READ:
            if count != 1 and tag not in (_BITS, _OFFSETS, _COUNTS, _SAMPLE_FORMAT):
                raise ValueError
            form = struct.Struct(f"{order}{count}{_INTEGERS[kind]}")
            tags[tag] = form.unpack_from(data, place if form.size > 4 else at + 8)
    return tags


def expand(strip: memoryview, out: memoryview, compression: int, kernels: Kernels) -> bool:
    """Decompress a strip or a tile. Return whether it is valid, and fills `out` exactly."""
    if compression == _LZW:
        return kernels.expand_lzw(strip, out)
    data = strip if compression == _RAW else inflate(strip, len(out))
    if data is None or len(data) != len(out):
        return False
    out[:] = data
    return True
