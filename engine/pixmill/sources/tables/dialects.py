"""JSON, XML and text files that hold a table in a form of their own."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any
from urllib.parse import unquote
from xml.etree import ElementTree

from pixmill.base.columns import TextColumn
from pixmill.base.errors import SourceError
from pixmill.base.text import iter_lines
from pixmill.sources.labels import whole_number
from pixmill.sources.paths import has_extension
from pixmill.sources.split_words import WORDS, split_and_rest
from pixmill.sources.tables.delimited import Evidence
from pixmill.sources.tables.grid import Grid, Row
from pixmill.sources.tables.records import cell_text, flatten

_UPLOAD = re.compile(r"/data/(?:local-files/\?d=(.*)|upload/(?:[0-9]+/)?((?:[0-9a-f]{8}-)?(.*)))")

_Records = Iterable[dict[str, Any]]


def dialect_grid(text: str, where: str) -> Grid | None:
    """Parse JSON in one of the known formats, or return None. A row's line is its record's number."""
    if re.match(r"\s*\[", text) and '"annotations"' not in text[: 1 << 16]:
        return None
    try:
        stored = json.loads(text)
        for name, read in _DIALECTS.items():
            if (records := read(stored)) is not None:
                flat = [*map(flatten, records)]
                header = tuple(dict.fromkeys(field for record in flat for field in record))
                rows = enumerate(([cell_text(record.get(field)) for field in header] for record in flat), 1)
                return replace(Grid.of(rows, where, name), header=header, classes=_classes(stored), unit="record")
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        pass
    return None


def _classes(stored: Any) -> tuple[str, ...]:
    names = stored.get("classes") if isinstance(stored, dict) else None
    return tuple(names) if isinstance(names, list) and all(isinstance(name, str) for name in names) else ()


def _fiftyone(stored: Any) -> _Records | None:
    if not isinstance(stored, dict) or not isinstance(stored.get("labels"), dict):
        return None
    classes = dict(enumerate(_classes(stored)))

    def name(target: Any) -> Any:
        if isinstance(target, list):
            return [*map(name, target)]
        target = target["label"] if isinstance(target, dict) else target
        if not classes or target in classes.values():
            return target
        if (number := whole_number(str(target))) is not None:
            return classes[number]
        return target if isinstance(target, str) else None

    return ({"image": image, "label": name(target)} for image, target in stored["labels"].items())


def _fiftyone_samples(stored: Any) -> _Records | None:
    if not isinstance(stored, dict) or "filepath" not in (stored.get("samples") or [{}])[0]:
        return None

    def record(sample: dict[str, Any]) -> dict[str, Any]:
        fields = {name: field for name, field in sample.items() if isinstance(field, dict)}
        labels = {name: field.get("label") for name, field in fields.items() if field.get("_cls") == "Classification"}
        labels = {"label" if name == "ground_truth" else name: label for name, label in labels.items()}
        return {"image": sample["filepath"], **labels, "split": [tag for tag in sample["tags"] if tag in WORDS]}

    return map(record, stored["samples"])


def _label_studio(stored: Any) -> _Records | None:
    if not isinstance(stored, list) or not all("data" in task and "annotations" in task for task in stored):
        return None

    def record(task: dict[str, Any]) -> dict[str, Any]:
        results = (result for each in task["annotations"] if not each.get("was_cancelled") for result in each["result"])
        chosen: dict[str, dict[str, None]] = {}
        for result in results:
            if "choices" in result.get("value", ()):
                field = chosen.setdefault(result.get("from_name", "choice"), {})
                field.update(dict.fromkeys(result["value"]["choices"]))
        images = (value for value in task["data"].values() if isinstance(value, str) and has_extension(value))
        return {"image": next(images, ""), **{name: list(choices) for name, choices in chosen.items()}}

    records = [*map(record, stored)]
    fields = {name for each in records for name in each} - {"image"}
    return [{"image": each["image"], "label": each.get(*fields)} for each in records] if len(fields) == 1 else records


def _captions(stored: Any) -> _Records | None:
    """Read COCO's captions."""
    is_coco = isinstance(stored, dict) and "images" in stored
    if not is_coco or "caption" not in (stored.get("annotations") or [{}])[0]:
        return None
    captions: dict[str, list[str]] = {}
    for each in stored["annotations"]:
        captions.setdefault(str(each["image_id"]), []).append(each["caption"].strip())
    return ({"image": each["file_name"], "caption": captions.get(str(each["id"]))} for each in stored["images"])


def _categories(stored: Any) -> _Records | None:
    """Read COCO's format without boxes, as iNaturalist has it. A test set has only the images."""
    if not isinstance(stored, dict) or not isinstance((stored.get("images") or [None])[0], dict):
        return None
    if "categories" not in stored:
        return [*stored["images"]]
    if not stored.get("annotations"):
        return [{"image": each["file_name"]} for each in stored["images"]]
    if any("bbox" in each for each in stored["annotations"]):
        return None
    names = {each["id"]: each.get("name", each["id"]) for each in stored["categories"]}
    labels: dict[Any, dict[Any, None]] = {}
    for each in stored["annotations"]:
        labels.setdefault(each["image_id"], {})[names[each["category_id"]]] = None
    return ({"image": each["file_name"], "label": list(labels.get(each["id"], ()))} for each in stored["images"])


def _lists(stored: Any) -> _Records | None:
    """Read a map from each split, or each class, to its images."""
    if not isinstance(stored, dict) or not all(isinstance(items, list) for items in stored.values()):
        return None
    are_splits = all(split_and_rest(name)[0] >= 0 for name in stored)
    items = [(name, item) for name, items in stored.items() for item in items]
    if not items or any(map(has_extension, stored)):
        return None
    if not are_splits:
        are_paths = all(isinstance(item, str) and ("/" in item or has_extension(item)) for _, item in items)
        return ({"image": item, "label": name} for name, item in items) if are_paths else None

    def record(item: Any) -> dict[str, Any]:
        if isinstance(item, list):
            return {"image": item[0], "label": item[-1] if len(item) > 1 else None}
        return item if isinstance(item, dict) else {"image": item}

    return ({**record(item), "split": ("train", "val", "test")[split_and_rest(name)[0]]} for name, item in items)


_DIALECTS = {
    "FiftyOne's labels": _fiftyone,
    "FiftyOne's samples": _fiftyone_samples,
    "Label Studio's tasks": _label_studio,
    "COCO captions": _captions,
    "JSON with a list of images": _categories,
    "JSON with named lists": _lists,
}


def cvat_grid(text: str, where: str) -> Grid:
    """Read the tags of a file in the format "CVAT for images"."""
    try:
        images = [] if "<!ENTITY" in text else ElementTree.fromstring(text.lstrip()).findall("image")
    except ElementTree.ParseError as error:
        raise SourceError(f"{where}: is not valid XML ({error}); fix it") from None
    rows = [[image.get("name", ""), cell_text([tag.get("label") for tag in image.iter("tag")])] for image in images]
    if not any(label for _, label in rows):
        raise SourceError(f"{where}: is XML without CVAT's tags; save the labels as CSV")
    return replace(Grid.of(enumerate(rows, 1), where, "CVAT's tags"), header=("image", "label"), unit="record")


def block_rows(text: str) -> Iterator[Row]:
    """Yield a row for each name, and one for each line of numbers that begins with the name above it."""
    name, is_empty = "", False
    for number, line in enumerate(map(str.strip, iter_lines(text)), 1):
        if line and not re.fullmatch(r"[-+0-9.eE\s,]+", line):
            name, is_empty = line, False
            yield number, [name]
        elif line.isdigit():
            is_empty = not line.strip("0")  # A line of zeros may follow a count of 0.
        elif line and not is_empty:
            yield number, [name, *line.replace(",", " ").split()]


def without_addresses(grid: Grid, evidence: Evidence) -> Grid:
    """Replace Label Studio's URLs by file names, allowing for the random prefix that it gives an upload."""
    if b"/data/" not in grid.cells.blob[: 1 << 16].tobytes():
        return grid

    def local(cell: str) -> str:
        if not (match := _UPLOAD.fullmatch(cell)):
            return cell
        names = [unquote(name) for name in match.groups() if name]
        return next((name for name in names if evidence([name]) > 1), names[-1] if names else cell)

    return replace(grid, cells=TextColumn.of(map(local, grid.cells)))
