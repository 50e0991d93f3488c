"""Converts whatever a user passes to a loader into `Samples`."""

import os
from pathlib import Path
from typing import Protocol, runtime_checkable

from pixmill.base.addresses import Address, is_remote
from pixmill.base.errors import UsageError
from pixmill.settings.recipe import SPLITS
from pixmill.store.dataset import Dataset, Subset
from pixmill.store.manifest import datasets_in, has_manifest
from pixmill.train.samples.protocol import Samples, Selection
from pixmill.train.samples.stored import StoredSamples


@runtime_checkable
class HasSamples(Protocol):
    """A PyTorch dataset that can hand its images to a loader."""

    def as_samples(self) -> Samples: ...


Servable = Dataset | Samples | HasSamples | str | os.PathLike[str]
"""An open dataset, a subset, a mix, a `SourceDataset`, or the path of raw images."""


def as_samples(data: Servable) -> Samples:
    """Return the samples of `data`. A path is scanned."""
    if isinstance(data, Samples):
        return data
    if isinstance(data, Subset):
        return Selection(StoredSamples(data.base), data.rows)
    if isinstance(data, Dataset):
        return StoredSamples(data)
    if isinstance(data, HasSamples):
        return data.as_samples()
    if isinstance(data, str | os.PathLike) and not _is_converted(Path(data).expanduser()):
        from pixmill.train.samples.source import SourceSamples

        return SourceSamples.of_path(data)
    raise UsageError(
        "a loader takes a folder of raw images, a pixmill.mix, or an open dataset such as "
        f'pixmill.open("out", "train"); got a {type(data).__name__}'
        + (", which names a converted dataset" if isinstance(data, str | os.PathLike) else "")
    )


def _is_converted(path: Path) -> bool:
    if is_remote(path):
        from pixmill.store.remote.layout import datasets_at

        return bool(datasets_at(Address.of(path)))
    return any(map(has_manifest, datasets_in(path))) or (path.name in SPLITS and has_manifest(path.parent))
