"""Draws a folder of synthetic images to try pixmill on.

The class is the shape; colour, place, size and angle are random.
"""

import math
import os
import random
from pathlib import Path

from joblib import Parallel, delayed
from PIL import Image, ImageDraw

from pixmill.base.columns import chunks
from pixmill.base.display import printable
from pixmill.base.errors import RunError
from pixmill.settings.recipe import Size, check_choice, check_whole
from pixmill.system.machine import usable_cores

Outline = list[tuple[float, float]]


def _around(*radii: float, times: int) -> Outline:
    step = math.tau / (len(radii) * times)
    return [(radius * math.sin(n * step), -radius * math.cos(n * step)) for n, radius in enumerate(radii * times)]


_ARM: Outline = [(0.28, -1), (0.28, -0.28), (1, -0.28)]
SHAPES: dict[str, Outline] = {
    "circle": _around(0.9, times=48),
    "triangle": _around(1.1, times=3),
    "star": _around(1.1, 0.45, times=5),
    "square": _around(1.05, times=4),
    "cross": [*_ARM, *((-y, x) for x, y in _ARM), *((-x, -y) for x, y in _ARM), *((y, -x) for x, y in _ARM)],
    "ring": [*_around(1, times=48), (0, -1), (0, -0.55), *_around(0.55, times=48)[::-1]],
    "bar": [(-1.1, -0.25), (1.1, -0.25), (1.1, 0.25), (-1.1, 0.25)],
    "arrow": [(0, -1.1), (0.75, -0.1), (0.25, -0.1), (0.25, 1), (-0.25, 1), (-0.25, -0.1), (-0.75, -0.1)],
    "corner": [(-0.8, -0.8), (-0.25, -0.8), (-0.25, 0.25), (0.8, 0.25), (0.8, 0.8), (-0.8, 0.8)],
    "bowtie": [(-1, -0.65), (1, 0.65), (1, -0.65), (-1, 0.65)],
}
FILE_TYPES = ("jpg", "png")


def draw_sample(
    folder: str | os.PathLike[str],
    count: int = 1000,
    classes: int = 5,
    size: Size = (160, 120),
    file_type: str = "jpg",
    seed: int = 0,
) -> None:
    """Fill a new or empty folder with class folders. An image depends only on the seed, its number and the options."""
    check_whole("--count", count, 1)
    check_whole("--classes", classes, 1, len(SHAPES))
    check_choice("--type", file_type, FILE_TYPES)
    root, names = Path(folder), list(SHAPES)[:classes]
    try:
        if root.exists() and any(root.iterdir()):
            raise RunError(f"{printable(root)}: is not empty; choose a new folder")
        for name in names[:count]:
            (root / name).mkdir(parents=True)
        parts = (range(count)[part] for part in chunks(count, 500))
        jobs = usable_cores() if count > 2000 else 1
        Parallel(jobs)(delayed(_draw_files)(root, numbers, names, size, file_type, seed) for numbers in parts)
    except OSError as error:
        raise RunError(f"{printable(root)}: cannot be written ({error.strerror}); choose another folder") from None


def _draw_files(root: Path, numbers: range, names: list[str], size: Size, file_type: str, seed: int) -> None:
    for number in numbers:
        name = names[number % len(names)]
        picture = _draw_picture(SHAPES[name], size, random.Random(f"{seed}/{number}"))
        picture.save(root / name / f"{name}_{number:07d}.{file_type}", quality=90, compress_level=3)


def _draw_picture(outline: Outline, size: Size, chance: random.Random) -> Image.Image:
    width, height = size
    corners = bytes(chance.randrange(120) for _ in range(3 * 4 * 3))
    picture = Image.frombytes("RGB", (4, 3), corners).resize(size, Image.Resampling.BILINEAR)
    radius, angle = chance.uniform(0.26, 0.36) * min(size), chance.uniform(-0.35, 0.35)
    x, y = chance.uniform(0.42, 0.58) * width, chance.uniform(0.42, 0.58) * height
    cos, sin = radius * math.cos(angle), radius * math.sin(angle)
    colour = f"hsv({chance.randrange(360)},{chance.randrange(20, 70)}%,{chance.randrange(85, 101)}%)"
    ImageDraw.Draw(picture).polygon([(x + u * cos - v * sin, y + u * sin + v * cos) for u, v in outline], colour)
    return picture
