"""Where a format's files and its own tools disagree, or the tools among themselves."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import pixmill
from making import encoded, photo
from pixmill import SourceError
from pixmill.settings.recipe import Recipe
from pixmill.sources.detection import labelme_file, tool_files
from pixmill.sources.scan import scan
from scenes import coco_json, scanned, voc_text
from sources.detection.miniatures import PICTURES, coco, each, lines, pictures, write, yolo

PICTURE = encoded(photo(0, (100, 50)))
XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'


def corners(root, **settings):
    return [box[1:] for _, (_, boxes) in sorted(scanned(root, **settings)[0].items()) for box in boxes]


def yolo_set(root, rows):
    files = {f"labels/{number}.txt": f"0 {row}\n" for number, row in enumerate(rows)}
    return write(root, files | {f"images/{number}.png": PICTURE for number in range(len(rows))})


def voc_file(*boxes):
    return voc_text([(0, left - 1, top - 1, right, bottom) for left, top, right, bottom in boxes], (100, 50))


def test_voc_counts_from_one_with_both_ends_included(tmp_path):
    write(tmp_path, {"a.png": PICTURE, "a.xml": voc_file((1, 1, 100, 50), (11, 11, 14, 14), (50, 11, 50, 20))})
    assert corners(tmp_path) == [(0, 0, 1, 1), (0.1, 0.2, 0.14, 0.28), (0.49, 0.2, 0.5, 0.4)]


def test_a_voc_set_whose_boxes_begin_at_zero_gives_edges(tmp_path):
    files = {"a.xml": voc_file((0, 0, 10, 10)), "b.xml": voc_file((10, 10, 20, 20))}
    assert corners(write(tmp_path, files | {"a.png": PICTURE, "b.png": PICTURE})) == [
        (0, 0, 0.1, 0.2),
        (0.1, 0.2, 0.2, 0.4),
    ]


def test_yolo_rows_with_a_score_an_overshoot_and_keypoints_keep_their_boxes(tmp_path):
    yolo_set(tmp_path, [".5 .5 .2 .2 .87", ".95 .5 .14 .2", ".7 .7 .2 .2" + " .7 .7" * 12])
    assert corners(tmp_path) == [(0.4, 0.4, 0.6, 0.6), (0.88, 0.4, 1, 0.6), (0.6, 0.6, 0.8, 0.8)]
    assert "labels/1.txt line 1 reaches 2.0% outside" in scanned(tmp_path)[1].warnings[0]


@pytest.mark.parametrize(
    ("row", "box"),
    [
        (".5 .5 .4 .4" + " .5 .6 2 0 0 0 .4 .4 1", (0.3, 0.3, 0.7, 0.7)),
        (".8 .8 .2 .2" + " .8 .75 .93 .85 .8 .21 .8 .8 .5", (0.7, 0.7, 0.9, 0.9)),
        (".6 .6 .7 .6 .7 .7 .6 .7", (0.6, 0.6, 0.7, 0.7)),
        (".6 .6 .7 .6 .7 .7 .6 .7 .93", (0.6, 0.6, 0.7, 0.7)),
        ("0 0 1 0 1 1 .5 1 0 1", (0, 0, 1, 1)),
    ],
    ids=["flagged keypoints", "scored keypoints", "oriented box", "scored polygon", "polygon on the border"],
)
def test_long_yolo_rows_are_told_apart(tmp_path, row, box):
    assert corners(yolo_set(tmp_path, [row, row])) == [box, box]


@pytest.mark.parametrize("decoder", ["auto", "pillow"])
@pytest.mark.parametrize("kind", ["yolo", "coco as shown", "coco turned"])
def test_an_orientation_that_only_xmp_states_leaves_boxes_on_their_objects(tmp_path, kind, decoder):
    pixels = np.zeros((60, 100, 3), np.uint8)
    pixels[6:18, 10:30] = 255
    labels = {
        "yolo": {"1.txt": "0 .2 .2 .2 .2"},
        "coco as shown": {"all.json": coco_json({"1.jpg": ([(0, 10, 6, 30, 18)], (100, 60))})},
        "coco turned": {"all.json": coco_json({"1.jpg": ([(0, 42, 10, 54, 30)], (60, 100))})},
    }
    source = write(tmp_path / "set", {"1.jpg": encoded(Image.fromarray(pixels), "JPEG", xmp=XMP), **labels[kind]})
    pixmill.convert(source, tmp_path / "out", size=(100, 60), split="train", decoder=decoder, workers=1)
    ds = pixmill.open(tmp_path / "out", "train")
    assert ds.boxes(0)[0, 1:] == pytest.approx([0.2] * 4) and ds[0][0][:, 8:16, 12:28].min() > 200


def test_a_size_that_is_stated_crosswise_for_no_reason_is_told(tmp_path):
    source = write(tmp_path / "set", {"a.png": PICTURE, "a.xml": voc_text([(0, 5, 5, 20, 20)], (50, 100))})
    summary = pixmill.convert(source, tmp_path / "out", size=32, split="train", workers=1)
    assert any("another size than the label file states" in told for told in summary.warnings)


def test_shares_in_a_format_of_pixels_stop_the_run(tmp_path):
    write(tmp_path, {"a.png": PICTURE, "a.json": coco_json({"a.png": ([(0, 0.1, 0.1, 0.5, 0.5)], (100, 50))})})
    with pytest.raises(SourceError, match="lies in the first pixel"):
        scanned(tmp_path)


def test_the_category_that_heads_roboflows_others_is_no_class(tmp_path):
    document = coco_json({"a.png": ([(0, 1, 1, 9, 9)], (100, 50))})
    document["categories"] = [
        {"id": 0, "name": "red", "supercategory": "none"},
        {"id": 5, "name": "red", "supercategory": "red"},
    ]
    write(tmp_path, {"a.png": PICTURE, "_annotations.coco.json": document})
    assert scan([tmp_path], Recipe(task="detect"))[0].classes == ("red",)


@pytest.fixture
def versions(tmp_path):
    for root, seeds in ("v1", [1]), ("v2", [2]):
        write(tmp_path / root, pictures("images/train/{}.png", seeds) | each("labels/train/{}.txt", yolo, seeds))
    return write(tmp_path, {"v1/data.yaml": "path: v2\ntrain: images/train\nnc: 3\n"})


@pytest.mark.parametrize("working", ["", "v2/labels"])
def test_a_relative_path_in_a_config_leads_from_the_working_folder_or_one_above(versions, monkeypatch, working):
    monkeypatch.chdir(versions / working)
    assert list(scanned(versions / "v1/data.yaml")[0]) == ["v2/images/train/2.png"]


def test_a_path_that_may_mean_other_images_is_never_passed_over(versions, monkeypatch):
    monkeypatch.chdir(versions)
    assert "pass this file as SRC" in scanned(versions / "v1")[1].warnings[0]
    monkeypatch.chdir(versions / "v2")
    with pytest.raises(SourceError, match=r"may mean .*v2, from the working folder, or .*v1"):
        scanned(write(versions, {"v1/data.yaml": "path: .\ntrain: images/train\nnc: 3\n"}) / "v1/data.yaml")


def test_a_held_out_split_whose_images_are_absent_is_left_out_aloud(tmp_path):
    files = {"train.txt": lines("./images/{}.png", [1, 2]), "dev.txt": "./images/test/9.png"}
    files["data.yaml"] = "train: train.txt\ntest: dev.txt\nnc: 3"
    write(tmp_path / "y", files | pictures("images/{}.png", [1, 2]) | each("labels/{}.txt", yolo, [1, 2]))
    found, report = scanned(tmp_path / "y/data.yaml")
    assert len(found) == 2 and "so test is left out" in report.warnings[0]
    write(
        tmp_path / "c",
        pictures("train/{}.png", [1]) | {"train.json": coco("{}.png", [1]), "val.json": coco("{}.png", [2])},
    )
    found, report = scanned(tmp_path / "c")
    assert len(found) == 1 and "val.json lists 1 image that cannot be found" in report.warnings[0]


def test_lists_tell_apart_images_of_one_name(tmp_path):
    files = {f"{folder}/1.{end}": data for folder in "abc" for end, data in (("png", PICTURES[1]), ("txt", yolo(1)))}
    write(tmp_path, files | {"train.txt": "/home/me/set/a/1.png", "val.txt": "/home/me/set/b/1.png"})
    found, report = scanned(tmp_path)
    assert {key: split for key, (split, _) in found.items()} == {"a/1.png": 0, "b/1.png": 1}
    assert '"c/1.png"' in report.warnings[0]


def test_a_table_with_one_box_an_image_leaves_a_classification_set_one(tmp_path):
    table = "filename,xmin,ymin,xmax,ymax,class\ncat/1.png,1,1,9,9,cat\ndog/2.png,1,1,9,9,dog\n"
    write(tmp_path, {"cat/1.png": PICTURE, "dog/2.png": PICTURE, "boxes.csv": table})
    for labels in [], [tmp_path / "boxes.csv"]:
        listing, _ = scan([tmp_path], Recipe(task="detect"), labels=labels)
        assert listing.targets.kind.is_the_label and listing.classes == ("cat", "dog")
    assert "#" in scan([tmp_path], Recipe(task="crops"), labels=[tmp_path / "boxes.csv"])[0].keys[0]


KEYS = "shapes label points labels bounding_box data image annotations result value rectanglelabels coordinates x y"
ANY_JSON = st.recursive(
    st.none() | st.floats() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4),
    max_leaves=12,
)


@given(ANY_JSON)
def test_json_of_any_form_is_read_or_refused_by_name(document):
    for parse in (
        tool_files.create_ml,
        tool_files.fiftyone,
        tool_files.label_studio,
        lambda t, _, s: labelme_file.boxes(t, s),
    ):
        try:
            parse(json.dumps(document), "a.json", "a.json")
        except SourceError as error:
            assert str(error).startswith("a.json: is not as")
