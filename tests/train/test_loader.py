import gc
import json
import mmap
import multiprocessing
import pickle
import shutil
import subprocess
import sys
import threading
import time
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

import pixmill
from pixmill import Augment, Loader, UsageError
from pixmill.native import batch_kernel
from pixmill.train.readahead import ReadAhead
from train.fabricate import fabricate, joined, same_batches

AUGMENT = Augment(crop_padding=2, flip=0.5, brightness=0.3, cutout=2)


@pytest.fixture(scope="module")
def ds(tmp_path_factory):
    return fabricate(tmp_path_factory.mktemp("small"), 23)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """6 MiB, for `memory="1M"`."""
    return fabricate(tmp_path_factory.mktemp("large"), 2000, (3, 32, 32))


def served(dataset, *arguments, **options):
    return [batch[2].tolist() for batch in Loader(dataset, *arguments, with_index=True, **options)]


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize(
    ("rows", "drop_last", "sizes"),
    [(5, False, [2, 2, 1]), (5, True, [2, 2]), (4, True, [2, 2]), (1, False, [1])],
)
def test_batch_edges(tmp_path, rows, drop_last, sizes, shuffle):
    loader = Loader(fabricate(tmp_path, rows), 2, drop_last=drop_last, shuffle=shuffle, augment=AUGMENT)
    assert len(loader) == len(sizes)
    for _ in range(2):
        assert [len(images) for images, _ in loader] == sizes


@pytest.mark.parametrize("shape", [(3, 6, 9), (1, 7, 2), (3, 1, 1)])
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("normalize", [True, False, "unit", (0.5, 0.25)])
def test_unshuffled_batches_are_the_stored_rows_normalised(tmp_path, shape, layout, normalize):
    ds = fabricate(tmp_path, 7, shape)
    images, labels = joined(Loader(ds, 3, shuffle=False, normalize=normalize, layout=layout))
    mean, std = {True: (ds.mean, ds.std), False: (0, 1 / 255), "unit": (0, 1)}.get(normalize, normalize)
    axes = (0, 1, 2, 3) if layout == "NCHW" else (0, 2, 3, 1)
    expected = (ds.images / 255 - np.reshape(mean, (-1, 1, 1))) / np.reshape(std, (-1, 1, 1))
    assert (images.dtype, labels.dtype) == (np.float32 if normalize else np.uint8, np.int64)
    np.testing.assert_allclose(images, expected.transpose(axes), atol=1e-5)
    assert np.array_equal(labels, ds.labels)
    assert np.array_equal(ds.denormalize(images, normalize), ds.images.transpose(axes))
    assert np.array_equal(ds.denormalize(images[2], normalize), ds.images.transpose(axes)[2])


def test_a_flat_channel_normalises_to_zero(tmp_path):
    images, _ = next(iter(Loader(fabricate(tmp_path, images=np.full((2, 3, 2, 2), 9, np.uint8)))))
    assert abs(images).max() < 1e-6


@pytest.mark.parametrize("rearrange", [np.array, np.asfortranarray, lambda images: images[::-1].copy()[::-1]])
def test_images_may_lie_in_memory_in_any_way(ds, rearrange):
    other = replace(ds, images=rearrange(ds.images))
    assert same_batches(Loader(other, 4, augment=AUGMENT), Loader(ds, 4, augment=AUGMENT))


def test_a_batch_is_never_overwritten_while_any_view_of_it_lives(large):
    kept = [(images[1:3, 0].T, index) for images, _, index in Loader(large, 50, normalize=False, with_index=True)]
    for view, index in kept:
        assert np.array_equal(view.T, large.images[index[1:3], 0])


def test_writing_to_a_batch_changes_no_other(ds):
    loader = Loader(ds, 4, shuffle=False, normalize=False, with_index=True)
    for batch in loader:
        for part in batch:
            part[...] = 0
    assert same_batches([joined(loader)], [(ds.images, ds.labels, np.arange(23))])


def test_threads_and_batch_size_change_no_sample(ds):
    expected = joined(Loader(ds, 23, augment=AUGMENT, threads=0))
    assert same_batches([joined(Loader(ds, size, augment=AUGMENT, threads=4)) for size in (1, 5)], [expected] * 2)


def test_each_pass_is_the_next_epoch_even_after_a_break(ds):
    loader = Loader(ds, 4, augment=AUGMENT)
    first, broken, third = list(loader), next(iter(loader)), list(loader)
    assert loader.epoch == 3 and not same_batches(first, third)
    loader.set_epoch(1)
    assert same_batches([next(iter(loader))], [broken])
    for _ in range(2):
        loader.set_epoch(0)
        assert same_batches(loader, first)


def test_augmentation_differs_by_epoch_seed_and_rank(ds):
    same = ds.subset([0] * 20)
    loaders = [
        Loader(same, augment=AUGMENT, shuffle=False, seed=seed, rank=rank, world_size=2)
        for seed, rank in ((0, 0), (0, 1), (1, 0))
    ]
    assert len({image.tobytes() for loader in loaders * 2 for image in joined(loader)[0]}) == 60


@pytest.mark.parametrize(
    "options", [{}, {"drop_last": True}, {"balance": True}, {"shuffle": False}, {"rank": 1, "world_size": 2}]
)
@pytest.mark.parametrize("calls_set_epoch", [False, True])
def test_resuming_from_every_step(ds, options, calls_set_epoch):
    def make():
        return Loader(ds, 4, augment=replace(AUGMENT, mixup=1), **options)

    loader, batches, states = make(), [], []
    for _ in range(2):
        for batch in loader:
            batches.append(batch)
            states.append(json.dumps(loader.state_dict()))
    for step, state in enumerate(map(json.loads, states), 1):
        resumed, rest = make(), []
        resumed.load_state_dict(state)
        for epoch in range(state["epoch"] if calls_set_epoch else resumed.epoch, 2):
            if calls_set_epoch:
                resumed.set_epoch(epoch)
            rest += resumed
        assert same_batches(rest, batches[step:])


def test_a_state_of_another_loader_shows_both_values(ds):
    with pytest.raises(UsageError, match="batch_size was 4 and is 5; seed was 1 and is 0"):
        Loader(ds, 5).load_state_dict(Loader(ds, 4, seed=1).state_dict())
    with pytest.raises(UsageError, match="subset was"):
        Loader(ds.subset([1, 2])).load_state_dict(Loader(ds.subset([1, 3])).state_dict())
    with pytest.raises(UsageError, match="lacks epoch"):
        Loader(ds).load_state_dict({})


def test_a_state_of_another_dataset_is_refused_and_that_of_a_copy_is_not(ds, tmp_path):
    state = Loader(ds).state_dict()
    Loader(pixmill.open(shutil.copytree(ds.path, tmp_path / "copy"))).load_state_dict(state)
    others = fabricate(tmp_path / "a", images=255 - ds.images), fabricate(tmp_path / "b", 23, labels=[1] * 23)
    for other in others:
        with pytest.raises(UsageError, match="dataset was"):
            Loader(other).load_state_dict(state)


def test_one_ranks_state_resumes_another(tmp_path):
    ds = fabricate(tmp_path, flags=[2] + [0] * 19)
    first, second = (Loader(ds, 2, rank=rank, world_size=2) for rank in (0, 1))
    expected = list(second)
    next(iter(first))
    second.load_state_dict(first.state_dict())
    assert same_batches(second, expected[1:])


def test_placeholders_come_only_when_asked_for(tmp_path):
    ds = fabricate(tmp_path, 6, flags=[0, 2, 1, 3, 0, 0])
    assert served(ds, shuffle=False) == [sorted(served(ds)[0])] == [[0, 2, 4, 5]]
    assert set(served(ds, balance=True)[0]) <= {0, 2, 4, 5}
    assert served(ds.subset([3, 4, 1]), shuffle=False) == [[1]]
    assert served(ds, shuffle=False, placeholders=True) == [list(range(6))]


def test_balancing_reaches_every_labelled_image_over_the_epochs(tmp_path):
    loader = Loader(fabricate(tmp_path, 45, labels=[0] * 36 + [2] * 4 + [-1] * 5), 8, balance=True, with_index=True)
    epochs = [joined(loader) for _ in range(15)]
    assert all(np.bincount(labels).tolist() == [20, 0, 20] for _, labels, _ in epochs)
    assert set(joined(epochs)[2]) == set(range(40))


@pytest.mark.parametrize("native", [True, False])
@pytest.mark.parametrize("shuffle", [True, False])
@pytest.mark.parametrize("rows", [slice(None), slice(None, None, -3)])
def test_beyond_memory_every_sample_comes_once(large, rows, shuffle, native, monkeypatch):
    if not native:
        monkeypatch.setattr(batch_kernel, "load", lambda: None)
    view = large.subset(rows)
    loader = Loader(view, 30, shuffle=shuffle, normalize=False, memory="1M", with_index=True)
    images, labels, index = joined(loader)
    assert loader.state_dict()["window"] == 2
    assert sorted(index) == list(range(len(view))) and (sorted(index) != list(index)) == shuffle
    assert np.array_equal(images, view.images[index]) and np.array_equal(labels, view.labels[index])


def test_a_map_at_an_odd_offset_is_asked_for_once_and_before_use(large, tmp_path, monkeypatch):
    (tmp_path / "batch").write_bytes(b"header!" + np.pad(large.images.reshape(2000, -1), ((0, 0), (1, 0))).tobytes())
    records = np.memmap(tmp_path / "batch", np.uint8, "r", 7, (2000, 3073))
    asked, fetch = np.zeros(7 + records.size, np.uint8), ReadAhead.fetch

    def record(reader, spans):
        for start, stop in spans:
            asked[start:stop] += 1
        fetch(reader, spans)

    monkeypatch.setattr(ReadAhead, "fetch", record)
    odd = replace(large, images=records[:, 1:].reshape(large.images.shape))
    for images, _, index in Loader(odd, 30, normalize=False, memory="1M", with_index=True):
        assert asked[7:].reshape(2000, 3073)[index, 1:].all()
        assert np.array_equal(images, large.images[index])
    assert asked.mean() < 1 + mmap.PAGESIZE / (3 * 3072)  # Here a block is three rows, and begins on a whole page.


@pytest.mark.parametrize(("before", "after"), [("1M", "1M"), ("1M", "1G"), ("1G", "1M")])
def test_resuming_under_another_memory_finishes_the_same_epoch(large, before, after):
    loader, resumed = (Loader(large, 30, augment=AUGMENT, memory=memory) for memory in (before, after))
    batches = iter(loader)
    assert len(list(islice(batches, 7))) == 7
    resumed.load_state_dict(loader.state_dict())
    assert same_batches(resumed, batches)


def test_an_abandoned_pass_leaves_no_thread(large):
    next(iter(Loader(large, 30, memory="1M")))
    gc.collect()
    deadline = time.monotonic() + 10
    while any(thread.name.startswith("pixmill-prefetch") for thread in threading.enumerate()):
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.skipif(sys.platform == "win32", reason="it has no fork")
@pytest.mark.parametrize("options", [{}, {"memory": "1M"}, {"size": 8, "threads": 2}])
def test_a_pass_goes_on_in_both_sides_of_a_fork(large, options):
    view = large.subset(range(400))
    batches, expected = (iter(Loader(view, 2, augment=AUGMENT, **options)) for _ in range(2))
    expected = list(expected)[1:]
    next(batches)
    child = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(not same_batches(batches, expected)))
    child.start()
    child.join(30)
    child.kill()
    assert child.exitcode == 0 and same_batches(batches, expected)


def test_a_loader_pickles_without_pixels(large):
    loader = Loader(large, 500)
    list(loader)
    assert len(pickle.dumps(loader)) < 5000
    assert same_batches(pickle.loads(pickle.dumps(loader)), loader)


def test_training_imports_nothing_heavy_and_exits_mid_epoch(large):
    code = (
        f"import sys, pixmill; batches = iter(pixmill.Loader(pixmill.open({str(large.path)!r}), 8, memory='1M'));"
        "next(batches); assert not {'PIL', 'torch', 'joblib'} & set(sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=60)
    assert (result.returncode, result.stderr) == (0, b"")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": 0}, "batch_size"),
        ({"rank": 2, "world_size": 2}, "below world_size"),
        ({"layout": "HWC"}, "NCHW, NHWC"),
        ({"normalize": "01"}, "normalize takes"),
        ({"normalize": None}, "normalize takes"),
        ({"normalize": ((0.5, 0.5), (1, 1))}, "normalize takes"),
        ({"normalize": (0.5, 0)}, "std above 0"),
        ({"normalize": (125, 60)}, "by 255"),
        ({"memory": "draws"}, "512M"),
        ({"augment": abs}, "transform="),
        ({"shuffle": "False"}, "True or False"),
        ({"drop_last": [0]}, "True or False"),
        ({"with_index": 2}, "True or False"),
        ({"placeholders": True}, "shuffle=False"),
        ({"balance": True, "shuffle": False}, "shuffle=True"),
    ],
)
def test_wrong_options_are_refused_at_once(ds, options, message):
    with pytest.raises(UsageError, match=message):
        Loader(ds, **options)


def test_an_unlabelled_test_split_loads_and_says_what_it_lacks(tmp_path):
    ds = fabricate(tmp_path, 3, labels=[-1] * 3, split="test")
    assert joined(pixmill.Loader(ds, normalize="unit"))[1].tolist() == [-1] * 3
    for options, message in [({}, "no mean"), ({"balance": True}, "labels"), ({"augment": Augment(mixup=1)}, "label")]:
        with pytest.raises(UsageError, match=message):
            Loader(ds, **options)
