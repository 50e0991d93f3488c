"""Writing plain `.npy` files as streams, and reading them as memory maps."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from tokenize import TokenError
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import DTypeLike, NDArray

from pixmill.base.arrays import Bytes, Ints
from pixmill.base.columns import chunks
from pixmill.base.display import printable
from pixmill.base.errors import DatasetError
from pixmill.store.files import FileSet
from pixmill.system.files import claim_blocks
from pixmill.system.maps import prepare_to_fill

REPAIR = "restore it from a copy, or make it again from its images with `pixmill convert --restart`"


def header(dtype: DTypeLike, shape: tuple[int, ...]) -> bytes:
    """Return an npy header. Its length does not depend on the number of rows, so a file can grow in place."""
    buffer = BytesIO()
    fields = {"descr": npy_format.dtype_to_descr(np.dtype(dtype)), "fortran_order": False}
    npy_format.write_array_header_1_0(buffer, {**fields, "shape": tuple(map(int, shape))})
    return buffer.getvalue()


def read_header(file: BinaryIO) -> tuple[np.dtype[Any], tuple[int, ...]]:
    """Return the dtype and shape, and leave `file` at the first row. Raises `ValueError` unless it is C-ordered."""
    try:
        version = npy_format.read_magic(file)
        shape, is_fortran, dtype = npy_format.read_array_header_1_0(file)
    except (SyntaxError, TokenError, TypeError) as error:
        raise ValueError(error) from None
    file.seek(-1, os.SEEK_CUR)  # A header's length is right only if it ends with its line.
    if version != (1, 0) or is_fortran or not shape or file.read(1) != b"\n":
        raise ValueError("not a C-ordered array")
    return dtype, shape


def write_array(files: FileSet, name: str, dtype: DTypeLike, values: NDArray[np.generic]) -> None:
    file = files.create(name)
    file.write(header(dtype, values.shape))
    for part in chunks(len(values), 1 << 20):
        file.write(np.ascontiguousarray(values[part], dtype))
    files.finish(name)


def map_rows(path: Path, dtype: DTypeLike, shape: tuple[int, ...]) -> NDArray[Any]:
    """Map the first `shape[0]` rows read-only. The file may have more, if an append is under way."""
    dtype = np.dtype(dtype)
    with _opened(path) as file:
        found, found_shape = read_header(file)
        if found != dtype or found_shape[1:] != shape[1:]:
            raise DatasetError(f"{printable(path)}: holds {found} {found_shape}, not {dtype} {shape}; {REPAIR}")
        return _map(path, file, dtype, shape)


def map_offsets(path: Path, rows: int, check_all: bool = True) -> Ints:
    """Map an int64 (rows + 1,) array of offsets, and check that they rise from 0."""
    return checked_offsets(np.asarray(map_rows(path, "<i8", (rows + 1,))), path, check_all)


def checked_offsets(offsets: Ints, path: Path | str, check_all: bool = True) -> Ints:
    if offsets[0] != 0 or offsets[-1] < 0 or (check_all and (offsets[1:] < offsets[:-1]).any()):
        raise DatasetError(f"{printable(path)}: is damaged; {REPAIR}")
    return offsets


def map_bytes(path: Path, count: int) -> Bytes:
    """Map the first `count` bytes of a file read-only."""
    with _opened(path) as file:
        return _map(path, file, np.dtype(np.uint8), (count,))


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    try:
        with path.open("rb") as file:
            yield file
    except ValueError:
        raise DatasetError(f"{printable(path)}: has no valid npy header; {REPAIR}") from None
    except OSError as error:
        raise DatasetError(f"{printable(path)}: cannot be read ({error.strerror}); {REPAIR}") from None


def _map(path: Path, file: BinaryIO, dtype: np.dtype[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    size, needed = os.fstat(file.fileno()).st_size, file.tell() + math.prod(shape) * dtype.itemsize
    if size < needed:
        raise DatasetError(f"{printable(path)}: is cut short, at {size:,} bytes of {needed:,}; {REPAIR}")
    return np.memmap(file, dtype, "r", file.tell(), shape) if math.prod(shape) else np.empty(shape, dtype)


def read_rows(path: Path, dtype: np.dtype[Any], rows: int) -> NDArray[Any]:
    """Read a small 1-d array that pixmill wrote. Its header is compared, which is far quicker than parsing it."""
    data, head = path.read_bytes(), header(dtype, (rows,))
    if not data.startswith(head) or len(data) != len(head) + rows * dtype.itemsize:
        raise DatasetError(f"{printable(path)}: is damaged; {REPAIR}")
    return np.frombuffer(data, dtype, rows, len(head))


def create_map(path: Path, dtype: DTypeLike, shape: tuple[int, ...]) -> NDArray[Any]:
    """Create a zeroed, writable memory map.

    Its disk space is reserved now, since a full disk would be a SIGBUS later.
    """
    head = header(dtype, shape)
    size = len(head) + math.prod(shape) * np.dtype(dtype).itemsize
    with path.open("w+b", buffering=0) as file:
        file.write(head)
        claim_blocks(file, size)
        prepare_to_fill(array := np.memmap(file, np.dtype(dtype), "r+", len(head), shape))
        return np.asarray(array)
