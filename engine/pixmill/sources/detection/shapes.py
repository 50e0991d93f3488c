"""The types and helpers that the parsers of box formats share."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pixmill.base.errors import SourceError

Corners = tuple[float, float, float, float]
"""Left, top, right and bottom."""


class Box(NamedTuple):
    place: int | str
    """A line number or a phrase, for messages."""
    label: str
    corners: Corners | str
    """The corners, or the reason that they could not be read."""


@dataclass
class Drawing:
    """The boxes of one image."""

    size: tuple[float, float] = (0, 0)
    """The image's width and height, as the label file states them."""
    boxes: list[Box] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)
    """The kind of each shape that gives no box, such as a line."""


def bounds(points: Iterable[Sequence[float]]) -> Corners:
    xs, ys = zip(*points, strict=True)
    return min(xs), min(ys), max(xs), max(ys)


def rotated(corners: Corners, degrees: float, about: tuple[float, float]) -> Corners:
    """Return the bounding box of a box that is rotated clockwise."""
    if not degrees:
        return corners
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    arms = [(x - about[0], y - about[1]) for x in corners[0::2] for y in corners[1::2]]
    return bounds((about[0] + x * cos - y * sin, about[1] + x * sin + y * cos) for x, y in arms)


def load_json(text: str, shown: str, **options: Any) -> Any:
    try:
        return json.loads(text, **options)
    except json.JSONDecodeError as error:
        raise SourceError(f"{shown} line {error.lineno:,}: is not valid JSON ({error.msg}); fix it") from None
    except (ValueError, RecursionError):
        raise SourceError(f"{shown}: nests too deep, or has a number too long, for a label file") from None


@contextmanager
def written_by(tool: str, shown: str) -> Iterator[None]:
    """Turn the errors of code that assumes `tool`'s file structure into a `SourceError`."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        cause = f"an item lacks {error}" if isinstance(error, KeyError) else "a value is of the wrong kind"
        raise SourceError(f"{shown}: is not as {tool} writes it, since {cause}; export it again") from None
