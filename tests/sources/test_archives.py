import gzip
import io
import random
import tarfile
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

import pixmill
from making import encoded, photo, sums, write_files
from pixmill import SourceError
from pixmill.base.faults import Fault
from pixmill.sources.spool import Spooler
from sources.packing import Scanned, own_names, saved, tar_bytes, zip_bytes

FILES = own_names("cat/1.jpg", "cat/deep/2.JPG", "dog/1.jpg", "狗/" + "long " * 40 + ".png")
NOISE = {f"c{n % 2}/{n}.jpg": random.Random(n).randbytes(40_000) for n in range(24)}


def zstd_tar(files):
    zstd = pytest.importorskip("compression.zstd" if hasattr(zipfile, "ZIP_ZSTANDARD") else "backports.zstd")
    return zstd.compress(tar_bytes(files))


def gzip_in_pieces(files):
    whole = tar_bytes(files)
    return b"".join(gzip.compress(whole[at : at + 3000]) for at in range(0, len(whole), 3000)) + bytes(700)


PACKERS = {
    "tar": tar_bytes,
    "gnu": lambda files: tar_bytes(files, format=tarfile.GNU_FORMAT),
    "gz": lambda files: tar_bytes(files, "gz"),
    "bz2": lambda files: tar_bytes(files, "bz2"),
    "xz": lambda files: tar_bytes(files, "xz"),
    "zst": zstd_tar,
    "pieces": gzip_in_pieces,
    "zip": zip_bytes,
    "stored": lambda files: zip_bytes(files, zipfile.ZIP_STORED),
    "zip-bz2": lambda files: zip_bytes(files, zipfile.ZIP_BZIP2),
    "zip-lzma": lambda files: zip_bytes(files, zipfile.ZIP_LZMA),
}


def test_a_tree_gives_the_same_dataset_in_every_form(tmp_path):
    files = {f"top/{name}/{n}.png": encoded(photo(n + len(name) * 9)) for name in ("ox", "cat", "猫") for n in range(6)}
    files |= {"top/ox/bare": encoded(photo(99), "JPEG"), "top/ox/bad.jpg": b"no", "top/ox/empty.jpg": b""}
    files |= {"top/notes.txt": b"hello", "__MACOSX/top/._x.png": b"x", "top/.git/a.png": b"x"}
    expected = pixmill.convert(write_files(tmp_path / "tree", files), tmp_path / "out", workers=1)
    for suffix, form in (("zip", "zip"), ("tar", "tar"), ("tar.gz", "gz")):
        found = pixmill.convert(saved(tmp_path / f"tree.{suffix}", PACKERS[form](files)), tmp_path / form, workers=1)
        assert sums(found.out) == sums(expected.out)
        assert found.ignored == expected.ignored == {"hidden": 2, ".txt": 1}


@pytest.mark.parametrize("form", PACKERS)
def test_members_come_back_whole(tmp_path, form):
    files = FILES | NOISE
    found = Scanned(saved(tmp_path / "no-extension", PACKERS[form](files)))
    assert found.contents == files
    assert found.labels == {name: name.split("/")[0] for name in files}


@pytest.mark.parametrize("form", ["tar", "gz", "bz2", "xz", "zst", "zip"])
def test_a_cut_archive_is_never_taken_as_whole(tmp_path, form):
    whole = PACKERS[form](FILES)
    end = len(whole.rstrip(b"\0")) + 512 if form == "tar" else len(whole)
    for length in {*range(0, end, 256 if form == "tar" else 23), end - 1}:
        with pytest.raises(SourceError, match=r"cut\.tar: "):
            Scanned(saved(tmp_path / "cut.tar", whole[:length]))


@given(form=st.sampled_from(["tar", "gz", "zip", "stored"]), at=st.integers(0, 1 << 16), flip=st.integers(1, 255))
def test_a_changed_byte_gives_a_message_or_a_reject(tmp_path_factory, form, at, flip):
    damaged = bytearray(PACKERS[form](FILES))
    damaged[at % min(len(damaged), 5000)] ^= flip
    try:
        contents = Scanned(saved(tmp_path_factory.mktemp("x") / "x.zip", bytes(damaged))).contents.values()
    except SourceError as error:
        assert "x.zip" in str(error)
    else:
        wrong = [content for content in contents if isinstance(content, bytes) and content not in FILES.values()]
        assert len(wrong) <= (form == "tar")  # Tar has no checksum for contents.


def test_a_zip_member_that_fails_its_checksum_is_rejected(tmp_path):
    damaged = zip_bytes({"a.jpg": b"pixels", "b.jpg": b"sound"}, zipfile.ZIP_STORED).replace(b"pixels", b"pixelz")
    contents = Scanned(saved(tmp_path / "x.zip", damaged)).contents
    assert (contents["a.jpg"].fault, contents["b.jpg"]) == (Fault.CORRUPT, b"sound")


def test_zip64(tmp_path, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 5)
    content = zip_bytes(FILES)
    assert b"PK\x06\x06" in content
    assert Scanned(saved(tmp_path / "x.zip", content)).contents == FILES


@pytest.mark.parametrize(
    ("names", "encoding"),
    [(["猫", "小狗"], "gbk"), (["猫", "é"], "utf-8"), (["München", "Köln"], "cp437"), (["café", "thé"], "cp437")],
)
def test_zip_names_that_do_not_state_their_encoding(tmp_path, names, encoding):
    stand_ins = {name: letter * len(name.encode(encoding)) + "/" for name, letter in zip(names, "QZ", strict=True)}
    content = zip_bytes({f"{stand_in}1.jpg": b"x" for stand_in in stand_ins.values()})
    for name, stand_in in stand_ins.items():
        content = content.replace(stand_in.encode(), name.encode(encoding) + b"/")
    assert set(Scanned(saved(tmp_path / "x.zip", content)).classes) == set(names)


def test_links_repeats_and_climbing_names_in_a_tar(tmp_path):
    members = [
        ("./a/1.jpg", b"old"),
        ("../../b/1.jpg", b"b"),
        ("/a/1.jpg", b"new"),
        ("a/hard.jpg", (tarfile.LNKTYPE, "./b/1.jpg")),
        ("a/soft.jpg", (tarfile.SYMTYPE, "../a/hard.jpg")),
        ("a/out.jpg", (tarfile.SYMTYPE, str(saved(tmp_path / "private.jpg", b"private")))),
        ("a/loop.jpg", (tarfile.SYMTYPE, "loop.jpg")),
    ]
    found = Scanned(saved(tmp_path / "x.tgz", tar_bytes(members, "gz")))
    contents = found.contents
    assert [contents.pop(name).fault for name in ("a/out.jpg", "a/loop.jpg")] == [Fault.DANGLING] * 2
    assert contents == {"a/1.jpg": b"new", "b/1.jpg": b"b", "a/hard.jpg": b"b", "a/soft.jpg": b"b"}
    assert "1 member replaced" in found.said


def test_joined_tars_are_read_to_the_end(tmp_path):
    joined = tar_bytes(own_names("a/1.jpg")) + tar_bytes(own_names("b/1.jpg"))
    assert Scanned(saved(tmp_path / "x.tar", joined)).contents == own_names("a/1.jpg", "b/1.jpg")


@pytest.mark.parametrize("outer", ["tar", "gz", "zip", "stored", "folder"])
@pytest.mark.parametrize("inner", ["tar", "gz", "zip"])
def test_an_archive_of_class_archives(tmp_path, outer, inner):
    suffix = {"gz": "tar.gz"}.get(inner, inner)
    holders = {f"n0{n}.{suffix}": PACKERS[inner](own_names(f"{n}_a.JPEG", f"{n}_b.JPEG")) for n in (2, 1)}
    path = write_files(tmp_path / "x", holders) if outer == "folder" else saved(tmp_path / "x", PACKERS[outer](holders))
    found = Scanned(path)
    assert found.contents == {f"n0{n}/{n}_{c}.JPEG": f"{n}_{c}.JPEG".encode() for n in (1, 2) for c in "ab"}
    assert (found.classes, found.findings.ignored) == (("n01", "n02"), {})


def test_inner_archives_that_are_splits_or_parts(tmp_path):
    splits = {"train.zip": zip_bytes(own_names("train/a/1.jpg")), "val.zip": zip_bytes(own_names("a/1.jpg"))}
    assert Scanned(write_files(tmp_path / "x", splits)).splits == {"train/a/1.jpg": "train", "val/a/1.jpg": "val"}
    parts = {f"part{n}.zip": zip_bytes(own_names(f"a/{n}.jpg", f"b/{n}.jpg")) for n in (1, 2)}
    assert Scanned(write_files(tmp_path / "y", parts)).classes == ("a", "b")


def test_an_archive_beside_images_is_left_shut_and_named(tmp_path):
    found = Scanned(write_files(tmp_path, {**FILES, "backup.zip": zip_bytes(FILES)}))
    assert found.contents == FILES
    assert "backup.zip" in found.said


def test_limits(tmp_path):
    content = tar_bytes(FILES)
    for _ in range(3):
        content = tar_bytes({"inner.tar": content})
    with pytest.raises(SourceError, match="nest 3 deep"):
        Scanned(saved(tmp_path / "deep.tar", content))
    huge = tarfile.TarInfo("huge.jpg")
    huge.size = 3 << 30
    with saved(tmp_path / "huge.tar", huge.tobuf()).open("r+b") as file:
        file.truncate(huge.size + 1536)
    assert Scanned(tmp_path / "huge.tar").contents["huge.jpg"].fault == Fault.TOO_MANY_BYTES
    locked = bytearray(zip_bytes(FILES))
    locked[locked.index(b"PK\x01\x02") + 8] |= 1
    with pytest.raises(SourceError, match="password"):
        Scanned(saved(tmp_path / "locked.zip", bytes(locked)))


def test_a_zip_members_stamp_follows_its_content(tmp_path):
    stamps = [Scanned(saved(tmp_path / "x.zip", zip_bytes({"a.jpg": c}))).listing.stamps for c in (b"1", b"2")]
    assert stamps[0] != stamps[1]


def test_the_spooler_makes_one_pass_and_holds_only_open_parcels(tmp_path, monkeypatch):
    from pixmill.sources.fs.archives import streams

    folder = write_files(tmp_path / "folder", FILES)
    listing = Scanned(saved(tmp_path / "x.tgz", tar_bytes(NOISE, "gz")), folder).listing
    expected, starts = list(listing.read()), []
    monkeypatch.setattr(streams, "decompressor", lambda c, real=streams.decompressor: starts.append(c) or real(c))
    (scratch := tmp_path / "scratch").mkdir()
    with Spooler(listing, scratch) as spooler:
        for span in (slice(0, 4), slice(9, 14), slice(20, 27)):
            assert list(spooler.parcel(span).read()) == expected[span]
            one = slice(span.start + 1, span.start + 2)
            assert list(spooler.parcel(one).read()) == expected[one]
            spooler.release(one)
            assert [file.stat().st_size <= 5 * 40_000 for file in scratch.iterdir()] == [True]
            spooler.release(span)
        assert len(starts) == 1
        assert list(spooler.parcel(slice(2, 3)).read()) == expected[2:3]
    assert not list(scratch.iterdir())


@given(st.dictionaries(st.text("ab é猫", min_size=1, max_size=120), st.binary(max_size=1100), min_size=1, max_size=4))
def test_tar_agrees_with_the_standard_library(tmp_path_factory, files):
    content = tar_bytes({f"{name}.jpg": body for name, body in files.items()})
    with tarfile.open(fileobj=io.BytesIO(content)) as archive:
        expected = {member.name: archive.extractfile(member).read() for member in archive}
    assert Scanned(saved(tmp_path_factory.mktemp("x") / "x.tar", content)).contents == expected
