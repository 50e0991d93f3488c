"""Each operation, and the way that its numbers are drawn, against the installed torchvision."""

from collections import Counter

import numpy as np
import pytest

from making import photo
from pixmill import Augment
from pixmill.base.hashing import draw
from pixmill.train.effects import operations_of
from pixmill.train.output import kernel_for
from pixmill.train.policies import rand_augment_steps, trivial_augment_steps
from pixmill.train.steps import UNIT, Kind, blur_steps, steps_of

torch = pytest.importorskip("torch")
v2 = pytest.importorskip("torchvision.transforms.v2")
F = v2.functional

from comparing import gap  # noqa: E402

HEIGHT, WIDTH = 37, 53
POLICIES = {v2.RandAugment: rand_augment_steps, v2.TrivialAugmentWide: trivial_augment_steps}
OPERATIONS = list(v2.RandAugment._AUGMENTATION_SPACE)
LEVELS_APART = {"Brightness": 1, "Color": 2, "Contrast": 1, "Sharpness": 1, "AutoContrast": 1}
"""The others are exact, but that up to 0.5% of a rotated image's pixels may copy the neighbour."""


@pytest.fixture(params=[3, 1], ids=["rgb", "grey"])
def image(request):
    """Half noise and half a smooth picture, in a range that leaves room to stretch."""
    levels = np.random.default_rng(0).integers(9, 240, (3, HEIGHT, WIDTH), np.uint8)
    levels[:, 20:] = np.asarray(photo(1).resize((WIDTH, HEIGHT - 20))).transpose(2, 0, 1).clip(9, 240)
    return levels[: request.param]


@pytest.fixture(autouse=True)
def seeded_on_one_thread():
    threads = torch.get_num_threads()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def assembled(image, count=1, **effects):
    out = np.empty((count, *image.shape), np.float32 if "scale" in effects else np.uint8)
    kernel_for(image[None])(image[None], np.zeros(count, np.int64), out, **effects)
    return out


def stepped(image, step):
    return assembled(image, steps=step.reshape(1, 1, -1))[0]


def apart(ours, theirs):
    return abs(ours.astype(int) - theirs.numpy())


def drawn(count=20_000, **settings):
    operation = operations_of(Augment(**settings), np.zeros(3, np.uint8), None)
    return operation.draw(draw(np.arange(count)), np.tile((WIDTH, HEIGHT), (count, 1)))


@pytest.mark.parametrize("name", OPERATIONS)
@pytest.mark.parametrize("policy", POLICIES)
def test_each_operation_of_a_policy_at_each_magnitude(image, policy, name):
    transform, steps = policy(), POLICIES[policy](HEIGHT, WIDTH)[:, :, OPERATIONS.index(name)]
    list_magnitudes, signed = policy._AUGMENTATION_SPACE[name]
    magnitudes = list_magnitudes(31, HEIGHT, WIDTH)
    # A place on the very edge of two pixels, or a threshold on a level, may fall either way.
    nudge = {"Shear": 1e-4, "Rotate": 1e-3, "Translate": 1e-5, "Solarize": 1e-6}.get(name.rstrip("XY"), 0)
    for place, magnitude in enumerate([0] if magnitudes is None else magnitudes.tolist()):
        for sign, step in zip((1, -1 if signed else 1), steps[place], strict=True):
            nearby = {sign * magnitude + side * nudge for side in (-1, 0, 1)}
            theirs = [
                transform._apply_image_or_video_transform(
                    torch.from_numpy(image), name, value, transform.interpolation, transform._fill
                )
                for value in nearby
                if name != "Solarize" or value <= 1
            ]
            errors = np.min([apart(stepped(image, step), result) for result in theirs], axis=0)
            strays = (errors > LEVELS_APART.get(name, 0)).any(axis=0).mean()
            assert strays <= (0.005 if name == "Rotate" else 0), (place, sign)


@pytest.mark.parametrize("turn", [-0.5, -0.31, -0.1, 0, 0.02, 0.1, 0.5])
def test_hue_is_within_a_level(image, turn):
    ours = stepped(image, steps_of(Kind.HUE, 6 * UNIT * turn))
    assert apart(ours, F.adjust_hue(torch.from_numpy(image), turn)).max() <= 1


@pytest.mark.parametrize("sigma", [0.1, 0.17, 0.3, 0.49, 0.8, 1.16, 2, 5, 10])
def test_blur_is_within_a_level_of_a_wide_kernel_and_keeps_a_flat_image(image, sigma):
    step = blur_steps(np.array(sigma))
    assert apart(stepped(image, step), F.gaussian_blur(torch.from_numpy(image), 71, sigma)).max() <= 1
    for level in (1, 127, 255):
        assert (stepped(np.full_like(image, level), step) == level).all()


def test_a_flat_image_is_neither_stretched_nor_equalised(image):
    for kind in (Kind.STRETCH, Kind.EQUALIZE):
        assert (stepped(np.full_like(image, 77), steps_of(kind)) == 77).all()


def test_grey_and_solarise(image):
    grey, solarised = (assembled(image, steps=drawn(1, **{name: 1}))[0] for name in ("grayscale", "solarize"))
    assert apart(grey, v2.RandomGrayscale(1)(torch.from_numpy(image))).max() <= 1
    assert apart(solarised, v2.RandomSolarize(128, 1)(torch.from_numpy(image))).max() == 0


def test_a_whole_recipe_keeps_torchvisions_order(image):
    jitter = {"brightness": 0.4, "contrast": 0.4, "saturation": 0.4, "hue": 0.1, "jitter_chance": 1}
    effects = drawn(24, flip=1, **jitter, grayscale=0.5, blur=1, blur_sigma=(1.5, 1.5), solarize=1, erase=1)
    terms = {"scale": np.full(len(image), 1 / 64, np.float32), "bias": np.full(len(image), -1.01, np.float32)}
    adjust = {
        Kind.BRIGHTNESS: F.adjust_brightness,
        Kind.CONTRAST: F.adjust_contrast,
        Kind.SATURATION: F.adjust_saturation,
        Kind.HUE: lambda image, sixths: F.adjust_hue(image, sixths / 6),
    }
    made = assembled(image, 24, steps=effects, **terms)
    for ours, steps, (left, top, right, bottom) in zip(made, effects[:, 1:], effects[:, -1, 1:5], strict=True):
        theirs = F.horizontal_flip(torch.from_numpy(image))
        for kind, amount in steps[:4, :2]:
            theirs = adjust[kind](theirs, amount / UNIT)
        theirs = F.rgb_to_grayscale(theirs, len(image)) if steps[4, 0] else theirs
        theirs = F.solarize(F.gaussian_blur(theirs, 23, 1.5), 128) / 64 - 1.01
        theirs = F.erase(theirs, top, left, bottom - top, right - left, torch.zeros(1)).numpy()
        assert abs(ours - theirs).max() <= 3.01 / 64
        assert np.array_equal(ours == 0, theirs == 0)


def test_jitter_draws_its_factors_and_order_as_torchvision_does():
    steps = drawn(brightness=0.8, contrast=0.4, saturation=0.2, hue=0.1, jitter_chance=1)
    transform = v2.ColorJitter(0.8, 0.4, 0.2, 0.1)
    theirs = [transform.make_params([]) for _ in range(3000)]
    for name, unit in {"brightness": UNIT, "contrast": UNIT, "saturation": UNIT, "hue": 6 * UNIT}.items():
        ours = steps[steps[..., 0] == Kind[name.upper()], 1] / unit
        assert gap(ours, [params[f"{name}_factor"] for params in theirs]) < 0.04
    orders = Counter(map(tuple, steps[..., 0].tolist()))
    assert list(orders.values()) == pytest.approx([len(steps) / 24] * 24, rel=0.15)


@pytest.mark.parametrize(
    ("policy", "settings"),
    [(v2.RandAugment, {"rand_augment": (2, 9)}), (v2.TrivialAugmentWide, {"trivial_augment": True})],
)
def test_a_policy_picks_its_operations_as_torchvision_does(policy, settings):
    transform, table, theirs = policy(), POLICIES[policy](HEIGHT, WIDTH), []
    listed = {name: space[0](31, HEIGHT, WIDTH) for name, space in policy._AUGMENTATION_SPACE.items()}

    def note(image, name, magnitude, **_):
        place = 0 if listed[name] is None else listed[name].tolist().index(abs(magnitude))
        theirs.append(table[place, int(magnitude < 0), OPERATIONS.index(name)])
        return image

    transform._apply_image_or_video_transform = note
    for _ in range(3000):
        transform(torch.zeros(1, HEIGHT, WIDTH, dtype=torch.uint8))
    ours = drawn(**settings)
    assert ours.shape[1] * 3000 == len(theirs)
    _, ranks = np.unique(np.concatenate([theirs, *ours]), axis=0, return_inverse=True)
    assert gap(ranks[len(theirs) :].ravel(), ranks[: len(theirs)].ravel()) < 0.04


@pytest.mark.parametrize(("area", "ratio"), [((0.02, 0.33), (0.3, 3.3)), ((0.6, 1), (0.5, 4))])
def test_erasing_draws_its_boxes_as_torchvision_does(area, ratio):
    left, top, right, bottom = drawn(erase=1, erase_area=area, erase_ratio=ratio)[:, 0, 1:5].T
    transform, blank = v2.RandomErasing(1, area, ratio), torch.zeros(1, HEIGHT, WIDTH)
    theirs = [transform.make_params([blank]) for _ in range(3000)]
    for name, ours in {"j": left, "i": top, "w": right - left, "h": bottom - top}.items():
        assert gap(ours, [0 if params["v"] is None else params[name] for params in theirs]) < 0.04


def test_blur_draws_sigma_as_torchvision_does():
    falloffs = drawn(blur=1, blur_sigma=(0.5, 2))[:, 0, 2] / 2**30
    transform = v2.GaussianBlur(23, (0.5, 2))
    assert gap(np.sqrt(-0.5 / np.log(falloffs)), [transform.make_params([])["sigma"][0] for _ in range(3000)]) < 0.04


def test_each_chance_holds_whatever_the_others_draw():
    effects = drawn(hue=0.1, jitter_chance=0.8, grayscale=0.2, blur=0.5, blur_sigma=(1, 2), solarize=0.3, erase=0.25)
    taken = effects[..., 0] != Kind.NOTHING
    assert taken.mean(axis=0) == pytest.approx([0.8, 0.2, 0.5, 0.3, 0.25], abs=0.012)
    assert np.corrcoef(taken.T) == pytest.approx(np.eye(5), abs=0.03)
