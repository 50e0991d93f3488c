"""Parses the files that name classes, by id or by colour."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pixmill.base.display import quoted
from pixmill.base.errors import SourceError
from pixmill.imaging.masks.legend import IGNORE_NAME, colour_values
from pixmill.sources.label_map import parse_label_map
from pixmill.sources.labels import class_name
from pixmill.sources.naming import distinct_names

FILE_NAME = re.compile(
    r"(?i)(?:^|/)_?(?:class(?:es|_?names|_?dict\w*)|label(?:s|_?map|_?colou?rs|_?names)|\w*_class_dict|codes)\.(?:txt|csv)$"
)
_GAP = r"[\s,;:]+"
_RGB = rf"(?:(?P<r>\d{{1,3}}){_GAP}(?P<g>\d{{1,3}}){_GAP}(?P<b>\d{{1,3}})|#(?P<hex>[0-9a-fA-F]{{6}}))"
_COLOUR_LINES = [
    re.compile(rf"{_RGB}{_GAP}(?P<name>\D.*)"),
    re.compile(rf"(?:\d+{_GAP})?(?P<name>.+?){_GAP}{_RGB}(?::.*)?"),
]
_ID_LINES = [
    re.compile(rf"(?P<id>\d{{1,5}}){_GAP}(?P<name>.+)"),
    re.compile(rf"(?P<name>.+?){_GAP}(?P<id>\d{{1,5}})"),
]
_CODE = re.compile(r'(?:\d+,)?"?(/\w/\w+)"?[,;\t](?:"([^"]+)"|([^,;\t]+)).*')


class ClassList(NamedTuple):
    shown: str
    """Where it comes from, for messages."""
    names: tuple[str, ...]
    values: tuple[int, ...] | None = None
    """Each class's pixel value, if the list states them."""
    are_colours: bool = False
    by_code: dict[str, str] | None = None
    """The name of each code such as `/m/01g317`, in a list of those."""


def read_class_list(text: str, shown: str, are_values: bool) -> ClassList:
    """Read the file that a target's `classes` names. `are_values` says that it may give a mask's ids or colours."""
    if re.search(r"\.ya?ml$", shown):
        from pixmill.sources.detection.yolo_config import read_config

        return ClassList(shown, read_config(text, shown)[0])
    lines = [line.strip() for line in text.strip().split("\n")]
    if text.lstrip().startswith(("{", "[")):
        by_id = dict(sorted(parse_label_map(text, shown).items()))
        return ClassList(shown, tuple(by_id.values()), tuple(by_id))
    if codes := {m[1].lower(): class_name(m[2] or m[3]) for line in lines if (m := _CODE.fullmatch(line))}:
        return ClassList(shown, (), by_code=codes)
    listed = (
        parse(text, shown)
        if are_values or any(re.match(r"\d+\s*[,;:\t]|.*[,;:\t]\s*\d+$", line) for line in lines)
        else None
    )
    if not (listed or any(lines)):
        raise SourceError(f"{shown}: names no class; give one name a line")
    return listed or ClassList(shown, tuple(map(class_name, lines)))


def agreed(lists: list[ClassList]) -> ClassList | None:
    for other in lists[1:]:
        if other[1:] != lists[0][1:]:
            raise SourceError(f"{lists[0].shown} and {other.shown} list other classes; keep one")
    return next(iter(lists), None)


def parse(text: str, shown: str) -> ClassList | None:
    """Parse a list of classes. Return None for any other file, such as a table of images."""
    lines = [line.replace('"', "").strip().rstrip(",;").strip() for line in text.split("\n")]
    lines = [line for line in lines if line and not re.match(r"#(?![0-9a-fA-F]{6}\b)|sep=", line)]
    for pattern in (*_COLOUR_LINES, *_ID_LINES):
        matches = [pattern.fullmatch(line) for line in lines]
        has_header = len(matches) > 1 and not matches[0] and re.search(_GAP, lines[0])
        if matches and all(rows := matches[1:] if has_header else matches):
            names, values = zip(*_pairs([row for row in rows if row], shown), strict=True)
            if any(re.search(r"\.(?:jpe?g|png)\b", name, re.IGNORECASE) for name in names):
                return None
            if pattern is _ID_LINES[1] and len(set(names)) < len(names) and re.fullmatch(r"[^,;:\t]+ \d+", lines[-1]):
                break  # Names such as `class 1` and `class 2`.
            return ClassList(shown, names, values, pattern in _COLOUR_LINES)
    if not lines or any(re.search(r"\.(?:jpe?g|png)\b", line, re.IGNORECASE) for line in lines):
        return None
    # LabelMe's list begins with the name of what is ignored, which has no id.
    return ClassList(shown, distinct_names(class_name(line) for line in lines if line != IGNORE_NAME))


def _pairs(rows: list[re.Match[str]], shown: str) -> Iterator[tuple[str, int]]:
    seen: dict[int, str] = {}
    for row in rows:
        name = class_name(row["name"].strip())
        if "id" in row.groupdict():
            value = int(row["id"])
        else:
            channels = [*bytes.fromhex(row["hex"])] if row["hex"] else [int(row[channel]) for channel in "rgb"]
            value = int(colour_values(*np.array(channels).clip(max=255)))
        if seen.setdefault(value, name) != name:
            raise SourceError(f"{shown}: gives {quoted(seen[value])} and {quoted(name)} the same value; fix one")
        yield name, value
