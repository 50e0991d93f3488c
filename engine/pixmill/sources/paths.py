"""Helpers for paths inside a source, which are separated by `/` and have no `.` or `..`."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from pixmill.base import formats
from pixmill.base.arrays import Ints, Mask
from pixmill.base.columns import TextColumn, encode
from pixmill.base.lookup import find_last, is_repeated

_EXTENSIONS = frozenset(extension.decode() for extension in formats.EXTENSIONS)
_ABSOLUTE = re.compile(r"/|~/|[A-Za-z]:/|[a-z][a-z0-9+]*://")


def is_absolute(path: str) -> bool:
    """Return whether a path is absolute on any system, or an address."""
    return bool(_ABSOLUTE.match(path))


def stem(path: str) -> str:
    return posixpath.splitext(path)[0]


def has_extension(name: str) -> bool:
    """Return whether a name has an image extension."""
    _, dot, extension = name.rpartition(".")
    return bool(dot) and extension.lower() in _EXTENSIONS


def common_folder(paths: Iterable[str]) -> str:
    return "/".join(posixpath.commonprefix([folder.split("/") for folder in set(map(posixpath.dirname, paths))]))


def parents(path: str) -> Iterator[str]:
    """Yield the folders above a path, from the nearest to the top."""
    while path.strip("/"):
        path = posixpath.dirname(path)
        yield path


def relative(path: str, folder: str) -> str:
    return path.removeprefix(folder + "/") if folder else path


def find(wanted: Iterable[str], among: TextColumn) -> Ints:
    """Return the index in `among` of each wanted text, or -1."""
    return find_last((wanted if isinstance(wanted, TextColumn) else TextColumn.of(wanted)).hashes(), among.hashes())


def find_unique(wanted: TextColumn, among: TextColumn) -> Ints:
    """Return what `find` does, but -1 for a text that either side has twice."""
    found = find(wanted, among)
    found[is_repeated(wanted) | np.append(is_repeated(among), False)[found]] = -1
    return found


def is_below(names: TextColumn, folders: Iterable[str]) -> Mask:
    prefixes = tuple(encode(folder + "/" if folder else "") for folder in folders)
    return np.fromiter((name.startswith(prefixes) for name in names.iter_raw()), bool, len(names))


def containing(names: TextColumn, text: str, most: int) -> list[int]:
    """Return up to `most` of the names in which a text occurs, other than as part of a longer number.

    It searches the names' bytes, which needs no Python object for each.
    """
    raw = re.escape(encode(text))
    before, after = (b"(?<![0-9]%s)" % raw) * text[0].isdigit(), b"(?![0-9])" * text[-1].isdigit()
    hits = islice(re.compile(raw + before + after).finditer(names.blob.data, *names.offsets[[0, -1]]), most)
    return [*dict.fromkeys((np.searchsorted(names.offsets, [hit.start() for hit in hits], side="right") - 1).tolist())]
