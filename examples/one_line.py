"""Train a small network on a folder of class folders, with PyTorch's DataLoader and with pixmill's.

    python examples/one_line.py PHOTOS [--loader torch] [--epochs 6] [--size 32]

Only the class of the loader differs. It prints the accuracy of three seeds on a fifth of the photos, and uses a GPU if
there is one.
"""

import argparse
import os
import time

import torch
from torch import nn
from torch.utils.data import Subset
from torchvision import datasets, transforms

import pixmill.torch

LOADERS = {"torch": torch.utils.data.DataLoader, "pixmill": pixmill.torch.DataLoader}
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def split(photos, size):
    """Return the training and the test set. Every fifth photo is a test."""
    floats = [transforms.ToTensor(), transforms.Normalize([0.45] * 3, [0.25] * 3)]
    training = [transforms.RandomResizedCrop(size, (0.35, 1)), transforms.RandomHorizontalFlip(), *floats]
    testing = [transforms.Resize(size * 8 // 7), transforms.CenterCrop(size), *floats]
    train, test = (datasets.ImageFolder(photos, transforms.Compose(steps)) for steps in (training, testing))
    return Subset(train, [row for row in range(len(train)) if row % 5]), Subset(test, range(0, len(test), 5))


def network(classes):
    layers = []
    for before, after in [(3, 16), (16, 32), (32, 64)]:
        layers += [nn.Conv2d(before, after, 3, 2, 1, bias=False), nn.BatchNorm2d(after), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, classes))


def accuracy(DataLoader, train, test, epochs, seed):
    torch.manual_seed(seed)
    options = {"batch_size": 32, "num_workers": min(os.cpu_count(), 8), "pin_memory": DEVICE == "cuda"}
    loader = DataLoader(train, shuffle=True, drop_last=True, persistent_workers=True, **options)
    model = network(len(train.dataset.classes)).to(DEVICE)
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=epochs * len(loader))
    for _ in range(epochs):
        for images, labels in loader:
            optimizer.zero_grad()
            scores = model(images.to(DEVICE, non_blocking=True))
            nn.functional.cross_entropy(scores, labels.to(DEVICE, non_blocking=True)).backward()
            optimizer.step()
            schedule.step()
    model.eval()
    with torch.no_grad():
        hits = [model(images.to(DEVICE)).argmax(1).cpu() == labels for images, labels in DataLoader(test, **options)]
    return torch.cat(hits).float().mean().item()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos")
    parser.add_argument("--loader", choices=LOADERS, help="by default both")
    parser.add_argument("--epochs", type=int, default=6)
    parser.add_argument("--size", type=int, default=32)
    arguments = parser.parse_args()
    torch.set_num_threads(1)  # The network is small, and the loader needs the cores.
    train, test = split(arguments.photos, arguments.size)
    for name in [arguments.loader] if arguments.loader else LOADERS:
        start = time.perf_counter()
        results = [accuracy(LOADERS[name], train, test, arguments.epochs, seed) for seed in range(3)]
        each = ", ".join(f"{result:.1%}" for result in results)
        print(f"{name:8} {each}; mean {sum(results) / 3:.1%}, in {time.perf_counter() - start:.0f} s on {DEVICE}")


if __name__ == "__main__":
    main()
