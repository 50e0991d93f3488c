"""Defines `Field`, one named target of a dataset, and `Bundle`, which holds several with the kept table columns.

The first field is the dataset's main target. The others are called further fields.
"""

from __future__ import annotations

import dataclasses
import heapq
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from pixmill.base.arrays import Hashes, Index, Ints, Mask
from pixmill.base.columns import TextColumn, encode
from pixmill.base.errors import UsageError
from pixmill.base.hashing import draw
from pixmill.base.ragged import Ragged
from pixmill.settings.recipe import Recipe
from pixmill.targets.columns import Column, joined_column
from pixmill.targets.kinds import first_kind
from pixmill.targets.protocol import ArrayFiles, Fitted, Kind, Originals, Overlay, Strata, Targets, label_overlay
from pixmill.targets.rasters import Raster
from pixmill.targets.serving import Serving

Held = TypeVar("Held")


@dataclass(frozen=True, eq=False)
class Field:
    """One named target, such as labels, boxes or masks, for a set of rows. It has its own list of classes."""

    recipe: Recipe
    targets: Any
    """The values: a `Stated` while sources are read, or a `Targets` once they are stored."""
    labels: Ints
    """Each row's class, or -1. A further field keeps them only if they are its whole target."""
    classes: tuple[str, ...]
    class_order: Any = "own"
    """As in `Listing.class_order`, while sources are joined."""
    raster: Raster | None = None
    """How the field's pixels are stored, in an opened dataset or a mix."""

    @property
    def kind(self) -> Kind:
        return first_kind(self.recipe)

    @staticmethod
    def open(files: ArrayFiles, name: str, recipe: Recipe, rows: int, classes: tuple[str, ...]) -> Field:
        """Open a further field."""
        own, kind = _Prefixed(files, name), first_kind(recipe)
        labels = own.array("labels", "<i8", (rows,)) if kind.is_the_label else np.broadcast_to(-1, rows)
        return Field(recipe, kind.open(own, rows, len(classes)), labels, classes)

    def arrays(self) -> dict[str, NDArray[np.generic]]:
        labels = {"labels": np.asarray(self.labels, "<i8")} if self.kind.is_the_label else {}
        return {**labels, **self.targets.arrays()}

    @staticmethod
    def concatenate(parts: Sequence[Field]) -> Field:
        """Join the rows of some fields. Classes with the same name merge, and the first part's ids are kept."""
        classes = tuple(dict.fromkeys(name for part in parts for name in part.classes))
        parts = [part.under(classes) for part in parts]
        targets = parts[0].targets.concatenate([part.targets for part in parts])
        return replace(parts[0], targets=targets, labels=np.concatenate([part.labels for part in parts]))

    def take(self, index: Index) -> Field:
        return replace(self, targets=self.targets.take(index), labels=self.labels[index])

    def ids_under(self, classes: Sequence[str]) -> Ints:
        """Return the id of each of its classes among `classes`, or -1."""
        numbers = {name: number for number, name in enumerate(classes)}
        return np.array([numbers.get(name, -1) for name in self.classes], np.int64)

    def under(self, classes: tuple[str, ...]) -> Field:
        """Return the field with the ids of another list of classes."""
        if self.classes == classes[: len(self.classes)]:
            return replace(self, classes=classes)
        ids = np.append(self.ids_under(classes), -1)
        return replace(self, targets=self.targets.renumbered(ids), labels=ids[self.labels], classes=classes)

    def differs(self, other: Field) -> Mask | bool:
        ours = self.under(tuple(dict.fromkeys((*other.classes, *self.classes))))
        if self.kind.is_the_label:
            return np.asarray(ours.labels != other.labels)
        return cast("Mask | bool", ours.targets.differs(other.targets))

    def shown_classes(self) -> Ragged[np.int64]:
        return cast(Ragged[np.int64], self.targets.shown_classes(self.labels))

    def problems(self) -> Iterator[tuple[str, str]]:
        if ((self.labels < -1) | (self.labels >= len(self.classes))).any():
            yield "labels", "has labels of no class"
        yield from self.targets.problems(len(self.classes))

    def sound(self) -> Field:
        labels = np.where((self.labels >= 0) & (self.labels < len(self.classes)), self.labels, -1)
        return replace(self, targets=self.targets.sound(len(self.classes)), labels=labels)

    def plain(self, row: int) -> object:
        """Return a row as a JSON value."""
        if self.kind.is_the_label:
            return self.classes[self.labels[row]] if self.labels[row] >= 0 else None
        values = self.targets.plain(row, self.classes)
        return next(iter(values.values())) if len(values) == 1 else values

    def overlay(self, row: int, pixels: NDArray[Any] | None) -> Overlay:
        own: Overlay = label_overlay(self.labels[row]) if self.kind.is_the_label else self.targets.overlay(row)
        if self.raster is None or pixels is None:
            return own
        drawn = self.raster.overlay(pixels)
        return replace(own, mask=drawn.mask, picture=drawn.picture)


def named_field(fields: Mapping[str, Field], name: str, owner: object) -> Field:
    if not isinstance(name, str) or name not in fields:
        raise UsageError(f"{owner!r} has no field {name!r}; its fields are {', '.join(map(repr, fields))}")
    return fields[name]


def tiles_of(fields: Mapping[str, Field], overlays: Mapping[str, Overlay]) -> list[Overlay]:
    """Return the preview tiles of one row: one for each drawn field, preceded by the plain image where needed.

    The captions of the fields that are not drawn go below the first tile.
    """
    if len(overlays) == 1:
        ((name, only),) = overlays.items()
        only = replace(only, classes=fields[name].classes)
        return [only] if only.picture is None else [Overlay(), only]
    words, tiles = [], []
    for name, overlay in overlays.items():
        field = fields[name]
        text = f"{name}: {overlay.text(field.classes)}" if overlay.words else name
        if field.kind.follows_geometry:
            tiles.append(replace(overlay, words=[(-1, text)], classes=field.classes))
        elif overlay.words:
            words.append((-1, text))
    if not tiles or any(tile.picture is not None for tile in tiles):
        tiles.insert(0, Overlay())
    return [replace(tiles[0], words=[*tiles[0].words, *words]), *tiles[1:]]


def prefixed(name: str, stem: str) -> str:
    """Return what a file of a further field is called."""
    return f"{name}.{stem}"


@dataclass(frozen=True)
class _Prefixed:
    files: ArrayFiles
    field: str

    def array(self, name: str, dtype: str, shape: tuple[int, ...]) -> NDArray[Any]:
        return self.files.array(prefixed(self.field, name), dtype, shape)

    def offsets(self, name: str, rows: int, check_all: bool = True) -> Ints:
        return self.files.offsets(prefixed(self.field, name), rows, check_all)


@dataclass(frozen=True)
class Bundle(Targets):
    """The targets of a first field, with the kept columns and the further fields of the same rows.

    Selecting or joining rows applies to all of them. Class ids are those of the first field.
    """

    first: Any
    columns: Mapping[str, Column] = dataclasses.field(default_factory=dict)
    fields: Mapping[str, Field] = dataclasses.field(default_factory=dict)

    @property
    def kind(self) -> Kind:
        return cast(Kind, self.first.kind)

    def _each(self, change: Callable[[Field], Field]) -> dict[str, Field]:
        return {name: change(field) for name, field in self.fields.items()}

    def arrays(self) -> dict[str, NDArray[np.generic]]:
        arrays = dict(self.first.arrays())
        for number, column in enumerate(self.columns.values()):
            arrays |= column.arrays(f"column_{number}")
        for name, field in self.fields.items():
            arrays |= {prefixed(name, stem): values for stem, values in field.arrays().items()}
        return arrays

    def concatenate(self, parts: Sequence[Bundle]) -> Bundle:
        return Bundle(
            self.first.concatenate([part.first for part in parts]),
            {name: joined_column([part.columns[name] for part in parts]) for name in self.columns},
            {name: Field.concatenate([part.fields[name] for part in parts]) for name in self.fields},
        )

    def take(self, index: Index) -> Bundle:
        columns = {name: own.take(index) for name, own in self.columns.items()}
        return Bundle(self.first.take(index), columns, self._each(lambda field: field.take(index)))

    def blank(self, rows: int) -> Bundle:
        nothing = Column(TextColumn.of([""] * rows), np.full(rows, np.nan))
        fields = self._each(lambda field: replace(field, targets=field.targets.blank(rows), labels=np.full(rows, -1)))
        return Bundle(self.first.blank(rows), dict.fromkeys(self.columns, nothing), fields)

    def renumbered(self, ids: Ints) -> Bundle:
        return replace(self, first=self.first.renumbered(ids))

    def cleared(self, rows: Mask) -> Bundle:
        """Clear the targets of placeholder rows. Their kept columns stay, since those identify the sample."""

        def clear(field: Field) -> Field:
            return replace(field, targets=field.targets.cleared(rows), labels=np.where(rows, -1, field.labels))

        return Bundle(self.first.cleared(rows), self.columns, self._each(clear))

    def sound(self, classes: int) -> Bundle:
        return Bundle(self.first.sound(classes), self.columns, self._each(Field.sound))

    def settled(self, recipe: Recipe, images: Any) -> Recipe:
        views = images.further_fields()
        further = [
            own.targets.settled(recipe.for_field(name, own.targets.kind.task), own) for name, own in views.items()
        ]
        return cast(Recipe, self.first.settled(recipe, images)).with_fields(further)

    def fitted(self, originals: Originals) -> Fitted:
        fitted: Fitted = self.first.fitted(originals)
        cautions, by_size = [*fitted.cautions], [dict[str, Field]() for _ in fitted.by_size]
        for name, field in self.fields.items():
            recipe = originals.recipe.by_field[name]
            own: Fitted = field.targets.fitted(replace(originals, recipe=recipe))
            cautions += [f"{name}: {caution}" for caution in own.cautions]
            for fields, targets in zip(by_size, own.by_size, strict=True):
                fields[name] = replace(field, recipe=recipe, targets=targets)
        pairs = zip(fitted.by_size, by_size, strict=True)
        return Fitted([Bundle(first, self.columns, fields) for first, fields in pairs], cautions)

    def differs(self, other: Bundle) -> Mask | bool:
        differs: Mask | bool = self.first.differs(other.first)
        for name, column in self.columns.items():
            differs = differs | column.cells.differs(other.columns[name].cells)
        for name, field in self.fields.items():
            differs = differs | field.differs(other.fields[name])
        return differs

    def shown_classes(self, labels: Ints) -> Ragged[np.int64]:
        return cast(Ragged[np.int64], self.first.shown_classes(labels))

    def strata(self) -> Strata | None:
        return cast("Strata | None", self.first.strata())

    def identities(self) -> Hashes | None:
        joint: Hashes | None = self.first.identities()
        for name, field in self.fields.items():
            if (own := field.targets.identities()) is not None:
                joint = draw(own, name) if joint is None else joint ^ draw(own, name)
        return joint

    def problems(self, classes: int) -> Iterator[tuple[str, str]]:
        yield from self.first.problems(classes)
        for name, field in self.fields.items():
            yield from ((prefixed(name, stem), problem) for stem, problem in field.problems())

    def fault_rows(self, keys: TextColumn) -> Iterator[tuple[str, ...]]:
        every = (self.first, *(field.targets for field in self.fields.values()))
        return iter(heapq.merge(*(each.fault_rows(keys) for each in every), key=lambda row: encode(row[0])))

    def plain(self, row: int, classes: Sequence[str]) -> dict[str, Any]:
        cells = {name: column.plain(row) for name, column in self.columns.items()}
        fields = {name: value for name, field in self.fields.items() if (value := field.plain(row)) != {}}
        groups = {"columns": cells, "fields": fields}
        return {**self.first.plain(row, classes), **{name: group for name, group in groups.items() if group}}

    def overlay(self, row: int) -> Overlay:
        return cast(Overlay, self.first.overlay(row))

    def batch(self, serving: Serving) -> Any:
        return self.first.batch(serving)


def first_of(targets: Held) -> Held:
    """Return the first field's targets alone, in the kind's own class."""
    return cast(Held, targets.first) if isinstance(targets, Bundle) else targets


def with_first(targets: Held, first: Any) -> Held:
    """Return `targets` with its first field replaced by `first`."""
    return cast(Held, replace(targets, first=first) if isinstance(targets, Bundle) else first)


def columns_of(targets: object) -> Mapping[str, Column]:
    return targets.columns if isinstance(targets, Bundle) else {}


def further_of(targets: object) -> Mapping[str, Field]:
    return targets.fields if isinstance(targets, Bundle) else {}


def with_further(targets: Held, fields: Mapping[str, Field]) -> Held:
    """Return `targets` with these further fields in place of its own."""
    columns = columns_of(targets)
    return cast(Held, Bundle(first_of(targets), columns, fields)) if fields or columns else first_of(targets)
