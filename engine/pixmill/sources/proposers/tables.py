"""Adds tables to the drafts: those that the user named, or else those that were chosen in the source."""

import posixpath
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pixmill.base.arrays import Ints, Mask
from pixmill.base.display import printable
from pixmill.base.errors import SourceError, UsageError
from pixmill.settings.command import AmbiguityError, Flags
from pixmill.settings.recipe import SPLITS
from pixmill.sources.description.syntax import Description
from pixmill.sources.interpreter.rows import Rows
from pixmill.sources.proposers.draft import CLASS, Draft, classes_or_shapes, one_or_all, word_of
from pixmill.sources.proposers.levels import without_class
from pixmill.sources.proposers.meta_files import MetaFiles
from pixmill.sources.proposers.pairs import TRAINVAL
from pixmill.sources.proposers.table_choice import Choice, choose
from pixmill.sources.proposers.table_guess import Guess, TableWriter, in_name_order, runs_column
from pixmill.sources.proposers.table_sets import TableSet, TableTester, find_table_sets, state
from pixmill.sources.report import Ambiguity, Reading, Risk
from pixmill.sources.request import Request
from pixmill.sources.roots import Root
from pixmill.sources.split_words import TEST, TRAIN
from pixmill.sources.tables.vocabulary import LABEL_WORDS, plain

Named = Sequence[tuple[Root, str, int]]
"""The user's tables, each with the split that it was given, or -1."""


@dataclass
class Plan:
    """The tables to write into a description, by what each gives."""

    labels: list[Guess] = field(default_factory=list)
    splits: list[tuple[Guess, bool]] = field(default_factory=list)
    """Each table with whether its name counts as a split. Earlier ones win."""
    others: list[Guess] = field(default_factory=list)
    choice: Choice | None = None
    """None where the user named the tables."""
    is_ranked: bool = False
    """Whether an image may be in several of the `splits`."""

    @property
    def guesses(self) -> list[Guess]:
        return [*dict.fromkeys([*self.labels, *(guess for guess, _ in self.splits), *self.others])]


def add_tables(
    drafts: Sequence[Draft], rows: Rows, meta_files: MetaFiles, named: Named, only_listed: bool, request: Request
) -> bool:
    """Add tables to the drafts, and return whether one gives the labels.

    Unused ones that name the images become ambiguities.
    """
    options, is_plain = request.recipe.source, all(draft.is_plain for draft in drafts)
    if not is_plain:  # Its targets are settled, so a table gives only splits, groups and kept columns.
        request = replace(request, recipe=replace(request.recipe, task="classify"))
    tester, taken = TableTester(rows, meta_files.all, request), {(root.place + "/" + name) for root, name, _ in named}
    plan = _named_plan(named, tester, is_plain) if named else _listed_plan(drafts, tester, meta_files)
    taken |= {guess.place for guess in plan.guesses}
    table_sets = find_table_sets(
        [meta_file for meta_file in meta_files.naming if meta_file.place not in taken | meta_files.settled], tester
    )
    own = [table_set for table_set in table_sets if table_set.meta_files[0].is_inside]
    may_choose = request.reads_cells or request.recipe.layout != "classes"
    if not named and not plan.splits and may_choose and (is_plain or (rows.listing.splits < 0).all()):
        own = own if is_plain else [table_set for table_set in own if len({*table_set.splits.tolist()} - {-1}) > 1]
        choice = choose(own, tester, takes_labels=is_plain and not options.label_pattern)
        labels = [
            guess
            for table_set in choice.labels
            for guess in table_set.guesses
            if guess.has_classes or guess.label.targets
        ]
        plan = Plan(
            labels, [(guess, True) for table_set in choice.splits for guess in table_set.guesses], choice=choice
        )
        plan.others = [guess for table_set in choice.labels for guess in table_set.guesses if guess not in labels]
        settled = choice.agreeing + [each for each in choice.used if labels or tester.classes or not each.ambiguity]
        request.report.notes += [
            f"{each.shown} agrees with the labels and splits that were read" for each in choice.agreeing[:1]
        ]
        table_sets = [table_set for table_set in table_sets if table_set not in settled]
    if options.keep_columns and not named:
        keepers = [
            each
            for each in table_sets
            if any(guess.grid.find(name) is not None for guess in each.guesses for name in options.keep_columns)
        ]
        plan.others += [guess for table_set in keepers for guess in table_set.guesses]
        table_sets = [table_set for table_set in table_sets if table_set not in keepers]
    if is_plain or named:
        _check_flags(plan, [guess for table_set in own for guess in table_set.guesses], request)
    if named and is_plain and not request.known_classes and (plan.labels or not only_listed):
        request.report.ambiguities += _check_bare(plan, request)
    if plan.guesses:
        _write(plan, drafts, tester, only_listed)
    for guess in plan.guesses:
        reason = "was named by the user" if named else "lies in the source, and names its images"
        request.report.readings.append(Reading(guess.path, "label table", (reason,), (posixpath.basename(guess.name),)))
        request.report.notes += [guess.note] * is_plain
    meta_files.settled |= taken | {guess.place for guess in plan.guesses}
    meta_files.settled |= {meta_file.place for table_set in (*table_sets, *own) for meta_file in table_set.meta_files}
    for table_set in table_sets:
        request.report.ambiguities.append(
            _ambiguity(table_set, plan, tester) if is_plain else _ambiguity_beside_shapes(table_set, drafts, tester)
        )
    return bool(plan.labels)


def _named_plan(named: Named, tester: TableTester, is_plain: bool) -> Plan:
    options: dict[str, Any] = {} if is_plain else {"label_column": "none"}
    guesses = [tester.guess(root, name, given, len(named) == 1, **options) for root, name, given in named]
    has_classes = any(guess.has_classes for guess in guesses)
    tasks = {each.label.targets.task for each in guesses if each.label.targets}
    if is_plain and tester.request.recipe.source.target_columns and not has_classes and not tasks:
        tester.guess(*named[0])  # This raises the error that it lacks the column.
    if len(tasks) + has_classes > 1 and not any(each.label.targets and each.split == TEST for each in guesses):
        choices: dict[str, Flags] = {f"with --task {task}": {"task": task} for task in sorted(tasks)}
        raise AmbiguityError(f"{guesses[0].shown}: the tables hold targets of different kinds", choices)
    for guess in guesses:
        if guess.roles.image is None:
            in_name_order(guess, tester.matcher, tester.request)
        guess.label = replace(guess.label, targets=None) if has_classes else guess.label
        if guess.label.ambiguity and not guess.label.targets and not ((has_classes or tasks) and guess.split == TEST):
            choices = {**guess.label.columns, "for no labels from it": {"label_column": "none"}}
            raise AmbiguityError(f"{guess.shown}: {guess.label.ambiguity}; choose with --label-column", choices)
    # One table called `train.csv` is only a table, but beside `val.csv` it is a split.
    splits = {guess.split for guess in guesses if guess.roles.image is not None}
    by_name = max(splits, default=0) > TRAIN and len(splits) > 1
    labels = [guess for guess in guesses if guess.has_classes or guess.label.targets]
    dividing = [
        (guess, by_name)
        for guess in guesses
        if guess.roles.split is not None or guess.is_given or (by_name and guess.split >= 0)
    ]
    return Plan(labels, dividing, guesses)


def _check_bare(plan: Plan, request: Request) -> list[Ambiguity]:
    """Return the ambiguity that stops the run if the user's tables give no label, unless they serve another purpose."""
    options = request.recipe.source
    has_purpose = plan.splits or options.group_column or options.keep_columns or not request.recipe.shuffle
    return [
        Ambiguity(
            Risk.LABELS,
            f"{guess.shown}: its label column is {'empty' if plan.labels else 'missing or empty'}; fill it in",
            is_quiet=True,
        )
        for guess in plan.labels or (() if has_purpose else plan.guesses)
        if guess.split != TEST
    ]


def _listed_plan(drafts: Sequence[Draft], tester: TableTester, meta_files: MetaFiles) -> Plan:
    """Return the plan for the lists of splits that a format has. An image goes to the first that names it."""
    plan, unmatched = Plan(is_ranked=True), dict[int, str]()
    for draft in drafts:
        for name, split in sorted(draft.lists, key=lambda pair: pair[::-1]):
            meta_files.settled.add(f"{draft.root.place}/{name}")
            if draft.root.text(name).strip():
                try:
                    guess = tester.guess(
                        draft.root, name, split % TRAINVAL, label_column="none", keep_columns=None, header=None
                    )
                    guess.roles, guess.is_given = replace(guess.roles, split=None), split != TRAINVAL
                    tester.run({"tables": tester.writer([guess]).tables})
                    plan.splits.append((guess, True))
                except SourceError as error:
                    if "no file for" not in str(error) and "names no image" not in str(error):
                        raise
                    tester.request.report.warnings.append(
                        f"{draft.root.shown(name)} names no image that is there, so it is not used"
                    )
                    unmatched[split] = draft.root.shown(name)
    if len(unmatched) > 1 and not plan.splits:
        message = f"{' and '.join(unmatched.values())} name no image that is there; correct their lines to use them"
        tester.request.report.ambiguities.append(Ambiguity(Risk.SPLITS, message))
    is_lone = (
        len(plan.splits) == 1
        and plan.splits[0][0].split == TRAIN
        and "ImageSets/" not in plan.splits[0][0].name
        and not drafts[0].has_own_lists
    )
    if is_lone and len(plan.splits[0][0].grid) >= len(tester.rows):
        return Plan()  # A lone list of everything divides nothing.
    try:
        state(TableSet([], plan.guesses), tester) if plan.splits else None
    except AmbiguityError:
        for number, guess in enumerate(plan.guesses):
            guess.rank = number
    return plan


def _check_flags(plan: Plan, found: Sequence[Guess], request: Request) -> None:
    """Raise `UsageError` for a column flag that had no effect, since the labels would not be those asked for."""
    options = request.recipe.source
    effects = {
        "label_column": options.label_column == "none" or plan.labels,
        "split_column": any(guess.roles.split is not None for guess in plan.guesses),
        "group_column": any(guess.roles.group is not None for guess in plan.guesses),
        "image_column": plan.guesses,
    }
    for name, has_effect in effects.items():
        if getattr(options, name) and not has_effect:
            heads = (
                f"{each.shown} has {each.grid.titles(range(each.grid.width))}" for each in found if each.grid.header
            )
            raise UsageError(
                f"--{name.replace('_', '-')} needs a table with that column; {next(heads, 'pass one as --labels')}"
            )


def _distinct(values: Sequence[Any]) -> list[Any]:
    return [*{repr(value): value for value in values if value}.values()]


def _write(plan: Plan, drafts: Sequence[Draft], tester: TableTester, only_listed: bool) -> None:
    writer, guesses = tester.writer(plan.guesses), plan.guesses
    values = _distinct([writer.split(guess, by_name) for guess, by_name in plan.splits])
    rows, spec = tester.run({"tables": writer.tables, "split": values})
    assert spec.split
    stated = np.maximum(rows.splits(spec.split), -1)[: len(tester.rows)]
    has_row, is_labelled = (tester.has_row(rows, writer, own) for own in (guesses, plan.labels))
    fallbacks, splits = _rest_of_splits(plan, stated, tester, only_listed) if values else ([], tester.listing.splits)
    is_overruled = plan.choice and {*(tester.request.recipe.source.source_splits or ())} - {"auto"}
    keys: Description = {
        "split": values and one_or_all(_distinct(["{split}" * bool(is_overruled), *values, *fallbacks]))
    }
    groups = _distinct([writer.column(guess, guess.roles.group) for guess in guesses if guess.roles.group is not None])
    keys |= {"group": groups and one_or_all(groups), "keep": _kept(guesses, writer, tester.request)}
    # An image needs a row, unless no row touches its source and split.
    needs_row = tester.touched(is_labelled if plan.labels else has_row) | only_listed
    spared = np.unique(splits[~is_labelled & (~needs_row | (has_row & ~np.isin(splits, splits[is_labelled])))])
    missing = {word_of(split): "keep" for split in spared.tolist()}
    if plan.labels:
        target = _with_folder_classes(tester.class_target(writer, plan.labels), plan, drafts, tester, needs_row)
        keys["targets"] = {
            "label" if target["kind"] == "class" else target["kind"]: target | ({"missing": missing} if missing else {})
        }
    written = repr(keys)
    for name, table in [*writer.tables.items()]:
        if f"{{{name}." not in written:
            if plan.labels or values or plan.choice or plan.is_ranked:
                del writer.tables[name]
            elif spared := np.unique(splits[~needs_row]).tolist():
                table["missing"] = {word_of(split): "keep" for split in spared}
    for draft in drafts:
        draft.keys |= {key: value for key, value in {"tables": writer.tables, **keys}.items() if value}


def _rest_of_splits(plan: Plan, stated: Ints, tester: TableTester, only_listed: bool) -> tuple[list[Any], Ints]:
    """Return the values for the images that no table gives a split, and the split of each image."""
    own, is_rest = tester.listing.splits, stated < 0
    is_touched = tester.touched(~is_rest) | only_listed
    splits, values = np.where(is_rest, own, stated), list[Any]()
    if (is_rest & (own >= 0)).any():
        lost = (
            {*own[is_rest & is_touched & (own >= 0)].tolist()}
            if not plan.choice and not plan.labels and (stated == TRAIN).any()
            else set()
        )
        pairs = {word: "none" if split in lost else word for split, word in enumerate(SPLITS)}
        values.append({"from": "{split}", "map": pairs} if lost else "{split}")
    if not (is_rest := is_rest & (own < 0)).any():
        return values, splits
    has_column = any(guess.roles.split is not None for guess, _ in plan.splits)
    if not (stated == TRAIN).any() and (plan.choice or plan.is_ranked or not has_column):
        return [*values, SPLITS[TRAIN]], np.where(is_rest, TRAIN, splits)  # Only held-out images are listed.
    return [*values, *(["none"] * bool(values) if is_touched[is_rest].any() else ["auto"])], splits


def _with_folder_classes(
    target: Description, plan: Plan, drafts: Sequence[Draft], tester: TableTester, needs_row: Mask
) -> Description:
    """Return the target with the class folders, where those still count."""
    if not tester.classes:
        return target
    values = target["from"] if isinstance(target["from"], list) else [target["from"]]
    is_plain = target["kind"] == "class" and "format" not in target
    if plan.choice and target["kind"] == "class" and target.get("format") != "one-hot":
        names, labelling = plan.choice.names, plan.choice.labels[0].labelling
        assert labelling
        if any(ours != theirs for ours, theirs in names.items()):
            values = [
                {
                    "from": one_or_all(values),
                    "map": target.pop("map", None)
                    or {**{name: name for name in tester.classes if name in labelling.classes}, **names},
                }
            ]
        elif is_plain and labelling.order == "number":
            target["format"] = "names"
        classes = [names.get(name, name if name in tester.classes else "") for name in labelling.classes]
        order = {"classes": [*dict.fromkeys(classes)]} if labelling.order != "name" and all(classes) else {}
        return {**target, "from": [CLASS, *values], **order}
    cells = {cell for guess in plan.labels for cell in (guess.label.labels or tester.listing.keys[:0]).distinct()[0]}
    parts = set[int]()
    for part in np.unique(tester.parts[~needs_row]).tolist() if is_plain else ():
        names_in = {tester.classes[label] for label in np.unique(tester.labels[tester.parts == part]) if label >= 0}
        parts |= {part} if len(names_in) > 1 or names_in & cells else set()  # A lone folder is no class.
    for draft in drafts:
        first = 4 * tester.rows.roots.index(draft.root) + 1
        draft.images = [
            (split, text if first + split in parts else without_class(text)) for split, text in draft.images
        ]
    are_numbers = all(name.isdigit() for name in (*tester.classes, *cells)) and not tester.request.rules.label_map
    return {**target, "from": [*values, "{class:d}" if are_numbers else CLASS]} if parts else target


def _kept(guesses: Sequence[Guess], writer: TableWriter, request: Request) -> Description:
    keep = {}
    for name in request.recipe.source.keep_columns or ():
        holders = [writer.column(guess, number) for guess in guesses if (number := guess.grid.find(name)) is not None]
        if not holders:
            guesses[0].grid.require(name, "--keep-column")
        keep[name] = one_or_all(_distinct(holders))
    return keep


def _ambiguity(table_set: TableSet, plan: Plan, tester: TableTester) -> Ambiguity:
    """Return what is lost by leaving some tables of a plain source unused, and the flags that would use them."""
    options, files, ambiguity = (
        tester.request.recipe.source,
        [meta_file.shown for meta_file in table_set.meta_files],
        table_set.ambiguity,
    )
    used, paths = [guess.path for guess in plan.guesses], [meta_file.path for meta_file in table_set.meta_files]
    lists = [guess.path for guess, _ in plan.splits if guess not in plan.labels]
    reason, risk, flags = "names the images, and is not used", Risk.NOTHING, list[Flags]()
    if table_set.is_submission:
        reason = "is a sample submission, whose labels are made up; it can only give its images' order"
        flags = [{"labels": used + paths, "shuffle": False}] * bool(
            options.label_pattern or (used and not tester.classes)
        )
    elif table_set.fault:
        reason, risk = f"{reason}: {table_set.fault.removeprefix(files[0]).lstrip(': ')}", Risk.LABELS
        flags = [{"labels": paths}] * (
            table_set.meta_files[0].has(b'"bbox"', b'"images"', b'"categories"') and not used
        )
    elif ambiguity:
        offers = [each for each in ambiguity.columns.values() if "task" in each or ambiguity.may_be_classes]
        offers.sort(key=lambda each: ambiguity.may_be_classes and "task" in each)
        reason, risk = f"{reason}: {ambiguity.ambiguity}", Risk.LABELS
        flags = [{"labels": lists + paths, **each} for each in ([{}] if ambiguity.targets else offers[:1])]
    else:
        has_splits = len({*table_set.splits.tolist()} - {-1}) > 1 and not any(
            guess.split >= 0 for guess in plan.guesses
        )
        risk = Risk.LABELS if table_set.labelling else Risk.SPLITS if has_splits else Risk.NOTHING
        again = {"label_column": None} if options.label_column == "none" else {}
        flags = [{"labels": (lists if table_set.labelling else used) + paths, **again}]
    choices = {f"for the {'splits' if risk is Risk.SPLITS else 'labels'} in {table_set.shown}": each for each in flags}
    is_declined = used or options.target_columns or options.label_pattern or not table_set.meta_files[0].is_inside
    if (
        table_set.labelling
        and table_set.is_sure
        and tester.classes
        and not is_declined
        and (tester.labels[table_set.has_row] < 0).all()
    ):
        risk, choices["to leave its images unlabelled"] = Risk.ROWS, {"label_column": "none"}
    is_unasked = tester.request.kind is None and not is_declined
    if ambiguity and is_unasked and len(tester.classes) > 1 and (tester.listing.splits < 0).all():
        named = np.unique(tester.labels[table_set.has_row])
        if len(named) == 1 and 2 * table_set.has_row.sum() > (tester.labels == named[0]).sum():
            reason += ". It is about one folder alone, so the other folders may hold masks or crops, and be no classes"
            risk, choices["to make the folders classes"] = Risk.ROWS, {"layout": "classes"}
    is_excused = (
        table_set.is_output
        or tester.request.recipe.layout == "classes"
        or (risk is Risk.SPLITS and not table_set.meta_files[0].is_inside)
    )
    return Ambiguity(Risk.NOTHING if is_excused else risk, reason, choices, files)


def _ambiguity_beside_shapes(table_set: TableSet, drafts: Sequence[Draft], tester: TableTester) -> Ambiguity:
    from pixmill.sources.proposers.documents import format_of

    first, kind = table_set.meta_files[0], drafts[0].target.get("kind")
    is_other_format = (
        kind == "boxes"
        and len(tester.rows.roots) == 1
        and first.root.is_folder
        and format_of(first.root, first.name, tester.request)
    )
    choices = (
        {"to use it": {"labels": [meta_file.path for meta_file in table_set.meta_files]}} if is_other_format else {}
    )
    is_sound = table_set.may_have_classes and not (table_set.fault or table_set.is_output or is_other_format)
    are_few = kind == "masks" or 3 * drafts[0].paired < 2 * len(tester.rows)
    if is_sound and first.is_inside and drafts[0].is_unasked and are_few:
        raise classes_or_shapes(f"{table_set.shown} may give each image a class", kind)
    return Ambiguity(
        Risk.NOTHING,
        "names the images, and is not used, since other files give their labels",
        choices,
        [meta_file.shown for meta_file in table_set.meta_files],
    )


def add_runs(draft: Draft, rows: Rows, meta_files: MetaFiles, named: Named, request: Request) -> bool:
    """Give a plain source the masks that a table holds as run lengths. Returns whether one does."""
    tester = TableTester(rows, meta_files.all, replace(request, recipe=replace(request.recipe, task="classify")))
    for root, name in [each[:2] for each in named] or [
        (each.root, each.name) for each in meta_files.naming if each.is_inside
    ]:
        with suppress(SourceError):
            guess = tester.guess(root, name, label_column="none")
            if not guess.is_submission and (runs := runs_column(guess.grid, range(guess.grid.width))) is not None:
                writer = tester.writer([guess])
                has_row = tester.has_row(tester.run({"tables": writer.tables})[0], writer, [guess])
                target = {"kind": "masks", "format": "rle", "from": writer.column(guess, runs)}
                labels = [
                    number for number, own in enumerate(guess.columns) if plain(own) in LABEL_WORDS and number != runs
                ]
                target |= {"class": writer.column(guess, labels[0])} if labels else {}
                splits = {*tester.listing.splits.tolist()}
                missing = {
                    word_of(each): "background" if each in tester.listing.splits[has_row] else "skip"
                    for each in sorted(splits)
                }
                draft.keys |= {"tables": writer.tables, "targets": {"mask": {**target, "missing": missing}}}
                draft.reader, draft.reason, draft.is_plain = "run lengths", f"has masks in {printable(name)}", False
                request.report.notes.append(
                    f"{guess.shown}: its runs are counted from 1, down the columns; check preview.png"
                )
                return True
    return False
