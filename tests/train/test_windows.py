"""`Augment(window=...)` against numpy slices, and against Pillow's resize of the whole image."""

import numpy as np
import pytest
from PIL import Image

import pixmill
from making import encoded, photo, write_files
from masking import blocks, png
from pixmill import Augment, Loader, UsageError, View
from pixmill.store.rows.packed import PackedRows
from pixmill.train.operations.windows import RandomWindow

SIZES = [(150, 90), (41, 120), (30, 20), (64, 48), (97, 97), (200, 33)]
WINDOW = (64, 48)
FORMS = {"JPEG": {"pack": True}, "PNG": {"pack": True}, "fixed": {"size": (100, 40)}}


@pytest.fixture(scope="module", params=FORMS)
def ds(request, tmp_path_factory):
    root, kind = tmp_path_factory.mktemp("windows"), "JPEG" if request.param == "JPEG" else "PNG"
    for number, size in enumerate(SIZES):
        image, mask = encoded(photo(number, size), kind), png(blocks(number, range(4), size))
        write_files(root / "src", {f"images/{number}.{kind.lower()}": image, f"masks/{number}.png": mask})
    return pixmill.open(
        pixmill.convert(root / "src", root / "out", split="train", workers=1, **FORMS[request.param]).out
    )


def cut(planes, left, top, fill):
    padded = np.pad(planes, [(0, 0)] * (planes.ndim - 2) + [(64, 64)] * 2, constant_values=fill)
    return padded[..., top + 64 : top + 64 + WINDOW[1], left + 64 : left + 64 + WINDOW[0]]


def batch(ds, **options):
    (only,) = Loader(ds, len(ds), normalize=False, with_index=True, with_crops=True, threads=0, **options)
    return only


def test_unscaled_windows_are_slices(ds):
    views = [View(WINDOW, Augment(window=(1, 1), flip=0.5))] * 3
    images, masks, rows, crops = batch(ds, views=views)
    assert not np.array_equal(crops[0], crops[1])
    for view in range(3):
        for sample, (left, top, *size, flipped) in enumerate(crops[view].tolist()):
            row, step = rows[sample], -1 if flipped else 1
            assert tuple(size) == WINDOW
            np.testing.assert_array_equal(images[view][sample], cut(ds.image(row), left, top, 0)[..., ::step])
            np.testing.assert_array_equal(masks[view][sample], cut(ds.mask(row), left, top, 255)[..., ::step])


@pytest.mark.parametrize("factor", [0.5, 2])
def test_a_scaled_window_is_a_slice_of_the_scaled_image(ds, factor, monkeypatch):
    places, place = [], RandomWindow._place
    monkeypatch.setattr(RandomWindow, "_place", lambda *given: places.append(place(*given)) or places[-1])
    images, masks, rows, crops = batch(ds, size=WINDOW, augment=Augment(window=(factor, factor)))
    for image, mask, row, crop, size, corner in zip(images, masks, rows, crops, *places[0], strict=True):
        np.testing.assert_array_equal(size, np.rint(ds.sizes[row] * factor))
        scaled = np.asarray(ds.pil_image(row).resize(size.tolist(), Image.BILINEAR)).transpose(2, 0, 1)
        assert abs(image.astype(int) - cut(scaled, *corner, 0)).max() <= 1
        ids = np.asarray(Image.fromarray(ds.mask(row)).resize(size.tolist(), Image.NEAREST))
        assert (mask != cut(ids, *corner, 255)).mean() < 0.02  # A place on the edge of two pixels may fall either way.
        np.testing.assert_allclose(crop[:4], np.append(corner, WINDOW) * np.tile(ds.sizes[row] / size, 2), atol=1)


def test_views_share_one_decode_also_where_some_are_padded(ds, monkeypatch):
    decoded, crop = [], PackedRows.crop
    monkeypatch.setattr(PackedRows, "crop", lambda own, rows, *rest: (decoded.extend(rows), crop(own, rows, *rest)))
    batch(ds, views=[View(WINDOW, Augment(window=(0.5, 2)))] * 4)
    assert sorted(decoded) == [*range(len(ds))] * ds.is_packed


def test_factors_and_places_are_uniform():
    draws, sizes = np.arange(20_000, dtype=np.uint64), np.full((20_000, 2), (1000, 7))
    boxes = RandomWindow((100, 10), (0.5, 2)).boxes(draws, sizes)
    factors = 100 / (boxes[:, 2] - boxes[:, 0])
    np.testing.assert_allclose(np.quantile(factors, [0, 0.25, 0.5, 1]), [0.5, 0.875, 1.25, 2], atol=0.02)
    lefts, tops = RandomWindow((998, 10), (1, 1)).boxes(draws, sizes).T[:2].astype(int)
    np.testing.assert_allclose(np.bincount(lefts) / len(draws), [1 / 3] * 3, atol=0.02)
    np.testing.assert_allclose(np.bincount(-tops) / len(draws), [1 / 4] * 4, atol=0.02)


@pytest.mark.parametrize("given", [{"window": 512}, {"window": (2, 1)}, {"window": (1, 1), "resized_crop": (0.5, 1)}])
def test_a_slip_is_named(given):
    with pytest.raises(UsageError, match="window"):
        Augment(**given)
