"""Finds which rows of a table are titles, which is the header, and which are data."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from pixmill.base.display import examples
from pixmill.base.errors import SourceError
from pixmill.sources.paths import has_extension
from pixmill.sources.tables import vocabulary as words
from pixmill.sources.tables.grid import SAMPLE_ROWS, Grid
from pixmill.sources.tables.matching import Matcher

_MOST_TITLE_ROWS = 30


class UnmatchedError(SourceError):
    """A table, or one of its rows, names no image."""


def under_names(grid: Grid, needed: Collection[str]) -> Grid:
    """Return the rows below the first that has most of the `needed` names, with that row as their header."""
    names, usual = {*map(words.plain, needed)} - {""}, int(np.bincount(grid.widths, minlength=1).argmax())
    top = [grid.row(index) for index in range(min(len(grid), _MOST_TITLE_ROWS))]
    merits = [
        (len(names & {*map(words.plain, row)}), len(row) >= usual - 1 and len(row) >= min(usual, 2)) for row in top
    ]
    if not top:
        return grid
    body = _under(grid, merits.index(max(merits)))
    if len(body) and len(body.header or ()) == int(body.widths.min()) - 1 > 2:
        return replace(body, header=("", *(body.header or ())))  # R and CelebA leave the first column unnamed.
    return body


def with_names(grid: Grid, names: Sequence[str]) -> Grid:
    """Give a grid these names as its header. A header row that a program has added to the file is dropped."""
    top = [[*map(words.plain, grid.row(index))] for index in range(min(len(grid), _MOST_TITLE_ROWS))]
    if (plain := [*map(words.plain, names)]) in top:
        grid = _under(grid, top.index(plain))
    return replace(grid, header=tuple(names))


def looks_like_id(cell: str) -> bool:
    return has_extension(cell) or (bool(re.search("[0-9/]", cell)) and not re.search(r"^#|:\s|\s\S+\s", cell))


def find_body(grid: Grid, matcher: Matcher, has_header: bool | None) -> Grid:
    """Return the data rows with their header, if any, and without the titles above them."""
    if grid.header is not None:
        return grid
    top = [grid.row(index) for index in range(min(len(grid), _MOST_TITLE_ROWS))]
    data = [any(map(has_extension, row)) or bool(matcher.resembles(row).any()) for row in top]
    usual = int(np.bincount(grid.widths[: 10 * SAMPLE_ROWS], minlength=1).argmax())
    # A title can hold a number that is also an image's id, so a header is also looked for below one.
    named = [index for index, row in enumerate(top) if _is_header(row, usual, matcher) and sum(data[:index]) < 4]
    named = [index for index in named if not any(data[i] and _is_like_body(grid, i) for i in range(index))]
    if named and has_header is not False:
        best = max(
            named, key=lambda index: (sum(words.plain(cell) in words.HEADER_WORDS for cell in top[index]), index)
        )
        return _under(grid, best)
    first = next((index for index in range(len(top)) if _is_like_body(grid, index, data[index])), 0)
    if has_header is not False and first and len(names := top[first - 1]) == usual - 1 > 2 and names[0][:1] != "#":
        return replace(grid.take(slice(first, None)), header=("", *names))  # R and CelebA leave the first unnamed.
    if has_header is None:
        has_header = first > 0 and len(top[first - 1]) == usual > 1
    elif has_header and not (first and len(top[first - 1]) == usual):
        first += 1
    return _under(grid, first - 1) if has_header and top else grid.take(slice(first, None))


def _is_header(row: Sequence[str], usual: int, matcher: Matcher) -> bool:
    names = [words.plain(cell) for cell in row]
    if len(row) < min(usual, 2) or any(map(has_extension, row)) or not words.HEADER_WORDS.intersection(names):
        return False
    if len(set(names)) > 1 and words.HEADER_WORDS.issuperset(names):
        return True
    is_sure = names[0] in words.PATH_WORDS | words.ID_WORDS and not matcher.resembles(row[:1]).any()
    return is_sure or not (matcher.resembles(row).any() or any(cell.isdigit() for cell in row))


def _is_like_body(grid: Grid, index: int, names_image: bool = False) -> bool:
    """Return whether a row looks like the rows at the table's end."""
    row = grid.row(index)
    if any(map(has_extension, row)):
        return not row[0].startswith("#")
    later = [grid.row(number) for number in range(max(index + 1, len(grid) - 8), len(grid))]
    if names_image and (len(row) == 1 or not later):
        return True
    if not any(len(other) == len(row) for other in later):
        return not later
    if len(row) > 1 and _recurs(grid, index):
        return True
    shape = [(looks_like_id(cell), cell.isdigit()) for cell in row]
    for other in later:
        if len(other) == len(row) and not any(map(has_extension, other)):
            theirs = [(looks_like_id(cell), cell.isdigit()) for cell in other]
            is_id = [ours == its and ours[0] for ours, its in zip(shape, theirs, strict=True)]
            if is_id[0] or (shape == theirs and (any(is_id) or names_image)):
                return True
    return False


def _recurs(grid: Grid, index: int) -> bool:
    """Return whether a row's last cell occurs again below, as a label does and a column's name does not."""
    last = int(grid.widths[index]) - 1
    return grid.row(index)[last] in set(grid.take(slice(index + 1, index + 20 * SAMPLE_ROWS)).column(last))


def _under(grid: Grid, index: int) -> Grid:
    header, body = tuple(grid.row(index)), grid.take(slice(index + 1, None))
    # Tables that were joined repeat their header.
    lasts = grid.column(len(header) - 1).hashes()
    alike = np.flatnonzero(lasts[index + 1 :] == lasts[index])
    is_data = np.ones(len(body), bool)
    is_data[alike] = [tuple(body.row(int(row))) != header for row in alike]
    return replace(body.take(is_data), header=header)


def check_widths(grid: Grid) -> None:
    """Raise for a row with too many cells. A delimiter inside a value would shift its later cells."""
    counts = np.bincount(grid.widths, minlength=3)
    width = len(grid.header) if grid.header else max(2, len(counts) - 1 - int(counts[::-1].argmax()))
    for row in map(int, np.flatnonzero(grid.widths > width)):
        cells = grid.row(row)
        if not cells[0].startswith("#"):
            raise SourceError(
                f"{grid.place(row)}: has {len(cells)} cells, but the {'header' if grid.header else 'usual row'} has "
                f"{width}: {examples(cells, len(cells), 6)}. Put quotes around a value that holds the delimiter, or "
                "check --delimiter; an image can have only one label"
            )


def without_remarks(grid: Grid, image: int, matcher: Matcher) -> Grid:
    """Drop comments and totals. Any other row that has no file is reported later."""
    firsts, ids = grid.column(0), grid.column(image)
    is_data = np.ones(len(grid), bool)
    suspects = np.flatnonzero(np.fromiter((first.startswith(b"#") for first in firsts.iter_raw()), bool, len(grid)))
    is_data[suspects] = matcher.resembles(ids[suspects])
    for row in range(len(grid) - 1, max(0, len(grid) - 4), -1):
        if looks_like_id(ids[row]) or matcher.resembles([ids[row]])[0]:
            break
        is_data[row] &= not re.match(r"(?i)(grand )?total\b|sum\b|count\b|合计|总计|\(?[0-9,]+ rows", firsts[row])
    if len(blank := np.flatnonzero(is_data & (np.diff(ids.offsets) == 0))):
        cells = grid.row(blank[0])
        raise UnmatchedError(
            f"{grid.place(blank[0])}: names no image in {grid.title(image)}, only {examples(cells, len(cells), 6)}; "
            "fill it in or remove the row"
        )
    if len(breaks := np.flatnonzero(ids.blob == ord("\n"))):
        row = int(np.searchsorted(ids.offsets, breaks[0], side="right")) - 1
        raise SourceError(f"{grid.place(row)}: a cell runs over several lines; check its quotation marks")
    return grid.take(is_data)
