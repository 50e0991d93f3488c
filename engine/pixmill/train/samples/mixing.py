"""`pixmill.mix`: several datasets as one."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from xxhash import xxh3_64

from pixmill.base.arrays import Floats, Ints, Mask, Pixels, Take, read_only
from pixmill.base.columns import TextColumn
from pixmill.base.display import counted
from pixmill.base.errors import UsageError
from pixmill.store.manifest import Moments
from pixmill.store.rows.fields import FieldRows
from pixmill.targets.fields import Field, named_field
from pixmill.train.batch_request import Spread
from pixmill.train.samples.adapting import Servable, as_samples
from pixmill.train.samples.joint_fields import Conversions, LayerPart, join_fields, join_layers
from pixmill.train.samples.protocol import CropViews, Fetched, Release, Samples, Shares, in_turn
from pixmill.train.samples.unconverted import moments_of

if TYPE_CHECKING:
    from PIL.Image import Image


def mix(datasets: Sequence[Servable], weights: Sequence[float] | None = None) -> Mix:
    """Join several datasets into one that any loader takes. Classes that have the same name become one class.

    Without `weights`, the result is their concatenation. With them, each dataset gets its weight's share of every
    epoch, whatever its size. No pixel is copied. Of further fields, the mix has those that all datasets have.
    """
    if not isinstance(datasets, list | tuple) or not datasets:
        raise UsageError(f"mix takes a list of datasets, as in pixmill.mix([a, b]); got {datasets!r}")
    parts = [as_samples(dataset) for dataset in datasets]
    for part in parts:
        if part.kind is not parts[0].kind:
            raise UsageError(
                f"{parts[0]!r} has {parts[0].kind.plural} and {part!r} has {part.kind.plural}, which cannot share a "
                "batch; convert them with the same --task, or give each a loader of its own"
            )
        if part.deep != parts[0].deep:
            first, other = (_pixels_of(each) for each in (parts[0], part))
            raise UsageError(
                f"{parts[0]!r} has {first} and {part!r} has {other}, which cannot share a batch; convert them with "
                "the same --dtype, --channels and --nodata"
            )
    return Mix(parts, None if weights is None else _parse_weights(weights, parts))


def _pixels_of(part: Samples) -> str:
    if not part.deep:
        return "8-bit colour"
    return str(part.deep) + ("" if part.deep.nodata is None else f" with the no-data value {part.deep.nodata:g}")


def _parse_weights(weights: Any, parts: Sequence[Samples]) -> Floats:
    try:
        values = np.array(weights.tolist() if hasattr(weights, "tolist") else weights, np.float64)
    except (TypeError, ValueError):
        values = np.zeros(0)
    if values.shape != (len(parts),) or not (values >= 0).all() or not 0 < values.sum() < np.inf:
        raise UsageError(
            f"weights takes a number of 0 or more for each of {counted(len(parts), 'dataset')}, and not all 0; "
            f"got {weights!r}"
        )
    for part, weight in zip(parts, values.tolist(), strict=True):
        if weight and not len(part):
            raise UsageError(f"{part!r} has no rows to fill its share of the mix; leave it out, or give it weight 0")
    return np.asarray(values / values.sum())


class Mix(Samples):
    """The rows of several datasets, one dataset after another. `pixmill.mix` makes it."""

    dataset_ids: Ints
    """The number of the dataset that each row comes from."""

    def __init__(self, parts: Sequence[Samples], weights: Floats | None) -> None:
        self._parts, self._weights, self.deep = parts, weights, parts[0].deep
        counts = [len(part) for part in parts]
        self._starts = np.cumsum([0, *counts])
        self.dataset_ids = read_only(np.repeat(np.arange(len(parts), dtype=np.int32), counts))
        self.kind, self.channels = parts[0].kind, max(part.channels for part in parts)
        self.size = parts[0].size if len({part.size for part in parts}) == 1 else None
        self.total_bytes = sum(part.total_bytes for part in parts)
        self.row_bytes = max(1, sum(part.row_bytes * len(part) for part in parts) // max(1, sum(counts)))
        self.reads_ahead = any(part.reads_ahead for part in parts)
        self.has_stored_moments = all(part.has_stored_moments for part in parts)
        self.positions, self.shares = _joint_positions(parts), _joint_shares(parts, weights)

        with self.read_guard:
            self._fields, self._conversions = join_fields(parts, self.size)
            self._keys = TextColumn.concatenate([part.keys for part in parts])
        first = next(iter(self._fields.values()))
        self.classes, self._labels = list(first.classes), read_only(first.labels)

    def __reduce__(self) -> tuple[Any, ...]:
        return Mix, (self._parts, self._weights)

    def __repr__(self) -> str:
        shares = [""] * len(self._parts) if self._weights is None else [f"{each:.0%} " for each in self._weights]
        return f"<pixmill.mix of {', '.join(f'{s}{part!r}' for s, part in zip(shares, self._parts, strict=True))}>"

    @property
    def labels(self) -> Ints:
        return self._labels

    @property
    def keys(self) -> TextColumn:
        return self._keys

    @property
    def fields(self) -> Mapping[str, Field]:
        return self._fields

    def field_classes(self, name: str) -> list[str]:
        """Return the names of one field's joined classes, in the order of their ids."""
        return list(named_field(self._fields, name, self).classes)

    @property
    def placeholders(self) -> Mask:
        return np.concatenate([part.placeholders for part in self._parts])

    @cached_property
    def moments(self) -> tuple[Moments, float]:
        """The statistics of all the train splits together.

        Weights play no part, so that a mix for validation gets the same.
        """
        known = [(own, images) for own, images in dict.fromkeys(part.moments for part in self._parts) if own.count]
        if len(known) < 2 and all(len(own.sums) == self.channels for own, _ in known):
            return known[0] if known else (Moments(0, (), ()), 0)
        if self.deep:
            sums, squares, missing = map(tuple, np.sum([own.totals * (images / own.count) for own, images in known], 0))
            total = round(sum(images for _, images in known))
            return Moments(total, sums, squares, missing, known[0][0].unit), total
        levels = [np.array([own.sums, own.squares], np.float64) / own.count for own, _ in known]
        counts = [images for _, images in known]
        joint = np.average([np.broadcast_to(own, (2, self.channels)) for own in levels], axis=0, weights=counts)
        return moments_of(joint), sum(counts)

    @property
    def read_guard(self) -> AbstractContextManager[None]:
        return _all_guards(self._parts)

    def fetch(self, rows: Ints, spread: Spread = in_turn) -> Fetched:
        pieces = [
            _Piece(self._parts[number].fetch(own, spread), places, self._parts[number].channels, number)
            for number, places, own in self._divide(rows)
        ]
        return _FetchedMix(pieces, len(rows), self, self._conversions)

    def fingerprint(self) -> str:
        digest = xxh3_64(repr([(part.fingerprint(), len(part), part.classes) for part in self._parts]).encode())
        if self.shares:
            digest.update(self.shares.groups.astype("<i8").tobytes())
        return digest.hexdigest()

    def recorded_sizes(self, rows: Ints) -> Ints:
        sizes = np.empty((len(rows), 4), np.int64)
        for number, places, own in self._divide(rows):
            sizes[places] = self._parts[number].recorded_sizes(own)
        return sizes

    def advise(self, rows: Ints) -> Release:
        releases = [self._parts[number].advise(own) for number, _, own in self._divide(rows)]

        def release() -> None:
            for each in releases:
                each()

        return release

    def download(self, rows: Ints, threads: Executor, urgent: int, keep: bool, take: Take) -> object:
        held = [
            self._parts[number].download(own, threads, int(np.searchsorted(places, urgent)), keep, take)
            for number, places, own in self._divide(rows)
        ]
        return [each for each in held if each is not None] or None

    def _divide(self, rows: Ints) -> Iterator[tuple[int, Ints, Ints]]:
        """Yield each dataset that has some of `rows`: its number, their places among `rows`, and their rows in it."""
        owners = self.dataset_ids[rows]
        for number in np.flatnonzero(np.bincount(owners)).tolist():
            places = np.flatnonzero(owners == number)
            yield number, places, rows[places] - self._starts[number]


def _joint_positions(parts: Sequence[Samples]) -> Ints | None:
    if all(part.positions is None for part in parts):
        return None
    positions = [np.arange(len(part)) if part.positions is None else part.positions for part in parts]
    starts = np.cumsum([0, *(own.max(initial=-1) + 1 for own in positions)])
    return np.concatenate([own + start for own, start in zip(positions, starts, strict=False)])


def _joint_shares(parts: Sequence[Samples], weights: Floats | None) -> Shares | None:
    """Return the mix's sampling shares.

    A dataset that is itself a weighted mix divides its share by its own weights.
    """
    if weights is None and not any(part.shares for part in parts):
        return None
    groups, shares = [], list[float]()
    for part, weight in zip(parts, [*map(len, parts)] if weights is None else weights.tolist(), strict=True):
        own = part.shares or Shares(np.zeros(len(part), np.int64), np.ones(1))
        inner = own.weights * (np.bincount(own.groups, minlength=len(own.weights)) > 0)
        groups.append(own.groups + len(shares))
        shares += (weight * inner / (inner.sum() or 1)).tolist()
    return Shares(np.concatenate(groups), np.array(shares) / (sum(shares) or 1))


@contextmanager
def _all_guards(parts: Sequence[Samples]) -> Iterator[None]:
    with ExitStack() as stack:
        for part in parts:
            stack.enter_context(part.read_guard)
        yield


class _Piece(NamedTuple):
    """The fetched rows of one dataset."""

    fetched: Fetched
    places: Ints
    """Their positions among all the fetched rows."""
    channels: int
    dataset: int


class _FetchedMix(Fetched):
    """The fetched rows of a mix. A grey image among coloured ones gets three equal channels."""

    def __init__(self, pieces: list[_Piece], count: int, mix: Mix, conversions: Conversions) -> None:
        self._pieces, self._mix, self._conversions = pieces, mix, conversions
        self._owners, self._inner = np.empty((2, count), np.int64)
        for number, piece in enumerate(pieces):
            self._owners[piece.places], self._inner[piece.places] = number, np.arange(len(piece.places))

    @property
    def sizes(self) -> Ints:
        sizes = np.empty((len(self._owners), 2), np.int64)
        for piece in self._pieces:
            sizes[piece.places] = piece.fetched.sizes
        return sizes

    def crop(self, positions: Ints, views: CropViews, isolate: bool, filter: str = "bilinear") -> None:
        for number, piece in enumerate(self._pieces):
            if len(own := np.flatnonzero(self._owners[positions] == number)):
                shape = len(own), piece.channels
                crops = [(boxes[own], np.empty((*shape, *out.shape[2:]), out.dtype)) for boxes, out in views]
                piece.fetched.crop(self._inner[positions[own]], crops, isolate, filter)
                for (_, out), (_, cropped) in zip(views, crops, strict=True):
                    out[own] = cropped

    def image(self, position: int) -> Pixels:
        image = self._pieces[self._owners[position]].fetched.image(self._inner[position])
        return image if len(image) == self._mix.channels else np.repeat(image, self._mix.channels, axis=0)

    def pil_image(self, position: int) -> Image:
        piece = self._pieces[int(self._owners[position])]
        image = piece.fetched.pil_image(self._inner[position])
        return image if piece.channels == self._mix.channels else image.convert("RGB")

    def array(self) -> tuple[Pixels, Ints]:
        width, height = self._mix.size or (0, 0)
        images, start = np.empty((len(self._owners), self._mix.channels, height, width), self._mix.dtype), 0
        numbers = np.empty(len(images), np.int64)
        for piece in self._pieces:
            pixels, own = piece.fetched.array()
            images[start : start + len(own)], numbers[piece.places] = pixels[own], start + np.arange(len(own))
            start += len(own)
        return images, numbers

    def layer(self, name: str) -> tuple[FieldRows, Ints]:
        parts, raster = [], self._mix.fields[name].raster
        for piece in self._pieces:
            own_name, convert = self._conversions[name][piece.dataset]
            parts.append(LayerPart(*piece.fetched.layer(own_name), convert))
        assert raster
        starts = np.cumsum([0, *(len(piece.places) for piece in self._pieces)])
        return join_layers(parts, raster), starts[self._owners] + self._inner
