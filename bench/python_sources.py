"""Races `pixmill.convert` on Python datasets against the scripts that one would write instead.

    python bench/python_sources.py FOLDER_OF_CLASS_FOLDERS [--count 2000] [--size 64] [--workers 2]

Each contender resizes the same images and saves them. Imports and building the datasets are not timed.
"""

import argparse
import os
import tempfile
import time
from functools import partial
from pathlib import Path

import datasets
import numpy as np
from PIL import Image
from torch.utils.data import DataLoader, Subset
from torchvision.datasets import ImageFolder

import pixmill


class Photos:
    """A dataset as people write it, whose `__getitem__` decodes the file."""

    def __init__(self, samples):
        self.samples = samples

    def __len__(self):
        return len(self.samples)

    def __getitem__(self, index):
        path, label = self.samples[index]
        return Image.open(path).convert("RGB"), label


def shrink(image, size):
    return np.array(image.convert("RGB").resize((size, size), Image.Resampling.BICUBIC))


def collate(items, size):
    return np.stack([shrink(image, size) for image, _ in items]), [label for _, label in items]


def with_loader(data, out, size, workers):
    batches = list(DataLoader(data, 64, num_workers=workers, collate_fn=partial(collate, size=size)))
    np.savez(out, images=np.concatenate([images for images, _ in batches]), labels=np.hstack([b[1] for b in batches]))


def with_map(data, out, size, workers):
    features = datasets.Features(pixels=datasets.Array3D((size, size, 3), "uint8"), label=data.features["label"])
    work = partial(_shrink_batch, size=size)
    small = data.map(work, batched=True, batch_size=64, num_proc=workers, remove_columns="image", features=features)
    small.save_to_disk(out)


def _shrink_batch(batch, size):
    return {"pixels": np.stack([shrink(image, size) for image in batch["image"]])}


def with_pixmill(data, out, size, workers):
    pixmill.convert(data, out, size=size, workers=workers)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--size", type=int, default=64)
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    datasets.disable_progress_bars()
    whole = ImageFolder(arguments.folder)
    chosen = np.linspace(0, len(whole) - 1, arguments.count).astype(int).tolist()
    samples = [whole.samples[index] for index in chosen]
    columns = {
        "image": [{"bytes": Path(path).read_bytes(), "path": None} for path, _ in samples],
        "label": [label for _, label in samples],
    }
    features = datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(names=whole.classes))
    with tempfile.TemporaryDirectory() as folder:
        datasets.Dataset.from_dict(columns, features).save_to_disk(f"{folder}/saved")
        races = {
            "ImageFolder": (Subset(whole, chosen), with_loader),
            "own __getitem__": (Photos(samples), with_loader),
            "Hugging Face": (datasets.load_from_disk(f"{folder}/saved"), with_map),
        }
        for number, (name, (data, rival)) in enumerate(races.items()):
            for run in (rival, with_pixmill):
                began, used = time.perf_counter(), sum(os.times()[:4])
                run(data, f"{folder}/{number}-{run.__name__}", arguments.size, arguments.workers)
                rate, cpu = len(data) / (time.perf_counter() - began), sum(os.times()[:4]) - used
                print(f"{name:16} {run.__name__:13} {rate:8,.0f} images/s {cpu:6.1f} s of CPU")


if __name__ == "__main__":
    main()
