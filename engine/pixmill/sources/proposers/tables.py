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
from pixmill.sources.proposers.draft import CLASS, DEEP_CLASS, Draft, classes_or_shapes, one_or_all, word_of
from pixmill.sources.proposers.families import Bench, Family, find_families, state
from pixmill.sources.proposers.pairs import TRAINVAL
from pixmill.sources.proposers.papers import Papers
from pixmill.sources.proposers.table_choice import Choice, choose
from pixmill.sources.proposers.table_guess import Guess, Wording, in_name_order, runs_column
from pixmill.sources.report import Doubt, Reading, Stake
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
    drafts: Sequence[Draft], rows: Rows, papers: Papers, named: Named, only_listed: bool, request: Request
) -> bool:
    """Add tables to the drafts, and return whether one gives the labels.

    Unused ones that name the images become doubts.
    """
    options, is_plain = request.recipe.source, all(draft.is_plain for draft in drafts)
    if not is_plain:  # Its targets are settled, so a table gives only splits, groups and kept columns.
        request = replace(request, recipe=replace(request.recipe, task="classify"))
    bench, taken = Bench(rows, papers.all, request), {(root.place + "/" + name) for root, name, _ in named}
    plan = _named_plan(named, bench, is_plain) if named else _listed_plan(drafts, bench, papers)
    taken |= {guess.root.place + "/" + guess.name for guess in plan.guesses}
    families = find_families([paper for paper in papers.naming if paper.place not in taken | papers.settled], bench)
    own = [family for family in families if family.papers[0].is_inside]
    may_choose = request.reads_cells or request.recipe.layout != "classes"
    if not named and not plan.splits and may_choose and (is_plain or (rows.listing.splits < 0).all()):
        own = own if is_plain else [family for family in own if len({*family.splits.tolist()} - {-1}) > 1]
        choice = choose(own, bench, takes_labels=is_plain and not options.label_pattern)
        labels = [
            guess for family in choice.labels for guess in family.guesses if guess.has_classes or guess.label.targets
        ]
        plan = Plan(labels, [(guess, True) for family in choice.splits for guess in family.guesses], choice=choice)
        plan.others = [guess for family in choice.labels for guess in family.guesses if guess not in labels]
        settled = choice.agreeing + [each for each in choice.used if labels or bench.classes or not each.doubt]
        request.report.notes += [
            f"{each.shown} agrees with the labels and splits that were read" for each in choice.agreeing[:1]
        ]
        families = [family for family in families if family not in settled]
    if options.keep_columns and not named:
        keepers = [
            each
            for each in families
            if any(guess.grid.find(name) is not None for guess in each.guesses for name in options.keep_columns)
        ]
        plan.others += [guess for family in keepers for guess in family.guesses]
        families = [family for family in families if family not in keepers]
    if is_plain or named:
        _check_flags(plan, [guess for family in own for guess in family.guesses], request)
    if named and is_plain and not request.known_classes and (plan.labels or not only_listed):
        request.report.doubts += _doubt_bare(plan, request)
    if plan.guesses:
        _write(plan, drafts, bench, only_listed)
    for guess in plan.guesses:
        reason = "was named by the user" if named else "lies in the source, and names its images"
        request.report.readings.append(
            Reading(guess.root.path / guess.name, "label table", (reason,), (posixpath.basename(guess.name),))
        )
        request.report.notes += [guess.note] * is_plain
    papers.settled |= taken | {guess.root.place + "/" + guess.name for guess in plan.guesses}
    papers.settled |= {paper.place for family in (*families, *own) for paper in family.papers}
    for family in families:
        request.report.doubts.append(
            _doubt(family, plan, bench) if is_plain else _doubt_beside_shapes(family, drafts, bench)
        )
    return bool(plan.labels)


def _named_plan(named: Named, bench: Bench, is_plain: bool) -> Plan:
    options: dict[str, Any] = {} if is_plain else {"label_column": "none"}
    guesses = [bench.guess(root, name, given, len(named) == 1, **options) for root, name, given in named]
    has_classes, tasks = (
        any(guess.has_classes for guess in guesses),
        {each.label.targets.task for each in guesses if each.label.targets},
    )
    if is_plain and bench.request.recipe.source.target_columns and not has_classes and not tasks:
        bench.guess(*named[0])  # This raises the error that it lacks the column.
    if len(tasks) + has_classes > 1 and not any(each.label.targets and each.split == TEST for each in guesses):
        choices: dict[str, Flags] = {f"with --task {task}": {"task": task} for task in sorted(tasks)}
        raise AmbiguityError(f"{guesses[0].shown}: the tables hold targets of different kinds", choices)
    for guess in guesses:
        if guess.roles.image is None:
            in_name_order(guess, bench.matcher, bench.request)
        guess.label = replace(guess.label, targets=None) if has_classes else guess.label
        if guess.label.doubt and not guess.label.targets and not ((has_classes or tasks) and guess.split == TEST):
            choices = {**guess.label.columns, "for no labels from it": {"label_column": "none"}}
            raise AmbiguityError(f"{guess.shown}: {guess.label.doubt}; choose with --label-column", choices)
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


def _doubt_bare(plan: Plan, request: Request) -> list[Doubt]:
    """Return the doubt that stops the run if the user's tables give no label, unless they serve another purpose."""
    options = request.recipe.source
    has_purpose = plan.splits or options.group_column or options.keep_columns or not request.recipe.shuffle
    return [
        Doubt(
            Stake.LABELS,
            f"{guess.shown}: its label column is {'empty' if plan.labels else 'missing or empty'}; fill it in",
            is_quiet=True,
        )
        for guess in plan.labels or (() if has_purpose else plan.guesses)
        if guess.split != TEST
    ]


def _listed_plan(drafts: Sequence[Draft], bench: Bench, papers: Papers) -> Plan:
    """Return the plan for the lists of splits that a format has. An image goes to the first that names it."""
    plan, unmatched = Plan(is_ranked=True), dict[int, str]()
    for draft in drafts:
        for name, split in sorted(draft.lists, key=lambda pair: pair[::-1]):
            papers.settled.add(f"{draft.root.place}/{name}")
            if draft.root.text(name).strip():
                try:
                    guess = bench.guess(
                        draft.root, name, split % TRAINVAL, label_column="none", keep_columns=None, header=None
                    )
                    guess.roles, guess.is_given = replace(guess.roles, split=None), split != TRAINVAL
                    bench.run({"tables": bench.wording([guess]).tables})
                    plan.splits.append((guess, True))
                except SourceError as error:
                    if "no file for" not in str(error) and "names no image" not in str(error):
                        raise
                    bench.request.report.warnings.append(
                        f"{draft.root.shown(name)} names no image that is there, so it is not used"
                    )
                    unmatched[split] = draft.root.shown(name)
    if len(unmatched) > 1 and not plan.splits:
        message = f"{' and '.join(unmatched.values())} name no image that is there; correct their lines to use them"
        bench.request.report.doubts.append(Doubt(Stake.SPLITS, message))
    is_lone = (
        len(plan.splits) == 1
        and plan.splits[0][0].split == TRAIN
        and "ImageSets/" not in plan.splits[0][0].name
        and not drafts[0].has_own_lists
    )
    if is_lone and len(plan.splits[0][0].grid) >= len(bench.rows):
        return Plan()  # A lone list of everything divides nothing.
    try:
        state(Family([], plan.guesses), bench) if plan.splits else None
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


def _write(plan: Plan, drafts: Sequence[Draft], bench: Bench, only_listed: bool) -> None:
    wording, guesses = bench.wording(plan.guesses), plan.guesses
    values = _distinct([wording.split(guess, by_name) for guess, by_name in plan.splits])
    rows, spec = bench.run({"tables": wording.tables, "split": values})
    assert spec.split
    stated = np.maximum(rows.splits(spec.split), -1)[: len(bench.rows)]
    has_row, is_labelled = (bench.has_row(rows, wording, own) for own in (guesses, plan.labels))
    fallbacks, splits = (
        _rest_of_splits(plan, stated, has_row, bench, only_listed) if values else ([], bench.listing.splits)
    )
    is_overruled = plan.choice and {*(bench.request.recipe.source.source_splits or ())} - {"auto"}
    keys: Description = {
        "split": values and one_or_all(_distinct(["{split}" * bool(is_overruled), *values, *fallbacks]))
    }
    groups = _distinct([wording.column(guess, guess.roles.group) for guess in guesses if guess.roles.group is not None])
    keys |= {"group": groups and one_or_all(groups), "keep": _kept(guesses, wording, bench.request)}
    # An image needs a row, unless no row touches its source and split.
    needs_row = bench.touched(is_labelled if plan.labels else has_row) | only_listed
    spared = np.unique(splits[~is_labelled & (~needs_row | (has_row & ~np.isin(splits, splits[is_labelled])))])
    missing = {word_of(split): "keep" for split in spared.tolist()}
    if plan.labels:
        target = _with_folder_classes(bench.class_target(wording, plan.labels), plan, drafts, bench, needs_row)
        keys["targets"] = {
            "label" if target["kind"] == "class" else target["kind"]: target | ({"missing": missing} if missing else {})
        }
    written = repr(keys)
    for name, table in [*wording.tables.items()]:
        if f"{{{name}." not in written:
            if plan.labels or values or plan.choice or plan.is_ranked:
                del wording.tables[name]
            elif spared := np.unique(splits[~needs_row]).tolist():
                table["missing"] = {word_of(split): "keep" for split in spared}
    for draft in drafts:
        draft.keys |= {key: value for key, value in {"tables": wording.tables, **keys}.items() if value}


def _rest_of_splits(plan: Plan, stated: Ints, has_row: Mask, bench: Bench, only_listed: bool) -> tuple[list[Any], Ints]:
    """Return the values for the images that no table gives a split, and the split of each image."""
    own, is_rest = bench.listing.splits, stated < 0
    is_touched = bench.touched(~is_rest) | only_listed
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
    target: Description, plan: Plan, drafts: Sequence[Draft], bench: Bench, needs_row: Mask
) -> Description:
    """Return the target with the class folders, where those still count."""
    if not bench.classes:
        return target
    values, is_plain = (
        target["from"] if isinstance(target["from"], list) else [target["from"]],
        target["kind"] == "class" and "format" not in target,
    )
    if plan.choice and target["kind"] == "class" and target.get("format") != "one-hot":
        names, labelling = plan.choice.names, plan.choice.labels[0].labelling
        assert labelling
        if any(ours != theirs for ours, theirs in names.items()):
            values = [
                {
                    "from": one_or_all(values),
                    "map": target.pop("map", None)
                    or {**{name: name for name in bench.classes if name in labelling.classes}, **names},
                }
            ]
        elif is_plain and labelling.order == "number":
            target["format"] = "names"
        classes = [names.get(name, name if name in bench.classes else "") for name in labelling.classes]
        order = {"classes": [*dict.fromkeys(classes)]} if labelling.order != "name" and all(classes) else {}
        return {**target, "from": [CLASS, *values], **order}
    cells = {cell for guess in plan.labels for cell in (guess.label.labels or bench.listing.keys[:0]).distinct()[0]}
    parts = set[int]()
    for part in np.unique(bench.parts[~needs_row]).tolist() if is_plain else ():
        names_in = {bench.classes[label] for label in np.unique(bench.labels[bench.parts == part]) if label >= 0}
        parts |= {part} if len(names_in) > 1 or names_in & cells else set()  # A lone folder is no class.
    for draft in drafts:
        first = 4 * bench.rows.roots.index(draft.root) + 1
        draft.images = [
            (split, text if first + split in parts else text.replace(CLASS, "*").replace(DEEP_CLASS, "**"))
            for split, text in draft.images
        ]
    are_numbers = all(name.isdigit() for name in (*bench.classes, *cells)) and not bench.request.rules.label_map
    return {**target, "from": [*values, "{class:d}" if are_numbers else CLASS]} if parts else target


def _kept(guesses: Sequence[Guess], wording: Wording, request: Request) -> Description:
    keep = {}
    for name in request.recipe.source.keep_columns or ():
        holders = [wording.column(guess, number) for guess in guesses if (number := guess.grid.find(name)) is not None]
        if not holders:
            guesses[0].grid.require(name, "--keep-column")
        keep[name] = one_or_all(_distinct(holders))
    return keep


def _doubt(family: Family, plan: Plan, bench: Bench) -> Doubt:
    """Return what is lost by leaving a family of a plain source unused, and the flags that would use it."""
    options, files, doubt = bench.request.recipe.source, [paper.shown for paper in family.papers], family.doubt
    used, paths = [guess.root.path / guess.name for guess in plan.guesses], [paper.path for paper in family.papers]
    lists = [guess.root.path / guess.name for guess, _ in plan.splits if guess not in plan.labels]
    reason, stake, flags = "names the images, and is not used", Stake.NOTHING, list[Flags]()
    if family.is_submission:
        reason = "is a sample submission, whose labels are made up; it can only give its images' order"
        flags = [{"labels": used + paths, "shuffle": False}] * bool(
            options.label_pattern or (used and not bench.classes)
        )
    elif family.fault:
        reason, stake = f"{reason}: {family.fault.removeprefix(files[0]).lstrip(': ')}", Stake.LABELS
        flags = [{"labels": paths}] * (family.papers[0].has(b'"bbox"', b'"images"', b'"categories"') and not used)
    elif doubt:
        offers = [each for each in doubt.columns.values() if "task" in each or doubt.may_be_classes]
        offers.sort(key=lambda each: doubt.may_be_classes and "task" in each)
        reason, stake = f"{reason}: {doubt.doubt}", Stake.LABELS
        flags = [{"labels": lists + paths, **each} for each in ([{}] if doubt.targets else offers[:1])]
    else:
        has_splits = len({*family.splits.tolist()} - {-1}) > 1 and not any(guess.split >= 0 for guess in plan.guesses)
        stake = Stake.LABELS if family.labelling else Stake.SPLITS if has_splits else Stake.NOTHING
        again = {"label_column": None} if options.label_column == "none" else {}
        flags = [{"labels": (lists if family.labelling else used) + paths, **again}]
    choices = {f"for the {'splits' if stake is Stake.SPLITS else 'labels'} in {family.shown}": each for each in flags}
    is_declined = used or options.target_columns or options.label_pattern or not family.papers[0].is_inside
    if (
        family.labelling
        and family.is_sure
        and bench.classes
        and not is_declined
        and (bench.labels[family.has_row] < 0).all()
    ):
        stake, choices["to leave its images unlabelled"] = Stake.ROWS, {"label_column": "none"}
    is_unasked = bench.request.kind is None and not is_declined
    if doubt and is_unasked and len(bench.classes) > 1 and (bench.listing.splits < 0).all():
        named = np.unique(bench.labels[family.has_row])
        if len(named) == 1 and 2 * family.has_row.sum() > (bench.labels == named[0]).sum():
            reason += ". It is about one folder alone, so the other folders may hold masks or crops, and be no classes"
            stake, choices["to make the folders classes"] = Stake.ROWS, {"layout": "classes"}
    is_excused = (
        family.is_output
        or bench.request.recipe.layout == "classes"
        or (stake is Stake.SPLITS and not family.papers[0].is_inside)
    )
    return Doubt(Stake.NOTHING if is_excused else stake, reason, choices, files)


def _doubt_beside_shapes(family: Family, drafts: Sequence[Draft], bench: Bench) -> Doubt:
    from pixmill.sources.proposers.documents import format_of

    first, kind = family.papers[0], drafts[0].target.get("kind")
    is_other_format = (
        kind == "boxes"
        and len(bench.rows.roots) == 1
        and first.root.is_folder
        and format_of(first.root, first.name, bench.request)
    )
    choices = {"to use it": {"labels": [paper.path for paper in family.papers]}} if is_other_format else {}
    is_sound = family.may_have_classes and not (family.fault or family.is_output or is_other_format)
    are_few = kind == "masks" or 3 * drafts[0].paired < 2 * len(bench.rows)
    if is_sound and first.is_inside and drafts[0].is_unasked and are_few:
        raise classes_or_shapes(f"{family.shown} may give each image a class", kind)
    return Doubt(
        Stake.NOTHING,
        "names the images, and is not used, since other files give their labels",
        choices,
        [paper.shown for paper in family.papers],
    )


def add_runs(draft: Draft, rows: Rows, papers: Papers, named: Named, request: Request) -> bool:
    """Give a plain source the masks that a table holds as run lengths. Returns whether one does."""
    bench = Bench(rows, papers.all, replace(request, recipe=replace(request.recipe, task="classify")))
    for root, name in [each[:2] for each in named] or [
        (each.root, each.name) for each in papers.naming if each.is_inside
    ]:
        with suppress(SourceError):
            guess = bench.guess(root, name, label_column="none")
            if not guess.is_submission and (runs := runs_column(guess.grid, range(guess.grid.width))) is not None:
                wording = bench.wording([guess])
                has_row = bench.has_row(bench.run({"tables": wording.tables})[0], wording, [guess])
                target = {"kind": "masks", "format": "rle", "from": wording.column(guess, runs)}
                labels = [
                    number for number, own in enumerate(guess.columns) if plain(own) in LABEL_WORDS and number != runs
                ]
                target |= {"class": wording.column(guess, labels[0])} if labels else {}
                splits = {*bench.listing.splits.tolist()}
                missing = {
                    word_of(each): "background" if each in bench.listing.splits[has_row] else "skip"
                    for each in sorted(splits)
                }
                draft.keys |= {"tables": wording.tables, "targets": {"mask": {**target, "missing": missing}}}
                draft.reader, draft.reason, draft.is_plain = "run lengths", f"has masks in {printable(name)}", False
                request.report.notes.append(
                    f"{guess.shown}: its runs are counted from 1, down the columns; check preview.png"
                )
                return True
    return False
