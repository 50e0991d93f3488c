"""Parses the box exports of labelling tools: Create ML, FiftyOne, Label Studio and CVAT."""

import math
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote
from xml.etree import ElementTree

from pixmill.base.errors import SourceError
from pixmill.settings.recipe import SPLIT_NAMES
from pixmill.sources.detection.box_file import Box, BoxFile, Corners, Drawing, bounds, load_json, written_by

_Images = Iterator[tuple[str, int, Drawing]]


def _sized(x: Any, y: Any, width: Any, height: Any) -> Corners:
    return float(x), float(y), float(x) + float(width), float(y) + float(height)


def _rotated(corners: Corners, degrees: float, about: tuple[float, float]) -> Corners:
    """Return the bounding box of a box that is rotated clockwise."""
    if not degrees:
        return corners
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    arms = [(x - about[0], y - about[1]) for x in corners[0::2] for y in corners[1::2]]
    return bounds((about[0] + x * cos - y * sin, about[1] + x * sin + y * cos) for x, y in arms)


def _box(image: str, number: int, label: object, corners: Corners) -> Box:
    return Box(f"box {number} of {image}", "" if label is None else str(label).strip(), corners)


def create_ml(text: str, path: str, shown: str) -> BoxFile:
    with written_by("Create ML", shown):
        return BoxFile.of("Create ML", path, shown, _create_ml_images(load_json(text, shown)))


def create_ml_sidecar(text: str, shown: str) -> Drawing:
    """Parse a Create ML file with one image, as LabelImg writes it."""
    with written_by("Create ML", shown):
        ((_, _, drawing),) = _create_ml_images(load_json(text, shown))
        return drawing


def _create_ml_images(items: Any) -> _Images:
    for item in items:
        name, drawing = item.get("imagefilename") or item["image"], Drawing()
        for number, drawn in enumerate(item.get("annotation") or item.get("annotations") or (), 1):
            x, y, width, height = (float(drawn["coordinates"][key]) for key in ("x", "y", "width", "height"))
            corners = _sized(x - width / 2, y - height / 2, width, height)
            drawing.boxes.append(_box(name, number, drawn["label"], corners))
        yield name, -1, drawing


def fiftyone(text: str, path: str, shown: str) -> BoxFile:
    with written_by("FiftyOne", shown):
        top = load_json(text, shown)
        classes = {str(number): str(name) for number, name in enumerate(top.get("classes") or ())}
        images = _fiftyone_images(top, classes)
        return BoxFile.of("FiftyOne", path, shown, images, [*classes.values()], is_relative=True)


def _fiftyone_images(top: Any, classes: dict[str, str]) -> _Images:
    for name, objects in top["labels"].items():
        boxes = [
            _box(name, number, classes.get(str(drawn["label"]), drawn["label"]), _sized(*drawn["bounding_box"]))
            for number, drawn in enumerate(objects or (), 1)
        ]
        yield name, -1, Drawing(boxes=boxes)


def label_studio(text: str, path: str, shown: str) -> BoxFile:
    with written_by("Label Studio", shown):
        return BoxFile.of("Label Studio", path, shown, _label_studio_images(load_json(text, shown)), is_relative=True)


def _label_studio_images(tasks: Any) -> _Images:
    """Yield the images of a JSON or JSON-MIN export. A task that nobody has finished is skipped."""
    seen = set[str]()
    for task in tasks:
        drawing, data = Drawing(), task.get("data", task)
        paths = (value for value in data.values() if isinstance(value, str) and "/" in value)
        address = data.get("image") or next(paths, "") or data["img"]
        name = unquote(address.rpartition("?d=")[2].partition("?")[0])
        if "data" in task:
            annotations = task.get("annotations", task.get("completions", ()))
            done = [made for made in annotations if not made.get("was_cancelled")]
            done.sort(key=lambda made: not made.get("ground_truth"))
            versions = [[{**result, **result.get("value", {})} for result in made["result"]] for made in done]
        else:
            lists = (value for value in task.values() if isinstance(value, list))
            values = [value for values in lists for value in values if isinstance(value, dict)]
            versions = [values] if values or task.get("annotation_id") else []
        for values in versions:
            if name in seen:
                drawing.dropped.append("further annotation")
                continue
            seen.add(name)
            for number, value in enumerate(values, 1):
                _add_region(value, name, number, drawing)
        if versions:
            yield name, -1, drawing


def _add_region(value: dict[str, Any], name: str, number: int, drawing: Drawing) -> None:
    """Add one region's boxes. Label Studio counts in percent, and rotates a box about its top left corner."""
    width, height = float(value.get("original_width") or 1), float(value.get("original_height") or 1)
    if "polygonlabels" in value:
        labels, corners = value["polygonlabels"], bounds((float(x) / 100, float(y) / 100) for x, y in value["points"])
    elif "height" in value and (labels := value.get("rectanglelabels", value.get("labels"))) is not None:
        left, top, right, bottom = _sized(value["x"], value["y"], value["width"], value["height"])
        box = left * width, top * height, right * width, bottom * height
        left, top, right, bottom = (edge / 100 for edge in _rotated(box, float(value.get("rotation") or 0), box[:2]))
        corners = left / width, top / height, right / width, bottom / height
    else:
        drawing.dropped += ["other region"] * any(key.endswith("labels") for key in value)
        return
    if "original_width" in value:
        drawing.size = width, height
    drawing.boxes += [_box(name.rpartition("/")[2], number, label, corners) for label in labels or [""]]


def cvat(text: str, path: str, shown: str) -> BoxFile:
    if "<!ENTITY" in text:
        raise SourceError(f"{shown}: uses an XML entity of its own, which pixmill does not expand")
    try:
        top = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise SourceError(f"{shown} line {error.position[0]:,}: is not valid XML; export it again") from None
    if top.find("track") is not None and top.find("meta/project") is not None:
        raise SourceError(f'{shown}: has the tracks of several videos; export the project as "CVAT for images"')
    names = [(name.text or "").strip() for name in top.iterfind("meta/*/labels/label/name")]
    with written_by("CVAT", shown):
        return BoxFile.of("CVAT", path, shown, _cvat_images(top), names)


def _cvat_images(top: ElementTree.Element) -> _Images:
    for image in top.iterfind("image"):
        name, subset = image.attrib["name"], image.get("subset", "")
        drawing = Drawing((float(image.get("width") or 0), float(image.get("height") or 0)))
        for number, shape in enumerate(image, 1):
            _add_shape(shape, shape.get("label"), name, number, drawing)
        yield f"{subset}/{name}".lstrip("/"), SPLIT_NAMES.get(subset.lower(), -1), drawing
    for number, track in enumerate(top.iterfind("track"), 1):
        for shape in track.iterfind("*[@outside='0']"):
            name, drawing = f"frame_{int(shape.attrib['frame']):06}", Drawing()
            _add_shape(shape, track.get("label"), name, number, drawing)
            yield name, -1, drawing


def _add_shape(shape: ElementTree.Element, label: str | None, name: str, number: int, drawing: Drawing) -> None:
    def numbers(keys: str) -> list[float]:
        return [float(shape.attrib[key]) for key in keys.split()]

    degrees = float(shape.get("rotation") or 0)
    if shape.tag == "box":
        left, top, right, bottom = numbers("xtl ytl xbr ybr")
        corners = _rotated((left, top, right, bottom), degrees, ((left + right) / 2, (top + bottom) / 2))
    elif shape.tag == "polygon":
        corners = bounds([*map(float, point.split(","))] for point in shape.attrib["points"].split(";"))
    elif shape.tag == "mask":
        corners = _sized(*numbers("left top width height"))
    elif shape.tag == "ellipse":
        x, y, long, short = numbers("cx cy rx ry")
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        across, down = math.hypot(long * cos, short * sin), math.hypot(long * sin, short * cos)
        corners = x - across, y - down, x + across, y + down
    else:
        drawing.dropped.append({"points": "point"}.get(shape.tag, shape.tag))
        return
    drawing.boxes.append(_box(name, number, label, corners))
