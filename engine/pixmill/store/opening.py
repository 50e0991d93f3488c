"""`pixmill.open`, which opens a dataset in a folder or a bucket, or CIFAR files."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path

from pixmill.base.addresses import Address, is_remote
from pixmill.base.display import printable
from pixmill.base.errors import DatasetError, UsageError
from pixmill.settings.recipe import SPLIT_NAMES, SPLITS
from pixmill.store.cifar.diagnosis import blaming
from pixmill.store.consistent_reads import work_folder
from pixmill.store.dataset import Dataset
from pixmill.store.manifest import NAME, Manifest, has_manifest
from pixmill.store.snapshot import Snapshot


def open(
    path: str | os.PathLike[str],
    split: str | None = None,
    *,
    in_memory: bool = False,
    coarse: bool = False,
    shape: Sequence[int] | None = None,
    cache: str | os.PathLike[str] | None = None,
    cache_size: int | str | None = None,
) -> Dataset:
    """Open one split of a dataset, or of CIFAR files: their folder, their tar archive, or one batch.

    The images are a read-only memory map, unless `in_memory` loads them. `split` defaults to train, or to the only
    one that CIFAR files or a dataset made with `like` have. `coarse` and `shape` are for CIFAR files, as in
    `load_cifar_batch`.

    `path` may be an address such as s3://bucket/name. Rows are then fetched as they are used, and up to `cache_size`
    of them are kept in the folder `cache`.
    """
    where = Path(path).expanduser()
    if is_remote(where) and not coarse and shape is None:
        return _open_in_bucket(where, split, in_memory, cache, cache_size)
    if is_cifar(where):
        from pixmill.store.cifar.collection import read_collection
        from pixmill.store.cifar.dataset import CifarDataset, describe

        collection = read_collection(where, shape)
        manifest = describe(collection, coarse)
        name = _choose(where, manifest, split or (next(iter(manifest.splits)) if len(manifest.splits) == 1 else None))
        for warning in collection.warnings:
            warnings.warn(warning, stacklevel=2)
        return CifarDataset.of(collection, manifest, name, in_memory, coarse, shape)
    snapshot = Snapshot.open(where, lambda manifest: [_choose(where, manifest, split)])
    if coarse or shape is not None:
        raise UsageError(f"{printable(where)}: is a pixmill dataset, and `coarse` and `shape` are for CIFAR files")
    return Dataset.of_snapshot(snapshot, next(iter(snapshot.splits)), in_memory)


def open_splits(path: Path, trusting: bool = False) -> list[Dataset]:
    """Open every split of a dataset or of CIFAR files, all from the same version."""
    if is_cifar(path):
        from pixmill.store.cifar.collection import read_collection
        from pixmill.store.cifar.dataset import CifarDataset, describe

        collection = read_collection(path, None)
        manifest = describe(collection)
        return [CifarDataset.of(collection, manifest, split) for split in manifest.splits]
    snapshot = Snapshot.open(path, trusting=trusting)
    return [Dataset.of_snapshot(snapshot, split) for split in snapshot.splits]


def _open_in_bucket(
    where: Path, split: str | None, in_memory: bool, cache: str | os.PathLike[str] | None, cache_size: int | str | None
) -> Dataset:
    from pixmill.store.remote.dataset import RemoteDataset
    from pixmill.store.remote.files import CachedFiles, CacheSettings
    from pixmill.store.remote.layout import require_datasets

    found = require_datasets(Address.of(where))
    if "" not in found:
        inner = " or ".join(printable(where / name) for name in found)
        raise DatasetError(f"{printable(where)}: is not itself a dataset; open {inner}")
    files = CachedFiles(found[""], CacheSettings.of(cache, cache_size))
    dataset = RemoteDataset(files, _choose(where, found[""].manifest, split))
    if in_memory:
        dataset.load_rows()
    return dataset


def is_cifar(path: Path) -> bool:
    """Return whether `path` is to be read as CIFAR files, rather than through a manifest."""
    with blaming(str(path)):
        if not path.is_dir():
            return path.exists() and not path.is_dir() and path.name != NAME
        # A commit takes the manifest away for a moment, and may end between the first two looks.
        if has_manifest(path) or work_folder(path).exists() or has_manifest(path):
            return False
        from pixmill.store.cifar.members import cifar_folders

        return bool(cifar_folders(path))


def _choose(where: Path, manifest: Manifest, split: str | None) -> str:
    split = (next(iter(manifest.splits)) if manifest.like else "train") if split is None else split
    name = SPLITS[SPLIT_NAMES[split.lower()]] if split.lower() in SPLIT_NAMES else split
    if name not in manifest.splits:
        raise DatasetError(f"{printable(where)}: has no split {split!r}; choose {' or '.join(manifest.splits)}")
    return name
