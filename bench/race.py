"""Races `pixmill convert`, as typed and with all its default outputs, against the tuned script and the OpenCV script.

Contestants are whole processes and take turns; each figure is the median of the rounds. Every image of a corpus is
different. Making the corpora takes some minutes, so keep them with --work.
"""

import argparse
import compileall
import logging
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import pixmill
from corpus import distinct_corpus, link_corpus, photos_in
from pixmill.imaging import simd
from pixmill.system.machine import usable_cores

HERE = Path(__file__).parent
TUNED_PIL = HERE.parent / "build" / "tuned-pil"
COUNTS = {
    "jpeg": 8_000,
    "progressive": 3_000,
    "jpeg64": 60_000,
    "12mp": 120,
    "png": 3_000,
    "rgba": 2_500,
    "grey1024": 2_000,
    "png96": 30_000,
    "masks": 2_000,
    "bmp": 4_000,
    "tiff": 3_000,
    "webp": 2_000,
}
"""The images in the corpus of each kind, which take pixmill some seconds on two cores."""
ROWS = [
    *("jpeg-32", "jpeg-224", "progressive-224", "jpeg64-32", "png-32", "png-224", "rgba-32", "rgba-224"),
    *("grey1024-224", "png96-32", "masks-256", "bmp-224", "tiff-224", "webp-224", "jpeg-pack", "12mp-pack"),
]
"""A kind of corpus and a size. A pack is raced against a conversion of the same files."""
PACK_AGAINST = {"jpeg": 64, "12mp": 224}
ON_STOCK_PILLOW = ("tiff", "webp")
"""Pillow-SIMD is built without these codecs."""


def tuned_environment() -> dict[str, str]:
    """One in which PIL is a whole Pillow-SIMD with AVX2. Where that cannot run, the script uses stock Pillow."""
    if reason := simd.obstacle():
        print(f"the tuned script runs on stock Pillow: {reason}")
        return dict(os.environ)
    if not (TUNED_PIL / "PIL").exists():
        print("building Pillow-SIMD for the tuned script; it needs the headers of libjpeg-turbo and zlib")
        command = [sys.executable, "-m", "pip", "install", "-q", "--no-cache-dir", "--no-deps", "--target", TUNED_PIL]
        subprocess.run([*command, "pillow-simd"], env={**os.environ, "CC": "cc -mavx2"}, check=True)
    return {**os.environ, "PYTHONPATH": str(TUNED_PIL)}


def time_process(command: list, out: Path, env: dict[str, str] | None = None) -> float:
    """Seconds for one run that writes below `out`, which is emptied first."""
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir()
    os.sync()
    started = time.perf_counter()
    done = subprocess.run(list(map(str, command)), env=env, capture_output=True, text=True)
    seconds = time.perf_counter() - started
    if done.returncode:
        raise SystemExit(done.stderr)
    return seconds


def fidelity(rows: np.ndarray, exact: np.ndarray) -> str:
    errors = np.array([np.mean((row.astype(float) - truth) ** 2) for row, truth in zip(rows, exact, strict=True)])
    if not errors.any():
        return "exact"
    pooled, worst = 10 * np.log10(255**2 / np.array([errors.mean(), errors.max()]))
    bias = max(np.abs(take(rows, (0, 2, 3)) - take(exact, (0, 2, 3))).max() for take in (np.mean, np.std)) / 255
    return f"{pooled:.1f} dB pooled, {worst:.1f} dB worst, bias {bias:.4f}"


def measure_fidelity(corpus: Path, size: int, work: Path) -> str:
    files = sorted(corpus.glob("[ci]*/*"))
    some = files[:: max(1, len(files) // 251)]
    links, images = link_corpus(some, len(some), Path(tempfile.mkdtemp(dir=work))), []
    for exact in (False, True):
        pixmill.convert(links, work / "check", size=size, split="train", format="npy", restart=True, exact=exact)
        images.append(pixmill.open(work / "check", in_memory=True).images)
    return fidelity(*images)


def contestants(kind: str, size: str, corpus: Path, out: Path, options: argparse.Namespace) -> dict[str, tuple]:
    """Each one's command and environment. Ours comes first."""
    convert = [sys.executable, "-m", "pixmill", "convert", corpus, out]
    if size == "pack":
        side = PACK_AGAINST[kind]
        return {"pixmill": ([*convert, "--pack"], None), f"--size {side}": ([*convert, "--size", side], None)}
    tuned = [sys.executable, HERE / "tuned_script.py", corpus, out / "rows.npy", size, usable_cores()]
    found = {
        "pixmill": ([*convert, "--size", size], None),
        "tuned": (tuned, None if kind in ON_STOCK_PILLOW else options.tuned),
        "OpenCV": ([sys.executable, HERE / "peers/with_opencv.py", corpus, out, size, usable_cores()], None),
    }
    if options.serial:
        found["serial"] = [sys.executable, HERE / "serial_script.py", corpus, out / "rows.npy", size], None
    return found


def race(row: str, photos: list[Path], corpora: Path, work: Path, options: argparse.Namespace) -> None:
    kind, size = row.split("-")
    count, out = options.count or COUNTS[kind], work / "out"
    corpus = distinct_corpus(kind, photos, count, corpora)
    for path in corpus.glob("*/*"):
        path.read_bytes()  # Into the page cache.
    commands = contestants(kind, size, corpus, out, options)
    times = {name: [] for name in commands}
    for _ in range(options.rounds):
        for name, (command, env) in commands.items():
            times[name].append(time_process(command, out, env))
    rates = {name: count / statistics.median(seconds) for name, seconds in times.items()}
    ours, *others = rates.values()
    figures = ", ".join(f"{name} {rate:,.0f}" for name, rate in rates.items())
    accuracy = "" if size == "pack" else f"; {measure_fidelity(corpus, int(size), work)}"
    print(f"{row:16} {ours / max(others):.2f}x  {figures} images/s{accuracy}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="JPEG photos; drawn ones without it")
    parser.add_argument("--rows", nargs="+", metavar="KIND-SIZE", default=ROWS, help=f"by default {' '.join(ROWS)}")
    parser.add_argument("--count", type=int, help="files in each corpus")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--work", type=Path, help="keep the corpora of these photos here")
    parser.add_argument("--serial", action="store_true", help="race the serial script too")
    options = parser.parse_args()
    compileall.compile_dir(Path(pixmill.__file__).parent, quiet=1)  # As installing it does.
    logging.getLogger("pixmill").setLevel(logging.ERROR)
    options.tuned = tuned_environment()
    with tempfile.TemporaryDirectory() as work:
        photos = photos_in(options.folder, Path(work))
        for row in options.rows:
            race(row, photos, options.work or Path(work), Path(work), options)


if __name__ == "__main__":
    main()
