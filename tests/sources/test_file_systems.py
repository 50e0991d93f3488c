import errno
import io
from pathlib import Path

import numpy as np
import pytest

from pixmill.base.text import decode_text
from pixmill.sources.fs import access, local
from pixmill.sources.fs.protocol import FileKind, Page, Status
from pixmill.system import folders
from sources.packing import Scanned, own_names, saved, tar_bytes, zip_bytes
from systems import not_on_windows

FILES = own_names("cat/1.png", "cat/2.png", "dog/3.png")


class MemoryFile(io.BytesIO):
    def read_at(self, offset, size):
        return self.getvalue()[offset : offset + size]

    def read_soon(self, offset, size):
        pass

    will_read = keep = read_soon


class Memory:
    """Names and their bytes, with no folders of its own, as in a bucket."""

    def __init__(self, files):
        self.files = {b"mem:/" + name.encode(): content for name, content in files.items()}

    def absolute(self, path):
        return path

    resolve = absolute

    def below(self, path):
        prefix = path.rstrip(b"/") + b"/"
        return {name[len(prefix) :]: content for name, content in self.files.items() if name.startswith(prefix)}

    def stat(self, path):
        if path in self.files:
            return Status(FileKind.FILE, len(self.files[path]), 1, path)
        if not self.below(path):
            raise OSError(errno.ENOENT, "No such object")
        return Status(FileKind.FOLDER, 0, 0, path.rstrip(b"/"))

    def list(self, path):
        below = self.below(path)
        names, inner = [name for name in below if b"/" not in name], {n.split(b"/")[0] for n in below if b"/" in n}
        sizes = np.array([len(below[name]) for name in names], np.int64)
        yield Page(names, sizes, np.ones_like(sizes), np.zeros_like(sizes), [(name, FileKind.FOLDER) for name in inner])

    def open(self, path, version=None):
        return MemoryFile(self.files[path])

    stream = open

    def will_walk(self, path):
        pass

    def read_heads(self, paths, size):
        return (self.files[path][:size] for path in paths)

    def read_files(self, files):
        return (self.files[path] for path, *_ in files)


@pytest.mark.parametrize("name", ["photos", "photos.zip", "photos.tar.gz", "nested"])
@not_on_windows("the made-up file system knows no backslashes")
def test_another_file_system_serves_folders_archives_and_tables(monkeypatch, name):
    stored = {f"photos/{path}": content for path, content in FILES.items()}
    stored |= {
        "photos.zip": zip_bytes(FILES),
        "photos.tar.gz": tar_bytes(FILES, "gz"),
        "nested/a.tar": tar_bytes(FILES),
    }
    stored["t.csv"] = b"image,label\n1.png,x\n2.png,y\n3.png,x\n"
    monkeypatch.setitem(access.FILE_SYSTEMS, b"mem", Memory({f"top/{path}": body for path, body in stored.items()}))
    found = Scanned(Path("mem://top", name))
    assert found.contents == FILES and found.classes == ("cat", "dog")
    labelled = Scanned(Path("mem://top", name), labels=[Path("mem://top/t.csv")])
    assert labelled.labels == {"cat/1.png": "x", "cat/2.png": "y", "dog/3.png": "x"}


def test_a_folder_of_many_pages_is_read_in_the_disks_order(tmp_path, monkeypatch):
    monkeypatch.setattr(local, "_PAGE_FILES", 4)
    files = own_names(*(f"{'ab'[number % 2]}/{number}.png" for number in range(30)))
    inodes = {name: saved(tmp_path / name, content).stat().st_ino >> 1 for name, content in files.items()}
    found = Scanned(tmp_path)
    assert found.contents == files and found.labels == {name: name[0] for name in files}
    places = [(key[0], inodes[key]) for key in found.listing.keys]
    assert places == sorted(places)


def test_statuses_are_the_same_with_and_without_the_c_module(tmp_path):
    pytest.importorskip("pixmill.system._stat")
    names = [saved(tmp_path / str(size), bytes(size)).name.encode() for size in range(301)]
    (tmp_path / "lost").symlink_to("nowhere")
    (tmp_path / "link").symlink_to("7")
    for some in ([], [b"link"], [*names, b"lost", b"link", b"."]):
        found = folders.statuses(bytes(tmp_path), some)
        assert np.array_equal(found, folders.statuses_one_by_one(bytes(tmp_path), some))
    assert found["size"][:-1].tolist() == [*range(301), 0, 7]


@pytest.mark.parametrize(
    ("encoding", "names"), [("gbk", ("猫", "狗")), ("cp1252", ("ação", "cat")), ("cp1252", ("größe", "Füße"))]
)
def test_a_few_foreign_labels_among_many_ids_keep_their_spelling(encoding, names):
    text = "".join(f"img_{number}.jpg,{names[number % 2]}\n" for number in range(200))
    assert decode_text(text.encode(encoding), "t.csv")[0] == text
