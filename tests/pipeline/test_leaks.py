"""No command lets a model be evaluated on what it trains on."""

import shutil

import numpy as np
import pytest
import yaml

import pixmill
from making import class_folders, encoded, photo, rejects_of, rows_by_key, write_files
from pixmill.store import own_splits
from scenes import write_set

STORAGES = pytest.mark.parametrize("storage", [{"size": 24}, {"pack": True}], ids=["fixed", "packed"])
THREE_WAYS = "train=0.6,val=0.2,test=0.2"


def splits_of(out):
    return {key: split for key, (split, _, _) in rows_by_key(out).items()}


def new_photos(root, names, seed=500):
    return write_files(root, {name: encoded(photo(seed + number)) for number, name in enumerate(names)})


@pytest.fixture
def official(tmp_path):
    return class_folders(tmp_path / "src", {"train/a": 10, "train/b": 10, "test/a": 5, "test/b": 5})


@pytest.mark.parametrize("first", [None, "train=0.5,test=0.5", "train=0.8,val=0.2"])
def test_any_series_of_edits_splits_an_official_set_as_a_conversion_does(official, tmp_path, first):
    out = pixmill.convert(official, tmp_path / "out", split=first, workers=1).out
    for number, shares in enumerate([THREE_WAYS, "train=0.7,test=0.3", "train", "val=0.5,test=0.5"]):
        pixmill.edit(out, split=shares)
        found = splits_of(out)
        assert {split for key, split in found.items() if key.startswith("test/")} == {"test"}
        assert found == splits_of(pixmill.convert(official, tmp_path / f"{number}", split=shares, workers=1).out)
        assert not pixmill.append(official, out, sync=True, prune=True, workers=1).written


def test_an_edit_moves_no_twin_across_a_sources_own_splits(official, tmp_path):
    shutil.copy(official / "test/a/0.png", official / "train/a/twin.png")
    out = pixmill.convert(official, tmp_path / "out", workers=1).out
    pixmill.edit(out, split="train=0.9,val=0.1")
    assert len(pixmill.open(out, "test")) == 10


def test_one_sources_test_set_stays_beside_a_source_without_splits(official, tmp_path):
    loose = new_photos(tmp_path / "loose", [f"a/x{number}.png" for number in range(10)])
    out = pixmill.convert([official, loose], tmp_path / "out", workers=1).out
    pixmill.edit(out, split="train")
    assert all((split == "test") == key.startswith("test/") for key, split in splits_of(out).items())


def test_a_dataset_made_from_another_knows_which_rows_were_drawn(official, tmp_path):
    first = pixmill.convert(official, tmp_path / "first", split=THREE_WAYS, workers=1).out
    out = pixmill.convert(first, tmp_path / "out", size=8, workers=1).out
    pixmill.edit(out, split="train")
    assert all(key.startswith(split) for key, split in splits_of(out).items())


@pytest.mark.parametrize("shares", ["train=0.8,val=0.2", THREE_WAYS])
def test_a_dataset_without_split_flags_keeps_its_official_test_set(official, tmp_path, monkeypatch, shares):
    with monkeypatch.context() as patch:  # As earlier releases wrote it.
        patch.setattr(own_splits, "DRAWN_SPLIT", 0)
        out = pixmill.convert(official, tmp_path / "out", split=shares, workers=1).out
    before = splits_of(out)
    pixmill.edit(out, split="train")
    after = splits_of(out)
    assert all(after[key] == "test" for key in before if before[key] == "test")
    assert "val" not in after.values() or shares == THREE_WAYS


@pytest.fixture
def model(tmp_path, storage):
    source = class_folders(tmp_path / "src", {"a": 10, "b": 10})
    return pixmill.convert(source, tmp_path / "model", workers=1, **storage).out


@STORAGES
def test_like_leaves_out_training_images_under_any_name_and_keeps_mere_namesakes(model, tmp_path):
    trained = sorted(pixmill.open(model, "train").keys)
    held = pixmill.open(model, "test").keys[0]
    same, renamed, resaved, converted, namesake = trained[:5]

    def picture(key):
        return photo(int(key[2:-4]) + 10 * (key[0] == "b"), (48, 40))

    files = {key: (tmp_path / "src" / key).read_bytes() for key in (same, held)}
    files["b/other.png"] = (tmp_path / "src" / renamed).read_bytes()
    files[resaved] = encoded(picture(resaved).resize((96, 80)))
    files[converted.replace("png", "jpg")] = encoded(picture(converted), "JPEG", quality=85)
    files[namesake] = encoded(photo(999))
    source, out = write_files(tmp_path / "week", files), tmp_path / "out"
    summary = pixmill.convert(source, out, like=model, workers=1)
    assert splits_of(out) == {held: "test", namesake: "test"}
    assert [row["reason"] for row in rejects_of(out)] == ["trained-on"] * 4
    assert any("left out 4 images" in warning for warning in summary.warnings)
    assert not pixmill.convert(source, out, like=model, workers=1).written
    assert pixmill.verify(out).ok


@STORAGES
def test_like_keeps_training_images_in_train_through_edits(model, tmp_path):
    trained = set(pixmill.open(model, "train").keys)
    source = new_photos(tmp_path / "src", [f"{name}/new{number}.png" for name in "ab" for number in range(10)])
    out = pixmill.convert(source, tmp_path / "out", like=model, split=THREE_WAYS, workers=1).out
    assert [len(pixmill.open(out, split)) for split in ("train", "val", "test")] == [24, 8, 8]
    assert trained <= set(pixmill.open(out, "train").keys)
    shutil.rmtree(model)
    pixmill.edit(out, split="train=0.2,test=0.8", seed=5)
    assert trained == set(pixmill.open(out, "train").keys)
    with pytest.raises(pixmill.UsageError, match="give train a share"):
        pixmill.edit(out, split="test")


def test_like_leaves_out_the_groups_of_training_images_and_stops_if_nothing_is_left(tmp_path):
    flags = {"group_by": r"(p\d)_", "workers": 1}
    source = new_photos(tmp_path / "src", ["a/p1_0.png", "b/p2_0.png"])
    model = pixmill.convert(source, tmp_path / "model", split="train", **flags).out
    week = new_photos(tmp_path / "week", ["a/p1_1.png", "b/p3_0.png"], 600)
    assert splits_of(pixmill.convert(week, tmp_path / "out", like=model, **flags).out) == {"b/p3_0.png": "test"}
    with pytest.raises(pixmill.RunError, match="none is left to test with"):
        pixmill.convert(source, tmp_path / "none", like=model, workers=1)


def test_like_keeps_a_sources_own_splits_and_names_the_overlap(official, tmp_path):
    model = pixmill.convert(official / "test", tmp_path / "model", split="train", workers=1).out
    summary = pixmill.convert(official, tmp_path / "out", like=model, workers=1)
    assert summary.splits == {"train": 20, "test": 10}
    assert any("own val and test hold 10 images" in warning for warning in summary.warnings)


@pytest.mark.parametrize(
    ("splits", "roles"),
    [
        (["train"], {"train": "images/train"}),
        (["train", "test"], {"train": "images/train", "val": "images/test"}),
        (["test"], {"train": None, "val": "images/test"}),
        (["val", "test"], {"train": None, "val": "images/val", "test": "images/test"}),
    ],
)
def test_a_yolo_export_gives_no_folder_two_roles(tmp_path, splits, roles):
    source = write_set(tmp_path / "src", "yolo", {"train": range(8)})
    shares = ",".join(f"{name}={1 / len(splits)}" for name in splits)
    out = pixmill.convert(source, tmp_path / "out", size=32, split=shares, workers=1).out
    config = pixmill.export(out, tmp_path / "yolo", "yolo").path / "data.yaml"
    found = yaml.safe_load(config.read_bytes())
    assert {role: found[role] for role in found.keys() - {"nc", "names"}} == roles
    assert pixmill.convert(config, tmp_path / "back", size=32, workers=1).kept == 8


def test_folds_keep_an_augmented_copy_with_its_original(converted, tmp_path):
    ds = pixmill.open(pixmill.augment(converted, tmp_path / "more", copies=2).path)
    for train, held in ds.folds(2):
        ours, theirs = ({key.partition("#")[0].removesuffix(".png") for key in each.keys} for each in (train, held))
        assert ours.isdisjoint(theirs)
    assert not np.isin(ds.details["group"], pixmill.open(ds.path, "test").details["group"]).any()


@STORAGES
def test_an_append_to_a_test_set_leaves_out_training_images(model, tmp_path):
    held = set(pixmill.open(model, "test").keys)
    out = pixmill.convert(new_photos(tmp_path / "week", ["a/x.png", "b/y.png"]), tmp_path / "out", like=model).out
    shutil.rmtree(model)
    assert pixmill.append(tmp_path / "src", out, workers=1).appended.added == len(held)
    assert splits_of(out) == dict.fromkeys({*held, "a/x.png", "b/y.png"}, "test")
    assert not pixmill.append(tmp_path / "src", out, workers=1).written
    assert pixmill.verify(out).ok


def test_an_append_records_which_rows_a_source_holds_out(official, own_copy, tmp_path):
    held = new_photos(tmp_path / "held", [f"cat/h{number}.png" for number in range(4)])
    pixmill.append(held, own_copy, source_splits="test", workers=1)
    pixmill.edit(own_copy, split="train")
    assert sorted(pixmill.open(own_copy, "test").keys) == [f"cat/h{number}.png" for number in range(4)]

    out = pixmill.convert(official, tmp_path / "official", split="train=0.5,test=0.5", workers=1).out
    pixmill.append(new_photos(tmp_path / "week", [f"{name}/w{n}.png" for name in "ab" for n in range(4)]), out)
    pixmill.edit(out, split="train")
    assert len(pixmill.open(out, "test")) == 10
