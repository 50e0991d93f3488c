"""Parses Pascal VOC annotations, which are an XML file for each image."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from xml.parsers import expat

from pixmill.base.errors import SourceError
from pixmill.sources.detection.box_file import Box, Drawing
from pixmill.sources.detection.yolo_rows import to_number

_MOST_DEPTH = 64
_BARE_AMPERSAND = re.compile(r"&(?!#?\w+;)")
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_AT_ZERO, _AT_ONE = (re.compile(rf"(?i)<[xy]min>\s*{value}\s*<") for value in (r"(?:0|-\d+)", "1"))
_FRACTION = re.compile(r"(?i)<[xy]m(?:in|ax)>\s*-?\d*[.,]\d")


@dataclass
class VocFile:
    size: dict[str, str] = field(default_factory=dict)
    objects: list[tuple[int, dict[str, str]]] = field(default_factory=list)
    """The line, name and corners of each object."""


def parse(text: str, shown: str) -> VocFile:
    """Parse one XML file. Entities are refused, so nothing is expanded and no other file is opened."""
    parser, document, way, pieces = expat.ParserCreate(), VocFile(), list[str](), list[str]()
    body = text.lstrip()
    skipped = text.count("\n", 0, len(text) - len(body))

    def refuse(cause: str) -> SourceError:
        return SourceError(f"{shown} line {skipped + parser.CurrentLineNumber}: {cause}")

    def start(name: str, _: object) -> None:
        way.append(name.lower())
        pieces.clear()
        if way[0] != "annotation" or len(way) > _MOST_DEPTH:
            raise refuse("is no Pascal VOC annotation")
        if way[1:] == ["object"]:
            document.objects.append((skipped + parser.CurrentLineNumber, {}))

    def end(_: str) -> None:
        if way[1:] == ["object", "name"] or way[1:-1] == ["object", "bndbox"]:
            document.objects[-1][1][way[-1]] = "".join(pieces).strip()
        elif way[1:-1] == ["size"]:
            document.size[way[-1]] = "".join(pieces).strip()
        way.pop()

    def entity(*_: object) -> None:
        raise refuse("uses an XML entity of its own, which pixmill does not expand")

    parser.StartElementHandler, parser.EndElementHandler, parser.CharacterDataHandler = start, end, pieces.append
    parser.EntityDeclHandler = parser.SkippedEntityHandler = entity
    try:
        parser.Parse(body if "<![CDATA[" in body else _BARE_AMPERSAND.sub("&amp;", body), True)
    except expat.ExpatError as error:
        raise refuse(f"is not valid XML ({expat.ErrorString(error.code)})") from None
    return document


def parser(sample: Sequence[str]) -> Callable[[str, str], Drawing]:
    """Return a parser for a dataset. Boxes at the border in `sample` show whether it counts from 0 or 1."""
    at_zero, at_one = (sum(bool(corner.search(text)) for text in sample) for corner in (_AT_ZERO, _AT_ONE))
    return lambda text, shown: _drawing(text, shown, _shift(text, at_zero > at_one))


def _shift(text: str, starts_at_zero: bool) -> tuple[int, int]:
    """Return what to subtract from the first and last corner. The devkit counts from 1, both ends included."""
    if re.search(r"<database>\s*roboflow", text):
        return 1, 1
    if re.search(r"<database>\s*The VOC", text):
        return 1, 0
    has_edges = starts_at_zero or "<name>Label Studio<" in text or _FRACTION.search(text) or _AT_ZERO.search(text)
    return (0, 0) if has_edges else (1, 0)


def _drawing(text: str, shown: str, shift: tuple[int, int]) -> Drawing:
    document, (first, last) = parse(text, shown), shift
    try:
        drawing = Drawing((_number(document.size, "width"), _number(document.size, "height")))
    except ValueError:
        drawing = Drawing()
    for line, values in document.objects:
        try:
            left, top, right, bottom = (_number(values, name) for name in _CORNERS)
            if not values.get("name"):
                raise ValueError("the object has no <name>")
        except ValueError as error:
            drawing.boxes.append(Box(line, "", str(error)))
        else:
            drawing.boxes.append(Box(line, values["name"], (left - first, top - first, right - last, bottom - last)))
    return drawing


def _number(values: dict[str, str], name: str) -> float:
    if name not in values:
        raise ValueError(f"the object has no <{name}>")
    return to_number(re.sub(r",(?!\d{3}$)", ".", values[name]))
