"""Decides which large files may be read whole. Every kind of container asks here before it reads one."""

from collections.abc import Callable

from pixmill.base.faults import MAX_FILE_BYTES, MAX_IMAGE_BYTES, Fault, Rejected
from pixmill.base.formats import EXTENSIONS, LARGE, extension, sniff


def screen(name: bytes, size: int, read_head: Callable[[], bytes]) -> bytes | Rejected | None:
    """Return what stands in for a file that must not be read whole, or None if it may be.

    A file past its limit is rejected. A large file that is named like an image and is none is replaced by its head,
    which the decoder rejects for the same reason as it would the whole file.
    """
    if size <= LARGE:
        return None
    if size > MAX_FILE_BYTES:
        return Rejected(Fault.TOO_MANY_BYTES, size)
    if sniff(head := read_head()):
        return Rejected(Fault.TOO_MANY_BYTES, size) if size > MAX_IMAGE_BYTES else None
    return head if extension(name) in EXTENSIONS else None
