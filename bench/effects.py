"""Time each augmentation on one core, beside torchvision's, on photos that are already cut to size.

    python bench/effects.py FOLDER [--size 224] [--portable]

Times are CPU time for one image, drawing and normalising included: the best of several rounds.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from timm.data import create_transform
from torchvision.transforms import v2

from pixmill import Augment
from pixmill.base.hashing import draw
from pixmill.native import batch_kernel
from pixmill.train.effects import operations_of
from pixmill.train.transforms.translation import translate

BATCH = 256
JITTER = {"brightness": 0.4, "contrast": 0.4, "saturation": 0.4, "hue": 0.1}
RECIPES = {
    "flip": (Augment(flip=0.5), [v2.RandomHorizontalFlip()]),
    "colour matrix": (Augment(**JITTER), [v2.ColorJitter(**JITTER)]),
    "rotate": (Augment(rotate=15), [v2.RandomRotation(15, v2.InterpolationMode.BILINEAR)]),
    "flip, RandAugment, erase": (
        Augment(flip=0.5, rand_augment=(2, 9), erase=0.25),
        [v2.RandomHorizontalFlip(), v2.RandAugment()],
    ),
    "TrivialAugment": (Augment(trivial_augment=True), [v2.TrivialAugmentWide()]),
    "jitter, grey, blur": (
        Augment(**JITTER, jitter_chance=0.8, grayscale=0.2, blur=0.5),
        [
            v2.RandomApply([v2.ColorJitter(**JITTER)], 0.8),
            v2.RandomGrayscale(0.2),
            v2.RandomApply([v2.GaussianBlur(13)]),
        ],
    ),
}
TIMM = {
    "timm's recipe": {"auto_augment": "rand-m9-mstd0.5-inc1", "re_prob": 0.25, "re_mode": "pixel"},
    "timm's 3a and jitter": {"auto_augment": "3a", "color_jitter": 0.3},
    "timm's jitter with hue": {"color_jitter": (0.4, 0.4, 0.4, 0.1)},
}


def microseconds(run, count, rounds):
    times = []
    for _ in range(rounds):
        start = time.process_time()
        run()
        times.append(time.process_time() - start)
    return min(times) / count * 1e6


def ours(augment, images, out, portable):
    sizes = np.tile(images.shape[:1:-1], (BATCH, 1))
    steps = operations_of(augment, np.zeros(3, np.uint8), None).draw(draw(np.arange(BATCH)), sizes)
    terms = {"scale": np.full(3, 1 / 64, np.float32), "bias": np.full(3, -2, np.float32)}
    batch_kernel.load().assemble(images, np.arange(BATCH) % len(images), out, steps=steps, **terms, portable=portable)


def theirs(transforms, erase, images):
    finish = [v2.ToDtype(torch.float32, scale=True), v2.Normalize([0.5] * 3, [0.25] * 3), v2.RandomErasing(erase)]
    transform = v2.Compose([*transforms, *finish])
    torch.manual_seed(0)
    for image in torch.from_numpy(images):
        transform(image)


def translated(transform, images, out):
    translation = translate(transform, 3)
    steps = translation.operation.draw(draw(np.arange(BATCH)), np.tile(images.shape[:1:-1], (BATCH, 1)))
    translation.form.output().write(images, np.arange(BATCH) % len(images), out, steps)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--portable", action="store_true", help="forgo AVX2")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    paths = sorted(path for path in arguments.folder.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))[:BATCH]
    photos = [Image.open(path).convert("RGB").resize((arguments.size,) * 2) for path in paths]
    images = np.ascontiguousarray(np.stack(photos).transpose(0, 3, 1, 2))
    out, few = np.zeros((BATCH, *images.shape[1:]), np.float32), images[:64]
    print(f"{'filling the batch with a number':32}{microseconds(partial(out.fill, 1), BATCH, 5):6.0f} µs")
    for name, (augment, transforms) in RECIPES.items():
        own = microseconds(partial(ours, augment, images, out, arguments.portable), BATCH, 5)
        peer = microseconds(partial(theirs, transforms, augment.erase, few), len(few), 2)
        print(f"{name:32}{own:6.0f} µs   torchvision {peer:6.0f} µs {peer / own:5.1f}x")
    for name, options in TIMM.items():
        whole = create_transform(arguments.size, is_training=True, interpolation="bicubic", **options)
        transform = v2.Compose(whole.transforms[1:])  # The decoder does the crop.
        own = microseconds(partial(translated, transform, images, out), BATCH, 5)
        peer = microseconds(partial(list, map(transform, photos[:64])), len(few), 1)
        print(f"{name:32}{own:6.0f} µs   timm        {peer:6.0f} µs {peer / own:5.1f}x")


if __name__ == "__main__":
    main()
