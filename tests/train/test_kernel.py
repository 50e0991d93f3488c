import mmap

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pixmill import Augment
from pixmill.base.hashing import draw
from pixmill.native import batch_kernel
from pixmill.train import portable
from pixmill.train.effects import operations_of
from pixmill.train.mixup import draw_mixes
from pixmill.train.operations.colours import ADJUSTMENTS
from pixmill.train.steps import FINE, RECORD, WIDTH, Kind, Sampling, blur_steps, nearest_steps, steps_of
from systems import not_on_windows

kernel = batch_kernel.load()
pytestmark = pytest.mark.skipif(kernel is None, reason="the batch kernel was not built")

SETTINGS = {
    "crop_padding": st.integers(1, 50),
    "flip": st.just(0.5),
    "vertical_flip": st.just(0.5),
    "rotate": st.floats(0, 180),
    "scale": st.sampled_from([(0.0625, 16), (0.8, 1.25)]),
    "brightness": st.floats(0, 1),
    "contrast": st.floats(0, 1),
    "saturation": st.floats(0, 1),
    "hue": st.floats(0.001, 0.5),
    "cutout": st.integers(1, 50),
    "mixup": st.floats(0, 32),
    "cutmix": st.floats(0, 32),
    "rand_augment": st.tuples(st.integers(0, 6), st.integers(0, 30)),
    "trivial_augment": st.just(True),
    "grayscale": st.just(0.3),
    "blur": st.just(0.7),
    "blur_sigma": st.sampled_from([(0.01, 1), (1, 10)]),
    "solarize": st.just(0.3),
    "erase": st.just(0.7),
    "jitter_chance": st.just(0.8),
}
NEEDS = {"jitter_chance": "hue", "blur_sigma": "blur"}
augments = (
    st.sets(st.sampled_from(sorted(SETTINGS)))
    .map(lambda names: sorted(names | {NEEDS.get(name, name) for name in names}))
    .flatmap(lambda names: st.builds(Augment, **{name: SETTINGS[name] for name in names}))
)
shapes = st.tuples(st.sampled_from([1, 3]), st.integers(1, 20), st.integers(1, 70))


def drawn(augment, draws, shape, floats=True):
    levels = np.array([200, 7, 90], np.uint8)[: shape[0]]
    operation = operations_of(augment, levels, None if floats and not augment.mixes else ~levels)
    steps = operation.draw(draws, np.tile(shape[:0:-1], (len(draws), 1)))
    return {"steps": steps, "mixes": draw_mixes(augment, draws, *shape[1:])}


@settings(deadline=None, derandomize=True, max_examples=250)
@given(augments, shapes, st.integers(1, 9), st.booleans(), st.booleans(), st.integers(0, 3))
def test_all_three_builds_agree_to_the_bit(augment, shape, count, floats, channels_last, gap):
    chance = np.random.default_rng(count)
    records = chance.integers(0, 256, (5, gap + np.prod(shape)), np.uint8)  # As in a binary CIFAR file.
    images, rows = records[:, gap:].reshape(5, *shape), chance.integers(0, 5, count)
    options = drawn(augment, draw(np.arange(count), gap), shape, floats)
    options.update(channels_last=channels_last)
    if floats:
        options["scale"], options["bias"] = chance.normal(size=(2, shape[0])).astype(np.float32)
    layout = (*shape[1:], shape[0]) if channels_last else shape
    fast, plain, expected = np.empty((3, count, *layout), np.float32 if floats else np.uint8)
    kernel.assemble(images, rows, fast, **options)
    kernel.assemble(images, rows, plain, **options, portable=True)
    portable.assemble(images, rows, expected, **options)
    assert fast.tobytes() == plain.tobytes() == expected.tobytes()


def test_a_batch_that_is_streamed_natively_and_chunked_in_numpy_agrees():
    images, rows = np.random.default_rng(0).integers(0, 256, (5, 3, 301, 323), np.uint8), np.arange(5)
    options = drawn(Augment(crop_padding=9, flip=0.5, mixup=2, cutmix=2), draw(rows), images.shape[1:])
    options["scale"], options["bias"] = np.float32([[0.013, 0.017, 0.019], [-1.9, -2.1, -1.7]])
    ours, theirs = np.empty((2, *images.shape), np.float32)
    kernel.assemble(images, rows, ours, **options)
    portable.assemble(images, rows, theirs, **options)
    assert np.array_equal(ours, theirs)


@pytest.mark.parametrize(
    "wrong",
    [
        {"rows": np.array([0, 4])},
        {"rows": np.array([-1, 0])},
        {"rows": np.array([0, 1], np.int32)},
        {"images": np.ones((4, 3, 5, 10), np.uint8)[..., ::2]},
        {"images": np.ones((4, 2, 5, 5), np.uint8)},
        {"images": np.ones((4, 3, 5, 6), np.uint8)},
        {"steps": np.zeros((2, 1, RECORD))},
        {"steps": np.zeros((2, 1, RECORD - 1), np.int64)},
        {"steps": np.zeros((1, 2, RECORD), np.int64)},
        {"steps": np.full((2, 1, RECORD), Kind.WINDOW, np.int64)},
        {"mixes": np.zeros((1, 5), np.int64)},
        {"scale": np.ones(3, np.float32), "bias": np.ones(3, np.float32)},
    ],
)
def test_misfitting_arrays_are_refused_before_any_write(wrong):
    out = np.zeros((2, 3, 5, 5), np.uint8)
    with pytest.raises(ValueError, match="must be"):
        kernel.assemble(**{"images": np.ones((4, 3, 5, 5), np.uint8), "rows": np.arange(2), "out": out, **wrong})
    assert not out.any()


@pytest.mark.parametrize("floats", [False, True])
def test_wild_records_stay_inside_the_output(floats):
    chance = np.random.default_rng(0)
    records = {
        name: chance.integers(-(2**63), 2**63, (2000, *shape))
        for name, shape in {"mixes": [5], "steps": (4, RECORD)}.items()
    }
    records = {name: table >> chance.integers(0, 64, table.shape) for name, table in records.items()}
    steps = records["steps"]
    steps[..., 0], steps[..., WIDTH:] = (
        chance.integers(-1, len(Kind) + 1, (2000, 4)),
        chance.integers(1, 40, (2000, 4, 2)),
    )
    steps[:, -1, 0], steps[:, -1, WIDTH:] = Kind.WINDOW, (5, 7)
    steps[steps[..., 0] == Kind.GREY_LEVELS, 1] = 3
    out, images = np.full((2002, 3, 7, 5), 99, np.float32 if floats else np.uint8), np.ones((1, 3, 7, 5), np.uint8)
    terms = dict.fromkeys(["scale", "bias"] * floats, np.ones(3, np.float32))
    kernel.assemble(images, np.zeros(2000, np.int64), out[1:-1], **records, **terms)
    assert (out[[0, -1]] == 99).all()


@not_on_windows("its maps take no advice")
def test_advice_never_reaches_memory_that_it_could_erase():
    with mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE) as private:
        private[0] = 1
        with pytest.raises(ValueError, match="read-only"):
            kernel.advise(private, mmap.MADV_DONTNEED, np.array([[0, mmap.PAGESIZE]]))
        assert private[0] == 1


@pytest.mark.parametrize("channels", [1, 3])
def test_the_steps_of_transforms_give_the_same_bits_without_vector_code(channels):
    images = np.random.default_rng(0).integers(0, 256, (1, channels, 37, 150), np.uint8)
    matrices = FINE * np.array([[0.9, 0.3, -4.2, -0.2, 1.1, 7.7], [1, 0.3, -4.2, 0, 1, 2.6]])
    steps = [steps_of(Kind.RESAMPLE, *matrix, fill=0x336699, mode=mode) for matrix in matrices for mode in Sampling]
    steps += [adjust(np.array(0.37), on_tensor) for adjust in ADJUSTMENTS.values() for on_tensor in (False, True)]
    steps += [steps_of(Kind.ERASE, 3, 4, 140, 30, 12345, *[FINE] * 6)]
    fast, plain = np.empty((2, len(steps), *images.shape[1:]), np.float32)
    options = {"steps": np.array(steps)[:, None], **dict.fromkeys(["scale", "bias"], np.ones(channels, np.float32))}
    kernel.assemble(images, np.zeros(len(steps), np.int64), fast, **options)
    kernel.assemble(images, np.zeros(len(steps), np.int64), plain, **options, portable=True)
    assert fast.tobytes() == plain.tobytes()


def test_an_image_wider_than_any_stored_row_takes_steps():
    images = np.random.default_rng(0).integers(0, 256, (1, 3, 5, 40_000), np.uint8)
    steps = np.array([[nearest_steps(-1, 0, 40_000, 0, 1, 0), blur_steps(np.array(2.0))]])
    ours, theirs = np.empty((2, *images.shape), np.uint8)
    kernel.assemble(images, np.arange(1), ours, steps=steps)
    portable.assemble(images, np.arange(1), theirs, steps=steps)
    assert np.array_equal(ours, theirs)
