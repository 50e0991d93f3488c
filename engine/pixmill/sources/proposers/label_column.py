"""Chooses the column of a table that gives the labels."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from pixmill.base.columns import TextColumn
from pixmill.base.display import counted
from pixmill.base.hashing import hash_texts
from pixmill.settings.command import Flags
from pixmill.sources.proposers.columns import Holds, are_marks, one_hot, pairing, what_it_holds
from pixmill.sources.proposers.target_columns import Choice
from pixmill.sources.split_words import words_of
from pixmill.sources.tables import vocabulary as words
from pixmill.sources.tables.grid import Grid

_MOST_CHOICES = 3


@dataclass(frozen=True)
class LabelChoice:
    """The labels of a table, or why it has none."""

    labels: TextColumn | None = None
    told: str = "no label"
    is_sure: bool = False
    """Whether the table itself says that these are labels."""
    marks: tuple[int, ...] = ()
    """The one-hot columns that `labels` come from."""
    is_signed: bool = False
    """Whether -1 means no, as it does among several columns of -1 and 1."""
    ambiguity: str = ""
    """Why there are no labels, though there are columns. It continues a sentence about the table."""
    columns: Mapping[str, Flags] = field(default_factory=dict)
    """The flags for the columns that could be used instead."""
    may_be_classes: bool = False
    """Whether any of those columns looks like classes."""
    number: int | None = None
    """The column of `labels`, if they come from a single one."""
    targets: Choice | None = None
    """The tags, values or captions that the table holds in place of classes."""


def taken(grid: Grid, number: int, is_sure: bool = True) -> LabelChoice:
    labels = grid.column(number)
    signed = (n for n in range(min(grid.width, 64)) if {*grid.sample().column(n)} == {"-1", "1"})
    is_signed = {*labels[:200]} <= {"-1", "1"} and len([*signed]) > 1 and {*labels} == {"-1", "1"}
    return LabelChoice(labels, f"label in {grid.title(number)}", is_sure, number=number, is_signed=is_signed)


def choose_label(grid: Grid, free: Sequence[int], folders: Collection[str]) -> LabelChoice:
    """Choose the label column among the `free` ones. `folders` are the classes that the folders give."""
    sample = grid.sample()
    names = [words.plain(grid.name(n)) if n < len(grid.header or ()) else "?" for n in range(grid.width)]
    named = [n for n in free if names[n] == "label"] or [n for n in free if names[n] in words.LABEL_WORDS]
    named = named or [n for n in free if names[n] == "choice"]  # Label Studio's name for it.
    holds = {n: what_it_holds(grid.name(n), sample.column(n)) for n in free}
    if not grid.header and len(numbers := [n for n in free if "".join(sample.column(n)).isdigit()]) > 3:
        holds |= dict.fromkeys(numbers, Holds.MEASUREMENTS)  # The corners of a box.
    named = [n for n in named if names[n] not in ("tag", "tags") or holds[n] is not Holds.TAGS]
    named = [n for n in named if names[n] != "y" or words_of(grid.name(n - 1) if n else "")[-1:] != ["x"]]
    named = [n for n in named if holds[n] is not Holds.OBJECTS]
    if len(named) > 1:
        named = _one_of_equals(grid, named)
    if len(named) == 1:
        return taken(grid, named[0])
    if not named and any(name in words.LABEL_WORDS for n, name in enumerate(names) if n not in free):
        return LabelChoice()
    others = named or [n for n in free if names[n] not in words.NO_TARGETS and len(grid.column(n).blob)]
    if not others:  # Ids that come again are those of animals or people, and not of images.
        others = [n for n in free if names[n] == "id" and not grid.is_unique(n)]
    if not others:
        return LabelChoice()
    likely = [n for n in others if holds[n] is Holds.CLASSES]
    marks = [n for n in likely if are_marks(sample.column(n))]
    if grid.header and len(marks) > 1 and (hot := one_hot([*map(grid.column, marks)])) is not None:
        classes = tuple(map(grid.name, marks))
        if marks == likely or (hot >= 0).all():
            labels = TextColumn.of([*classes, ""])[hot]
            return LabelChoice(labels, f"label in the one-hot columns {grid.titles(marks)}", True, tuple(marks))
    worded = {name for name in folders if not name.isdigit()}
    known = [n for n in likely if 2 * sum(cell in worded for cell in sample.column(n)) > len(sample)]
    if len(known) == 1:
        return taken(grid, known[0])
    are_ids = likely == [0] and not grid.header and len(grid) > 3 and "".join(sample.column(0)).isdigit()
    if len(likely) == len(others) == 1 and not ((are_ids or len(grid) > 100) and grid.is_unique(likely[0])):
        return taken(grid, likely[0], is_sure=False)
    return _ambiguity(
        grid, others, [n for n in likely if not grid.is_unique(n) or len(grid) < 3], holds, len(marks) > 1
    )


def _one_of_equals(grid: Grid, numbers: list[int]) -> list[int]:
    """Keep only the column of names where several say the same, as `class_id` and `class_name` do."""
    first, *others = (hash_texts(grid.column(number)) for number in numbers)
    worded = [number for number in numbers if not grid.column(number)[0].isdigit()]
    is_same = len(worded) == 1 and all(pairing(first, other) for other in others)
    return worded if is_same and len(np.unique(first)) > 1 else numbers


def _ambiguity(
    grid: Grid, others: list[int], likely: list[int], holds: Mapping[int, Holds], has_marks: bool
) -> LabelChoice:
    objects = [n for n in others if holds[n] is Holds.OBJECTS]
    if len(others) == 1 and holds[others[0]] is Holds.CLASSES:
        ambiguity = f"{grid.titles(others)} differs in all {counted(len(grid), 'row')}, so it may be no label"
    elif likely:
        ambiguity = f"{grid.titles(objects)} holds {Holds.OBJECTS.value}, and " if objects else ""
        ambiguity += f"the label may be in any of {grid.titles([n for n in others if n not in objects])}"
        ambiguity += ", which look like multi-label targets" * has_marks
    else:
        kinds = dict.fromkeys(holds[n].value if holds[n] is not Holds.CLASSES else Holds.RECORDS.value for n in others)
        ambiguity = (
            f"{grid.titles(others)} {'holds' if len(others) == 1 else 'hold'} {' and '.join(kinds)}, and no classes"
        )
    columns = {
        f"for the classes in {grid.title(n)}": {"label_column": grid.name(n) or str(n + 1)}
        for n in (likely or ([] if objects else others))[:_MOST_CHOICES]
    }
    return LabelChoice(ambiguity=ambiguity, columns=columns, may_be_classes=bool(likely or objects))
