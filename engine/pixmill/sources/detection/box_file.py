"""What the parsers of box formats return, a `Drawing` for one image or a `BoxFile` for many, and their helpers."""

import json
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from pixmill.base.arrays import Floats, Ints, Mask
from pixmill.base.columns import TextBuilder, TextColumn
from pixmill.base.errors import SourceError
from pixmill.sources.detection.yolo_rows import to_number
from pixmill.sources.labels import class_name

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


class CocoDetails(NamedTuple):
    """What a COCO file says besides boxes and shapes."""

    image_ids: TextColumn
    """As JSON."""
    categories: list[dict[str, Any]]
    """In the order of the classes."""
    is_crowd: Mask
    areas: Floats


@dataclass
class BoxFile:
    """The images and boxes of one annotation file, in columns."""

    kind: str
    """The format's name."""
    path: str
    shown: str
    files: TextColumn
    """Paths, names or stems."""
    sizes: Floats
    splits: Ints
    """Each image's own split, or -1."""
    classes: tuple[str, ...]
    owners: Ints
    """For each box, an index into `files`, or -1."""
    labels: Ints
    corners: Floats
    """Left, top, right and bottom, or NaN."""
    places: TextColumn
    """Where each box stands in the file, in words."""
    is_relative: bool = False
    """Whether the corners are fractions of the image, and not pixels."""
    is_ordered: bool = True
    """Whether the file fixes the order of `classes`."""
    dropped: Counter[str] = field(default_factory=Counter)
    """The number of shapes that give no box, by their kind."""
    outlines: TextColumn | None = None
    """Where shapes are read: the JSON of each box's shape, or nothing. Crowds are then among the boxes."""
    coco: CocoDetails | None = None

    @staticmethod
    def of(
        kind: str,
        path: str,
        shown: str,
        images: Iterable[tuple[str, int, Drawing]],
        classes: Sequence[str] = (),
        is_relative: bool = False,
    ) -> "BoxFile":
        """Build the columns from each image's name, split and boxes. A name may repeat, with more boxes."""
        ids = {name: number for number, name in enumerate(dict.fromkeys(map(class_name, classes)))}
        files, dropped, places = dict[str, int](), Counter[str](), TextBuilder()
        details, boxes = array("d"), array("d")
        for name, split, drawing in images:
            if (name := name.replace("\\", "/")) not in files:
                files[name] = len(files)
                details.extend((*drawing.size, split))
            dropped.update(drawing.dropped)
            for place, label, corners in drawing.boxes:
                number = ids.setdefault(class_name(label), len(ids)) if label else -1
                boxes.extend((files[name], number, *([np.nan] * 4 if isinstance(corners, str) else corners)))
                places.add((f"line {place}" if isinstance(place, int) else place).encode(errors="replace"))
        about, rows = np.array(details).reshape(-1, 3), np.array(boxes).reshape(-1, 6)
        return BoxFile(
            kind,
            path,
            shown,
            TextColumn.of_bytes(name.encode(errors="replace") for name in files),
            sizes=about[:, :2],
            splits=about[:, 2].astype(np.int8),
            classes=tuple(ids),
            owners=rows[:, 0].astype(np.int64),
            labels=rows[:, 1].astype(np.int64),
            corners=rows[:, 2:],
            places=places.finish(),
            is_relative=is_relative,
            is_ordered=bool(classes),
            dropped=dropped,
        )


def read_corners(words: Sequence[str], form: str = "xyxy", number: Callable[[str], float] = to_number) -> Corners | str:
    """Return the corners of a box that is written as "xyxy", "xywh" or "cxcywh", or the reason that it has none."""
    if len(words) != 4:
        return f"it has {len(words)} numbers, and a box has 4"
    try:
        x, y, width, height = map(number, words)
    except ValueError as error:
        return str(error)
    x, y = (x - width / 2, y - height / 2) if form == "cxcywh" else (x, y)
    return (x, y, width, height) if form == "xyxy" else (x, y, x + width, y + height)


def bounds(points: Iterable[Sequence[float]]) -> Corners:
    xs, ys = zip(*points, strict=True)
    return min(xs), min(ys), max(xs), max(ys)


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
