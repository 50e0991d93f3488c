"""Finds exact and near duplicates, and chooses the row of each cluster to keep."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixmill.base.arrays import Floats, Ints, Mask
from pixmill.base.columns import run_starts
from pixmill.review.likeness import likeness
from pixmill.review.neighbours import link_neighbours
from pixmill.review.rows import AllRows
from pixmill.review.survey import Advance, Survey
from pixmill.review.suspects import is_blank


@dataclass(frozen=True)
class Clusters:
    """Clusters of rows that are similar, directly or through other rows."""

    roots: Ints
    """For each row, the lowest row of its cluster."""
    links: Ints
    """(2, N) pairs that were compared and found similar."""


@dataclass(frozen=True)
class Duplicates:
    """The rows that repeat a better row, with their similarity to it."""

    rows: Ints
    """The rows that can be dropped."""
    originals: Ints
    """The row that each repeats."""
    likeness: Floats
    exact: Mask


def find_clusters(rows: AllRows, seen: Survey, least: float, advance: Advance) -> Clusters:
    """Cluster the rows by similarity.

    Blank images are left out, since a match between two says nothing of their origin.
    """
    members = np.flatnonzero(rows.original & ~is_blank(seen.traits))
    members = members[np.lexsort(tuple(seen.digests[members].T))]
    firsts = _firsts(members, seen.digests[members].view("u8,u8").reshape(-1))
    is_repeat = members != firsts
    searched = members[~is_repeat & (least < 1)]
    links, roots = link_neighbours(
        seen.signatures, searched, lambda left, right: likeness(rows, left, right) >= least, advance
    )
    roots[members] = roots[firsts]
    return Clusters(roots, np.concatenate([links, np.stack([members, firsts])[:, is_repeat]], axis=1))


def choose_duplicates(rows: AllRows, seen: Survey, clusters: Clusters, least: float, suspect: Mask) -> Duplicates:
    """Return the duplicates to drop, keeping the best row of each cluster.

    Rows that are not `suspect` come first. Ties prefer test to val and val to train, which leaves scores
    comparable with earlier ones; then a labelled row, the larger original, and the smaller key.
    """
    members = np.unique(clusters.links)
    members = members[rows.keys[members].argsort()]
    areas = rows.detail("width")[members].astype(np.float64) * rows.detail("height")[members]
    merits = (-areas, rows.class_hashes[members] == 0, -rows.splits[members], suspect[members], clusters.roots[members])
    members = members[np.lexsort(merits)]
    best = _firsts(members, clusters.roots[members])
    places, originals = np.zeros(len(rows), np.int64), np.full(len(rows), -1)
    places[members] = np.arange(len(members))

    others, best = members[members != best], best[members != best]
    scores = np.zeros(len(rows), np.float32)
    scores[others] = _compare(rows, seen, others, best)
    originals[others] = np.where(scores[others] >= least, best, -1)
    # In a chain, such as a video's frames, the far end is unlike the best row. It needs a similar, better row.
    left, right = clusters.links
    later, earlier = np.where(places[left] > places[right], (left, right), (right, left))
    later, earlier = later[originals[later] < 0], earlier[originals[later] < 0]
    order = np.lexsort((places[earlier], later))
    order = order[run_starts(later[order])]
    later, earlier = later[order], earlier[order]
    originals[later], scores[later] = earlier, _compare(rows, seen, later, earlier)

    copies = np.flatnonzero(originals >= 0)
    return Duplicates(copies, originals[copies], scores[copies], _same(seen, copies, originals[copies]))


def _firsts(items: Ints, ordered: NDArray[Any]) -> Ints:
    """Return for each item the first item of its run of equal values in `ordered`."""
    starts = run_starts(ordered)
    return np.repeat(items[starts], np.diff(starts, append=len(items)))


def _same(seen: Survey, left: Ints, right: Ints) -> Mask:
    return np.asarray((seen.digests[left] == seen.digests[right]).all(axis=1))


def _compare(rows: AllRows, seen: Survey, left: Ints, right: Ints) -> Floats:
    scores, differ = np.ones(len(left), np.float32), ~_same(seen, left, right)
    scores[differ] = likeness(rows, left[differ], right[differ])
    return scores
