"""Chooses the columns of a table that hold the image, label, split and group."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from pixmill.base.errors import SourceError
from pixmill.settings.recipe import SPLIT_NAMES, SPLITS, SourceOptions
from pixmill.sources.paths import has_extension
from pixmill.sources.proposers.columns import are_marks
from pixmill.sources.split_words import split_and_rest
from pixmill.sources.tables import vocabulary as words
from pixmill.sources.tables.grid import Grid
from pixmill.sources.tables.matching import Matcher

_MOST_GUESSED_COLUMNS = 64


@dataclass(frozen=True)
class Roles:
    image: int | None
    """None for a list of labels alone, in the order of the images' names."""
    label: int | None
    split: int | None
    group: int | None


class _Chooser:
    def __init__(self, grid: Grid, matcher: Matcher, options: SourceOptions) -> None:
        self._grid, self._matcher, self._options = grid, matcher, options
        self._sample = grid.sample()
        self._numbers = list(range(grid.width))
        header = [*map(words.plain, grid.header or ())]
        self._names = [header[number] if number < len(header) else "?" for number in range(grid.width)]

    def flagged(self, flag: str, wanted: str | None) -> int | None:
        return None if wanted is None else self._grid.require(wanted, flag)

    def _called(self, vocabulary: frozenset[str], among: Sequence[int]) -> list[int]:
        return [number for number in among if self._names[number] in vocabulary]

    def image(self, taken: Sequence[int | None]) -> int | None:
        grid, free = self._grid, [number for number in self._numbers if number not in taken]
        free = [n for n in free if self._names[n] not in words.LABEL_WORDS] or free
        named = self._called(words.PATH_WORDS, free) + self._called(words.ID_WORDS, free)
        free = [*dict.fromkeys(named + free[:_MOST_GUESSED_COLUMNS])]
        paths = [n for n in free if 2 * sum(map(has_extension, self._sample.column(n))) > len(self._sample)]
        if len(paths) == 1 or len(free) == 1:
            return (paths or free)[0]
        unindexed = [number for number in free if self._names[number] not in words.INDEX_WORDS] or free
        hits = {number: self._matcher.distinct_hits(grid.column(number)) for number in paths or unindexed}
        best = [number for number, count in hits.items() if count and 2 * count >= max(hits.values())]
        best = self._called(words.PATH_WORDS, best) or self._called(words.ID_WORDS, best) or best
        best = [number for number in best if hits[number] == max(hits[other] for other in best)]
        if len(best) > 1 and not grid.header:
            best = [number for number in best if grid.is_unique(number)] or best
        if len(best) > 1 and grid.column(best[0]) != grid.column(best[1]):
            raise SourceError(
                f"{grid.where}: any of {grid.titles(best)} may name the images; choose with --image-column"
            )
        return next(iter(best or named or paths or free), None)

    def split(self, taken: Sequence[int | None], warnings: list[str]) -> int | None:
        for number in self._numbers[:_MOST_GUESSED_COLUMNS]:
            is_named = self._names[number] in words.SPLIT_WORDS
            values = {text.lower() for text in self._sample.column(number)} - {""}
            if number in taken or self._names[number] in words.LABEL_WORDS or not values:
                continue
            if is_named and values & SPLIT_NAMES.keys():
                return number
            if values <= SPLIT_NAMES.keys() and (len(values) > 1 or len(self._numbers) > 2):
                return number
            if self._names[number] == "split":
                warnings.append(
                    f'{self._grid.where}: the column "split" holds no train, val or test, so it is not used'
                )
        return None

    def coded_split(self, taken: Sequence[int | None], file_name: str) -> int | None:
        """Find a split column of flags such as `is_train`, or of codes that only its name shows to be splits."""
        for number in self._numbers[:_MOST_GUESSED_COLUMNS]:
            name, cells = self._names[number], [cell.lower() for cell in self._sample.column(number)]
            if number in taken:
                continue
            if name in words.SPLIT_MARKS and not {"", "-1"} & {*cells} and are_marks(cells):
                return number
            is_pair = not self._grid.header and len(self._numbers) == 2 and re.search("partition|split", file_name)
            if (name in ("split", "partition") or is_pair) and words.are_numbered_splits(cells):
                return number
            if name in words.SPLIT_WORDS and all(split_and_rest(cell)[0] >= 0 for cell in {*self._grid.column(number)}):
                return number
        return None


def split_value(template: str, marks: Sequence[int] | None, cells: Collection[str] = ()) -> Any:
    """Return the value for a column of splits. `marks` are the splits that 0, 1 and so on stand for."""
    if not marks:
        return template
    words = (
        ("false", "true") if any(cell.lower() in ("false", "true") for cell in cells) else map(str, range(len(marks)))
    )
    return {"from": template, "map": {word: SPLITS[split] for word, split in zip(words, marks, strict=False)}}


def find_roles(
    grid: Grid,
    matcher: Matcher,
    options: SourceOptions,
    warnings: list[str],
    is_alone: bool,
    file_name: str,
) -> Roles:
    """Return the column for each role. The label column is set only from `--label-column`."""
    chooser = _Chooser(grid, matcher, options)
    image = chooser.flagged("--image-column", options.image_column)
    split = chooser.flagged("--split-column", options.split_column)
    group = chooser.flagged("--group-column", options.group_column)
    label, lacking = None, None
    if options.label_column != "none" or "none" in (grid.header or ()):
        try:
            label = chooser.flagged("--label-column", options.label_column)
        except SourceError as error:
            lacking = error
    targets = [label, *(grid.find(name) for name in options.label_columns or ())]
    if image is None:
        image = chooser.image([*targets, split, group])
    if split is None:
        split = chooser.coded_split([image, *targets, group], file_name)
    if split is None:
        split = chooser.split([image, *targets, group], warnings)
    if lacking and (is_alone or grid.width > len({image, split, group} - {None})):
        raise lacking
    return Roles(image, label, split, group)
