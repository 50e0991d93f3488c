"""`tests/data/format1` was written by the first release. It is never made again: every later one must take it."""

import hashlib
import shutil
from pathlib import Path

import pytest

import pixmill
from making import class_folders

DATASET = Path(__file__).parents[1] / "data" / "format1"


def test_it_opens_whole():
    assert pixmill.verify(DATASET).problems == ()
    train, test = pixmill.open(DATASET), pixmill.open(DATASET, "test")
    assert (train.images.shape, len(test), train.classes) == ((8, 3, 4, 6), 2, ["cat", "狗"])
    assert [train.classes[label] for label in train.labels] == [key.split("/")[0] for key in train.keys]
    assert hashlib.sha256(train.images.tobytes() + test.images.tobytes()).hexdigest()[:16] == "719faff56992f7a0"
    assert train.mean == pytest.approx(train.images.mean((0, 2, 3)) / 255)


def test_it_takes_an_append(tmp_path):
    out = shutil.copytree(DATASET, tmp_path / "out")
    assert pixmill.append(class_folders(tmp_path / "week", {"狗": 1}), out).kept == 11
    assert (pixmill.open(out).images[:8] == pixmill.open(DATASET).images).all()
    assert pixmill.verify(out).ok
