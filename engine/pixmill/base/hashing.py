"""Seeded random numbers that come from hashes, and so are the same on every machine and numpy version."""

import numpy as np
from xxhash import xxh3_64_intdigest

from pixmill.base.arrays import Hashes, Ints
from pixmill.base.columns import TextColumn


def hash_texts(texts: TextColumn) -> Hashes:
    return texts.hashes()


def mix(values: Hashes) -> Hashes:
    """Apply SplitMix64's finaliser, a bijection on uint64 in which every input bit affects every output bit."""
    mixed: Hashes = values ^ (values >> np.uint64(30))
    mixed *= np.uint64(0xBF58476D1CE4E5B9)
    mixed ^= mixed >> np.uint64(27)
    mixed *= np.uint64(0x94D049BB133111EB)
    mixed ^= mixed >> np.uint64(31)
    return mixed


def draw(values: Ints, *context: int | str) -> Hashes:
    """Return a random uint64 for each value. A different context (a seed, a purpose) gives independent numbers."""
    salt = xxh3_64_intdigest("/".join(map(str, context)).encode())
    return mix(mix(values.astype(np.uint64, copy=False)) + np.uint64(salt))
