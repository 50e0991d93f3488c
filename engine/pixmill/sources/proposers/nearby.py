"""Lists the folders beside the sources, and tests quickly which names may be those of images."""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np

from pixmill.base.arrays import Hashes, Mask
from pixmill.base.columns import TextColumn, chunks, decode
from pixmill.sources.fs import access
from pixmill.sources.fs.folder import FolderFiles
from pixmill.sources.fs.protocol import FileKind
from pixmill.sources.fs.tree import Tree, is_hidden, with_suffix
from pixmill.sources.listing import Listing
from pixmill.sources.naming import TABLE_SUFFIXES
from pixmill.sources.proposers.folder_kinds import holds_meta_files
from pixmill.sources.roots import Root

SUFFIXES = (*TABLE_SUFFIXES, b".xml")
_MOST_PLACES = 8


def has_meta_files(roots: Sequence[Root], looks_beside: bool) -> bool:
    """Return whether there is any file that may be a table."""
    files = chain(
        (root.tree.others for root in roots),
        (each for _, each in folders_beside([root.path for root in roots] * looks_beside)),
    )
    return any(len(with_suffix(each, SUFFIXES)) for each in files)


def folders_beside(sources: Collection[Path]) -> Iterator[tuple[Path, Listing]]:
    """Yield the folders that hold the sources, and their subfolders with names such as `meta` or `annotations`."""
    above = {Path(os.path.normpath(path / "..")) for path in sources}
    for folder in sorted(above) if len(above) <= _MOST_PLACES else ():
        files, inner = _listed(folder)
        yield folder, files
        for name in sorted(filter(holds_meta_files, inner))[:_MOST_PLACES]:
            if Path(os.path.normpath(folder / name)) not in sources:
                yield folder / name, _listed(folder / name)[0]


def _listed(folder: Path) -> tuple[Listing, list[str]]:
    """Return the files and subfolders on a folder's first page. A folder that holds more is not a dataset's top."""
    root, names, sizes, inner = access.absolute(folder), [], [], []
    with suppress(OSError, StopIteration):
        page = next(iter(access.file_system(folder).list(root)))
        rows = [row for row, name in enumerate(page.names) if not is_hidden(name)]
        names, sizes = [page.names[row] for row in rows], page.sizes[rows].tolist()
        inner = [decode(name) for name, kind in page.others if kind in (FileKind.FOLDER, FileKind.FOLDER_LINK)]
    files = Listing.of(FolderFiles(root), TextColumn.of_bytes(names), sizes=np.array(sizes, np.int64))
    return files, inner


class Stems:
    """A quick test of which names may be those of images: by the last eight bytes before the extension."""

    def __init__(self, trees: Sequence[Tree]) -> None:
        self._trees = trees

    @cached_property
    def _known(self) -> Hashes:
        columns = (tree.paths[part] for tree in self._trees for part in chunks(len(tree.paths)))
        return np.sort(np.concatenate([*map(_stem_ends, columns)]))

    @cached_property
    def folders(self) -> set[str]:
        return {folder[-1] for tree in self._trees for folder in tree.folders if folder}

    def has(self, names: TextColumn) -> Mask:
        """Return a mask of the `names` that may be those of images. Each must end in an extension."""
        ends = _stem_ends(names)
        found: Mask = self._known[np.searchsorted(self._known, ends) % len(self._known)] == ends
        return found


def _stem_ends(names: TextColumn) -> Hashes:
    blob, starts, stops = names.blob, names.offsets[:-1], names.offsets[1:]
    dots = stops.copy()
    for length in (6, 5, 4):
        dots = np.where(blob.take(stops - length, mode="clip") == ord("."), stops - length, dots)
    ends, is_inside = np.zeros(len(names), np.uint64), np.ones(len(names), bool)
    for step in range(8):
        dots -= 1
        letters = blob.take(dots, mode="clip")
        is_inside &= (dots >= starts) & (letters != ord("/")) & (letters != ord(" "))
        ends.view(np.uint8)[step::8] = (letters | 0x20) * is_inside
    return ends
