"""Verifying the checksums of a dataset in a bucket, without storing it."""

import hashlib
from collections.abc import Iterator

from pixmill.base.display import printable
from pixmill.base.errors import DatasetError
from pixmill.base.prefetch import prefetched
from pixmill.store.manifest import CHECKSUMS, NAME
from pixmill.store.npy import REPAIR
from pixmill.store.remote.layout import BucketDataset, checksums_of

_FILES_AT_ONCE = 4


def problems_of(dataset: BucketDataset) -> Iterator[str]:
    """Return a message for each file that is missing or damaged."""

    def check(name: str) -> str | None:
        expected = checksums_of(dataset.manifest, dataset.manifest_bytes) if name == CHECKSUMS else b""
        checksum, digest = dataset.manifest.files.get(name), hashlib.sha256()
        try:
            for block in dataset.blocks(name, 0, dataset.size_of(name) or 0):
                digest.update(block)
        except DatasetError as error:
            return str(error)
        if digest.hexdigest() == (checksum.sha256 if checksum else hashlib.sha256(expected).hexdigest()):
            return None
        if checksum:
            where = printable(str(dataset.address / name))
            return f"{where}: its content has changed, for its SHA-256 differs; {REPAIR}"
        return f"{printable(str(dataset.address / NAME))}: disagrees with {CHECKSUMS}, so one has changed; {REPAIR}"

    return filter(None, prefetched(check, [*dataset.manifest.files, CHECKSUMS], _FILES_AT_ONCE, 1 << 10))
