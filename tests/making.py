"""Pictures and dumps for tests."""

import csv
import subprocess
import sys
from io import BytesIO

import numpy as np
from PIL import Image

import pixmill
from forking import run_command
from pixmill.imaging.build import choose
from pixmill.imaging.renderer import Renderer
from pixmill.settings.recipe import Recipe
from pixmill.store.manifest import Manifest
from pixmill.system.processes import FORK_IS_SAFE


def photo(seed, size=(48, 40)):
    """A smooth RGB picture that differs with the seed."""
    coarse = np.random.default_rng(seed).integers(20, 236, (5, 6, 3), np.uint8)
    return Image.fromarray(coarse).resize(size, Image.BICUBIC)


def encoded(image, kind="PNG", **options):
    buffer = BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def write_files(root, files):
    """`files` maps paths to bytes, or lists paths, each of which gets a picture of its own."""
    if not isinstance(files, dict):
        files = {name: encoded(photo(number)) for number, name in enumerate(files)}
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return root


def class_folders(root, counts):
    return write_files(root, [f"{name}/{number}.png" for name, count in counts.items() for number in range(count)])


def render(data, size, **settings):
    """The (H, W, C) row of an encoded image."""
    recipe = Recipe(sizes=(size,), **settings)
    row = np.empty(recipe.shapes[0], np.uint8)
    Renderer(recipe, choose(recipe)).render(data, [row])
    return row.transpose(1, 2, 0).astype(int)


def psnr(row, truth):
    return 10 * np.log10(255**2 / max(np.mean((np.asarray(row, float) - np.asarray(truth)) ** 2), 1e-9))


def rows_by_key(out):
    """Each key's split, class name (or None) and pixels."""
    found = {}
    for split in Manifest.read(out).splits:
        ds = pixmill.open(out, split)
        for key, (image, label) in zip(ds.keys, ds, strict=True):
            assert key not in found
            found[key] = split, ds.classes[label] if label >= 0 else None, image.copy()
    return found


def rejects_of(out):
    with open(out / "rejects.csv", newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def files_of(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def sums(out):
    return (out / "SHA256SUMS").read_text()


def command(*arguments):
    return [sys.executable, "-m", "pixmill", *map(str, arguments)]


def run(*arguments, **options):
    """The command in a process of its own. With `options` for `subprocess.run`, that is a fresh interpreter."""
    if FORK_IS_SAFE and not options:
        done = run_command([*map(str, arguments)], timeout=120)
    else:
        done = subprocess.run(command(*arguments), capture_output=True, text=True, timeout=120, **options)
    assert "Traceback" not in done.stderr, done.stderr
    return done
