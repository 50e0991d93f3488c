"""The dtype, layout and normalisation of a batch, and the call of the kernel that writes it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pixmill.base.arrays import Floats, Ints, Pixels
from pixmill.base.deep import Deep
from pixmill.native import batch_kernel
from pixmill.train import deep as deep_batches
from pixmill.train import portable


class Output(NamedTuple):
    channels: int
    terms: tuple[Floats, Floats] | None = None
    """Each channel's float32 scale and bias, or None for the stored values."""
    channels_last: bool = False
    deep: Deep | None = None

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float32 if self.terms else self.deep.dtype if self.deep else np.uint8)

    def shape(self, count: int, height: int, width: int) -> tuple[int, ...]:
        return (count, height, width, self.channels) if self.channels_last else (count, self.channels, height, width)

    def zero_levels(self) -> Pixels:
        """Return the nearest that levels come to an output of 0."""
        if not self.terms:
            return np.zeros(self.channels, np.uint8)
        return np.clip(0.5 - self.terms[1] / self.terms[0], 0, 255).astype(np.uint8)

    def write(
        self, images: Pixels, rows: Ints, out: NDArray[Any], steps: Ints | None = None, mixes: Ints | None = None
    ) -> None:
        """Run the steps on `images[rows]`, mix them, and write them to `out` in this form."""
        if self.deep:
            deep_batches.assemble(self.deep, images, rows, self._planes(out), steps, self.terms)
            self.mix_deep(out, mixes)
            return
        scale, bias = self.terms or (None, None)
        assemble, is_planar = kernel_for(images), images[:1].flags.c_contiguous
        if not is_planar and assemble is not portable.assemble:  # As in some CIFAR files.
            images, rows = np.ascontiguousarray(images[rows]), np.arange(len(rows))
        assemble(images, rows, out, steps=steps, mixes=mixes, scale=scale, bias=bias, channels_last=self.channels_last)

    def mix_deep(self, out: NDArray[Any], mixes: Ints | None) -> None:
        """Mix a written batch of deep pixels in place."""
        if mixes is not None:
            deep_batches.mix(self._planes(out), mixes, None if self.terms else self.deep)

    def _planes(self, out: NDArray[Any]) -> NDArray[Any]:
        return out.transpose(0, 3, 1, 2) if self.channels_last else out


def kernel_for(images: Pixels) -> Callable[..., None]:
    """Return the C kernel if it is built and takes these channels, and otherwise its twin in numpy."""
    kernel = batch_kernel.load()
    return kernel.assemble if kernel and images.shape[1] in (1, 3) else portable.assemble
