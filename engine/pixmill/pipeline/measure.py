"""What is recorded of each finished row: a digest, and exact sums for the mean and std."""

import numpy as np
from xxhash import xxh3_64_intdigest, xxh3_128_digest

from pixmill.columns import Array, chunks
from pixmill.cutout import Cutout
from pixmill.imaging.colour import channel_levels
from pixmill.imaging.geometry import frame
from pixmill.recipe import Recipe

_FLAT_VARIANCE = 0.25
_BLOCK = 1 << 16
"""The squares of this many samples just fit in 32 bits."""


def content_digest(content: bytes | Array | Cutout) -> int:
    if isinstance(content, Cutout):
        return xxh3_64_intdigest(content.data, xxh3_64_intdigest(np.array(content.corners, "<f8").data))
    return xxh3_64_intdigest(content if isinstance(content, bytes) else content.data)


def digests(rows: Array) -> Array:
    """(N, 2) uint64."""
    return np.frombuffer(b"".join(map(xxh3_128_digest, rows)), "<u8").reshape(-1, 2)


def channel_sums(rows: Array) -> tuple[Array, Array]:
    """The (N, C) sums of the samples, and of their squares."""
    planes = rows.reshape(len(rows) * rows.shape[1], -1)
    sums, squares = np.zeros((2, len(planes)), np.uint64)
    for part in chunks(len(planes), max(1, _BLOCK // planes.shape[1])):
        for columns in chunks(planes.shape[1], _BLOCK):
            values = planes[part, columns].astype(np.uint32)
            sums[part] += values.sum(axis=1, dtype=np.uint32)
            squares[part] += np.einsum("ij,ij->i", values, values)
    return sums.reshape(rows.shape[:2]), squares.reshape(rows.shape[:2])


def total_sums(outcomes: Array, chosen: Array, size_number: int) -> Array:
    """The (2, C) sums and squares over the chosen outcomes, as Python's integers, which cannot overflow."""
    totals = np.zeros((2, outcomes["sums"].shape[2]), object)
    for part in chunks(len(chosen)):
        for total, name in zip(totals, ("sums", "squares"), strict=True):
            total += outcomes[name][part, size_number][chosen[part]].sum(axis=0).astype(object)
    return totals


def is_flat(outcomes: Array, recipe: Recipe) -> Array:
    """Which images have one colour, judged at the last size and without a letterbox's padding."""
    size = recipe.sizes[-1]
    area = np.full((len(outcomes), 1), float(size[0] * size[1]))
    sums, squares = (outcomes[name][:, -1].astype(np.float64) for name in ("sums", "squares"))
    if recipe.fit == "letterbox":
        originals = zip(outcomes["width"].tolist(), outcomes["height"].tolist(), strict=True)
        rects = np.array([frame((width or 1, height or 1), size, recipe.fit).rect for width, height in originals])
        padded, levels = area - rects[:, 2:3] * rects[:, 3:4], np.array(channel_levels(recipe.padding, recipe.channels))
        area, sums, squares = area - padded, sums - padded * levels, squares - padded * levels**2
    flat: Array = (squares / area - (sums / area) ** 2 < _FLAT_VARIANCE).all(axis=1) & (outcomes["fault"] == 0)
    return flat
