"""A table's cells as text, before any row or column has a meaning."""

import re
from array import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pixmill.base.arrays import Index, Ints
from pixmill.base.columns import TextBuilder, TextColumn
from pixmill.base.display import quoted
from pixmill.base.errors import SourceError
from pixmill.sources.tables.vocabulary import plain

MAX_TABLE_BYTES = 1 << 30
MAX_COLUMNS = 4096
SAMPLE_ROWS = 200

Row = tuple[int, Sequence[str]]
"""The line on which a row begins, and its cells."""


@dataclass(frozen=True)
class Grid:
    """A table's non-blank rows, without their trailing empty cells. Cell 0 is empty, and fills short rows."""

    where: str
    form: str
    """The detected format, for messages."""
    cells: TextColumn
    starts: Ints
    widths: Ints
    lines: Ints
    header: tuple[str, ...] | None = None
    classes: tuple[str, ...] = ()
    """The class names in id order, if the file states them."""
    unit: str = "line"
    """What `lines` counts."""
    names: TextColumn | None = None
    """The file that each number of `lines` stands for, where the rows come from many."""

    @staticmethod
    def of(rows: Iterable[Row], where: str, form: str) -> "Grid":
        cells, numbers, count = TextBuilder(), array("q"), 1
        cells.add(b"")
        for line, row in rows:
            texts = [cell.strip() for cell in row]
            while texts and not texts[-1]:
                texts.pop()
            if len(texts) > MAX_COLUMNS:
                raise SourceError(
                    f"{where} line {line:,}: has over {MAX_COLUMNS:,} cells; keep the image and its label"
                )
            if texts:
                numbers.extend((count, len(texts), line))
                count += len(texts)
                for text in texts:
                    cells.add(text.encode("utf-8", "replace"))
        starts, widths, lines = np.frombuffer(numbers, np.int64).reshape(-1, 3).T
        return Grid(where, form, cells.finish(), starts, widths, lines)

    @staticmethod
    def of_columns(columns: Mapping[str, TextColumn], rows: int, where: str, names: TextColumn | None = None) -> "Grid":
        """Build a grid from whole columns. Messages call a row by its name in `names`, or else its number from 0."""
        cells = TextColumn.concatenate([TextColumn.of([""]), *columns.values()])
        by_row = np.append(0, 1 + np.arange(len(columns) * rows).reshape(len(columns), rows).T)
        starts, widths = 1 + len(columns) * np.arange(rows), np.full(rows, len(columns))
        return Grid(where, "", cells[by_row], starts, widths, np.arange(rows), tuple(columns), unit="row", names=names)

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def width(self) -> int:
        return max(int(self.widths.max(initial=0)), len(self.header or ()))

    def row(self, index: int) -> list[str]:
        return list(self.cells[self.starts[index] : self.starts[index] + self.widths[index]])

    def column(self, number: int) -> TextColumn:
        return self.cells[np.where(self.widths > number, self.starts + number, 0)]

    def take(self, index: Index) -> "Grid":
        return replace(self, starts=self.starts[index], widths=self.widths[index], lines=self.lines[index])

    def place(self, index: int) -> str:
        if self.names is not None:
            return f"{self.where}, in {quoted(self.names[int(self.lines[index])])}"
        return f"{self.where} {self.unit} {self.lines[index]:,}"

    def sample(self) -> "Grid":
        return self.take(slice(None, None, max(1, len(self) // SAMPLE_ROWS)))

    def is_unique(self, number: int) -> bool:
        return len(np.unique(self.column(number).hashes())) == len(self)

    def name(self, number: int) -> str:
        return self.header[number] if self.header and number < len(self.header) else ""

    def find(self, wanted: str) -> int | None:
        """Find a column by its name or that of a kept column, then in any spelling, then by its number from 1."""
        header = self.header or ()
        same = [number for number, name in enumerate(header) if name in (wanted, f"columns.{wanted}")]
        same = same or [number for number, name in enumerate(header) if plain(name) == (plain(wanted) or None)]
        if len(same) > 1:
            raise SourceError(f"{self.where}: has several columns named {quoted(wanted)}; give its number, from 1")
        if not same and re.fullmatch("[0-9]{1,4}", wanted) and 1 <= int(wanted) <= self.width:
            return int(wanted) - 1
        return same[0] if same else None

    def number(self, wanted: str) -> int | None:
        """Find a column as `find` does, except that its exact name wins over that of a kept column."""
        return self.header.index(wanted) if self.header and self.header.count(wanted) == 1 else self.find(wanted)

    def require(self, wanted: str, flag: str) -> int:
        """Return the column that a flag names, or raise."""
        if (number := self.number(wanted)) is None:
            raise SourceError(
                f"{self.where}: has no column named {quoted(wanted)}; give {flag} one of "
                f"{self.titles(range(self.width))}, or a number from 1"
            )
        return number

    def title(self, number: int) -> str:
        return quoted(self.name(number)) if self.name(number) else f"column {number + 1}"

    def titles(self, numbers: Sequence[int]) -> str:
        return ", ".join(map(self.title, numbers[:12])) + ", ..." * (len(numbers) > 12)
