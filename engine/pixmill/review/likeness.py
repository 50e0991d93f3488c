"""Measures the similarity of images: a short signature to search by, and a closer comparison that decides."""

from functools import cache

import numpy as np

from pixmill.base.arrays import Floats, Ints
from pixmill.review.rows import AllRows
from pixmill.train.steps import LUMA

SIGNATURE = 64
"""The int8 numbers of a signature. Its length as a vector is `UNIT`."""
UNIT = 127
ALIKE = 0.9
"""By default, the least likeness of near duplicates."""

_SIDE = 32
_DETAIL_SIDE = 16
_MOST_TINT = 10.0
"""In levels: how far the colours of near duplicates lie apart at most, on average."""


def grey(pixels: Floats) -> Floats:
    """Convert float32 (N, C, H, W) images to grey (N, H, W)."""
    if pixels.shape[1] != 3:
        return pixels[:, 0]
    return np.asarray(np.einsum("nchw,c->nhw", pixels, (LUMA / 256).astype(np.float32)))


def signatures(greys: Floats) -> Ints:
    """Return each image's 8x8 lowest frequencies.

    They have unit length and no mean, so that brightness and contrast drop out.
    """
    waves = _waves(greys.shape[1]) @ greys @ _waves(greys.shape[2]).T
    # Photos have most of their energy in the lowest frequencies. Evening that out lets every number tell images apart.
    vectors = (waves * np.hypot(*np.ogrid[:8, :8]).astype(np.float32)).reshape(len(greys), SIGNATURE)
    return np.asarray(np.rint(UNIT * _unit(vectors)), np.int8)


def likeness(rows: AllRows, left: Ints, right: Ints) -> Floats:
    """Return for each pair of rows the correlation of their edges, up to 1. It is 0 where their colours differ."""
    scores = np.empty(len(left), np.float32)
    for part in rows.pieces(len(left)):
        ours, theirs = _thumbnails(rows, left[part]), _thumbnails(rows, right[part])
        our_grey, their_grey = grey(ours), grey(theirs)
        tints = (ours - our_grey[:, None]) - (theirs - their_grey[:, None])
        is_close = np.abs(_shrink(tints, 8)).mean(axis=(1, 2, 3)) < _MOST_TINT
        scores[part] = np.einsum("ij,ij->i", _edges(our_grey), _edges(their_grey)) * is_close
    return scores


def _thumbnails(rows: AllRows, chosen: Ints) -> Floats:
    small = np.empty((len(chosen), rows.channels, _DETAIL_SIDE, _DETAIL_SIDE), np.float32)
    for where, pixels in rows.contents(chosen, rows.images(chosen)):
        small[where] = _shrink(pixels.astype(np.float32), _DETAIL_SIDE)
    return small


def _edges(greys: Floats) -> Floats:
    steps = np.concatenate([np.diff(greys, axis=axis).reshape(len(greys), -1) for axis in (1, 2)], axis=1)
    # The root keeps one strong outline, such as a horizon or a frame, from outweighing all the rest.
    return _unit(steps / np.sqrt(np.abs(steps) + 4))


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.sqrt(np.einsum("ij,ij->i", vectors, vectors) + np.float32(1e-6))[:, None])


def _shrink(planes: Floats, side: int) -> Floats:
    return np.asarray(_areas(planes.shape[-2], side) @ planes @ _areas(planes.shape[-1], side).T)


@cache
def _areas(length: int, side: int) -> Floats:
    """Return the (side, length) matrix that averages over equal stretches."""
    edges = np.linspace(0, length, side + 1)[:, None]
    covered = np.clip(edges - np.arange(length), 0, 1)
    return np.asarray(np.diff(covered, axis=0) * side / length, np.float32)


@cache
def _waves(length: int) -> Floats:
    cosines = np.cos(np.pi * np.arange(8)[:, None] * (np.arange(_SIDE) + 0.5) / _SIDE)
    return np.asarray(cosines @ _areas(length, _SIDE), np.float32)
