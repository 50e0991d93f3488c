"""What is decided from names alone, before any image is decoded."""

import numpy as np

from pixmill.columns import rank_within
from pixmill.display import counted, examples
from pixmill.errors import UsageError
from pixmill.hashing import draw, hash_texts
from pixmill.pipeline.groups import name_groups
from pixmill.recipe import Recipe
from pixmill.sources.listing import Findings, Listing


def select(listing: Listing, recipe: Recipe, findings: Findings) -> Listing:
    """Apply `--limit-per-class`, and record each image's `--group-by` match."""
    if recipe.limit_per_class is not None:
        strata = listing.entries["label"].astype(np.int64) * 4 + listing.entries["split"]
        kept = rank_within(strata, draw(hash_texts(listing.keys), "limit", recipe.seed)) < recipe.limit_per_class
        if not kept.all():
            findings.ignored["over --limit-per-class"] += int((~kept).sum())
            listing = listing.take(kept)
    if recipe.group_by is not None:
        groups = listing.entries["group"] = name_groups(listing.keys, recipe.group_by)
        loose = np.flatnonzero(groups == 0)
        names = examples(listing.keys[loose[:3]], len(loose))
        if len(loose) == len(listing):
            raise UsageError(f"--group-by {recipe.group_by!r} matches no key; the keys are {names}")
        if len(loose):
            findings.warnings.append(f"--group-by misses {counted(len(loose), 'key')}, each its own group: {names}")
    return listing
