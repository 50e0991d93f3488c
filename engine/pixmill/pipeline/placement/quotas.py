"""Stratified splits of whole groups. A pure function of labels, groups and a seed."""

from collections.abc import Iterator
from itertools import chain, groupby
from operator import itemgetter

import numpy as np

from pixmill.base.arrays import Hashes, Ints
from pixmill.base.columns import chunks, run_starts, sorted_distinct
from pixmill.base.hashing import draw
from pixmill.settings.recipe import Ratios


def assign_splits(labels: Ints, groups: Hashes, ratios: Ratios, seed: int, held: Ints | None = None) -> Ints:
    """Return the split (0 train, 1 val, 2 test) of each item. `labels` count from 0.

    `held` is the (classes, 3) items that are placed already, and count toward the shares.

    Groups of several items go first, largest first, each where its classes lack most. Single items then fill each
    class up to its quota, so without groups every class is within one item of its share in every split.
    """
    draws = draw(groups, "split", seed)
    held = np.zeros((labels.max() + 1, 3), np.int64) if held is None else held
    quotas = class_quotas(np.bincount(labels, minlength=len(held)) + held.sum(axis=1), ratios)
    quotas = np.maximum(quotas - held, 0)
    order = np.argsort(draws)
    draws.sort()
    same = draws[1:] == draws[:-1]
    in_group = np.append(same, False) | np.append(False, same)
    grouped, draws, single = order[in_group], draws[in_group], order[~in_group] if same.any() else order
    grouped = grouped[np.lexsort((labels[grouped], draws))]
    del order

    splits = np.empty(len(labels), np.int8)
    single_labels = labels[single]
    singles = np.bincount(single_labels, minlength=len(quotas))
    splits[grouped], filled = _place_groups(labels[grouped], draws, quotas, singles)
    room = np.maximum(quotas - filled, 0)
    # Where groups overshot one split, the others have more room than there are items. The largest room shrinks.
    for _ in range(3):
        roomiest = np.arange(len(room)), room.argmax(axis=1)
        room[roomiest] -= np.minimum(room.sum(axis=1) - singles, room[roomiest])
    # Sorted by class and then by draw, the items are one stretch for each class and split. Narrow labels sort faster.
    by_class = np.argsort(single_labels.astype(np.min_scalar_type(len(quotas))), kind="stable")
    edges = np.column_stack([np.minimum(room.cumsum(axis=1)[:, :2], singles[:, None]), singles])
    stretches = np.diff(np.maximum.accumulate(edges.clip(0), axis=1), prepend=0).reshape(-1)
    splits[single[by_class]] = np.repeat(np.tile(np.arange(3, dtype=np.int8), len(room)), stretches)
    return splits


def class_quotas(counts: Ints, ratios: Ratios) -> Ints:
    """Return how many items of each class each split should get, as (classes, 3).

    Rounding errors are carried from class to class, so the shares also hold over many tiny classes. Train, where it
    has a share, gets an item of every class.
    """
    quotas = []
    owed = [0.0] * 3
    for count in counts.tolist():
        shares = [round(count * ratio, 6) for ratio in ratios]
        quota = [int(share) for share in shares]
        claims = [shares[split] - quota[split] + owed[split] for split in range(3)]
        if not quota[0]:
            claims[0] = np.inf
        rounded_down = sorted((split for split in range(3) if shares[split] > quota[split]), key=lambda s: -claims[s])
        for split in rounded_down[: count - sum(quota)]:
            quota[split] += 1
        owed = [owed[split] + shares[split] - quota[split] for split in range(3)]
        quotas.append(quota)
    return np.array(quotas, np.int64).reshape(-1, 3)


def _place_groups(labels: Ints, draws: Hashes, quotas: Ints, singles: Ints) -> tuple[Ints, Ints]:
    """Return the split of each grouped item, and how far each quota is filled.

    Items come sorted by draw, then label.
    """
    starts = run_starts(draws)
    sizes = np.diff(starts, append=len(draws))
    # A part is the items of one class in one group.
    part_starts = sorted_distinct(np.concatenate([starts, run_starts(labels)]))
    part_groups = np.searchsorted(starts, part_starts, side="right") - 1
    parts = np.stack([part_groups, labels[part_starts], np.diff(part_starts, append=len(draws))], axis=1)
    parts = parts[np.argsort(-sizes[part_groups], kind="stable")]

    wanted, filled = quotas.tolist(), np.zeros_like(quotas).tolist()
    units_left = (singles + np.bincount(parts[:, 1], minlength=len(quotas))).tolist()
    chosen = np.empty(len(starts), np.int8)
    for group, members in groupby(_as_lists(parts), itemgetter(0)):
        held = list(members)
        costs = [0.0] * 3
        for _, label, count in held:
            quota, have = wanted[label], filled[label]
            bare = [quota[split] > 0 and not have[split] for split in range(3)]
            # A class's last units go where it has none yet.
            reserved = units_left[label] <= sum(bare)
            for split in range(3):
                barred = not quota[split] or (reserved and not bare[split])
                costs[split] += count * (1e9 if barred else (have[split] + count / 2) / quota[split])
        chosen[group] = split = costs.index(min(costs))
        for _, label, count in held:
            filled[label][split] += count
            units_left[label] -= 1
    return np.repeat(chosen, sizes), np.array(filled, np.int64).reshape(-1, 3)


def _as_lists(rows: Ints) -> Iterator[list[int]]:
    return chain.from_iterable(rows[part].tolist() for part in chunks(len(rows)))
