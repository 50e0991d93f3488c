import io
import json
import tarfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

import pixmill
from making import encoded, photo
from pixmill.base.numbers import read_numbers
from pixmill.sources.targets.captions import split_captions
from pixmill.sources.targets.tags import split_tags
from systems import words_of
from tagging import NAMES, scanned, source_of, stated, table

TAGS = [["sea", "sky"], ["sea"], [], ["sky", "sun"]]
CAPTIONS = [["A cat, asleep.", 'It says "no"'], ["Ein Hund läuft"], [], ["[sic] two eels"]]


def lines(field, values):
    return "".join(json.dumps({"file_name": n, field: v}) + "\n" for n, v in zip(NAMES, values, strict=True))


def coco(annotations, **more):
    images = [{"id": n, "file_name": name, "width": 12, "height": 10} for n, name in enumerate(NAMES)]
    return json.dumps({"images": images, "annotations": [{"id": n, **a} for n, a in enumerate(annotations)], **more})


def categories(**fields):
    pairs = [(image, ("sea", "sky", "sun").index(tag)) for image, tags in enumerate(TAGS) for tag in tags * 2]
    names = [{"id": n + 5, "name": name} for n, name in enumerate(("sea", "sky", "sun"))]
    return coco([{"image_id": image, "category_id": tag + 5, **fields} for image, tag in pairs], categories=names)


@pytest.mark.parametrize(
    ("files", "task"),
    [
        ({"t.csv": table("file,sea,sky,sun", "1,1,0", "1,0,0", "0,0,0", "0,1,1")}, None),
        ({"t.csv": table("file,sea,sky,sun", "1,1,-1", "1,-1,-1", "-1,-1,-1", "-1,1,1")}, None),
        ({"t.csv": table("file;sea;sky;sun", "x;X;", "x;;", ";;", ";x;x", delimiter=";")}, "multilabel"),
        (
            {"t.csv": table("file,sea,sky,sun", "True,1.00E+00,no", "yes,0.0,no", "False,0,no", "False,1,yes")},
            "multilabel",
        ),
        ({"t.txt": "4\nsea sky sun\na.png  1  1 -1\nb.png  1 -1 -1\nc.png -1 -1 -1\nd.png -1  1  1\n"}, None),
        ({"t.csv": table("image,labels", "sea|sky", "sea", "", "sun | sky|")}, None),
        ({"t.csv": table("image,tags", "sea sky", "sea", "", "sky sun")}, None),
        ({"t.csv": table("image,labels", "sea sky", "sea", "NA", "sky sun")}, "multilabel"),
        ({"t.csv": table("image,labels", '"sea, sky"', "sea", "", '"sky,sun"')}, "multilabel"),
        ({"t.csv": table("image,labels", "\"['sea', 'sky']\"", "['sea']", "[]", "['sky' 'sun']")}, None),
        ({"t.csv": "image,label\na.png,sea\nd.png,sun\nb.png,sea\na.png,sky\nc.png,\nd.png,sky\n"}, "multilabel"),
        (
            {"t.csv": "image,LabelName,Confidence\na,sea,1\na,sky,1\na,sun,0\nb,sea,1\nc,sea,0\nd,sky,1\nd,sun,1"},
            "multilabel",
        ),
        ({"metadata.jsonl": lines("labels", TAGS)}, None),
        ({"annotations.json": categories()}, None),
        ({"annotations.json": categories(bbox=[1, 1, 5, 5])}, "multilabel"),
        ({"a.txt": "sea, sky\n", "b.txt": "sea", "c.txt": "", "d.txt": "sky\r\nsun\r\n"}, "multilabel"),
    ],
)
def test_tags_are_the_same_however_they_are_written(tmp_path, files, task):
    assert stated(source_of(tmp_path, files), "tags", task=task) == TAGS
    assert stated(tmp_path, "tags", task="multilabel") == TAGS


def test_numbered_tags_keep_their_ids_and_vectors_are_marks(tmp_path):
    source_of(tmp_path, {"t.csv": table("image,attribute_ids", "3 1", "1", "0 3", "3")})
    assert scanned(tmp_path, task="multilabel")[1].classes == ("0", "1", "2", "3")
    source_of(tmp_path, {"t.csv": table("image,labels", "0 1 1", "1 0 0", "0 0 0", "0 0 1")})
    assert stated(tmp_path, "tags", task="multilabel") == [["1", "2"], ["0"], [], ["2"]]


def test_classes_choose_and_order_the_tags_and_keep_names_whole(tmp_path):
    source_of(tmp_path, {"t.csv": table("image,labels", "red fox", "sea", "sky", "sea")})
    found, listing, report = scanned(tmp_path, task="multilabel", classes=["sea", "red fox"])
    assert (listing.classes, found["a.png"], found["c.png"]) == (
        ("sea", "red fox"),
        {"tags": ["red fox"]},
        {"tags": []},
    )
    assert any("1 tag whose class is not in --classes" in warning for warning in report.warnings)


@pytest.mark.parametrize(
    ("text", "keywords"),
    [
        (table("file,x,y", "1.5,-2", ",1e3", "NaN,0", "1234.25,.5"), {"task": "values"}),
        (table("file;x;y", "1,5;−2", ";1 000", "#N/A;0", "1.234,25;0,5", delimiter=";"), {"task": "values"}),
        (table("file,y,id,x", "-2,7,1.5", '1000,8,""', "0,9,NA", '0.5,6,"1,234.25"'), {"label_column": ["x", "y"]}),
    ],
)
def test_values_are_the_same_however_they_are_written(tmp_path, text, keywords):
    found = stated(source_of(tmp_path, {"t.csv": text}), "values", **keywords)
    assert [[*own.items()] for own in found] == [
        [("x", x), ("y", y)] for x, y in ((1.5, -2), (None, 1000), (None, 0), (1234.25, 0.5))
    ]


def test_a_list_of_numbers_gives_a_value_for_each_and_whole_numbers_stay_classes(tmp_path):
    source_of(tmp_path, {"t.jsonl": lines("point", [[1, 2.5], [3, 4], None, [5, 6]])})
    assert stated(tmp_path, "values", task="values")[0] == {"point_0": 1, "point_1": 2.5}
    source_of(tmp_path, {"t.jsonl": lines("age", [3, 4, 3, 1])})
    assert scanned(tmp_path, label_column="age")[1].classes == ("0", "1", "2", "3", "4")


@pytest.mark.parametrize(
    ("files", "task"),
    [
        ({"metadata.jsonl": lines("text", CAPTIONS)}, None),
        (
            {"t.csv": 'image,caption\na,"A cat, asleep."\nb,Ein Hund läuft\nc,\nd,[sic] two eels\na,"It says ""no"""'},
            None,
        ),
        (
            {"c.json": coco([{"image_id": n, "caption": f"{c} \n"} for n, own in enumerate(CAPTIONS) for c in own])},
            None,
        ),
        (
            {f"{name[0]}.txt": "\r\n\r\n".join(own) for name, own in zip(NAMES, CAPTIONS, strict=True) if own},
            "captions",
        ),
        ({f"{n}.caption": "\n".join(own).encode("utf-16") for n, own in zip(NAMES, CAPTIONS, strict=True)}, "captions"),
    ],
)
def test_captions_are_the_same_however_they_are_written(tmp_path, files, task):
    found, _, report = scanned(source_of(tmp_path, files), task=task)
    assert [found[name]["captions"] for name in NAMES] == CAPTIONS
    assert report.warnings == ['kept 1 image with no caption: "c.png"']


def test_flickr_numbers_its_captions_and_lists_its_splits(tmp_path):
    tokens = "".join(f"{name}#{number}\tA dog , number {number} .\n" for name in NAMES for number in range(2))
    lists = {"Flickr.trainImages.txt": "a.png\nb.png\nc.png\n", "Flickr.testImages.txt": "d.png\n"}
    found, listing, _ = scanned(source_of(tmp_path, {"Flickr.token.txt": tokens, **lists}), task="captions")
    assert found["d.png"] == {"captions": ["A dog , number 0 .", "A dog , number 1 ."]}
    assert dict(zip(listing.keys, listing.splits, strict=True)) == {"a.png": 0, "b.png": 0, "c.png": 0, "d.png": 2}


@pytest.mark.parametrize(
    ("text", "keywords", "message"),
    [
        (table("file,a,b", "1,0", "-1,1", "0,0", "1,1"), {}, "line 3.*not sure.*--task values"),
        (table("file,a,b", "1,0", "1,1", "0,2", "1,1"), {"task": "multilabel"}, 'line 4: "2" in "b" says neither'),
        (table("file,labels", "red fox", "sea", "sky", "sea"), {"task": "multilabel"}, "line 2.*one tag or several"),
        (table("file,labels", "a|b", '"a,b"', "a", "b"), {"task": "multilabel"}, "line 3.*one separator"),
        (table("file;x", "1,234", "2,345", "7", "", delimiter=";"), {"task": "values"}, "line 2.*between thousands"),
        (table("file;x", "1,25", "2.5", "7", "", delimiter=";"), {"task": "values"}, "line 3.*another decimal mark"),
        (table("file;x;y", "1.500;2,5", "7;3", "8;4", ";", delimiter=";"), {"task": "values"}, "line 2.*thousands"),
        (table("file,x", 1.5, "12 kg", 2, 3), {"task": "values"}, 'line 3: "12 kg" in "x" is not a number'),
        (table("file,x", 1.5, "1e39", 2, 3), {"task": "values"}, "line 3.*too large"),
        (table("file,x", 1, 2, 3, 4) + "a.png,5", {"task": "values"}, "line 2.*line 6.*one image"),
        (table("file,x", 1, 2, 3, 4), {"task": "values", "classes": ["y"]}, "leave out --classes"),
        (table("file,x,y", *["1,2"] * 4), {"task": "class", "label_column": ["x", "y"]}, "--label-column once"),
        (table("file,x", 1, 2, 3, 4), {"task": "values", "keep_column": "z"}, 'no column named "z"'),
    ],
)
def test_what_is_in_doubt_is_named(tmp_path, text, keywords, message):
    source_of(tmp_path, {"t.csv": text})
    for labels in ([], [tmp_path / "t.csv"]):
        with pytest.raises(pixmill.PixmillError, match=message):
            scanned(tmp_path, labels, **keywords)


@pytest.mark.parametrize(
    ("text", "task"),
    [
        (table("file,age", 3, 4, 3, 4), "values"),
        (table("file,label", 1, 0.5, 0, 1), "values"),
        (table("file,label", "a", "a|b", "b", "a"), "multilabel"),
        (table("file,label", "a", "a", "b", "a") + "a.png,b\n", "multilabel"),
        (table("file,kind,caption", *["cat,a fine cat", "dog,a fine dog"] * 2), "captions"),
    ],
)
def test_a_stop_prints_a_command_that_works(tmp_path, text, task):
    labels = [source_of(tmp_path, {"t.csv": text}) / "t.csv"]
    with pytest.raises(pixmill.SourceError) as stop:
        scanned(tmp_path, labels)
    words = next(words_of(line) for line in str(stop.value).splitlines()[1:] if f"--task {task}" in line)
    columns = [words[place + 1] for place, word in enumerate(words) if word == "--label-column"]
    assert scanned(tmp_path, labels, task=task, label_column=columns)[1].targets.kind.task == task


def test_the_task_that_was_detected_chooses_the_same_column(tmp_path):
    source_of(tmp_path, {"t.csv": table("file,label,width", "0.5,7", "1.5,8", "2.5,9", "3,7")})
    assert stated(tmp_path, "values")[0] == stated(tmp_path, "values", task="values")[0] == {"label": 0.5}


def test_text_files_and_class_folders_keep_their_reading_unless_asked(tmp_path):
    names = ["cat/a.png", "cat/b.png", "dog/c.png", "dog/d.png"]
    source_of(tmp_path, {name[:-3] + "txt": "a fine beast" for name in names}, names)
    _, listing, report = scanned(tmp_path)
    assert listing.classes == ("cat", "dog")
    assert "--task captions" in report.warnings[0]
    assert stated(tmp_path, "captions", task="captions") == [["a fine beast"]] * 4


def test_kept_columns_get_the_type_that_loses_nothing(tmp_path):
    rows = "cat,3,007,0.5,x", "dog,4,012,,ü", "cat,5,100,2,", "dog,-6,3,1e3,1"
    source_of(tmp_path, {"t.csv": table("file,label,age,zip,score,note", *rows)})
    kept = ["age", "zip", "score", "note", "label"]
    for labels in ([], [tmp_path / "t.csv"]):
        found, listing, _ = scanned(tmp_path, labels, keep_column=kept)
        assert listing.classes == ("cat", "dog")
        assert [column.type for column in listing.targets.columns.values()] == [
            "int64",
            "text",
            "float64",
            "text",
            "text",
        ]
        assert found["b.png"]["columns"] == {"age": 4, "zip": "012", "score": None, "note": "ü", "label": "dog"}


def test_columns_are_kept_beside_boxes(tmp_path):
    files = {"annotations.json": categories(bbox=[1, 1, 5, 5]), "meta.csv": table("file,site", 1, 2, 3, 4)}
    pixmill.convert(source_of(tmp_path / "in", files), tmp_path / "out", size=16, split="train", keep_column="site")
    ds = pixmill.open(tmp_path / "out")
    found = {key: (ds.columns["site"][row], len(ds.boxes(row))) for row, key in enumerate(ds.keys)}
    assert found["c.png"] == (3, 0)
    assert found["b.png"][0] == 2
    assert found["b.png"][1]


def test_parquet_has_each_kind(tmp_path):
    import pyarrow as pa
    import pyarrow.parquet as pq

    images = [{"bytes": encoded(photo(n)), "path": name} for n, name in enumerate(NAMES)]
    columns = {"image": images, "labels": [[0, 1], [0], [], [1, 2]], "caption": CAPTIONS, "zip": ["1", "2", "3", "4"]}
    names = {"labels": {"_type": "Sequence", "feature": {"_type": "ClassLabel", "names": ["sea", "sky", "sun"]}}}
    metadata = {"huggingface": json.dumps({"info": {"features": names}})}
    whole = pa.table({**columns, "score": [1.0, None, 3.0, 4.0]}).replace_schema_metadata(metadata)
    pq.write_table(whole, path := tmp_path / "data.parquet")
    assert stated(path, "tags", task="multilabel") == TAGS
    assert stated(path, "captions", task="captions") == CAPTIONS
    assert stated(path, "values", task="values", label_column="score")[:2] == [{"score": 1}, {"score": None}]
    assert (
        repr(stated(path, "columns", task="captions", keep_column=["zip", "score"])[0]) == "{'zip': '1', 'score': 1.0}"
    )


def test_shards_have_each_kind(tmp_path):
    with tarfile.open(path := tmp_path / "00000.tar", "w") as shard:
        for number, name in enumerate("abcd"):
            fields = json.dumps({"tags": TAGS[number], "score": number / 2, "url": f"u{number}"}).encode()
            for end, data in {"png": encoded(photo(number)), "txt": f"No. {name}\n".encode(), "json": fields}.items():
                member = tarfile.TarInfo(f"{name}.{end}")
                member.size = len(data)
                shard.addfile(member, io.BytesIO(data))
    with pytest.raises(pixmill.SourceError, match="--task captions"):
        scanned(path)
    assert scanned(path, task="captions", keep_column="url")[0]["b.png"] == {
        "captions": ["No. b"],
        "columns": {"url": "u1"},
    }
    assert stated(path, "tags", task="multilabel") == TAGS
    assert stated(path, "values", task="values", label_field="score")[3] == {"score": 1.5}


@given(
    st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=6),
    st.sampled_from([".", ".,", ",", ",.", ", ", ".'"]),
)
def test_numbers_come_back_in_any_locale(cents, marks):
    cells = [f"{each / 100:,.2f}".translate({ord("."): marks[0], ord(","): marks[1:]}) for each in cents]
    found = read_numbers([*cells, ""])
    assert found.values[:-1].tolist() == [each / 100 for each in cents]


@given(st.lists(st.text("0123456789.,-+e '−²n", max_size=9) | st.text(max_size=5), max_size=4))
def test_any_cells_are_numbers_or_have_a_fault(cells):
    found = read_numbers(cells)
    assert found.place < len(cells) if found.fault else len(found.values) == len(cells)


@given(
    st.lists(st.lists(st.sampled_from(["red fox", "sea", "été", "it's", "7up"]), unique=True), max_size=5),
    st.sampled_from(["|".join, "; ".join, ",".join, json.dumps, repr]),
)
def test_tags_come_back_from_any_list(rows, write):
    rows = [["red fox", "sea"], *rows]
    assert split_tags([*map(write, rows)]) == (rows, None)


@given(st.lists(st.text("[]{}'\",|; \\a1u", max_size=12) | st.text(max_size=6), max_size=4))
def test_any_cells_give_tags_or_a_doubt_and_captions(cells):
    tags, doubt = split_tags(cells)
    assert doubt[0] < len(cells) if doubt else len(tags) == len(cells) and all(map(all, tags))
    assert all(isinstance(text, str) for cell in cells for text in split_captions(cell))
