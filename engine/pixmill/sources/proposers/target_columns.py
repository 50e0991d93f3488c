"""Chooses the columns of a table that hold tags, values or captions, from a sample of its rows."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from pixmill.base.errors import UsageError
from pixmill.base.numbers import MISSING, is_number
from pixmill.settings.command import AmbiguityError, Flags
from pixmill.sources.labels import whole_number
from pixmill.sources.proposers.columns import Holds, what_it_holds
from pixmill.sources.tables import vocabulary as words
from pixmill.sources.tables.grid import Grid
from pixmill.sources.targets.cells import are_mostly_marks, list_items, lists_labels

PLURALS = {"multilabel": "tags", "values": "values", "captions": "captions"}
"""The tasks whose targets are in table cells."""

_CAPTION = re.compile(r"(?:captions?|texts?|txt|sentences?|prompts?|comments?)[0-9]*")
_MOST_CHOICES = 3
_MOST_SPELT = 12


class Choice(NamedTuple):
    task: str
    numbers: Sequence[int]

    def told(self, grid: Grid) -> str:
        return f"{PLURALS[self.task]} in {grid.titles(self.numbers)}"

    def flags(self, grid: Grid) -> Flags:
        return {"task": self.task, "label_column": [grid.name(number) or str(number + 1) for number in self.numbers]}


def is_caption(name: str) -> bool:
    return bool(_CAPTION.fullmatch(words.plain(name)))


class TargetColumns:
    """Chooses target columns among the `free` ones. `known` are the classes of a dataset that is appended to."""

    def __init__(self, grid: Grid, free: Sequence[int], known: Collection[str] = ()) -> None:
        self._grid, self._known, sample = grid, known, grid.sample()
        self._names = {number: words.plain(grid.name(number)) or "?" * (not grid.header) for number in free}
        self._cells = {number: [*sample.column(number)] for number in free}
        for number in free:  # A tag may well be called "key" or "photo".
            is_tag = self._names[number] and len(sample) > 5 and are_mostly_marks(self._cells[number])
            if self._names[number] in words.NO_TARGETS and not is_tag:
                del self._cells[number]
        self._holds = {number: what_it_holds(grid.name(number), cells) for number, cells in self._cells.items()}
        self._others = [number for number in self._cells if grid.name(number) or any(self._cells[number])]
        self._marks = [number for number in self._others if are_mostly_marks(self._cells[number])]

    def _filled(self, number: int) -> list[str]:
        return [cell for cell in self._cells[number] if cell.lower() not in MISSING]

    def _share(self, number: int, pattern: str) -> float:
        filled = self._filled(number)
        return sum(bool(re.search(pattern, cell)) for cell in filled) / max(1, len(filled))

    def _tags(self) -> list[list[int]]:
        named = [n for n in self._others if lists_labels(self._grid.name(n))]
        lists = [n for n in named if n not in self._marks]
        lists = lists or [n for n in self._others if self._holds[n] is Holds.TAGS]
        lists = [n for n in lists if n in named or not re.search("box|ids$", self._names[n])]
        marks = [self._marks] if len(self._marks) > 1 else []
        return [*marks, *([number] for number in lists)]

    def _values(self) -> list[list[int]]:
        def is_numeric(number: int) -> bool:
            cells = [
                re.split(r"[\s,]+", cell.strip("[] "))[0] if cell[0] == "[" else cell for cell in self._filled(number)
            ]
            return 2 * sum(map(is_number, cells)) >= len(cells) and self._holds[number] is not Holds.RECORDS

        numeric = [number for number in self._others if is_numeric(number)]
        has_label = any(self._names[number] in ("label", "target") for number in numeric)
        return [numeric] if numeric and numeric == self._others and not has_label else [[number] for number in numeric]

    def _captions(self) -> list[list[int]]:
        worded = [number for number in self._others if self._share(number, r"[^\W\d_]")]
        named = [number for number in worded if _CAPTION.fullmatch(self._names[number])]
        if len({self._names[number].rstrip("0123456789") for number in named}) == 1:
            return [named]
        prose = [n for n in worded if self._holds[n] is Holds.CAPTIONS or self._share(n, " .* ") > 0.5]
        return [[number] for number in named or prose]

    def candidates(self, task: str) -> list[Choice]:
        known = [number for number in self._names if self._grid.name(number) in self._known]
        if known and (len(known) == len(self._known) if task == "values" else 2 * len(known) > len(self._marks) > 0):
            return [Choice(task, sorted({*known, *(self._marks if task == "multilabel" else ())}))]
        finders = {"multilabel": self._tags, "values": self._values, "captions": self._captions}
        return [Choice(task, numbers) for numbers in finders[task]()]

    def choose(self, task: str, takes_any: bool = True) -> Choice | None:
        """Return the columns for a task that the user named.

        With `takes_any`, a lone column serves whatever it holds.
        """
        labels = [number for number in self._others if self._names[number] in words.LABEL_WORDS - {"y"}]
        unasked = TargetColumns(self._grid, labels).sure(is_label=True) if len(labels) == 1 else None
        if unasked and unasked.task == task and not self._known:  # As the same command finds without --task.
            return unasked
        choices = self.candidates(task) or [Choice(task, [number]) for number in self._others if takes_any]
        if len(choices) > 1:
            titles = self._grid.titles([number for choice in choices for number in choice.numbers])
            options = {f"for the {each.told(self._grid)}": self._flags(each) for each in choices[:_MOST_CHOICES]}
            if task == "values" and len(choices) <= _MOST_SPELT:
                options["for all of them"] = Choice(task, [each.numbers[0] for each in choices]).flags(self._grid)
            message = f"{self._grid.where}: the {PLURALS[task]} may be in any of {titles}; choose with --label-column"
            raise AmbiguityError(message, options)
        return choices[0] if choices else None

    def _flags(self, choice: Choice) -> Flags:
        is_implied = len(choice.numbers) > _MOST_SPELT and self.candidates(choice.task) == [choice]
        return {"task": choice.task} if is_implied else choice.flags(self._grid)

    def offers(self) -> dict[str, Flags]:
        """Return the targets that the table could give, each with its flags."""
        values = [each for each in self.candidates("values") if not {*each.numbers} <= {*self._marks}]
        choices = [*self.candidates("multilabel")[:2], *self.candidates("captions")[:2], *values[:2]]
        if not choices and len(self._others) == 1 and self._share(self._others[0], r"[^\W\d_]") > 0.5:
            choices = [Choice("captions", self._others)]  # Such as the transcripts of word images.
        choices = [each for each in choices if self._holds.get(each.numbers[0]) is not Holds.OBJECTS]
        return {f"for the {choice.told(self._grid)}": self._flags(choice) for choice in choices}

    def sure(self, is_label: bool = False) -> Choice | None:
        """Return targets that cannot be classes, if no other column of the table could be.

        Where the one column `is_label`, by its name or by a flag, only its cells can say otherwise.
        """
        others = [number for number in self._others if is_label or self._holds[number] is not Holds.RECORDS]
        if len(self._marks) > 1 and {*others} <= {*self._marks} and self._grid.header:
            return Choice("multilabel", self._marks)
        if self._captions() == [others] and all(_CAPTION.fullmatch(self._names[number]) for number in others):
            are_sentences = what_it_holds("", self._cells[others[0]]) is Holds.CAPTIONS
            is_plain = self._names[others[0]].startswith("text") and self._share(others[0], " ") < 0.5
            return Choice("captions", others) if are_sentences or not (is_label or is_plain) else None
        if len(others) != 1:
            return None
        filled = self._filled(others[0])
        if (is_label or lists_labels(self._grid.name(others[0]))) and _are_lists(filled, not is_label):
            return Choice("multilabel", others)
        fractions = [cell for cell in filled if is_number(cell) and whole_number(cell) is None]
        return Choice("values", others) if 2 * len(fractions) > len(filled) else None

    def task_of_all(self) -> str:
        """Return the task for several columns that the user named without a task."""
        if all(are_mostly_marks(self._grid.sample().column(number)) for number in self._names):
            return "multilabel"
        cells = [cell for number in self._names for cell in self._grid.sample().column(number)]
        if 2 * sum(is_number(cell) or cell.lower() in MISSING for cell in cells) > len(cells):
            return "values"
        choices: dict[str, Flags] = {f"for {PLURALS[task]}": {"task": task} for task in ("multilabel", "captions")}
        titles = self._grid.titles([*self._names])
        raise AmbiguityError(f"{self._grid.where}: {titles} may hold tags or captions; choose with --task", choices)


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


def named_choice(grid: Grid, task: str, names: Sequence[str]) -> Choice:
    """Return the columns of `--label-column`. If there are several, their cells decide the task."""
    numbers = [grid.require(name, "--label-column") for name in names]
    if task not in (*PLURALS, "detect"):
        raise UsageError("an image has one class, so give --label-column once, or pass --task multilabel or values")
    numbers = [*dict.fromkeys(numbers)]
    return Choice(task if task in PLURALS else TargetColumns(grid, numbers).task_of_all(), numbers)
