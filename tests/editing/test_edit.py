import json
import pickle
import shutil

import numpy as np
import pytest

import pixmill
from making import class_folders, encoded, photo, rows_by_key, run, sums, write_files
from pixmill.store.manifest import Manifest
from systems import replaces_open_files

STORAGES = pytest.mark.parametrize("storage", [{"size": 8}, {"pack": True}], ids=["fixed", "packed"])


@pytest.fixture
def source(tmp_path):
    return class_folders(tmp_path / "photos", {"cat": 10, "dog": 5, "eel": 5})


def table(tmp_path, text):
    return write_files(tmp_path / "notes" / "later", {"fix.csv": text.encode()}) / "fix.csv"


def state(out):
    return {key: (split, name, image.tobytes()) for key, (split, name, image) in rows_by_key(out).items()}


def labels(out):
    return {key: name for key, (_, name, _) in rows_by_key(out).items()}


def inodes(out):
    return {
        path.relative_to(out).as_posix(): (path.stat().st_ino, path.stat().st_mtime_ns) for path in out.rglob("*.*")
    }


def assert_sound(out):
    """Hashes, statistics and the CIFAR copy all follow the rows."""
    assert pixmill.verify(out).problems == ()
    assert all(check.passed is not False for check in pixmill.audit(out, html=False, csv=False).checks[:5])
    for split in Manifest.read(out).splits if (out / "cifar").exists() else ():
        ds, copy = pixmill.open(out, split), pixmill.open(out / "cifar", split)
        assert (copy.keys, copy.classes, copy.labels.tolist()) == (ds.keys, ds.classes, ds.labels.tolist())
        assert (copy.images == ds.images).all()
    assert not (out / ".pixmill").exists()


def assert_survives(source, out, **flags):
    before = state(out)
    summary = pixmill.append(source, out, sync=True, prune=True, **flags)
    assert (summary.written, summary.warnings, state(out)) == (False, (), before)


@STORAGES
def test_all_edits_at_once_give_what_a_fixed_source_would(source, tmp_path, storage):
    out = pixmill.convert(source, tmp_path / "out", **storage).out
    before = state(out)
    fix = table(tmp_path, "key,label\ncat/1.png,dog\neel/2.png,cat\ncat/3.png,eel\n")
    flags = {"labels": fix, "rename": {"cat": "lion"}, "drop_classes": ["eel"], "drop_keys": ["dog/0.png"]}
    planned, untouched = pixmill.edit(out, **flags, dry_run=True), state(out)
    done = pixmill.edit(out, **flags)
    assert (planned.written, planned.relabelled, planned.dropped, untouched) == (False, 2, 6, before)
    assert (done.written, done.relabelled, done.dropped, done.classes) == (True, 2, 6, ("lion", "dog"))
    expected = {f"cat/{n}.png": "lion" for n in range(10) if n != 3} | {f"dog/{n}.png": "dog" for n in range(1, 5)}
    expected |= {"cat/1.png": "dog", "eel/2.png": "lion"}
    assert state(out) == {key: (before[key][0], name, before[key][2]) for key, name in expected.items()}
    assert_sound(out)

    train = write_files(tmp_path / "train", {key: (source / key).read_bytes() for key in pixmill.open(out).keys})
    assert (
        pixmill.convert(train, tmp_path / "twin", split="train", **storage).manifest.moments
        == Manifest.read(out).moments
    )
    assert_survives(source, out)
    assert not pixmill.edit(out, **flags).written
    assert not pixmill.convert(source, out, **storage).written

    write_files(source, {"cat/new.png": encoded(photo(90)), "eel/new.png": encoded(photo(91))})
    assert pixmill.append(source, out, sync=True, prune=True).appended.added == 1
    assert labels(out) == {**expected, "cat/new.png": "lion"}


def test_a_label_edit_touches_only_the_files_that_hold_that_label(own_copy):
    before, key = inodes(own_copy), pixmill.open(own_copy).keys[0]
    batches = {path.name: path.stat().st_ino for path in (own_copy / "cifar").iterdir()}
    with (own_copy / "train/images.npy").open("r+b") as file:  # What is not read cannot be missed, nor sealed afresh.
        file.seek(-1, 2)
        file.write(b"\1")
    before["train/images.npy"] = inodes(own_copy)["train/images.npy"]
    pixmill.edit(own_copy, labels={key: "eel" if key < "e" else "cat"})
    changed = {name for name, identity in inodes(own_copy).items() if before.get(name) != identity}
    assert changed - {".history"} == {"train/labels.npy", "manifest.json", "README.md", "preview.png", "relabelled.csv"}
    assert [path.name for path in (own_copy / "cifar").iterdir() if path.stat().st_ino != batches[path.name]] == [
        "data_batch_1"
    ]
    assert [each.split(": ")[0] for each in pixmill.verify(own_copy).problems] == [str(own_copy / "train/images.npy")]


def test_a_split_in_which_no_row_moves_is_left_alone(own_copy, tmp_path):
    before = inodes(own_copy / "train")
    pixmill.edit(own_copy, drop_keys=pixmill.open(own_copy, "test").keys[0])
    week = write_files(tmp_path / "week", {"cat/x.png": encoded(photo(99))})
    pixmill.append(week, own_copy, source_splits="test")
    assert inodes(own_copy / "train") == before
    assert_sound(own_copy)


def test_every_size_follows_a_merge_and_ids_close_up(source, tmp_path):
    out = pixmill.convert(source, tmp_path / "out", size=[8, 12]).out
    assert pixmill.edit(out, merge="cat=eel").classes == ("dog", "eel")
    assert pixmill.edit(out, merge={"pet": ["dog", "eel"]}).classes == ("pet",)
    for size in ("8", "12"):
        assert set(labels(out / size).values()) == {"pet"}
        assert json.loads((out / size / "label_map.json").read_text()) == {"pet": 0}
        assert_sound(out / size)
    assert not pixmill.append(source, out, sync=True, prune=True).written


def test_a_correction_follows_its_file_until_the_source_says_something_else(source, tmp_path):
    out = pixmill.convert(source, tmp_path / "out", classes=["cat", "dog", "eel"]).out
    pixmill.edit(out, labels={"cat/1.png": "dog", "cat/2.png": "dog", "cat/3.png": "dog"})
    pixmill.edit(out, rename=["cat=dog", "dog=cat"])
    (source / "cat/1.png").rename(source / "cat/one.png")
    (source / "cat/2.png").rename(source / "eel/two.png")
    write_files(source, {"cat/3.png": encoded(photo(77))})
    pixmill.append(source, out, sync=True, prune=True)
    found = labels(out)
    assert [found[key] for key in ("cat/0.png", "cat/one.png", "eel/two.png", "cat/3.png")] == [
        "dog",
        "cat",
        "eel",
        "cat",
    ]
    assert_survives(source, out)


def test_dropped_rows_do_not_come_back_in_any_guise(source, tmp_path):
    shutil.copy(source / "cat/0.png", source / "cat/twin.png")
    out = pixmill.convert(source, tmp_path / "out").out
    week = write_files(tmp_path / "week", {"cat/w.png": encoded(photo(99))})
    pixmill.append(week, out)
    pixmill.edit(out, drop_keys=["cat/twin.png", "cat/w.png"], drop_classes="eel")
    (source / "cat/0.png").unlink()
    (source / "dog/0.png").rename(source / "eel/dog.png")
    pixmill.append([source, week], out, sync=True, prune=True)
    assert set(labels(out)) == {*(f"cat/{n}.png" for n in range(1, 10)), *(f"dog/{n}.png" for n in range(1, 5))}


@STORAGES
def test_splitting_again_equals_a_conversion_and_keeps_groups_whole(source, tmp_path, storage):
    flags = {"split": "train=0.5,val=0.25,test=0.25", "seed": 3}
    out = pixmill.convert(source, tmp_path / "out", group_by=r"(\d)\.", **storage).out
    twin = pixmill.convert(source, tmp_path / "twin", group_by=r"(\d)\.", **storage, **flags)
    assert pixmill.edit(out, **flags).moved
    assert (state(out), Manifest.read(out).moments) == (state(twin.out), twin.manifest.moments)
    assert_sound(out)
    assert_survives(source, out)
    pixmill.edit(out, split="train")
    assert (len(pixmill.open(out)), (out / "val").exists(), (out / "cifar/test_batch").exists()) == (20, False, False)


def test_a_sources_own_test_set_stays_whether_or_not_it_gets_a_share(tmp_path):
    source = class_folders(tmp_path / "src", {"train/a": 8, "train/b": 8, "test/a": 2, "test/b": 2})
    out = pixmill.convert(source, tmp_path / "out").out
    test = list(pixmill.open(out, "test").keys)
    pixmill.edit(out, split="train=0.75,val=0.25")
    assert (list(pixmill.open(out, "test").keys), len(pixmill.open(out, "val"))) == (test, 4)
    assert_survives(source, out)
    pixmill.edit(out, split="train=0.5,test=0.5")
    assert [len(pixmill.open(out, split)) for split in ("train", "test")] == [8, 12]
    assert set(test) < set(pixmill.open(out, "test").keys)
    assert_survives(source, out)


def test_boxes_follow_their_classes(tmp_path):
    source = write_files(tmp_path / "src", [f"images/{n}.png" for n in range(3)])
    boxes = {0: "0 .5 .5 .2 .2\n1 .3 .3 .2 .2", 1: "0 .5 .5 .4 .4", 2: "2 .5 .5 .6 .6"}
    write_files(source, {"classes.txt": b"a\nb\nc", **{f"labels/{n}.txt": text.encode() for n, text in boxes.items()}})
    out = pixmill.convert(source, tmp_path / "out", size=16, split="train", shuffle=False).out
    pixmill.edit(out, drop_classes="a", rename="c=d")
    ds = pixmill.open(out)
    assert (ds.classes, ds.labels.tolist()) == (["b", "d"], [0, -1, 1])
    assert [ds.boxes(row)[:, 0].tolist() for row in range(3)] == [[0], [], [1]]
    assert pixmill.verify(out).ok
    assert_survives(source, out)
    with pytest.raises(pixmill.UsageError, match="has boxes"):
        pixmill.edit(out, labels={ds.keys[0]: "b"})


@pytest.mark.parametrize(
    "text",
    [
        "cat/17.png,dog\n",
        "\ufeffLabel;File\r\n Dog ;cat\\17.png\r\n",
        "id\tclass\ncat/17\tdog\n",
        "path,label\n/data/dump/cat/17.png,dog\n",
        '{"cat/17.png": "dog"}',
        "key,finding,split,label,detail,other_key,other_split,other_label\ncat/17.png,leak,test,dog,x,cat/2.png,train,eel\n",
    ],
)
def test_tables_as_people_save_them(converted, own_copy, tmp_path, text):
    assert pixmill.edit(own_copy, labels=table(tmp_path, text)).warnings == ()
    assert labels(own_copy) == {**labels(converted), "cat/17.png": "dog"}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"labels": "key,label\ncat/1.png,dgo\n"}, '"dgo".*--new-classes'),
        ({"labels": "key,label\ncat/1.png,1\n"}, "--label-map"),
        ({"labels": "key,label,new_label\ncat/1.png,cat,dog\n"}, "--label-column"),
        ({"labels": "key,label\ncat/1.png,dog\ncat/1.png,eel\n"}, "line 3.*one label"),
        ({"labels": "key,label\n1.png,dog\n"}, "matches both"),
        ({"labels": "key,label\nowl/x.png,dog\n"}, "no row"),
        ({"rename": "cat=dog"}, "--merge"),
        ({"rename": "cow=ox"}, 'no class "cow"'),
        ({"rename": "cat"}, "OLD=NEW"),
        ({"rename": "cat= "}, "no name"),
        ({"merge": {"cat": "dog"}}, "with a list"),
        ({"rename": "cat=x", "drop_classes": "cat"}, "two fates"),
        ({"drop_classes": ["cat", "dog", "eel"]}, "no row would be left"),
        ({"drop_keys": "nothing.png"}, "no image"),
        ({"seed": 1, "rename": "cat=x"}, "--split"),
        ({}, "name an edit"),
    ],
)
def test_a_doubtful_edit_is_refused_whole(own_copy, tmp_path, flags, message):
    before = sums(own_copy)
    flags = {name: table(tmp_path, value) if name == "labels" else value for name, value in flags.items()}
    with pytest.raises(pixmill.PixmillError, match=message):
        pixmill.edit(own_copy, **flags)
    assert (sums(own_copy), (own_copy / ".pixmill").exists()) == (before, False)


def test_an_unlabelled_set_with_placeholders_gains_classes(tmp_path):
    source = write_files(write_files(tmp_path / "src", ["1.png", "3.png"]), {"2.png": b""})
    out = pixmill.convert(source, tmp_path / "out", keep_rejects=True, shuffle=False).out
    done = pixmill.edit(out, labels={"1.png": "b", "2.png": "b", "3.png": "a"}, new_classes=True)
    assert (pixmill.open(out).labels.tolist(), len(done.warnings)) == ([1, -1, 0], 1)
    assert pixmill.open(out / "cifar").labels.tolist() == [1, 0]
    assert pixmill.verify(out).ok


@replaces_open_files
def test_an_open_dataset_keeps_its_snapshot(own_copy):
    reader = pixmill.open(own_copy)
    before = np.array(reader.labels)
    pixmill.edit(own_copy, merge="cat,dog=pet")
    assert (reader.labels == before).all()
    with pytest.raises(pixmill.DatasetError, match="open it again"):
        pickle.loads(pickle.dumps(reader))


def test_the_command_takes_an_audits_csv(source, tmp_path):
    shutil.copy(source / "cat/0.png", source / "cat/=twin.png")
    out = pixmill.convert(source, tmp_path / "out").out
    pixmill.audit(out, html=False)
    words = "edit", out, "--exclude", tmp_path / "out-audit.csv", "--rename", "eel=fish"
    assert "drop 1 row" in run(*words, "--dry-run").stderr
    facts = json.loads(run(*words, "--json").stdout)
    assert (facts["dropped"], facts["kept"], facts["classes"]) == (1, 20, ["cat", "dog", "fish"])
