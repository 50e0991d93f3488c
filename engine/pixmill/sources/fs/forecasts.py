"""Forecasts which loose files will be rejected and which are copies, from a few kilobytes of each.

A forecast may be wrong. It only lets the output be written sooner, and no byte of a dataset depends on it.
"""

import random
import re
import time
from collections.abc import Iterator
from contextlib import closing

from xxhash import xxh3_64_intdigest

from pixmill.base.columns import sorted_distinct
from pixmill.base.formats import HEAD_BYTES, sniff
from pixmill.sources.fs import access
from pixmill.sources.fs.folder import FolderFiles
from pixmill.sources.fs.local import LocalFile, LocalFileSystem
from pixmill.sources.listing import Listing
from pixmill.sources.locations import Unreadable

_SAMPLE_BYTES = 2048
_PROBES, _MOST_SLOW_PROBES = 16, 3
_SLOW_SECONDS = 0.0004
"""The page cache and a local SSD give a file's head and tail sooner than this. A hard disk or a network does not."""
_JPEG_MARKER = re.compile(rb"\xff[^\x00\xc4\xd0-\xd7\xda]")
"""Any marker that does not occur within or between a JPEG's scans."""


def has_random_access(listing: Listing) -> bool:
    """Return whether the images and their masks or paired images are local and fast to read in any order.

    It decides by timing reads of a few files.
    """
    if not all(each.is_in_memory or has_random_access(each.files) for each in listing.pixel_fields.values()):
        return False
    for number in sorted_distinct(listing.locations.container_ids).tolist():
        box = listing.locations.containers[number]
        is_local = isinstance(box, FolderFiles) and isinstance(access.file_system(box.root + b"/"), LocalFileSystem)
        if not is_local and not isinstance(box, Unreadable):
            return False
    slow = 0
    # Other files are tried each time, since those of an earlier probe are in the page cache.
    for entry in random.Random().sample(range(len(listing)), min(_PROBES, len(listing))):
        began = time.perf_counter()
        _fingerprint(listing, entry)
        slow += time.perf_counter() - began > _SLOW_SECONDS
        if slow > _MOST_SLOW_PROBES:
            return False
    return True


def fingerprints(listing: Listing) -> Iterator[int]:
    """Yield for each entry a hash that copies of its file share, or 0 if it looks as if it will be rejected."""
    partners = [stated.files.locations for stated in listing.pixel_fields.values()]
    for entry in range(len(listing)):
        is_alone = any(isinstance(each.containers[each.container_ids[entry]], Unreadable) for each in partners)
        yield 0 if is_alone else _fingerprint(listing, entry)


def _fingerprint(listing: Listing, entry: int) -> int:
    box, size = listing.locations.containers[listing.locations.container_ids[entry]], int(listing.sizes[entry])
    if not isinstance(box, FolderFiles):
        return 0
    try:
        with closing(LocalFile(box.root + b"/" + listing.names.raw(entry))) as file:
            head = file.read_at(0, min(size, HEAD_BYTES))
            tail = file.read_at(max(0, size - _SAMPLE_BYTES), min(size, _SAMPLE_BYTES))
            if (kind := sniff(head)) is None or _is_cut_short(kind, head, tail, size):
                return 0
            # Uncompressed images often share their size and their borders.
            middle = b"" if kind in ("JPEG", "PNG", "WEBP") else file.read_at(size // 2, 2 * _SAMPLE_BYTES)
    except (OSError, ValueError):
        return 0
    return xxh3_64_intdigest(head + middle + tail, size) | 1


def _is_cut_short(kind: str, head: bytes, tail: bytes, size: int) -> bool:
    if kind == "JPEG":  # Cameras append all kinds of data, so a missing end marker alone proves nothing.
        return not tail.endswith(b"\xff\xd9") and b"\xff\0" in tail and not _JPEG_MARKER.search(tail)
    if kind == "WEBP":
        return int.from_bytes(head[4:8], "little") > size
    return kind == "PNG" and b"IEND" not in tail
