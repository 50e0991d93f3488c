"""`SourceDataset`: images decoded on demand, straight from what `convert` reads."""

import warnings
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import torch

from pixmill.base.arrays import Ints, Pixels
from pixmill.base.columns import TextColumn, chunks
from pixmill.base.display import printable
from pixmill.base.errors import ImageError, SourceError, UsageError
from pixmill.base.faults import Rejected
from pixmill.base.prefetch import prefetched
from pixmill.imaging.build import choose
from pixmill.imaging.renderer import Renderer
from pixmill.imaging.resizer import Resizer, whole
from pixmill.settings.declaration import settings_of
from pixmill.settings.keywords import CONVERT, with_keywords
from pixmill.settings.options import Inputs, PathLike
from pixmill.settings.recipe import (
    SPLIT_NAMES,
    Recipe,
    SourceOptions,
    check_choice,
)
from pixmill.settings.request import RecipeRequest
from pixmill.settings.values import check_switch
from pixmill.sources.classes import read_classes
from pixmill.sources.listing import Content, Listing
from pixmill.system import machine
from pixmill.torch.samples import SampleDataset, Transform
from pixmill.train.samples.protocol import Samples
from pixmill.train.samples.source import USUAL_SCALES, SourceSamples, list_source, splits_of
from pixmill.train.sampling import without_unlabelled

Sample = tuple[Any, ...]

_CHECKED_AT_ONCE = 64
_KEYWORDS = {
    *("size", "fit", "filter", "gray", "background", "exif", "bit_depth", "value_range", "alpha", "exact"),
    *("layout", "classes", "labels", "label_map"),
    *(each.keyword for each in settings_of(SourceOptions).values()),
} - {"keep_column"}
_SETTINGS = [each for each in CONVERT if each.keyword in _KEYWORDS]
"""The settings of `convert` that mean something without a stored dataset."""


class SourceDataset(SampleDataset):
    """A PyTorch dataset that decodes images on demand from any source that `convert` reads.

    It yields the same samples as `TorchDataset`, without a cache. Images are upright, at their own size or at `size`.

    `split` picks among the source's own splits; a source that has none is all train. Where only some images have a
    label, the others are left out unless `unlabelled` is set. The other keywords are those of `convert` that
    say how to read a source, such as `labels`, `label_column` and `classes`, and how to make its pixels, such as
    `size`, `fit` and `gray`. `help(SourceDataset)` lists them all.

    An image that cannot be decoded raises `ImageError`. `skip_rejects` decodes every image once, on all cores, when the
    dataset is made, and leaves out those that fail. So sample `i` is always that of `keys[i]`, and `rejects` maps the
    key of each image that was left out to the reason.

    `with_keys` adds the image's key to each sample. Without transforms, it can also be given to `Loader`,
    `TorchLoader` and `mix`, which crop its images natively.
    """

    @with_keywords(_SETTINGS)
    def __init__(
        self,
        source: PathLike | Sequence[PathLike],
        transform: Transform | None = None,
        target_transform: Transform | None = None,
        *,
        split: str = "train",
        pil: bool = False,
        skip_rejects: bool = False,
        unlabelled: bool = False,
        with_keys: bool = False,
        **settings: Any,
    ) -> None:
        super().__init__(transform, target_transform, pil)
        check_choice("split", split, tuple(SPLIT_NAMES))
        for name in ("gray", "exif", "exact"):
            check_switch(name, settings.get(name, False))
        if settings.get("classes") is not None:
            settings["classes"] = read_classes(settings["classes"])
        self._recipe, size = replace(RecipeRequest.of(**settings).recipe, scales=USUAL_SCALES), settings.get("size")
        if len(self._recipe.sizes) > 1:
            raise UsageError(f'size takes one size: N, "WxH" or a (W, H) tuple; got {size!r}')
        if size is None and (self._recipe.fit, self._recipe.filter) != (Recipe.fit, Recipe.filter):
            raise UsageError("fit and filter say how images are brought to a size; pass size as well")
        self._resizes, self._skips = size is not None, check_switch("skip_rejects", skip_rejects)
        unlabelled, self._with_keys = check_switch("unlabelled", unlabelled), check_switch("with_keys", with_keys)
        inputs = Inputs.of(source, labels=settings.get("labels", ()), label_map=settings.get("label_map"))
        listing, self._name = list_source(inputs, self._recipe), ", ".join(map(printable, inputs.sources))
        rows = np.flatnonzero(np.maximum(listing.splits, 0) == SPLIT_NAMES[split])
        if not len(rows):
            raise SourceError(f"{self._name}: has no split {split!r}; choose {' or '.join(splits_of(listing))}")
        if not unlabelled:
            rows = rows[without_unlabelled(np.ones(len(rows), bool), listing.labels[rows])]
        self._listing = listing.take(rows)
        self._decoders = choose(self._recipe) if self._resizes else {}
        self.rejects: dict[str, str] = {}
        if self._skips:
            self._drop_rejects(self._name)

    def _drop_rejects(self, where: str) -> None:
        rows, cores = self._listing.in_reading_order(np.arange(len(self))), machine.usable_cores()
        check = partial(_rejects_among, self._listing, self._recipe, choose(self._recipe))
        parts = (rows[part] for part in chunks(len(rows), _CHECKED_AT_ONCE))
        reasons = dict(sorted(chain.from_iterable(prefetched(check, parts, cores, 2 * cores))))
        if not reasons:
            return
        self.rejects = {self.keys[row]: reason for row, reason in reasons.items()}
        key, reason = next(iter(self.rejects.items()))
        told = (
            f"{where}: {len(reasons):,} of {len(self):,} images cannot be decoded, such as {printable(key)}: {reason}"
        )
        if 2 * len(reasons) > len(self):
            raise SourceError(f"{told}; that is most of them, so repair or remove those files")
        warnings.warn(f"{told}; they are left out, and `rejects` names them all", stacklevel=4)
        self._listing = self._listing.take(np.delete(np.arange(len(self)), list(reasons)))

    @property
    def classes(self) -> list[str]:
        return list(self._listing.classes)

    @property
    def keys(self) -> TextColumn:
        return self._listing.keys

    @property
    def targets(self) -> Ints:
        return self._listing.labels.astype(np.int64)

    def as_samples(self) -> Samples:
        """Return the images as a loader reads them."""
        if self.transform is not None or self.target_transform is not None:
            raise UsageError(f"{self!r} has transforms, which a loader would not run; give them to the loader instead")
        return self._images()

    def _images(self) -> Samples:
        return SourceSamples(self._listing, self._recipe, self._name, self._resizes)

    def __len__(self) -> int:
        return len(self._listing)

    def __getitem__(self, index: int) -> Sample:
        return self._read([index])[0]

    def __getitems__(self, indexes: Sequence[int]) -> list[Sample]:
        if type(self).__getitem__ is not SourceDataset.__getitem__:  # DataLoader must not bypass a subclass's own.
            return [self[index] for index in indexes]
        return self._read(indexes)

    @staticmethod
    def collate(samples: Sequence[Sample]) -> tuple[Any, ...]:
        """Collate samples, as a `collate_fn`.

        Tensors of one shape are stacked. Images of different sizes, and PIL images, stay a list.
        """
        return tuple(_gather(list(part)) for part in zip(*samples, strict=True))

    def _read(self, indexes: Sequence[int]) -> list[Sample]:
        rows = np.array([range(len(self))[index] for index in indexes], np.int64)
        distinct = self._listing.in_reading_order(rows).tolist()
        contents = dict(zip(distinct, self._listing.parcel(np.array(distinct, np.int64)).read(), strict=True))
        renderer = Renderer(self._recipe, self._decoders) if self._resizes else None
        return [self._decode(row, contents[row], renderer) for row in rows.tolist()]

    def _decode(self, row: int, content: Content, renderer: Renderer | None) -> Sample:
        try:
            if isinstance(content, Rejected):
                raise content
            if renderer is None:
                planes = _full_size(content, self._recipe)
            else:
                planes = np.empty(self._recipe.shapes[0], np.uint8)
                renderer.render(content, [planes])
        except Rejected as reject:
            fix = (
                "it has changed since the dataset was made" if self._skips else "pass skip_rejects=True to leave it out"
            )
            raise ImageError(f"{printable(self.keys[row])}: {reject}; {fix}") from None
        sample = self._sample(planes, int(self._listing.labels[row]))
        return (*sample, self.keys[row]) if self._with_keys else sample


def _rejects_among(listing: Listing, recipe: Recipe, decoders: Collection[str], rows: Ints) -> list[tuple[int, str]]:
    """Return each of `rows` that cannot be decoded, with the reason. A small size decodes fastest."""
    renderer, planes, found = Renderer(recipe, decoders), np.empty(recipe.shapes[0], np.uint8), []
    for row, content in zip(rows.tolist(), listing.parcel(rows).read(), strict=True):
        try:
            if isinstance(content, Rejected):
                raise content
            renderer.render(content, [planes])
        except Rejected as reject:
            found.append((row, str(reject)))
    return found


def _full_size(content: bytes | Pixels, recipe: Recipe) -> Pixels:
    if isinstance(content, bytes):
        return Resizer(recipe).planes(content)[0]
    _, height, width = content.shape
    planes = np.empty((recipe.channels, height, width), np.uint8)
    Resizer(recipe).from_planes(content, [whole(planes, (0, 0, width, height))], "box")
    return planes


def _gather(items: list[Any]) -> Any:
    try:
        return torch.utils.data.default_collate(items) if len(set(map(_shape, items))) == 1 else items
    except TypeError:  # Such as PIL images, which have no batched form.
        return items


def _shape(item: Any) -> object:
    if isinstance(item, dict | tuple | list):
        return tuple(map(_shape, item.values() if isinstance(item, dict) else item))
    return tuple(getattr(item, "shape", ()))
