import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import pixmill
from making import write_files
from pixmill import PixmillError, SourceError
from pixmill.sources.label_map import read_label_map
from sources.packing import Scanned, own_names, saved, tar_bytes, zip_bytes

CLEAN = {"001.png": "cat", "002.png": "sea lion", "sub/003.png": "café", "my 4.jpg": "cat"}
ROWS = "001.png,cat\n002.png,sea lion\nsub/003.png,café\nmy 4.jpg,cat\n"
STEMS = "001,cat\n002,sea lion\n003,café\nmy 4,cat\n"


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    return write_files(tmp_path_factory.mktemp("tables") / "images", own_names(*CLEAN))


@pytest.fixture
def read(images, tmp_path):
    return lambda table, **options: Scanned(images, labels=[saved(tmp_path / "t.csv", table)], **options)


def labelled(*labels):
    return "image,label\n" + "".join(f"{name},{label}\n" for name, label in zip(CLEAN, labels, strict=True))


SPELLINGS = {
    "bare": ROWS,
    "stems": STEMS,
    "header": "id,label\n" + STEMS,
    "strange header": "Foto,Tier\n" + STEMS,
    "semicolons": ROWS.replace(",", ";"),
    "tabs": ROWS.replace(",", "\t"),
    "spaces": ROWS.replace(",", " "),
    "padded": ROWS.replace(",", " , "),
    "utf-16": ROWS.encode("utf-16"),
    "bom": ("file,class\n" + ROWS).encode("utf-8-sig"),
    "latin-1": ROWS.encode("latin-1"),
    "gbk": ("文件名,类别\n" + ROWS).encode("gbk"),
    "crlf": ROWS.replace("\n", "\r\n"),
    "cr": ROWS.replace("\n", "\r"),
    "title": "Animals, export 2\n\nimage,label\n" + ROWS,
    "title alone": "Animals\n" + STEMS,
    "blank rows": ROWS.replace("\n", "\n\n,\n"),
    "backslashes": ROWS.replace("sub/", ".\\sub\\"),
    "case": ROWS.replace("png", "PNG"),
    "comments": "# by me, today\n" + ROWS + "Total,4\n",
    "joined": "image,label\n" + ROWS.replace("sub/", "image,label\nsub/"),
    "pandas": ",label,w,file\n" + "".join(f"{n},{b},7,{a}\n" for n, (a, b) in enumerate(CLEAN.items())),
    "label first": "".join(f"{b},{a}\n" for a, b in CLEAN.items()),
    "with its folder": "".join(f"images/{a},{b}\n" for a, b in CLEAN.items()),
    "from elsewhere": "".join(f"C:\\Users\\me\\pics\\{a},{b}\n" for a, b in CLEAN.items()),
    "jsonl": "".join(json.dumps({"file_name": a, "label": b}) + "\n" for a, b in CLEAN.items()),
    "json list": json.dumps([{"label": [b], "path": a} for a, b in CLEAN.items()], indent=1),
    "json map": json.dumps(CLEAN),
    "fenced": f"```csv\n{ROWS}```\n",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_clean_result(read, spelling):
    found = read(SPELLINGS[spelling])
    assert (found.labels, found.classes) == (CLEAN, ("café", "cat", "sea lion"))
    assert not found.findings.warnings


@given(
    labels=st.lists(st.from_regex(r'[a-z]{2}[ ,"é猫][x-z]', fullmatch=True), min_size=4, max_size=4),
    dialect=st.fixed_dictionaries({"delimiter": st.sampled_from(",;\t"), "quoting": st.sampled_from([0, 1])}),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    has_header=st.booleans(),
)
def test_whatever_the_csv_module_writes(images, tmp_path_factory, labels, dialect, encoding, has_header):
    csv.writer(text := io.StringIO(), **dialect).writerows(
        [("a", "b")] * has_header + [*zip(CLEAN, labels, strict=True)]
    )
    table = saved(tmp_path_factory.mktemp("t") / "t.csv", text.getvalue().encode(encoding))
    assert Scanned(images, labels=[table]).labels == dict(zip(CLEAN, labels, strict=True))


@given(st.lists(st.sampled_from([*CLEAN, *',;\t "\n\n#{}[]:', "001", "id", "label", "1", "cat", "../"]), max_size=14))
def test_any_text_gives_a_listing_or_a_message(images, tmp_path_factory, pieces):
    try:
        assert set(Scanned(images, labels=[saved(tmp_path_factory.mktemp("t") / "t.csv", "".join(pieces))]).labels) <= {
            *CLEAN
        }
    except PixmillError as error:
        assert "t.csv" in str(error)


def test_xlsx(read):
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.append(["About this file"])
    sheet = book.create_sheet("data")
    for row in (["id", "grade"], [1, 3.0], [], [2, 0], ["003", 1], ["my 4", 3]):
        sheet.append(row)
    sheet["A2"].number_format = sheet["A4"].number_format = "000"
    book.save(buffer := io.BytesIO())
    assert read(buffer.getvalue()).ids == dict(zip(CLEAN, [3, 0, 1, 3], strict=True))


def test_integer_labels_keep_their_values(read):
    found = read(labelled("3", "3.0", "12", "NA"))
    assert (found.ids, len(found.classes)) == (dict(zip(CLEAN, [3, 3, 12, -1], strict=True)), 13)
    assert "without a label, kept as -1: line 5" in found.said


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (labelled(1, 0.5, 0, 1), "line 3.*fractional"),
        (labelled(1, '"0,5"', 0, 1), "line 3.*fractional"),
        (labelled(1, 2, "1 2", 1), "line 4.*multi-label"),
        (labelled("a", "a|b", "b", "a"), "line 3.*multi-label"),
        (labelled("a", "b", "a b", "a"), "line 4.*multi-label"),
        ('{"image": "001.png", "label": [1, 2]}', "line 1.*multi-label"),
        ("image,cat,dog\n001.png,0,1\n002.png,1,1\n", "may hold tags"),
        (labelled(1, 70000, 0, 1), "line 3.*65,535"),
        (labelled(1, -1, 1, 1), "line 3.*may be a class"),
        (labelled(1, 2, "about 2", 3), "line 4.*among integer"),
        (labelled("cat", "Cat", "a", "a"), "line 3.*letter case"),
        (labelled("cat", "#N/A", "a", "a"), "line 3.*spreadsheet"),
        (labelled("cat", "lion, sea", "a", "a"), "line 3: has 3 cells"),
        (labelled("cat", '"lion', "a", "a"), "line 3.*quotation"),
        (ROWS + "001.png,dog\n", "line 5.*line 1 gives it"),
        ("image,label\n,cat\n" + ROWS, "line 2: names no image"),
        ("id,label\n1,cat\n2,dog\n", 'line 2: no file for "1"'),
        ("image,colour,shape\n001.png,red,box\n", "--label-column"),
        ("image,label,split\n001.png,a,train\n002.png,a,tset\n", "line 3.*tset"),
        ('{"image": "001.png", "label": "a"}\n{"image": ', "line 2.*JSON"),
        (ROWS.encode() + "x.png,thé\n".encode("latin-1"), "line 5.*UTF-8"),
        ("001.png cat train\n002.png sea lion val\n003.png cat val\n", "line 2.*spaces"),
        ("image,label\n", "no rows"),
        ("", "no rows"),
    ],
)
def test_what_cannot_be_read_rightly_is_refused(read, table, message):
    with pytest.raises(SourceError, match=rf"t\.csv.*{message}"):
        read(table)


def test_rows_and_files_that_do_not_pair_up(read):
    found = read("id,label\n002,dog\n009,eel\n001,cat\n001,cat\n009,eel\n", classes=("dog", "eel"))
    assert found.labels == {"002.png": "dog"}
    assert (list(found.findings.missing), list(found.findings.missing_ranks)) == (["009"], [1])
    assert found.findings.ignored == {"with no row in the table": 2, "outside --classes": 1}
    for words in ('no file: line 3 "009"', 'outside --classes: line 4 "cat"', "t.csv line 5", '"my 4.jpg"'):
        assert words in found.said


def test_flags_choose_columns(read):
    rows = "001.png~x~p1~VAL~a\n002.png~y~p1~train~b\nmy 4.jpg~y~p2~~a\n"
    found = read(
        "f~label~who~part~kind\n" + rows, delimiter="~", label_column="Kind", group_column="3", split_column="part"
    )
    assert found.labels == {"001.png": "a", "002.png": "b", "my 4.jpg": "a"}
    assert found.splits == {"001.png": "val", "002.png": "train", "my 4.jpg": None}
    groups = dict(zip(found.listing.keys, found.listing.groups, strict=True))
    assert groups["001.png"] == groups["002.png"] != groups["my 4.jpg"]


def test_an_id_with_two_matches(tmp_path):
    root = write_files(tmp_path / "x", own_names("train/1.png", "train/2.png", "test/images/1.png"))
    with pytest.raises(SourceError, match=r'line 1: "1" matches both'):
        Scanned(root, labels=[saved(tmp_path / "labels.csv", "1,a\n2,b\n")])
    found = Scanned(root, labels=[saved(tmp_path / "trainLabels.csv", "1,a\n2,b\n")])
    assert found.labels == {"train/1.png": "a", "train/2.png": "b", "test/images/1.png": None}


def test_a_row_never_takes_its_namesake_from_another_folder(tmp_path):
    root = write_files(tmp_path / "train", own_names("1.png", "2.png"))
    with pytest.raises(SourceError, match="no file for"):
        Scanned(root, labels=[saved(tmp_path / "t.csv", "test/1.png,a\ntest/2.png,b\n")])


@pytest.mark.parametrize("is_absolute", [False, True])
def test_paths_stay_inside_the_source(tmp_path, is_absolute):
    write_files(tmp_path, own_names("in/1.png", "out/1.png"))
    table = saved(tmp_path / "in/t.csv", f"1.png,a\n{tmp_path if is_absolute else '..'}/out/1.png,b\n")
    with pytest.raises(SourceError, match=r"line 2.*--allow-outside"):
        Scanned(table)
    found = Scanned(table, allow_outside=True)
    assert {found.labels[key]: content for key, content in found.contents.items()} == {
        "a": b"in/1.png",
        "b": b"out/1.png",
    }


def test_lists_as_sources_give_splits_and_keep_folder_classes(tmp_path):
    write_files(tmp_path, own_names("images/pie/1.jpg", "images/soup/1.jpg", "images/soup/2.jpg"))
    found = Scanned(saved(tmp_path / "train.txt", "pie/1\nsoup/2\n"), saved(tmp_path / "test.txt", "soup/1\n"))
    assert found.splits == {"pie/1.jpg": "train", "soup/2.jpg": "train", "soup/1.jpg": "test"}
    assert found.labels == {"pie/1.jpg": "pie", "soup/2.jpg": "soup", "soup/1.jpg": "soup"}


def test_a_table_inside_the_archive(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = saved(tmp_path / "x.zip", zip_bytes({"t.csv": ROWS, "images.zip": zip_bytes(own_names(*CLEAN))}))
    assert "--labels" in Scanned(saved(tmp_path / "y.zip", zip_bytes({"t.csv": ROWS, "1.png": b""}))).said
    assert Scanned(path, labels=[type(path)("t.csv")]).labels == CLEAN


@pytest.mark.parametrize(
    ("table", "needs_map"),
    [
        ("ImageId,PredictionString\nval_2,n01 \nval_1,n02\nval_3,n02\n".replace("n0", "n0000000"), False),
        ("val_1,n00000002 1 2 3 4 n00000002 5 6 7 8\nval_2,n00000001 1 2 3 4\nval_3,n00000002 1 1 9 9\n", False),
        ("val_1.JPEG 1\nval_2.JPEG 2\nval_3.JPEG 1\n", True),
        ("1\n2\n1\n", True),
    ],
)
def test_imagenet_as_it_ships(tmp_path, table, needs_map):
    classes = {f"n0000000{n}.tar": tar_bytes(own_names(f"{n}_1.JPEG", f"{n}_2.JPEG")) for n in (1, 2)}
    train = saved(tmp_path / "ILSVRC_img_train.tar", tar_bytes(classes))
    val = saved(tmp_path / "ILSVRC_img_val.tar", tar_bytes(own_names("val_3.JPEG", "val_1.JPEG", "val_2.JPEG")))
    options = {"labels": [saved(tmp_path / "truth.txt", table)]}
    if needs_map:
        with pytest.raises(SourceError, match="--label-map"):
            Scanned(train, val, **options)
        options["label_map"] = saved(tmp_path / "map.txt", "n00000002 1 kit_fox\nn00000001 2 tench\n")
    found = Scanned(train, val, **options)
    assert found.classes == ("n00000001", "n00000002")
    assert [found.ids[key] for key in ("val_1.JPEG", "val_2.JPEG", "val_3.JPEG", "n00000002/2_1.JPEG")] == [1, 0, 1, 1]
    assert (found.splits["val_1.JPEG"], found.splits["n00000001/1_1.JPEG"]) == ("val", "train")
    assert Scanned(train, val, source_splits=("auto", "test"), **options).splits["val_1.JPEG"] == "test"


@pytest.mark.parametrize(
    "text",
    [
        "0 sea lion\n1 cat\n",
        "sea lion 0\ncat 1\n",
        "id,name\n0,sea lion\n1,cat\n",
        "name;id\nsea lion;0\ncat;1\n",
        "0: sea lion\n1: cat\n",
        '["sea lion", "cat"]',
        '{"cat": 1, "sea lion": 0}',
        '{"0": ["sea lion", "x"], "1": ["cat", "y"]}',
    ],
)
def test_label_maps(read, tmp_path, text):
    path = saved(tmp_path / "map", text)
    assert read_label_map(path) == {0: "sea lion", 1: "cat"}
    assert read(labelled(1, 0, 1, 1), label_map=path).classes == ("sea lion", "cat")
    with pytest.raises(SourceError, match=r"line 3.*not in --label-map"):
        read(labelled(1, 2, 1, 1), label_map=path)


def test_names_alone_are_no_map(read, tmp_path):
    with pytest.raises(SourceError, match="0 or 1"):
        read_label_map(saved(tmp_path / "map", "cat\ndog\n"))
    with pytest.raises(SourceError, match="--label-map"):
        read(labelled(1, 0, 1, 1), classes=("cat", "dog"))


def test_a_contests_rows_keep_the_tables_order(tmp_path):
    write_files(tmp_path / "test", [f"{n}.png" for n in (1, 2, 10)])
    table = saved(tmp_path / "sample_submission.csv", "id,label\n10,0.5\n1,0.5\n2,0.5\n")
    pixmill.convert(tmp_path / "test", tmp_path / "out", labels=table, shuffle=False, source_splits="test", workers=1)
    ds = pixmill.open(tmp_path / "out", "test")
    assert (list(ds.keys), list(ds.labels)) == (["10.png", "1.png", "2.png"], [-1] * 3)


def test_a_submission_beside_labels_is_the_test_split(tmp_path):
    root = write_files(tmp_path / "images", [f"{n}.png" for n in (1, 2, 3)])
    tables = {"labels.csv": "id,label\n1,cat\n2,dog\n", "sample_submission.csv": "id,label\n3,cat\n"}
    found = Scanned(root, labels=[saved(tmp_path / name, text) for name, text in tables.items()])
    assert (found.splits, found.labels["3.png"]) == ({"1.png": "train", "2.png": "train", "3.png": "test"}, None)


def test_a_header_that_is_also_a_files_name(tmp_path):
    root = write_files(tmp_path / "x", own_names("image.jpg", "other.jpg"))
    table = saved(tmp_path / "t.csv", "image,label\nimage,a\nother,b\n")
    assert Scanned(root, labels=[table]).labels == {"image.jpg": "a", "other.jpg": "b"}


def test_ids_that_match_nothing_are_not_taken_for_labels(read):
    with pytest.raises(SourceError, match="no file for"):
        read("1\n2\n3\n4\n")


def test_decimal_commas(read):
    assert read(labelled("1.0", "0.0", "2.0", "1.0").replace(",", ";").replace(".0", ",0")).classes == ("0", "1", "2")
