"""Reads `--classes`, the user's own list of classes, which fixes their ids."""

import json
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from pixmill.base.display import printable, quoted
from pixmill.base.errors import SourceError, UsageError
from pixmill.sources.fs.access import read_text
from pixmill.sources.labels import class_name

_MAX_BYTES = 64 << 20


def read_classes(value: str | os.PathLike[str] | Sequence[str]) -> tuple[str, ...]:
    """Return class names in id order, from a sequence or a file.

    A file has one name a line, a JSON list, or is a `label_map.json`.
    """
    if isinstance(value, str | os.PathLike):
        where = printable(value)
        text = read_text(Path(value), _MAX_BYTES).strip()
        if text.startswith(("[", "{")):
            names = _from_json(text, where)
        else:
            names = [_unquote(line) for line in map(str.strip, text.split("\n")) if line]
    elif isinstance(value, int):
        raise UsageError(f"classes takes the names, or a file of them; got {value!r}")
    else:
        where, names = "classes", [str(name) for name in value]
    if not names:
        raise SourceError(f"{where}: names no class; give one name a line")
    classes = tuple(map(class_name, names))
    name, count = Counter(classes).most_common(1)[0]
    if count > 1:
        raise SourceError(f"{where}: names {quoted(name)} {count} times; keep one")
    return classes


def _unquote(line: str) -> str:
    """Remove the quotes that a spreadsheet puts around a name with a comma."""
    return line[1:-1].replace('""', '"') if len(line) > 2 and line[0] == line[-1] == '"' else line


def _from_json(text: str, where: str) -> list[str]:
    try:
        stored = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise SourceError(f"{where}: is not valid JSON ({error}); fix it, or give one name a line") from None
    if isinstance(stored, list) and all(isinstance(name, str | int) for name in stored):
        return [str(name) for name in stored]
    if isinstance(stored, dict):
        ids = [str(number) for number in range(len(stored))]
        for by_id in ({str(number): name for name, number in stored.items()}, stored):
            if set(by_id) == set(ids) and all(isinstance(name, str) for name in by_id.values()):
                return [by_id[number] for number in ids]
    raise SourceError(f'{where}: expected a list of names, or {{"name": id}} with ids from 0 and no gaps')
