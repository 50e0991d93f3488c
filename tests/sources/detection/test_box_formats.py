import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from making import class_folders, encoded, photo, write_files
from pixmill import SourceError
from pixmill.settings.recipe import Recipe
from pixmill.sources.detection import coco_file, voc_file
from pixmill.sources.detection.yolo_rows import parse_row, words_of
from pixmill.sources.scan import scan
from scenes import CONFIG, NAMES, coco_json, scanned, scene, voc_text, write_set

SPLITS = {"train": [1, 2, 3], "val": [4, 5]}
PICTURE = encoded(photo(0, (100, 50)))
CLEAN = "0 0.5 0.5 0.2 0.4\n2 0.25 0.25 0.1 0.1\n"
BOXES = [("red", 0.4, 0.3, 0.6, 0.7), ("blue", 0.2, 0.2, 0.3, 0.3)]


def by_seed(found):
    return {int(key.rpartition("/")[2][:-4]): value for key, value in found.items()}


def truth(splits=SPLITS):
    def shares(image, boxes):
        return [(NAMES[c], *(round(e / s, 6) for e, s in zip(box, image.size * 2, strict=True))) for c, *box in boxes]

    return {seed: (split, shares(*scene(seed))) for split, seeds in enumerate(splits.values()) for seed in seeds}


def same(found, expected):
    def flat(images):
        return [part for _, (split, boxes) in sorted(images.items()) for box in boxes for part in (split, *box)]

    return found.keys() == expected.keys() and flat(found) == pytest.approx(flat(expected), abs=2e-6)


def one_image(root, label):
    return write_files(root, {"images/a.png": PICTURE, "labels/a.txt": label, "classes.txt": b"red\ngreen\nblue"})


@pytest.mark.parametrize("kind", ["yolo", "coco", "voc"])
@pytest.mark.parametrize("packing", [None, "zip", "gztar"])
def test_every_format_gives_the_same_boxes_and_keys_packed_or_not(tmp_path, kind, packing):
    folder = write_set(tmp_path / "outer" / "set", kind, SPLITS)
    found, findings = scanned(
        Path(shutil.make_archive(tmp_path / "set", packing, folder.parent)) if packing else folder
    )
    assert same(by_seed(found), truth())
    assert ("JPEGImages/1.png" if kind == "voc" else "images/train/1.png") in found
    assert not findings.warnings and not findings.ignored


def test_label_files_serve_as_sources(tmp_path):
    yolo, folder = write_set(tmp_path / "y", "yolo", SPLITS), write_set(tmp_path / "c", "coco", SPLITS)
    files = sorted(folder.glob("annotations/*"))
    assert scanned(yolo / "data.yaml")[0] == scanned(yolo)[0]
    assert scanned(*files)[0] == scanned(folder)[0] == scanned(folder, labels=files)[0]
    moved = (folder / "images").rename(tmp_path / "elsewhere")
    assert same(by_seed(scanned(moved, *files)[0]), truth())
    with pytest.raises(SourceError, match="none of its images is found"):
        scanned(files[0])


@pytest.mark.parametrize(
    "paths",
    [
        "train: ../images/train\nval: ../images/val",
        "path: /content/gone\ntrain: images/train\nval: [images/val]\ntest:",
        "train: C:\\Users\\me\\set\\images\\train\nvalid: .\\images\\val\\",
        "train: train.txt\nval: images/val\ndownload: !!python/object/apply:os.abort []",
    ],
)
def test_paths_as_configs_spell_them(tmp_path, paths):
    root = write_set(tmp_path / "set", "yolo", SPLITS)
    config = f"{paths}\nnc: 3\nnames:\n  1: green\n  0: red\n  2: blue\n"
    write_files(
        root,
        {
            "data.yaml": config.encode(),
            "train.txt": b"./images/train/1.png\r\n./images/train/2.png\r\n./images/train/3.png",
        },
    )
    assert same(by_seed(scanned(root)[0]), truth())
    assert same(by_seed(scanned(root / "data.yaml")[0]), truth())


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (CONFIG + b"nc: 4", "`nc` is 4"),
        (b"train: images/train\nnames: {0: a, 2: b}", "no gaps"),
        (b"train: nowhere\nnc: 3", "not there"),
        (b"train: images/train\nnames: [a\nnc: 3", r"line \d: is not valid YAML"),
        (b"train: images/train\nnames: " + b"[" * 5000, "nests deeper"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_config_is_refused_by_cause(tmp_path, config, message):
    with pytest.raises(SourceError, match=message):
        scanned(write_files(write_set(tmp_path, "yolo", SPLITS), {"data.yaml": config}))


@pytest.mark.parametrize(
    "label",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace(" ", "\t").encode(),
        CLEAN.replace("\n", "  \n\n").encode(),
        CLEAN.replace(" ", ",").encode(),
        CLEAN.replace(".", ",").encode(),
        (CLEAN + CLEAN.strip()).encode(),
        b"0.0 0.5 0.5 0.2 0.4\n2.000e+00 2.5e-01 .25 .1 .1",
        b"# mine\n0 0.4 0.3 0.6 0.35 0.5 0.7\n2 0.25 0.25 0.1 0.1\n",
    ],
)
def test_labels_as_people_save_them(tmp_path, label):
    found, findings = scanned(one_image(tmp_path, label))
    assert found == {"images/a.png": (-1, BOXES)} and not findings.warnings


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("3 .5 .5 .1 .1", "from 0 to 2"),
        ("0.5 .5 .5 .1 .1", "whole number"),
        ("0 .5 .5 .1", "4 values"),
        ("0 .5 .5 .1 .1 .9 .2 .3", "8 values"),
        ("0 nan .5 .1 .1", "not a number"),
        ("0 .5 .5 0 .1", "no area"),
        ("0 .5 .5 -.1 .1", "negative"),
        ("0 1.2 .5 .1 .1", "no area inside"),
        ("0 .5 .5 4 .1", "150.0% outside"),
    ],
)
def test_a_bad_row_goes_alone_with_its_line(tmp_path, row, cause):
    found, findings = scanned(one_image(tmp_path, f"{CLEAN}\n{row}\n1 .955 .5 .1 .2".encode()))
    assert found["images/a.png"][1] == [*BOXES, ("green", 0.905, 0.4, 1.0, 0.6)]
    *general, warning = findings.warnings
    assert ["class ids go up to 3" in told for told in general] == [True] * row.startswith("3")
    assert warning.startswith("labels/a.txt line 4: ") and cause in warning


def test_pixel_coordinates_throughout_stop_the_run(tmp_path):
    with pytest.raises(SourceError, match=r"no box could be read: labels/a.txt line 1.*unit"):
        scanned(one_image(tmp_path, b"0 50 25 20 10"))


def test_unpaired_files_are_counted_and_unreadable_ones_are_no_background(tmp_path):
    extra = {"images/b.png": PICTURE, "labels/c.txt": b"", "images/d.png": PICTURE, "labels/d.txt": bytes(64)}
    found, findings = scanned(write_files(one_image(tmp_path, CLEAN.encode()), extra))
    assert found == {"images/a.png": (-1, BOXES), "images/b.png": (-1, [])}
    assert findings.ignored["label files without an image"] == findings.ignored["with an unreadable label file"] == 1
    assert "1 image with no label file" in findings.warnings[0]


def test_captions_and_stray_labels_leave_a_dump_a_classification_set(tmp_path):
    root = class_folders(tmp_path, {"cat": 6, "dog": 6})
    for files in ({"cat/0.txt": CLEAN.encode()}, {f"dog/{n}.txt": b"a dog on 2 legs in a park" for n in range(6)}):
        listing, _ = scan([write_files(root, files)], Recipe(task="detect"))
        assert listing.targets.kind.is_the_label and listing.classes == ("cat", "dog")


def test_labels_beside_the_source_are_pointed_out(tmp_path):
    listing, findings = scan([write_set(tmp_path, "yolo", SPLITS) / "images"], Recipe(task="detect"))
    assert listing.targets.kind.is_the_label and "labels is not read" in findings.warnings[0]


def test_classes_choose_and_order_the_boxes(tmp_path):
    found, findings = scanned(write_set(tmp_path, "voc", SPLITS), classes=("green",))
    assert same(by_seed(found), {seed: (split, boxes[1:2]) for seed, (split, boxes) in truth().items()})
    assert "10 boxes" in findings.warnings[0]


def test_coco_drops_crowds_and_names_bad_annotations(tmp_path):
    document = coco_json({"a.png": ([(0, 40, 15, 60, 35), *[(1, 1, 1, 9, 9)] * 4], (100, 50))})
    for annotation, change in zip(
        document["annotations"][1:], ({"iscrowd": 1}, {"category_id": 7}, {"bbox": []}, {"image_id": 9}), strict=True
    ):
        annotation.update(change)
    found, findings = scanned(write_files(tmp_path, {"a.png": PICTURE, "x.json": json.dumps(document).encode()}))
    assert found == {"a.png": (-1, BOXES[:1])}
    for words in ("x.json annotation id 2: its `category_id`", "annotation id 3: its `bbox`", 'id 4"'):
        assert words in "".join(findings.warnings)


def test_voc_without_a_size_uses_the_images_own_and_skips_parts(tmp_path):
    part = b"<part><name>hand</name><bndbox><xmin>1</xmin></bndbox></part></object>"
    text = b"\n<?xml version='1.0'?>" + voc_text([(0, 40, 15, 60, 35)], (0, 0)).replace(b"</object>", part)
    assert scanned(write_files(tmp_path, {"a.png": PICTURE, "a.xml": text}))[0] == {"a.png": (-1, BOXES[:1])}


@pytest.mark.parametrize("entity", ['"text"', 'SYSTEM "other.txt"'])
def test_xml_entities_are_refused(entity):
    with pytest.raises(SourceError, match="entity"):
        voc_file.parse(f"<!DOCTYPE annotation [<!ENTITY a {entity}>]><annotation>&a;</annotation>", "a.xml")


@given(st.integers(0, 99), st.lists(st.tuples(st.floats(0, 1), st.floats(0, 1)), min_size=3, max_size=9))
def test_a_polygon_becomes_its_bounds(label, points):
    xs, ys = zip(*points, strict=True)
    line = f"{label} " + " ".join(f"{x!r} {y!r}" for x, y in points)
    assert parse_row(words_of(line), None) == (label, (min(xs), min(ys), max(xs), max(ys)))


@given(
    st.sampled_from(["id", "image_id", "category_id", "bbox", "iscrowd"]),
    st.recursive(st.none() | st.floats() | st.integers() | st.text(), st.lists),
)
def test_an_odd_coco_value_costs_at_most_its_own_annotation(key, value):
    document = coco_json({"a.png": ([(0, 1, 2, 4, 6), (2, 1, 1, 9, 9)], (100, 50))})
    document["annotations"][1][key] = value
    loaded = coco_file.parse(json.dumps(document), "a.json", "a.json")
    assert (loaded.owners[0], loaded.labels[0], loaded.corners[0].tolist()) == (0, 0, [1, 2, 4, 6])
