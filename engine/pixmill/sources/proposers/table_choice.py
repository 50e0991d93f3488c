"""Chooses the tables in a source that give its labels and splits, where the user named none."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from pixmill.base.arrays import Ints
from pixmill.settings.command import AmbiguityError, Flags
from pixmill.sources.labels import Labelling
from pixmill.sources.proposers.columns import pairing
from pixmill.sources.proposers.name_labels import pattern_choice
from pixmill.sources.proposers.table_sets import TableSet, TableTester
from pixmill.sources.split_words import TRAIN

_MOST_CHOICES = 4
NO_LABELS: dict[str, Flags] = {"for no labels": {"label_column": "none"}}


@dataclass
class Choice:
    """The groups of tables that give labels, that give splits, and that only agree with those."""

    labels: list[TableSet] = field(default_factory=list)
    splits: list[TableSet] = field(default_factory=list)
    agreeing: list[TableSet] = field(default_factory=list)
    names: dict[str, str] = field(default_factory=dict)
    """The class folder that each label was seen to stand for."""

    @property
    def used(self) -> list[TableSet]:
        return [*dict.fromkeys([*self.labels, *self.splits])]


def flags_for(table_set: TableSet, lists: Sequence[TableSet], flags: Flags | None = None) -> Flags:
    """Return the flags that use a set of tables, with the `lists` of splits."""
    table_sets = [
        *(each for each in lists if each is not table_set and not each.labelling and not each.ambiguity),
        table_set,
    ]
    return {"labels": [meta_file.path for each in table_sets for meta_file in each.meta_files], **(flags or {})}


def choose(table_sets: Sequence[TableSet], tester: TableTester, takes_labels: bool) -> Choice:
    """Choose among groups of tables.

    Each adds to the earlier ones, repeats them, is unused, or conflicts and raises.
    """
    choice, rivals = Choice(), list[tuple[TableSet, TableSet]]()
    provider = _target_provider(table_sets, tester) if takes_labels else None
    takes_labels &= not provider and not tester.request.reads_cells
    usable = [
        each
        for each in table_sets
        if not each.fault and not each.is_output and (not provider or each.is_bare or each is provider)
    ]
    named = {guess.split for table_set in usable for guess in table_set.guesses}
    is_labelled, splits, stated = tester.labels >= 0, tester.listing.splits, dict[TableSet, Ints]()

    def merit(table_set: TableSet) -> tuple[object, ...]:
        teaches = bool(table_set.labelling and (table_set.has_row & (tester.labels >= 0)).any())
        return (
            teaches,
            table_set.is_sure,
            bool(table_set.labelling),
            len(table_set.meta_files),
            (table_set.splits >= 0).any(),
        )

    for table_set in sorted(usable, key=merit, reverse=True):
        if (own := _trusted_splits(table_set, named, tester)) is None:
            continue
        labelling = _fitting_labels(table_set, own, choice, tester) if takes_labels else None
        rival = next(
            (other for other in stated if ((stated[other] >= 0) & (own >= 0) & (stated[other] != own)).any()), None
        )
        for other in choice.labels if labelling else ():
            assert labelling and other.labelling
            if not tester.classes and _differ(other.labelling, labelling):
                rival, labelling = (rival, None) if other.is_sure and not table_set.is_sure else (other, labelling)
            elif not tester.classes and _is_numbered(labelling) != _is_numbered(other.labelling):
                labelling = None
            if not labelling:
                break
        if rival:
            rivals.append((rival, table_set))
            continue
        adds_labels = labelling and ((labelling.ids >= 0) & ~is_labelled).any()
        adds_splits = ((own >= 0) & (own != splits)).any()
        if labelling and adds_labels:
            choice.labels.append(table_set)
            is_labelled = is_labelled | (labelling.ids >= 0)
        if adds_splits or any(guess.roles.group is not None for guess in table_set.guesses):
            choice.splits.append(table_set)
            stated[table_set], splits = own, np.where(own < 0, splits, own)
        elif not adds_labels and (labelling or (table_set.is_bare and ((own >= 0).any() or table_set.has_row.all()))):
            choice.agreeing.append(table_set)
    if rivals:
        first, others = rivals[0][0], [table_set for _, table_set in rivals]
        lists = [each for each in choice.splits if each is not first]
        more = f", and so do {len(others) - 1:,} more sets of files" * (len(others) > 1)
        raise AmbiguityError(
            f"{first.meta_files[0].path.name} and {others[0].meta_files[0].path.name} give the images "
            f"different labels or splits{more}; choose with --labels",
            {f"for {each.shown}": flags_for(each, lists) for each in [first, *others][:_MOST_CHOICES]},
        )
    if provider:
        choice.labels = [provider]
    elif takes_labels and not tester.request.recipe.source.label_column:
        for table_set in table_sets:  # A faulty table of labels may be all that some images have.
            if (
                table_set.fault
                and table_set.is_sure
                and not table_set.is_output
                and not is_labelled[table_set.has_row].all()
            ):
                raise AmbiguityError(table_set.fault, {**table_set.choices, **NO_LABELS})
        _refuse_ambiguous_labels(table_sets, choice, tester)
    # Among labelled images in one folder, a submission tells which are the test set.
    for table_set in table_sets:
        is_known = is_labelled | (splits >= 0)
        if table_set.is_submission and not table_set.fault and choice.labels and not is_known[table_set.has_row].any():
            choice.splits.append(table_set)
    return choice


def _target_provider(table_sets: Sequence[TableSet], tester: TableTester) -> TableSet | None:
    """Return the tables whose tags, values or captions are used. Unless those were asked for, classes come first."""
    request, every = tester.request, [table_set for table_set in table_sets if table_set.has_targets]
    table_sets = [table_set for table_set in table_sets if not table_set.is_output]
    providers = [
        table_set for table_set in every if not table_set.is_output
    ] or every * request.reads_cells  # As Flickr30k's results.csv.
    if providers and not request.reads_cells:
        most = max(table_set.has_row.sum() for table_set in providers)
        others = [
            table_set for table_set in table_sets if table_set not in providers and 2 * table_set.has_row.sum() >= most
        ]
        if tester.classes or any(table_set.may_have_classes or table_set.labelling for table_set in others):
            return None
    if len(providers) > 1:
        choices = {f"for {each.shown}": flags_for(each, []) for each in providers[:_MOST_CHOICES]}
        raise AmbiguityError(
            f"{providers[0].shown} and {providers[1].shown} both have targets; choose with --labels", choices
        )
    for table_set in providers or table_sets * request.reads_cells:
        if table_set.fault:
            raise AmbiguityError(table_set.fault, table_set.choices)
    return next(iter(providers), None)


def _trusted_splits(table_set: TableSet, named: set[int], tester: TableTester) -> Ints | None:
    """Return the split that the tables give each image, or None if they seem to describe other images.

    A split that comes only from a file's name is trusted if the tables name train and another split, or if it holds out
    at most half of the images.
    """
    listing = tester.listing
    own, stated = listing.splits[table_set.has_row], table_set.splits[table_set.has_row]
    if {*(tester.request.recipe.source.source_splits or ())} - {"auto"}:
        return np.where(listing.splits < 0, table_set.splits, -1)
    has_column = any(guess.roles.split is not None for guess in table_set.guesses)
    if has_column or (stated == own).all() or (TRAIN in named and max(named) > TRAIN):
        return table_set.splits
    if ((own >= 0) & (stated >= 0)).all():
        return None  # The table's own images are absent, and images of another split have the same names.
    is_few = stated.min() > TRAIN and 2 * len(stated) <= len(listing)
    return table_set.splits if is_few else np.full(len(listing), -1)


def _fitting_labels(table_set: TableSet, splits: Ints, choice: Choice, tester: TableTester) -> Labelling | None:
    """Return the labels of some tables if they fit the source, and learn which class folders they stand for."""
    if not (labelling := table_set.labelling):
        return None
    if not tester.classes:
        return (
            labelling
            if 2 * table_set.has_row.sum() >= tester.touched(table_set.has_row).sum() or (splits >= 0).any()
            else None
        )
    both = (labelling.ids >= 0) & (tester.labels >= 0)
    pairs = pairing(labelling.ids[both], tester.labels[both])
    learnt = {labelling.classes[ours]: tester.classes[theirs] for ours, theirs in (pairs or {}).items()}
    # Two classes may have changed places.
    is_swapped = (
        labelling.order != "number" and learnt.keys() <= {*tester.classes} and any(a != b for a, b in learnt.items())
    )
    if pairs is None or is_swapped:
        options = tester.request.recipe.source
        if (
            table_set.is_sure
            and tester.request.recipe.layout == "auto"
            and not (options.label_pattern or options.label_column)
        ):
            choices = {
                "for the table's classes": flags_for(table_set, choice.splits),
                "for the folders' classes": {"label_column": "none"},
            }
            raise AmbiguityError(f"{table_set.shown}: gives the images other classes than their folders do", choices)
        return None
    used = {labelling.classes[number] for number in np.unique(labelling.ids[labelling.ids >= 0]).tolist()}
    if not used or not used <= {*tester.classes, *choice.names, *learnt}:
        return None
    choice.names |= learnt
    return labelling


def _refuse_ambiguous_labels(table_sets: Sequence[TableSet], choice: Choice, tester: TableTester) -> None:
    """Raise `AmbiguityError` if a source has no classes and a table has columns that may be them."""
    if tester.classes or any(guess.label.is_sure for table_set in choice.labels for guess in table_set.guesses):
        return
    ranked = sorted(
        (each for each in table_sets if not each.is_output and not each.fault), key=lambda each: each not in choice.used
    )
    choices: dict[str, Flags] = dict(pattern_choice(tester.listing.keys))
    choices |= {
        f"for the labels in {table_set.shown}": flags_for(table_set, choice.splits) for table_set in choice.labels
    }
    if table_set := next((each for each in ranked if each.ambiguity and each.ambiguity.may_be_classes), None):
        assert table_set.ambiguity
        message = f"{table_set.guesses[0].shown}: {table_set.ambiguity.ambiguity}; choose with --label-column"
        choices |= {
            what: flags_for(table_set, choice.splits, flags) for what, flags in table_set.ambiguity.columns.items()
        }
    elif table_set := next((each for each in choice.labels if not each.is_sure), None):
        message = f"{table_set.shown}: has one column beside the images, and its name does not say it is a label"
    else:
        return
    raise AmbiguityError(message, choices | NO_LABELS)


def _is_numbered(labelling: Labelling) -> bool:
    return all(map(str.isdigit, labelling.classes))


def _differ(first: Labelling, second: Labelling) -> bool:
    """Return whether two labellings conflict. Other names for the same groups do not, unless they are swapped."""
    both = (first.ids >= 0) & (second.ids >= 0)
    if (pairs := pairing(first.ids[both], second.ids[both])) is None:
        return True
    names = {first.classes[ours]: second.classes[theirs] for ours, theirs in pairs.items()}
    is_renamed = any(ours != theirs for ours, theirs in names.items())
    return is_renamed and (names.keys() == {*names.values()} or bool((second.ids[~both] >= 0).any()))
