"""The masks of a listing: where each entry's mask is, and what its values mean."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from xxhash import xxh3_64_intdigest

from pixmill.base.arrays import Hashes, Index, Ints
from pixmill.base.columns import TextColumn
from pixmill.base.errors import SourceError
from pixmill.base.faults import Fault, Rejected
from pixmill.base.hashing import draw, mix
from pixmill.base.ragged import Ragged
from pixmill.imaging.masks.alignment import MaskContent
from pixmill.imaging.masks.legend import Legend
from pixmill.settings.recipe import MaskLegend, Recipe
from pixmill.sources.listing import Content, Listing
from pixmill.sources.locations import Unreadable
from pixmill.sources.masks.class_lists import ClassList
from pixmill.targets.masks import KIND, StoredMasks, distinct_classes
from pixmill.targets.protocol import Fitted, Originals


@dataclass(frozen=True)
class Held:
    """A container for contents that are in memory. Each entry's name is its content."""

    def read(self, files: Listing) -> Iterator[Content]:
        return files.names.iter_raw()


def without_content(fault: Fault, rows: int = 1) -> Listing:
    return Listing.of(Unreadable(fault), TextColumn.of([""] * rows))


@dataclass(frozen=True)
class StatedMasks:
    """The masks that a source provides, as files or as outlines to draw, before they are decoded and stored."""

    files: Listing
    """A mask's file or drawing for each entry."""
    are_drawn: bool
    values: Ragged[np.int64]
    """The distinct values of each mask, which `legend` maps to ids. For files, the survey fills them in."""
    digests: Hashes
    """A hash of each mask and of its classes' names."""
    checksums: Hashes
    """The hash of each file's bytes when it was surveyed, or of each drawing."""
    lists: tuple[ClassList, ...] = ()
    legend: Legend = Legend((0,), (0,))  # noqa: RUF009
    record: MaskLegend | None = None
    """The legend as the dataset stores it, so that an append maps values to the same ids."""
    form: str = "auto"
    """One of `--mask-values`, as the description states it."""
    ignored: tuple[int, ...] = ()
    """The mask values that belong to no class."""
    resizes: bool = False
    """Whether a file may show its image at another scale."""
    kind = KIND

    @property
    def is_in_memory(self) -> bool:
        return self.are_drawn

    @staticmethod
    def of_files(files: Listing, listed: ClassList | None = None) -> StatedMasks:
        values = Ragged(np.zeros(0, np.int64), np.zeros(len(files) + 1, np.int64))
        zeros = np.zeros(len(files), np.uint64)
        return StatedMasks(files, False, values, zeros, zeros, (listed,) if listed else ())

    def blank(self, rows: int) -> StatedMasks:
        bare = StatedMasks.of_files(without_content(Fault.NO_MASK, rows))
        return replace(self, files=bare.files, values=bare.values, digests=bare.digests, checksums=bare.checksums)

    @staticmethod
    def concatenate(parts: Sequence[StatedMasks]) -> StatedMasks:
        if len({part.are_drawn for part in parts}) > 1:
            raise SourceError("some sources have mask files and others outlines; convert one kind and append the other")
        return replace(
            parts[0],
            files=Listing.concatenate([part.files for part in parts]),
            values=Ragged.concatenate([part.values for part in parts]),
            digests=np.concatenate([part.digests for part in parts]),
            checksums=np.concatenate([part.checksums for part in parts]),
            resizes=any(part.resizes for part in parts),
            lists=tuple(dict.fromkeys(listed for part in parts for listed in part.lists)),
        )

    def take(self, index: Index) -> StatedMasks:
        files, values = self.files.take(index), self.values.take(index)
        return replace(self, files=files, values=values, digests=self.digests[index], checksums=self.checksums[index])

    def renumbered(self, ids: Ints) -> StatedMasks:
        return replace(self, legend=self.legend.renumbered(ids))

    def shown_classes(self, labels: Ints) -> Ragged[np.int64]:
        return distinct_classes(Ragged(self.legend.ids_of(self.values.values).astype(np.int64), self.values.offsets))

    def fitted(self, originals: Originals) -> Fitted:
        stored = StoredMasks(self.shown_classes(np.zeros(0, np.int64)), self.digests)
        return Fitted([stored] * len(originals.recipe.sizes), [])

    def fault_rows(self, keys: TextColumn) -> Iterator[tuple[str, ...]]:
        return iter(())

    def settled(self, recipe: Recipe, images: Listing) -> Recipe:
        """Return the recipe with the id width and the legend that the masks need."""
        is_wide = len(images.classes) > 255 + (recipe.ignore_id is not None) or (recipe.ignore_id or 0) > 255
        return replace(recipe, wide_masks=is_wide, mask_legend=self.record)

    def parcel(self, index: Index) -> StatedMasks:
        part = self.take(index)
        return replace(part, files=part.files.parcel(slice(None)), lists=(), record=None)

    def versions(self) -> Hashes:
        """Return hashes that change with whatever a mask's stored ids depend on."""
        ids = self.legend.ids_of(self.values.values)
        sums = np.zeros(len(self.digests), np.uint64)
        np.add.at(sums, self.values.owners, mix(draw(self.values.values, "value") + ids.astype(np.uint64)))
        return sums ^ self.digests

    def read(self) -> Iterator[MaskContent | Rejected]:
        for checksum, content in zip(self.checksums.tolist(), self.files.read(), strict=True):
            if not isinstance(content, bytes):
                is_own = isinstance(content, Rejected) and content.fault is Fault.NO_MASK
                yield Rejected(Fault.NO_MASK if is_own else Fault.BAD_MASK)
            elif self.are_drawn or xxh3_64_intdigest(content) == checksum:
                yield MaskContent(content, self.are_drawn, self.legend, self.resizes)
            else:
                yield Rejected(Fault.CHANGED_MASK)
