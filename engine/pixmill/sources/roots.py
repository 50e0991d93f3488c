"""Opens the folders, archives and files that descriptions start from, and lists each once, only as far as needed."""

import os
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from pixmill.base import formats
from pixmill.base.arrays import Ints
from pixmill.base.columns import sorted_distinct
from pixmill.base.display import byte_size, counted, examples, printable
from pixmill.base.errors import SourceError
from pixmill.base.faults import Rejected
from pixmill.base.text import decode_text
from pixmill.sources.fs import access
from pixmill.sources.fs.folder import scan_folder
from pixmill.sources.fs.protocol import FileKind
from pixmill.sources.fs.tree import Tree, with_suffix
from pixmill.sources.listing import Listing
from pixmill.sources.naming import ARCHIVE_SUFFIXES, PARQUET_SUFFIXES, archive_stem
from pixmill.sources.paths import find, relative
from pixmill.sources.report import ScanReport
from pixmill.system.paths import absolute

MAX_FILE_BYTES = 2 << 30
_HEAD_BYTES = 512
_MOST_ILLUSTRATIONS = 20


class Root:
    """A folder, archive or file that a description's paths start from. It is listed lazily."""

    def __init__(self, path: Path, outputs: Collection[Path] = (), encoding: str | None = None) -> None:
        self.path, self.is_folder = path, access.is_folder(path)
        self._outputs, self._encoding = outputs, encoding
        self._within: Collection[str] | None = None
        self._raw: dict[str, bytes] = {}
        self.report = ScanReport()
        """The notes and warnings from listing it."""
        self.parsed: dict[Hashable, Any] = {}
        """A cache of parsed tables and annotation files, shared by the proposers and the interpreter."""

    @property
    def name(self) -> str:
        """What a dataset calls this source."""
        if self.is_folder:
            return Path(access.resolve(self.path)).name or "root"
        return archive_stem(self.path.name).removesuffix(".parquet")

    @cached_property
    def place(self) -> str:
        """Its absolute path, which for an archive is that of the folder it would unpack to."""
        return absolute(self.path if self.is_folder else self.path.with_name(archive_stem(self.path.name)))

    @property
    def is_listed(self) -> bool:
        return "outer" in vars(self)

    def cover(self, folders: Collection[str]) -> None:
        """Limit the listing to these folders, their parents and their contents. "" stands for the whole root."""
        if self.is_listed:
            if self._within is None or all(f"{each}/".startswith(tuple(self._within)) for each in folders):
                return
            folders = {*folders, *(each.removesuffix("/") for each in self._within)}
            for name in ("outer", "inner", "tree"):
                vars(self).pop(name, None)
            self.report = ScanReport()
        self._within = None if "" in folders or not self.is_folder else {f"{each}/" for each in folders}

    def is_named(self, *suffixes: bytes) -> bool:
        """Return whether this is a file with one of these endings, which are in lower case."""
        return not self.is_folder and os.fsencode(self.path.name).lower().endswith(suffixes)

    @cached_property
    def head(self) -> bytes:
        """The first bytes of a file."""
        if self.is_folder:
            return b""
        from pixmill.sources.fs.archives.index import naming_errors

        with naming_errors(str(self.path)):
            return access.read_head(self.path, _HEAD_BYTES)

    @cached_property
    def outer(self) -> Tree | None:
        """The files of the folder or archive, without opening the archives in it. None for any other file."""
        if self.is_folder:
            return self._without_illustrations(scan_folder(self.path, self.report, self._outputs, self._within))
        from pixmill.sources.fs.archives import index, nesting

        if index.is_archive(self.head) or (self.is_named(*ARCHIVE_SUFFIXES) and not refusal_of(self.head)):
            return self._without_illustrations(nesting.scan_archive(self.path, self.report, self._encoding))
        return None

    @cached_property
    def inner(self) -> Sequence[tuple[str, Tree]]:
        """The path and tree of each archive inside a root that has no images of its own."""
        if not self.outer or len(self.outer.paths) or not len(archives_in(self.outer)):
            return ()
        from pixmill.sources.fs.archives.nesting import open_inner

        return open_inner(self.outer, str(self.path), self.report, self._encoding)

    @cached_property
    def tree(self) -> Tree:
        """The root as if it were unpacked, with each of `inner` as a folder. Raises for a file that is no archive."""
        shown = printable(self.path)
        if self.outer is None:
            is_image = formats.sniff(self.head)
            what = "one image" if is_image else "not a folder, a zip, a tar, a Parquet file or a label table"
            refusal = refusal_of(self.head) or f"is {what}; pass the folder that holds the class folders"
            raise SourceError(f"{shown}: {refusal}")
        if self.inner:
            from pixmill.sources.fs.archives.nesting import graft

            self.report.notes.append(f"{shown}: read {counted(len(self.inner), 'archive')} inside it as folders")
            return graft(self.outer, self.inner, str(self.path))
        for files, noun in ((archives_in(self.outer), "archive"), (parquets_in(self.outer), "Parquet file")):
            if len(files) and len(self.outer.paths):
                self.report.warnings.append(
                    f"{shown} has images of its own, so it left {counted(len(files), noun)} unopened "
                    f"({examples(sorted(files.names), len(files))}); to read such files, pass them as sources"
                )
        return self.outer

    def _without_illustrations(self, tree: Tree) -> Tree:
        """Leave out the few figures that a published dataset often has beside its much larger shards."""
        if not 0 < len(tree.paths) <= _MOST_ILLUSTRATIONS or len(sorted_distinct(tree.folder_of)) > 1:
            return tree
        archives, parquets = archives_in(tree), parquets_in(tree)
        packages = parquets if len(parquets) or len(archives) < 2 else archives
        if packages.sizes.sum() <= 10 * tree.images.sizes.sum():
            return tree
        self.report.ignored["image beside the data files"] += len(tree.paths)
        names = examples(sorted(tree.paths), len(tree.paths))
        self.report.warnings.append(f"{printable(self.path)}: read its data files, and left out {names}")
        return replace(tree.take(slice(0)), folders=[()])

    def shown(self, name: str) -> str:
        return printable(self.path / name)

    def has_file(self, name: str) -> bool:
        """Return whether the root has a non-image file of this name, without listing a folder for that."""
        if name in self._raw or (self.is_folder and not self.is_listed):
            return name in self._raw or access.kind_of(self.path / name) not in (None, FileKind.FOLDER)
        return find([name], self.tree.others.names)[0] >= 0 or (self.is_folder and access.is_file(self.path / name))

    def load(self, names: Iterable[str]) -> None:
        """Read some files for `read` in one pass, which is all that a compressed tar allows."""
        if (self.is_listed or not self.is_folder) and (wanted := [name for name in names if name not in self._raw]):
            others = self.tree.others
            rows = find(wanted, others.names)
            files = others.take(others.in_reading_order(rows[rows >= 0]))
            files = files.take(files.sizes <= MAX_FILE_BYTES)
            self._raw.update(pair for pair in zip(files.names, files.read(), strict=True) if isinstance(pair[1], bytes))  # type: ignore[misc]

    def read(self, name: str) -> bytes:
        self.load([name])
        if name not in self._raw:
            if not self.is_folder:
                raise SourceError(f"{self.shown(name)}: is absent, damaged, or larger than {byte_size(MAX_FILE_BYTES)}")
            self._raw[name] = access.read_whole(self.path / name, MAX_FILE_BYTES)
        return self._raw[name]

    def forget(self, name: str) -> None:
        """Free the bytes of a file that is of no further use."""
        self._raw.pop(name, None)

    def text(self, name: str, encoding: str | None = None) -> str:
        return decode_text(self.read(name), self.shown(name), encoding)[0]


@dataclass
class Roots:
    """The roots that one scan has opened."""

    outputs: Collection[Path] = ()
    """The output folders, which are skipped."""
    encoding: str | None = None
    """The encoding of the names in a zip."""
    matchers: dict[Hashable, Any] = field(default_factory=dict)
    """The index of each set of images that a table has been joined to."""
    _open: dict[Path, Root] = field(default_factory=dict)

    def open(self, path: str | Path) -> Root:
        if (path := Path(path)) not in self._open:
            self._open[path] = Root(path, self.outputs, self.encoding)
        return self._open[path]


def archives_in(tree: Tree) -> Listing:
    return with_suffix(tree.others, ARCHIVE_SUFFIXES)


def parquets_in(tree: Tree) -> Listing:
    """Return the Parquet files, except the tables of URLs that img2dataset puts beside each tar."""
    files = with_suffix(tree.others, PARQUET_SUFFIXES)
    stems = set(map(archive_stem, archives_in(tree).names)) if len(files) else ()
    return files.take(np.array([name.rpartition(".")[0] not in stems for name in files.names], bool))


def refusal_of(head: bytes) -> str | None:
    """Return why a file cannot be a source, if its first bytes show a common mistake."""
    refusals: dict[bytes | tuple[bytes, ...], str] = {
        b"7z\xbc\xaf": "is a 7z archive, which pixmill does not read; unpack it",
        b"Rar!": "is a RAR archive, which pixmill does not read; unpack it",
        b"version https://git-lfs": "is a Git LFS pointer; run `git lfs pull`",
        (b"<!doctype html", b"<!DOCTYPE html"): "is a web page, as from a failed download; download it again",
    }
    return next((refusal for magic, refusal in refusals.items() if head.startswith(magic)), None)


def texts_of(files: Listing, top: str, limit: int) -> Iterator[tuple[str, str | SourceError]]:
    """Yield each file's path from the folder `top`, and its text or the reason that it has none."""
    is_small = files.sizes <= limit
    contents = files.take(is_small).read()
    for name, fits in zip(files.keys, is_small.tolist(), strict=True):
        shown = printable(name := relative(name, top))
        try:
            if not fits:
                raise SourceError(f"{shown}: is larger than {byte_size(limit)}; check the file")
            if not isinstance(content := next(contents), bytes):
                raise SourceError(
                    f"{shown}: cannot be read ({content if isinstance(content, Rejected) else 'no text'})"
                )
            yield name, decode_text(content, shown)[0]
        except SourceError as error:
            yield name, error


def sample_texts(files: Listing, limit: int, count: int = 64) -> Iterator[str]:
    """Yield the texts of a sample of the files, including the largest. The sample does not depend on their order."""
    filled: Ints = np.flatnonzero((files.sizes > 0) & (files.sizes <= limit))
    drawn = filled[np.argsort(files.names.hashes()[filled])]
    largest = drawn[np.argsort(-files.sizes[drawn], kind="stable")[: count // 8]]
    chosen = files.take(np.union1d(drawn[:count], largest))
    return (text for _, text in texts_of(chosen, "", limit) if isinstance(text, str))
