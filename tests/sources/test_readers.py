import re
import subprocess
import sys

from pixmill.settings.recipe import Recipe
from pixmill.sources.scan import scan
from sources.packing import Scanned, saved, tar_bytes

VOC = b"""<annotation><size><width>9</width><height>9</height></size><object><name>cat</name>
<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>5</xmax><ymax>5</ymax></bndbox></object></annotation>"""
YOLO = {"images/1.png": b"1", "labels/1.txt": b"0 0.5 0.5 0.2 0.2", "classes.txt": b"dog", "notes.md": b"-"}


def folder_of(root, files):
    for name, content in files.items():
        saved(root / name, content)
    return root


def test_a_reading_names_its_files(tmp_path):
    listing, report = scan([folder_of(tmp_path, {**YOLO, "Annotations/1.xml": VOC})], Recipe(task="detect"))
    (reading,) = report.readings
    assert (listing.classes, reading.reader) == (("dog",), "YOLO")
    assert sorted(reading.files) == ["classes.txt", "labels/1.txt"]
    assert report.ignored[".xml"] == 1 and "VOC" not in " ".join(report.notes)


def test_a_broken_file_of_a_losing_format_does_no_harm(tmp_path):
    files = {**YOLO, "a.json": b'{"images": [], "annotations": [{"bbox": \0'}
    assert scan([folder_of(tmp_path, files)], Recipe(task="detect"))[1].readings[0].reader == "YOLO"


def test_each_source_and_table_has_a_reading(tmp_path):
    shard = saved(tmp_path / "s.tar", tar_bytes({"1.png": b"1", "1.cls": b"0"}))
    (reading,) = Scanned(shard).findings.readings
    assert (reading.reader, reading.reasons, reading.files) == ("WebDataset", ("has .cls members",), ["1.cls"])
    readings = Scanned(shard, labels=[saved(tmp_path / "t.csv", "image,label\n1.png,cat\n")]).findings.readings
    assert [(each.source.name, each.reader) for each in readings] == [("s.tar", "folders"), ("t.csv", "label table")]


def test_a_plain_folder_imports_no_other_format(tmp_path):
    script = """
import sys, pathlib
from pixmill.settings.recipe import Recipe
from pixmill.sources.scan import scan
scan([pathlib.Path(sys.argv[1])], Recipe(task="detect"))
print(*sys.modules)
"""
    command = [sys.executable, "-c", script, folder_of(tmp_path / "set", {"a/1.png": b"1", "b/1.png": b"2"})]
    modules = subprocess.run(command, capture_output=True, check=True, text=True).stdout.split()
    assert "pixmill.sources.proposers.folders" in modules
    assert not [name for name in modules if re.search("yaml|chardet|PIL|pyarrow|tables|detection|archives", name)]
