"""The bands of a TIFF as they are stored. tifffile parses it, and only the strips or tiles that are needed are read."""

import math
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from io import BytesIO
from itertools import product
from typing import Any

import numpy as np

from pixmill.base.arrays import Pixels
from pixmill.imaging import uncommon
from pixmill.imaging.codecs.tiff import DEFLATE, EXPANDED, expand
from pixmill.imaging.deep.resizing import Area
from pixmill.native import Kernels

_DIFFERENCES = 2
_GDAL_NODATA = 42113


def read_page(data: bytes, page: Any, kernels: Kernels | None, areas: Sequence[Area] | None) -> Pixels:
    """Return a page's (bands, H, W) values. With `areas`, those that lie in none of them are undefined."""
    is_own = kernels is not None and _is_expanded(page)
    uncommon.check_storage(page, len(data), is_own)
    planes, _, height, width, together = page.shaped
    stored = page.dtype.newbyteorder(page.parent.byteorder)
    if page.is_final:
        values = np.frombuffer(data, stored, page.size, page.dataoffsets[0]).reshape(
            planes, -1, height, width, together
        )
        return values[:, 0, :, :, 0] if together == 1 else values[0, 0].transpose(2, 0, 1)
    tall, wide = (page.tilelength, page.tilewidth) if page.is_tiled else (min(page.rowsperstrip, height), width)
    down, across = math.ceil(height / tall), math.ceil(width / wide)
    wanted = {
        place
        for lines, columns in areas or [(slice(0, height), slice(0, width))]
        for place in product(_touched(lines, tall, down), _touched(columns, wide, across))
    }
    values, view = np.empty((planes, height, width, together), page.dtype), memoryview(data)
    tile = np.empty((tall, wide, together), stored)
    for plane, (y, x) in product(range(planes), sorted(wanted)):
        number = (plane * down + y) * across + x
        out = values[plane, y * tall : (y + 1) * tall, x * wide : (x + 1) * wide]
        segment = view[page.dataoffsets[number] :][: page.databytecounts[number]]
        whole = tile if page.is_tiled else out
        if not segment:  # A sparse file leaves out what holds no data.
            out[...] = page.nodata
        elif not (is_own and kernels and _expand(segment, whole.data.cast("B"), page.compression, kernels)):
            decoded = page.decode(bytes(segment), number, jpegtables=page.jpegtables, jpegheader=page.jpegheader)[0]
            out[...] = decoded[0, : len(out), : out.shape[1]]
        elif page.predictor == _DIFFERENCES:
            np.add.accumulate(whole[: len(out), : out.shape[1]], 1, out.dtype, out)
        elif whole is tile:
            out[...] = whole[: len(out), : out.shape[1]]
    return values[..., 0] if together == 1 else values[0].transpose(2, 0, 1)


def _is_expanded(page: Any) -> bool:
    """Return whether pixmill's own decompressors take the page. They need no `codecs` extra."""
    if page.dtype is None or page.bitspersample != 8 * page.dtype.itemsize or page.fillorder != 1:
        return False
    is_plain = page.predictor == 1 or (page.predictor == _DIFFERENCES and page.dtype.kind != "f")
    return bool(is_plain and page.compression in EXPANDED and page.parent.byteorder == "<")


def _expand(segment: memoryview, out: memoryview, compression: int, kernels: Kernels) -> bool:
    """Decompress into `out`. On noisy values libdeflate, from the `codecs` extra, is faster than ISA-L."""
    if compression not in DEFLATE or not _has_libdeflate():
        return expand(segment, out, compression, kernels)
    import imagecodecs

    try:
        return len(imagecodecs.deflate_decode(segment, out=out)) == len(out)
    except RuntimeError:
        return False


@cache
def _has_libdeflate() -> bool:
    return bool(find_spec("imagecodecs") and import_module("imagecodecs").DEFLATE.available)


def _touched(span: slice, side: int, count: int) -> range:
    return range(span.start // side, min(count, math.ceil(span.stop / side)))


def stack_of(file: Any) -> Any:
    """Return the series that holds a file's bands as pages or as a volume, or None if the first page has them all."""
    page = file.pages.first
    if not (file.pages.is_multipage or page.imagedepth > 1 or page.is_imagej):
        return None
    return series if (series := file.series[0]).size > page.size or page.imagedepth > 1 else None


def read_stack(series: Any) -> Pixels:
    """Return the (bands, H, W) values of such a series."""
    values, axes = series.asarray(maxworkers=1), series.axes
    if axes == "QYX" and values.shape[2] < min(values.shape[:2]):  # tifffile saves an HWC array as H pages.
        return np.asarray(values.transpose(2, 0, 1))
    values = np.moveaxis(values, (axes.index("Y"), axes.index("X")), (-2, -1))
    return np.asarray(values.reshape(-1, *values.shape[-2:]))


def stated_nodata(page: Any) -> float | None:
    """Return the value that GDAL's tag names as missing."""
    try:
        return float(page.tags.valueof(_GDAL_NODATA))
    except (TypeError, ValueError):
        return None


def to_tiff(image: Pixels, nodata: float | None = None, compress: bool = True) -> bytes:
    """Return a lossless file of (C, H, W) values."""
    import tifffile

    tifffile.imwrite(
        file := BytesIO(),
        image if len(image) > 1 else image[0],
        photometric="rgb" if len(image) == 3 else "minisblack",
        planarconfig="separate" if len(image) > 1 else None,
        compression="zlib" if compress else None,
        compressionargs={"level": 1} if compress else None,
        extratags=[] if nodata is None else [(_GDAL_NODATA, "s", 0, f"{nodata:.17g}", True)],
        metadata=None,
        software=False,
        maxworkers=1,
    )
    return file.getvalue()
