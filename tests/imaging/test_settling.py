"""A dataset has one scale and one reading of alpha, decided by all its images."""

import struct
import zlib
from io import BytesIO

import numpy as np
import pytest
import tifffile
from PIL import Image

import pixmill
from making import encoded, photo, render, write_files
from pixmill.store.manifest import Manifest

RAMP = np.linspace(0, 1, 64).reshape(8, 8)
FORMS = pytest.mark.parametrize("form", [{"size": 8}, {"pack": True}], ids=["rows", "pack"])


def tiff(samples, dtype="f4", **options):
    tifffile.imwrite(buffer := BytesIO(), np.asarray(samples).astype(dtype), **options)
    return buffer.getvalue()


def chunk(name, body):
    return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))


def wide_png(samples, colour=False):
    lines = np.repeat(samples, 3 if colour else 1, axis=1).astype(">u2")
    head = chunk(b"IHDR", struct.pack(">IIBBBBB", 8, 8, 16, 2 * colour, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + line.tobytes() for line in lines)))
    return b"\x89PNG\r\n\x1a\n" + head + pixels + chunk(b"IEND", b"")


def write(root, files, first=0):
    write_files(root / "src", {f"{'ab'[n % 2]}/{n}.png": data for n, data in enumerate(files, first)})


def convert(root, **options):
    options = options if "pack" in options else {"size": 8, **options}
    return pixmill.convert(root / "src", root / "out", split="train", workers=1, **options)


def rows(root):
    """(N, H, W, C), in the order of the files."""
    ds = pixmill.open(root / "out")
    order = np.argsort([int(key[2:-4]) for key in ds.keys])
    return np.array([ds.image(int(row)).transpose(1, 2, 0) for row in order], int)


def assert_scaled(found, samples, black, white):
    expected = (np.clip(samples, black, white) - black) * 255 / (white - black)
    assert abs(found - expected[..., None]).max() <= 1


@FORMS
@pytest.mark.parametrize(
    ("encode", "ranges", "scale"),
    [
        (tiff, [(0, 1), (0, 1.2), (0, 3)], (0, 3)),
        (tiff, [(0, 0.5), (0, 0.9)], (0, 1)),
        (tiff, [(0, 0.001), (0, 0.002)], (0, 0.002)),
        (lambda x: tiff(x, "i2"), [(-1000, 400), (-200, 3000), (0, 900)], (-1000, 3000)),
        (wide_png, [(0, 4000), (0, 900)], (0, 4095)),
        (lambda x: wide_png(x, True), [(0, 4000), (0, 900)], (0, 4095)),
        (wide_png, [(0, 9000), (0, 4000)], (0, 16383)),
        (lambda x: wide_png(x, True), [*[(0, 60000)] * 10, (0, 3000)], (0, 65535)),
    ],
)
def test_all_images_share_one_scale(encode, ranges, scale, form, tmp_path):
    samples = np.array([low + RAMP * (high - low) for low, high in ranges])
    write(tmp_path, files := [*map(encode, samples)])
    convert(tmp_path, **form)
    assert_scaled(found := rows(tmp_path), samples, *scale)
    assert (pixmill.open(tmp_path / "out").preprocess(files[-1]).transpose(1, 2, 0) == found[-1]).all()
    assert not convert(tmp_path, **form).written


@pytest.mark.parametrize("mark", [np.nan, -9999, -3.4e38])
def test_missing_data_is_black_and_sets_no_scale(mark, tmp_path):
    write(tmp_path, [tiff(np.where(RAMP > 0, RAMP, mark)), tiff(RAMP / 2)])
    convert(tmp_path)
    assert_scaled(rows(tmp_path), np.array([RAMP, RAMP / 2]), 0, 1)


def test_an_outlier_stops_the_run_and_a_range_clips_it(tmp_path):
    samples = np.array([RAMP, RAMP / 2, np.where(RAMP < 1, RAMP, 5000)])
    write(tmp_path, map(tiff, samples))
    with pytest.raises(pixmill.RunError, match=r"a/2.png.*--value-range=0,1 to clip"):
        convert(tmp_path)
    convert(tmp_path, value_range="0,1")
    assert_scaled(rows(tmp_path), samples, 0, 1)


@FORMS
def test_later_files_keep_the_scale_or_stop(form, tmp_path):
    write(tmp_path, [encoded(photo(n, (8, 8))) for n in range(2)])
    convert(tmp_path, **form)
    for number, peak in (2, 4000), (3, 900):
        write(tmp_path, [wide_png(RAMP * peak)], number)
        pixmill.append(tmp_path / "src", tmp_path / "out", workers=1)
        assert_scaled(rows(tmp_path)[number], RAMP * peak, 0, 4095)
    write(tmp_path, [bright := wide_png(RAMP * 30000)], 4)
    with pytest.raises(pixmill.RunError, match=r"a/4.png.*--value-range=0,30000"):
        pixmill.append(tmp_path / "src", tmp_path / "out", workers=1)
    assert len(rows(tmp_path)) == 4
    with pytest.raises(pixmill.ImageError, match="outside the dataset's scale"):
        pixmill.open(tmp_path / "out").preprocess(bright)


def test_a_dataset_made_from_another_keeps_its_scale(tmp_path):
    write(tmp_path, [tiff(RAMP * 3)])
    pixmill.convert(tmp_path / "src", tmp_path / "first", size=8, split="train", workers=1)
    pixmill.convert(tmp_path / "first", tmp_path / "out", size=8, workers=1)
    assert_scaled(pixmill.open(tmp_path / "out").preprocess(tiff(RAMP)).transpose(1, 2, 0), RAMP, 0, 3)


def test_a_pack_exports_its_scaled_pixels(tmp_path):
    write(tmp_path, [wide_png(RAMP * 4000, colour=True)])
    convert(tmp_path, pack=True)
    pixmill.export(tmp_path / "out", tmp_path / "files", format="folder")
    (path,) = (tmp_path / "files").rglob("0.png")
    assert_scaled(np.asarray(Image.open(path)), RAMP * 4000, 0, 4095)


def test_a_source_dataset_scales_no_image_by_itself(tmp_path):
    source_dataset = pytest.importorskip("pixmill.torch").SourceDataset
    write(tmp_path, [tiff(RAMP), tiff(RAMP * 3)])
    with pytest.raises(pixmill.ImageError, match="value-range"):
        source_dataset(tmp_path / "src", pil=True)[1]
    assert_scaled(np.asarray(source_dataset(tmp_path / "src", pil=True, value_range=(0, 3))[0][0]), RAMP, 0, 3)


def with_alpha(seed, alpha, kind):
    image = photo(seed, (8, 8))
    image.putalpha(Image.fromarray(np.rint(alpha).astype(np.uint8)))
    return encoded(image, kind)


def blended(count, alpha):
    share = np.rint(alpha)[..., None] / 255
    return np.array([photo(n, (8, 8)) for n in range(count)]) * share + 255 * (1 - share)


@FORMS
def test_an_infrared_band_is_left_out_even_where_it_saturates(form, tmp_path):
    write(tmp_path, [with_alpha(n, 40 + RAMP * top, "TIFF") for n, top in enumerate([100, 150, 215])])
    convert(tmp_path, **form)
    assert (rows(tmp_path) == blended(3, RAMP * 0 + 255)).all()
    assert Manifest.read(tmp_path / "out").recipe.tiff_alpha == "ignore"
    tile = np.asarray(Image.open(tmp_path / "src/a/0.png"))
    assert (pixmill.open(tmp_path / "out").preprocess(tile).transpose(1, 2, 0) == tile[..., :3]).all()


@pytest.mark.parametrize(("kind", "alpha"), [("PNG", 40 + RAMP * 100), ("TIFF", RAMP * 255)])
@pytest.mark.parametrize("choice", ["blend", "ignore"])
def test_a_doubtful_band_stops_the_run(kind, alpha, choice, tmp_path):
    write(tmp_path, [with_alpha(n, alpha, kind) for n in range(3)])
    with pytest.raises(pixmill.RunError, match=r"--alpha ignore.*--alpha blend"):
        convert(tmp_path)
    convert(tmp_path, alpha=choice)
    assert abs(rows(tmp_path) - blended(3, alpha if choice == "blend" else alpha * 0 + 255)).max() <= 1


@pytest.mark.parametrize(
    ("kind", "alpha"), [("PNG", RAMP * 255), ("PNG", RAMP * 0 + 128), ("TIFF", (RAMP * 900 - 300).clip(0, 255))]
)
def test_true_transparency_is_blended(kind, alpha, tmp_path):
    write(tmp_path, [with_alpha(n, alpha, kind) for n in range(3)])
    convert(tmp_path)
    assert abs(rows(tmp_path) - blended(3, alpha)).max() <= 1


def test_one_white_icon_stops_the_run_and_no_other_work_is_lost(tmp_path):
    icon = Image.new("RGBA", (8, 8), "white")
    icon.putalpha(Image.fromarray(RAMP > 0.5))
    write(tmp_path, [encoded(icon), *(encoded(photo(n, (8, 8))) for n in range(300))])
    with pytest.raises(pixmill.RunError, match=r"a/0.png.*--background gray"):
        convert(tmp_path)
    assert 0 < convert(tmp_path, background="gray").decoded < 200
    assert (rows(tmp_path)[0, ..., 0] == np.where(RAMP > 0.5, 255, 128)).all()


def test_images_that_are_left_out_anyway_decide_nothing(tmp_path):
    icon = Image.new("RGBA", (2, 2), "white")
    icon.putalpha(Image.fromarray(np.eye(2) > 0))
    write(tmp_path, [tiff(RAMP), tiff(RAMP * 2), tiff(np.eye(2) * 900), encoded(icon)])
    convert(tmp_path, min_size=8)
    assert_scaled(rows(tmp_path), np.array([RAMP, RAMP * 2]), 0, 2)


@pytest.mark.parametrize(
    ("space", "stored", "shown"),
    [
        ((12, 13, 0, 1), (234, 51, 35), (255, 0, 0)),  # sRGB's red in Display P3
        ((12, 13, 0, 1), (200, 100, 50), (215, 93, 31)),
        ((1, 8, 0, 1), (55, 55, 55), (128, 128, 128)),
        ((1, 13, 0, 0), (16, 235, 126), (0, 255, 128)),
        ((9, 16, 0, 1), (149, 149, 149), (255, 255, 255)),  # HDR's paper white
        ((1, 13, 0, 1), (200, 100, 50), (200, 100, 50)),
        ((2, 2, 0, 1), (200, 100, 50), (200, 100, 50)),
    ],
)
def test_srgb_follows_a_pngs_cicp_chunk(space, stored, shown):
    plain = encoded(Image.new("RGB", (4, 4), stored))
    data = plain[:33] + chunk(b"cICP", bytes(space)) + plain[33:]
    assert abs(render(data, (4, 4), srgb=True) - shown).max() <= 3
    assert (render(data, (4, 4)) == stored).all()
