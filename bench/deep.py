"""Race the conversion of deep pixels against pool scripts with tifffile and OpenCV.

    python bench/deep.py [--count 2000] [--jobs raw lzw zlib png]

"png" is 16-bit grey PNGs of 1024 px, and the others are 13-band uint16 TIFFs of 256 px. All become rows of 128 px.
The script decodes, resizes with OpenCV's area filter, writes into one npy file, and sums each channel. pixmill
uses its default, Lanczos. Each runs as a command on all cores, with the files in the page cache.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from multiprocessing import Pool
from pathlib import Path

import cv2
import numpy as np
import tifffile

SIDE, DISTINCT = 128, 4
JOBS = {**dict.fromkeys(("raw", "lzw", "zlib"), (13, 256, "tif")), "png": (1, 1024, "png")}


def write_files(job, count, root):
    bands, side, extension = JOBS[job]
    (root / "a").mkdir(parents=True)
    for number in range(count):
        path = root.with_name(f"{number % DISTINCT}.{extension}")
        if number < DISTINCT:
            rng = np.random.default_rng(number)
            smooth = cv2.resize(rng.uniform(300, 4000, (16, 16, bands)), (side, side))
            values = (smooth + rng.normal(0, 20, smooth.shape)).astype(np.uint16)
            if extension == "png":
                cv2.imwrite(str(path), values)
            else:
                layout = {"photometric": "minisblack", "planarconfig": "contig"}
                tifffile.imwrite(path, values, compression=None if job == "raw" else job, **layout)
        (root / f"a/{number}.{extension}").symlink_to(path)


def script_row(path):
    cv2.setNumThreads(0)
    image = tifffile.imread(path, maxworkers=1) if path.endswith("tif") else cv2.imread(path, cv2.IMREAD_UNCHANGED)
    row = np.atleast_3d(cv2.resize(image, (SIDE, SIDE), interpolation=cv2.INTER_AREA)).transpose(2, 0, 1).copy()
    floats = row.reshape(len(row), -1).astype(np.float64)
    return row, np.array([floats.sum(axis=1), np.einsum("cn,cn->c", floats, floats)])


def script(job, root):
    paths, totals = sorted(map(str, root.glob("a/*"))), 0
    rows = np.lib.format.open_memmap(f"{root}.npy", "w+", np.uint16, (len(paths), JOBS[job][0], SIDE, SIDE))
    with Pool() as pool:
        for number, (row, sums) in enumerate(pool.imap(script_row, paths, 16)):
            rows[number], totals = row, totals + sums
    rows.flush()


def seconds(*command):
    """Return the wall time and the CPU time of a command."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run([sys.executable, *map(str, command)], check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() - start, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=[*JOBS])
    parser.add_argument("--script", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.script:
        script(arguments.jobs[0], arguments.script)
        return
    flags = ["--size", SIDE, "--dtype", "uint16", "--channels", "all", "--split", "train"]
    for job in arguments.jobs:
        with tempfile.TemporaryDirectory() as folder:
            write_files(job, arguments.count, root := Path(folder, "files"))
            ours = seconds("-m", "pixmill", "convert", root, Path(folder, "out"), *flags)
            theirs = seconds(__file__, "--jobs", job, "--script", root)
        for clock, own, other in zip(("wall", "CPU"), ours, theirs, strict=True):
            print(f"{job:6}{clock:5} pixmill {own:6.2f} s, script {other:6.2f} s: {other / own:.2f}x")


if __name__ == "__main__":
    main()
