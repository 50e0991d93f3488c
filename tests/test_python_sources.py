"""Datasets and iterables of the calling program, as sources."""

import io
import os
import subprocess
import sys
import threading
import time
import tracemalloc

import numpy as np
import pytest
from PIL import Image

import pixmill
from making import write_files
from pixmill.pipeline import fetching
from slow_data import Slow, pixels, png


def convert(data, out, **keywords):
    return pixmill.convert(data, out, **{"size": 8, "workers": 1, **keywords})


def rows(out):
    """Each key's split, class name, label and HWC pixels."""
    found = {}
    for split in ("train", "val", "test"):
        if (out / split).exists():
            data = pixmill.open(out, split)
            for key, label, image in zip(data.keys, data.labels, data.images, strict=True):
                found[key] = split, data.classes[label] if label >= 0 else None, label, image.transpose(1, 2, 0).copy()
    return found


def check(out, wanted):
    """`wanted` has each key's picture number and label."""
    found = rows(out)
    assert found.keys() == wanted.keys()
    for key, (number, label) in wanted.items():
        assert found[key][1 if isinstance(label, str) else 2] == label
        np.testing.assert_array_equal(found[key][3], pixels(number))
    assert not (out / ".pixmill").exists() and pixmill.verify(out)


def folder(root):
    wanted = {f"{name}/{number}.png": (number, name) for number, name in enumerate(("dog", "cat") * 3)}
    write_files(root, {key: png(number) for key, (number, _) in wanted.items()})
    return wanted


class Interrupting(pixmill.Observer):
    def advanced(self, stage, done, total, memory):
        if stage == "scan" and done > total // 2:
            raise KeyboardInterrupt


def test_every_form_of_image_gives_the_same_pixels(tmp_path):
    (tmp_path / "0.png").write_bytes(png(0))
    forms = [
        lambda n: tmp_path / "0.png",
        png,
        lambda n: Image.open(io.BytesIO(png(n))),
        lambda n: Image.fromarray(pixels(n)),
        lambda n: Image.fromarray(pixels(n)).convert("RGBA"),
        pixels,
        lambda n: pixels(n).transpose(2, 0, 1),
        lambda n: pixels(n) / 255,
        lambda n: pixels(n).astype(np.int64),
        lambda n: {"bytes": png(n), "path": None},
    ]
    convert(((form(n), np.int64(n + 5)) for n, form in enumerate(forms)), tmp_path / "out")
    check(tmp_path / "out", {str(n) if n else "0.png": (n, n + 5) for n in range(len(forms))})


def test_grey_and_deep_images(tmp_path):
    grey = pixels(0)[:, :, 0]
    convert([grey, grey[None], grey[:, :, None], Image.fromarray(grey), grey * np.uint16(257)], tmp_path / "out")
    assert [(row[3] == grey[:, :, None]).all() and row[2] == -1 for row in rows(tmp_path / "out").values()] == [
        True
    ] * 5


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ([np.zeros((3, 8, 3), np.uint8)], "HWC or CHW"),
        ([pixels(0) / 255, pixels(0) * 1.0], "item 1: .*value_range"),
        ([pixels(0) / 128 - 1], "value_range"),
        ([(pixels(0), 0.5)], "label is 0.5"),
        ([(0, pixels(0))], "label is of the type ndarray"),
        ([(pixels(0), 0, 0)], "3 parts"),
        ([np.zeros((2, 8, 8, 3))], "one image at a time"),
        ([{"image": pixels(0), "kind": 1}], "label_column"),
        ([None, 3], "none of 2 items"),
        ((pixels(1 // n) for n in (1, 0)), "ZeroDivisionError.*after 1 items"),
        ({"holdout": [pixels(0)]}, "train, val and test"),
        (pixels(0), "single image"),
    ],
)
def test_what_is_unclear_stops(tmp_path, data, words):
    with pytest.raises(pixmill.PixmillError, match=words):
        convert(data, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_range_of_floats_can_be_named(tmp_path):
    convert([(pixels(n) / 127.5 - 1, n) for n in range(2)], tmp_path / "out", value_range=(-1, 1))
    check(tmp_path / "out", {"0": (0, 0), "1": (1, 1)})


def test_splits_names_and_appending(tmp_path):
    out, items = tmp_path / "out", [(png(n), n % 2) for n in range(6)]
    assert pixmill.inspect({"train": items[:3], "validation": items[3:]}, size=8).splits == {"train": 3, "val": 3}
    convert({"train": items[:3], "validation": iter(items[3:4])}, out, classes=["dog", "cat"])
    assert not convert({"train": items[:3], "validation": items[3:4]}, out, classes=["dog", "cat"]).written
    assert pixmill.append({"validation": items[3:]}, out, workers=1).appended.added == 2
    check(out, {f"{('train', 'validation')[n // 3]}/{n % 3}": (n, ("dog", "cat")[n % 2]) for n in range(6)})
    assert rows(out)["validation/2"][0] == "val"
    pixmill.append({"train": [(png(9), "cat")]}, out, workers=1)
    assert len(rows(out)) == 7


def test_paths_keep_their_meaning(tmp_path):
    wanted = folder(tmp_path / "in")
    convert(iter([tmp_path / "in"]), tmp_path / "a")
    check(tmp_path / "a", wanted)
    pairs = [(tmp_path / "in" / key, name) for key, (_, name) in wanted.items()]
    convert([*pairs, pairs[0], (tmp_path / "in/gone.png", "cat")], tmp_path / "b")
    check(tmp_path / "b", {**wanted, "dog/0.png~2": (0, "dog")})


def test_bad_items_are_rejected_by_key(tmp_path):
    class Patchy:
        lock = threading.Lock()  # It cannot be pickled.

        def __len__(self):
            return 12

        def __getitem__(self, index):
            return {4: None, 5: b"text"}.get(index, pixels(index)), 0 // (index - 3)

    assert "ZeroDivisionError" in convert(Patchy(), tmp_path / "out").warnings[0]
    check(tmp_path / "out", {str(n): (n, 0) for n in range(12) if n not in (3, 4, 5)})
    assert [line.split(",")[0] for line in (tmp_path / "out/rejects.csv").read_text().split("\n")[1:4]] == [*"345"]


def test_an_iterator_is_not_held_in_memory(tmp_path):
    def frames():
        for number in range(100):
            yield np.full((400, 400, 3), number, np.uint8)
        assert tracemalloc.get_traced_memory()[1] < 16 << 20

    tracemalloc.start()
    try:
        convert(frames(), tmp_path / "out")
    finally:
        tracemalloc.stop()
    assert all((row[3] == int(key)).all() for key, row in rows(tmp_path / "out").items())


@pytest.mark.parametrize("room", [0, 1 << 30])
def test_workers_fetch_and_a_run_resumes_without_stale_items(tmp_path, monkeypatch, room):
    monkeypatch.setattr(fetching, "_SPOOL_BYTES", room)
    data, out = Slow(tmp_path), tmp_path / "out"
    with pytest.raises(KeyboardInterrupt):
        convert(data, out, observer=Interrupting(), scratch=tmp_path / "scratch")
    assert len(data.calls()) > 15
    (tmp_path / "4.png").write_bytes(png(99))
    convert(data, out)
    assert not [*(tmp_path / "scratch").iterdir()]
    assert 0 < len(data.calls()) - (0 if room else 30) < 20
    check(out, {str(n): (99 if n == 4 else n, "zyx"[n % 3]) for n in range(30)})


def test_a_class_of_the_main_module_resumes_in_a_new_process(tmp_path):
    script = """
import sys, time, numpy as np, pixmill
LEVELS = np.arange(40, dtype=np.uint8)
LEVELS[7] = int(sys.argv[2])
class Data:
    def __len__(self): return 40
    def __getitem__(self, index):
        time.sleep(0.006)
        return np.full((8, 8), LEVELS[index]), index % 2
class Watch(pixmill.Observer):
    def noted(self, text): print(text)
    def advanced(self, stage, done, *_):
        if sys.argv[1] == "stop" and done > 20: sys.exit()
pixmill.convert(Data(), "out", size=8, workers=1, observer=Watch())
"""

    def run(*words):
        return subprocess.check_output([sys.executable, "-c", script, *words], cwd=tmp_path, text=True)

    run("stop", "7")
    run("stop", "200")
    assert "had fetched" in run("go", "200")
    assert {key: row[3][0, 0, 0] for key, row in rows(tmp_path / "out").items()} == {
        str(n): 200 if n == 7 else n for n in range(40)
    }


def test_torchvision(tmp_path, monkeypatch):
    torch, vision = pytest.importorskip("torch"), pytest.importorskip("torchvision")
    wanted, open_folder = folder(tmp_path / "in"), vision.datasets.ImageFolder
    convert(open_folder(tmp_path / "in", vision.transforms.ToTensor()), tmp_path / "a")
    check(tmp_path / "a", wanted)
    convert(open_folder(tmp_path / "in", target_transform=lambda label: 1 - label), tmp_path / "b")
    check(tmp_path / "b", {key: (n, str(n % 2)) for key, (n, _) in wanted.items()})  # The names no longer hold.
    convert(torch.utils.data.TensorDataset(torch.tensor(pixels(0)[None]), torch.tensor([2])), tmp_path / "c")
    check(tmp_path / "c", {"0": (0, 2)})
    monkeypatch.setattr(Image, "open", None)
    halves = [torch.utils.data.Subset(open_folder(tmp_path / "in"), part) for part in ([0, 1, 2], [3, 4, 5])]
    convert({"train": halves[0], "test": halves[1]}, tmp_path / "d")
    check(tmp_path / "d", {f"{('test', 'train')[n % 2]}/{key}": (n, name) for key, (n, name) in wanted.items()})


def test_hugging_face(tmp_path, monkeypatch):
    datasets = pytest.importorskip("datasets")
    features = datasets.Features({"img": datasets.Image(), "kind": datasets.ClassLabel(names=["z", "unused", "a"])})
    columns = {"img": [{"bytes": png(n), "path": None} for n in range(6)], "kind": [0, 2] * 3}
    data, wanted = datasets.Dataset.from_dict(columns, features), {str(n): (n, "za"[n % 2]) for n in range(6)}
    data.save_to_disk(tmp_path / "saved")
    convert(data.with_transform(lambda batch: batch), tmp_path / "a", label_column="kind")
    check(tmp_path / "a", wanted)
    monkeypatch.setattr(Image, "open", None)
    splits = datasets.DatasetDict(train=datasets.load_from_disk(tmp_path / "saved"), test=data.select([5, 2]))
    convert(splits, tmp_path / "b")
    check(tmp_path / "b", {**{f"train/{key}": row for key, row in wanted.items()}, "test/0": (5, 2), "test/1": (2, 0)})
    convert(data.to_iterable_dataset(), tmp_path / "c")
    check(tmp_path / "c", wanted)


def test_a_dataset_of_tensors_and_maps_reaches_the_workers(tmp_path):
    torch, parent = pytest.importorskip("torch"), os.getpid()
    np.save(tmp_path / "images.npy", [*map(pixels, range(40))])

    class Data(torch.utils.data.Dataset):
        def __init__(self):
            self.classes, self.targets = ["b", "a"], torch.arange(40) % 2
            self.images = np.load(tmp_path / "images.npy", mmap_mode="r")

        def __len__(self):
            return 40

        def __getitem__(self, index):
            time.sleep(0.006)
            assert index < 3 or os.getpid() != parent
            return torch.tensor(self.images[index]).permute(2, 0, 1) / 255, self.targets[index]

    convert(Data(), tmp_path / "out", task="class")
    check(tmp_path / "out", {str(n): (n, "ba"[n % 2]) for n in range(40)})
