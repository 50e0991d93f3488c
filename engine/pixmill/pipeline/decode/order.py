"""The order of a dataset's rows, and of the rows in a shard's files."""

import re

import numpy as np

from pixmill.base.arrays import Hashes, Ints
from pixmill.base.columns import TextColumn, encode
from pixmill.base.hashing import draw
from pixmill.settings.recipe import Recipe
from pixmill.sources.listing import Listing

_NUMBER = re.compile(rb"0*([0-9]+)")


def sort_keys(listing: Listing, key_hashes: Hashes, recipe: Recipe) -> Hashes:
    """Return a uint64 for each entry: a seeded hash of its key, or its place in the source's own order."""
    if recipe.shuffle:
        return draw(key_hashes, "order", recipe.seed)
    order = TextColumn.of_bytes(map(_natural, listing.keys)).argsort()
    # As unsigned numbers, the entries that no table ranks (-1) come last.
    order = order[np.argsort(listing.ranks[order].astype(np.uint64), kind="stable")]
    return np.argsort(order).astype(np.uint64)


def final_order(sort_keys: Hashes) -> Ints:
    """Return the entries in the order that the dataset stores them."""
    order = np.argsort(sort_keys)
    ordered = sort_keys[order]
    # Equal keys are very rare, and a stable sort takes several times as long.
    return np.argsort(sort_keys, kind="stable") if (ordered[1:] == ordered[:-1]).any() else order


def is_in_final_order(sort_keys: Hashes) -> bool:
    return bool((sort_keys[1:] >= sort_keys[:-1]).all())


def stored_order(sort_keys: Hashes) -> Ints:
    """Return the entry that each slot of a row file holds.

    The order is reversed, so that the merge can truncate the file.
    """
    return final_order(sort_keys)[::-1]


def _natural(key: str) -> bytes:
    """Return a sort key that puts `2` before `10` and ignores case. Each number is prefixed with its length."""
    folded = encode(key.casefold()).replace(b"/", b"\1")
    return _NUMBER.sub(lambda run: b"0%c%b" % (min(len(run[1]), 255), run[1]), folded) + b"\0" + encode(key)
