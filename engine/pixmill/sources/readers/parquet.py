"""Parquet files that hold encoded images, as Hugging Face publishes them."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pixmill.base.arrays import Mask
from pixmill.base.columns import TextBuilder
from pixmill.base.display import examples, printable, quoted
from pixmill.base.errors import SourceError
from pixmill.settings.command import Flags
from pixmill.sources.doubts import SOURCES
from pixmill.sources.fs import access
from pixmill.sources.fs.folder import FolderFiles
from pixmill.sources.fs.parquet_rows import ParquetImages, column_values, open_parquet, plain_errors, row_groups
from pixmill.sources.fs.protocol import Version
from pixmill.sources.join import join
from pixmill.sources.listing import Listing
from pixmill.sources.locations import Locations
from pixmill.sources.naming import PARQUET_SUFFIXES, distinct_names
from pixmill.sources.readers.columnar import Columns, claim_folder
from pixmill.sources.readers.protocol import Claim
from pixmill.sources.readers.source import Request, Source, parquets_in, refusal_of
from pixmill.sources.report import Confidence, Doubt, Stake
from pixmill.sources.split_words import TRAIN, WORDS
from pixmill.system.paths import rootless

_MOST_CHOICES = 4
_LARGE_GROUP = 32 << 20
"""A worker reads a row group from its start, so groups much larger than its share are streamed to it."""


def claim(source: Source) -> Claim | None:
    tree, request = source.outer, source.request
    if tree is None:
        if source.head.startswith(b"PAR1") or (source.is_named(*PARQUET_SUFFIXES) and not refusal_of(source.head)):
            return Claim(Confidence.CERTAIN, ("is a Parquet file",), partial(_read_all, [source.path], request))
        return None
    files = parquets_in(tree)
    if len(tree.paths) or not len(files) or not source.is_folder or request.has_tables:
        return None
    return claim_folder(source, files, "Parquet", _read_all)


def _read_all(paths: Sequence[Path], request: Request) -> Listing:
    if request.has_tables:
        raise SourceError(
            f"{printable(paths[0])}: has its labels in a column; leave out --labels, or use --label-column"
        )
    parts = [_read_file(path, request) for path in paths]
    homes = [path.parent.parent if path.parent.name.lower() in WORDS else path.parent for path in paths]
    if len(subsets := sorted(set(homes))) > 1:
        folders = examples(map(str, subsets), len(subsets))
        with_train = {home for home, part in zip(homes, parts, strict=True) if (part.splits == TRAIN).any()}
        are_apart = not any(home in other.parents for home in with_train for other in subsets)
        if len(with_train) > 1 and are_apart:  # The configurations of one repository often share their images.
            choices: dict[str, Flags] = {
                f"for {quoted(home.name)}": {SOURCES: [home]} for home in subsets[:_MOST_CHOICES]
            }
            choices["to join them all"] = {SOURCES: subsets}
            request.report.doubts.append(Doubt(Stake.ROWS, f"the folders {folders} each hold a whole dataset", choices))
        else:
            request.report.warnings.append(f"joined the Parquet files of {folders}; for one subset, pass its folder")
    unnamed = [path.name for path, part in zip(paths, parts, strict=True) if (part.splits < 0).any()]
    if 0 < len(unnamed) < len(paths):
        request.report.warnings.append(
            f"{examples(unnamed, len(unnamed))}: named after no split, so the rows are divided by --split; "
            "to choose, pass the files as sources with --source-splits"
        )
    return join(parts, distinct_names(path.stem for path in paths))


def _read_file(path: Path, request: Request) -> Listing:
    """Reads every column that it needs but the images."""
    try:
        with plain_errors(str(path)):
            file = open_parquet(str(path), version := access.stat(path).version)
            try:
                return _Scan(file, path, request).listing(version)
            finally:
                file.close(force=True)
    except OSError as error:
        raise SourceError(f"{printable(path)}: cannot be read ({os.strerror(error.errno or 0)}); check it") from None


class _Scan(Columns):
    def __init__(self, file: Any, path: Path, request: Request) -> None:
        leaves = [file.schema.column(number).path for number in range(len(file.schema))]
        super().__init__(path, request, file.schema_arrow, leaves, file.metadata.num_rows, partial(column_values, file))
        self._file = file

    def listing(self, version: Version) -> Listing:
        image = self._image_column()
        leaf = image if image in self._leaves else f"{image}.bytes"
        chunks = [(group.num_rows, group.column(self._leaves.index(leaf))) for group in row_groups(self._file)]
        # A row's own size is known only by reading it.
        sizes = [chunk.total_uncompressed_size // max(1, rows) for rows, chunk in chunks]
        is_large = any(chunk.total_uncompressed_size > _LARGE_GROUP for _, chunk in chunks)
        container = ParquetImages(os.fsdecode(access.absolute(self._path)), leaf, is_large, version)
        listing = replace(
            Listing.of(container, self._keys(image), np.arange(self._count)),
            sizes=np.repeat(np.array(sizes, np.int64), np.array([rows for rows, _ in chunks], np.int64)),
            stamps=np.array(version.stamp),
        )
        listing = self._labelled(listing, image, "Parquet")
        if f"{image}.path" not in self._leaves:
            return listing
        is_bare = [self._without_bytes(leaf, group, *chunk) for group, chunk in enumerate(chunks)]
        return (
            self._by_path(listing, f"{image}.path", np.concatenate(is_bare)) if any(map(np.any, is_bare)) else listing
        )

    def _without_bytes(self, leaf: str, group: int, rows: int, chunk: Any) -> Mask:
        """Only a row group with rows of both kinds has to be read."""
        nulls = chunk.statistics.null_count if chunk.statistics else 0
        if nulls in (0, rows, None):
            return np.full(rows, bool(nulls))
        return np.fromiter((value is None for value in column_values(self._file, leaf, [group], 32)), bool)

    def _by_path(self, listing: Listing, column: str, is_bare: Mask) -> Listing:
        """`to_parquet` writes only the path of an image that is a file."""
        folder, names = access.resolve(self._path.parent), TextBuilder()
        sizes, stamps, is_file = listing.sizes * ~is_bare, listing.stamps.copy(), is_bare.copy()
        for row, text in enumerate(self._texts(column)):
            if not (is_bare[row] and text):
                is_file[row] = False
                names.add(listing.names.raw(row))
                continue
            path = access.resolve(os.path.join(folder, text.replace("\0", "")))
            if not self._options.allow_outside and not Path(path).is_relative_to(folder):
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
