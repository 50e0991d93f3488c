"""The ids that annotation files give to classes. Files may number them differently, so each image names its own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from pixmill.base.arrays import Index, Ints, Mask
from pixmill.targets.protocol import ArrayFiles


@dataclass(frozen=True)
class Categories:
    """The category ids of some images' annotation files."""

    ids: Ints
    """(M, K): for each numbering, the id of each class, or -1. Classes past the end have none."""
    numberings: Ints
    """For each image, its row of `ids`."""

    @staticmethod
    def of(ids: Ints, images: int) -> Categories:
        return Categories(ids[None], np.zeros(images, np.int64))

    @staticmethod
    def open(files: ArrayFiles, rows: int) -> Categories:
        shape = tuple(files.array("category_shape", "<i8", (2,)).tolist())
        return Categories(files.array("category_ids", "<i8", shape), files.array("numberings", "<i8", (rows,)))

    def arrays(self) -> dict[str, NDArray[np.generic]]:
        shape = np.array(self.ids.shape, np.int64)
        return {"category_ids": self.ids, "category_shape": shape, "numberings": self.numberings}

    @staticmethod
    def concatenate(parts: Sequence[Categories]) -> Categories:
        width, places, numberings = max(part.ids.shape[1] for part in parts), dict[tuple[int, ...], int](), []
        for part in parts:
            own = [places.setdefault(tuple(ids), len(places)) for ids in part._padded(width).tolist()]
            numberings.append(np.array(own, np.int64)[part.numberings])
        return Categories(np.array([*places], np.int64), np.concatenate(numberings))

    def take(self, index: Index) -> Categories:
        return replace(self, numberings=self.numberings[index])

    def renumbered(self, ids: Ints) -> Categories:
        """Move each class's ids to its new number. Classes that become one keep the highest."""
        table = np.full((len(self.ids), int(ids.max(initial=-1)) + 1), -1, np.int64)
        for old, new in enumerate(ids[: self.ids.shape[1]].tolist()):
            if new >= 0:
                table[:, new] = np.maximum(table[:, new], self.ids[:, old])
        return replace(self, ids=table)

    def differs(self, other: Categories) -> Mask:
        """Return for which images the two give a class different ids."""
        width = max(self.ids.shape[1], other.ids.shape[1])
        ours, theirs = self._padded(width)[:, None], other._padded(width)[None]
        clashes = ((ours != theirs) & (ours >= 0) & (theirs >= 0)).any(axis=2)
        return np.asarray(clashes[self.numberings, other.numberings])

    def by_class(self, numbering: int) -> dict[int, int]:
        """Return each class's id. A class that this numbering lacks takes that of another, if the id is free."""
        found = dict[int, int]()
        for ids in self.ids[numbering], *self.ids:
            taken = {-1, *found.values()}
            found = {label: each for label, each in enumerate(ids.tolist()) if each not in taken} | found
        return found

    def _padded(self, width: int) -> Ints:
        return np.pad(self.ids, ((0, 0), (0, width - self.ids.shape[1])), constant_values=-1)
