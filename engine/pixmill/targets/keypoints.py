"""Keypoints. Each point records the one whose place it takes in a mirror, so that classes may have different points."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixmill.base.arrays import Floats, Ints, Mask
from pixmill.base.columns import TextColumn
from pixmill.base.errors import SourceError, UsageError
from pixmill.settings.recipe import Found, Recipe, Size
from pixmill.targets.boxes import LEAST_SHARE
from pixmill.targets.objects import (
    FILL,
    StoredObjects,
    Target,
    as_array,
    box_sides,
    has_area,
    object_kind,
    only,
)
from pixmill.targets.protocol import ArrayFiles, Overlay
from pixmill.targets.serving import Serving, Typed
from pixmill.targets.stated_objects import StatedObjects, to_stored

VISIBILITY, PARTNER = 2, 3
"""A point is its x and y, its visibility, and the index of its partner in a mirror, or -1 if that is unknown."""
_STATED_BYTES, _STORED_BYTES = 32, 16
_MIRRORING = (2, 4, 5, 7)
"""The EXIF orientations that swap left and right."""


class StoredKeypoints(StoredObjects):
    """Stored keypoints. A shape is the bytes of float32 (K, 4) points in stored pixels."""

    @staticmethod
    def _open_shapes(files: ArrayFiles, count: int) -> TextColumn:
        offsets = files.offsets("keypoint_offsets", count)
        points = files.array("keypoints", "<f4", (int(offsets[-1]), 4))
        return TextColumn(points.reshape(-1).view(np.uint8), offsets * _STORED_BYTES)

    def check_mix(self, recipes: Sequence[Recipe]) -> None:
        for one, other in combinations(recipes, 2):
            check_layout(one.found, other.found)

    def _shape_arrays(self) -> dict[str, NDArray[np.generic]]:
        return {"keypoints": self._all_points(), "keypoint_offsets": self.objects.shapes.offsets // _STORED_BYTES}

    def _all_points(self) -> Floats:
        return self.objects.shapes.blob.view("<f4").reshape(-1, 4)

    def _points(self, numbers: Ints, count: int = 0) -> Floats:
        """Return the (n, K, 4) points of some objects, padded to at least `count` with invisible ones."""
        every, offsets = self._all_points(), self.objects.shapes.offsets
        own = [every[slice(*offsets[number : number + 2] // _STORED_BYTES)] for number in numbers.tolist()]
        points = np.zeros((len(own), max([count, *map(len, own)]), 4), np.float32)
        points[..., PARTNER] = np.arange(points.shape[1])
        for padded, each in zip(points, own, strict=True):
            padded[: len(each)] = each
        return points

    def _shapes(self, row: int, numbers: Ints, recipe: Recipe | None = None) -> Target:
        return {"keypoints": self._points(numbers, _count_in(recipe))[..., :PARTNER].copy()}

    def _in_views(self, serving: Serving, sample: int, numbers: Ints) -> Iterator[Target]:
        points = self._points(numbers, _count_in(serving.field.recipe))
        flat = points[..., :2].reshape(-1, 2).astype(np.float64)
        for view in serving.views:
            target, shares = self._moved_target(int(serving.rows[sample]), numbers, view, sample)
            places, inside = view.move_points(flat, np.full(len(flat), sample))
            target["keypoints"] = moved = _moved(points, places, inside, bool(view.mirrored[sample]))
            yield only(target, (shares > LEAST_SHARE) | moved[..., VISIBILITY].any(axis=1))

    def movable(self, sample: Target, row: int) -> Target:
        """Add three points that show whether torchvision has mirrored a sample, since it moves only x and y."""
        numbers = self._numbers(row, with_crowds=False)
        points = self._points(numbers, sample["keypoints"].shape[1])
        probe = np.array([[0.5, 0.5], [0.75, 0.5], [0.5, 0.75]]) * self._frame(row).size
        return super().movable(sample, row) | {
            "keypoints": Typed("KeyPoints", points[..., :2]),
            "visibility": points[..., VISIBILITY],
            "flip_idx": points[..., PARTNER],
            "mirror_probe": Typed("KeyPoints", probe.astype(np.float32)),
            "box_fill": self.objects.table.values[numbers, FILL],
        }

    def moved(self, sample: Any, size: Size) -> Any:
        if not isinstance(sample, dict) or "mirror_probe" not in sample:
            return sample
        target = dict(sample)
        keys = "keypoints", "visibility", "flip_idx", "mirror_probe", "box_fill"
        places, visibility, partners, probe, fills = (as_array(target.pop(key)) for key in keys)
        if not len(places) == len(visibility) == len(target["boxes"]):
            raise UsageError(
                "transforms has dropped some boxes and kept their keypoints; leave out SanitizeBoundingBoxes, "
                "since TorchDataset itself drops the objects that a crop removes"
            )
        (a, b), (c, d) = probe[1:] - probe[0]
        points = np.dstack([places, visibility, partners])
        inside = np.asarray(((places >= 0) & (places <= size)).all(axis=2))
        target["keypoints"] = _moved(points, places, inside, a * d < b * c)
        target["area"] = (fills * box_sides(target["boxes"]).prod(axis=1)).astype(np.float32)
        return only(target, has_area(target["boxes"]))

    def _original_shapes(self, row: int, prediction: Mapping[str, Any]) -> dict[str, list[Any]]:
        if "keypoints" not in prediction or not len(points := as_array(prediction["keypoints"]).astype(np.float64)):
            return {}
        if points.ndim != 3 or points.shape[2] != 3:
            raise UsageError(f"to_coco takes (n, K, 3) keypoints of x, y and visibility; got the shape {points.shape}")
        frame = self._frame(row)
        points[..., :2] = frame.to_original(points[..., :2]).round(4) * (points[..., VISIBILITY:] > 0)
        if frame.orientation in _MIRRORING:
            for partners in self._points(self._numbers(row), points.shape[1])[:1, :, PARTNER].astype(int):
                points = points[:, np.argsort(partners, kind="stable")]
        return {"keypoints": points.reshape(len(points), -1).tolist()}

    def problems(self, classes: int) -> Iterator[tuple[str, str]]:
        yield from super().problems(classes)
        if not self._are_sound().all():
            yield "keypoints", "has points that are no numbers, or whose partner in a mirror does not exist"

    def sound(self, classes: int) -> StoredObjects:
        return StoredObjects.sound(replace(self, objects=self.objects.where(self._are_sound())), classes)

    def _are_sound(self) -> Mask:
        points, counts = self._all_points(), np.diff(self.objects.shapes.offsets) // _STORED_BYTES
        owners = np.repeat(np.arange(len(counts)), counts)
        is_sound = np.isfinite(points).all(axis=1) & (points[:, PARTNER] >= -1) & (points[:, PARTNER] < counts[owners])
        return np.asarray(np.bincount(owners[~is_sound], minlength=len(counts)) == 0)

    def _overlay(self, target: Target, size: Size) -> Overlay:
        """Return an overlay in which each point has the colour of its index, so that a flip's swap shows."""
        points = target["keypoints"]
        seen = np.argwhere(points[..., VISIBILITY] > 0).tolist()
        dots = [(index, (points[number, index, :2] / size).tolist()) for number, index in seen]
        return replace(super()._overlay(target, size), lines=dots)


def _count_in(recipe: Recipe | None) -> int:
    return int(dict(recipe.found).get("keypoints", 0)) if recipe else 0


def _moved(points: Floats, places: Floats, inside: Mask, is_mirrored: bool) -> Floats:
    """Return (n, K, 4) points as (n, K, 3) at new places. One that is not `inside` becomes invisible, and zeros."""
    visibility = points[..., VISIBILITY] * inside.reshape(points.shape[:2])
    moved = np.dstack([places.reshape(*points.shape[:2], 2), visibility]).astype(np.float32)
    moved[visibility <= 0] = 0
    if not is_mirrored:
        return moved
    if (points[..., PARTNER] < 0).any():
        raise UsageError(
            "a flip must swap left and right keypoints, and the source does not say which are pairs; leave out the "
            "flips, or convert again with `flip_idx` in data.yaml or in the description's target"
        )
    return np.take_along_axis(moved, points[..., PARTNER:].astype(np.int64), axis=1)


KIND = object_kind(
    "keypoints",
    "keypoints",
    StoredKeypoints,
    source_hint="pass a COCO dataset that has `keypoints`, or a YOLO pose dataset",
    readme="""`keypoints.npy` holds float32 rows of x and y in stored pixels, visibility, and the index of the
point's partner in a mirror. `keypoint_offsets.npy` says where each object's begin.""",
)


@dataclass(frozen=True)
class StatedKeypoints(StatedObjects):
    """Keypoints from a source. A shape is the bytes of float64 (K, 4) points, with x and y as fractions."""

    layout: Found = ()
    """The most `keypoints` that an object has, and their `names` if the source gives any."""

    kind = KIND
    stored = StoredKeypoints

    def concatenate(self, parts: Sequence[Any]) -> StatedObjects:
        layout = max((part.layout for part in parts), key=len)
        for part in parts:
            check_layout(part.layout, layout)
        return StatedObjects.concatenate(replace(self, layout=layout), parts)

    def settled(self, recipe: Recipe, images: object) -> Recipe:
        return replace(recipe, found=self.layout or recipe.found)

    def _fitted_shapes(self, frames: Floats) -> TextColumn:
        offsets = self.objects.shapes.offsets // _STATED_BYTES
        points = self.objects.shapes.blob.view("<f8").reshape(-1, 4).copy()
        owners = np.repeat(np.arange(len(frames)), np.diff(offsets))
        own = frames[owners]
        points[:, :2] = to_stored(points[:, :2], own)
        # A point in a letterbox's padding lies outside the picture too.
        starts, ends = np.maximum(own[:, :2], 0), np.minimum(own[:, :2] + own[:, 2:4], own[:, 4:6])
        is_inside = ((points[:, :2] >= starts - 1e-6) & (points[:, :2] <= ends + 1e-6)).all(axis=1)
        points[~is_inside | (points[:, VISIBILITY] <= 0), :PARTNER] = 0
        swapped = np.flatnonzero(np.isin(own[:, 8], _MIRRORING) & (points[:, PARTNER] >= 0))
        points[swapped, :PARTNER] = points[offsets[owners[swapped]] + points[swapped, PARTNER].astype(int), :PARTNER]
        return TextColumn(points.astype("<f4").reshape(-1).view(np.uint8), offsets * _STORED_BYTES)


def check_layout(layout: Found, other: Found) -> None:
    """Raise `SourceError` if the same index would mean different points in two parts of a dataset."""
    ours, theirs = dict(layout), dict(other)
    for key in sorted(ours.keys() & theirs.keys()):
        if ours[key] != theirs[key]:
            raise SourceError(
                f"some annotations have the keypoints {ours[key]}, and others {theirs[key]}; give them all the same "
                "points in the same order, or convert them separately"
            )
