"""Translates the transforms that timm's `create_transform` builds into operations."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from pixmill.base.arrays import Floats, Hashes
from pixmill.train.operations import crops
from pixmill.train.operations.affine import Affine
from pixmill.train.operations.colours import Adjust
from pixmill.train.operations.draws import between, normals, uniforms
from pixmill.train.operations.erasing import Erase
from pixmill.train.operations.protocol import Chain, Chance, Choice, Operation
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
from pixmill.train.transforms.patch_detection import check_original

_POLICIES = "timm.data.auto_augment"
_FULL_MAGNITUDE = 10

_AMOUNTS: dict[str, Callable[[Floats, Floats], Floats]] = {
    "rotate": lambda level, sign: sign * level * 30,
    "shear": lambda level, sign: sign * level * 0.3,
    "translate_abs": lambda level, sign: sign * level,
    "translate_rel": lambda level, sign: sign * level,
    "enhance": lambda level, _: level * 1.8 + 0.1,
    "enhance_increasing": lambda level, sign: np.maximum(1 + sign * level * 0.9, 0.1),
    "posterize": lambda level, _: np.floor(level * 4),
    "posterize_increasing": lambda level, _: 4 - np.floor(level * 4),
    "posterize_original": lambda level, _: 4 + np.floor(level * 4),
    "solarize": lambda level, _: np.minimum(np.floor(level * 256), 256),
    "solarize_increasing": lambda level, _: 256 - np.minimum(np.floor(level * 256), 256),
    "solarize_add": lambda level, _: np.minimum(np.floor(level * 110), 128),
    "minmax": lambda level, _: np.minimum(level, 1),
}
"""What each `_NAME_level_to_arg` of timm makes of a level, which is 1 at full magnitude, and a random sign."""
_ADJUSTMENTS = {
    **{name: name for name in ("invert", "equalize", "solarize", "solarize_add", "posterize")},
    **{name: name for name in ("contrast", "brightness", "sharpness")},
    "auto_contrast": "autocontrast",
    "color": "saturation",
    "gaussian_blur": "box_blur",
}


@dataclass(frozen=True)
class Amount:
    """The argument of one `AugmentOp`: a noisy magnitude, through one of `_AMOUNTS`, then stretched onto `bounds`."""

    rule: str
    magnitude: float
    deviation: float
    """Infinity draws evenly from 0 to the magnitude."""
    most: float
    bounds: tuple[float, float] = (0, 1)

    def draw(self, draws: Hashes, purpose: str) -> Floats:
        share, side = uniforms(draws, purpose, 2)
        if self.deviation == math.inf:
            magnitudes = self.magnitude * share
        else:
            magnitudes = self.magnitude + max(self.deviation, 0) * normals(draws, "magnitude", 1)[0]
        levels = np.minimum(np.maximum(magnitudes, 0), self.most) / _FULL_MAGNITUDE
        return between(self.bounds, _AMOUNTS[self.rule](levels, np.sign(side - 0.5)))


@dataclass(frozen=True)
class RandomSigma:
    """The sigma of `GaussianBlurRand`, which is uniform between 0.1 and twice its amount."""

    amount: Amount

    def draw(self, draws: Hashes, purpose: str) -> Floats:
        return np.asarray(0.1 + (2 * self.amount.draw(draws, purpose) - 0.1) * uniforms(draws, "sigma", 1)[0])


@dataclass(frozen=True)
class RandomFactor:
    """With some chance, a number between two bounds to a power, and otherwise 1."""

    chance: float
    bounds: tuple[float, float]
    power: float
    is_logarithmic: bool

    def draw(self, draws: Hashes, purpose: str) -> Floats:
        (chance, share), (least, most) = uniforms(draws, purpose, 2), self.bounds
        values = least * (most / least) ** share if self.is_logarithmic else between(self.bounds, share)
        return np.where(chance < self.chance, values**self.power, 1)


def _own_name(function: Any) -> str:
    """Return the name of one of timm's functions."""
    if getattr(function, "__globals__", {}).get("__name__") != _POLICIES:
        raise NotNative(f"it calls {function!r}, which is not timm's own")
    return str(function.__name__)


def _amount(op: Any) -> Amount:
    function, keywords = (op.level_fn.func, op.level_fn.keywords) if type(op.level_fn) is partial else (op.level_fn, {})
    rule = _own_name(function).removeprefix("_").removesuffix("_level_to_arg")
    if rule not in _AMOUNTS or keywords.keys() - {"min_val", "max_val"}:
        raise NotNative(f"the kernels lack the magnitudes of its operation {op.name}")
    bounds = keywords.get("min_val", 0), keywords.get("max_val", 1)
    if rule == "translate_abs":
        bounds = 0, op.hparams["translate_const"]
    elif rule == "translate_rel":
        bounds = 0, op.hparams.get("translate_pct", 0.45)
    return Amount(rule, op.magnitude, op.magnitude_std, op.magnitude_max or _FULL_MAGNITUDE, bounds)


def _effect(op: Any, form: Form) -> Operation:
    name = _own_name(op.aug_fn)
    if name in _ADJUSTMENTS:
        return Adjust(_ADJUSTMENTS[name], False, *[] if op.level_fn is None else [_amount(op)])
    amount = _amount(op)
    if name == "gaussian_blur_rand":
        return Adjust("box_blur", False, RandomSigma(amount))
    if name == "desaturate":
        return Adjust("saturation", False, replace(amount, bounds=(1 - amount.bounds[0], 1 - amount.bounds[1])))
    if op.kwargs.keys() != {"resample", "fillcolor"} or np.size(op.kwargs["fillcolor"]) != form.channels:
        raise NotNative(f"the kernels lack its keywords {op.kwargs} on {form.channels} channels")
    sampler, (move, *words) = form.sampler(op.kwargs["resample"], op.kwargs["fillcolor"]), name.split("_")
    if move == "rotate":
        return Affine(sampler, amount)
    if move not in ("shear", "translate"):
        raise NotNative(f"the kernels lack its operation {op.name}")
    axis: dict[str, Any] = {f"{'shear' if move == 'shear' else 'shift'}_{words[0]}": amount}
    return Affine(sampler, centre=(0, 0), shift_is_share="rel" in words, **axis)


def _augment_op(op: Any, form: Form) -> Operation:
    form.need_pil()
    if (type(op).__module__, type(op).__name__) != (_POLICIES, "AugmentOp"):
        raise NotNative(f"it holds a {type(op).__name__}, which is not timm's AugmentOp")
    check_original(op)
    return Chance(op.prob, _effect(op, form))


def _rand_augment(transform: Any, form: Form) -> Translated:
    options, weights = tuple(_augment_op(op, form) for op in transform.ops), transform.choice_weights
    if weights is None:
        return Choice(options, count=transform.num_layers), form
    if transform.num_layers > np.count_nonzero(weights):
        raise NotNative("it has fewer operations than layers")
    return Choice(options, tuple(map(float, weights)), transform.num_layers, repeats=False), form


def _auto_augment(transform: Any, form: Form) -> Translated:
    return Choice(tuple(Chain(tuple(_augment_op(op, form) for op in ops)) for ops in transform.policy)), form


def _resized_crop(transform: Any, form: Form) -> Translated:
    size, filters = size_of(transform.size), form.filters(transform.interpolation)
    return crops.RandomResizedCrop(size, pair_of(transform.scale), pair_of(transform.ratio), filters), form


def _keep_ratio(transform: Any, form: Form) -> Translated:
    power = -0.5 if transform.random_scale_area else 1
    zoom = RandomFactor(transform.random_scale_prob, pair_of(transform.random_scale_range), power, False)
    stretch = RandomFactor(transform.random_aspect_prob, pair_of(transform.random_aspect_range), 0.5, True)
    size, filters = size_of(transform.size), form.filters(transform.interpolation)
    return crops.ResizeKeepingRatio(size, transform.longest, filters, zoom, stretch), form


def _centre_crop(transform: Any, form: Form) -> Translated:
    return crops.CentreCrop(size_of(transform.size), form.border(transform.padding_mode, transform.fill)), form


def _random_crop(transform: Any, form: Form) -> Translated:
    border = form.border(transform.padding_mode, transform.fill)
    return crops.RandomCrop(size_of(transform.size), pads_if_needed=True, border=border), form


def _trim(transform: Any, form: Form) -> Translated:
    form.need_pixels()
    amount = -int(transform.border_size)
    return crops.Pad(
        (amount, amount, amount, amount), form.border("constant", 0) if amount > 0 else crops.Border()
    ), form


def _erasing(transform: Any, form: Form) -> Translated:
    form.need_tensor()
    noise = "pixel" if transform.per_pixel else "colour" if transform.rand_color else None
    if str(transform.device) != "cpu" or (noise and form.scale is None):
        raise NotNative("it makes its values on another device, or noise for 8-bit levels")
    areas, ratios = (
        pair_of([transform.min_area, transform.max_area]),
        pair_of(map(math.exp, transform.log_aspect_ratio)),
    )
    erase = Erase(areas, ratios, (transform.min_count, transform.max_count), None if form.scale else 0, noise=noise)
    return Chance(transform.probability, erase), replace(form, is_erased=form.scale is not None)


def _to_numpy(_: Any, form: Form) -> Translated:
    form.need_pil()
    return NOTHING, replace(form, type="numpy")


RULES: dict[str, Rule] = {
    "RandomResizedCropAndInterpolation": _resized_crop,
    "ResizeKeepRatio": _keep_ratio,
    "CenterCropOrPad": _centre_crop,
    "RandomCropOrPad": _random_crop,
    "TrimBorder": _trim,
    "AugmentOp": lambda op, form: (_augment_op(op, form), form),
    "RandAugment": _rand_augment,
    "AutoAugment": _auto_augment,
    "RandomErasing": _erasing,
    "MaybeToTensor": unless_tensor(to_float_tensor),
    "MaybePILToTensor": unless_tensor(to_byte_tensor),
    "ToNumpy": _to_numpy,
}
