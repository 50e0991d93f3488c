"""Push and pull send only what is lacking, can be cut off anywhere, and never show half a dataset."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

import pixmill
from making import class_folders, encoded, files_of, photo, run, sums, write_files
from pixmill.pipeline import bucket_output
from pixmill.store.remote import layout


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(layout, "PIECE_BYTES", 20_000)
    monkeypatch.setattr(layout, "_BLOCK", 15_000)


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setenv("PIXMILL_PATIENCE", "0.01")


@pytest.fixture(scope="module")
def versions(dump, tmp_path_factory):
    """A dataset, and the same after each of two appends."""
    root = tmp_path_factory.mktemp("versions")
    source = shutil.copytree(dump, root / "dump")
    outs = [pixmill.convert(source, root / "0", format="npy", split="train", workers=1).out]
    for number in (1, 2):
        write_files(source, {f"cat/new{number}.png": encoded(photo(500 + number))})
        outs.append(pixmill.append(source, shutil.copytree(outs[-1], root / str(number)), workers=1).out)
    return outs


def assert_same(address, out):
    far, near = pixmill.open(address), pixmill.open(out)
    assert far.keys == near.keys and np.array_equal(far.images, near.images)
    assert pixmill.verify(address).ok


def fail_from(relay, count, method):
    left = iter(range(count))
    relay.answer = lambda own, _: b"500 Broken" if own == method and next(left, None) is None else None


def test_a_small_dataset_lies_in_the_bucket_as_on_the_disk(converted, bucket, relay, tmp_path):
    assert run("push", converted, bucket / "set").returncode == 0
    assert [path for method, path in relay.requests if method == "PUT"][-1].endswith("/set/manifest.json")
    assert {key[4:]: bucket.get(key) for key in bucket.keys()} == files_of(converted)  # noqa: SIM118
    assert pixmill.push(converted, bucket / "set").moved == 0
    assert run("pull", bucket / "set", tmp_path / "back").returncode == 0
    assert files_of(tmp_path / "back") == files_of(converted)
    assert pixmill.pull(bucket / "set", tmp_path / "back").moved == 0
    assert json.loads(run("info", bucket / "set", "--json").stdout)["datasets"][0]["path"] == bucket / "set"


def test_an_append_moves_only_the_pieces_that_changed(versions, bucket, small_pieces, relay, tmp_path):
    whole = pixmill.push(versions[0], bucket / "set").moved
    pixmill.pull(bucket / "set", tmp_path / "copy")
    reader = pixmill.open(bucket / "set", cache_size=0)
    relay.reset()
    pixmill.push(versions[1], bucket / "set")
    assert sum("images.npy" in path for method, path in relay.requests if method == "PUT") == 2
    assert np.array_equal(reader.images, pixmill.open(versions[0]).images)
    assert 0 < pixmill.pull(bucket / "set", tmp_path / "copy").moved < whole / 3
    assert files_of(tmp_path / "copy") == files_of(versions[1])
    assert "set/train/labels.npy" not in bucket.keys()  # noqa: SIM118
    pixmill.push(versions[2], bucket / "set")
    assert_same(bucket / "set", versions[2])
    with pytest.raises(pixmill.DatasetError, match="was replaced since it was opened"):
        reader.images[-1]


@pytest.mark.parametrize("replaces", [False, True])
def test_a_push_that_is_cut_off_shows_nothing_and_goes_on(versions, bucket, small_pieces, relay, replaces):
    if replaces:
        pixmill.push(versions[0], bucket / "set")
    for _ in range(30):
        fail_from(relay, 4, "PUT")
        try:
            pixmill.push(versions[1], bucket / "set")
            break
        except pixmill.StorageError:
            relay.reset()
        if replaces:
            assert_same(bucket / "set", versions[0])
        else:
            with pytest.raises(pixmill.DatasetError, match="is not a dataset"):
                pixmill.open(bucket / "set")
    assert_same(bucket / "set", versions[1])


def test_a_pull_that_is_cut_off_keeps_the_old_dataset_and_goes_on(
    versions, converted, bucket, small_pieces, relay, tmp_path
):
    out = shutil.copytree(converted, tmp_path / "out")
    whole = pixmill.push(versions[1], bucket / "set").size
    late = layout.datasets_at(layout.Address.of(bucket / "set"))[""].pieces["train/images.npy"].digests[-2]
    relay.answer = lambda _, path: b"500 Broken" if late in path else None
    with pytest.raises(pixmill.StorageError):
        pixmill.pull(bucket / "set", out, replace=True)
    assert sums(out) == sums(converted) and pixmill.verify(out).ok
    relay.reset()
    assert pixmill.pull(bucket / "set", out, replace=True).moved < whole / 2
    assert files_of(out) == files_of(versions[1])


def test_failing_requests_change_nothing(versions, bucket, small_pieces, relay, tmp_path, monkeypatch):
    monkeypatch.setenv("PIXMILL_PATIENCE", "60")
    relay.failing = 5
    for out in versions[:2]:
        pixmill.push(out, bucket / "set")
    pixmill.pull(bucket / "set", tmp_path / "back")
    assert relay.failed > 10 and files_of(tmp_path / "back") == files_of(versions[1])


def test_a_push_that_was_overtaken_fails_and_so_does_one_without_conditions(versions, bucket, relay):
    pixmill.push(versions[0], bucket / "set")
    theirs = bucket.get("set/manifest.json") + b" "
    relay.answer = lambda method, _: bucket.put({"set/manifest.json": theirs}) if method == "PUT" else None
    with pytest.raises(pixmill.StorageError, match="changed by someone else"):
        pixmill.push(versions[1], bucket / "set")
    assert bucket.get("set/manifest.json") == theirs
    relay.answer = lambda method, path: b"501 Not Implemented" if method == "PUT" and "manifest" in path else None
    with pytest.raises(pixmill.StorageError, match="no conditional writes"):
        pixmill.push(versions[1], bucket / "set", replace=True)
    assert bucket.get("set/manifest.json") == theirs


def test_damage_is_neither_pushed_nor_pulled(own_copy, bucket, tmp_path):
    pixmill.push(own_copy, bucket / "set")
    spoilt = bytearray((own_copy / "train/images.npy").read_bytes())
    spoilt[500] ^= 1
    (own_copy / "train/images.npy").write_bytes(spoilt)
    with pytest.raises(pixmill.DatasetError, match=r"images\.npy: is damaged"):
        pixmill.push(own_copy, bucket / "other")
    assert "other/manifest.json" not in bucket.keys()  # noqa: SIM118
    bucket.put({"set/train/images.npy": bytes(spoilt)})
    bucket.delete("set/test/labels.npy")
    problems = pixmill.verify(bucket / "set").problems
    assert [each.partition(": ")[0] for each in problems] == [
        bucket / "set/test/labels.npy",
        bucket / "set/train/images.npy",
    ]
    with pytest.raises(pixmill.DatasetError):
        pixmill.pull(bucket / "set", tmp_path / "back")
    assert not (tmp_path / "back/manifest.json").exists()


@pytest.mark.parametrize("name", ["../escape", "/tmp/escape", "train/../../escape", "..\\escape", ".pixmill/lock"])
def test_no_name_in_a_manifest_leads_out_of_the_folder(converted, bucket, tmp_path, name):
    stored = json.loads((converted / "manifest.json").read_text())
    stored["files"][name] = stored["files"]["README.md"]
    bucket.put({"set/manifest.json": json.dumps(stored).encode()})
    with pytest.raises(pixmill.DatasetError, match="damaged"):
        pixmill.pull(bucket / "set", tmp_path / "inner/out")
    assert not [*tmp_path.iterdir()]


@pytest.mark.parametrize("key", ["set/train/cat/1.jpg", "set/labels.csv", "set/README.md", "set/manifest.json"])
def test_a_push_leaves_other_things_alone(converted, bucket, key):
    bucket.put({key: b"mine"})
    with pytest.raises(pixmill.PixmillError, match=r"holds other things|manifest\.json"):
        pixmill.push(converted, bucket / "set")
    assert (bucket.keys(), bucket.get(key)) == ([key], b"mine")


def test_convert_and_append_end_with_a_push(bucket, relay, tmp_path):
    source, settings = class_folders(tmp_path / "src", {"a": 4, "b": 4}), {"size": [8, 12], "workers": 1}
    relay.answer = lambda method, path: b"500 Broken" if method == "PUT" and "/8/" in path else None
    with pytest.raises(pixmill.StorageError):
        pixmill.convert(source, bucket / "set", **settings)
    relay.reset()
    done = pixmill.convert(source, bucket / "set", **settings)
    assert (done.decoded, done.to_json()["out"]) == (0, bucket / "set")
    assert not pixmill.convert(source, bucket / "set", **settings).written
    with pytest.raises(pixmill.RunError, match="--restart"):
        pixmill.convert(source, bucket / "set", seed=1, **settings)
    near = pixmill.convert(source, tmp_path / "near", **settings).out
    write_files(source, {"a/new.png": encoded(photo(77))})
    for out in (near, bucket / "set"):
        assert pixmill.append(source, out, workers=1).appended.added == 1
    assert not [*(tmp_path / "cache").iterdir()]
    assert_same(bucket / "set/12", near / "12")
    with pytest.raises(pixmill.DatasetError, match=r"open s3://.*/set/8 or s3://.*/set/12"):
        pixmill.open(bucket / "set")


def test_a_local_copy_that_was_half_removed_is_not_built_on(dump, bucket, tmp_path, monkeypatch):
    def cut_short(folder, ignore_errors=False):
        for rows in folder.glob("dataset/train/images.npy"):
            rows.unlink()
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(bucket_output, "shutil", SimpleNamespace(rmtree=cut_short))
        pixmill.convert(dump, bucket / "set", workers=1)
    assert not pixmill.convert(dump, bucket / "set", workers=1).written
    assert not [*(tmp_path / "cache").iterdir()]


def test_what_needs_a_folder_says_so(converted, bucket, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pixmill.push(converted, address := bucket / "set")
    for call in (
        lambda: pixmill.export(converted, bucket / "new", "folder"),
        lambda: pixmill.export(address, "new", "folder"),
        lambda: pixmill.augment(converted, bucket / "new"),
        lambda: pixmill.audit(address),
        lambda: pixmill.edit(address, drop_classes="cat"),
        lambda: pixmill.convert(address, "new"),
    ):
        with pytest.raises(pixmill.PixmillError, match="pixmill pull"):
            call()
    with pytest.raises(pixmill.UsageError, match="s3://, gs:// or az://"):
        pixmill.convert(converted, "s3a://bucket/name")
    assert not [*tmp_path.iterdir()]


def test_a_first_push_moves_as_much_as_the_dataset_has(converted, bucket):
    pushed = pixmill.push(converted, bucket / "set")
    assert pushed.moved == pushed.size
