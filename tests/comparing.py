"""Runs a transform in the kernels and in its own library, on the same image."""

import random

import numpy as np
import torch

from making import photo
from pixmill.base.hashing import draw
from pixmill.imaging.resizer import to_image
from pixmill.train.steps import sizes_after
from pixmill.train.transforms.translation import translate


def picture(width=53, height=37, channels=3):
    """Half noise and half a smooth picture, in a range that leaves room to stretch."""
    levels = np.random.default_rng(0).integers(9, 240, (3, height, width), np.uint8)
    smooth = photo(1).resize((width, height - height // 2))
    levels[:, height // 2 :] = np.asarray(smooth).transpose(2, 0, 1).clip(9, 240)
    return levels[:channels].copy()


def ours(transform, image, count=1, sample_type="pil"):
    """Every step runs in the batch kernel, as it does where no decoder comes first."""
    translation = translate(transform, len(image), sample_type)
    assert translation.is_native, translation.explain()
    sizes, output = np.tile(image.shape[:0:-1], (count, 1)), translation.form.output()
    steps = translation.operation.draw(draw(np.arange(count), "test"), sizes)
    results = [np.empty(output.shape(1, height, width), output.dtype) for width, height in sizes_after(steps, sizes)]
    for own, out in zip(steps, results, strict=True):
        output.write(image[None], np.zeros(1, np.int64), out, own[None])
    return [out[0] for out in results]


def theirs(transform, image, count=1, sample_type="pil"):
    torch.manual_seed(0), random.seed(0), np.random.seed(0)
    wrap = to_image if sample_type == "pil" else lambda planes: torch.from_numpy(planes.copy())
    return [as_planes(transform(wrap(image))) for _ in range(count)]


def as_planes(result):
    return np.atleast_3d(result).transpose(2, 0, 1) if hasattr(result, "getbands") else np.asarray(result)


def strays(one, other, levels):
    """The share of the pixels that are more than `levels` apart."""
    if one.shape != other.shape or one.dtype != other.dtype:
        return 1
    return (abs(one.astype(float) - other) > levels).any(axis=0).mean()


def gap(one, other):
    """Kolmogorov's distance between two samples.

    By chance it passes 0.04 less than once in 1,000, for 3,000 against 20,000 values.
    """
    values = np.union1d(one, other)
    shares = [np.searchsorted(np.sort(each), values, "right") / len(each) for each in (one, other)]
    return abs(shares[0] - shares[1]).max()
