"""A dataset of noise at any size, for the loader's benchmarks: no speed of a loader depends on the pixels."""

from dataclasses import replace
from pathlib import Path

import numpy as np

import pixmill
from pixmill.base.columns import TextColumn, chunks
from pixmill.imaging.sample import draw_sample
from pixmill.store import manifest, npy
from pixmill.store.files import FileSet
from pixmill.store.split import DETAIL, SplitColumns, images_name, write_columns


def noise_dataset(work: Path, size: int, rows: int) -> Path:
    """A small real conversion gives the manifest, and its train split is then written again. Kept for the next run."""
    out = work / f"noise-{size}-{rows}"
    if (out / manifest.NAME).exists() and len(pixmill.open(out)) == rows:
        return out
    if not (work / "drawn").exists():
        draw_sample(work / "drawn", count=20, size=(64, 48))
    pixmill.convert(work / "drawn", out, size=size, split="train", format="npy", restart=True)
    small = manifest.Manifest.read(out)
    labels = np.arange(rows) % len(small.classes)
    noise = np.random.default_rng(0).integers(0, 256, (max(1, (16 << 20) // (3 * size * size)), *small.shape), np.uint8)
    with FileSet(out) as files:
        images = files.create(images_name("train"))
        images.write(npy.header(np.uint8, (rows, *small.shape)))
        for part in chunks(rows, len(noise)):
            images.write(noise[: part.stop - part.start])
        files.finish(images_name("train"))
        keys = TextColumn.of(map(str, range(rows)))
        write_columns(files, "train", SplitColumns(labels, keys, np.zeros(rows, DETAIL)))
    splits = {"train": manifest.SplitInfo(rows, tuple(np.bincount(labels).tolist()))}
    (out / manifest.NAME).write_bytes(
        manifest.json_bytes(replace(small, splits=splits, files=files.checksums).to_json())
    )
    return out
