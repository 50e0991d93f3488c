"""Lists a folder as a tree of files, and reads those files."""

import os
from array import array
from collections import deque
from collections.abc import Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pixmill.base import formats
from pixmill.base.addresses import is_remote
from pixmill.base.columns import decode
from pixmill.base.display import counted, examples, printable
from pixmill.base.errors import SourceError
from pixmill.base.faults import Fault, Rejected
from pixmill.sources.fs import access
from pixmill.sources.fs.protocol import FileKind, Page
from pixmill.sources.fs.tree import MAX_DEPTH, Tree, TreeBuilder, ignored_kind, is_hidden
from pixmill.sources.labels import class_name
from pixmill.sources.listing import Listing
from pixmill.sources.locations import Content
from pixmill.sources.report import ScanReport

_ENDINGS = frozenset(b"." + extension for extension in formats.EXTENSIONS)


@dataclass(frozen=True)
class FolderFiles:
    root: bytes

    def read(self, files: Listing) -> Iterator[Content]:
        paths = map((self.root + b"/").__add__, files.names.iter_raw())
        sizes = files.sizes.tolist()
        system = access.file_system(self.root + b"/" + (files.names.raw(0) if len(files) else b""))
        contents = system.read_files(zip(paths, sizes, files.stamps.tolist(), strict=True))
        for content, size in zip(contents, sizes, strict=True):
            was_never_there = not size and isinstance(content, Rejected) and content.fault == Fault.MISSING
            yield Rejected(Fault.DANGLING) if was_never_there else content


def scan_folder(
    root: Path, report: ScanReport, outputs: Collection[Path] = (), within: Collection[str] | None = None
) -> Tree:
    """List the images below `root`, leaving out the folders in `outputs` and any other pixmill dataset.

    With `within`, only the folders on the way to those, and below them, are listed. Each ends in a slash.
    """
    try:
        return _Walk(root, report, outputs, within).run()
    except OSError as error:
        raise SourceError(
            f"{printable(os.fsdecode(error.filename or root))}: cannot be listed ({error.strerror}); "
            "make it readable or move it out of the source"
        ) from None


class _Walk:
    """Walks a folder and collects its files, skipping hidden files, outputs and link loops."""

    def __init__(
        self, root: Path, report: ScanReport, outputs: Collection[Path], within: Collection[str] | None
    ) -> None:
        self._shown = root
        self._within = None if within is None else tuple(map(class_name, within))
        self._root = access.absolute(root)
        self._report = report
        self._outputs = _identities(outputs)
        # A link to a folder above the source is a loop too.
        self._seen = _identities(() if is_remote(root) else Path(access.resolve(root)).parents)
        self._builder = TreeBuilder()
        self._others = TreeBuilder()
        self._folders: list[bytes] = [b""]
        self._links: deque[bytes] = deque()
        self._dangling: list[bytes] = []
        self._repeats: list[bytes] = []
        self._datasets: list[bytes] = []
        self._positions, self._is_sorted = array("q"), True

    def run(self) -> Tree:
        access.file_system(self._root).will_walk(self._root)
        # Links wait until the real folders are done, so a folder that both reach keeps its real name.
        while self._folders or self._links:
            self._visit(self._folders.pop() if self._folders else self._links.popleft())
        self._warn(self._dangling, "dangling link", "")
        self._warn(self._repeats, "link", " to a folder that is read already")
        container = FolderFiles(self._root)
        tree = replace(self._builder.finish(container), others=self._others.finish(container).images)
        if not self._is_sorted:
            tree = tree.take(np.lexsort((np.frombuffer(self._positions, np.int64), tree.folder_of)))
        return self._without_output_holders(tree)

    def _visit(self, folder: bytes) -> None:
        if folder and self._within is not None:
            own = class_name(decode(folder)) + "/"
            if not own.startswith(self._within) and not any(each.startswith(own) for each in self._within):
                return
        path = self._root + b"/" + folder
        identity = access.stat(path).identity
        if folder and (identity in self._outputs or _is_dataset(path)):
            self._datasets.append(folder)
            return
        if identity in self._seen:
            self._repeats.append(folder)
            self._report.ignored["repeated link"] += 1
            return
        if folder.count(b"/") >= MAX_DEPTH:
            raise SourceError(f"{printable(self._shown)}: folders nest deeper than {MAX_DEPTH} levels; flatten them")
        self._seen.add(identity)
        number, prefix = self._builder.folder(folder), folder + b"/" if folder else b""
        others = []
        for count, page in enumerate(access.file_system(path).list(path)):
            self._add_files(page, prefix, number)
            self._is_sorted &= not count
            others += page.others
        folders = []
        for name, kind in sorted(others, key=lambda other: other[0]):
            if is_hidden(name):
                self._report.ignored["hidden"] += 1
            elif kind is FileKind.FOLDER:
                folders.append(prefix + name)
            else:
                self._add_irregular(prefix + name, kind, number)
        self._folders += reversed(folders)

    def _add_files(self, page: Page, prefix: bytes, folder: int) -> None:
        is_image = np.array(
            [name[name.rfind(b".") :].lower() in _ENDINGS and name[:1] != b"." for name in page.names], bool
        )
        odd = {row: page.names[row] for row in np.flatnonzero(~is_image).tolist() if not is_hidden(page.names[row])}
        if hidden := len(is_image) - int(is_image.sum()) - len(odd):
            self._report.ignored["hidden"] += hidden
        doubtful = [row for row, name in odd.items() if formats.extension(name) not in formats.RAW_EXTENSIONS]
        paths = (self._root + b"/" + prefix + odd[row] for row in doubtful)
        heads = access.file_system(self._root).read_heads(paths, formats.HEAD_BYTES)
        is_image[doubtful] = [formats.sniff(head) is not None for head in heads]
        others = [row for row in odd if not is_image[row]]
        self._report.ignored.update(ignored_kind(formats.extension(odd[row])) for row in others)
        order = np.argsort(page.positions, kind="stable")
        rows = order[is_image[order]]
        self._positions.frombytes(page.positions[rows].astype(np.int64).tobytes())
        self._builder.add_files(prefix, folder, page, rows)
        if others:
            self._others.add_files(prefix, folder, page, np.array(others))

    def _add_irregular(self, path: bytes, kind: FileKind, folder: int) -> None:
        if kind is FileKind.DANGLING_LINK:
            self._dangling.append(path)
        if kind is FileKind.FOLDER_LINK:
            self._links.append(path)
        elif kind is FileKind.SPECIAL:
            self._report.ignored["special file"] += 1
        elif formats.extension(path) in formats.EXTENSIONS:
            self._builder.add(path, folder, 0, 0)  # Reading it fails later, and gives it a row among the rejects.
            self._positions.append(0)
        else:
            self._report.ignored["dangling link"] += 1

    def _warn(self, paths: list[bytes], noun: str, rest: str) -> None:
        if paths:
            names = examples(map(decode, sorted(paths)), len(paths))
            self._report.warnings.append(f"{printable(self._shown)} has {counted(len(paths), noun)}{rest}: {names}")

    def _without_output_holders(self, tree: Tree) -> Tree:
        """Hide the folders that hold only outputs, so that they do not become empty classes."""
        ways = [tuple(decode(path).split("/")) for path in self._datasets]
        holders = {way[:depth] for way in ways for depth in range(1, len(way))}
        if holders:
            holders -= {tree.folders[number] for number in np.unique(tree.folder_of)}
        return replace(tree, folders=[() if folder in holders else folder for folder in tree.folders])


def _identities(paths: Iterable[Path]) -> set[Hashable]:
    return {access.stat(path).identity for path in paths if access.kind_of(path)}


def _is_dataset(path: bytes) -> bool:
    return all(access.kind_of(path + name) for name in (b"/manifest.json", b"/label_map.json", b"/SHA256SUMS"))
