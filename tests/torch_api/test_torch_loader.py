import re
from pathlib import Path

import numpy as np
import pytest

import pixmill
from pixmill.imaging.sample import draw_sample
from train.fabricate import fabricate, same_batches

torch = pytest.importorskip("torch")
TorchLoader = pytest.importorskip("pixmill.torch").TorchLoader


def test_tensors_are_the_loaders_arrays_and_stay_so(tmp_path):
    ds, augment = fabricate(tmp_path, 60), pixmill.Augment(crop_padding=1)
    batches = list(TorchLoader(ds, 4, augment=augment, device="cpu"))
    assert [part.dtype for part in batches[0]] == [torch.float32, torch.int64]
    assert same_batches(batches, pixmill.Loader(ds, 4, augment=augment))


def test_denormalize_takes_a_tensor_that_has_a_gradient(tmp_path):
    ds = fabricate(tmp_path)
    images, _ = next(iter(TorchLoader(ds, shuffle=False)))
    assert np.array_equal(ds.denormalize(images.requires_grad_()), ds.images)


def test_batches_arrive_on_the_device_and_count_towards_the_state(tmp_path):
    loader = TorchLoader(fabricate(tmp_path), 4, device="meta")
    assert [part.device.type for part in next(iter(loader))] == ["meta", "meta"]
    assert loader.state_dict()["batch"] == 1


def test_cuda_gets_pinned_batches_or_a_clear_refusal(tmp_path):
    ds = fabricate(tmp_path)
    if not torch.cuda.is_available():
        with pytest.raises(pixmill.UsageError, match="no CUDA device"):
            TorchLoader(ds, device="cuda")
        with pytest.warns(UserWarning, match="no CUDA device"):
            TorchLoader(ds, pin_memory=True)
        return
    assert next(iter(TorchLoader(ds, pin_memory=True)))[0].is_pinned()
    batches = list(TorchLoader(ds, 2, device="cuda"))
    assert same_batches([[part.cpu() for part in batch] for batch in batches], pixmill.Loader(ds, 2))


def test_a_world_size_without_a_rank_is_refused(tmp_path):
    with pytest.raises(pixmill.UsageError, match="pass rank"):
        TorchLoader(fabricate(tmp_path), world_size=2)


def test_a_pass_begins_with_its_first_batch(tmp_path):
    loader, other = (TorchLoader(fabricate(tmp_path / name), 4) for name in "ab")
    iter(loader)
    batches = iter(loader)
    loader.sampler.set_epoch(3)
    other.set_epoch(3)
    assert same_batches(batches, other) and loader.epoch == 4


def test_a_place_saved_by_one_process_is_dealt_out_once_a_group_starts(tmp_path, monkeypatch):
    loader, *resumed = (TorchLoader(fabricate(tmp_path / name), 4, with_index=True) for name in "abc")
    served = next(iter(loader))[2].tolist()
    for each in resumed:
        each.load_state_dict(loader.state_dict())
    for rank, each in enumerate(resumed):
        monkeypatch.setattr("pixmill.torch.loader.current_rank", lambda rank=rank: (rank, 2))
        served += [index for batch in each for index in batch[2].tolist()]
    assert sorted(served) == list(range(20))


def test_a_groups_state_that_is_loaded_before_the_group_starts_keeps_its_batches(tmp_path, monkeypatch):
    ds = fabricate(tmp_path)
    loader, resumed = TorchLoader(ds, 2, rank=1, world_size=2), TorchLoader(ds, 2)
    next(batches := iter(loader))
    resumed.load_state_dict(loader.state_dict())
    monkeypatch.setattr("pixmill.torch.loader.current_rank", lambda: (1, 2))
    assert same_batches(resumed, batches)


@pytest.mark.parametrize("index", [[4, 1], [4], [], 4, [True, False] * 10])
def test_a_tensor_indexes_as_a_list_does(tmp_path, index):
    ds, tensor = fabricate(tmp_path), torch.tensor(index, dtype=torch.int64 if index == [] else None)
    assert list(ds.keys[tensor]) == list(ds.keys[index])
    assert same_batches([ds[tensor]], [ds[index]])


def test_weights_may_be_a_tensor(tmp_path):
    assert next(iter(TorchLoader(fabricate(tmp_path), balance=torch.tensor([0.0, 1, 0]))))[1].tolist() == [1] * 20


def test_tensors_are_shown_as_arrays_are(converted):
    ds, settings = pixmill.open(converted), {"augment": pixmill.Augment(cutmix=1)}
    assert TorchLoader(ds, 4, **settings).show(5) == pixmill.Loader(ds, 4, **settings).show(5)
    assert repr(TorchLoader(ds, 8)).startswith("<TorchLoader: 6 batches of 8")
    assert repr(pixmill.torch.TorchDataset(ds)) == "<TorchDataset: 48 images, 3 classes>"


def test_the_documented_example_learns(tmp_path, monkeypatch):
    page = Path(__file__).parents[2] / "docs" / "classify.md"
    example, names = (
        re.search(r"```python\n(.*?)```", page.read_text("utf-8").partition("## Train")[2], re.DOTALL)[1],
        {},
    )
    monkeypatch.chdir(tmp_path)
    draw_sample(tmp_path / "photos", count=300, size=(64, 64))
    pixmill.convert("photos", "out", size=16, workers=1)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # On a busy machine, threads that wait for each other are many times slower.
    try:
        exec(example, names)
    finally:
        torch.set_num_threads(threads)
    assert names["accuracy"] > 2 / len(names["train"].classes)
