"""The time and the private memory of an audit of a million 32 px rows, and whether it still finds planted copies.

python bench/audit_scale.py cifar-10-batches-py/data_batch_1 million

The folder (6 GB) is built if it is missing. Each row is a blend of three images of the batch, so no two are the same.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import pixmill
from audit_duplicates import disguise
from pixmill.base.columns import TextColumn
from pixmill.imaging.sums import channel_sums
from pixmill.store.digests import digests
from pixmill.store.manifest import Moments
from pixmill.store.preview import preview_png
from pixmill.store.split import DETAIL
from pixmill.store.streaming import RowSource
from pixmill.store.writer import Contents, write_dataset
from pixmill.system.machine import private_memory
from pixmill.targets.classes import LabelOnly

PLANTED = 1000


def build(batch, out, rows):
    """The first rows of test are disguised copies of the first of train."""
    ds, rng = pixmill.open(batch), np.random.default_rng(0)
    thirds, train, numbers = np.asarray(ds.images) // 3, rows - rows // 5, np.arange(rows)
    picks, shifts = rng.integers(len(ds), size=(rows, 3)), rng.integers(32, size=(rows // PLANTED + 1, 3, 2))
    details, sums = np.zeros(rows, DETAIL), np.zeros((rows, 2, 3), np.uint64)
    details["width"] = details["height"] = 32

    def blend(row):
        return sum(np.roll(thirds[picks[row, n]], shifts[row // PLANTED, n], (1, 2)) for n in range(3))

    planted = [disguise(blend(row).transpose(1, 2, 0), rng).transpose(2, 0, 1) for row in range(PLANTED)]

    def read(chosen, into):
        window = into.reshape(-1, 3, 32, 32)
        window[:] = [planted[row - train] if 0 <= row - train < PLANTED else blend(row) for row in chosen]
        details["pixels"][chosen], sums[chosen] = digests(window), np.stack(channel_sums(window), axis=1)

    places = np.where(numbers < train, numbers, numbers - train)
    names = (f"{'train' if n < train else 'test'}/{ds.classes[p % 10]}/{p:07}.png" for n, p in enumerate(places))
    contents = Contents(
        order=numbers,
        splits=2 * (numbers >= train),
        labels=places % 10,
        placeholders=np.zeros(rows, bool),
        keys=TextColumn.of(names),
        targets=LabelOnly(),
        details=details.__getitem__,
        moments=lambda: Moments(train * 1024, *map(tuple, sums[:train].sum(axis=0).tolist())),
    )
    source = RowSource(np.full(rows, 3072), read)
    write_dataset(out, ds.manifest, contents, source, cifar=True, draw=preview_png, advanced=lambda _: None)


def measure(out):
    with tempfile.TemporaryDirectory() as folder, Path(folder, "json").open("w+") as result:
        files = ["--html", f"{folder}/page.html", "--csv", f"{folder}/findings.csv"]
        began, peak = time.perf_counter(), 0
        process = subprocess.Popen([sys.executable, "-m", "pixmill", "audit", out, "--json", *files], stdout=result)
        while process.poll() is None:
            peak = max(peak, private_memory(process.pid))
            time.sleep(0.02)
        seconds = time.perf_counter() - began
        result.seek(0)
        facts = json.load(result)
    leaks = [each for each in facts["findings"] if each["finding"] == "leak"]
    found = sum(each["key"].partition("/")[2] == each["other_key"].partition("/")[2] for each in leaks)
    print(f"{sum(facts['splits'].values()):,} rows in {seconds:.0f} s and {peak / 1e6:.0f} MB of private memory")
    print(f"found {found} of {PLANTED} planted copies; all findings: {facts['finding_counts']}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("batch", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--build-only", action="store_true")
    options = parser.parse_args()
    if not options.out.exists():
        build(options.batch, options.out, options.rows)
    if not options.build_only:
        measure(options.out)
