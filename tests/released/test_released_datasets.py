"""A dataset that a release wrote opens whole, and takes appends and edits. The same sources give the same data."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

import pixmill
from making import run
from released import cases

each_dataset = pytest.mark.each_case(cases.DATASETS)
DESCRIPTIONS = "manifest.json", "README.md", "augment.json"


def data_files(out):
    """The checksum of each file that holds data. Those that describe it name the release, and list its settings."""
    return {
        (sums.parent / line[66:]).relative_to(out).as_posix(): line[:64]
        for sums in out.rglob("SHA256SUMS")
        for line in sums.read_text("utf-8").splitlines()
        if not line.endswith((*DESCRIPTIONS, "details.npy"))
    }


def details(out):
    """Without the fingerprints that a pack's rows now have."""
    found = {path.relative_to(out): np.load(path) for path in out.rglob("details.npy")}
    for records in found.values() if stored(out)["shape"] is None else ():
        records["pixels"][:, 0] = 0
    return {path: records.tobytes() for path, records in found.items()}


def stored(out):
    return json.loads(min(out.rglob("manifest.json")).read_bytes())


def check_same_files(ours, released):
    assert data_files(released) and data_files(ours) == data_files(released)
    assert details(ours) == details(released)
    facts = "sources", "classes", "splits", "moments", "rejects", "box_counts", "target_counts", "columns"
    assert [*map(stored(ours).get, facts)] == [*map(stored(released).get, facts)]
    assert pixmill.verify(ours).problems == ()


@each_dataset
def test_it_verifies_and_opens_whole(root, expected, name):
    assert pixmill.verify(root / name).problems == ()
    assert cases.all_contents(root / name) == expected["datasets"][name]


@each_dataset
def test_the_same_sources_give_the_same_files(root, name, tmp_path):
    cases.DATASETS[name](root / "sources", tmp_path / name)
    check_same_files(tmp_path / name, root / name)


def test_the_command_gives_the_same_files(root, tmp_path):
    flags = "--size", 8, "--exact", "--filter", "nearest", "--split", cases.SPLIT, "--seed", 7, "--workers", 1
    run("convert", root / "sources" / "photos", tmp_path / "out", *flags)
    check_same_files(tmp_path / "out", root / "classes")


@pytest.mark.each_case(cases.ADDITIONS)
def test_an_append_gives_the_same_files(root, name, tmp_path):
    out = shutil.copytree(root / name, tmp_path / name)
    assert pixmill.append(root / "sources" / cases.ADDITIONS[name], out, workers=1).appended.added
    check_same_files(out, root / "after_append" / name)


@pytest.mark.each_case(cases.ADDITIONS)
def test_an_edit_keeps_all_other_rows(root, name, tmp_path):
    out = shutil.copytree(root / name, tmp_path / name)
    folder = min(out.rglob("manifest.json")).parent
    before = pixmill.open(root / folder.relative_to(tmp_path))
    pixmill.edit(out, drop_keys=[before.keys[0]])
    assert cases.contents(pixmill.open(folder))["images"] == cases.contents(before.subset(slice(1, None)))["images"]
    assert pixmill.verify(out).ok


@pytest.mark.each_case(cases.VIEWS)
def test_a_subset_or_fold_has_the_same_rows(root, expected, name):
    assert cases.contents(cases.VIEWS[name](root)) == expected["views"][name]


def test_a_cifar_batch_loads_as_images_and_labels(root):
    images, labels = pixmill.load_cifar_batch(root / "classes" / "cifar" / "test_batch")
    ds = pixmill.open(root / "classes", "test")
    assert np.array_equal(images.transpose(0, 3, 1, 2), ds.images) and np.array_equal(labels, ds.labels)


def test_the_index_of_a_packed_jpeg_gives_the_right_crop(unpacked):
    root = unpacked("e4a5e6a")
    assert (root / "pack_of_jpegs/train/index.bin").stat().st_size and pixmill.verify(root / "pack_of_jpegs").ok
    with Image.open(root / "sources/jpegs/any/0.jpg") as image:
        wanted = np.asarray(image.crop((80, 64, 144, 112)), float)
    crop = pixmill.open(root / "pack_of_jpegs").crop(0, (80, 64, 64, 48), (64, 48))
    assert np.abs(crop.transpose(1, 2, 0) - wanted).mean() < 1


def test_an_augmented_dataset_refuses_an_append_and_stays_whole(root, tmp_path):
    out = shutil.copytree(root / "augmented", tmp_path / "out")
    with pytest.raises(pixmill.PixmillError, match="augment"):
        pixmill.append(root / "sources" / "late", out, workers=1)
    check_same_files(out, root / "augmented")
