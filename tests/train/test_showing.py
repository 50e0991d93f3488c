"""What `show` and the reprs tell."""

from io import BytesIO

import numpy as np
import pytest
from PIL import Image

import pixmill
from making import write_files
from masking import blocks, write_pairs
from pixmill.preview import showing
from pixmill.preview.fonts import Fonts
from pixmill.preview.painting import paint_mask
from scenes import write_set

CROPS = pixmill.Augment(resized_crop=(0.3, 1), flip=0.5)


@pytest.fixture
def drawn(monkeypatch):
    """The (C, H, W) pixels and the overlay of each sample on the last sheet."""
    samples, draw = [], showing.overlay_sheet

    def watched(given):
        samples[:] = [(np.asarray(picture).transpose(2, 0, 1), overlay) for picture, (overlay,) in given]
        return draw(given)

    monkeypatch.setattr(showing, "overlay_sheet", watched)
    return samples


def opened(source, **settings):
    return pixmill.open(pixmill.convert(source, source.parent / "out", split="train", workers=1, **settings).out)


def test_a_subset_shows_its_own_rows_with_their_classes(converted, drawn, tmp_path):
    ds = pixmill.open(converted).subset([40, 3, 17])
    sheet = ds.show()
    assert np.array_equal([pixels for pixels, _ in drawn], ds.images[:])
    assert [overlay.text(ds.classes) for _, overlay in drawn] == [ds.classes[label] for label in ds.labels]
    sheet.save(tmp_path / "grid.png")
    assert Image.open(BytesIO(sheet._repr_png_())).tobytes() == Image.open(tmp_path / "grid.png").tobytes()
    for empty in (ds.subset([]), pixmill.Loader(ds.subset([]), shuffle=False)):
        with pytest.raises(pixmill.UsageError, match="nothing to show"):
            empty.show()


@pytest.mark.parametrize("settings", [{}, {"layout": "NHWC", "normalize": "unit"}, {"normalize": False, "size": 20}])
def test_a_loader_shows_what_it_serves_and_keeps_its_place(converted, drawn, settings):
    ds = pixmill.open(converted)
    loader = pixmill.Loader(ds, 4, augment=CROPS, **settings)
    twin = pixmill.Loader(ds, 4, augment=CROPS, normalize=False, size=settings.get("size"))
    loader.set_epoch(3)
    twin.set_epoch(3)
    images, labels = map(np.concatenate, zip(*twin, strict=True))
    loader.show(6)
    assert np.abs(np.array([pixels for pixels, _ in drawn], int) - images[:6]).max() <= 1
    assert [overlay.words[0][0] for _, overlay in drawn] == labels[:6].tolist()
    batches = iter(loader)
    first, state = next(batches), loader.state_dict()
    loader.show()
    assert loader.state_dict() == state
    assert np.array_equal(np.concatenate([first[1], *(batch[1] for batch in batches)]), labels)


def test_mixed_labels_show_their_shares(converted, drawn):
    loader = pixmill.Loader(pixmill.open(converted), 8, augment=pixmill.Augment(mixup=8))
    loader.show(8)
    for (_, overlay), shares in zip(drawn, next(iter(loader))[1], strict=True):
        shown = {label: float(text.rstrip("%") or 100) / 100 for label, text in overlay.words}
        assert [shown.get(label, 0) for label in range(3)] == pytest.approx(shares, abs=0.006)


@pytest.mark.parametrize(
    ("task", "header", "cell", "text", "told"),
    [
        ("multilabel", "tags", "sea|sky", "sea | sky", "2 tags"),
        ("values", "age", "0", "age 0", "1 value"),
        ("captions", "caption", "A small house", "A small house", "captions"),
    ],
)
def test_tags_values_and_captions_stand_below_their_images(tmp_path, drawn, task, header, cell, text, told):
    rows = "".join(f"{name}.png,{cell}\n" for name in "ab")
    source = write_files(
        write_files(tmp_path / "src", ["a.png", "b.png"]), {"t.csv": f"file,{header}\n{rows}".encode()}
    )
    ds = opened(source, task=task, labels=source / "t.csv", label_column=header)
    for shown in (ds, pixmill.Loader(ds, 2)):
        shown.show()
        assert [overlay.text(ds.classes) for _, overlay in drawn] == [text] * 2
    assert repr(ds).endswith(f", {told}>")


@pytest.mark.parametrize("pack", [False, True])
def test_masks_are_those_of_their_images_in_each_view(tmp_path, drawn, pack):
    ds = opened(write_pairs(tmp_path / "src", [blocks(seed, [0, 1, 2]) for seed in range(3)]), task="masks", pack=pack)
    ds.show()
    assert np.array_equal(drawn[2][1].mask, ds.mask(2))
    loader = pixmill.Loader(ds, 3, views=[pixmill.View(16, CROPS), pixmill.View(8, CROPS)])
    loader.show()
    assert np.array_equal(drawn[3][1].mask, next(iter(loader))[1][1][1])
    assert "float32 (3, 16, 16) and (3, 8, 8) in 2 views" in repr(loader) and "masks of 3 classes" in repr(loader)


def test_boxes_are_those_of_the_mosaic(tmp_path, drawn):
    write_set(tmp_path / "src", "yolo", {"train": range(3), "val": [3]})
    ds = opened(tmp_path / "src", size=64)
    ds.show()
    assert [label for label, _ in drawn[1][1].boxes] == ds.boxes(1)[:, 0].tolist()
    loader = pixmill.DetectionLoader(ds, 3, augment=pixmill.Mosaic(degrees=5))
    loader.show()
    images, targets, *_ = next(iter(loader))
    assert np.array_equal([pixels for pixels, _ in drawn], images)
    assert [label for _, overlay in drawn for label, _ in overlay.boxes] == targets[:, 1].tolist() != []
    assert "1 batch of 3, uint8 (3, 64, 64), Mosaic(degrees=5" in repr(loader)


def test_reprs_are_one_telling_line(dump, converted):
    ds = pixmill.open(converted)
    assert repr(pixmill.Loader(ds, 10, augment=pixmill.Augment(flip=0.5), rank=1, world_size=2)) == (
        f"<Loader: 3 batches of 10, float32 (3, 32, 32), Augment(flip=0.5), shuffled, rank 1 of 2, epoch 0, "
        f"from {ds!r}>"
    )
    assert repr(ds).endswith(" train: (48, 3, 32, 32), 3 classes>")
    assert repr(pixmill.verify(converted)).endswith(": sound>")
    assert repr(pixmill.inspect(dump)) == (
        "<inspection: read as folders, to classify: {'train': 48, 'test': 12}, 3 classes, 0 warnings>"
    )


def test_a_class_that_is_a_number_stands_apart_from_its_share(monkeypatch):
    texts, choose = [], Fonts.choose
    monkeypatch.setattr(Fonts, "choose", lambda fonts, text: texts.append(text) or choose(fonts, text))
    paint_mask(Image.new("RGB", (64, 64)), np.ones((8, 8), np.uint8), ["0", "15"], Fonts(11))
    assert texts == ["15: 100.0%"]
