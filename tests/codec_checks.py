"""Holding a codec to Pillow: it gives the very same pixels, or it declines."""

from contextlib import suppress

import numpy as np
import pytest

from pixmill import native
from pixmill.base.faults import Rejected
from pixmill.imaging.evidence import collecting
from pixmill.imaging.resizer import Resizer
from pixmill.settings.recipe import Recipe

needs_kernel = pytest.mark.skipif(native.load() is None, reason="the kernels are not built")


def by_codec(data, **settings):
    """The (C, H, W) pixels, or None where Pillow would decide."""
    with suppress(Rejected):
        return Resizer(Recipe(**{"scales": (), **settings}))._planes_without_pillow(data)
    return None


def by_pillow(data, **settings):
    """The pixels, or None for a reject."""
    with suppress(Rejected):
        return Resizer(Recipe(**{"scales": (), **settings}), ["pillow"]).planes(data)[0]
    return None


def assert_taken(data, **settings):
    with collecting() as our_evidence:
        ours = by_codec(data, **settings)
    with collecting() as their_evidence:
        theirs = by_pillow(data, **settings)
    assert ours is not None and np.array_equal(ours, theirs)
    assert our_evidence == their_evidence or settings.get("alpha") == "ignore"


def assert_damage_is_judged_as_by_pillow(data):
    """Cut the file at each byte, and change each byte."""
    for at in range(len(data)):
        for damaged in data[:at], data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :]:
            ours = by_codec(damaged, max_pixels=1 << 16)
            assert ours is None or np.array_equal(ours, by_pillow(damaged)), at
