"""`pixmill.push`, which uploads a dataset to a bucket."""

import hashlib
import os
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from xxhash import xxh3_128_hexdigest

from pixmill.base.addresses import Address, is_remote
from pixmill.base.columns import chunks
from pixmill.base.display import examples, printable
from pixmill.base.errors import DatasetError, RunError, StorageError, UsageError
from pixmill.base.observer import Observer
from pixmill.base.prefetch import prefetched
from pixmill.cloud.bucket import Changed, Entry, Unsupported, bucket_of
from pixmill.cloud.listing import first_page, list_objects
from pixmill.settings.recipe import SPLITS
from pixmill.store import npy
from pixmill.store.consistent_reads import read_manifests
from pixmill.store.history import HISTORY, History
from pixmill.store.manifest import CHECKSUMS, NAME, Manifest
from pixmill.store.remote import layout
from pixmill.store.remote.layout import PIECE_ENDING, UNLISTED, BucketDataset, Pieces
from pixmill.store.remote.transfer import Tally, Transferred, refuse_loss

MayDiscard = Callable[[str, BucketDataset | None], bool]
"""Decides whether a dataset in the bucket may be overwritten.

Gets a size's folder name and what the bucket holds there, which is None if its manifest cannot be read.
"""

_AT_ONCE = 8
_SOLE_WRITER = "PIXMILL_SOLE_WRITER"
_OWN_KEY = re.compile(rf"({'|'.join(SPLITS)})/\w+\.(npy|bin|json)|cifar/[\w.]+|label_map\.json|README\.md|\w+\.csv")


def push(
    out: str | os.PathLike[str],
    address: str | os.PathLike[str],
    *,
    replace: bool = False,
    observer: Observer | None = None,
) -> Transferred:
    """Copy the dataset in the folder `out` to a bucket, which may hold an earlier version of it.

    Only what the bucket lacks is sent, so a push that was cut off goes on where it was. Readers see the old version
    until the new one is whole. Raises `RunError` if the address holds another dataset, or changes that the folder
    lacks, unless `replace` is set.
    """
    if is_remote(out) or not is_remote(address):
        raise UsageError("push takes a dataset's folder and then an address, as in `pixmill push out s3://bucket/name`")
    return push_over(Path(out).expanduser(), Address.of(address), lambda _name, _old: replace, observer or Observer())


def push_over(folder: Path, target: Address, may_discard: MayDiscard, observer: Observer) -> Transferred:
    """Push, replacing only earlier versions of the dataset and those that `may_discard` accepts."""
    manifests = {"" if path == folder else path.name: each for path, each in read_manifests(folder).items()}
    refuse_unrelated_files(target, [*manifests])
    size = sum(checksum.size for manifest in manifests.values() for checksum in manifest.files.values())
    tally = Tally("push", size, observer)
    try:
        # Every size is checked before any is sent. Rival writers commit the sizes in one order, so the first decides.
        for each in [_Push(folder / name, target / name, partial(may_discard, name), tally) for name in manifests]:
            each.run()
    except Unsupported:
        raise StorageError(
            f"{printable(str(target))}: the server has no conditional writes, so one of two writers could undo the "
            f"other's work unnoticed; if nobody else writes to this address, set {_SOLE_WRITER}=1 and run the same "
            "command again"
        ) from None
    except OSError as error:
        raise RunError(
            f"{printable(str(error.filename or folder))}: {error.strerror}; fix this, and push again"
        ) from None
    return Transferred(str(target), size, tally.moved)


def refuse_unrelated_files(target: Address, folders: Collection[str] | None = None) -> None:
    """Raise if the prefix holds unrelated objects, or sizes other than `folders` if those are given."""
    bucket, cut = bucket_of(target), len(target.key) + bool(target.key)
    has_manifest = cache(lambda top: bucket.entry((target / top / NAME).key) is not None)

    def is_unrelated(key: str) -> bool:
        top, _, name = key.partition("/") if layout.is_size_folder(key.partition("/")[0]) else ("", "", key)
        if folders is not None and top not in folders:
            return True
        if has_manifest(top) or (_is_own(name) and PIECE_ENDING.search(name)):
            return False
        return not (_is_own(name) and (entry := bucket.entry((target / key).key)) and entry.digest)

    keys = (each["path"][cut:] for each in first_page(bucket, target.key) if each["size"])
    if strangers := [*islice(filter(is_unrelated, keys), 3)]:
        names = examples(strangers, len(strangers))
        raise RunError(f"{printable(str(target))}: holds other things ({names}); choose a new or empty prefix")


def _is_own(key: str) -> bool:
    name = PIECE_ENDING.sub("", key)
    return name in UNLISTED or bool(_OWN_KEY.fullmatch(name))


class _Piece(NamedTuple):
    name: str
    data: memoryview
    is_whole: bool


class _Sent(NamedTuple):
    name: str
    size: int
    digest: str
    generation: int | None
    """None where the object has the file's own name."""


class _Push:
    """The push of one size. It commits only if the manifest that it found at its start is still there."""

    def __init__(
        self, folder: Path, target: Address, may_discard: Callable[[BucketDataset | None], bool], tally: Tally
    ) -> None:
        self._folder, self._target, self._tally, self._bucket = folder, target, tally, bucket_of(target)
        self._own, self._history = (folder / NAME).read_bytes(), History.read(folder)
        self._manifest = Manifest.parse(self._own, str(folder / NAME))
        self._is_sole_writer = os.environ.get(_SOLE_WRITER, "").lower() not in ("", "0", "false")
        if (folder / CHECKSUMS).read_bytes() != layout.checksums_of(self._manifest, self._own):
            raise self._damaged(NAME)
        self._entry = self._bucket.entry((target / NAME).key)
        self._old = self._read_old(may_discard) if self._entry else None
        self._there = self._list()
        if self._old:
            self._generation = self._old.generation + 1
        else:
            self._generation = 1 + max(map(layout.generation_of, self._there), default=0) if self._entry else 0
        self._old_keys = self._old.keys() if self._old else set()
        self._old_pieces = {
            (name, digest): generation
            for name, each in (self._old.pieces.items() if self._old else ())
            for digest, generation in zip(each.digests, each.generations, strict=True)
        }

    def _read_old(self, may_discard: Callable[[BucketDataset | None], bool]) -> BucketDataset | None:
        """Return the version in the bucket, or None for a damaged one. Raise unless it may be replaced."""
        try:
            old = BucketDataset.read(self._target)
        except DatasetError as error:
            if not (self._entry and self._entry.digest):  # pixmill did not write it, so it is never replaced.
                raise
            if may_discard(None):
                return None
            raise DatasetError(f"{str(error).rpartition('; ')[0]}; pass --replace to overwrite it") from None
        if old and not may_discard(old):
            refuse_loss("push", self._target, old.history, self._history)
        return old

    def _list(self) -> dict[str, int]:
        found, cut = list_objects(self._bucket, self._target.key), len(self._target.key) + bool(self._target.key)
        return {key[cut:]: size for key, size in zip(found.keys, found.sizes.tolist(), strict=True)}

    def run(self) -> None:
        names = [*self._manifest.files, *(name for name in UNLISTED if (self._folder / name).exists())]
        old = self._old
        pieces = {name: old.pieces.get(name) for name in names if old and self._is_there(name, old)}
        for name in pieces:
            self._tally.add(self._manifest.files[name].size, moved=False)
        if old and old.manifest_bytes == self._own and len(old.history.versions) > len(self._history.versions):
            # Of two equal datasets, the one in the bucket knows more of the past.
            names, pieces[HISTORY] = [*dict.fromkeys([*names, HISTORY])], old.pieces.get(HISTORY)
        sent: dict[str, list[_Sent]] = {name: [] for name in names if name not in pieces}
        parts = (piece for name in list(sent) for piece in self._pieces_of(name))
        for each in prefetched(self._send, parts, _AT_ONCE, _AT_ONCE):
            sent[each.name].append(each)
        for name, own in sent.items():
            _, sizes, digests, generations = zip(*own, strict=True)
            if None not in generations:
                pieces[name] = Pieces(sum(sizes), layout.PIECE_BYTES, digests, generations)
        self._commit({name: each for name, each in pieces.items() if each}, names)

    def _is_there(self, name: str, old: BucketDataset) -> bool:
        checksum, pieces = self._manifest.files.get(name), old.pieces.get(name)
        there = sum(self._there.get(key, -1) for key in (pieces.keys(name) if pieces else [name]))
        return checksum is not None and checksum == old.manifest.files.get(name) and there == checksum.size

    def _pieces_of(self, name: str) -> Iterator[_Piece]:
        """Yield a file's pieces, verifying its checksum on the way and so before the commit."""
        checksum, digest = self._manifest.files.get(name), hashlib.sha256()
        size = checksum.size if checksum else (self._folder / name).stat().st_size
        data = npy.map_bytes(self._folder / name, size).data
        for part in [*chunks(size, layout.PIECE_BYTES)] or [slice(0, 0)]:
            digest.update(data[part])
            if checksum and part.stop == size and digest.hexdigest() != checksum.sha256:
                raise self._damaged(name)
            yield _Piece(name, data[part], size <= layout.PIECE_BYTES)

    def _send(self, piece: _Piece) -> _Sent:
        name, data, is_whole = piece
        digest = xxh3_128_hexdigest(data)
        plain, generation, is_sent = (self._target / name).key, None, False
        # Plain names belong to the first generation. Later ones may only keep those that are still in use.
        may_be_plain = is_whole and (name in self._old_keys or not self._generation)
        entry = self._bucket.entry(plain) if may_be_plain and self._there.get(name) == len(data) else None
        is_plain = entry is not None and entry.digest == digest
        if may_be_plain and not (is_plain or self._generation):
            with suppress(Changed):  # Another writer has taken the name, and may yet commit.
                self._write_if(plain, data, digest, None)
                is_plain = is_sent = True
        if not is_plain:
            generation = self._old_pieces.get((name, digest), self._generation)
            if self._there.get(layout.piece_key(name, digest, generation)) != len(data):
                generation = self._generation
            if is_sent := self._there.get(layout.piece_key(name, digest, generation)) != len(data):
                self._bucket.write(layout.piece_key(plain, digest, generation), data, digest)
        self._tally.add(0 if name in UNLISTED else len(data), is_sent)  # The dataset's size leaves those out.
        return _Sent(name, len(data), digest, generation)

    def _write_if(self, key: str, data: bytes | memoryview, digest: str, expected: Entry | None) -> None:
        if not self._is_sole_writer:
            self._bucket.write_if(key, data, digest, expected)
        elif self._bucket.entry(key) == expected:
            self._bucket.write(key, data, digest)
        else:
            raise Changed(key)

    def _commit(self, pieces: dict[str, Pieces], names: list[str]) -> None:
        old, generation = self._old, self._generation
        needed = {key for name in names for key in (pieces[name].keys(name) if name in pieces else [name])}
        if old and (old.manifest_bytes, old.pieces) == (self._own, pieces):
            spared = {*self._old_keys, *filter(PIECE_ENDING.search, self._there)}
        else:
            self._write_manifest(pieces)
            # The pieces of the version before stay for those who are training on it. An outdated plain name would
            # mislead whoever reads it without the manifest.
            spared = set(filter(PIECE_ENDING.search, self._old_keys))
        plain = {*names, *UNLISTED, *self._old_keys}
        with suppress(RunError):  # The commit stands, and the next push clears up.
            ours = (key for key in self._list() if _is_own(key) and (key in plain or PIECE_ENDING.search(key)))
            stale = {key for key in ours if layout.generation_of(key) <= generation} - needed - spared
            list(prefetched(self._bucket.delete, [(self._target / key).key for key in stale], _AT_ONCE, _AT_ONCE))

    def _write_manifest(self, pieces: dict[str, Pieces]) -> None:
        if not self._is_sole_writer:
            sums = layout.checksums_of(self._manifest, self._own)
            key = pieces[CHECKSUMS].key(CHECKSUMS, 0) if CHECKSUMS in pieces else CHECKSUMS
            self._bucket.check_conditions((self._target / key).key, sums, xxh3_128_hexdigest(sums))
        data = layout.bucket_manifest(self._own, pieces, self._generation)
        try:
            self._write_if((self._target / NAME).key, data, xxh3_128_hexdigest(data), self._entry)
        except Changed:
            raise Changed(
                f"{printable(str(self._target))}: was changed by someone else during the push, and their version "
                "stands; push again to see how it differs"
            ) from None

    def _damaged(self, name: str) -> DatasetError:
        where = printable(self._folder / name)
        return DatasetError(f"{where}: is damaged, or changed during the push; run `pixmill verify`, and push again")
