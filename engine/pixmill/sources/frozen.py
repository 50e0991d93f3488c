"""Read-only numpy columns. A constant column has a stride of zero, so it takes no memory at any length."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pixmill.base.arrays import Index, Item
from pixmill.base.columns import TextColumn
from pixmill.system.files import HOLDS_OPEN_FILES, sync_file


def _is_uniform(column: NDArray[Any]) -> bool:
    return len(column) > 0 and (len(column) == 1 or column.strides == (0,))


def freeze(values: NDArray[Any], dtype: DTypeLike, count: int) -> NDArray[Any]:
    """Return a read-only column of `count` rows. A scalar array is repeated in every row."""
    if values.ndim and len(values) != count:
        raise ValueError(f"a column has {len(values):,} rows, and its listing {count:,}")
    if values.ndim and _is_uniform(values):
        values = values[:1]
    return np.broadcast_to(values.astype(dtype, copy=False), (count,))


def compact(column: NDArray[Item]) -> NDArray[Item]:
    """Return the column with a stride of zero if all its values are equal."""
    is_constant = len(column) and (column == column[0]).all()
    return np.broadcast_to(column[:1].copy(), column.shape) if is_constant else column


def take(column: NDArray[Item], index: Index, count: int) -> NDArray[Item]:
    """Return `column[index]`, which has `count` rows, without expanding a constant column."""
    return np.broadcast_to(column[:1], (count,)) if _is_uniform(column) else column[index]


def concatenate(columns: Sequence[NDArray[Item]]) -> NDArray[Item]:
    filled = [column for column in columns if len(column)]
    if filled and all(_is_uniform(column) and column[0] == filled[0][0] for column in filled):
        return np.broadcast_to(filled[0][:1], (sum(map(len, filled)),))
    return np.concatenate(columns)


def save(folder: Path, name: str, column: NDArray[Item], durable: bool = True) -> NDArray[Item]:
    """Write a column and return it memory-mapped. A constant column is written as its one value.

    Unless it must be `durable`, the file is not synced, and a constant column needs none.
    """
    if not durable and _is_uniform(column):
        return np.broadcast_to(column[:1].copy(), column.shape)
    with (folder / f"{name}.npy").open("wb") as file:
        values = np.ascontiguousarray(column[:1] if _is_uniform(column) else column)
        np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(values))
        file.write(values.view(np.uint8).data)
        if durable:
            sync_file(file)
    return load(folder, name, len(column))


def load(folder: Path, name: str, count: int | None = None) -> NDArray[Any]:
    values = np.asarray(np.load(folder / f"{name}.npy", mmap_mode=None if HOLDS_OPEN_FILES else "r"))
    values.flags.writeable = False
    return values if count is None else np.broadcast_to(values, (count,))


def save_texts(folder: Path, name: str, texts: TextColumn) -> TextColumn:
    return TextColumn(save(folder, name, texts.blob), save(folder, f"{name}_offsets", texts.offsets))


def load_texts(folder: Path, name: str) -> TextColumn:
    return TextColumn(load(folder, name), load(folder, f"{name}_offsets"))
