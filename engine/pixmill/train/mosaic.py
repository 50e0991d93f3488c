"""`pixmill.Mosaic`: the augmentations of a detection loader."""

from dataclasses import dataclass, replace

from pixmill.base.display import changed_fields
from pixmill.base.errors import UsageError
from pixmill.settings.recipe import check_whole
from pixmill.settings.values import check_number

_MOST = {
    "mosaic": 1,
    "mixup": 1,
    "scale": 0.95,
    "translate": 1,
    "degrees": 180,
    "shear": 40,
    "hue": 0.5,
    "saturation": 1,
    "value": 1,
    "flip": 1,
    "vertical_flip": 1,
}


@dataclass(frozen=True, kw_only=True)
class Mosaic:
    """The augmentations for detection, with the defaults of YOLO training.

    Mosaic comes first, then the warp, MixUp, colour and flips.
    """

    mosaic: float = 1.0
    """The chance that a sample is laid out with three others."""
    mixup: float = 0.0
    """The chance that a mosaic is blended with a second one, and has the boxes of both."""
    scale: float = 0.5
    """Zoom by a factor from 1 - scale to 1 + scale."""
    translate: float = 0.1
    """Move by up to this share of the size, either way."""
    degrees: float = 0.0
    shear: float = 0.0
    """In degrees, on each axis."""
    hue: float = 0.015
    """Turn the hue by up to this share of the circle, either way."""
    saturation: float = 0.7
    """Multiply by a factor from 1 - saturation to 1 + saturation. Value works alike."""
    value: float = 0.4
    flip: float = 0.5
    """The chance of mirroring left and right."""
    vertical_flip: float = 0.0
    off_for_last: int = 10
    """The epochs at the end that have no mosaic and no MixUp, if the loader is given `epochs`."""

    def __repr__(self) -> str:
        return changed_fields(self)

    def __post_init__(self) -> None:
        for name, most in _MOST.items():
            if getattr(self, name) is True and name != "mosaic":
                raise UsageError(f"{name} takes a number from 0 to {most:g}, not True")
            object.__setattr__(self, name, check_number(name, getattr(self, name), 0, most))
        object.__setattr__(self, "off_for_last", check_whole("off_for_last", self.off_for_last, 0))

    def in_epoch(self, epoch: int, epochs: int | None) -> "Mosaic":
        return self if epochs is None or epoch < epochs - self.off_for_last else replace(self, mosaic=0.0)
