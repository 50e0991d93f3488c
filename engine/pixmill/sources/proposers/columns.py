"""Guesses what a table's column holds, where its name does not say that it is the label."""

import re
from collections.abc import Sequence
from enum import Enum

import numpy as np

from pixmill.base.arrays import Ints
from pixmill.base.columns import TextColumn
from pixmill.base.hashing import hash_texts
from pixmill.sources.labels import whole_number
from pixmill.sources.split_words import words_of

_CAPTION = re.compile(r"captions?|text|description|sentences?|prompt|title|comments?|notes?|question|alt|transcription")
_MEASUREMENT = re.compile(
    r"age|boneage|width|height|weight|size|area|length|depth|score|price|count|rating|angle|confidence|probability|time"
    r"|lat|latitude|lon|lng|longitude|temperature|distance|value|bbox|box|roi|[xy](min|max)|[xwh]"
)
_RECORD = re.compile(r"url|licen[sc]e|author|source|date|timestamp|md5|sha|hash|annotator|fold|kfold|patient|created")
_FRACTION = re.compile(r"[-+]?[0-9]*[.,][0-9]+([eE][-+]?[0-9]+)? ?%?")
_OBJECTS = re.compile(r"""\[?\s*\{\s*["']""")
_WORD = re.compile(r"\b[^\W\d]+\b")
_MARKS = {"1": 1, "1.0": 1, "1,0": 1, "true": 1, "0": 0, "0.0": 0, "0,0": 0, "false": 0, "-1": 0, "-1.0": 0, "": 0}


class Holds(Enum):
    """What a column holds. Each value continues the words "the column holds"."""

    CLASSES = "classes"
    CAPTIONS = "captions"
    MEASUREMENTS = "measurements"
    TAGS = "several tags for an image"
    OBJECTS = "objects such as boxes, in a form that is not read"
    RECORDS = "ids or other records"


def what_it_holds(name: str, cells: Sequence[str]) -> Holds:
    """Classify a column by its name, which is empty if it has none, and some of its cells."""
    cells, words = [*filter(None, cells)], words_of(name)
    if any(map(_CAPTION.fullmatch, words)):
        return Holds.CAPTIONS
    if any(map(_OBJECTS.match, cells)):
        return Holds.OBJECTS
    if any(_FRACTION.fullmatch(cell) and whole_number(cell) is None for cell in cells):
        return Holds.MEASUREMENTS
    if any(map(_MEASUREMENT.fullmatch, words)) and all(whole_number(cell) is not None for cell in cells):
        return Holds.MEASUREMENTS
    distinct = set(cells)
    if 2 * sum(len(_WORD.findall(cell)) > 3 for cell in cells) > len(cells) and 10 * len(distinct) > 9 * len(cells):
        return Holds.CAPTIONS
    if any(cell[0] + cell[-1] == "[]" or "|" in cell or ";" in cell for cell in distinct):
        return Holds.TAGS
    if {"tags", "keywords"} & {*words} and any(re.search("[ ,]", cell) for cell in distinct):
        return Holds.TAGS
    return Holds.RECORDS if any(map(_RECORD.fullmatch, words)) else Holds.CLASSES


def are_marks(cells: Sequence[str]) -> bool:
    """Return whether each cell only says yes or no."""
    return {cell.lower() for cell in cells} <= _MARKS.keys()


def one_hot(columns: Sequence[TextColumn]) -> Ints | None:
    """Return each row's marked column, or -1. Return None if a row has several marks, or most have none."""
    chosen = np.full(len(columns[0]), -1)
    for number, column in enumerate(columns):
        _, firsts, kinds = np.unique(hash_texts(column), return_index=True, return_inverse=True)
        if not are_marks(cells := column[firsts]) or any(cell.startswith("-") for cell in cells):
            return None
        is_marked = np.array([_MARKS[cell.lower()] for cell in cells], bool)[kinds]
        if (chosen[is_marked] >= 0).any():
            return None
        chosen[is_marked] = number
    return chosen if 2 * (chosen >= 0).sum() > len(chosen) else None


def pairing(first: Ints, second: Ints) -> dict[int, int] | None:
    """Return the one-to-one map from the values of `first` to those of `second`, or None if there is none."""
    values, firsts, kinds = np.unique(first, return_index=True, return_inverse=True)
    partners = second[firsts]
    if (partners[kinds] != second).any() or len(np.unique(partners)) < len(partners):
        return None
    return dict(zip(values.tolist(), partners.tolist(), strict=True))
