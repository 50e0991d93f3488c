"""Translated transforms against their own libraries: at forced parameters, in their draws, and in random pipelines."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from making import psnr
from pixmill.native import batch_kernel

torch = pytest.importorskip("torch")
v1 = pytest.importorskip("torchvision.transforms")
v2 = pytest.importorskip("torchvision.transforms.v2")
timm = pytest.importorskip("timm.data")
pytestmark = pytest.mark.skipif(not batch_kernel.load(), reason="the batch kernel was not built")

from comparing import gap, ours, picture, strays, theirs  # noqa: E402

NEAREST, BILINEAR, BICUBIC, LANCZOS = map(v1.InterpolationMode, ("nearest", "bilinear", "bicubic", "lanczos"))
policies = timm.auto_augment
AFFINE = {"degrees": (21, 21), "scale": (0.8, 0.8), "shear": (9, 9, -14, -14)}
EXACT, CLOSE, NEIGHBOUR, EDGE = (0, 0), (1, 0), (0, 0.005), (1, 0.002)
FORCED = {
    "shorter": (lambda T: T.Resize(20), CLOSE, CLOSE),
    "longest": (lambda T: T.Resize(60, max_size=70), CLOSE, CLOSE),
    "bicubic": (lambda T: T.Resize((21, 30), BICUBIC), (1, 0.002), (2, 0)),
    "lanczos": (lambda T: T.Resize((21, 30), LANCZOS), (1, 0.002), None),
    "nearest": (lambda T: T.Resize((50, 31), NEAREST), EXACT, None),
    "centre": (lambda T: T.CenterCrop((20, 30)), EXACT, EXACT),
    "padded centre": (lambda T: T.CenterCrop((40, 50)), EXACT, EXACT),
    "pad": (lambda T: T.Pad((1, 2, -3, 4), 77), EXACT, EXACT),
    "edge": (lambda T: T.Pad(3, padding_mode="edge"), EXACT, EXACT),
    "reflect": (lambda T: T.Pad((5, 30), padding_mode="reflect"), EXACT, EXACT),
    "symmetric": (lambda T: T.Pad((1, 2, 3, 4), padding_mode="symmetric"), EXACT, EXACT),
    "padded crop": (lambda T: T.RandomCrop((43, 57), (1, 2, 3, 4), fill=9), EXACT, EXACT),
    "flip": (lambda T: T.RandomHorizontalFlip(1), EXACT, EXACT),
    "vertical flip": (lambda T: T.RandomVerticalFlip(1), EXACT, EXACT),
    "rotate": (lambda T: T.RandomRotation((33, 33), fill=200), NEIGHBOUR, NEIGHBOUR),
    "expand": (lambda T: T.RandomRotation((-70, -70), BILINEAR, True, (9, 4)), EDGE, None),
    "quarter": (lambda T: T.RandomRotation((90, 90), expand=True), EXACT, None),
    "affine": (lambda T: T.RandomAffine(**AFFINE, center=(5, 30)), NEIGHBOUR, NEIGHBOUR),
    "far affine": (lambda T: T.RandomAffine((9, 9), scale=(0.02, 0.02)), NEIGHBOUR, NEIGHBOUR),
    "bilinear affine": (lambda T: T.RandomAffine(**AFFINE, interpolation=BILINEAR, fill=99), EDGE, CLOSE),
    "bicubic affine": (lambda T: T.RandomAffine(**AFFINE, interpolation=BICUBIC), EDGE, None),
    "dark": (lambda T: T.ColorJitter(brightness=(0.37, 0.37)), CLOSE, CLOSE),
    "bright": (lambda T: T.ColorJitter(brightness=(5.1, 5.1)), CLOSE, CLOSE),
    "contrast": (lambda T: T.ColorJitter(contrast=(1.63, 1.63)), CLOSE, CLOSE),
    "saturation": (lambda T: T.ColorJitter(saturation=(1.41, 1.41)), CLOSE, CLOSE),
    "hue": (lambda T: T.ColorJitter(hue=(0.13, 0.13)), CLOSE, CLOSE),
    "other hue": (lambda T: T.ColorJitter(hue=(-0.4, -0.4)), CLOSE, CLOSE),
    "grey": (lambda T: T.Grayscale(), EXACT, CLOSE),
    "random grey": (lambda T: T.RandomGrayscale(1), EXACT, CLOSE),
    "blur": (lambda T: T.GaussianBlur(23, 1.7), CLOSE, CLOSE),
    "short blur": (lambda T: T.GaussianBlur((3, 9), 4.0), CLOSE, CLOSE),
    "solarize": (lambda T: T.RandomSolarize(99.5, 1), EXACT, EXACT),
    "posterize": (lambda T: T.RandomPosterize(3, 1), EXACT, EXACT),
    "invert": (lambda T: T.RandomInvert(1), EXACT, EXACT),
    "sharpness": (lambda T: T.RandomAdjustSharpness(1.83, 1), CLOSE, CLOSE),
    "autocontrast": (lambda T: T.RandomAutocontrast(1), CLOSE, CLOSE),
    "equalize": (lambda T: T.RandomEqualize(1), EXACT, EXACT),
}
"""Each with its tolerance on PIL images and on tensors: the levels, and the share of pixels that may be further off."""


@pytest.fixture(autouse=True)
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.mark.parametrize("name", FORCED)
def test_torchvision_at_forced_parameters(name):
    make, *tolerances = FORCED[name]
    for sample_type, tolerance in zip(("pil", "tensor"), tolerances, strict=True):
        for library, channels in [(v1, 3), (v2, 3), (v2, 1)] if tolerance else []:
            arguments = make(library), picture(channels=channels), 1, sample_type
            off = strays(*ours(*arguments), *theirs(*arguments), tolerance[0])
            assert off <= tolerance[1], (sample_type, library.__name__, channels)


def assert_among(transform, count, tries, tolerance, sample_type="pil", image=None):
    """Each of our results is one that the library gives."""
    image = picture() if image is None else image
    possible = {each.tobytes(): each for each in theirs(transform, image, tries, sample_type)}.values()
    for made in ours(transform, image, count, sample_type):
        assert any(strays(made, other, tolerance[0]) <= tolerance[1] for other in possible)


@pytest.mark.parametrize("name", sorted(set(policies.NAME_TO_OP) - {"GaussianBlurRand"}))
def test_each_operation_of_timm(name):
    for magnitude, filter in [(0, 3), (3.3, 2), (9.1, 3), (10, 3), (6.7, 0)]:
        hparams = {"translate_const": 17, "img_mean": (124, 116, 104), "interpolation": filter}
        assert_among(policies.AugmentOp(name, 1, magnitude, hparams), 6, 12, (1, 0.005))


@pytest.mark.parametrize("sample_type", ["pil", "tensor"])
@pytest.mark.parametrize("library", [v1, v2], ids=["v1", "v2"])
def test_each_operation_of_torchvisions_policies(library, sample_type):
    for policy in (
        library.RandAugment(1, 11),
        library.RandAugment(1, 23, interpolation=BILINEAR, fill=128),
        library.TrivialAugmentWide(2),
    ):
        assert_among(policy, 60, 300, (1, 0.02), sample_type)


def on_floats(*steps):
    return v1.Compose([v1.ToTensor(), *steps])


def timm_policy(name):
    return timm.create_transform(20, is_training=True, auto_augment=name, interpolation="random").transforms[2]


NORMALIZE = v1.Normalize((0.4, 0.5, 0.6), (0.2, 0.25, 0.3))
RANDOM = {
    "resized crop": lambda: v2.RandomResizedCrop((9, 12), (0.2, 0.9)),
    "timm's resized crop": lambda: timm.RandomResizedCropAndInterpolation(12, interpolation="random"),
    "crop": lambda: v1.RandomCrop((30, 12), 2, pad_if_needed=True, padding_mode="reflect"),
    "v2 crop": lambda: v2.RandomCrop((30, 12), (1, 2, 9, 0), pad_if_needed=True),
    "keep ratio": lambda: timm.create_transform(16, is_training=True, train_crop_mode="rkrr", color_jitter=None),
    "rotation": lambda: v1.RandomRotation((10, 80)),
    "affine": lambda: v2.RandomAffine((-5, 30), (0.1, 0.3), (0.7, 1.1), (0, 20, -9, 0)),
    "jitter": lambda: v1.ColorJitter(0.8, 0.4, 0.6, 0.2),
    "blur": lambda: v1.GaussianBlur(9, (0.4, 3)),
    "containers": lambda: v1.RandomOrder(
        [v1.RandomApply([v1.Pad(2), v1.RandomInvert()], 0.7), v1.RandomChoice([v1.Resize(9), v1.Pad(1, 255)], [3, 1])]
    ),
    "AutoAugment": lambda: v2.AutoAugment(v2.AutoAugmentPolicy.CIFAR10),
    "v1 AutoAugment": lambda: v1.AutoAugment(),
    "RandAugment": lambda: v2.RandAugment(),
    "TrivialAugment": lambda: v1.TrivialAugmentWide(),
    **{name: lambda name=name: timm_policy(name) for name in ("rand-m9-mstd0.5-inc1", "rand-mstd101-tweights-n3-p1")},
    **{name: lambda name=name: timm_policy(name) for name in ("v0-mstd2", "3a")},
    "erasing": lambda: on_floats(v2.RandomErasing(0.7, value=(1, 0, 0.5)), NORMALIZE),
    "noise": lambda: on_floats(v1.RandomErasing(value="random"), NORMALIZE),
    "byte erasing": lambda: v1.Compose([v1.PILToTensor(), v1.RandomErasing(value=250)]),
    **{
        mode: lambda mode=mode: on_floats(timm.random_erasing.RandomErasing(0.8, mode=mode, max_count=3, device="cpu"))
        for mode in ("const", "rand", "pixel")
    },
}


def measures(results):
    """Some numbers of each result, which tell apart its colours, places, sharpness and sizes."""
    return np.array(
        [
            [
                *each.mean(axis=(1, 2)),
                each.std(),
                each[0, :5].mean(),
                each[1, :, :5].mean(),
                np.diff(each).std(),
                each.size,
            ]
            for each in (result.astype(float) * (50 if result.dtype.kind == "f" else 1) for result in results)
        ]
    )


@pytest.mark.parametrize("name", RANDOM)
def test_the_draws_have_the_librarys_distribution(name):
    transform, image = RANDOM[name](), picture(27, 21)
    mine, other = (measures(run(transform, image, 1000)) for run in (ours, theirs))
    noise = np.random.default_rng(0).normal(0, 0.5, (2, *mine.shape))  # It hides rounding errors at likely values.
    # Equal distributions pass 0.095 once in 4,000 times.
    assert max(map(gap, (mine + noise[0]).T, (other + noise[1]).T)) < 0.095


def test_erasing_noise_is_normal_and_uncorrelated():
    erase = on_floats(v1.RandomErasing(1, (0.8, 0.8), (1, 1), "random"))
    first, second = (made[made != 0] for made in ours(erase, np.zeros((3, 150, 150), np.uint8), 2))
    assert gap(first, np.random.default_rng(0).normal(size=200_000)) < 0.01
    assert first.std() == pytest.approx(1, abs=0.01) and abs(first).max() > 3.7
    pairs = [(first, second), *((first[step:], first[:-step]) for step in (1, 134, 134 * 134))]
    assert max(abs(np.corrcoef(*pair)[0, 1]) for pair in pairs) < 0.02


JUMPS = "solarize", "posterize", "equalize", "bright"
"""These make much of a difference of one level, so in a pipeline they follow only steps that are exact."""
SHARP = [name for name, (_, tolerance, _) in FORCED.items() if tolerance == EXACT and name != "padded crop"]
SMOOTH = [
    name for name, (_, tolerance, _) in FORCED.items() if tolerance[0] and name not in JUMPS and "hue" not in name
]


@settings(deadline=None, derandomize=True, max_examples=60)
@given(
    st.sampled_from([v1, v2]),
    st.lists(st.sampled_from(SHARP), max_size=3),
    st.lists(st.sampled_from(SMOOTH + [name for name in SHARP if name not in JUMPS]), max_size=3),
    st.sampled_from(["Compose", "RandomApply", "RandomChoice", "RandomOrder"]),
)
def test_a_random_pipeline_gives_what_the_library_does(library, first, then, container):
    head, tail = ([FORCED[name][0](library) for name in names] for names in (first, then))
    if container != "Compose" and "grey" in first:
        container = "Compose"
    held = [getattr(library, container)(head)] if head else []
    transform = library.Compose([*held, *tail, library.PILToTensor()])
    possible = theirs(transform, picture(), 1 if container == "Compose" else 40)
    for made in ours(transform, picture(), 4):
        assert max(psnr(made, other) for other in possible if other.shape == made.shape) > 45
