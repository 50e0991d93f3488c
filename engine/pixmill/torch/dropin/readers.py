"""Reads each kind of dataset as its own `__getitem__` would. It imports neither torchvision nor timm by itself."""

import logging
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from pixmill.base.arrays import Ints
from pixmill.base.errors import UsageError
from pixmill.imaging.file_decoder import pillow_rgb
from pixmill.torch.seeding import SeededDataset
from pixmill.train.fields import chosen_fields
from pixmill.train.samples.arrays import ArraySamples
from pixmill.train.samples.files import FileSamples
from pixmill.train.samples.protocol import Samples, Selection
from pixmill.train.transforms.form import NotNative

_FOLDER = "torchvision.datasets.folder"


def origin(function: Any) -> str:
    """Return a function's module and name. A wrapper gives its own module, even if it copies that of the original."""
    return f"{getattr(function, '__globals__', {}).get('__name__')}.{getattr(function, '__qualname__', None)}"


class Reader(ABC):
    """Reads one PyTorch dataset natively, using the attributes that it had when the reader was created."""

    sample_type = "pil"
    """The type of image that the dataset passes to its transform."""
    read_at_once = 32
    """How many images are decoded at a time before the Python transforms run on them."""
    entries: Sequence[Any]
    """The dataset's lists and arrays, as `Catalogue.snapshot` watches them."""

    def __init__(self, dataset: Any) -> None:
        for name in ("transform", "target_transform"):
            if isinstance(getattr(type(dataset), name, None), property):
                raise NotNative(f"its {name} is a property, and may differ for each sample")
        self.dataset, self.transform, self.target_transform = dataset, dataset.transform, dataset.target_transform
        self.has_random_targets = self.target_transform is not None
        self.rank = dataset._own_rank() if isinstance(dataset, SeededDataset) else 0
        """The distributed rank, which pixmill's datasets mix into their random seeds."""

    @abstractmethod
    def images(self, rows: Ints) -> Samples:
        """Return the images of some rows, in that order."""

    @abstractmethod
    def fields(self, row: int) -> tuple[Any, ...]:
        """Return all that follows the image in a sample."""

    def substitutes(self, rows: Ints) -> Ints:
        """Return the rows that the dataset serves in place of these, where some cannot be decoded."""
        return rows

    def _target(self, target: Any) -> Any:
        return target if self.target_transform is None else self.target_transform(target)


class _FileReader(Reader):
    """A list of paths, each with its target."""

    def __init__(self, dataset: Any, pairs: Sequence[tuple[Any, Any]]) -> None:
        super().__init__(dataset)
        self._pairs, self.entries = pairs, [pairs]

    def images(self, rows: Ints) -> Samples:
        return FileSamples(self._pairs[row][0] for row in rows.tolist())

    def fields(self, row: int) -> tuple[Any, ...]:
        return (self._target(self._pairs[row][1]),)


class FolderReader(_FileReader):
    """Reads torchvision's `DatasetFolder`, `ImageFolder` and `ImageNet`."""

    def __init__(self, dataset: Any) -> None:
        loader = dataset.loader
        if origin(loader) == f"{_FOLDER}.default_loader" and sys.modules["torchvision"].get_image_backend() == "PIL":
            loader = sys.modules[_FOLDER].pil_loader
        if origin(loader) != f"{_FOLDER}.pil_loader":
            raise NotNative("its loader is not torchvision's pil_loader, and may give other pixels")
        super().__init__(dataset, dataset.samples)


class TimmReader(_FileReader):
    """Reads timm's `ImageDataset` of a folder."""

    def __init__(self, dataset: Any) -> None:
        reader = type(dataset.reader)
        if origin(reader.__getitem__) != "timm.data.readers.reader_image_folder.ReaderImageFolder.__getitem__":
            raise NotNative(f"its reader is a {reader.__name__}, and pixmill knows only ReaderImageFolder")
        if dataset.load_bytes:
            raise NotNative("it has load_bytes=True")
        if (mode := getattr(dataset, "input_img_mode", None)) != "RGB":
            raise NotNative(f'its input_img_mode is {mode!r}, and the kernels decode to "RGB"')
        super().__init__(dataset, dataset.reader.samples)

    def fields(self, row: int) -> tuple[Any, ...]:
        return (-1,) if self._pairs[row][1] is None else super().fields(row)

    def substitutes(self, rows: Ints) -> Ints:
        return np.array([self._next_readable(row) for row in rows.tolist()], np.int64)

    def _next_readable(self, first: int) -> int:
        """Skip unreadable files with a warning, as timm does. After too many, return `first`, which then raises."""
        for row in (np.arange(first, first + getattr(self.dataset, "_max_retries", 1)) % len(self._pairs)).tolist():
            try:
                with open(path := self._pairs[row][0], "rb") as file:
                    pillow_rgb(file.read())
            except OSError as error:
                logging.getLogger("timm.data.dataset").warning("Skipped sample (index %d, %s). %s", row, path, error)
            except Exception:  # timm skips no other fault.
                return int(row)
            else:
                return int(row)
        return first


class _SamplesReader(Reader):
    """A dataset whose images are all in one `Samples`."""

    def __init__(self, dataset: Any, samples: Samples) -> None:
        super().__init__(dataset)
        if samples.deep:
            raise NotNative(f"it has {samples.deep}, and the kernels transform only 8-bit colour")
        self._samples, self.entries = samples, []
        self.sample_type = "pil" if getattr(dataset, "_pil", True) else "tensor"
        self.read_at_once = getattr(samples, "read_at_once", self.read_at_once)

    def images(self, rows: Ints) -> Samples:
        return Selection(self._samples, rows)

    def _keys(self, row: int) -> list[str]:
        return [self._samples.keys[row]] if self.dataset._with_keys else []


class CifarReader(_SamplesReader):
    """Reads torchvision's `CIFAR10` and `CIFAR100`, and pixmill's `CIFAR`."""

    def __init__(self, dataset: Any) -> None:
        is_stored = isinstance(dataset, SeededDataset) and dataset._data is None
        super().__init__(dataset, dataset._samples if is_stored else _array_samples(dataset.data))
        self._targets = dataset.targets
        self.entries = [self._targets, None if is_stored else dataset.data]

    def fields(self, row: int) -> tuple[Any, ...]:
        return (self._target(self._targets[row]),)


def _array_samples(data: Any) -> Samples:
    try:
        if isinstance(data, np.ndarray):
            return ArraySamples(data)
    except UsageError:
        pass
    raise NotNative("its data is no uint8 array of images")


class StoredReader(_SamplesReader):
    """Reads pixmill's `TorchDataset`."""

    def __init__(self, dataset: Any) -> None:
        super().__init__(dataset, dataset._samples)
        kinds = [field.kind for field in chosen_fields(self._samples, dataset._names).values()]
        for kind in (kind for kind in kinds if kind.follows_geometry):
            raise NotNative(f"it has {kind.plural}, which only TorchLoader moves natively")
        if dataset.transforms is not None:
            raise NotNative("its transforms take the image and its targets together")
        self.has_random_targets |= not all(kind.is_the_label for kind in kinds)

    def fields(self, row: int) -> tuple[Any, ...]:
        with self._samples.read_guard:
            target, keys = self.dataset._target(row, (0, 0), {}), self._keys(row)
        return self._target(target), *keys


class SourceReader(_SamplesReader):
    """Reads pixmill's `SourceDataset`."""

    def __init__(self, dataset: Any) -> None:
        super().__init__(dataset, dataset._images())

    def fields(self, row: int) -> tuple[Any, ...]:
        return self._target(int(self._samples.labels[row])), *self._keys(row)


READERS: dict[str, type[Reader]] = {
    f"{_FOLDER}.DatasetFolder": FolderReader,
    "torchvision.datasets.cifar.CIFAR10": CifarReader,
    "timm.data.dataset.ImageDataset": TimmReader,
    "pixmill.torch.cifar.CIFAR": CifarReader,
    "pixmill.torch.dataset.TorchDataset": StoredReader,
    "pixmill.torch.source.SourceDataset": SourceReader,
}
"""Maps the class that defines a dataset's `__getitem__` to its reader."""
