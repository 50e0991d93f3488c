"""Boxes as label files give them, and their mapping onto stored rows. That needs each image's size, but no pixels."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pixmill.base.arrays import Index, Ints, Mask
from pixmill.base.columns import TextColumn
from pixmill.base.display import counted, examples
from pixmill.base.ragged import Ragged
from pixmill.imaging.boxes import (
    may_need_turning,
    orientation_of,
    orientation_to_follow,
    placements,
    turn_corners,
)
from pixmill.imaging.geometry import stored_sizes
from pixmill.settings.recipe import Recipe, Size
from pixmill.targets.boxes import KIND, LEAST_SHARE, StoredBoxes, to_centred
from pixmill.targets.protocol import Fitted, Originals

BOX = np.dtype([("label", "<i4"), ("corners", "<f8", (4,))])
"""The corners are left, top, right and bottom, as fractions of the image."""


@dataclass(frozen=True)
class StatedBoxes:
    """Each image's boxes as its label file gives them, before they are mapped onto the stored image."""

    boxes: Ragged[np.void]
    declared: Ints
    """The (N, 2) width and height that the label file states, or zeros."""
    faults: TextColumn
    """For each image, a JSON line of file, place and cause for each row that was dropped."""

    kind = KIND

    @staticmethod
    def concatenate(parts: Sequence[StatedBoxes]) -> StatedBoxes:
        return StatedBoxes(
            Ragged.concatenate([part.boxes for part in parts]),
            np.concatenate([part.declared for part in parts]),
            TextColumn.concatenate([part.faults for part in parts]),
        )

    def take(self, index: Index) -> StatedBoxes:
        return StatedBoxes(self.boxes.take(index), self.declared[index], self.faults[index])

    def renumbered(self, ids: Ints) -> StatedBoxes:
        values = self.boxes.values.copy()
        values["label"] = ids[values["label"]]
        return replace(self, boxes=Ragged(values, self.boxes.offsets).where(values["label"] >= 0))

    def blank(self, rows: int) -> StatedBoxes:
        boxes = Ragged.of_counts(np.zeros(0, BOX), np.zeros(rows, np.int64))
        return StatedBoxes(boxes, np.zeros((rows, 2), self.declared.dtype), TextColumn.of([""] * rows))

    def shown_classes(self, labels: Ints) -> Ragged[np.int64]:
        return Ragged(self.boxes.values["label"].astype(np.int64), self.boxes.offsets)

    def fault_rows(self, keys: TextColumn) -> Iterator[tuple[str, ...]]:
        return fault_rows(self.faults, keys)

    def settled(self, recipe: Recipe, images: object) -> Recipe:
        return recipe

    def fitted(self, originals: Originals) -> Fitted:
        recipe, boxes = originals.recipe, self.boxes.take(slice(None))
        orientations, cautions = find_orientations(self.declared, boxes.counts > 0, originals)
        for image in np.flatnonzero(orientations != 1).tolist():
            own = boxes.item(image)
            own["corners"] = turn_corners(own["corners"], orientations[image])
        by_size = [_fit(boxes, originals.sizes, size, recipe.fit) for size in recipe.sizes]
        if recipe.pack:
            stored = stored_sizes(originals.sizes, recipe.sizes[0], recipe).astype(np.float32)
            by_size = [replace(by_size[0], placements=np.pad(stored, ((0, 0), (2, 0))))]
        if recipe.fit == "crop" and (lost := len(boxes.values) - len(by_size[0].boxes.values)):
            cautions.append(f"--fit crop cut off {counted(lost, 'box', 'boxes')}; --fit letterbox keeps all")
        return Fitted([*by_size], cautions)


def fault_rows(faults: TextColumn, keys: TextColumn) -> Iterator[tuple[str, ...]]:
    faulty = np.flatnonzero(np.diff(faults.offsets))
    for image in faulty[keys[faulty].argsort()].tolist():
        yield from ((keys[image], *json.loads(line)) for line in faults[image].splitlines())


def find_orientations(declared: Ints, wanted: Mask, originals: Originals) -> tuple[Ints, list[str]]:
    """Return the orientation that each image's annotations must follow, and a caution about sizes that disagree.

    It reads the header of each `wanted` image that may have been annotated in another orientation.
    """
    is_crosswise, orientations = may_need_turning(declared, originals.sizes, True), np.ones(len(declared), np.int64)
    suspects = np.flatnonzero(may_need_turning(declared, originals.sizes, originals.recipe.exif) & wanted)
    for image, content in zip(suspects.tolist(), originals.read(suspects), strict=True):
        orientations[image] = orientation_to_follow(tuple(declared[image]), content, originals.recipe)
        is_crosswise[image] &= orientation_of(content) < 5
    declared, sizes = np.sort(declared), np.sort(originals.sizes)
    is_other = is_crosswise | (declared != sizes).any(axis=1)
    if not len(odd := np.flatnonzero(declared.all(axis=1) & sizes.all(axis=1) & is_other)):
        return orientations, []
    return orientations, [
        f"{counted(len(odd), 'image')} of another size than the label file states, so the boxes were scaled "
        f"to match; check them in preview.png: {examples(originals.keys[odd[:3]], len(odd))}"
    ]


def _fit(boxes: Ragged[np.void], sizes: Ints, target: Size, fit: str) -> StoredBoxes:
    places = placements(sizes, target, fit)
    shares = (places / (target * 2))[boxes.owners]
    corners = boxes.values["corners"] * shares[:, [2, 3, 2, 3]] + shares[:, [0, 1, 0, 1]]
    whole, seen = to_centred(corners), to_centred(corners.clip(0, 1))
    values = np.column_stack([boxes.values["label"], seen]).astype(np.float32)
    kept = seen[:, 2:].prod(axis=1) > LEAST_SHARE * whole[:, 2:].prod(axis=1)
    return StoredBoxes(Ragged(values, boxes.offsets).where(kept), places.astype(np.float32))
