"""Selects and groups entries by their names alone, before any image is decoded."""

from dataclasses import replace

import numpy as np

from pixmill.base.arrays import Ints
from pixmill.base.columns import TextColumn, rank_within
from pixmill.base.display import counted, examples
from pixmill.base.errors import UsageError
from pixmill.base.faults import Fault
from pixmill.base.groups import name_groups
from pixmill.base.hashing import draw, hash_texts
from pixmill.settings.recipe import Recipe
from pixmill.sources.listing import Listing
from pixmill.sources.locations import Unreadable
from pixmill.sources.naming import image_key
from pixmill.sources.report import ScanReport


def select(listing: Listing, recipe: Recipe, report: ScanReport, must_match: bool = True) -> Listing:
    """Apply `--limit-per-class`, record each image's `--group-by` match, and list the rows of `--keep-rejects`."""
    if recipe.limit_per_class is not None:
        strata = listing.labels.astype(np.int64) * 4 + listing.splits
        kept = rank_within(strata, draw(hash_texts(listing.keys), "limit", recipe.seed)) < recipe.limit_per_class
        if not kept.all():
            report.ignored["over --limit-per-class"] += int((~kept).sum())
            listing = listing.take(kept)
    if recipe.group_by is not None:
        are_crops = recipe.cuts_out
        keeps_own = are_crops or bool(report.datasets)
        groups = name_groups(
            TextColumn.of(map(image_key, listing.keys)) if are_crops else listing.keys, recipe.group_by
        )
        listing = replace(listing, groups=np.where(groups == 0, listing.groups * keeps_own, groups))
        loose = np.flatnonzero(groups == 0)
        names = examples(listing.keys[loose[:3]], len(loose))
        if must_match and len(loose) == len(listing):
            raise UsageError(f"--group-by {recipe.group_by!r} matches no key; the keys are {names}")
        if len(loose):
            report.warnings.append(f"--group-by misses {counted(len(loose), 'key')}, each its own group: {names}")
    if recipe.keep_rejects and report.missing:
        return _with_missing(listing, report.missing, report.missing_ranks)
    return listing


def _with_missing(listing: Listing, ids: TextColumn, ranks: Ints) -> Listing:
    """Give each table row that has no file an entry, in the split of the row before it, or else of the first."""
    ranked = np.argsort(listing.ranks, kind="stable")  # Otherwise ties fall differently on each kind of processor.
    first = min(int((listing.ranks < 0).sum()), len(listing) - 1)
    before = np.searchsorted(listing.ranks, ranks, sorter=ranked) - 1
    splits = listing.splits[ranked[np.maximum(before, first)]]
    missing = Listing.of(Unreadable(Fault.NO_FILE), ids, ranks=ranks, splits=splits)
    return Listing.concatenate([listing, replace(missing, targets=listing.targets.blank(len(ids)))])
