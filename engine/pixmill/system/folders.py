"""Getting the sizes and times of many files at once, which is most of the cost of listing a folder."""

import os
from collections.abc import Sequence

import numpy as np

from pixmill.base.arrays import Records

STATUS = np.dtype([("mode", "u8"), ("size", "i8"), ("modified", "i8"), ("inode", "u8"), ("links", "u8")])
"""The time is in nanoseconds."""

_NAMES_PER_THREAD = 128
"""Fewer names are done before another thread has started.

Cores set no limit, since on a cold disk threads mostly wait.
"""


def statuses(folder: bytes, names: Sequence[bytes]) -> Records:
    """Return the `STATUS` of each name in a folder, following links, or zeros where `stat` fails."""
    try:
        from pixmill.system._stat import stat_names
    except ImportError:
        return statuses_one_by_one(folder, names)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        threads = len(names) // _NAMES_PER_THREAD
        return np.frombuffer(stat_names(descriptor, tuple(names), threads), STATUS)
    finally:
        os.close(descriptor)


def statuses_one_by_one(folder: bytes, names: Sequence[bytes]) -> Records:
    """Do what `statuses` does without the C module."""
    prefix = os.path.join(folder, b"")
    return np.fromiter((_status(prefix + name) for name in names), STATUS, len(names))


def _status(path: bytes) -> tuple[int, ...]:
    try:
        found = os.stat(path)
    except OSError:
        return 0, 0, 0, 0, 0
    return found.st_mode, found.st_size, found.st_mtime_ns, found.st_ino % (1 << 64), found.st_nlink
