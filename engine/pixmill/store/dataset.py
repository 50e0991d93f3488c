"""`Dataset`, which is one split of a stored dataset, and its subsets."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pixmill.base.addresses import as_typed
from pixmill.base.arrays import Floats, Ints, Mask, Pixels, Records, Take, new_bytes, read_only
from pixmill.base.columns import TextColumn, plain_index
from pixmill.base.display import counted, printable
from pixmill.base.errors import DatasetError, UsageError
from pixmill.imaging.geometry import stored_sizes
from pixmill.settings.recipe import Size, check_whole
from pixmill.store.consistent_reads import read_consistently
from pixmill.store.folds import assign_folds
from pixmill.store.levels import Normalize, denormalize_images
from pixmill.store.manifest import Manifest
from pixmill.store.rows.fields import FieldRows
from pixmill.store.rows.fixed import FixedRows
from pixmill.store.rows.protocol import Rows
from pixmill.store.selection import PickedRows, parse_box, parse_crop_size, parse_index
from pixmill.store.snapshot import Snapshot, StoredSplit
from pixmill.store.split import PLACEHOLDER, fields_of
from pixmill.store.truncation import ReadGuard, digest_of
from pixmill.targets.boxes import StoredBoxes, undo_placement
from pixmill.targets.classes import LabelOnly
from pixmill.targets.fields import Field, columns_of, first_of, named_field
from pixmill.targets.protocol import Targets

if TYPE_CHECKING:
    from PIL.Image import Image

    from pixmill.imaging.preprocess import Preprocessor

FETCHERS = 48
"""The threads that `Dataset.fetch_ahead` can keep busy."""
MOST_SHOWN = 200
_FOR_MASKS = "convert with --task masks or --masks DIR"


class NoArrayError(UsageError, AttributeError):
    """The dataset has no such array. It is an `AttributeError` so that tools that inspect objects skip it."""


class Near(NamedTuple):
    """Rows that are ready to read, and the indexes among them of the rows that were requested."""

    rows: Rows
    fields: Mapping[str, FieldRows]
    numbers: Ints


@dataclass(eq=False, repr=False)
class Dataset:
    """One split of a dataset, as `pixmill.open` returns it. It pickles as its path and row count, never as pixels."""

    path: Path
    split: str
    images: Pixels
    """Read-only (N, C, H, W), in uint8 unless the dataset has another `dtype`."""
    labels: Ints
    """Read-only int64 (N,), with -1 for no label."""
    keys: TextColumn
    """Each row's name, as a sequence of str."""
    details: Records
    """A record for each row: `source`, the original `width` and `height`, `group`, and digests."""
    manifest: Manifest
    _targets: Targets = dataclasses.field(default=LabelOnly(), kw_only=True)
    _rows: Rows | None = dataclasses.field(default=None, kw_only=True)
    _layers: Mapping[str, FieldRows] = dataclasses.field(default_factory=dict, kw_only=True)
    is_in_bucket: ClassVar[bool] = False

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        given = *args, *kwargs.values()
        if cls is Dataset and not any(isinstance(each, Manifest) for each in given):
            path = next((os.fspath(each) for each in given if isinstance(each, str | os.PathLike)), "out")
            raise UsageError(
                f'pixmill.Dataset is not called directly; open a dataset with pixmill.open({path!r}, "train"), '
                "or first make one from a folder of images with pixmill.convert"
            )
        return super().__new__(cls)

    @staticmethod
    def of_snapshot(snapshot: Snapshot, split: str, in_memory: bool = False) -> Dataset:
        stored = snapshot.splits[split]
        rows, own = stored.rows.loaded() if in_memory else stored.rows, stored.columns
        kind, images = PackedDataset if rows.array is None else Dataset, cast(Pixels, rows.array)
        columns = own.labels, own.keys, own.details
        dataset = kind(snapshot.folder, split, images, *columns, snapshot.manifest, _targets=own.targets, _rows=rows)
        dataset._layers = {name: own.loaded() if in_memory else own for name, own in stored.fields.items()}
        return dataset

    @staticmethod
    def load(path: Path, manifest: Manifest, split: str, in_memory: bool) -> Dataset:
        """Open the rows that `manifest` counts. The manifest may have been read before an append."""
        snapshot = Snapshot(path, manifest, {split: StoredSplit.open(path, manifest, split)})
        return Dataset.of_snapshot(snapshot, split, in_memory)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: Any) -> tuple[Pixels, Any]:
        """Return an image and its target, or several for a slice or an array of indexes.

        Several packed images come as a list.
        """
        if isinstance(index, str):
            raise IndexError(f"{self!r} takes row numbers, not {index!r}; for a split, call pixmill.open(path, split)")
        with self.read_guard:
            if not self.labels[index := plain_index(index)].ndim:
                return self.image(index), self._item(index)
            if self.is_packed:
                return [*map(self.image, np.arange(len(self))[index])], self._items(index)  # type: ignore[return-value]
            return np.asarray(self.images[index]), self._items(index)

    def __iter__(self) -> Iterator[tuple[Pixels, Any]]:
        return (self[index] for index in range(len(self)))

    @property
    def mean(self) -> tuple[float, ...] | None:
        """The mean of each channel in train, or None without train. uint8 has a 0-1 scale; other dtypes their own."""
        return self.manifest.moments.mean

    @property
    def std(self) -> tuple[float, ...] | None:
        """The train split's standard deviation for each channel, on the same scale as `mean`."""
        return self.manifest.moments.std

    @property
    def is_packed(self) -> bool:
        """Whether each image is kept encoded, at its own size."""
        return self.manifest.row_shape is None

    @cached_property
    def sizes(self) -> Ints:
        """Read-only int64 (N, 2): the width and height of each `image`."""
        originals = np.column_stack([self.details["width"], self.details["height"]]) * ~self.placeholders[:, None]
        return read_only(stored_sizes(originals, self.manifest.size, self.manifest.recipe))

    def image(self, index: int) -> Pixels:
        """Return one upright (C, H, W) image, in uint8 unless the dataset has another `dtype`."""
        near = self._near(index)
        return near.rows.image(near.numbers[0])

    def pil_image(self, index: int) -> Image:
        """Return one image as a PIL image, in mode L or RGB."""
        near = self._near(index)
        return near.rows.pil_image(near.numbers[0])

    def encoded(self, index: int) -> bytes:
        """Return the image file that a packed dataset keeps.

        A fixed-size row comes as a PNG, or as a TIFF if it is deep.
        """
        near = self._near(index)
        return near.rows.encoded(near.numbers[0])

    def crop(self, index: int, box: Sequence[int], size: int | Sequence[int]) -> Pixels:
        """Crop the (left, top, width, height) `box` from an image, and resize it to `size` as loaders do.

        `size` is one side, or a (width, height).
        """
        near, (width, height) = self._near(index), parse_crop_size(size)
        corners = parse_box(box, self.sizes[index])
        out = np.empty((1, self.manifest.recipe.channels, height, width), self.manifest.recipe.dtype)
        near.rows.crop(near.numbers, [(corners[None], out)], True)
        return np.asarray(out[0])

    @property
    def placeholders(self) -> Mask:
        """A mask of the rows that stand in for rejected images."""
        return np.asarray(self.details["flags"] & PLACEHOLDER != 0)

    def denormalize(self, images: Any, normalize: Normalize = True, *, layout: str | None = None) -> Pixels:
        """Convert a loader's batch, or one image of it, back to stored pixel values in the same layout.

        It may be a tensor.

        `normalize` is what the loader was given. `layout` is needed only where the shape fits both NCHW and NHWC.
        """
        recipe = self.manifest.recipe
        return denormalize_images(images, normalize, layout, self.manifest.moments, recipe.channels, recipe.deep)

    def preprocess(self, image: object) -> Pixels:
        """Return the (C, H, W) row that `convert` would store for a path, bytes, a PIL image or an HWC array."""
        return self._preprocessor(image)

    def prepare(
        self,
        images: object,
        *,
        size: int | str | Size | None = None,
        crop_fraction: float | None = None,
        normalize: Normalize = True,
        layout: str = "NCHW",
    ) -> NDArray[Any]:
        """Return the batch that `Loader` would serve with these keywords, for one new image or several.

        Each is what `preprocess` takes. The batch is float32, or as stored with `normalize=False`.
        """
        from pixmill.store.inference import prepare

        return prepare(self._preprocessor, self.manifest, images, size, crop_fraction, normalize, layout)

    @cached_property
    def _preprocessor(self) -> Preprocessor:
        from pixmill.imaging.preprocess import Preprocessor

        return Preprocessor(self.manifest.recipe, self.manifest.decoders, self.manifest.size)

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

    def _first_with(self, kind: str, fix: str) -> str:
        """Return the name of the first field of a kind, for the accessor that is named after it."""
        for name, own in self.manifest.kinds.items():
            if own.name == kind:
                return name
        raise self._lacks(kind, fix)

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
        """The names of the columns of `targets`."""
        if not self.manifest.kind.matrix:
            raise self._lacks("tags or values", "use ds.classes, or convert with --task multilabel or values")
        return list(self.manifest.classes)

    @cached_property
    def captions(self) -> Sequence[list[str]]:
        """A list of captions for each row, which may be empty."""
        name = self._first_with("captions", "convert with --task captions")
        return cast(Sequence[list[str]], self.stored_fields[name].targets)

    @cached_property
    def columns(self) -> Mapping[str, NDArray[Any] | TextColumn]:
        """The columns that `--keep-column` kept. Each is read-only int64 or float64 (N,), or a sequence of str."""
        if not (kept := columns_of(self.stored_targets())):
            raise self._lacks("kept columns", "convert with --keep-column NAME")
        return {name: own.cells if own.numbers is None else read_only(own.numbers) for name, own in kept.items()}

    def _lacks(self, what: str, fix: str) -> NoArrayError:
        return NoArrayError(f"{self!r} has {self.manifest.kind.plural}, and no {what}; {fix}")

    @property
    def masks(self) -> Ints:
        """Read-only (N, H, W) class ids: uint8, or uint16 where the classes or the ignore id need it."""
        name = self._first_with("masks", _FOR_MASKS)
        if self.is_packed:
            raise NoArrayError(f"{printable(self.path)}: is packed, so its masks form no array; use ds.mask(i)")
        return self._field_array(name)

    def mask(self, index: int) -> Ints:
        """Return the (H, W) class ids of `image`."""
        return cast(Ints, self.field(self._first_with("masks", _FOR_MASKS), index))

    @property
    def ignore_id(self) -> int:
        """The id that masks hold for padding, and for pixels of no class."""
        return self.manifest.recipe.by_field[self._first_with("masks", _FOR_MASKS)].ignored_id

    def boxes(self, index: int) -> Floats:
        """Return a row's boxes as a new float32 (n, 5): class, cx, cy, w, h, relative to the stored image."""
        return np.array(self.stored_boxes().boxes.item(range(len(self))[index]))

    def to_original(self, index: int, boxes: ArrayLike, *, relative: bool = False) -> Floats:
        """Map x1, y1, x2, y2 from a row's pixels to those of its upright original, and clip them to it.

        Further columns, such as a score and a class, pass through. With `relative`, rows go in and out as `boxes`
        gives them.
        """
        placement, detail = self.stored_boxes().placements[index], self.details[index]
        original = int(detail["width"]), int(detail["height"])
        return undo_placement(boxes, placement, tuple(self.sizes[index].tolist()), original, relative)

    def to_coco(self, index: int, prediction: Mapping[str, Any], field: str | None = None) -> list[dict[str, Any]]:
        """Turn a torchvision model's prediction for one row into COCO results, with the source's ids and pixels.

        `prediction` has `boxes`, `labels` and `scores`, and may have `masks` or `keypoints`, all in the row's pixels.
        `field` is needed only where several fields have objects.
        """
        for name in self.fields if field is None else [field]:
            own = named_field(self.stored_fields, name, self)
            if (results := own.targets.results(own, range(len(self))[index], prediction)) is not None:
                return cast(list[dict[str, Any]], results)
        raise self._lacks("ids to score by", "convert with --task instances or --task keypoints")

    def stored_boxes(self) -> StoredBoxes:
        """Return the boxes of all rows, as the files hold them."""
        name = self._first_with("boxes", "convert a YOLO, COCO or Pascal VOC dataset")
        return cast(StoredBoxes, self.stored_fields[name].targets)

    def stored_rows(self) -> Rows:
        """Return the pixels as the files hold them. A subset returns those of its `base`."""
        return self._rows or FixedRows(self.images, self.manifest.recipe.deep)

    def near(self, rows: Ints) -> Near:
        """Make some of `stored_rows` ready to read. For a dataset in a bucket, this waits until they have arrived."""
        return Near(self.stored_rows(), self._layers, rows)

    def _field_array(self, name: str) -> NDArray[Any]:
        return cast(NDArray[Any], self._layers[name].array)

    def fetch_ahead(self, rows: Ints, threads: Executor, urgent: int, keep: bool, take: Take = new_bytes) -> object:
        """Begin to fetch rows from a bucket, the first `urgent` before all others.

        They stay in memory for `near` as long as the result lives, or with `keep` until others are kept.
        `take` gives that memory.
        """
        return None

    def _near(self, index: int) -> Near:
        return self.near(np.array([self._row(index)]))

    def _row(self, index: int) -> int:
        """Among `stored_rows`."""
        with self.read_guard:
            return range(len(self))[index]

    def check_files(self) -> None:
        """Raise `DatasetError` if a file has been truncated since it was opened, so that reading it would crash."""
        with self.read_guard:
            pass

    @cached_property
    def read_guard(self) -> ReadGuard:
        """A context in which reading an array whose file is truncated raises `DatasetError`, not SIGBUS."""
        if self.is_in_bucket:
            return ReadGuard((), self.path)
        layers = [*(self._rows.maps if self._rows else ()), *(own.data for own in self._layers.values())]
        rows = [part for layer in layers for part in (layer.values, layer.offsets)]
        columns = self.labels, self.keys.blob, self.keys.offsets, self.details, *self._targets.arrays().values()
        return ReadGuard((*rows, *columns, None if self.is_packed else self.images), self.path)

    def stored_targets(self) -> Targets:
        """Return the targets of all rows, other than their labels, as the files hold them."""
        return self._targets

    def subset(self, index: ArrayLike | slice) -> Subset:
        """Return a view of the rows that indexes, a mask or a slice select, in that order. No pixel is copied."""
        return Subset(self, parse_index(index, len(self)))

    def folds(self, count: int = 5, *, seed: int = 0) -> list[tuple[Subset, Subset]]:
        """Return the (train, held-out) views of a stratified cross-validation that keeps each group on one side."""
        count, seed = check_whole("the number of folds", count, 2, 1000), check_whole("seed", seed, 0)
        rows = np.flatnonzero(~self.placeholders)
        strata = self.stored_targets().strata()
        strata = strata if isinstance(strata, np.ndarray) else self.labels
        folds = assign_folds(strata[rows], self.details["group"][rows], count, seed)
        if (filled := len(np.unique(folds))) < count:
            raise UsageError(f"{self!r} has {filled} independent images or groups, too few for {count} folds")
        return [(self.subset(rows[folds != fold]), self.subset(rows[folds == fold])) for fold in range(count)]

    def show(self, count: int = 20) -> Image:
        """Draw the first images with their targets as a PIL image, which a notebook displays and `save` writes."""
        from pixmill.preview.showing import Sample, grid, stored_sample

        count = min(check_whole("count", count, 1, MOST_SHOWN), len(self))
        near = self.near(np.array([*map(self._row, range(count))], np.int64))

        def sample(index: int, number: int) -> Sample:
            rasters = {name: rows.pixels(number) for name, rows in near.fields.items()}
            return stored_sample(near.rows.image(number), self.manifest.recipe.deep, self.stored_fields, index, rasters)

        return grid(map(sample, range(count), near.numbers), self)

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self.path, self.manifest, self.split, self._digest)

    @cached_property
    def _digest(self) -> int:
        """A checksum of the rows, which an append leaves as it is and a change to any row does not."""
        with self.read_guard:
            return digest_of([self.keys.blob, self.labels, self.details["pixels"], *self._targets.arrays().values()])

    def __repr__(self) -> str:
        rows = counted(len(self), "packed image") if self.is_packed else self.images.shape
        kind, count = self.manifest.kind, len(self.manifest.classes)
        targets = counted(count, kind.noun, kind.plural) if kind.matrix else counted(count, "class", "classes")
        if not (kind.is_the_label or kind.matrix):
            targets = f"{kind.plural} of {targets}" if count else kind.plural
        targets += f", fields {', '.join(self.fields)}" * bool(self.manifest.fields)
        return f"<pixmill.Dataset {as_typed(str(self.path))!r} {self.split}: {rows}, {targets}>"


class PackedDataset(Dataset):
    """A dataset of encoded images, which has no `images` array."""

    @property
    def images(self) -> Pixels:
        raise NoArrayError(
            f"{printable(self.path)}: is packed, so its images differ in size and form no array; use ds.image(i), "
            "ds.sizes, ds.encoded(i), ds.crop(i, (left, top, width, height), 224), or pixmill.Loader(ds, size=224)"
        )

    @images.setter
    def images(self, _: Pixels) -> None:
        """Ignore the value, which the constructor of `Dataset` assigns."""


def _reopen(path: Path, manifest: Manifest, split: str, digest: int) -> Dataset:
    with suppress(DatasetError):
        dataset = read_consistently(path, lambda: Dataset.load(path, manifest, split, False))
        if digest == dataset._digest:
            return dataset
    raise DatasetError(f"{printable(path)}: was moved, or had rows changed, since it was opened; open it again")


class Subset(Dataset):
    """A view of some rows of a dataset.

    `images` reads them from `base` when it is indexed. The mean and std are those of `base`.
    """

    base: Dataset
    """The whole dataset, which is never itself a subset."""
    rows: Ints
    """The index in `base` of each row."""

    def __init__(self, base: Dataset, rows: Ints) -> None:
        self.base, self.rows = (base.base, base.rows[rows]) if isinstance(base, Subset) else (base, rows)
        self.path, self.split, self.manifest = base.path, base.split, base.manifest

    @cached_property
    def images(self) -> Pixels:  # type: ignore[override]
        return cast(Pixels, PickedRows(self.base.images, self.rows))

    def stored_rows(self) -> Rows:
        return self.base.stored_rows()

    def near(self, rows: Ints) -> Near:
        return self.base.near(rows)

    def _field_array(self, name: str) -> NDArray[Any]:
        return cast(NDArray[Any], PickedRows(self.base._field_array(name), self.rows))

    @property
    def read_guard(self) -> ReadGuard:
        return self.base.read_guard

    def _row(self, index: int) -> int:
        return int(self.rows[super()._row(index)])

    # The columns are taken on first use: a list of folds holds many views that are never read.
    @cached_property
    def labels(self) -> Ints:  # type: ignore[override]
        return read_only(self.base.labels[self.rows])

    @cached_property
    def keys(self) -> TextColumn:  # type: ignore[override]
        return self.base.keys[self.rows]

    @cached_property
    def details(self) -> Records:  # type: ignore[override]
        return read_only(self.base.details[self.rows])

    @cached_property
    def _targets(self) -> Targets:  # type: ignore[override]
        return self.base.stored_targets().take(self.rows)

    @property
    def placeholders(self) -> Mask:
        return np.asarray(self.base.placeholders[self.rows])

    def __len__(self) -> int:
        return len(self.rows)

    def __reduce__(self) -> tuple[Any, ...]:
        return Subset, (self.base, self.rows)

    def __repr__(self) -> str:
        return f"<{len(self):,} rows of {self.base!r}>"
