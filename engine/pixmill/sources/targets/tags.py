"""Parses tags from yes/no columns, from cells that list them, and from rows that repeat an image."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from pixmill.base.arrays import Ints
from pixmill.base.columns import TextColumn
from pixmill.base.display import counted
from pixmill.base.numbers import MISSING
from pixmill.base.ragged import Ragged
from pixmill.sources.join import ids_under, merge_classes
from pixmill.sources.labels import Labelling, class_name, read_labels, whole_number
from pixmill.sources.listing import Listing
from pixmill.sources.request import Request
from pixmill.sources.targets.cells import Cells, are_mostly_marks, list_items, lists_labels, locate, mark_of
from pixmill.targets.tags import Tags

_SEPARATORS = ("|", ";", "\n", "\t", ",", "，", "、")
"""The first of these that occurs in a column splits its cells."""
_BLANK, _STRANGE = 2, 3

_Found = tuple[Ints, Labelling]
"""An image, or -1, for each id of the labelling."""


def with_tags(listing: Listing, parts: Sequence[Cells], request: Request) -> Listing:
    are_marked = [are_marks(part) for part in parts]
    found = [_marked(part, request) for part, is_marked in zip(parts, are_marked, strict=True) if is_marked]
    if listed := [part for part, is_marked in zip(parts, are_marked, strict=True) if not is_marked]:
        found.append(_listed(listed, request))
    classes, order = merge_classes([(each.classes, each.order) for _, each in found])
    images, ids = [], []
    for owners, each in [*found, (np.zeros(0, np.int64), Labelling((), "name", np.zeros(0, np.int64)))]:
        images.append(owners)
        ids.append(ids_under(each.classes, classes).astype(np.int64)[each.ids])
    tags = Tags.of_pairs(np.concatenate(images), np.concatenate(ids), len(listing))
    return replace(listing, classes=classes, class_order=order, targets=tags)


def are_marks(part: Cells) -> bool:
    sample = part.grid.sample()
    columns = [sample.column(number) for number in part.numbers]
    if len(columns) == 1:  # A lone column of 0 and 1 under a name such as `labels` lists the tags 0 and 1.
        may_name_tag = bool(part.grid.header) and not lists_labels(part.grid.name(part.numbers[0]))
        return may_name_tag and are_mostly_marks(columns[0])
    filled = [cells for cells in columns if len(cells.blob)]
    return 2 * sum(map(are_mostly_marks, filled)) >= len(filled)


def marks_of(column: TextColumn) -> Ints:
    """Return 1, 0, -1, `_BLANK` or `_STRANGE` for each cell. One-byte cells never become Python objects."""

    def meaning(cell: str) -> int:
        return mark if (mark := mark_of(cell)) is not None else _BLANK if cell.lower() in MISSING else _STRANGE

    lengths, marks = np.diff(column.offsets), np.full(len(column), _BLANK, np.int8)
    by_byte = np.array([meaning(chr(byte)) for byte in range(128)], np.int8)
    marks[lengths == 1] = by_byte[column.blob[column.offsets[:-1][lengths == 1]].clip(max=127)]
    longer, places = column[lengths > 1].distinct()
    marks[lengths > 1] = np.array([*map(meaning, longer)], np.int8)[places]
    return marks


def _marked(part: Cells, request: Request) -> _Found:
    rows, firsts, blanks = [], dict[int, tuple[int, int]](), 0
    for number in part.numbers:
        marks = marks_of(part.grid.column(number))
        for mark in {0, -1, _BLANK, _STRANGE} - firsts.keys():
            if (marks == mark).any():
                firsts[mark] = number, int((marks == mark).argmax())
        rows.append(np.flatnonzero(marks == 1))
        blanks += int((marks == _BLANK).sum())
    if _STRANGE in firsts:
        part.refuse(*firsts[_STRANGE], "says neither yes nor no; fix the cell, or name the tags with --label-column")
    if 0 in firsts and -1 in firsts:
        fault = "stands beside 0 and 1, so it may mean no, or not sure; write 0 or 1, or keep all with --task values"
        part.refuse(*firsts[-1], fault)
    if blanks and firsts.keys() & {0, -1}:
        request.report.warnings.append(
            f"{part.grid.where} has {counted(blanks, 'cell')} with no mark, read as no tag; the first is in "
            f"{part.grid.place(firsts[_BLANK][1])}. --task values keeps such cells as NaN"
        )
    names = [class_name(part.name(number)) for number in part.numbers]
    if len(set(names)) < len(names):
        twice = next(number for number, name in zip(part.numbers, names, strict=True) if names.count(name) > 1)
        part.refuse(twice, 0, "is in one of several columns of that name; rename one")
    ids = np.repeat(np.arange(len(rows)), [*map(len, rows)])
    return part.owners[np.concatenate(rows)], Labelling(tuple(names), "own", ids)


def _listed(parts: Sequence[Cells], request: Request) -> _Found:
    """Read cells that list tags. A row without a file still declares its tags, so a subset gets the same ids."""
    columns = [(part, number) for part in parts for number in part.numbers]
    cells, places = TextColumn.concatenate([part.grid.column(number) for part, number in columns]).distinct()
    owners = np.concatenate([np.where(_are_denied(part), -1, part.owners) for part, _ in columns])
    known = {*request.known_classes, *(request.rules.classes or ()), *(request.rules.label_map or {}).values()}
    lists, doubt = split_tags([*cells], known, len(np.unique(owners[owners >= 0])) < (owners >= 0).sum())
    if doubt:
        part, number, row = locate(columns, int((places == doubt[0]).argmax()))
        part.refuse(number, row, doubt[1])
    by_cell = Ragged.of_counts(np.arange(sum(map(len, lists))), np.array([*map(len, lists)], np.int64))

    def where(item: int) -> str:
        part, _, row = locate(columns, int((places == by_cell.owners[item]).argmax()))
        return part.grid.place(row)

    names = (name for tags in lists for name in tags)
    labelling = read_labels(names, where, request.rules, request.report.warnings, are_tags=True)
    if own := [*dict.fromkeys(name for part in parts for name in part.grid.classes)]:
        classes, order = merge_classes([(own, "own"), (labelling.classes, "name")])
        labelling = Labelling(classes, order, ids_under(labelling.classes, classes)[labelling.ids])
    by_row = by_cell.take(places)
    return owners[by_row.owners], replace(labelling, ids=labelling.ids[by_row.values])


def _are_denied(part: Cells) -> Ints:
    """Return a mask of the rows with a confidence of 0, by which Open Images lists tags that an image lacks."""
    for number in range(part.grid.width):
        if part.grid.name(number).lower() == "confidence" and number not in part.numbers:
            marks = marks_of(part.grid.column(number))
            if (marks == _STRANGE).any():
                fault = (
                    "is neither 0 nor 1, so the row's tag may or may not hold; keep the sure rows, and drop the column"
                )
                part.refuse(number, int((marks == _STRANGE).argmax()), fault)
            return np.asarray((marks == 0) | (marks == -1))
    return np.zeros(len(part.grid), bool)


def split_tags(
    cells: Sequence[str], known: Collection[str] = (), rows_repeat: bool = False
) -> tuple[list[list[str]], tuple[int, str] | None]:
    """Return the tags in each distinct cell, and any ambiguous cell with the reason.

    A `known` name is never split. Where an image has a row for each tag, spaces and commas split nothing.
    """
    lists = {number: items for number, cell in enumerate(cells) if (items := list_items(cell)) is not None}
    odd = [number for number, items in lists.items() if any(isinstance(item, list | dict) for item in items)]
    if odd := odd or [number for number, cell in enumerate(cells) if re.match(r'\{"[^"]*":', cell)]:
        return [], (odd[0], "is a list of more than names; write a plain list")
    texts = {n: cell for n, cell in enumerate(cells) if n not in lists and cell not in known}
    bare = {n: cell[1:-1] if cell[:1] + cell[-1:] in ("[]", "{}") else cell for n, cell in texts.items()}
    separators = () if lists else _SEPARATORS[:2] if rows_repeat else _SEPARATORS
    separator = next((each for each in separators if any(each in text for text in bare.values())), None)
    spaced = [number for number, text in bare.items() if len(text.split()) > 1]
    parts_words = bool(spaced) and not (separator or lists or rows_repeat)
    if parts_words and not _are_words_tags([*bare.values()], known):
        return [], (spaced[0], "may be one tag or several; part tags with | or commas, or list them in --classes")
    split = [[_name(item) for item in lists[n]] if n in lists else [cell] for n, cell in enumerate(cells)]
    for number, text in bare.items():
        items = text.split(separator) if separator or parts_words else [text]
        split[number] = [] if text.lower() in MISSING else [item.strip() for item in items]
    split = [[*filter(None, tags)] for tags in split]
    names = {name for tags in split for name in tags}
    for number in bare:
        for name in split[number]:
            pieces = re.split(r"\s*[|;,]\s*", name)
            if len(pieces) > 1 and name not in known and names.issuperset(pieces):
                return [], (number, "parts its tags otherwise than other cells do; use one separator")
    return _from_marks(split) or split, None


def _name(item: object) -> str:
    return "" if item is None else str(int(item) if isinstance(item, bool) else item).strip()


def _are_words_tags(texts: Sequence[str], known: Collection[str]) -> bool:
    words = Counter(word for text in texts for word in set(text.split()))
    return max(words.values()) > 1 or all(word in known or whole_number(word) is not None for word in words)


def _from_marks(split: list[list[str]]) -> list[list[str]] | None:
    """Read lists such as `[0, 1, 1]` as multi-hot vectors, here for the tags 1 and 2. Return None if they are not."""
    filled = [tags for tags in split if tags]
    if len({*map(len, filled)}) != 1 or not all(whole_number(tag) in (-1, 0, 1) for tags in filled for tag in tags):
        return None
    if all(len(set(tags)) == len(tags) for tags in filled) and len({frozenset(tags) for tags in filled}) == len(filled):
        return None
    return [[str(place) for place, tag in enumerate(tags) if whole_number(tag) == 1] for tags in split]
