"""Joins the fields of several datasets for `mix`, and merges each field's lists of classes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pixmill.base.arrays import Bytes, Ints
from pixmill.base.errors import DatasetError, UsageError
from pixmill.base.faults import Rejected
from pixmill.base.ragged import Ragged
from pixmill.settings.recipe import Size
from pixmill.store.rows.fields import FieldRows
from pixmill.targets.fields import Field
from pixmill.targets.rasters import Conversion, Raster
from pixmill.train.samples.protocol import Samples

Conversions = dict[str, list[tuple[str, Conversion]]]
"""For each field that has pixels: what each dataset calls it, and how that dataset's rows become the mix's."""


def join_fields(parts: Sequence[Samples], size: Size | None) -> tuple[dict[str, Field], Conversions]:
    """Join the first fields whatever their names, and the further ones that all datasets have."""
    first, *further = parts[0].fields
    names = {first: [next(iter(part.fields)) for part in parts]}
    names |= {name: [name] * len(parts) for name in further if all(name in part.fields for part in parts)}
    fields, conversions = {}, {}
    for name, own_names in names.items():
        own = [part.fields[each] for part, each in zip(parts, own_names, strict=True)]
        for part, field in zip(parts, own, strict=True):
            if field.kind is not own[0].kind:
                raise UsageError(
                    f"{name!r} holds {own[0].kind.plural} in {parts[0]!r}, and not in {part!r}; rename one"
                )
            if field.labels.max(initial=-1) >= len(field.classes):
                raise UsageError(
                    f"{part!r} has labels without a name, and mix joins classes by name; give it its classes"
                )
        own[0].targets.check_mix([field.recipe for field in own])
        joint = fields[name] = Field.concatenate(own)
        if joint.raster:
            rasters = [(field.raster, field.ids_under(joint.classes)) for field in own]
            raster, converters = joint.raster.joined(rasters, len(joint.classes), size)
            fields[name], conversions[name] = replace(joint, raster=raster), [*zip(own_names, converters, strict=True)]
    return fields, conversions


class LayerPart(NamedTuple):
    """Some rows of one dataset's field."""

    rows: FieldRows
    numbers: Ints
    convert: Conversion

    def converted(self, number: int) -> Bytes:
        try:
            return self.convert(self.rows.data.item(number))
        except (ValueError, Rejected):
            raise self.rows.damaged(number) from None


@dataclass(frozen=True)
class _JointRows(FieldRows):
    parts: Sequence[LayerPart] = ()

    def damaged(self, row: int) -> DatasetError:
        rows, number = [(part.rows, number) for part in self.parts for number in part.numbers.tolist()][row]
        return rows.damaged(number)


def join_layers(parts: Sequence[LayerPart], raster: Raster) -> FieldRows:
    """Return the rows of the parts, one part after another, as rows of `raster`."""
    rows = [part.converted(number) for part in parts for number in part.numbers.tolist()]
    data = Ragged.of_counts(np.concatenate(rows), np.array([*map(len, rows)]))
    return _JointRows(raster, parts[0].rows.path, data, None, parts)
