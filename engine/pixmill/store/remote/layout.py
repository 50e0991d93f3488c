"""The layout of a dataset in a bucket, where an object can be neither renamed nor appended to.

A file is either one object of its own name, or pieces that are named by their digests. The manifest lists the pieces,
and is written last. No object that it names is ever written again, so replacing it is the whole commit.

Commits are numbered by generation, and a piece's name holds the generation that it was uploaded for. A writer uses
only objects that the manifest which it replaces names, and pieces of its own generation. So whatever a manifest of
generation G does not name, among the objects up to G, no later one will name, and may be deleted at any time.
"""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

from pixmill.base.addresses import Address
from pixmill.base.display import printable
from pixmill.base.errors import DatasetError
from pixmill.cloud.bucket import Bucket, Changed, bucket_of
from pixmill.cloud.reading import fetch_each
from pixmill.store.files import Checksum
from pixmill.store.history import HISTORY, History
from pixmill.store.manifest import CHECKSUMS, NAME, PREVIEW, STAMPS, Manifest, checksum_lines, json_bytes
from pixmill.store.npy import REPAIR
from pixmill.store.transaction import SIZE_FOLDER

PIECE_BYTES = 64 << 20
UNLISTED = (CHECKSUMS, PREVIEW, STAMPS, HISTORY)
PIECE_ENDING = re.compile(r"\.[0-9a-f]{32}(?:-([0-9]{1,15}))?\Z")

_PIECES, _GENERATION = "pieces", "generation"
_FILE_NAME = re.compile(r"(\w+/){0,2}\w[\w.-]*")
_BLOCK, _BLOCKS_AHEAD = 8 << 20, 12


class Replaced(DatasetError):
    """Another version of the dataset was pushed while this one was being read."""


class Pieces(NamedTuple):
    """The objects that together hold one file."""

    size: int
    piece_size: int
    digests: tuple[str, ...]
    """The XXH3-128 of each piece."""
    generations: tuple[int, ...]
    """The generation that each piece was uploaded for."""

    def key(self, name: str, number: int) -> str:
        return piece_key(name, self.digests[number], self.generations[number])

    def keys(self, name: str) -> list[str]:
        return [self.key(name, number) for number in range(len(self.digests))]


def piece_key(name: str, digest: str, generation: int) -> str:
    return f"{name}.{digest}-{generation}" if generation else f"{name}.{digest}"


def generation_of(key: str) -> int:
    """Return the generation that an object was uploaded for. Only the first, which is 0, has plain names."""
    return int(ending[1] or 0) if (ending := PIECE_ENDING.search(key)) else 0


@dataclass(frozen=True)
class BucketDataset:
    """One version of a dataset in a bucket."""

    address: Address
    manifest: Manifest
    manifest_bytes: bytes = field(repr=False)
    """The manifest as a local copy of the dataset has it."""
    pieces: dict[str, Pieces]
    generation: int
    tag: str | None
    _tags: dict[str, str | None] = field(default_factory=dict, repr=False)
    """The version of each plain object that was read first. Another tool may write over those."""

    @staticmethod
    def read(address: Address) -> BucketDataset | None:
        try:
            data, _, tag = bucket_of(address).read((address / NAME).key, may_be_first=True)
        except FileNotFoundError:
            return None
        manifest, where = Manifest.parse(own := bytes(data), str(address / NAME)), printable(str(address / NAME))
        try:
            listed = (stored := json.loads(own)).pop(_PIECES, {})
            generation = int(stored.pop(_GENERATION, 0))
            pieces = {name: _parse_pieces(each) for name, each in listed.items()}
            if not all(map(_FILE_NAME.fullmatch, manifest.files)):
                raise ValueError
            if any(pieces[name].size != checksum.size for name, checksum in manifest.files.items() if name in pieces):
                raise ValueError
        except (AttributeError, KeyError, TypeError, ValueError):
            raise DatasetError(
                f"{where}: its list of files is damaged; push the dataset again with --replace"
            ) from None
        return BucketDataset(
            address, manifest, json_bytes(stored) if pieces or generation else own, pieces, generation, tag
        )

    @property
    def bucket(self) -> Bucket:
        return bucket_of(self.address)

    def keys(self) -> set[str]:
        """Return the keys, relative to `address`, of every object that the dataset may have except its manifest."""
        names = (*self.manifest.files, *UNLISTED)
        return {key for name in names for key in (self.pieces[name].keys(name) if name in self.pieces else [name])}

    def size_of(self, name: str) -> int | None:
        """Return the size of a file, or None if the dataset lacks it."""
        if found := self.manifest.files.get(name) or self.pieces.get(name):
            return found.size
        entry = self.bucket.entry((self.address / name).key)
        return entry.size if entry else None

    def read_unlisted(self, name: str) -> bytes:
        """Fetch a file that the manifest does not list. It is empty if the dataset has none."""
        if (size := self.size_of(name)) is None:
            self._check_current()  # A later push may have deleted it.
        return b"".join(self.blocks(name, 0, size or 0))

    @cached_property
    def history(self) -> History:
        return History.parse(self.manifest_bytes, self.read_unlisted(HISTORY))

    def fetch(self, bucket: Bucket, name: str, start: int, stop: int) -> memoryview:
        """Fetch a range of a file. It is thread-safe."""
        if not (pieces := self.pieces.get(name)):
            return self._read(bucket, name, start, stop - start)
        parts = []
        while start < stop:
            number, offset = divmod(start, pieces.piece_size)
            count = min(stop - start, pieces.piece_size - offset)
            parts.append(self._read(bucket, pieces.key(name, number), offset, count))
            start += count
        return parts[0] if len(parts) == 1 else memoryview(b"".join(parts))

    def blocks(self, name: str, start: int, stop: int) -> Iterator[memoryview]:
        """Yield a range of a file block by block, fetching later blocks ahead."""
        fetch, starts = partial(self.fetch, self.bucket, name), ((at, _BLOCK) for at in range(start, stop, _BLOCK))
        return fetch_each(lambda at: fetch(at, min(at + _BLOCK, stop)), starts, _BLOCKS_AHEAD * _BLOCK)

    def _read(self, bucket: Bucket, key: str, start: int, count: int) -> memoryview:
        address = self.address / key
        try:
            data, size, tag = bucket.read(address.key, (start, start + count), self._tags.get(key))
        except (FileNotFoundError, Changed):
            raise self._lost(address, "is missing or was written over") from None
        recorded = self.manifest.files.get(key)
        if len(data) != count or (recorded and recorded.size != size):
            raise self._lost(address, "has another length than the manifest states")
        if not PIECE_ENDING.search(key):
            self._tags.setdefault(key, tag)
        return data

    def _lost(self, address: Address, fault: str) -> DatasetError:
        self._check_current()
        return DatasetError(f"{printable(str(address))}: {fault}; push the dataset again, or {REPAIR}")

    def _check_current(self) -> None:
        now = self.bucket.entry((self.address / NAME).key)
        if now is None or (self.tag and now.tag != self.tag):
            raise Replaced(f"{printable(str(self.address))}: was replaced since it was opened; open it again") from None


def _parse_pieces(stored: Any) -> Pieces:
    digests = tuple(stored["digests"])
    generations = tuple(map(int, stored.get("generations", [0] * len(digests))))
    pieces = Pieces(int(stored["size"]), int(stored["piece_size"]), digests, generations)
    if pieces.piece_size < 1 or len(pieces.digests) != max(1, -(-pieces.size // pieces.piece_size)):
        raise ValueError
    if not all(PIECE_ENDING.fullmatch(piece_key("", *each)) for each in zip(digests, generations, strict=True)):
        raise ValueError
    return pieces


def checksums_of(manifest: Manifest, own: bytes) -> bytes:
    """Return what SHA256SUMS must hold, given the manifest's own bytes."""
    return checksum_lines({**manifest.files, NAME: Checksum(len(own), hashlib.sha256(own).hexdigest())})


def bucket_manifest(own: bytes, pieces: dict[str, Pieces], generation: int) -> bytes:
    """Return the manifest to store in the bucket: the local one, with the pieces and the generation added."""
    listed = {name: each._asdict() for name, each in sorted(pieces.items())}
    return json_bytes({**json.loads(own), _PIECES: listed, _GENERATION: generation}) if pieces or generation else own


def is_size_folder(name: str) -> bool:
    return bool(re.fullmatch(SIZE_FOLDER, name))


def datasets_at(address: Address) -> dict[str, BucketDataset]:
    """Return the dataset at an address under "", or that of each size under its folder's name, or an empty dict."""
    if dataset := BucketDataset.read(address):
        return {"": dataset}
    names = (key.rpartition("/")[2] for key in bucket_of(address).children(address.key)[1])
    found = {name: BucketDataset.read(address / name) for name in sorted(filter(is_size_folder, names), key=len)}
    return {name: dataset for name, dataset in found.items() if dataset}


def require_datasets(address: Address) -> dict[str, BucketDataset]:
    if found := datasets_at(address):
        return found
    raise DatasetError(
        f"{printable(str(address))}: is not a dataset, for it has no {NAME}; put one there with `pixmill push`, "
        "or finish the push that was cut off"
    )
