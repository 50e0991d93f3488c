"""A source in a bucket gives what its local copy gives, and no fault of the network costs an image."""

import json
import locale
import sys
import threading
from io import BytesIO
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pixmill
from making import encoded, photo, rejects_of, run, sums, write_files
from pipeline.test_cluster import dask_cluster
from pixmill.base.addresses import Address
from pixmill.cloud import bucket as buckets
from pixmill.cloud import listing
from pixmill.pipeline.decode import shards
from pixmill.sources.fs.archives.nesting import open_inner
from pixmill.sources.fs.folder import scan_folder
from pixmill.sources.report import ScanReport
from relay import free_port
from scenes import write_set
from sources.packing import tar_bytes, zip_bytes
from systems import IS_WINDOWS

SIGNS = "#[1]~&=" if IS_WINDOWS else "#?[1]~&="
NAMES = ["a b.jpg", "a+b.jpg", "100%.jpg", "a%20b.jpg", "猫 é.jpg", f"{SIGNS}.jpg", "no ending"]
FILES = {
    f"{kind}/{name}": encoded(photo(10 * number + row), "JPEG")
    for number, kind in enumerate(["cat", "犬 dog"])
    for row, name in enumerate(NAMES)
} | {"cat/broken.jpg": b"no", "cat/empty.jpg": b"", "notes.md": b"text"}


def parquet():
    images = [{"bytes": encoded(photo(number)), "path": f"{number}.png"} for number in range(9)]
    pq.write_table(pa.table({"image": images, "label": [0, 1, 2] * 3}), buffer := BytesIO(), row_group_size=4)
    return buffer.getvalue()


def shard(first):
    rows = range(first, first + 4)
    return tar_bytes(
        {f"{n}.{end}": body for n in rows for end, body in (("cls", b"%d" % (n % 2)), ("png", encoded(photo(n))))}
    )


@pytest.fixture(scope="module")
def twins(lasting_bucket, tmp_path_factory):
    root = tmp_path_factory.mktemp("twins")
    files = {f"photos/{name}": body for name, body in FILES.items()}
    files |= {"a.zip": zip_bytes(FILES), "b.tar": tar_bytes(FILES), "c.tar.gz": tar_bytes(FILES, "gz")}
    files |= {"rows.parquet": parquet(), **{f"shards/s-{n:02d}.tar": shard(4 * n) for n in range(10)}}
    files |= {f"flat/{n}.png": encoded(photo(n)) for n in range(6)}
    write_files(root, files | {"tables/t.csv": b"id,label\n" + b"".join(b"%d,%d\n" % (n, n % 2) for n in range(6))})
    for kind in ("yolo", "coco", "voc"):
        write_set(root / kind, kind, {"train": range(3), "val": [3]})
    (root / "photos/unborn").mkdir()
    lasting_bucket.put({"top/photos/": b"", "top/photos/cat/": b"", "top/photos/unborn/": b""})
    return str(root), lasting_bucket.copy_in(root, "top")


@pytest.mark.parametrize(
    "source",
    [
        *(
            "photos",
            "a.zip",
            "b.tar",
            "c.tar.gz",
            "rows.parquet",
            "shards",
            "shards/s-{00..09}.tar",
            "sha*/*-0[12].tar",
        ),
        *("flat", "yolo", "yolo/data.yaml", "coco", "voc"),
    ],
)
def test_every_kind_of_source_gives_the_checksums_of_its_local_copy(twins, source, tmp_path):
    made = [
        pixmill.convert(
            f"{top}/{source}", tmp_path / str(n), size=8, workers=1, labels=[f"{top}/tables/t.csv"] * (source == "flat")
        )
        for n, top in enumerate(twins)
    ]
    assert made[0].kept > 3
    assert sums(made[1].out) == sums(made[0].out)
    assert made[1].ignored == made[0].ignored


def test_archives_that_are_scanned_side_by_side_report_as_on_a_disk(bucket, tmp_path):
    twice = tar_bytes({"0.png": encoded(photo(0)), ".hidden": b""}) + tar_bytes({"0.png": encoded(photo(1))})
    write_files(tmp_path / "in", {f"{name}.tar": twice for name in "abcdefg"})
    reports = []
    for source in (tmp_path / "in", bucket.copy_in(tmp_path / "in", "in")):
        open_inner(scan_folder(Path(source), report := ScanReport()), "in", report, None)
        reports.append((report.ignored, report.warnings))
    assert reports[0] == reports[1]
    assert reports[0][0]["hidden"] == len(reports[0][1]) == 7


def test_the_commands_take_addresses(twins, tmp_path):
    source = f"{twins[1]}/photos/"
    assert json.loads(run("convert", source, tmp_path / "out", "--json").stdout)["kept"] == 14
    encoding = locale.getpreferredencoding(False)
    assert "犬 dog".encode(encoding, "backslashreplace").decode(encoding) in run("inspect", source).stdout
    assert run("bench", source, "--seconds", 0.2, "--workers", 1).returncode == 0


def test_a_listing_of_over_a_thousand_objects_is_whole(bucket):
    keys = sorted(f"many/{number % 7}/{number:05d}" for number in range(1010))
    ours = buckets.bucket_of(Address.of(bucket / ""))
    for key in [*keys, "many2/other"]:
        ours.write(key, b"x", "")
    assert list(listing.list_objects(ours, "many").keys) == keys


@given(st.sets(st.text("019azAZ-/é", min_size=1, max_size=5), max_size=120))
def test_stretches_that_are_listed_side_by_side_miss_no_key(names):
    keys = sorted(f"p/{name}" for name in names)

    class Sorted:
        lists_from_any_key = True

        def listed(self, prefix, take, after, pages):
            return take([[{"path": key, "size": 1, "e_tag": "x"} for key in keys if key > (after or "")][:4]])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(listing, "PAGE", 4)
        assert list(listing.list_objects(Sorted(), "p").keys) == keys


@pytest.mark.parametrize("source", ["photos", "shards", "rows.parquet"])
def test_failing_requests_and_a_restart_change_nothing(twins, relay, source, tmp_path):
    class Restarter(pixmill.Observer):
        def planned(self, plan):
            relay.stop()
            threading.Timer(0.7, relay.start).start()

    relay.failing = 4
    out = pixmill.convert(f"{twins[1]}/{source}", tmp_path / "far", workers=1, observer=Restarter()).out
    assert relay.failed
    assert sums(out) == sums(pixmill.convert(f"{twins[0]}/{source}", tmp_path / "near", workers=1).out)


def test_an_outage_stops_the_run_resumably_and_a_changed_object_is_noticed(bucket, relay, tmp_path, monkeypatch):
    monkeypatch.setenv("PIXMILL_PATIENCE", "0.2")
    monkeypatch.setattr(shards, "_LEAST_COST", 1)
    files = {f"src/{'bb' if n > 7 else 'a'}/{n}.bmp": encoded(photo(n), "BMP") for n in range(16)}
    bucket.put(files)
    relay.answer = lambda _, path: b"503 Slow Down" if path.endswith("bb/15.bmp") else None
    with pytest.raises(pixmill.StorageError, match=r"s3://.*bb/15\.bmp: the server answered 503.*run the same command"):
        pixmill.convert(bucket / "src", tmp_path, workers=1)
    relay.reset()
    bucket.put({"src/a/0.bmp": encoded(photo(99), "BMP")})
    with pytest.raises(pixmill.RunError, match=r'1 file changed: "a/0\.bmp"'):
        pixmill.convert(bucket / "src", tmp_path, workers=1)
    bucket.put({"src/a/0.bmp": files["src/a/0.bmp"]})
    done = pixmill.convert(bucket / "src", tmp_path, workers=1)
    assert (done.kept, rejects_of(tmp_path)) == (16, []) and done.decoded < 16


def test_append_reads_only_new_objects(bucket, relay, tmp_path):
    bucket.put({f"src/{kind}/{n}.png": encoded(photo(n + 9 * len(kind))) for kind in ("a", "bb") for n in range(3)})
    pixmill.convert(bucket / "src", tmp_path, workers=1)
    bucket.put({"src/a/new.png": encoded(photo(99))})
    relay.reset()
    assert pixmill.append(bucket / "src", tmp_path, workers=1).appended.added == 1
    assert {path.rpartition("/")[2] for _, path in relay.requests if path.endswith(".png")} == {"new.png"}


def test_mistakes_are_named_at_once_and_no_secret_is(bucket, relay, tmp_path, monkeypatch):
    def told(source):
        with pytest.raises(pixmill.PixmillError) as caught:
            pixmill.convert(source, tmp_path / "out", workers=1)
        assert "dummy" not in str(caught.value) and not (tmp_path / "out").exists()
        return str(caught.value)

    assert told("s3://absent/photos").startswith("s3://absent: there is no such bucket")
    assert told(bucket / "photos").startswith(f"{bucket / 'photos'}: no object has this key")
    assert "keys in the environment" in told("s3://dummy-key:dummy-secret@bucket/photos")
    relay.reset()
    relay.answer = lambda *_: b"403 Forbidden"
    assert "check AWS_ACCESS_KEY_ID" in told("s3://forbidden/photos")
    assert len(relay.requests) <= 2
    monkeypatch.setenv("PIXMILL_PATIENCE", "0.1")
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://dummy:dummy@127.0.0.1:{free_port()}")
    assert "could not be reached" in told(bucket / "photos")


def test_keys_that_reach_one_prefix_alone_are_enough(twins, relay, tmp_path):
    relay.answer = lambda _, path: None if "top/photos" in path else b"403 Forbidden"
    assert pixmill.convert(f"{twins[1]}/photos", tmp_path, workers=1).kept == 14


def test_a_profile_in_the_aws_files_serves(twins, tmp_path, monkeypatch):
    (tmp_path / "keys").write_text("[lab]\naws_access_key_id = dummy-key\naws_secret_access_key = dummy-secret\n")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
    monkeypatch.setenv("AWS_PROFILE", "lab")
    monkeypatch.setenv("AWS_METADATA_ENDPOINT", f"http://127.0.0.1:{free_port()}")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    assert buckets.bucket_of(address := Address.of(f"{twins[1]}/a.zip")).entry(address.key).size


def test_dask_workers_need_only_the_bucket(twins, tmp_path, monkeypatch):
    sources = [[f"{top}/photos", f"{top}/c.tar.gz"] for top in twins]
    with dask_cluster(tmp_path, 1, "--no-nanny") as (address, _):
        monkeypatch.chdir(tmp_path)
        # /proc/self/cwd is another folder for each process, as a path is that only one host has mounted.
        far = "/proc/self/cwd/far" if sys.platform == "linux" else "far"
        pixmill.convert(sources[1], far, pack=True, scheduler=address)
    assert sums(tmp_path / "far") == sums(pixmill.convert(sources[0], tmp_path / "near", pack=True, workers=1).out)
