"""Chooses the tables in a source that give its labels and splits, where the user named none."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from pixmill.base.arrays import Ints
from pixmill.settings.command import AmbiguityError, Flags
from pixmill.sources.labels import Labelling
from pixmill.sources.proposers.columns import pairing
from pixmill.sources.proposers.families import Bench, Family
from pixmill.sources.proposers.name_labels import pattern_choice
from pixmill.sources.split_words import TRAIN

_MOST_CHOICES = 4
NO_LABELS: dict[str, Flags] = {"for no labels": {"label_column": "none"}}


@dataclass
class Choice:
    """The groups of tables that give labels, that give splits, and that only agree with those."""

    labels: list[Family] = field(default_factory=list)
    splits: list[Family] = field(default_factory=list)
    agreeing: list[Family] = field(default_factory=list)
    names: dict[str, str] = field(default_factory=dict)
    """The class folder that each label was seen to stand for."""

    @property
    def used(self) -> list[Family]:
        return [*dict.fromkeys([*self.labels, *self.splits])]


def flags_for(family: Family, lists: Sequence[Family], flags: Flags | None = None) -> Flags:
    """Return the flags that use a family, with the `lists` of splits."""
    families = [*(each for each in lists if each is not family and not each.labelling and not each.doubt), family]
    return {"labels": [paper.path for each in families for paper in each.papers], **(flags or {})}


def choose(families: Sequence[Family], bench: Bench, takes_labels: bool) -> Choice:
    """Choose among groups of tables.

    Each adds to the earlier ones, repeats them, is unused, or conflicts and raises.
    """
    choice, rivals = Choice(), list[tuple[Family, Family]]()
    giver = _giver(families, bench) if takes_labels else None
    takes_labels &= not giver and not bench.request.reads_cells
    usable = [
        each
        for each in families
        if not each.fault and not each.is_output and (not giver or each.is_bare or each is giver)
    ]
    named = {guess.split for family in usable for guess in family.guesses}
    is_labelled, splits, stated = bench.labels >= 0, bench.listing.splits, dict[Family, Ints]()

    def merit(family: Family) -> tuple[object, ...]:
        teaches = bool(family.labelling and (family.has_row & (bench.labels >= 0)).any())
        return teaches, family.is_sure, bool(family.labelling), len(family.papers), (family.splits >= 0).any()

    for family in sorted(usable, key=merit, reverse=True):
        if (own := _sound_splits(family, named, bench)) is None:
            continue
        labelling = _fitting_labels(family, own, choice, bench) if takes_labels else None
        rival = next(
            (other for other in stated if ((stated[other] >= 0) & (own >= 0) & (stated[other] != own)).any()), None
        )
        for other in choice.labels if labelling else ():
            assert labelling and other.labelling
            if not bench.classes and _differ(other.labelling, labelling):
                rival, labelling = (rival, None) if other.is_sure and not family.is_sure else (other, labelling)
            elif not bench.classes and _is_numbered(labelling) != _is_numbered(other.labelling):
                labelling = None
            if not labelling:
                break
        if rival:
            rivals.append((rival, family))
            continue
        adds_labels = labelling and ((labelling.ids >= 0) & ~is_labelled).any()
        adds_splits = ((own >= 0) & (own != splits)).any()
        if labelling and adds_labels:
            choice.labels.append(family)
            is_labelled = is_labelled | (labelling.ids >= 0)
        if adds_splits or any(guess.roles.group is not None for guess in family.guesses):
            choice.splits.append(family)
            stated[family], splits = own, np.where(own < 0, splits, own)
        elif not adds_labels and (labelling or (family.is_bare and ((own >= 0).any() or family.has_row.all()))):
            choice.agreeing.append(family)
    if rivals:
        first, others = rivals[0][0], [family for _, family in rivals]
        lists = [each for each in choice.splits if each is not first]
        more = f", and so do {len(others) - 1:,} more sets of files" * (len(others) > 1)
        raise AmbiguityError(
            f"{first.papers[0].path.name} and {others[0].papers[0].path.name} give the images different labels or "
            f"splits{more}; choose with --labels",
            {f"for {each.shown}": flags_for(each, lists) for each in [first, *others][:_MOST_CHOICES]},
        )
    if giver:
        choice.labels = [giver]
    elif takes_labels and not bench.request.recipe.source.label_column:
        for family in families:  # A faulty table of labels may be all that some images have.
            if family.fault and family.is_sure and not family.is_output and not is_labelled[family.has_row].all():
                raise AmbiguityError(family.fault, {**family.choices, **NO_LABELS})
        _refuse_doubts(families, choice, bench)
    for family in families:  # Among labelled images in one folder, a submission tells which are the test set.
        is_known = is_labelled | (splits >= 0)
        if family.is_submission and not family.fault and choice.labels and not is_known[family.has_row].any():
            choice.splits.append(family)
    return choice


def _giver(families: Sequence[Family], bench: Bench) -> Family | None:
    """Return the tables whose tags, values or captions are used. Unless those were asked for, classes come first."""
    request, every = bench.request, [family for family in families if family.has_targets]
    families = [family for family in families if not family.is_output]
    givers = [
        family for family in every if not family.is_output
    ] or every * request.reads_cells  # As Flickr30k's results.csv.
    if givers and not request.reads_cells:
        most = max(family.has_row.sum() for family in givers)
        others = [family for family in families if family not in givers and 2 * family.has_row.sum() >= most]
        if bench.classes or any(family.may_have_classes or family.labelling for family in others):
            return None
    if len(givers) > 1:
        choices = {f"for {each.shown}": flags_for(each, []) for each in givers[:_MOST_CHOICES]}
        raise AmbiguityError(
            f"{givers[0].shown} and {givers[1].shown} both have targets; choose with --labels", choices
        )
    for family in givers or families * request.reads_cells:
        if family.fault:
            raise AmbiguityError(family.fault, family.choices)
    return next(iter(givers), None)


def _sound_splits(family: Family, named: set[int], bench: Bench) -> Ints | None:
    """Return the splits that tables give. A file name counts only beside another split's, or if it holds out a few."""
    listing = bench.listing
    own, stated = listing.splits[family.has_row], family.splits[family.has_row]
    if {*(bench.request.recipe.source.source_splits or ())} - {"auto"}:
        return np.where(listing.splits < 0, family.splits, -1)
    has_column = any(guess.roles.split is not None for guess in family.guesses)
    if has_column or (stated == own).all() or (TRAIN in named and max(named) > TRAIN):
        return family.splits
    if ((own >= 0) & (stated >= 0)).all():
        return None  # Its own images are absent, and others have their names.
    is_few = stated.min() > TRAIN and 2 * len(stated) <= len(listing)
    return family.splits if is_few else np.full(len(listing), -1)


def _fitting_labels(family: Family, splits: Ints, choice: Choice, bench: Bench) -> Labelling | None:
    """Return a family's labels if they fit the source, and learn which class folders they stand for."""
    if not (labelling := family.labelling):
        return None
    if not bench.classes:
        return (
            labelling
            if 2 * family.has_row.sum() >= bench.touched(family.has_row).sum() or (splits >= 0).any()
            else None
        )
    both = (labelling.ids >= 0) & (bench.labels >= 0)
    pairs = pairing(labelling.ids[both], bench.labels[both])
    learnt = {labelling.classes[ours]: bench.classes[theirs] for ours, theirs in (pairs or {}).items()}
    # Two classes may have changed places.
    is_swapped = (
        labelling.order != "number" and learnt.keys() <= {*bench.classes} and any(a != b for a, b in learnt.items())
    )
    if pairs is None or is_swapped:
        options = bench.request.recipe.source
        if (
            family.is_sure
            and bench.request.recipe.layout == "auto"
            and not (options.label_pattern or options.label_column)
        ):
            choices = {
                "for the table's classes": flags_for(family, choice.splits),
                "for the folders' classes": {"label_column": "none"},
            }
            raise AmbiguityError(f"{family.shown}: gives the images other classes than their folders do", choices)
        return None
    used = {labelling.classes[number] for number in np.unique(labelling.ids[labelling.ids >= 0]).tolist()}
    if not used or not used <= {*bench.classes, *choice.names, *learnt}:
        return None
    choice.names |= learnt
    return labelling


def _refuse_doubts(families: Sequence[Family], choice: Choice, bench: Bench) -> None:
    """Raise `AmbiguityError` if a source has no classes and a table has columns that may be them."""
    if bench.classes or any(guess.label.is_sure for family in choice.labels for guess in family.guesses):
        return
    ranked = sorted(
        (each for each in families if not each.is_output and not each.fault), key=lambda each: each not in choice.used
    )
    choices: dict[str, Flags] = dict(pattern_choice(bench.listing.keys))
    choices |= {f"for the labels in {family.shown}": flags_for(family, choice.splits) for family in choice.labels}
    if family := next((each for each in ranked if each.doubt and each.doubt.may_be_classes), None):
        assert family.doubt
        message = f"{family.guesses[0].shown}: {family.doubt.doubt}; choose with --label-column"
        choices |= {what: flags_for(family, choice.splits, flags) for what, flags in family.doubt.columns.items()}
    elif family := next((each for each in choice.labels if not each.is_sure), None):
        message = f"{family.shown}: has one column beside the images, and its name does not say it is a label"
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
