"""Sources whose folders or tables invite a wrong reading."""

import json
import os
import shutil
import subprocess
import sys

import pytest

import pixmill
from making import rows_by_key, run, write_files
from pixmill import SourceError, UsageError
from pixmill.settings.command import Command
from sources.packing import Scanned, as_older_release, saved, tar_bytes
from sources.pasting import Pasted, choices_of, commands_in
from systems import IS_WINDOWS

CONVERT = "pixmill convert set out"
FLAT = dict.fromkeys(f"{name}.jpg" for name in ("p1", "p2", "p3", "p4"))


def table(header, *cells):
    return header + "\n" + "".join(f"{name},{cell}\n" for name, cell in zip(FLAT, cells, strict=True))


@pytest.mark.parametrize(
    "meanings",
    [
        {"train2017/a/1.jpg": ("train", "a"), "train2014/b/1.jpg": ("train", "b"), "minival/a/1.jpg": ("val", "a")},
        {"TrainSet/a/1.jpg": ("train", "a"), "dev/a/1.jpg": ("val", "a"), "evaluation/a/1.jpg": ("test", "a")},
        {
            "train/train/a/1.jpg": ("train", "a"),
            "train/train/b/1.jpg": ("train", "b"),
            "test/x_test/1.jpg": ("test", None),
        },
        {"train/a/1.jpg": ("train", "a"), "train/b/1.jpg": ("train", "b"), "test/unknown/1.jpg": ("test", None)},
        {"a/train/1.jpg": ("train", "a"), "a/test/1.jpg": ("test", "a"), "b/train/1.jpg": ("train", "b")},
        {f"{s}_{c}/1.jpg": (s, c) for s in ("train", "test") for c in ("cats", "dogs")},
        {"train_1.jpg": ("train", None), "train_2.jpg": ("train", None), "test_1.jpg": ("test", None)},
        {"2019/a/1.jpg": (None, "a"), "2020/b/1.jpg": (None, "b"), "2020/a/1.jpg": (None, "a")},
        {"part-1/1.jpg": (None, None), "part-2/1.jpg": (None, None)},
        {"00000/000000001.jpg": (None, None), "00001/000010001.jpg": (None, None)},
        {"00000/00001.png": (None, None), "01000/01001.png": (None, None)},
        {f"0a/0a{'f' * 30}.jpg": (None, None), f"1b/1b{'e' * 30}.jpg": (None, None)},
        {"images/1.jpg": (None, None), "masks/1.png": None},
        {"a/images/1.jpg": (None, "a"), "a/masks/1.png": None, "b/images/1.jpg": (None, "b")},
        {"train/1.jpg": ("train", None), "train_masks/1.png": None, "test/1.jpg": ("test", None)},
        {
            "leftImg8bit/train/ulm/1.png": ("train", None),
            "leftImg8bit/val/bonn/1.png": ("val", None),
            "gtFine/val/bonn/1.png": None,
        },
        {"bullet_train/1.jpg": (None, "bullet_train"), "test_tube/1.jpg": (None, "test_tube")},
        {"mask/1.jpg": (None, "mask"), "no_mask/1.jpg": (None, "no_mask")},
        {"hats/1.jpg": (None, "hats"), "masks/1.jpg": (None, "masks")},
        {"00000/00000_00001.ppm": (None, "00000"), "00001/00000_00001.ppm": (None, "00001")},
        {f"{c}/{year}/1.jpg": (None, c) for c in "ab" for year in (2019, 2020)},
    ],
    ids=lambda meanings: min(meanings),
)
def test_what_folders_mean(given, meanings):
    given(list(meanings))
    found = Pasted(f"{CONVERT} --task class")
    assert found.rows == {path: meaning for path, meaning in meanings.items() if meaning}
    assert set(found.classes) == {name for _, name in found.rows.values()} - {None}
    assert ("left out" in found.warnings) == (None in meanings.values())


def test_parts_become_classes_when_asked(given):
    given(["part-1/1.jpg", "part-2/1.jpg"])
    assert [Pasted(each).classes for each in commands_in(Pasted(CONVERT).warnings)] == [("part-1", "part-2")]


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        (table("file_name,notes", "a cat", "a dog", "a cat", "an eel"), "captions"),
        (table("file,said", *(f"this is the picture of {name}" for name in "abcd")), "captions"),
        (table("file,age", 3, 4, 3, 4), "values"),
        (table("file,pH", 0.5, 1, 2, 1), "values"),
        (table("file,seen", "sea|sky", "sea", "sky", "sea"), "tags"),
    ],
)
def test_a_column_that_is_no_class_is_one_only_when_asked(given, text, holds):
    given({**FLAT, "metadata.csv": text})
    with pytest.raises(SourceError, match=f"may hold {holds}") as stop:
        Pasted(CONVERT)
    with_targets, *_, without = commands_in(str(stop.value))
    assert Pasted(with_targets).rows and not Pasted(without).classes
    choices = choices_of(f"{CONVERT} --labels set/metadata.csv", least=2)
    assert "--task" in choices[0] and "--task" in with_targets
    results = [Pasted(each) for each in choices if "--task" not in each]
    assert not results[-1].classes and all(each.classes for each in results[:-1])


def test_a_table_and_folders_that_disagree_stop_with_both_commands(given):
    given({"x/p1.jpg": 0, "x/p2.jpg": 0, "y/p3.jpg": 0, "y/p4.jpg": 0, "t.csv": table("file,label", *"abab")})
    assert [Pasted(each).classes for each in choices_of(CONVERT)] == [("a", "b"), ("x", "y")]


def test_one_table_gives_the_labels_and_lists_give_the_splits(given):
    given({**FLAT, "t.csv": table("file,label", *"abab"), "train.txt": "p1\np2\n", "test.txt": "p3\n"})
    wanted = {"p1.jpg": ("train", "a"), "p2.jpg": ("train", "b"), "p3.jpg": ("test", "a")}
    assert Pasted(f"{CONVERT} --labels set/t.csv --labels set/train.txt --labels set/test.txt").rows == wanted
    with_lists, at_random = choices_of(f"{CONVERT} --labels set/t.csv")
    assert Pasted(with_lists).rows == wanted == Pasted(CONVERT).rows
    assert {split for split, _ in Pasted(at_random).rows.values()} == {None}


@pytest.mark.parametrize(
    "lists",
    [
        {"splits.json": json.dumps({"train": ["p1.jpg", "p2.jpg", "p3.jpg"], "test": ["p4.jpg"]})},
        {"splits/train/list.txt": "p1\np2\np3\n", "splits/test/list.txt": "p4\n"},
        {"testing_list.txt": "p4.jpg\n"},
        {"t.csv": table("file,is_train", True, True, True, False)},
        {"t.csv": table("file,usage", "Training", "Training", "Training", "PrivateTest")},
    ],
    ids=min,
)
def test_ways_to_state_a_split(given, lists):
    given({**FLAT, **lists})
    found = Pasted(CONVERT)
    assert [found.rows[name][0] for name in FLAT] == ["train", "train", "train", "test"] and not found.unused


def test_lists_of_ids_stop_and_a_description_joins_them(given):
    ids = {
        "images.txt": "7 p1.jpg\n8 p2.jpg\n9 p3.jpg\n5 p4.jpg\n",
        "train_ids.txt": "7\n8\n9\n",
        "test_ids.txt": "5\n",
    }
    given({**FLAT, **ids})
    assert choices_of(CONVERT, least=1)
    description = """
images: "*.jpg"
tables:
  ids: {file: images.txt, columns: [id, file], image: file}
  lists: {file: {train: train_ids.txt, test: test_ids.txt}, columns: [id], match: {id: "{ids.id}"}}
split: "{lists.split}"
"""
    given({"pixmill.yaml": description})
    assert [Pasted(CONVERT).rows[name] for name in FLAT] == [("train", None)] * 3 + [("test", None)]


@pytest.mark.parametrize("name", ["../labels.csv", "../meta/labels.csv", "predictions.csv"])
def test_a_table_beside_the_source_or_of_results_is_never_used_unasked(given, name):
    given({**FLAT, name: table("file,label", *"abab"), "notes.txt": "p1.jpg is blurred\n\nand\nso\non\n"})
    if name.startswith("../"):
        assert [Pasted(each).classes for each in choices_of(CONVERT)] == [("a", "b"), ()]
    found = Pasted(CONVERT + " --label-column none" * name.startswith("../"))
    ((file, unused),) = found.unused.items()
    assert not found.classes and os.path.samefile(file, f"set/{name}") and unused.hint in found.warnings
    assert Pasted(unused.hint).classes == ("a", "b")


def test_two_tables_whose_classes_have_changed_places_stop(given):
    given({**FLAT, "t.csv": table("file,label", *"abab"), "u.csv": table("file,label", *"baba")})
    assert [Pasted(each).rows["p1.jpg"][1] for each in choices_of(CONVERT)] == ["a", "b"]


def test_boxes_for_a_few_images_beside_a_table_for_all_stop(given):
    corners = "<xmin>1</xmin><ymin>1</ymin><xmax>5</xmax><ymax>5</ymax>"
    box = f"<annotation><object><name>head</name><bndbox>{corners}</bndbox></object></annotation>"
    given({**FLAT, "t.csv": table("file,label", *"abab"), "annotations/p1.xml": box})
    assert [Pasted(each).classes for each in choices_of(CONVERT)] == [("a", "b"), ("head",)]


def test_a_contests_test_table_gives_no_labels_of_zero(given):
    names = [f"q{n}.jpg" for n in range(5)]
    given(
        {
            **FLAT,
            **dict.fromkeys(names),
            "train.csv": table("file,label", *"0101"),
            "test.csv": "file,label\n" + ",0\n".join([*names, ""]),
        }
    )
    found = Pasted(CONVERT)
    assert found.rows["q1.jpg"] == ("test", None) and "every label is 0" in found.warnings


def test_a_list_of_labels_without_names_is_named(given):
    given({**FLAT, "devkit/ground_truth.txt": "1\n2\n1\n1\n"})
    in_order, without = map(Pasted, choices_of(CONVERT))
    assert [in_order.rows[name][1] for name in FLAT] == [*"1211"]
    assert list(without.unused) == ["set/devkit/ground_truth.txt"]


def test_a_faulty_table_stops_though_another_is_sound(given):
    given({**FLAT, "t.csv": "file,label\np1.jpg,a\np2.jpg,b\n", "u.tsv": "file\tlabel\np3.jpg\ta\np4.jpg\tA\n"})
    with pytest.raises(SourceError, match=r"u\.tsv line 3") as stop:
        Pasted(CONVERT)
    assert not Pasted(*commands_in(str(stop.value))).classes


def test_one_hot_tables_may_spell_their_columns_differently(given):
    given({**FLAT, "train.csv": "file,b,a\np1,1,0\np2,0,1\n", "test.csv": "FILE,A,B\np3,1.0,0.0\np4,0.0,1.0\n"})
    found = Pasted(CONVERT)
    assert found.classes == ("b", "a") and [found.rows[name][1] for name in FLAT] == [*"baab"]


@pytest.mark.parametrize("target", [1, 1.0, "1", "cat", {"label": 1, "confidence": 0.9}])
def test_fiftyones_spellings_of_a_label(given, target):
    given(
        {**FLAT, "labels.json": json.dumps({"classes": ["dog", "cat"], "labels": {"p1": target, "p2": 0, "p3": None}})}
    )
    assert Pasted(CONVERT).rows == {"p1.jpg": (None, "cat"), "p2.jpg": (None, "dog"), "p3.jpg": (None, None)}


def test_minus_one_is_no_among_attributes(given):
    given({**FLAT, "t.csv": table("file,Bald,Young", "1,1", "-1,1", "-1,-1", "1,-1")})
    assert [label for _, label in map(Pasted(f"{CONVERT} --label-column Bald").rows.get, FLAT)] == [*"1001"]


def test_an_empty_list_is_named(given):
    given({**FLAT, "test.txt": ""})
    assert f'"set{os.sep}test.txt": empty' in Pasted(CONVERT).warnings


def test_files_that_have_a_purpose_are_not_named(given):
    given({**FLAT, "bad.txt": "p1.jpg\np2.jpg\n"})
    assert list(Pasted(CONVERT).unused) == ["set/bad.txt"]
    assert not Pasted(f"{CONVERT} --exclude set/bad.txt").unused


def test_a_file_for_each_image_is_named_once(given):
    given({**FLAT, **{name.replace("jpg", "txt"): "a caption" for name in FLAT}})
    assert "one of 4 files" in Pasted(choices_of(CONVERT, least=1)[-1]).unused["set/p1.txt"].reason


def test_a_photo_librarys_records_are_no_sign_of_labels(given):
    given({**FLAT, **{f"{name}.json": '{"title": "p", "geoData": {"latitude": 1.5}}' for name in FLAT}})
    assert len(Pasted(CONVERT).rows) == 4


def test_a_column_flag_that_finds_no_table_is_refused(given):
    given({**FLAT, "t.csv": table("file,label", *"abab")})
    with pytest.raises(UsageError, match="--label-column"):
        Pasted(f"{CONVERT} --label-column kind")


def test_a_pattern_finds_labels_in_names(given):
    given(["x/7_cat.jpg", "x/12_dog.jpg", "y/cover.jpg"])
    found = Pasted(f'{CONVERT} --label-pattern "^([0-9]+)_"')
    assert found.rows["x/12_dog.jpg"] == (None, found.classes[12]) and "cover.jpg" in found.warnings
    for pattern in "zebra", '"("':
        with pytest.raises(UsageError, match="--label-pattern"):
            Pasted(f"{CONVERT} --label-pattern {pattern}")


def test_hints_work_in_a_shell_and_keep_the_other_flags(tmp_path):
    source, out = (
        write_files(tmp_path / "Jo's $HOME", ["cat.1.png", "cat.2.png", "dog.1.png", "dog.2.png"]),
        tmp_path / "o t",
    )
    hint, _ = commands_in(run("convert", source, out, "--size", "8x4", "--no-shuffle", "--workers", 1, "--gray").stderr)
    subprocess.run(
        hint.replace("pixmill", f'"{sys.executable}" -m pixmill', 1), shell=True, check=True, capture_output=True
    )
    rows = rows_by_key(out)
    assert (rows["dog.2.png"][1], rows["dog.2.png"][2].size) == ("dog", 32)


def test_python_keywords_become_flags():
    keywords = {"size": [(8, 4), 16], "split": {"train": 0.5, "val": 0.5}, "exif": False, "seed": 0, "group_by": "-x"}
    line = Command("convert", ["a", "-b"], keywords).with_flags({"labels": ["t.csv"]}, again=True)
    shares = '"train=0.5,val=0.5"' if IS_WINDOWS else "train=0.5,val=0.5"  # Its shells part words at a comma.
    assert line == (
        f"pixmill convert a ./-b --size 8x4 --size 16 --no-exif --split {shares} --group-by=-x --labels t.csv --restart"
    )


def test_a_dataset_keeps_the_reading_that_made_it(tmp_path):
    """The first release took the top folders for classes."""
    source = write_files(tmp_path / "set", [f"fold_{fold}/{c}/1.png" for fold in (0, 1) for c in ("all", "hem")])
    new, targets = pixmill.convert(source, tmp_path / "new").out, {"label": {"kind": "class", "from": "{class}"}}
    old = as_older_release({"root": source, "images": "{class}/**", "targets": targets}, tmp_path / "old")
    assert not pixmill.convert(source, old).written
    shutil.copy(source / "fold_0/all/1.png", source / "fold_1/hem/2.png")
    for out, classes in (old, ("fold_0", "fold_1")), (new, ("all", "hem")):
        appended = pixmill.append(source, out).appended
        rows = rows_by_key(out)
        assert (appended.added, appended.moved, appended.vanished) == (1, 0, 0)
        assert (rows["fold_0/all/1.png"][1], rows["fold_1/hem/2.png"][1]) == classes


def test_shard_keys_with_dots(tmp_path):
    files = {
        f"{c}.{n}.{end}": text
        for n, c in enumerate(["cat", "dog"] * 2)
        for end, text in (("jpg", b"x"), ("cls", b"%d" % (n % 2)))
    }
    found = Scanned(saved(tmp_path / "train-000000.tar", tar_bytes(files)))
    assert found.ids == {"cat.0.jpg": 0, "dog.1.jpg": 1, "cat.2.jpg": 0, "dog.3.jpg": 1}
