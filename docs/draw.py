"""Draws mosaic.jpg: real batches of painted shapes."""

import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import pixmill

SHAPES = {"ball": "#d1495b", "crate": "#edae49", "tent": "#00798c"}
TURN = np.linspace(0, 2 * np.pi, 40, endpoint=False)
OUTLINES = (
    np.column_stack([np.cos(TURN), np.sin(TURN)]),
    np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]),
    np.array([(0, -1), (1, 1), (-1, 1)]),
)
GROUNDS = ("#dfe7ea", "#c9d6c3", "#e8dcc8", "#c6cfe3")


def paint(folder, number):
    rng = np.random.default_rng(number)
    width, height = (256, 192) if number % 3 else (192, 256)
    picture, rows = Image.new("RGB", (width, height), GROUNDS[number % 4]), []
    pen = ImageDraw.Draw(picture)
    for quarter in rng.permutation(4)[:3]:
        label, half = int(rng.integers(3)), int(rng.integers(20, 40))
        x, y = (1 + quarter % 2 * 2) * width // 4, (1 + quarter // 2 * 2) * height // 4
        colour = list(SHAPES.values())[label]
        corners = OUTLINES[label] * half + (x, y)
        pen.polygon(corners.ravel().tolist(), colour)
        rows.append(" ".join(map(str, [label, *(corners / (width, height)).ravel()])) + "\n")
    picture.save(folder / f"{number}.png")
    (folder / f"{number}.txt").write_text("".join(rows))


def save(name, *loaders):
    """A line for each loader."""
    lines = np.concatenate([np.asarray(loader.show(5)) for loader in loaders])
    Image.fromarray(lines).save(Path(__file__).parent / name, quality=85, subsampling=0, optimize=True)


def converted(source, name, **settings):
    return pixmill.open(pixmill.convert(source, source.parent / name, split="train", workers=1, **settings).out)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        scenes = Path(work, "scenes")
        scenes.mkdir()
        for number in range(20):
            paint(scenes, number)
        boxes = converted(scenes, "boxes", size=256, classes=list(SHAPES))
        mosaics = pixmill.DetectionLoader(boxes, 5, augment=pixmill.Mosaic())
        turned = pixmill.DetectionLoader(boxes, 5, augment=pixmill.Mosaic(degrees=20, mixup=0.4), seed=1)
        save("mosaic.jpg", mosaics, turned)
