"""What the kinds share that give each object of an image a box and a shape, such as an outline.

They are served as the target dicts of torchvision's detection models, and keep the source's own ids for scoring.
"""

from __future__ import annotations

import json
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pixmill.base.arrays import Floats, Hashes, Index, Ints, Mask
from pixmill.base.columns import TextColumn
from pixmill.base.errors import UsageError
from pixmill.base.ragged import Ragged
from pixmill.imaging.boxes import turn_points
from pixmill.imaging.geometry import box_areas, inverse_orientation
from pixmill.settings.recipe import Recipe, Size
from pixmill.targets.boxes import REJECTED_BOXES
from pixmill.targets.categories import Categories
from pixmill.targets.protocol import ArrayFiles, Kind, Overlay, Tally, Targets, open_texts
from pixmill.targets.serving import Geometry, Serving, Typed

if TYPE_CHECKING:
    from pixmill.targets.fields import Field

LABEL, BOX, FILL, CROWD, CATEGORY = 0, slice(1, 5), 5, 6, 7
"""The columns of a table of objects. `FILL` is the object's area as a share of its box's."""
COLUMNS = 8

Target = dict[str, Any]
"""One image's objects, in the keys of torchvision's detection models."""


@dataclass(frozen=True)
class Objects:
    """The objects of some images."""

    table: Ragged[np.float64]
    shapes: TextColumn
    """Some bytes for each object, whose meaning is up to the kind."""
    image_ids: TextColumn
    """The source's id of each image, as JSON."""
    categories: Categories

    @staticmethod
    def open(files: ArrayFiles, rows: int, open_shapes: Callable[[ArrayFiles, int], TextColumn]) -> Objects:
        offsets = files.offsets("object_offsets", rows)
        count = int(offsets[-1])
        table = Ragged(files.array("objects", "<f8", (count, COLUMNS)), offsets)
        ids = open_texts(files, "image_ids", "image_id_offsets", rows), Categories.open(files, rows)
        return Objects(table, open_shapes(files, count), *ids)

    def arrays(self) -> dict[str, NDArray[np.generic]]:
        """Return all but the shapes."""
        return {
            "objects": self.table.values,
            "object_offsets": self.table.offsets,
            "image_ids": self.image_ids.blob,
            "image_id_offsets": self.image_ids.offsets,
            **self.categories.arrays(),
        }

    @staticmethod
    def concatenate(parts: Sequence[Objects]) -> Objects:
        return Objects(
            Ragged.concatenate([part.table for part in parts]),
            TextColumn.concatenate([part.shapes for part in parts]),
            TextColumn.concatenate([part.image_ids for part in parts]),
            Categories.concatenate([part.categories for part in parts]),
        )

    def take(self, index: Index) -> Objects:
        table = self.table.take(index)
        numbers = np.repeat(self.table.offsets[:-1][index] - table.offsets[:-1], table.counts)
        shapes = self.shapes[numbers + np.arange(len(numbers))]
        return Objects(table, shapes, self.image_ids[index], self.categories.take(index))

    def where(self, kept: Mask) -> Objects:
        """Return all images, with only some of their objects."""
        return self if kept.all() else replace(self, table=self.table.where(kept), shapes=self.shapes[kept])

    def renumbered(self, ids: Ints) -> Objects:
        values = np.array(self.table.values)
        values[:, LABEL] = ids[self.labels]
        table = Ragged(values, self.table.offsets)
        return replace(self, table=table, categories=self.categories.renumbered(ids)).where(values[:, LABEL] >= 0)

    def differs(self, other: Objects) -> Mask:
        differs = self.table.differs(other.table) | self.image_ids.differs(other.image_ids)
        differs |= self.categories.differs(other.categories)
        ours, theirs = self.where(~differs[self.table.owners]), other.where(~differs[other.table.owners])
        differs[ours.table.owners[ours.shapes.differs(theirs.shapes)]] = True
        return differs

    @property
    def labels(self) -> NDArray[np.int64]:
        return self.table.values[:, LABEL].astype(np.int64)


class Frame(NamedTuple):
    """How the original that a row's annotations were drawn on lies in that row."""

    placement: Floats
    """The x, y, width and height of the whole original, in stored pixels."""
    size: Size
    """That of the row."""
    original: Size
    """The width and height that the annotations count in."""
    orientation: int
    """The EXIF orientation that turns the annotated original into the decoded image."""

    def to_original(self, points: Floats) -> Floats:
        """Map (n, 2) points from stored pixels to those that the annotations count in."""
        shares = (points - self.placement[:2]) / self.placement[2:]
        return turn_points(shares, inverse_orientation(self.orientation)) * self.original


@dataclass(frozen=True)
class StoredObjects(Targets):
    """Objects as a dataset stores them, with boxes in stored pixels. A kind adds its shapes to the target dicts."""

    objects: Objects
    frames: Floats
    """Float64 (N, 9): the numbers of each row's `Frame`."""

    @classmethod
    def open(cls, files: ArrayFiles, rows: int, classes: int) -> StoredObjects:
        return cls(Objects.open(files, rows, cls._open_shapes), files.array("frames", "<f8", (rows, 9)))

    @staticmethod
    @abstractmethod
    def _open_shapes(files: ArrayFiles, count: int) -> TextColumn: ...

    @abstractmethod
    def _shape_arrays(self) -> dict[str, NDArray[np.generic]]: ...

    @abstractmethod
    def _shapes(self, row: int, numbers: Ints, recipe: Recipe | None = None) -> Target:
        """Return the kind's own keys for some objects of a row."""

    @abstractmethod
    def _in_views(self, serving: Serving, sample: int, numbers: Ints) -> Iterator[Target]:
        """Yield the target of some objects of a sample in each view."""

    @abstractmethod
    def _original_shapes(self, row: int, prediction: Mapping[str, Any]) -> dict[str, list[Any]]:
        """Return the kind's own keys of COCO's results, each with a value for every predicted object."""

    def arrays(self) -> dict[str, NDArray[np.generic]]:
        return {**self.objects.arrays(), "frames": self.frames, **self._shape_arrays()}

    def concatenate(self, parts: Sequence[StoredObjects]) -> StoredObjects:
        frames = np.concatenate([part.frames for part in parts])
        return type(self)(Objects.concatenate([part.objects for part in parts]), frames)

    def take(self, index: Index) -> StoredObjects:
        return type(self)(self.objects.take(index), self.frames[index])

    def cleared(self, rows: Mask) -> StoredObjects:
        return replace(self, objects=self.objects.where(~rows[self.objects.table.owners]))

    def renumbered(self, ids: Ints) -> StoredObjects:
        return replace(self, objects=self.objects.renumbered(ids))

    def differs(self, other: StoredObjects) -> Mask:
        has_moved = (self.frames != other.frames).any(axis=1) & (self.objects.table.counts > 0)
        return np.asarray(self.objects.differs(other.objects) | has_moved)

    def shown_classes(self, labels: Ints) -> Ragged[np.int64]:
        return Ragged(self.objects.labels, self.objects.table.offsets)

    def problems(self, classes: int) -> Iterator[tuple[str, str]]:
        if not self._in_range(classes).all():
            yield "objects", "has objects of no class, or outside the image"

    def sound(self, classes: int) -> StoredObjects:
        return replace(self, objects=self.objects.where(self._in_range(classes)))

    def _in_range(self, classes: int) -> Mask:
        table = self.objects.table
        boxes, limits = table.values[:, BOX], np.tile(self.frames[table.owners, 4:6], 2)
        is_inside = ((boxes >= 0) & (boxes <= limits)).all(axis=1)
        return np.asarray(np.isin(table.values[:, LABEL], np.arange(classes)) & is_inside)

    def _frame(self, row: int) -> Frame:
        width, height, across, down, orientation = self.frames[row, 4:].astype(int).tolist()
        return Frame(self.frames[row, :4], (width, height), (across, down), orientation)

    def _numbers(self, row: int, with_crowds: bool = True) -> Ints:
        numbers: Ints = np.arange(*self.objects.table.offsets[row : row + 2])
        return numbers if with_crowds else numbers[self.objects.table.values[numbers, CROWD] == 0]

    def _image_id(self, row: int) -> Any:
        return json.loads(self.objects.image_ids[row] or "-1")

    def _target(self, row: int, numbers: Ints, boxes: Floats | None = None) -> Target:
        """Return the keys that every kind has. The models keep the label 0 for the background."""
        table = self.objects.table.values[numbers]
        boxes = table[:, BOX] if boxes is None else boxes
        return {
            "boxes": boxes.astype(np.float32),
            "labels": table[:, LABEL].astype(np.int64) + 1,
            "image_id": self._image_id(row),
            "area": (table[:, FILL] * box_areas(boxes)).astype(np.float32),
            "iscrowd": table[:, CROWD].astype(np.int64),
        }

    def _moved_target(self, row: int, numbers: Ints, view: Geometry, sample: int) -> tuple[Target, Floats]:
        """Return those keys in one view, and the share of each box that is left."""
        boxes, shares = view.move_boxes(self.objects.table.values[numbers, BOX], np.full(len(numbers), sample))
        return self._target(row, numbers, boxes), shares

    def value(self, field: Field, row: int, pixels: Any) -> Target:
        numbers = self._numbers(row)
        own = {"category_id": self.objects.table.values[numbers, CATEGORY].astype(np.int64)}
        return self._target(row, numbers) | self._shapes(row, numbers, field.recipe) | own

    def sample(self, field: Field, row: int, pixels: Any, size: Size, draw: Callable[[], Hashes]) -> Target:
        """Return a row's target dict without crowd regions, which the models would learn as single objects."""
        numbers = self._numbers(row, with_crowds=False)
        return self._target(row, numbers) | self._shapes(row, numbers, field.recipe)

    def movable(self, sample: Target, row: int) -> Target:
        return sample | {"boxes": Typed("BoundingBoxes", sample["boxes"])}

    def batch(self, serving: Serving) -> list[list[Target]]:
        """Return for each view a list with each image's target, and in it the `size` as height and width."""
        batches: list[list[Target]] = [[] for _ in serving.views]
        for sample, row in enumerate(serving.rows.tolist()):
            targets = self._in_views(serving, sample, self._numbers(row, with_crowds=False))
            for batch, view, target in zip(batches, serving.views, targets, strict=True):
                batch.append(only(target, has_area(target["boxes"])) | {"size": np.array(view.size[::-1])})
        return batches

    def results(self, field: Field, row: int, prediction: Mapping[str, Any]) -> list[dict[str, Any]]:
        if not isinstance(prediction, Mapping) or not {"boxes", "labels"} <= prediction.keys():
            raise UsageError("to_coco takes one image's prediction: a dict with `boxes`, `labels` and `scores`")
        labels, frame = as_array(prediction["labels"]).astype(np.int64) - 1, self._frame(row)
        if ((labels < 0) | (labels >= len(field.classes))).any():
            raise UsageError(f"to_coco takes labels from 1 to {len(field.classes)}, since 0 is the background")
        points = frame.to_original(as_array(prediction["boxes"]).reshape(-1, 2)).clip(0, frame.original)
        starts, ends = np.sort(points.reshape(-1, 2, 2), axis=1).swapaxes(0, 1)
        columns = {
            "image_id": [self._image_id(row)] * len(labels),
            "category_id": [self._category_id(row, label, field.classes[label]) for label in labels.tolist()],
            "bbox": np.hstack([starts, ends - starts]).round(4).tolist(),
            "score": as_array(prediction.get("scores", np.ones(len(labels)))).tolist(),
            **self._original_shapes(row, prediction),
        }
        return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]

    def _category_id(self, row: int, label: int, name: str) -> int | str:
        """Return a class's id in the row's own annotation file, or its name if it has none there."""
        first, *others = self._category_ids[int(self.objects.categories.numberings[row])].get(label) or [-1]
        if others:
            raise UsageError(
                f"the class {name!r} joins the category ids {[first, *others]}, so to_coco has no one id for it; "
                "give them one id in the annotation file, and convert that"
            )
        return first if first >= 0 else name

    @cached_property
    def _category_ids(self) -> list[dict[int, list[int]]]:
        """Return for each numbering the ids of each class. Of several that a class joins, those in use count."""
        table, categories = self.objects.table, self.objects.categories
        numberings, found = categories.numberings[table.owners], []
        for numbering in range(len(categories.ids)):
            pairs = table.values[:, [LABEL, CATEGORY]][numberings == numbering].astype(np.int64)
            used: dict[int, list[int]] = {}
            for label, each in sorted({*zip(*pairs[pairs[:, 1] >= 0].T.tolist(), strict=True)}):
                used.setdefault(label, []).append(each)
            found.append({label: [each] for label, each in categories.by_class(numbering).items()} | used)
        return found

    def plain(self, row: int, classes: Sequence[str]) -> dict[str, Any]:
        target = self._target(row, numbers := self._numbers(row)) | self._shapes(row, numbers)
        return {"objects": self._plain({name: own for name, own in target.items() if name != "image_id"})}

    def _plain(self, target: Target) -> dict[str, Any]:
        return {name: own.tolist() for name, own in target.items()}

    def overlay(self, row: int) -> Overlay:
        numbers = self._numbers(row)
        return self._overlay(self._target(row, numbers) | self._shapes(row, numbers), self._frame(row).size)

    def batch_overlay(self, batch: Any, sample: int) -> Overlay:
        target = {name: as_array(own) for name, own in batch[sample].items()}
        return self._overlay(target, tuple(target["size"][::-1].tolist()))

    def _overlay(self, target: Target, size: Size) -> Overlay:
        return Overlay(
            boxes=[*zip((target["labels"] - 1).tolist(), (target["boxes"] / (size * 2)).tolist(), strict=True)]
        )


def object_kind(task: str, plural: str, stored: type[StoredObjects], source_hint: str, readme: str) -> Kind:
    return Kind(
        task=task,
        noun="object",
        plural=plural,
        open=stored.open,
        size=640,
        fit="letterbox",
        follows_geometry=True,
        tally=Tally("Objects by class", "objects of class", "(background images)", "all objects"),
        source_hint=source_hint,
        fault_report=REJECTED_BOXES,
        readme=f"""
## {plural.capitalize()}

`<split>/objects.npy` holds float64 rows of class, x1, y1, x2, y2 in stored pixels, the object's area as a share of its
box, iscrowd and the source's category id. `object_offsets.npy` says where each image's begin. `frames.npy` gives for
each image the x, y, width and height of its original in it, its own width and height, those of the annotated original,
and the EXIF orientation between the two. `rejected_boxes.csv` lists the objects that were left out.

{readme}
""",
    )


def as_array(values: Any) -> NDArray[Any]:
    """Return an array, also for a tensor on a GPU or of half precision."""
    if hasattr(values, "detach"):
        values = (values.float() if values.is_floating_point() else values).detach().cpu()
    return np.asarray(values)


def box_sides(boxes: Any) -> Floats:
    """Return the (n, 2) width and height of corners, or of torchvision's `BoundingBoxes` in any of their formats."""
    are_corners, values = str(getattr(boxes, "format", "XYXY")).endswith("XYXY"), as_array(boxes)
    return np.asarray(values[:, 2:4] - values[:, :2] * are_corners)


def has_area(boxes: Any) -> Mask:
    """Return a mask of the boxes with an area, since the models refuse any other."""
    return np.asarray((box_sides(boxes) > 0).all(axis=1))


def only(target: Target, kept: Mask) -> Target:
    """Return a target with some of its objects."""
    names = () if kept.all() else ("boxes", "labels", "area", "iscrowd", "masks", "keypoints")
    return {name: own[kept] if name in names else own for name, own in target.items()}
