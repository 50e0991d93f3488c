"""A source with every kind of target. Each pixel of its images says where in its scene it lies."""

import json
from pathlib import Path

import numpy as np
from PIL import Image

import pixmill

WIDTH, HEIGHT, CELL, COUNT = 48, 40, 8, 8
TARGETS = {
    "animal": '{kind: class, from: "{t.animal}"}',
    "weather": '{kind: class, from: "{t.weather}"}',
    "cells": '{kind: masks, file: "cells/{name}.png", values: ids}',
    "outline": '{kind: masks, file: "outline/{name}.png", values: binary}',
    "objects": '{kind: boxes, format: yolo, file: "boxes/{name}.txt", classes: [left, right]}',
    "things": "{kind: instances, format: coco, file: coco.json}",
    "joints": "{kind: keypoints, format: coco, file: coco.json, flip_idx: [0, 2, 1]}",
    "sharp": '{kind: image, file: "sharp/{name}.png"}',
    "depth": '{kind: image, file: "depth/{name}.png"}',
    "text": '{kind: captions, from: "{t.text}"}',
    "age": '{kind: values, from: "{t.age}"}',
}


def places(scale):
    """Return the x and y in the scene of each pixel's centre."""
    return (np.indices((HEIGHT * scale, WIDTH * scale))[::-1] + 0.5) / scale


def scene(number, scale):
    x, y = places(scale)
    return np.stack([4 * x, 4 * y, np.full_like(x, 255 - number)]).astype(np.uint8)


def depth(number):
    return (1000 * places(3)[0] + number).astype(np.uint16)


def box(number):
    return 10 + number, 12, 26 + number, 28


def outline(number):
    (left, top, right, bottom), mask = box(number), np.zeros((HEIGHT, WIDTH), np.uint8)
    mask[top:bottom, left:right] = 1
    return mask


def cells(x, y):
    return (x // CELL + WIDTH // CELL * (y // CELL)).astype(np.uint8)


def weather(number):
    return ("sun", "rain", "snow")[number % 3] if number < COUNT else "fog"


def joints(number):
    """A point above, and one to its left and its right."""
    return np.array([[18 + number, 14, 2], [12 + number, 24, 1], [24 + number, 24, 2]])


def coco(count):
    images = [{"id": 100 + n, "file_name": f"{n}.png", "width": WIDTH, "height": HEIGHT} for n in range(count)]
    annotations = [
        {
            "image_id": 100 + n,
            "category_id": 5,
            "keypoints": joints(n).ravel().tolist(),
            "bbox": [*box(n)[:2], 16, 16],
            "segmentation": [[box(n)[side] for side in (0, 1, 2, 1, 2, 3, 0, 3)]],
        }
        for n in range(count)
    ]
    return {"images": images, "annotations": annotations, "categories": [{"id": 5, "name": "square"}]}


def make(root, names=TARGETS, count=COUNT):
    for number in range(count):
        pictures = {
            "images": scene(number, 1).transpose(1, 2, 0),
            "sharp": scene(number, 2).transpose(1, 2, 0),
            "depth": depth(number),
            "cells": cells(*places(1)),
            "outline": 255 * outline(number),
        }
        for folder, pixels in pictures.items():
            (root / folder).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(root / folder / f"{number}.png")
        (root / "boxes").mkdir(exist_ok=True)
        shares = f"{(18 + number) / WIDTH} {20 / HEIGHT} {16 / WIDTH} {16 / HEIGHT}"
        (root / f"boxes/{number}.txt").write_text(f"{number % 2} {shares}\n")
    if any("coco.json" in TARGETS[name] for name in names):
        (root / "coco.json").write_text(json.dumps(coco(count)))
    rows = (f"{n},{('cat', 'dog')[n % 2]},{weather(n)},scene {n},{n + 0.5}\n" for n in range(count))
    (root / "t.csv").write_text("id,animal,weather,text,age\n" + "".join(rows))
    head = 'images: "images/{name}.png"\ntables:\n  t: {file: t.csv, match: {id: "{name}"}}\ntargets:\n'
    (root / "pixmill.yaml").write_text(head + "".join(f"  {name}: {TARGETS[name]}\n" for name in names))
    return root


def convert(source, out, pack=False, **options):
    form = {"pack": True} if pack else {"size": f"{WIDTH}x{HEIGHT}"}
    return pixmill.convert(source, out, **{"split": "train", "workers": 1, **form, **options}).out


def number_of(key):
    return int(Path(key).stem)


def assert_whole(out, numbers, splits=()):
    """Every field of every row is what its files say."""
    assert pixmill.verify(out)
    seen = []
    for split in splits or json.loads((out / "manifest.json").read_text())["splits"]:
        ds = pixmill.open(out, split)
        for row, number in enumerate(map(number_of, ds.keys)):
            seen.append(number)
            value = {name: ds.field(name, row) for name in ds.fields}
            assert np.array_equal(ds.image(row), scene(number, 1))
            assert ds.field_classes("weather")[value["weather"]] == weather(number)
            assert np.array_equal(value["cells"], cells(*places(1)))
            assert np.array_equal(value["outline"], outline(number))
            assert np.array_equal(value["things"]["masks"], [outline(number)])
            assert np.array_equal(value["joints"]["keypoints"], [joints(number)])
            assert value["things"]["image_id"] == 100 + number
            assert np.array_equal(value["sharp"], scene(number, 2))
            assert value["depth"].dtype == np.uint16 and np.array_equal(value["depth"][0], depth(number))
            assert np.allclose(value["objects"], [[number % 2, (18 + number) / WIDTH, 0.5, 1 / 3, 0.4]])
            assert (value["text"], value["age"].tolist()) == ([f"scene {number}"], [number + 0.5])
    assert sorted(seen) == list(numbers)
