"""Parses a LabelMe file into the shapes that were drawn on its image."""

import math
from dataclasses import dataclass

from pixmill.sources.detection.box_file import Box, Corners, Drawing, bounds, load_json, written_by

NO_OBJECTS = ("__ignore__", "_background_")
"""The labels that LabelMe's own converters take for no class."""
_WITHOUT_AREA = ("point", "points", "line", "linestrip")


@dataclass(frozen=True)
class Shape:
    label: str
    kind: str
    """As in `shape_type`. A circle's points are its centre and one on its rim."""
    points: list[tuple[float, float]]
    group: str | None
    """Shapes of one label and group are the parts of one object."""
    mask: str | None
    """For the kind "mask": a PNG in base64, whose first and last pixel are the two points."""

    @property
    def corners(self) -> Corners:
        if self.kind == "circle":
            (x, y), radius = self.points[0], math.dist(self.points[0], self.points[-1])
            return x - radius, y - radius, x + radius, y + radius
        left, top, right, bottom = bounds(self.points)
        return (left, top, right + 1, bottom + 1) if self.kind == "mask" else (left, top, right, bottom)


def parse(text: str, shown: str) -> tuple[tuple[float, float], list[Shape]]:
    """Return the image's width and height, or zeros, and the shapes in drawing order."""
    top = load_json(text, shown)
    with written_by("LabelMe", shown):
        shapes = [
            Shape(
                "" if item["label"] is None else str(item["label"]).strip(),
                item.get("shape_type") or "polygon",
                [(float(x), float(y)) for x, y in item["points"]],
                None if item.get("group_id") is None else str(item["group_id"]),
                item.get("mask"),
            )
            for item in top["shapes"]
        ]
        return (float(top.get("imageWidth") or 0), float(top.get("imageHeight") or 0)), shapes


def boxes(text: str, shown: str) -> Drawing:
    size, shapes = parse(text, shown)
    drawing, objects = Drawing(size), dict[object, tuple[int, list[Shape]]]()
    for number, shape in enumerate(shapes, 1):
        if shape.label in NO_OBJECTS:
            drawing.dropped.append(f"{shape.label} region")
        elif shape.kind in _WITHOUT_AREA or not shape.points:
            drawing.dropped.append("line" if len(shape.points) > 1 else "point")
        else:
            is_part = shape.group is not None and shape.kind != "rectangle"
            objects.setdefault((shape.label, shape.group) if is_part else number, (number, []))[1].append(shape)
    for number, parts in objects.values():
        corners = bounds(point for part in parts for point in (part.corners[:2], part.corners[2:]))
        drawing.boxes.append(Box(f"shape {number}", parts[0].label, corners))
    return drawing
