"""Splits a dataset's rows again, as a conversion would. Rows that a source put into val or test stay there."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pixmill.base.arrays import Ints, Mask
from pixmill.base.hashing import hash_texts
from pixmill.pipeline.appending.existing import ExistingRows
from pixmill.pipeline.placement.place import Candidates, place
from pixmill.settings.recipe import Recipe
from pixmill.store.own_splits import SPLIT_FLAGS, is_held_out_by_source
from pixmill.store.reference import is_trained_on
from pixmill.targets.protocol import Targets


def find_own_rows(existing: ExistingRows) -> Mask:
    """Return which rows their source has put into val or test."""
    flags, splits, shares = existing.detail("flags"), existing.splits, existing.recipe.split
    is_own = is_held_out_by_source(existing.manifest, splits, flags) & existing.is_real
    if shares and not (flags & SPLIT_FLAGS).any():
        # Earlier releases did not flag the rows that `--split` drew from a source's train. Drawing again shows
        # whether a split consists of those alone. If not, it stays whole.
        for drawn in ([1, 2], [1], [2]):
            fewer = is_own & ~(np.isin(splits, drawn) & (np.array(shares)[splits] > 0))
            if (fewer != is_own).any():
                again = split_again(existing, existing.recipe, existing.labels, existing.is_real, fewer)
                if (again == splits).all():
                    return np.asarray(fewer)
    return np.asarray(is_own)


def split_again(
    existing: ExistingRows,
    recipe: Recipe,
    labels: Ints,
    stays: Mask,
    is_own: Mask,
    targets: Callable[[], Targets] | None = None,
) -> Ints:
    """Return the next split of each row that `stays`. Groups stay whole; placeholders and `is_own` rows do not move."""
    rows = np.flatnonzero(stays & existing.is_real)
    old, keys, groups = existing.splits[rows], existing.keys[rows], existing.detail("group")[rows]
    # A train row counts as the source's train, so that it does not follow a twin into the source's test set.
    stated = np.where(is_own[rows] | (old == 0), old, -1)
    pixels, is_real, is_trained = existing.detail("pixels")[rows, None], np.ones(len(rows), bool), None
    if len(reference := existing.snapshots[0].reference()):
        contents, named_groups = existing.detail("content")[rows], existing.detail("named_group")[rows]
        is_trained = is_trained_on(reference, contents, pixels[:, 0, 0], named_groups)
    columns = labels[rows], stated, groups, pixels, is_real
    candidates = Candidates(
        keys,
        hash_texts(keys),
        *columns,
        targets=lambda: (targets() if targets else existing.targets(0)).take(rows),
        is_trained=is_trained,
    )
    splits = existing.splits.copy()
    splits[rows] = place(candidates, replace(recipe, dedupe=False)).splits
    return splits
