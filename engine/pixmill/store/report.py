"""Writing CSV reports whose cells are safe in a spreadsheet or a terminal, and finding rows by their keys."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

import numpy as np

from pixmill.base.arrays import Hashes, Ints
from pixmill.base.columns import CHUNK, TextColumn
from pixmill.base.display import printable
from pixmill.base.hashing import hash_texts
from pixmill.base.lookup import find_last

REJECTS = "rejects.csv"
RejectRow = tuple[str, str, str]
"""Key, reason and detail."""

_FEW = 16
"""Up to this many keys, searching for each is quicker than hashing all keys."""
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "'")


def spelt(text: str) -> str:
    """Escape bytes that are not UTF-8, as in `\\xe9`, and control characters other than tabs and line ends."""
    if text.isprintable():
        return text
    return re.sub("[^\t\n\r]+", lambda part: printable(part[0]), text)


def escaped_hashes(texts: TextColumn) -> Hashes:
    is_plain = not len(texts.blob) or (texts.blob.min() >= ord(" ") and texts.blob.max() <= ord("~"))
    return hash_texts(texts if is_plain else TextColumn.of(map(spelt, texts)))


def find_rows(keys: TextColumn, wanted: TextColumn) -> Ints:
    """Return the row of each wanted key, or -1. A key may be escaped as it is in reports."""
    if len(wanted) <= _FEW and -1 not in (found := [_search(keys, key) for key in wanted.iter_raw()]):
        return np.array(found, np.int64)
    return find_last(escaped_hashes(wanted), escaped_hashes(keys))


def _search(keys: TextColumn, key: bytes) -> int:
    for match in re.finditer(re.escape(key), keys.blob.data) if key else ():
        row = int(np.searchsorted(keys.offsets, match.start()))
        if tuple(keys.offsets[row : row + 2]) == match.span():
            return row
    return -1


def cell(text: str) -> str:
    """Escape text for a cell, with an apostrophe before anything that a spreadsheet would run as a formula."""
    return "'" + spelt(text) if text.startswith(_FORMULA_STARTS) else spelt(text)


def text_of(cell: str) -> str:
    """Undo `cell`, and return the text as `spelt` gives it."""
    return spelt(cell[1:] if cell.startswith("'") and cell.startswith(_FORMULA_STARTS, 1) else cell)


def csv_blocks(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[bytes]:
    lines = chain([header], rows)
    while block := list(islice(lines, CHUNK)):
        buffer = io.StringIO()
        csv.writer(buffer).writerows([map(cell, line) for line in block])
        yield buffer.getvalue().encode()
