"""`.stamps.npy`: a cache of each source file's digest by its size and time, so that the file need not be read again.

It holds times, so it is not hashed. It is only a cache: without it, files are read and compared.
"""

from pathlib import Path

import numpy as np

from pixmill.base.arrays import Hashes, Ints, Records
from pixmill.base.columns import TextColumn, encode
from pixmill.base.faults import RETRIED_FAULTS
from pixmill.base.hashing import hash_texts, mix
from pixmill.sources.listing import Listing
from pixmill.store import npy
from pixmill.store.files import FileSet
from pixmill.store.manifest import STAMPS

STAMP = np.dtype([("identity", "<u8"), ("content", "<u8"), ("verdict", "u1")])
KEPT, REJECTED, COPY = range(3)


def hash_paths(keys: TextColumn, source_ids: Ints, sources: tuple[str, ...], whole: Hashes | None = None) -> Hashes:
    """Hash each key without its source's name, which a key gains only when several sources are read together.

    `whole` has the hashes of the keys themselves, where they are known.
    """
    hashes = hash_texts(keys) if whole is None else whole.copy()
    prefixes = [encode(name) + b"/" for name in sources]
    first_bytes = np.array([prefix[0] for prefix in prefixes], np.uint8)
    suspects = np.flatnonzero(keys.blob[keys.offsets[:-1]] == first_bytes[source_ids])
    pairs = zip(keys[suspects].iter_raw(), source_ids[suspects], strict=True)
    hashes[suspects] = hash_texts(TextColumn.of_bytes(_without(key, prefixes[source]) for key, source in pairs))
    return hashes


def _without(key: bytes, prefix: bytes) -> bytes:
    while key.startswith(prefix):
        key = key[len(prefix) :]
    return key


def identify(listing: Listing) -> Hashes:
    """Return a hash of each entry's origin, path, size and stamp, which changes when its file may have."""
    identities: Hashes = listing.origins()
    for part in (hash_paths(listing.keys, listing.source_ids, listing.sources), listing.sizes, listing.stamps):
        identities = mix(identities) ^ part.astype(np.uint64)
    return identities ^ listing.salts


def of_contents(identities: Hashes, contents: Hashes) -> Records:
    records = np.zeros(len(identities), STAMP)
    records["identity"], records["content"] = identities, contents
    return records


def of_outcomes(identities: Hashes, outcomes: Records, copies: Ints) -> Records:
    records = of_contents(identities, outcomes["content"])
    records["verdict"][outcomes["fault"] != 0] = REJECTED
    records["verdict"][copies] = COPY
    kept: Records = records[~np.isin(outcomes["fault"], RETRIED_FAULTS)]
    return kept


def read(out: Path) -> Records:
    try:
        records: Records = np.load(out / STAMPS)
    except (OSError, ValueError, EOFError):
        return np.zeros(0, STAMP)
    return records if records.dtype == STAMP and records.ndim == 1 else np.zeros(0, STAMP)


def write(folder: Path, *batches: Records) -> None:
    """Write the stamp cache. Where a file has several records, the one from the last batch is kept."""
    records = np.concatenate(batches[::-1])
    with FileSet(folder) as files:
        npy.write_array(files, STAMPS, STAMP, records[np.unique(records["identity"], return_index=True)[1]])
