"""Stratified splits of items that belong to several strata, as tagged images do. A pure function of groups and a seed.

This is iterative stratification: strata are settled from the rarest up, each with the items that no rarer one took.
"""

from itertools import pairwise

import numpy as np

from pixmill.base.arrays import Hashes, Ints
from pixmill.base.columns import run_starts, sorted_distinct
from pixmill.base.hashing import draw
from pixmill.base.ragged import Ragged
from pixmill.pipeline.placement.quotas import class_quotas
from pixmill.settings.recipe import Ratios

_MOST_TRIED = 64


def count_held(strata: Ragged[np.int64], splits: Ints) -> Ints:
    """Count the items of each stratum in each split, as (strata + 1, 3).

    Items with no stratum come first, and a negative split is not counted.
    """
    owners, values = _memberships(strata)
    counted = splits[owners] >= 0
    size = 3 * (int(values.max(initial=0)) + 1)
    return np.bincount(3 * values[counted] + splits[owners[counted]], minlength=size).reshape(-1, 3)


def assign_overlapping(strata: Ragged[np.int64], groups: Hashes, ratios: Ratios, seed: int, held: Ints) -> Ints:
    """Return the split of each item. `held` is `count_held` over these items and those that are placed already."""
    units = np.unique(draw(groups, "split", seed), return_inverse=True)[1]
    owners, values = _memberships(strata)
    spans = np.bincount(sorted_distinct(units[owners] * len(held) + values) % len(held), minlength=len(held))
    by_rarity = np.argsort(spans + held.sum(axis=1), kind="stable")
    ranks = np.argsort(by_rarity)
    # A part is the items of one stratum in one unit. From here on a stratum's number is its rank.
    parts, weights = np.unique(units[owners] * len(held) + ranks[values], return_counts=True)
    layout = Ragged.of_counts(np.arange(len(parts)), np.bincount(parts // len(held)))
    members, filled = parts % len(held), held[by_rarity]
    totals = np.bincount(members, weights, len(held)).astype(np.int64) + filled.sum(axis=1)
    quotas = _at_least_one_each(class_quotas(totals, ratios), ratios, ranks[0])

    rarest = members[layout.offsets[:-1]]
    order = np.argsort(rarest, kind="stable")
    splits = np.empty(len(layout), np.int8)
    for start, stop in pairwise([*run_starts(rarest[order]).tolist(), len(order)]):
        chosen, stratum = order[start:stop], rarest[order[start]]
        splits[chosen] = _assign_stratum(weights[layout.offsets[chosen]], quotas[stratum], filled[stratum])
        own = layout.take(chosen)
        np.add.at(filled.reshape(-1), 3 * members[own.values] + splits[chosen][own.owners], weights[own.values])
    _fill_empty_splits(splits, Ragged(members, layout.offsets), weights, filled, quotas)
    return splits[units]


def _memberships(strata: Ragged[np.int64]) -> tuple[Ints, Ints]:
    """Return pairs of an item and a stratum, as two arrays.

    Strata count from 1, and 0 holds the items that have none.
    """
    bare = np.flatnonzero(strata.counts == 0)
    return np.concatenate([strata.owners, bare]), np.concatenate([strata.values + 1, np.zeros_like(bare)])


def _at_least_one_each(quotas: Ints, ratios: Ratios, bare: int) -> Ints:
    """Return the quotas with at least one item in each split that has a share, where the stratum can spare one."""
    for split in sorted((split for split in range(3) if ratios[split]), key=lambda split: -ratios[split]):
        lacking = np.flatnonzero((quotas[:, split] == 0) & (quotas.max(axis=1) > 1))
        lacking = lacking[lacking != bare]
        quotas[lacking, quotas[lacking].argmax(axis=1)] -= 1
        quotas[lacking, split] = 1
    return quotas


def _assign_stratum(weights: Ints, quota: Ints, filled: Ints) -> Ints:
    """Return the splits of one stratum's unplaced groups.

    The large ones go first, and single items then fill the quota.
    """
    splits, wanted, have = np.empty(len(weights), np.int8), quota.tolist(), filled.tolist()
    heavy, single = np.flatnonzero(weights > 1), np.flatnonzero(weights == 1)
    heavy = heavy[np.argsort(-weights[heavy], kind="stable")]
    opened = [split for split in range(3) if wanted[split]]
    for unit, weight in zip(heavy.tolist(), weights[heavy].tolist(), strict=True):
        splits[unit] = split = min([((have[each] + weight / 2) / wanted[each], each) for each in opened])[1]
        have[split] += weight
    if len(single):
        room = np.maximum(quota - have, 0)
        edges = np.rint(np.cumsum(room) * len(single) / room.sum()).astype(np.int64)
        splits[single] = np.repeat(np.arange(3), np.diff(edges, prepend=0))
    return splits


def _fill_empty_splits(splits: Ints, units: Ragged[np.int64], weights: Ints, filled: Ints, quotas: Ints) -> None:
    """Move a group into each split that lacks a stratum, if the group's own split can spare it."""
    gaps = np.argwhere((filled == 0) & (quotas > 0))
    wanted = np.flatnonzero(np.isin(units.values, gaps[:, 0]))
    wanted = wanted[np.lexsort((weights[wanted], units.values[wanted]))]
    strata, owners = units.values[wanted], np.searchsorted(units.offsets, wanted, side="right") - 1
    for stratum, split in gaps.tolist():
        first, last = np.searchsorted(strata, [stratum, stratum + 1])
        for unit in owners[first:last][:_MOST_TRIED].tolist() if not filled[stratum, split] else ():
            own, weight = units.item(unit), weights[units.offsets[unit] : units.offsets[unit + 1]]
            # Train comes first: it may take the only unit that another split has.
            if (filled[own, splits[unit]] > weight).all() or split == 0:
                filled[own, splits[unit]] -= weight
                filled[own, split] += weight
                splits[unit] = split
                break
