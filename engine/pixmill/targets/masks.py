"""Segmentation masks as a kind of target. Their pixels are stored as rows, and each mask's classes as columns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from io import BytesIO
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pixmill.base import runs
from pixmill.base.arrays import Bytes, Hashes, Index, Ints, Mask
from pixmill.base.display import printable, quoted
from pixmill.base.errors import UsageError
from pixmill.base.ragged import Ragged
from pixmill.imaging.geometry import PLACEHOLDER_SIDE, frame, stored_sizes
from pixmill.settings.recipe import Recipe, Size
from pixmill.targets.protocol import ArrayFiles, Kind, Overlay, Tally, Targets
from pixmill.targets.rasters import Conversion, Raster
from pixmill.targets.serving import Serving, Typed

if TYPE_CHECKING:
    from pixmill.imaging.masks.alignment import Fitter, MaskContent
    from pixmill.imaging.masks.legend import Legend
    from pixmill.targets.fields import Field

_MOST_ID = 65535


def distinct_classes(ids: Ragged[np.int64]) -> Ragged[np.int64]:
    """Return each row's distinct ids in rising order, without the negative ones."""
    pairs = np.unique((ids.owners << 32 | ids.values)[ids.values >= 0])
    return Ragged.of_counts(pairs & 0xFFFFFFFF, np.bincount(pairs >> 32, minlength=len(ids)))


@dataclass(frozen=True)
class StoredMasks(Targets):
    """The stored columns of a mask field. Its pixels are stored separately, as rows."""

    shown: Ragged[np.int64]
    """The classes in each row's source mask. Resizing or cropping may have removed all pixels of one."""
    digests: Hashes
    """Hashes that are equal where the source's masks are."""

    @staticmethod
    def open(files: ArrayFiles, rows: int, classes: int) -> StoredMasks:
        offsets = files.offsets("mask_class_offsets", rows)
        shown = Ragged(files.array("mask_classes", "<i8", (int(offsets[-1]),)), offsets)
        return StoredMasks(shown, files.array("mask_digests", "<u8", (rows,)))

    def arrays(self) -> dict[str, NDArray[np.generic]]:
        return {
            "mask_classes": self.shown.values,
            "mask_class_offsets": self.shown.offsets,
            "mask_digests": self.digests,
        }

    @staticmethod
    def concatenate(parts: Sequence[StoredMasks]) -> StoredMasks:
        return StoredMasks(Ragged.concatenate([p.shown for p in parts]), np.concatenate([p.digests for p in parts]))

    def take(self, index: Index) -> StoredMasks:
        return StoredMasks(self.shown.take(index), self.digests[index])

    def cleared(self, rows: Mask) -> StoredMasks:
        return replace(self, shown=self.shown.where(~rows[self.shown.owners]))

    def renumbered(self, ids: Ints) -> StoredMasks:
        shown = Ragged(ids[self.shown.values].astype(np.int64), self.shown.offsets)
        return replace(self, shown=distinct_classes(shown))

    def shown_classes(self, labels: Ints) -> Ragged[np.int64]:
        return self.shown

    def problems(self, classes: int) -> Iterator[tuple[str, str]]:
        if len(self.sound(classes).shown.values) < len(self.shown.values):
            yield "mask_classes", "has ids of no class"

    def sound(self, classes: int) -> StoredMasks:
        return replace(self, shown=self.shown.where((self.shown.values >= 0) & (self.shown.values < classes)))

    def plain(self, row: int, classes: Sequence[str]) -> dict[str, Any]:
        return {"classes": [classes[label] for label in self.shown.item(row)]}

    def strata(self) -> Ragged[np.int64]:
        return self.shown

    def identities(self) -> Hashes:
        return self.digests

    def batch(self, serving: Serving) -> list[Ints]:
        return serving.ids()

    def batch_overlay(self, batch: Any, sample: int) -> Overlay:
        return Overlay(mask=np.asarray(batch[sample]))

    def sample(self, field: Field, row: int, pixels: Any, size: Size, draw: Callable[[], Hashes]) -> Typed:
        return Typed("Mask", pixels.astype(np.int64))


@dataclass(frozen=True)
class MaskRaster(Raster):
    """Stores a class id for each pixel: as arrays, or in a pack as run lengths."""

    recipe: Recipe
    size: Size | None
    is_wide: bool
    ignore_id: int
    stem, noun = "masks", "mask"

    @staticmethod
    def of(recipe: Recipe, size: Size) -> MaskRaster:
        return MaskRaster(recipe, None if recipe.pack else size, recipe.wide_masks, recipe.ignored_id)

    @property
    def dtype(self) -> str:
        return "<u2" if self.is_wide else "u1"

    @property
    def shape(self) -> tuple[int, int] | None:
        return self.size and self.size[::-1]

    @property
    def padding(self) -> int:
        return self.ignore_id

    def placeholder(self) -> bytes:
        if self.shape:
            return np.full(self.shape, self.ignore_id, self.dtype).tobytes()
        side = PLACEHOLDER_SIDE
        return runs.pack_runs(np.array([self.ignore_id]), np.array([side * side]), side, side)

    def load(self, content: MaskContent, image: object, size: Size) -> tuple[Any, int]:
        from pixmill.imaging.masks.alignment import lay

        laid = lay(content, image, size, self.recipe)
        return (_fitter(content.legend, self.ignore_id), laid), laid.remark

    def fill(self, loaded: Any, size: Size, out: NDArray[Any]) -> None:
        (fitter, laid), (box, (x, y, width, height)) = loaded, frame(size, self.size, self.recipe.fit)
        fitter.fill(laid, box, out[y : y + height, x : x + width])

    def encode(self, loaded: Any, size: Size) -> bytes:
        fitter, laid = loaded
        ((width, height),) = stored_sizes(np.array([size]), self.recipe.sizes[0], self.recipe).tolist()
        ids, lengths = fitter.runs(laid, (0, 0, *size), (width, height))
        return runs.pack_runs(ids, lengths, height, width)

    def decode(self, row: Bytes) -> Ints:
        return row.view(self.dtype).reshape(self.shape) if self.shape else runs.unpack_runs(row, self.dtype)

    def overlay(self, pixels: NDArray[Any]) -> Overlay:
        return Overlay(mask=pixels)

    def file(self, pixels: NDArray[Any]) -> tuple[str, bytes]:
        from PIL import Image

        Image.fromarray(pixels).save(buffer := BytesIO(), "PNG", compress_level=2)
        return "png", buffer.getvalue()

    def joined(
        self, parts: Sequence[tuple[Any, Ints]], classes: int, size: Size | None
    ) -> tuple[Raster, list[Conversion]]:
        """Return the raster of a mix, and each dataset's conversion to it.

        The datasets keep their ignore id if they agree and no joint class needs it. Otherwise it is 255 or 65535.
        """
        if classes > _MOST_ID:
            raise UsageError(f"masks hold up to {_MOST_ID:,} classes, and these datasets have {classes:,} together")
        is_free = self.ignore_id >= classes or all(np.array_equal(ids, range(classes)) for _, ids in parts)
        is_kept = is_free and all(own.ignore_id == self.ignore_id for own, _ in parts)
        joint = MaskRaster(self.recipe, size, True, self.ignore_id if is_kept else 255 if classes <= 255 else _MOST_ID)
        conversions: list[Conversion] = []
        for own, ids in parts:
            table = np.full(_MOST_ID + 1, joint.ignore_id, "<u2")
            table[: len(ids)] = ids
            table[own.ignore_id] = joint.ignore_id
            conversions.append(partial(joint._adopted, own, table))
        return joint, conversions

    def _adopted(self, other: MaskRaster, table: Ints, row: Bytes) -> Bytes:
        """Return another dataset's row with the ids of `table`."""
        if self.shape:
            return table.take(other.decode(row)).ravel().view(np.uint8)
        if other.shape:
            row = np.frombuffer(runs.pack_runs(*runs.find_runs(other.decode(row)), *other.shape), np.uint8)
        self._renumber(table, row := np.array(row), np.array([len(row)]))
        return row

    def renumbering(self, ids: Ints, classes: Sequence[str]) -> Callable[[Bytes, Ints], None] | None:
        """Return a function that renumbers stored masks in place. The pixels of a dropped class become ignored."""
        if (ids == np.arange(len(ids))).all():
            return None
        if self.ignore_id < len(ids) and ids[self.ignore_id] != self.ignore_id:
            raise UsageError(f"the class {quoted(classes[self.ignore_id])} has the ignore id, and must keep it")
        table = np.full(_MOST_ID + 1, self.ignore_id)
        table[: len(ids)] = np.where(ids < 0, self.ignore_id, ids)
        return partial(self._renumber, table.astype(self.dtype))

    def _renumber(self, table: Ints, data: Bytes, lengths: Ints) -> None:
        if self.shape:
            ids = data.view(self.dtype)
            ids[:] = table[ids]
            return
        for row in np.split(data, np.cumsum(lengths))[:-1]:
            pairs = runs.pairs_of(row)
            pairs[:, 1] = table[pairs[:, 1]]

    def check_room(self, before: int, after: int) -> None:
        if before <= self.ignore_id < after or after > np.iinfo(self.dtype).max + 1:
            raise UsageError(
                f"{after:,} classes do not fit beside the ignore id, {self.ignore_id}, in this dataset's masks; "
                "convert all the sources together, with --ignore-id 65535"
            )

    def class_list(self, classes: Sequence[str]) -> str:
        from pixmill.imaging.masks.legend import IGNORE_NAME

        names = {**dict(enumerate(classes)), self.ignore_id: IGNORE_NAME}
        return "".join(f"{number}\t{printable(name)}\n" for number, name in names.items())

    def measure(self, splits: Mapping[str, Iterable[NDArray[Any]]], classes: int) -> dict[str, Any]:
        """Return for each split the share of the pixels that each class has, and then that of the ignored ones."""
        shares = {}
        for name, masks in splits.items():
            counts = np.zeros(classes + 1)
            for ids, lengths in map(runs.find_runs, masks):
                counts += np.bincount(np.minimum(ids, classes, dtype=np.int64), lengths, classes + 1)
            shares[name] = (counts / max(1, counts.sum())).tolist()
        return {"pixel_shares": shares}


@lru_cache(maxsize=8)
def _fitter(legend: Legend, ignore_id: int) -> Fitter:
    from pixmill.imaging.masks.alignment import Fitter

    return Fitter(legend, ignore_id)


KIND = Kind(
    task="masks",
    noun="mask",
    plural="masks",
    open=StoredMasks.open,
    raster=MaskRaster.of,
    size=256,
    fit="letterbox",
    follows_geometry=True,
    mixings=("cutmix",),
    tally=Tally("Images by class", "images with class", "(all ignored)"),
    source_hint="pass the folder that holds the images and the masks, or name the masks' folder with --masks",
    readme="""
## Masks

A mask has a class id for each pixel, or the ignore id: 255, or 65535 where ids are uint16, unless the settings below
give an `ignore_id`.
`<split>/mask_classes.npy` lists each image's classes, and `mask_class_offsets.npy` where each image's begin.
The counts of its classes are images.

```python
import os

if os.path.exists("{split}/masks.npy"):  # (N, H, W)
    first_mask = np.load("{split}/masks.npy", mmap_mode="r")[0]
else:  # Packed: the height and width, then pairs of a run's length and its id.
    start, stop = np.load("{split}/mask_offsets.npy")[:2]
    row = np.memmap("{split}/masks.bin", np.uint8, "r")[start:stop]
    lengths, ids = row[8:].view("<u2").reshape(-1, 2).T
    first_mask = np.repeat(ids, lengths).reshape(row[:8].view("<u4"))
```
""",
)
