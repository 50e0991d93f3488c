"""The base class of the map-style datasets, which turns stored pixels into a transformed sample."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from pixmill.base.arrays import Pixels
from pixmill.base.errors import UsageError
from pixmill.imaging.resizer import to_image
from pixmill.settings.values import check_switch
from pixmill.torch.seeding import SeededDataset
from pixmill.train.samples.protocol import Samples

Transform = Callable[[Any], Any]


def as_tensor(planes: Pixels) -> torch.Tensor:
    """Convert pixels to a tensor.

    PyTorch can hardly compute with uint16, so such values become float32, which holds them all.
    """
    return torch.from_numpy(planes.astype(np.float32) if planes.dtype == np.uint16 else planes)


class SampleDataset(SeededDataset):
    def __init__(self, transform: Transform | None, target_transform: Transform | None, pil: bool) -> None:
        super().__init__()
        for name, given in (("transform", transform), ("target_transform", target_transform)):
            if given is not None and not callable(given):
                fix = "a split goes by keyword" if isinstance(given, str) else "a pixmill.Augment goes to TorchLoader"
                raise UsageError(f"{name} takes a function, and {fix}; got {given!r}")
        self.transform, self.target_transform = transform, target_transform
        self._pil = check_switch("pil", pil)

    def _transforms(self) -> object:
        return self.transform, self.target_transform

    def _sample(self, planes: Pixels, label: Any) -> tuple[Any, Any]:
        """Return an image and its label after their transforms.

        `planes` is (C, H, W), and must not be shared: a transform may write to it.
        """
        return self._transformed(to_image(planes) if self._pil else as_tensor(planes), label)

    def _stored_image(self, samples: Samples, index: int) -> Any:
        """Return a new PIL image or tensor. Call it inside the samples' `read_guard`."""
        fetched = samples.fetch(np.array([range(len(samples))[index]]))
        if self._pil:
            return fetched.pil_image(0)
        planes = fetched.image(0)
        return as_tensor(planes if planes.flags.owndata else np.array(planes))

    def _transformed(self, image: Any, label: Any) -> tuple[Any, Any]:
        self._seed_once()
        try:
            image = image if self.transform is None else self.transform(image)
        except TypeError as error:
            if self._pil or "PIL" not in str(error):
                raise
            raise TypeError(f"{error}; for transforms of PIL images, such as ToTensor, pass pil=True") from error
        return image, label if self.target_transform is None else self.target_transform(label)
