"""Reads a table of corrections, which has a key and a label on each line."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pixmill.base.arrays import Ints
from pixmill.base.columns import TextColumn
from pixmill.base.display import counted, examples, printable, quoted
from pixmill.base.errors import SourceError
from pixmill.pipeline.appending.existing import ExistingRows
from pixmill.sources.fs import access
from pixmill.sources.tables import vocabulary
from pixmill.sources.tables.body import check_widths, find_body
from pixmill.sources.tables.grid import MAX_TABLE_BYTES, Grid
from pixmill.sources.tables.matching import Matcher, shared_prefixes, tidy_path
from pixmill.sources.tables.parsing import read_grid
from pixmill.sources.tables.records import cell_text
from pixmill.store.report import find_rows, text_of


@dataclass(frozen=True)
class Corrections:
    """A table of corrections, with its keys matched to the dataset's rows."""

    keys: TextColumn
    rows: Ints
    """The row that each key names, or -1."""
    labels: TextColumn
    place: Callable[[int], str]
    grid: Grid
    key_column: int = -1


def read_corrections(
    given: Path | Mapping[str, object], column: str | None, existing: ExistingRows, warnings: list[str]
) -> Corrections:
    """Read a file or a dict of corrections. Unknown keys give a warning, or an error if no key is known."""
    if isinstance(given, Mapping):
        keys, labels = TextColumn.of(map(str, given)), TextColumn.of(map(str, given.values()))
        rows = find_rows(existing.keys, keys)
        found = Corrections(keys, rows, labels, lambda row: f"labels[{quoted(keys[row])}]", _grid_of(given, keys))
    else:
        found = _read_table(given, column, existing)
    missed = np.flatnonzero(found.rows < 0)
    if len(missed) and (unknown := len(missed) - _count_left_out(existing, found.keys[missed])):
        message = (
            f"{found.place(int(missed[0]))}: the dataset has no row for {counted(len(missed), 'key')} "
            f"({examples(found.keys[missed[:3]], len(missed))}); keys here look like {quoted(existing.keys[0])}"
        )
        if unknown == len(found.rows):
            raise SourceError(message)
        warnings.append(message)
    return found


def _count_left_out(existing: ExistingRows, keys: TextColumn) -> int:
    return int((existing.has_excluded(keys) | existing.has_rejected(keys)).sum())


def _grid_of(given: Mapping[str, object], keys: TextColumn) -> Grid:
    """Turn a dict of corrections into a table. A key may have a list of tags or captions, or a dict of values."""
    records = [own if isinstance(own, Mapping) else {"labels": own} for own in given.values()]
    names = dict.fromkeys(name for record in records for name in record)
    columns = {
        str(name): TextColumn.of(cell_text(record.get(name), keeps_lists=True) for record in records) for name in names
    }
    return Grid.of_columns(columns, len(records), "labels", keys)


def _read_table(path: Path, column: str | None, existing: ExistingRows) -> Corrections:
    if not access.kind_of(path):
        raise SourceError(f"{printable(path)}: no such file; check the path")
    raw = access.read_whole(path, MAX_TABLE_BYTES)

    def read(matcher: Matcher) -> Corrections:
        grid = find_body(read_grid(raw, printable(path), matcher.evidence), matcher, bool(column) or None)
        if not len(grid):
            raise SourceError(f"{grid.where}: has no rows; check that it is the right file")
        check_widths(grid)
        numbers = _columns(grid, column, matcher, existing.manifest.kind.is_the_label)
        keys, labels = (TextColumn.of(map(text_of, grid.column(number))) for number in numbers)
        return Corrections(keys, find_rows(existing.keys, keys), labels, grid.place, grid, numbers[0])

    with suppress(SourceError):  # A table of exact keys needs no index of the dataset's names, which takes seconds.
        if ((found := read(Matcher.of(TextColumn.of(())))).rows >= 0).all() and all("." in key for key in found.keys):
            return found
    found = read(matcher := Matcher.of(existing.keys))
    missed = np.flatnonzero((found.rows < 0) & ~existing.has_excluded(found.keys) & ~existing.has_rejected(found.keys))
    paths, splits = TextColumn.of(map(tidy_path, found.keys[missed])), np.full(len(missed), -1)
    for prefix in ["", *shared_prefixes(paths)] if len(missed) else ():
        tails = TextColumn.of(each[len(prefix) :] for each in paths)
        found.rows[missed] = matcher.match(tails, "/", splits, lambda row: found.place(int(missed[row])))
        if (found.rows >= 0).any():
            break
    return found


def _columns(grid: Grid, label_column: str | None, matcher: Matcher, needs_labels: bool) -> tuple[int, int]:
    """Return the column of the keys and that of the labels.

    Other targets may have several columns, which are chosen later.
    """
    names = [*map(vocabulary.plain, grid.header or ())]
    if label_column:
        labels = [number for number, name in enumerate(names) if name == vocabulary.plain(label_column)]
    else:
        labels = [number for number, name in enumerate(names) if _names_labels(name)]
    others = [number for number in range(grid.width) if number not in labels]
    if others:
        naming = vocabulary.PATH_WORDS | vocabulary.ID_WORDS
        named = [number for number in others if naming.intersection(names[number : number + 1])]
        keys = max(named or others, key=lambda number: matcher.evidence(grid.column(number)[:200]))
        if not needs_labels:
            return keys, keys
        if not labels and not label_column and grid.width == 2:
            return keys, 1 - keys
        if len(labels) == 1:
            return keys, labels[0]
    raise SourceError(
        f"{grid.where}: needs a column of keys and one of labels, and has "
        f"{examples(grid.header or grid.row(0), grid.width, 12)}; name that of the labels with --label-column"
    )


def _names_labels(name: str) -> bool:
    """Return whether a column's name suggests labels.

    `new_label` beside `label` makes two, so the user must choose. An audit's `other_label` belongs to another row.
    """
    return name != "otherlabel" and (name in vocabulary.LABEL_WORDS or bool(re.search("label|class|correct", name)))
