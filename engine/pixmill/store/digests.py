"""Computing the digest that the format records for each row."""

from collections.abc import Iterable

import numpy as np
from xxhash import xxh3_128_digest

from pixmill.base.arrays import Hashes, Pixels

PICTURE, CHECKSUM = 0, 1
"""The two words of a row's digest. Rows that show the same picture share the first, and the second proves the bytes.

Both are halves of one hash, except in a pack: there the first is a fingerprint that ignores how the file was saved.
"""


def digests(rows: Pixels | Iterable[bytes]) -> Hashes:
    """Return the XXH3-128 of each row, as (N, 2) uint64."""
    return np.frombuffer(b"".join(map(xxh3_128_digest, rows)), "<u8").reshape(-1, 2)
