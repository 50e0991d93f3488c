"""The part of `Dataset` that gives a row's targets, of whichever kind they are."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pixmill.base.arrays import Floats, Ints
from pixmill.base.columns import TextColumn
from pixmill.base.display import printable
from pixmill.base.errors import UsageError
from pixmill.store.pictured import Pictured, read_only
from pixmill.store.split import fields_of
from pixmill.targets.boxes import StoredBoxes, undo_placement
from pixmill.targets.fields import Field, columns_of, first_of, named_field
from pixmill.targets.protocol import Targets

_FOR_MASKS = "convert with --task masks or --masks DIR"


class NoArrayError(UsageError, AttributeError):
    """Tools that look through an object's attributes pass over it."""


class Labelled(Pictured):
    path: Path
    labels: Ints

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def stored_targets(self) -> Targets: ...

    @property
    def classes(self) -> list[str]:
        """The names, in the order of their ids."""
        return list(self.manifest.classes)

    @property
    def fields(self) -> list[str]:
        """The names of the targets. The first gives `labels` and `classes`."""
        return list(self.manifest.recipe.by_field)

    def field(self, name: str, index: int) -> Any:
        """Return one row's value in the field of this name, such as a class id, a mask or a paired picture."""
        field, pixels = named_field(self.stored_fields, name, self), None
        if field.raster:
            near = self._near(index)
            pixels = near.fields[name].pixels(near.numbers[0])
        return field.targets.value(field, range(len(self))[index], pixels)

    def field_classes(self, name: str) -> list[str]:
        """Return the names of one field's classes, in the order of their ids."""
        return list(named_field(self.stored_fields, name, self).classes)

    @cached_property
    def stored_fields(self) -> dict[str, Field]:
        """The annotations of every field, as the files hold them."""
        return fields_of(self.manifest, self.labels, self.stored_targets())

    def _item(self, index: int) -> Any:
        return int(self.labels[index]) if self.manifest.kind.label_serves else self.field(self.fields[0], index)

    def _items(self, index: Any) -> Any:
        """Return the first field of the rows that a slice or an array chooses."""
        if self.manifest.kind.label_serves:
            return self.labels[index]
        if (raster := self.stored_fields[self.fields[0]].raster) and raster.shape:
            return np.asarray(self._field_array(self.fields[0])[index])
        items = [*map(self._item, np.arange(len(self))[index])]
        return np.array(items) if items and self.manifest.kind.matrix else items

    def own_targets(self) -> Any:
        """Return the first field's targets, in its kind's own class."""
        return first_of(self.stored_targets())

    def _first_with(self, kind: str, mend: str) -> str:
        """Return the name of the first field of a kind, for the accessor that is named after it."""
        for name, own in self.manifest.kinds.items():
            if own.name == kind:
                return name
        raise self._lacks(kind, mend)

    @abstractmethod
    def _field_array(self, name: str) -> NDArray[Any]:
        """Return the pixels of a field whose rows have one shape."""

    @cached_property
    def targets(self) -> NDArray[Any]:
        """Read-only (N, K): uint8 with a 1 for each tag, or float32 values with NaN where one is missing."""
        if not (matrix := self.manifest.kind.matrix):
            raise self._lacks(
                "tags or values", "use ds.labels for classes, or convert with --task multilabel or values"
            )
        return read_only(matrix(self.own_targets(), len(self.manifest.classes)))

    @cached_property
    def target_names(self) -> list[str]:
        """Of the columns of `targets`."""
        if not self.manifest.kind.matrix:
            raise self._lacks("tags or values", "use ds.classes, or convert with --task multilabel or values")
        return list(self.manifest.classes)

    @cached_property
    def captions(self) -> Sequence[list[str]]:
        """A list for each row, which may be empty."""
        name = self._first_with("captions", "convert with --task captions")
        return cast(Sequence[list[str]], self.stored_fields[name].targets)

    @cached_property
    def columns(self) -> Mapping[str, NDArray[Any] | TextColumn]:
        """Those of `--keep-column`: read-only int64 or float64 (N,), or a sequence of str."""
        if not (kept := columns_of(self.stored_targets())):
            raise self._lacks("kept columns", "convert with --keep-column NAME")
        return {name: own.cells if own.numbers is None else read_only(own.numbers) for name, own in kept.items()}

    def _lacks(self, what: str, mend: str) -> NoArrayError:
        return NoArrayError(f"{self!r} has {self.manifest.kind.plural}, and no {what}; {mend}")

    @property
    def masks(self) -> Ints:
        """Read-only (N, H, W) class ids: uint8, or uint16 where the classes or the ignore id need it."""
        name = self._first_with("masks", _FOR_MASKS)
        if self.is_packed:
            raise NoArrayError(f"{printable(self.path)}: is packed, so its masks form no array; use ds.mask(i)")
        return self._field_array(name)

    def mask(self, index: int) -> Ints:
        """The (H, W) class ids of `image`."""
        return cast(Ints, self.field(self._first_with("masks", _FOR_MASKS), index))

    @property
    def ignore_id(self) -> int:
        """What masks hold for padding, and for pixels of no class."""
        return self.manifest.recipe.by_field[self._first_with("masks", _FOR_MASKS)].ignored_id

    def boxes(self, index: int) -> Floats:
        """A row's boxes as a new float32 (n, 5): class, cx, cy, w, h, relative to the stored image."""
        return np.array(self.stored_boxes().boxes.item(range(len(self))[index]))

    def to_original(self, index: int, boxes: ArrayLike, *, relative: bool = False) -> Floats:
        """Map x1, y1, x2, y2 from a row's pixels to those of its upright original, and clip them to it.

        Further columns, such as a score and a class, pass through. With `relative`, rows go in and out as `boxes`
        gives them.
        """
        placement, detail = self.stored_boxes().placements[index], self.details[index]
        original = int(detail["width"]), int(detail["height"])
        return undo_placement(boxes, placement, tuple(self.sizes[index].tolist()), original, relative)

    def stored_boxes(self) -> StoredBoxes:
        """The boxes of all rows, as the files hold them."""
        name = self._first_with("boxes", "convert a YOLO, COCO or Pascal VOC dataset")
        return cast(StoredBoxes, self.stored_fields[name].targets)
