"""The files that name the images and went unused, each with a command that has been tried."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from pixmill.base.display import printable
from pixmill.base.errors import PixmillError
from pixmill.settings.command import Flags
from pixmill.sources.listing import Listing
from pixmill.sources.readers.source import Request
from pixmill.sources.report import Doubt, Stake, Unused
from pixmill.sources.split_words import split_and_rest
from pixmill.sources.tables.applying import Labeller, parts_of
from pixmill.sources.tables.families import Family
from pixmill.sources.tables.table import TableFile

_MOST_TOLD = 6
_COLUMNS = ("image_column", "label_column", "split_column", "group_column")


def flags_for(family: Family, others: Sequence[Family], labeller: Labeller, flags: Flags | None = None) -> Flags | None:
    """The flags that use a family, with the `others` if they go together. None if no such flags work."""
    return _tried(
        family.files, [file for other in others if other is not family for file in other.files], labeller, flags
    )


def _tried(files: list[TableFile], others: list[TableFile], labeller: Labeller, flags: Flags | None) -> Flags | None:
    options = labeller.request.recipe.source
    others = [other for other in others if all(other.path != file.path for file in files)]
    cleared = {name: None for name in _COLUMNS if getattr(options, name)}
    attempts: list[tuple[list[TableFile], Flags]] = [(others + files, {})] * bool(others)
    if len(others) == 2:  # One may give the labels that `files` replace, and the other the splits.
        attempts += [([other, *files], {}) for other in others]
    attempts += [(files, {})] + [(files, cleared)] * bool(cleared) + [(files[:1], cleared)] * (len(files) > 1)
    for tables, columns in attempts:
        with suppress(PixmillError):
            changes = {**columns, **(flags or {})}
            labeller.attempt(tables, options, changes)
            return {"labels": [table.path for table in tables], **changes}
    return None


def tell_of_families(families: Sequence[Family], used: list[TableFile], labeller: Labeller) -> None:
    is_contest = labeller.request.recipe.source.label_pattern or (used and not labeller.listing.classes)
    is_declined = labeller.request.recipe.source.label_column == "none" and not labeller.listing.masks
    with_labels = {"label_column": None} if is_declined else None

    def records() -> Iterator[tuple[list[Path], str, Flags | None]]:
        for number, family in enumerate(families):
            reason, flags = "names the images, and is not used", None
            doubt, is_tried = family.doubt, family.stated is not None and number < _MOST_TOLD
            if family.is_submission:
                reason = "is a sample submission, whose labels are made up; it can only give its images' order"
                flags = _tried(family.files, used, labeller, None) if is_contest else None
                flags = flags and {**flags, "shuffle": False}
            elif family.fault:
                reason += f": {family.fault.removeprefix(printable(family.files[0].path)).lstrip(': ')}"
                if _has_coco_boxes(family, labeller) and not used:
                    reason, flags = (
                        "has boxes for the images, and is not used",
                        {"labels": [f.path for f in family.files]},
                    )
            elif doubt:
                reason += f": {doubt.doubt}"
                offers = [each for each in doubt.columns.values() if "task" in each or doubt.may_be_classes]
                offers.sort(key=lambda each: doubt.may_be_classes and "task" in each)
                if is_tried and (doubt.targets or offers):
                    flags = _tried(family.files, used, labeller, None if doubt.targets else offers[0])
            elif is_tried:
                flags = _tried(family.files, used, labeller, with_labels)
            if flags and family.papers[0].place.is_source and not family.is_output:
                labeller.request.report.doubts += _doubts(family, f"{family.shown} {reason}", flags, used, labeller)
            yield [file.path for file in family.files], reason, flags

    tell_unused(records(), labeller.request)


def _doubts(family: Family, message: str, flags: Flags, used: list[TableFile], labeller: Labeller) -> Iterator[Doubt]:
    """Yield what may be lost by leaving unused these tables of the source, which `flags` would read."""
    listing, recipe = labeller.listing, labeller.request.recipe
    if recipe.layout == "classes":
        return
    if family.doubt or any(table.labels is not None for table in family.tables):
        choices = {f"for the labels in {family.shown}": flags}
        yield Doubt(Stake.LABELS, message, choices, is_reported=True)
        is_declined = used or recipe.source.target_columns or recipe.source.label_pattern
        if listing.classes and family.is_sure and not is_declined and (listing.labels[family.images] < 0).all():
            choices["to leave its images unlabelled"] = {"label_column": "none"}
            yield Doubt(Stake.ROWS, message, choices, is_reported=True)
    elif family.stated and len({*np.unique(family.stated.splits).tolist()} - {-1}) > 1:
        if any(split_and_rest(file.path.stem)[0] >= 0 for file in used):
            return  # The table that was asked for is one split, so no held-out image is mixed in.
        yield Doubt(Stake.SPLITS, message, {f"for the splits in {family.shown}": flags}, is_reported=True)


def tell_of_label_lists(files: Sequence[TableFile], listing: Listing, request: Request) -> None:
    """A list such as ImageNet's ground truth names no image, and has a line for each that lacks a label."""
    lists = [file for file in files if re.search("(?i)truth|labels", file.path.stem) and file.raw[:1].isdigit()]
    counts = np.bincount(parts_of(listing)[listing.labels < 0]) if lists else ()
    reason = "has a number for each unlabelled image, and is not used; --labels gives them out in the names' order"
    reason += ", and --label-map names them" * bool(listing.classes)
    fitting = (file for file in lists if re.fullmatch(rb"[0-9\s]+", file.raw) and len(file.raw.split()) in counts)
    tell_unused((([file.path], reason, None) for file in fitting), request)


def _has_coco_boxes(family: Family, labeller: Labeller) -> bool:
    is_coco = all(word in file.raw for file in family.files for word in (b'"bbox"', b'"images"', b'"categories"'))
    return is_coco and labeller.request.seeks_boxes and len(labeller.roots) == 1


def tell_unused(records: Iterable[tuple[Sequence[Path], str, Flags | None]], request: Request) -> None:
    """Each record is some files, what is to be said of them, and the flags that would use them.

    Under the first reading the same flags may mean something else, so none are offered.
    """
    report, untold = request.report, []
    for number, (paths, reason, flags) in enumerate(records):
        hint = request.command.with_flags(flags, again=True) if flags and request.recipe.reading > 1 else ""
        report.unused += (Unused(printable(path), reason, hint) for path in paths)
        names = [*map(printable, paths)]
        like = (
            ""
            if len(names) < 2
            else f" (like {' and '.join(names[1:]) if len(names) < 4 else f'{len(names) - 1:,} more'})"
        )
        if number < _MOST_TOLD:
            report.warnings.append(f"{names[0]}{like} {reason}{'; to use it: ' * bool(hint)}{hint}")
        else:
            untold += names
    if untold:
        more = f" and {len(untold) - 20:,} more" * (len(untold) > 20)
        report.warnings.append(f"these files also name the images, and are not used: {', '.join(untold[:20])}{more}")
