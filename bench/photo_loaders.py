"""One library's loaders for photos.py: `photo_loaders.py LIBRARY WORK CORES`. It may run in a peer's environment.

It answers with its version. Then, for each job that a line of its input names, it answers with an epoch's rate.
"""

import os
import sys
import tarfile
import time
from functools import cache
from importlib import import_module, metadata
from pathlib import Path

import numpy as np

BATCH = 64
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
WHOLE = (0.08, 1.0)
VIEWS = [(224, (0.4, 1.0))] * 2 + [(96, (0.05, 0.4))] * 8
VIEWS_STEP = 4
"""The job with views takes every fourth photo."""


def source_of(job, work):
    return work / (job if job in ("png", "12mp") else "photos")


def with_pixmill(job, work, cores):
    import pixmill

    shrinking = {"max_side": 512, "quality": 90} if job == "512" else {}
    out = work / ("pack-512" if shrinking else f"pack-{source_of(job, work).name}")
    pixmill.convert(source_of(job, work), out, pack=True, split="train", **shrinking)
    ds = pixmill.open(out)
    if job == "pil":
        from pixmill.torch import TorchDataset

        return TorchDataset(ds, pil=True)
    if job == "views":
        views = [pixmill.View(size, pixmill.Augment(resized_crop=areas, flip=0.5)) for size, areas in VIEWS]
        chosen = ds.subset(ds.keys.argsort()[::VIEWS_STEP])
        return pixmill.Loader(chosen, BATCH, views=views, normalize=(MEAN, STD))
    more = {"rand_augment": (2, 9), "erase": 0.25} if job == "randaugment" else {}
    augment = pixmill.Augment(resized_crop=WHOLE, flip=0.5, **more)
    return pixmill.Loader(ds, BATCH, size=224, augment=augment, normalize=(MEAN, STD))


def with_torchvision(job, work, cores):
    from torch.utils.data import DataLoader, Subset
    from torchvision import datasets, transforms

    def recipe(size, areas, before=(), after=()):
        crop = [transforms.RandomResizedCrop(size, areas), transforms.RandomHorizontalFlip()]
        return transforms.Compose([*crop, *before, transforms.ToTensor(), transforms.Normalize(MEAN, STD), *after])

    if job == "pil":
        return datasets.ImageFolder(work / "photos")
    more = ([transforms.RandAugment(2, 9)], [transforms.RandomErasing(0.25)]) if job == "randaugment" else ()
    dataset = datasets.ImageFolder(work / "photos", recipe(224, WHOLE, *more))
    if job == "views":
        recipes = [recipe(*view) for view in VIEWS]
        dataset.transform = lambda image: [each(image) for each in recipes]
        dataset = Subset(dataset, range(0, len(dataset), VIEWS_STEP))
    return DataLoader(
        dataset, BATCH, shuffle=True, num_workers=cores, persistent_workers=True, multiprocessing_context="fork"
    )


class with_dali:
    """On the CPU alone."""

    def __init__(self, job, work, cores):
        from nvidia.dali import fn, pipeline_def, types

        # With prefetching, it would work during the turns of the others and start each epoch ahead.
        @pipeline_def(batch_size=BATCH, num_threads=cores, device_id=None, exec_pipelined=False, exec_async=False)
        def crops():
            files, labels = fn.readers.file(file_root=str(source_of(job, work)), shuffle_after_epoch=True)
            images = fn.decoders.image_random_crop(files, random_area=WHOLE)
            images = fn.resize(images, size=(224, 224), interp_type=types.INTERP_TRIANGULAR)
            mean, std = ([255 * value for value in values] for values in (MEAN, STD))
            return fn.crop_mirror_normalize(images, mean=mean, std=std, mirror=fn.random.coin_flip()), labels

        self.count, self.pipeline = len([*source_of(job, work).glob("*/*")]), crops()

    def __iter__(self):
        for _ in range(self.count // BATCH):
            images, labels = self.pipeline.run()
            yield np.asarray(images.as_tensor()), labels


def with_turboloader(job, work, cores):
    import turboloader

    with tarfile.open(work / "photos.tar", "w", dereference=True, format=tarfile.USTAR_FORMAT) as archive:
        for path in sorted((work / "photos").glob("*/*")):
            archive.add(path, f"{path.stem}.jpg")
    options = {"image_size": 224, "output_format": "pytorch", "transform": turboloader.ImageNetNormalize()}
    return turboloader.DataLoader(str(work / "photos.tar"), BATCH, cores, shuffle=True, train_aug=True, **options)


def with_ffcv(job, work, cores):
    from ffcv import fields, loader, transforms, writer
    from ffcv.fields import decoders
    from torchvision.datasets import ImageFolder

    path = work / "photos.beton"
    if not path.exists():
        columns = {
            "image": fields.RGBImageField("jpg", max_resolution=512, jpeg_quality=90),
            "label": fields.IntField(),
        }
        unfinished = path.with_suffix(".part")
        writer.DatasetWriter(str(unfinished), columns, num_workers=cores).from_indexed_dataset(
            ImageFolder(work / "photos")
        )
        unfinished.rename(path)
    image = [
        decoders.RandomResizedCropRGBImageDecoder((224, 224)),
        transforms.RandomHorizontalFlip(),
        transforms.NormalizeImage(255 * np.array(MEAN), 255 * np.array(STD), np.float32),
        transforms.ToTensor(),
        transforms.ToTorchImage(),
    ]
    pipelines = {"image": image, "label": [decoders.IntDecoder(), transforms.ToTensor()]}
    return loader.Loader(str(path), BATCH, cores, order=loader.OrderOption.RANDOM, drop_last=False, pipelines=pipelines)


def epoch_rate(loader, job, photos):
    """Photos a second. Every photo must come, and the last batch must be normalised crops of the right sizes."""
    count, start = 0, time.perf_counter()
    if job == "pil":
        if {loader[index][0].mode for index in range(len(photos))} != {"RGB"}:
            raise SystemExit("it gave no RGB images")
        return len(photos) / (time.perf_counter() - start)
    for images, _ in loader:
        views = images if job == "views" else [images]
        count += len(views[0])
    seconds = time.perf_counter() - start
    sizes, wanted = ([size for size, _ in VIEWS], len(photos[::VIEWS_STEP])) if job == "views" else ([224], len(photos))
    for view, size in zip(map(np.asarray, views), sizes, strict=True):
        if (
            view.shape[1:] != (3, size, size)
            or view.dtype != np.float32
            or not -2.2 < view.min() < 0 < view.max() < 2.7
        ):
            raise SystemExit(f"it gave {view.dtype} {view.shape} from {view.min()} to {view.max()}")
    if count != wanted:
        raise SystemExit(f"it gave {count} photos of {wanted}")
    return count / seconds


def main(library, work, cores):
    with os.fdopen(os.dup(1), "w", buffering=1) as answers:
        os.dup2(2, 1)  # What a library prints is no answer.
        module = import_module("nvidia.dali" if library == "dali" else library)
        version = module.__version__ if library == "dali" else metadata.version(library)
        print(version, file=answers)
        loader_for = cache(lambda job: globals()[f"with_{library}"](job, Path(work), int(cores)))
        for job in map(str.strip, sys.stdin):
            photos = sorted(source_of(job, Path(work)).glob("*/*"))
            print(epoch_rate(loader_for(job), job, photos), file=answers)


if __name__ == "__main__":
    main(*sys.argv[1:])
