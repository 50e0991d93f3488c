"""What it costs to edit or append one row of a million, beside hashing the files that this changes.

The rows are noise, and are written directly. Each command runs as a user types it. Its CPU time includes Python's
start, which the first line gives. With `--classes N`, it times the commands on a dataset of N classes instead.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
from PIL import Image

import pixmill
from pixmill.base.columns import TextColumn
from pixmill.base.hashing import hash_texts
from pixmill.store.digests import digests
from pixmill.store.files import file_checksum
from pixmill.store.manifest import Manifest, Moments
from pixmill.store.preview import preview_png
from pixmill.store.split import DETAIL
from pixmill.store.streaming import RowSource
from pixmill.store.writer import Contents, write_dataset
from pixmill.targets.classes import LabelOnly


def draw_photo(path: Path, seed: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.random.default_rng(seed).integers(256, size=(40, 40, 3), dtype=np.uint8)).save(path)


def build(root: Path, rows: int, side: int, cifar: bool) -> None:
    for number in range(10):
        draw_photo(root / f"photos/class{number}/0.png", number)
    template = pixmill.convert(root / "photos", root / "small", size=side, workers=1).manifest
    numbers, details, totals = np.arange(rows), np.zeros(rows, DETAIL), np.zeros((rows, 2, 3), np.uint32)
    keys, is_test = TextColumn.of(f"class{row % 10}/{row:07}.jpg" for row in range(rows)), numbers // 10 % 5 == 0
    details["width"] = details["height"] = side
    details["group"] = details["content"] = hash_texts(keys)
    noise = np.random.default_rng(0).integers(256, size=(1009, 3, side, side), dtype=np.uint8)
    noise[:, 0, 0, :4] = 0
    sums = np.stack([(noise.astype(np.uint32) ** power).sum(axis=(2, 3)) for power in (1, 2)], axis=1)

    def read(chosen: np.ndarray, into: np.ndarray) -> None:
        """Each row has its number in its first four bytes, so that no two are alike."""
        window, marks = into.reshape(-1, 3, side, side), chosen.astype("<u4").view("u1").reshape(-1, 4)
        window[:], totals[chosen] = noise[chosen % 1009], sums[chosen % 1009]
        window[:, 0, 0, :4] = marks
        totals[chosen, :, 0] += np.column_stack([(marks.astype("u4") ** n).sum(axis=1, dtype="u4") for n in (1, 2)])
        details["pixels"][chosen] = digests(window)

    def moments() -> Moments:
        return Moments(
            int((~is_test).sum()) * side * side, *map(tuple, totals[~is_test].sum(axis=0, dtype="u8").tolist())
        )

    columns = numbers, 2 * is_test, numbers % 10, np.zeros(rows, bool), keys, LabelOnly()
    source = RowSource(np.broadcast_to(3 * side * side, rows), read)
    contents = Contents(*columns, details.__getitem__, moments)
    write_dataset(
        root / "out", replace(template, files={}), contents, [source], cifar=cifar, draw=preview_png, advanced=int
    )


def children() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def measure(title: str, out: Path, *words: object) -> None:
    before, began, used = Manifest.read(out).files, time.monotonic(), children()
    subprocess.run([sys.executable, "-m", "pixmill", *map(str, words), "--quiet"], check=True)
    wall, cpu = time.monotonic() - began, children() - used
    changed = [name for name, seal in Manifest.read(out).files.items() if seal != before.get(name)]
    began = time.process_time()
    size = sum(file_checksum(out / name).size for name in changed)
    hashing = time.process_time() - began
    print(
        f"{title:22} {wall:6.2f} s {cpu:6.2f} s of CPU {size / 1e6:8.1f} MB changed, hashed in {hashing:5.2f} s of CPU"
    )


def time_commands_by_classes(root: Path, classes: int) -> None:
    """Time each command on a dataset with two tiny images in each class. All should be linear in the classes."""
    names, noise = [f"c{number}" for number in range(classes)], np.random.default_rng(0)
    for name in names:
        (root / "photos" / name).mkdir(parents=True)
        for number in range(2):
            Image.fromarray(noise.integers(256, size=(8, 8, 3), dtype=np.uint8)).save(
                root / f"photos/{name}/{number}.png"
            )
    out, table = root / "out", root / "fix.csv"
    table.write_text("key,label\n" + "".join(f"{name}/0.png,{other}\n" for name, other in pairwise(names)))
    draw_photo(root / "week/c3/one.png", 99)
    renaming = "names = pixmill.open(out).classes; pixmill.edit(out, rename={name: name + 'x' for name in names})"
    commands: dict[str, list[object] | str] = {
        "convert": ["convert", root / "photos", out, "--size", 8, "--split", "train=0.5,test=0.5"],
        "info": ["info", out],
        "verify": ["verify", out],
        "open": "pixmill.open(out)[0]",
        "export cifar10": ["export", out, root / "batches", "--format", "cifar10"],
        "export folder": ["export", out, root / "folders", "--format", "folder"],
        "audit": ["audit", out],
        "append a row": ["append", root / "week", out],
        "rename a class": ["edit", out, "--rename", "c1=other"],
        "merge two classes": ["edit", out, "--merge", "c4=c5"],
        "relabel in every class": ["edit", out, "--labels", table],
        "drop a class": ["edit", out, "--drop-class", "c2"],
        "split again": ["edit", out, "--split", "train=0.8,val=0.2"],
        "rename every class": renaming,
    }
    for title, words in commands.items():
        script = ["-c", f"import pixmill; out = {str(out)!r}; {words}"]
        arguments, used = script if isinstance(words, str) else ["-m", "pixmill", *map(str, words)], children()
        done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=False)
        if done.returncode:
            sys.exit(done.stderr)
        print(f"{title:22} {children() - used:6.2f} s of CPU", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--size", type=int, default=32, help="32 takes 3 GB for each copy")
    parser.add_argument("--cifar", action="store_true", help="with the CIFAR copy")
    parser.add_argument("--folder", type=Path, help="where the dataset is made")
    parser.add_argument("--classes", type=int, help="time every command on this many classes")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        root, out = Path(folder), Path(folder) / "out"
        if options.classes:
            time_commands_by_classes(root, options.classes)
            return
        build(root, options.rows, options.size, options.cifar)
        train, test = (pixmill.open(out, split).keys[-1] for split in ("train", "test"))
        (root / "fix.csv").write_text(f"key,label\n{train},class0\n")
        draw_photo(root / "week/class3/one.png", 99)
        measure("an edit of nothing", root / "small", "edit", root / "small", "--rename", "class0=class0")
        measure("relabel a train row", out, "edit", out, "--labels", root / "fix.csv")
        measure("rename a class", out, "edit", out, "--rename", "class1=other")
        measure("drop a test row", out, "edit", out, "--drop-key", test)
        measure("append a train row", out, "append", root / "week", out, "--source-splits", "train")
        assert pixmill.verify(out).ok


if __name__ == "__main__":
    main()
