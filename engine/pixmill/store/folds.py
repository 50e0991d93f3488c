"""Assigning whole groups to stratified folds, as a pure function of labels, groups and a seed."""

from itertools import pairwise

import numpy as np

from pixmill.base.arrays import Ints
from pixmill.base.columns import run_starts
from pixmill.base.hashing import draw


def assign_folds(labels: Ints, groups: Ints, count: int, seed: int) -> Ints:
    """Return the fold of each item. Group 0 is no group, and the label -1 is a class like any other.

    Groups of several items go first, largest first, each where its classes are rarest. Single items then level each
    class, so without groups the folds differ by at most one item, in every class and in all.
    """
    classes = np.unique(labels, return_inverse=True)[1]
    lots = np.where(groups == 0, draw(np.arange(len(groups)), "row fold", seed), draw(groups, "fold", seed))
    order = np.argsort(lots, kind="stable")
    starts = run_starts(lots[order])
    sizes = np.diff(starts, append=len(order))
    totals = np.bincount(classes)
    held, loads = np.zeros((len(totals), count), np.int64), np.zeros(count, np.int64)
    folds = np.empty(len(labels), np.int16)

    several = np.flatnonzero(sizes > 1)
    for group in several[np.argsort(-sizes[several], kind="stable")]:
        members = order[starts[group] : starts[group] + sizes[group]]
        kinds, counts = np.unique(classes[members], return_counts=True)
        crowding = (held[kinds] * (counts / totals[kinds] ** 2)[:, None]).sum(axis=0)
        folds[members] = fold = np.lexsort((loads, crowding))[0]
        held[kinds, fold] += counts
        loads[fold] += len(members)

    singles = order[starts[sizes == 1]]
    singles = singles[np.argsort(classes[singles], kind="stable")]
    for start, stop in pairwise([*run_starts(classes[singles]).tolist(), len(singles)]):
        shares = _level(held[classes[singles[start]]], loads, stop - start)
        folds[singles[start:stop]] = np.repeat(np.arange(count), shares)
        loads += shares
    return folds


def _level(held: Ints, loads: Ints, items: int) -> Ints:
    """Return how many of `items` each fold gets, when the folds that hold least of the class fill first."""
    height = ((np.cumsum(np.sort(held)) + items) // np.arange(1, len(held) + 1)).min()
    shares: Ints = np.maximum(height - held, 0)
    shares[np.lexsort((loads + shares, held + shares))[: items - shares.sum()]] += 1
    return shares
