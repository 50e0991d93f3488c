import errno
import os

import pytest

from making import encoded, photo, write_files
from pixmill import SourceError
from pixmill.base.faults import Fault
from pixmill.settings.recipe import Recipe
from pixmill.sources.fs import retries
from pixmill.sources.fs.local import LocalFileSystem
from pixmill.sources.scan import scan
from systems import not_on_windows

PNG = encoded(photo(0))


def scan_one(root, outputs=()):
    return scan([root], Recipe(), outputs)


@not_on_windows("its pipes lie in no folder")
def test_content_decides_and_clutter_is_counted(tmp_path):
    images = {"a/UPPER.PNG": PNG, "a/bare": PNG, "b/wrong.txt": PNG, "b/claims.jpg": b"words"}
    clutter = {".git/x.png": PNG, "__MACOSX/a/x.png": PNG, "a/._x.png": PNG, "a/Thumbs.db": b"1", "b/notes.txt": b"1"}
    write_files(tmp_path, {**images, **clutter})
    os.mkfifo(tmp_path / "a" / "pipe.jpg")
    listing, findings = scan_one(tmp_path)
    assert dict(zip(listing.keys, listing.read(), strict=True)) == images
    assert listing.classes == ("a", "b")
    assert findings.ignored == {"hidden": 4, ".txt": 1, "special file": 1}


def test_links_are_followed_once_and_dangling_ones_reported(tmp_path):
    write_files(tmp_path, ["src/b/1.png", "elsewhere/2.png", "beside/3.png"])
    for link, target in {
        "a": "b",
        "c": "../elsewhere",
        "b/loop": "..",
        "b/above": "../..",
        "b/self.png": "self.png",
        "b/gone.png": "nowhere",
        "b/file.png": "../../beside/3.png",
    }.items():
        (tmp_path / "src" / link).symlink_to(target)
    listing, findings = scan_one(tmp_path / "src")
    faults = {key: getattr(content, "fault", None) for key, content in zip(listing.keys, listing.read(), strict=True)}
    assert faults == {
        "b/1.png": None,
        "c/2.png": None,
        "b/file.png": None,
        "b/gone.png": Fault.DANGLING,
        "b/self.png": Fault.DANGLING,
    }
    assert "2 dangling links" in findings.warnings[0]
    assert "3 links to a folder" in findings.warnings[1]


def test_outputs_inside_the_source_are_neither_input_nor_class(tmp_path):
    earlier = [f"old/{name}" for name in ("manifest.json", "label_map.json", "SHA256SUMS", "preview.png")]
    write_files(tmp_path, ["a/1.png", "b/1.png", "runs/new/x.png", *earlier])
    listing, _ = scan_one(tmp_path, [tmp_path / "runs" / "new"])
    assert (len(listing), listing.classes) == (2, ("a", "b"))


def test_a_file_that_grew_since_the_scan_is_read_whole(tmp_path):
    listing, _ = scan_one(write_files(tmp_path, {"1.png": PNG[:10]}))
    write_files(tmp_path, {"1.png": PNG})
    assert list(listing.read()) == [PNG]


@pytest.mark.parametrize(("failures", "is_read"), [(2, True), (9, False)])
def test_a_read_error_is_retried_and_never_called_corruption(monkeypatch, failures, is_read):
    monkeypatch.setattr(retries, "RETRY_PAUSES", (0, 0, 0))
    attempts = iter(range(99))

    def read():
        if next(attempts) < failures:
            raise OSError(errno.EIO, "Input/output error")
        return PNG

    content = retries.with_retries(read)
    assert content == PNG if is_read else str(content) == "unreadable: reading it failed with EIO"


def test_endless_nesting_is_refused(tmp_path):
    with pytest.raises(SourceError, match="deeper than 100"):
        scan_one(write_files(tmp_path, ["d/" * 105 + "1.png"]))


def test_files_are_read_in_order_whatever_their_sizes_and_whatever_befell_them(tmp_path):
    bodies = [bytes([number]) * (600_000 if number % 37 == 20 else number) for number in range(100)]
    files = [(bytes(tmp_path / str(number)), len(body), 0) for number, body in enumerate(bodies)]
    bodies[5], bodies[50] = b"it has grown", b"cut"
    for number, body in enumerate(bodies):
        (tmp_path / str(number)).write_bytes(body)
    (tmp_path / "70").unlink()
    found = list(LocalFileSystem().read_files(files))
    assert found[:70] + found[71:] == bodies[:70] + bodies[71:]
    assert found[70].fault.name == "MISSING"
