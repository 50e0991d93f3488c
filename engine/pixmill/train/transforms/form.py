"""Tracks a sample's type (PIL image or tensor) between transforms, with the rules that torchvision and timm share."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from pixmill.settings.recipe import Size
from pixmill.train.operations.affine import Sampler
from pixmill.train.operations.crops import Border
from pixmill.train.operations.protocol import Chain, Operation
from pixmill.train.output import Output
from pixmill.train.steps import BORDERS, FILTERS, Sampling, pack_fill

_PILLOW_FILTERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic", 4: "box", 5: "hamming"}
_PILLOW_SAMPLINGS = {"bilinear": Sampling.PILLOW_BILINEAR, "bicubic": Sampling.PILLOW_BICUBIC}
NOTHING = Chain()


class NotNative(Exception):
    """Signals that a transform must run in Python. The message says why. It never reaches the user as an exception."""


class NeedsTensor(NotNative):
    """Signals that a transform is written for tensors, and would get a PIL image."""


@dataclass(frozen=True)
class Form:
    """The type that the library would hold at this point of a transform. The kernels always hold 8-bit levels."""

    type: str
    """One of "pil", "tensor", "image" for a `tv_tensors.Image`, and "numpy"."""
    channels: int
    scale: tuple[float, ...] | None = None
    """A float sample holds `level * scale + bias` in each channel. It is None for 8 bits."""
    bias: tuple[float, ...] = (0,)
    is_erased: bool = False
    """Whether the floats may hold values that no level gives."""

    @property
    def is_tensor(self) -> bool:
        return self.type in ("tensor", "image")

    def output(self, channels_last: bool = False) -> Output:
        """Return the form in which the kernel writes such samples."""
        if self.scale is None:
            return Output(self.channels, None, channels_last)
        scale, bias = (np.resize(np.array(term, np.float32), self.channels) for term in (self.scale, self.bias))
        return Output(self.channels, (scale, bias), channels_last)

    def need_tensor(self) -> None:
        if not self.is_tensor:
            raise (NeedsTensor if self.type == "pil" else NotNative)("it is written for tensors, and gets none")

    def need_pil(self) -> None:
        if self.type != "pil":
            raise NotNative("it is written for PIL images, and gets none")

    def need_pixels(self) -> None:
        """Check that the kernels may still move this sample's pixels."""
        if self.is_erased:
            raise NotNative("it follows erasing on floats, which the kernels do last")
        if self.type == "numpy":
            raise NotNative("it gets a numpy array")

    def need_levels(self) -> None:
        """Check that the kernels may compute new levels."""
        self.need_pixels()
        if self.scale is not None:
            raise NotNative("it gets floats, and the kernels work in 8 bits; move it before the conversion")

    def per_channel(self, value: Any, name: str) -> tuple[float, ...]:
        """Return a number for each channel, from one number or a sequence."""
        values = np.asarray(value.tolist() if hasattr(value, "tolist") else value, float).reshape(-1)
        if len(values) not in (1, self.channels) or not np.isfinite(values).all():
            raise NotNative(f"its {name}, {value!r}, does not fit an image with {self.channels} channels")
        return tuple(np.resize(values, self.channels).tolist())

    def fill(self, value: Any) -> int:
        """Return the packed levels that give a fill value. None is 0."""
        levels = np.array(self.per_channel(0 if value is None else value, "fill"))
        if self.scale is not None:
            levels = (levels - self.bias) / self.scale
        elif self.type == "pil":
            levels = np.trunc(levels)
        if (abs(levels - np.rint(levels).clip(0, 255)) > 1e-4).any():
            raise NotNative(f"it fills with {value!r}, which is no 8-bit level at that point")
        return pack_fill(np.rint(levels))

    def border(self, mode: str, fill: Any) -> Border:
        self.need_pixels()
        if mode not in BORDERS:
            raise NotNative(f"the kernels lack padding_mode={mode!r}")
        return Border(mode, self.fill(fill) if mode == "constant" else 0)

    def filters(self, interpolation: Any, antialias: bool | None = True) -> tuple[str, ...]:
        """Return the filters of a resize, from one interpolation mode or several."""
        self.need_pixels()
        names = _filter_names(interpolation)
        known = FILTERS if self.type == "pil" else ("bilinear",) if self.scale else ("bilinear", "bicubic")
        self._check_filters(names, known)
        if self.is_tensor and not antialias:
            raise NotNative("the kernels lack antialias=False")
        return names

    def sampler(self, interpolation: Any, fill: Any) -> Sampler:
        """Return how an affine map samples, from one interpolation mode or several."""
        self.need_pixels()
        if (names := _filter_names(interpolation)) == ("nearest",):
            return Sampler((), self.fill(fill))
        self.need_levels()
        on_tensors = Sampling.TENSOR_BILINEAR if fill is None else Sampling.TENSOR_BILINEAR_FILLED
        known = {"bilinear": on_tensors} if self.is_tensor else _PILLOW_SAMPLINGS
        self._check_filters(names, [*known])
        return Sampler(tuple(known[name] for name in names), self.fill(fill))

    def _check_filters(self, names: tuple[str, ...], known: Sequence[str]) -> None:
        if unknown := [name for name in names if name not in known]:
            where = "PIL images" if self.type == "pil" else "float tensors" if self.scale else "tensors"
            raise NotNative(f"the kernels lack {unknown[0]} interpolation on {where}")


Translated = tuple[Operation, Form]
Rule = Callable[[Any, Form], Translated]
"""Gives a transform's operation and the form that it leaves, or raises `NotNative`."""


def to_float_tensor(_: Any, form: Form) -> Translated:
    """Translate a conversion from a PIL image to floats from 0 to 1."""
    form.need_pil()
    if str(dtype := sys.modules["torch"].get_default_dtype()) != "torch.float32":
        raise NotNative(f"the default dtype is {dtype}, and the kernels write float32")
    return NOTHING, replace(form, type="tensor", scale=(1 / 255,))


def to_byte_tensor(_: Any, form: Form) -> Translated:
    """Translate a conversion from a PIL image to a uint8 tensor."""
    form.need_pil()
    return NOTHING, replace(form, type="tensor")


def unless_tensor(rule: Rule) -> Rule:
    """Return the rule of a conversion that lets tensors pass as they are."""
    return lambda transform, form: (NOTHING, form) if form.is_tensor else rule(transform, form)


def size_of(size: Any) -> Size:
    """Return the width and height from the libraries' one side, or height and width."""
    sides: list[Any] = [size] if isinstance(size, Real) else [*size]
    if len(sides) not in (1, 2) or any(side != int(side) for side in sides):
        raise NotNative(f"its size, {size!r}, is not one or two whole numbers")
    return int(sides[-1]), int(sides[0])


def pair_of(values: Any) -> tuple[float, float]:
    least, most = sorted(map(float, values))
    return least, most


def _filter_names(interpolation: Any) -> tuple[str, ...]:
    modes = interpolation if isinstance(interpolation, tuple | list) else [interpolation]
    values: list[Any] = [getattr(mode, "value", mode) for mode in modes]
    return tuple(_PILLOW_FILTERS.get(value, str(value)) for value in values)
