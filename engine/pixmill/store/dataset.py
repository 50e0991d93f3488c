"""One split of a dataset, ready to index."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from pixmill.columns import Array, TextColumn
from pixmill.store.manifest import Manifest
from pixmill.store.split import map_columns, map_images


@dataclass(eq=False, repr=False)
class Dataset:
    """Made by `pixmill.open`. It pickles as its path and row count, never as pixels."""

    path: Path
    split: str
    images: Array
    """Read-only uint8 (N, C, H, W)."""
    labels: Array
    """Read-only int64 (N,), with -1 for no label."""
    keys: TextColumn
    details: Array
    """A record for each row: `source`, the original `width` and `height`, `group`, and digests."""
    manifest: Manifest

    @staticmethod
    def load(path: Path, manifest: Manifest, split: str, in_memory: bool) -> Dataset:
        images, columns = map_images(path, manifest, split), map_columns(path, manifest, split)
        if in_memory:
            images = np.array(images)
            images.flags.writeable = False
        return Dataset(path, split, images, columns.labels, columns.keys, columns.details, manifest)

    @property
    def classes(self) -> list[str]:
        return list(self.manifest.classes)

    @property
    def mean(self) -> tuple[float, ...] | None:
        """For each channel, on a 0-1 scale, from the train split alone. None where there is no train split."""
        return self.manifest.moments.mean

    @property
    def std(self) -> tuple[float, ...] | None:
        return self.manifest.moments.std

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: Any) -> tuple[Array, Any]:
        """An image and its label, or arrays of both for a slice or an array of indexes."""
        label = self.labels[index]
        return np.asarray(self.images[index]), label if label.ndim else int(label)

    def __iter__(self) -> Iterator[tuple[Array, int]]:
        return (self[index] for index in range(len(self)))

    def preprocess(self, image: object) -> Array:
        """The uint8 (C, H, W) row that `convert` would store for a path, bytes, a PIL image or an HWC array."""
        return self._preprocessor(image)

    @cached_property
    def _preprocessor(self) -> Callable[[object], Array]:
        from pixmill.imaging.preprocess import Preprocessor

        return Preprocessor(self.manifest.recipe, self.manifest.decoders, self.manifest.size)

    def __reduce__(self) -> tuple[Any, ...]:
        return Dataset.load, (self.path, self.manifest, self.split, False)

    def __repr__(self) -> str:
        return f"<pixmill.Dataset {str(self.path)!r} {self.split}: {self.images.shape}, {len(self.classes)} classes>"
