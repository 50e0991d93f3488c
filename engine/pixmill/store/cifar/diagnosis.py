"""Explaining what is wrong with a file that should have been a CIFAR batch."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from pixmill.base.display import printable
from pixmill.base.errors import DatasetError
from pixmill.base.formats import sniff

HEAD_BYTES = 512
FETCH = "download or copy it again"

_PICKLE = rb"\x80[\x02-\x05]|\(d[p(SV]|\}[q(UX]"
_TEXT_FIX = "if it lists class names, rename it to batches.meta.txt"
_SIGNS = {
    rb"\Z": f"is empty; {FETCH}",
    rb"version https://git-lfs": "is a Git LFS pointer, not the data; run `git lfs pull`",
    rb"(?i:(?:\xef\xbb\xbf)?\s*<(?:!doctype|html|head|\?xml))": f"is a web page, as from a failed download; {FETCH}",
    rb"(?:\xff\xfe|\xfe\xff|\xef\xbb\xbf)(?:%b)" % _PICKLE: (
        f"is a pickle with a byte-order mark in front, so a text editor has saved it; {FETCH}"
    ),
    rb"(?:\xef\xbb\xbf)?(?:\xef\xbf\xbd|\xc2\x80|\xe2\x82\xac)[\x02-\x05]|\xff\xfe(?:..)[\x02-\x05]\0[}\x22]": (
        f"is a pickle that was re-encoded as text, by an editor or a shell's redirection; {FETCH}"
    ),
    rb"\xff\xfe(?:[\t-~]\0){4}|\xfe\xff(?:\0[\t-~]){4}": f"is UTF-16 text, not a pickle; {_TEXT_FIX}",
    rb"\x1f\x8b\x08": "is compressed with gzip; unpack it",
    rb"BZh[1-9]1AY|\xfd7zXZ\0|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a": "is compressed; unpack it",
    rb"PK\x03\x04": "is a zip archive; unpack it",
    rb"MATLAB \d": "is the Matlab version of CIFAR; download the Python or the binary version",
    rb"\x93NUMPY": "is an npy array, not a CIFAR batch; load it with numpy.load",
}


class CifarError(Exception):
    """A CIFAR file is invalid. The message gives the cause and the fix, and is worded to follow the file's name."""


@contextmanager
def blaming(where: str) -> Iterator[None]:
    """Turn `CifarError` and `OSError` into a `DatasetError` that begins with the file's name."""
    try:
        yield
    except CifarError as damage:
        raise DatasetError(f"{printable(where)}: {printable(str(damage))}") from None
    except OSError as error:
        raise DatasetError(f"{printable(where)}: cannot be read ({error.strerror or error}); check the path") from None


def is_pickle(head: bytes) -> bool:
    return re.match(_PICKLE, head) is not None


def check_head(head: bytes) -> None:
    """Raise `CifarError` where a file's first bytes show that it is neither a pickle nor raw rows."""
    for sign, cause in _SIGNS.items():
        if re.match(sign, head, re.DOTALL):
            raise CifarError(cause)


def not_a_pickle_error(head: bytes) -> CifarError:
    """Return the error for a file that passed `check_head` but is not a pickle."""
    if kind := sniff(head):
        return CifarError(f"is a {kind} image, not a CIFAR file; convert the folder that holds it")
    if not head.strip(b"\0"):
        return CifarError(f"begins with zeros, as an unfinished download does; {FETCH}")
    if not re.search(rb"[\0-\x08\x0e-\x1f]", head):
        return CifarError(f"is text, not a pickle; {_TEXT_FIX}")
    return CifarError("is neither a pickle nor a binary CIFAR batch; check that it is the right file")
