"""`pixmill.pull`, which downloads a dataset from a bucket."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from xxhash import xxh3_128_hexdigest

from pixmill.base.addresses import Address, is_remote
from pixmill.base.columns import chunks
from pixmill.base.display import printable
from pixmill.base.errors import DatasetError, RunError, UsageError
from pixmill.base.observer import Observer
from pixmill.store import npy
from pixmill.store.files import Checksum, file_checksum
from pixmill.store.history import History
from pixmill.store.manifest import NAME, datasets_in
from pixmill.store.remote.layout import UNLISTED, BucketDataset, require_datasets
from pixmill.store.remote.transfer import Conflict, Tally, Transferred, refuse_loss
from pixmill.store.transaction import PARTIAL, Transaction, check_output
from pixmill.system.files import sync_file, sync_folder


def pull(
    address: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    replace: bool = False,
    observer: Observer | None = None,
) -> Transferred:
    """Copy a dataset from a bucket into the folder `out`, which may hold an earlier version of it.

    Only what the folder lacks is fetched, and a pull that was cut off goes on where it was. Every file is checked.
    Raises `RunError` if the folder holds another dataset, or changes that the bucket lacks, unless `replace` is set.
    """
    if is_remote(out) or not is_remote(address):
        raise UsageError("pull takes an address and then a folder, as in `pixmill pull s3://bucket/name out`")
    return pull_version(require_datasets(Address.of(address)), Path(out).expanduser(), observer or Observer(), replace)


def pull_version(datasets: dict[str, BucketDataset], folder: Path, observer: Observer, replace: bool) -> Transferred:
    """Pull the version whose manifests have been read already."""
    check_output(folder, [])
    size = sum(checksum.size for dataset in datasets.values() for checksum in dataset.manifest.files.values())
    tally = Tally("pull", size, observer)
    try:
        with Transaction(folder, None) as transaction:
            transaction.refuse_unrelated_files()
            if not replace:
                _refuse_loss(datasets, transaction)
            _pull(datasets, transaction, tally)
    except OSError as error:
        raise RunError(
            f"{printable(str(error.filename or folder))}: {error.strerror}; fix this, and pull again"
        ) from None
    return Transferred(str(folder), size, tally.moved)


def _refuse_loss(datasets: dict[str, BucketDataset], transaction: Transaction) -> None:
    if transaction.has_decoded_rows:
        raise Conflict(
            f"{printable(transaction.out)}: holds the work of an interrupted run; finish that run, choose a new "
            "folder, or pass --replace to discard it"
        )
    for folder in datasets_in(transaction.out):
        new = datasets.get("" if folder == transaction.out else folder.name)
        refuse_loss("pull", folder, History.read(folder), new.history if new else None)


def _pull(datasets: dict[str, BucketDataset], transaction: Transaction, tally: Tally) -> None:
    out, scratch = transaction.out, transaction.scratch
    checksums = {
        Path(top, name): checksum for top, each in datasets.items() for name, checksum in each.manifest.files.items()
    }
    kept = {name for name, checksum in checksums.items() if _holds(out / name, checksum)}
    if kept == checksums.keys() and all(_is_current(out / top, each) for top, each in datasets.items()):
        return
    scratch.mkdir(parents=True, exist_ok=True)
    drafts = {
        name: scratch / f"{number}-{checksum.sha256}{PARTIAL}"
        for number, (name, checksum) in enumerate(checksums.items())
    }
    for path in set(scratch.iterdir()) - set(drafts.values()):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    had = sum(path.stat().st_size for path in scratch.iterdir())
    transaction.check_room(sum(checksum.size for name, checksum in checksums.items() if name not in kept) - had)
    for top, dataset in datasets.items():
        for name, checksum in dataset.manifest.files.items():
            if Path(top, name) in kept:
                tally.add(checksum.size, moved=False)
            else:
                _fetch(dataset, name, drafts[Path(top, name)], out / top / name, tally)
    transaction.unstage()
    for path, draft in drafts.items():
        (transaction.staged / path).parent.mkdir(parents=True, exist_ok=True)
        _link(out / path if path in kept else draft, transaction.staged / path)
    for top, dataset in datasets.items():
        for extra in UNLISTED:
            if data := dataset.read_unlisted(extra):
                _write(transaction.staged / top / extra, data)
        _write(transaction.staged / top / NAME, dataset.manifest_bytes)
    for folder in {(transaction.staged / name).parent for name in checksums}:
        sync_folder(folder)
    transaction.commit(afresh=True)


def _is_current(folder: Path, dataset: BucketDataset) -> bool:
    if not (folder / NAME).exists():
        return False
    own = History.read(folder)
    return own.present == dataset.history.present and len(own.versions) >= len(dataset.history.versions)


def _holds(path: Path, checksum: Checksum) -> bool:
    return path.is_file() and path.stat().st_size == checksum.size and file_checksum(path) == checksum


def _fetch(dataset: BucketDataset, name: str, draft: Path, older: Path, tally: Tally) -> None:
    """Download a file into `draft`, resuming after what it holds. If a power cut damaged that part, start again."""
    checksum, digest = dataset.manifest.files[name], hashlib.sha256()
    with draft.open("a+b") as file:
        file.seek(0)
        while block := file.read(1 << 20):
            digest.update(block)
        tally.add(had := file.tell(), moved=False)
        for data, moved in _rest(dataset, name, had, older):
            file.write(data)
            digest.update(data)
            tally.add(len(data), moved)
        sync_file(file)
    if digest.hexdigest() != checksum.sha256:
        draft.unlink()
        if not had:
            where = printable(str(dataset.address / name))
            raise DatasetError(f"{where}: its content has changed, for its SHA-256 differs; {npy.REPAIR}")
        _fetch(dataset, name, draft, older, tally)


def _rest(dataset: BucketDataset, name: str, start: int, older: Path) -> Iterator[tuple[memoryview, bool]]:
    """Yield the file's blocks from `start` on, and whether each was downloaded. Pieces that `older` has are reused."""
    size, pieces = dataset.manifest.files[name].size, dataset.pieces.get(name)
    if pieces and older.is_file() and (older_size := older.stat().st_size):
        known = npy.map_bytes(older, older_size).data
        for part, digest in zip(chunks(size, pieces.piece_size), pieces.digests, strict=False):
            if part.start >= start and xxh3_128_hexdigest(known[part]) == digest:
                yield from ((block, True) for block in dataset.blocks(name, start, part.start))
                yield known[part], False
                start = part.stop
    yield from ((block, True) for block in dataset.blocks(name, start, size))


def _link(source: Path, staged: Path) -> None:
    """Hard-link or copy a file. The source stays until the commit, so that a failure before then loses nothing."""
    try:
        os.link(source, staged)
    except OSError:
        shutil.copyfile(source, staged)


def _write(path: Path, data: bytes) -> None:
    with path.open("wb") as file:
        file.write(data)
        sync_file(file)
