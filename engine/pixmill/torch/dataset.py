"""`TorchDataset`: a converted dataset for `DataLoader` and any transform."""

import os
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from pixmill.base.errors import UsageError
from pixmill.settings.values import check_switch
from pixmill.store import opening
from pixmill.store.dataset import Dataset
from pixmill.torch.samples import SampleDataset, Transform
from pixmill.train.samples.adapting import HasSamples, as_samples
from pixmill.train.samples.protocol import Samples
from pixmill.train.sampling import indexed_rows


class TorchDataset(SampleDataset):
    """A sample is a uint8 (C, H, W) tensor, or with `pil` a PIL image, and its label, each after its transform.

    It takes an open dataset, a mix, or a path and a `split`, and pickles without its pixels. `dataset` holds the rows
    that are served. Where only some images have a label, the others are left out unless `unlabelled` is set.
    `placeholders` serves every row, also those that stand in for rejected images. `with_keys` adds the row's name to
    each sample.

    Pixels of uint16 or float32 come as float32 with their stored values, missing ones included.

    A mask comes as an int64 (H, W) tensor. `transforms` takes the image and the mask together, as torchvision's v2
    transforms do, and returns both. It runs after the other two.
    """

    def __init__(
        self,
        dataset: Dataset | Samples | str | os.PathLike[str],
        transform: Transform | None = None,
        target_transform: Transform | None = None,
        *,
        split: str | None = None,
        pil: bool = False,
        placeholders: bool = False,
        unlabelled: bool = False,
        transforms: Callable[[Any, Any], tuple[Any, Any]] | None = None,
        with_keys: bool = False,
    ) -> None:
        super().__init__(transform, target_transform, pil)
        self.dataset = dataset = open_served(dataset, split, placeholders, unlabelled)
        self._samples, self._with_keys = as_samples(dataset), check_switch("with_keys", with_keys)
        if (kind := self._samples.kind).loader != "pixmill.Loader":
            raise UsageError(
                f"{dataset!r} has {kind.plural}, which TorchDataset cannot serve; use pixmill.torch.DetectionDataset"
            )
        if transforms is not None and not (callable(transforms) and self._samples.ignore_id is not None):
            raise UsageError("transforms takes a function of an image and its mask; for images alone, pass transform")
        self.transforms = transforms
        if transforms is not None:
            _mask_type()  # Forked workers then need not import torchvision in every epoch.

    def _transforms(self) -> object:
        return super()._transforms(), self.transforms

    @property
    def classes(self) -> list[str]:
        return list(self._samples.classes)

    @cached_property
    def class_to_idx(self) -> dict[str, int]:
        """Each class's id, as in `ImageFolder`."""
        return {name: number for number, name in enumerate(self.classes)}

    @property
    def targets(self) -> NDArray[Any]:
        """The labels, or the dataset's own `targets` where it has tags or values."""
        return np.asarray(getattr(self.dataset, "targets", self._samples.labels))

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        with self._samples.read_guard:
            image, target = self._stored_image(self._samples, int(index)), self._target(int(index))
            keys = [self._samples.keys[int(index)]] if self._with_keys else []
        image, target = self._transformed(image, target)
        if self.transforms is not None:
            mask_type = _mask_type()
            image, target = self.transforms(image, mask_type(target) if mask_type else target)
            target = target.as_subclass(torch.Tensor) if isinstance(target, torch.Tensor) else target
        return image, target, *keys

    def _target(self, index: int) -> Any:
        """As a loader's batch holds it. A caption is drawn as transforms draw, from PyTorch's generator."""
        samples, rows = self._samples, np.array([range(len(self))[index]])
        if samples.ignore_id is not None:
            masks, numbers = samples.fetch(rows).masks()
            return torch.from_numpy(masks.mask(numbers[0]).astype(np.int64))
        if not (collate := samples.kind.collate):
            return int(samples.labels[index])
        self._seed_once()
        draws = torch.randint(1 << 62, (1,)).numpy().astype(np.uint64)
        (target,) = collate(samples.annotations, rows, draws, len(samples.classes))
        return target if isinstance(target, str) else torch.from_numpy(target)

    def __getitems__(self, indexes: Sequence[int]) -> list[tuple[Any, ...]]:
        samples = self._samples
        is_own = type(self).__getitem__ is not TorchDataset.__getitem__  # DataLoader must not bypass a subclass's.
        if is_own or self._with_keys or not (samples.size and samples.kind.label_serves and len(indexes)):
            return [self[index] for index in indexes]
        with samples.read_guard:
            labels = samples.labels[rows := np.asarray(indexes, np.int64)].tolist()
            pixels, numbers = samples.fetch(rows % len(samples)).array()
            images = np.asarray(pixels[numbers])
        return list(map(self._sample, images, labels))


def open_served(
    dataset: Dataset | Samples | str | os.PathLike[str],
    split: str | None,
    placeholders: bool = False,
    unlabelled: bool = False,
) -> Any:
    """Return the rows that a map-style dataset serves, from an open dataset or a mix, or from a path and a split."""
    if isinstance(dataset, HasSamples):
        raise UsageError(f"{dataset!r} is a PyTorch dataset already; give it the transform, and pass it to DataLoader")
    if not isinstance(dataset, Dataset | Samples):
        dataset = opening.open(dataset, split)
    elif split is not None:
        raise UsageError(f"{dataset!r} is already one split; leave out `split`, or pass the dataset's path")
    samples = as_samples(dataset)
    with samples.read_guard:
        rows = indexed_rows(samples, check_switch("placeholders", placeholders), check_switch("unlabelled", unlabelled))
    return dataset if len(rows) == len(samples) and not samples.shares else dataset.subset(rows)


@cache
def _mask_type() -> Any:
    """Return torchvision's `Mask`, or None where it is not installed.

    Its transforms leave a plain tensor unmoved. A user's function may import them only once it is called, so it is not
    enough to look whether they have been imported.
    """
    try:
        from torchvision.tv_tensors import Mask
    except (ImportError, RuntimeError):  # The latter comes from a torchvision that was built for another PyTorch.
        return None
    return Mask
