"""Decodes a few images in this process, to estimate the time and space that all of them need."""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pixmill.base.arrays import Pixels
from pixmill.base.faults import Rejected
from pixmill.imaging.build import choose
from pixmill.imaging.packing import Packer
from pixmill.imaging.profiles import foreign_profile
from pixmill.imaging.renderer import Renderer
from pixmill.settings.recipe import Recipe
from pixmill.sources.listing import Listing

_RUNS, _RUN_LENGTH = 8, 8
"""Neighbours are read together, as a worker reads them."""
_MOST_SECONDS = 3.0


class Trial(NamedTuple):
    """The measurements from decoding a sample of the images."""

    tried: int
    rejects: dict[str, Rejected]
    """The rejected images, by key."""
    profiles: int
    """How many have a colour profile other than sRGB."""
    seconds: float
    """The time that one worker takes for an image."""
    row_bytes: float


def decode_sample(listing: Listing, recipe: Recipe) -> Trial:
    """Decode a small sample from all over the listing, for a few seconds at most."""
    starts = np.linspace(0, len(listing), _RUNS, endpoint=False).astype(np.int64)
    if listing.is_streamed(starts).any():
        starts = np.arange(_RUNS) * _RUN_LENGTH
    rows = (starts[:, None] + np.arange(_RUN_LENGTH)).ravel()
    sample, store = listing.take(listing.in_reading_order(rows[rows < len(listing)])), _storer(recipe)
    rejects, profiles, reading, decoding, lengths = {}, 0, [], [], []
    began = last = time.monotonic()
    for key, content in zip(sample.keys, sample.read(), strict=True):
        reading.append(time.monotonic() - last)
        started = time.thread_time()
        try:
            if isinstance(content, Rejected):
                raise content
            lengths.append(store(content))
            profiles += not recipe.deep and isinstance(content, bytes) and foreign_profile(content) is not None
        except Rejected as reject:
            rejects[key] = reject
        decoding.append(time.thread_time() - started)
        if (last := time.monotonic()) - began > _MOST_SECONDS:
            break
    # The slowest image is mostly the one for which a decoder was loaded.
    seconds = float(np.median(reading) + np.mean(sorted(decoding)[:-1] or decoding))
    return Trial(len(decoding), rejects, profiles, seconds, float(np.mean(lengths or [0])))


def _storer(recipe: Recipe) -> Callable[[bytes | Pixels], int]:
    """Return a function that processes an image as a worker does, and returns its stored size in bytes."""
    packer, renderer = Packer(recipe, choose(recipe)), Renderer(recipe, choose(recipe))
    rows = [np.empty(shape, recipe.dtype) for shape in recipe.shapes]

    def store(content: bytes | Pixels) -> int:
        if recipe.pack:
            packed = packer.pack(content)
            return len(packed.data) + len(packed.survey.index)
        renderer.render(content, rows)
        return recipe.row_bytes

    return store
