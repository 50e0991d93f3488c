"""A run decodes the version of a source that it scanned, and reads no more of a file than an image may have."""

import os
import zipfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pixmill
from making import encoded, photo, rejects_of, sums, write_files
from pixmill.base.faults import MAX_IMAGE_BYTES, Fault
from pixmill.sources.fs import limits
from pixmill.sources.fs.archives.nesting import scan_archive
from pixmill.sources.fs.folder import scan_folder
from pixmill.sources.report import ScanReport
from sources.packing import tar_bytes, zip_bytes

PICTURES = [encoded(photo(number).resize((8, 8)), "BMP") for number in range(8)]
"""All have one length, so each fits the offsets of any other."""


def files(order):
    return {f"{'ab'[number // 4]}/{number}.bmp": PICTURES[number] for number in order}


def table_bytes(order, writer):
    table = pa.table({"image": [PICTURES[number] for number in order], "label": [number // 4 for number in order]})
    with writer(sink := pa.BufferOutputStream(), table.schema) as file:
        file.write_table(table)
    return sink.getvalue().to_pybytes()


CONTAINERS = {
    "set.parquet": lambda order: table_bytes(order, pq.ParquetWriter),
    "set.arrow": lambda order: table_bytes(order, pa.ipc.new_stream),
    "set.tar": lambda order: tar_bytes(files(order)),
    "set.tar.gz": lambda order: tar_bytes(files(order), "gz"),
    "set.zip": lambda order: zip_bytes(files(order)),
    "nested.tar": lambda order: tar_bytes({"part1.tar": tar_bytes(files(order))}),
}


class AfterScan(pixmill.Observer):
    def __init__(self, action):
        self.action = action

    def planned(self, plan):
        self.action()


@pytest.mark.parametrize(
    ("name", "is_local"),
    [(name, is_local) for name in CONTAINERS for is_local in (True, False) if is_local or name != "set.arrow"],
)
def test_a_container_that_is_replaced_after_the_scan_stops_the_run(bucket, tmp_path, name, is_local):
    source = tmp_path / name if is_local else bucket / name

    def store(order, time):
        content = CONTAINERS[name](order)
        if is_local:
            source.write_bytes(content)
            os.utime(source, (time, time))
        else:
            bucket.put({name: content})

    store(range(8), 1000)
    with pytest.raises(pixmill.SourceError, match=f"{name}: has changed since it was scanned"):
        pixmill.convert(source, tmp_path / "out", workers=1, observer=AfterScan(lambda: store(range(7, -1, -1), 2000)))
    assert pixmill.convert(source, tmp_path / "out", workers=1).kept == 8


def test_an_archive_that_is_rewritten_while_it_is_open_is_noticed(tmp_path):
    (path := tmp_path / "set.tar").write_bytes(CONTAINERS["set.tar"](range(8)))
    os.utime(path, (1000, 1000))
    contents = scan_archive(path, ScanReport()).images.read()
    assert next(contents) == PICTURES[0]
    path.write_bytes(CONTAINERS["set.tar"](range(7, -1, -1)))
    with pytest.raises(pixmill.SourceError, match="has changed since it was scanned"):
        next(contents)


@pytest.mark.parametrize("other", [PICTURES[7], encoded(photo(9))], ids=["as long", "longer"])
def test_a_loose_object_that_is_replaced_after_the_scan_is_left_to_the_next_append(bucket, tmp_path, other):
    bucket.put({f"src/{key}": body for key, body in files(range(7)).items()})
    observer = AfterScan(lambda: bucket.put({"src/a/0.bmp": other}))
    assert pixmill.convert(bucket / "src", tmp_path, workers=1, observer=observer).kept == 6
    assert "replaced during the run" in str(rejects_of(tmp_path))
    assert pixmill.append(bucket / "src", tmp_path, workers=1).appended.added == 1


def test_empty_objects_are_files_and_only_a_final_slash_marks_a_folder(bucket, tmp_path):
    empty = ["_SUCCESS", "_started_1", "a_$folder$", "a/_SUCCESS", "DONE"]
    source = write_files(tmp_path / "src", files(range(8)) | dict.fromkeys(empty, b""))
    folders = ["a", "unborn", "unborn-too", "St. Bernard"]
    for name in folders:
        (source / name).mkdir(exist_ok=True)
    bucket.put({f"src/{name}/": b"" for name in folders})
    far = pixmill.convert(bucket.copy_in(source, "src"), tmp_path / "far", workers=1).out
    assert "_SUCCESS" not in pixmill.open(far).classes
    assert sums(far) == sums(pixmill.convert(source, tmp_path / "near", workers=1).out)


def test_an_image_that_is_padded_past_the_limit_is_rejected_unread(tmp_path):
    size, small = MAX_IMAGE_BYTES + 1, encoded(photo(0))
    write_files(tmp_path / "src", {"padded.png": small, "no ending": small})
    for path in (tmp_path / "src").iterdir():
        os.truncate(path, size)
    with zipfile.ZipFile(tmp_path / "set.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("padded.png", small + bytes(1 << 20))
        archive.filelist[0].file_size = size  # Reading it whole would find it damaged.
    trees = scan_folder(tmp_path / "src", ScanReport()), scan_archive(tmp_path / "set.zip", ScanReport())
    found = [content for tree in trees for content in tree.images.read()]
    assert [(each.fault, each.note) for each in found] == [(Fault.TOO_MANY_BYTES, size)] * 3


@pytest.mark.parametrize("source", ["loose", "set.tar", "set.tar.gz", "set.zip"])
def test_the_limit_holds_in_a_bucket_and_spares_annotations(bucket, monkeypatch, source):
    for module in ("sources.fs.limits", "sources.fs.archives.files", "cloud.waves"):
        monkeypatch.setattr(f"pixmill.{module}.LARGE", 1000)
    monkeypatch.setattr(limits, "MAX_IMAGE_BYTES", 2000)
    own = {"a.bmp": PICTURES[0].ljust(2000), "b.bmp": PICTURES[0].ljust(2001), "boxes.json": b"{}".ljust(3000)}
    bucket.put({"set.tar": tar_bytes(own), "set.tar.gz": tar_bytes(own, "gz"), "set.zip": zip_bytes(own)})
    bucket.put({f"loose/{name}": body for name, body in own.items()})
    tree = (scan_folder if source == "loose" else scan_archive)(Path(bucket / source), ScanReport())
    fitting, padded = tree.images.read()
    assert (fitting, padded.fault, [*tree.others.read()]) == (own["a.bmp"], Fault.TOO_MANY_BYTES, [own["boxes.json"]])
