"""Packed datasets keep each image's file, and all that works on fixed rows works on them."""

import json
import pickle
import re
import shutil
import tarfile
from io import BytesIO

import numpy as np
import pytest
from PIL import Image, ImageOps

import pixmill
from making import encoded, photo, psnr, rejects_of, rows_by_key, run, sums, write_files
from masking import blocks, png
from scenes import scene, write_set
from systems import IS_WINDOWS


def turned_jpeg(seed, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return encoded(photo(seed, (120, 80)), "JPEG", exif=exif)


def upright(data):
    return np.asarray(ImageOps.exif_transpose(Image.open(BytesIO(data))).convert("RGB")).transpose(2, 0, 1)


FILES = {
    **{f"cat/{n}.jpg": encoded(photo(n, (260 + 7 * n, 200)), "JPEG", quality=97) for n in range(8)},
    **{f"dog/turned{n}.jpg": turned_jpeg(20 + n, n) for n in range(1, 9)},
    "dog/steps.jpg": encoded(photo(30), "JPEG", progressive=True),
    "dog/grey.jpg": encoded(photo(31).convert("L"), "JPEG"),
    "dog/plain.png": encoded(photo(32)),
    "dog/web.webp": encoded(photo(33), "WEBP"),
}
BAD = {"cat/cut.jpg": FILES["cat/0.jpg"][:4000], "cat/text.jpg": b"no image"}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return write_files(tmp_path_factory.mktemp("packing") / "src", FILES | BAD)


@pytest.fixture(scope="module")
def pack(source):
    return pixmill.convert(source, source.parent / "pack", pack=True, split="train").out


def test_originals_are_kept_byte_for_byte_and_bad_files_are_not(pack):
    ds = pixmill.open(pack)
    assert {key: ds.encoded(row) for row, key in enumerate(ds.keys)} == FILES
    assert {row["key"] for row in rejects_of(pack)} == BAD.keys()
    assert list(ds.keys) != sorted(ds.keys)
    for row, (key, (image, label)) in enumerate(zip(ds.keys, ds, strict=True)):
        assert np.array_equal(image, upright(FILES[key]))
        assert (tuple(ds.sizes[row]), ds.classes[label]) == (image.shape[:0:-1], key[:3])
    assert pixmill.verify(pack).ok


def test_the_readme_reads_a_pack_without_pixmill(pack, monkeypatch):
    monkeypatch.chdir(pack)
    exec(re.search("```python\n(.*?)```", (pack / "README.md").read_text(), re.S)[1], found := {})
    assert found["first_file"] == FILES[found["first_key"]]


def test_only_a_pack_is_format_2(pack, converted):
    told = [json.loads((out / "manifest.json").read_text()) for out in (pack, converted)]
    assert [(each["format_version"], each["shape"]) for each in told] == [(2, None), (2, [3, 32, 32])]
    assert "packed" in run("info", pack).stdout


def test_statistics_weigh_each_image_alike(pack):
    ds, images = pixmill.open(pack), [upright(data) / 255 for data in FILES.values()]
    mean, square = (np.mean([(image**power).mean(axis=(1, 2)) for image in images], axis=0) for power in (1, 2))
    assert np.allclose(ds.mean, mean, 0, 0.003)
    assert np.allclose(ds.std, np.sqrt(square - mean**2), 0.02)


def test_images_names_what_to_use_instead(pack):
    for ds in (pixmill.open(pack), pixmill.open(pack).subset([1])):
        with pytest.raises(pixmill.UsageError, match=r"ds\.image\(i\).*ds\.sizes.*ds\.encoded.*ds\.crop"):
            ds.images  # noqa: B018


def test_subsets_copies_and_pickles_give_the_same_images(pack):
    ds = pixmill.open(pack)
    for other, rows in (
        (ds.subset([7, 2]), [7, 2]),
        (pickle.loads(pickle.dumps(ds.subset([7, 2]))), [7, 2]),
        (pixmill.open(pack, in_memory=True), range(len(ds))),
    ):
        assert [other.encoded(n) for n in range(len(other))] == [*map(ds.encoded, rows)]
        assert np.array_equal(other.sizes, ds.sizes[rows])
        assert np.array_equal(other.crop(-1, (1, 2, 20, 9), 8), ds.crop(rows[-1], (1, 2, 20, 9), 8))
    assert [image.shape for image in ds[1:3][0]] == [ds.image(1).shape, ds.image(2).shape]
    assert np.array_equal(ds.preprocess(ds.encoded(3)), ds.image(3))


@pytest.mark.parametrize("which", ["pack", "converted"])
def test_a_crop_is_pillows(which, request):
    ds = pixmill.open(request.getfixturevalue(which))
    for row in range(20):
        part = Image.fromarray(ds.image(row).transpose(1, 2, 0)).crop((3, 5, 30, 25))
        truth = np.asarray(part.resize((24, 16), Image.BILINEAR)).transpose(2, 0, 1)
        assert psnr(ds.crop(row, (3, 5, 27, 20), (24, 16)), truth) > 40
    for box in [(0, 0, 5000, 4), (-1, 0, 4, 4), (0, 0, 0, 4), (0.5, 0, 4, 4), (1, 2, 3)]:
        with pytest.raises(pixmill.UsageError, match="box"):
            ds.crop(0, box, 8)


def test_max_side_shrinks_only_larger_images(source, tmp_path):
    ds = pixmill.open(pixmill.convert(source, tmp_path, pack=True, max_side=100, quality=95, split="train").out)
    for row, key in enumerate(ds.keys):
        original, image = Image.fromarray(upright(FILES[key]).transpose(1, 2, 0)), ds.image(row)
        assert tuple(ds.sizes[row]) == image.shape[:0:-1]
        assert (ds.encoded(row) == FILES[key]) == (max(original.size) <= 100)
        assert max(ds.sizes[row]) == min(100, max(original.size))
        assert psnr(image.transpose(1, 2, 0), original.resize(tuple(ds.sizes[row]), Image.LANCZOS)) > 33


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"pack": True, "size": 64}, "leave out --size"),
        ({"pack": True, "fit": "crop"}, "leave out --fit"),
        ({"pack": True, "format": "npy,cifar"}, "one size"),
        ({"max_side": 64}, "add --pack"),
        ({"pack": True, "quality": 50}, "--max-side"),
    ],
)
def test_settings_that_would_be_ignored_are_refused(source, tmp_path, settings, words):
    with pytest.raises(pixmill.UsageError, match=words):
        pixmill.convert(source, tmp_path, **settings)


def test_grey_packs_and_placeholders(source, tmp_path):
    ds = pixmill.open(pixmill.convert(source, tmp_path, pack=True, gray=True, keep_rejects=True, min_size=50).out)
    assert ds.placeholders.sum() == 6
    assert [image.shape for image, _ in ds] == [(1, height, width) for width, height in ds.sizes]
    assert all((ds.image(row) == 128).all() for row in np.flatnonzero(ds.placeholders))


def test_workers_and_memory_change_no_byte(source, pack, tmp_path):
    assert sums(pixmill.convert(source, tmp_path, pack=True, split="train", workers=1).out) == sums(pack)
    assert not pixmill.convert(source, tmp_path, pack=True, split="train").decoded


def test_append_sync_and_prune_end_as_a_fresh_conversion_would(source, pack, tmp_path):
    source, out = shutil.copytree(source, tmp_path / "src"), shutil.copytree(pack, tmp_path / "out")
    reader = None if IS_WINDOWS else pixmill.open(out)
    write_files(source, {"cat/new.jpg": encoded(photo(40, (300, 200)), "JPEG", quality=98)})
    pixmill.append(source, out)
    assert pixmill.open(out).keys[-1] == "cat/new.jpg"
    write_files(source, {"cat/1.jpg": turned_jpeg(41, 6)})
    (source / "cat/2.jpg").unlink()
    pixmill.append(source, out, sync=True, prune=True)
    assert IS_WINDOWS or [reader.encoded(row) for row in range(len(reader))] == [FILES[key] for key in reader.keys]
    ours, fresh = pixmill.open(out), pixmill.open(pixmill.convert(source, tmp_path / "b", pack=True, split="train").out)

    def stored(ds):
        return {key: [bytes(each.item(row)) for each in ds.stored_rows().maps] for row, key in enumerate(ds.keys)}

    assert (stored(ours), ours.mean, ours.std) == (stored(fresh), fresh.mean, fresh.std)
    assert pixmill.verify(out).ok


def test_a_pack_is_a_source_and_fixed_rows_can_be_packed(source, pack, converted, tmp_path):
    direct = rows_by_key(pixmill.convert(source, tmp_path / "direct", size=16, split="train").out)
    for made, truth in (
        (pixmill.convert(pack, tmp_path / "through", size=16), direct),
        (pixmill.convert(converted, tmp_path / "packed", pack=True), rows_by_key(converted)),
    ):
        found = rows_by_key(made.out)
        assert found.keys() == truth.keys()
        assert all(found[key][:2] == truth[key][:2] and np.array_equal(found[key][2], truth[key][2]) for key in truth)


def test_damage_is_named_and_a_lost_index_changes_no_pixel(pack, tmp_path):
    out, whole = shutil.copytree(pack, tmp_path / "out"), pixmill.open(pack)
    (out / "train/index.bin").unlink()
    row = list(whole.keys).index("cat/3.jpg")
    assert np.array_equal(pixmill.open(out).crop(row, (90, 90, 99, 99), 32), whole.crop(row, (90, 90, 99, 99), 32))
    assert "index.bin" in pixmill.verify(out).problems[0]
    with (out / "train/images.bin").open("r+b") as file:
        file.write(bytes(40))
    with pytest.raises(pixmill.DatasetError, match=r"images\.bin: row 0 cannot be decoded"):
        pixmill.open(out).image(0)
    assert not {check.name: check.passed for check in pixmill.audit(out).checks}["label alignment"]
    (out / "train/images.bin").write_bytes(b"short")
    with pytest.raises(pixmill.DatasetError, match="cut short"):
        pixmill.open(out)


def test_an_audit_passes_a_sound_pack_and_finds_a_resaved_copy(source, tmp_path):
    again = encoded(Image.open(BytesIO(FILES["cat/4.jpg"])).resize((144, 100)), "JPEG")
    source = write_files(shutil.copytree(source, tmp_path / "src"), {"cat/again.jpg": again})
    result = pixmill.audit(pixmill.convert(source, tmp_path / "out", pack=True, split="train").out)
    assert [check.name for check in result.checks if check.passed is False] == []
    assert result.findings.images == 1


def test_exported_files_are_upright_and_originals_where_they_can_be(pack, tmp_path):
    pixmill.export(pack, tmp_path / "folder", "folder")
    for key, data in FILES.items():
        (path,) = tmp_path.glob(f"folder/train/{key.partition('.')[0]}.*")
        assert np.array_equal(np.asarray(Image.open(path).convert("RGB")).transpose(2, 0, 1), upright(data))
    assert (tmp_path / "folder/train/cat/0.jpg").read_bytes() == FILES["cat/0.jpg"]
    with pytest.raises(pixmill.UsageError, match="is packed"):
        pixmill.export(pack, tmp_path / "cifar", "cifar10")
    with pytest.raises(pixmill.UsageError, match="is packed"):
        pixmill.augment(pack, tmp_path / "more")


@pytest.mark.parametrize("which", ["pack", "converted"])
def test_webdataset_shards_hold_every_row_in_order(which, request, tmp_path):
    ds = pixmill.open(out := request.getfixturevalue(which))
    pixmill.export(out, tmp_path, "webdataset", batch_rows=7)
    members = []
    for path in (shards := sorted(tmp_path.glob("train-*.tar"))):
        with tarfile.open(path) as tar:
            members += [tar.extractfile(member).read() for member in tar]
    assert (len(shards), len(members)) == (-(-len(ds) // 7), 3 * len(ds))
    for row, (image, label) in enumerate(ds):
        data, number, facts = members[3 * row : 3 * row + 3]
        assert np.array_equal(upright(data), image)
        assert (int(number), json.loads(facts)) == (label, {"source_key": ds.keys[row], "label": ds.classes[label]})


@pytest.mark.parametrize("max_side", [None, 80])
def test_boxes_lie_on_packed_images(tmp_path, max_side):
    source = write_set(tmp_path / "src", "coco", {"train": range(6)})
    ds = pixmill.open(pixmill.convert(source, tmp_path / "out", pack=True, max_side=max_side).out)
    for row, key in enumerate(ds.keys):
        _, truth = scene(int(re.search(r"(\d+)\.png", key)[1]))
        label, x, y, width, height = ds.boxes(row).T
        corners = np.column_stack([x - width / 2, y - height / 2, x + width / 2, y + height / 2])
        assert np.allclose(ds.to_original(row, corners * np.tile(ds.sizes[row], 2)), np.array(truth)[:, 1:], 0, 0.01)
        centres = np.column_stack([x, y]) * ds.sizes[row]
        assert (ds.image(row)[(label.astype(int), *centres.T[::-1].astype(int))] > 200).all()
    pixmill.export(tmp_path / "out", tmp_path / "yolo", "yolo")
    again = pixmill.open(pixmill.convert(tmp_path / "yolo", tmp_path / "again", pack=True).out)
    assert np.allclose(*(np.sort(each.stored_boxes().boxes.values, axis=0) for each in (ds, again)), 0, 1e-6)


@pytest.mark.parametrize("has_copy", [False, True])
@pytest.mark.parametrize("settings", [{"pack": True}, {"task": "masks", "size": 16}])
def test_images_are_called_identical_by_their_pixels_and_not_by_an_index_or_a_mask(tmp_path, settings, has_copy):
    seeds = {"train/a": 1, "test/b": 1 if has_copy else 2}
    files = {f"images/{name}.png": encoded(photo(seed)) for name, seed in seeds.items()}
    masks = {f"masks/{name}.png": png(blocks(has_copy * number, [0, 1])) for number, name in enumerate(seeds)}
    source = write_files(tmp_path / "src", files | masks)
    warnings = pixmill.convert(
        source / "images" if "pack" in settings else source, tmp_path / "out", **settings
    ).warnings
    assert any("identical images lies across splits" in each for each in warnings) == has_copy
