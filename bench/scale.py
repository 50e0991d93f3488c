"""Time and private memory at scale. Memory is sampled from outside, over the whole tree of processes."""

import argparse
import json
import os
import shutil
import struct
import subprocess
import sys
import tempfile
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

import pixmill
from corpus import link_corpus
from page_cache import evict
from pixmill.base.hashing import hash_texts
from pixmill.imaging.sample import draw_sample
from pixmill.pipeline import stamps
from pixmill.pipeline.decode.order import final_order, sort_keys
from pixmill.pipeline.decode.shards import outcome_dtype
from pixmill.pipeline.placement.dataset_warnings import dataset_warnings
from pixmill.pipeline.placement.place import Candidates, place
from pixmill.settings.recipe import Recipe
from pixmill.sources.fs.folder import FolderFiles
from pixmill.sources.fs.tree import TreeBuilder
from pixmill.store.npy import create_map
from pixmill.system.machine import private_memory


@contextmanager
def measured(title: str, with_self: bool = False) -> Iterator[None]:
    me, peak, done = psutil.Process(), [0], threading.Event()

    def watch() -> None:
        while not done.wait(0.05):
            with suppress(psutil.Error):
                processes = me.children(recursive=True) + [me] * with_self
                peak[0] = max(peak[0], sum(private_memory(process.pid) for process in processes))

    threading.Thread(target=watch, daemon=True).start()
    started = time.perf_counter()
    yield
    done.set()
    print(f"{title}: {time.perf_counter() - started:.1f} s, peak {peak[0] / 1e6:.0f} MB", flush=True)


def run(*arguments: object) -> dict:
    command = [sys.executable, "-m", "pixmill", *map(str, arguments), "--json", "--quiet"]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return json.loads(done.stdout)


def write_distinct_pngs(folder: Path, numbers: range) -> None:
    """32x32, with each file's number in its last pixels, a thousand to a class."""

    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    head = b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + struct.pack(">IIBBBBB", 32, 32, 8, 2, 0, 0, 0))
    rows = b"".join(b"\0" + bytes(range(row, row + 96)) for row in range(32))[:-4]
    for number in numbers:
        if number == numbers[0] or number % 1000 == 0:
            os.makedirs(f"{folder}/class{number // 1000}", exist_ok=True)
        pixels = zlib.compress(rows + struct.pack(">I", number), 0)
        with open(f"{folder}/class{number // 1000}/image_{number:08d}.png", "wb") as file:
            file.write(head + chunk(b"IDAT" + pixels) + chunk(b"IEND"))


def growth(work: Path) -> None:
    """100,000 and 1,000,000 files, then 1% more by append. Only cold runs are sure to meet the cache alike."""
    for numbers in (range(100_000), range(100_000, 1_000_000)):
        write_distinct_pngs(work / "src", numbers)
        for is_cold in (False, True):
            shutil.rmtree(work / "out", ignore_errors=True)
            os.sync()
            if is_cold:
                for path in work.glob("src/*/*"):
                    evict(path)
            with measured(f"convert {numbers.stop:,} images, {'cold' if is_cold else 'just written'}"):
                assert run("convert", work / "src", work / "out")["kept"] == numbers.stop
    write_distinct_pngs(work / "src", range(1_000_000, 1_010_000))
    loader = pixmill.Loader(pixmill.open(work / "out"), batch_size=4096, normalize=False)
    expected = [zlib.crc32(images) for images, _ in loader]
    loader.set_epoch(0)
    batches = iter(loader)
    seen = [zlib.crc32(next(batches)[0]) for _ in range(len(expected) // 2)]
    with measured("append 10,000 more"):
        decoded = run("append", work / "src", work / "out", "--new-classes")["decoded"]
    seen += [zlib.crc32(images) for images, _ in batches]
    print(f"it decoded {decoded:,}; an epoch that ran across it was {'unchanged' if seen == expected else 'CHANGED'}")


def keys(work: Path, count: int = 10_000_000) -> None:
    """Scan and placement on made-up keys, without files."""
    recipe = Recipe()
    with measured(f"scan {count:,} keys", with_self=True):
        builder = TreeBuilder()
        for label in range(1000):
            folder = builder.folder(b"n%08d" % label)
            for number in range(count // 1000):
                builder.add(b"n%08d/image_%08d.jpg" % (label, number), folder, 100_000 + number, number)
        tree = builder.finish(FolderFiles(b""))
        listing = replace(tree.images, labels=tree.folder_of, classes=tuple(map("/".join, tree.folders)))
        del builder, tree
        listing = replace(listing, sources=("made-up",)).mapped(work)
        order = sort_keys(listing, hashes := hash_texts(listing.keys), recipe)
    identities = stamps.identify(listing)  # A conversion holds these from before it decodes.
    outcomes = create_map(work / "outcomes.npy", outcome_dtype(recipe), (count,))
    outcomes["pixels"][:, 0, 0] = order
    with measured("place them", with_self=True):
        columns = listing.labels, listing.splits, listing.groups, outcomes["pixels"], outcomes["fault"] == 0
        placement = place(Candidates(listing.keys, hashes, *columns), recipe)
        assert not list(dataset_warnings(listing, outcomes, placement, recipe))
        final_order(order)
    print(f"{len(identities):,} keys; splits:", np.bincount(placement.splits).tolist())


def large_output(work: Path) -> None:
    """6 GB of rows within 512 MiB."""
    draw_sample(work / "drawn", count=500, size=(224, 224), file_type="png")
    source = link_corpus(sorted((work / "drawn").glob("*/*")), 40_000, work / "src")
    with measured("convert to 6 GB with --memory 512M"):
        run("convert", source, work / "out", "--size", 224, "--format", "npy", "--memory", "512M")


def large_images(work: Path) -> None:
    """Four 150-megapixel files, of which the budget holds one, among small ones."""
    draw_sample(work / "src", count=200)
    Image.new("RGB", (15_000, 10_000), "teal").save(work / "large.png", compress_level=1)
    for folder in sorted((work / "src").iterdir())[:4]:
        (folder / "large.png").symlink_to(work / "large.png")
    with measured("convert with four 150-megapixel PNGs and --memory 1536M"):
        assert run("convert", work / "src", work / "out", "--memory", "1536M")["kept"] == 204


def full_disk(work: Path) -> None:
    """A tmpfs that something else fills while shards are written, then while they are merged. It needs root."""
    draw_sample(work / "src", count=2000)
    disk, expected = work / "disk", pixmill.convert(work / "src", work / "whole", size=64).out / "SHA256SUMS"
    disk.mkdir()

    class Filler(pixmill.Observer):
        def advanced(self, stage: str, done: int, total: int, memory: int) -> None:
            if done and (stage == "decode") and (done == total or moment == "shards"):
                with suppress(OSError), open(disk / "filler", "ab", buffering=0) as file:
                    while True:
                        file.write(bytes(1 << 20))

    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=100M", "tmpfs", disk], check=True)
    try:
        for moment in ("shards", "merge"):
            try:
                pixmill.convert(work / "src", disk / "out", size=64, observer=Filler())
            except pixmill.RunError as error:
                print(f"full during the {moment}: {error}")
            (disk / "filler").unlink()
        decoded = run("convert", work / "src", disk / "out", "--size", 64)["decoded"]
        is_right = (disk / "out" / "SHA256SUMS").read_text() == expected.read_text() and pixmill.verify(disk / "out").ok
        print(f"with room again it decoded {decoded} images, and the dataset is {'right' if is_right else 'WRONG'}")
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def main() -> None:
    parts = {part.__name__: part for part in (growth, keys, large_output, large_images, full_disk)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    for name in parser.parse_args().parts:
        with tempfile.TemporaryDirectory() as work:
            parts[name](Path(work))


if __name__ == "__main__":
    main()
