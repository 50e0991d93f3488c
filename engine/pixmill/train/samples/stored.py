"""A stored split as `Samples`. This is the only file of the loaders that knows how rows are stored."""

from __future__ import annotations

import math
from collections.abc import Mapping
from concurrent.futures import Executor
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from xxhash import xxh3_64

from pixmill.base.arrays import Ints, Mask, Pixels, Take
from pixmill.base.columns import TextColumn
from pixmill.store.dataset import Dataset
from pixmill.store.manifest import Moments
from pixmill.store.rows.fields import FieldRows
from pixmill.store.truncation import ReadGuard
from pixmill.system import maps
from pixmill.targets.fields import Field
from pixmill.targets.kinds import needs_format_3
from pixmill.train.batch_request import Spread
from pixmill.train.readahead import ReadAhead
from pixmill.train.samples.protocol import CropViews, Fetched, Release, Samples, in_turn

if TYPE_CHECKING:
    from PIL.Image import Image


class StoredSamples(Samples):
    """A whole split: fixed rows, a pack or CIFAR files, on a disk or in a bucket."""

    has_stored_moments = True

    def __init__(self, dataset: Dataset) -> None:
        dataset.check_files()
        self._dataset, manifest = dataset, dataset.manifest
        storage = manifest.storage
        self.classes, self.channels, self.kind = dataset.classes, manifest.recipe.channels, manifest.kind
        self.deep = deep if (deep := manifest.recipe.deep) and not deep.is_picture else None
        if dataset.is_packed:  # Its index may be lost, which must not move the order, so it does not count.
            self.total_bytes = manifest.files[f"{dataset.split}/{storage.file_name}"].size
            self.row_bytes = max(1, self.total_bytes // max(1, len(dataset)))
        else:
            self.size, self.row_bytes = manifest.size, math.prod(manifest.shape) * np.dtype(self.dtype).itemsize
            self.total_bytes = self.row_bytes * len(dataset)
        if needs_format_3(manifest.recipe):  # Saved states of earlier formats have an order that counts no masks.
            self.total_bytes += sum(manifest.files[f"{dataset.split}/{each.file_name}"].size for each in storage.fields)
            self.row_bytes = max(1, self.total_bytes // max(1, len(dataset)))
        self._readers = [] if dataset.is_in_bucket else _readers_of(dataset)
        self.reads_ahead = dataset.is_in_bucket or bool(self._readers)

    def __len__(self) -> int:
        return len(self._dataset)

    def __reduce__(self) -> tuple[Any, ...]:
        return StoredSamples, (self._dataset,)

    def __repr__(self) -> str:
        return repr(self._dataset)

    @property
    def labels(self) -> Ints:
        return self._dataset.labels

    @property
    def keys(self) -> TextColumn:
        return self._dataset.keys

    @property
    def fields(self) -> Mapping[str, Field]:
        return self._dataset.stored_fields

    @property
    def placeholders(self) -> Mask:
        return self._dataset.placeholders

    @property
    def moments(self) -> tuple[Moments, float]:
        manifest = self._dataset.manifest
        return manifest.moments, manifest.moments.count / math.prod(manifest.size)

    @property
    def read_guard(self) -> ReadGuard:
        return self._dataset.read_guard

    def fetch(self, rows: Ints, spread: Spread = in_turn) -> Fetched:
        return _StoredRows(self._dataset, rows)

    def fingerprint(self) -> str:
        dataset, digest = self._dataset, xxh3_64()
        for column in (dataset.keys.blob, dataset.labels, dataset.details["pixels"]):
            digest.update(np.ascontiguousarray(column).reshape(-1).data)
        if len(dataset) and self.size:
            digest.update(dataset.images[[0, -1]].tobytes())
        return digest.hexdigest()

    def recorded_sizes(self, rows: Ints) -> Ints:
        details = self._dataset.details[rows]
        return np.column_stack([self._dataset.sizes[rows], details["width"], details["height"]]).astype(np.int64)

    def advise(self, rows: Ints) -> Release:
        with self.read_guard:  # A pack's offsets are mapped too.
            asked = [(reader, reader.spans(rows)) for reader in self._readers]
        for reader, spans in asked:
            reader.fetch(spans)

        def release() -> None:
            for reader, spans in asked:
                reader.release(spans)

        return release

    def download(self, rows: Ints, threads: Executor, urgent: int, keep: bool, take: Take) -> object:
        return self._dataset.fetch_ahead(rows, threads, urgent, keep, take)


def _readers_of(dataset: Dataset) -> list[ReadAhead]:
    """Return one for each mapped file that holds something of every row."""
    fields = dataset.near(np.arange(0)).fields
    if not dataset.is_packed and not fields:
        return [reader] if (reader := ReadAhead.of(dataset.images)) else []
    files = [*dataset.stored_rows().maps, *(own.data for own in fields.values())]
    layers = [(maps.mapping_of(layer.values), layer) for layer in files]
    return [ReadAhead(mapping, layer.values, layer.offsets.__getitem__) for mapping, layer in layers if mapping]


class _StoredRows(Fetched):
    """Fetched rows of a stored split.

    Each read waits only for the rows that it needs, so a batch is cropped while the rest of it downloads.
    """

    def __init__(self, dataset: Dataset, rows: Ints) -> None:
        self._dataset, self._rows = dataset, rows

    @property
    def sizes(self) -> Ints:
        return np.asarray(self._dataset.sizes[self._rows])

    def crop(self, positions: Ints, views: CropViews, isolate: bool, filter: str = "bilinear") -> None:
        near = self._dataset.near(self._rows[positions])
        near.rows.crop(near.numbers, views, isolate, filter)

    def image(self, position: int) -> Pixels:
        return self._dataset.image(self._rows[position])

    def pil_image(self, position: int) -> Image:
        return self._dataset.pil_image(self._rows[position])

    def array(self) -> tuple[Pixels, Ints]:
        near = self._dataset.near(self._rows)
        return cast(Pixels, near.rows.array), near.numbers

    def layer(self, name: str) -> tuple[FieldRows, Ints]:
        near = self._dataset.near(self._rows)
        return near.fields[name], near.numbers
