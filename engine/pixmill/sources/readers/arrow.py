"""The Arrow files that Hugging Face's `save_to_disk` writes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pixmill.base.display import printable
from pixmill.base.errors import SourceError, install_hint
from pixmill.sources.fs import access
from pixmill.sources.fs.archives.files import ArchiveFiles
from pixmill.sources.fs.archives.streams import Place
from pixmill.sources.fs.parquet_rows import plain_errors
from pixmill.sources.fs.protocol import Version
from pixmill.sources.fs.tree import with_suffix
from pixmill.sources.join import join
from pixmill.sources.listing import Listing
from pixmill.sources.naming import distinct_names
from pixmill.sources.readers.columnar import Columns, claim_folder
from pixmill.sources.readers.protocol import Claim
from pixmill.sources.readers.source import Request, Source
from pixmill.sources.report import Confidence


def claim(source: Source) -> Claim | None:
    tree, request = source.outer, source.request
    if tree is None:
        return Claim(Confidence.CERTAIN, ("is an Arrow file",), lambda: _read_all([source.path], request))
    files = with_suffix(tree.others, (b".arrow",))
    # `map` and `shuffle` leave their results in the folder that they were loaded from.
    files = files.take(np.array([not name.rpartition("/")[2].startswith("cache-") for name in files.names], bool))
    if len(tree.paths) or not len(files) or not source.is_folder:
        return None
    return claim_folder(source, files, "Arrow", _read_all)


def _read_all(paths: Sequence[Path], request: Request) -> Listing:
    shown = printable(paths[0])
    if request.has_tables:
        raise SourceError(f"{shown}: has its labels in a column; leave out --labels, or use --label-column")
    try:
        import pyarrow
    except ImportError:
        raise SourceError(f"{shown}: is an Arrow file; {install_hint('parquet')}") from None
    parts = []
    for path in paths:
        with plain_errors(str(path)), pyarrow.memory_map(str(path)) as file:
            whole, version = file.read_buffer(), access.stat(path).version
            is_stream = whole[:6].to_pybytes() != b"ARROW1"
            table = (pyarrow.ipc.open_stream if is_stream else pyarrow.ipc.open_file)(whole).read_all()
            table.validate()
            parts.append(_Scan(path, request, table).listing(whole, version))
    return join(parts, distinct_names(path.parent.name if path.stem[:5] == "data-" else path.stem for path in paths))


class _Scan(Columns):
    def __init__(self, path: Path, request: Request, table: Any) -> None:
        self._flat = flat = table.flatten()
        leaves = [field.name for field in flat.schema if not field.type.num_fields]

        def values(column: str) -> Iterator[Any]:
            chunks = (flat if column in flat.schema.names else table)[column].chunks
            return (value for chunk in chunks for value in chunk.to_pylist())

        super().__init__(path, request, table.schema, leaves, table.num_rows, values)

    def listing(self, whole: Any, version: Version) -> Listing:
        """An image is a range of the file's bytes, so workers read it as they do a member of a tar."""
        image = self._image_column()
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
        listing = Listing.of(container, self._keys(image), offsets, sizes=sizes)
        return self._labelled(replace(listing, stamps=np.array(version.stamp)), image, "Arrow")
