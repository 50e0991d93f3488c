"""Time a shuffled epoch over a cold cache that exceeds `memory`, against the disk and against plain indexing. Linux.

    python bench/loader_cold.py [--gigabytes 4.3] [--work out/bench] [--rounds 3]

The process runs with RLIMIT_DATA at 1 GiB, and the file is evicted from the page cache before each contestant.
Bytes read come from the kernel's count for the process. The figures are medians of alternating rounds.
"""

import argparse
import resource
import statistics
import time
from pathlib import Path

import numpy as np
import psutil

import pixmill
from loader_data import noise_dataset
from page_cache import evict
from pixmill.store.split import images_name

ROW_BYTES, BATCH, RANDOM_ROWS = 3 * 32 * 32, 256, 2000


def sequential(out):
    buffer = bytearray(8 << 20)
    with open(out / images_name("train"), "rb", buffering=0) as file:
        return sum(iter(lambda: file.readinto(buffer), 0)) // ROW_BYTES


def random_indexing(out):
    ds = pixmill.open(out)
    return len(ds.images[np.random.default_rng().choice(len(ds), RANDOM_ROWS, replace=False)])


def shuffled_epoch(out):
    ds = pixmill.open(out)
    seen = np.zeros(len(ds), np.uint8)
    for _, _, index in pixmill.Loader(ds, BATCH, normalize=False, memory="512M", with_index=True):
        seen[index] += 1
    if (seen != 1).any():
        raise SystemExit("the epoch missed or repeated a sample")
    return len(ds)


def measure(contestant, out):
    """Rows a second, and the bytes read from the disk for each byte needed."""
    evict(out / images_name("train"))
    before, start = psutil.Process().io_counters().read_bytes, time.perf_counter()
    rows = contestant(out)
    seconds = time.perf_counter() - start
    return rows / seconds, (psutil.Process().io_counters().read_bytes - before) / (rows * ROW_BYTES)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--gigabytes", type=float, default=4.3)
    parser.add_argument("--work", type=Path, default=Path("out/bench"))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    out = noise_dataset(arguments.work, 32, int(arguments.gigabytes * 1e9 / ROW_BYTES))
    resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
    contestants = sequential, random_indexing, shuffled_epoch
    rounds = [[measure(contestant, out) for contestant in contestants] for _ in range(arguments.rounds)]
    rates = []
    for contestant, results in zip(contestants, zip(*rounds, strict=True), strict=True):
        rate, reads = map(statistics.median, zip(*results, strict=True))
        rates.append(rate)
        print(f"{contestant.__name__:16}{rate:12,.0f} rows/s{rate * ROW_BYTES / 1e6:8,.0f} MB/s  reads {reads:.3f}x")
    print(f"the epoch runs at {rates[2] / rates[0]:.2f}x the sequential rate and {rates[2] / rates[1]:.0f}x indexing")
    print(
        f"peak resident memory, mapped pages included: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MiB"
    )


if __name__ == "__main__":
    main()
