"""Finishes boxes, tags, values and captions once all sources are joined: applies `--classes` and reports drops."""

from collections import Counter
from dataclasses import replace

import numpy as np

from pixmill.base.display import counted, examples, printable
from pixmill.base.errors import UsageError
from pixmill.base.text import folded
from pixmill.settings.recipe import Recipe
from pixmill.sources.join import ids_under
from pixmill.sources.listing import Listing
from pixmill.sources.report import ScanReport, first_few
from pixmill.targets.fields import first_of, with_first
from pixmill.targets.protocol import rarest_classes
from pixmill.targets.tags import Tags

_MOST_TOLD = 5


def conclude_targets(listing: Listing, recipe: Recipe, report: ScanReport) -> Listing:
    """Keep the targets of `--classes`, label each image with its rarest class, and report the dropped targets."""
    classes = recipe.classes
    if classes is not None and not listing.targets.kind.balances and {*classes} != {*listing.classes}:
        raise UsageError(f"{listing.targets.kind.plural} have no classes to choose among; leave out --classes")
    kind, before = listing.targets.kind, listing.targets.shown_classes(listing.labels).values
    if classes is not None:
        ids = ids_under(listing.classes, classes)[:-1]
        if len(lost := before[ids[before] < 0]):
            names = [listing.classes[label] for label in np.unique(lost)]
            told = f"{counted(len(lost), kind.noun, kind.plural)} whose class is not in --classes"
            report.warnings.append(f"left out {told}: {examples(names, len(names))}")
        listing = replace(listing, classes=classes, class_order="own", targets=listing.targets.renumbered(ids))
    spellings = Counter(folded(name).rstrip(".") for name in listing.classes)
    if alike := [name for name in listing.classes if spellings[folded(name).rstrip(".")] > 1]:
        report.warnings.append(
            f"some classes differ only in spelling: {examples(alike, len(alike), 6)}; fix the labels"
        )
    _report_faults(listing, report)
    labels = rarest_classes(listing.targets.shown_classes(listing.labels))
    if kind.lacking and (is_bare := kind.lacking(first_of(listing.targets))).any():
        keys = listing.keys[is_bare]
        report.warnings.append(f"kept {counted(len(keys), 'image')} with no {kind.noun}: {first_few(keys)}")
    return replace(listing, labels=labels)


def as_tags(listing: Listing, report: ScanReport) -> Listing:
    """Replace each image's boxes by tags, one for each class of box that it has."""
    _report_faults(listing, report)
    shown = listing.targets.shown_classes(listing.labels)
    return replace(
        listing, targets=with_first(listing.targets, Tags.of_pairs(shown.owners, shown.values, len(listing)))
    )


def _report_faults(listing: Listing, report: ScanReport) -> None:
    kind, count = listing.targets.kind, 0
    for count, (_, file, place, cause) in enumerate(first_of(listing.targets).fault_rows(listing.keys), 1):
        if count <= _MOST_TOLD:
            report.warnings.append(printable(f"{file} {place}: {cause}. That {kind.noun} is left out"))
    if count > _MOST_TOLD:
        report.warnings.append(
            f"left out {count:,} {kind.plural} in all; the dataset lists them in {kind.fault_report}"
        )
