"""Parses tables with a row for each box, as Roboflow, TensorFlow, Open Images and Make Sense write them."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pixmill.base import formats
from pixmill.base.columns import encode
from pixmill.base.display import examples, quoted
from pixmill.base.errors import SourceError
from pixmill.base.text import folded
from pixmill.settings.recipe import SPLIT_NAMES, SourceOptions
from pixmill.sources.detection.box_file import Box, BoxFile, Corners, Drawing, read_corners
from pixmill.sources.detection.yolo_rows import to_number
from pixmill.sources.tables.delimited import text_grid
from pixmill.sources.tables.grid import Grid
from pixmill.sources.tables.vocabulary import ID_WORDS, LABEL_WORDS, PATH_WORDS, SPLIT_WORDS, plain

SIGN = rb"(?i)x[ _]?(?:max|2|br)|right|bbox_width|\.[a-z]{3,4}\W+(?:[\d.e]+\W+){4}"
"""A pattern that matches near the top of any such table."""

_CORNERS = (
    "xmin ymin xmax ymax",
    "x1 y1 x2 y2",
    "left top right bottom",
    "xtl ytl xbr ybr",
    "bboxx1 bboxy1 bboxx2 bboxy2",
)
_SIZED = "bboxx bboxy bboxwidth bboxheight"
_UNNAMED = ("image", "xmin", "ymin", "xmax", "ymax", "class")
_MOST_TITLES = 8


class _Columns(NamedTuple):
    image: int
    label: int | None
    box: list[int]
    is_sized: bool
    """Whether the last two of `box` are a width and a height."""
    size: list[int]
    split: int | None
    crowd: int | None


def parse(text: str, path: str, shown: str, options: SourceOptions) -> BoxFile | None:
    """Parse a table of boxes. Return None for a table of anything else."""
    grid = text_grid(text, shown, "", options.delimiter, lambda _: 0)
    for top in range(min(len(grid), _MOST_TITLES)):
        is_bare = _is_bare(grid.take(slice(top, top + 100)))
        if columns := _columns(_UNNAMED if is_bare else grid.row(top), options, shown):
            table = BoxFile.of("CSV", path, shown, _images(grid.take(slice(top + (not is_bare), None)), columns))
            table.is_relative = not columns.is_sized and not (table.corners > 1.5).any()
            return table
    return None


def _is_bare(grid: Grid) -> bool:
    """Return whether the rows are RetinaNet's `image,x1,y1,x2,y2,class`. Widths and heights would not be so ordered."""
    rows = [grid.row(row) for row in range(len(grid)) if grid.widths[row] > 1]
    if not rows or formats.extension(encode(grid.row(0)[0])) not in formats.EXTENSIONS:
        return False
    boxes = [read_corners(row[1:5], number=_number) if len(row) == len(_UNNAMED) else "" for row in rows]
    sound = sum(not isinstance(box, str) and box[0] < box[2] and box[1] < box[3] for box in boxes)
    return sound >= 0.9 * len(rows)


def _columns(header: Sequence[str], options: SourceOptions, shown: str) -> _Columns | None:
    names = [plain(name) for name in header]

    def numbers(words: str) -> list[int]:
        return [names.index(word) for word in words.split()] if set(words.split()) <= set(names) else []

    def first(wanted: str | None, *choices: Sequence[str] | frozenset[str]) -> int | None:
        if wanted and plain(wanted) not in names:
            raise SourceError(
                f"{shown}: has no column {quoted(wanted)}; choose among {examples(header, len(header), 12)}"
            )
        choices = ([plain(wanted)],) if wanted else choices
        return next((number for words in choices for number, name in enumerate(names) if name in words), None)

    box = next(filter(None, map(numbers, (*_CORNERS, _SIZED))), None)
    if not box or (image := first(options.image_column, PATH_WORDS, ["imageid"], ID_WORDS, ["frame"])) is None:
        return None
    label = first(options.label_column, ("classname", "labelname", "categoryname"), LABEL_WORDS, ("name", "type"))
    size = numbers("imagewidth imageheight") or numbers("width height")
    split, crowd = first(options.split_column, SPLIT_WORDS), first(None, ("isgroupof", "iscrowd"))
    return _Columns(image, label, box, box == numbers(_SIZED), size, split, crowd)


def _number(cell: str) -> float:
    return to_number(re.sub(r",(?=\d{3}\b)(?<!\b0,)", "", folded(cell)).replace(",", "."))


def _images(grid: Grid, columns: _Columns) -> Iterator[tuple[str, int, Drawing]]:
    """Yield each row's image, split and box. A row without corners lists a background image."""
    for row, line in enumerate(grid.lines.tolist()):
        cells = dict[int | None, str](enumerate(grid.row(row)))
        drawing, box = Drawing(), [cells.get(number, "") for number in columns.box]
        corners = read_corners(box, "xywh" if columns.is_sized else "xyxy", _number)
        size = read_corners(["0", "0", *(cells.get(number, "") for number in columns.size)], number=_number)
        # Some tables give the box's own width and height under these names.
        if not isinstance(size, str) and (isinstance(corners, str) or not _is_size_of(corners, size[2:])):
            drawing.size = size[2:]
        if cells.get(columns.crowd) == "1":
            drawing.dropped.append("crowd region")
        elif any(cell.lower() not in ("", "nan") for cell in box):
            label = "object" if columns.label is None else cells.get(columns.label, "")
            drawing.boxes.append(Box(line, label, corners))
        yield cells.get(columns.image, ""), SPLIT_NAMES.get(cells.get(columns.split, "").lower(), -1), drawing


def _is_size_of(corners: Corners, size: tuple[float, float]) -> bool:
    return abs(corners[2] - corners[0] - size[0]) <= 1 and abs(corners[3] - corners[1] - size[1]) <= 1


def parse_lines(text: str, path: str, shown: str) -> BoxFile:
    """Parse the lines of Keras YOLO: an image, then `x1,y1,x2,y2,class` for each box."""

    def images() -> Iterator[tuple[str, int, Drawing]]:
        for number, line in enumerate(map(str.strip, text.split("\n")), 1):
            if line:
                name, *boxes = re.split(r"\s+(?=[-\d.]+,[-\d.]+,)", line)
                parts = (box.rpartition(",") for box in boxes)
                drawn = [Box(number, label, read_corners(box.split(","), number=_number)) for box, _, label in parts]
                yield name, -1, Drawing(boxes=drawn)

    return BoxFile.of("Keras YOLO", path, shown, images())
