"""Expands the wildcards and braces in a source's path."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from pixmill.base.addresses import is_remote
from pixmill.base.display import natural_key, printable
from pixmill.base.errors import SourceError, UsageError
from pixmill.sources.fs import access

MAX_SOURCES = 200_000
_BRACES = re.compile(r"\{(?:([0-9]{1,12})\.\.([0-9]{1,12})|([^{}]*,[^{}]*))\}")


def expand(path: Path) -> list[Path]:
    """Expand brace ranges, brace lists and wildcards. A path that exists is returned as it is."""
    if _exists(path):
        return [path]
    found: list[Path] = []
    for text in _expand_braces(str(path)):
        if not re.search(r"[*?[]", text) or _exists(text):
            found.append(Path(text))
        elif matches := [*access.file_system(text).glob(text)]:
            found += map(Path, sorted(matches, key=natural_key))
        else:
            raise SourceError(f"{printable(text)}: matches no file; check the pattern")
        if len(found) > MAX_SOURCES:
            raise UsageError(f"{printable(path)}: stands for over {MAX_SOURCES:,} sources; narrow it")
    return found


def _exists(path: Path | str) -> bool:
    return access.kind_of(path) is not None if is_remote(path) else os.path.lexists(path)


def _expand_braces(text: str) -> Iterator[str]:
    match = _BRACES.search(text)
    if not match:
        yield text
        return
    if len(_BRACES.findall(text)) > 16:
        raise UsageError(f"{printable(text)}: has over 16 pairs of braces; use a wildcard")
    first, last, listed = match.groups()
    choices: Iterable[str]
    if listed:
        choices = listed.split(",")
    else:
        width = max(len(first), len(last)) if any(len(end) > 1 and end[0] == "0" for end in (first, last)) else 0
        step = 1 if int(first) <= int(last) else -1
        choices = (str(number).zfill(width) for number in range(int(first), int(last) + step, step))
    for choice in choices:
        for rest in _expand_braces(text[match.end() :]):
            yield text[: match.start()] + choice + rest
