"""`TorchDataset`: a converted dataset for `DataLoader` and any transform."""

import os
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from pixmill.base.arrays import Hashes
from pixmill.base.errors import UsageError
from pixmill.settings.recipe import Size
from pixmill.settings.values import check_switch
from pixmill.store import opening
from pixmill.store.dataset import Dataset
from pixmill.targets.serving import Typed
from pixmill.torch.samples import SampleDataset, Transform, as_tensor
from pixmill.train.fields import chosen_fields
from pixmill.train.samples.adapting import HasSamples, as_samples
from pixmill.train.samples.protocol import Samples
from pixmill.train.sampling import indexed_rows


class TorchDataset(SampleDataset):
    """A converted dataset as a PyTorch map-style dataset.

    A sample is a uint8 (C, H, W) tensor, or with `pil` a PIL image, and its label, each after its transform.

    It takes an open dataset, a mix, or a path and a `split`, and pickles without its pixels. `dataset` holds the rows
    that are served. Where only some images have a label, the others are left out unless `unlabelled` is set.
    `placeholders` serves every row, also those that stand in for rejected images. `with_keys` adds the row's name to
    each sample.

    Pixels of uint16 or float32 come as float32 with their stored values, missing ones included.

    A mask comes as an int64 (H, W) tensor. `transforms` takes the image and the mask together, as torchvision's v2
    transforms do, and returns both. It runs after the other two.

    `fields` names some of the dataset's targets, and the label's place then holds a dict of them. Boxes come as the
    target of torchvision's detection models, and a paired picture as its image does. `transforms` moves them all.
    Instances and keypoints come as such a target too, without their crowd regions.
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
        fields: Sequence[str] | None = None,
    ) -> None:
        super().__init__(transform, target_transform, pil)
        self.dataset = dataset = open_served(dataset, split, placeholders, unlabelled)
        self._samples, self._with_keys = as_samples(dataset), check_switch("with_keys", with_keys)
        self._names = None if fields is None else [*chosen_fields(self._samples, fields)]
        if fields is None and (kind := self._samples.kind).loader != "pixmill.Loader":
            raise UsageError(
                f"{dataset!r} has {kind.plural}, which TorchDataset cannot serve; use pixmill.torch.DetectionDataset"
            )
        has_partner = fields is not None or self._samples.kind.follows_geometry
        if transforms is not None and not (callable(transforms) and has_partner):
            raise UsageError("transforms takes a function of an image and its mask; for images alone, pass transform")
        self.transforms = transforms
        if transforms is not None:
            _tv_tensors()  # Forked workers then need not import torchvision in every epoch.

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
            row = range(len(self))[int(index)]
            image = self._stored_image(self._samples, row)
            size = image.size if self._pil else (image.shape[2], image.shape[1])
            keys, types = [self._samples.keys[row]] if self._with_keys else [], dict[tuple[str, ...], str]()
            target = self._target(row, size, types)
        image, target = self._transformed(image, target)
        if self.transforms is not None:
            image, target = self.transforms(*_wrapped(image, target, types, size))
            image, target = _unwrapped(image), _unwrapped(self._finished(target, _size_of(image) or size))
        return image, target, *keys

    def _finished(self, target: Any, size: Size) -> Any:
        """Let each field complete what `transforms` has moved."""
        fields = chosen_fields(self._samples, self._names)
        if self._names is None:
            return _as_tensors(fields.popitem()[1].targets.moved(target, size), {})
        if not isinstance(target, dict):
            return target
        own = {name: field.targets.moved(target[name], size) for name, field in fields.items() if name in target}
        return target | _as_tensors(own, {})

    def _target(self, row: int, size: Size, types: dict[tuple[str, ...], str]) -> Any:
        samples, values = self._samples, {}
        if self._names is None and samples.kind.is_the_label:
            return int(samples.labels[row])
        for name, field in chosen_fields(samples, self._names).items():
            pixels = None
            if field.raster:
                stored, numbers = samples.fetch(np.array([row])).layer(name)
                pixels = stored.pixels(numbers[0])
            values[name] = field.targets.sample(field, row, pixels, size, self._draw)
            if self.transforms is not None:
                values[name] = field.targets.movable(values[name], row)
        return _as_tensors(values.popitem()[1] if self._names is None else values, types)

    def _draw(self) -> Hashes:
        """Return a seed for choosing a caption.

        It comes from PyTorch's generator, as the randomness of transforms does.
        """
        self._seed_once()
        return np.asarray(torch.randint(1 << 62, (1,)).numpy(), np.uint64)

    def __getitems__(self, indexes: Sequence[int]) -> list[tuple[Any, ...]]:
        samples = self._samples
        is_own = type(self).__getitem__ is not TorchDataset.__getitem__  # DataLoader must not bypass a subclass's.
        is_own |= self._with_keys or self._names is not None
        if is_own or not (samples.size and samples.kind.label_serves and len(indexes)):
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


def _as_tensors(value: Any, types: dict[tuple[str, ...], str], path: tuple[str, ...] = ()) -> Any:
    """Return a target with new tensors for its arrays, and note in `types` where the `Typed` ones were."""
    if isinstance(value, dict):
        return {name: _as_tensors(each, types, (*path, name)) for name, each in value.items()}
    if isinstance(value, Typed):
        types[path], value = value
    return as_tensor(value if value.flags.owndata else np.array(value)) if isinstance(value, np.ndarray) else value


def _wrapped(image: Any, target: Any, types: dict[tuple[str, ...], str], size: Size) -> tuple[Any, Any]:
    """Return a sample in torchvision's types, since its transforms leave a plain tensor unmoved."""
    if (module := _tv_tensors()) is None:
        return image, target
    canvas = {"canvas_size": size[::-1]}
    keywords: dict[str, dict[str, Any]] = {"BoundingBoxes": {"format": "XYXY", **canvas}, "KeyPoints": canvas}

    def wrap(value: Any, path: tuple[str, ...]) -> Any:
        if path in types:
            return getattr(module, types[path])(value, **keywords.get(types[path], {}))
        return {name: wrap(each, (*path, name)) for name, each in value.items()} if isinstance(value, dict) else value

    # Beside an Image, torchvision no longer takes the first plain tensor for one.
    is_hidden = "Image" in types.values() and isinstance(image, torch.Tensor)
    return module.Image(image) if is_hidden else image, wrap(target, ())


def _size_of(image: Any) -> Size | None:
    if isinstance(image, torch.Tensor):
        return image.shape[-1], image.shape[-2]
    return image.size if isinstance(image, Image.Image) else None


def _unwrapped(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _unwrapped(each) for name, each in value.items()}
    return value.as_subclass(torch.Tensor) if isinstance(value, torch.Tensor) else value


@cache
def _tv_tensors() -> Any:
    """Return `torchvision.tv_tensors`, or None where it is not installed.

    A user's function may import the transforms only once it is called, so it is not enough to look whether they have
    been imported.
    """
    try:
        from torchvision import tv_tensors
    except (ImportError, RuntimeError):  # The latter comes from a torchvision that was built for another PyTorch.
        return None
    return tv_tensors
