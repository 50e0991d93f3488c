"""`pixmill.Loader`: batches of images and labels."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypedDict, cast

import numpy as np

from pixmill.base.arrays import Floats, Hashes, Ints, Pixels
from pixmill.base.errors import UsageError
from pixmill.settings.recipe import Size, check_choice
from pixmill.settings.values import check_number, check_switch
from pixmill.store.dataset import Dataset
from pixmill.store.levels import LAYOUTS, Normalize, level_map, undo_level_map
from pixmill.system import machine
from pixmill.targets.protocol import Overlay
from pixmill.train.augment import Augment
from pixmill.train.batch_request import BatchRequest, Schedule
from pixmill.train.buffers import BufferPool
from pixmill.train.cropper import Cropper
from pixmill.train.effects import Effects, draw_effects, partner_shares
from pixmill.train.epochs import EpochLoader
from pixmill.train.framing import Framing, View, check_augment, check_size
from pixmill.train.masks import MaskAssembler
from pixmill.train.output import Output, kernel_for
from pixmill.train.sampling import Balance
from pixmill.train.targets import batch_targets, check_mixing

_MOST_CROP_THREADS = 64
_MOST_VIEWS = 64


class LoaderKeywords(TypedDict, total=False):
    """Those that a subclass hands on. A test holds them to `Loader`'s."""

    shuffle: bool
    drop_last: bool
    seed: int
    normalize: Normalize
    augment: Augment | None
    layout: str
    balance: Balance
    placeholders: bool
    unlabelled: bool
    with_index: bool
    memory: int | str | None
    threads: int | None
    size: int | str | Size | None
    crop_fraction: float | None
    views: Sequence[View] | None
    with_crops: bool


class Loader(EpochLoader[tuple[Any, ...]]):
    """Yields (images, labels): float32, or uint8 with `normalize=False`, and int64. A batch is the caller's to keep.

    In place of labels, tags and values come as float32 (N, K), and captions as a list with one str for each image.

    With MixUp or CutMix the labels are float32 (N, classes) probabilities. `with_index` adds each sample's index in
    `dataset`. `balance` draws from the classes equally, or by weights. `placeholders` also serves the rows that stand
    in for rejected images. Data larger than `memory` is read ahead in blocks and shuffled within a window. `threads`
    assemble batches ahead of their use; their number never changes a batch.

    Where only some images have a label, a shuffled epoch leaves out the others. `unlabelled` serves them too, with the
    label -1, and so does `shuffle=False`, which serves every image in order.

    With `size`, each image is cropped and resized: at random with `Augment(resized_crop=...)`, and otherwise to the
    `crop_fraction` in its centre. With `views`, the images are a list with a batch for each. `with_crops` adds each
    sample's left, top, width, height and flipped, as int64 (N, 5) or a list of those.

    A dataset of masks gives int64 (N, H, W) in place of the labels, moved as the images are, and with views a list.
    """

    def __init__(
        self,
        dataset: Dataset,
        batch_size: int = 256,
        *,
        shuffle: bool = True,
        drop_last: bool = False,
        seed: int = 0,
        normalize: Normalize = True,
        augment: Augment | None = None,
        layout: str = "NCHW",
        balance: Balance = False,
        placeholders: bool = False,
        unlabelled: bool = False,
        with_index: bool = False,
        rank: int = 0,
        world_size: int = 1,
        memory: int | str | None = None,
        threads: int | None = None,
        size: int | str | Size | None = None,
        crop_fraction: float | None = None,
        views: Sequence[View] | None = None,
        with_crops: bool = False,
    ) -> None:
        super().__init__(
            dataset,
            batch_size,
            shuffle=shuffle,
            drop_last=drop_last,
            seed=seed,
            balance=balance,
            placeholders=placeholders,
            unlabelled=unlabelled,
            rank=rank,
            world_size=world_size,
            memory=memory,
            threads=threads,
        )
        check_choice("layout", layout, LAYOUTS)
        if (kind := dataset.manifest.kind).loader != "pixmill.Loader":
            raise UsageError(f"{dataset!r} has {kind.plural}, which this loader cannot serve; use {kind.loader}")
        self._augment = check_augment(augment)
        self._with_index, self._with_crops = (
            check_switch("with_index", with_index),
            check_switch("with_crops", with_crops),
        )
        self._views = () if views is None else _check_views(views, augment)
        self._crop_fraction: float | None = None
        if crop_fraction is not None:
            self._crop_fraction = check_number("crop_fraction", crop_fraction, 0.01, 1)
            if all(each and each.resized_crop for each in [view.augment for view in self._views] or [augment]):
                raise UsageError("crop_fraction takes the centre and resized_crop a random part; give one of them")
        self._crop_threads = min(machine.usable_cores(), _MOST_CROP_THREADS) if threads is None else self._threads
        check_mixing(self._augment, dataset, self._members)

        channels = dataset.manifest.recipe.channels if dataset.is_packed else dataset.images.shape[1]
        needs_no_moments = normalize is True and not len(dataset)
        terms = level_map("unit" if needs_no_moments else normalize, dataset.manifest.moments, channels)
        self._dtype = np.dtype(np.uint8 if terms is None else np.float32)
        self._options = {
            **dict(zip(("scale", "bias"), terms or (), strict=False)),
            "hole_levels": np.rint(255 * np.array(dataset.mean or [0.5] * channels)).astype(np.uint8),
            "channels_last": layout == "NHWC",
        }
        self._shape: tuple[int, ...] = ()
        if not dataset.is_packed:
            self._shape = self._output().shape(1, *dataset.images.shape[2:])[1:]
        batch_bytes = min(self.batch_size, len(self.dataset)) * math.prod(self._shape) * self._dtype.itemsize
        self._buffers = BufferPool(batch_bytes, spares=self._batches_in_flight)
        self._maskers: Sequence[MaskAssembler] = ()
        self.size = size

    @property
    def size(self) -> int | str | Size | None:
        """Set it to change the size from the next pass on."""
        return self._size

    @size.setter
    def size(self, size: int | str | Size | None) -> None:
        framings = self._framings(size)
        self._size = size
        self._cropper: Cropper | None = None
        batch_size = min(self.batch_size, len(self.dataset))
        if self._stored.manifest.storage.masks:
            views = [MaskAssembler(framing.size, batch_size, framing.is_random) for framing in framings]
            self._maskers = views or [MaskAssembler(self._stored.manifest.size, batch_size)]
        if framings:
            self._cropper = Cropper(self._stored, framings, self._output(), batch_size, self._crop_threads)

    def _framings(self, size: int | str | Size | None) -> list[Framing]:
        """Empty where rows are served whole."""
        fraction = self._crop_fraction or 1
        if self._views:
            if size is not None:
                raise UsageError("with views, each View has its own size; leave out the loader's")
            return [Framing(check_size(view.size), check_augment(view.augment), fraction) for view in self._views]
        if size is not None:
            return [Framing(check_size(size), self._augment, fraction)]
        if self._stored.is_packed:
            raise UsageError(
                f"{self.dataset!r} keeps each image at its own size, so the loader needs one: size=224 with "
                "augment=Augment(resized_crop=(0.08, 1)) to train, or with crop_fraction=0.875 to validate"
            )
        height, width = self._stored.images.shape[2:]
        crops = self._augment.resized_crop or self._crop_fraction or self._with_crops
        return [Framing((width, height), self._augment, fraction)] if crops else []

    def _with_unlabelled(self) -> EpochLoader[tuple[Any, ...]]:
        return self if self._augment.mixes else super()._with_unlabelled()  # Mixing needs a label for every image.

    def _output(self) -> Output:
        return Output(len(self._options["hole_levels"]), self._dtype, self._options)

    def _schedule(self) -> Schedule:
        if self._cropper is None:
            return super()._schedule()
        # The threads share each batch, since one for each would take gigabytes on a large machine.
        return Schedule(threads=min(self._crop_threads, 2), ahead=2, run_batches=1, helpers=self._crop_threads)

    def _plan(self, draws: Hashes) -> Effects | Hashes:
        return draws if self._cropper else draw_effects(self._augment, draws, *self._stored.images.shape[2:])

    def _assemble(self, request: BatchRequest) -> tuple[Any, ...]:
        stored, rows, images = self._stored, request.rows, []
        crops: list[Ints] = []
        plans: Sequence[tuple[Floats | None, Effects]]
        if cropper := self._cropper:
            draws = request.plan[request.part]
            plans = framed = cropper.draw(rows, draws)
            images = cropper.assemble(rows, framed, request.spread)
            crops = cropper.report(draws, framed) if self._with_crops else []
            effects, (width, height) = framed[0].effects, cropper.framings[0].size
        else:
            effects, (height, width) = request.plan.part(request.part), stored.images.shape[2:]
            images = [self._buffers.take((len(rows), *self._shape), self._dtype)]
            near = stored.near(rows)
            pixels = cast(Pixels, near.rows.array)
            kernel_for(pixels)(pixels, near.numbers, images[0], **effects._asdict(), **self._options)
            plans = [(None, effects)]
        if self._maskers:
            pairs = zip(self._maskers, plans, strict=True)
            masks = [masker.assemble(stored, rows, *plan, request.spread) for masker, plan in pairs]
            labels = masks if self._views else masks[0]
        else:
            shares = None if effects.mixes is None else partner_shares(effects.mixes, height, width)
            labels = batch_targets(stored, rows, self._order.seed, request.epoch, shares)
        batch = [images if self._views else images[0], labels]
        if self._with_index:
            batch.append(request.indexes.copy())
        if crops:
            batch.append(crops if self._views else crops[0])
        return tuple(batch)

    def _samples(self, batch: tuple[Any, ...]) -> Iterator[tuple[Pixels, Overlay]]:
        """An image's views follow each other."""
        views = batch[0] if self._views else [batch[0]]
        targets = batch[1] if self._views and self._maskers else [batch[1]] * len(views)
        terms = [self._options[name] for name in ("scale", "bias") if name in self._options]
        is_last, overlay = self._options["channels_last"], self._stored.manifest.kind.served_overlay
        for sample in range(len(views[0])):
            for images, own in zip(views, targets, strict=True):
                image, target = np.asarray(images[sample]), own[sample]
                levels = undo_level_map(np.moveaxis(image, 2, 0) if is_last else image, terms, "NCHW")
                yield levels, overlay(target if isinstance(target, str) else np.asarray(target))

    def _described(self) -> Iterable[object]:
        sizes = [framing.size for framing in self._framings(self._size)] or [self._stored.manifest.size]
        shapes = dict.fromkeys(str(self._output().shape(1, height, width)[1:]) for width, height in sizes)
        views = f" in {len(self._views)} views" if self._views else ""
        return f"{self._dtype} {' and '.join(shapes)}{views}", self._augment != Augment() and self._augment


def _check_views(views: Sequence[View], augment: Augment | None) -> tuple[View, ...]:
    is_list = isinstance(views, Sequence) and all(isinstance(view, View) for view in views)
    if not is_list or not 1 <= len(views) <= _MOST_VIEWS:
        raise UsageError(f"views takes a list of 1 to {_MOST_VIEWS} pixmill.View(size, augment); got {views!r}")
    if augment is not None:
        raise UsageError("with views, each View has its own augment; leave out the loader's")
    if any(view.augment and view.augment.mixes for view in views):
        raise UsageError("views share their labels, so they cannot have MixUp or CutMix")
    return tuple(views)
