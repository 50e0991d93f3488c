"""Rasterises polygons and other shapes into a mask, each as the annotation tool that made it would.

A drawing is the JSON of [width, height, shapes], with zeros for a size not stated. A shape is [name, kind, data]:

| kind | data |
|---|---|
| coco | a `segmentation`: polygons, or run lengths in either form |
| yolo | x and y in turn, as shares of the image |
| box, yolo box | left, top, right and bottom, in pixels or in shares |
| runs, row runs | a start from 1 and a length in turn, counted down the columns or along the rows |
| LabelMe's kinds | its points; for a mask, those and the PNG in base64 |

A name of null is ignored. LabelMe's shapes lie in the order given. Of the others the smaller lies on top.
"""

import base64
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from pixmill.base.arrays import Floats, Ints, Mask
from pixmill.base.faults import Fault, Rejected
from pixmill.imaging.masks.files import open_mask
from pixmill.settings.recipe import Size

LABELME_KINDS = ("polygon", "rectangle", "oriented_rectangle", "circle", "line", "linestrip", "point", "points", "mask")

_FINE = 5
"""COCO traces outlines on a grid that is this many times finer."""
_MOST_OUTSIDE = 4
"""In sides of the image."""
_MOST_STEPS = 1 << 23
_LINE_WIDTH, _POINT_RADIUS = 10, 5
_BAD_OUTLINE = "its `segmentation` is neither polygons on the image nor run lengths that fill it"


def draw(shapes: Sequence[Any], size: Size, id_of: Callable[[str | None], int], background: int) -> Ints:
    """Return the (H, W) int32 ids. Raises `Rejected`."""
    try:
        if shapes and shapes[0][1] in LABELME_KINDS:
            image = Image.new("I", size, background)
            for name, kind, data in shapes:
                _draw_labelme(image, kind, data, id_of(name))
            return np.asarray(image)
        regions = [(id_of(name), _edges(kind, data, *size), name is not None) for name, kind, data in shapes]
    except (ArithmeticError, LookupError, TypeError, ValueError):
        raise Rejected(Fault.BAD_MASK) from None
    columns = np.full(size[0] * size[1], background, np.int32)
    for number, parts, _ in sorted(regions, key=lambda region: (region[2], -sum(map(_area, region[1])))):
        for edges in filter(len, parts):
            is_inside = np.repeat(np.arange(len(edges) - 1) % 2 == 0, np.diff(edges))
            np.copyto(columns[edges[0] : edges[-1]], number, where=is_inside)
    return columns.reshape(size).T


def _area(edges: Ints) -> int:
    return int(np.diff(edges)[::2].sum())


def _edges(kind: str, data: Any, width: int, height: int) -> list[Ints]:
    """Return, for each part of a shape, the alternating starts and ends of its runs, counted down each column."""
    if kind == "coco" and isinstance(data, dict):
        if [*data["size"]] != [height, width]:
            raise Rejected(Fault.MASK_SHAPE, Fault.note_of(data["size"][1], data["size"][0]))
        lengths = _unpack_counts(data["counts"]) if isinstance(data["counts"], str) else np.array(data["counts"], int)
        if lengths.ndim != 1 or (lengths < 0).any() or lengths.sum(dtype=float) != width * height:
            raise ValueError
        return [np.cumsum(lengths)]
    if kind.endswith("runs"):
        starts, lengths = np.array(data, np.int64).reshape(-1, 2).T
        if (starts < 1).any() or (starts - 1 + lengths > width * height).any():
            raise ValueError
        steps = np.bincount(starts - 1, minlength=width * height + 1)
        steps -= np.bincount(starts - 1 + lengths, minlength=width * height + 1)
        inside = np.cumsum(steps[:-1]) > 0
        inside = inside.reshape(height, width).T.ravel() if kind == "row runs" else inside
        return [np.flatnonzero(np.diff(inside, prepend=False, append=False))]
    if kind.endswith("box"):
        data = np.array(data, float)[[0, 1, 2, 1, 2, 3, 0, 3]]
    polygons = data if kind == "coco" and isinstance(data[0], list) else [data]
    scale = (width, height) if kind.startswith("yolo") else 1
    return [_trace(np.array(polygon, float).reshape(-1, 2) * scale, width, height) for polygon in polygons]


def _trace(corners: Floats, width: int, height: int) -> Ints:
    """Walk the outline on the fine grid. Wherever it crosses the middle of a column, inside and outside swap."""
    if not (abs(corners) <= _MOST_OUTSIDE * max(width, height)).all():
        raise ValueError
    if len(corners) < 3:
        return np.zeros(0, np.int64)
    starts = (_FINE * corners + 0.5).astype(np.int64)
    ends, sides = np.roll(starts, -1, axis=0), np.arange(len(starts))
    longer = (abs(ends - starts)[:, 0] < abs(ends - starts)[:, 1]).astype(np.int64)
    steps = abs(ends - starts)[sides, longer]
    if steps.sum() > _MOST_STEPS:
        raise ValueError
    # Each side is rounded from its lower end, so that it has the same points whichever way it is walked.
    is_backwards = (ends - starts)[sides, longer] < 0
    lower, upper = np.where(is_backwards[:, None], ends, starts), np.where(is_backwards[:, None], starts, ends)
    slopes = (upper - lower) / np.maximum(steps, 1)[:, None]
    side = np.repeat(sides, steps + 1)
    turn = np.arange(len(side)) - (np.cumsum(steps + 1) - steps - 1)[side]
    turn = np.where(is_backwards[side], steps[side] - turn, turn)
    x, y = ((lower[side, axis] + slopes[side, axis] * turn + 0.5).astype(np.int64) for axis in (0, 1))
    moves = np.flatnonzero(x[1:] != x[:-1])
    column, rest = np.divmod(np.minimum(x[moves], x[moves + 1]), _FINE)
    line = np.ceil((np.minimum(y[moves], y[moves + 1]) + 0.5) / _FINE - 0.5).clip(0, height).astype(np.int64)
    return np.sort((column * height + line)[(rest == _FINE // 2) & (column >= 0) & (column < width)])


def _unpack_counts(text: str) -> Ints:
    """Decode COCO's compressed run lengths.

    They are signed, five bits to a letter. From the fourth on, each is a difference from the last but one.
    """
    letters = np.frombuffer(text.encode("ascii"), np.uint8).astype(np.int64) - 48
    lasts = np.flatnonzero(letters & 32 == 0)
    firsts = np.append(0, lasts[:-1] + 1)
    shifts = 5 * (np.arange(len(letters)) - np.repeat(firsts, lasts + 1 - firsts))
    counts: Ints = np.add.reduceat((letters & 31) << shifts, firsts) - ((letters[lasts] & 16) << (shifts[lasts] + 1))
    counts[1::2], counts[2::2] = np.cumsum(counts[1::2]), np.cumsum(counts[2::2])
    return counts


def _draw_labelme(image: Image.Image, kind: str, data: Any, number: int) -> None:
    pen, points = ImageDraw.Draw(image), [(float(x), float(y)) for x, y in (data[0] if kind == "mask" else data)]
    if not all(abs(place) <= _MOST_OUTSIDE * max(image.size) for point in points for place in point):
        raise ValueError
    if kind == "mask":
        patch, _ = open_mask(base64.b64decode(data[1]), _MOST_OUTSIDE * image.width * image.height)
        image.paste(number, (int(points[0][0]), int(points[0][1])), Image.fromarray(np.asarray(patch.convert("L")) > 0))
    elif kind == "rectangle":
        xs, ys = zip(*points, strict=True)
        pen.rectangle((min(xs), min(ys), max(xs), max(ys)), number, number)
    elif kind in ("line", "linestrip"):
        pen.line(points, number, _LINE_WIDTH)
    elif kind in ("circle", "point", "points"):
        radius = math.dist(points[0], points[-1]) if kind == "circle" else _POINT_RADIUS
        for x, y in points[:1] if kind == "circle" else points:
            pen.ellipse((x - radius, y - radius, x + radius, y + radius), number, number)
    elif len(points) > 2:
        pen.polygon(points, number, number)


def draw_bits(outlines: Sequence[Any], size: Size) -> Ints:
    """Return up to eight objects as the bits of a uint8 (H, W) plane. Raises `ValueError`.

    An outline is a COCO `segmentation`, or the flat list of a YOLO polygon.
    """
    columns = np.zeros(size[0] * size[1], np.uint8)
    for bit, outline in enumerate(outlines):
        for edges in filter(len, _object_edges(outline, size)):
            values = np.zeros(len(edges) - 1, np.uint8)
            values[::2] = 1 << bit
            columns[edges[0] : edges[-1]] |= np.repeat(values, np.diff(edges))
    return columns.reshape(size).T


def _object_edges(outline: Any, size: Size) -> list[Ints]:
    try:
        is_coco = isinstance(outline, dict) or isinstance(outline[0], list)
        return _edges("coco" if is_coco else "yolo", outline, *size)
    except Rejected:
        raise ValueError(f"its run lengths are not for the image's size, {size[0]}x{size[1]}") from None
    except (ArithmeticError, LookupError, TypeError, ValueError):
        raise ValueError(_BAD_OUTLINE) from None


def outline_bounds(outline: Any, size: Size) -> list[float]:
    """Return the corners of a COCO `segmentation`. Raises `ValueError` with the cause if it cannot be drawn."""
    if isinstance(outline, dict):
        mask = draw_bits([outline], size)
        xs, ys = (np.flatnonzero(mask.max(axis=axis)).tolist() for axis in (0, 1))
        return [xs[0], ys[0], xs[-1] + 1, ys[-1] + 1] if xs else [0, 0, 0, 0]
    try:
        if not all(isinstance(polygon, list) for polygon in outline):
            raise TypeError
        points = np.concatenate([np.array(polygon, float).reshape(-1, 2) for polygon in outline])
        corners: list[float] = [*points.min(axis=0).tolist(), *points.max(axis=0).tolist()]
    except (ArithmeticError, TypeError, ValueError):
        raise ValueError(_BAD_OUTLINE) from None
    if not all(abs(place) <= _MOST_OUTSIDE * max(size) for place in corners):
        raise ValueError(_BAD_OUTLINE)
    if len(points) * _FINE * (max(corners) - min(corners) + 1) > _MOST_STEPS:
        _object_edges(outline, size)  # Only tracing it shows whether it is too long.
    return corners


def to_run_lengths(mask: Mask) -> dict[str, Any]:
    """Return an (H, W) mask as COCO's compressed run lengths, which `_unpack_counts` describes."""
    counts = np.diff(np.flatnonzero(np.diff(mask.T.ravel(), prepend=False)), prepend=0, append=mask.size)
    counts[3:] -= counts[1:-2].copy()
    letters = bytearray()
    for number in counts.tolist():
        while not -16 <= number < 16:
            letters.append(48 + 32 + (number & 31))
            number >>= 5
        letters.append(48 + (number & 31))
    return {"size": [*mask.shape], "counts": letters.decode()}
