"""Rows are written while images are decoded, and the dataset is the one that the ordinary merge gives."""

import errno
import os
import signal
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import many_fields
import pixmill
from making import class_folders, encoded, files_of, photo, write_files
from masking import blocks, write_pairs
from pixmill.pipeline.decode import shards
from pixmill.pipeline.merge import follower
from pixmill.sources.fs import forecasts
from pixmill.store import files, writer

JPEG = encoded(photo(200, (400, 300)), "JPEG", quality=95)
FORESEEN = {
    "a/empty.jpg": b"",
    "a/page.jpg": b"<html>not found</html>",
    "a/cut.jpg": JPEG[: len(JPEG) // 2],
    "b/cut.png": encoded(photo(201))[:-200],
    "b/trailer.jpg": JPEG + bytes(5000),
    **{f"b/copy{number}.png": encoded(photo(number)) for number in range(5)},
}


def follow_small_runs(patch):
    patch.setattr(follower, "_LEAST_BYTES", 0)
    patch.setattr(follower, "_LEAST_ROW_BYTES", 0)
    patch.setattr(follower.RowSource.__init__, "__defaults__", (20_000, *follower.RowSource.__init__.__defaults__[1:]))
    patch.setattr(forecasts, "_SLOW_SECONDS", 60)
    patch.setattr(shards, "_SHORT_COST", 150_000)
    patch.setattr(writer, "_LEAST_RELEASE", 1)


class Watch(pixmill.Observer):
    """Holds the run, once 40 images are decoded, until the follower has cut rows from a shard or has stopped."""

    def __init__(self, patch, out, then=lambda: None):
        self.out, self.then, self.follower, self.has_lent, self.layers = out, then, None, False, None
        begin, finish = follower.Follower.begin, follower.Follower.finish

        def begun(follower, *arguments):
            self.follower = follower
            begin(follower, *arguments)

        def finished(*arguments):
            written = finish(*arguments)
            self.layers = len(written)
            return written

        follow_small_runs(patch)
        patch.setattr(follower.Follower, "begin", begun)
        patch.setattr(follower.Follower, "finish", finished)

    def advanced(self, stage, done, *_):
        deadline = time.monotonic() + 30
        while stage == "decode" and done >= 40 and self.follower and not self.has_lent:
            self.has_lent = any(path.stat().st_size < 200 for path in self.out.glob(".pixmill/shards/0-*.rows0.npy"))
            if self.has_lent:
                self.then()
            elif self.follower._is_stopped:
                return
            assert time.monotonic() < deadline
            time.sleep(0.001)


def follow(source, out, then=lambda: None, **settings):
    with pytest.MonkeyPatch.context() as patch:
        watch = Watch(patch, out, then)
        watch.summary = pixmill.convert(source, out, observer=watch, **{"workers": 1, **settings})
    return watch


def assert_as_merged(source, out, **settings):
    assert files_of(out) == files_of(pixmill.convert(source, out.with_name("plain"), workers=1, **settings).out)


def last_key(source):
    """Return the key that is decoded last, so that the most rows are written before it."""
    return pixmill.open(pixmill.convert(source, source.with_name("order"), split="train", workers=1).out).keys[-1]


@pytest.fixture
def source(tmp_path):
    return class_folders(tmp_path / "src", {"a": 45, "b": 35})


@pytest.mark.parametrize(
    ("settings", "layers"),
    [({}, 1), ({"size": [32, 40]}, 2), ({"keep_rejects": True}, 1), ({"shuffle": False}, 1), ({"pack": True}, 1)],
)
def test_failed_downloads_and_copies_are_foreseen(source, tmp_path, settings, layers):
    watch = follow(write_files(source, FORESEEN), tmp_path / "out", **settings)
    assert (watch.layers, watch.has_lent) == (layers, True)
    assert_as_merged(source, tmp_path / "out", **settings)


@pytest.mark.parametrize(("settings", "layers"), [({"size": 32}, 2), ({"pack": True}, 1)])
def test_masks_are_written_beside_their_images(tmp_path, settings, layers):
    source = write_pairs(tmp_path / "src", [blocks(number, [0, 1, 2 + number % 3]) for number in range(70)])
    (source / "masks/7.png").unlink()
    assert follow(source, tmp_path / "out", **settings).layers == layers
    assert_as_merged(source, tmp_path / "out", **settings)


@pytest.mark.parametrize("settings", [{"size": 32}, {"pack": True}])
def test_several_fields_are_written_and_resumed(tmp_path, settings):
    def interrupt():
        raise KeyboardInterrupt

    source = many_fields.make(tmp_path / "src", ["animal", "cells", "sharp", "depth", "text"], 70)
    write_files(source, {f"images/{number}.png": encoded(photo(number, (48, 40))) for number in range(70)})
    assert follow(source, tmp_path / "out", **settings).layers
    assert_as_merged(source, tmp_path / "out", **settings)
    with pytest.raises(KeyboardInterrupt):
        follow(source, tmp_path / "resumed", interrupt, **settings)
    assert pixmill.convert(source, tmp_path / "resumed", workers=1, **settings).decoded < 70
    assert files_of(tmp_path / "resumed") == files_of(tmp_path / "out")


def test_boxes_follow_too(tmp_path):
    source = write_files(tmp_path / "src", [f"images/{number}.png" for number in range(70)])
    write_files(source, {f"labels/{number}.txt": b"%d 0.5 0.5 0.2 0.4\n" % (number % 2) for number in range(70)})
    write_files(source, {"classes.txt": b"cat\ndog\n"})
    assert follow(source, tmp_path / "out", size=32, task="boxes").layers == 1
    assert_as_merged(source, tmp_path / "out", size=32, task="boxes")


@pytest.mark.parametrize("settings", [{"dedupe": True, "size": [32, 40]}, {"pack": True}])
@pytest.mark.parametrize("surprise", ["corrupt", "twin", "sound", "deep"])
def test_a_wrong_guess_gives_the_rows_back_and_decodes_nothing_twice(source, tmp_path, surprise, settings):
    key, sound = last_key(source), encoded(photo(300))
    content = {
        "corrupt": sound[:100] + bytes(200) + sound[300:],
        "twin": encoded(photo(0), compress_level=1),
        "sound": sound + bytes(5000),
        "deep": encoded(Image.fromarray(np.arange(1600, dtype=np.uint16).reshape(40, 40) * 40)),
    }
    write_files(source, {key: content[surprise], "a/empty.png": b""})
    watch = follow(source, tmp_path / "out", **settings)
    assert watch.has_lent and (watch.layers == 0 or (surprise == "twin" and "pack" in settings))
    assert_as_merged(source, tmp_path / "out", **settings)


def test_shards_that_must_be_decoded_again_get_their_rows_back_first(source, tmp_path, monkeypatch):
    ramp = np.arange(1600, dtype=np.uint16).reshape(40, 40)
    monkeypatch.setattr(follower.Follower, "_is_as_forecast", lambda *_: True)
    write_files(source, {"a/2.png": encoded(Image.fromarray(ramp // 800 * 4095))})
    write_files(source, {f"b/deep{n}.png": encoded(Image.fromarray(ramp * 40 + n * 300)) for n in range(9)})
    watch = follow(source, tmp_path / "out")
    assert (watch.layers, watch.has_lent) == (0, True)
    assert_as_merged(source, tmp_path / "out")


def test_dropped_copies_archives_and_slow_disks_are_left_to_the_merge(source, tmp_path, monkeypatch):
    assert not follow(write_files(source, FORESEEN), tmp_path / "deduped", dedupe=True).has_lent
    with tarfile.open(tmp_path / "src.tar", "w") as archive:
        archive.add(source, ".")
    assert follow(tmp_path / "src.tar", tmp_path / "untarred").follower is None
    watch = Watch(monkeypatch, tmp_path / "slow")
    monkeypatch.setattr(forecasts, "_SLOW_SECONDS", 0)
    pixmill.convert(source, tmp_path / "slow", workers=1)
    assert watch.follower is None


def test_ctrl_c_keeps_the_written_rows_and_the_next_run_follows_again(source, tmp_path):
    def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        follow(source, tmp_path / "out", interrupt)
    assert follow(source, tmp_path / "out").summary.decoded <= 40
    assert_as_merged(source, tmp_path / "out")


def test_a_full_disk_stops_the_run_and_loses_nothing(source, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(pixmill.RunError, match=r"No space.*same command"):
        follow(source, tmp_path / "out", lambda: patch.setattr(files.HashedFile, "_store", full))
    assert pixmill.convert(source, tmp_path / "out", workers=1).decoded <= 40
    assert_as_merged(source, tmp_path / "out")


def test_a_stop_for_rejects_continues_without_decoding(source, tmp_path):
    write_files(source, {f"c/{number}.png": b"" for number in range(6)})
    with pytest.raises(pixmill.RunError, match="--max-rejects 6"):
        follow(source, tmp_path / "out")
    assert follow(source, tmp_path / "out", max_rejects=6).summary.decoded == 0
    assert_as_merged(source, tmp_path / "out", max_rejects=6)


@pytest.mark.parametrize("settings", [{"size": [32, 40]}, {"pack": True}])
def test_a_kill_loses_no_finished_shard(source, tmp_path, settings):
    program = (
        "import os, pathlib, signal, sys, test_following\n"
        "kill = lambda: os.kill(os.getpid(), getattr(signal, 'SIGKILL', signal.SIGTERM))\n"
        f"test_following.follow(sys.argv[1], pathlib.Path(sys.argv[2]), kill, **{settings})"
    )
    paths = os.pathsep.join(map(str, [Path(__file__).parent, Path(__file__).parents[1], *sys.path]))
    words = [sys.executable, "-c", program, write_files(source, FORESEEN), tmp_path / "out"]
    done = subprocess.run(words, env={**os.environ, "PYTHONPATH": paths}, capture_output=True, timeout=120)
    assert done.returncode in (-9, signal.SIGTERM), done.stderr
    assert pixmill.convert(source, tmp_path / "out", workers=1, **settings).decoded <= 50
    assert_as_merged(source, tmp_path / "out", **settings)
