"""Adds tables to the drafts: the user's, a format's own lists, or those that were found in the source."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pixmill.base.arrays import Ints, Mask
from pixmill.base.errors import UsageError
from pixmill.settings.command import AmbiguityError
from pixmill.settings.recipe import SPLITS, SourceOptions
from pixmill.sources.description.syntax import Description
from pixmill.sources.interpreter.rows import Rows
from pixmill.sources.proposers.columns import pairing
from pixmill.sources.proposers.draft import CLASS, Draft, one_or_all, quietly, without_class, word_of
from pixmill.sources.proposers.table_files import NamedTables, TableFile
from pixmill.sources.proposers.table_guess import Guess, TableWriter, guess_table, in_name_order
from pixmill.sources.proposers.table_sets import Choice, Tester, find_sets
from pixmill.sources.proposers.unused_tables import check_blocks, check_unused
from pixmill.sources.report import Ambiguity, Reading, Risk
from pixmill.sources.request import Request
from pixmill.sources.split_words import TEST, TRAIN
from pixmill.sources.tables.body import UnmatchedError
from pixmill.sources.tables.vocabulary import plain

_GROUP_COLUMNS = "(patient|subject|participant)(id|no|number)?", "(video|lesion|study|case|slide)(id|uid|name)"


def add_tables(
    drafts: Sequence[Draft],
    rows: Rows,
    files: Sequence[TableFile],
    named: NamedTables,
    only_listed: bool,
    request: Request,
) -> tuple[bool, list[TableFile]]:
    """Add tables to the drafts. Return whether one gives the targets, and those `files` that name no image.

    `files` are the possible tables besides the `named` ones. With `only_listed`, images without a row are left out.
    """
    options, is_plain = request.recipe.source, all(draft.is_plain for draft in drafts)
    source = options if is_plain else replace(options, label_column="none", label_columns=None)
    tester = Tester(rows, files, replace(request, recipe=replace(request.recipe, source=source)))
    guesses, choice = _named(named, tester) if named else _listed(drafts, tester), None
    listed = {(draft.root, name) for draft in drafts for name, _ in draft.lists if not named}
    blocks = check_blocks(files, request if is_plain else quietly(request))
    files = [file for file in files if file not in blocks and (file.root, file.name) not in listed]
    unused = sets = find_sets([file for file in files if file.is_likely], tester)
    may_choose = not guesses and (request.reads_cells or request.recipe.layout != "classes")
    if may_choose and (is_plain or (rows.listing.splits < 0).all()):
        own = [each for each in sets if each.files[0].is_inside and (is_plain or each.divides)]
        choice = Choice(own, tester, takes_targets=is_plain and not options.label_pattern)
        guesses, unused = choice.guesses, [each for each in sets if each not in choice.settled]
    is_labelled, used = choice.is_labelled if choice else tester.folders.ids >= 0, {guess.path for guess in guesses}
    for each in () if named else (each for each in sets if each.files[0].path not in used):
        if any(guess.grid.find(name) is not None for guess in each.guesses for name in options.keep_columns or ()):
            guesses += [replace(guess, target=None, is_split=False) for guess in each.guesses]
            if is_labelled.any() or not any(guess.target or guess.problem for guess in each.guesses):
                unused = [other for other in unused if other is not each]
    if is_plain or named:
        _check_flags(guesses, [guess for each in unused for guess in each.guesses], request)
    if named and is_plain and not request.known_classes:
        _check_labels(guesses, only_listed, request)
    if guesses:
        _write(guesses, choice, drafts, tester, only_listed, selects=bool(named))
    for guess in guesses:
        reason = "was named by the user" if named else "lies in the source, and names its images"
        request.report.readings.append(Reading(guess.path, "label table", (reason,), (posixpath.basename(guess.name),)))
        request.report.notes += [guess.note] if is_plain else []
    check_unused(unused, guesses, is_labelled, drafts, tester)
    matched = {file for each in sets for file in each.files}
    return any(guess.target for guess in guesses), [file for file in files if file not in matched]


def _named(named: NamedTables, tester: Tester) -> list[Guess]:
    guesses, request = [tester.guess(root, name, is_named=True) for root, name, _ in named], tester.request
    # One table called `train.csv` is only a table, but beside `val.csv` it is a split.
    splits = {given if given >= 0 else guess.split for guess, (*_, given) in zip(guesses, named, strict=True)}
    has_classes, has_targets = any(each.kind == "class" for each in guesses), any(each.kind for each in guesses)
    for guess, (*_, given) in zip(guesses, named, strict=True):
        guess.split, guess.is_split = (
            (given, True) if given >= 0 else (guess.split, len(splits) > 1 and max(splits) > 0)
        )
        if not guess.roles:
            in_name_order(guess, tester.matcher, request)
        if guess.split == TEST and has_targets:  # A contest's test table may have other columns instead.
            guess.target = None if has_classes and guess.kind != "class" else guess.target
        elif guess.problem:
            choices = {**guess.offers, "for no labels from it": {"label_column": "none"}}
            raise AmbiguityError(f"{guess.shown}: {guess.problem}; choose with --label-column", choices)
    if len(kinds := {guess.kind for guess in guesses} - {""}) > 1:
        choices = {f"with --task {kind}": {"task": kind} for kind in sorted(kinds)}
        raise AmbiguityError(f"{guesses[0].shown}: the tables hold targets of different kinds", choices)
    return guesses


def _listed(drafts: Sequence[Draft], tester: Tester) -> list[Guess]:
    """Return the lists of splits that a format has. An image goes to the first that names it."""
    guesses, unmatched, report, recipe = list[Guess](), dict[int, str](), tester.request.report, tester.request.recipe
    options = SourceOptions(image_column="1", label_column="none", encoding=recipe.source.encoding)
    request = replace(tester.request, recipe=replace(recipe, source=options))  # The column flags are for other tables.
    for root, name, split in ((draft.root, *each) for draft in drafts for each in draft.lists):
        try:
            if root.text(name).strip():
                guess = guess_table(root, name, tester.matcher, (), request)
                guess.roles.pop("split", None)
                guess.split, guess.is_split, guess.rank = split, True, len(guesses)
                tester.has_row([guess])
                guesses.append(guess)
        except UnmatchedError:
            report.warnings.append(f"{root.shown(name)} names no image that is there, so it is not used")
            unmatched[split] = root.shown(name)
    if len(unmatched) > 1 and not guesses:
        message = f"{' and '.join(unmatched.values())} name no image that is there; correct their lines to use them"
        report.ambiguities.append(Ambiguity(Risk.SPLITS, message))
    is_lone = (
        len(guesses) == 1
        and guesses[0].split == TRAIN
        and not drafts[0].has_own_lists
        and "ImageSets/" not in guesses[0].name
    )
    return [] if is_lone and len(guesses[0].grid) >= len(tester.rows) else guesses  # A list of all divides nothing.


def _check_flags(guesses: Sequence[Guess], unused: Sequence[Guess], request: Request) -> None:
    """Raise `UsageError` for a column flag that had no effect, since the result would not be what was asked for."""
    options, roles = request.recipe.source, {role for guess in guesses for role in guess.roles}
    roles |= {"label"} if options.label_column == "none" or any(guess.target for guess in guesses) else set()
    for role in ("label", "split", "group", "image"):
        if (options.target_columns if role == "label" else getattr(options, f"{role}_column")) and role not in roles:
            tables = (each for each in (*guesses, *unused) if each.grid.header)
            heads = (f"{each.shown} has {each.grid.titles(range(each.grid.width))}" for each in tables)
            raise UsageError(f"--{role}-column needs a table with that column; {next(heads, 'pass one as --labels')}")


def _check_labels(guesses: Sequence[Guess], only_listed: bool, request: Request) -> None:
    """Stop a run that would end unlabelled though the user named tables, unless those serve another purpose."""
    options, givers = request.recipe.source, [guess for guess in guesses if guess.target]
    has_purpose = only_listed or options.group_column or options.keep_columns or not request.recipe.shuffle
    for guess in givers or (() if has_purpose or any(guess.divides for guess in guesses) else guesses):
        if guess.split != TEST:
            message = f"{guess.shown}: its label column is missing or empty; fill it in"
            request.report.ambiguities.append(Ambiguity(Risk.LABELS, message, is_quiet=True))


def _write(
    guesses: Sequence[Guess],
    choice: Choice | None,
    drafts: Sequence[Draft],
    tester: Tester,
    only_listed: bool,
    selects: bool,
) -> None:
    """Write tables into the drafts. If they are the user's, then a table that gives nothing else `selects` images."""
    writer, givers = tester.writer(guesses), [guess for guess in guesses if guess.target]
    keys: Description = {"tables": writer.tables, "keep": _kept(guesses, writer, tester.request)}
    splits = tester.listing.splits
    if values := writer.splits():
        rest, splits = _rest_of_splits(guesses, tester.splits(writer), tester, only_listed, is_found=bool(choice))
        first = ["{split}"] if choice and tester.request.has_source_splits else []
        keys["split"] = one_or_all([*first, *values, *(value for value in rest if value not in first)])
    if groups := writer.groups() or ([] if (splits >= 0).any() else _patients(guesses, writer, tester.request)):
        keys["group"] = one_or_all(groups)
    has_row = tester.has_row(guesses)
    is_labelled = has_row if len(givers) == len(guesses) else tester.has_row(givers)
    needs_row = tester.touched(is_labelled if givers else has_row) | only_listed  # Other splits are kept whole.
    if target := tester.target(writer):
        is_spared = ~is_labelled & (~needs_row | (has_row & ~np.isin(splits, splits[is_labelled])))
        missing = dict.fromkeys(map(word_of, np.unique(splits[is_spared]).tolist()), "keep")
        if target["kind"] == "masks":
            missing = dict.fromkeys(missing, "skip") | dict.fromkeys(map(word_of, splits[needs_row]), "background")
            tester.request.report.notes.append("the runs are counted from 1, down the columns; check preview.png")
        elif tester.folders.classes:
            target = (
                _beside_folders(target, choice) if choice else _over_folders(target, givers, drafts, tester, needs_row)
            )
        keys["targets"] = {target["kind"]: target | ({"missing": missing} if missing else {})}
    for name in [name for name in writer.tables if f"{{{name}." not in repr(keys)]:
        if givers or values or not selects:
            del writer.tables[name]
        elif spared := np.unique(splits[~needs_row]).tolist():
            writer.tables[name]["missing"] = dict.fromkeys(map(word_of, spared), "keep")
    for draft in drafts:
        draft.keys |= {key: value for key, value in keys.items() if value}


def _rest_of_splits(
    guesses: Sequence[Guess], stated: Ints, tester: Tester, only_listed: bool, is_found: bool
) -> tuple[list[Any], Ints]:
    """Return the values for the images that no table gives a split, and the split of each image."""
    own, is_rest, has_train = tester.listing.splits, stated < 0, (stated == TRAIN).any()
    is_touched, splits, values = tester.touched(~is_rest) | only_listed, np.where(is_rest, own, stated), list[Any]()
    if (is_rest & (own >= 0)).any():
        are_lists = has_train and not is_found and not any(guess.target for guess in guesses)
        lost = {*own[is_rest & is_touched].tolist()} - {-1} if are_lists else ()
        pairs = {word: "none" if split in lost else word for split, word in enumerate(SPLITS)}
        values.append({"from": "{split}", "map": pairs} if lost else "{split}")
    if not (is_rest := is_rest & (own < 0)).any():
        return values, splits
    if not has_train and (is_found or not any("split" in guess.roles for guess in guesses)):
        return [*values, SPLITS[TRAIN]], np.where(is_rest, TRAIN, splits)  # Only held-out images are listed.
    return [*values, *(["none"] * bool(values) if is_touched[is_rest].any() else ["auto"])], splits


def _beside_folders(target: Description, choice: Choice) -> Description:
    """Return a found table's target, which only labels the images outside the class folders, under their names."""
    if target["kind"] != "class" or target.get("format") == "one-hot":
        return target
    value = target["from"]
    if any(ours != theirs for ours, theirs in choice.names.items()):
        value = {"from": value, "map": target.pop("map", choice.names)}
    values = [CLASS, *(value if isinstance(value, list) else [value])]
    form = {"format": "names"} if all(map(str.isdigit, choice.names)) else {}
    return {**target, "from": values, **form} | ({"classes": choice.order} if choice.order else {})


def _over_folders(
    target: Description, givers: Sequence[Guess], drafts: Sequence[Draft], tester: Tester, needs_row: Mask
) -> Description:
    """Return a named table's target, with the class folders of those splits that no row touches."""
    folders, parts = tester.folders, set[int]()
    cells = {cell for each in givers if each.target for cell in each.grid.column(each.target.numbers[0]).distinct()[0]}
    for part in np.unique(tester.parts[~needs_row]).tolist() if target.keys() == {"kind", "from"} else ():
        names = {folders.classes[label] for label in np.unique(folders.ids[tester.parts == part]) if label >= 0}
        if target["kind"] == "class" and (len(names) > 1 or names & cells):  # A lone folder is no class.
            parts.add(part)
    for draft in drafts:
        first = 4 * tester.rows.roots.index(draft.root) + 1
        draft.images = [
            (split, text if first + split in parts else without_class(text)) for split, text in draft.images
        ]
    are_numbers = all(map(str.isdigit, (*folders.classes, *cells))) and not tester.request.rules.label_map
    values = target["from"] if isinstance(target["from"], list) else [target["from"]]
    return {**target, "from": [*values, "{class:d}" if are_numbers else CLASS]} if parts else target


def _patients(guesses: Sequence[Guess], writer: TableWriter, request: Request) -> list[str]:
    """Return the column that names each image's patient or video, so that a random split keeps those whole."""
    for pattern in () if request.recipe.group_by else _GROUP_COLUMNS:
        for guess, number in ((each, n) for each in guesses for n in each.free):
            if re.fullmatch(pattern, plain(guess.grid.name(number))) and _are_groups(guess, number):
                request.report.notes.append(f"kept the images of each {guess.grid.title(number)} in one split")
                return [writer.column(guess, number)]
    return []


def _are_groups(guess: Guess, number: int) -> bool:
    """Return whether a column has ids that come again. `subject` may also be a topic, or the class by another name."""
    cells, labels = guess.grid.column(number), guess.target.numbers if guess.target else ()
    if number in labels or (guess.kind == "class" and pairing(cells.hashes(), guess.grid.column(labels[0]).hashes())):
        return False
    distinct = cells.distinct()[0]
    return 4 < len(distinct) < len(cells) and all(re.search("[0-9]", cell) for cell in distinct[:100] if cell)


def _kept(guesses: Sequence[Guess], writer: TableWriter, request: Request) -> Description:
    keep = {}
    for name in request.recipe.source.keep_columns or ():
        holders = [writer.column(guess, number) for guess in guesses if (number := guess.grid.find(name)) is not None]
        if not holders:
            guesses[0].grid.require(name, "--keep-column")
        keep[name] = one_or_all([*dict.fromkeys(holders)])
    return keep
