"""Bounding boxes as a dataset stores them: one flat array with offsets, and where each original lies in its row."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pixmill.base.arrays import Floats, Hashes, Index, Ints, Mask
from pixmill.base.columns import spread
from pixmill.base.errors import UsageError
from pixmill.base.ragged import Ragged
from pixmill.settings.recipe import Size
from pixmill.targets.protocol import ArrayFiles, Kind, Overlay, Tally, Targets
from pixmill.targets.serving import Serving, Typed

if TYPE_CHECKING:
    from pixmill.targets.fields import Field

REJECTED_BOXES = "rejected_boxes.csv"

_TINY = 4
"""In stored pixels: the shorter side below which a detector can hardly learn a box."""
_GRID = 16
LEAST_SHARE = 0.1
"""The fraction of a box that a crop must leave for the box to be kept."""


@dataclass(frozen=True)
class StoredBoxes(Targets):
    boxes: Ragged[np.float32]
    """(n, 5) for each row: class, cx, cy, w, h, relative to the stored image."""
    placements: Floats
    """Float32 (N, 4): the x, y, width and height of the whole original, in stored pixels. A crop's reaches outside."""

    @staticmethod
    def open(files: ArrayFiles, rows: int, classes: int) -> StoredBoxes:
        offsets = files.offsets("box_offsets", rows)
        values = files.array("boxes", "<f4", (int(offsets[-1]), 5))
        return StoredBoxes(Ragged(values, offsets), files.array("placements", "<f4", (rows, 4)))

    def arrays(self) -> dict[str, NDArray[np.generic]]:
        return {"boxes": self.boxes.values, "box_offsets": self.boxes.offsets, "placements": self.placements}

    @staticmethod
    def concatenate(parts: Sequence[StoredBoxes]) -> StoredBoxes:
        return StoredBoxes(Ragged.concatenate([p.boxes for p in parts]), np.concatenate([p.placements for p in parts]))

    def take(self, index: Index) -> StoredBoxes:
        return StoredBoxes(self.boxes.take(index), self.placements[index])

    def cleared(self, rows: Mask) -> StoredBoxes:
        return StoredBoxes(self.boxes.where(~rows[self.boxes.owners]), self.placements)

    def renumbered(self, ids: Ints) -> StoredBoxes:
        values = np.array(self.boxes.values)
        values[:, 0] = ids[values[:, 0].astype(np.int64)]
        return StoredBoxes(Ragged(values, self.boxes.offsets).where(values[:, 0] >= 0), self.placements)

    def differs(self, other: StoredBoxes) -> Mask:
        return self.boxes.differs(other.boxes)

    def shown_classes(self, labels: Ints) -> Ragged[np.int64]:
        return Ragged(self.boxes.values[:, 0].astype(np.int64), self.boxes.offsets)

    def problems(self, classes: int) -> Iterator[tuple[str, str]]:
        if not self._in_range(classes).all():
            yield "boxes", "has boxes of no class, or outside the image"

    def sound(self, classes: int) -> StoredBoxes:
        return StoredBoxes(self.boxes.where(self._in_range(classes)), self.placements)

    def _in_range(self, classes: int) -> Mask:
        values = self.boxes.values
        return np.asarray(np.isin(values[:, 0], np.arange(classes)) & (abs(values[:, 1:] - 0.5) <= 0.5).all(axis=1))

    def plain(self, row: int, classes: Sequence[str]) -> dict[str, Any]:
        return {"boxes": [[int(label), *box] for label, *box in self.boxes.item(row).astype(float).round(7).tolist()]}

    def overlay(self, row: int) -> Overlay:
        return box_overlay(self.boxes.item(row))

    def value(self, field: Field, row: int, pixels: Any) -> Floats:
        return np.array(self.boxes.item(row))

    def batch(self, serving: Serving) -> list[Floats]:
        """Return for each view float32 (m, 6): index in the batch, class, cx, cy, w, h, as `DetectionLoader` does."""
        own, batches = self.boxes.take(serving.rows), []
        corners = to_corners(own.values[:, 1:]) * np.tile(serving.sizes, 2)[own.owners]
        for view in serving.views:
            moved, shares = view.move_boxes(corners, own.owners)
            boxes = np.column_stack([own.owners, own.values[:, 0], to_centred(moved / (view.size * 2))])
            batches.append(boxes[shares > LEAST_SHARE].astype(np.float32))
        return batches

    def batch_overlay(self, batch: Any, sample: int) -> Overlay:
        boxes = np.asarray(batch)
        return box_overlay(boxes[boxes[:, 0] == sample, 1:])

    def sample(self, field: Field, row: int, pixels: Any, size: Size, draw: Callable[[], Hashes]) -> dict[str, Any]:
        """Return the target of torchvision's detection models. They keep the label 0 for the background."""
        boxes = self.boxes.item(row)
        corners = (to_corners(boxes[:, 1:]) * (size * 2)).astype(np.float32)
        return {"boxes": Typed("BoundingBoxes", corners), "labels": boxes[:, 0].astype(np.int64) + 1}

    def measure(self, counted: Mask, sizes: Ints) -> dict[str, Any]:
        return _measure(self, counted, sizes)


def box_overlay(boxes: Floats) -> Overlay:
    """Return the overlay for (n, 5) rows of class, cx, cy, w, h."""
    return Overlay(boxes=[*zip(boxes[:, 0].astype(int).tolist(), to_corners(boxes[:, 1:]).tolist(), strict=True)])


def _measure(stored: StoredBoxes, counted: Mask, sizes: Ints) -> dict[str, Any]:
    """Return an audit's box statistics, in stored pixels. `centres` counts boxes on a grid, top row first."""
    if not len(stored.boxes.values):
        return {}
    _, x, y, widths, heights = stored.boxes.values.T
    widths, heights = (widths, heights) * sizes[stored.boxes.owners].T.astype(np.float32)
    measures = {
        "per_image": spread(stored.boxes.counts[counted]),
        "width": spread(widths),
        "height": spread(heights),
        "aspect": spread(widths / np.maximum(heights, 1e-6)),
        "tiny": int((np.minimum(widths, heights) < _TINY).sum()),
        "tiny_below": _TINY,
        "centres": np.histogram2d(y, x, _GRID, ((0, 1), (0, 1)))[0].astype(int).tolist(),
    }
    return {"boxes": measures}


KIND = Kind(
    task="detect",
    noun="box",
    plural="boxes",
    open=StoredBoxes.open,
    size=640,
    fit="letterbox",
    label_serves=True,
    follows_geometry=True,
    loader="pixmill.DetectionLoader",
    tally=Tally("Boxes by class", "boxes of class", "(background images)", "all boxes", "box_counts"),
    source_hint="pass the folder that holds the images and their label files, which are empty for backgrounds",
    fault_report=REJECTED_BOXES,
    readme="""
## Boxes

`<split>/boxes.npy` holds float32 rows of class, cx, cy, w, h, relative to the stored image, and `box_offsets.npy` where
each image's begin. `placements.npy` gives the x, y, width and height of each original in its stored image, in pixels.
The counts of its classes are boxes, and `rejected_boxes.csv` lists those left out.

```python
boxes, box_offsets = np.load("{split}/boxes.npy"), np.load("{split}/box_offsets.npy")
first_boxes = boxes[box_offsets[0] : box_offsets[1]]
```
""",
)


def to_corners(centred: Floats) -> Floats:
    """Convert (n, 4) cx, cy, w, h to left, top, right, bottom."""
    middles, halves = centred[:, :2].astype(np.float64), centred[:, 2:] / 2
    return np.concatenate([middles - halves, middles + halves], axis=1)


def to_centred(corners: Floats) -> Floats:
    return np.concatenate([(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]], axis=1)


def picture_rects(placements: Floats, size: Size | Ints) -> Ints:
    """Return the int64 left, top, right and bottom of the unpadded area of each row."""
    corners = np.concatenate([placements[:, :2], placements[:, :2] + placements[:, 2:]], axis=1)
    return np.asarray(np.rint(corners).clip(0, np.tile(size, 2)), np.int64)


def undo_placement(boxes: ArrayLike, placement: Floats, size: Size, original: Size, relative: bool) -> Floats:
    """Map boxes from a stored row back to its original image, for `Dataset.to_original`."""
    given = np.array(boxes, np.float64)
    if not given.size:
        return given.astype(np.float32)
    rows = np.atleast_2d(given)
    if rows.ndim != 2 or (rows.shape[1] != 5 if relative else rows.shape[1] < 4):
        wanted = "class, cx, cy, w, h" if relative else "x1, y1, x2, y2 and any further columns"
        raise UsageError(f"to_original takes rows of {wanted}; got the shape {given.shape}")
    if not relative and rows.shape[1] == 5 and (rows[:, 0] % 1 == 0).all() and (abs(rows[:, 1:] - 0.5) <= 0.5).all():
        raise UsageError("to_original takes x1, y1, x2, y2 in pixels; for rows of ds.boxes, pass relative=True")
    corners = to_corners(rows[:, 1:]) * (size * 2) if relative else rows[:, :4]
    shares = ((corners - np.tile(placement[:2], 2)) / np.tile(placement[2:], 2)).clip(0, 1)
    if relative:
        rows[:, 1:] = to_centred(shares)
    else:
        rows[:, :4] = shares * (original * 2)
    return given.astype(np.float32)
