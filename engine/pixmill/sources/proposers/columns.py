"""Guesses which columns of a table hold its targets and its splits, from their names and a sample of their cells."""

import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from pixmill.base.arrays import Ints
from pixmill.base.errors import UsageError
from pixmill.base.numbers import MISSING, is_number
from pixmill.settings.command import AmbiguityError, Flags
from pixmill.settings.recipe import SPLIT_NAMES, SPLITS
from pixmill.sources.labels import whole_number
from pixmill.sources.paths import has_extension
from pixmill.sources.split_words import TEST, TRAIN, VAL, split_and_rest, words_of
from pixmill.sources.tables.grid import Grid
from pixmill.sources.tables.vocabulary import LABEL_WORDS, NO_TARGETS, SPLIT_WORDS, plain
from pixmill.sources.targets.cells import are_mostly_marks, list_items, lists_labels
from pixmill.sources.targets.tags import marks_of

PLURALS = {"class": "classes", "multilabel": "tags", "values": "values", "captions": "captions", "masks": "run lengths"}
CAPTION = re.compile(r"(?:captions?|texts?|txt|sentences?|prompts?|comments?)[0-9]*")

_PROSE = re.compile(r"captions?|text|description|sentences?|prompt|title|comments?|notes?|question|alt|transcription")
_MEASUREMENT = re.compile(
    r"age|boneage|width|height|weight|size|area|length|depth|score|price|count|rating|angle|confidence|probability|time"
    r"|lat|latitude|lon|lng|longitude|temperature|distance|value|bbox|box|roi|[xy](min|max)|[xywh]"
)
_RECORD = re.compile(r"url|licen[sc]e|author|source|date|timestamp|md5|sha|hash|annotator|fold|kfold|patient|created")
_SPLIT_MARKS = {
    **dict.fromkeys(["istrain", "istraining", "istrainingimage", "istrainingimg"], (TEST, TRAIN)),
    **dict.fromkeys(["isval", "isvalid", "isvalidation"], (TRAIN, VAL)),
    **dict.fromkeys(["istest", "test"], (TRAIN, TEST)),
}
"""The splits that no and yes stand for, by the column's name."""
_MOST_OFFERS, _MOST_SPELT = 6, 12


class Target(NamedTuple):
    """Some columns, read as one kind of target. Several columns of the kind `class` are one-hot."""

    kind: str
    numbers: tuple[int, ...]
    is_sure: bool = True
    """Whether the table itself shows this, so that the columns may be used unasked."""

    def told(self, grid: Grid) -> str:
        return f"{PLURALS[self.kind]} in {grid.titles(self.numbers)}"

    def flags(self, grid: Grid) -> Flags:
        names = [grid.name(number) or str(number + 1) for number in self.numbers]
        if self.kind == "class":
            return {"task": "class"} if names[1:] else {"label_column": names[0]}
        is_spelt = self.kind != "masks" and len(names) <= _MOST_SPELT
        return {"task": self.kind, "boxes": None} | ({"label_column": names} if is_spelt else {})


class Columns:
    """The targets that the `free` columns of a table may hold. `known` are classes of the folders or the dataset."""

    def __init__(self, grid: Grid, free: Sequence[int], known: Collection[str] = ()) -> None:
        self._grid, self._known, sample = grid, known, grid.sample()
        self._names = {number: plain(grid.name(number)) if grid.header else "?" for number in free}
        cells = {number: _filled_cells(sample, number) for number in free}
        marks = [number for number in free if are_mostly_marks(cells[number])]
        # A tag may well be called "key" or "photo", and ids that come again are those of animals or people.
        usable = [
            n for n, name in self._names.items() if name not in NO_TARGETS or (name and n in marks and len(sample) > 5)
        ]
        usable = usable or [n for n, name in self._names.items() if name == "id" and not grid.is_unique(n)]
        self._cells = {number: cells[number] for number in usable if cells[number] or grid.name(number)}
        self._filled = {number for number in usable if cells[number]}
        self._marks = tuple(number for number in self._cells if number in marks)
        self._known_columns = tuple(number for number in free if grid.name(number) in known)
        self._labels = self._label_columns()
        self._are_corners = not grid.header and sum("".join(own).isdigit() for own in self._cells.values()) > 3
        self._judged = {number: self._judge(number) for number in self._cells}

    def _label_columns(self) -> list[int]:
        """Return the columns that are called labels, or else that hold the names of known classes."""
        grid, names = self._grid, {number: self._names[number] for number in self._cells}
        for words in ({"label"}, LABEL_WORDS, {"choice"}):
            named = [number for number, name in names.items() if name in words]
            named = [n for n in named if "tag" not in names[n] or not re.search(r"[ ,|;\[]", "".join(self._cells[n]))]
            if named := [n for n in named if names[n] != "y" or not grid.name(n - 1).lower().endswith("x")]:
                worded = [number for number in named if not grid.column(number)[0].isdigit()]
                are_same = len(worded) == 1 and len({*self._cells[named[0]]}) > 1
                hashes = (grid.column(number).hashes() for number in named)  # As `class_id` and `class_name` are.
                return worded if are_same and all(pairing(grid.column(named[0]).hashes(), h) for h in hashes) else named
        known = {name for name in self._known if not name.isdigit()}
        return [number for number, own in self._cells.items() if 2 * sum(cell in known for cell in own) > len(own)]

    def as_label(self, number: int) -> Target | None:
        """Return what a column holds, given that the user has named it as the label."""
        return self._judge(number, is_label=True) if number in self._cells else None

    def _judge(self, number: int, is_label: bool = False) -> Target | None:
        """Return what one column seems to hold, or None for records such as URLs and for nested objects."""
        name, cells, is_label = self._grid.name(number), self._cells[number], is_label or number in self._labels
        words, is_listing = words_of(name), lists_labels(name) and plain(name) not in LABEL_WORDS - {"tag", "tags"}
        fractions = sum(is_number(cell) and whole_number(cell) is None for cell in cells)
        is_prose = 2 * sum(len(re.findall(r"\b[^\W\d]+\b", cell)) > 3 for cell in cells) > len(cells)
        is_prose &= 10 * len({*cells}) > 9 * len(cells)
        is_caption = CAPTION.fullmatch(plain(name)) and any(re.search(r"[^\W\d_]", cell) for cell in cells)
        is_measured = self._are_corners or any(map(_MEASUREMENT.fullmatch, words))
        are_words = plain(name).startswith("text") and 2 * sum(" " in cell for cell in cells) < len(cells)
        is_record = any(map(_RECORD.fullmatch, words))
        if any(re.match(r"""\[?\s*\{\s*["']""", cell) for cell in cells) and not is_caption:
            return None
        if not is_label and cells and all(map(has_extension, cells)):
            return None
        readings = [
            ("masks", False, _are_runs(name, cells)),
            ("values", True, 2 * fractions > len(cells)),
            ("captions", True, is_caption and (is_prose or not (is_label or are_words))),
            ("multilabel", True, (is_label or is_listing) and _are_lists(cells, is_listing)),
            ("class", True, is_label),
            ("values", False, all(map(is_number, cells)) and (fractions or is_measured)),
            ("captions", False, is_prose or (cells and any(map(_PROSE.fullmatch, words)))),
            ("multilabel", False, any(re.search(r"^\[.*\]$|[|;]", cell) for cell in cells)),
            ("class", False, cells and not is_record and not self._holds_ids(number)),
            ("values", False, cells and not is_record and _are_numbers(cells)),
            ("captions", False, len(self._cells) == 1 and not _are_numbers(cells) and not _RECORD.search(plain(name))),
        ]
        return next((Target(kind, (number,), is_sure) for kind, is_sure, fits in readings if fits), None)

    def _holds_ids(self, number: int) -> bool:
        grid = self._grid
        is_counter = number == 0 and not grid.header and len(grid) > 3 and "".join(self._cells[0]).isdigit()
        return (is_counter or len(grid) > 5) and grid.is_unique(number)

    def _one_hot(self) -> Target | None:
        marks = [n for n in self._marks if (own := self._judged[n]) and own.kind == "class" and n not in self._labels]
        if len(marks) < 2 or not self._grid.header:
            return None
        table = np.array([marks_of(self._grid.column(number)) for number in marks])
        counts, others = (table == 1).sum(axis=0), {*self._judged} - {*marks}
        has_others = any(own.kind == "class" for number in others if (own := self._judged[number]))
        is_most = counts.all() if has_others else 2 * counts.sum() > len(counts)
        return Target("class", (*marks,)) if is_most and counts.max() == 1 and table.min() >= 0 else None

    def options(self, kind: str | None) -> list[Target]:
        """Return the ways to read a kind of target. For None, each column is read as what it seems to hold."""
        if kind in (None, "class") and not self._labels and (one_hot := self._one_hot()):
            return [one_hot]
        ways = {"class": self._classes, "multilabel": self._tags, "values": self._values, "captions": self._captions}
        return ways[kind]() if kind in ways else self._grouped(kind)

    def _grouped(self, kind: str | None) -> list[Target]:
        """Return the judged columns of a kind. Columns of marks are one target, as are `caption1` and `caption2`."""
        judged = [own for own in self._judged.values() if own]
        captions = tuple(own.numbers[0] for own in judged if own.kind == "captions" and own.is_sure)
        marks = [number for number in self._marks if kind or number in self._filled]
        groups = [Target("multilabel", self._marks, bool(self._grid.header))] if len(marks) > 1 else []
        if len({self._names[number].rstrip("0123456789") for number in captions}) == 1:
            groups.append(Target("captions", captions))
        singles = [own for own in judged if not any(own.numbers[0] in group.numbers for group in groups)]
        return [own for own in (*groups, *singles) if kind in (None, own.kind)]

    def _classes(self) -> list[Target]:
        labels = [Target("class", (number,)) for number in self._labels if self._judged[number]]
        return labels or [own for own in self._judged.values() if own and own.kind == "class"]

    def _tags(self) -> list[Target]:
        if 2 * len(self._known_columns) > len(self._marks) > 0:
            return [Target("multilabel", (*sorted({*self._known_columns, *self._marks}),))]
        found = self._grouped("multilabel")
        named = [(n,) for n in self._cells if lists_labels(self._grid.name(n)) and n not in self._marks]
        marks = [own for own in found if own.numbers == self._marks]
        lists = [own for own in found if own in marks or not re.search("box|ids$", self._names[own.numbers[0]])]
        return marks + [Target("multilabel", numbers) for numbers in named] if named else lists

    def _values(self) -> list[Target]:
        if self._known_columns and len(self._known_columns) == len(self._known):
            return [Target("values", self._known_columns)]
        numeric = [n for n, cells in self._cells.items() if not cells or (self._judged[n] and _are_numbers(cells))]
        if numeric and numeric == [*self._cells] and not {"label", "target"} & {*self._names.values()}:
            return [Target("values", (*numeric,))]
        return [Target("values", (number,)) for number in numeric]

    def _captions(self) -> list[Target]:
        found = self._grouped("captions")
        spaced = [n for n, cells in self._cells.items() if 2 * sum(cell.count(" ") > 1 for cell in cells) > len(cells)]
        return [own for own in found if own.is_sure] or found or [Target("captions", (number,)) for number in spaced]

    def choose(self, kind: str | None, takes_any: bool = False) -> Target | None:
        """Return the table's one target of a kind, or None. With `takes_any`, a lone column always serves."""
        options = self.options(kind)
        if kind in (None, "class") and self.options("masks"):  # Its classes are those of the masks.
            return None
        labels = [own for own in options if own.numbers[0] in self._labels and not own.numbers[1:]]
        labels = [own for own in labels if kind == "class" or own == self._judged[own.numbers[0]]]
        if kind and kind != "class" and not options and takes_any:
            options = [Target(kind, (number,)) for number in self._cells]
        if len(options := labels or [own for own in options if self._filled & {*own.numbers}] or options) != 1:
            return None
        is_lone_class = options[0].kind == "class" and len(self._filled) == 1
        return options[0] if options[0].is_sure or is_lone_class or kind == options[0].kind != "class" else None

    def problem(self, kind: str | None) -> tuple[str, dict[str, Flags]]:
        """Return why `choose` has found nothing, and the flags for each alternative. Both are empty for no columns."""
        options = self.options(None if kind == "class" else kind)
        options.sort(key=lambda own: (own.numbers[0] not in self._labels, len({*self._cells[own.numbers[0]]}) < 2))
        kinds = [own.kind for own in options] or ([kind] if kind and kind != "class" else [])
        plurals = " or ".join(dict.fromkeys(PLURALS[own] for own in kinds)) or "records or nested objects"
        if kind == "values" and 1 < len(options) <= _MOST_SPELT:
            options.insert(_MOST_OFFERS - 1, Target(kind, tuple(own.numbers[0] for own in options)))
        if kind in (None, "class"):
            rest = self._marks or [n for n, own in self._judged.items() if own or len(self._cells) == 1]
            options += [Target("class", (number,)) for number in rest]
            options += [
                Target("captions", (n,)) for n in rest if len(self._cells) == 1 and not _are_numbers(self._cells[n])
            ]
        offers = {f"for the {own.told(self._grid)}": own.flags(self._grid) for own in options}
        told = f"{self._grid.titles([*self._cells])} may hold {plurals}" * any(self._cells.values())
        return told, dict([*offers.items()][:_MOST_OFFERS])

    def require(self, kind: str, takes_any: bool = False) -> Target | None:
        """Return what `choose` does, but raise `AmbiguityError` if the table has several targets of the kind."""
        if not (target := self.choose(kind, takes_any)) and (self.options(kind) or (takes_any and self._cells)):
            told, offers = self.problem(kind)
            raise AmbiguityError(f"{self._grid.where}: {told}; choose with --label-column", offers)
        return target


def named_target(grid: Grid, names: Sequence[str], kind: str | None) -> Target:
    """Return the columns of `--label-column`. Without a `kind`, their cells decide it."""
    numbers = (*dict.fromkeys(grid.require(name, "--label-column") for name in names),)
    if kind == "class" and numbers[1:]:
        raise UsageError("an image has one class, so give --label-column once, or pass --task multilabel or values")
    if kind:
        return Target(kind, numbers)
    if not numbers[1:]:
        target = Columns(grid, numbers).as_label(numbers[0])
        return target if target and target.is_sure else Target("class", numbers)
    columns = [_filled_cells(grid.sample(), number) for number in numbers]
    if (are_marks := all(map(are_mostly_marks, columns))) or all(map(_are_numbers, columns)):
        return Target("multilabel" if are_marks else "values", numbers)
    choices: dict[str, Flags] = {f"for {PLURALS[kind]}": {"task": kind} for kind in ("multilabel", "captions")}
    raise AmbiguityError(f"{grid.where}: {grid.titles(numbers)} may hold tags or captions; choose with --task", choices)


def _filled_cells(grid: Grid, number: int) -> list[str]:
    return [cell for cell in grid.column(number) if cell.lower() not in MISSING]


def _are_numbers(cells: Sequence[str]) -> bool:
    """Return whether most cells are numbers, or lists of them. A stray cell must get an error, and not hide them."""
    firsts = [re.split(r"[\s,]+", cell.strip("[] "))[0] if cell[0] == "[" else cell for cell in cells]
    return 2 * sum(map(is_number, firsts)) >= len(cells)


def _are_runs(name: str, cells: Sequence[str]) -> bool:
    """Return whether cells are run-length encoded masks: pairs of a start and a length, with rising starts."""
    lists = [cell.split() for cell in cells if cell != "-1"]
    if not lists or not all(len(own) % 2 == 0 and "".join(own).isdecimal() for own in lists):
        return False
    starts = [[int(number[:18]) for number in own[::2]] for own in lists]
    is_named = re.search("(?i)rle|encoded|pixels|segmentation|mask", name)
    return all(own == sorted(own) for own in starts) and bool(is_named or max(map(len, starts)) > 10)


def _are_lists(cells: Sequence[str], are_tags: bool) -> bool:
    """Return whether a good part of the cells list names. Commas and spaces count only if `are_tags`."""
    lists = [items for cell in cells if (items := list_items(cell)) is not None]
    if any(isinstance(item, float | list | dict) for items in lists for item in items):
        return False
    if lists and len({*map(len, lists)}) == 1 and not any(isinstance(item, str) for item in lists[0]):
        return False  # They may be points or boxes.
    parted = [re.split(r"\s*,\s*" if "," in cell else r"\s+", cell) for cell in set(cells)]
    tags = {tag for each in parted for tag in each}
    are_parts = len(parted) > len(tags) or any(len(each) > 1 and {*each} & {*cells} for each in parted)
    count = sum(bool(re.search("[|;]|^\\[" + "|[, ]" * (are_tags and are_parts), cell)) for cell in cells)
    return count > 1 and 5 * count >= len(cells)


def pairing(first: Ints, second: Ints) -> dict[int, int] | None:
    """Return the one-to-one map from the values of `first` to those of `second`, or None if there is none."""
    values, firsts, kinds = np.unique(first, return_index=True, return_inverse=True)
    partners = second[firsts]
    if (partners[kinds] != second).any() or len(np.unique(partners)) < len(partners):
        return None
    return dict(zip(values.tolist(), partners.tolist(), strict=True))


def split_column(grid: Grid, free: Sequence[int], file_name: str = "") -> int | None:
    """Return the first of the `free` columns that holds splits, as words, as marks or as CelebA's 0, 1 and 2."""
    is_named_pair = not grid.header and grid.width == 2 and re.search("(?i)partition|split", file_name)
    for number in free[:64]:
        name, cells = plain(grid.name(number)), {*grid.sample().column(number)}
        words, may_have_codes = {cell.lower() for cell in cells} - {""}, name in ("split", "partition", *_SPLIT_MARKS)
        if (may_have_codes or is_named_pair) and "" not in cells and _split_codes(grid, number):
            return number
        if name in SPLIT_WORDS:  # Only some cells of a column `dataset` may be like `coco_train`.
            has_words = words & SPLIT_NAMES.keys() or all(split_and_rest(cell)[0] >= 0 for cell in cells if cell)
        else:
            has_words = name not in LABEL_WORDS and words <= SPLIT_NAMES.keys() and (len(words) > 1 or grid.width > 2)
        if words and has_words:
            return number
    return None


def _split_codes(grid: Grid, number: int) -> dict[str, str]:
    """Return the split that each code in a column stands for. Folds are numbered too, but are equally large."""
    cells = [re.sub("[.,]0$", "", cell.lower()) for cell in grid.sample().column(number) if cell]
    if marks := _SPLIT_MARKS.get(plain(grid.name(number))):
        codes = ("false", "true") if {"false", "true"} & {*cells} else ("0", "1")
        return {code: SPLITS[split] for code, split in zip(codes, marks, strict=True) if {*cells} <= {*codes}}
    are_splits = {*cells} == {"0", "1", "2"} and cells.count("0") > min(len(cells) / 2, 2 * cells.count("1"))
    return {str(split): word for split, word in enumerate(SPLITS) if are_splits}


def split_value(grid: Grid, number: int, template: str) -> Any:
    """Return a description's value for a column of splits, which `template` refers to."""
    return {"from": template, "map": codes} if (codes := _split_codes(grid, number)) else template
