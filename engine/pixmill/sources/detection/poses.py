"""Reads keypoints, and finds which of them swap places in a mirror."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pixmill.base.arrays import Floats, Ints
from pixmill.base.errors import SourceError
from pixmill.settings.recipe import Found, Size
from pixmill.sources.description.schema import TargetSpec
from pixmill.sources.detection.box_file import BoxFile
from pixmill.sources.detection.objects import ObjectCollector
from pixmill.sources.detection.yolo_config import NOTHING, read_config
from pixmill.sources.detection.yolo_rows import Extra
from pixmill.sources.labels import whole_number
from pixmill.sources.listing import Listing
from pixmill.sources.request import Request
from pixmill.targets.keypoints import VISIBILITY, StatedKeypoints, check_layout
from pixmill.targets.objects import Objects
from pixmill.targets.stated_boxes import StatedBoxes
from pixmill.targets.stated_objects import StatedObjects

_OPPOSITES = {"left": "right", "right": "left", "l": "r", "r": "l"}


def with_config(target: TargetSpec, text: str, shown: str) -> TargetSpec:
    """Return a target with the `kpt_shape` and `flip_idx` of a data.yaml, where it has none of its own."""
    values, found = read_config(text, shown)[1], dict[str, Any]()
    for key in "kpt_shape", "flip_idx":
        if not getattr(target, key) and (items := values.get(key, "")) not in NOTHING:
            found[key] = tuple(whole_number(str(item)) for item in items)
            if not isinstance(items, list) or None in found[key]:
                raise SourceError(f"{shown}: `{key}` must be a list of whole numbers")
    return replace(target, **found, where=shown) if found else target


def partners_by_name(names: Sequence[str]) -> list[int] | None:
    """Return each point's partner in a mirror, from names such as `left_eye` or `LKnee`. None if they do not tell."""
    indexes, partners = {name.lower(): index for index, name in enumerate(names)}, []
    for index, name in enumerate(map(str.lower, names)):
        sides = [*re.finditer("left|right", name)]
        others = [name[: at.start()] + _OPPOSITES[at[0]] + name[at.end() :] for at in sides or re.finditer("l|r", name)]
        partners.append(next((indexes[other] for other in others if other in indexes), -1 if sides else index))
    unchanged = [*range(len(names))]
    return partners if partners != unchanged == sorted(partners) else None


class PoseCollector(ObjectCollector):
    lacking = "has no keypoints; pass COCO annotations that have `keypoints`, or give `kpt_shape` for YOLO's pose rows"

    def __init__(self, images: Listing, request: Request, target: TargetSpec) -> None:
        super().__init__(images, request, target)
        shape, partners = target.kpt_shape, target.flip_idx
        if shape and not (len(shape) == 2 and shape[0] > 0 and shape[1] in (2, 3)):
            raise SourceError(f"{target.where}: `kpt_shape` is the number of points and then 2 or 3; got {[*shape]}")
        if sorted(partners) != [*range(len(partners))]:
            raise SourceError(f"{target.where}: `flip_idx` must have each index from 0 once; got {[*partners]}")
        self._count = shape[0] if shape else 0
        self._names: list[tuple[str, ...]] = []
        self._partners: list[list[int] | None] = []

    def add_document(self, document: BoxFile, numbers: Ints) -> None:
        assert document.coco
        listed = (category.get("keypoints") for category in document.coco.categories)
        self._names = [tuple(map(str, names)) if isinstance(names, list) else () for names in listed]
        self._partners, self._count = [*map(partners_by_name, self._names)], max(map(len, self._names), default=0)
        super().add_document(document, numbers)

    def _row_shape(self, words: Sequence[str], extra: Extra) -> bytes:
        if extra is not Extra.KEYPOINTS:
            raise ValueError("it has no keypoints")
        if not (numbers := [*map(float, words[5:])]):
            return b""
        self._has_shapes, shape = True, self._target.kpt_shape
        has_flags = len(numbers) % 3 == 0 and {*numbers[2::3]} <= {0, 1, 2}
        step = shape[1] if shape else 3 if has_flags else 2
        if len(numbers) != step * (count := self._count or len(numbers) // step):
            raise ValueError(f"it has {len(numbers)} numbers after its box, and {count} points need {step * count}")
        points = np.reshape(numbers, (count, step))
        return self._shape(points if step == 3 else np.column_stack([points, 2 * points.any(axis=1)]), None)

    def _coco_shape(self, text: str, label: int, size: Size, needs_box: bool) -> tuple[bytes, Sequence[float]]:
        if not text:
            return b"", [math.nan] * 4
        self._has_shapes = True
        try:
            points = np.array(json.loads(text), float).reshape(-1, 3)
        except (ArithmeticError, TypeError, ValueError):
            points = np.full((1, 3), np.nan)
        if not np.isfinite(points).all():
            raise ValueError("its `keypoints` are not numbers in threes")
        if (names := self._names[label]) and len(names) != len(points):
            raise ValueError(f"it has {len(points)} keypoints, and its category names {len(names)}")
        seen = points[points[:, VISIBILITY] > 0, :2] if needs_box else points[:0]
        bounds = [*seen.min(axis=0), *seen.max(axis=0)] if len(seen) else [math.nan] * 4
        return self._shape(points / (*size, 1), self._partners[label]), bounds

    def _shape(self, points: Floats, by_name: Sequence[int] | None) -> bytes:
        count, stated = len(points), self._target.flip_idx
        if stated and len(stated) != count:
            raise SourceError(f"{self._target.where}: `flip_idx` has {len(stated)} indexes for {count} keypoints")
        self._count = max(self._count, count)
        partners = stated or by_name or [0 if count == 1 else -1] * count
        return np.column_stack([points, partners]).astype("<f8").tobytes()

    def _stated(self, objects: Objects, boxes: StatedBoxes) -> StatedObjects:
        known = {"keypoints": self._count, "names": max(self._names, key=len, default=())}
        layout: Found = tuple((key, value) for key, value in known.items() if value)
        check_layout(layout, self._recipe.found)
        return StatedKeypoints(objects, boxes.declared, boxes.faults, layout)
