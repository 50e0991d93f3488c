"""Raw folders, lists of files and arrays under a loader."""

import numpy as np
import pytest
from PIL import Image, ImageFile

import pixmill
from making import encoded, photo, psnr, write_files
from pixmill import Augment, ImageError, Loader, UsageError, native
from pixmill.train.samples.arrays import ArraySamples
from pixmill.train.samples.files import FileSamples
from train.fabricate import fabricate, joined, same_batches


def odd_files():
    base, exif = photo(1), Image.Exif()
    exif[0x0112] = 6
    clear = base.copy()
    clear.putalpha(photo(2).convert("L"))
    return {
        "plain.jpg": encoded(base, "JPEG", subsampling=0),
        "turned.jpg": encoded(base, "JPEG", exif=exif, subsampling=0),
        "cmyk.jpg": encoded(base.convert("CMYK"), "JPEG"),
        "turned.png": encoded(base, exif=exif),
        "alpha.png": encoded(clear),
        "grey_alpha.png": encoded(clear.convert("LA")),
        "palette.png": encoded(base.convert("P"), transparency=3),
        "deep.png": encoded(Image.fromarray(np.asarray(base)[..., 0].astype(np.uint16) * 3)),
        "alpha.webp": encoded(clear, "WEBP"),
        **{f"plain.{kind.lower()}": encoded(base, kind) for kind in ("BMP", "TIFF", "GIF")},
    }


@pytest.mark.parametrize("has_kernel", [True, False])
def test_files_are_seen_as_pillow_converts_them(tmp_path, has_kernel, monkeypatch):
    if not has_kernel:
        monkeypatch.setattr(native, "load", lambda: None)
    paths = sorted(write_files(tmp_path, odd_files()).iterdir())
    options = {"augment": Augment(resized_crop=(0.5, 1)), "normalize": False, "with_keys": True, "with_crops": True}
    images, _, keys, crops = joined(Loader(FileSamples(paths), 5, size=24, **options))
    assert sorted(keys) == [*map(str, paths)]
    for image, key, (left, top, width, height, _) in zip(images, keys, crops, strict=True):
        with Image.open(key) as file:
            truth = file.convert("RGB").crop((left, top, left + width, top + height)).resize((24, 24), Image.BILINEAR)
        assert np.abs(image.transpose(1, 2, 0) - np.asarray(truth, float)).mean() < 1.5, key


@pytest.mark.parametrize("content", [b"", b"text", encoded(photo(1), "JPEG")[:-30], encoded(photo(1))[:-300], None])
def test_a_bad_file_is_named(tmp_path, content):
    write_files(tmp_path, {"good.png": encoded(photo(1)), **({} if content is None else {"bad.jpg": content})})
    for data in [FileSamples([tmp_path / "bad.jpg"]), *[tmp_path] * (content is not None)]:
        with pytest.raises(ImageError, match=r"bad\.jpg"):
            list(Loader(data, size=8, crop_fraction=0.1))


def test_pillows_leave_for_truncated_files_is_honoured(tmp_path, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    path = write_files(tmp_path, {"cut.jpg": encoded(photo(1), "JPEG")[:-100]}) / "cut.jpg"
    ((images, _),) = Loader(FileSamples([path]), size=(48, 40), normalize=False)
    with Image.open(path) as file:
        assert np.array_equal(images[0].transpose(1, 2, 0), file.convert("RGB"))


def test_a_raw_folder_is_served_like_its_pack_and_nothing_is_written(tmp_path):
    source = write_files(tmp_path / "src", {f"c{len(name) % 2}/{name}": data for name, data in odd_files().items()})
    (next(source.rglob("deep.png"))).unlink()  # A conversion chooses its scale from all images.
    before, options = sorted(tmp_path.rglob("*")), {"size": 16, "shuffle": False, "normalize": False, "with_keys": True}
    images, labels, keys = joined(raw := Loader(source, 4, **options))
    assert sorted(tmp_path.rglob("*")) == before
    pack = pixmill.open(pixmill.convert(source, tmp_path / "out", pack=True, split="train", workers=1).out)
    expected = joined(Loader(pack.subset(pack.keys.argsort()), **options))
    assert same_batches([(labels, keys)], [expected[1:]]) and psnr(images, expected[0]) > 45
    assert np.allclose(raw.dataset.mean, pack.mean, atol=0.02)


def test_a_source_dataset_goes_into_a_loader(photos):
    pytest.importorskip("torch")
    api = pixmill.torch
    assert same_batches(
        api.TorchLoader(api.SourceDataset(photos), size=8, with_keys=True), Loader(photos, size=8, with_keys=True)
    )
    sized = api.SourceDataset(photos, size=12, with_keys=True)
    assert same_batches(Loader(sized, shuffle=False, normalize=False, with_keys=True), [sized.collate(list(sized))])
    with pytest.raises(UsageError, match="has transforms"):
        Loader(api.SourceDataset(photos, abs), size=8)


@pytest.mark.parametrize("options", [{}, {"size": 5}])
def test_an_array_is_served_like_stored_rows(tmp_path, options):
    ds = fabricate(tmp_path)
    array = ArraySamples(np.ascontiguousarray(ds.images.transpose(0, 2, 3, 1)), ds.labels, ds.classes)
    options = dict(augment=Augment(flip=0.5), normalize="unit", **options)
    assert same_batches(Loader(array, 6, **options), Loader(ds, 6, **options))
    assert np.allclose([array.mean, array.std], [ds.mean, ds.std])


def test_a_raw_folder_of_twelve_bits_is_not_served_black(tmp_path):
    pytest.importorskip("torch")
    from pixmill.torch import SourceDataset

    def files(*values):
        return {f"a/{value}.png": encoded(Image.fromarray(np.full((4, 4), value, np.uint16))) for value in values}

    write_files(tmp_path, files(100, 4095))
    for read in (SourceDataset, Loader):
        with pytest.raises(pixmill.SourceError, match="bit_depth=12"):
            read(tmp_path)
    assert SourceDataset(tmp_path, bit_depth=12)[1][0].max() == 255
    assert SourceDataset(write_files(tmp_path, files(65535)))[2][0].max() == 255
