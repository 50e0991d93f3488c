"""`pixmill.open`."""

import os
from pathlib import Path

from pixmill.display import printable
from pixmill.errors import DatasetError
from pixmill.recipe import SPLIT_NAMES, SPLITS
from pixmill.store.dataset import Dataset
from pixmill.store.manifest import Manifest


def open(path: str | os.PathLike[str], split: str = "train", *, in_memory: bool = False) -> Dataset:
    """Open one split of a dataset. Its images are a read-only memory map, unless `in_memory` loads them."""
    folder = Path(path).expanduser()
    manifest = Manifest.read(folder)
    name = SPLITS[SPLIT_NAMES[split.lower()]] if split.lower() in SPLIT_NAMES else split
    if name not in manifest.splits:
        raise DatasetError(f"{printable(folder)}: has no split {split!r}; choose {' or '.join(manifest.splits)}")
    return Dataset.load(folder.absolute(), manifest, name, in_memory)
