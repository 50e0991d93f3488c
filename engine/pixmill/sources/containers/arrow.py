"""Reads the Arrow files that Hugging Face's `save_to_disk` writes."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from pixmill.base.errors import SourceError
from pixmill.sources.containers.columnar import Columns
from pixmill.sources.containers.shard import Shard, Wanted
from pixmill.sources.fs import access
from pixmill.sources.fs.archives.files import ArchiveFiles
from pixmill.sources.fs.archives.streams import Place
from pixmill.sources.fs.parquet_rows import plain_errors
from pixmill.sources.fs.tree import with_suffix
from pixmill.sources.listing import Listing
from pixmill.sources.request import Request
from pixmill.sources.roots import Root


def files_in(root: Root) -> list[str]:
    """Return a root's Arrow files, without the caches that `map` and `shuffle` leave there."""
    names = with_suffix(root.outer.others, (b".arrow",)).names if root.is_folder and root.outer else [root.path.name]
    return [name for name in names if not (root.is_folder and name.rpartition("/")[2].startswith("cache-"))]


@contextmanager
def columns_of(root: Root, name: str) -> Iterator["_Scan"]:
    path = root.path / name if root.is_folder else root.path
    with plain_errors(str(path), "an Arrow file"):
        import pyarrow

        with pyarrow.memory_map(str(path)) as file:
            whole = file.read_buffer()
            is_stream = whole[:6].to_pybytes() != b"ARROW1"
            table = (pyarrow.ipc.open_stream if is_stream else pyarrow.ipc.open_file)(whole).read_all()
            table.validate()
            yield _Scan(path, table, whole)


def read(root: Root, name: str, wanted: Wanted, request: Request) -> Shard:
    with columns_of(root, name) as columns:
        return columns.shard(wanted)


class _Scan(Columns):
    def __init__(self, path: Path, table: Any, whole: Any) -> None:
        self._whole = whole
        self._flat = flat = table.flatten()
        leaves = [field.name for field in flat.schema if not field.type.num_fields]

        def values(column: str) -> Iterator[Any]:
            chunks = (flat if column in flat.schema.names else table)[column].chunks
            return (value for chunk in chunks for value in chunk.to_pylist())

        super().__init__(path, table.schema, leaves, table.num_rows, values)

    def shard(self, wanted: Wanted) -> Shard:
        """List the file's images as byte ranges, so that workers read them like members of a tar."""
        image, whole, version = self.image_column(wanted.image), self._whole, access.stat(self._path).version
        edges = [np.zeros((2, 0), np.int64)]
        for chunk in self._flat[image if image in self._leaves else f"{image}.bytes"].chunks:
            _, ends, data, *_ = chunk.buffers()
            start = data.address - whole.address if data and data.size else 0
            if chunk.null_count == len(chunk) > 0 or str(chunk.type) == "binary_view" or not 0 <= start < whole.size:
                raise SourceError(
                    f"{self._shown}: is compressed, or holds only the paths of its images; write it with `to_parquet`"
                )
            ends = np.frombuffer(ends, np.int64 if str(chunk.type) == "large_binary" else np.int32)
            ends = ends[chunk.offset : chunk.offset + len(chunk) + 1].astype(np.int64)
            edges.append(np.stack([start + ends[:-1], np.diff(ends)]))
        offsets, sizes = np.concatenate(edges, axis=1)
        container = ArchiveFiles(Place(access.absolute(self._path), version=version))
        listing = Listing.of(container, self._keys(image), offsets, sizes=sizes, stamps=np.array(version.stamp))
        name = self._path.parent.name if self._path.stem.startswith("data-") else self._path.stem
        return self._shard(name, listing, wanted)
