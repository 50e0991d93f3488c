"""`DetectionDataset`: a detection set for `DataLoader`, with YOLOv5's collate."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from pixmill.base.hashing import draw
from pixmill.settings.keywords import with_habits
from pixmill.settings.recipe import Size, check_whole
from pixmill.store.dataset import Dataset
from pixmill.torch.dataset import open_served
from pixmill.torch.seeding import SeededDataset
from pixmill.train.detection import Composer
from pixmill.train.letterbox import boxes_of
from pixmill.train.mosaic import Mosaic
from pixmill.train.samples.adapting import as_samples
from pixmill.train.samples.protocol import Samples

BoxedSample = tuple[Any, Any, str, Any]


class DetectionDataset(SeededDataset):
    """A detection set as a PyTorch map-style dataset.

    A sample is a uint8 (C, H, W) tensor, its float32 (n, 6) targets, its key, and its original height and width.

    Pass `collate_fn` to the `DataLoader`: it gives the batches of `DetectionLoader` as tensors. Augmentation follows
    PyTorch's seed. With `epochs`, call `set_epoch` before each pass. `size` is that of `DetectionLoader`.
    """

    @with_habits({})
    def __init__(
        self,
        dataset: Dataset | Samples | str | os.PathLike[str],
        augment: Mosaic | None = None,
        *,
        split: str | None = None,
        epochs: int | None = None,
        size: int | str | Size | None = None,
    ) -> None:
        super().__init__()
        self.dataset = open_served(dataset, split)
        self._samples = as_samples(self.dataset)
        self._rows, self._composer = np.arange(len(self._samples)), Composer(self._samples, augment, epochs, size)
        self._epoch = torch.zeros((), dtype=torch.int64).share_memory_()  # Persistent workers see it change.

    @property
    def classes(self) -> list[str]:
        return list(boxes_of(self._samples).classes)

    def set_epoch(self, epoch: int) -> None:
        self._epoch.fill_(check_whole("epoch", epoch, 0))

    def _seed_once(self) -> None:
        """Do nothing: the rank enters each draw, so PyTorch's seed is enough."""

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> BoxedSample:
        draws = draw(torch.randint(1 << 62, (1,)).numpy(), "lot", self._own_rank())
        images = np.empty((1, *self._composer.shape), np.uint8)
        with self._samples.read_guard:
            _, targets, keys, shapes = self._composer.compose(
                self._rows[[int(index)]], draws, self._rows, int(self._epoch), images
            )
        return torch.from_numpy(images[0]), torch.from_numpy(targets), keys[0], torch.from_numpy(shapes[0])

    @staticmethod
    def collate_fn(samples: Sequence[BoxedSample]) -> tuple[Any, Any, list[str], Any]:
        images, targets, keys, shapes = zip(*samples, strict=True)
        joined = torch.cat(targets)
        joined[:, 0] = torch.repeat_interleave(torch.tensor([len(own) for own in targets]))
        return torch.utils.data.default_collate(images), joined, list(keys), torch.stack(shapes)
