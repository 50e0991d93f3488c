"""A dataset in a bucket gives the batches of its local copy, and fetches each byte about once."""

import multiprocessing
import pickle
import threading
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

import pixmill
from making import encoded, write_files
from pixmill.cloud.cache import PAGE, PageCache
from pixmill.store.remote import layout
from scenes import write_set
from systems import not_on_windows

CROPS = {"size": 24, "augment": pixmill.Augment(resized_crop=(0.3, 1), flip=0.5)}
SETTINGS = {"fixed": {"augment": pixmill.Augment(flip=0.5, mixup=0.3)}, "packed": CROPS}


@pytest.fixture(scope="module")
def copies(lasting_bucket, tmp_path_factory):
    """For each kind of rows, a folder and an address. A row has some 60 KB."""
    root, chance = tmp_path_factory.mktemp("streams"), np.random.default_rng(0)
    noise = (Image.fromarray(chance.integers(0, 256, (220, 220 + n, 3), np.uint8)) for n in range(48))
    source = write_files(
        root / "src", {f"{n % 3}/{n}.jpg": encoded(each, "JPEG", quality=95) for n, each in enumerate(noise)}
    )
    found = {}
    for name, settings in {"fixed": {"size": 140, "format": "npy"}, "packed": {"pack": True}}.items():
        out = pixmill.convert(source, root / name, split="train", workers=1, **settings).out
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(layout, "PIECE_BYTES", 500_000)
            found[name] = out, pixmill.push(out, lasting_bucket / name).destination
    return found


@pytest.mark.parametrize("kind", SETTINGS)
def test_a_bucket_shows_what_its_local_copy_does(copies, kind):
    here, there = (pixmill.open(path).subset([9, 2, 30]) for path in copies[kind])
    assert here.show() == there.show()
    assert pixmill.Loader(here, 2, **SETTINGS[kind]).show() == pixmill.Loader(there, 2, **SETTINGS[kind]).show()


def assert_equal(ours, theirs):
    ours, theirs = list(ours), list(theirs)
    assert len(ours) == len(theirs) > 0
    for one, other in zip(ours, theirs, strict=True):
        assert all(np.array_equal(*pair) for pair in zip(one, other, strict=True))


def bytes_of(out):
    return sum(path.stat().st_size for path in out.glob("train/*"))


@pytest.mark.parametrize("kind", SETTINGS)
@pytest.mark.parametrize("memory", ["1G", "1M"])
def test_a_cold_epoch_equals_the_local_one_and_reads_each_byte_once(copies, relay, tmp_path, kind, memory):
    (out, address), settings = copies[kind], {"memory": memory, "with_index": True, **SETTINGS[kind]}
    far = pixmill.open(address, cache_size=bytes_of(out) // 10)
    assert len(relay.requests) == 1 and len(far) == 48
    loaders = [pixmill.Loader(ds, 4, **settings) for ds in (far, pixmill.open(out))]
    assert_equal(*loaders)
    assert relay.downloaded < 1.1 * bytes_of(out)
    assert_equal(*loaders)
    assert 0 < sum(path.stat().st_size for path in (tmp_path / "cache").iterdir()) <= bytes_of(out) // 10


@pytest.mark.parametrize("kind", SETTINGS)
def test_ranks_fetch_their_own_part_and_share_the_cache(copies, relay, kind):
    out, address = copies[kind]
    for epoch, rank in [(0, 0), (0, 1), (0, 2), (1, 0)]:
        relay.reset()
        loaders = [
            pixmill.Loader(pixmill.open(at), 4, rank=rank, world_size=3, **SETTINGS[kind]) for at in (address, out)
        ]
        for loader in loaders:
            loader.set_epoch(epoch)
        assert_equal(*loaders)
        assert relay.downloaded < 0.42 * bytes_of(out)
    assert len(relay.requests) == 1


@pytest.mark.parametrize("kind", SETTINGS)
def test_a_local_state_resumes_through_failures_and_a_restart(copies, relay, kind):
    near, far = (
        pixmill.Loader(pixmill.open(at, cache_size=0), 4, memory="1M", **SETTINGS[kind]) for at in copies[kind]
    )
    batches = iter(near)
    for _ in range(3):
        next(batches)
    far.load_state_dict(near.state_dict())
    relay.failing = 5
    relay.stop()
    threading.Timer(0.3, relay.start).start()
    assert_equal(far, batches)
    assert relay.failed


def test_an_outage_is_an_error_and_the_next_pass_is_whole(copies, relay, monkeypatch):
    monkeypatch.setenv("PIXMILL_PATIENCE", "0.01")
    near, far = (pixmill.Loader(pixmill.open(at, cache_size=0), 4) for at in copies["fixed"])
    relay.answer = lambda *_: "drop"
    with pytest.raises(pixmill.StorageError, match="could not be reached"):
        list(far)
    relay.reset()
    far.set_epoch(0)
    assert_equal(far, near)


@pytest.mark.parametrize("kind", SETTINGS)
@pytest.mark.parametrize("how", ["plain", "pickled", "in memory"])
def test_indexing_subsets_and_balancing_work_in_place(copies, kind, how):
    near, far = pixmill.open(copies[kind][0]), pixmill.open(copies[kind][1], in_memory=how == "in memory")
    far = pickle.loads(pickle.dumps(far)) if how == "pickled" else far
    assert (far.keys, far.mean, far.classes, far.encoded(-1)) == (near.keys, near.mean, near.classes, near.encoded(-1))
    assert np.array_equal(far.crop(5, (9, 9, 50, 60), 16), near.crop(5, (9, 9, 50, 60), 16))
    assert kind == "packed" or not far.image(3).flags.writeable
    assert_equal(far.subset([9, 2, 9]), near.subset([9, 2, 9]))
    for index in [3, -1, slice(40, None, 3), [5, 1, 5], ([1, 2], 0), (slice(2, 4), 1, 7), []] * (kind == "fixed"):
        assert np.array_equal(far.images[index], near.images[index])
    assert_equal(*(pixmill.Loader(ds.subset(slice(3, 40, 2)), 4, balance=True, **SETTINGS[kind]) for ds in (far, near)))


def send_size(ds, pipe):
    pipe.send(Image.open(BytesIO(ds.encoded(7))).size)


@not_on_windows("it has no fork")
def test_a_forked_worker_reads_and_its_parent_goes_on(copies):
    far, (ours, theirs) = pixmill.open(copies["packed"][1], cache_size=0), multiprocessing.Pipe()
    first = far.encoded(0)
    child = multiprocessing.get_context("fork").Process(target=send_size, args=(far, theirs), daemon=True)
    child.start()
    assert ours.poll(60) and ours.recv() == tuple(far.sizes[7])
    child.join()
    assert far.encoded(0) == first


@pytest.mark.parametrize("settings", [{"size": 48}, {"pack": True}])
def test_boxes_and_masks_stream_from_a_copy_that_another_tool_made(bucket, tmp_path, settings):
    source = write_set(tmp_path / "src", "yolo", {"train": range(8), "val": [8]})
    masks = {
        path.name: encoded(Image.open(path).getchannel("R").point(lambda level: level > 0))
        for path in source.rglob("*.png")
    }
    write_files(tmp_path / "masks", masks)
    boxes = pixmill.convert(source, tmp_path / "boxes", workers=1, **settings).out
    pair = boxes, bucket.copy_in(boxes, "boxes")
    assert_equal(*(pixmill.DetectionLoader(pixmill.open(at), 4, size=48, augment=pixmill.Mosaic()) for at in pair))
    masked = pixmill.convert(
        source / "images", tmp_path / "masked", masks=tmp_path / "masks", workers=1, **settings
    ).out
    near, far = pixmill.open(masked), pixmill.open(bucket.copy_in(masked, "masked"))
    assert_equal(pixmill.Loader(far, 4, **CROPS), pixmill.Loader(near, 4, **CROPS))
    assert_equal(far, near)
    assert near.is_packed or np.array_equal(far.subset([4, 1]).masks[:], near.masks[[4, 1]])


def test_a_page_that_was_torn_or_is_anothers_is_absent(tmp_path):
    cache, data = PageCache(tmp_path, 11 * PAGE), np.random.default_rng(0).bytes(4 * PAGE - 5)
    cache.write(8, 100, memoryview(data))
    into = memoryview(bytearray(len(data)))
    assert cache.read(8, 100, into) and into == data
    assert not cache.read(8, 101, into) and not cache.read(2, 100, into)
    with (tmp_path / "pages").open("r+b") as file:
        file.write(b"torn")
    assert not cache.read(8, 100, into)
    assert cache.read(8, 100, into[: 2 * PAGE])


@pytest.mark.parametrize("memory", ["1G", "1M"])
def test_a_mix_of_buckets_and_disks_equals_the_local_one(copies, relay, memory):
    def loader(place):
        fixed, packed = (pixmill.open(copies[kind][place]) for kind in SETTINGS)
        parts = [fixed, pixmill.open(copies["packed"][0]).subset([3, 4]), packed]
        return pixmill.Loader(pixmill.mix(parts, (2, 1, 2)), 4, memory=memory, **CROPS)

    assert_equal(loader(1), loader(0))
