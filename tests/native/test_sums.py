"""Channel sums, with and without their kernel."""

import sys

import numpy as np
import pytest

from pixmill.imaging.sums import channel_sums

kernel = pytest.importorskip("pixmill.native._sums")
NOISE = np.random.default_rng(0).integers(0, 256, (5, 3, 190, 181), dtype=np.uint8)


@pytest.mark.parametrize("built", [True, False])
@pytest.mark.parametrize(
    "rows",
    [NOISE, NOISE[::2, :1, :1, :1], NOISE[:, :, :1, ::2], np.full((2, 1, 700, 701), 255, np.uint8)],
    ids=["noise", "one sample", "strided", "past 32 bits"],
)
def test_sums_are_exact(monkeypatch, rows, built):
    if not built:
        monkeypatch.setitem(sys.modules, "pixmill.native._sums", None)
    sums, squares = channel_sums(rows)
    assert sums.dtype == squares.dtype == np.uint64
    assert np.array_equal(sums, rows.sum(axis=(2, 3), dtype=np.uint64))
    assert np.array_equal(squares, (rows.astype(np.uint64) ** 2).sum(axis=(2, 3)))


@pytest.mark.parametrize("planes", [np.zeros(4, np.uint8), np.zeros((2, 2)), np.zeros((2, 4), np.uint8)[:, ::2]])
def test_the_kernel_refuses_other_arrays(planes):
    with pytest.raises(ValueError):
        kernel.plane_sums(planes)
