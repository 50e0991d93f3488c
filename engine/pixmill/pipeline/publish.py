"""The last stage: describe a staged dataset, and move it into place with its manifest last."""

import shutil
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from pixmill.recipe import SPLITS
from pixmill.review.preview import preview_png
from pixmill.store.cifar.writer import FOLDER as CIFAR_FOLDER
from pixmill.store.files import FileSet, sync_folder
from pixmill.store.manifest import CHECKSUMS, NAME, Manifest, checksum_lines, json_bytes
from pixmill.store.readme import dataset_readme

REJECTS = "rejects.csv"
PREVIEW = "preview.png"
OWN_NAMES = (NAME, CHECKSUMS, REJECTS, PREVIEW, "README.md", "label_map.json", CIFAR_FOLDER, *SPLITS)
"""What a dataset's folder holds."""


def describe(files: FileSet, manifest: Manifest, rejects: Iterable[bytes]) -> Manifest:
    """Write the files that tell of the arrays, and return the manifest with all seals."""
    report = files.create(REJECTS)
    for block in rejects:
        report.write(block)
    files.finish(REJECTS)
    files.write("label_map.json", json_bytes({name: number for number, name in enumerate(manifest.classes)}))
    files.write("README.md", dataset_readme(replace(manifest, files=files.seals)).encode())
    manifest = replace(manifest, files=dict(sorted(files.seals.items())))
    files.write(NAME, json_bytes(manifest.to_json()))
    files.write(CHECKSUMS, checksum_lines(files.seals))
    files.write(PREVIEW, preview_png(files.root, manifest))
    for folder in {(files.root / name).parent for name in files.seals}:
        sync_folder(folder)
    return manifest


def withdraw(folder: Path) -> None:
    """Remove a dataset, its manifest first. Readers that have it open keep their maps."""
    for name in OWN_NAMES:
        if (folder / name).is_dir() and not (folder / name).is_symlink():
            shutil.rmtree(folder / name)
        else:
            (folder / name).unlink(missing_ok=True)


def move_in(staged: Path, folder: Path) -> None:
    """Move what is still staged into `folder`. It can be cut off and repeated."""
    for path in sorted(staged.iterdir(), key=lambda path: path.name == NAME):
        if path.name == NAME:
            sync_folder(folder)
        path.replace(folder / path.name)
    sync_folder(folder)
