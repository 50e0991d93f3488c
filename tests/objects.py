"""A COCO dataset with outlines and keypoints, and ways to score and train on it."""

import json
from contextlib import contextmanager

import numpy as np
import pytest
from PIL import Image

import pixmill

SIZE = (64, 48)
POINTS = ["nose", "left_eye", "right_eye"]


def coco_source(root, count=6, most=11):
    """The first image has `most` objects and the second none. An image's red channel shows its objects."""
    masks, images, annotations = pytest.importorskip("pycocotools.mask"), [], []
    (root / "images").mkdir(parents=True, exist_ok=True)
    for number in range(count):
        random, pixels = np.random.default_rng(number), np.full((*SIZE[::-1], 3), number, np.uint8)
        for turn in range({0: most, 1: 0}.get(number, min(most, 4))):
            centre, angles = random.uniform((18, 14), (46, 34)), np.linspace(0, 6, 7)
            corners = centre + random.uniform(7, 13, (7, 1)) * np.column_stack([np.cos(angles), np.sin(angles)])
            polygons = [each.round(2).ravel().tolist() for each in (corners, corners[::2] / 2 + centre / 2)]
            packed = masks.merge(masks.frPyObjects(polygons, *SIZE[::-1]))
            pixels[masks.decode(packed) > 0, 0] = 255
            counts = np.diff([0, *np.flatnonzero(np.diff(masks.decode(packed).T.ravel())) + 1, SIZE[0] * SIZE[1]])
            forms = [polygons, {**packed, "counts": packed["counts"].decode()}, {**packed, "counts": counts.tolist()}]
            points = np.column_stack([corners[:3].round(), [2, 1, 2]]) * [[1], [1], [turn != 1]]
            annotations.append(
                {
                    "id": 1 + len(annotations),
                    "image_id": 500 - 7 * number,
                    "category_id": (17, 18)[(number + turn) % 2],
                    "segmentation": forms[turn % 3],
                    "iscrowd": int(turn == 2),
                    "area": int(masks.area(packed)),
                    "bbox": masks.toBbox(packed).tolist(),
                    "keypoints": points.astype(int).ravel().tolist(),
                    "num_keypoints": 3 - (turn == 1),
                }
            )
        Image.fromarray(pixels).save(root / f"images/{number}.png")
        images.append({"id": 500 - 7 * number, "file_name": f"{number}.png", "width": SIZE[0], "height": SIZE[1]})
    categories = [{"id": id, "name": name, "keypoints": POINTS} for id, name in ((17, "cat"), (18, "dog"), (90, "elk"))]
    top = {"info": {}, "images": images, "annotations": annotations, "categories": categories}
    (root / "coco.json").write_text(json.dumps(top))
    return root


@contextmanager
def edit_json(source):
    top = json.loads((source / "coco.json").read_text())
    yield top
    (source / "coco.json").write_text(json.dumps(top))


def convert(source, out, task, **options):
    return pixmill.open(pixmill.convert(source, out, task=task, split="train", workers=1, **options).out, "train")


def annotations_of(source):
    return pytest.importorskip("pycocotools.coco").COCO(str(source / "coco.json"))


def score(ds, source, what):
    """Return the AP of the dataset's own targets."""
    truth, results = annotations_of(source), [each for row in range(len(ds)) for each in ds.to_coco(row, ds[row][1])]
    scoring = pytest.importorskip("pycocotools.cocoeval").COCOeval(truth, truth.loadRes(results), what)
    scoring.params.kpt_oks_sigmas = np.full(len(POINTS), 0.01)
    for step in scoring.evaluate, scoring.accumulate, scoring.summarize:
        step()
    return round(scoring.stats[0], 9)


def tiny_model(name, classes, **options):
    import torch
    from torchvision.models import detection
    from torchvision.ops import MultiScaleRoIAlign

    torch.manual_seed(0)
    backbone = torch.nn.Conv2d(3, 4, 4, 4)
    backbone.out_channels, part = 4, name.removesuffix("RCNN").lower()
    heads = {
        "box_head": detection.faster_rcnn.TwoMLPHead(4 * 7 * 7, 8),
        "box_predictor": detection.faster_rcnn.FastRCNNPredictor(8, classes),
        f"{part}_roi_pool": MultiScaleRoIAlign(["0"], 4, 1),
        f"{part}_head": torch.nn.Identity(),
        f"{part}_predictor": torch.nn.Conv2d(4, classes if part == "mask" else len(POINTS), 1),
    }
    anchors = detection.rpn.AnchorGenerator(((16,),), ((1.0,),))
    limits = {"min_size": 48, "max_size": 64, "box_detections_per_img": 3, "box_batch_size_per_image": 16}
    return getattr(detection, name)(backbone, rpn_anchor_generator=anchors, **heads, **limits, **options)
