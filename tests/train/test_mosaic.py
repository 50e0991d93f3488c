import colorsys
import pickle
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import pixmill
from making import encoded, psnr, write_files
from pixmill import DetectionLoader, Mosaic
from pixmill.targets.boxes import to_corners
from pixmill.train import epochs, mosaic_pixels
from scenes import scene, yolo_text
from train.fabricate import same_batches

SIZE = (128, 96)
PLAIN = {"hue": 0, "saturation": 0, "value": 0}
needs_kernel = pytest.mark.skipif(mosaic_pixels.kernel() is None, reason="the kernel is not in use")


@pytest.fixture(scope="module")
def ds(tmp_path_factory):
    """Each image has one rectangle, whose class is its hue, on grey. So no two boxes of an epoch look alike."""
    root, files = tmp_path_factory.mktemp("scenes"), {}
    for label in range(12):
        image, boxes = scene(label)
        picture = Image.new("RGB", image.size, (114,) * 3)
        picture.paste(tuple(round(160 * level) for level in colorsys.hsv_to_rgb(label / 12, 1, 1)), boxes[0][1:])
        files[f"images/{label}.png"] = encoded(picture)
        files[f"labels/{label}.txt"] = yolo_text([(label, *boxes[0][1:])], image.size)
    options = {"size": SIZE, "split": "train", "filter": "bilinear", "workers": 1, "shuffle": False}
    return pixmill.open(pixmill.convert(write_files(root / "set", files), root / "out", **options).out)


@pytest.fixture(scope="module")
def packed(ds):
    options = {"pack": True, "split": "train", "workers": 1, "shuffle": False}
    return pixmill.open(pixmill.convert(ds.path.parent / "set", ds.path.parent / "packed", **options).out)


@pytest.mark.parametrize("augment", [None, Mosaic(degrees=20, mixup=0.5, **PLAIN)])
def test_a_pack_is_served_as_if_it_had_been_converted_at_that_size(ds, packed, augment):
    ours = pickle.loads(pickle.dumps(DetectionLoader(packed, 5, size=SIZE, augment=augment, shuffle=False)))
    for got, wanted in zip(ours, DetectionLoader(ds, 5, augment=augment, shuffle=False), strict=True):
        assert psnr(got[0], wanted[0]) > 40 and got[2] == wanted[2] and np.array_equal(got[3], wanted[3])
        np.testing.assert_allclose(got[1], wanted[1], atol=1e-4)


def test_a_pack_has_640_by_default_and_fixed_rows_take_a_size(ds, packed):
    assert next(iter(DetectionLoader(packed, 2)))[0].shape == (2, 3, 640, 640)
    images, targets, _, _ = next(iter(DetectionLoader(ds, 12, size=64, shuffle=False)))
    assert images.shape == (12, 3, 64, 64) and (images[:, :, :8] == 114).all()
    np.testing.assert_allclose(
        targets[:, 1:], ds.stored_boxes().boxes.values * [1, 1, 0.75, 1, 0.75] + [0, 0, 0.125, 0, 0], atol=1e-6
    )


def test_pytorch_gets_the_batches_of_a_pack(packed):
    torch, api = pytest.importorskip("torch"), pytest.importorskip("pixmill.torch")
    dataset = api.DetectionDataset(packed, size=SIZE)
    theirs = torch.utils.data.DataLoader(dataset, 5, collate_fn=dataset.collate_fn)
    assert same_batches(theirs, DetectionLoader(packed, 5, size=SIZE, shuffle=False))


def hues(image):
    """The hue of each pixel in twelfths of the circle, and its chroma."""
    hsv = np.asarray(Image.fromarray(image.transpose(1, 2, 0)).convert("HSV"))
    return hsv[..., 0] / 255 * 12, np.ptp(image, axis=0)


def check_boxes_on_colour(ds, augment, seed):
    """Returns the number of boxes that were checked on all four sides."""
    checked = 0
    for images, targets, _, _ in DetectionLoader(ds, 6, augment=augment, seed=seed, threads=0):
        for (sample, label, *_), box in zip(targets, to_corners(targets[:, 2:]) * (SIZE * 2), strict=True):
            hue, chroma = hues(images[int(sample)])
            is_own = (abs((hue - label + 6) % 12 - 6) < 0.5) & (chroma > 12)
            left, top, right, bottom = (round(edge) for edge in box)
            near = np.zeros_like(is_own)
            near[max(top - 4, 0) : bottom + 4, max(left - 4, 0) : right + 4] = True
            is_own &= chroma > 0.25 * (chroma * is_own * near).max()
            ys, xs = np.nonzero(is_own & near)
            excess = ([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1] - box) * [-1, -1, 1, 1]
            assert excess.min() >= -2
            # An image can come twice in a mosaic, and then its colour may go on beyond one of its boxes.
            if not (is_own & ~near).any() and (targets[:, :2] == (sample, label)).all(axis=1).sum() == 1:
                assert excess.max() <= 2
                checked += 1
    return checked


@pytest.mark.parametrize("has_kernel", [pytest.param(True, marks=needs_kernel), False])
@given(
    seed=st.integers(0, 1 << 32),
    augment=st.builds(
        Mosaic,
        mosaic=st.sampled_from([0, 0.5, 1]),
        scale=st.floats(0, 0.7),
        translate=st.floats(0, 0.2),
        degrees=st.sampled_from([0, 0, 10, 180]),
        shear=st.sampled_from([0, 0, 10]),
        vertical_flip=st.floats(0, 1),
        hue=st.sampled_from([0, 0.015]),
    ),
)
def test_each_box_lies_on_its_colour(ds, has_kernel, seed, augment):
    pytest.importorskip("cv2")
    with mock.patch.object(mosaic_pixels, "kernel", mosaic_pixels.kernel if has_kernel else lambda: None):
        assert check_boxes_on_colour(ds, augment, seed) > 0


def test_mixup_blends_two_mosaics_and_joins_their_boxes(ds):
    single, mixed = (next(iter(DetectionLoader(ds, 12, augment=Mosaic(mixup=chance, **PLAIN)))) for chance in (0, 1))
    assert {*map(tuple, single[1])} < {*map(tuple, mixed[1])}
    is_second = np.array([tuple(row) not in {*map(tuple, single[1])} for row in mixed[1]])
    checked = 0
    for sample, label, x, y, *_ in mixed[1][is_second]:
        place = int(sample), slice(None), int(y * SIZE[1]), int(x * SIZE[0])
        if (single[0][place] == 114).all():
            hue, chroma = hues(mixed[0][place].reshape(3, 1, 1))
            assert abs((hue - label + 6) % 12 - 6) < 0.3 and 40 < chroma < 120
            checked += 1
    assert checked >= 3


def test_a_large_coloured_area_never_lacks_its_box(ds):
    images, targets, _, _ = next(iter(DetectionLoader(ds, 12, augment=Mosaic(scale=0, **PLAIN))))
    for sample, image in enumerate(images):
        hue, chroma = hues(image)
        areas = np.bincount(np.rint(hue[chroma > 80]).astype(int) % 12, minlength=12)
        assert {*np.flatnonzero(areas > 400)} <= {*targets[targets[:, 0] == sample, 1]} <= {*np.flatnonzero(areas)}


def test_without_augmentation_batches_are_the_stored_rows(ds):
    part = ds.subset([7, 2, 4])
    for augment in (None, Mosaic(mosaic=0, scale=0, translate=0, flip=0, **PLAIN)):
        ((images, targets, keys, shapes),) = DetectionLoader(part, 4, shuffle=False, augment=augment)
        assert np.array_equal(images, ds.images[[7, 2, 4]]) and keys == [f"images/{n}.png" for n in (7, 2, 4)]
        assert np.allclose(targets, [[sample, *part.boxes(sample)[0]] for sample in range(3)], atol=1e-6)
        assert shapes.tolist() == [[*scene(seed)[0].size[::-1]] for seed in (7, 2, 4)]


def test_companions_come_from_the_subset_and_the_window_alone(ds, monkeypatch):
    monkeypatch.setattr(epochs, "default_memory", lambda: 1)
    assert {*np.concatenate([b[1][:, 1] for b in DetectionLoader(ds.subset([3, 5]), augment=Mosaic())])} <= {3, 5}
    for _, targets, keys, _ in DetectionLoader(ds, 3, augment=Mosaic()):
        assert {f"images/{label:.0f}.png" for label in targets[:, 1]} <= {*keys}


@pytest.mark.parametrize("memory", [1 << 30, 1])
def test_batches_depend_on_seed_and_epoch_alone_and_resume(ds, memory, monkeypatch):
    monkeypatch.setattr(epochs, "default_memory", lambda: memory)

    def loader(**options):
        return DetectionLoader(ds, 3, augment=Mosaic(mixup=0.5), **options)

    first, resumed = loader(threads=0), pickle.loads(pickle.dumps(loader()))
    whole = list(first)
    assert same_batches(whole, loader(threads=3))
    assert not same_batches(whole, first) and not same_batches(whole, loader(seed=1))
    begun = loader()
    next(iter(begun))
    resumed.load_state_dict(begun.state_dict())
    assert same_batches(whole[1:], resumed)
    keys = [key for rank in (0, 1) for batch in loader(rank=rank, world_size=2) for key in batch[2]]
    assert sorted(keys) == sorted(ds.keys)


def test_mosaic_is_off_for_the_last_epochs(ds):
    loader = DetectionLoader(ds, 12, augment=Mosaic(off_for_last=1, mixup=1), epochs=3)
    crowded = [np.bincount(batch[1][:, 0].astype(int)).max() > 1 for _ in range(3) for batch in loader]
    assert crowded == [True, True, False]


def test_wrong_arguments_are_named(ds, converted):
    with pytest.raises(pixmill.UsageError, match="no boxes"):
        DetectionLoader(pixmill.open(converted))
    with pytest.raises(pixmill.UsageError, match="Mosaic"):
        DetectionLoader(ds, augment=pixmill.Augment())
    with pytest.raises(pixmill.UsageError, match="scale"):
        Mosaic(scale=2)


@needs_kernel
@given(
    st.integers(1, 70),
    st.integers(1, 70),
    st.floats(0.2, 4),
    st.booleans(),
    st.floats(-20, 60),
    st.sampled_from([0, 0, 0.13, -0.77]),
)
def test_the_kernel_warps_like_opencv_on_every_cpu(width, height, step, flips, origin, lean):
    pytest.importorskip("cv2")
    source = np.random.default_rng(width).integers(1, 256, (3, height, width), np.uint8)
    rect, across = (width // 4, height // 5, width, height), -step if flips else step
    matrix = across, lean, origin, -lean / 2, step, -3
    fast, portable, theirs = np.zeros((3, 3, 37, 53), np.uint8)
    mosaic_pixels.kernel().tile(source, rect, matrix, fast)
    mosaic_pixels.kernel().tile(source, rect, matrix, portable, True)
    with mock.patch.object(mosaic_pixels, "kernel", lambda: None):
        mosaic_pixels.paint_tile(source, rect, np.reshape(matrix, (2, 3)), theirs)
    assert np.array_equal(fast, portable) and np.array_equal(fast > 0, theirs > 0)
    assert abs(fast.astype(int) - theirs).max() <= 10  # OpenCV 4 rounds a position to a 32nd of a pixel.


@needs_kernel
@given(st.floats(-0.5, 0.5), st.floats(0, 2), st.floats(0, 2))
def test_the_kernel_recolours_like_colorsys_on_every_cpu(hue, saturation, value):
    source = np.random.default_rng(0).choice(np.array([0, 1, 77, 114, 200, 255], np.uint8), (3, 1, 150))
    fast, portable = source.copy(), source.copy()
    mosaic_pixels.kernel().hsv(fast, hue, saturation, value)
    mosaic_pixels.kernel().hsv(portable, hue, saturation, value, True)
    colours = (colorsys.rgb_to_hsv(*pixel) for pixel in source[:, 0].T / 255)
    true = [colorsys.hsv_to_rgb((h + hue) % 1, min(s * saturation, 1), min(v * value, 1)) for h, s, v in colours]
    assert np.array_equal(fast, portable) and abs(fast[:, 0].T - 255 * np.array(true)).max() < 0.51


def test_pytorch_collates_the_same_batches_and_workers_differ(ds):
    torch = pytest.importorskip("torch")
    from pixmill.torch import DetectionDataset

    def batches(dataset, **options):
        return list(torch.utils.data.DataLoader(dataset, 4, collate_fn=dataset.collate_fn, **options))

    assert same_batches(batches(DetectionDataset(ds)), DetectionLoader(ds, 4, shuffle=False))
    repeated = DetectionDataset(ds.subset([0] * 8), Mosaic(off_for_last=1), epochs=2)
    first, second = batches(repeated, num_workers=2)
    assert not torch.equal(first[0], second[0]) and len(first[1]) + len(second[1]) > 8
    repeated.set_epoch(1)
    assert all(len(batch[1]) <= 4 for batch in batches(repeated))
