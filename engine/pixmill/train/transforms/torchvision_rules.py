"""Translates torchvision's transforms into operations. Those of v1 and v2 mostly use the same attribute names."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pixmill.train.operations import crops
from pixmill.train.operations.affine import Affine, Slope
from pixmill.train.operations.colours import Adjust, Blur
from pixmill.train.operations.draws import ONE, ZERO, OneOf, Uniform, constant
from pixmill.train.operations.erasing import Erase
from pixmill.train.operations.protocol import Always, Chain, Chance, Choice, Operation
from pixmill.train.steps import MOST_BLUR_RADIUS, Kind
from pixmill.train.transforms.form import (
    NOTHING,
    Form,
    NotNative,
    Rule,
    Translated,
    pair_of,
    size_of,
    to_byte_tensor,
    to_float_tensor,
    unless_tensor,
)

_FACTORS = {"Brightness": "brightness", "Color": "saturation", "Contrast": "contrast", "Sharpness": "sharpness"}
_AUTO_AUGMENT_BINS = 10


def _is_v2(transform: Any) -> bool:
    return ".v2." in type(transform).__module__


def _fill(transform: Any) -> Any:
    if not _is_v2(transform):
        return transform.fill
    if set(transform._fill) != {"others"}:
        raise NotNative("its fill is a dict")
    return transform._fill["others"]


def _ratios(transform: Any) -> tuple[float, float]:
    return pair_of(map(math.exp, transform._log_ratio.tolist()) if _is_v2(transform) else transform.ratio)


def _amounts(padding: Any, border: crops.Border) -> tuple[int, int, int, int]:
    """Return the left, top, right and bottom from one, two or four numbers."""
    left, top, right, bottom = amounts = np.resize(padding, 4).tolist()
    if not all(isinstance(amount, int) for amount in amounts) or (min(amounts) < 0 and border.mode != "constant"):
        raise NotNative(f"the kernels lack padding={padding!r} with padding_mode={border.mode!r}")
    return left, top, right, bottom


def _resized_crop(transform: Any, form: Form) -> Operation:
    filters = form.filters(transform.interpolation, transform.antialias)
    return crops.RandomResizedCrop(size_of(transform.size), pair_of(transform.scale), _ratios(transform), filters)


def _resize(transform: Any, form: Form) -> Operation:
    (filter,), longest = form.filters(transform.interpolation, transform.antialias), transform.max_size
    if transform.size is None:
        return crops.ResizeShorter(None, int(longest), filter)
    size, is_one_side = size_of(transform.size), np.size(transform.size) == 1
    if longest is not None and not (is_one_side and longest > size[0]):
        raise NotNative(f"max_size={longest} does not go with size={transform.size}")
    return crops.ResizeShorter(size[0], longest, filter) if is_one_side else crops.Resize(size, filter)


def _pad(transform: Any, form: Form) -> Operation:
    border = form.border(transform.padding_mode, _fill(transform))
    return crops.Pad(_amounts(transform.padding, border), border)


def _random_crop(transform: Any, form: Form) -> Operation:
    size, padding, if_needed = size_of(transform.size), transform.padding, bool(transform.pad_if_needed)
    form.need_pixels()
    if padding is None and not if_needed:
        return crops.RandomCrop(size)
    if padding is not None and _is_v2(transform):
        padding = [padding[side] for side in (0, 2, 1, 3)]  # It keeps them as left, right, top and bottom.
    border = form.border(transform.padding_mode, _fill(transform))
    amounts = _amounts(0 if padding is None else padding, border)
    if if_needed and min(amounts) < 0:
        raise NotNative("the kernels lack negative padding with pad_if_needed")
    if if_needed and any(amounts) and not _is_v2(transform):  # v1 pads twice, so it may reflect its own padding.
        return Chain((crops.Pad(amounts, border), crops.RandomCrop(size, pads_if_needed=True, border=border)))
    return crops.RandomCrop(size, amounts, if_needed, border)


def _flip(across: int, down: int, transform: Any, form: Form) -> Operation:
    form.need_pixels()
    return Chance(transform.p, Always((Kind.SHIFT, 0, 0, across, down)))


def _centre(transform: Any) -> tuple[float, float] | None:
    return None if transform.center is None else (float(transform.center[0]), float(transform.center[1]))


def _rotation(transform: Any, form: Form) -> Operation:
    if transform.expand and form.is_tensor and not _is_v2(transform):
        raise NotNative("the kernels lack v1's expand=True on tensors")
    sampler, (least, most) = form.sampler(transform.interpolation, _fill(transform)), transform.degrees
    return Affine(sampler, Uniform(-most, -least), centre=_centre(transform), expands=bool(transform.expand))


def _affine(transform: Any, form: Form) -> Operation:
    (across, down), shear = transform.translate or (0, 0), transform.shear or ()
    return Affine(
        form.sampler(transform.interpolation, _fill(transform)),
        degrees=Uniform(*transform.degrees),
        zoom=Uniform(*transform.scale) if transform.scale else ONE,
        shear_x=Slope(Uniform(*shear[:2])) if shear else ZERO,
        shear_y=Slope(Uniform(*shear[2:])) if shear[2:] else ZERO,
        shift_x=Uniform(-across, across),
        shift_y=Uniform(-down, down),
        shift_is_share=True,
        shift_rounding="nearest",
        centre=_centre(transform),
    )


def _jitter(transform: Any, form: Form) -> Operation:
    form.need_levels()
    bounds = {name: getattr(transform, name) for name in ("brightness", "contrast", "saturation", "hue")}
    changes = tuple(Adjust(name, form.is_tensor, Uniform(*pair)) for name, pair in bounds.items() if pair is not None)
    return Choice(changes, count=len(changes), repeats=False)


def _grey(channels: int, form: Form) -> Translated:
    form.need_levels()
    if channels not in (1, 3):
        raise NotNative(f"it asks for {channels} channels")
    return Always((Kind.GREY_LEVELS, channels, form.is_tensor)), replace(form, channels=channels)


def _blur(transform: Any, form: Form) -> Operation:
    form.need_levels()
    across, down = (min(side // 2, round(3 * transform.sigma[1])) for side in transform.kernel_size)
    if max(across, down) > MOST_BLUR_RADIUS:
        raise NotNative(f"the kernels blur to a radius of at most {MOST_BLUR_RADIUS}")
    return Blur(Uniform(*transform.sigma), (across, down))


def _adjustment(name: str, argument: str | None, transform: Any, form: Form) -> Operation:
    form.need_levels()
    amount = getattr(transform, argument) if argument else 0
    if not 0 <= amount <= {"bits": 8, "threshold": 255 if form.is_tensor else 256}.get(argument or "", 1e6):
        raise NotNative(f"{argument}={amount} is out of range")
    return Chance(transform.p, Adjust(name, form.is_tensor, constant(amount)))


def _policy_steps(transform: Any, form: Form, bins: int) -> dict[str, Callable[[slice], Operation]]:
    """Map each operation name of an augmentation policy to a function that builds it from a slice of magnitude bins."""
    form.need_levels()

    def space(side: int) -> dict[str, tuple[Any, bool]]:
        """Return the library's own magnitudes for a square image, and whether they take either sign."""
        if _is_v2(transform):
            pairs = transform._AUGMENTATION_SPACE.items()
            return {name: (magnitudes(bins, side, side), signed) for name, (magnitudes, signed) in pairs}
        is_wide = type(transform).__name__ == "TrivialAugmentWide"
        return dict(transform._augmentation_space(bins, *[] if is_wide else [(side, side)]))

    sampler, unit, double = form.sampler(transform.interpolation, _fill(transform)), space(1), space(2)

    def operation(name: str, chosen: slice) -> Operation:
        magnitudes, signed = unit[name]
        values = [0] if magnitudes is None or not magnitudes.ndim else magnitudes.tolist()[chosen]
        if not values:
            raise NotNative("its magnitude is out of range")
        if name == "Solarize" and _is_v2(transform):
            values = [255 * value for value in values]
        amount = OneOf(tuple((name in _FACTORS) + sign * value for value in values for sign in (1, -1)[: 1 + signed]))
        axis: dict[str, Any]
        if name in ("ShearX", "ShearY"):
            axis = {f"shear_{name[-1].lower()}": amount}
            return Affine(sampler, centre=(0, 0), **axis)
        if name in ("TranslateX", "TranslateY"):
            axis, is_share = {f"shift_{name[-1].lower()}": amount}, magnitudes.tolist() != double[name][0].tolist()
            return Affine(sampler, shift_is_share=is_share, shift_rounding="down", **axis)
        if name in (*_FACTORS, "Posterize", "Solarize", "AutoContrast", "Equalize", "Invert"):
            return Adjust(_FACTORS.get(name, name.lower()), form.is_tensor, amount)
        if name not in ("Rotate", "Identity"):
            raise NotNative(f"the kernels lack its operation {name}")
        return Affine(sampler, amount) if name == "Rotate" else NOTHING

    return {name: partial(operation, name) for name in unit}


def _bin(number: int | None) -> slice:
    return slice(number or 0, (number or 0) + 1)


def _auto_augment(transform: Any, form: Form) -> Operation:
    steps = _policy_steps(transform, form, _AUTO_AUGMENT_BINS)

    def sub_policy(entries: Sequence[tuple[str, float, int | None]]) -> Operation:
        return Chain(tuple(Chance(chance, steps[name](_bin(number))) for name, chance, number in entries))

    return Choice(tuple(map(sub_policy, transform._policies if _is_v2(transform) else transform.policies)))


def _rand_augment(transform: Any, form: Form) -> Operation:
    steps = _policy_steps(transform, form, transform.num_magnitude_bins).values()
    return Choice(tuple(step(_bin(transform.magnitude)) for step in steps), count=transform.num_ops)


def _trivial_augment(transform: Any, form: Form) -> Operation:
    steps = _policy_steps(transform, form, transform.num_magnitude_bins).values()
    return Choice(tuple(step(slice(None)) for step in steps))


def _erasing(transform: Any, form: Form) -> Translated:
    form.need_tensor()
    erase, value = Erase(pair_of(transform.scale), _ratios(transform)), transform.value
    is_noise = value is None or isinstance(value, str)
    if form.scale is None:
        if is_noise:
            raise NotNative("it writes normal noise into 8-bit levels")
        return Chance(transform.p, replace(erase, fill=form.fill(value))), form
    erase = replace(erase, noise="pixel") if is_noise else replace(erase, values=form.per_channel(value, "value"))
    return Chance(transform.p, erase), replace(form, is_erased=True)


def _to_dtype(dtype: Any, scales: bool, form: Form) -> Translated:
    form.need_tensor()
    if str(dtype) == ("torch.float32" if form.scale else "torch.uint8"):
        return NOTHING, form
    if str(dtype) != "torch.float32":
        raise NotNative(f"it converts to {dtype}, and the kernels go from uint8 to float32 only")
    return NOTHING, replace(form, scale=(1 / 255 if scales else 1,))


def _to_pil(transform: Any, form: Form) -> Translated:
    form.need_tensor()
    form.need_levels()
    if transform.mode is not None:
        raise NotNative(f"the kernels lack mode={transform.mode!r}")
    return NOTHING, replace(form, type="pil")


def _to_image(_: Any, form: Form) -> Translated:
    if form.type == "numpy":
        raise NotNative("it gets a numpy array")
    return NOTHING, replace(form, type="image")


def _normalize(transform: Any, form: Form) -> Translated:
    form.need_tensor()
    mean, std = (np.array(form.per_channel(getattr(transform, name), name)) for name in ("mean", "std"))
    if form.scale is None or not std.all():
        raise NotNative("it needs floats, and a std that is not 0")
    return NOTHING, replace(form, scale=tuple(form.scale / std), bias=tuple((form.bias - mean) / std))


def _keeping_form(rule: Callable[[Any, Form], Operation]) -> Rule:
    return lambda transform, form: (rule(transform, form), form)


_OPERATIONS: dict[str, Callable[[Any, Form], Operation]] = {
    "RandomResizedCrop": _resized_crop,
    "Resize": _resize,
    "CenterCrop": lambda transform, form: crops.CentreCrop(size_of(transform.size), form.border("constant", 0)),
    "RandomCrop": _random_crop,
    "Pad": _pad,
    "RandomHorizontalFlip": partial(_flip, 1, 0),
    "RandomVerticalFlip": partial(_flip, 0, 1),
    "RandomRotation": _rotation,
    "RandomAffine": _affine,
    "ColorJitter": _jitter,
    "RandomGrayscale": lambda transform, form: Chance(transform.p, _grey(form.channels, form)[0]),
    "GaussianBlur": _blur,
    "RandomSolarize": partial(_adjustment, "solarize", "threshold"),
    "RandomPosterize": partial(_adjustment, "posterize", "bits"),
    "RandomInvert": partial(_adjustment, "invert", None),
    "RandomAdjustSharpness": partial(_adjustment, "sharpness", "sharpness_factor"),
    "RandomAutocontrast": partial(_adjustment, "autocontrast", None),
    "RandomEqualize": partial(_adjustment, "equalize", None),
    "AutoAugment": _auto_augment,
    "RandAugment": _rand_augment,
    "TrivialAugmentWide": _trivial_augment,
}
V1_RULES: dict[str, Rule] = {
    **{name: _keeping_form(rule) for name, rule in _OPERATIONS.items()},
    "Grayscale": lambda transform, form: _grey(transform.num_output_channels, form),
    "RandomErasing": _erasing,
    "ToTensor": to_float_tensor,
    "PILToTensor": to_byte_tensor,
    "ToPILImage": _to_pil,
    "ConvertImageDtype": lambda transform, form: _to_dtype(transform.dtype, True, form),
    "Normalize": _normalize,
}
V2_RULES: dict[str, Rule] = {
    **V1_RULES,
    "ToTensor": unless_tensor(to_float_tensor),
    "PILToTensor": unless_tensor(to_byte_tensor),
    "ToImage": _to_image,
    "ToDtype": lambda transform, form: _to_dtype(transform.dtype, transform.scale, form),
    "ToPureTensor": lambda _, form: (NOTHING, replace(form, type="tensor") if form.is_tensor else form),
    "RGB": lambda _, form: (NOTHING, form) if form.channels == 3 else _grey(3, form),
    "Identity": lambda _, form: (NOTHING, form),
}
