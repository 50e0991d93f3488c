"""Each PyTorch dataset gives a sample its own, whole target, or refuses the data."""

import pickle
import subprocess
import sys

import pytest

import pixmill
from making import class_folders, encoded, photo, write_files
from masking import SIZE, blocks, convert, write_pairs
from scenes import write_set

torch = pytest.importorskip("torch")
api = pytest.importorskip("pixmill.torch")

LATE_IMPORT = """
import sys
from pixmill.torch import TorchDataset

def flip(image, mask):
    from torchvision.transforms import v2
    return v2.RandomHorizontalFlip(1)(image, mask)

dataset = TorchDataset(sys.argv[1], transforms=flip)
image, mask = dataset[0]
assert (image.numpy() == dataset.dataset.image(0)[..., ::-1]).all()
assert (mask.numpy() == dataset.dataset.mask(0)[..., ::-1]).all()
"""


@pytest.fixture
def masks(tmp_path):
    convert(write_pairs(tmp_path / "src", [blocks(seed, [0, 1, 2]) for seed in range(3)]), size=SIZE, split="train")
    return tmp_path / "out"


def test_the_first_mask_moves_with_its_image_if_the_transform_imports_torchvision(masks):
    pytest.importorskip("torchvision")
    done = subprocess.run([sys.executable, "-c", LATE_IMPORT, masks], capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr


def test_masks_never_come_as_one_class(masks):
    with pytest.raises(pixmill.UsageError, match=r"has masks.*TorchDataset"):
        api.CIFAR(masks)


def test_boxes_never_come_as_one_class(tmp_path):
    source = write_set(tmp_path / "src", "yolo", {"train": range(3)})
    ds = pixmill.open(pixmill.convert(source, tmp_path / "out", size=32, workers=1).out)
    for make, given in [(api.TorchDataset, ds), (api.CIFAR, ds.path), (api.TorchLoader, ds)]:
        with pytest.raises(pixmill.UsageError, match=r"has boxes.*Detection(Dataset|Loader)"):
            make(given)
    assert len(api.DetectionDataset(ds)) == 3


@pytest.mark.filterwarnings("ignore:.*stray")
def test_a_stray_image_is_served_only_when_asked_for(tmp_path):
    source = write_files(class_folders(tmp_path / "src", {"cat": 2, "dog": 2}), {"stray.png": encoded(photo(9))})
    ds = pixmill.open(pixmill.convert(source, tmp_path / "out", split="train", workers=1).out)
    for options, labels in [({}, [0, 0, 1, 1]), ({"unlabelled": True}, [-1, 0, 0, 1, 1])]:
        for make, given in [(api.TorchDataset, ds), (api.CIFAR, ds.path), (api.SourceDataset, source)]:
            dataset = make(given, **options)
            assert sorted(dataset[row][1] for row in range(len(dataset))) == sorted(dataset.targets) == labels
        assert sorted(next(iter(api.TorchLoader(ds, **options)))[1].tolist()) == labels
    assert len(api.TorchDataset(ds.subset(ds.labels < 0))) == 1


def test_a_loader_stops_when_a_late_process_group_leaves_it_no_rows(converted, monkeypatch):
    loader = api.TorchLoader(pixmill.open(converted).subset([0]))
    monkeypatch.setattr("pixmill.torch.loader.current_rank", lambda: (1, 2))
    with pytest.raises(pixmill.UsageError, match="1 sample for 2 ranks"):
        next(iter(loader))


@pytest.mark.parametrize("size", [None, 8])
def test_skipped_images_leave_keys_and_samples_in_step(tmp_path, size):
    whole = class_folders(tmp_path / "whole", {"cat": 40, "dog": 40})
    bad = {"cat/00.jpg": encoded(photo(1), "JPEG")[:-300], "dog/zz.png": encoded(photo(2))[:-300], "dog/0.gif": b"x"}
    source = write_files(class_folders(tmp_path / "src", {"cat": 40, "dog": 40}), bad)
    with pytest.warns(UserWarning, match="3 of 83 images"):
        dataset = pickle.loads(pickle.dumps(api.SourceDataset(source, skip_rejects=True, size=size)))
    expected = api.SourceDataset(whole, size=size)
    assert dataset.rejects.keys() == bad.keys() and "truncated" in dataset.rejects["cat/00.jpg"]
    assert list(dataset.keys) == list(expected.keys) and dataset.targets.tolist() == expected.targets.tolist()
    (ours,), (theirs,) = (torch.utils.data.DataLoader(each, 100) for each in (dataset, expected))
    assert all(map(torch.equal, ours, theirs))
    (source / dataset.keys[0]).write_bytes(b"x")
    with pytest.raises(pixmill.ImageError, match="changed since"):
        dataset[0]


def test_skipping_most_images_is_refused(tmp_path):
    source = write_files(class_folders(tmp_path, {"cat": 1}), {"dog/a.png": b"x", "dog/b.png": b"y"})
    with pytest.raises(pixmill.SourceError, match="2 of 3 images cannot be decoded"):
        api.SourceDataset(source, skip_rejects=True)
