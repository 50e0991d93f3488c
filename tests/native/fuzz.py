"""Fuzz the C kernels with libFuzzer, ASan and UBSan. Needs clang and its sanitizer runtimes."""

import argparse
import io
import itertools
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from pictures import drawing, encode, photo, resampled
from PIL import Image

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
NATIVE = ROOT / "engine" / "pixmill" / "native"
FLAGS = [
    "-O2",
    "-gline-tables-only",
    # Unrolled, each check stands many times over, which is slow to build.
    *("-fno-unroll-loops", "-mllvm", "-pragma-unroll-threshold=0"),
    "-fsanitize=fuzzer,address,undefined",
    "-fno-sanitize-recover=all",
    "-fno-sanitize-coverage=trace-cmp",  # Tracing comparisons makes the inner loops several times slower.
    "-Wno-pass-failed",
    "-DFUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION",
]
STEP_KINDS = 29
LINES = [(0, 0, 0), (0, 3, -1), (0, 4, 1), (0, 6, 4), (2, 1, -1), (8, 0, 0)]
"""The bits of an index, the step of the filters, and the filter."""


def seed_files():
    exif = Image.Exif()
    exif.update({0x010F: "a camera maker", 0x0112: 6})
    for subsampling, progressive, restart in itertools.product(range(3), [False, True], [0, 3]):
        coding = {"subsampling": subsampling, "progressive": progressive, "restart_marker_blocks": restart}
        yield encode(photo(41, 27), quality=70, exif=exif, optimize=True, **coding)
        yield encode(photo(33, 50).convert("L"), quality=95, xmp=b'tiff:Orientation="3"', **coding)
        yield encode(drawing(64, 64), quality=30, **coding)
    # Long enough to be split among lanes, with full blocks and long codes.
    yield encode(photo(72, 64, grain=40), quality=100)
    yield encode(photo(160, 120, grain=12), quality=90, restart_marker_rows=5)
    yield encode(photo(48, 40, grain=40), quality=100, progressive=True)
    # Large enough for an index with several entries in a row, and more rows than the ring of them holds.
    for subsampling, restart in itertools.product(range(3), [0, 2]):
        yield encode(photo(88, 136, grain=9), quality=80, subsampling=subsampling, restart_marker_blocks=restart)
    for subsampling, across, down in [(1, 1, 2), (2, 4, 1), (2, 1, 4)]:
        yield resampled(encode(photo(64, 48), subsampling=subsampling), across, down)


def write_seeds(folder):
    rng = np.random.default_rng(0)
    for number, data in enumerate(seed_files()):
        for copy in range(2):
            (folder / f"jpeg-{number}-{copy}").write_bytes(data + rng.bytes(8))
    for layout, (bits, step, filter) in itertools.product(range(8), LINES):
        head = bytes([20 + layout, 39, layout, bits, step, filter + 1, 255, 255 - layout, 1 + 4 * (filter == 1)])
        pixels = rng.integers(0, 5 if filter < 0 else 256, 4600, np.uint8).tobytes()
        (folder / f"lines-{layout}-{bits}-{step}").write_bytes(head + pixels + rng.bytes(8))
    for kind in range(STEP_KINDS):
        steps = rng.integers(0, 256, (2, 24), np.uint8)
        steps[:, 0] = kind
        (folder / f"steps-{kind}").write_bytes(b"S" + rng.bytes(3) + steps.tobytes() + rng.bytes(8))
    for number, image in enumerate([photo(48, 40, grain=40), drawing(64, 48)]):
        with Image.open(io.BytesIO(data := encode(image, "TIFF", compression="tiff_lzw"))) as tiff:
            strip = data[tiff.tag_v2[273][0] :][: tiff.tag_v2[279][0]]
        (folder / f"lzw-{number}").write_bytes(strip + (3 * image.width * image.height - 1).to_bytes(8, "little"))


def build(binary):
    sources = [path for folder in ("jpeg", "lines", "resize") for path in sorted(NATIVE.glob(f"{folder}/*.c"))]
    sources += [path for path in sorted(NATIVE.glob("batch/*.c")) if path.name != "module.c"]
    sources += [NATIVE / "masks" / "samples.c"]
    compiler = os.environ.get("CLANG", "clang")

    def compiled(source):
        target = binary.with_name(f"{source.parent.name}-{source.stem}.o")
        wraps = ["-fwrapv"] * (source.parent.name == "batch")  # Wild records may overflow, as its own build allows.
        subprocess.run([compiler, *FLAGS, *wraps, f"-I{NATIVE}", "-c", source, "-o", target], check=True)
        return target

    with ThreadPoolExecutor(os.cpu_count()) as threads:
        objects = list(threads.map(compiled, [HERE / "fuzz_target.c", HERE / "fuzz_batch.c", *sources]))
    subprocess.run([compiler, *FLAGS, *objects, "-o", binary], check=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    length = parser.add_mutually_exclusive_group(required=True)
    length.add_argument("--seconds", type=int, help="explore for this long, adding to the kept corpus")
    length.add_argument("--runs", type=int, help="try this many inputs from the seeds alone, with a fixed random seed")
    parser.add_argument("--dir", type=Path, default=ROOT / "build" / "fuzz", help="for the binary, corpus and findings")
    arguments = parser.parse_args()
    binary, seeds, corpus = (arguments.dir / name for name in ("fuzzer", "seeds", "corpus"))
    for folder in (seeds, corpus):
        folder.mkdir(parents=True, exist_ok=True)
    write_seeds(seeds)
    build(binary)
    command = [binary, "-timeout=25", "-max_len=20000", "-verbosity=0", "-print_final_stats=1"]
    command.append(f"-artifact_prefix={arguments.dir}/")
    if arguments.runs is None:
        command += [f"-max_total_time={arguments.seconds}", corpus, seeds]
    else:
        command += [f"-runs={arguments.runs}", "-seed=1", "-seed_inputs=" + ",".join(map(str, sorted(seeds.iterdir())))]
    return subprocess.run(command).returncode


if __name__ == "__main__":
    sys.exit(main())
