"""Guesses the header and the role of each column of one table, and writes such guesses into a description."""

import posixpath
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from pixmill.base.columns import TextColumn
from pixmill.base.display import counted, natural_key, quoted
from pixmill.base.errors import SourceError
from pixmill.settings.command import Flags
from pixmill.sources.description.patterns import escape
from pixmill.sources.description.schema import parse_table
from pixmill.sources.description.syntax import Description
from pixmill.sources.interpreter.joins import folder_name, table_body, whole_grid
from pixmill.sources.labels import whole_number
from pixmill.sources.paths import has_extension
from pixmill.sources.proposers.columns import Columns, Target, named_target, split_column, split_value
from pixmill.sources.proposers.draft import by_split, one_or_all
from pixmill.sources.proposers.table_files import RootFile
from pixmill.sources.request import Request
from pixmill.sources.roots import Root
from pixmill.sources.split_words import TEST, split_of_file
from pixmill.sources.tables.body import check_widths, find_body, without_remarks
from pixmill.sources.tables.grid import Grid
from pixmill.sources.tables.matching import Matcher, tidy_path
from pixmill.sources.tables.vocabulary import ID_WORDS, INDEX_WORDS, LABEL_WORDS, PATH_WORDS, plain
from pixmill.sources.targets.cells import lists_labels

_MOST_SPELT = 12


@dataclass(eq=False)
class Guess(RootFile):
    """The guessed layout of one table."""

    grid: Grid
    """Its rows below the header."""
    roles: dict[str, int]
    """The column of the `image`, the `split` and the `group`. A list of labels in the images' order has none."""
    split: int = -1
    """The split that a flag or the file's name assigns to the table, or -1."""
    is_split: bool = False
    """Whether its images get that split. Otherwise it only tells apart images of one name."""
    target: Target | None = None
    problem: str = ""
    """Why it has no target, though it has further columns."""
    offers: dict[str, Flags] = field(default_factory=dict)
    """The flags for the targets that it could give instead."""
    keys: Description = field(default_factory=dict)
    """The keys of its table in a description, except `file`."""
    columns: Sequence[str] = ()
    """What a template calls each column."""
    rank: int = 0
    """Lists that may name the same images become separate tables, and the lowest rank wins."""

    @property
    def kind(self) -> str:
        return self.target.kind if self.target else ""

    @property
    def free(self) -> list[int]:
        """The columns that have no role, and so may hold targets."""
        return [number for number in range(self.grid.width) if number not in self.roles.values()]

    @property
    def is_submission(self) -> bool:
        return "samplesubmission" in plain(posixpath.basename(self.name))

    @property
    def divides(self) -> bool:
        return "split" in self.roles or (self.is_split and self.split >= 0)

    @property
    def form(self) -> object:
        """The properties that files must have in common to be described as one table."""
        splits = self.split >= 0, self.is_split, self.rank
        return self.root, self.keys, self.columns, self.roles, self.target, splits, self.is_submission

    @property
    def note(self) -> str:
        grid = self.grid
        found = [f"{role} in {grid.title(number)}" for role, number in self.roles.items()]
        found.insert(1, self.target.told(grid) if self.target else "no label")
        header = "a header" if grid.header else "no header"
        return f"{grid.where}: {counted(len(grid), 'row')}, {grid.form}, {header}; {', '.join(found)}"


class TableWriter:
    """Writes the `tables` section for some files, and the templates that refer to their columns."""

    def __init__(self, guesses: Sequence[Guess], home: Root | None) -> None:
        """Name a table for each form of file. `home` is the root of the images, if they have only one."""
        self.tables: Description = {}
        self.names: dict[Guess, str] = {}
        self._firsts: list[Guess] = []
        for guess in (each for each in guesses if each not in self.names):
            alike, base = [other for other in guesses if other.form == guess.form], "labels" if guess.kind else "splits"
            name = f"{base}{sum(each.startswith(base) for each in self.tables) + 1}" if base in self.tables else base
            self.tables[name] = {"root": str(guess.root.path)} if guess.root is not home else {}
            self.tables[name] |= {"file": by_split([(each.split, escape(each.name)) for each in alike]), **guess.keys}
            self.names |= dict.fromkeys(alike, name)
            self._firsts.append(guess)

    def column(self, guess: Guess, number: int, form: str = "") -> str:
        return f"{{{self.names[guess]}.{guess.columns[number]}{form}}}"

    def splits(self) -> list[Any]:
        """Return the `split` value of each table that gives one."""
        return [
            f"{{{self.names[guess]}.split}}"
            if guess.is_split and guess.split >= 0
            else split_value(guess.grid, number := guess.roles["split"], self.column(guess, number))
            for guess in self._firsts
            if guess.divides
        ]

    def groups(self) -> list[str]:
        return [self.column(guess, guess.roles["group"]) for guess in self._firsts if "group" in guess.roles]

    def target(self) -> Description:
        """Return the target that the tables give, which is empty if they give none."""
        if not (givers := [(guess, guess.target) for guess in self._firsts if guess.target]):
            return {}
        guess, (kind, numbers, _) = givers[0]
        target = {"kind": kind, "from": one_or_all([value for each in givers for value in self._values(*each)])}
        if kind == "masks":
            labels = [self.column(guess, n) for n, name in enumerate(guess.columns) if plain(name) in LABEL_WORDS]
            return {**target, "format": "rle"} | ({"class": labels[0]} if labels else {})
        if kind == "class" and (numbers[1:] or guess.grid.form == "MATLAB"):
            return {**target, "format": "one-hot" if numbers[1:] else "names"}  # MATLAB's class 1 gets the id 0.
        return target

    def _values(self, guess: Guess, target: Target) -> list[Any]:
        grid, numbers = guess.grid, target.numbers
        if len(numbers) > _MOST_SPELT and [*numbers] == guess.free:
            return [f"{{{self.names[guess]}.*}}"]
        if target.kind != "class" or numbers[1:]:
            return [self.column(guess, number) for number in numbers]
        alike = (each.grid.column(numbers[0]) for each, name in self.names.items() if name == self.names[guess])
        cells = {cell for column in alike for cell in column.distinct()[0]} - {""}
        is_padded = any(re.fullmatch("0[0-9]+", cell) for cell in cells) and None not in map(whole_number, cells)
        value = self.column(guess, numbers[0], ":d" * is_padded)
        # Among several columns of -1 and 1, as CelebA has them, -1 means no.
        is_signed = cells == {"-1", "1"} and sum({*grid.sample().column(n)} == cells for n in range(grid.width)) > 1
        return [{"from": value, "map": {"-1": "0", "1": "1"}} if is_signed else value]


def guess_table(
    root: Root, name: str, matcher: Matcher, classes: Collection[str], request: Request, is_named: bool = False
) -> Guess:
    """Work out a table's header and columns. `classes` are the names of the class folders.

    A table that the user `is_named` must have the columns that flags name.
    """
    options = request.recipe.source
    keys: Description = {key: value for key in ("delimiter", "encoding") if (value := getattr(options, key))}
    whole = whole_grid(root, name, parse_table({"file": "-", "image": "-", **keys}), matcher.evidence)
    if len(whole) > 1 and _is_label_list(whole, matcher):
        has_heading = not whole.header and (options.header or plain(whole.row(0)[0]) in LABEL_WORDS)
        guess = Guess(root, name, grid := whole.take(slice(int(has_heading), None)), {}, target=Target("class", (0,)))
        guess.columns = _column_names(guess, request)
        keys["match"] = {"#": "{number}"}
    else:
        folders = _folders_instead(whole, matcher)
        if not len(grid := find_body(whole, folders or matcher, _has_header(whole, request))):
            raise SourceError(f"{whole.where}: has no rows; check that it is the right file")
        check_widths(grid)
        roles = _roles(grid, folders or matcher, name, request, is_named)
        guess = Guess(root, name, grid if folders else without_remarks(grid, roles["image"], matcher), roles)
        if not len(guess.grid):
            raise SourceError(f"{grid.where}: has no rows but comments; check that it is the right file")
        if not guess.is_submission:  # Its labels are made up.
            _choose_target(guess, classes, request, is_named)
        guess.columns = _column_names(guess, request)
        keys["folder" if folders else "image"] = guess.columns[roles["image"]]
    if whole.header is None:  # Spell the columns out, unless the interpreter finds the same header by itself.
        used = [guess.columns[n] for n in (*guess.roles.values(), *(guess.target.numbers if guess.target else ()))]
        found = table_body(root, name, parse_table({"file": "-", **keys}), used, matcher.evidence)
        if not grid.header or found.header != (*guess.columns,) or not np.array_equal(found.lines, grid.lines):
            skipped = int(np.searchsorted(whole.starts, grid.starts[0]))
            keys = {"columns": guess.columns, **({"skip": str(skipped)} if skipped else {}), **keys}
    if "split" not in guess.roles and "split" not in guess.columns:
        guess.split = split if (split := split_of_file(Path(name))) >= 0 or not guess.is_submission else TEST
    guess.keys = keys
    return guess


def _has_header(whole: Grid, request: Request) -> bool | None:
    """Return whether the flags show a header, as one does that names a cell near the top. None means unknown."""
    options = request.recipe.source
    flags = [options.image_column, options.split_column, options.group_column, *options.target_columns]
    names = {plain(flag) for flag in (*flags, *(options.keep_columns or ())) if flag and not flag.isdigit()} - {"none"}
    rows = (row for row in map(whole.row, range(min(len(whole), 30))) if not any(map(has_extension, row)))
    is_shown = names and any(not names.isdisjoint(map(plain, row)) for row in rows)
    return options.header if options.header is not None else True if is_shown else None


def _roles(grid: Grid, matcher: Matcher, name: str, request: Request, is_named: bool) -> dict[str, int]:
    roles, options = {}, request.recipe.source
    for role in ("image", "split", "group"):
        if (wanted := getattr(options, f"{role}_column")) and (is_named or grid.find(wanted) is not None):
            roles[role] = grid.require(wanted, f"--{role}-column")
    taken = {*roles.values(), *map(grid.find, options.target_columns)}
    free = [number for number in range(grid.width) if number not in taken]
    if "image" not in roles:
        roles = {"image": _image_column(grid, free, matcher), **roles}
    free = [number for number in free if number != roles["image"]]
    if "split" not in roles and (number := split_column(grid, free, posixpath.basename(name))) is not None:
        roles["split"] = number
    elif "split" not in roles and is_named and any(plain(grid.name(number)) == "split" for number in free):
        request.report.warnings.append(
            f'{grid.where}: the column "split" holds no train, val or test, so it is not used'
        )
    return roles


def _image_column(grid: Grid, free: list[int], matcher: Matcher) -> int:
    """Return the column that names the most images. Its name decides among columns that name nearly as many."""

    def called(words: Collection[str], among: Sequence[int]) -> list[int]:
        return [number for number in among if grid.header and plain(grid.name(number)) in words]

    if not free:
        raise SourceError(f"{grid.where}: has no column left to name the images; choose one with --image-column")
    sample, free = grid.sample(), [number for number in free if not called(LABEL_WORDS, [number])] or free
    free = [*dict.fromkeys(called(PATH_WORDS, free) + called(ID_WORDS, free) + free[:64])]
    paths = [number for number in free if 2 * sum(map(has_extension, sample.column(number))) > len(sample)]
    likely = paths or [number for number in free if not called(INDEX_WORDS, [number])] or free
    if len(likely) == 1:
        return likely[0]
    hits = {number: matcher.distinct_hits(grid.column(number)) for number in likely}
    best = [number for number, count in hits.items() if count and 2 * count >= max(hits.values())]
    best = called(PATH_WORDS, best) or called(ID_WORDS, best) or best
    best = [number for number in best if hits[number] == max(hits[other] for other in best)]
    best = [number for number in best if not grid.header and grid.is_unique(number)] or best
    if len(best) > 1 and grid.column(best[0]) != grid.column(best[1]):
        raise SourceError(f"{grid.where}: any of {grid.titles(best)} may name the images; choose with --image-column")
    return (best or likely)[0]


def _choose_target(guess: Guess, classes: Collection[str], request: Request, is_named: bool) -> None:
    """Give a guess its target, or else the reason that it has none."""
    grid, options, kind = guess.grid, request.recipe.source, request.column_kind
    free, names, is_alone = guess.free, options.target_columns, is_named and len(request.labels) == 1
    may_be_any = kind is None and not (request.rules.classes or request.rules.label_map)
    kept = {grid.find(name) for name in options.keep_columns or ()}
    unkept = [number for number in free if number not in kept or lists_labels(grid.name(number))]
    if names and (names != ("none",) or "none" in (grid.header or ())):
        if any(grid.find(name) is not None for name in names) or is_alone or (is_named and unkept and not names[1:]):
            guess.target = named_target(grid, names, kind or (None if may_be_any or names[1:] else "class"))
    elif not names and kind in (None, "class"):
        columns = Columns(grid, unkept, classes)
        guess.target = (None if may_be_any else columns.choose("class")) or columns.choose(kind)
        guess.problem, guess.offers = ("", {}) if guess.target else columns.problem(kind)
    elif not names and kind:
        guess.target = Columns(grid, unkept or free, request.known_classes).require(kind, is_alone)


def _column_names(guess: Guess, request: Request) -> list[str]:
    grid, target = guess.grid, guess.target
    if grid.header:
        names = [grid.name(number) for number in range(grid.width)]
        is_sound = [name and names.count(name) == 1 and not re.search("[{}]|:[0-9]*[dw]$", name) for name in names]
        return [name if is_sound[number] else str(number + 1) for number, name in enumerate(names)]
    named = {number: role for role, number in guess.roles.items()}
    if target and target.kind == "multilabel" and target.numbers[1:]:
        named |= {number: (request.rules.label_map or {}).get(at, str(at)) for at, number in enumerate(target.numbers)}
    elif target and target.kind in ("class", "multilabel"):
        named[target.numbers[0]] = "label" if target.kind == "class" else "tags"
    return [named.get(number, f"column {number + 1}") for number in range(grid.width)]


def _is_label_list(grid: Grid, matcher: Matcher) -> bool:
    """Return whether the table is a single column of labels. Labels repeat, whereas image ids do not."""
    if grid.width != 1 or (grid.header and grid.form != "MATLAB") or has_extension(grid.row(len(grid) - 1)[0]):
        return False
    column = grid.column(0)
    distinct = len(np.unique(column.hashes()))
    are_labels = 4 * distinct <= 3 * len(column) or (distinct < len(column) and not matcher.distinct_hits(column))
    return are_labels and plain(column[0]) not in PATH_WORDS | ID_WORDS


def _folders_instead(grid: Grid, matcher: Matcher) -> Matcher | None:
    """Return an index of the folders that the first column names, such as videos. None if it names images."""
    sample = grid.sample()
    some = [*sample.column(0)]
    if not some or grid.header or any(has_extension(cell) for row in range(len(some)) for cell in sample.row(row)):
        return None
    is_counted = grid.width > 1 and "".join(grid.row(0)).isdigit() and grid.widths[0] == 1  # A count of classes leads.
    if is_counted or not grid.is_unique(0) or 2 * matcher.resembles(some).sum() > len(some):
        return None
    cells = grid.column(0)
    named = [cell for cell in cells if posixpath.basename(folder_name(cell)).casefold() in matcher.folder_names]
    return Matcher.of(TextColumn.of(map(tidy_path, named))) if 2 * len(named) > len(grid) else None


def in_name_order(guess: Guess, matcher: Matcher, request: Request) -> None:
    """Match a list of labels without file names to the images of the one split that has the same length.

    The labels go to the images in name order, as in ImageNet's validation list.
    """
    listing, grid = matcher.listing, guess.grid
    parts = listing.source_splits()
    fitting = np.flatnonzero(np.bincount(parts) == len(grid))
    if len(fitting) != 1 or (listing.splits == fitting[0] % 4 - 1).sum() != len(grid):
        raise SourceError(
            f"{grid.place(0)}: {quoted(grid.row(0)[0][:80])} names no image; as labels in the order of the images' "
            f"names, its {counted(len(grid), 'row')} need exactly one split with as many images, and "
            f"{'several have' if len(fitting) else 'none has'}. Add a column of file names"
        )
    names = sorted(listing.keys[parts == fitting[0]], key=natural_key)
    if names != sorted(names):
        raise SourceError(
            f"{grid.where}: has labels but no file names, and the images' names sort in two ways, since their numbers "
            "or letter case differ in form; add a column of file names"
        )
    request.report.warnings.append(
        f"{grid.where} names no files, so its labels go to the images in the order of their names, "
        f"from {quoted(names[0])} to {quoted(names[-1])}"
    )
    guess.split, guess.is_split = int(fitting[0]) % 4 - 1, False
    guess.keys["match"] |= {"split": "{split}"} if guess.split >= 0 else {}
