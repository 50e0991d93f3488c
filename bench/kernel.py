"""Time the JPEG kernel on one core, and measure its fidelity, on the JPEGs under a folder.

    python bench/kernel.py FOLDER [--size 32 64 224] [--portable]

Times are thread CPU time, the best of several rounds for each file, with the contestants alternating. "floor" is
Pillow's decode alone at twice the size or more (`draft`), with no resize: a peer on libjpeg-turbo pays at least that.
"""

import argparse
import io
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image

from pixmill import native


def run_kernel(kernels, decoder, data, out):
    """Orientation is left out on both sides, as it changes neither time nor fidelity."""
    probed = kernels.probe(data)
    size = out.shape[1]
    return bool(probed) and decoder.decode(data, 1, "lanczos", [(out, (0, 0, *probed[:2]), (0, 0, size, size))])


def run_floor(data, size):
    image = Image.open(io.BytesIO(data))
    image.draft("RGB", (2 * size, 2 * size))
    image.load()


def exact_row(data, size):
    image = Image.open(io.BytesIO(data)).convert("RGB")
    return np.asarray(image.resize((size, size), Image.Resampling.LANCZOS)).transpose(2, 0, 1)


def milliseconds(function, *arguments):
    start = time.thread_time()
    function(*arguments)
    return (time.thread_time() - start) * 1000


def decibels(squared_error):
    return 10 * np.log10(255**2 / max(squared_error, 1e-9))


def fidelity(ours, exact):
    """Pooled and worst PSNR, and the largest bias of a channel's mean or standard deviation on the 0-1 scale."""
    errors = [np.mean((a.astype(np.float32) - b) ** 2) for a, b in zip(ours, exact, strict=True)]
    gaps = [abs(of(ours[:, c]) - of(exact[:, c])) for of in (np.mean, np.std) for c in range(3)]
    return decibels(np.mean(errors)), decibels(max(errors)), max(gaps) / 255


def report(kernels, decoder, files, size, rounds):
    out = np.zeros((3, size, size), np.uint8)
    taken, rows = [], []
    for data in files:
        if run_kernel(kernels, decoder, data, out):
            taken.append(data)
            rows.append(out.copy())
    if not taken:
        return f"{size:5} {0:5}/{len(files):<5}"
    times = [
        [
            [milliseconds(run_kernel, kernels, decoder, data, out) for data in taken],
            [milliseconds(run_floor, data, size) for data in taken],
        ]
        for _ in range(rounds)
    ]
    kernel, floor = np.min(times, axis=0).mean(axis=1)
    pooled, worst, bias = fidelity(np.stack(rows), np.stack([exact_row(data, size) for data in taken]))
    speed = f"{kernel:9.3f} {floor:9.3f} {floor / kernel:6.1f}"
    return f"{size:5} {len(taken):5}/{len(files):<5} {speed} {pooled:9.1f} {worst:8.1f} {bias:8.5f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--size", type=int, nargs="+", default=[32, 64, 224])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--limit", type=int, default=1000, help="use at most this many files")
    parser.add_argument("--portable", action="store_true", help="forgo AVX2")
    arguments = parser.parse_args()
    kernels = native.load()
    if kernels is None:
        sys.exit("the kernels are not built; reinstall pixmill with a C compiler present")
    paths = sorted(path for path in arguments.folder.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
    if not paths:
        sys.exit(f"no .jpg or .jpeg file under {arguments.folder}")
    files = [path.read_bytes() for path in paths[: arguments.limit]]
    decoder = kernels.Decoder(portable=arguments.portable)
    print(f"{len(files)} files, {np.mean([len(data) for data in files]) / 1000:.0f} kB each, {decoder.instructions}")
    print(" size       taken kernel ms  floor ms  ratio pooled dB worst dB     bias")
    for size in arguments.size:
        print(report(kernels, decoder, files, size, arguments.rounds))


if __name__ == "__main__":
    main()
