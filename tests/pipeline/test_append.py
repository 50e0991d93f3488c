import json
import os
import pickle
import shutil

import numpy as np
import pytest

import pixmill
from making import encoded, photo, rejects_of, rows_by_key, run, sums, write_files
from systems import replaces_open_files


def fresh(root, names, seed):
    return write_files(root, {name: encoded(photo(seed + number)) for number, name in enumerate(names)})


def assert_sound(out):
    """Hashes, headers, statistics and CIFAR batches all follow the rows."""
    assert pixmill.verify(out).problems == ()
    ds = pixmill.open(out)
    real = ds.images[ds.details["flags"] & 2 == 0] / 255
    assert len(np.load(out / "train" / "images.npy", mmap_mode="r")) == len(ds)
    assert [*ds.mean, *ds.std] == pytest.approx([*real.mean((0, 2, 3)), *real.std((0, 2, 3))], abs=1e-12)
    assert (pixmill.open(out / "cifar").images / 255 == real).all()
    assert not (out / ".pixmill").exists()


def assert_same_rows(rows, expected):
    assert {key: (*rest, image.tobytes()) for key, (*rest, image) in rows.items() if key in expected} == {
        key: (*rest, image.tobytes()) for key, (*rest, image) in expected.items()
    }


@pytest.fixture
def source(dump, tmp_path):
    return shutil.copytree(dump, tmp_path / "dump")


def test_only_new_files_are_decoded(source, own_copy):
    before, inode = rows_by_key(own_copy), (own_copy / "train/images.npy").stat().st_ino
    pixels = np.array(pixmill.open(own_copy).images)
    fresh(source, [f"eel/new{number}.png" for number in range(10)], 100)
    summary = pixmill.append(source, own_copy)
    assert (summary.decoded, summary.appended.added, summary.splits) == (10, 10, {"train": 56, "test": 14})
    assert (pixmill.open(own_copy).images[:48] == pixels).all()
    assert (own_copy / "train/images.npy").stat().st_ino == inode
    rows = rows_by_key(own_copy)
    assert_same_rows(rows, before)
    assert rows["eel/new3.png"][1] == "eel"
    assert (rows["eel/new3.png"][2] == pixmill.open(own_copy).preprocess(source / "eel/new3.png")).all()
    assert_sound(own_copy)
    again = pixmill.append(source, own_copy)
    assert (again.written, again.decoded) == (False, 0)


def test_a_new_folder_may_reuse_file_names_and_even_its_own_name(own_copy, tmp_path):
    for seed, folder in ((100, "week2"), (200, "january/dump"), (300, "february/dump")):
        week = fresh(tmp_path / folder, ["cat/0.png"], seed)
        assert pixmill.append(week, own_copy, prune=True).appended.added == 1
    for folder in ("week2", "january/dump", "february/dump"):
        assert not pixmill.append(tmp_path / folder, own_copy, sync=True, prune=True).written
    rows = rows_by_key(own_copy)
    assert {key for key in rows if key.endswith("cat/0.png")} == {
        "cat/0.png",
        "week2/cat/0.png",
        "dump~2/cat/0.png",
        "dump~3/cat/0.png",
    }
    assert (len(rows), rows["week2/cat/0.png"][1]) == (63, "cat")


def test_the_same_files_under_another_name_or_without_stamps_are_not_new(source, own_copy):
    (own_copy / ".stamps.npy").unlink()
    assert not pixmill.append(source, own_copy).written
    assert not pixmill.append(source.rename(source.with_name("renamed")), own_copy).written


def test_class_ids_never_move(own_copy, tmp_path):
    week = fresh(tmp_path / "week", ["ant/1.png", "dog/x.png"], 100)
    before = sums(own_copy)
    with pytest.raises(pixmill.RunError, match=r'"ant".*--new-classes'):
        pixmill.append(week, own_copy)
    with pytest.raises(pixmill.RunError, match="no labels"):
        pixmill.append(week / "dog", own_copy)
    assert sums(own_copy) == before
    assert pixmill.append(week, own_copy, new_classes=True).classes == ["cat", "dog", "eel", "ant"]
    assert [rows_by_key(own_copy)[key][1] for key in ("ant/1.png", "dog/x.png")] == ["ant", "dog"]


def test_changes_are_reported_and_applied_only_on_request(source, own_copy):
    before = rows_by_key(own_copy)
    in_train = [key for key, (split, name, _) in before.items() if (split, name) == ("train", "cat")]
    changed, moved, gone, broken = in_train[:4]
    write_files(source, {changed: encoded(photo(500)), broken: b"broken"})
    (source / moved).rename(source / "dog/was_a_cat.png")
    (source / gone).unlink()
    report = pixmill.append(source, own_copy)
    assert (report.written, report.appended.changed, report.appended.moved, report.appended.vanished) == (
        False,
        2,
        1,
        1,
    )
    assert [flag in " ".join(report.warnings) for flag in ("--sync", "--prune", gone)] == [True] * 3

    assert pixmill.append(source, own_copy, sync=True).decoded == 2
    rows = rows_by_key(own_copy)
    assert_same_rows(rows, {**{key: before[key] for key in before.keys() - {changed, moved}}})
    assert_same_rows(rows, {"dog/was_a_cat.png": ("train", "dog", before[moved][2])})
    assert_same_rows(rows, {changed: ("train", "cat", pixmill.open(own_copy).preprocess(source / changed))})
    assert (moved in rows, rejects_of(own_copy)) == (False, [])
    assert_sound(own_copy)

    (own_copy / "notes.txt").write_text("mine")
    assert pixmill.append(source, own_copy, prune=True).decoded == 0
    assert rows_by_key(own_copy).keys() == rows.keys() - {gone}
    assert (own_copy / "notes.txt").exists()
    assert_sound(own_copy)


@replaces_open_files
def test_a_reader_keeps_its_snapshot(source, own_copy):
    reader = pixmill.open(own_copy)
    pixels, (changed, gone) = np.array(reader.images), list(reader.keys)[:2]
    assert pixmill.append(fresh(source, [f"eel/new{number}.png" for number in range(10)], 100), own_copy).written
    assert (len(reader), reader.images.tobytes()) == (48, pixels.tobytes())
    assert (pickle.loads(pickle.dumps(reader)).images == pixels).all()
    (source / gone).unlink()
    assert pixmill.append(fresh(source, [changed], 500), own_copy, sync=True, prune=True).decoded == 1
    assert (reader.images == pixels).all()
    with pytest.raises(pixmill.DatasetError, match="open it again"):
        pickle.loads(pickle.dumps(reader))


def test_an_edited_table_relabels_without_decoding(tmp_path):
    source, table = fresh(tmp_path / "src", ["1.png", "2.png", "3.png"], 0), tmp_path / "labels.csv"
    table.write_text("id,label\n1,a\n2,b\n3,b\n")
    out = pixmill.convert(source, tmp_path / "out", labels=table, split="train").out
    assert not pixmill.append(source, out, sync=True).written
    table.write_text("id,label\n1,a\n2,a\n3,b\n")
    assert pixmill.append(source, out, labels=table, sync=True).decoded == 0
    assert rows_by_key(out)["2.png"][1] == "a"


def test_a_known_group_or_picture_joins_its_split_at_every_size(tmp_path):
    source = fresh(tmp_path / "src", [f"{name}/p{name}{n}_0.png" for name in "ab" for n in range(10)], 0)
    out = pixmill.convert(source, tmp_path / "out", size=[8, 16], group_by=r"(p\w\d)_").out
    week = fresh(tmp_path / "week", [f"a/pa{n}_1.png" for n in range(10)], 100)
    write_files(week, {f"b/copy{n}.png": (source / f"b/pb{n}_0.png").read_bytes() for n in range(10)})
    pixmill.append(week, out)
    rows = rows_by_key(out / "16")
    for n in range(10):
        assert rows[f"a/pa{n}_1.png"][0] == rows[f"a/pa{n}_0.png"][0]
        assert rows[f"b/copy{n}.png"][0] == rows[f"b/pb{n}_0.png"][0]
    assert pixmill.open(out / "8").keys == pixmill.open(out / "16").keys
    assert_sound(out / "8")
    with pytest.raises(pixmill.DatasetError, match="holds them all"):
        pixmill.append(week, out / "8")


def test_small_drops_keep_the_ratio_but_stay_out_of_a_sources_own_test_set(own_copy, tmp_path):
    for week in range(5):
        summary = pixmill.append(fresh(tmp_path / f"w{week}", [f"eel/w{week}.png"], 100 + week), own_copy)
    assert summary.splits == {"train": 52, "test": 13}
    out = pixmill.convert(
        fresh(tmp_path / "own", ["stray.png", "train/a/1.png", "test/a/2.png"], 0), tmp_path / "out"
    ).out
    assert pixmill.append(fresh(tmp_path / "more", [f"a/{n}.png" for n in range(9)], 9), out).splits["test"] == 1


def test_rejects_and_duplicates_are_listed_once_and_a_fixed_file_comes_in(tmp_path):
    source = write_files(fresh(tmp_path / "src", ["a/5.png", "b/5.png"], 0), {"=b.png": b"", "a/bad.png": b""})
    out = pixmill.convert(source, tmp_path / "out", dedupe=True).out
    write_files(
        source, {"a/1.png": (source / "a/5.png").read_bytes(), "b/bad.png": b"x", "a/bad.png": encoded(photo(9))}
    )
    summary = pixmill.append(source, out)
    assert (summary.decoded, summary.manifest.rejects) == (3, {"duplicate": 1, "empty": 1, "not-an-image": 1})
    assert [row["key"] for row in rejects_of(out)] == ["'=b.png", "a/1.png", "b/bad.png"]
    assert set(rows_by_key(out)) == {"a/5.png", "b/5.png", "a/bad.png"}
    assert pixmill.append(source, out).decoded == 0


def test_a_placeholder_is_filled_in_its_place(tmp_path):
    source = write_files(fresh(tmp_path / "src", ["a/1.png", "b/3.png"], 0), {"a/2.png": b""})
    out = pixmill.convert(source, tmp_path / "out", keep_rejects=True, shuffle=False, split="train").out
    write_files(source, {"a/2.png": encoded(photo(7)), "b/4.png": b""})
    pixmill.append(source, out, sync=True)
    assert pixmill.open(out).labels.tolist() == [0, 0, 1, -1]
    assert [row["key"] for row in rejects_of(out)] == ["b/4.png"]
    assert_sound(out)


def test_a_class_limit_still_binds(dump, tmp_path):
    out = pixmill.convert(dump, tmp_path / "out", limit_per_class=11).out
    assert not pixmill.append(dump, out).written
    assert pixmill.append(fresh(tmp_path / "w", ["eel/a.png", "eel/b.png", "cat/c.png"], 100), out).kept == 33


def test_a_hard_linked_copy_is_left_alone(own_copy, tmp_path):
    twin = shutil.copytree(own_copy, tmp_path / "twin", copy_function=os.link)
    pixmill.append(fresh(tmp_path / "week", ["cat/new.png"], 100), own_copy)
    assert pixmill.verify(twin).ok
    assert_sound(own_copy)


@pytest.mark.parametrize("name", ["train/images.npy", "train/labels.npy"])
def test_damage_is_never_given_a_new_checksum(own_copy, tmp_path, name):
    with (own_copy / name).open("r+b") as file:
        file.seek(200)
        file.write(b"\1\0\1\0")
    before = sums(own_copy)
    with pytest.raises(pixmill.DatasetError, match="restore it"):
        pixmill.append(fresh(tmp_path / "week", ["cat/new.png"], 100), own_copy)
    assert sums(own_copy) == before


def test_the_command_prints_old_and_new_statistics(own_copy, tmp_path):
    old = pixmill.open(own_copy).mean
    assert f"(was {old[0]:.4f}" in run("append", fresh(tmp_path / "a", ["cat/a.png"], 100), own_copy).stdout
    assert json.loads(run("append", fresh(tmp_path / "b", ["cat/b.png"], 200), own_copy, "--json").stdout)["added"] == 1
    assert run("append", tmp_path / "a", tmp_path / "nothing").returncode == 1
    assert not (tmp_path / "nothing").exists()


def test_a_rebuild_removes_only_its_own_files(source, own_copy):
    mine = write_files(own_copy, {"train/embeddings.npy": b"1", "val/a.png": b"2"})
    pixmill.convert(source, own_copy / "64", limit_per_class=1)
    (source / "cat/0.png").unlink()
    assert pixmill.append(source, own_copy, prune=True).kept == 59
    assert [(mine / name).read_bytes() for name in ("train/embeddings.npy", "val/a.png")] == [b"1", b"2"]
    assert pixmill.verify(own_copy / "64").ok


def test_one_shared_photo_does_not_make_a_namesake_the_old_source(dump, own_copy, tmp_path):
    other = write_files(tmp_path / "february" / "dump", {"cat/again.png": (dump / "cat/0.png").read_bytes()})
    assert pixmill.append(other, own_copy, prune=True).kept == 61


def test_namesakes_with_equal_sizes_and_times_are_told_apart(tmp_path):
    for seed, month in enumerate(("january", "february")):
        write_files(tmp_path / month / "photos", {f"{name}/1.bmp": encoded(photo(seed), "BMP") for name in "ab"})
        for path in (tmp_path / month).rglob("*.bmp"):
            os.utime(path, (0, 0))
    out = pixmill.convert(tmp_path / "january/photos", tmp_path / "out").out
    assert pixmill.append(tmp_path / "february/photos", out).kept == 4


def test_a_source_that_was_the_test_set_still_is(tmp_path):
    fresh(tmp_path, ["train/a/1.png", "train/b/1.png", "test/a/2.png"], 0)
    out = pixmill.convert([tmp_path / "train", tmp_path / "test"], tmp_path / "out").out
    assert pixmill.append(fresh(tmp_path / "test", ["a/3.png"], 9), out).splits == {"train": 2, "test": 2}


def test_a_forgotten_table_takes_no_label_away(tmp_path):
    source, table = fresh(tmp_path / "src", ["train/1.png", "train/2.png"], 0), tmp_path / "labels.csv"
    table.write_text("id,label\n1,a\n2,b\n")
    out = pixmill.convert(source, tmp_path / "out", labels=table).out
    pixmill.append(fresh(source, ["train/1.png"], 9), out, sync=True)
    assert rows_by_key(out)["train/1.png"][1] == "a"
    with pytest.raises(pixmill.RunError, match="no labels"):
        pixmill.append(fresh(source, ["train/3.png"], 10), out)


def test_a_drop_may_hold_one_new_class_alone(own_copy, tmp_path):
    pixmill.append(fresh(tmp_path / "week", ["bird/1.png"], 100), own_copy, new_classes=True)
    assert rows_by_key(own_copy)["bird/1.png"][1] == "bird"


def test_a_dropped_copy_comes_in_when_its_original_changes(tmp_path):
    source = fresh(fresh(tmp_path / "src", ["a/0.png", "b/1.png"], 0), ["a/z.png"], 0)
    out = pixmill.convert(source, tmp_path / "out", dedupe=True).out
    pixmill.append(fresh(source, ["a/0.png"], 9), out, sync=True)
    assert (set(rows_by_key(out)), rejects_of(out)) == ({"a/0.png", "a/z.png", "b/1.png"}, [])
