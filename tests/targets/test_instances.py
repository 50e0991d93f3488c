"""Instance masks, held against pycocotools."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image, ImageOps

import pixmill
from objects import SIZE, annotations_of, coco_source, convert, edit_json, score, tiny_model
from pixmill import Augment, Loader

masks = pytest.importorskip("pycocotools.mask")
TASK = "instances"


def assert_as_coco(ds, source):
    coco = annotations_of(source)
    for row in range(len(ds)):
        target = ds.field("instances", row)
        own = coco.imgToAnns[target["image_id"]]
        assert ds.keys[row].endswith(coco.imgs[target["image_id"]]["file_name"])
        assert np.array_equal(target["masks"], np.reshape([*map(coco.annToMask, own)], (-1, *SIZE[::-1])))
        for key in "iscrowd", "category_id":
            assert target[key].tolist() == [each[key] for each in own]
        assert [ds.classes[label - 1] for label in target["labels"]] == [
            coco.cats[each["category_id"]]["name"] for each in own
        ]


def test_polygons_and_run_lengths_equal_pycocotools(ds, source):
    assert_as_coco(ds, source)
    assert pixmill.verify(ds.path) and ds.manifest.format_version == 3
    assert score(ds, source, "segm") == score(ds, source, "bbox") == 1


@pytest.mark.parametrize(
    "form", [{"size": 160}, {"size": "128x144", "fit": "stretch"}, {"size": "128x96", "fit": "crop"}]
)
def test_predictions_map_back_from_every_fit(source, tmp_path, form):
    ds = convert(source, tmp_path / "out", "instances", **form)
    assert score(ds, source, "segm") == score(ds, source, "bbox") == 1


@pytest.mark.parametrize("form", [{"size": 40, "fit": fit} for fit in ("crop", "stretch", "letterbox")])
def test_instances_are_fitted_as_masks_are(tmp_path, form):
    source = coco_source(tmp_path / "source", most=1)
    ds, plain = (convert(source, tmp_path / task, task, **form) for task in ("instances", "masks"))
    for row in range(len(ds)):
        assert np.array_equal(ds.field("instances", row)["masks"].any(axis=0), plain.mask(row) % 255 > 0)


@pytest.mark.parametrize(("orientation", "exif"), [(6, True), (7, True), (8, False), (2, False)])
def test_instances_follow_a_turned_image(tmp_path, orientation, exif):
    """With `exif` the annotations were drawn on the stored pixels, and without it on the upright ones."""
    source, tags = coco_source(tmp_path / "source", most=1), Image.Exif()
    tags[274] = orientation
    for path in source.glob("images/*.png"):
        image = Image.open(path).copy()
        if not exif:
            image.getexif()[274] = {6: 8, 8: 6}.get(orientation, orientation)
            image = ImageOps.exif_transpose(image)
        image.save(path, exif=tags)
    ds = convert(source, tmp_path / "out", "instances", pack=True, exif=exif)
    for row in range(len(ds)):
        assert np.array_equal(ds.field("instances", row)["masks"].any(axis=0), ds.image(row)[0] == 255)
    assert score(ds, source, "segm") == score(ds, source, "bbox") == 1


def test_yolo_polygons_become_instances(tmp_path):
    polygon = [0.1, 0.2, 0.8, 0.15, 0.5, 0.9]
    for folder in "images", "labels":
        (tmp_path / "yolo" / folder).mkdir(parents=True)
    Image.new("RGB", SIZE).save(tmp_path / "yolo/images/007.png")
    (tmp_path / "yolo/labels/007.txt").write_text(f"1 {' '.join(map(str, polygon))}\n0 0.5 0.5 0.2 0.2\n")
    (tmp_path / "yolo/data.yaml").write_text("train: images\nnames: [cat, dog]\n")
    ds = convert(tmp_path / "yolo", tmp_path / "out", "instances", pack=True)
    target, scaled = ds[0][1], np.multiply(polygon, SIZE * 3).tolist()
    assert (target["image_id"], target["labels"].tolist(), target["category_id"].tolist()) == (7, [2], [1])
    assert np.array_equal(target["masks"][0], masks.decode(masks.frPyObjects([scaled], *SIZE[::-1]))[..., 0])
    assert "it has a box and no polygon" in (ds.path / "rejected_boxes.csv").read_text()
    (tmp_path / "yolo/labels/007.txt").write_text("0 0.5 0.5 0.2 0.2\n")
    with pytest.raises(pixmill.PixmillError, match="has no outlines"):
        convert(tmp_path / "yolo", tmp_path / "boxes", "instances")


def test_an_outline_that_cannot_be_drawn_is_listed(tmp_path):
    source = coco_source(tmp_path / "source")
    bad = [
        [[1, 2, 3]],
        [[1, 2, 3, 4, 5, None]],
        {"size": [3, 3], "counts": [9]},
        {"size": SIZE[::-1], "counts": "~"},
        7,
    ]
    with edit_json(source) as top:
        for annotation, outline in zip(top["annotations"], bad, strict=False):
            annotation["segmentation"] = outline
        del top["annotations"][-1]["bbox"]
    ds = convert(source, tmp_path / "out", "instances", pack=True)
    assert len((ds.path / "rejected_boxes.csv").read_text().splitlines()) == 1 + len(bad)
    assert sum(len(target["masks"]) for _, target in ds) == len(top["annotations"]) - len(bad)


def test_split_append_edit_and_verify_carry_instances(tmp_path):
    source, out = coco_source(tmp_path / "source"), tmp_path / "out"
    convert(source, out, "instances", pack=True)
    coco_source(source, count=8)
    assert pixmill.append(source, out, workers=1).appended.added == 2
    with edit_json(source) as top:
        top["annotations"][0]["segmentation"][0][0] += 3
    pixmill.append(source, out, workers=1, sync=True)
    pixmill.edit(out, split="train=0.5,test=0.5")
    for split in "train", "test":
        assert_as_coco(pixmill.open(out, split), source)
    pixmill.edit(out, drop_classes=["cat"], rename={"dog": "wolf"})
    ds, coco = pixmill.open(out, "train"), annotations_of(source)
    for row, (_, target) in enumerate(ds):
        dogs = [each for each in coco.imgToAnns[target["image_id"]] if each["category_id"] == 18]
        assert np.array_equal(target["masks"], np.reshape([*map(coco.annToMask, dogs)], (-1, *SIZE[::-1])))
        assert {each["category_id"] for each in ds.to_coco(row, target)} <= {18}
    assert ds.to_coco(0, {"boxes": [[1, 1, 5, 5]], "labels": [2]})[0]["category_id"] == 90  # No image shows it.
    assert pixmill.verify(out)
    shutil.copytree(out, tmp_path / "copy")
    np.save(tmp_path / "copy/train/objects.npy", np.load(out / "train/objects.npy") + 9)
    assert any("has objects of no class" in each for each in pixmill.verify(tmp_path / "copy").problems)


def test_a_loader_keeps_boxes_tight_and_leaves_crowds_out(ds, tmp_path):
    loader = Loader(ds, size=48, augment=Augment(resized_crop=(0.2, 0.5), rotate=40))
    for target in next(iter(loader))[1]:
        assert not target["iscrowd"].any() and np.array_equal(target["area"], target["masks"].sum(axis=(1, 2)))
        for box, mask in zip(target["boxes"], target["masks"], strict=True):
            assert tuple(box) == Image.fromarray(mask).getbbox()
    assert loader.show(2).width == ds.show(2).width
    pixmill.export(ds.path, tmp_path / "shards", "webdataset")
    assert b'"counts"' in (tmp_path / "shards/train-000000.tar").read_bytes()
    assert json.dumps(ds.to_coco(0, ds[0][1]))


def test_mask_rcnn_takes_a_step(ds, source):
    torch, v2 = pytest.importorskip("torch"), pytest.importorskip("torchvision.transforms.v2")
    from pixmill.torch import TorchDataset, TorchLoader

    transforms = v2.Compose([v2.RandomHorizontalFlip(1), v2.CenterCrop(24), v2.ToDtype(torch.float32, scale=True)])
    for row, (_, target) in enumerate(TorchDataset(ds, transforms=transforms)):
        whole = TorchDataset(ds)[row][1]["masks"].flip(2)[:, 12:36, 20:44]
        assert target.keys() == {"boxes", "labels", "masks", "image_id", "area", "iscrowd"}
        assert torch.equal(target["masks"], whole[whole.flatten(1).any(1).bool()])
        assert len({len(own) for name, own in target.items() if name != "image_id"}) == 1
    model = tiny_model("MaskRCNN", len(ds.classes) + 1)
    images, targets = next(iter(TorchLoader(ds, size=48, augment=Augment(window=(1, 2), flip=0.5), normalize="unit")))
    for batch in (list(images), targets), zip(*TorchDataset(ds, transforms=transforms), strict=True):
        losses = model(*batch)
        sum(losses.values()).backward()
        assert 0 < losses["loss_mask"].item() < np.inf
    results = ds.to_coco(0, model.eval()([torch.from_numpy(ds.image(0) / np.float32(255))])[0])
    assert len(annotations_of(source).loadRes(results).anns) == len(results) > 0


@pytest.mark.parametrize("way", ["append", "join", "mix", "edit"])
def test_each_row_keeps_the_category_ids_of_its_own_file(tmp_path, way):
    old, new, out = coco_source(tmp_path / "old", 3), coco_source(tmp_path / "new", 6), tmp_path / "out"
    with edit_json(new) as top:
        top["images"] = [each | {"id": each["id"] + 1000} for each in top["images"]]
        for each in top["annotations"]:
            each.update(image_id=each["image_id"] + 1000, category_id=35 - each["category_id"])
        for each, id in zip(top["categories"], (18, 17, 3), strict=True):
            each["id"] = id
    for number in range(3):
        Image.new("RGB", SIZE, (9, 9, number)).save(new / f"images/{number}.png")
    ds = convert([old, new] if way == "join" else old, out, "instances", pack=True)
    if way == "mix":
        joint = pixmill.mix([ds, convert(new, tmp_path / "other", "instances", pack=True)])
        assert {each["image_id"] for _, own in Loader(joint, 3, size=32) for each in own} >= {500, 1500}
        assert not hasattr(joint, "to_coco")  # Its parts give the ids.
        return
    if way != "join":
        pixmill.append(new, out, workers=1)
    if way == "edit":
        pixmill.edit(out, rename={"cat": "lynx"}, split="train=0.5,test=0.5")
    ds, everything = pixmill.open(out, "train"), {"boxes": [[1, 1, 5, 5]] * 3, "labels": [1, 2, 3]}
    for row in range(len(ds)):
        results = ds.to_coco(row, everything)
        assert [each["category_id"] for each in results] == ([17, 18, 90], [18, 17, 3])[results[0]["image_id"] > 1000]


def test_classes_that_an_edit_joined_have_no_one_category_id(source, tmp_path):
    convert(source, tmp_path / "out", "instances", pack=True)
    pixmill.edit(tmp_path / "out", merge={"dog": ["cat", "dog"]})
    ds = pixmill.open(tmp_path / "out", "train")
    with pytest.raises(pixmill.PixmillError, match=r"'dog' joins the category ids \[17, 18\]"):
        ds.to_coco(0, ds[0][1])
