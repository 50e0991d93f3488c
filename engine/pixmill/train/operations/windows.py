"""The operation that scales an image by a random factor, and cuts a window of a fixed size out of it."""

from dataclasses import dataclass

import numpy as np

from pixmill.base.arrays import Floats, Hashes, Ints
from pixmill.settings.recipe import Size
from pixmill.train.operations.draws import between, uniforms
from pixmill.train.steps import FILTERS, Kind, steps_of


@dataclass(frozen=True)
class RandomWindow:
    """Scales by a factor between two `scales`, and cuts out `size` pixels at a random place.

    Along an axis on which the scaled image is too short, it lies at a random place in the window, and black pads it.
    """

    size: Size
    scales: tuple[float, float]
    filter: str = "bilinear"

    def draw(self, draws: Hashes, sizes: Ints) -> Ints:
        # The padding is a step of its own, so that the decoder can take over the resize and the cut before it.
        scaled, corners = self._place(draws, sizes)
        inner = np.minimum(scaled, self.size)
        cut = steps_of(Kind.WINDOW, *corners.clip(min=0).T, size=inner)
        pad = steps_of(Kind.WINDOW, *corners.clip(max=0).T, size=self.size) * (inner < self.size).any(1, keepdims=True)
        resize = steps_of(Kind.RESIZE, mode=FILTERS.index(self.filter), size=scaled)
        return np.stack([cut, pad] if self.scales == (1, 1) else [resize, cut, pad], axis=1)

    def boxes(self, draws: Hashes, sizes: Ints) -> Floats:
        """Return each window's left, top, right and bottom in the unscaled image. Padding lies outside the image."""
        scaled, corners = self._place(draws, sizes)
        return np.hstack([edge * sizes / scaled for edge in (corners, corners + self.size)])

    def _place(self, draws: Hashes, sizes: Ints) -> tuple[Ints, Ints]:
        """Return the (n, 2) sizes of the scaled images, and the windows' corners in them."""
        shares = uniforms(draws, "window", 3).T
        scaled = np.rint(sizes * between(self.scales, shares[:, :1])).clip(1).astype(np.int64)
        room = scaled - self.size
        return scaled, np.sign(room) * (shares[:, 1:] * (abs(room) + 1)).astype(np.int64)
