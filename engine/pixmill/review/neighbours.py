"""Finds near duplicates without comparing all pairs, by locality-sensitive hashing.

Each round sorts the images by which side of 32 random planes their signatures lie on. Similar images then tend to be
neighbours, and a pair that one round misses meets in another. Only neighbours with close signatures have their pixels
compared.
"""

from collections.abc import Callable

import numpy as np

from pixmill.base.arrays import Floats, Ints, Mask
from pixmill.base.columns import chunks
from pixmill.base.groups import connect
from pixmill.base.hashing import draw
from pixmill.review.likeness import SIGNATURE, UNIT
from pixmill.review.survey import Advance

_ROUNDS = 24
_REACH = 4
"""How many of the following images each is compared with in a round."""
_CLOSE = 0.9
"""The least cosine of two signatures whose pixels are worth comparing."""
_STEP = 4096


def link_neighbours(
    signatures: Ints, members: Ints, are_alike: Callable[[Ints, Ints], Mask], advance: Advance
) -> tuple[Ints, Ints]:
    """Return (2, N) similar pairs among the rows `members`, and for every row the lowest row of its cluster.

    A pair that others already connect is skipped, so a thousand frames of one scene cost about a thousand comparisons.
    """
    roots: Ints = np.arange(len(signatures))
    links: list[Ints] = [np.zeros((2, 0), np.int64)]
    # A pair must be closer than the closest that failed for one of its rows, which bounds the wasted comparisons.
    bars = np.full(len(signatures), _CLOSE * UNIT**2, np.float32)
    advance("duplicates", 0, _ROUNDS)
    for number in range(_ROUNDS):
        order = members[np.argsort(_codes(signatures, members, number), kind="stable")]
        pairs, closeness = _candidates(signatures, order, roots, bars)
        alike = are_alike(*pairs)
        for ends in pairs[:, ~alike]:
            np.maximum.at(bars, ends, closeness[~alike])
        links.append(pairs[:, alike])
        roots = _join(roots, links[-1])
        advance("duplicates", number + 1, _ROUNDS)
    return np.concatenate(links, axis=1), roots


def _codes(signatures: Ints, members: Ints, number: int) -> Ints:
    bits = draw(np.arange(SIGNATURE * 32), "planes", number) & np.uint64(1)
    planes = bits.astype(np.float32).reshape(SIGNATURE, 32) * 2 - 1
    codes = np.empty(len(members), np.uint32)
    for part in chunks(len(members), _STEP):
        codes[part] = np.packbits(signatures[members[part]].astype(np.float32) @ planes > 0).view(">u4")
    return codes


def _candidates(signatures: Ints, order: Ints, roots: Ints, bars: Floats) -> tuple[Ints, Floats]:
    """Pair each row with the closest of the next rows in `order`, if that is worth comparing.

    Return the pairs and their closeness.
    """
    closest, steps = np.zeros(len(order), np.float32), np.zeros(len(order), np.int8)
    for part in chunks(len(order), _STEP):
        rows = order[part.start : part.stop + _REACH]
        vectors, own_roots, own_bars = signatures[rows].astype(np.float32), roots[rows], bars[rows]
        for step in range(1, _REACH + 1):
            closeness = np.einsum("ij,ij->i", vectors[:-step], vectors[step:])
            closeness *= own_roots[:-step] != own_roots[step:]
            closeness *= closeness > np.minimum(own_bars[:-step], own_bars[step:])
            better = np.flatnonzero(closeness > closest[part.start :][: len(closeness)])
            closest[part.start + better], steps[part.start + better] = closeness[better], step
    places = np.flatnonzero(steps)
    return np.stack([order[places], order[places + steps[places]]]), closest[places]


def _join(roots: Ints, pairs: Ints) -> Ints:
    ends, table = roots[pairs.reshape(-1)], np.arange(len(roots))
    table[ends] = connect(ends, [np.tile(np.arange(1, pairs.shape[1] + 1), 2), ends + 1])
    return table[roots]
