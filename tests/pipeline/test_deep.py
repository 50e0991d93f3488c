"""Deep pixels from the files to a batch: values and bands are kept, or the run stops by name."""

import json
from io import BytesIO

import numpy as np
import pytest
import tifffile
from PIL import Image

import pixmill
from making import encoded, photo, rejects_of, rows_by_key, write_files
from masking import blocks, png
from pixmill import Augment, Loader, UsageError
from pixmill.base.errors import RunError
from pixmill.native import deep_kernel
from pixmill.pipeline import conversion

SIZE = (48, 40)
ALL = {"dtype": "uint16", "channels": "all"}
FORMS = [{"size": SIZE}, {"pack": True}]


def bands(seed, count=13, dtype="uint16"):
    values = np.random.default_rng(seed).integers(1, 65536, (count, *SIZE[::-1]))
    return (values / 7 - 900 if dtype == "float32" else values).astype(dtype)


def tiff(values, interleaved=False, nodata=None, **options):
    options |= {"extratags": [(42113, "s", 0, str(nodata), True)]} if nodata is not None else {}
    layout = {"planarconfig": "contig" if interleaved else "separate"} if len(values) > 1 else {}
    values = values[0] if len(values) == 1 else values.transpose(1, 2, 0) if interleaved else values
    tifffile.imwrite(file := BytesIO(), values, **{"photometric": "minisblack", **layout, **options})
    return file.getvalue()


def convert(root, files, **options):
    write_files(root / "src", {f"{'ab'[number % 2]}/{number}.tif": file for number, file in enumerate(files)})
    pixmill.convert(root / "src", root / "out", **{"split": "train", "workers": 1, **options})
    return pixmill.open(root / "out", "train")


def in_order(ds, images):
    return np.stack([images[int(key[2:-4])] for key in ds.keys])


def assert_statistics(ds, known):
    np.testing.assert_allclose(ds.mean, np.nanmean(known, (0, 2, 3), np.float64), 1e-9)
    np.testing.assert_allclose(ds.std, np.nanstd(known.astype(float), (0, 2, 3)), 1e-9)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("dtype", ["uint16", "float32"])
def test_every_layout_of_a_tiff_comes_back_exactly(tmp_path, form, dtype):
    storages = [{}, {"byteorder": ">"}, {"tile": (16, 32)}, {"compression": "lzw", "rowsperstrip": 7}]
    storages += [{"compression": name, "predictor": True, "tile": (32, 16)} for name in ("zlib", "zstd")]
    layouts = [{"interleaved": way, **storage} for way in (False, True) for storage in storages]
    layouts += [{"planarconfig": None, "interleaved": way} for way in (False, True)]  # These become pages.
    images = [bands(seed, dtype=dtype) for seed in range(len(layouts))]
    files = [tiff(image, **layout) for image, layout in zip(images, layouts, strict=True)]
    ds = convert(tmp_path, files, dtype=dtype, channels="all", **form)
    expected = in_order(ds, images)
    assert len(ds) == len(images)
    for row, image in enumerate(expected):
        assert ds.image(row).dtype == dtype
        np.testing.assert_array_equal(ds.image(row), image)
        np.testing.assert_array_equal(ds.crop(row, (17, 20, 30, 9), (30, 9)), image[:, 20:29, 17:47])
    np.testing.assert_array_equal(ds.preprocess(images[0].transpose(1, 2, 0)), images[0])
    assert_statistics(ds, expected)
    assert json.loads((tmp_path / "out/manifest.json").read_text())["format_version"] == 3
    assert pixmill.verify(tmp_path / "out").ok and not (tmp_path / "out/cifar").exists()
    if not ds.is_packed:
        np.testing.assert_array_equal(np.load(tmp_path / "out/train/images.npy"), expected)


@pytest.mark.parametrize("decoder", ["auto", "pillow"])
def test_other_formats_keep_their_values(tmp_path, decoder):
    grey, rgba = bands(0, 1) >> 4, bands(1, 4)
    turn = Image.Exif()
    turn[0x0112] = 6
    files = [
        encoded(Image.fromarray(grey[0])),
        encoded(Image.fromarray(np.rot90(grey[0])), exif=turn),
        b"P5\n# c\n48 40 4095\n" + grey.astype(">u2").tobytes(),
        b"P5\n48 40 4095# c\n\n" + grey.astype(">u2").tobytes(),
    ]
    ds = convert(tmp_path / "grey", files, dtype="uint16", size=SIZE, decoder=decoder)
    np.testing.assert_array_equal(ds.images, np.broadcast_to(grey, (4, 3, 40, 48)))
    wide = pytest.importorskip("imagecodecs").png_encode(np.ascontiguousarray(rgba.transpose(1, 2, 0)))
    np.testing.assert_array_equal(convert(tmp_path, [wide] * 2, size=SIZE, decoder=decoder, **ALL).image(0), rgba)


@pytest.mark.parametrize("filter", ["lanczos", "bicubic", "bilinear", "box", "nearest"])
@pytest.mark.parametrize("dtype", ["uint16", "float32"])
def test_resized_rows_are_pillows_float_resize(tmp_path, filter, dtype):
    image, sizes = bands(0, 5, dtype), [(13, 11), (61, 90)]
    write_files(tmp_path / "src", {"0.tif": tiff(image), "1.tif": tiff(image, True)})
    pixmill.convert(
        tmp_path / "src",
        tmp_path / "out",
        size=sizes,
        filter=filter,
        dtype=dtype,
        channels="all",
        split="train",
        workers=1,
    )
    for size in sizes:
        resampling, is_float = Image.Resampling[filter.upper()], dtype == "float32"
        exact = np.array([Image.fromarray(plane.astype("f4")).resize(size, resampling) for plane in image])
        for row in pixmill.open(tmp_path / "out" / "{}x{}".format(*size)).images:
            assert abs(row - (exact if is_float else exact.clip(0, 65535))).max() <= 0.5 * (
                not is_float
            ) + 1e-5 * np.ptp(image)


@pytest.mark.parametrize("has_kernel", [True, False])
@pytest.mark.parametrize(
    ("dtype", "mark"), [("float32", np.nan), ("float32", -9999), ("float32", -3.4e38), ("uint16", 65535)]
)
def test_missing_values_spread_nowhere(tmp_path, dtype, mark, has_kernel, monkeypatch):
    if not has_kernel:
        monkeypatch.setattr(deep_kernel, "load", lambda: None)
    images = np.array([np.full((2, 40, 48), 100 + 10 * number) for number in range(4)], dtype)
    known = images.astype(float)
    images[::2, 0, :10, :24], known[::2, 0, :10, :24] = mark, np.nan
    ds = convert(tmp_path, [tiff(image, nodata=mark) for image in images], size=SIZE, dtype=dtype, channels="all")
    np.testing.assert_array_equal(ds.images, in_order(ds, images))
    assert_statistics(ds, known)
    for row, image in enumerate(in_order(ds, images)):
        np.testing.assert_allclose(ds.crop(row, (0, 0, *SIZE), (24, 20)), image[:, ::2, ::2], 1e-5)
    ((batch, _),) = Loader(ds, shuffle=False)
    expected = (in_order(ds, known) - np.reshape(ds.mean, (2, 1, 1))) / np.reshape(ds.std, (2, 1, 1))
    np.testing.assert_allclose(batch, np.nan_to_num(expected), atol=1e-5)
    ((batch, _),) = Loader(ds, size=20, augment=Augment(window=(0.3, 2), rotate=30, mixup=1, erase=1))
    assert abs(batch).max() < 11


@pytest.mark.parametrize(
    ("odd", "options", "told"),
    [
        (tiff(bands(0, 3)), {"channels": "all"}, "uint8 cannot hold.*b/3.tif.*--dtype uint16"),
        (tiff(-bands(0, 3, "int32")), ALL, "uint16 cannot hold.*b/3.tif.*--dtype float32"),
        (tiff(bands(0, 3, "float32")), ALL, "--dtype float32"),
        (tiff(bands(0, 3, "int32") + (1 << 30)), {"dtype": "float32"}, "not even float32.*b/3.tif"),
        (tiff(bands(0, 4)), ALL, "bands is 4 in 1 image.*b/3.tif.*3 in the dataset"),
        (encoded(Image.new("RGBA", SIZE, (1, 2, 3, 4))), {"dtype": "uint16"}, "transparency.*--alpha ignore"),
        (tiff(bands(0, 3) % 9, nodata=7), ALL, "no-data value.*b/3.tif.*--nodata"),
    ],
    ids=range(7),
)
def test_what_would_be_lost_stops_the_run(tmp_path, odd, options, told):
    with pytest.raises(RunError, match=told):
        convert(tmp_path, [*(encoded(photo(seed)) for seed in range(3)), odd], **options)


@pytest.mark.parametrize("form", FORMS)
def test_a_dataset_lives_on(tmp_path, form, monkeypatch):
    monkeypatch.setattr(conversion, "is_worth_following", lambda *_: "size" in form)
    images, out = [bands(seed, 5) for seed in range(12)], tmp_path / "out"
    convert(tmp_path, [*map(tiff, images[:8])], split="train=0.75,test=0.25", **ALL, **form)
    write_files(tmp_path / "src", {f"a/{number}.tif": tiff(images[number]) for number in (8, 9)})
    pixmill.append(tmp_path / "src", out, workers=1)
    pixmill.edit(out, split="train=0.5,test=0.5")
    ds = pixmill.open(out, "train")
    assert_statistics(ds, in_order(ds, images))
    assert [np.array_equal(row[2], images[int(key[2:-4])]) for key, row in rows_by_key(out).items()] == [True] * 10
    audit = pixmill.audit(out)
    assert not [check for check in audit.checks if check.passed is False]

    write_files(
        tmp_path / "new", {"a/10.tif": tiff(images[10]), "b/11.tif": tiff(images[11]), "b/12.tif": b"II*\0junk"}
    )
    pixmill.convert(tmp_path / "new", tmp_path / "like", like=out, keep_rejects=True, workers=1)
    like = pixmill.open(tmp_path / "like")
    assert like.mean == ds.mean and len(rejects_of(tmp_path / "like")) == 1
    assert not like.image(int(like.placeholders.argmax())).any()

    pixmill.export(out, tmp_path / "files", "folder")
    for path in (tmp_path / "files").rglob("*.tif"):
        np.testing.assert_array_equal(tifffile.imread(path), images[int(path.stem)])
    ((batch, _),) = Loader(ds, size=24, crop_fraction=0.9, shuffle=False)
    np.testing.assert_allclose(
        ds.prepare([tmp_path / "src" / key for key in ds.keys], size=24, crop_fraction=0.9), batch
    )
    assert ds.show().mode == Loader(ds, size=24).show().mode == "RGB"
    for refused in (
        lambda: pixmill.export(out, tmp_path / "cifar", "cifar10"),
        lambda: pixmill.augment(out, tmp_path / "more"),
        lambda: pixmill.audit(out, check_labels=True),
        lambda: Loader(ds, size=24, augment=Augment(hue=0.1)),
        lambda: pixmill.convert(tmp_path / "src", tmp_path / "other", format="cifar", **ALL),
    ):
        with pytest.raises(UsageError, match="8-bit colour"):
            refused()


@pytest.mark.parametrize("form", FORMS)
def test_loaders_cut_flip_and_normalise_with_masks(tmp_path, form):
    for number in range(4):
        mask = blocks(number, range(3))
        image = (np.arange(1, 6)[:, None, None] * 1000 * (mask + 1) + number).astype(np.uint16)
        files = {
            f"images/{number}.tif": tiff(image, tile=(16, 16), compression="zlib"),
            f"masks/{number}.png": png(mask),
        }
        write_files(tmp_path / "src", files)
    pixmill.convert(tmp_path / "src", tmp_path / "out", split="train", workers=1, **ALL, **form)
    ds = pixmill.open(tmp_path / "out")
    options = {"size": (20, 44), "augment": Augment(window=(1, 1), flip=0.5, vertical_flip=0.5, crop_padding=2)}
    for data in (ds, pixmill.mix([ds, ds.subset([0, 1])])):
        ((images, masks),) = Loader(data, normalize=False, **options)
        assert images.dtype == np.uint16
        np.testing.assert_array_equal(images[:, 0] // 1000, np.where(masks == 255, 0, masks + 1))
        ((floats, _),) = Loader(data, layout="NHWC", **options)
        np.testing.assert_array_equal(data.denormalize(floats, layout="NHWC"), images.transpose(0, 2, 3, 1))
    ((images, masks),) = Loader(ds, size=32, normalize=False, augment=Augment(window=(1.5, 2), rotate=20, cutmix=1))
    is_unblended = images[:, 0] % 1000 < 4
    assert is_unblended.mean() > 0.5
    assert (images[:, 0] // 1000 == np.where(masks == 255, 0, masks + 1))[is_unblended].mean() > 0.998


@pytest.mark.parametrize("form", FORMS)
def test_a_stopped_run_continues(tmp_path, form):
    images = [bands(seed) for seed in range(60)]
    files = [*(tiff(image, compression="zlib") for image in images), b"II*\0junk"]
    with pytest.raises(RunError, match="rejected"):
        convert(tmp_path, files, max_rejects=0, **ALL, **form)
    ds = convert(tmp_path, [], max_rejects=1, **ALL, **form)
    np.testing.assert_array_equal([image for image, _ in ds], in_order(ds, images))
    assert_statistics(ds, np.array(images))


def test_a_mix_joins_the_statistics_of_like_pixels(tmp_path):
    images = np.array([bands(seed, 2) // (1 + seed) for seed in range(6)])
    first, second = (
        convert(tmp_path / str(len(own)), map(tiff, own), size=SIZE, **ALL) for own in (images[:2], images[2:])
    )
    assert_statistics(pixmill.mix([first, second]), images)
    plain = convert(tmp_path, [encoded(photo(seed)) for seed in range(2)])
    assert plain.manifest.to_json()["format_version"] == 2
    with pytest.raises(UsageError, match="uint16 pixels in 2 channels"):
        pixmill.mix([plain, first])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("dtype", "count"), [("uint16", 1), ("uint16", 13), ("float32", 3)])
def test_the_drop_in_loader_gets_the_values(tmp_path, form, dtype, count):
    pytest.importorskip("torch")
    from pixmill.torch import DataLoader, TorchDataset

    images = [bands(seed, count, dtype) for seed in range(2)]
    ds = convert(tmp_path, map(tiff, images), dtype=dtype, channels="all", **form)
    ((batch, _),) = DataLoader(TorchDataset(ds), batch_size=2)
    np.testing.assert_array_equal(batch.numpy(), in_order(ds, images).astype(np.float32), strict=True)


def test_torch_gets_the_values(tmp_path):
    pytest.importorskip("torch")
    from pixmill.torch import TorchDataset, TorchLoader

    ds = convert(tmp_path, [tiff(bands(seed)) for seed in range(2)], size=SIZE, **ALL)
    np.testing.assert_array_equal(TorchDataset(ds, lambda image: image.flip(2))[1][0], ds.image(1)[..., ::-1])
    np.testing.assert_array_equal(next(iter(TorchLoader(ds, shuffle=False, normalize=False)))[0].numpy(), ds.images)
