"""Parses the rows of a YOLO label file."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from enum import Enum

from pixmill.base.display import quoted
from pixmill.sources.labels import MAX_LABEL, whole_number

_SEPARATOR = re.compile(r"\s*[,;]\s*|\s+")
_DECIMAL_COMMAS = re.compile(r"[-+]?\d+(,\d+)?((\s*;\s*|\s+)[-+]?\d+(,\d+([eE][-+]?\d+)?)?){4,}")

Row = tuple[int, tuple[float, float, float, float]]
"""A class id, and the left, top, right and bottom."""


class Extra(Enum):
    """What the rows of a set hold besides a class and a box or a polygon."""

    NOTHING = "nothing"
    BOX_SCORE = "a score after some boxes"
    SCORE = "a score after each polygon"
    KEYPOINTS = "keypoints after the box"


def words_of(line: str) -> list[str]:
    """Split a line into its values. A blank line or a comment has none."""
    line = line.partition("#")[0]
    if "," not in line and ";" not in line and '"' not in line:
        return line.split()
    line = line.replace('"', "").strip().rstrip(",; \t")
    if _DECIMAL_COMMAS.fullmatch(line):
        line = line.replace(",", ".")
    return _SEPARATOR.split(line) if line else []


def rows_of(text: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the number and the values of each line that has any."""
    return ((line, words) for line, words in enumerate(map(words_of, text.split("\n")), 1) if words)


def parse_row(words: Sequence[str], names: Sequence[str] | None, extra: Extra = Extra.BOX_SCORE) -> Row:
    """Return a row's class and bounding box, or raise `ValueError` with a message for the user."""
    may_be_even = extra in (Extra.SCORE, Extra.KEYPOINTS) or (extra is Extra.BOX_SCORE and len(words) == 6)
    if len(words) < 5 or (len(words) % 2 == 0 and not may_be_even):
        raise ValueError(f"it has {len(words)} values; a box is `class cx cy w h`, and a polygon has x y pairs")
    numbers = [to_number(word) for word in words[1:]]
    label = _class_id(words[0], names)
    if len(numbers) < 6 or extra is Extra.KEYPOINTS:
        x, y, width, height = numbers[:4]
        return label, (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    xs, ys = numbers[0:-1:2], numbers[1::2]
    return label, (min(xs), min(ys), max(xs), max(ys))


def polygon_of(words: Sequence[str], extra: Extra) -> str:
    """Return the polygon of a valid row as JSON, without a score after it. It is empty if the row has only a box."""
    if len(words) < 7 or extra is Extra.KEYPOINTS:
        return ""
    return json.dumps([*map(float, words[1 : len(words) - 1 + len(words) % 2])], separators=(",", ":"))


def to_number(word: str) -> float:
    try:
        number = float(word)
    except ValueError:
        number = float("nan")
    if number - number or "_" in word:
        raise ValueError(f"{quoted(word[:40])} is not a number")
    return number


def _class_id(word: str, names: Sequence[str] | None) -> int:
    label = int(word) if word.isdecimal() and len(word) < 10 else whole_number(word)
    if label is None and names and word in names:
        return names.index(word)
    most = len(names) - 1 if names else MAX_LABEL
    if label is None or not 0 <= label <= most:
        raise ValueError(f"the class {quoted(word[:40])} is not a whole number from 0 to {most:,}")
    return label


def looks_like_rows(text: str, most: float) -> bool:
    """Return whether any of the first lines could be a box, with no corner past `most`."""
    for line in text.split("\n", 8)[:8]:
        with suppress(ValueError):
            if max(parse_row(words_of(line), None, Extra.KEYPOINTS)[1]) <= most:
                return True
    return False


def guess_extra(texts: Iterable[str]) -> Extra:
    """Guess from some label files what their long rows hold. One row alone could be a polygon or a pose."""
    rows = []
    for line in (line for text in texts for line in text.split("\n", 100)[:100]):
        with suppress(ValueError):
            if len(words := words_of(line)) > 6:
                rows.append([to_number(word) for word in words[1:]])
    if len(set(map(len, rows))) == 1 and any(_are_poses(rows, step) for step in (3, 2)):
        return Extra.KEYPOINTS
    return Extra.SCORE if len(rows) > 1 and all(len(row) % 2 for row in rows) else Extra.BOX_SCORE


def _are_poses(rows: list[list[float]], step: int) -> bool:
    """Return whether the rows hold a box and keypoints, rather than a polygon.

    Nearly all keypoints must lie inside their box. To rule out polygons, (width, height) read as a point must fall
    outside the box in some of the rows.
    """

    def holds(row: list[float], x: float, y: float) -> bool:
        return abs(x - row[0]) <= 0.6 * row[2] + 0.01 and abs(y - row[1]) <= 0.6 * row[3] + 0.01

    if (len(rows[0]) - 4) % step:
        return False
    if step == 3 and all(flag in (0, 1, 2) for row in rows for flag in row[6::3]):
        return True
    seen = [[point for point in zip(row[4::step], row[5::step], strict=True) if any(point)] for row in rows]
    fitting = [row for row, points in zip(rows, seen, strict=True) if all(holds(row, *point) for point in points)]
    strays = sum(not holds(row, row[2], row[3]) for row in fitting)
    return len(fitting) >= 0.9 * len(rows) and strays >= 0.2 * len(rows)
