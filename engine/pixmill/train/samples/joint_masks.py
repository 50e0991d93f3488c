"""The masks of several datasets under one list of classes and one ignore id."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pixmill.base import runs
from pixmill.base.arrays import Bytes, Ints
from pixmill.base.errors import DatasetError, UsageError
from pixmill.base.ragged import Ragged
from pixmill.settings.recipe import Size
from pixmill.store.rows.masks import FixedMasks, MaskLayer, MaskRows, PackedMasks
from pixmill.train.samples.protocol import Samples

_MOST_ID = 65535


def joint_ignore_id(parts: Sequence[Samples], classes: list[str]) -> int | None:
    """Return the datasets' own ignore id where they agree and no joint class needs it, and otherwise 255 or 65535."""
    if (first := parts[0].ignore_id) is None:
        return None
    if len(classes) > _MOST_ID:
        raise UsageError(f"masks hold up to {_MOST_ID:,} classes, and these datasets have {len(classes):,} together")
    is_free = first >= len(classes) or all(part.classes == classes for part in parts)
    if is_free and all(part.ignore_id == first for part in parts):
        return first
    return 255 if len(classes) <= 255 else _MOST_ID


def id_table(ids: Ints, own_ignore_id: int | None, ignore_id: int) -> Ints:
    """Return what each id of one dataset's masks becomes, given the joint `ids` of its classes."""
    table = np.full(_MOST_ID + 1, ignore_id, "<u2")
    table[: len(ids)] = ids
    table[own_ignore_id] = ignore_id
    return table


class MaskPart(NamedTuple):
    """Some masks of one dataset."""

    rows: MaskRows
    numbers: Ints
    table: Ints


@dataclass(frozen=True)
class _JointMasks(MaskRows):
    parts: Sequence[MaskPart] = ()

    def damaged(self, row: int) -> DatasetError:
        rows, number = [(part.rows, number) for part in self.parts for number in part.numbers.tolist()][row]
        return rows.damaged(number)


def join_masks(parts: Sequence[MaskPart], size: Size | None, ignore_id: int) -> MaskRows:
    """Return the parts' masks with the joint ids, one part after another. Masks that differ in size become runs."""
    layer: MaskLayer = PackedMasks(dtype="<u2", ignore_id=ignore_id)
    if size:
        layer = FixedMasks(size[::-1], dtype="<u2", ignore_id=ignore_id)
        rows = [part.table.take(part.rows.mask(row)).ravel().view(np.uint8) for part in parts for row in part.numbers]
    else:
        rows = [row for part in parts for row in _as_runs(part)]
    data = Ragged.of_counts(np.concatenate(rows), np.array([*map(len, rows)]))
    return _JointMasks(layer, parts[0].rows.folder, data, None, parts)


def _as_runs(part: MaskPart) -> Iterator[Bytes]:
    for number in part.numbers.tolist():
        if part.rows.array is None:
            row = np.array(part.rows.data.item(number))
        else:
            mask = part.rows.mask(number)
            row = np.frombuffer(bytearray(runs.pack_runs(*runs.find_runs(mask), *mask.shape)), np.uint8)
        try:
            pairs = runs.pairs_of(row)
        except ValueError:
            raise part.rows.damaged(number) from None
        pairs[:, 1] = part.table[pairs[:, 1]]
        yield row
