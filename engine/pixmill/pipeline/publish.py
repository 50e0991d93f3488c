"""The last stage: describe a staged dataset, and move it into place with its manifest last."""

import os
import re
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from pixmill.recipe import SPLITS, Recipe, size_name
from pixmill.review.preview import preview_png
from pixmill.store import npy
from pixmill.store.boxes import REJECTED_BOXES, map_boxes
from pixmill.store.cifar.writer import FOLDER as CIFAR_FOLDER
from pixmill.store.files import FileSet, sync_folder
from pixmill.store.manifest import CHECKSUMS, NAME, Manifest, checksum_lines, json_bytes
from pixmill.store.readme import dataset_readme
from pixmill.store.report import csv_blocks
from pixmill.store.split import images_name
from pixmill.version import __version__

REJECTS = "rejects.csv"
PREVIEW = "preview.png"
OWN_NAMES = (NAME, REJECTS, REJECTED_BOXES, PREVIEW, "README.md", "label_map.json", CIFAR_FOLDER, *SPLITS, CHECKSUMS)
"""What a dataset's folder holds, in the order of removal."""


def dataset_name(recipe: Recipe, size_number: int) -> str:
    """The dataset's folder below OUT. With one size, it is OUT itself."""
    return size_name(recipe.sizes[size_number]) if len(recipe.sizes) > 1 else ""


def describe(
    files: FileSet, manifest: Manifest, rejects: Iterable[tuple[str, str, str]], box_faults: Iterable[Sequence[str]]
) -> Manifest:
    """Write the files that tell of the arrays, and return the manifest with its rejects and all seals."""
    reasons: Counter[str] = Counter()

    def tallied() -> Iterator[tuple[str, str, str]]:
        for row in rejects:
            reasons[row[1]] += 1
            yield row

    _write_report(files, REJECTS, ("key", "reason", "detail"), tallied())
    if manifest.has_boxes:
        _write_report(files, REJECTED_BOXES, ("key", "file", "place", "cause"), box_faults)
        stored = {split: map_boxes(files.root / split, info.rows) for split, info in manifest.splits.items()}
        counts = {split: boxes.class_counts(len(manifest.classes)) for split, boxes in stored.items()}
        manifest = replace(manifest, box_counts=counts)
    files.write("label_map.json", json_bytes({name: number for number, name in enumerate(manifest.classes)}))
    manifest = replace(manifest, rejects=dict(sorted(reasons.items())), files=files.seals, pixmill_version=__version__)
    files.write("README.md", dataset_readme(manifest).encode())
    manifest = replace(manifest, files=dict(sorted(files.seals.items())))
    files.write(NAME, json_bytes(manifest.to_json()))
    files.write(CHECKSUMS, checksum_lines(files.seals))
    files.write(PREVIEW, preview_png(files.locate, manifest))
    for folder in {(files.root / name).parent for name in files.seals}:
        sync_folder(folder)
    return manifest


def _write_report(files: FileSet, name: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    report = files.create(name)
    for block in csv_blocks(header, rows):
        report.write(block)
    files.finish(name)


def withdraw(folder: Path) -> None:
    """Remove a dataset, its manifest first. Readers that have it open keep their maps."""
    for name in OWN_NAMES:
        if (folder / name).is_dir() and not (folder / name).is_symlink():
            shutil.rmtree(folder / name)
        else:
            (folder / name).unlink(missing_ok=True)


def move_in(staged: Path, folder: Path) -> None:
    """Move what is still staged into `folder`, each manifest after the rest. It can be cut off and repeated."""
    for path in sorted(staged.iterdir(), key=lambda path: (path.name == NAME, path.name)):
        if path.name == NAME:
            sync_folder(folder)
        if path.is_dir() and (folder / path.name).is_dir():
            move_in(path, folder / path.name)
            path.rmdir()
        else:
            path.replace(folder / path.name)
    sync_folder(folder)


def settle_images(folder: Path) -> None:
    """Make each `images.npy` agree with the manifest: cut off an uncommitted tail, or count a committed one."""
    manifest = Manifest.read(folder)
    for split, info in manifest.splits.items():
        header, size = npy.header(np.uint8, (info.rows, *manifest.shape)), manifest.files[images_name(split)].size
        with (folder / images_name(split)).open("r+b", buffering=0) as file:
            if os.fstat(file.fileno()).st_size > size:
                file.truncate(size)
            file.write(header)
            os.fsync(file.fileno())
    for path in (folder / CIFAR_FOLDER).glob("*_batch*"):
        if f"{CIFAR_FOLDER}/{path.name}" not in manifest.files and re.fullmatch(
            r"(data|val|test)_batch(_\d+)?", path.name
        ):
            path.unlink()
