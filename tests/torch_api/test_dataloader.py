"""pixmill's DataLoader against PyTorch's, on the same datasets."""

import copy
import gc
import multiprocessing
import os
import pickle
import random
import signal
import threading
from functools import partial

import numpy as np
import pytest
from PIL import Image, ImageOps

import pixmill
from making import photo
from pixmill.base.errors import ImageError
from pixmill.native import batch_kernel

torch = pytest.importorskip("torch")
T = pytest.importorskip("torchvision.transforms")
v2 = pytest.importorskip("torchvision.transforms.v2")
timm = pytest.importorskip("timm.data")
pytestmark = [
    pytest.mark.skipif(not batch_kernel.load(), reason="the batch kernel was not built"),
    pytest.mark.filterwarnings("ignore:This DataLoader will create"),
]

from torch.utils import data  # noqa: E402
from torchvision import datasets  # noqa: E402
from torchvision.datasets import ImageFolder  # noqa: E402

from pixmill.torch import CIFAR, DataLoader, SourceDataset, TorchDataset, create_loader  # noqa: E402
from pixmill.torch.dropin.stand_in import StandIn  # noqa: E402

CENTRE = T.Compose([T.CenterCrop(24), T.ToTensor()])
INVERTED = T.Compose([T.CenterCrop(24), T.RandomInvert(1), T.ToTensor()])
TAIL = T.Compose([T.CenterCrop(24), ImageOps.mirror, T.ToTensor()])
HEAD = T.Compose([ImageOps.exif_transpose, CENTRE])
RANDOM = T.Compose([T.RandomResizedCrop(16), T.ToTensor()])


def write_photos(root, count=14):
    """Among them are a grey one, one with alpha and one with an EXIF turn, which an ImageFolder ignores."""
    turned = Image.Exif()
    turned[0x0112] = 6
    for number in range(count):
        (folder := root / ("10", "2", "Cat")[number % 3]).mkdir(parents=True, exist_ok=True)
        image = photo(number).resize((40 + number, 36)).convert("L" if number == 1 else "RGB")
        if number == 2:
            image.putalpha(90)
        name = f"{number}.{'png' if number in (2, 3) else 'jpg'}"
        image.save(folder / name, **({"exif": turned} if number == 4 else {}))
    return root


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return write_photos(tmp_path_factory.mktemp("photos"))


@pytest.fixture(scope="module")
def stored(photos, tmp_path_factory):
    out = tmp_path_factory.mktemp("stored")
    pixmill.convert(photos, out / "pack", pack=True, split="train")
    pixmill.convert(photos, out / "rows", size=32, split="train")
    return out


def assert_alike(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(ours, list | tuple):
        assert len(ours) == len(theirs)
        for pair in zip(ours, theirs, strict=True):
            assert_alike(*pair)
    elif isinstance(ours, torch.Tensor):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        level = {torch.uint8: 1, torch.float32: 1 / 255}.get(ours.dtype, 0)
        assert (ours.double() - theirs.double()).square().mean().sqrt() <= 1.4 * level  # That is 45 dB.
    else:
        assert ours == theirs


def epochs(kind, dataset, count=2, seed=0, **options):
    torch.manual_seed(seed)
    loader = kind(dataset, **{name: own() if name == "generator" else own for name, own in options.items()})
    return [len(loader), len(iter(loader)), *([*loader] for _ in range(count)), torch.randint(1 << 60, ())]


def assert_like_torch(dataset, **options):
    assert_alike(epochs(DataLoader, dataset, **options), epochs(data.DataLoader, dataset, **options))


class Eager:
    """A batch sampler that draws as soon as it is asked for an iterator, and gives tensors."""

    def __iter__(self):
        return iter(torch.randperm(14).split(5))

    def __len__(self):
        return 3


ARGUMENTS = {
    "defaults": {},
    "shuffle": {"batch_size": 4, "shuffle": True, "drop_last": True},
    "generator": {"batch_size": 4, "shuffle": True, "generator": lambda: torch.Generator().manual_seed(5)},
    "weights": {"batch_size": 4, "sampler": data.WeightedRandomSampler(range(14), 9)},
    "negative": {"batch_size": 2, "sampler": [-1, 3, 3]},
    "batch_sampler": {"batch_sampler": Eager()},
    "unbatched": {"batch_size": None, "sampler": [5, 2]},
    "collate_fn": {"batch_size": 5, "collate_fn": tuple},
}


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("name", ARGUMENTS)
def test_arguments_mean_what_they_do_in_torch(photos, name, workers):
    assert_like_torch(ImageFolder(photos, CENTRE), num_workers=workers, **ARGUMENTS[name])


@pytest.mark.parametrize("transform", [CENTRE, TAIL, HEAD], ids=["native", "tail", "head"])
def test_persistent_workers_keep_torchs_order(photos, transform):
    options = {"num_workers": 2, "persistent_workers": True, "prefetch_factor": 1, "timeout": 60}
    assert_like_torch(ImageFolder(photos, transform), batch_size=4, shuffle=True, **options)


def test_out_of_order_gives_every_batch(photos):
    loader = DataLoader(ImageFolder(photos, CENTRE), 2, num_workers=3, in_order=False)
    assert sorted(label for _, labels in loader for label in labels.tolist()) == loader.dataset.targets


def cifar(kind, transform):
    dataset = kind.__new__(kind)  # Its constructor takes only the official files.
    dataset.data = np.random.default_rng(0).integers(0, 256, (9, 3, 32, 32), np.uint8).transpose(0, 2, 3, 1)
    dataset.targets, dataset.transform, dataset.target_transform = [*range(9)], transform, None
    return dataset


def nested(photos, stored):
    first, second = data.random_split(ImageFolder(photos, CENTRE), [9, 5], torch.Generator().manual_seed(0))
    others = ImageFolder(photos, INVERTED, lambda label: label + 10) + cifar(datasets.CIFAR10, CENTRE)
    return data.Subset(data.ConcatDataset([first, others, second]), torch.arange(-36, 0, 2))


DATASETS = {
    "DatasetFolder": lambda photos, _: datasets.DatasetFolder(photos, datasets.folder.pil_loader, (".jpg",), CENTRE),
    "target_transform": lambda photos, _: ImageFolder(photos, CENTRE, lambda label: {0: "a"}.get(label, "b")),
    "CIFAR100": lambda *_: cifar(datasets.CIFAR100, CENTRE),
    "timm": lambda photos, _: timm.create_dataset("", str(photos), transform=CENTRE, target_transform=float),
    "pack": lambda _, stored: TorchDataset(stored / "pack", CENTRE, split="train", pil=True, with_keys=True),
    "rows": lambda _, stored: TorchDataset(stored / "rows", split="train"),
    "CIFAR": lambda _, stored: CIFAR(stored / "rows", transform=CENTRE),
    "source": lambda photos, _: SourceDataset(photos, v2.CenterCrop(24), with_keys=True),
    "sized source": lambda photos, _: SourceDataset(photos, CENTRE, size=30, pil=True),
    "nested": nested,
}


@pytest.mark.parametrize("name", DATASETS)
def test_a_known_dataset_is_native_and_gives_its_own_samples(photos, stored, name):
    dataset, options = DATASETS[name](photos, stored), {"batch_size": 5, "shuffle": True, "count": 1}
    loader = DataLoader(dataset, num_workers=2)
    assert loader.is_native and loader.dataset is dataset and loader.explain().endswith("Threads make the batches.")
    assert_like_torch(dataset, num_workers=1, **options)
    assert_like_torch(dataset, num_workers=1, collate_fn=partial(data.default_collate), **options)


def test_parts_may_differ_in_how_much_is_native(photos):
    dataset = data.ConcatDataset([ImageFolder(photos, each) for each in (CENTRE, TAIL, HEAD)])
    assert_like_torch(dataset, batch_size=9, shuffle=True)
    loader = DataLoader(dataset, num_workers=1)
    assert not loader.is_native and "Python  mirror: pixmill has no kernel for it" in loader.explain()


class Overriding(ImageFolder):
    def __getitem__(self, index):
        return *super().__getitem__(index), index


class Batching(ImageFolder):
    def __getitems__(self, indexes):
        return indexes


UNKNOWN = {
    "overrides __getitem__": lambda photos: data.Subset(Overriding(photos, CENTRE), [3, 1]),
    "overrides __getitems__": lambda photos: Batching(photos, CENTRE),
    "its loader": lambda photos: ImageFolder(photos, CENTRE, loader=lambda path: Image.open(path).convert("L")),
    "input_img_mode": lambda photos: timm.ImageDataset(str(photos), input_img_mode="L", transform=CENTRE),
    "does not know": lambda _: data.TensorDataset(torch.arange(5)),
}


@pytest.mark.parametrize("reason", UNKNOWN)
def test_an_unknown_dataset_gets_torchs_loader(photos, reason):
    loader = DataLoader(dataset := UNKNOWN[reason](photos))
    assert not loader.is_native and reason in loader.explain()
    assert_like_torch(dataset, batch_size=4, shuffle=True)


def noise(value):
    return value + torch.rand(()) + random.random() + np.random.rand()


def noisy_collate(samples):
    return [noise(part) for part in data.default_collate(samples)]


@pytest.mark.parametrize(
    ("transform", "collate_fn"),
    [(RANDOM, None), (T.Compose([RANDOM, noise]), noisy_collate), (T.Compose([ImageOps.mirror, RANDOM]), None)],
    ids=["native", "tail", "head"],
)
def test_the_seed_alone_fixes_the_batches(photos, transform, collate_fn):
    def run(workers, **more):
        options = {"batch_size": 2, "sampler": [0] * 4, "collate_fn": collate_fn, "num_workers": workers}
        made = epochs(DataLoader, ImageFolder(photos, transform, noise), **options, **more)[2:4]
        return [torch.cat([batch[part] for epoch in made for batch in epoch]) for part in (0, 1)]

    first = run(0)
    assert all(map(torch.equal, first, run(2))) and not any(map(torch.equal, first, run(0, seed=1)))
    for part in [*first, *run(1, persistent_workers=True)]:
        assert len(part.unique(dim=0)) == 8


@pytest.mark.parametrize("transform", [CENTRE, TAIL], ids=["threads", "processes"])
def test_changes_between_epochs_are_seen(photos, transform):
    folder, array = ImageFolder(photos, copy.deepcopy(transform)), cifar(datasets.CIFAR10, CENTRE)
    array.transform = folder.transform
    loader = DataLoader(folder + array, 23, num_workers=1, persistent_workers=True)
    changes = [
        lambda: None,
        lambda: setattr(folder.transform.transforms[0], "size", (20, 20)),
        lambda: folder.samples.reverse(),
        lambda: setattr(array, "targets", [7] * 9),
        lambda: setattr(folder, "transform", T.Compose([T.CenterCrop(20), T.RandomInvert(1), T.ToTensor()])),
        lambda: setattr(folder, "loader", lambda path: Image.new("RGB", (30, 30))),
    ]
    for change in changes:
        change()
        assert_alike([*loader], [*data.DataLoader(loader.dataset, 23)])


def test_persistent_workers_stay_while_nothing_changes(photos):
    dataset = ImageFolder(photos, timm.create_transform(16, is_training=True, auto_augment="rand-m9"))
    loader = DataLoader(dataset, 14, num_workers=1, persistent_workers=True, collate_fn=lambda _: os.getpid())
    assert [*loader] == [*loader] != [os.getpid()]


def invert_in_worker(number):
    dataset = data.get_worker_info().dataset
    assert isinstance(dataset, ImageFolder) and number == 0
    dataset.transform = INVERTED


def test_worker_init_fn_runs_in_a_worker_and_reaches_the_dataset(photos):
    assert_like_torch(ImageFolder(photos, CENTRE), batch_size=7, num_workers=1, worker_init_fn=invert_in_worker)


def test_a_stand_in_pickles_and_copies_as_its_dataset_does(photos):
    stand_in = StandIn(dataset := ImageFolder(photos, CENTRE))
    copy.copy(stand_in).transform = None
    assert_alike(pickle.loads(pickle.dumps(stand_in))[3], dataset[3])
    assert DataLoader(data.Subset(stand_in, [0])).is_native


def test_accelerate_gives_the_same_batches_and_sees_changes(photos):
    prepare = pytest.importorskip("accelerate.data_loader").prepare_data_loader
    dataset = ImageFolder(photos, CENTRE)
    prepared = prepare(DataLoader(dataset, 5))
    assert type(prepared.dataset) is StandIn
    for transform in (CENTRE, INVERTED, TAIL):
        prepared.dataset.transform = transform
        assert_alike([*prepared], [*data.DataLoader(dataset, 5)])


def assert_nothing_is_left():
    for thread in threading.enumerate():
        if thread.name.startswith("pixmill-batch"):
            thread.join(30)
            assert not thread.is_alive()


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("transform", [CENTRE, TAIL, HEAD], ids=["native", "tail", "head"])
def test_a_bad_file_is_named_and_the_epoch_can_go_on(tmp_path, transform, workers):
    dataset = ImageFolder(write_photos(tmp_path, 6), transform)
    (bad := tmp_path / "10/0.jpg").write_bytes(bad.read_bytes()[:-60])
    batches = iter(DataLoader(dataset, 2, num_workers=workers))
    with pytest.raises(ImageError, match=r"10.0\.jpg"):
        next(batches)
    assert_nothing_is_left()
    assert [labels.tolist() for _, labels in batches] == [[1, 1], [2, 2]]


def test_timm_serves_the_next_sample_for_a_bad_file_as_it_does_itself(tmp_path, caplog):
    dataset = timm.ImageDataset(str(write_photos(tmp_path, 6)), transform=CENTRE)
    (tmp_path / "2/4.jpg").write_bytes(b"no image")
    (tmp_path / "Cat/5.jpg").unlink()
    ours = [*DataLoader(dataset, 4, num_workers=2)]
    assert "4.jpg" in caplog.text
    assert_alike(ours, [*data.DataLoader(dataset, 4)])
    dataset._max_retries = 1
    with pytest.raises(ImageError, match=r"4\.jpg"):
        [*DataLoader(dataset, 4)]


@pytest.mark.parametrize("transform", [CENTRE, TAIL], ids=["threads", "processes"])
def test_a_break_or_ctrl_c_leaves_nothing_running(photos, transform):
    gc.collect()
    before = set(multiprocessing.active_children())
    loader = DataLoader(ImageFolder(photos, transform), 2, sampler=[0] * 1000, num_workers=2)
    for _ in loader:
        break
    with pytest.raises(KeyboardInterrupt):
        for _ in loader:
            signal.raise_signal(signal.SIGINT)
    assert_nothing_is_left()
    assert set(multiprocessing.active_children()) <= before


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs a named pipe")
def test_a_read_that_stalls_times_out(photos, tmp_path):
    dataset = ImageFolder(photos, CENTRE)
    os.mkfifo(pipe := tmp_path / "stalls.jpg")
    dataset.samples = [(pipe, 0)]
    with pytest.raises(RuntimeError, match="timed out"):
        [*DataLoader(dataset, num_workers=1, timeout=0.2)]
    pipe.write_bytes(b"")
    assert_nothing_is_left()


@pytest.mark.parametrize("prefetcher", [True, False])
def test_timms_create_loader_is_native(photos, prefetcher):
    options = {"use_prefetcher": prefetcher, "device": torch.device("cpu"), "num_workers": 1, "std": [1] * 3}
    ours, theirs = (
        make(timm.create_dataset("", str(photos)), (3, 24, 24), 7, **options)
        for make in (create_loader, timm.create_loader)
    )
    assert getattr(ours, "loader", ours).is_native
    assert_alike([*ours], [*theirs])


def recipes(T):
    bicubic, flip = T.InterpolationMode.BICUBIC, T.RandomHorizontalFlip()
    floats = [T.PILToTensor(), T.ConvertImageDtype(torch.float32), T.Normalize([0.5] * 3, [0.2] * 3)]
    crop, jitter = partial(T.RandomResizedCrop, 16, interpolation=bicubic), T.ColorJitter(0.4, 0.4, 0.2, 0.1)
    grey, blur, solarize = T.RandomGrayscale(0.2), T.GaussianBlur(5), T.RandomSolarize(128, 0.2)
    trivial = T.TrivialAugmentWide(interpolation=T.InterpolationMode.BILINEAR)
    steps = {
        "reference": [T.RandomResizedCrop(16), flip, trivial, *floats, T.RandomErasing(0.1)],
        "DeiT III": [crop(), flip, T.RandomChoice([T.Grayscale(3), solarize, blur]), jitter, *floats],
        "MAE": [crop((0.2, 1)), flip, *floats],
        "open_clip": [crop((0.9, 1)), *([v2.RGB()] if T is v2 else []), *floats],
        "SimCLR": [T.RandomResizedCrop(16), flip, T.RandomApply([jitter], 0.8), grey, T.RandomApply([blur]), *floats],
        "DINO": [crop((0.4, 1)), flip, T.RandomApply([jitter], 0.8), grey, blur, solarize, *floats],
    }
    return {f"{name}, {'v2' if T is v2 else 'v1'}": T.Compose(own) for name, own in steps.items()}


TRAINING = partial(timm.create_transform, 16, is_training=True, interpolation="bicubic")
RECIPES = {
    **recipes(T),
    **recipes(v2),
    "timm": TRAINING(auto_augment="rand-m9-mstd0.5-inc1", re_prob=0.25, re_mode="pixel"),
    "timm, random filter": TRAINING(auto_augment="rand-m9-mstd0.5-inc1", interpolation="random"),
    "timm, DeiT III": TRAINING(auto_augment="3a", color_jitter=0.3),
    **{
        f"timm, {mode}": timm.create_transform(16, interpolation="bicubic", crop_mode=mode)
        for mode in ("center", "squash", "border")
    },
}


@pytest.mark.parametrize("name", RECIPES)
def test_each_well_known_recipe_is_wholly_native(photos, name):
    loader = DataLoader(ImageFolder(photos, RECIPES[name]), 14, num_workers=1)
    assert loader.is_native and "Python" not in loader.explain()
    ((images, _),) = loader
    assert images.shape == (14, 3, 16, 16) and images.dtype == torch.float32


def test_the_reference_recipe_mixes_in_its_collate_fn(photos):
    mix = v2.RandomChoice([v2.MixUp(num_classes=3), v2.CutMix(num_classes=3)])
    options = {"sampler": [0, 0, 7, 7], "collate_fn": lambda samples: mix(*data.default_collate(samples))}
    loader = DataLoader(ImageFolder(photos, RECIPES["reference, v2"]), 4, num_workers=1, **options)
    ((_, labels),) = loader
    assert loader.is_native and labels.shape == (4, 3) and torch.allclose(labels.sum(1), torch.ones(4))
