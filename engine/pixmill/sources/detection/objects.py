"""Collects objects that have a shape besides their box, from COCO annotations and from YOLO rows."""

import json
import math
import posixpath
from abc import ABC, abstractmethod
from array import array
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pixmill.base.arrays import Ints
from pixmill.base.columns import TextBuilder, TextColumn
from pixmill.base.errors import SourceError
from pixmill.base.ragged import Ragged
from pixmill.imaging.masks.outlines import outline_bounds
from pixmill.settings.recipe import Size
from pixmill.sources.description.schema import TargetSpec
from pixmill.sources.detection.box_file import BoxFile
from pixmill.sources.detection.collector import Collector
from pixmill.sources.detection.yolo_rows import Extra, polygon_of
from pixmill.sources.listing import ClassOrder, Listing
from pixmill.sources.paths import stem
from pixmill.sources.request import Request
from pixmill.targets.categories import Categories
from pixmill.targets.instances import StatedInstances
from pixmill.targets.objects import Objects
from pixmill.targets.stated_boxes import StatedBoxes
from pixmill.targets.stated_objects import StatedObjects


class ObjectCollector(Collector, ABC):
    """Collects objects with shapes. A subclass parses one kind of shape, and raises `ValueError` for a bad one."""

    keeps_repeats = True
    lacking: str
    """The error for a source in which no object has a shape."""

    def __init__(self, images: Listing, request: Request, target: TargetSpec) -> None:
        super().__init__(images, request)
        self._target, self._shapes, self._details = target, TextBuilder(), array("d")
        self._has_shapes, self._first_file = False, ""
        self._image_ids: dict[int, str] = {}
        self._category_ids: Ints | None = None

    @abstractmethod
    def _row_shape(self, words: Sequence[str], extra: Extra) -> bytes:
        """Return the shape in a YOLO row."""

    @abstractmethod
    def _coco_shape(self, text: str, label: int, size: Size, needs_box: bool) -> tuple[bytes, Sequence[float]]:
        """Return the shape whose JSON an annotation has, and if it `needs_box` its corners in pixels."""

    @abstractmethod
    def _stated(self, objects: Objects, boxes: StatedBoxes) -> StatedObjects: ...

    def add_row(
        self, image: int, label: int, corners: Sequence[float], file: str, line: int, words: Sequence[str], extra: Extra
    ) -> None:
        self._first_file = self._first_file or file
        try:
            shape = self._row_shape(words, extra)
        except ValueError as error:
            self.reject(image, file, line, str(error))
            return
        if self.add(image, label, corners, file, line):
            self._shapes.add(shape)
            self._details.extend((image, 1, 0, label))

    def add_document(self, document: BoxFile, numbers: Ints) -> None:
        assert document.coco
        self._image_ids = dict(zip(numbers.tolist(), document.coco.image_ids, strict=True))
        self._category_ids = np.array([_whole_id(category["id"]) for category in document.coco.categories], np.int64)
        super().add_document(document, numbers)

    def _add_annotation(self, document: BoxFile, index: int, image: int, file: str) -> None:
        assert document.coco and document.outlines is not None and self._category_ids is not None
        label, corners, place = int(document.labels[index]), document.corners[index].tolist(), document.places[index]
        needs_box, self._first_file = math.isnan(sum(corners)), file
        if not all(size := self.size_of(image)):
            return  # An image with no valid header is rejected when it is decoded.
        try:
            if label < 0:
                raise ValueError("its `category_id` is missing or unknown")
            shape, bounds = self._coco_shape(document.outlines[index], label, size, needs_box)
        except ValueError as error:
            self.reject(image, file, place, str(error))
            return
        left, top, right, bottom = corners = bounds if needs_box else corners
        if self.add_pixels(image, label, corners, file, place):
            fill = document.coco.areas[index] / ((right - left) * (bottom - top) or 1)
            self._shapes.add(shape)
            details = fill if 0 < fill < math.inf else 1, document.coco.is_crowd[index], self._category_ids[label]
            self._details.extend((image, *details))

    def finish(self, classes: Sequence[str], order: ClassOrder, ids: Ints | None = None) -> Listing:
        if self._first_file and not self._has_shapes:
            raise SourceError(f"{self._first_file}: {self.lacking}")
        listing = super().finish(classes, order, ids)
        boxes, details = listing.targets, np.array(self._details).reshape(-1, 4)
        assert isinstance(boxes, StatedBoxes)
        by_image, kept = np.argsort(details[:, 0], kind="stable"), self.unspoilt()
        values = np.column_stack([boxes.boxes.values["label"], boxes.boxes.values["corners"], details[by_image, 1:]])
        keys = zip(kept.tolist(), listing.keys, strict=True)
        category_ids = np.arange(len(classes), dtype=np.int64) if self._category_ids is None else self._category_ids
        objects = Objects(
            Ragged(values, boxes.boxes.offsets),
            self._shapes.finish()[by_image],
            TextColumn.of(self._image_ids.get(image) or _id_in_name(key) for image, key in keys),
            Categories.of(category_ids, len(listing)),
        )
        return replace(listing, targets=self._stated(objects, boxes))


def _whole_id(value: Any) -> int:
    text = str(value).removesuffix(".0")
    return int(text) if text.isdecimal() and len(text) < 16 else -1


def _id_in_name(key: str) -> str:
    """Return the image id that YOLO's tools use: the file's stem, as a number if it is one."""
    name = stem(posixpath.basename(key))
    return json.dumps(int(name) if name.isdecimal() and len(name) < 19 else name)


class OutlineCollector(ObjectCollector):
    lacking = "has no outlines; pass COCO annotations that have `segmentation` or YOLO polygons, or use --task boxes"

    def _row_shape(self, words: Sequence[str], extra: Extra) -> bytes:
        if not (polygon := polygon_of(words, extra)):
            raise ValueError("it has a box and no polygon")
        self._has_shapes = True
        return polygon.encode()

    def _coco_shape(self, text: str, label: int, size: Size, needs_box: bool) -> tuple[bytes, Sequence[float]]:
        if not text:
            raise ValueError("it has no `segmentation`")
        self._has_shapes, outline = True, json.loads(text)
        if size[0] * size[1] > self._recipe.max_pixels:
            raise ValueError("its image is stated to have more pixels than --max-pixels allows")
        if isinstance(outline, list) and not isinstance(outline[0], list):
            outline, text = [outline], f"[{text}]"
        return text.encode(), outline_bounds(outline, size)

    def _stated(self, objects: Objects, boxes: StatedBoxes) -> StatedObjects:
        return StatedInstances(objects, boxes.declared, boxes.faults)
