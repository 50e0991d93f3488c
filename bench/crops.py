"""Time random resized crops on one core, and measure their fidelity, on the JPEGs under a folder.

    python bench/crops.py FOLDER [--only originals progressive]

Times are thread CPU time for one image, the best of several rounds. "Pillow" is a full decode, crop and bilinear
resize of the same boxes, and is also the reference for the decibels.
"""

import argparse
import io
import math
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from pixmill import native
from pixmill.base.ragged import Ragged
from pixmill.imaging.cropping import crop_encoded, crop_pixels, survey
from pixmill.imaging.decode import decode
from pixmill.imaging.renderer import Renderer
from pixmill.settings.recipe import Recipe

RECIPE = Recipe(sizes=((64, 64),))
ONE_VIEW = [(224, (0.08, 1))]
TEN_VIEWS = 2 * [(224, (0.4, 1))] + 8 * [(96, (0.05, 0.4))]


def random_box(rng, width, height, scale):
    """As torchvision's RandomResizedCrop draws it."""
    for _ in range(10):
        area, ratio = width * height * rng.uniform(*scale), math.exp(rng.uniform(-math.log(4 / 3), math.log(4 / 3)))
        across, down = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
        if 0 < across <= width and 0 < down <= height:
            left, top = rng.integers(width - across + 1), rng.integers(height - down + 1)
            return left, top, left + across, top + down
    across, down = min(width, round(height * 4 / 3)), min(height, round(width * 4 / 3))
    left, top = (width - across) // 2, (height - down) // 2
    return left, top, left + across, top + down


def random_views(sizes, kinds):
    rng = np.random.default_rng(0)
    boxes = [np.array([random_box(rng, *size, scale) for size in sizes], float) for _, scale in kinds]
    return [(own, np.ones((len(sizes), 3, side, side), np.uint8)) for own, (side, _) in zip(boxes, kinds, strict=True)]


def upright(data):
    return decode(data, RECIPE, lambda _: None, False).image.convert("RGB")


def encode(image, **options):
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", **options)
    return buffer.getvalue()


def shrink(data):
    image = upright(data)
    image.thumbnail((512, 512))
    return encode(image, quality=90)


def sheets(files):
    """Stand-ins for a camera's photos: 64 small ones side by side."""
    for start in range(0, len(files), 32):
        sheet = Image.new("RGB", (4000, 3000))
        for i in range(64):
            sheet.paste(upright(files[(start + i) % len(files)]).resize((500, 375)), (i % 8 * 500, i // 8 * 375))
        yield encode(sheet, quality=92)


def ragged(items):
    return Ragged.of_counts(np.frombuffer(b"".join(items), np.uint8), np.array([len(item) for item in items]))


def milliseconds(function, count, rounds):
    times = []
    for _ in range(rounds):
        start = time.thread_time()
        function()
        times.append(time.thread_time() - start)
    return min(times) / count * 1000


def decibels(squared_error):
    return 10 * np.log10(255**2 / max(squared_error, 1e-9))


def report_crops(files, rounds, kinds=ONE_VIEW, indexed=True):
    surveys = [survey(data, RECIPE) for data in files]
    sizes = [found.size if found else upright(data).size for found, data in zip(surveys, files, strict=True)]
    rows, indexes = ragged(files), ragged([found.index if found else b"" for found in surveys])
    chosen, views, exact = np.arange(len(files)), random_views(sizes, kinds), random_views(sizes, kinds)
    crop = partial(crop_encoded, RECIPE, rows, indexes if indexed else None, chosen, views, True)
    crop_exactly = partial(crop_encoded, replace(RECIPE, exact=True), rows, None, chosen, exact, True)
    ours, pillow = milliseconds(crop, len(files), rounds), milliseconds(crop_exactly, len(files), 1)
    errors = [
        np.mean((a.astype(np.float32) - b) ** 2)
        for (_, out), (_, reference) in zip(views, exact, strict=True)
        for a, b in zip(out, reference, strict=True)
    ]
    return (
        f"{ours:.3f} ms, Pillow {pillow:.2f} ms ({pillow / ours:.1f}x); {decibels(np.mean(errors)):.1f} dB pooled, "
        f"{decibels(max(errors)):.1f} at worst; {len(rows.values) / len(files) / 1000:.0f} kB a file, "
        f"index {len(indexes.values) / len(rows.values):.1%}"
    )


def report_rows(files, rounds):
    images = np.array([np.asarray(upright(data).resize((256, 256))).transpose(2, 0, 1) for data in files], order="C")
    views = random_views([(256, 256)] * len(files), ONE_VIEW)
    return (
        f"{milliseconds(partial(crop_pixels, images, np.arange(len(files)), views, True), len(files), rounds):.3f} ms"
    )


def report_survey(files, rounds):
    taken = [data for data in files if survey(data, RECIPE)]
    renderer, row = Renderer(RECIPE, ["native"]), np.empty((3, 64, 64), np.uint8)
    ours = milliseconds(lambda: [survey(data, RECIPE) for data in taken], len(taken), rounds)
    small = milliseconds(lambda: [renderer.render(data, [row]) for data in taken], len(taken), rounds)
    means, squares = np.mean([survey(data, RECIPE)[2:4] for data in taken], axis=0)
    shares = np.mean(
        [np.reshape(image.histogram(), (3, 256)) / math.prod(image.size) for image in map(upright, taken)], 0
    )
    true_means, true_squares = shares @ np.arange(256), shares @ np.arange(256) ** 2
    ratios = np.sqrt((squares - means**2) / (true_squares - true_means**2))
    return (
        f"{ours:.3f} ms, a 64 px row {small:.3f} ms; {len(taken)} of {len(files)} taken; "
        f"means within {np.abs(means - true_means).max():.2f} levels, deviations within {np.abs(ratios - 1).max():.2%}"
    )


def progressive(files):
    return [encode(upright(data), quality=90, progressive=True) for data in files]


CASES = {
    "originals": report_crops,
    "unindexed": partial(report_crops, indexed=False),
    "ten-views": partial(report_crops, kinds=TEN_VIEWS),
    "512-px": lambda files, rounds: report_crops([shrink(data) for data in files], rounds),
    "progressive": lambda files, rounds: report_crops(progressive(files), rounds),
    "12-megapixels": lambda files, rounds: report_crops(list(sheets(files[:256])), rounds),
    "256-px-rows": report_rows,
    "survey": report_survey,
    "survey-progressive": lambda files, rounds: report_survey(progressive(files), rounds),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--limit", type=int, default=500, help="use at most this many files")
    arguments = parser.parse_args()
    if native.load() is None:
        sys.exit("the kernels are not built; reinstall pixmill with a C compiler present")
    paths = sorted(path for path in arguments.folder.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
    if not paths:
        sys.exit(f"no .jpg or .jpeg file under {arguments.folder}")
    files = [path.read_bytes() for path in paths[: arguments.limit]]
    for name in arguments.only:
        print(f"{name:19}", CASES[name](files, arguments.rounds), flush=True)


if __name__ == "__main__":
    main()
