"""A layer whose rows differ in length: their bytes with no header, and an array of offsets."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pixmill.base.arrays import Ints
from pixmill.base.errors import DatasetError
from pixmill.base.ragged import Ragged
from pixmill.store import npy
from pixmill.store.rows.extents import Extents


@dataclass(frozen=True)
class RaggedLayer:
    """Describes a file of variable-length rows, and the npy file of their offsets."""

    file_name: str
    offsets_name: str
    row_bytes = None

    def header(self, rows: int) -> bytes:
        return b""

    def index(self, lengths: Ints) -> dict[str, NDArray[np.generic]]:
        return {self.offsets_name: np.concatenate([[0], np.cumsum(lengths, dtype="<i8")])}

    def placeholder(self) -> bytes:
        return b""

    def extents(self, folder: Path, rows: int | None = None) -> Extents:
        path = folder / f"{self.offsets_name}.npy"
        if rows is not None:
            return Extents.end_to_end(folder / self.file_name, 0, np.diff(npy.map_offsets(path, rows)))
        try:
            every = self.extents(folder, (path.stat().st_size - len(npy.header("<i8", (0,)))) // 8 - 1)
        except (OSError, DatasetError):
            return Extents.end_to_end(folder / self.file_name, 0, np.zeros(0, np.int64))
        return every.take(every.are_whole())

    def map(self, folder: Path, rows: int) -> Ragged[np.uint8]:
        offsets = npy.map_offsets(folder / f"{self.offsets_name}.npy", rows)
        return Ragged(npy.map_bytes(folder / self.file_name, int(offsets[-1])), offsets)
