"""Instance masks. Each object keeps its outline as the source gives it, and is drawn when it is read."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pixmill.base.arrays import Floats, Ints
from pixmill.base.columns import TextColumn
from pixmill.base.errors import DatasetError, UsageError
from pixmill.imaging.geometry import Box, turned
from pixmill.imaging.masks.outlines import draw_bits, to_run_lengths
from pixmill.imaging.masks.samples import resize, turn, turn_back
from pixmill.settings.recipe import Recipe, Size
from pixmill.targets.boxes import picture_rects
from pixmill.targets.objects import (
    Frame,
    StoredObjects,
    Target,
    as_array,
    has_area,
    object_kind,
    only,
)
from pixmill.targets.protocol import ArrayFiles, Overlay, open_texts
from pixmill.targets.serving import Geometry, Serving, Typed
from pixmill.targets.stated_objects import StatedObjects

_BITS = 8
"""This many masks share a plane of bytes, so that they are resized and moved together."""


class StoredInstances(StoredObjects):
    """Stored instance masks. A shape is JSON: a COCO `segmentation`, or the flat list of a YOLO polygon."""

    @staticmethod
    def _open_shapes(files: ArrayFiles, count: int) -> TextColumn:
        return open_texts(files, "outlines", "outline_offsets", count)

    def _shape_arrays(self) -> dict[str, NDArray[np.generic]]:
        return {"outlines": self.objects.shapes.blob, "outline_offsets": self.objects.shapes.offsets}

    def _planes(self, row: int, numbers: Ints) -> list[Ints]:
        """Return the masks in stored pixels, as the bits of (H, W) planes."""
        frame, planes = self._frame(row), []
        for start in range(0, len(numbers), _BITS):
            try:
                outlines = [json.loads(self.objects.shapes.raw(number)) for number in numbers[start : start + _BITS]]
                drawn = turn(draw_bits(outlines, frame.original), frame.orientation)
            except ValueError:
                raise DatasetError("outlines.npy is damaged; run pixmill verify on the dataset") from None
            (left, top, right, bottom), box = _shown_part(frame)
            planes.append(plane := np.zeros(frame.size[::-1], np.uint8))
            resize(drawn, box, plane[top:bottom, left:right])
        return planes

    def _shapes(self, row: int, numbers: Ints, recipe: Recipe | None = None) -> Target:
        return _with_areas(_unpacked(self._planes(row, numbers), len(numbers), self._frame(row).size))

    def _in_views(self, serving: Serving, sample: int, numbers: Ints) -> Iterator[Target]:
        row = int(serving.rows[sample])
        planes = self._planes(row, numbers)
        for view in serving.views:
            target, shares = self._moved_target(row, numbers, view, sample)
            masks = _unpacked([view.move_mask(plane, sample) for plane in planes], len(numbers), view.size)
            # The bounds of a box that was cut or turned are wider than those of the object in it.
            for number in np.flatnonzero((shares < 1 - 1e-6) | _is_slanted(view, sample)):
                target["boxes"][number] = _bounds(masks[number])
            yield target | _with_areas(masks)

    def movable(self, sample: Target, row: int) -> Target:
        return super().movable(sample, row) | {"masks": Typed("Mask", sample["masks"])}

    def moved(self, sample: Any, size: Size) -> Any:
        if not isinstance(sample, dict) or not {"boxes", "masks"} <= sample.keys():
            return sample
        areas = _with_areas(as_array(sample["masks"]))["area"]
        whole = sample | {"area": areas, "iscrowd": np.zeros(len(areas), np.int64)}
        return only(whole, has_area(sample["boxes"]) & (areas > 0))

    def _original_shapes(self, row: int, prediction: Mapping[str, Any]) -> dict[str, list[Any]]:
        if "masks" not in prediction:
            return {}
        masks, frame = as_array(prediction["masks"]), self._frame(row)
        if masks.shape[-2:] != frame.size[::-1]:
            raise UsageError(
                f"to_coco takes predictions in the row's pixels, so masks of the shape {frame.size[::-1]}; "
                f"got {masks.shape[-2:]}"
            )
        masks = masks.reshape(len(masks), *masks.shape[-2:])
        return {"segmentation": [to_run_lengths(_original_mask(mask, frame)) for mask in masks]}

    def _plain(self, target: Target) -> dict[str, Any]:
        masks = [to_run_lengths(mask > 0) for mask in target.pop("masks")]
        return super()._plain(target) | {"masks": masks}

    def _overlay(self, target: Target, size: Size) -> Overlay:
        instances = np.zeros(size[::-1], np.int32)
        for number in np.argsort(-target["area"]).tolist():
            instances[target["masks"][number] > 0] = number + 1
        return replace(super()._overlay(target, size), instances=instances)


def _shown_part(frame: Frame) -> tuple[list[int], Box]:
    """Return the corners of what is no padding in a row, and of the same part in the turned original."""
    (rect,), size = picture_rects(frame.placement[None], frame.size), turned(frame.original, frame.orientation)
    corners = (rect.reshape(2, 2) - frame.placement[:2]) / frame.placement[2:] * size
    return rect.tolist(), tuple(corners.round(9).clip(0, size).ravel().tolist())


def _original_mask(chances: Floats, frame: Frame) -> NDArray[Any]:
    """Resize a predicted mask to the original, and only then cut it at a half, so that its edge stays smooth."""
    rect, box = _shown_part(frame)
    left, top, right, bottom = (round(place) for place in box)
    mask = np.zeros(turned(frame.original, frame.orientation)[::-1], bool)
    part = Image.fromarray(chances[rect[1] : rect[3], rect[0] : rect[2]].astype(np.float32))
    if right > left and bottom > top:
        resized = part.resize((right - left, bottom - top), Image.Resampling.BILINEAR)
        mask[top:bottom, left:right] = np.asarray(resized) > 0.5
    return turn_back(mask.view(np.uint8), frame.orientation) > 0


def _unpacked(planes: Sequence[Ints], count: int, size: Size) -> Ints:
    masks, planes = (
        np.empty((count, size[1], size[0]), np.uint8),
        [each.astype(np.uint8, copy=False) for each in planes],
    )
    for number, mask in enumerate(masks):
        np.bitwise_and(planes[number // _BITS], 1 << number % _BITS, out=mask)
        np.not_equal(mask, 0, out=mask.view(bool))
    return masks


def _with_areas(masks: Ints) -> Target:
    return {"masks": masks, "area": np.array([np.count_nonzero(mask) for mask in masks], np.float32)}


def _bounds(mask: Ints) -> tuple[int, int, int, int]:
    columns, lines = (np.flatnonzero(mask.max(axis=axis)) for axis in (0, 1))
    return (columns[0], lines[0], columns[-1] + 1, lines[-1] + 1) if len(lines) else (0, 0, 0, 0)


def _is_slanted(view: Geometry, sample: int) -> bool:
    """Return whether a sample's edges are no longer level and upright."""
    points, _ = view.move_points(np.array([[0.0, 0.0], [1000.0, 0.0], [0.0, 1000.0]]), np.full(3, sample))
    return bool((abs(points[1:] - points[0]).min(axis=1) > 0.1).any())


KIND = object_kind(
    "instances",
    "instances",
    StoredInstances,
    source_hint="pass a COCO dataset that has `segmentation`, or a YOLO dataset of polygons",
    readme="""`outlines.npy` and `outline_offsets.npy` hold each object's outline on its original, as JSON:
a COCO `segmentation`, or a flat list of x and y as shares of the image.""",
)


class StatedInstances(StatedObjects):
    kind, stored = KIND, StoredInstances
