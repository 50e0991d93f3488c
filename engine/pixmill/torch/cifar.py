"""`CIFAR`: torchvision's interface for any dataset that `pixmill.open` reads."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from pixmill.base.arrays import Pixels
from pixmill.base.display import printable
from pixmill.base.errors import UsageError
from pixmill.settings.values import check_switch
from pixmill.store.manifest import NAME
from pixmill.torch.dataset import open_served
from pixmill.torch.samples import SampleDataset, Transform
from pixmill.train.samples.adapting import as_samples

_DOWNLOADED = ("cifar-10-batches-py", "cifar-100-python")


class CIFAR(SampleDataset):
    """Takes the place of `torchvision.datasets.CIFAR10`, for images of any size and any number of classes.

    `data` is a read-only uint8 (N, H, W, C) view and `targets` a list; assigning to either changes the samples.
    `download` is accepted and ignored. `split` overrides `train`. Where only some images have a label, the others are
    left out unless `unlabelled` is set.
    """

    def __init__(
        self,
        root: str | os.PathLike[str],
        train: bool = True,
        transform: Transform | None = None,
        target_transform: Transform | None = None,
        download: bool = False,
        *,
        split: str | None = None,
        unlabelled: bool = False,
    ) -> None:
        super().__init__(transform, target_transform, pil=True)
        self.root, self.train = root, check_switch("train", train)
        self._dataset = open_served(_locate(root), split or ("train" if train else "test"), unlabelled=unlabelled)
        if not (kind := self._dataset.manifest.kind).is_the_label:
            other = "TorchDataset" if kind.loader == "pixmill.Loader" else "DetectionDataset"
            raise UsageError(
                f"{self._dataset!r} has {kind.plural}, and CIFAR serves one class for each image; "
                f"use pixmill.torch.{other}"
            )
        self._samples = as_samples(self._dataset)
        self._data: Pixels | None = None
        self.targets: list[int] = self._dataset.labels.tolist()
        self.classes = self._dataset.classes
        self.class_to_idx = {name: number for number, name in enumerate(self.classes)}

    @property
    def data(self) -> Pixels:
        if self._data is not None:
            return self._data
        view = np.asarray(self._dataset.images).transpose(0, 2, 3, 1)
        view.flags.writeable = False
        return view

    @data.setter
    def data(self, images: Pixels) -> None:
        self._data = images

    def __len__(self) -> int:
        return len(self._dataset if self._data is None else self._data)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        if self._data is None:
            with self._dataset.read_guard:
                image = self._stored_image(self._samples, int(index))
            return self._transformed(image, self.targets[index])
        return self._sample(np.atleast_3d(np.array(self._data[index])).transpose(2, 0, 1), self.targets[index])


def _locate(root: str | os.PathLike[str]) -> Path:
    """Return the dataset's folder. torchvision's `root` is the folder above the batches."""
    path = Path(root).expanduser()
    inner = [] if (path / NAME).exists() else [path / name for name in _DOWNLOADED if (path / name).is_dir()]
    if len(inner) > 1:
        roots = " or ".join(repr(str(folder)) for folder in inner)
        raise UsageError(f"{printable(path)}: holds both CIFAR-10 and CIFAR-100; pass {roots} as the root")
    return inner[0] if inner else path
