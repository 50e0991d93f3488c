"""`pixmill.Loader`: batches of images and labels."""

import copy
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
from pixmill.store.manifest import Moments
from pixmill.store.pictured import Near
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
from pixmill.train.samples.adapting import Servable
from pixmill.train.samples.protocol import Fetched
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
    with_keys: bool
    memory: int | str | None
    threads: int | None
    size: int | str | Size | None
    crop_fraction: float | None
    views: Sequence[View] | None
    with_crops: bool


class Loader(EpochLoader[tuple[Any, ...]]):
    """Yields (images, labels): float32, or uint8 with `normalize=False`, and int64. A batch is the caller's to keep.

    `dataset` is an open dataset, a `mix`, or raw images as a path or a `SourceDataset`. `with_keys` adds a list of the
    samples' names to each batch, after the indexes of `with_index`.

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
        dataset: Servable,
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
        with_keys: bool = False,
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
        source, self._with_keys = self._source, check_switch("with_keys", with_keys)
        if (kind := source.kind).loader != "pixmill.Loader":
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
        check_mixing(self._augment, source, self._members)

        # Raw images would have to be read for their mean, so that is done only to normalise by it.
        knows_moments = normalize is True or source.has_stored_moments
        channels, moments = source.channels, source.moments[0] if knows_moments else Moments(0, (), ())
        terms = level_map("unit" if normalize is True and not len(source) else normalize, moments, channels)
        self._dtype = np.dtype(np.uint8 if terms is None else np.float32)
        self._options = {
            **dict(zip(("scale", "bias"), terms or (), strict=False)),
            "hole_levels": np.rint(255 * np.array(moments.mean or [0.5] * channels)).astype(np.uint8),
            "channels_last": layout == "NHWC",
        }
        self._shape: tuple[int, ...] = ()
        if source.size:
            self._shape = self._output().shape(1, *source.size[::-1])[1:]
        batch_bytes = min(self.batch_size, len(self._source)) * math.prod(self._shape) * self._dtype.itemsize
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
        batch_size = min(self.batch_size, len(self._source))
        if self._source.ignore_id is not None:
            views = [MaskAssembler(framing.size, batch_size, framing.is_random) for framing in framings]
            self._maskers = views or [MaskAssembler(self._whole_size(), batch_size)]
        if framings:
            self._cropper = Cropper(cast(Dataset, None), framings, self._output(), batch_size, self._crop_threads)

    def _framings(self, size: int | str | Size | None) -> list[Framing]:
        """Empty where rows are served whole."""
        fraction = self._crop_fraction or 1
        if self._views:
            if size is not None:
                raise UsageError("with views, each View has its own size; leave out the loader's")
            return [Framing(check_size(view.size), check_augment(view.augment), fraction) for view in self._views]
        if size is not None:
            return [Framing(check_size(size), self._augment, fraction)]
        whole, crops = self._whole_size(), self._augment.resized_crop or self._crop_fraction or self._with_crops
        return [Framing(whole, self._augment, fraction)] if crops else []

    def _whole_size(self) -> Size:
        """Return the width and height that all images have."""
        if self._source.size is None:
            raise UsageError(
                f"{self.dataset!r} keeps each image at its own size, so the loader needs one: size=224 with "
                "augment=Augment(resized_crop=(0.08, 1)) to train, or with crop_fraction=0.875 to validate"
            )
        return self._source.size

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
        return draws if self._cropper else draw_effects(self._augment, draws, *self._whole_size()[::-1])

    def _assemble(self, request: BatchRequest) -> tuple[Any, ...]:
        fetched = self._source.fetch(request.indexes, request.spread)
        stored, rows = cast(Dataset, _FetchedDataset(fetched)), np.arange(len(request.indexes))
        crops: list[Ints] = []
        plans: Sequence[tuple[Floats | None, Effects]]
        if self._cropper:
            cropper = copy.copy(self._cropper)
            cropper._stored = stored
            draws = request.plan[request.part]
            plans = framed = cropper.draw(rows, draws)
            images = cropper.assemble(rows, framed, request.spread)
            crops = cropper.report(draws, framed) if self._with_crops else []
            effects, (width, height) = framed[0].effects, cropper.framings[0].size
        else:
            effects, (width, height) = request.plan.part(request.part), self._whole_size()
            images = [self._buffers.take((len(rows), *self._shape), self._dtype)]
            pixels, numbers = fetched.array()
            kernel_for(pixels)(pixels, numbers, images[0], **effects._asdict(), **self._options)
            plans = [(None, effects)]
        if self._maskers:
            stored = cast(Dataset, _FetchedDataset(fetched, has_masks=True))
            pairs = zip(self._maskers, plans, strict=True)
            masks = [masker.assemble(stored, rows, *plan, request.spread) for masker, plan in pairs]
            labels = masks if self._views else masks[0]
        else:
            shares = None if effects.mixes is None else partner_shares(effects.mixes, height, width)
            labels = batch_targets(self._source, request.indexes, self._order.seed, request.epoch, shares)
        batch: list[Any] = [images if self._views else images[0], labels]
        if self._with_index:
            batch.append(request.indexes.copy())
        if self._with_keys:
            batch.append(list(self._source.keys[request.indexes]))
        if crops:
            batch.append(crops if self._views else crops[0])
        return tuple(batch)

    def _samples(self, batch: tuple[Any, ...]) -> Iterator[tuple[Pixels, Overlay]]:
        """An image's views follow each other."""
        views = batch[0] if self._views else [batch[0]]
        targets = batch[1] if self._views and self._maskers else [batch[1]] * len(views)
        terms = [self._options[name] for name in ("scale", "bias") if name in self._options]
        is_last, overlay = self._options["channels_last"], self._source.kind.served_overlay
        for sample in range(len(views[0])):
            for images, own in zip(views, targets, strict=True):
                image, target = np.asarray(images[sample]), own[sample]
                levels = undo_level_map(np.moveaxis(image, 2, 0) if is_last else image, terms, "NCHW")
                yield levels, overlay(target if isinstance(target, str) else np.asarray(target))

    def _described(self) -> Iterable[object]:
        sizes = [framing.size for framing in self._framings(self._size)] or [self._whole_size()]
        shapes = dict.fromkeys(str(self._output().shape(1, height, width)[1:]) for width, height in sizes)
        views = f" in {len(self._views)} views" if self._views else ""
        return f"{self._dtype} {' and '.join(shapes)}{views}", self._augment != Augment() and self._augment


class _FetchedDataset:
    """Presents a fetched batch as the `Dataset` that `Cropper` and `MaskAssembler` read. Its rows are positions."""

    def __init__(self, fetched: Fetched, has_masks: bool = False) -> None:
        self._fetched: Any = fetched
        self._masks = fetched.masks() if has_masks else None

    @property
    def sizes(self) -> Ints:
        return cast(Ints, self._fetched.sizes)

    def near(self, positions: Ints) -> Near:
        if self._masks is None:
            return Near(self._fetched, None, positions)
        return Near(self._fetched, self._masks[0], self._masks[1][positions])


def _check_views(views: Sequence[View], augment: Augment | None) -> tuple[View, ...]:
    is_list = isinstance(views, Sequence) and all(isinstance(view, View) for view in views)
    if not is_list or not 1 <= len(views) <= _MOST_VIEWS:
        raise UsageError(f"views takes a list of 1 to {_MOST_VIEWS} pixmill.View(size, augment); got {views!r}")
    if augment is not None:
        raise UsageError("with views, each View has its own augment; leave out the loader's")
    if any(view.augment and view.augment.mixes for view in views):
        raise UsageError("views share their labels, so they cannot have MixUp or CutMix")
    return tuple(views)
