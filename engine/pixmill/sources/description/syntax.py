"""Reads and writes descriptions as YAML or dicts. Every value stays text, and nothing is executed."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any

from pixmill.base.display import printable, quoted
from pixmill.base.errors import SourceError

FILE_NAME = "pixmill.yaml"
MAX_BYTES = 1 << 20
MAX_DEPTH = 16
MAX_VALUES = 200_000
_WIDTH = 110
_PLAIN = re.compile(r"[A-Za-z0-9_/][A-Za-z0-9_./-]*")
_QUOTE = "put quotes around a pattern that has { or *"

Description = dict[str, Any]
"""Its leaves are texts."""


class Text(str):
    """A key or value that knows its place in a description."""

    where = ""


def _text(text: str, where: str) -> Text:
    made = Text(text)
    made.where = where
    return made


def where_is(node: object) -> str:
    """Return the place of a key or value, or of the first one in a list or map."""
    if isinstance(node, dict | list) and node:
        return where_is(next(iter(node)))
    return node.where if isinstance(node, Text) else "the description"


def from_yaml(text: str, shown: str) -> Description:
    """Parse a description. Tags, aliases and repeated keys are refused."""
    import yaml

    def place(event: Any) -> str:
        return f"{shown} line {event.start_mark.line + 1}"

    def refuse(event: Any, cause: str) -> SourceError:
        return SourceError(f"{place(event)}: {cause}")

    def build(event: Any, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise refuse(event, f"nests deeper than {MAX_DEPTH} levels")
        if isinstance(event, yaml.AliasEvent) or event.tag not in (None, "!", "tag:yaml.org,2002:str"):
            raise refuse(event, f"has a YAML alias or tag, which a description cannot use; {_QUOTE}")
        if isinstance(event, yaml.ScalarEvent):
            return _text(event.value, place(event))
        items = []
        while not isinstance(inner := next(events), yaml.CollectionEndEvent):
            items.append(build(inner, depth + 1))
        if isinstance(event, yaml.SequenceStartEvent):
            return items
        pairs: Description = {}
        for key, value in zip(items[::2], items[1::2], strict=True):
            if not isinstance(key, str):
                raise refuse(event, f"has a key that is no text; {_QUOTE}")
            if key in pairs:
                raise SourceError(f"{where_is(key)}: has the key {quoted(key)} twice; keep one")
            pairs[key] = value
        return pairs

    # Editors and web pages indent with tabs and no-break spaces, which YAML does not allow.
    text = re.sub(r"(?m)^[ \t\xa0]+|:\xa0", lambda match: match[0].expandtabs(2).replace("\xa0", " "), text)
    events = yaml.parse(text, yaml.BaseLoader)
    try:
        tops = [build(next(events), 0) for event in events if isinstance(event, yaml.DocumentStartEvent)]
    except yaml.YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None) or "a bad character"
        line = f" line {mark.line + 1}" if mark else ""
        raise SourceError(f"{shown}{line}: is not valid YAML ({printable(problem)}); {_QUOTE}") from None
    if len(tops := [top for top in tops if top]) != 1 or not isinstance(tops[0], dict):
        raise SourceError(f'{shown}: a description is one map of keys, such as images: "{{class}}/*.jpg"')
    return tops[0]


def from_dict(given: Mapping[Any, Any], shown: str = "the description") -> Description:
    """Copy a description that a program made. Numbers become text, and None an empty text."""
    counter = count()

    def build(node: Any, way: str, depth: int) -> Any:
        where = f"{shown} at {printable(way[1:200])}" if way else shown
        if depth > MAX_DEPTH or next(counter) > MAX_VALUES:
            raise SourceError(f"{where}: nests deeper than {MAX_DEPTH} levels, or has over {MAX_VALUES:,} values")
        if isinstance(node, Mapping):
            ways = {key: f"{way}.{key}" for key in node}
            return {build(str(key), own, depth): build(node[key], own, depth + 1) for key, own in ways.items()}
        if isinstance(node, list | tuple):
            return [build(item, f"{way}[{number}]", depth + 1) for number, item in enumerate(node)]
        if not isinstance(node, str | int | float | os.PathLike | None):
            raise SourceError(
                f"{where}: is a {type(node).__name__}; a description holds texts, numbers, lists and dicts"
            )
        return _text("" if node is None else str(os.fspath(node) if isinstance(node, os.PathLike) else node), where)

    description: Description = build(given, "", 0)
    return description


def to_yaml(description: Description) -> str:
    """Write a description with a line for each key, and further lines where one would be long."""
    return "".join(f"{line}\n" for line in _lines(description, ""))


def _lines(node: Any, indent: str) -> Iterator[str]:
    if isinstance(node, list):
        for item in node:
            is_long = isinstance(item, dict) and len(indent + _inline(item)) > _WIDTH
            first, *others = _lines(item, indent + "  ") if is_long else [_inline(item)]
            yield from (f"{indent}- {first.lstrip()}", *others)
        return
    for key, value in node.items():
        line = f"{indent}{_inline(key)}: {_inline(value)}"
        is_section = not indent and key in ("tables", "targets", "parts")
        if value and not isinstance(value, str) and (is_section or len(line) > _WIDTH):
            yield f"{indent}{_inline(key)}:"
            yield from _lines(value, indent + "  ")
        else:
            yield line


def _inline(node: Any) -> str:
    if isinstance(node, dict):
        return "{" + ", ".join(f"{_inline(key)}: {_inline(value)}" for key, value in node.items()) + "}"
    if isinstance(node, list):
        return "[" + ", ".join(map(_inline, node)) + "]"
    if _PLAIN.fullmatch(node):
        return str(node)
    letters = json.dumps(node, ensure_ascii=False)
    return "".join(letter if letter.isprintable() else f"\\U{ord(letter):08x}" for letter in letters)
