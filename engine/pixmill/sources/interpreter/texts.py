"""A column with a text for each image, stored as codes so that shared texts cost no Python object each."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from pixmill.base.arrays import Index, Ints, Mask
from pixmill.base.columns import TextColumn


@dataclass(frozen=True)
class Texts:
    """A text for each image, as an index into a column of texts."""

    texts: TextColumn
    codes: Ints
    """Each image's index into `texts`, or -1 where it lacks the name or the table row."""
    sort: Literal["name", "cell", "number"] = "name"
    """As a label, a "name" is a class whatever it looks like. In the others, integers are class ids."""
    place: Callable[[int], str] | None = None
    """Gives the file and line of one of `texts`, if they are a table's column."""
    spare: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    """The cells of the table rows that have no file. They still declare their classes."""

    @staticmethod
    def of(texts: TextColumn) -> Texts:
        return Texts(texts, np.arange(len(texts)))

    @staticmethod
    def concatenate(parts: Sequence[Texts]) -> Texts:
        if len(parts) == 1:
            return parts[0]
        starts = np.cumsum([0, *(len(part.texts) for part in parts)])
        codes = [np.where(part.codes < 0, -1, part.codes + start) for part, start in zip(parts, starts, strict=False)]
        return Texts(TextColumn.concatenate([part.texts for part in parts]), np.concatenate(codes))

    @staticmethod
    def first_of(choices: Sequence[Texts]) -> Texts:
        """Return for each image the first text that is not empty."""
        if len(choices) == 1:
            return choices[0]
        whole, first, *_ = Texts.concatenate(choices), *choices
        codes, is_filled = (each.reshape(len(choices), len(first.codes)) for each in (whole.codes, whole.is_filled))
        chosen = np.where(is_filled.any(axis=0), is_filled.argmax(axis=0), (codes >= 0).argmax(axis=0))
        return Texts(whole.texts, codes[chosen, np.arange(codes.shape[1])], first.sort)

    @property
    def is_filled(self) -> Mask:
        return np.asarray(np.append(np.diff(self.texts.offsets) > 0, False)[self.codes])

    def take(self, index: Index) -> Texts:
        return replace(self, codes=self.codes[index])

    def column(self) -> TextColumn:
        """Return each image's text, which is empty where it has none."""
        return TextColumn.concatenate([self.texts, TextColumn.of([""])])[self.codes]

    def edited(self, edit: Callable[[str], str]) -> Texts:
        distinct, places = self.texts.distinct()
        return replace(self, texts=TextColumn.of(map(edit, distinct))[places])

    def numbers(self, number_of: Callable[[str], int], absent: int) -> Ints:
        """Return a number for each image's text."""
        distinct, places = self.texts.distinct()
        return np.asarray(np.append(np.array([*map(number_of, distinct)], np.int32)[places], absent)[self.codes])
