"""The main job through the Python interface."""

import json
import shutil
import subprocess
import sys
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import pixmill
from making import class_folders, encoded, photo, rejects_of, rows_by_key, sums, write_files
from pixmill.imaging.sample import draw_sample
from pixmill.store import batches
from sources.packing import saved, tar_bytes
from systems import names_files_freely, replaces_open_files


def test_every_row_has_its_own_pixels_and_label(dump, tmp_path):
    summary = pixmill.generate_from_directory(dump, tmp_path / "out", img_size=(12, 8), exact=True)
    rows = rows_by_key(tmp_path / "out")
    assert len(rows) == summary.kept == 60
    for key, (_, name, image) in rows.items():
        assert name == key.split("/")[0]
        assert (image.transpose(1, 2, 0) == np.asarray(Image.open(dump / key).resize((12, 8), Image.LANCZOS))).all()
    assert Counter(name for split, name, _ in rows.values() if split == "test") == {"cat": 6, "dog": 4, "eel": 2}


def test_rows_are_shuffled_and_statistics_come_from_train_alone(converted):
    ds = pixmill.open(converted, "test")
    train = np.load(converted / "train" / "images.npy", mmap_mode="r") / 255
    assert ds.mean == pytest.approx(train.mean((0, 2, 3)), abs=1e-12)
    assert ds.std == pytest.approx(train.std((0, 2, 3)), abs=1e-12)
    assert np.count_nonzero(np.diff(pixmill.open(converted).labels)) > 15
    assert json.loads((converted / "label_map.json").read_text()) == {"cat": 0, "dog": 1, "eel": 2}


def test_no_byte_depends_on_workers_memory_scratch_or_place(tmp_path):
    draw_sample(tmp_path / "a" / "dump", count=400, size=(64, 48))
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    results = set()
    for number, (place, options) in enumerate(
        [
            ("a", {"workers": 1}),
            ("b", {"workers": 2, "scratch": tmp_path / "s"}),
            ("a", {"workers": 5}),
            ("a", {"memory": "1M"}),
        ]
    ):
        results.add(sums(pixmill.convert(tmp_path / place / "dump", tmp_path / f"{number}", size=48, **options).out))
    assert len(results) == 1
    assert not list((tmp_path / "s").iterdir())
    assert sums(pixmill.convert(tmp_path / "a" / "dump", tmp_path / "seeded", size=48, seed=1).out) not in results


def test_several_sizes_share_one_placement_and_preprocess_matches(tmp_path):
    draw_sample(tmp_path / "dump", count=20, size=(400, 300))
    for decoder in ("auto", "pillow"):
        out = tmp_path / decoder
        pixmill.convert(tmp_path / "dump", out, size=[16, "96x64"], gray=True, fit="letterbox", decoder=decoder)
        small, large = pixmill.open(out / "16"), pixmill.open(out / "96x64")
        assert (small.images.shape, large.images.shape) == ((16, 1, 16, 16), (16, 1, 64, 96))
        assert small.keys == large.keys
        for ds in (small, large):
            assert (ds.preprocess(tmp_path / "dump" / ds.keys[3]) == ds.images[3]).all()
    assert pixmill.verify(out)
    with pytest.raises(pixmill.DatasetError, match="96x64"):
        pixmill.open(out)


def test_bad_files_are_rejects_and_the_ratios_hold_without_them(tmp_path):
    source = class_folders(tmp_path / "src", {"a": 10, "b": 10})
    blank = encoded(Image.new("RGB", (9, 30)))
    write_files(source, {"b/z.jpg": b"", "a/cut.png": encoded(photo(99))[:200], "=1+1.jpg": b"x", "b/0.png": blank})
    summary = pixmill.convert(source, tmp_path / "out", fit="letterbox")
    assert [(row["key"], row["reason"]) for row in rejects_of(summary.out)] == [
        ("'=1+1.jpg", "not-an-image"),
        ("a/cut.png", "truncated"),
        ("b/z.jpg", "empty"),
    ]
    assert summary.splits == {"train": 16, "test": 4}
    assert 'kept 1 image of one colour: "b/0.png"' in summary.warnings


def test_too_many_rejects_fail_with_their_common_cause_and_a_higher_limit_resumes(tmp_path):
    source = class_folders(tmp_path / "src", {"a": 5, "b": 5})
    write_files(source, {f"b/bad{number}.jpg": b"<html>" for number in range(4)})
    with pytest.raises(pixmill.RunError, match=r"web page.*100% end in \.jpg.*100% lie in b/"):
        pixmill.convert(source, tmp_path / "out", max_rejects=3)
    with pytest.raises(pixmill.DatasetError, match="not finished"):
        pixmill.open(tmp_path / "out")
    summary = pixmill.convert(source, tmp_path / "out", max_rejects=4)
    assert (summary.kept, summary.rejected, summary.decoded) == (10, 4, 0)


def test_a_run_that_keeps_nothing_fails_and_leaves_nothing(tmp_path):
    with pytest.raises(pixmill.RunError, match=r"no image could be kept.*empty"):
        pixmill.convert(write_files(tmp_path / "src", {"a/1.jpg": b""}), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_groups_and_identical_images_stay_on_one_side(tmp_path):
    source = write_files(
        tmp_path / "src", [f"{c}/obj{c}{n}_{shot}.png" for c in "ab" for n in range(10) for shot in range(3)]
    )
    for number in range(10):
        shutil.copy(source / f"a/obja{number}_0.png", source / f"a/copy{number}.png")
    rows = rows_by_key(pixmill.convert(source, tmp_path / "out", group_by=r"(obj\w\d+)_").out)
    for number in range(10):
        keys = [f"a/copy{number}.png", *(f"a/obja{number}_{shot}.png" for shot in range(3))]
        assert len({rows[key][0] for key in keys}) == 1
    assert Counter(split for split, _, _ in rows.values()) == {"train": 56, "test": 14}
    with pytest.raises(pixmill.UsageError, match="matches no key"):
        pixmill.convert(source, tmp_path / "other", group_by="patient")


def test_dedupe_keeps_the_smallest_key_and_reports_conflicts(tmp_path):
    same = {"b/1.png": encoded(photo(1)), "a/2.bmp": encoded(photo(1), "BMP"), "a/3.png": encoded(photo(1))}
    source = write_files(tmp_path / "src", {**same, "b/other.png": encoded(photo(2))})
    summary = pixmill.convert(source, tmp_path / "out", dedupe=True, max_rejects=0)
    assert set(rows_by_key(summary.out)) == {"a/2.bmp", "b/other.png"}
    assert [row["detail"] for row in rejects_of(summary.out)] == [
        "same pixels as a/2.bmp",
        "same pixels as a/2.bmp, which has another label",
    ]
    assert any("more than one label" in warning for warning in summary.warnings)


def test_nothing_crosses_the_sources_own_splits(tmp_path):
    source = class_folders(tmp_path / "src", {"train/a": 10, "train/b": 10, "test/a": 3})
    shutil.copy(source / "train/a/0.png", source / "test/a/leak.png")
    summary = pixmill.convert(source, tmp_path / "own")
    assert summary.splits == {"train": 20, "test": 4}
    assert any("leak.png" in warning and "across" in warning for warning in summary.warnings)
    again = pixmill.convert(source, tmp_path / "again", split="train=0.7,val=0.3")
    assert again.splits == {"train": 14, "val": 6, "test": 4}
    assert all(key.startswith("test/") for key in pixmill.open(again.out, "test").keys)


def test_unlabelled_images_stay_whole(dump, tmp_path):
    ds = pixmill.open(pixmill.convert(dump / "eel", tmp_path / "out").out)
    assert (ds.labels.tolist(), ds.classes) == ([-1] * 10, [])


def test_a_limit_and_a_class_list(dump, tmp_path):
    summary = pixmill.convert(dump, tmp_path / "out", limit_per_class=12, classes=["eel", "dog"], split="train")
    assert np.bincount(pixmill.open(summary.out).labels).tolist() == [10, 12]
    assert summary.ignored == {"outside --classes": 30, "over --limit-per-class": 8}


@pytest.mark.parametrize("holder", [pytest.param("folder", marks=names_files_freely), "tar"])
def test_odd_names_survive(tmp_path, holder):
    names = ["猫/一, 二.png", "caf\udce9/\udcff.png", 'a b/"q"\n.png']
    files = {name: encoded(photo(seed)) for seed, name in enumerate(names)} | {"caf\udce9/bad\udcfe.png": b""}
    source = write_files(tmp_path / "src", files) if holder == "folder" else saved(tmp_path / "a.tar", tar_bytes(files))
    out = pixmill.convert(source, tmp_path / "out").out
    assert {key: name for key, (_, name, _) in rows_by_key(out).items()} == {key: key.split("/")[0] for key in names}
    assert rejects_of(out)[0]["key"] == r"caf\xe9/bad\xfe.png"


@pytest.mark.parametrize("name", ["thesis.txt", "train/mine.npy", "README.md", "32/mine.npy"])
def test_an_output_that_holds_anything_else_is_refused_even_with_restart(dump, tmp_path, name):
    write_files(tmp_path, {name: b"precious"})
    with pytest.raises(pixmill.RunError, match="holds other things"):
        pixmill.convert(dump, tmp_path, restart=True)
    assert [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()] == [b"precious"]


@replaces_open_files
def test_restart_replaces_a_dataset_under_its_reader(dump, own_copy):
    reader = pixmill.open(own_copy)
    before = np.array(reader.images)
    with pytest.raises(pixmill.RunError, match="--restart"):
        pixmill.convert(dump, own_copy, size=[8, 9])
    pixmill.convert(dump, own_copy, size=[8, 9], restart=True)
    assert sorted(path.name for path in own_copy.iterdir() if not path.name.startswith(".")) == ["8", "9"]
    assert (reader.images == before).all()


def test_a_disk_without_room_stops_the_run_before_decoding(dump, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1 << 20))
    with pytest.raises(pixmill.RunError, match=r"has 1\.0 MiB free"):
        pixmill.convert(dump, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_large_output_has_cifar_batches_only_when_asked(dump, tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "BY_DEFAULT_UP_TO", 1000)
    assert "no CIFAR batches" in pixmill.convert(dump, tmp_path / "plain").warnings[0]
    pixmill.convert(dump, tmp_path / "asked", format="npy,cifar")
    assert [(tmp_path / name / "cifar").exists() for name in ("plain", "asked")] == [False, True]


def test_a_script_needs_no_main_guard(dump, tmp_path):
    (tmp_path / "job.py").write_text(f"import pixmill\nprint(pixmill.convert({str(dump)!r}, 'out').kept)\n")
    done = subprocess.run([sys.executable, "job.py"], cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert (done.stdout, done.stderr) == ("60\n", "")


def test_another_tools_dataset_is_not_ours_to_replace(dump, tmp_path):
    write_files(tmp_path, {"manifest.json": b"{}", "SHA256SUMS": b"0" * 64 + b"  train/a.png", "train/a.png": b"1"})
    with pytest.raises(pixmill.RunError, match="holds other things"):
        pixmill.convert(dump, tmp_path, restart=True)


def test_restart_fixes_a_dataset_whose_manifest_is_damaged(dump, own_copy):
    (own_copy / "manifest.json").write_text("")
    assert pixmill.verify(pixmill.convert(dump, own_copy, restart=True).out)
