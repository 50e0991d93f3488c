"""The codec and the kernel give what Pillow gives: the same samples, the same nearest pixels and the same census."""

from contextlib import contextmanager
from io import BytesIO
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageFile

from codec_checks import needs_kernel
from imaging.test_png import files
from making import encoded, photo
from pixmill import native
from pixmill.base.faults import Rejected
from pixmill.base.runs import pack_runs, unpack_runs
from pixmill.imaging import decode
from pixmill.imaging.boxes import read_header
from pixmill.imaging.geometry import frame
from pixmill.imaging.masks import samples
from pixmill.imaging.masks.alignment import AlignedMask, Fitter, MaskAlignment
from pixmill.imaging.masks.files import read_mask, take_census
from pixmill.imaging.masks.legend import IGNORED, Legend
from pixmill.native import mask_kernel

SIDES = st.integers(1, 90)
FITS = st.sampled_from(["stretch", "crop", "letterbox"])
DTYPES = st.sampled_from([np.uint8, np.uint16, np.int32])


@contextmanager
def without_kernels():
    with patch.object(native, "load", lambda: None), patch.object(mask_kernel, "load", lambda: None):
        yield


def described(data):
    try:
        file = read_mask(data, 1 << 20)
    except Rejected:
        return None
    runs, tallies = take_census(file)
    return file.samples.dtype, file.samples.tolist(), file.coding.mode, runs.tolist(), tallies.tolist()


def values_by_pillow(image):
    if image.mode in ("1", "L", "I;16"):
        return np.asarray(image).astype(np.int64)
    red, green, blue, alpha = np.asarray(image.convert("RGBA")).astype(np.int64).transpose(2, 0, 1)
    colours = np.where((red == green) & (green == blue), red, 1 << 24 | red << 16 | green << 8 | blue)
    return colours if image.mode == "P" else np.where(alpha < 128, -1, colours)


@settings(max_examples=150)
@given(files())
def test_a_png_has_the_samples_and_the_census_that_pillow_gives(data):
    with without_kernels():
        wanted = described(data)
    assert described(data) == wanted


@settings(max_examples=200)
@given(files(), st.tuples(SIDES, SIDES), FITS, st.booleans())
def test_a_stored_mask_is_pillows_nearest_resize(data, target, fit, has_kernels):
    if not described(data):
        return
    image = Image.open(BytesIO(data))
    box, (_, _, *size) = frame(image.size, target, fit)
    image = image.convert("RGBA") if image.mode == "LA" else image
    values = values_by_pillow(image.resize(size, Image.NEAREST, box))
    known = np.unique(values)
    ids = np.arange(len(known)) % 250 + IGNORED
    wanted = np.where(ids == IGNORED, 255, ids)[np.searchsorted(known, values)]
    with patch.object(mask_kernel, "load", mask_kernel.load if has_kernels else lambda: None):
        file, fitter = read_mask(data, 1 << 20), Fitter(Legend(tuple(known.tolist()), tuple(ids.tolist())), 255)
        laid = AlignedMask(file.samples, file.coding, MaskAlignment.NONE)
        for dtype in (np.uint8, np.uint16):
            row = np.full((size[1] + 2, size[0] + 2), 254, dtype)
            fitter.fill(laid, box, row[1:-1, 1:-1])
            assert np.array_equal(row, np.pad(wanted, 1, constant_values=254))
        assert np.array_equal(np.repeat(*fitter.runs(laid, box, tuple(size))), wanted.ravel())


@settings(max_examples=200)
@given(st.tuples(SIDES, SIDES), st.tuples(SIDES, SIDES), FITS, DTYPES, st.integers(1, 8), st.sampled_from([1, 10]))
def test_turned_samples_are_resized_as_by_pillow(size, target, fit, dtype, orientation, zoom):
    stored = np.random.default_rng(0).integers(0, 1 << 16, (size[1], zoom * size[0])).astype(dtype)
    image, upright = decode.turn(Image.fromarray(stored), orientation), samples.turn(stored, orientation)
    box, (_, _, width, height) = frame(image.size, target, fit)
    samples.resize(upright, box, out := np.empty((height, width), dtype))
    assert np.array_equal(out, image.resize((width, height), Image.NEAREST, box))
    assert np.array_equal(samples.turn_back(upright, orientation), stored)


def test_a_16_bit_line_may_be_longer_than_its_numbers_count():
    line = np.random.default_rng(0).integers(0, 1 << 16, (1, 70_000), np.uint16)
    samples.resize(line, (0, 0, 70_000, 1), out := np.empty((1, 300), np.uint16))
    assert np.array_equal(out, Image.fromarray(line).resize((300, 1), Image.NEAREST))


@settings(max_examples=150)
@given(SIDES, SIDES, st.integers(1, 40), DTYPES, st.sampled_from([1, 256]))
def test_patches_are_counted_alike_without_the_kernel(width, height, side, dtype, step):
    coarse = np.random.default_rng(side).integers(0, 3, (height, width)) * step
    mask = coarse[np.arange(height) // side][:, np.arange(width) // side].astype(dtype)
    with without_kernels():
        wanted = [each.tolist() for each in (*samples.tally(mask), *samples.find_runs(mask))]
    assert [each.tolist() for each in (*samples.tally(mask), *samples.find_runs(mask))] == wanted


def test_runs_longer_than_16_bits_are_packed_in_pieces():
    ids, lengths = np.arange(4), np.array([65_535, 2 * 65_535, 65_536, 3])
    row = np.frombuffer(pack_runs(ids, lengths, 1, lengths.sum()), np.uint8)
    assert len(row) == 8 + 4 * 6
    assert np.array_equal(unpack_runs(row, np.uint8)[0], np.repeat(ids, lengths))


@needs_kernel
def test_pillow_decodes_neither_an_ordinary_mask_nor_an_image_for_its_header():
    image = photo(1, (20, 10))
    masks = [encoded(image.convert(mode), "PNG") for mode in ("1", "L", "P", "LA", "RGB", "RGBA")]
    with patch.object(ImageFile.ImageFile, "load") as load:
        assert {read_mask(data, 200).samples.shape for data in masks} == {(10, 20)}
        assert {read_header(data) for data in masks} == {((20, 10), 1)}
    assert not load.called
    with pytest.raises(Rejected):
        read_mask(masks[0], 199)


@needs_kernel
@pytest.mark.parametrize(
    "change",
    [
        {"columns": np.int32([0, 4])},
        {"lines": np.int32([-1, 0])},
        {"lines": np.int32([0])},
        {"table": np.zeros(255, np.uint8)},
        {"out": np.zeros((2, 2), np.uint16)},
        {"out": np.zeros((2, 4), np.uint8)[:, ::2]},
    ],
)
def test_the_kernel_refuses_arrays_that_do_not_fit(change):
    places, out = np.int32([0, 3]), np.zeros((2, 2), np.uint8)
    arguments = {"samples": np.ones((4, 4), np.uint8), "columns": places, "lines": places, "table": None, "out": out}
    mask_kernel.load().pick(*arguments.values())
    with pytest.raises(ValueError, match="must have the shapes"):
        mask_kernel.load().pick(*(arguments | change).values())
