"""Parses `--label-map`, which gives the class name of each integer label."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from pixmill.base.display import printable, quoted
from pixmill.base.errors import SourceError
from pixmill.base.text import iter_lines
from pixmill.sources.fs.access import read_text
from pixmill.sources.labels import class_name, whole_number
from pixmill.sources.tables.delimited import PAIR, split_rows

_MAX_BYTES = 64 << 20
_SYNSET = re.compile("n[0-9]{8}")

_Pair = tuple[str, int | None, str]
"""The place in the file, the id, and the name."""


def read_label_map(path: Path) -> dict[int, str]:
    return parse_label_map(read_text(path, _MAX_BYTES), printable(path))


def parse_label_map(text: str, where: str) -> dict[int, str]:
    """Parse lines that hold an id and a name in either order, or JSON. A synset is preferred as the name."""
    pairs = _from_json(text, where) if text.lstrip().startswith(("{", "[")) else _from_lines(text, where)
    names: dict[int, str] = {}
    for place, number, name in pairs:
        name = class_name(" ".join(name.split()))
        if number is None or not name:
            raise SourceError(f"{place}: expected an id and a name, such as `1 cat`; fix it")
        if names.setdefault(number, name) != name:
            raise SourceError(f"{place}: {number} is both {quoted(names[number])} and {quoted(name)}; keep one")
    if not names:
        raise SourceError(f"{where}: gives no id a name; write both on each line, since ids may start at 0 or 1")
    return names


def _from_json(text: str, where: str) -> Iterator[_Pair]:
    try:
        stored = json.loads(text, object_pairs_hook=tuple)
    except (ValueError, RecursionError) as error:
        raise SourceError(f"{where}: is not valid JSON ({error}); fix it") from None
    if isinstance(stored, tuple) and isinstance(dict(stored).get("labels"), tuple):
        stored = dict(stored)["labels"]  # As in nnU-Net's dataset.json.
    for key, value in enumerate(stored) if isinstance(stored, list) else stored:
        place, value = f"{where} at {quoted(str(key))}", value[0] if isinstance(value, list) and value else value
        if isinstance(value, str) and (number := whole_number(str(key).strip())) is not None:
            yield place, number, value
        else:
            yield place, None if isinstance(stored, list) else whole_number(str(value).strip()), str(key)


def _from_lines(text: str, where: str) -> Iterator[_Pair]:
    lines = ["\n" if re.match("#|sep=", line) else line for line in iter_lines(text)]

    def read(delimiter: str, strict: bool = False) -> list[tuple[int, list[str]]]:
        # The delimiter "" splits a line at its last space, for a name that has spaces and comes first.
        rows = split_rows(lines, delimiter, where, strict)
        parted = ((line, cells if delimiter else cells[0].rsplit(None, 1)) for line, cells in rows)
        tidy = ((line, [cell for cell in map(str.strip, cells) if cell]) for line, cells in parted)
        return [(line, cells) for line, cells in tidy if cells]

    def merit(choice: tuple[str, int]) -> int:
        return len({whole_number(cells[choice[1]]) for _, cells in tables[choice[0]] if len(cells) > 1} - {None})

    signs = ["\t", ",", ";", "|", ":", "="]
    tables = {sign: read(sign) for sign in (*signs, PAIR, "")}
    tables[" "] = [(line, cells) for line, cells in read(" ") if _SYNSET.fullmatch(cells[0])]
    delimiter, column = max(((sign, column) for sign in tables for column in (0, 1)), key=merit)
    rows = read(delimiter, strict=True)
    is_pair = [len(cells) > 1 and whole_number(cells[column]) is not None for _, cells in rows]
    # A title and a header may stand above the first pair.
    for line, cells in rows[min(is_pair.index(True), 8) :] if any(is_pair) else ():
        others = cells[:column] + cells[column + 1 :]
        if len(others) > 1 and not _SYNSET.fullmatch(others[0]):
            raise SourceError(f"{where} line {line:,}: has {len(cells)} cells; keep the id and the name, in quotes")
        name = others[0] if others else ""
        name = name[:9] if _SYNSET.match(name) and name[9:10] == " " else name
        yield f"{where} line {line:,}", whole_number(cells[column]) if len(cells) > 1 else None, name
