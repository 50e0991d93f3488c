"""Reads the file of keys for `--exclude`, and finds the images that they name."""

import csv
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np

from pixmill.base.arrays import Hashes, Mask
from pixmill.base.columns import TextColumn
from pixmill.base.display import counted, examples, printable
from pixmill.base.errors import SourceError
from pixmill.base.text import allow_long_cells, csv_fault, iter_lines
from pixmill.sources.fs.access import read_text
from pixmill.store.report import escaped_hashes, spelt, text_of

MAX_BYTES = 2 << 30

_HEADER_WITHIN = 30
"""The number of lines searched for the header, since a title may stand above it."""
_DELIMITERS = ",;\t|"


def read_exclusions(path: str | os.PathLike[str]) -> TextColumn:
    """Return the keys in a file: the `key` column of a table such as `rejects.csv`, or else each line."""
    text, where = read_text(Path(path).expanduser(), MAX_BYTES), printable(path)
    for number, line in enumerate(islice(iter_lines(text), _HEADER_WITHIN), 1):
        for delimiter in sorted(_DELIMITERS, key=line.count, reverse=True):
            names = [name.strip().strip("\"'").strip().lower() for name in line.split(delimiter)]
            if names.count("key") > 1:
                raise SourceError(f'{where} line {number}: has several columns called "key"; keep one')
            if "key" in names:
                # One column has no delimiter, and whatever looks like one is a part of a key.
                body = islice(iter_lines(text), number, None)
                if len(names) == 1:
                    return TextColumn.of(map(text_of, _plain_keys(body)))
                return TextColumn.of(_column(body, delimiter, names.index("key"), where, number))
    return TextColumn.of(_plain_keys(iter_lines(text)))


def _column(lines: Iterable[str], delimiter: str, column: int, where: str, skipped: int) -> Iterator[str]:
    allow_long_cells()
    reader, start = csv.reader(lines, delimiter=delimiter, strict=True), 0
    try:
        for cells in reader:
            if len(cells) > column and cells[column].strip() and cells[column].strip().lower() != "key":
                yield text_of(cells[column])
            start = reader.line_num
    except csv.Error as error:
        raise SourceError(f"{where} line {skipped + start + 1:,}: {csv_fault(error)}") from None


def _plain_keys(lines: Iterable[str]) -> Iterator[str]:
    for line in lines:
        if line.strip():
            match = re.fullmatch(r'"((?:[^"]|"")+)"\s*', line)
            yield match[1].replace('""', '"') if match else line.removesuffix("\n")


def find_named(keys: TextColumn, wanted: TextColumn, warnings: list[str]) -> Mask:
    """Return a mask of the `keys` that are among `wanted`.

    A key that matches nothing as it stands is tried in a looser spelling, and counts if that names just one.
    """
    if not len(wanted):
        return np.zeros(len(keys), bool)
    ours, theirs = escaped_hashes(keys), escaped_hashes(wanted)
    named = np.isin(ours, theirs)
    firsts = np.sort(np.unique(theirs, return_index=True)[1])
    missed = wanted[firsts[~np.isin(theirs[firsts], ours)]]
    if len(missed):
        loose, sought = _hashes(map(_loosely, keys)), _hashes(_loosely(_unwrapped(key)) for key in missed)
        values, counts = np.unique(loose, return_counts=True)
        is_found = np.isin(sought, values[counts == 1])
        named |= np.isin(loose, sought[is_found])
        missed = missed[~is_found]
    if len(missed):
        warnings.append(
            f"--exclude has {counted(len(missed), 'key that matches', 'keys that match')} no image: "
            f"{examples(missed, len(missed))}; keys here look like {examples(keys, 1, 1)}"
        )
    return named


def _hashes(texts: Iterable[str]) -> Hashes:
    return TextColumn.of(texts).hashes()


def _unwrapped(key: str) -> str:
    """Remove the quotes that programs put around a cell, and repair UTF-8 that was read as Windows-1252."""
    if match := re.fullmatch(r"""\s*(?:=?"(.*)"|'(.*)')\s*""", key, re.DOTALL):
        key = match[1] or match[2] or ""
    with suppress(UnicodeError):
        key = key.encode("cp1252").decode()
    return text_of(key.strip())


def _loosely(key: str) -> str:
    """Normalise a key's outer spaces, line ends, slashes and accents."""
    plain = spelt(key).strip().replace("\\", "/").replace("\r\n", "\n").replace("\r", "\n")
    return unicodedata.normalize("NFC", plain.removeprefix("./"))
