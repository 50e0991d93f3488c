"""A run may be cut off anywhere, and the same command then gives the uninterrupted result."""

import errno
import os
import shutil
import signal
import subprocess
import threading
import time

import psutil
import pytest

import pixmill
from making import class_folders, command, encoded, photo, run, sums, write_files
from pixmill.imaging.sample import draw_sample
from pixmill.store import writer
from systems import IS_WINDOWS


def states_of(job, out, tmp_path):
    """Run `job`, keeping a copy of `out` as a crash would leave it before and after each step that commits."""
    states, one_thread, parent = {}, threading.RLock(), os.getpid()

    def keep():
        # Drafts and staged files are dropped by the next run, so they make no new state.
        files = [path for path in out.rglob("*") if "staged" not in path.parts and path.suffix != ".draft"]
        shape = frozenset((path, path.is_file() and path.read_bytes()) for path in files if "shards" not in path.parts)
        if (shape := (shape, bool([*out.glob(".pixmill/shards/*outcomes.npy")]))) not in states:
            states[shape] = shutil.copytree(out, tmp_path / f"state{len(states)}")

    def watched(real):
        def step(*arguments, **options):
            if os.getpid() != parent:  # A forked worker inherits the patch.
                return real(*arguments, **options)
            with one_thread:
                keep()
                return real(*arguments, **options)

        return step

    with pytest.MonkeyPatch.context() as patch:
        for name in ("replace", "rename", "unlink", "rmdir", "fsync"):
            patch.setattr(os, name, watched(getattr(os, name)))
        job(out)
    return list(states.values())


def assert_whole_or_shut(out, sizes):
    try:
        ds = pixmill.open(out)
    except pixmill.DatasetError:
        return False
    assert len(ds) in sizes
    assert [ds.classes[label] for label in ds.labels] == [key[0] for key in ds.keys]
    assert all(image.any() for image, _ in ds)
    return True


@pytest.mark.parametrize(("kind", "pack"), [("convert", False), ("append", False), ("sync", False), ("append", True)])
def test_a_run_resumes_from_every_commit_point(kind, pack, tmp_path):
    source, out = class_folders(tmp_path / "src", {"a": 3, "b": 3}), tmp_path / "out"
    settings = {"size": None if pack else 4, "pack": pack, "split": "train", "workers": 1}
    if kind != "convert":
        pixmill.convert(source, out, **settings)
        write_files(source, {"a/new.png": encoded(photo(50)), "b/0.png": encoded(photo(51))})
        (source / "a/0.png").rename(source / "b/moved.png")

    def job(folder):
        if kind == "convert":
            return pixmill.convert(source, folder, **settings)
        return pixmill.append(source, folder, sync=kind == "sync", workers=1)

    states = states_of(job, out, tmp_path)
    assert len(states) > 10
    for state in states:
        assert assert_whole_or_shut(state, (6, 7)) or kind != "append"
        job(state)
        assert sums(state) == sums(out)
        assert pixmill.verify(state).ok
        assert sorted(os.listdir(state)) == sorted(os.listdir(out))


@pytest.fixture(scope="module")
def long_job(tmp_path_factory):
    """A source that takes about a second, its flags, and its uninterrupted checksums."""
    root = tmp_path_factory.mktemp("long")
    draw_sample(root / "src", count=400, size=(500, 375))
    return root / "src", ["--exact", "--workers", 2], sums(pixmill.convert(root / "src", root / "out", exact=True).out)


def start_until_a_shard_is_done(source, out, flags):
    process = subprocess.Popen(
        command("convert", source, out, *flags), stderr=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )
    while not any(out.glob(".pixmill/shards/*.outcomes.npy")):
        assert process.poll() is None
        time.sleep(0.002)
    return process


@pytest.mark.parametrize(
    ("number", "status"),
    [(signal.SIGTERM, 1)] if IS_WINDOWS else [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)],
)
def test_a_signal_keeps_finished_shards_and_leaves_no_worker(long_job, tmp_path, number, status):
    source, flags, expected = long_job
    process = start_until_a_shard_is_done(source, tmp_path, flags)
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(number)
    assert "Traceback" not in process.communicate(timeout=30)[1]  # The pipes close when the last child has gone.
    assert (process.returncode, len(children) >= 2) == (status, True)
    assert not assert_whole_or_shut(tmp_path, ())
    assert pixmill.convert(source, tmp_path, exact=True, workers=3).decoded < 400
    assert sums(tmp_path) == expected


def test_a_killed_worker_costs_no_image_and_a_second_writer_stays_out(long_job, tmp_path):
    source, flags, expected = long_job
    process = start_until_a_shard_is_done(source, tmp_path, flags)
    psutil.Process(process.pid).suspend()
    assert "another run is writing" in run("convert", source, tmp_path, *flags).stderr
    for child in psutil.Process(process.pid).children():
        if "resource_tracker" not in " ".join(child.cmdline()):
            child.kill()
    psutil.Process(process.pid).resume()
    told = process.communicate(timeout=60)[1]
    assert "with fewer workers" in told or IS_WINDOWS  # It kills nothing for a lack of memory.
    assert sums(tmp_path) == expected


@pytest.fixture
def interrupted(dump, tmp_path, monkeypatch):
    """A copy of the dump, and a run on it whose merge met a full disk."""

    def full_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    source = shutil.copytree(dump, tmp_path / "dump")
    with monkeypatch.context() as patch, pytest.raises(pixmill.RunError, match=r"No space.*same command"):
        patch.setattr(writer, "describe", full_disk)
        pixmill.convert(source, tmp_path / "out")
    return source, tmp_path / "out"


def test_a_failed_merge_resumes_without_decoding(interrupted, converted):
    assert pixmill.convert(*interrupted).decoded == 0
    assert sums(interrupted[1]) == sums(converted)


def test_a_shard_that_a_power_cut_tore_is_decoded_again(interrupted, converted):
    torn = min(interrupted[1].glob(".pixmill/shards/*.rows0.npy"))
    torn.write_bytes(torn.read_bytes()[:-100] + bytes(100))
    assert 0 < pixmill.convert(*interrupted).decoded < 60
    assert sums(interrupted[1]) == sums(converted)


def test_what_changed_since_is_named_with_both_values(interrupted):
    source, out = interrupted
    with pytest.raises(pixmill.RunError, match=r'--fit was "stretch" and is now "crop".*--restart'):
        pixmill.convert(source, out, fit="crop")
    size = (source / "cat/1.png").stat().st_size
    write_files(source, {"cat/1.png": b"short", "cat/new.png": b""})
    with pytest.raises(
        pixmill.RunError, match=rf'had 60 images and has 61.*"cat/1.png" had {size:,} bytes and now has 5'
    ):
        pixmill.convert(source, out)
    assert pixmill.convert(source, out, restart=True).decoded == 61


def test_repeating_a_finished_command_changes_nothing_and_says_so(dump, own_copy, tmp_path):
    source = shutil.copytree(dump, tmp_path / "dump", copy_function=shutil.copy)
    times = {path: path.stat().st_mtime_ns for path in own_copy.rglob("*")}
    again = run("convert", source, own_copy)
    assert (again.returncode, "nothing was changed" in again.stderr) == (0, True)
    assert {path: path.stat().st_mtime_ns for path in own_copy.rglob("*")} == times
    with pytest.raises(pixmill.RunError, match="--seed was 0 and is now 1"):
        pixmill.convert(source, own_copy, seed=1)
    data = (source / "cat/1.png").read_bytes()
    write_files(source, {"cat/1.png": data[:-1] + b"!"})
    with pytest.raises(pixmill.RunError, match=r'1 file changed \("cat/1.png"\).*append'):
        pixmill.convert(source, own_copy)


@pytest.mark.parametrize("restart", [True, False])
def test_an_interrupted_replacement_continues_too(dump, own_copy, monkeypatch, restart):
    with monkeypatch.context() as patch, pytest.raises(pixmill.RunError):
        patch.setattr(writer, "describe", lambda *_: os.close(-1))
        pixmill.convert(dump, own_copy, size=8, restart=True)
    assert pixmill.open(own_copy).images.shape[-1] == 32
    assert pixmill.convert(dump, own_copy, size=8, restart=restart).decoded == 0
    assert pixmill.open(own_copy).images.shape[-1] == 8


def test_repeating_a_command_points_out_a_fixed_reject(tmp_path):
    source = write_files(class_folders(tmp_path / "src", {"a": 2, "b": 2}), {"a/bad.png": b""})
    pixmill.convert(source, tmp_path / "out")
    assert not pixmill.convert(source, tmp_path / "out").warnings
    write_files(source, {"a/bad.png": encoded(photo(9))})
    assert "a/bad.png" in pixmill.convert(source, tmp_path / "out").warnings[0]
