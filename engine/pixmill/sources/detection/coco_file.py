"""Parses a COCO annotation file into columns."""

import json
import re
from array import array
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pixmill.base.arrays import Ints
from pixmill.base.columns import TextBuilder, TextColumn, encode
from pixmill.base.display import natural_key
from pixmill.base.errors import SourceError
from pixmill.sources.detection.box_file import BoxFile, CocoDetails, load_json
from pixmill.sources.labels import class_name
from pixmill.sources.naming import distinct_names
from pixmill.sources.paths import find

_KEYS = ("images", "annotations", "categories")
_NAN = float("nan")


class _ImageRow(int):
    """Replaces an object that looked like an image in the parsed JSON. A video looks the same."""


class _BoxRow(int):
    """Replaces an object that looked like an annotation in the parsed JSON."""


@dataclass
class _Columns:
    """Takes images and annotations out of the JSON as they are parsed, so that none stays a dictionary."""

    texts: list[TextBuilder] = field(default_factory=lambda: [TextBuilder() for _ in range(5)])
    sizes: "array[float]" = field(default_factory=lambda: array("d"))
    boxes: "array[float]" = field(default_factory=lambda: array("d"))
    is_crowd: bytearray = field(default_factory=bytearray)
    areas: "array[float]" = field(default_factory=lambda: array("d"))
    own_ids: TextBuilder = field(default_factory=TextBuilder)
    outlines: TextBuilder = field(default_factory=TextBuilder)
    shape_key: str = ""

    def take(self, item: dict[str, Any]) -> object:
        files, image_ids, places, owners, categories = self.texts
        if "image_id" in item and ("category_id" in item or "bbox" in item):
            self.is_crowd.append(item.get("iscrowd") in (1, "1"))
            if self.shape_key:
                self.areas.append(_number(item.get("area")))
                outline = item.get(self.shape_key)
                self.outlines.add(json.dumps(outline, separators=(",", ":")).encode() if outline else b"")
            box = item.get("bbox")
            self.boxes.extend(map(_number, box) if isinstance(box, list) and len(box) == 4 else [_NAN] * 4)
            places.add(
                b"annotation " + (b"id " + _id(item["id"]) if "id" in item else b"number %d" % len(self.is_crowd))
            )
            owners.add(_id(item["image_id"]))
            categories.add(_id(item.get("category_id")))
            return _BoxRow(len(self.is_crowd) - 1)
        if "id" in item and isinstance(name := item.get("file_name", item.get("coco_url")), str):
            files.add(encode(_text(name).replace("\\", "/")))
            image_ids.add(_id(item["id"]))
            if self.shape_key:
                self.own_ids.add(json.dumps(item["id"]).encode())
            self.sizes.extend((_number(item.get("width")), _number(item.get("height"))))
            return _ImageRow(len(self.sizes) // 2 - 1)
        return item


def _text(text: str) -> str:
    """Replace lone surrogates, which JSON allows and UTF-8 does not."""
    return text if text.isascii() else re.sub("[\ud800-\udc7f\udd00-\udfff]", "\ufffd", text)


def _id(value: object) -> bytes:
    """Normalise an id, so that 7, 7.0 and "7" are equal."""
    return encode(_text(str(int(value) if isinstance(value, float) and value.is_integer() else value)))


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return _NAN


def parse(text: str, path: str, shown: str, shape_key: str = "") -> BoxFile:
    """Parse a COCO file. `shape_key`, such as "segmentation", is read from each annotation besides its box."""
    columns = _Columns(shape_key=shape_key)
    top = load_json(text, shown, object_hook=columns.take)
    if not isinstance(top, dict) or not all(isinstance(top.get(key), list) for key in _KEYS):
        raise SourceError(f"{shown}: a COCO file has the lists {', '.join(_KEYS)}; add what it lacks")
    images, listed = _rows(top["images"], _ImageRow, shown), _rows(top["annotations"], _BoxRow, shown)
    rows = listed if shape_key else listed[~np.frombuffer(columns.is_crowd, bool)[listed]]
    files, image_ids = (builder.finish()[images] for builder in columns.texts[:2])
    places, owners, categories = (builder.finish()[rows] for builder in columns.texts[2:])
    if (find(image_ids, image_ids) != np.arange(len(image_ids))).any():
        raise SourceError(f"{shown}: gives one id to several images, so their boxes cannot be told apart; fix the ids")
    names = _categories(top["categories"], shown)
    if _has_root(top["categories"]) and find(TextColumn.of(["0"]), categories)[0] < 0:
        del names["0"]
    corners = np.array(columns.boxes).reshape(-1, 4)[rows]
    with np.errstate(all="ignore"):
        corners[:, 2:] += corners[:, :2]
    document = BoxFile(
        "COCO",
        path,
        shown,
        files,
        sizes=np.array(columns.sizes).reshape(-1, 2)[images],
        splits=np.full(len(files), -1, np.int8),
        classes=distinct_names(names.values()),
        owners=find(owners, image_ids),
        labels=find(categories, TextColumn.of(names)),
        corners=corners,
        places=places,
        dropped=Counter({"crowd region": len(listed) - len(rows)}),
    )
    if shape_key:
        by_id = {_id(item["id"]).decode(errors="replace"): item for item in top["categories"]}
        is_crowd, areas = np.array(columns.is_crowd, bool)[rows], np.array(columns.areas)[rows]
        document.coco = CocoDetails(columns.own_ids.finish()[images], [by_id[key] for key in names], is_crowd, areas)
        document.outlines = columns.outlines.finish()[rows]
    return document


def _rows(items: list[Any], kind: type[int], shown: str) -> Ints:
    if any(item and not isinstance(item, int) for item in items):
        raise SourceError(f"{shown}: each image needs `id` and `file_name`, and each annotation `image_id` and `bbox`")
    return np.fromiter((item for item in items if isinstance(item, kind)), np.int64)


def _has_root(categories: list[Any]) -> bool:
    """Return whether category 0 is Roboflow's project name, the supercategory of all others."""
    roots = [item for item in categories if _id(item["id"]) == b"0" and item.get("supercategory") == "none"]
    others = [item for item in categories if item not in roots]
    return bool(roots and others) and all(item.get("supercategory") == roots[0].get("name") for item in others)


def _name(category: dict[str, Any]) -> str:
    name = category.get("name")
    return _text(str(category["id"] if name in (None, "") else name))


def _categories(items: list[Any], shown: str) -> dict[str, str]:
    """Return the category names by id, in the order of the ids."""
    if not all(isinstance(item, dict) and "id" in item for item in items):
        raise SourceError(f"{shown}: each of `categories` needs an `id` and a `name`")
    names = {_id(item["id"]).decode(errors="replace"): _name(item) for item in items}
    if len(names) < len(items):
        raise SourceError(f"{shown}: gives one id to several categories; fix the ids")
    return {key: class_name(names[key].strip()) for key in sorted(names, key=lambda key: natural_key(key[:99]))}
