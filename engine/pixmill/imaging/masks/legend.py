"""The legend, which maps the values in mask files to class ids. One legend serves a whole dataset.

A value is a number up to 65,535, such as a grey level or a palette's index; a colour that is no grey; or the hash
of a class's name.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from xxhash import xxh3_64_intdigest

from pixmill.base.arrays import Ints
from pixmill.base.columns import chunks

IGNORED = -1
"""Stands for the ignore id among class ids."""
IGNORE_NAME = "__ignore__"
"""In a list of classes or a LabelMe file."""
TRANSPARENT = -1
"""The value of a pixel that is not opaque."""
COLOUR = 1 << 24
"""Is added to 0xRRGGBB."""
WHITE = 255


def colour_values(red: Ints, green: Ints, blue: Ints) -> Ints:
    red, green, blue = (np.asarray(channel, np.int64) for channel in (red, green, blue))
    return np.where((red == green) & (green == blue), red, COLOUR | red << 16 | green << 8 | blue)


def channels_of(values: Ints) -> Ints:
    """Unpack colour values into an (n, 3) array. Transparent ones become black."""
    column = np.maximum(values, 0)[:, None]
    return np.where(column >= COLOUR, column >> np.array([16, 8, 0]) & 255, column)


def name_value(name: str) -> int:
    return xxh3_64_intdigest(name.encode(errors="surrogatepass")) >> 1


@dataclass(frozen=True)
class Legend:
    values: tuple[int, ...]
    ids: tuple[int, ...]
    """The class of each value, or `IGNORED`."""
    by_index: bool = False
    """Whether a palette's indexes count, and not its colours."""
    bit: int = 1
    """The value of a set pixel in a file of one bit."""
    tolerance: int = 0
    """How far in RGB another value may lie from the nearest of these. Further off, it is ignored."""

    @cached_property
    def _sorted(self) -> tuple[Ints, Ints]:
        values = np.array(self.values, np.int64)
        order = np.argsort(values)
        return values[order], np.array(self.ids, np.int64)[order]

    def ids_of(self, values: Ints) -> Ints:
        known, ids = self._sorted
        places = np.searchsorted(known, values).clip(max=len(known) - 1)
        is_known = known[places] == values
        found = np.where(is_known, ids[places], IGNORED)
        if self.tolerance and not is_known.all():
            strays, inverse = np.unique(values[~is_known], return_inverse=True)
            parts = chunks(len(strays), (1 << 18) // len(known) + 1)
            found[~is_known] = np.concatenate([self._nearest(strays[part]) for part in parts])[inverse]
        return found

    def _nearest(self, values: Ints) -> Ints:
        known, ids = self._sorted
        distances = np.square(channels_of(values)[:, None] - channels_of(known)).sum(axis=2)
        return np.where(distances.min(axis=1) <= self.tolerance**2, ids[distances.argmin(axis=1)], IGNORED)

    def renumbered(self, table: Ints) -> Legend:
        """Return a legend in which class `c` becomes `table[c]`, or is ignored where that is negative."""
        ids = np.array(self.ids, np.int64)
        return replace(self, ids=tuple(np.append(table.clip(IGNORED), IGNORED)[ids].tolist()))
