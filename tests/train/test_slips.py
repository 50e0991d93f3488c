"""Habits from other libraries get an answer that says what to write."""

import warnings

import pytest

import pixmill
from scenes import write_set


@pytest.fixture(scope="module")
def boxes(tmp_path_factory):
    source = write_set(tmp_path_factory.mktemp("slips") / "yolo", "yolo", {"train": range(4), "val": [4]})
    return pixmill.open(pixmill.convert(source, source.with_name("out"), size=64, workers=1).out)


@pytest.mark.parametrize(
    ("slip", "error", "words"),
    [
        (lambda out: pixmill.open(out / "train"), pixmill.DatasetError, 'split="train"'),
        (lambda out: pixmill.open(out)["train"], IndexError, r"pixmill.open\(path, split\)"),
        (lambda out: pixmill.Loader(str(out)), pixmill.UsageError, r'pixmill.open\("out", "train"\); got a str'),
        (lambda out: pixmill.Augment(resized_crop=224), pixmill.UsageError, "the loader takes the size"),
        (
            lambda out: pixmill.Loader(pixmill.open(out), augment=pixmill.Mosaic()),
            pixmill.UsageError,
            "DetectionLoader",
        ),
        (lambda out: pixmill.load(out), AttributeError, "pixmill.open reads"),
        (lambda out: pixmill.TorchLoader, AttributeError, "import it from pixmill.torch"),
    ],
)
def test_a_slip_is_answered_with_its_mend(converted, slip, error, words):
    with pytest.raises(error, match=words):
        slip(converted)


@pytest.mark.parametrize(("keyword", "words"), [("num_workers", "threads"), ("collate_fn", "augment"), ("x", "help")])
def test_a_keyword_of_the_data_loader(converted, keyword, words):
    pytest.importorskip("torch")
    with pytest.raises(TypeError, match=f"TorchLoader .*'{keyword}'.*{words}"):
        pixmill.torch.TorchLoader(pixmill.open(converted), **{keyword: 2})


def test_classes_have_their_ids_as_in_an_image_folder(converted):
    pytest.importorskip("torch")
    assert pixmill.torch.TorchDataset(converted).class_to_idx == {"cat": 0, "dog": 1, "eel": 2}


def test_the_transforms_of_an_image_folder_hear_of_pil(converted):
    to_tensor = pytest.importorskip("torchvision.transforms").ToTensor()
    with pytest.raises(TypeError, match="pass pil=True"):
        pixmill.torch.TorchDataset(converted, to_tensor)[0]
    with pytest.raises(pixmill.UsageError, match="a split goes by keyword"):
        pixmill.torch.TorchDataset(converted, "train")


def test_the_plain_loader_refuses_boxes(boxes):
    with pytest.raises(pixmill.UsageError, match=r"has boxes.*use pixmill\.DetectionLoader"):
        pixmill.Loader(boxes)


def test_a_short_run_hears_that_it_gets_no_mosaic(boxes):
    with pytest.warns(UserWarning, match="no epoch has mosaics"):
        pixmill.DetectionLoader(boxes, augment=pixmill.Mosaic(), epochs=10)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        pixmill.DetectionLoader(boxes, augment=pixmill.Mosaic(), epochs=11)
        pixmill.DetectionLoader(boxes, augment=pixmill.Mosaic(mosaic=0), epochs=1)
