"""Datasets that are made like another, or from another."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

import pixmill
from making import class_folders, encoded, photo, rows_by_key, run, write_files
from pixmill.store.manifest import Manifest


def fresh(root, names, seed=100):
    return write_files(root, {name: encoded(photo(seed + number)) for number, name in enumerate(names)})


def served(ds, **options):
    return next(iter(pixmill.Loader(ds, 100, shuffle=False, **options)))[0]


@pytest.mark.parametrize(
    "recipe", [{"size": (12, 8), "fit": "letterbox", "gray": True, "filter": "box"}, {"pack": True, "max_side": 32}]
)
def test_a_test_set_gets_the_pixels_ids_and_statistics_of_the_training_set(dump, tmp_path, recipe):
    model = pixmill.open(pixmill.convert(dump, tmp_path / "model", group_by="cat", limit_per_class=2, **recipe).out)
    source, out = fresh(tmp_path / "src", ["eel/1.png", "eel/2.png", "eel/3.png", "dog/4.png"]), tmp_path / "out"
    assert pixmill.convert(source, out, like=model.path).splits == {"test": 4}
    assert not pixmill.convert(source, out, like=model.path).written
    with pytest.raises(pixmill.RunError, match="--like"):
        pixmill.convert(source, out, **recipe)
    pixmill.append(fresh(tmp_path / "more", ["cat/5.png"], 200), out)
    assert Manifest.read(out).splits.keys() == {"test"}
    pixmill.edit(out, split="train=0.5,test=0.5")
    pixmill.edit(out, split="test", drop_keys="cat/5.png")
    ds = pixmill.open(out)
    assert (ds.classes, ds.mean, ds.std) == (model.classes, model.mean, model.std)
    assert dict(zip(ds.keys, ds.labels, strict=True)) == {
        "eel/1.png": 2,
        "eel/2.png": 2,
        "eel/3.png": 2,
        "dog/4.png": 1,
    }
    assert pixmill.verify(out).ok
    assert all(check.passed is not False for check in pixmill.audit(out, html=False, csv=False).checks)

    paths = [source / key for key in ds.keys]
    for options in [{"size": 16, "crop_fraction": 0.875}, {"size": (6, 10), "layout": "NHWC"}] + [{}] * (
        not ds.is_packed
    ):
        assert np.abs(model.prepare(paths, **options) - served(ds, **options)).max() < 1e-5
        assert (model.prepare(paths, normalize=False, **options) == served(ds, normalize=False, **options)).all()


def test_one_photo_of_any_form_makes_a_batch_of_one(dump, converted):
    ds, path = pixmill.open(converted), dump / "cat/0.png"
    batch = ds.prepare(path)
    assert (batch.shape, batch.dtype) == ((1, 3, 32, 32), np.float32)
    with Image.open(path) as image:
        for form in (str(path), path.read_bytes(), image, np.asarray(image), np.asarray(image)[None], iter([path])):
            assert (ds.prepare(form) == batch).all()


def test_an_unlabelled_set_and_an_edited_model(own_copy, tmp_path):
    pixmill.edit(own_copy, rename=["cat=dog", "dog=cat"], drop_classes="eel")
    bare = pixmill.open(pixmill.convert(fresh(tmp_path / "bare", ["1.png"]), tmp_path / "a", like=own_copy).out)
    assert (bare.classes, bare.labels.tolist(), bare.mean) == (["dog", "cat"], [-1], pixmill.open(own_copy).mean)
    source = fresh(tmp_path / "src", ["cat/1.png", "eel/2.png"])
    out = pixmill.convert(source, tmp_path / "b", like=own_copy).out
    assert pixmill.open(out).labels.tolist() == [0]
    assert not pixmill.convert(source, out, like=own_copy).written
    assert not pixmill.append(source, out, sync=True).written


def test_an_unknown_class_and_a_conflicting_flag_are_refused(converted, tmp_path):
    source, out = fresh(tmp_path / "src", ["cat/1.png", "owl/2.png"]), tmp_path / "out"
    with pytest.raises(pixmill.SourceError, match=r'"owl".*--classes'):
        pixmill.convert(source, out, like=converted)
    for flags in ({"size": 64}, {"gray": True}, {"pack": True}, {"crops": True}, {"classes": ["owl", "cat"]}):
        with pytest.raises(pixmill.UsageError, match="--like takes"):
            pixmill.convert(source, out, like=converted, **flags)
    assert pixmill.convert(source, out, like=converted, size=32, classes=converted / "label_map.json").kept == 1


def test_the_command_tells_a_typed_flag_from_a_default(tmp_path):
    source = fresh(tmp_path / "src", ["a/1.png", "b/2.png"])
    model = pixmill.convert(source, tmp_path / "model", size=[4, 8], filter="box").out
    source = fresh(tmp_path / "week", ["a/3.png", "b/4.png"], 200)
    assert "leave out --filter" in run("convert", source, tmp_path / "a", "--like", model, "--filter", "lanczos").stderr
    facts = json.loads(run("convert", source, tmp_path / "a", "--like", model, "--json").stdout)
    assert [each["mean"] for each in facts["datasets"]] == [[*pixmill.open(model / n).mean] for n in ("4", "8")]


@pytest.mark.parametrize("storage", [{"size": 16}, {"pack": True}], ids=["fixed", "packed"])
def test_a_dataset_made_from_another_neither_leaks_nor_duplicates(tmp_path, storage):
    source = fresh(
        tmp_path / "photos", [f"{name}/p{name}{n}_{k}.png" for name in "ab" for n in range(6) for k in (0, 1)]
    )
    first = pixmill.convert(source, tmp_path / "first", group_by=r"(p\w\d)_", split="train=0.5,val=0.5", **storage).out
    pixmill.edit(first, rename="b=c", drop_keys="a/pa0_0.png", labels={"a/pa1_0.png": "b"})
    out = pixmill.convert(first, tmp_path / "out", size=8).out
    assert not pixmill.convert(first, out, size=8).written
    for again in (source, first):
        assert not pixmill.append(again, out, sync=True, prune=True).written

    week = fresh(tmp_path / "week", [*(f"a/pa{n}_2.png" for n in range(6)), *(f"b/q{n}.png" for n in range(6))], 200)
    write_files(week, {f"b/copy{n}.png": (source / f"b/pb{n}_0.png").read_bytes() for n in range(6)})
    pixmill.append(week, out)
    splits = {key: split for key, (split, _, _) in rows_by_key(out).items()}
    for n in range(6):
        assert (splits[f"a/pa{n}_2.png"], splits[f"b/copy{n}.png"]) == (
            splits[f"a/pa{n}_1.png"],
            splits[f"b/pb{n}_0.png"],
        )
    assert {splits[f"b/q{n}.png"] for n in range(6)} == {"train", "val"}


def test_two_datasets_joined_still_know_their_files(tmp_path):
    weeks = [fresh(tmp_path / f"week{n}", ["a/1.png", f"b/w{n}.png"], 10 * n) for n in (1, 2)]
    parts = [pixmill.convert(week, tmp_path / f"set{n}", size=16).out for n, week in enumerate(weeks)]
    out = pixmill.convert(parts, tmp_path / "out", size=8).out
    assert set(rows_by_key(out)) == {"week1/a/1.png", "week2/a/1.png", "b/w1.png", "b/w2.png"}
    for again in (*weeks, parts):
        assert not pixmill.append(again, out, sync=True, prune=True).written


class Told(pixmill.Observer):
    def __init__(self):
        self.events = []

    def noted(self, message):
        self.events.append(message)

    def planned(self, plan):
        self.events.append("decoding")


@pytest.mark.parametrize("wrapper", ["", "data/"])
def test_prune_removes_only_what_is_gone_and_says_so_first(tmp_path, wrapper):
    class_folders(tmp_path / "src" / wrapper, {"cat": 4, "dog": 4})
    source, table, told = tmp_path / "src", tmp_path / "fix.csv", Told()
    out = pixmill.convert(source, tmp_path / "out").out
    before = set(rows_by_key(out))
    table.write_text("file,label\ncat/1.png,dog\ncat/twin.png,cat\n")
    (source / wrapper / "dog/0.png").unlink()
    shutil.copy(source / wrapper / "cat/2.png", source / wrapper / "cat/twin.png")
    trial = pixmill.append(source, out, labels=table, sync=True, prune=True, dry_run=True)
    assert (trial.written, trial.appended.vanished, set(rows_by_key(out))) == (False, 1, before)
    pixmill.append(source, out, labels=table, sync=True, prune=True, observer=told)
    assert told.events.index("--prune deletes 1 of 8 rows") < told.events.index("decoding")
    rows = rows_by_key(out)
    assert (set(rows), rows["cat/1.png"][1]) == (before - {"dog/0.png"} | {"cat/twin.png"}, "dog")
