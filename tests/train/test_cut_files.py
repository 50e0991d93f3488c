"""A mapped file that is cut short under a loader gives `DatasetError`, and never a crash or a wrong batch."""

import signal
import subprocess
import sys

import pytest

import pixmill
from making import class_folders
from masking import blocks, convert, write_pairs
from scenes import write_set
from systems import not_on_windows

pytestmark = not_on_windows("it shortens no file that is mapped")

SET_UP = """
import os, shutil, sys
from pathlib import Path
import numpy as np
import pixmill

source, scratch = map(Path, sys.argv[1:])

def fresh():
    shutil.rmtree(scratch, ignore_errors=True)
    return pixmill.open(shutil.copytree(source, scratch))

def expect_error(path, read):
    try:
        read()
    except pixmill.DatasetError as error:
        assert f"{path}: was cut short" in str(error), error
    else:
        raise AssertionError(f"no error for {path}")
"""

WITHIN_A_BATCH = """
kind = pixmill.DetectionLoader if fresh().manifest.kind.task == "detect" else pixmill.Loader

class Cutting(kind):
    def _assemble(self, request):
        os.truncate(path, size)  # Every check that precedes the batch has passed by now.
        return super()._assemble(request)

files = [each for each in (source / "train").iterdir() if each.suffix in (".npy", ".bin") and each.stat().st_size > 128]
assert len(files) > 4
for file in files:
    path, whole = scratch / "train" / file.name, file.read_bytes()
    for size in (0, len(whole) // 2 if any(whole[len(whole) // 2 :]) else 0, len(whole.rstrip(bytes(1))) - 1):
        for options in ({}, {"threads": 0}, {"size": 8, "threads": 3}):
            ds = fresh()
            if ds.is_packed:
                options = {"size": 8, **options}
            loader = Cutting(ds, 4, **options)
            expect_error(path, lambda: next(iter(loader)))
            expect_error(path, lambda: list(loader))
            expect_error(path, loader.state_dict)
"""


def run(script, out, tmp_path):
    command = [sys.executable, "-c", SET_UP + script, out, tmp_path / "scratch"]
    return subprocess.run(command, capture_output=True, text=True, timeout=200)


def masks(tmp_path, **options):
    convert(write_pairs(tmp_path / "src", [blocks(seed, [0, 1, 2]) for seed in range(12)]), split="train", **options)
    return tmp_path / "out"


def classes(tmp_path, **options):
    source = class_folders(tmp_path / "src", {"cat": 6, "dog": 6})
    return pixmill.convert(source, tmp_path / "out", split="train", workers=1, **options).out


def boxes(tmp_path, **options):
    write_set(tmp_path / "src", "yolo", {"train": range(6)})
    return pixmill.convert(tmp_path / "src", tmp_path / "out", split="train", workers=1, **options).out


@pytest.mark.parametrize("options", [{"size": 32}, {"pack": True}], ids=["fixed", "packed"])
@pytest.mark.parametrize("make", [classes, masks, boxes])
def test_a_cut_within_a_batch_names_the_file(make, options, tmp_path):
    pytest.importorskip("pixmill.system._lost_pages")
    done = run(WITHIN_A_BATCH, make(tmp_path, **options), tmp_path)
    assert done.returncode == 0, done.stderr


BETWEEN_BATCHES = """
from pixmill.store import truncation

truncation._lost_pages = None
for name in ("masks.bin", "mask_offsets.npy", "offsets.npy"):
    ds, path = fresh(), scratch / "train" / name
    loader = pixmill.Loader(ds, 1, size=8, threads=0)
    next(batches := iter(loader))
    os.truncate(path, 0)
    for read in (lambda: next(batches), lambda: ds[3], lambda: ds.mask(3), lambda: pixmill.Loader(ds, size=8)):
        expect_error(path, read)
"""


def test_without_the_c_module_a_cut_between_batches_is_noticed(tmp_path):
    done = run(BETWEEN_BATCHES, masks(tmp_path, pack=True), tmp_path)
    assert done.returncode == 0, done.stderr


IN_A_WORKER = """
import torch
from pixmill.torch import TorchDataset

class Cutting(TorchDataset):
    def _target(self, *place):
        os.truncate(path, 0)
        return super()._target(*place)

path = scratch / "train" / "masks.bin"
dataset = Cutting(fresh())
dataset.dataset.check_files()  # The worker then puts a SIGBUS handler of its own in the place of ours.
loader = torch.utils.data.DataLoader(dataset, num_workers=1, multiprocessing_context="fork")
expect_error(path, lambda: list(loader))
"""


def test_a_cut_within_a_sample_reaches_the_caller_of_a_dataloader(tmp_path):
    pytest.importorskip("torch")
    pytest.importorskip("pixmill.system._lost_pages")
    done = run(IN_A_WORKER, masks(tmp_path, pack=True), tmp_path)
    assert done.returncode == 0, done.stderr


UNGUARDED = {
    "a direct read after the error": """
ds, path = fresh(), scratch / "train" / "images.npy"
ds.check_files()
os.truncate(path, 0)
expect_error(path, ds.check_files)
print(ds.images[-1].sum())
""",
    "a map of the user's own": """
import faulthandler
ds, own = fresh(), np.load(shutil.copy(source / "train/images.npy", scratch / "own.npy"), mmap_mode="r")
ds.check_files()
faulthandler.enable()
os.truncate(scratch / "own.npy", 0)
with ds.read_guard:
    print(own.sum())
""",
}


@pytest.mark.parametrize("script", UNGUARDED.values(), ids=UNGUARDED)
def test_lost_bytes_never_pass_for_zeros(script, tmp_path):
    no_core_dump = "import resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
    done = run(no_core_dump + script, classes(tmp_path), tmp_path)
    assert -done.returncode in (signal.SIGBUS, signal.SIGSEGV) and not done.stdout, done.stderr
