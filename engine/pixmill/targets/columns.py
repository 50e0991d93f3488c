"""The columns of `--keep-column`, which are stored beside targets of any kind."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixmill.base.arrays import Index
from pixmill.base.columns import TextColumn
from pixmill.base.numbers import read_numbers
from pixmill.targets.protocol import ArrayFiles, open_texts

TYPES = ("int64", "float64", "text")
README = """
## Columns

`manifest.json` lists the kept columns under `columns`, with their types. Number `i`, from 0, has its cells as UTF-8 in
`<split>/column_i_text.npy` and `column_i_offsets.npy`, and as numbers in `column_i.npy` unless it is text.
"""

_WHOLE = re.compile(rb"-?[0-9]{1,18}")
_ID = re.compile(rb"[-+]?0[0-9]|\+[0-9]{7}|-?[0-9]{16,}$")
"""A leading zero, a telephone's plus, or more digits than a float keeps."""


@dataclass(frozen=True)
class Column:
    """One kept column. Its cells stay as they were written, so it loses nothing when an append makes it text."""

    cells: TextColumn
    numbers: NDArray[Any] | None

    @staticmethod
    def of(cells: TextColumn) -> Column:
        distinct, places = cells.distinct()
        raws = [*distinct.iter_raw()]
        if all(_WHOLE.fullmatch(raw) and b"%d" % int(raw) == raw for raw in raws):
            return Column(cells, np.array([*map(int, raws)], np.int64)[places])
        found = None if any(map(_ID.match, raws)) else read_numbers(distinct)
        return Column(cells, None if found is None or found.fault else found.values[places])

    @property
    def type(self) -> str:
        return "text" if self.numbers is None else self.numbers.dtype.name

    @staticmethod
    def open(files: ArrayFiles, stem: str, rows: int, dtype: str) -> Column:
        cells = open_texts(files, f"{stem}_text", f"{stem}_offsets", rows)
        return Column(cells, None if dtype == "text" else files.array(stem, dtype, (rows,)))

    def arrays(self, stem: str) -> dict[str, NDArray[Any]]:
        numbers = {} if self.numbers is None else {stem: self.numbers}
        return {f"{stem}_text": self.cells.blob, f"{stem}_offsets": self.cells.offsets, **numbers}

    def take(self, index: Index) -> Column:
        return Column(self.cells[index], None if self.numbers is None else self.numbers[index])

    def plain(self, row: int) -> object:
        if self.numbers is None:
            return self.cells[row]
        return self.numbers[row].item() if np.isfinite(self.numbers[row]) else None


def joined_column(parts: Sequence[Column]) -> Column:
    cells, filled = TextColumn.concatenate([part.cells for part in parts]), [p for p in parts if len(p.cells)] or parts
    if len({part.type for part in filled}) > 1:
        return Column.of(cells)
    numbers = [part.numbers for part in filled if part.numbers is not None]
    return Column(cells, np.concatenate(numbers) if numbers else None)
