"""Finding groups, which are the images that must stay in the same split."""

import re
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from pixmill.base.arrays import Hashes, Ints, Item
from pixmill.base.columns import TextColumn, encode, run_starts


def name_groups(keys: TextColumn, pattern: str) -> Hashes:
    """Return the hash of each key's regex match, or of the match's first group. Keys that do not match get 0."""
    regex = re.compile(pattern)
    part = min(1, regex.groups)
    names = (match and match[part] for match in map(regex.search, keys))
    return np.fromiter((xxh3_64_intdigest(encode(name)) if name else 0 for name in names), np.uint64, len(keys))


def connect(identities: NDArray[Item], links: Iterable[Ints]) -> NDArray[Item]:
    """Find the connected components of items that share a non-zero value in any of `links`.

    Returns for each item the least of the `identities` in its group, which does not depend on the items' order.
    """
    pairs = [_equal_pairs(link) for link in links]
    ends = np.concatenate([np.zeros((2, 0), np.int64), *pairs], axis=1)
    members, flat = np.unique(ends, return_inverse=True)
    left, right = flat.reshape(2, -1)
    roots = np.arange(len(members))
    while len(left):
        np.minimum.at(roots, np.maximum(left, right), np.minimum(left, right))
        while ((above := roots[roots]) != roots).any():
            roots = above
        left, right = roots[left], roots[right]
        left, right = left[left != right], right[left != right]
    least = identities[members]
    np.minimum.at(least, roots, identities[members])
    groups = identities.copy()
    groups[members] = least[roots]
    return groups


def _equal_pairs(values: Ints) -> Ints:
    ordered = np.sort(values)
    repeats = np.flatnonzero((ordered[1:] == ordered[:-1]) & (ordered[1:] != 0))
    order = np.argsort(values) if len(repeats) else repeats
    return np.stack([order[repeats], order[repeats + 1]])


def find_copies(digests: Hashes, keys: TextColumn, rows: Ints) -> tuple[Ints, Ints]:
    """Return the duplicates among `rows`, and for each the row with the smallest key that it repeats.

    `digests` is (N, 2), with an item for each of `rows`.
    """
    suspects = np.unique(_equal_pairs(digests[:, 0]))
    suspects = suspects[keys[rows[suspects]].argsort()]
    suspects = suspects[np.lexsort(tuple(digests[suspects].T))]
    starts = run_starts(np.ascontiguousarray(digests[suspects]).view("u8,u8").reshape(-1))
    originals = np.repeat(suspects[starts], np.diff(starts, append=len(suspects)))
    return rows[suspects[suspects != originals]], rows[originals[suspects != originals]]


def mixed_groups(groups: Hashes, values: Ints) -> Ints:
    """Return one pair of items, as a (2, N) array, for each group whose members do not all have the same value."""
    first, second = _equal_pairs(groups)
    differ = values[first] != values[second]
    first, second = first[differ], second[differ]
    chosen = run_starts(groups[first])
    return np.stack([first[chosen], second[chosen]])
