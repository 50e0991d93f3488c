"""Converts a description to a list of parts and back, and to the form that a manifest stores."""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from pixmill.base.addresses import as_typed, is_remote
from pixmill.base.errors import SourceError
from pixmill.sources.description.syntax import Description, where_is
from pixmill.sources.fs import access

KEYS = ("root", "format", "column", "images", "exclude", "strip", "key", "tables", "split", "group", "targets", "keep")
"""The keys of a part, in the order in which they are written."""


def parts_of(description: Description) -> Iterator[Description]:
    """Yield each part with one root, and with the keys that it takes from beside `parts`."""
    shared = {key: value for key, value in description.items() if key != "parts"}
    if "parts" not in description:
        roots = shared.get("root") or "."
        for root in roots if isinstance(roots, list) else [roots]:
            if not isinstance(root, str):
                raise SourceError(f"{where_is(root)}: `root` is a path or a list of paths")
            yield {**shared, "root": root}
        return
    parts = description["parts"]
    if not isinstance(parts, list) or not parts or not all(isinstance(part, dict) for part in parts):
        raise SourceError(f"{where_is(parts)}: `parts` is a list of descriptions, each beginning with a dash")
    for part in parts:
        yield from parts_of({**{key: value for key, value in shared.items() if key not in part}, **part})


def joined(parts: Sequence[Description]) -> Description:
    """Return the shortest description with these parts: what they all share is written once."""
    merged = []
    for rest, alike in groupby(parts, lambda part: {key: part[key] for key in KEYS[1:] if part.get(key)}):
        roots = [part["root"] for part in alike]
        merged.append({"root": roots if roots[1:] else roots[0], **rest})
    shared = {key: value for key, value in merged[0].items() if all(part.get(key) == value for part in merged)}
    own = [{key: value for key, value in part.items() if key not in shared} for part in merged]
    return {**shared, "parts": own} if merged[1:] else shared


def holders_of_roots(part: Description) -> Iterator[Description]:
    """Yield the tables and targets that have a root of their own."""
    for section in (part.get("tables"), part.get("targets")):
        items = section.values() if isinstance(section, dict) else ()
        yield from (item for item in items if isinstance(item, dict) and isinstance(item.get("root"), str))


def with_roots(parts: Sequence[Description], names: Mapping[str, str] | None = None) -> Description:
    """Return the description as plain data, with each root as its name in `names` or else its absolute path."""

    def spelt(root: str) -> str:
        if names is not None:
            return names.get(root) or Path(access.resolve(root)).name
        return as_typed(root) if is_remote(root) else str(Path(root).absolute())

    copies: list[Any] = json.loads(json.dumps(parts))
    for part in copies:
        for holder in (part, *holders_of_roots(part)):
            holder["root"] = spelt(holder["root"])
    return joined(copies)
