"""`pixmill.Augment`: the built-in augmentations of a loader."""

import warnings
from dataclasses import asdict, dataclass, fields
from numbers import Real
from typing import Any

from pixmill.base.display import changed_fields
from pixmill.base.errors import UsageError
from pixmill.settings.recipe import MAX_SIDE, check_choice, check_whole
from pixmill.settings.values import check_number

_MOST = {
    "flip": 1,
    "vertical_flip": 1,
    "rotate": 180,
    "brightness": 1,
    "contrast": 1,
    "saturation": 1,
    "hue": 0.5,
    "mixup": 32,
    "cutmix": 32,
}
_CHANCES = ("grayscale", "blur", "solarize", "erase")
_CROP_ADVICE = "to crop a share of the area, as RandomResizedCrop does, pass resized_crop to a loader's Augment"
_RANGES = {"blur_sigma": (0.01, 10), "erase_area": (0, 1), "erase_ratio": (0.01, 100)}
MAGNITUDES = 31
"""Of RandAugment and TrivialAugment, counted from 0."""
_MOST_OPERATIONS = 16


@dataclass(frozen=True, kw_only=True)
class Augment:
    """The augmentations that a loader applies to each image, all off by default. docs/augment.md gives their order."""

    resized_crop: tuple[float, float] | None = None
    """Crop at random, and resize to the loader's size: the least and the greatest share of the area that is kept."""
    crop_ratio: tuple[float, float] = (3 / 4, 4 / 3)
    """The least and the greatest ratio of that crop's width to its height."""
    window: tuple[float, float] | None = None
    """Scale by a factor from this range, and cut out the loader's size at a random place. (1, 1) cuts exact patches."""
    crop_padding: int = 0
    """Pad with this many black pixels on each side, and crop back to size at a random place."""
    flip: float = 0.0
    """The chance of mirroring left and right."""
    vertical_flip: float = 0.0
    rotate: float = 0.0
    """Turn by up to this many degrees, either way."""
    scale: tuple[float, float] = (1.0, 1.0)
    """The least and the greatest zoom about the centre."""
    brightness: float = 0.0
    """Multiply by a factor from 1 - brightness to 1 + brightness. Contrast and saturation work alike."""
    contrast: float = 0.0
    saturation: float = 0.0
    hue: float = 0.0
    """Turn the hue by up to this share of the circle, either way."""
    cutout: int = 0
    """The side of a square that gets the dataset's mean colour. Its centre lies anywhere in the image."""
    mixup: float = 0.0
    """The alpha of MixUp's Beta distribution. With this or `cutmix`, labels become class probabilities."""
    cutmix: float = 0.0
    """The alpha of CutMix. With both, each sample gets one of the two."""
    jitter_chance: float | None = None
    """The chance of brightness, contrast, saturation and hue. With it they act in turn, as in `ColorJitter`."""
    rand_augment: tuple[int, int] | None = None
    """RandAugment's number of operations and their magnitude from 0 to 30, such as (2, 9)."""
    trivial_augment: bool = False
    """TrivialAugmentWide: one operation at a random magnitude."""
    grayscale: float = 0.0
    """The chance of turning grey. The channels stay."""
    blur: float = 0.0
    """The chance of a Gaussian blur."""
    blur_sigma: tuple[float, float] = (0.1, 2.0)
    """The least and the greatest standard deviation of the blur, in pixels."""
    solarize: float = 0.0
    """The chance of inverting the levels from 128 up."""
    erase: float = 0.0
    """The chance of setting a rectangle to 0, after normalising."""
    erase_area: tuple[float, float] = (0.02, 0.33)
    """The least and the greatest share of the image that the rectangle covers."""
    erase_ratio: tuple[float, float] = (0.3, 3.3)
    """The least and the greatest ratio of its height to its width."""
    filter: str = "bilinear"
    """How a loader resizes its crops, whether random or from the centre: "bilinear" or "bicubic"."""

    def __repr__(self) -> str:
        return changed_fields(self)

    def __post_init__(self) -> None:
        for name in ("crop_padding", "cutout"):
            object.__setattr__(self, name, check_whole(name, getattr(self, name), 0, MAX_SIDE))
        if any(isinstance(chance, bool) and chance for chance in (self.flip, self.vertical_flip)):
            raise UsageError("flip and vertical_flip take a chance, not True; 0.5 mirrors half the images")
        for name, most in _MOST.items():
            object.__setattr__(self, name, check_number(name, getattr(self, name), 0, most))
        object.__setattr__(self, "scale", _check_scale(self.scale))
        object.__setattr__(self, "crop_ratio", _check_range("crop_ratio", self.crop_ratio, 0.01, 100))
        if self.resized_crop is not None:
            object.__setattr__(self, "resized_crop", _check_range("resized_crop", self.resized_crop, 0, 1))
            check_number("the greatest resized_crop", self.resized_crop[1], 1e-6, 1)
        elif self.crop_ratio != Augment.crop_ratio:
            raise UsageError("crop_ratio does nothing without resized_crop; give that too, such as (0.08, 1)")
        if self.window is not None:
            object.__setattr__(self, "window", _check_range("window", self.window, 1 / 64, 64))
            if self.resized_crop:
                raise UsageError("window and resized_crop each choose the part of the image to keep; give one of them")
        for name in _CHANCES:
            object.__setattr__(self, name, _check_chance(name, getattr(self, name)))
        for name, bounds in _RANGES.items():
            object.__setattr__(self, name, _check_range(name, getattr(self, name), *bounds))
            if getattr(self, name) != getattr(Augment, name) and not getattr(self, effect := name.partition("_")[0]):
                raise UsageError(f"{name} does nothing while {effect} is 0; give {effect} a chance, such as 0.5")
        if self.jitter_chance is not None:
            object.__setattr__(self, "jitter_chance", _check_chance("jitter_chance", self.jitter_chance))
            if self.jitter_chance and not any(self.jitter):
                raise UsageError("jitter_chance is the chance of brightness, contrast, saturation and hue; give one")
        if self.rand_augment is not None:
            object.__setattr__(self, "rand_augment", _check_rand_augment(self.rand_augment))
        check_choice("filter", self.filter, ("bilinear", "bicubic"))
        if not isinstance(self.trivial_augment, bool):
            raise UsageError(f"trivial_augment takes True or False; got {self.trivial_augment!r}")

    @property
    def jitter(self) -> tuple[float, float, float, float]:
        return self.brightness, self.contrast, self.saturation, self.hue

    @property
    def random_crop(self) -> str | None:
        """The name of the field that chooses a random part of each image, if one is set."""
        return "window" if self.window else "resized_crop" if self.resized_crop else None

    @property
    def mixes(self) -> bool:
        return bool(self.mixup or self.cutmix)

    def to_json(self) -> dict[str, Any]:
        """Return the fields that differ from their defaults."""
        defaults = {field.name: field.default for field in fields(self)}
        return {name: value for name, value in asdict(self).items() if value != defaults[name]}


def _check_scale(value: object) -> tuple[float, float]:
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise UsageError(f"scale takes the least and the greatest zoom, such as (0.8, 1.25); got {value!r}")
    try:
        least, most = _check_range("scale", value, 1 / 16, 16)
    except UsageError as error:
        raise UsageError(f"{error}. It is a zoom; {_CROP_ADVICE}") from None
    if least < most <= 1:
        warnings.warn(
            f"scale=({least:g}, {most:g}) shrinks the picture inside a black frame; {_CROP_ADVICE}", stacklevel=4
        )
    return least, most


def _check_chance(name: str, value: object) -> float:
    if value is True or not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise UsageError(f"{name} takes a chance from 0 to 1, such as 0.25 for a quarter of the images; got {value!r}")
    return float(value)


def _check_range(name: str, value: object, least: float, most: float) -> tuple[float, float]:
    if not isinstance(value, tuple | list) or len(value) != 2:
        example = {"resized_crop": "(0.08, 1) of the area", "window": "(0.5, 2) times the image's scale"}.get(name)
        fix = f" such as {example}, and the loader takes the size" if example else ""
        raise UsageError(f"{name} takes the least and the greatest value, as a pair{fix}; got {value!r}")
    first = check_number(name, value[0], least, most)
    return first, check_number(f"the greatest {name}", value[1], first, most)


def _check_rand_augment(value: object) -> tuple[int, int]:
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise UsageError(f"rand_augment takes a number of operations and a magnitude, such as (2, 9); got {value!r}")
    count = check_whole("rand_augment's number of operations", value[0], 0, _MOST_OPERATIONS)
    return count, check_whole("rand_augment's magnitude", value[1], 0, MAGNITUDES - 1)
