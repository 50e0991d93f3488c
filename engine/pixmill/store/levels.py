"""Normalising stored pixel values for a model, and undoing that."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixmill.base.arrays import Floats, Pixels
from pixmill.base.deep import Deep
from pixmill.base.errors import UsageError
from pixmill.imaging.deep.values import rounded
from pixmill.settings.recipe import check_choice
from pixmill.store.manifest import Moments

LAYOUTS = ("NCHW", "NHWC")

Normalize = bool | str | tuple[float | Sequence[float], float | Sequence[float]]
"""True for the dataset's mean and std, "unit" for 0 to 1, (mean, std) in the units of those, or False for none."""


def normalization_terms(
    normalize: Normalize, moments: Moments, channels: int, deep: Deep | None = None
) -> tuple[Floats, Floats] | None:
    """Return the float32 scale and bias that normalise each channel, or None if `normalize` is False."""
    if normalize is False:
        return None
    dtype = deep.dtype if deep else "uint8"
    unit, span = 255 if dtype == "uint8" else 1, 65535 if dtype == "uint16" else 1
    pair: Any = (0, span) if isinstance(normalize, str) and normalize == "unit" else normalize
    if normalize is True:
        if moments.mean is None or moments.std is None:
            raise UsageError(
                "this dataset has no train split and so no mean and std; pass normalize=(train.mean, train.std) "
                'of the dataset that the model was trained on, "unit" or False'
            )
        pair = moments.mean, [spread or 1 for spread in moments.std]  # A channel of one level has no spread.
    try:
        mean, std = (np.broadcast_to(np.asarray(values, np.float64), channels) for values in pair)
        valid = not isinstance(pair, str) and np.isfinite([mean, std]).all() and (std > 0).all()
    except (TypeError, ValueError):
        valid = False
    if not valid:
        raise UsageError(
            f'normalize takes True, False, "unit" or (mean, std), each one number or {channels} and std above 0; '
            f"got {normalize!r}"
        )
    if unit == 255 and mean.max() > 1:
        raise UsageError(f"normalize takes a mean and std on a 0-1 scale; divide {normalize!r} by 255")
    is_given = normalize is not True and not isinstance(normalize, str)
    if is_given and dtype == "uint16" and max(mean.max(), std.max()) < 1 < max(moments.mean or [0]):
        raise UsageError(f"normalize takes a mean and std in uint16's own values, as ds.mean is; got {normalize!r}")
    return (1 / (unit * std)).astype(np.float32), (-mean / std).astype(np.float32)


def denormalize_images(
    images: Any, normalize: Normalize, layout: str | None, moments: Moments, channels: int, deep: Deep | None = None
) -> Pixels:
    """Convert normalised images, as an array or a tensor, back to stored pixel values."""
    if hasattr(images, "detach"):
        images = images.detach().cpu()
        images = images.float() if images.is_floating_point() else images  # numpy has no bfloat16.
        images = images.numpy()
    values = np.asarray(images)
    if layout is None:
        layout = "NCHW" if values.shape[-3:-2] == (channels,) else "NHWC"
    check_choice("layout", layout, LAYOUTS)
    if values.ndim < 3 or values.shape[-3 if layout == "NCHW" else -1] != channels:
        raise UsageError(f"denormalize takes an image or a batch with {channels} channels; got shape {values.shape}")
    terms = normalization_terms(normalize, moments, channels, deep) if values.dtype.kind != "u" else None
    return undo_normalization(values, terms, layout, deep.dtype if deep else "uint8")


def undo_normalization(
    values: NDArray[Any], terms: Sequence[Floats] | None, layout: str, dtype: str = "uint8"
) -> Pixels:
    if terms:
        scale, bias = (term.reshape(-1, 1, 1) if layout == "NCHW" else term for term in terms)
        return rounded((values - bias) / scale, dtype)
    return np.asarray(values if dtype == "float32" else values.clip(0, np.iinfo(dtype).max), dtype)
