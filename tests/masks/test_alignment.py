"""An image and its mask stay aligned. Each image here is a picture of its own mask, so the two must agree."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

import pixmill
from making import encoded, write_files
from masking import blocks, convert, png, write_pairs
from pixmill import Augment, Loader, View
from pixmill.imaging.decode import turn_back
from pixmill.imaging.geometry import frame
from pixmill.native import mask_kernel
from pixmill.train import effects
from pixmill.train.steps import Kind

COLOURS = np.array([(255, 0, 0), (0, 255, 0), (0, 0, 255)], np.uint8)
"""Of the classes. Padding is black, so a pixel's strongest channel is the class that has most weight in it."""
FITS = {fit: {"fit": fit, "size": (44, 36), "padding": "black"} for fit in ("stretch", "crop", "letterbox")}
FORMS = {**FITS, "packed": {"pack": True}, "shrunk": {"pack": True, "max_side": 50, "quality": 100}}


def exif(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags


def write_turned(root, is_upright=False):
    """An image for each orientation, and their upright masks."""
    masks = [blocks(seed, range(3), (70, 41 + seed)) for seed in range(8)]
    for number, mask in enumerate(masks):
        picture, ids = (turn_back(Image.fromarray(each), number + 1) for each in (COLOURS[mask], mask.astype(np.uint8)))
        data = encoded(picture, exif=exif(number + 1))
        write_files(
            root, {f"images/{number}.png": data, f"masks/{number}.png": png(mask) if is_upright else encoded(ids)}
        )
    return masks


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    write_turned(source := tmp_path_factory.mktemp("aligned") / "src")
    outs = {name: source.with_name(name) for name in FORMS}
    for name, options in FORMS.items():
        resizing = {} if name == "packed" else {"filter": "bilinear"}
        pixmill.convert(source, outs[name], split="train", workers=1, **resizing, **options)
    return lambda name: pixmill.open(outs[name])


def assert_aligned(images, masks):
    """The mask fits better than any shift of it by one pixel, and has the class of the pixels that are hardly blended.

    At the corner of a patch, the image's blends and the mask's roundings can add up to a few exceptions.
    """
    weights = np.concatenate([images, 255 - images.sum(axis=1, keepdims=True, dtype=int)], axis=1)
    seen, is_sure = np.array([0, 1, 2, 255])[weights.argmax(axis=1)], weights.max(axis=1) > 225
    assert (seen != masks)[is_sure].mean() < 0.002
    shifted = [np.roll(masks, step, axis) for step in (-1, 1) for axis in (1, 2)]
    own, *others = ((each == seen)[:, 1:-1, 1:-1].sum() for each in (masks, *shifted))
    assert own > max(others)


def geometry_alone(policy):
    """The policy's changes of colour would hide the classes."""
    return lambda *size: np.where(policy(*size)[..., :1] == Kind.AFFINE, policy(*size), 0)


CROPS = [{}, {"resized_crop": (0.2, 1)}, {"window": (0.6, 2)}, {"window": (1, 1)}]
AUGMENTS = st.builds(
    lambda crop, **others: Augment(**crop, **others),
    st.sampled_from(CROPS),
    crop_padding=st.sampled_from([0, 5]),
    flip=st.sampled_from([0, 0.5]),
    vertical_flip=st.sampled_from([0, 0.5]),
    rotate=st.sampled_from([0, 180]),
    scale=st.sampled_from([(1, 1), (0.7, 1.5)]),
    rand_augment=st.sampled_from([None, (4, 20)]),
    trivial_augment=st.booleans(),
)
SIZES = st.tuples(st.integers(30, 64), st.integers(30, 64))


@settings(phases=[Phase.generate])
@given(
    st.sampled_from([*FORMS]),
    AUGMENTS,
    SIZES,
    st.sampled_from(["plain", "cutmix", "views", "centre"]),
    st.integers(0, 99),
)
def test_a_batch_is_aligned_under_every_fit_orientation_and_augmentation(datasets, form, augment, size, way, seed):
    ds, options = datasets(form), {"augment": augment, "size": size if datasets(form).is_packed or seed % 2 else None}
    if way == "cutmix":
        options["augment"] = Augment(**{**augment.to_json(), "cutmix": 1})
    elif way == "views":
        options = {"views": [View(size, augment), View(33), View(40, Augment(window=(0.7, 1.5)))]}
    elif way == "centre" and not augment.random_crop:
        options["crop_fraction"] = 0.8
    with pytest.MonkeyPatch.context() as patch:
        for name in ("rand_augment_steps", "trivial_augment_steps"):
            patch.setattr(effects, name, geometry_alone(getattr(effects, name)))
        ((images, masks),) = Loader(ds, 8, seed=seed, normalize=False, threads=0, **options)
        patch.setattr(mask_kernel, "load", lambda: None)
        ((_, portable),) = Loader(ds, 8, seed=seed, normalize=False, threads=0, **options)
    for own_images, own, twin in zip(
        *((each if way == "views" else [each]) for each in (images, masks, portable)), strict=True
    ):
        assert own.dtype == np.int64
        np.testing.assert_array_equal(own, twin)
        assert_aligned(own_images, own)


@pytest.mark.parametrize("form", FORMS)
def test_stored_masks_are_pillows_nearest(form, datasets, tmp_path):
    ds, masks = datasets(form), write_turned(tmp_path)
    for row, key in enumerate(ds.keys):
        mask, size = Image.fromarray(masks[int(key[-5])].astype(np.uint8)), tuple(ds.sizes[row].tolist())
        box, (x, y, *inner) = frame(mask.size, size, form)
        expected = Image.new("L", size, 255)
        expected.paste(mask.resize(inner, Image.NEAREST, box), (x, y))
        np.testing.assert_array_equal(ds.mask(row), expected)


@pytest.mark.parametrize("form", ["letterbox", "packed"])
def test_crops_are_pillows_nearest(form, datasets):
    ds, augment = datasets(form), Augment(resized_crop=(0.05, 1), flip=0.5)
    for size in (12, 35, 100):
        ((_, masks, rows, crops),) = Loader(
            ds, 8, seed=size, size=size, augment=augment, with_index=True, with_crops=True
        )
        for mask, row, (left, top, width, height, flipped) in zip(masks, rows, crops.tolist(), strict=True):
            part = Image.fromarray(ds.mask(row)).crop((left, top, left + width, top + height))
            part = part.resize((size, size), Image.NEAREST)
            np.testing.assert_array_equal(mask, ImageOps.mirror(part) if flipped else part)


@pytest.mark.parametrize("turns", [True, False])
@pytest.mark.parametrize("is_upright", [True, False])
def test_masks_painted_before_or_after_the_orientation(is_upright, turns, tmp_path):
    write_turned(tmp_path / "src", is_upright)
    convert(tmp_path / "src", upright_masks=is_upright, exif=turns, split="train")
    for image, mask in pixmill.open(tmp_path / "out"):
        np.testing.assert_array_equal(image.argmax(axis=0), mask)


def test_outlines_lie_on_the_image_as_it_is_shown(tmp_path):
    for number in range(8):
        picture = turn_back(Image.fromarray(COLOURS[np.pad(np.ones((10, 30), int), ((0, 30), (0, 30)))]), number + 1)
        files = {f"images/{number}.png": encoded(picture, exif=exif(number + 1))}
        write_files(tmp_path / "src", {**files, f"labels/{number}.txt": b"0 0 0 .5 0 .5 .25 0 .25"})
    for turns in (True, False):
        convert(tmp_path / "src", task="masks", exif=turns, split="train", restart=True)
        for image, mask in pixmill.open(tmp_path / "out"):
            np.testing.assert_array_equal(image.argmax(axis=0), mask)


def test_mixup_is_refused_and_balance_is_served(datasets):
    with pytest.raises(pixmill.UsageError, match="masks, which MixUp"):
        Loader(datasets("crop"), augment=Augment(mixup=1))
    assert next(iter(Loader(datasets("crop").subset([5, 1, 2]), 2, balance=True)))[1].shape == (2, 36, 44)


def test_long_runs_and_damaged_ones(tmp_path, monkeypatch):
    mask = np.pad(np.ones((2, 400), int), ((398, 0), (0, 0)))
    write_files(write_pairs(tmp_path / "src", [mask]), {"images/0.png": png(mask)})
    convert(tmp_path / "src")
    np.testing.assert_array_equal(next(iter(Loader(pixmill.open(tmp_path / "out"), size=400)))[1][0], mask)
    file = tmp_path / "out/train/masks.bin"
    file.write_bytes(file.read_bytes()[:-4] + b"\xff" * 4)
    for load in (mask_kernel.load, lambda: None):
        monkeypatch.setattr(mask_kernel, "load", load)
        with pytest.raises(pixmill.DatasetError, match=r"masks\.bin: row 0 is damaged"):
            next(iter(Loader(pixmill.open(tmp_path / "out"), size=8)))


@pytest.mark.parametrize("form", ["stretch", "packed"])
def test_masks_follow_a_transform(form, datasets):
    v2 = pytest.importorskip("torchvision.transforms.v2")
    flips, turn = [v2.RandomHorizontalFlip(), v2.RandomVerticalFlip()], v2.RandomRotation(50, 2)
    for steps in (
        [v2.RandomResizedCrop(48), turn, *flips],
        [*flips, v2.RandomRotation(30, expand=True), v2.Resize(50), v2.RandomCrop(48, 5, padding_mode="reflect")],
        [v2.Resize(40), v2.CenterCrop(50), turn],
    ):
        ((images, masks),) = Loader(datasets(form), 8, normalize=False, transform=v2.Compose(steps))
        assert_aligned(images, masks)
    with pytest.raises(pixmill.PixmillError, match="masks can follow only"):
        Loader(datasets(form), transform=v2.RandomPerspective())
