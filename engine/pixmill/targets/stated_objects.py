"""Objects as a source annotates them, and how they are fitted to the stored images."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from pixmill.base.arrays import Floats, Index, Ints
from pixmill.base.columns import TextColumn
from pixmill.base.display import counted
from pixmill.base.ragged import Ragged
from pixmill.imaging.boxes import placements, turn_points
from pixmill.imaging.geometry import box_areas, stored_sizes
from pixmill.settings.recipe import Recipe
from pixmill.targets.boxes import LEAST_SHARE
from pixmill.targets.categories import Categories
from pixmill.targets.objects import BOX, COLUMNS, Objects, StoredObjects
from pixmill.targets.protocol import Fitted, Kind, Originals, Targets
from pixmill.targets.stated_boxes import fault_rows, find_orientations


def to_stored(shares: Floats, frames: Floats) -> Floats:
    """Map (n, 2) shares of the annotated originals to stored pixels. `frames` has a row for each point."""
    turned = np.array(shares)
    for orientation in {*np.unique(frames[:, 8]).astype(int).tolist()} - {1}:
        turned[frames[:, 8] == orientation] = turn_points(shares[frames[:, 8] == orientation], orientation)
    # Rounding undoes the division by the original's size, so that whole pixels stay whole.
    return np.asarray((turned * frames[:, 2:4] + frames[:, :2]).round(9))


@dataclass(frozen=True)
class StatedObjects:
    """Objects as a source annotates them, with boxes as fractions of the images."""

    objects: Objects
    declared: Ints
    faults: TextColumn
    """These two are as in `StatedBoxes`."""

    kind: ClassVar[Kind]
    stored: ClassVar[type[StoredObjects]]

    def concatenate(self, parts: Sequence[StatedObjects]) -> StatedObjects:
        return replace(
            self,
            objects=Objects.concatenate([part.objects for part in parts]),
            declared=np.concatenate([part.declared for part in parts]),
            faults=TextColumn.concatenate([part.faults for part in parts]),
        )

    def take(self, index: Index) -> StatedObjects:
        return replace(self, objects=self.objects.take(index), declared=self.declared[index], faults=self.faults[index])

    def renumbered(self, ids: Ints) -> StatedObjects:
        return replace(self, objects=self.objects.renumbered(ids))

    def blank(self, rows: int) -> StatedObjects:
        table, empty = Ragged.of_counts(np.zeros((0, COLUMNS)), np.zeros(rows, np.int64)), TextColumn.of([""] * rows)
        objects = Objects(table, TextColumn.of([]), empty, Categories.of(np.zeros(0, np.int64), rows))
        return replace(self, objects=objects, declared=np.zeros((rows, 2), np.int64), faults=empty)

    def shown_classes(self, labels: Ints) -> Ragged[np.int64]:
        return Ragged(self.objects.labels, self.objects.table.offsets)

    def fault_rows(self, keys: TextColumn) -> Iterator[tuple[str, ...]]:
        return fault_rows(self.faults, keys)

    def settled(self, recipe: Recipe, images: object) -> Recipe:
        return recipe

    def fitted(self, originals: Originals) -> Fitted:
        recipe, sizes, by_size = originals.recipe, originals.sizes, list[Targets]()
        orientations, cautions = find_orientations(self.declared, sizes[:, 0] > 0, originals)
        unturned = np.where((orientations > 4)[:, None], sizes[:, ::-1], sizes)
        annotated = np.where(self.declared.all(axis=1, keepdims=True), self.declared, unturned)
        for size in recipe.sizes:
            stored = stored_sizes(sizes, size, recipe)
            places = np.pad(stored, ((0, 0), (2, 0))) if recipe.pack else placements(sizes, size, recipe.fit)
            frames = np.column_stack([places, stored, annotated, orientations]).astype(np.float64)
            by_size.append(self.stored(objects := self._fitted_objects(frames), frames))
        if lost := len(self.objects.shapes) - len(objects.shapes):
            cautions.append(f"--fit crop cut off {counted(lost, 'object')}; --fit letterbox keeps all")
        return Fitted(by_size, cautions)

    def _fitted_objects(self, frames: Floats) -> Objects:
        table = self.objects.table
        values, own = np.array(table.values), frames[table.owners]
        corners = np.sort([to_stored(values[:, 1:3], own), to_stored(values[:, 3:5], own)], axis=0)
        values[:, BOX] = np.hstack([*corners.clip(0, own[:, 4:6])])
        kept = box_areas(values[:, BOX]) > LEAST_SHARE * (corners[1] - corners[0]).prod(axis=1)
        return replace(self.objects, table=Ragged(values, table.offsets), shapes=self._fitted_shapes(own)).where(kept)

    def _fitted_shapes(self, frames: Floats) -> TextColumn:
        """Return the shapes as they are stored. `frames` has a row for each object."""
        return self.objects.shapes
