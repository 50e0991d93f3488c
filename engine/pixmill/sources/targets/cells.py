"""Target columns of a table with each row's image, and parsers for single cells."""

import ast
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from pixmill.base.arrays import Ints
from pixmill.base.display import quoted
from pixmill.base.errors import SourceError
from pixmill.base.numbers import MISSING
from pixmill.sources.labels import whole_number
from pixmill.sources.tables import vocabulary as words
from pixmill.sources.tables.grid import Grid

_YES = ("true", "t", "yes", "y", "x", "✓", "✔", "wahr", "ja", "vrai", "oui", "是")
_NO = ("false", "f", "no", "n", "falsch", "nein", "faux", "non", "否")

_TAGS = re.compile(r"tags?|keywords|genres?|attributes?(?:ids)?|findinglabels|categories|classes|labelname")
_QUOTED = r"""u?'(?:[^'\\\n]|\\[^\n])*'|"(?:[^"\\\n]|\\[^\n])*\""""
_QUOTED_ITEMS = re.compile(rf"[\[({{]\s*(?:(?:{_QUOTED})\s*(?:,\s*)?)*[\])}}]")


@dataclass(frozen=True)
class Cells:
    grid: Grid
    numbers: Sequence[int]
    """The columns that hold the targets."""
    owners: Ints
    """Each row's image, or -1."""

    def name(self, number: int) -> str:
        return self.grid.name(number) or f"column {number + 1}"

    def told(self, number: int, row: int) -> str:
        """Return the start of an error message about one cell."""
        return f"{self.grid.place(row)}: {quoted(self.grid.column(number)[row][:80])} in {self.grid.title(number)}"

    def refuse(self, number: int, row: int, fault: str) -> NoReturn:
        raise SourceError(f"{self.told(number, row)} {fault}")


def locate(columns: Sequence[tuple[Cells, int]], row: int) -> tuple[Cells, int, int]:
    """Return the table, column and row of a cell, given its index in some concatenated columns."""
    starts = np.cumsum([0, *(len(part.grid) for part, _ in columns)])
    which = int(np.searchsorted(starts, row, side="right")) - 1
    return *columns[which], row - int(starts[which])


def mark_of(cell: str) -> int | None:
    """Return 1 for yes, 0 or -1 for no, and None for any other cell."""
    if (word := cell.lower()) in _YES or word in _NO:
        return int(word in _YES)
    return number if (number := whole_number(cell.replace("−", "-"))) in (-1, 0, 1) else None


def list_items(cell: str) -> list[Any] | None:
    """Parse a list as JSON, Python or numpy write it. Return None for any other cell."""
    if cell.startswith("["):
        with suppress(ValueError, RecursionError):
            return list(json.loads(cell))
    if _QUOTED_ITEMS.fullmatch(cell):
        with suppress(ValueError, SyntaxError):
            return [ast.literal_eval(item) for item in re.findall(_QUOTED, cell)]
    return None


def are_mostly_marks(cells: Sequence[str]) -> bool:
    """Return whether nearly all cells say yes or no. A stray cell must get an error, and not hide its column."""
    filled = [cell.lower() for cell in cells if cell.lower() not in MISSING]
    strays = {cell for cell in set(filled) if mark_of(cell) is None}
    return len(strays) < 3 and 4 * sum(cell in strays for cell in filled) <= len(filled)


def lists_labels(name: str) -> bool:
    return words.plain(name) in words.LABEL_WORDS or bool(_TAGS.fullmatch(words.plain(name)))
