"""Reads Parquet files that hold encoded images, as Hugging Face publishes them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pixmill.base.arrays import Mask
from pixmill.base.columns import TextBuilder
from pixmill.base.display import printable, quoted
from pixmill.base.errors import SourceError
from pixmill.sources.containers.columnar import Columns
from pixmill.sources.containers.shard import Shard, Wanted
from pixmill.sources.fs import access
from pixmill.sources.fs.folder import FolderFiles
from pixmill.sources.fs.parquet_rows import ParquetImages, column_values, open_parquet, plain_errors, row_groups
from pixmill.sources.fs.protocol import Version
from pixmill.sources.listing import Listing
from pixmill.sources.locations import Locations
from pixmill.sources.request import Request
from pixmill.sources.roots import Root, parquets_in
from pixmill.system.paths import rootless

_LARGE_GROUP = 32 << 20
"""A worker reads a row group from its start, so groups much larger than its share are streamed to it."""


def files_in(root: Root) -> list[str]:
    return [*parquets_in(root.outer).names] if root.is_folder and root.outer else [root.path.name]


@contextmanager
def columns_of(root: Root, name: str) -> Iterator["_Scan"]:
    path = root.path / name if root.is_folder else root.path
    try:
        with plain_errors(str(path)):
            file = open_parquet(str(path), version := access.stat(path).version)
            try:
                yield _Scan(file, path, version)
            finally:
                file.close(force=True)
    except OSError as error:
        raise SourceError(f"{printable(path)}: cannot be read ({os.strerror(error.errno or 0)}); check it") from None


def read(root: Root, name: str, wanted: Wanted, request: Request) -> Shard:
    """Read every column that is wanted but the images."""
    with columns_of(root, name) as columns:
        return columns.shard(wanted, request.recipe.source.allow_outside)


class _Scan(Columns):
    def __init__(self, file: Any, path: Path, version: Version) -> None:
        leaves = [file.schema.column(number).path for number in range(len(file.schema))]
        super().__init__(path, file.schema_arrow, leaves, file.metadata.num_rows, partial(column_values, file))
        self._file, self._version = file, version

    def shard(self, wanted: Wanted, allow_outside: bool) -> Shard:
        return self._shard(self._path.stem, self._listing(self.image_column(wanted.image), allow_outside), wanted)

    def _listing(self, image: str, allow_outside: bool) -> Listing:
        version = self._version
        leaf = image if image in self._leaves else f"{image}.bytes"
        chunks = [(group.num_rows, group.column(self._leaves.index(leaf))) for group in row_groups(self._file)]
        # A row's own size is known only by reading it.
        means = [chunk.total_uncompressed_size // max(1, rows) for rows, chunk in chunks]
        is_large = any(chunk.total_uncompressed_size > _LARGE_GROUP for _, chunk in chunks)
        container = ParquetImages(os.fsdecode(access.absolute(self._path)), leaf, is_large, version)
        sizes = np.repeat(np.array(means, np.int64), np.array([rows for rows, _ in chunks], np.int64))
        rows, stamps = np.arange(self._count), np.array(version.stamp)
        listing = Listing.of(container, self._keys(image), rows, sizes=sizes, stamps=stamps)
        if f"{image}.path" in self._leaves:
            is_bare = [self._without_bytes(leaf, group, *chunk) for group, chunk in enumerate(chunks)]
            if any(map(np.any, is_bare)):
                return self._by_path(listing, f"{image}.path", np.concatenate(is_bare), allow_outside)
        return listing

    def _without_bytes(self, leaf: str, group: int, rows: int, chunk: Any) -> Mask:
        """Return a mask of a row group's rows with no image bytes. Only a group with both kinds has to be read."""
        nulls = chunk.statistics.null_count if chunk.statistics else 0
        if nulls in (0, rows, None):
            return np.full(rows, bool(nulls))
        return np.fromiter((value is None for value in column_values(self._file, leaf, [group], 32)), bool)

    def _by_path(self, listing: Listing, column: str, is_bare: Mask, allow_outside: bool) -> Listing:
        """Locate the images that are stored as paths, which `to_parquet` writes for an image that is a file."""
        folder, names = access.resolve(self._path.parent), TextBuilder()
        sizes, stamps, is_file = listing.sizes * ~is_bare, listing.stamps.copy(), is_bare.copy()
        for row, text in enumerate(self._texts(column)):
            if not (is_bare[row] and text):
                is_file[row] = False
                names.add(listing.names.raw(row))
                continue
            path = access.resolve(os.path.join(folder, text.replace("\0", "")))
            if not allow_outside and not Path(path).is_relative_to(folder):
                raise SourceError(
                    f"{self._where(row)}: holds no image but the path {quoted(text)}, which lies outside the file's "
                    "folder; pass --allow-outside to read such files"
                )
            if access.is_file(path):
                status = access.stat(path)
                sizes[row], stamps[row] = status.size, status.stamp
            elif access.kind_of(path):
                raise SourceError(f"{self._where(row)}: holds no image, and {quoted(text)} is no file; remove the row")
            names.add(os.fsencode(rootless(path)))
        if is_file.all():
            where = Locations((FolderFiles(b""),), names.finish())
        else:
            containers = (*listing.locations.containers, FolderFiles(b""))
            where = Locations(containers, names.finish(), is_file.astype(np.int32), listing.locations.offsets)
        return replace(listing, locations=where, sizes=sizes, stamps=stamps)
