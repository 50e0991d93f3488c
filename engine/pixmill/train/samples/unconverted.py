"""The base class of samples that were never converted, and so have no stored statistics."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from xxhash import xxh3_64

from pixmill.base.arrays import Floats, Ints, read_only
from pixmill.base.errors import ImageError, UsageError
from pixmill.base.prefetch import prefetched
from pixmill.imaging.sums import channel_sums
from pixmill.store.manifest import Moments
from pixmill.system import machine
from pixmill.train.samples.protocol import Samples

_MEASURED = 256
"""The most images that a mean and std are estimated from."""
_RESOLUTION = 1 << 32


def moments_of(levels: Floats) -> Moments:
    """Return the moments that have these (2, C) means of the levels and of their squares."""
    sums, squares = (tuple(round(value * _RESOLUTION) for value in row) for row in levels.tolist())
    return Moments(_RESOLUTION, sums, squares)


class Unconverted(Samples):
    """Images with one class each. Their mean and std are estimated when they are first asked for."""

    def __init__(self, count: int, labels: ArrayLike | None, classes: Sequence[str], row_bytes: int) -> None:
        self._labels = read_only(np.full(count, -1, np.int64) if labels is None else np.array(labels, np.int64))
        if self._labels.shape != (count,):
            raise UsageError(f"{count:,} images need one label each; got labels of shape {self._labels.shape}")
        self.classes, self.row_bytes, self.total_bytes = list(classes), row_bytes, row_bytes * count

    @property
    def labels(self) -> Ints:
        return self._labels

    @cached_property
    def moments(self) -> tuple[Moments, float]:
        rows, cores = np.linspace(0, len(self) - 1, min(len(self), _MEASURED)).astype(np.int64), machine.usable_cores()
        found = list(prefetched(self._levels, rows.tolist(), cores, 2 * cores))
        if levels := [each for each in found if not isinstance(each, ImageError)]:
            return moments_of(np.mean(levels, axis=0)), len(self)
        for error in found:
            raise error  # type: ignore[misc]
        return Moments(0, (), ()), 0

    def _levels(self, row: int) -> Floats | ImageError:
        """Return an image's mean levels and squares. A bad file counts for nothing until it is served."""
        try:
            image = self.fetch(np.array([row])).image(0)
        except ImageError as error:
            return error
        return np.asarray(np.array(channel_sums(image[None]))[:, 0] / image[0].size)

    def fingerprint(self) -> str:
        digest = xxh3_64(self.keys.blob.tobytes())
        digest.update(self.labels.tobytes())
        return digest.hexdigest()
