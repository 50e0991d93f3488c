"""Reads back what a contestant wrote, and holds every image of it against stock Pillow's full decode and Lanczos."""

from collections.abc import Iterator
from functools import cache
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import pixmill
from peers.environments import Unavailable

LEAST_DB = 15
"""Below this, a row is not a poor resize but another picture, or none."""


def rows_of(name: str, out: Path) -> Iterator[tuple[int, np.ndarray]]:
    """Each (H, W, C) row, with the number of its file in the corpus."""
    if name == "pixmill":
        for split in (folder.parent.name for folder in out.glob("*/images.npy")):
            dataset = pixmill.open(out, split=split)
            for key, row in zip(dataset.keys, dataset.images, strict=True):
                yield int(Path(key).stem), row.transpose(1, 2, 0)
    elif name == "img2dataset":
        from pyarrow import parquet

        for shard in out.glob("shards/*.parquet"):
            for entry in parquet.read_table(shard, columns=["url", "jpg"]).to_pylist():
                if entry["jpg"]:
                    yield int(Path(entry["url"]).stem), np.asarray(Image.open(BytesIO(entry["jpg"])).convert("RGB"))
    else:
        yield from enumerate(np.load(out / "rows.npy", mmap_mode="r"))


@cache
def reference(file: Path, size: int, upright: bool, crop: bool) -> np.ndarray:
    """In the contestant's own geometry, so that only its decoding and resampling count against it."""
    with Image.open(file) as stored:
        image = (ImageOps.exif_transpose(stored) if upright else stored).convert("RGB")
    width, height = (round(side * size / min(image.size)) if crop else size for side in image.size)
    left, top = (width - size) // 2, (height - size) // 2
    return np.asarray(image.resize((width, height), Image.LANCZOS))[top : top + size, left : left + size]


def check(name: str, out: Path, files: list[Path], count: int, size: int) -> tuple[float, float]:
    """Pooled and worst PSNR over a corpus of `count` links to `files`. Raises `Unavailable` unless it is all there."""
    errors = np.full(count, np.nan)
    for number, row in rows_of(name, out):
        truth = reference(files[number % len(files)], size, name == "pixmill", name == "img2dataset")
        gaps = np.subtract(row, truth, dtype=np.float32)
        errors[number] = np.square(gaps, out=gaps).mean()
    if missing := np.isnan(errors).sum():
        raise Unavailable(f"{missing:,} of {count:,} images are missing from its output")
    pooled, worst = 10 * np.log10(255**2 / np.maximum([errors.mean(), errors.max()], 1e-9))
    if worst < LEAST_DB:
        raise Unavailable(f"its row {errors.argmax():,} is not that file's picture ({worst:.1f} dB)")
    return float(pooled), float(worst)
