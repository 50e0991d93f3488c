"""Transforms in a loader: recipes, what runs in Python, views and masks."""

import pickle
import random
import threading

import numpy as np
import pytest
from PIL import Image

from making import psnr
from pixmill import Augment, Loader, View
from pixmill.base.errors import UsageError
from pixmill.base.hashing import draw
from pixmill.native import batch_kernel
from pixmill.train.samples.adapting import as_samples
from pixmill.train.transforms.transformer import Transformer
from pixmill.train.transforms.translation import translate

torch = pytest.importorskip("torch")
v1 = pytest.importorskip("torchvision.transforms")
v2 = pytest.importorskip("torchvision.transforms.v2")
timm = pytest.importorskip("timm.data")
pytestmark = pytest.mark.skipif(not batch_kernel.load(), reason="the batch kernel was not built")

from comparing import as_planes  # noqa: E402

BICUBIC = v1.InterpolationMode.BICUBIC
HALVES = v1.Normalize([0.5] * 3, [0.5] * 3)
FLOATS = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize([0.5], [0.5]), v2.ToPureTensor()]


def evaluation(size=32, **options):
    return timm.create_transform(size, interpolation="bicubic", mean=[0.5] * 3, std=[0.5] * 3, **options)


def served(dataset, transform, **options):
    ((images, _),) = Loader(dataset, 32, shuffle=False, transform=transform, **options)
    return images


DETERMINISTIC = {
    **{mode: evaluation(crop_mode=mode) for mode in ("center", "squash", "border")},
    "oblong": evaluation((3, 24, 36), crop_pct=0.95),
    "trimmed": evaluation(crop_pct=1, crop_border_pixels=3),
    "no_aug": evaluation(is_training=True, no_aug=True),
    "colour first": v2.Compose([v2.RandomInvert(1), v2.Resize(30), v2.Pad(2), v2.CenterCrop(32), *FLOATS]),
    "crop alone": v2.Compose([v2.CenterCrop((36, 44)), *FLOATS]),
    "crop, resize": v2.Compose([v2.CenterCrop(38), v2.Resize(25, BICUBIC), v2.Grayscale(), v2.RGB(), *FLOATS]),
    "floats first": v1.Compose([v1.ToTensor(), torch.nn.Sequential(v1.Resize(33), v1.CenterCrop(30), HALVES)]),
    "python last": v1.Compose([v1.Resize(33), v1.CenterCrop(30), lambda x: x.rotate(90), v1.ToTensor(), HALVES]),
    "python first": v1.Compose([lambda x: x.convert("RGB"), v1.Resize((20, 30)), v1.ToTensor(), HALVES]),
}


@pytest.mark.parametrize("name", DETERMINISTIC)
def test_a_deterministic_transform_gives_the_librarys_pixels(name, pack, fixed):
    transform = DETERMINISTIC[name]
    assert translate(transform, 3).is_native != name.startswith("python")
    for dataset in (pack, fixed):
        mine = served(dataset, transform, threads=0) * 127.5
        other = np.stack([as_planes(transform(dataset.pil_image(row))) for row in range(len(dataset))]) * 127.5
        assert mine.shape == other.shape and psnr(mine, other) > 45 and min(map(psnr, mine, other)) > 35


def training(**options):
    return timm.create_transform(32, is_training=True, **options)


def two_views(T):
    jitter = T.RandomApply([T.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8)
    others = T.RandomGrayscale(0.2), T.RandomApply([T.GaussianBlur(5)]), T.RandomSolarize(128, 0.2)
    return T.Compose([T.RandomResizedCrop(32, (0.4, 1), interpolation=BICUBIC), jitter, *others, v1.ToTensor(), HALVES])


RECIPES = {
    "timm": training(auto_augment="rand-m9-mstd0.5-inc1", interpolation="bicubic", re_prob=0.25, re_mode="pixel"),
    "DeiT III": training(auto_augment="3a", interpolation="bicubic", color_jitter=0.3),
    "all of timm": training(
        interpolation="random", vflip=0.5, color_jitter_prob=0.8, grayscale_prob=0.2, gaussian_blur_prob=0.5
    ),
    "prefetcher": training(auto_augment="original", train_crop_mode="rkrc", use_prefetcher=True),
    "reference": v2.Compose(
        [v2.RandomResizedCrop(32), v2.RandomHorizontalFlip(), v2.TrivialAugmentWide(), *FLOATS, v2.RandomErasing()]
    ),
    "for tensors": v2.Compose([v2.RandomResizedCrop(32), v2.RandAugment(), *FLOATS[1:]]),
    "CIFAR": v1.Compose([v1.RandomCrop(32, 4), v1.RandomHorizontalFlip(), v1.AutoAugment(), v1.ToTensor()]),
    "DINO v1": two_views(v1),
    "DINO v2": two_views(v2),
}


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_is_native_and_depends_on_the_seed_alone(name, pack):
    loader = Loader(pack, 32, shuffle=False, transform=RECIPES[name], threads=0)
    assert loader.is_native and all(line.startswith("native") for line in loader.explain().splitlines())
    ((images, _),) = pickle.loads(pickle.dumps(loader)) if name == "timm" else loader
    assert images.shape == (22, 3, 32, 32) and images.dtype == (np.uint8 if name == "prefetcher" else np.float32)
    assert np.array_equal(images, served(pack, RECIPES[name], threads=3, layout="NHWC").transpose(0, 3, 1, 2))
    assert not np.array_equal(images, served(pack, RECIPES[name], seed=1))


class Own(v1.RandomHorizontalFlip):
    pass


def hooked():
    transform = v2.RandomInvert()
    transform.register_forward_hook(lambda *_: None)
    return transform


def patched():
    transform = v1.RandomRotation(9)
    transform.get_params = lambda _: 0
    return transform


@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        ([Own()], "subclass of RandomHorizontalFlip"),
        ([hooked()], "hooks"),
        ([patched()], "get_params has been replaced"),
        ([v2.RandomPerspective()], "no kernel"),
        ([v2.RandomApply([v2.Grayscale()])], "changes the type, the channels"),
        ([v1.Resize(9, v1.InterpolationMode.HAMMING)], "hamming"),
        ([v1.PILToTensor(), v1.Resize(9, antialias=False)], "antialias"),
        ([v1.ToTensor(), v1.ColorJitter(0.1)], "floats"),
        ([v1.ToTensor(), HALVES, v1.Pad(1)], "no 8-bit level"),
        ([v1.ToTensor(), v1.RandomErasing(), v1.RandomHorizontalFlip()], "follows erasing"),
        ([v2.ToImage(), v2.ToDtype(torch.float16)], "float16"),
    ],
)
def test_what_is_not_known_exactly_runs_in_python_with_a_reason(steps, reason):
    translation = translate(v1.Compose([v1.CenterCrop(9), *steps, v2.ToPureTensor()]), 3)
    *native, first, last = translation.explain().splitlines()
    assert translation.rest.steps[0] is steps[-1] and reason in first and "follows a step" in last
    assert all(line.startswith("native") for line in native)


def test_a_patched_class_or_a_missing_kernel_leaves_the_work_to_python(monkeypatch, pack):
    monkeypatch.setattr(v1.RandomCrop, "get_params", staticmethod(lambda *_: (0, 0, 9, 9)))
    assert "replaced" in translate(v1.RandomCrop(9), 3).explain()
    monkeypatch.setattr(batch_kernel, "load", lambda: None)
    assert np.array_equal(served(pack, evaluation(), threads=0)[3], evaluation()(pack.pil_image(3)))


def test_python_steps_are_seeded_alike_in_any_process_and_leave_the_generators_alone(fixed):
    own, lock = np.random.default_rng(), threading.Lock()

    def noisy(image):
        return np.asarray(image) + np.float32(random.random() + np.random.rand() + own.random())

    transform = v1.Compose([v1.RandomCrop(9), noisy])
    state = random.getstate()
    here = served(fixed, transform, threads=0)
    assert random.getstate() == state and len(np.unique(here[:, 0, 0, 0] % 1)) == len(here)
    assert np.array_equal(here, served(fixed, transform, threads=2))
    unsendable = v1.Compose([transform, lambda image: image + lock.locked()])
    assert np.array_equal(here, served(fixed, unsendable, threads=2))
    twice = [served(fixed, v2.Compose([v2.ToImage(), v2.RandomPerspective()]), threads=0) for _ in range(2)]
    assert np.array_equal(*twice)


def test_a_transformer_gives_each_sample_in_its_own_type_and_size(pack):
    rows, samples = np.arange(6), as_samples(pack)
    for transform, kind in [(None, Image.Image), (v1.Resize(20), Image.Image), (v2.ToImage(), torch.Tensor)]:
        for row, made in enumerate(Transformer(samples, transform).each(rows, draw(rows))):
            expected = transform(pack.pil_image(row)) if transform else pack.pil_image(row)
            assert isinstance(made, kind) and psnr(as_planes(made), as_planes(expected)) > 35
    with pytest.raises(UsageError, match="a batch needs one shape"):
        Transformer(samples, v1.Resize(20)).batch(rows, draw(rows))


def test_views_changes_between_epochs_and_pil_results(pack):
    crop = v1.RandomResizedCrop(16)
    loader = Loader(pack, 32, views=[View(transform=crop), View(transform=crop), View(9)], normalize="unit")
    (((first, second, third), _),) = loader
    assert first.shape[2:] == (16, 16) and third.shape[2:] == (9, 9) and not np.array_equal(first, second)
    assert first.max() <= 1 and loader.show(3) and "transform in 3 views" in repr(loader)
    crop.size = 20, 20
    assert next(iter(loader))[0][0].shape[2:] == (20, 20)


@pytest.mark.parametrize(
    "options",
    [{"size": 9}, {"augment": Augment(flip=0.5)}, {"crop_fraction": 0.5}, {"with_crops": True}, {"normalize": "unit"}],
)
def test_settings_that_a_transform_replaces_are_refused(options, pack):
    with pytest.raises(UsageError, match="leave"):
        Loader(pack, transform=evaluation(), **options)


def test_a_crop_that_does_not_fit_is_an_error(pack):
    with pytest.raises(UsageError, match="pad_if_needed"):
        served(pack, v1.RandomCrop(100))


def test_augment_takes_a_bicubic_filter(pack):
    options = {"shuffle": False, "size": 24, "normalize": False, "with_crops": True}
    ((images, _, crops),) = Loader(pack, 32, augment=Augment(resized_crop=(0.3, 1), filter="bicubic"), **options)
    parts = [pack.pil_image(row).crop((x, y, x + w, y + h)) for row, (x, y, w, h, _) in enumerate(crops.tolist())]
    cubic, linear = ([as_planes(part.resize((24, 24), filter)) for part in parts] for filter in (3, 2))
    assert psnr(images, cubic) > max(45, psnr(images, linear) + 3)
