"""CSV reports in which a user's text stays text."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from pixmill.columns import CHUNK, encode

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "'")


def cell(text: str) -> str:
    """An apostrophe goes before what a spreadsheet would run, and a byte that is not UTF-8 is spelt `\\xe9`."""
    text = encode(text).decode("utf-8", "backslashreplace")
    return "'" + text if text.startswith(_FORMULA_STARTS) else text


def csv_blocks(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[bytes]:
    lines = chain([header], rows)
    while block := list(islice(lines, CHUNK)):
        buffer = io.StringIO()
        csv.writer(buffer).writerows([map(cell, line) for line in block])
        yield buffer.getvalue().encode()
