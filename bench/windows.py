"""Race the loader on segmentation windows and paired patches from 2K images against torchvision's v2 transforms.

    python bench/windows.py [PHOTOS] [--count 48] [--formats jpg png pairs] [--views 1 4] [--clock wall|cpu]

The job is the usual recipe: scale by 0.5 to 2, cut out 512 px, flip and normalise, giving float32 images and int64
masks. The images are 2048x1024 sheets of photos, and the masks are drawn. Both sides take the same number of views from
each decode. torchvision runs in a DataLoader with `decode_image`, in two ways: it resizes the whole image and then
crops, as its segmentation reference does, or it crops first and resizes only the window. The faster one counts.
`pairs` is super-resolution instead: a 96 px patch of each PNG sheet, with the 24 px patch of its quarter-size copy.
`--clock cpu` runs each in one thread and counts CPU time, which needs no quiet machine.
"""

import argparse
import random
import statistics
import tempfile
import time
from itertools import product
from pathlib import Path

import torch
from PIL import Image
from torchvision import io, tv_tensors
from torchvision.transforms import v2

import pixmill
from corpus import photos_in
from masks import MEAN, STD, drawn_masks
from pixmill.system.machine import usable_cores
from pixmill.torch import TorchLoader

SIDE, BATCH, SCALES, SHEET, TILE = 512, 4, (0.5, 2), (2048, 1024), (512, 342)
DISTINCT, PATCH, FACTOR = 4, 96, 4


def resize_then_crop(*pair):
    return v2.RandomCrop(SIDE)(*v2.Resize(round(SHEET[1] * random.uniform(*SCALES)))(*pair))


def crop_then_resize(*pair):
    return v2.Resize(SIDE)(*v2.RandomCrop(round(SIDE / random.uniform(*SCALES)))(*pair))


class Windows(torch.utils.data.Dataset):
    def __init__(self, root, cut, views):
        self.images, self.cut, self.views = sorted((root / "images").iterdir()), cut, views
        floats = v2.ToDtype({tv_tensors.Image: torch.float32, tv_tensors.Mask: torch.int64}, scale=True)
        self.finish = v2.Compose([v2.RandomHorizontalFlip(), floats, v2.Normalize(MEAN, STD), v2.ToPureTensor()])

    def __len__(self):
        return len(self.images)

    def __getitem__(self, index):
        path = self.images[index]
        image = tv_tensors.Image(io.decode_image(path, "RGB"))
        mask = tv_tensors.Mask(io.decode_image(path.parents[1] / "masks" / f"{path.stem}.png"))
        return [*map(list, zip(*(self.finish(*self.cut(image, mask)) for _ in range(self.views)), strict=True))]


class Patches(Windows):
    def __getitem__(self, index):
        path, side = self.images[index], PATCH // FACTOR
        small, sharp = (io.decode_image(path.parents[1] / name / path.name, "RGB") for name in ("images", "sharp"))
        views = []
        for _ in range(self.views):
            top, left, *_ = v2.RandomCrop.get_params(small, (side, side))
            patch = v2.functional.crop(sharp, FACTOR * top, FACTOR * left, PATCH, PATCH)
            views.append(self.finish(*map(tv_tensors.Image, (v2.functional.crop(small, top, left, side, side), patch))))
        return [*map(list, zip(*views, strict=True))]


def draw_sheets(photos, extension, root):
    sheets = [root.with_name(f"{number}.{extension}") for number in range(DISTINCT)]
    for number, path in enumerate(sheets):
        sheet, choose = Image.new("RGB", SHEET), random.Random(number).choice
        for corner in product(range(0, SHEET[0], TILE[0]), range(0, SHEET[1], TILE[1])):
            sheet.paste(Image.open(choose(photos)).convert("RGB").resize(TILE), corner)
        sheet.save(path, quality=90, compress_level=1)
    return sheets


def write_sharp_pairs(photos, count, root):
    sheets = draw_sheets(photos, "png", root)
    for name in ("images", "sharp"):
        (root / name).mkdir(parents=True)
    for path in sheets:
        Image.open(path).reduce(FACTOR).save(path.with_suffix(".small.png"), compress_level=1)
    for number in range(count):
        (root / f"images/{number}.png").symlink_to(sheets[number % DISTINCT].with_suffix(".small.png"))
        (root / f"sharp/{number}.png").symlink_to(sheets[number % DISTINCT])
    (root / "pixmill.yaml").write_text(
        'images: "images/{n}.png"\ntargets: {sharp: {kind: image, file: "sharp/{n}.png"}}'
    )


def write_pairs(photos, extension, count, root):
    """Draw a few sheets with masks, and link to them until there are `count` pairs."""
    sheets = draw_sheets(photos, extension, root)
    masks = drawn_masks(sheets, root.with_name(f"ellipses-{extension}"))
    for name in ("images", "masks"):
        (root / name).mkdir(parents=True)
    for number in range(count):
        (root / f"images/{number}.{extension}").symlink_to(sheets[number % DISTINCT])
        (root / f"masks/{number}.png").symlink_to(masks / f"{number % DISTINCT}.png")


def loaders(root, ds, views, cores):
    """With no cores, each works in the caller's thread."""
    has_pairs = ds.fields == ["sharp"]
    side, scales = (PATCH // FACTOR, (1, 1)) if has_pairs else (SIDE, SCALES)
    windows = [pixmill.View(side, pixmill.Augment(window=scales, flip=0.5))] * views
    yield TorchLoader(ds, BATCH, views=windows, normalize=(MEAN, STD), threads=cores)
    workers = {"num_workers": cores, "persistent_workers": True, "multiprocessing_context": "fork"} if cores else {}
    for cut in [None] if has_pairs else [resize_then_crop, crop_then_resize]:
        yield torch.utils.data.DataLoader((Windows if cut else Patches)(root, cut, views), BATCH, True, **workers)


def rate(loader, clock):
    start, count = clock(), 0
    for images, masks in loader:
        assert images[0].dtype == torch.float32
        assert (masks[0].dtype, masks[0].shape[-1]) in ((torch.int64, SIDE), (torch.float32, PATCH))
        count += sum(map(len, images))
    return count / (clock() - start)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", nargs="?", type=Path, help="by default, drawn photos")
    parser.add_argument("--count", type=int, default=48)
    parser.add_argument("--formats", nargs="+", choices=("jpg", "png", "pairs"), default=["jpg", "png", "pairs"])
    parser.add_argument("--views", nargs="+", type=int, default=[1, 4])
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--cores", type=int, default=usable_cores())
    parser.add_argument("--clock", choices=("wall", "cpu"), default="wall")
    arguments = parser.parse_args()
    cores, clock = (arguments.cores, time.perf_counter) if arguments.clock == "wall" else (0, time.process_time)
    torch.set_num_threads(1)
    print(f"windows a second of {f'wall time on {cores} cores' if cores else 'CPU time'}")
    print(f"{'files':6}{'views':>6}{'pixmill':>10}{'v2, resize first':>18}{'v2, crop first':>16}{'lead':>8}")
    with tempfile.TemporaryDirectory() as folder:
        photos = photos_in(arguments.photos, Path(folder))
        for extension in arguments.formats:
            root = Path(folder, extension)
            if extension == "pairs":
                write_sharp_pairs(photos, arguments.count, root)
            else:
                write_pairs(photos, extension, arguments.count, root)
            ds = pixmill.open(pixmill.convert(root, f"{root}-pack", split="train", pack=True).out)
            for views in arguments.views:
                racers = [*loaders(root, ds, views, cores)]
                rounds = [[rate(each, clock) for each in racers] for _ in range(arguments.rounds + 1)]
                ours, *theirs = map(statistics.median, zip(*rounds[1:], strict=True))
                peers = f"{f'{theirs[0]:,.0f}' * (len(theirs) > 1):>18}{theirs[-1]:16,.0f}"
                print(f"{extension:6}{views:6}{ours:10,.0f}{peers}{ours / max(theirs):7.1f}x", flush=True)


if __name__ == "__main__":
    main()
