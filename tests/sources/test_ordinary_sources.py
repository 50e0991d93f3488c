"""Ordinary sources with a column, a name or a further file that must not mislead the guesses."""

import io
from collections import Counter

import numpy as np
import pytest

import pixmill
from making import rows_by_key, write_files
from masking import blocks, png
from sources.packing import tar_bytes
from sources.pasting import Pasted, choices_of

CONVERT = "pixmill convert set out"
NAMED = f"{CONVERT} --labels set/t.csv"
KINDS = "cat", "dog"
STEMS = [f"img{n:03}" for n in range(12)]
IMAGES = dict.fromkeys(f"{stem}.jpg" for stem in STEMS)
VOC = (
    "<annotation><size><width>9</width><height>9</height></size><object><name>cat</name><bndbox><xmin>1</xmin>"
    "<ymin>1</ymin><xmax>5</xmax><ymax>5</ymax></bndbox></object></annotation>"
)


def table(header, cells, names=IMAGES):
    return f"image,{header}\n" + "".join(f"{name},{cells(n)}\n" for n, name in enumerate(names))


def voc(stems):
    return {f"JPEGImages/{stem}.jpg": None for stem in stems} | {f"Annotations/{stem}.xml": VOC for stem in stems}


def workbook(rows):
    book, file = pytest.importorskip("openpyxl").Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(file)
    return file.getvalue()


def splits_of(line):
    return Counter(split for split, _ in Pasted(line).rows.values())


@pytest.mark.parametrize("header", ["steps", "age,income"])
def test_whole_numbers_that_all_differ_are_values(given, header):
    given(IMAGES | {"t.csv": table(header, lambda n: f"{n % 3}," * header.count(",") + str(100 + 7 * n))})
    assert Pasted(f"{CONVERT} --task values").classes == (*header.split(","),)


@pytest.mark.parametrize("classes", [KINDS, ("0", "1")])
@pytest.mark.parametrize("empty", ["notes", "checked,fixed"])
def test_empty_columns_do_not_rival_the_classes(given, classes, empty):
    given(IMAGES | {"t.csv": table(f"kind,{empty}", lambda n: f"{classes[n % 2]},{',' * empty.count(',')}")})
    assert Pasted(NAMED).classes == classes


def test_an_empty_column_of_notes_holds_no_captions(given):
    given(IMAGES | {"t.csv": table("word,notes", lambda n: f"{KINDS[n % 2]},")})
    assert Pasted(f"{NAMED} --task captions").report.parts[0]["targets"]["captions"]["from"] == "{labels.word}"


def test_a_box_is_no_list_of_tags(given):
    given(IMAGES | {"t.csv": table("bbox,things", lambda n: f"[1 2 3 4],{('a|b', 'c')[n % 2]}")})
    assert Pasted(f"{CONVERT} --task multilabel").classes == ("a", "b", "c")


@pytest.mark.parametrize(
    ("name", "cells"), [("dataset", ["coco_train", "web"]), ("phase", ["dev", "prod"]), ("test", [0, 0, 0, 0, 1, 2])]
)
def test_a_column_that_is_only_partly_like_splits_gives_none(given, name, cells):
    given(IMAGES | {"t.csv": table(f"label,{name}", lambda n: f"{KINDS[n % 2]},{cells[n % len(cells)]}")})
    assert splits_of(CONVERT) == {None: 12}


def test_a_named_column_of_split_marks_may_have_gaps(given):
    given(IMAGES | {"t.csv": table("label,is_train", lambda n: f"{KINDS[n % 2]},{('1', '0', '1', '')[n % 4]}")})
    assert splits_of(f"{NAMED} --split-column is_train") == {"train": 6, "test": 3, None: 3}


@pytest.mark.parametrize("task", ["class", "multilabel"])
def test_a_second_table_without_the_label_column_stops(given, task):
    names = [*IMAGES]
    given(IMAGES | {"t.csv": table("kind", str, names[:6]), "u.csv": table("sort", str, names[6:])})
    with pytest.raises(pixmill.PixmillError, match=r'u\.csv: has no column named "kind"'):
        Pasted(f"{NAMED} --labels set/u.csv --label-column kind --task {task}")


def test_a_kept_column_does_not_hide_its_tables_labels(given):
    given(IMAGES | {"t.csv": table("kind,site", lambda n: f"{KINDS[n % 2]},{n % 3}")})
    assert Pasted(choices_of(f"{CONVERT} --keep-column site")[0]).classes == KINDS


def test_a_column_is_kept_from_a_table_that_repeats_the_folders(given):
    files = dict.fromkeys(f"{KINDS[n % 2]}/{name}" for n, name in enumerate(IMAGES))
    given(files | {"t.csv": table("label,site", lambda n: f"{KINDS[n % 2]},{n % 3}")})
    assert [*Pasted(f"{CONVERT} --keep-column site").report.parts[0]["keep"]] == ["site"]


def test_ids_that_repeat_the_classes_are_no_groups(given):
    given(IMAGES | {"t.csv": table("label,subject_id", lambda n: f"{'abcdef'[n % 6] * 3},{n % 6}")})
    assert "group" not in Pasted(CONVERT).report.parts[0]


def test_a_workbook_that_cannot_be_joined_stops(given):
    book = workbook([["image", "label"], *([name, KINDS[n % 2]] for n, name in enumerate(IMAGES))])
    given({f"part{n}/{name}": None for n in (1, 2) for name in IMAGES} | {"data.xlsx": book})
    with pytest.raises(pixmill.SourceError, match="matches both"):
        Pasted(CONVERT)


def test_a_large_workbook_beside_the_source_is_noticed(given):
    rng = np.random.default_rng(0)
    book = workbook([["image", "label", "md5"], *([name, "cat", rng.bytes(8000).hex()] for name in IMAGES)])
    given({f"photos/{name}": None for name in IMAGES} | {"labels.xlsx": book})
    assert len(book) > 1 << 16 and "labels.xlsx" in choices_of("pixmill convert set/photos out")[0]


def test_a_label_for_each_image_beside_the_source_is_noticed(given):
    lists = {"ground_truth.txt": "100\n101\n" * 6, "other_labels.txt": "100\n101\n" * 7}
    given({f"photos/{name}": None for name in IMAGES} | lists)
    assert [Pasted(line).classes[-1:] for line in choices_of("pixmill convert set/photos out")] == [("101",), ()]


@pytest.mark.parametrize(("form", "flags"), [("ImageSets/{}_list.txt", ""), ("ImageSets/Main/{}.txt", "--header")])
def test_lists_beside_boxes_are_read_whole(given, form, flags):
    given(voc(STEMS) | {form.format("train"): "\n".join(STEMS[:8]), form.format("val"): "\n".join(STEMS[8:])})
    assert splits_of(f"{CONVERT} {flags}") == {"train": 8, "val": 4}


def test_a_list_of_splits_may_name_each_mask_too(given):
    lines = [f"/JPEGImages/{stem}.jpg /Annotations/{stem}.png\n" for stem in STEMS]
    files = {f"JPEGImages/{stem}.jpg": None for stem in STEMS}
    files |= {f"Annotations/{stem}.png": png(blocks(0, (0, 255))) for stem in STEMS}
    given(files | {"ImageSets/480p/train.txt": "".join(lines[:8]), "ImageSets/480p/val.txt": "".join(lines[8:])})
    assert splits_of(f"{CONVERT} --task masks") == {"train": 8, "val": 4}


def test_train_keeps_its_images_where_its_list_is_also_the_test_list(given):
    lines = [f"./images/{name}\n" for name in IMAGES]
    files = {f"images/{name}": None for name in IMAGES} | {f"labels/{stem}.txt": "0 .5 .5 .2 .2" for stem in STEMS}
    config = "train: a.txt\nval: b.txt\ntest: a.txt\nnames: [cat]"
    given(files | {"data.yaml": config, "a.txt": "".join(lines[:9]), "b.txt": "".join(lines[8:])})
    assert splits_of(CONVERT) == {"train": 9, "val": 3}


def test_the_list_that_boxes_were_converted_from_does_not_stop_the_run(given):
    given(voc(STEMS) | {"faces.txt": "".join(f"{name}\n1\n1 2 3 4 0 0\n" for name in IMAGES)})
    assert Pasted(CONVERT).classes == ("cat",)


@pytest.mark.parametrize("form", ["201{}_00000{}", "23010{}_00{}", "0{}012023_00{}", "0{}-01-2023_{}"])
def test_years_and_dates_are_no_patients(given, form):
    given(voc([form.format(day, n) for day in range(1, 9) for n in range(4)]))
    assert len(Pasted(CONVERT).rows) == 32


@pytest.mark.parametrize(("flags", "count"), [("", 8), ("--label-column none", 0)])
def test_ids_that_are_a_tables_classes_are_no_patients(given, flags, count):
    names = [f"{kind:03}_{n:04}.jpg" for kind in range(8) for n in range(4)]
    given(dict.fromkeys(names) | {"t.csv": table("label", lambda n: "abcdefgh"[n // 4] * 3, names)})
    assert len(Pasted(f"{CONVERT} {flags}").classes) == count


def test_copies_in_another_photo_format_share_a_split(tmp_path):
    names = [f"{KINDS[n // 20]}/IMG_{n // 2}.{('JPG', 'webp')[n % 2]}" for n in range(40)]
    source = write_files(tmp_path / "set", names)
    pixmill.convert(source, tmp_path / "out", workers=1, split="train=0.5,test=0.5")
    rows = rows_by_key(tmp_path / "out")
    assert len({(key.partition(".")[0], split) for key, (split, *_) in rows.items()}) == 20


def test_a_kept_caption_of_a_shard_is_no_unused_label(given):
    members = dict.fromkeys(IMAGES, b"x") | {f"{stem}.json": b'{"caption": "a cat"}' for stem in STEMS}
    given({"00000.tar": tar_bytes(members)})
    assert len(Pasted(f"{CONVERT} --keep-column caption").rows) == 12
