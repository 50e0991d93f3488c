"""Retries failed reads, so that a failing disk is never mistaken for a damaged image."""

import errno
import time
from collections.abc import Callable

from pixmill.base.faults import Fault, Rejected
from pixmill.sources.locations import Content

RETRY_PAUSES = (0.05, 0.5, 2.0)

_GONE = frozenset([errno.ENOENT, errno.ELOOP, errno.ENOTDIR])
_LASTING = frozenset([errno.EACCES, errno.EPERM, errno.EISDIR])


def with_retries(read: Callable[[], Content]) -> Content:
    pauses = iter(RETRY_PAUSES)
    while True:
        try:
            return read()
        except OSError as error:
            if error.errno in _GONE:
                return Rejected(Fault.MISSING)
            if error.errno in _LASTING or (pause := next(pauses, None)) is None:
                return Rejected(Fault.UNREADABLE, error.errno or 0)
            time.sleep(pause)
