"""Applies a dataset's recorded edits to a fresh listing, so that an append undoes none of them."""

from dataclasses import replace
from typing import cast

import numpy as np

from pixmill.base.arrays import Ints, Mask
from pixmill.pipeline.appending.existing import ExistingRows
from pixmill.settings.recipe import SPLITS
from pixmill.sources.listing import Listing
from pixmill.sources.report import ScanReport
from pixmill.store.edits import Edits
from pixmill.store.report import spelt
from pixmill.targets.fields import first_of, with_first
from pixmill.targets.protocol import Targets, rarest_classes


def as_edited(listing: Listing, edits: Edits, report: ScanReport) -> tuple[Listing, Mask]:
    """Return the listing with the classes' current names, and without the splits that an edit redrew.

    Also return a mask of the entries whose class was dropped. Their label is now -1.
    """
    if edits.pooled:
        is_pooled = np.isin(listing.splits, [*map(SPLITS.index, edits.pooled)])
        listing = replace(listing, splits=np.where(is_pooled, -1, listing.splits))
    done = {pair for each in report.datasets.values() for pair in (each.manifest.edits or Edits()).classes.items()}
    renamed = {old: new for old, new in edits.classes.items() if (old, new) not in done}
    if renamed.keys().isdisjoint(listing.classes):
        return listing, np.zeros(len(listing), bool)
    names = [renamed.get(name, name) for name in listing.classes]
    numbers = {name: number for number, name in enumerate(dict.fromkeys(filter(None, names)))}
    ids = np.array([*(-1 if name is None else numbers[name] for name in names), -1], np.int32)
    targets, labels = listing.targets.renumbered(ids), ids[listing.labels]
    is_dropped = (labels < 0) & (listing.labels >= 0)
    if not targets.kind.is_the_label:
        labels = np.where(is_dropped, rarest_classes(targets.shown_classes(labels)), labels)
        is_dropped[:] = False
    return replace(listing, classes=tuple(numbers), labels=labels, targets=targets), is_dropped


def corrected_pairs(listing: Listing, existing: ExistingRows, pairs: Ints) -> Ints:
    """Return the (entry, row) pairs whose source still has the annotation that `pixmill edit` corrected."""
    pairs = pairs[:, np.isin(pairs[1], existing.relabelled_rows)]
    if listing.targets.kind.is_the_label:
        names = [*map(spelt, listing.classes), ""]
        stated = [names[label] for label in listing.labels[pairs[0]]]
    else:
        stated = [cast(Targets, listing.targets).overlay(entry).signature(listing.classes) for entry in pairs[0]]
    replaced = (existing.relabelled[spelt(key)] for key in existing.keys[pairs[1]])
    return pairs[:, np.array([ours == was for ours, was in zip(stated, replaced, strict=True)], bool)]


def keep_corrections(listing: Listing, existing: ExistingRows, pairs: Ints) -> Listing:
    """Return the listing, changed so that appending it does not overwrite the corrected rows in `pairs`."""
    entries, rows = pairs
    if not len(entries):
        return listing
    if listing.targets.kind.is_the_label:
        labels = listing.labels.copy()
        labels[entries] = -1
        return replace(listing, labels=labels)
    listing = listing.with_classes([*dict.fromkeys((*existing.manifest.classes, *listing.classes))])
    origins, own = np.arange(len(listing)), first_of(listing.targets)
    origins[entries] = len(listing) + rows
    targets = own.concatenate([own, first_of(existing.targets(0))]).take(origins)
    labels = np.append(listing.labels, existing.labels)[origins]
    return replace(listing, labels=labels, targets=with_first(listing.targets, targets))
