"""`pixmill.Loader`: batches of images and labels."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from pixmill.base.arrays import Hashes, Ints, Pixels
from pixmill.base.errors import UsageError
from pixmill.imaging.deep.values import as_floats
from pixmill.settings.habits import LOADER_HABITS
from pixmill.settings.keywords import with_habits
from pixmill.settings.recipe import Size, check_choice
from pixmill.settings.values import check_number, check_size, check_switch
from pixmill.store.levels import LAYOUTS, Normalize, normalization_terms, undo_normalization
from pixmill.store.manifest import Moments
from pixmill.system import machine
from pixmill.targets.fields import Field, tiles_of
from pixmill.targets.protocol import Overlay
from pixmill.train.augment import Augment
from pixmill.train.batch_request import BatchRequest, Schedule
from pixmill.train.buffers import GrowingPool
from pixmill.train.cropper import Cropper, Images, as_batch, view_draws
from pixmill.train.deep import check_effects
from pixmill.train.effects import operations_of
from pixmill.train.epochs import EpochLoader
from pixmill.train.fields import FieldServer, FieldServing, check_mixing, chosen_fields
from pixmill.train.mixup import draw_mixes, partner_shares
from pixmill.train.output import Output
from pixmill.train.plans import whole_plan
from pixmill.train.samples.adapting import Servable
from pixmill.train.sampling import Balance
from pixmill.train.view_specs import Framing, Transform, View, check_augment, check_transform

if TYPE_CHECKING:
    from pixmill.train.transforms.translation import Translation

_MOST_CROP_THREADS = 64
_MOST_VIEWS = 64


class LoaderKeywords(TypedDict, total=False):
    """The keywords that a subclass passes on to `Loader`. A test checks them against its signature."""

    shuffle: bool
    drop_last: bool
    seed: int
    normalize: Normalize
    augment: Augment | None
    transform: Transform | None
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
    fields: Sequence[str] | None


class Loader(EpochLoader[tuple[Any, ...]]):
    """Yields (images, labels): float32, or as stored with `normalize=False`, and int64. Batches are the caller's own.

    `dataset` is an open dataset, a `mix`, or raw images as a path or a `SourceDataset`. `with_keys` adds a list of the
    samples' names to each batch, after the indexes of `with_index`.

    In place of labels, tags and values come as float32 (N, K), and captions as a list with one str for each image.

    With MixUp or CutMix the labels are float32 (N, classes) probabilities. `with_index` adds each sample's index in
    `dataset`. `balance` draws from the classes equally, or by weights. `placeholders` also serves the rows that stand
    in for rejected images. Data larger than `memory` is read ahead in blocks and shuffled within a window. `threads`
    assemble batches ahead of their use; their number never changes a batch.

    Where only some images have a label, a shuffled epoch leaves out the others. `unlabelled` serves them too, with the
    label -1, and so does `shuffle=False`, which serves every image in order.

    With `size`, each image is cropped and resized: at random with `Augment(resized_crop=...)` or `window=...`, and
    otherwise to the `crop_fraction` in its centre. With `views`, the images are a list with a batch for each.
    `with_crops` adds each sample's left, top, width, height and flipped, as int64 (N, 5) or a list of those.

    `transform` takes torchvision's or timm's transforms, or any function, in place of `size` and `augment`. The batch
    holds what it returns; only PIL images are then converted as `normalize` says. `explain()` says which steps the C
    kernels run, and `is_native` whether they run all.

    A dataset of masks gives int64 (N, H, W) in place of the labels, moved as the images are, and with views a list.

    `fields` names some of the dataset's targets, and the labels' place then holds a dict with a batch of each. Masks,
    boxes and paired pictures follow every crop, flip and warp of their image. Without it, the first field is served.
    """

    @with_habits(LOADER_HABITS)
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
        transform: Transform | None = None,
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
        fields: Sequence[str] | None = None,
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
        if fields is None and (kind := source.kind).loader != "pixmill.Loader":
            raise UsageError(f"{dataset!r} has {kind.plural}, which this loader cannot serve; use {kind.loader}")
        self._field_names, self._is_named = [*chosen_fields(source, fields)], fields is not None
        self._moved = [field.kind for field in self._fields.values() if field.kind.follows_geometry]
        self._augment = check_augment(augment)
        self._with_index, self._with_crops = (
            check_switch("with_index", with_index),
            check_switch("with_crops", with_crops),
        )
        self._views = () if views is None else _check_views(views, augment)
        self._transform, self._normalize, self._channels_last = transform, normalize, layout == "NHWC"
        if transform is not None:
            check_transform(transform, augment=augment, views=views)
        self._transforms = [view.transform for view in self._views] or [transform]
        if with_crops and any(each is not None for each in self._transforms):
            raise UsageError("with_crops reports the crops of an Augment, and not those of a transform; leave it out")
        self._crop_fraction: float | None = None
        if crop_fraction is not None:
            self._crop_fraction = check_number("crop_fraction", crop_fraction, 0.01, 1)
            if all(each is not None for each in self._transforms):
                check_transform(self._transforms[0], crop_fraction=crop_fraction)
            if all(each and each.random_crop for each in [view.augment for view in self._views] or [augment]):
                raise UsageError("crop_fraction takes the centre and augment a random part; give one of them")
        self._crop_threads = min(machine.usable_cores(), _MOST_CROP_THREADS) if threads is None else self._threads
        for field in self._fields.values():
            check_mixing(self._augment, source, field, self._members)
        self._buffers = GrowingPool(self._batches_in_flight)
        self.size = size

    @property
    def _fields(self) -> dict[str, Field]:
        """The served fields. They stay with the dataset, so that a pickle of the loader holds no copy of them."""
        return chosen_fields(self._source, self._field_names)

    @property
    def size(self) -> int | str | Size | None:
        """Set it to change the size from the next pass on."""
        return self._size

    @size.setter
    def size(self, size: int | str | Size | None) -> None:
        if size is not None and self._views:
            raise UsageError("with views, each View has its own size; leave out the loader's")
        if self._transform is not None:
            check_transform(self._transform, size=size)
        crops = self._augment.random_crop or self._crop_fraction or self._with_crops
        is_whole = not (size is not None or self._views or self._transform is not None or crops)
        translations = [None if each is None else self._translate(each) for each in self._transforms]
        views = [(view.size, view.augment) for view in self._views] or [(size, self._augment)]
        self._framings = [
            self._transform_framing(translation) if translation else self._augment_framing(*view, is_whole)
            for view, translation in zip(views, translations, strict=True)
        ]
        self._size, self._translations = size, translations
        self._cropper = None if is_whole else Cropper(self._source, self._framings, self._crop_threads)
        self._servers = [
            FieldServer(name, self._source, self._framings, self._crop_threads if self._cropper else 1)
            for name in self._field_names
        ]

    @property
    def is_native(self) -> bool:
        """Whether no step of a transform runs in Python."""
        return all(each.is_native for each in self._translations if each)

    def explain(self) -> str:
        """Return a line for each step of each view, which says where it runs and, if that is in Python, why."""
        pairs = zip(self._translations, self._framings, strict=True)
        texts = [each.explain() if each else f"native  {framing.augment!r}" for each, framing in pairs]
        return "\n".join(f"view {number}\n{text}" for number, text in enumerate(texts)) if self._views else texts[0]

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        if any(self._translations):  # A script may change its transform between epochs.
            self.size = self._size
        return super().__iter__()

    def _translate(self, transform: Transform) -> "Translation":
        from pixmill.train.transforms.translation import translate

        if deep := self._source.deep:
            raise UsageError(
                f"the dataset has {deep}, and a loader's transform needs 8-bit colour; pass size and augment, or give "
                "the transform to TorchDataset"
            )
        translation = translate(transform, self._source.channels, None)
        if self._moved and not translation.is_native:
            raise UsageError(
                f"{self._moved[0].plural} can follow only the steps that the kernels run; replace those that run in "
                f"Python, or use TorchDataset\n{translation.explain()}"
            )
        return translation

    def _transform_framing(self, translation: "Translation") -> Framing:
        form = translation.form
        if not translation.is_native:
            return Framing(translation.operation, form.output())
        if form.type == "pil":
            return Framing(translation.operation, self._output(form.channels))
        self._check_no_normalize()
        return Framing(translation.operation, form.output(self._channels_last))

    def _augment_framing(self, size: int | str | Size | None, augment: Augment | None, is_whole: bool) -> Framing:
        augment, channels = check_augment(augment), self._source.channels
        cropped = self._whole_size() if size is None else check_size(size)
        output = self._output(channels)
        if output.deep:
            check_effects(augment, output.deep)
            means, zeros = np.zeros(0, np.uint8), None
        else:
            means = np.rint(255 * np.array(self._moments().mean or [0.5] * channels)).astype(np.uint8)
            zeros = None if output.terms and not augment.mixes else output.zero_levels()
        operation = operations_of(augment, means, zeros, None if is_whole else cropped, self._crop_fraction or 1)
        return Framing(operation, output, augment)

    def _check_no_normalize(self) -> None:
        if not isinstance(self._normalize, bool):
            raise UsageError("the transform makes its own tensors; put Normalize into it, and leave out normalize")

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

    def _moments(self) -> Moments:
        """Return the statistics to normalise by.

        Unconverted images must be read for these, so that is done only if they are used.
        """
        is_known = self._normalize is True or self._source.has_stored_moments
        return self._source.moments[0] if is_known else Moments(0, (), ())

    def _output(self, channels: int) -> Output:
        """Return the form that `normalize` and `layout` ask for."""
        normalize = "unit" if self._normalize is True and not len(self._source) else self._normalize
        deep = self._source.deep
        return Output(
            channels, normalization_terms(normalize, self._moments(), channels, deep), self._channels_last, deep
        )

    def _schedule(self) -> Schedule:
        if self._cropper is None:
            return super()._schedule()
        # Python steps that cannot go to other processes use the global generators, so they need the caller's thread.
        in_caller = self._crop_threads and any(
            each and not (each.is_native or each.rest.pickled) for each in self._translations
        )
        # The threads share each batch, since one for each would take gigabytes on a large machine.
        threads = 0 if in_caller else min(self._crop_threads, 2)
        return Schedule(threads, ahead=2, run_batches=1, helpers=self._crop_threads)

    def _plan(self, draws: Hashes) -> Hashes | tuple[Ints, Ints | None]:
        """Draw the augmentations of a run of batches at once, where rows are used whole and so have a known size."""
        if self._cropper:
            return draws
        width, height = size = self._whole_size()
        steps = self._framings[0].operation.draw(draws, np.broadcast_to(size, (len(draws), 2)))
        return steps, draw_mixes(self._augment, draws, height, width)

    def _finish(self, view: int, images: Images, draws: Hashes) -> NDArray[Any]:
        """Return one view's batch, after the steps of its transform that run in Python."""
        translation = self._translations[view]
        if not translation or translation.is_native:
            return as_batch(images)
        results = translation.rest.arrays(images, view_draws(draws, view), self._crop_threads)
        batch = as_batch([array for array, _ in results])
        if not (results[0][1] and batch.dtype == np.uint8):
            self._check_no_normalize()
            return np.ascontiguousarray(np.moveaxis(batch, 1, -1)) if self._channels_last else batch
        output = self._output(batch.shape[1])
        out = np.empty(output.shape(len(batch), *batch.shape[2:]), output.dtype)
        output.write(batch, np.arange(len(batch)), out)
        return out

    def _assemble(self, request: BatchRequest) -> tuple[Any, ...]:
        fetched = self._source.fetch(request.indexes, request.spread)
        crops: list[Ints] = []
        if self._cropper:
            draws = request.plan[request.part]
            plans = self._cropper.draw(fetched, draws)
            made = self._cropper.assemble(fetched, plans, request.spread)
            images = [self._finish(view, each, draws) for view, each in enumerate(made)]
            crops = self._cropper.report(fetched, draws, plans) if self._with_crops else []
            mixes, (width, height) = plans[0].mixes, plans[0].ends[0].tolist()
        else:
            (steps, mixes), output, (width, height) = request.plan, self._framings[0].output, self._whole_size()
            steps, mixes = steps[request.part], None if mixes is None else mixes[request.part]
            images = [self._buffers.array(output.shape(len(steps), height, width), output.dtype)]
            output.write(*fetched.array(), images[0], steps, mixes)
            plans = [whole_plan(steps, fetched.sizes, mixes)] if self._moved else []
        shares, targets = None if mixes is None else partner_shares(mixes, height, width), {}
        for server in self._servers:
            own = server.field.targets.batch(FieldServing(server, request, fetched, plans, shares, self._order.seed))
            targets[server.name] = own[0] if server.moves and not self._views else own
        batch: list[Any] = [images if self._views else images[0], targets if self._is_named else targets.popitem()[1]]
        if self._with_index:
            batch.append(request.indexes.copy())
        if self._with_keys:
            batch.append(list(self._source.keys[request.indexes]))
        if crops:
            batch.append(crops if self._views else crops[0])
        return tuple(batch)

    def _samples(self, batch: tuple[Any, ...]) -> Iterator[tuple[Pixels, list[Overlay]]]:
        """Yield the batch's pictures with their targets. An image's views follow each other."""
        views = batch[0] if self._views else [batch[0]]
        targets = batch[1] if self._is_named else dict.fromkeys(self._fields, batch[1])
        for sample in range(len(views[0])):
            for view, images in enumerate(views):
                image, overlays = np.asarray(images[sample]), {}
                for server in self._servers:
                    own = targets[server.name][view] if server.moves and self._views else targets[server.name]
                    overlays[server.name] = server.overlay(own, sample, view)
                levels = self._levels(view, np.moveaxis(image, 2, 0) if self._channels_last else image)
                yield levels, tiles_of(self._fields, overlays)

    def _levels(self, view: int, image: NDArray[Any]) -> Pixels:
        """Undo a view's normalisation. What Python steps did is unknown, so their floats are stretched to 0-255."""
        translation, output = self._translations[view], self._framings[view].output
        if output.deep:
            return as_floats(undo_normalization(image, output.terms, "NCHW", output.deep.dtype), output.deep)
        if translation and not translation.is_native and image.dtype != np.uint8:
            return undo_normalization(np.rint(255 * (image - image.min()) / (np.ptp(image) or 1)), None, "NCHW")
        return undo_normalization(image, output.terms if image.dtype != np.uint8 else None, "NCHW")

    def _described(self) -> Iterable[object]:
        views = f" in {len(self._views)} views" if self._views else ""
        if any(self._translations):
            return (f"{'native' if self.is_native else 'partly Python'} transform{views}",)
        sizes, output = [view.size for view in self._views] or [self._size], self._framings[0].output
        sides = [self._whole_size() if size is None else check_size(size) for size in sizes]
        shapes = dict.fromkeys(str(output.shape(1, height, width)[1:]) for width, height in sides)
        return f"{output.dtype} {' and '.join(shapes)}{views}", self._augment != Augment() and self._augment


def _check_views(views: Sequence[View], augment: Augment | None) -> tuple[View, ...]:
    is_list = isinstance(views, Sequence) and all(isinstance(view, View) for view in views)
    if not is_list or not 1 <= len(views) <= _MOST_VIEWS:
        raise UsageError(f"views takes a list of 1 to {_MOST_VIEWS} pixmill.View(size, augment); got {views!r}")
    if augment is not None:
        raise UsageError("with views, each View has its own augment; leave out the loader's")
    if any(view.augment and view.augment.mixes for view in views):
        raise UsageError("views share their labels, so they cannot have MixUp or CutMix")
    return tuple(views)
