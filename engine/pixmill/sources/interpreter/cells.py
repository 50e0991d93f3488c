"""Reads tags, values, captions, one-hot classes and kept columns from table cells or text files."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

import numpy as np

from pixmill.base.arrays import Mask
from pixmill.base.columns import TextColumn
from pixmill.base.display import printable
from pixmill.base.errors import SourceError
from pixmill.sources.description.schema import TargetSpec, Value
from pixmill.sources.interpreter.files import Found
from pixmill.sources.interpreter.rows import Rows
from pixmill.sources.interpreter.table import ROW_NUMBER
from pixmill.sources.interpreter.texts import Texts
from pixmill.sources.labels import tidy
from pixmill.sources.roots import texts_of
from pixmill.sources.tables.grid import Grid
from pixmill.sources.targets.cells import Cells
from pixmill.sources.targets.tags import marks_of
from pixmill.targets.columns import Column

MAX_TEXT_BYTES = 1 << 20


def cells_of(rows: Rows, target: TargetSpec) -> list[Cells]:
    """Return the columns that `from` names, with the image of each of their rows."""
    columns, others = defaultdict[str, list[str]](list), list[Value]()
    for value in target.values:
        table, dot, column = value.name.partition(".")
        if dot and column != ROW_NUMBER and all(column not in sheet.constants for sheet in rows.tables[table].sheets):
            columns[table].append(column)
        else:
            others.append(value)
    parts = [part for table, names in columns.items() for part in _from_table(rows, table, names)]
    if others:
        owners, filled = rows.by_table_row(others)
        names = [next(value.names(), target.name).rpartition(".")[2] for value in others]
        if not (len({*names}) == len(names) > 1 or target.kind == "values"):
            names = [f"labels{number or ''}" for number in range(len(names))]
        by_name = {name: texts.column() for name, texts in zip(names, filled, strict=True)}
        grid = Grid.of_columns(by_name, len(owners), target.where, rows.listing.keys[owners])
        is_known = np.any([each.codes >= 0 for each in filled], axis=0)
        parts.append(Cells(grid, range(grid.width), np.where(is_known, owners, -1)))
    return parts


def _from_table(rows: Rows, name: str, columns: Sequence[str]) -> Iterator[Cells]:
    table = rows.tables[name]
    spare = np.flatnonzero(~table.has_image) if table.key else table.rows[:0]
    numbers, owners = np.append(table.rows, spare), np.append(table.images, np.full(len(spare), -1))
    order = np.argsort(numbers, kind="stable")
    edges = np.searchsorted(numbers[order], table.starts)
    for sheet, start, first, stop in zip(table.sheets, table.starts, edges, edges[1:], strict=False):
        own = order[first:stop]
        yield Cells(sheet.grid.take(numbers[own] - start), table.columns(sheet, columns), owners[own])


def cells_of_files(found: Found, target: TargetSpec, shown: str) -> Cells:
    """Return a cell for each image's text file, or with `format: lines` for each of its lines."""
    used, texts = found.files.in_reading_order(found.numbers), dict[int, list[str]]()
    for number, (_, text) in zip(used.tolist(), texts_of(found.files.take(used), "", MAX_TEXT_BYTES), strict=True):
        if isinstance(text, SourceError):
            raise SourceError(f"{printable(shown)}/{text}")
        lines = [*filter(None, map(str.strip, text.split("\n")))]
        if target.kind == "multilabel":
            texts[number] = [", ".join(lines) + "," * bool(lines)]
        elif target.kind == "values" and len(text.split()) > 1 and "[" not in text:
            texts[number] = [f"[{' '.join(text.split())}]"]
        else:
            texts[number] = (lines if target.format == "lines" else [text.strip()]) or [""]
    lists = [texts[number] for number in found.numbers.tolist()]
    pairs = np.repeat(np.arange(len(lists)), [*map(len, lists)])
    columns = {target.name if target.kind == "values" else "labels": TextColumn.of(chain.from_iterable(lists))}
    grid = Grid.of_columns(columns, len(pairs), printable(shown), found.files.keys[found.numbers[pairs]])
    return Cells(grid, [0], found.images[pairs])


def has_cells(parts: Sequence[Cells], count: int) -> Mask:
    owners = np.concatenate([part.owners for part in parts])
    return np.bincount(owners + 1, minlength=count + 1)[1:] > 0


def as_classes(parts: Sequence[Cells], count: int, is_one_hot: bool) -> tuple[list[Texts], tuple[str, ...]]:
    """Return the class that each part gives the images, and the order of one-hot columns."""
    choices, spellings = [], dict[str, str]()
    for part in parts:
        codes, is_own = np.full(count, -1), part.owners >= 0
        if not is_one_hot:
            codes[part.owners[is_own]] = np.flatnonzero(is_own)
            choices.append(Texts(part.grid.column(part.numbers[0]), codes, "cell", part.grid.place))
            continue
        names = [spellings.setdefault(name.casefold(), name) for name in map(tidy, map(part.name, part.numbers))]
        codes[part.owners[is_own]] = len(names)
        for place, number in enumerate(part.numbers):
            marked = np.flatnonzero(is_own & (marks_of(part.grid.column(number)) == 1))
            if len(twice := marked[~np.isin(codes[part.owners[marked]], (place, len(names)))]):
                part.refuse(number, int(twice[0]), "is a second mark for its image; pass --task multilabel")
            codes[part.owners[marked]] = place
        choices.append(Texts(TextColumn.of([*names, ""]), codes))
    return choices, tuple(spellings.values())


def kept_columns(rows: Rows, keep: Mapping[str, Value]) -> dict[str, Column]:
    """Return the columns that `keep` names. An image with no row has empty cells."""
    columns = {}
    for name, value in keep.items():
        cells, (table, dot, column) = rows.fill(value).column(), value.name.partition(".")
        is_text = dot and any(column in sheet.texts for sheet in rows.tables[table].sheets)
        columns[name] = Column(cells, None) if is_text else Column.of(cells)
    return columns
