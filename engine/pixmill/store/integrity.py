"""The cheap consistency checks that run whenever a dataset is opened."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from pixmill.base.display import printable
from pixmill.base.errors import DatasetError
from pixmill.store.files import file_checksum
from pixmill.store.manifest import CHECKSUMS, NAME, Manifest, checksum_lines, count_classes
from pixmill.store.npy import REPAIR, read_header
from pixmill.store.rows.packed import INDEX
from pixmill.store.split import SplitColumns

_SPARE = (INDEX.file_name, f"{INDEX.offsets_name}.npy")
"""The files that a reader can do without."""


def refuse(problems: Iterator[str]) -> None:
    """Raise `DatasetError` for the first problem, if there is one."""
    for problem in problems:
        raise DatasetError(problem)


def size_problems(folder: Path, manifest: Manifest, split: str) -> Iterator[str]:
    """Yield a message for each file whose size disagrees with the manifest or with its own header."""
    for name, checksum in manifest.files.items():
        if name.startswith(f"{split}/") and name.endswith((".npy", ".bin")) and not name.endswith(_SPARE):
            with suppress(OSError, ValueError), (path := folder / name).open("rb") as file:  # Mapping tells of those.
                if (size := path.stat().st_size) != checksum.size:
                    yield f"{printable(path)}: has {size:,} bytes, not {checksum.size:,}; {REPAIR}"
                elif name.endswith(".npy"):
                    dtype, shape = read_header(file)
                    if file.tell() + math.prod(shape) * dtype.itemsize != size:
                        yield f"{printable(path)}: has a header that does not fit its size; {REPAIR}"


def label_problems(folder: Path, manifest: Manifest, split: str, columns: SplitColumns) -> Iterator[str]:
    labels, where, classes = columns.labels, printable(folder / split / "labels.npy"), len(manifest.classes)
    if labels.min(initial=0) < -1 or labels.max(initial=-1) >= classes:
        row = np.flatnonzero((labels < -1) | (labels >= classes))[0]
        yield f"{where}: row {row} has label {labels[row]}, outside -1 to {classes - 1}; {REPAIR}"
    elif count_classes(labels, manifest.classes) != manifest.splits[split].class_counts:
        yield f"{where}: its class counts are not those of the manifest; {REPAIR}"
    for name, problem in columns.targets.problems(classes):
        yield f"{printable(folder / split / name)}.npy: {problem}; {REPAIR}"


def manifest_problems(folder: Path, manifest: Manifest) -> Iterator[str]:
    try:
        expected = checksum_lines({**manifest.files, NAME: file_checksum(folder / NAME)})
        with (folder / CHECKSUMS).open("rb") as file:
            found = file.read(2 * len(expected))
    except OSError as error:
        yield f"{printable(error.filename or folder)}: cannot be read ({error.strerror}); {REPAIR}"
        return
    if found != expected:
        yield f"{printable(folder / NAME)}: disagrees with {CHECKSUMS}, so one of them has changed; {REPAIR}"
