"""Keypoints, held against their annotations."""

import numpy as np
import pytest
from PIL import Image

import pixmill
from objects import POINTS, SIZE, annotations_of, coco_source, convert, edit_json, score, tiny_model
from pixmill import Augment, Loader
from pixmill.sources.detection.poses import partners_by_name

TASK = "keypoints"


def assert_as_coco(ds, source):
    coco = annotations_of(source)
    for _, target in ds:
        own = coco.imgToAnns[target["image_id"]]
        assert np.array_equal(target["keypoints"], np.reshape([each["keypoints"] for each in own], (-1, 3, 3)))
        assert np.allclose(target["area"], [each["area"] for each in own])


def trained_points(ds, row):
    target = ds[row][1]
    return target["keypoints"][target["iscrowd"] == 0]


def test_points_equal_the_annotations(ds, source):
    assert_as_coco(ds, source)
    assert pixmill.verify(ds.path) and dict(ds.manifest.recipe.found)["names"] == tuple(POINTS)
    assert score(ds, source, "keypoints") == 1


@pytest.mark.parametrize("form", [{"size": 40}, {"size": "90x30", "fit": "stretch"}, {"pack": True, "max_side": 30}])
def test_predictions_map_back_from_every_fit(source, tmp_path, form):
    assert score(convert(source, tmp_path / "out", "keypoints", **form), source, "keypoints") == 1


def test_points_that_a_fit_cuts_off_are_invisible(ds, source, tmp_path):
    cropped, lost = convert(source, tmp_path / "out", "keypoints", size="32x48", fit="crop"), 0
    for row in range(len(ds)):
        points = ds[row][1]["keypoints"] - (16, 0, 0)
        lost += (is_cut := points[..., 0] > 32).sum()
        points[is_cut | (points[..., 0] < 0)] = 0
        assert np.array_equal(cropped[row][1]["keypoints"], points)
    assert lost


@pytest.mark.parametrize("orientation", [5, 6])
def test_points_follow_a_turned_image(ds, tmp_path, orientation):
    source, tags = coco_source(tmp_path / "source"), Image.Exif()
    tags[274] = orientation
    for path in source.glob("images/*.png"):
        Image.open(path).copy().save(path, exif=tags)
    turned = convert(source, tmp_path / "out", "keypoints", pack=True)
    for row in range(len(ds)):
        x, y, seen = ds[row][1]["keypoints"].transpose(2, 0, 1)
        points = np.dstack([(48 - y) * (seen > 0), x, seen]) if orientation == 6 else np.dstack([y, x, seen])
        assert np.array_equal(turned[row][1]["keypoints"], points if orientation == 6 else points[:, [0, 2, 1]])
    assert score(turned, source, "keypoints") == 1


def test_a_flip_swaps_left_and_right_and_a_crop_hides_points(ds):
    loader = Loader(ds, size=32, augment=Augment(window=(1, 1), flip=0.5), with_index=True, with_crops=True)
    _, targets, rows, crops = next(iter(loader))
    assert 0 < crops[:, 4].sum() < len(ds)
    for target, row, (left, top, _, _, is_flipped) in zip(targets, rows, crops.tolist(), strict=True):
        points = trained_points(ds, row) - (left, top, 0)
        if is_flipped:
            points = points[:, [0, 2, 1]] * (-1, 1, 1) + (32, 0, 0)
        points[(abs(points[..., :2] - 16) > 16).any(axis=2) | (points[..., 2] == 0)] = 0
        served = target["keypoints"]
        assert np.array_equal(served[served.any(axis=(1, 2))], points[points.any(axis=(1, 2))])
    assert loader.show(2).width == ds.show(2).width


def test_partners_are_found_by_name():
    assert partners_by_name(["nose", "LKnee", "RKnee", "ear_r", "ear_l", "TopLeft", "TopRight"]) == [
        0,
        2,
        1,
        4,
        3,
        6,
        5,
    ]
    assert partners_by_name(["1", "2"]) is partners_by_name(["left_eye", "right_eye", "left_ear"]) is None


@pytest.mark.parametrize("dimensions", [2, 3])
def test_yolo_poses_become_keypoints(tmp_path, dimensions):
    source, points = tmp_path / "yolo", np.array([[0.5, 0.25, 2], [0.25, 0.5, 2], [0, 0, 0]])
    for folder in "images", "labels":
        (source / folder).mkdir(parents=True)
    Image.new("RGB", SIZE).save(source / "images/a.png")
    row = "0 0.5 0.5 0.6 0.6 " + " ".join(map(str, points[:, :dimensions].ravel()))
    (source / "labels/a.txt").write_text(f"{row}\n{row} 1\n")
    (source / "data.yaml").write_text(config := f"train: images\nnames: [cat]\nkpt_shape: [3, {dimensions}]\n")
    ds = convert(source, tmp_path / "out", "keypoints", pack=True)
    assert ds[0][1]["image_id"] == "a" and np.array_equal(ds[0][1]["keypoints"], [points * (*SIZE, 1)])
    assert "numbers after its box" in (ds.path / "rejected_boxes.csv").read_text()
    with pytest.raises(pixmill.UsageError, match="flip_idx"):
        next(iter(Loader(ds, size=SIZE, augment=Augment(flip=1))))
    (source / "data.yaml").write_text(config + "flip_idx: [0, 2, 1]\n")
    ds = convert(source, tmp_path / "paired", "keypoints", pack=True)
    (target,) = next(iter(Loader(ds, size=SIZE, augment=Augment(flip=1))))[1]
    assert target["keypoints"].tolist() == [[[32, 12, 2], [0, 0, 0], [48, 24, 2]]]


def test_split_append_edit_and_verify_carry_keypoints(tmp_path):
    source, out = coco_source(tmp_path / "source"), tmp_path / "out"
    convert(source, out, "keypoints", size="64x48")
    assert pixmill.append(coco_source(source, count=8), out, workers=1).appended.added == 2
    with edit_json(source) as top:
        top["annotations"][0]["keypoints"][0] += 3
    pixmill.append(source, out, workers=1, sync=True)
    pixmill.edit(out, split="train=0.5,test=0.5", rename={"dog": "wolf"})
    for split in "train", "test":
        assert_as_coco(pixmill.open(out, split), source)
    with edit_json(source) as top:
        top["categories"][0]["keypoints"] = POINTS[::-1]
    with pytest.raises(pixmill.PixmillError, match="same points in the same order"):
        pixmill.append(source, out, workers=1, sync=True)
    assert pixmill.verify(out)
    np.save(out / "train/keypoints.npy", np.load(out / "train/keypoints.npy") + 9)
    assert any("keypoints.npy: has points" in each for each in pixmill.verify(out).problems)


def test_a_mix_needs_the_same_points_in_the_same_order(ds, tmp_path):
    assert len(pixmill.mix([ds, ds])) == 2 * len(ds)
    with edit_json(source := coco_source(tmp_path / "source")) as top:
        top["categories"][0]["keypoints"] = POINTS[::-1]
    other = convert(source, tmp_path / "out", "keypoints", size="64x48")
    with pytest.raises(pixmill.PixmillError, match="same points in the same order"):
        pixmill.mix([ds, other])


def test_keypoint_rcnn_takes_a_step(ds, source):
    torch, v2 = pytest.importorskip("torch"), pytest.importorskip("torchvision.transforms.v2")
    from pixmill.torch import TorchDataset, TorchLoader

    transforms = v2.Compose([v2.RandomHorizontalFlip(1), v2.CenterCrop((48, 32)), v2.ToDtype(torch.float32, True)])
    for row, (_, target) in enumerate(TorchDataset(ds, transforms=transforms)):
        points = trained_points(ds, row)[:, [0, 2, 1]] * (-1, 1, 1) + (48, 0, 0)
        assert target.keys() == {"boxes", "labels", "keypoints", "image_id", "area", "iscrowd"}
        is_clear = (points[..., 2] == 0) | (abs(abs(points[..., 0] - 16) - 16) > 1)
        points[(abs(points[..., 0] - 16) > 16) | (points[..., 2] == 0)] = 0
        # torchvision mirrors a point about the middle of a pixel, and a box about its edge.
        assert (abs(target["keypoints"].numpy() - points)[is_clear] <= (1, 0, 0)).all()
    model = tiny_model("KeypointRCNN", len(ds.classes) + 1)
    images, targets = next(iter(TorchLoader(ds, size=48, augment=Augment(window=(1, 2), flip=0.5), normalize="unit")))
    for batch in (list(images), targets), zip(*TorchDataset(ds, transforms=transforms), strict=True):
        losses = model(*batch)
        sum(losses.values()).backward()
        assert 0 < losses["loss_keypoint"].item() < np.inf
    results = ds.to_coco(0, model.eval()([torch.from_numpy(ds.image(0) / np.float32(255))])[0])
    assert len(annotations_of(source).loadRes(results).anns) == len(results) > 0
