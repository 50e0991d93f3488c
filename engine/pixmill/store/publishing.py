"""Moving a staged dataset into place, its manifest last, in steps that can be interrupted and repeated."""

import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import product
from pathlib import Path

from pixmill.base.errors import DatasetError
from pixmill.store.cifar.writer import FOLDER as CIFAR_FOLDER
from pixmill.store.history import HISTORY
from pixmill.store.manifest import CHECKSUMS, NAME, PREVIEW, Manifest
from pixmill.system.files import retry_while_held, sync_file, sync_folder


def is_pixmill_dataset(folder: Path) -> bool:
    """Return whether pixmill wrote a dataset here. One of the two files that say so may be damaged."""
    for name, mark in ((NAME, b'"format": "pixmill"'), ("README.md", b"Written by pixmill ")):
        with suppress(OSError), (folder / name).open("rb") as file:
            if mark in file.read(200):
                return (folder / NAME).exists() or (folder / CHECKSUMS).exists()
    return False


def own_files(folder: Path) -> list[str]:
    """Return the names of a dataset's files, the manifest first. Any other file in the folder is the user's."""
    names = {CHECKSUMS, PREVIEW, HISTORY}
    with suppress(DatasetError):
        names |= Manifest.read(folder).files.keys()
    with suppress(OSError):
        names |= {line[66:] for line in (folder / CHECKSUMS).read_text("utf-8", "replace").splitlines()}
    return [NAME, *sorted(names - {NAME})]


def remove_files(out: Path, names: Iterable[str]) -> None:
    """Remove files, and the folders that this empties. Readers that have the files open keep their maps."""
    for name in names:
        if re.fullmatch(r"(\w+/){0,2}\.?\w[\w.]*", name) and not (out / name).is_dir():
            with suppress(FileNotFoundError):
                retry_while_held((out / name).unlink)
            for folder in Path(name).parents:
                with suppress(OSError):
                    (out / folder).rmdir()


def move_in(staged: Path, folder: Path) -> None:
    """Move what is still staged into `folder`, each manifest last. It can be interrupted and repeated."""
    for path in sorted(staged.iterdir(), key=lambda path: (path.name == NAME, path.name)):
        if path.name == NAME:
            sync_folder(folder)
        if path.is_dir() and (folder / path.name).is_dir():
            move_in(path, folder / path.name)
            path.rmdir()
        else:
            retry_while_held(path.replace, folder / path.name)
    sync_folder(folder)


def match_rows_to_manifest(folder: Path) -> None:
    """Make each file of rows agree with the manifest: cut off an uncommitted tail, or count a committed one."""
    manifest = Manifest.read(folder)
    for (split, info), layer in product(manifest.splits.items(), manifest.layers):
        path, header = folder / split / layer.file_name, layer.header(info.rows)
        size = manifest.files[f"{split}/{layer.file_name}"].size
        with path.open("rb") as file:
            if file.read(len(header)) == header and path.stat().st_size <= size:
                continue
        with path.open("r+b", buffering=0) as rows:
            rows.truncate(min(size, path.stat().st_size))
            rows.write(header)
            sync_file(rows)
    for path in (folder / CIFAR_FOLDER).glob("*_batch*"):
        if f"{CIFAR_FOLDER}/{path.name}" not in manifest.files and re.fullmatch(
            r"(data|val|test)_batch(_\d+)?", path.name
        ):
            path.unlink()
