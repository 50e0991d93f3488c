import pickle
from importlib import import_module

import numpy as np
import pytest
from PIL import Image

import pixmill
from systems import IS_WINDOWS
from train.fabricate import fabricate

torch = pytest.importorskip("torch")
api = pytest.importorskip("pixmill.torch")
DataLoader = torch.utils.data.DataLoader


@pytest.mark.parametrize("method", ["spawn"] if IS_WINDOWS else ["fork", "spawn"])
def test_workers_see_every_sample_and_never_repeat_a_draw(tmp_path, method):
    lotteries = import_module("torch_api.transforms")
    ds = fabricate(tmp_path, 30, (3, 32, 32), labels=np.arange(30))
    dataset = api.TorchDataset(tmp_path, lotteries.Lottery(), lotteries.shared_lottery)
    assert len(pickle.dumps(api.TorchDataset(ds))) < 3072
    loader = DataLoader(dataset, 4, True, num_workers=2, multiprocessing_context=method, persistent_workers=True)
    draws = []
    for passes in (
        [loader, loader] if method == "spawn" else [DataLoader(dataset, 4, True, num_workers=2)] * 2 + [loader]
    ):
        seen = []
        for (images, own), (labels, shared) in passes:
            assert np.array_equal(images, ds.images[labels.numpy()])
            seen += labels.tolist()
            draws += torch.column_stack([own, shared]).tolist()
        assert sorted(seen) == list(range(30))
    assert all(len(set(column)) == len(draws) for column in zip(*draws, strict=True))


def test_a_batch_equals_its_samples_and_a_transform_may_write_to_them(tmp_path):
    ds = fabricate(tmp_path)
    dataset = api.TorchDataset(pixmill.open(tmp_path, in_memory=True), lambda image: image.add_(1), str)
    for index, (image, label) in zip([3, 3, -1], dataset.__getitems__([3, 3, -1]), strict=True):
        assert np.array_equal(image, ds.images[index] + 1) and label == str(ds.labels[index])
        assert torch.equal(image, dataset[index][0])
    assert len(list(dataset)) == 20


def test_a_subclass_keeps_its_own_getitem(tmp_path):
    class Numbered(api.TorchDataset):
        def __getitem__(self, index):
            return index

    assert next(iter(DataLoader(Numbered(fabricate(tmp_path)), 3))).tolist() == [0, 1, 2]


def test_cifar_names_both_sets_where_a_folder_holds_two(tmp_path):
    fabricate(tmp_path / "cifar-100-python", 4)
    assert len(api.CIFAR(tmp_path)) == 4
    fabricate(tmp_path / "cifar-10-batches-py", 3)
    with pytest.raises(pixmill.UsageError, match=r"cifar-10-batches-py' or '.*cifar-100-python'"):
        api.CIFAR(tmp_path)


def test_placeholders_are_left_out_unless_asked_for(tmp_path):
    ds = fabricate(tmp_path, 4, flags=[0, 2, 0, 0])
    assert api.TorchDataset(ds).targets.tolist() == api.CIFAR(tmp_path).targets == [0, 2, 0]
    assert len(api.TorchDataset(ds, placeholders=True)) == 4


@pytest.mark.parametrize("shape", [(3, 40, 24), (1, 5, 7)])
def test_cifar_serves_torchvisions_transforms_at_any_size(tmp_path, shape):
    transforms = pytest.importorskip("torchvision.transforms")
    ds = fabricate(tmp_path, 10, shape)
    cifar = api.CIFAR(tmp_path, train=True, download=True)
    assert isinstance(cifar[0][0], Image.Image) and len(pickle.dumps(cifar)) < 3000
    assert np.array_equal(cifar.data, ds.images.transpose(0, 2, 3, 1)) and cifar.class_to_idx["class2"] == 2
    cifar.transform = transforms.PILToTensor()
    assert np.array_equal(next(iter(DataLoader(cifar, 10)))[0], ds.images)
    cifar.data, cifar.targets = cifar.data[[7, 2]], [5, 6]
    images, labels = next(iter(DataLoader(pickle.loads(pickle.dumps(cifar)), 10)))
    assert np.array_equal(images, ds.images[[7, 2]]) and labels.tolist() == [5, 6]


@pytest.fixture
def photos(tmp_path):
    chance = np.random.default_rng(0)
    for number, name in enumerate(["cat/a.png", "cat/b.jpg", "dog/c.png", "dog/d.png"]):
        path = tmp_path / "photos" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        image = Image.fromarray(chance.integers(0, 256, (40 + number, 60, 3), np.uint8))
        (image.convert("L") if number == 3 else image).save(path)
    return tmp_path / "photos"


def test_a_pack_gives_each_image_at_its_own_size(photos, tmp_path):
    ds = pixmill.open(pixmill.convert(photos, tmp_path / "out", pack=True, split="train", workers=1).out)
    originals = [np.asarray(Image.open(photos / key).convert("RGB")) for key in ds.keys]
    dataset = pickle.loads(pickle.dumps(api.TorchDataset(ds.subset([3, 0, 1]))))
    ((images, labels),) = DataLoader(dataset, 3, collate_fn=api.SourceDataset.collate)
    assert all(np.array_equal(images[n].permute(1, 2, 0), originals[row]) for n, row in enumerate([3, 0, 1]))
    assert np.array_equal(labels, ds.labels[[3, 0, 1]]) and torch.equal(dataset[1][0], images[1])
    assert np.array_equal(api.CIFAR(ds.path)[2][0], originals[2])

    views = [pixmill.View(8), pixmill.View(4)]
    ((images, _, crops),) = api.TorchLoader(ds, views=views, with_crops=True, device="meta")
    assert [tuple(part.shape) for part in images + crops] == [(4, 3, 8, 8), (4, 3, 4, 4), (4, 5), (4, 5)]
    assert all(part.is_meta for part in images + crops)


def test_source_images_keep_their_sizes_in_a_list(photos):
    dataset = pickle.loads(pickle.dumps(api.SourceDataset(photos)))
    images, labels = next(iter(DataLoader(dataset, sampler=[3, 0, 1, 0], batch_size=4, collate_fn=dataset.collate)))
    assert (dataset.classes, labels.tolist()) == (["cat", "dog"], [1, 0, 0, 0])
    for image, key in zip(images, dataset.keys[[3, 0, 1, 0]], strict=True):
        assert np.array_equal(image.permute(1, 2, 0), Image.open(photos / key).convert("RGB"))
    pictures = api.SourceDataset(photos, pil=True, gray=True)
    assert [image.mode for image in pictures.collate(list(pictures))[0]] == ["L"] * 4


@pytest.mark.parametrize("options", [{"size": 8}, {"size": (12, 7), "fit": "letterbox", "gray": True}])
def test_with_a_size_a_source_gives_the_rows_that_convert_stores(photos, tmp_path, options):
    pixmill.convert(photos, tmp_path / "out", split="train", workers=1, **options)
    ds, dataset = pixmill.open(tmp_path / "out"), api.SourceDataset(photos, **options)
    images, labels = next(iter(DataLoader(dataset, 4, num_workers=1, collate_fn=dataset.collate)))
    rows = [ds.keys.index(key) for key in dataset.keys]
    assert np.array_equal(images, ds.images[rows]) and np.array_equal(labels, ds.labels[rows])


def test_an_argument_that_would_do_nothing_is_refused(photos, tmp_path):
    ds = fabricate(tmp_path / "out")
    for make, message in [
        (lambda: api.SourceDataset(photos, fit="crop"), "pass size"),
        (lambda: api.SourceDataset(photos, filter="box"), "pass size"),
        (lambda: api.TorchDataset(ds, pixmill.Augment(flip=0.5)), "goes to TorchLoader"),
        (lambda: api.TorchDataset(ds, pil="no"), "True or False"),
        (lambda: api.CIFAR(ds.path, "test"), "True or False"),
    ]:
        with pytest.raises(pixmill.UsageError, match=message):
            make()


def test_a_damaged_image_is_named_or_skipped(photos):
    (photos / "cat" / "a.png").write_bytes(b"<html>")
    with pytest.raises(pixmill.ImageError, match=r"cat/a\.png: not-an-image.*skip_rejects"):
        api.SourceDataset(photos)[0]
    with pytest.warns(UserWarning, match=r"1 of 4 images .* cat/a\.png"):
        dataset = api.SourceDataset(photos, skip_rejects=True)
    assert [labels.tolist() for _, labels in DataLoader(dataset, collate_fn=dataset.collate)] == [[0], [1], [1]]


def test_a_sources_own_splits_stay_apart(photos):
    for split, name in (("train", "cat"), ("test", "dog")):
        (photos / split).mkdir()
        (photos / name).rename(photos / split / name)
    assert api.SourceDataset(photos).targets.tolist() == [0, 0]
    assert api.SourceDataset(photos, split="test").targets.tolist() == [1, 1]
    with pytest.raises(pixmill.SourceError, match="choose train or test"):
        api.SourceDataset(photos, split="val")
