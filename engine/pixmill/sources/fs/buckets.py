"""Object storage as a file system. A scan lists each source once, and then asks that listing and not the server."""

from __future__ import annotations

import errno
import io
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from itertools import chain, tee
from typing import BinaryIO

import numpy as np

from pixmill.base.addresses import Address
from pixmill.base.columns import TextColumn, chunks, encode
from pixmill.base.faults import Fault, Rejected
from pixmill.base.formats import HEAD_BYTES
from pixmill.cloud.bucket import Bucket, Denied, bucket_of
from pixmill.cloud.listing import Objects, first_page, list_objects, stamp_of
from pixmill.cloud.reading import ObjectFile, ObjectStream, fetch_each
from pixmill.cloud.waves import Answer, try_each
from pixmill.sources.fs.limits import screen
from pixmill.sources.fs.protocol import FileChanged, FileKind, Page, Status, Version
from pixmill.sources.locations import Content

_PAGE_FILES = 1 << 15
_MOST_KEPT, _MOST_KEPT_IN_ALL, _KEEPING_COST = 64 << 10, 256 << 20, 150
_EXTENSION = re.compile(rb"\.[A-Za-z]\w{0,7}\Z")


class _Pin:
    """Raises `FileChanged` if an object's version differs from the scanned one, or else from the first one seen."""

    def __init__(self, address: Address, version: Version | None) -> None:
        self._address, self._stamp = address, version.stamp if version else 0

    def __call__(self, tag: str | None) -> None:
        if _is_replaced(self._stamp, tag):
            raise FileChanged.of(os.fsencode(str(self._address)))
        if tag:
            self._stamp = stamp_of(tag)


def _is_replaced(stamp: int, tag: str | None) -> bool:
    return bool(stamp and tag and stamp_of(tag) != stamp)


class BucketFile(ObjectFile):
    """An open object. Small ranges that are passed to `keep` are cached, so they are fetched only once."""

    def __init__(self, system: BucketFileSystem, address: Address, version: Version | None) -> None:
        super().__init__(bucket_of(address), address.key, None, _Pin(address, version))
        self._system, self._kept = system, system.kept.setdefault(address, {})

    def read_at(self, offset: int, size: int) -> bytes:
        kept = self._kept.get(offset, b"")
        return kept[:size] if size <= len(kept) else super().read_at(offset, size)

    def read_soon(self, offset: int, size: int) -> None:
        """Do nothing, since this file reads ahead by itself, and much further."""

    def keep(self, offset: int, size: int) -> None:
        if size <= _MOST_KEPT and self._system.kept_bytes < _MOST_KEPT_IN_ALL:
            self._kept[offset] = self.read_at(offset, size)
            self._system.kept_bytes += size + _KEEPING_COST


class BucketFileSystem:
    """Implements the file system interface for bucket URLs, and caches listings and object metadata."""

    def __init__(self) -> None:
        self._walked: dict[Address, Objects] = {}
        self._statuses: dict[Address, Status | None] = {}
        self.kept: dict[Address, dict[int, bytes]] = {}
        self.kept_bytes = 0

    def will_walk(self, path: bytes) -> None:
        if self._listing_of(address := Address.of(path)) is None:
            bucket = bucket_of(address)
            self._walked[address] = _with_marked_folders(bucket, list_objects(bucket, address.key))

    def absolute(self, path: bytes) -> bytes:
        return os.fsencode(Address.of(path).path)

    resolve = absolute

    def stat(self, path: bytes) -> Status:
        address = Address.of(path)
        if (listing := self._listing_of(address)) is not None:
            status = _status_in(listing, address)
        elif address in self._statuses:
            status = self._statuses[address]
        else:
            status = self._statuses[address] = _ask_status(address)
        if status is None:
            raise FileNotFoundError(errno.ENOENT, "no such object or prefix", str(address))
        return status

    def list(self, path: bytes) -> Iterator[Page]:
        address = Address.of(path)
        prefix = encode(address.key) + b"/" * bool(address.key)
        if (listing := self._listing_of(address)) is not None:
            files, folders = _children_in(listing, prefix)
        else:
            with _denial_as_permission_error(bucket := bucket_of(address)):
                records, below = bucket.children(address.key)
            files = Objects.of([record for record in records if record["path"] != address.key])
            folders = {encode(key)[len(prefix) :] for key in below}
            for key, size, stamp in zip(files.keys, files.sizes.tolist(), files.stamps.tolist(), strict=True):
                if size:
                    each = address._replace(key=key)
                    self._statuses[each] = Status(FileKind.FILE, size, stamp, each)
        return _pages(files, folders, prefix)

    def glob(self, pattern: str) -> Iterator[str]:
        address = Address.of(pattern)
        parts = address.key.split("/")
        plain = next(number for number, part in enumerate([*parts, "*"]) if set(part) & set("*?["))
        return map(str, self._matches(address._replace(key="/".join(parts[:plain])), parts[plain:]))

    def _matches(self, folder: Address, parts: Iterable[str]) -> Iterator[Address]:
        part, *rest = [*parts] or [""]
        if not part:
            yield folder
            return
        if part == "**":
            self.will_walk(os.fsencode(folder.path))
            yield from self._matches(folder, rest or ["*"])
        for page in self.list(os.fsencode(folder.path)):
            folders = [name for name, _ in page.others]
            for name in map(os.fsdecode, folders if rest or part == "**" else chain(folders, page.names)):
                if fnmatchcase(name, part) and not name.startswith("."):
                    yield from self._matches(folder / name, parts if part == "**" else rest)

    def open(self, path: bytes, version: Version | None = None) -> BucketFile:
        return BucketFile(self, Address.of(path), version)

    def stream(self, path: bytes, version: Version | None = None) -> BinaryIO:
        if not version and self.stat(path).kind is not FileKind.FILE:
            raise IsADirectoryError(errno.EISDIR, "it is a prefix, not an object", str(Address.of(path)))
        address = Address.of(path)
        version = version or self.stat(path).version
        file = ObjectFile(bucket_of(address), address.key, version.size, _Pin(address, version))
        return io.BufferedReader(ObjectStream(file, version.size))

    def read_files(self, files: Iterable[tuple[bytes, int, int]]) -> Iterator[Content]:
        return self._read(files, None)

    def read_heads(self, paths: Iterable[bytes], size: int) -> Iterator[bytes]:
        heads = self._read(((path, size, 0) for path in paths), (0, size))
        return (head if isinstance(head, bytes) else b"" for head in heads)

    def _read(self, files: Iterable[tuple[bytes, int, int]], span: tuple[int, int] | None) -> Iterator[Content]:
        """Read objects that all lie in one bucket. One that is not the listed version is rejected."""
        files = iter(files)
        for first in files:
            bucket = bucket_of(Address.of(first[0]))
            asked, answered = tee(chain([first], files))
            for wave in try_each(bucket, ((Address.of(path).key, size) for path, size, _ in asked)):
                stamps = [next(answered)[2] for _ in wave]
                sound = [each.data if each.data and (span or len(each.data) == each.size) else None for each in wave]
                rows = [*zip(wave, stamps, sound, strict=True)]
                failed = [((answer, stamp), answer.size) for answer, stamp, data in rows if data is None]
                again = fetch_each(partial(_read_object, bucket, span), failed)
                for answer, stamp, data in rows:
                    if data is None:
                        yield next(again)
                    else:
                        yield Rejected(Fault.REPLACED) if _is_replaced(stamp, answer.tag) else data[: answer.size]

    def _listing_of(self, address: Address) -> Objects | None:
        while address not in self._walked and address.key:
            address = address._replace(key=address.key.rpartition("/")[0])
        return self._walked.get(address)


def _read_object(bucket: Bucket, span: tuple[int, int] | None, listed: tuple[Answer, int]) -> Content:
    (key, size, _, tag), stamp = listed
    if _is_replaced(stamp, tag):
        return Rejected(Fault.REPLACED)
    try:
        if stand_in := screen(encode(key), size, lambda: bytes(bucket.read(key, (0, HEAD_BYTES)).data)):
            return stand_in
        data, _, tag = bucket.read(key, span)
    except FileNotFoundError:
        return Rejected(Fault.MISSING)
    return Rejected(Fault.REPLACED) if _is_replaced(stamp, tag) else bytes(data)


def _with_marked_folders(bucket: Bucket, objects: Objects) -> Objects:
    """Return the listing with the final slash restored to each object that marks an empty folder.

    The client drops that slash, so a console's marker `cats/` is listed just like an empty file such as `_SUCCESS`.
    Only the file can be fetched under the listed name. Names with an extension, such as empty label files, are taken
    for files without a request.
    """
    empty = ((row, objects.keys.raw(row)) for row in np.flatnonzero(objects.sizes == 0).tolist())
    unsure = [row for row, key in empty if not _EXTENSION.search(key) and not _has_children(objects, key)]
    entries = fetch_each(bucket.entry, ((objects.keys[row], 0) for row in unsure))
    markers = [row for row, entry in zip(unsure, entries, strict=True) if entry is None]
    if not markers:
        return objects
    marked = objects.take(np.array(markers))
    marked = replace(marked, keys=TextColumn.of(f"{key}/" for key in marked.keys))
    joined = Objects.concatenate([objects.take(np.delete(np.arange(len(objects)), markers)), marked])
    return joined.take(joined.keys.argsort())


def _has_children(listing: Objects, key: bytes) -> bool:
    return listing.place(key + b"/") < listing.place(key + b"0")


@contextmanager
def _denial_as_permission_error(bucket: Bucket) -> Iterator[None]:
    """Turn a refusal into `PermissionError` once the bucket has answered, since access may be limited to one prefix."""
    try:
        yield
    except Denied:
        if not bucket.has_answered:
            raise
        raise PermissionError(errno.EACCES, "access was refused") from None


def _ask_status(address: Address) -> Status | None:
    with _denial_as_permission_error(bucket := bucket_of(address)):
        try:
            entry = bucket.entry(address.key) if address.key else None
        except Denied:  # Listing may still be allowed. If it is not, its error gives the cause.
            entry = None
        if not (entry and entry.size) and first_page(bucket, address.key):
            return Status(FileKind.FOLDER, 0, 0, address)
    return entry and Status(FileKind.FILE, entry.size, stamp_of(entry.tag), address)


def _status_in(listing: Objects, address: Address) -> Status | None:
    key = encode(address.key)
    row, has_children = listing.place(key), _has_children(listing, key)
    is_listed = row < len(listing) and listing.keys.raw(row) == key
    size = int(listing.sizes[row]) if is_listed else 0
    if is_listed and (size or not has_children):
        return Status(FileKind.FILE, size, int(listing.stamps[row]), address)
    return Status(FileKind.FOLDER, 0, 0, address) if is_listed or has_children or not key else None


def _children_in(listing: Objects, prefix: bytes) -> tuple[Objects, set[bytes]]:
    """Return the files and subfolders right below `prefix`. "0" sorts after "/", so it ends a folder's keys."""
    row, stop = (listing.place(prefix), listing.place(prefix[:-1] + b"0")) if prefix else (0, len(listing))
    rows, folders = [], set()
    while row < stop:
        name, slash, _ = listing.keys.raw(row)[len(prefix) :].partition(b"/")
        if slash:
            folders.add(name)
            row = listing.place(prefix + name + b"0")
        else:
            rows += [row] * bool(name)  # A folder's own marker has no name in it.
            row += 1
    return listing.take(np.array(rows, np.int64)), folders


def _pages(files: Objects, folders: set[bytes], prefix: bytes) -> Iterator[Page]:
    is_file = files.sizes > 0
    for row in np.flatnonzero(~is_file).tolist():
        is_file[row] = files.keys.raw(row)[len(prefix) :] not in folders
    files, others = files.take(is_file), [(name, FileKind.FOLDER) for name in sorted(folders)]
    for part in [*chunks(len(files), _PAGE_FILES)] or [slice(0, 0)]:
        own = files.take(part)
        names = [key[len(prefix) :] for key in own.keys.iter_raw()]
        yield Page(names, own.sizes, own.stamps, np.arange(part.start, part.stop), others if not part.start else [])
