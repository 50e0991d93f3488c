"""`pixmill.View`, and the translation of each view into operations and an output format."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pixmill.base.arrays import Hashes, Ints
from pixmill.base.errors import UsageError
from pixmill.settings.recipe import Size
from pixmill.settings.values import check_size
from pixmill.train.augment import Augment
from pixmill.train.effects import mirrored
from pixmill.train.mixup import draw_mixes
from pixmill.train.operations.protocol import Operation
from pixmill.train.operations.windows import RandomWindow
from pixmill.train.output import Output
from pixmill.train.plans import Plan, split_program

Transform = Callable[[Any], Any]


@dataclass(frozen=True)
class View:
    """One of several crops of each image: at random with an `Augment` that crops, and otherwise its centre.

    In place of a size and an `Augment`, it takes a torchvision or timm `transform`, as `Loader` does.
    """

    size: int | str | Size | None = None
    augment: Augment | None = None
    transform: Transform | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if self.transform is not None:
            check_transform(self.transform, size=self.size, augment=self.augment)
        elif self.size is None:
            raise UsageError("a View needs a size or a transform, such as View(224) or View(transform=...)")
        else:
            check_size(self.size)
            check_augment(self.augment)


def check_augment(augment: Augment | None) -> Augment:
    if not isinstance(augment, Augment | None):
        raise UsageError(
            f"augment takes a pixmill.Augment(...); got {augment!r}. A Mosaic goes to DetectionLoader, and other "
            "transforms to transform="
        )
    return augment or Augment()


def check_transform(transform: object, **replaced: object) -> None:
    """Raise `UsageError` unless `transform` is callable and the settings that it replaces are all None."""
    if not callable(transform):
        fix = "pass it as augment=" if isinstance(transform, Augment) else "wrap a list in Compose"
        raise UsageError(f"transform takes a torchvision or timm transform, or a function; got {transform!r}; {fix}")
    if given := [name for name, value in replaced.items() if value is not None]:
        raise UsageError(f"a transform says all that happens to an image; leave out {' and '.join(given)}")


@dataclass(frozen=True)
class Framing:
    """The operations and the output format of one view."""

    operation: Operation
    output: Output
    augment: Augment | None = None
    """The `Augment` that the operations came from, if any. It holds the MixUp and CutMix settings."""

    def draw(self, draws: Hashes, sizes: Ints, has_pixels: bool) -> Plan:
        """Return the plan for images of these (n, 2) widths and heights. `has_pixels` is as in `split_program`."""
        plan = split_program(self.operation.draw(draws, sizes), sizes, has_pixels)
        width, height = plan.ends[0].tolist()
        return plan._replace(mixes=draw_mixes(self.augment, draws, height, width)) if self.augment else plan

    def report(self, draws: Hashes, sizes: Ints, plan: Plan) -> Ints:
        """Return (n, 5): left, top, width, height and flipped, in whole pixels of images of these `sizes`."""
        augment, boxes = check_augment(self.augment), plan.boxes
        if augment.window:  # The plan's boxes leave out the window's padding.
            boxes = RandomWindow(tuple(plan.ends[0].tolist()), augment.window).boxes(draws, sizes)
        corners, ends = np.rint(boxes[:, :2]), np.rint(boxes[:, 2:])
        corners = np.minimum(corners, np.maximum(ends - 1, 0))
        flipped = mirrored(augment, draws)
        return np.column_stack([corners, np.maximum(ends - corners, 1), flipped]).astype(np.int64)
