"""Applies one transform to rows of a `Samples`, for callers that choose the rows and the threads themselves."""

import copy
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from numpy.typing import NDArray

from pixmill.base.arrays import Hashes, Ints
from pixmill.train.batch_request import Spread
from pixmill.train.buffers import GrowingPool
from pixmill.train.cropper import Cropper, Images, as_batch
from pixmill.train.samples.protocol import Samples, in_turn
from pixmill.train.transforms.translation import translate
from pixmill.train.view_specs import Framing, Transform


class Transformer:
    """Applies `transform` to samples, natively where it can. `sample_type` is its input: "pil" or a uint8 "tensor".

    It reads the transform once, so make a new one for each epoch to see changes to it. `draws` hold a random uint64
    for each row, which alone decides that sample. `threads` is the number of threads behind `spread`, and `memory` is
    passed to `Cropper`.
    """

    def __init__(
        self,
        samples: Samples,
        transform: Transform | None,
        sample_type: str = "pil",
        threads: int = 0,
        memory: GrowingPool | None = None,
    ):
        self._samples, self.translation = samples, translate(transform, samples.channels, sample_type)
        self._cropper = Cropper(
            samples, [Framing(self.translation.operation, self.translation.form.output())], threads, memory
        )

    @property
    def is_native(self) -> bool:
        """Whether the kernels run every step."""
        return self.translation.is_native

    def batch(self, rows: Ints, draws: Hashes, spread: Spread = in_turn) -> NDArray[Any]:
        """Return the (n, C, H, W) results of the native steps, in uint8 or float32. Several threads may call it."""
        return as_batch(self.native(rows, draws, spread))

    def each(self, rows: Ints, draws: Hashes, spread: Spread = in_turn) -> list[Any]:
        """Return each sample as the whole transform returns it. Their sizes may differ.

        Python steps run on the calling thread, while no other may use the global random generators.
        """
        return self.translation.rest.run(self.native(rows, draws, spread), draws)

    def native(self, rows: Ints, draws: Hashes, spread: Spread = in_turn) -> Images:
        """Return the results of the native steps: a batch, or a list where their sizes differ."""

        def guarded(work: Callable[[slice], None], parts: Iterable[slice]) -> object:
            return spread(partial(self._guarded, work), parts)

        with self._samples.read_guard:
            fetched = self._samples.fetch(rows, guarded)
            return self._cropper.assemble(fetched, self._cropper.draw(fetched, draws), guarded)[0]

    def on(self, samples: Samples) -> "Transformer":
        """Return this transformer for other samples, which have the same channels and `size`."""
        other = copy.copy(self)
        other._samples = samples
        return other

    def _guarded(self, work: Callable[[slice], None], part: slice) -> None:
        with self._samples.read_guard:  # Each thread that reads must enter it.
            work(part)
