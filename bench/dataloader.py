"""Race pixmill's DataLoader against PyTorch's, with the same transform and the same number of workers.

    python bench/dataloader.py [PHOTOS] [--count 4096] [--rounds 3] [--only WORD]

PyTorch's loader reads an ImageFolder. pixmill's reads the same ImageFolder, and then a pack of the same files. Each
figure is the best of some whole epochs, start-up included, from a warm page cache. The loaders take turns.
"""

import argparse
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import torch
from PIL import ImageOps
from torchvision import transforms as T
from torchvision.datasets import ImageFolder

import pixmill
from corpus import distinct_corpus, photos_in
from pixmill.system.machine import usable_cores
from pixmill.torch import DataLoader, TorchDataset

BATCH = 64
FLOATS = [T.ToTensor(), T.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))]
CROP = T.Compose([T.RandomResizedCrop(224), T.RandomHorizontalFlip(), *FLOATS])


def own_function(image):
    return ImageOps.mirror(image)


class OwnFolder(ImageFolder):
    def __getitem__(self, index):
        return super().__getitem__(index)


def rows():
    """Yield each row's name, class of dataset and transform, and the least speed-ups from the folder and the pack."""
    yield "random resized crop, flip, normalise", ImageFolder, CROP, 4, 8
    if find_spec("timm"):
        from timm.data import create_transform

        recipe = {"auto_augment": "rand-m9-mstd0.5-inc1", "re_prob": 0.25, "re_mode": "pixel"}
        training = create_transform(224, is_training=True, interpolation="bicubic", **recipe)
        yield "timm's recipe", ImageFolder, training, 4, 6
        yield "timm's bicubic evaluation", ImageFolder, create_transform(224, interpolation="bicubic"), 3, 3
    tail = T.Compose([T.RandomResizedCrop(224), own_function, *FLOATS])
    yield "a crop, then a Python function", ImageFolder, tail, 1.5, 2
    yield "an unknown transform", ImageFolder, T.Compose([own_function, CROP]), 0.95, None
    yield "an unknown dataset", OwnFolder, CROP, 0.95, None


def rate(loader):
    start = time.perf_counter()
    return sum(len(labels) for _, labels in loader) / (time.perf_counter() - start)


def race(folder, pack, arguments):
    options = {"batch_size": BATCH, "shuffle": True, "num_workers": arguments.workers}
    print(f"Images a second: epochs of {arguments.count:,}, batches of {BATCH}, {arguments.workers} workers\n")
    print("| recipe | PyTorch | raw folder | pack |\n|---|---|---|---|")
    for name, kind, transform, *targets in rows():
        if arguments.only not in name:
            continue
        datasets = [kind(folder, transform)] * 2 + [TorchDataset(pack, transform, pil=True)] * bool(targets[1])
        classes = [torch.utils.data.DataLoader, DataLoader, DataLoader]
        loaders = [make(dataset, **options) for make, dataset in zip(classes, datasets, strict=False)]
        theirs, *ours = map(max, zip(*([*map(rate, loaders)] for _ in range(arguments.rounds)), strict=True))
        cells = [
            f"{each:,.0f} ({each / theirs:.2f}x{f', under {least}x' * (each / theirs < least)})"
            for each, least in zip(ours, targets, strict=False)
        ]
        print(f"| {name} | {theirs:,.0f} | {' | '.join([*cells, ''][:2])} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", type=Path, nargs="?", help="JPEGs to make the corpus from; by default drawn ones")
    parser.add_argument("--count", type=int, default=4096, help="the images in an epoch")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--workers", type=int, default=usable_cores())
    parser.add_argument("--only", default="", help="run the rows whose name holds this")
    parser.add_argument("--work", type=Path, help="keep the corpus and the pack here for the next run")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        work = arguments.work or Path(scratch)
        folder = distinct_corpus("jpeg", photos_in(arguments.photos, work), arguments.count, work)
        pixmill.convert(folder, pack := work / f"pack-{arguments.count}", pack=True, split="train")
        race(folder, pixmill.open(pack, "train"), arguments)


if __name__ == "__main__":
    main()
