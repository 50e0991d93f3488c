"""Parses regression values from columns of numbers."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from pixmill.base.arrays import Floats
from pixmill.base.columns import TextColumn
from pixmill.base.display import counted, quoted
from pixmill.base.errors import SourceError
from pixmill.base.lookup import find_last
from pixmill.base.numbers import is_number, read_numbers
from pixmill.sources.labels import class_name
from pixmill.sources.listing import Listing
from pixmill.sources.request import Request
from pixmill.sources.tables.grid import MAX_COLUMNS, SAMPLE_ROWS
from pixmill.sources.targets.cells import Cells, locate
from pixmill.targets.values import Values

_EXACT_UP_TO = 1 << 24


def with_values(listing: Listing, parts: Sequence[Cells], request: Request) -> Listing:
    found: dict[str, list[tuple[Cells, int, Floats]]] = {}
    for part in parts:
        sample = part.grid.sample()
        commas = [cell for number in part.numbers for cell in sample.column(number) if "," in cell and is_number(cell)]
        for number in part.numbers:
            for name, values in _columns(part, number, commas[:SAMPLE_ROWS]):
                found.setdefault(name, []).append((part, number, values))
    numbers = np.full((len(listing), len(found)), np.nan, np.float32)
    for column, (name, pieces) in zip(numbers.T, found.items(), strict=True):
        _fill(column, name, pieces, request.report.warnings)
    return replace(listing, classes=tuple(found), class_order="own", targets=Values(numbers))


def _fill(column: Floats, name: str, pieces: Sequence[tuple[Cells, int, Floats]], warnings: list[str]) -> None:
    values = np.concatenate([values for *_, values in pieces])
    owners = np.where(np.isnan(values), -1, np.concatenate([part.owners for part, *_ in pieces]))

    def told(index: int) -> str:
        part, number, row = locate([(part, number) for part, number, _ in pieces], index)
        return part.told(number, row)

    lasts = find_last(owners, owners)
    if len(clashes := np.flatnonzero((owners >= 0) & (values != values[lasts]))):
        cells = f"{told(int(clashes[0]))} and {told(int(lasts[clashes[0]]))}"
        raise SourceError(f"{cells} are for one image, which has one value; remove a row")
    if len(huge := np.flatnonzero(abs(values) > np.finfo(np.float32).max)):
        raise SourceError(f"{told(int(huge[0]))} is too large for float32; scale the column")
    is_rounded = (abs(values) > _EXACT_UP_TO) & (values % 1 == 0) & (values.astype(np.float32) != values)
    if count := int(is_rounded.sum()):
        warnings.append(f"float32 rounds {counted(count, 'whole number')} in {quoted(name)}; --keep-column keeps them")
    column[owners[owners >= 0]] = values[owners >= 0]


def _columns(part: Cells, number: int, commas: Sequence[str]) -> Iterator[tuple[str, Floats]]:
    """Yield the name and numbers of a column. A column of lists, such as points, gives one for each item."""
    column, name = part.grid.column(number), class_name(part.name(number))
    if ord("[") not in column.blob:
        yield name, _numbers(part, number, column, commas)
        return
    lists = [re.findall(r"[^][\s,]+", cell) for cell in column]
    width = max(map(len, lists))
    if odd := [row for row, items in enumerate(lists) if items and (len(items) != width or width > MAX_COLUMNS)]:
        part.refuse(
            number, odd[0], f"has {len(lists[odd[0]]):,} numbers; give each image as many, {MAX_COLUMNS:,} at most"
        )
    for place in range(width):
        cells = TextColumn.of(items[place] if items else "" for items in lists)
        yield f"{name}_{place}" if width > 1 else name, _numbers(part, number, cells, ())


def _numbers(part: Cells, number: int, column: TextColumn, commas: Sequence[str]) -> Floats:
    """Parse a column of numbers. `commas` are cells of other columns, which may show what a comma or point means."""
    found = read_numbers(column)
    if commas:
        joint = read_numbers([*column, *commas])
        if not joint.fault or (joint.is_doubt and joint.place < len(column)):
            found = joint
    if found.fault:
        part.refuse(number, found.place, found.fault)
    return found.values[: len(column)]
