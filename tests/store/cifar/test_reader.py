import gzip
import pickle
import subprocess
import sys

import numpy as np
import pytest

import pixmill
from pixmill.store.cifar import reader
from store.cifar import made

IMAGES, LABELS = made.noise(4), [2, 0, 1, 2]
NHWC = IMAGES.transpose(0, 2, 3, 1)
BATCH = made.python2({"data": made.flat(IMAGES), "labels": LABELS})


def ramps(count, grey=False):
    """Smooth (N, 3, 32, 32) pictures."""
    rng, (y, x) = np.random.default_rng(1), np.mgrid[:32, :32]
    a, b, c = rng.uniform(-0.2, 0.2, (3, count, 1 if grey else 3, 1, 1))
    return np.broadcast_to(128 + 100 * np.sin(a * x + b * y + 15 * c), (count, 3, 32, 32)).astype(np.uint8)


@pytest.mark.parametrize("protocol", range(6))
@pytest.mark.parametrize(
    "data",
    [
        made.flat(IMAGES),
        np.asfortranarray(made.flat(IMAGES)),
        list(made.flat(IMAGES)),
        made.flat(IMAGES).tolist(),
        made.flat(IMAGES).astype(object),
        made.flat(IMAGES).astype(np.float32),
        IMAGES,
        NHWC.copy(),
    ],
    ids=["rows", "fortran", "arrays", "lists", "objects", "floats", "nchw", "nhwc"],
)
def test_home_made_pixels(tmp_path, data, protocol):
    images, labels = pixmill.load_cifar_batch(made.dump(tmp_path / "b", {b"data": data, b"labels": LABELS}, protocol))
    assert images.dtype == np.uint8 and labels.dtype == np.int64
    assert np.array_equal(images, NHWC) and labels.tolist() == LABELS


@pytest.mark.parametrize("stored", [list(np.array(LABELS)), np.array(LABELS)[:, None], np.eye(3)[LABELS], (*LABELS,)])
def test_home_made_labels(tmp_path, stored):
    path = made.dump(tmp_path / "b", {"data": made.flat(IMAGES), "labels": stored})
    assert pixmill.load_cifar_batch(path)[1].tolist() == LABELS


@pytest.mark.parametrize("name", ["", "set.tar.gz", "set.tar", "parent"])
def test_official_layout(tmp_path, name):
    folder = tmp_path / "cifar-10-batches-py"
    images, labels = made.cifar10(folder)
    path = made.archive(folder, tmp_path / name) if "tar" in name else tmp_path if name else folder
    train, test = pixmill.open(path), pixmill.open(path, "test")
    assert np.array_equal(train.images, images[:12]) and np.array_equal(test.images, images[12:])
    assert [*train.labels, *test.labels] == labels.tolist()
    assert train.classes == ["zebra", "ant", "moth"] and test.keys[0] == "img_12.png"
    assert test.mean == pytest.approx(images[:12].mean(axis=(0, 2, 3)) / 255, abs=1e-12)
    assert test.std == pytest.approx(images[:12].std(axis=(0, 2, 3)) / 255, abs=1e-12)
    assert len({*train.details["group"], *test.details["group"]}) == 18
    assert train.manifest.splits["test"].class_counts == (2, 2, 2) and not train.images.flags.writeable
    pickled = pickle.dumps(train)
    assert len(pickled) < 3000 and np.array_equal(pickle.loads(pickled).images, images[:12])
    assert np.array_equal(train.preprocess(images[0].transpose(1, 2, 0)), images[0])


def test_one_batch_is_mapped_in_place_and_needs_no_heavy_import(tmp_path):
    images, _ = made.cifar10(tmp_path / "set")
    ds = pixmill.open(tmp_path / "set/test_batch")
    assert (ds.split, ds.mean, ds.classes[0]) == ("test", None, "zebra")
    assert isinstance(ds.images, np.memmap) and np.array_equal(ds.images, images[12:])
    assert not isinstance(pixmill.open(tmp_path / "set/test_batch", in_memory=True).images, np.memmap)
    code = "import sys, pixmill; pixmill.open(sys.argv[1]); print({'PIL', 'joblib', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path / "set"], text=True) == "set()\n"


def test_a_large_split_is_joined_on_disk(tmp_path, monkeypatch):
    images, _ = made.cifar10(tmp_path / "set")
    monkeypatch.setattr(reader, "JOIN_IN_MEMORY_UP_TO", 0)
    ds = pixmill.open(tmp_path / "set")
    assert isinstance(ds.images.base, np.memmap) and np.array_equal(ds.images, images[:12])


@pytest.mark.parametrize("binary", [False, True])
def test_cifar100_has_two_kinds_of_label(tmp_path, binary):
    coarse = [1, 0, 0, 1]
    if binary:
        np.column_stack([coarse, LABELS, made.flat(IMAGES)]).astype(np.uint8).tofile(tmp_path / "train.bin")
        assert pixmill.load_cifar_batch(tmp_path / "train.bin", coarse=True)[1].tolist() == coarse
        (tmp_path / "fine_label_names.txt").write_text("a\r\nb\r\nc\r\n\r\n", "utf-16")
        (tmp_path / "coarse_label_names.txt").write_text("x\ny")
    else:
        batch = {"data": made.flat(IMAGES), "fine_labels": LABELS, "coarse_labels": coarse, "filenames": [*"ppqr"]}
        (tmp_path / "train").write_bytes(made.python2(batch))
        (tmp_path / "meta").write_bytes(made.python2({"fine_label_names": [*"abc"], "coarse_label_names": [*"xy"]}))
    fine, wide = pixmill.open(tmp_path), pickle.loads(pickle.dumps(pixmill.open(tmp_path, coarse=True)))
    assert (fine.labels.tolist(), fine.classes) == (LABELS, [*"abc"])
    assert (wide.labels.tolist(), wide.classes) == (coarse, [*"xy"])
    assert np.array_equal(fine.images, IMAGES) and len(set(fine.keys)) == 4


def test_binary_rows_that_spell_a_signature(tmp_path):
    records = np.column_stack([LABELS, made.flat(IMAGES)]).astype(np.uint8)
    for head in (b"\x1f\x8b\x08", b"\x80\x02}"):
        records[0, :3], records[-1, -1] = list(head), ord(".")
        records.tofile(tmp_path / "data_batch_1.bin")
        assert pixmill.load_cifar_batch(tmp_path / "data_batch_1.bin")[1].tolist() == [head[0], *LABELS[1:]]


def test_only_imagenet_counts_from_one(tmp_path):
    batch = {"data": made.flat(IMAGES), "labels": [3, 1, 2, 3]}
    made.dump(tmp_path / "train_data_batch_1", {**batch, "mean": np.zeros(3072)})
    made.dump(tmp_path / "val_data", batch)
    assert pixmill.open(tmp_path, "val").labels.tolist() == LABELS
    assert pixmill.load_cifar_batch(tmp_path / "val_data")[1].tolist() == LABELS
    for name in ("data_batch_1", "test_data"):
        assert pixmill.load_cifar_batch(made.dump(tmp_path / "own" / name, batch))[1].tolist() == [3, 1, 2, 3]


def test_batches_go_in_natural_order_and_a_gap_is_told(tmp_path):
    for number in (10, 0, 2):
        made.dump(tmp_path / f"data_batch_{number}", {"data": made.flat(IMAGES[:1]), "labels": [number % 4]})
    made.dump(tmp_path / "data_batch_test", {"data": made.flat(IMAGES), "labels": LABELS})
    (tmp_path / "label_map.json").write_text('{"b": 1, "a": 0, "c": 2}')
    with pytest.warns(UserWarning, match="batch 1 is missing"):
        ds = pixmill.open(tmp_path)
    assert ds.keys == ["data_batch_0/0", "data_batch_2/0", "data_batch_10/0"]
    assert ds.classes == [*"abc"] and ds.manifest.splits["test"].rows == 4


@pytest.mark.parametrize("grey", [False, True])
def test_interleaved_rows_are_noticed_and_can_be_overruled(tmp_path, grey, recwarn):
    pictures = ramps(6, grey)
    path = made.dump(tmp_path / "b", {"data": made.flat(pictures)})
    assert np.array_equal(pixmill.open(path).images, pictures) and not recwarn
    rows = made.flat(pictures.transpose(0, 2, 3, 1))
    made.dump(path, {"data": rows})
    with pytest.warns(UserWarning, match="interleaved"):
        assert np.array_equal(pixmill.open(path).images, pictures)
    assert np.array_equal(made.flat(pixmill.open(path, shape=(3, 32, 32)).images), rows)
    (tmp_path / "image_shape.txt").write_text("3 32 32")
    assert np.array_equal(made.flat(pixmill.open(path).images), rows)


@pytest.mark.parametrize(
    ("raw", "cause"),
    [
        (b"", "is empty"),
        (BATCH[:5000], "cut short, at 5,000 bytes"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"<!DOCTYPE html><title>404</title>", "web page"),
        (b"\xff\xfe" + BATCH, "byte-order mark"),
        (BATCH.decode("utf-8", "replace").encode(), "re-encoded as text"),
        (BATCH.replace(b"\n", b"\r\n"), "CRLF"),
        ("airplane\r\n".encode("utf-16"), "UTF-16 text"),
        (gzip.compress(BATCH), "gzip"),
        (bytes(5000), "zeros"),
        (pickle.dumps([1, 2]), "not of a dict"),
        (pickle.dumps({"label_names": ["a"]}), "is a meta file"),
        (pickle.dumps({"data": IMAGES, "filenames": np.full(4, 1 << 30, "<u4").view("<U1")}), "damaged text"),
        (pickle.dumps({"x": 1}), 'its keys are "x"'),
        (pickle.dumps({"data": made.flat(IMAGES), "labels": [1]}), "4 images but 1 `labels`"),
        (pickle.dumps({"data": made.flat(IMAGES), "labels": [0, 1, 0.5, 1]}), "row 2 has the label 0.5"),
        (pickle.dumps({"data": made.flat(IMAGES), "labels": np.zeros((4, 4, 36))}), "array of 4x36"),
        (pickle.dumps({"data": made.flat(IMAGES) / 255}), "without normalising"),
        (pickle.dumps({"data": made.flat(IMAGES)[:, :3000]}), "image_shape.txt"),
        (pickle.dumps({"data": [bytes(12), bytes(18)], "image_sizes": [(2, 2), (2, 3)]}), "differ in size"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_accidents_are_named(tmp_path, raw, cause):
    (tmp_path / "data_batch_1").write_bytes(raw)
    for read, path in ((pixmill.load_cifar_batch, tmp_path / "data_batch_1"), (pixmill.open, tmp_path)):
        with pytest.raises(pixmill.DatasetError, match=f"data_batch_1: .*{cause}"):
            read(path)


def test_damaged_sets_are_refused(tmp_path):
    folder = tmp_path / "set"
    made.cifar10(folder)
    for name in ("a.tar.gz", "a.tar"):
        path = made.archive(folder, tmp_path / name)
        path.write_bytes(path.read_bytes()[:30_000])
        with pytest.raises(pixmill.DatasetError, match="cut"):
            pixmill.open(path)
    with pytest.raises(pixmill.UsageError, match="no coarse labels"):
        pixmill.open(folder, coarse=True)
    with pytest.raises(pixmill.DatasetError, match="choose train or test"):
        pixmill.open(folder, "val")
    made.dump(folder / "batches.meta", {"label_names": ["a", "b"]})
    with pytest.raises(pixmill.DatasetError, match=r"label 2, but batches\.meta names 2 classes"):
        pixmill.open(folder)
    (folder / "test_batch.bin").write_bytes(bytes(4000))
    with pytest.raises(pixmill.DatasetError, match="holds both"):
        pixmill.open(folder)
    with pytest.raises(pixmill.DatasetError, match="3,073-byte records"):
        pixmill.open(folder / "test_batch.bin")
