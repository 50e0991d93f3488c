"""The files and folders of a source, before any folder is taken for a class or a split."""

from array import array
from dataclasses import dataclass, replace

import numpy as np

from pixmill.base.arrays import Index, Ints, Mask
from pixmill.base.columns import TextColumn, decode
from pixmill.sources.frozen import compact
from pixmill.sources.fs.protocol import Page
from pixmill.sources.listing import Listing
from pixmill.sources.locations import Container

MAX_DEPTH = 100

_LOWER = np.frombuffer(bytes(range(256)).lower(), np.uint8)
_SYSTEM_NAMES = frozenset(
    b"__macosx,__pycache__,thumbs.db,desktop.ini,@eadir,$recycle.bin,lost+found,system volume information".split(b",")
)

Folder = tuple[str, ...]
"""The names on the way from the source's top to a folder."""


def is_hidden(name: bytes) -> bool:
    return name.startswith(b".") or name.lower() in _SYSTEM_NAMES


def ignored_kind(extension: bytes) -> str:
    """Return the heading under which a file that is no image is counted."""
    return f".{decode(extension)}" if extension.isalpha() or extension in (b"mp3", b"mp4", b"cr2") else "other"


@dataclass(frozen=True)
class Tree:
    """The images, other files and folders of one source."""

    images: Listing
    """The image files. Each one's key is its path."""
    folders: list[Folder]
    """Every folder, empty ones too."""
    folder_of: Ints
    """Each image's index into `folders`."""
    others: Listing
    """The files that are no images: tables, sidecars, archives."""

    @property
    def paths(self) -> TextColumn:
        return self.images.keys

    @property
    def container(self) -> Container:
        """The folder or archive that was listed."""
        return self.others.locations.containers[0]

    def folder_paths(self) -> set[str]:
        """Return the path of every folder and of each folder above one."""
        return {"/".join(folder[:depth]) for folder in self.folders for depth in range(len(folder) + 1)}

    def take(self, index: Index) -> "Tree":
        return replace(self, images=self.images.take(index), folder_of=self.folder_of[index])

    def part(self, is_image: Mask) -> "Tree":
        """Move the files that are no images to `others`."""
        return self if is_image.all() else replace(self.take(is_image), others=self.images.take(~is_image))


class TreeBuilder:
    """Builds a `Tree` from the files and folders that a scan finds, without a Python object for each file."""

    def __init__(self) -> None:
        self._blob, self._ends = bytearray(), array("q", [0])
        self._folder_of, self._sizes, self._stamps = array("i"), array("q"), array("q")
        self._folders: dict[bytes, int] = {}

    def folder(self, path: bytes) -> int:
        """Return the number of the folder at `path`, adding it if it is new. The top is the empty path."""
        return self._folders.setdefault(path, len(self._folders))

    def add(self, path: bytes, folder: int, size: int, stamp: int) -> None:
        self._blob += path
        self._ends.append(len(self._blob))
        self._folder_of.append(folder)
        self._sizes.append(size)
        self._stamps.append(stamp)

    def add_files(self, prefix: bytes, folder: int, page: Page, rows: Ints) -> None:
        """Add some files of a folder. `prefix` is the folder's path and a slash."""
        names = [page.names[row] for row in rows.tolist()]
        lengths = np.fromiter(map(len, names), np.int64, len(names)) + len(prefix)
        self._ends.frombytes((len(self._blob) + np.cumsum(lengths)).tobytes())
        self._blob += prefix.join([b"", *names])
        self._folder_of += array("i", [folder]) * len(rows)
        self._sizes.frombytes(page.sizes[rows].astype(np.int64).tobytes())
        self._stamps.frombytes(page.stamps[rows].astype(np.int64).tobytes())

    def finish(self, container: Container, offsets: Ints | None = None) -> Tree:
        paths = TextColumn(np.frombuffer(self._blob, np.uint8), np.frombuffer(self._ends, np.int64))
        sizes, stamps = (compact(np.frombuffer(column, np.int64)) for column in (self._sizes, self._stamps))
        files = Listing.of(container, paths, offsets, sizes=sizes, stamps=stamps)
        folders = [tuple(decode(path).split("/")) if path else () for path in self._folders]
        return Tree(files, folders, np.frombuffer(self._folder_of, np.intc), Listing.of(container, TextColumn.of(())))


def with_suffix(files: Listing, suffixes: tuple[bytes, ...]) -> Listing:
    """Return the files whose names end in one of `suffixes`, in any letter case."""
    blob, ends, chosen = files.names.blob, files.names.offsets[1:], np.zeros(len(files), bool)
    for suffix in suffixes:
        rows = np.flatnonzero(ends - files.names.offsets[:-1] >= len(suffix))
        for back, letter in enumerate(reversed(suffix), 1):
            rows = rows[_LOWER[blob[ends[rows] - back]] == letter]
        chosen[rows] = True
    return files.take(chosen)
