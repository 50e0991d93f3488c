"""Pinned memory and copies to a GPU. These need only pytest, PyTorch and torchvision, and skip without a GPU."""

import numpy as np
import pytest
from PIL import Image

torch = pytest.importorskip("torch")
T = pytest.importorskip("torchvision.transforms")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

from torchvision.datasets import ImageFolder  # noqa: E402

from pixmill import View  # noqa: E402
from pixmill.torch import DataLoader, TorchLoader  # noqa: E402

CROP = T.Compose([T.RandomResizedCrop(96), T.ToTensor()])


def doubled(image):
    return 2 * image


def as_dict(samples):
    return dict(enumerate(torch.utils.data.default_collate(samples)))


WAYS = {
    "no workers": (CROP, {}),
    "threads": (CROP, {"num_workers": 2}),
    "persistent threads": (CROP, {"num_workers": 2, "persistent_workers": True}),
    "a Python step": (T.Compose([CROP, doubled]), {"num_workers": 2}),
    "a collate_fn": (CROP, {"num_workers": 2, "collate_fn": as_dict}),
}


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    root, random = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    for number in range(90):
        (folder := root / f"class{number % 3}").mkdir(exist_ok=True)
        Image.fromarray(random.integers(0, 256, (6, 8, 3), np.uint8)).resize((160, 120)).save(folder / f"{number}.jpg")
    return root


def keep_the_gpu_busy():
    """Copies then wait in the stream while the loader goes on, so memory that it used again too soon would show."""
    matrix = torch.ones(4096, 4096, device="cuda")
    for _ in range(4):
        matrix @ matrix


def assert_same(on_gpu, on_cpu):
    assert len(on_gpu) == len(on_cpu) > 0
    for ours, theirs in zip(on_gpu, on_cpu, strict=True):
        assert ours.is_cuda and ours.dtype == theirs.dtype and torch.equal(ours.cpu(), theirs)


@pytest.mark.parametrize("way", WAYS)
def test_a_dataloader_pins_batches_that_survive_an_asynchronous_copy(photos, way):
    def tensors(pin_memory):
        generator = torch.Generator().manual_seed(0)
        loader = DataLoader(ImageFolder(photos, transform), 8, True, pin_memory=pin_memory, generator=generator, **more)
        return (batch[part] for _ in range(2) for batch in loader for part in (0, 1))

    (transform, more), copies = WAYS[way], []
    for tensor in tensors(True):
        assert tensor.is_pinned()
        keep_the_gpu_busy()
        copies.append(tensor.to("cuda", non_blocking=True))
    assert_same(copies, plain := [*tensors(False)])
    assert not any(tensor.is_pinned() for tensor in plain)


def test_a_dataloader_pins_a_batch_from_several_datasets(photos):
    both = ImageFolder(photos, CROP) + ImageFolder(photos, T.Compose([T.CenterCrop(96), T.ToTensor()]))
    batches = []
    for pin_memory in (True, False):
        torch.manual_seed(0)
        batches.append(next(iter(DataLoader(both, 32, True, num_workers=2, pin_memory=pin_memory))))
    assert all(tensor.is_pinned() for tensor in batches[0])
    assert_same([tensor.cuda() for tensor in batches[0]], batches[1])


def test_a_torchloader_pins_when_asked(photos):
    assert all(tensor.is_pinned() for tensor in next(iter(TorchLoader(photos, 8, transform=CROP, pin_memory=True))))
    assert not any(tensor.is_pinned() for tensor in next(iter(TorchLoader(photos, 8, transform=CROP))))


@pytest.mark.parametrize("pin_memory", [None, False])
@pytest.mark.parametrize("device", ["cuda", "cuda:0"])
def test_a_torchloader_copies_to_its_device(photos, device, pin_memory):
    copies = []
    for batch in TorchLoader(photos, 8, transform=CROP, device=device, pin_memory=pin_memory):
        keep_the_gpu_busy()
        copies += batch
    assert_same(copies, [tensor for batch in TorchLoader(photos, 8, transform=CROP) for tensor in batch])


def test_a_torchloader_copies_views_on_the_callers_stream_and_leaves_keys(photos):
    options = {"views": [View(transform=CROP)] * 2, "with_keys": True}
    with torch.cuda.stream(torch.cuda.Stream()):
        keep_the_gpu_busy()
        views, labels, keys = next(iter(TorchLoader(photos, 8, device="cuda", **options)))
        plain_views, plain_labels, plain_keys = next(iter(TorchLoader(photos, 8, **options)))
        assert_same([*views, labels], [*plain_views, plain_labels])
    assert keys == plain_keys
