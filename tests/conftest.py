import gc
import os
import shutil
import tempfile
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings

import forking
import pixmill
from making import class_folders, write_files
from pixmill.pipeline.execution import pool
from pixmill.pipeline.execution.pool import Pool
from pixmill.system.processes import FORK_IS_SAFE, start_child
from systems import IS_EMULATED, IS_WINDOWS

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
Pool.may_fork = FORK_IS_SAFE  # As on the command line. Fresh interpreters would take most of the tests' time.
if IS_WINDOWS:
    from platforms import on_windows

    on_windows.install()
for name in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):
    os.environ.setdefault(name, "1")  # Further threads would spin while they wait for a core.
# A small conversion syncs some fifty files, and would spend most of its time waiting for a disk.
if os.access("/dev/shm", os.W_OK) and shutil.disk_usage("/dev/shm").free > 4 << 30:
    os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", "/dev/shm")
gc.set_threshold(20_000)


def pytest_collection_finish():
    gc.freeze()  # Later collections then skip all that was imported.


@cache
def patches_code(file):
    return any(call in file.read_bytes() for call in (b".setattr(", b".delattr(", b".setitem("))


def pytest_runtest_setup(item):
    """Workers come from the server of forking.py, but for those that must be fresh or inherit a test's patches."""
    # Under qemu, a fork of pytest inherits the code that was translated so far.
    owner, inherits = os.getpid(), IS_EMULATED or ("monkeypatch" in item.fixturenames and patches_code(item.path))

    def start(*call, fork):
        if not (FORK_IS_SAFE and Pool.may_fork) or os.getpid() != owner or (fork and inherits):
            return start_child(*call, fork=fork)
        return forking.start_worker(*call)

    pool.start_child = start


@pytest.fixture
def disk_path():
    """A folder on a real disk, which `tmp_path` may not be."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        yield Path(folder).resolve()


@pytest.fixture
def fresh_workers(monkeypatch):
    """Workers start as they do for a program that calls pixmill."""
    monkeypatch.setattr(Pool, "may_fork", False)


@pytest.fixture(scope="session")
def dump(tmp_path_factory):
    """Sixty images in three classes. Tests must not change it."""
    return class_folders(tmp_path_factory.mktemp("shared") / "dump", {"cat": 30, "dog": 20, "eel": 10})


@pytest.fixture(scope="session")
def converted(dump):
    """`dump` with the default settings. Tests must not change it."""
    return pixmill.convert(dump, dump.parent / "converted").out


@pytest.fixture
def own_copy(converted, tmp_path):
    return shutil.copytree(converted, tmp_path / "copy")


@pytest.fixture
def poisoned(dump, tmp_path, monkeypatch, fresh_workers):
    """The dump with two more files, each of which crashes a worker that is started from now on."""
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent / "poison"), prepend=os.pathsep)
    source = shutil.copytree(dump, tmp_path / "dump")
    return write_files(source, dict.fromkeys(["cat/crash.png", "eel/crash.png"], b"CRASH"))
