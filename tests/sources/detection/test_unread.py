"""Annotations that are not read are named, and the commands that are offered work."""

import re
from pathlib import Path

import pytest
import typer

import pixmill
from pixmill.cli.app import app
from scenes import scanned
from sources.detection.miniatures import SEEDS, by_split, check, coco, each, lines, pictures, rows, voc, write, yolo
from systems import words_of

IMAGES = pictures("images/{}.png")
DOTA = each("labelTxt/{}.txt", lambda _: "1 1 9 1 9 9 1 9 ship 0\n")
OF_THE_SHELL = ("describe", "as_json", "quiet", "help_all")


def pasted(message):
    """What the last command in a message finds."""
    name, *words = words_of(re.findall("pixmill (inspect .*)", message)[-1])
    parsed = typer.main.get_command(app).commands[name].make_context(name, words).params
    flags = {flag: value for flag, value in parsed.items() if value not in (None, ()) and flag not in OF_THE_SHELL}
    return pixmill.inspect(flags.pop("sources"), **flags)


UNREAD = {
    "VisDrone": each("annotations/{}.txt", lambda _: "8,6,32,24,1,4,0,0\n"),
    "DOTA": DOTA,
    "Supervisely": each("ann/{}.png.json", lambda _: {"objects": [{"classTitle": "a", "points": {"exterior": []}}]}),
    "MOT": {"gt/gt.txt": "1,1,8,6,32,24,1,1,1\n"},
    "Datumaro": {"annotations/all.json": {"items": [{"id": n, "image": {"path": f"{n}.png"}} for n in SEEDS]}},
    "a column of boxes": {"train.csv": rows("image_id,bbox\n", '{0}.png,"[{2}, {3}, {4}, {5}]"'.format)},
}


@pytest.mark.parametrize("name", UNREAD)
def test_a_format_that_is_not_read_stops_the_run_and_is_named(tmp_path, name):
    with pytest.raises(pixmill.SourceError, match=re.escape(Path(min(UNREAD[name])).name)) as stop:
        pixmill.inspect(write(tmp_path, IMAGES | UNREAD[name]))
    found = pasted(str(stop.value))
    assert found.task == "classify" and Path(found.unused[0].file).match(min(UNREAD[name]))


def test_a_description_reads_a_column_of_boxes(tmp_path):
    table = rows("image_id,kind,bbox\n", '{0}.png,{1},"[{2}, {3}, {4}, {5}]"'.format)
    description = """
images: "images/*"
tables: {t: {file: train.csv, image: image_id}}
targets: {boxes: {kind: boxes, format: xyxy, from: "{t.bbox}", class: "{t.kind}", classes: [red, green, blue]}}
"""
    check(scanned(write(tmp_path, IMAGES | {"train.csv": table, "pixmill.yaml": description}))[0], is_split=False)


@pytest.mark.parametrize(
    "files",
    [
        DOTA | {"data.yaml": "train: images\nnames: [ship]"},
        {"boxes.csv": rows("filename,label,x,y,w,h\n", "{}.png,{},{},{},{},{}".format)},
        {"via.json": {f"{n}.png1": {"filename": f"{n}.png", "size": 1, "regions": [{"shape": "rect"}]} for n in SEEDS}},
    ],
    ids=["DOTA rows under a data.yaml", "corner or centre", "VIA"],
)
def test_boxes_that_cannot_be_read_stop_the_run_with_a_command(tmp_path, files):
    with pytest.raises(pixmill.SourceError) as caught:
        pixmill.inspect(write(tmp_path, IMAGES | files))
    assert pasted(str(caught.value)).images == len(SEEDS)


def test_a_second_format_is_named_with_the_command_that_reads_it(tmp_path):
    documents = by_split(lambda split, seeds: {f"other/{split}.json": coco("{}.png", seeds)})
    (warning,) = pixmill.inspect(write(tmp_path, IMAGES | each("labels/{}.txt", yolo) | documents)).warnings
    found = pasted(warning)
    assert (found.readings[0].reader, found.splits) == ("COCO", {"train": 3, "val": 1})
    assert not [unused for unused in found.unused if unused.file.endswith(".json")]


@pytest.mark.parametrize(
    "tables",
    [
        {"splits.csv": "file,split\n1.png,train\n2.png,train\n3.png,train\n4.png,val\n"},
        {"splits.json": {"train": ["1.png", "2.png", "3.png"], "val": ["4.png"]}},
        {"my_train_list.txt": lines("images/{}.png", [1, 2, 3]), "my_val_list.txt": lines("images/{}.png", [4])},
        {"train.txt": lines("images/{}.png", [1, 2, 3]), "val.txt": lines("images/{}.png", [4])},
    ],
    ids=min,
)
def test_tables_of_splits_divide_a_detection_set_named_or_not(tmp_path, tables):
    write(tmp_path, IMAGES | each("Annotations/{}.xml", voc) | tables)
    for labels in [], [tmp_path / name for name in tables]:
        found, report = scanned(tmp_path, labels=labels)
        check(found, is_split=True)
        assert not report.warnings
