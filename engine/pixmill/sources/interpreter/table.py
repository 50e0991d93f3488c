"""A table of a description, joined to the images."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from pixmill.base.arrays import Ints, Mask
from pixmill.base.columns import TextColumn
from pixmill.base.display import quoted
from pixmill.base.errors import SourceError
from pixmill.settings.command import AmbiguityError
from pixmill.sources.interpreter.texts import Texts
from pixmill.sources.labels import SEVERAL
from pixmill.sources.tables.body import looks_like_id
from pixmill.sources.tables.grid import Grid

ROW_NUMBER = "#"
OTHERS = "*"


@dataclass(frozen=True)
class Sheet:
    """One of a table's files."""

    grid: Grid
    constants: Mapping[str, str] = field(default_factory=dict)
    """The columns that its path gives: the names in its pattern, and the `split` that it is listed under."""
    folder: str = ""
    """The absolute path from which the paths in it start."""
    identity: Hashable = None
    source: int = -1
    """The root that it lies in, if that is one of the images'."""
    texts: frozenset[str] = frozenset()
    """The columns that the file declares to be text, though they may look like numbers."""

    def column(self, name: str) -> TextColumn | None:
        if name in self.constants:
            return TextColumn.of([self.constants[name]])[np.zeros(len(self.grid), np.int64)]
        if (number := self.grid.number(name)) is not None:
            return self.grid.column(number)
        return TextColumn.of(map(str, range(1, len(self.grid) + 1))) if name == ROW_NUMBER else None


@dataclass(frozen=True)
class Table:
    """The files of one table, and the pairs of an image and a row that the join found."""

    name: str
    where: str
    sheets: Sequence[Sheet]
    images: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    rows: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    """Each pair of an image and one of its rows, in the order of the rows. Rows count on through the sheets."""
    key: str = ""
    """The column that names the images, if every row is about images of its own."""
    taken: frozenset[str] = frozenset()
    """The columns that are used for something other than targets."""

    @cached_property
    def starts(self) -> Ints:
        return np.cumsum([0, *(len(sheet.grid) for sheet in self.sheets)])

    @cached_property
    def has_image(self) -> Mask:
        return np.bincount(self.rows, minlength=self.starts[-1]) > 0

    @cached_property
    def ids(self) -> TextColumn:
        """The cells of the column `key`."""
        return self.column(self.key)

    def _sheet_of(self, row: int) -> int:
        return int(np.searchsorted(self.starts, row, side="right")) - 1

    def place(self, row: int) -> str:
        number = self._sheet_of(row)
        return self.sheets[number].grid.place(row - self.starts[number])

    def column(self, name: str) -> TextColumn:
        """Return a column's cells. A file of the test split may lack it."""
        columns, filled = [sheet.column(name) for sheet in self.sheets], []
        for sheet, column in zip(self.sheets, columns, strict=True):
            is_excused = sheet.constants.get("split") == "test" and any(each is not None for each in columns)
            if column is None and len(sheet.grid) and not is_excused:
                titles = sheet.grid.titles(range(sheet.grid.width))
                raise SourceError(f"{sheet.grid.where}: has no column {quoted(name)} for {self.where}; it has {titles}")
            filled.append(TextColumn.of([""] * len(sheet.grid)) if column is None else column)
        return TextColumn.concatenate(filled)

    def cells(self, name: str) -> Texts:
        """Return a column with a code for each pair."""
        is_path = all(name in sheet.constants for sheet in self.sheets)
        return Texts(self.column(name), self.rows, "name" if is_path else "cell", self.place)

    def texts(self, name: str, keys: TextColumn) -> Texts:
        """Return a column with a code for each of the images `keys`. An image's several rows must agree."""
        cells, codes = self.cells(name), np.full(len(keys), -1)
        codes[self.images[::-1]] = self.rows[::-1]
        if np.count_nonzero(codes >= 0) < len(self.rows):
            images, rows, hashes = self.images[cells.is_filled], self.rows[cells.is_filled], cells.texts.hashes()
            codes[images[::-1]] = rows[::-1]
            if len(clashes := np.flatnonzero(hashes[rows] != hashes[codes[images]])):
                image, row = int(images[clashes[0]]), int(rows[clashes[0]])
                raise AmbiguityError(
                    f"{self.place(row)}: gives {quoted(keys[image])} the {name} {quoted(cells.texts[row])}, but "
                    f"{self.place(codes[image])} gives it {quoted(cells.texts[int(codes[image])])}; an image has one "
                    f"{name}, so remove a row",
                    SEVERAL,
                )
        spare = np.flatnonzero(~self.has_image) if self.key else cells.spare
        if len(spare):
            spare = spare[np.array([*map(looks_like_id, self.ids[spare])], bool)]
        return replace(cells, codes=codes, spare=spare)

    def lines(self, rows: Ints, cells: TextColumn) -> str:
        """Name some rows of one sheet by their line and one cell each."""
        where = self.sheets[self._sheet_of(int(rows[0]))].grid.where
        shown = [f"{self.place(row).removeprefix(where).lstrip(', ')} {quoted(cells[row][:120])}" for row in rows[:3]]
        return ", ".join(shown) + (f" and {len(rows) - 3:,} more" if len(rows) > 3 else "")

    def columns(self, sheet: Sheet, names: Sequence[str]) -> list[int]:
        """Return the numbers of a sheet's columns. `*` stands for all that have no other use."""
        taken = {*map(sheet.grid.number, self.taken)}
        others = [number for number in range(sheet.grid.width) if number not in taken and sheet.grid.name(number)]
        numbers = [number for name in names for number in (others if name == OTHERS else [sheet.grid.number(name)])]
        for name in names if None in numbers else ():
            self.column(name)
        return [number for number in dict.fromkeys(numbers) if number is not None]
