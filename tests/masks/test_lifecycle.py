"""Masks through resume, append, edit, the audit and exports."""

import pickle
import re
import shutil
import tarfile

import numpy as np
import pytest
from PIL import Image

import pixmill
from making import encoded, photo, sums, write_files
from masking import SIZE, assert_masks, blocks, convert, masks_by_stem, png, write_pairs
from pixmill.store import writer

MASKS = [blocks(seed, [0, 1, 2, 255]) for seed in range(5)]
both_forms = pytest.mark.parametrize("form", [{"size": SIZE}, {}], ids=["fixed", "packed"])


@pytest.fixture
def source(tmp_path):
    return write_files(write_pairs(tmp_path / "src", MASKS), {"class_names.txt": b"background\ncat\ndog\n"})


@both_forms
def test_the_readmes_code_reads_a_mask(form, source, tmp_path, monkeypatch):
    convert(source, **form)
    monkeypatch.chdir(tmp_path / "out")
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", (tmp_path / "out/README.md").read_text(), re.DOTALL)), names)
    np.testing.assert_array_equal(names["first_mask"], pixmill.open(tmp_path / "out").mask(0))


def test_several_sizes_subsets_and_pickles(source, tmp_path):
    pixmill.convert(source, tmp_path / "out", size=[SIZE, (96, 80)], workers=1)
    assert_masks(masks_by_stem(tmp_path / "out/96x80"), np.kron(MASKS, np.ones((2, 2), int)))
    ds = pixmill.open(tmp_path / "out/48x40")
    assert (ds.masks.shape, ds.masks.dtype, ds.masks.flags.writeable) == ((4, 40, 48), np.uint8, False)
    part = pickle.loads(pickle.dumps(ds.subset([3, 0])))
    for masks in (part.masks, part[:][1], [mask for _, mask in part]):
        np.testing.assert_array_equal(masks, ds.masks[[3, 0]])


@both_forms
def test_a_run_that_is_cut_off_resumes_unless_a_mask_has_changed(form, source, tmp_path, monkeypatch):
    convert(source, tmp_path / "whole", **form)
    with monkeypatch.context() as patch:
        patch.setattr(writer, "_LEAST_RELEASE", 1)
        patch.setattr(writer, "describe", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            convert(source, **form)
    shutil.copytree(tmp_path / "out", tmp_path / "other")
    assert "continuing an interrupted run" in convert(source, **form)[2]
    assert sums(tmp_path / "out") == sums(tmp_path / "whole")
    write_files(source, {"masks/1.png": png(MASKS[0])})
    with pytest.raises(pixmill.RunError, match=r'changed: "images/1\.png"'):
        convert(source, tmp_path / "other", **form)


@both_forms
def test_sync_follows_masks_and_their_names(form, source, tmp_path):
    out = tmp_path / "out"
    convert(source, **form)
    assert "up to date" in convert(source, **form)[2]
    write_files(source, {"masks/1.png": png(MASKS[0]), "masks/2.png": png(MASKS[2], compress_level=0)})
    with pytest.raises(pixmill.RunError, match="1 file changed"):
        convert(source, **form)
    write_files(source, {"images/5.png": encoded(photo(5)), "masks/5.png": png(MASKS[4])})
    pixmill.append(source, out, workers=1)
    assert_masks(masks_by_stem(out), [*MASKS, MASKS[4]])
    write_files(source, {"class_names.txt": b"background\ndog\ncat\n"})
    pixmill.append(source, out, sync=True, workers=1)
    expected = np.array([MASKS[0], MASKS[0], *MASKS[2:], MASKS[4]])
    assert_masks(masks_by_stem(out), np.where(expected % 255, 3 - expected, expected))
    assert pixmill.verify(out).ok


@both_forms
@pytest.mark.parametrize(
    ("change", "ids"),
    [
        ({"rename": ["cat=pet"]}, [0, 1, 2]),
        ({"merge": ["cat,dog=pet"]}, [0, 1, 1]),
        ({"drop_classes": "cat"}, [0, 255, 1]),
    ],
)
def test_an_edit_changes_the_pixels_and_an_append_follows_it(change, ids, form, source, tmp_path):
    out, table = tmp_path / "out", np.array(ids + [255] * 253)
    convert(source, **form)
    pixmill.edit(out, **change)
    assert_masks(masks_by_stem(out), table[MASKS])
    write_files(source, {"images/5.png": encoded(photo(5)), "masks/5.png": png(MASKS[0])})
    assert pixmill.append(source, out, sync=True, workers=1).appended.changed == 0
    assert_masks(masks_by_stem(out), table[[*MASKS, MASKS[0]]])
    assert pixmill.verify(out).ok


def test_a_set_like_another_reads_values_as_that_does(source, tmp_path):
    convert(source, size=SIZE)
    pixmill.edit(tmp_path / "out", drop_classes="cat")
    masks = [blocks(0, [0, 255]), blocks(1, [0, 2])]
    pixmill.convert(
        write_pairs(tmp_path / "more", masks), tmp_path / "like", like=tmp_path / "out", split="train", workers=1
    )
    assert_masks(masks_by_stem(tmp_path / "like"), [masks[0], masks[1] // 2])


def test_a_class_cannot_grow_into_the_ignore_id(tmp_path):
    convert(write_pairs(tmp_path / "src", [blocks(0, [0, 1, 2])]), ignore_id=2)
    more = write_files(write_pairs(tmp_path / "more", [blocks(1, [0, 1])]), {"class_names.txt": b"background\nother"})
    with pytest.raises(pixmill.UsageError, match="ignore id"):
        pixmill.append(more, tmp_path / "out", new_classes=True, workers=1)


def test_equal_images_with_other_masks_are_no_duplicates(source, tmp_path):
    same = (source / "images/0.png").read_bytes()
    write_files(source, {"images/1.png": same, "images/2.png": same, "masks/2.png": png(MASKS[0])})
    assert sorted(convert(source, dedupe=True)[0]) == ["0", "1", "3", "4"]


def test_a_rare_class_reaches_every_split(tmp_path):
    masks = [blocks(seed, [0, 1, *[2] * (seed < 3), *[3] * (2 <= seed < 5)]) for seed in range(30)]
    convert(write_pairs(tmp_path / "src", masks), size=SIZE, split="train=0.8,val=0.1,test=0.1")
    for split in ("train", "val", "test"):
        assert np.unique(pixmill.open(tmp_path / "out", split).masks).tolist() == [0, 1, 2, 3]


def test_the_preview_and_the_audit_show_masks(source, tmp_path):
    write_files(source, {f"images/{number}.png": png(np.full((40, 48), 90 + number)) for number in range(5)})
    convert(source, split="train")
    assert np.ptp(np.asarray(Image.open(tmp_path / "out/preview.png"))[100:200, 50:250], axis=2).mean() > 20
    audit = pixmill.audit(tmp_path / "out", html=tmp_path / "audit.html")
    assert audit.facts["pixel_shares"]["train"] == pytest.approx([np.mean(np.equal(MASKS, n)) for n in (0, 1, 2, 255)])
    assert "Pixels by class" in (tmp_path / "audit.html").read_text()


@both_forms
def test_exports_carry_masks_or_refuse(form, source, tmp_path):
    out, (_, classes, _) = tmp_path / "out", convert(source, **form)
    found, named, told = convert(pixmill.export(out, tmp_path / "folder", "folder").path, tmp_path / "again")
    assert_masks(found, MASKS)
    assert named == classes
    assert "lacks" not in told
    with tarfile.open(pixmill.export(out, tmp_path / "tars", "webdataset").path / "train-000000.tar") as tar:
        np.testing.assert_array_equal(Image.open(tar.extractfile("000000000.mask.png")), pixmill.open(out).mask(0))
    for refused in (
        lambda: pixmill.export(out, tmp_path / "no", "cifar10"),
        lambda: pixmill.convert(out, tmp_path / "no"),
    ):
        with pytest.raises(pixmill.PixmillError, match="folder"):
            refused()


def test_verify_finds_a_changed_mask(source, tmp_path):
    convert(source, size=8)
    np.load(tmp_path / "out/train/masks.npy", mmap_mode="r+")[0, 4, 4] ^= 1
    assert "masks.npy" in pixmill.verify(tmp_path / "out").problems[0]
