"""Guesses which columns of a label table hold images, labels and splits, and writes that into a description."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from pixmill.base.columns import TextColumn
from pixmill.base.display import counted, natural_key, quoted
from pixmill.base.errors import SourceError
from pixmill.settings.recipe import SourceOptions
from pixmill.sources.description.patterns import escape
from pixmill.sources.description.schema import parse_table
from pixmill.sources.description.syntax import Description
from pixmill.sources.interpreter.joins import folder_name, table_body, whole_grid
from pixmill.sources.labels import whole_number
from pixmill.sources.paths import has_extension, stem
from pixmill.sources.proposers.draft import by_split, one_or_all
from pixmill.sources.proposers.label_column import LabelChoice, choose_label, taken
from pixmill.sources.proposers.roles import Roles, find_roles, split_value
from pixmill.sources.proposers.target_columns import PLURALS, Choice, TargetColumns, named_choice
from pixmill.sources.request import Request
from pixmill.sources.roots import Root
from pixmill.sources.split_words import TEST, split_and_rest, subject
from pixmill.sources.tables import vocabulary
from pixmill.sources.tables.body import check_widths, find_body, without_remarks
from pixmill.sources.tables.grid import Grid
from pixmill.sources.tables.matching import Matcher, tidy_path
from pixmill.sources.targets.cells import lists_labels

_MAX_LISTED_COLUMNS = 12
_RUNS = re.compile(r"(?:[0-9]+ [0-9]+ ?)+")


@dataclass(eq=False)
class Guess:
    """The guessed layout of one table: its header, and the role of each column."""

    root: Root
    name: str
    keys: Description
    """The keys of its table in a description, except `file`."""
    grid: Grid
    columns: Sequence[str]
    """What a template calls each column."""
    roles: Roles
    label: LabelChoice
    split: int
    """The split that a flag or the file's name assigns to the table, or -1."""
    is_given: bool
    is_submission: bool
    has_spare_columns: bool
    note: str
    rank: int = 0
    """Lists that name the same images become separate tables, and the lowest rank wins."""

    @property
    def path(self) -> Path:
        return self.root.path / self.name

    @property
    def place(self) -> str:
        return f"{self.root.place}/{self.name}"

    @property
    def shown(self) -> str:
        return self.root.shown(self.name)

    @property
    def has_classes(self) -> bool:
        return self.label.labels is not None

    @property
    def form(self) -> object:
        """The properties that files must have in common to be described as one table."""
        label = self.label.number, self.label.marks, self.label.targets
        return (
            self.root,
            self.keys,
            self.columns,
            self.roles,
            label,
            self.split >= 0,
            self.is_given,
            self.is_submission,
            self.rank,
        )


class TableWriter:
    """Writes the `tables` section for some files, and the templates that refer to their columns."""

    def __init__(self, guesses: Sequence[Guess], home: Root | None) -> None:
        """Name a table for each form of file. `home` is the root of the images, if they have only one."""
        self.tables: Description = {}
        self.names: dict[Guess, str] = {}
        for guess in guesses:
            if guess not in self.names:
                alike = [other for other in guesses if other.form == guess.form]
                base = "labels" if guess.has_classes or guess.label.targets else "splits"
                name = next(
                    each
                    for n in range(1, len(guesses) + 1)
                    if (each := f"{base}{n if n > 1 else ''}") not in self.tables
                )
                files = by_split([(each.split, escape(each.name)) for each in alike])
                self.tables[name] = {"root": str(guess.root.path)} if guess.root is not home else {}
                self.tables[name] |= {"file": files, **guess.keys}
                self.names |= dict.fromkeys(alike, name)

    def column(self, guess: Guess, number: int, form: str = "") -> str:
        return f"{{{self.names[guess]}.{guess.columns[number]}{form}}}"

    def split(self, guess: Guess, by_name: bool) -> Any:
        """Return the description's `split` value for a table's rows, or None if the table gives no split."""
        if guess.split >= 0 and (guess.is_given or by_name):
            return f"{{{self.names[guess]}.split}}"
        if (number := guess.roles.split) is None:
            return None
        is_numbered = vocabulary.are_numbered_splits(guess.grid.sample().column(number))
        marks = (0, 1, 2) if is_numbered else vocabulary.SPLIT_MARKS.get(vocabulary.plain(guess.grid.name(number)))
        return split_value(self.column(guess, number), marks, {*guess.grid.sample().column(number)})

    def target(self, guesses: Sequence[Guess]) -> Description:
        """Return the description's target entry for the labels of these tables."""
        first, values = guesses[0].label, list[Any]()
        for guess in {self.names[guess]: guess for guess in guesses}.values():
            if (number := guess.label.number) is not None and not first.targets:
                alike = (each.label.labels or () for each in guesses if self.names[each] == self.names[guess])
                cells = {cell for labels in alike if isinstance(labels, TextColumn) for cell in labels.distinct()[0]}
                is_padded = any(re.fullmatch("0[0-9]+", cell) for cell in cells) and all(
                    whole_number(cell) is not None for cell in cells - {""}
                )
                value = self.column(guess, number, ":d" * is_padded)
                values.append({"from": value, "map": {"-1": "0", "1": "1"}} if guess.label.is_signed else value)
                continue
            numbers = guess.label.targets.numbers if guess.label.targets else guess.label.marks
            rest = [
                n for n in range(guess.grid.width) if n not in (guess.roles.image, guess.roles.split, guess.roles.group)
            ]
            is_all = len(numbers) > _MAX_LISTED_COLUMNS and [*numbers] == rest
            values += [f"{{{self.names[guess]}.*}}"] if is_all else [self.column(guess, number) for number in numbers]
        target: Description = {"kind": first.targets.task if first.targets else "class", "from": one_or_all(values)}
        if first.marks and not first.targets:
            target["format"] = "one-hot"
        elif guesses[0].grid.form == "MATLAB" and not first.targets:
            target["format"] = "names"  # MATLAB counts from 1, so its class 1 gets the id 0.
        return target


def guess_table(
    root: Root, name: str, given: int, matcher: Matcher, classes: Sequence[str], request: Request, is_alone: bool = True
) -> Guess:
    """Work out a table's header, image column and labels.

    `classes` are the class folders' names. If there are other tables (`is_alone` is False), this one may lack labels.
    """
    options, plain_name = request.recipe.source, vocabulary.plain(stem(posixpath.basename(name)))
    keys: Description = {key: value for key in ("delimiter", "encoding") if (value := getattr(options, key))}
    whole = whole_grid(root, name, parse_table({"file": "-", "image": "-", **keys}), matcher.evidence)
    join, is_submission = "image", "samplesubmission" in plain_name
    if len(whole) > 1 and _is_label_list(whole, matcher):
        has_heading = not whole.header and (
            options.header or vocabulary.plain(whole.row(0)[0]) in vocabulary.LABEL_WORDS
        )
        grid, roles, join = whole.take(slice(int(has_heading), None)), Roles(None, 0, None, None), "match"
    else:
        finder = _folders_instead(whole, matcher)
        grid = find_body(whole, finder or matcher, _has_header(whole, options, is_alone))
        if not len(grid):
            raise SourceError(f"{whole.where}: has no rows; check that it is the right file")
        check_widths(grid)
        roles = find_roles(grid, finder or matcher, options, request.report.warnings, is_alone, plain_name)
        if roles.image is None:
            raise SourceError(f"{grid.where}: has no column left to name the images; choose one with --image-column")
        join = "folder" if finder else join
    first = int(np.searchsorted(whole.starts, grid.starts[0])) if whole.header is None else 0
    body = grid if roles.image is None or join != "image" else without_remarks(grid, roles.image, matcher)
    if not len(body):
        raise SourceError(f"{grid.where}: has no rows but comments; check that it is the right file")
    free = [number for number in range(body.width) if number not in vars(roles).values()]
    if is_submission or roles.image is None:  # A submission's labels are made up.
        label = LabelChoice() if roles.label is None else taken(body, roles.label)
    else:
        label = _choose(body, free, roles, classes, request, is_alone)
    columns = _column_names(body, roles, label, request)
    keys[join] = {"#": "{number}"} if roles.image is None else columns[roles.image]
    if whole.header is None:
        used = [columns[n] for n in (*vars(roles).values(), label.number) if n is not None]
        plain = table_body(root, name, parse_table({"file": "-", **keys}), used, matcher.evidence)
        if (
            not body.header
            or plain.header != tuple(columns)
            or len(plain) != len(grid)
            or plain.lines[0] != grid.lines[0]
        ):
            keys = {"columns": columns, **({"skip": str(first)} if first else {}), **keys}
    found = [f"{role} in {body.title(n)}" for role, n in vars(roles).items() if n is not None and role != "label"]
    note = f"{body.where}: {counted(len(body), 'row')}, {body.form}, {'a' if body.header else 'no'} header; "
    note += ", ".join([*found[:1], label.told, *found[1:]])
    split = given if given >= 0 or roles.split is not None or "split" in columns else _named_split(name, is_submission)
    return Guess(root, name, keys, body, columns, roles, label, split, given >= 0, is_submission, bool(free), note)


def _named_split(name: str, is_submission: bool) -> int:
    split, folder = split_and_rest(stem(posixpath.basename(name)))[0], posixpath.basename(posixpath.dirname(name))
    split = split if split >= 0 or subject(folder) else split_and_rest(folder)[0]
    return TEST if split < 0 and is_submission else split


def _has_header(whole: Grid, options: SourceOptions, is_alone: bool) -> bool | None:
    """Return whether the flags imply a header, as one that names a column does. None means unknown."""
    flags = (options.image_column, options.label_column, options.split_column, options.group_column)
    names_column = any(flag and flag != "none" and not flag.isdigit() for flag in flags)
    names_column &= is_alone or whole.width > 2 or any(flags[:1] + flags[2:])
    names_column |= whole.width > 1 and not all(map(str.isdigit, options.label_columns or ()))
    names_column |= is_alone and not all(map(str.isdigit, options.keep_columns or ()))
    return (names_column or None) if options.header is None else options.header


def _column_names(grid: Grid, roles: Roles, label: LabelChoice, request: Request) -> list[str]:
    names = [grid.name(number) for number in range(grid.width)]
    if not grid.header:
        targets = label.targets.numbers if label.targets else ()
        named = {roles.image: "image", label.number: "label", roles.split: "split", roles.group: "group"}
        if label.targets and label.targets.task == "multilabel":
            by_id = request.rules.label_map or {}
            named |= {n: by_id.get(at, str(at)) if targets[1:] else "tags" for at, n in enumerate(targets)}
        return [named.get(number, f"column {number + 1}") for number in range(grid.width)]
    is_sound = [bool(name) and names.count(name) == 1 and not re.search("[{}]|:[0-9]*[dw]$", name) for name in names]
    return [name if is_sound[number] else str(number + 1) for number, name in enumerate(names)]


def _choose(
    grid: Grid, free: list[int], roles: Roles, classes: Sequence[str], request: Request, is_alone: bool
) -> LabelChoice:
    """Choose the labels among the `free` columns, which have no role yet. The result may be an ambiguity."""
    recipe, options = request.recipe, request.recipe.source
    names, kept = options.target_columns, {grid.find(name) for name in options.keep_columns or ()}
    unkept = [number for number in free if number not in kept or lists_labels(grid.name(number))]
    if names == ("none",) and "none" not in (grid.header or ()):
        return LabelChoice()
    if request.reads_cells:
        if names:
            is_bare = not is_alone and all(grid.find(name) is None for name in names)
            choice = None if is_bare else named_choice(grid, recipe.task, names)
        else:
            choice = TargetColumns(grid, unkept or free, request.known_classes).choose(
                recipe.task, is_alone and bool(request.labels)
            )
        if choice and not names and (idle := [number for number in unkept if number not in choice.numbers]):
            return replace(_as_label_choice(choice, grid), told=f"{choice.told(grid)} and not in {grid.titles(idle)}")
        return _as_label_choice(choice, grid) if choice else LabelChoice(told=f"no {PLURALS.get(recipe.task, 'label')}")
    if not names and (runs := runs_column(grid, free)) is not None:
        ambiguity = f"{grid.title(runs)} holds the run lengths of masks"
        return LabelChoice(ambiguity=ambiguity, columns={"for the masks": {"task": "masks"}}, may_be_classes=True)
    label = (
        taken(grid, roles.label)
        if roles.label is not None
        else LabelChoice()
        if names
        else choose_label(grid, unkept, classes)
    )
    if not request.is_open:
        return label
    if label.ambiguity:
        columns = TargetColumns(grid, unkept)
        label = replace(label, columns={**columns.offers(), **label.columns})
        return replace(label, targets=choice, told=choice.told(grid)) if (choice := columns.sure()) else label
    if label.number is None or request.rules.classes or request.rules.label_map:
        return label
    choice = TargetColumns(grid, [label.number]).sure(is_label=True)
    return _as_label_choice(choice, grid) if choice else label


def runs_column(grid: Grid, free: Sequence[int]) -> int | None:
    """Return the column that holds run-length encoded masks: pairs of a start and a length, with rising starts."""
    for number in free:
        cells = [cell for cell in grid.sample().column(number) if cell.lower() not in ("", "nan", "-1")]
        if cells and all(
            _RUNS.fullmatch(cell[:2000].rpartition(" ")[0] + " 1") or _RUNS.fullmatch(cell[:2000])
            for cell in cells
            if len(cell) < 40
        ):
            lists = [[*map(int, re.findall("[0-9]{1,18}", cell))] for cell in cells]
            is_named = re.search("(?i)rle|encoded|pixels|segmentation|mask", grid.name(number))
            if all(len(own) % 2 == 0 < len(own) and own[::2] == sorted(own[::2]) for own in lists) and (
                is_named or max(map(len, lists)) > 20
            ):
                return number
    return None


def _as_label_choice(choice: Choice, grid: Grid) -> LabelChoice:
    return LabelChoice(told=choice.told(grid), ambiguity=f"has {choice.told(grid)}", targets=choice)


def _is_label_list(grid: Grid, matcher: Matcher) -> bool:
    """Return whether the table is a single column of labels. Labels repeat, whereas image ids do not."""
    if grid.width != 1 or (grid.header and grid.form != "MATLAB") or has_extension(grid.row(len(grid) - 1)[0]):
        return False
    column = grid.column(0)
    if vocabulary.plain(column[0]) in vocabulary.PATH_WORDS | vocabulary.ID_WORDS:
        return False
    distinct = len(np.unique(column.hashes()))
    return 4 * distinct <= 3 * len(column) or (distinct < len(column) and not matcher.distinct_hits(column))


def _folders_instead(grid: Grid, matcher: Matcher) -> Matcher | None:
    """Return an index of the folders that the first column names, such as videos. None if it names images."""
    sample = grid.sample()
    some = [*sample.column(0)]
    if not some or grid.header or any(has_extension(cell) for row in range(len(some)) for cell in sample.row(row)):
        return None
    is_counted = grid.width > 1 and "".join(grid.row(0)).isdigit() and grid.widths[0] == 1  # As LFW's counts are.
    # Repeated names are class names.
    if is_counted or not grid.is_unique(0) or 2 * matcher.resembles(some).sum() > len(some):
        return None
    named = [
        cell for cell in grid.column(0) if posixpath.basename(folder_name(cell)).casefold() in matcher.folder_names
    ]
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
    guess.split, guess.is_given = int(fitting[0]) % 4 - 1, False
    if guess.split >= 0:
        guess.keys["match"]["split"] = "{split}"
