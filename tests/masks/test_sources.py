"""Finding masks and outlines."""

import base64
import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask as coco_masks

import pixmill
from making import encoded, photo, rejects_of, rows_by_key, write_files
from masking import SIZE, assert_masks, blocks, convert, png, write_pairs
from pixmill.imaging.masks.outlines import draw
from pixmill.store.manifest import Manifest

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation")
MASKS = [blocks(seed, range(3)) for seed in range(3)]
VOC_XML = "<annotation><object><name>a</name><bndbox>{}</bndbox></object></annotation>".format(
    "<xmin>2</xmin><ymin>2</ymin><xmax>9</xmax><ymax>9</ymax>"
)


def layout(root, image, *masks):
    for number, mask in enumerate(MASKS):
        others = {other.format(number): png(mask * 0 + 7) for other in masks[1:]}
        write_files(root, {image.format(number): encoded(photo(number)), masks[0].format(number): png(mask), **others})
    return root


def only_pictures(root, count):
    return write_files(root, [f"images/{number}.png" for number in range(count)])


@pytest.mark.parametrize(
    ("paths", "task"),
    [
        (("images/{}.jpg", "masks/{}.png"), None),
        (("set/train_images/{}.jpg", "set/train_masks/{}_mask.png"), None),
        (("JPEGImages/{}.jpg", "SegmentationClass/{}.png", "SegmentationObject/{}.png"), None),
        (("img_dir/val/{}.jpg", "ann_dir/val/{}.png"), "masks"),
        (("a/{}.png", "a/{}_mask.png"), "masks"),
        (("photos/{}.jpg", "gt/{}.jpg.png"), "masks"),
        (("train/{}.png", "trainannot/mask_{}.png"), "masks"),
    ],
)
def test_layouts(paths, task, tmp_path):
    assert_masks(convert(layout(tmp_path / "src", *paths), task=task)[0], MASKS)


@pytest.mark.parametrize("form", ["zip", "gztar"])
def test_archives_and_masks_outside_the_source(form, tmp_path):
    source = layout(tmp_path / "src", "p/{}.png", "q/{}.png")
    whole, masks = (shutil.make_archive(str(tmp_path / n), form, at) for n, at in (("a", source), ("b", source / "q")))
    assert_masks(convert(tmp_path / whole, tmp_path / "1", masks="q")[0], MASKS)
    assert_masks(convert(source / "p", tmp_path / "2", masks=masks)[0], MASKS)


def test_splits_with_the_same_names_keep_their_own_masks(tmp_path):
    for split, mask in (("train", MASKS[0]), ("val", MASKS[1])):
        write_files(
            tmp_path / "src", {f"{split}/images/1.png": encoded(photo(len(split))), f"{split}/masks/1.png": png(mask)}
        )
    convert(tmp_path / "src")
    for split, mask in (("train", MASKS[0]), ("val", MASKS[1])):
        np.testing.assert_array_equal(pixmill.open(tmp_path / "out", split).mask(0), mask)


def test_voc_gives_boxes_unless_masks_are_asked_for(tmp_path):
    source = layout(tmp_path / "src", "JPEGImages/{}.jpg", "SegmentationClass/{}.png")
    lists = {"Segmentation/train": b"0\n", "Segmentation/val": b"1\n", "Main/train": b"0\n1\n2\n"}
    write_files(source, {f"ImageSets/{name}.txt": text for name, text in lists.items()})
    write_files(source, {f"Annotations/{number}.xml": VOC_XML.encode() for number in range(3)})
    assert Manifest.read(pixmill.convert(source, tmp_path / "boxes", size=8, workers=1).out).box_counts
    assert_masks(convert(source, task="masks")[0], MASKS[:2])
    assert list(pixmill.open(tmp_path / "out", "val").keys) == ["JPEGImages/1.jpg"]


def test_a_table_gives_groups_and_kept_columns(tmp_path):
    source, table = yolo_source(tmp_path / "src", ["a", "b"], 1), tmp_path / "cases.csv"
    table.write_text("image,patient,age\n0.png,p,61\n1.png,p,62\n")
    with pytest.raises(pixmill.UsageError, match="--labels"):
        convert(source, task="masks", group_column="patient")
    found, classes, _ = convert(source, task="masks", labels=table, group_column="patient", keep_column="age")
    ds = pixmill.open(tmp_path / "out")
    assert (classes, found["0"].max(), len(set(ds.details["group"]))) == (["background", "a", "b"], 2, 1)
    assert dict(zip(ds.keys, ds.columns["age"], strict=True)) == {"images/0.png": 61, "images/1.png": 62}


def test_a_class_called_mask_stays_a_class(tmp_path):
    source = write_files(tmp_path / "src", ["mask/1.png", "bare/1.png"])
    pixmill.convert(source, tmp_path / "out", workers=1)
    assert {key: row[1] for key, row in rows_by_key(tmp_path / "out").items()} == {
        "mask/1.png": "mask",
        "bare/1.png": "bare",
    }


def test_each_faulty_mask_is_a_reject_with_its_reason(tmp_path):
    source = write_pairs(tmp_path / "src", [MASKS[0], MASKS[1][:30], png(MASKS[2])[:60], MASKS[2]])
    (source / "masks/3.png").rename(source / "masks/stray.png")
    found, _, told = convert(source, size=SIZE, keep_rejects=True)
    assert_masks(found, [MASKS[0], *np.full((3, 40, 48), 255)])
    assert [row["reason"] for row in rejects_of(tmp_path / "out")] == ["mask-shape", "bad-mask", "no-mask"]
    assert "48x30" in rejects_of(tmp_path / "out")[0]["detail"]
    assert "masks/stray.png" in told


def drawn(segmentation, size):
    return np.asarray(draw([["a", "coco", segmentation]], size, lambda _: 1, 0))


POINTS = st.lists(st.tuples(*[st.floats(-20, 70) | st.integers(0, 50)] * 2), min_size=3, max_size=9)


@given(st.lists(POINTS, min_size=1, max_size=3), st.integers(20, 60), st.integers(20, 60))
def test_coco_shapes_agree_with_pycocotools(polygons, width, height):
    flat = [np.ravel(points).tolist() for points in polygons]
    packed = coco_masks.merge(coco_masks.frPyObjects(flat, height, width))
    expected = coco_masks.decode(packed)
    edges = np.flatnonzero(np.diff(expected.T.ravel(), prepend=0, append=2))
    for form in (
        flat,
        {**packed, "counts": packed["counts"].decode()},
        {**packed, "counts": np.diff(edges, prepend=0).tolist()},
    ):
        np.testing.assert_array_equal(drawn(form, (width, height)), expected)


def square(left, top, right, bottom):
    return [left, top, right, top, right, bottom, left, bottom]


def test_coco_puts_small_shapes_on_top_and_ignores_bare_boxes(tmp_path):
    annotations = [
        {"image_id": 0, "category_id": 9, "segmentation": [square(10, 10, 14, 14)]},
        {"image_id": 0, "category_id": 5, "segmentation": {"size": [40, 48], "counts": [0, 800, 1120]}, "iscrowd": 1},
        {"image_id": 0, "category_id": 5, "segmentation": [], "bbox": [18, 0, 12, 5]},
        {"image_id": 2, "category_id": 5, "segmentation": [[1, 2, "x"]]},
    ]
    images = [{"id": number, "file_name": f"{number}.png", "width": 48, "height": 40} for number in range(3)]
    top = {"images": images, "annotations": annotations, "categories": [{"id": 5, "name": "a"}, {"id": 9, "name": "b"}]}
    source = write_files(only_pictures(tmp_path / "src", 3), {"annotations/all.json": json.dumps(top).encode()})
    expected = np.zeros((2, 40, 48), int)
    expected[0, :5, 18:30], expected[0, :, :20], expected[0, 10:14, 10:14] = 255, 1, 2
    found, classes, _ = convert(source, task="masks")
    assert_masks(found, expected)
    assert (classes, rejects_of(tmp_path / "out")[0]["reason"]) == (["background", "a", "b"], "bad-mask")
    found, classes, _ = convert(source / "images", tmp_path / "b", masks=source / "annotations/all.json", classes=["b"])
    assert_masks(found, np.where(expected == 255, 255, expected == 2))
    assert classes == ["background", "b"]


def yolo_source(root, names, label):
    row = f"{label} " + " ".join(map(str, square(0.25, 0.25, 0.5, 1)))
    config = f"train: images\nnames: {json.dumps(names)}\n"
    return write_files(only_pictures(root, 2), {"labels/0.txt": row.encode(), "data.yaml": config.encode()})


def test_yolo_polygons(tmp_path):
    source, expected = yolo_source(tmp_path / "src", ["a", "b"], 1), np.zeros((2, 40, 48), int)
    expected[0, 10:, 12:24] = 2
    found, classes, _ = convert(source / "data.yaml", tmp_path / "out", task="masks")
    assert_masks(found, expected)
    assert classes == ["background", "a", "b"]
    assert_masks(convert(source, tmp_path / "named", masks=source / "labels")[0], expected[:1])
    (source / "labels/0.txt").write_text("1 0.5 0.5 0.2 0.2")
    with pytest.raises(pixmill.SourceError, match="boxes and no outlines"):
        convert(source, tmp_path / "boxes", task="masks")


def test_yolo_ids_that_do_not_count_from_0_never_get_the_wrong_names(tmp_path):
    source = yolo_source(tmp_path / "src", ["person", *(f"n{number}" for number in range(1, 80))], 84)
    found, classes, told = convert(source, task="masks")
    assert classes[found["0"].max()] == "n73"
    assert "COCO's category ids" in told
    with pytest.raises(pixmill.SourceError, match="--label-map"):
        convert(yolo_source(tmp_path / "other", ["a", "b"], 2), tmp_path / "none", task="masks")


def test_labelme_draws_in_the_order_given(tmp_path):
    patch = base64.b64encode(png(np.eye(2, dtype=bool))).decode()
    shapes = [
        {"label": "b", "shape_type": "rectangle", "points": [[9, 9], [2, 2]]},
        {"label": "a", "points": [[0, 0], [5, 0], [5, 39], [0, 39]]},
        {"label": "__ignore__", "shape_type": "mask", "points": [[20, 30], [21, 31]], "mask": patch},
    ]
    files = {"images/0.json": json.dumps({"shapes": shapes}).encode(), "images/1.json": b"{"}
    expected = np.zeros((40, 48), int)
    expected[2:10, 2:10], expected[:, :6], expected[[30, 31], [20, 21]] = 2, 1, 255
    found, classes, _ = convert(write_files(only_pictures(tmp_path / "src", 3), files), task="masks")
    assert_masks(found, [expected])
    assert classes == ["background", "a", "b"]
    assert [row["reason"] for row in rejects_of(tmp_path / "out")] == ["bad-mask", "no-mask"]
