"""Serves a batch's targets. Each field builds its own part of the batch, with the helpers that are defined here."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from pixmill.base.arrays import Floats, Hashes, Ints, Pixels
from pixmill.base.errors import UsageError
from pixmill.base.faults import Rejected
from pixmill.base.hashing import draw
from pixmill.settings.recipe import Recipe
from pixmill.store.levels import undo_normalization
from pixmill.store.rows.fields import FieldRows
from pixmill.targets.fields import Field, named_field
from pixmill.targets.protocol import Overlay
from pixmill.train.augment import Augment
from pixmill.train.batch_request import BatchRequest
from pixmill.train.cropper import Cropper, Form, as_batch
from pixmill.train.geometry import PlanGeometry, enlarged
from pixmill.train.masks import MaskAssembler
from pixmill.train.output import Output
from pixmill.train.plans import Plan
from pixmill.train.samples.protocol import CropViews, Fetched, Samples
from pixmill.train.view_specs import Framing

_MIXINGS = {"mixup": "MixUp", "cutmix": "CutMix"}


def chosen_fields(samples: Samples, names: Sequence[str] | None) -> dict[str, Field]:
    """Return the fields that a `fields` keyword names. None stands for the first."""
    if names is None:
        return dict([next(iter(samples.fields.items()))])
    if not isinstance(names, list | tuple):
        raise UsageError(f"fields takes a list of names, such as {[*samples.fields]!r}; got {names!r}")
    return {name: named_field(samples.fields, name, samples) for name in names}


def check_mixing(augment: Augment, dataset: Samples, field: Field, members: Ints | None) -> None:
    """Raise `UsageError` if MixUp or CutMix cannot mix this field.

    `members` are the indexes that are served, or None for all.
    """
    kind = field.kind
    for keyword, name in _MIXINGS.items():
        if getattr(augment, keyword) and keyword not in kind.mixings:
            raise UsageError(f"{dataset!r} has {kind.plural}, which {name} cannot blend; leave out {keyword}")
    if augment.mixes and kind.label_serves and (field.labels[slice(None) if members is None else members] < 0).any():
        raise UsageError("MixUp and CutMix need a label for every image; pass ds.subset(ds.labels >= 0)")


class FieldServer:
    """Serves one field in all views of a loader, and keeps the memory for its batches."""

    def __init__(self, name: str, samples: Samples, framings: Sequence[Framing], threads: int) -> None:
        self.name, self.samples = name, samples
        self.moves = self.field.kind.follows_geometry
        self.maskers = [MaskAssembler() for _ in framings] if self.moves else []
        self._framings, self._threads = framings, threads
        self._cropper: Cropper | None = None

    @property
    def field(self) -> Field:
        return self.samples.fields[self.name]

    def cropper(self, recipe: Recipe) -> Cropper:
        if self._cropper is None:
            framings = [replace(each, output=self._output(each.output, recipe)) for each in self._framings]
            self._cropper = Cropper(Form(recipe.channels, self.samples.size, recipe.dtype), framings, self._threads)
        return self._cropper

    def _output(self, images: Output, recipe: Recipe) -> Output:
        """Return the output format of a field that holds a second image for each sample.

        If it has the images' channels and dtype, it is normalised as they are. Otherwise it keeps its values.
        """
        terms, channels = images.terms, recipe.channels
        if terms and not (channels == images.channels == self.samples.channels and recipe.dtype == self.samples.dtype):
            terms = np.ones(channels, np.float32), np.zeros(channels, np.float32)
        return Output(channels, terms, images.channels_last, recipe.deep)

    def overlay(self, batch: Any, sample: int, view: int) -> Overlay:
        """Return what `loader.show()` draws, from this field's part of one view."""
        overlay: Overlay = self.field.targets.batch_overlay(batch, sample)
        if overlay.picture is None or self._cropper is None:
            return overlay
        output = self._cropper.framings[view].output
        picture = np.moveaxis(overlay.picture, 2, 0) if output.channels_last else overlay.picture
        dtype = output.deep.dtype if output.deep else "uint8"
        return replace(overlay, picture=undo_normalization(picture, output.terms, "NCHW", dtype))


@dataclass
class FieldServing:
    """Gives a field what it needs to build its part of one batch. It implements `Serving`."""

    server: FieldServer
    request: BatchRequest
    fetched: Fetched
    plans: Sequence[Plan]
    shares: Floats | None
    seed: int

    @property
    def field(self) -> Field:
        return self.server.field

    @property
    def rows(self) -> Ints:
        return self.request.indexes

    @cached_property
    def sizes(self) -> Ints:
        return self.fetched.sizes

    @cached_property
    def views(self) -> list[PlanGeometry]:
        return [*map(PlanGeometry, self.plans)]

    @cached_property
    def _layer(self) -> tuple[FieldRows, Ints]:
        return self.fetched.layer(self.server.name)

    def draws(self) -> Hashes:
        positions = self.server.samples.positions  # A subset gets the same random numbers as the dataset.
        return draw(self.rows if positions is None else positions[self.rows], "target", self.seed, self.request.epoch)

    def ids(self) -> list[Ints]:
        pairs = zip(self.server.maskers, self.plans, strict=True)
        return [masker.assemble(*self._layer, self.sizes, plan, self.request.spread) for masker, plan in pairs]

    def pictures(self, recipe: Recipe, scale: int) -> list[NDArray[Any]]:
        fetched = _FetchedPictures(*self._layer, recipe, self.sizes * scale)
        plans = [enlarged(plan, scale) for plan in self.plans]
        return [*map(as_batch, self.server.cropper(recipe).assemble(fetched, plans, self.request.spread))]


class _FetchedPictures(Fetched):
    """Presents a field's pictures through the interface from which a `Cropper` reads images."""

    def __init__(self, stored: FieldRows, numbers: Ints, recipe: Recipe, sizes: Ints) -> None:
        self._stored, self._numbers, self._recipe, self._sizes = stored, numbers, recipe, sizes

    @property
    def sizes(self) -> Ints:
        return self._sizes

    def crop(self, positions: Ints, views: CropViews, isolate: bool, filter: str = "bilinear") -> None:
        from pixmill.imaging.cropping import crop_encoded, crop_pixels

        rows = self._numbers[positions]
        if (array := self._stored.array) is not None:
            crop_pixels(array, rows, views, isolate, filter, self._recipe.deep)
            return
        try:
            crop_encoded(self._recipe, self._stored.data, None, rows, views, isolate, filter)
        except Rejected as error:
            raise self._stored.damaged(rows[error.position]) from None

    def image(self, position: int) -> Pixels:
        return self._stored.pixels(self._numbers[position])

    def array(self) -> tuple[Pixels, Ints]:
        return cast(Pixels, self._stored.array), self._numbers
