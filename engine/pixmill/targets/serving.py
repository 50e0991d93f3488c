"""The interface through which a loader lets each field apply a batch's augmentations, which are drawn once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from pixmill.base.arrays import Floats, Hashes, Ints, Mask
from pixmill.settings.recipe import Recipe, Size

if TYPE_CHECKING:
    from pixmill.targets.fields import Field


class Geometry(Protocol):
    """The crops, resizes, flips and warps of a batch in one view.

    Coordinates are pixels from the top left corner of an image, so the first pixel's centre is at (0.5, 0.5).
    `samples` says to which sample of the batch each point or box belongs.
    """

    @property
    def size(self) -> Size:
        """The width and height of the served images."""

    @property
    def mirrored(self) -> Mask:
        """Which samples have left and right swapped. Two flips make a half turn, which swaps nothing."""

    def move_points(self, points: Floats, samples: Ints) -> tuple[Floats, Mask]:
        """Return (m, 2) points in the served images, and which of them no step has cut off."""

    def move_boxes(self, corners: Floats, samples: Ints) -> tuple[Floats, Floats]:
        """Return (m, 4) left, top, right and bottom in the served images, and the fraction of each that is left."""

    def move_mask(self, mask: NDArray[Any], sample: int, padding: int = 0) -> Ints:
        """Return any (H, W) mask of one stored image, moved by copying the nearest pixels, as uint16."""


class Serving(Protocol):
    """What a loader gives a field so that it can build its part of one batch."""

    @property
    def field(self) -> Field: ...

    @property
    def rows(self) -> Ints:
        """Each sample's row in the field's targets."""

    @property
    def sizes(self) -> Ints:
        """The (n, 2) width and height of the stored images."""

    @property
    def views(self) -> Sequence[Geometry]:
        """The geometry of each view. Only a kind that `follows_geometry` has any."""

    @property
    def shares(self) -> Floats | None:
        """With MixUp or CutMix, how much of each image is that of the sample before it."""

    def draws(self) -> Hashes:
        """Return a random number for each sample, which differs in each epoch."""

    def ids(self) -> list[Ints]:
        """Return the augmented int64 (n, H, W) masks of each view. They may be stored as arrays or as run lengths."""

    def pictures(self, recipe: Recipe, scale: int) -> list[NDArray[Any]]:
        """Return the augmented paired images of each view. `recipe` decodes those that are stored as files."""


class Typed(NamedTuple):
    """An array of a `TorchDataset` sample that torchvision's v2 transforms must move along with the image."""

    type: str
    """The class in `torchvision.tv_tensors`: "Image", "Mask", "BoundingBoxes" (XYXY in pixels) or "KeyPoints"."""
    array: NDArray[Any]


def blended(vectors: Floats, shares: Floats | None) -> Floats:
    """Blend each of (n, K) vectors with the one before it, in place."""
    if shares is not None:
        # An image that stays whole must not take on its partner's NaN.
        mixed, weights = shares > 0, shares.astype(np.float32)[:, None]
        vectors[mixed] = (vectors + weights * (np.roll(vectors, 1, axis=0) - vectors))[mixed]
    return vectors
