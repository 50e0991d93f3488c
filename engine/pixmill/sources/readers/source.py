"""A source as readers see it. It is listed once, and only if a reader asks."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pixmill.base.columns import sorted_distinct
from pixmill.base.display import counted, examples, printable
from pixmill.settings.command import Command
from pixmill.settings.recipe import Recipe
from pixmill.sources.fs import access
from pixmill.sources.fs.folder import scan_folder
from pixmill.sources.fs.tree import Tree, with_suffix
from pixmill.sources.labels import LabelRules
from pixmill.sources.listing import Listing
from pixmill.sources.naming import ARCHIVE_SUFFIXES, PARQUET_SUFFIXES, archive_stem
from pixmill.sources.report import ScanReport

if TYPE_CHECKING:
    from pixmill.sources.detection.box_file import BoxFile

_HEAD_BYTES = 512
_MOST_ILLUSTRATIONS = 20


@dataclass(frozen=True)
class Request:
    """What the user asked of all sources."""

    recipe: Recipe
    rules: LabelRules
    report: ScanReport
    outputs: Collection[Path] = ()
    has_tables: bool = False
    known_classes: Collection[str] = ()
    """Those of the dataset that is appended to."""
    coco_files: Mapping[Path, BoxFile] = field(default_factory=dict)
    """Those that the user named."""
    command: Command = field(default_factory=Command)
    masks: Mapping[Path, Sequence[Path]] = field(default_factory=dict)
    """What `--masks` names for each source."""
    is_for_dataset: bool = True
    """False where only the images' bytes are wanted, as in a benchmark."""

    @property
    def may_stop(self) -> bool:
        """Whether a doubt may stop the run. An append, or a rerun on an older dataset, keeps the stored reading."""
        return self.is_for_dataset and self.recipe.reading > 3 and self.command.name != "append"

    @property
    def is_open(self) -> bool:
        """Whether the source may say for itself what kind of target it has."""
        return self.recipe.task == "detect" and self.recipe.reading > 1

    @property
    def reads_cells(self) -> bool:
        """Whether tags, values or captions were asked for."""
        return self.recipe.task in ("multilabel", "values", "captions") or bool(self.recipe.source.label_columns)

    @property
    def seeks_boxes(self) -> bool:
        """Whether label files that nobody named may make a source a detection set."""
        is_decided = self.has_tables or self.coco_files or self.recipe.layout != "auto"
        is_decided = is_decided or (self.reads_cells and bool(self.recipe.source.target_columns))
        return self.recipe.reads_shapes and not is_decided


class Source:
    def __init__(self, path: Path, request: Request) -> None:
        self.path, self.request, self.report = path, request, request.report
        self.is_folder = access.is_folder(path)

    @property
    def listed(self) -> Tree | None:
        """`tree`, if a reader has asked for it."""
        return self.tree if "tree" in vars(self) else None

    def is_named(self, *suffixes: bytes) -> bool:
        """Whether the source is a file with one of these endings, which are in lower case."""
        return not self.is_folder and os.fsencode(self.path.name).lower().endswith(suffixes)

    def holds(self, *suffixes: bytes) -> bool:
        """Whether `tree` has images, and other files with one of these endings."""
        return bool(self.tree and len(self.tree.paths) and len(with_suffix(self.tree.others, suffixes)))

    def holds_only(self, *suffixes: bytes) -> bool:
        """Whether `outer` has no images, and files with one of these endings."""
        return bool(self.outer and not len(self.outer.paths) and len(with_suffix(self.outer.others, suffixes)))

    def has_folder(self, words: str) -> bool:
        """Whether the pattern `words` occurs in the name of one of `tree`'s folders, in any letter case."""
        names = {name for folder in self.tree.folders for name in folder} if self.tree else ()
        return bool(re.search(words, "/".join(names), re.IGNORECASE))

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
        """The folder or archive with the archives in it left shut. None for any other file."""
        if self.is_folder:
            return self._without_illustrations(scan_folder(self.path, self.report, self.request.outputs))
        from pixmill.sources.fs.archives import index, nesting

        if index.is_archive(self.head) or (self.is_named(*ARCHIVE_SUFFIXES) and not refusal_of(self.head)):
            tree = nesting.scan_archive(self.path, self.report, self.request.recipe.source.encoding)
            return self._without_illustrations(tree)
        return None

    @cached_property
    def inner(self) -> Sequence[tuple[str, Tree]]:
        """The path and tree of each archive inside a source that has no images of its own."""
        if not self.outer or len(self.outer.paths) or not len(archives_in(self.outer)):
            return ()
        from pixmill.sources.fs.archives.nesting import open_inner

        return open_inner(self.outer, str(self.path), self.report, self.request.recipe.source.encoding)

    @cached_property
    def tree(self) -> Tree | None:
        """The source as if it were unpacked, with each of `inner` as a folder."""
        shown = printable(self.path)
        if self.outer and self.inner:
            from pixmill.sources.fs.archives.nesting import graft

            self.report.notes.append(f"{shown}: read {counted(len(self.inner), 'archive')} inside it as folders")
            return graft(self.outer, self.inner, str(self.path))
        if self.outer and len(self.outer.paths):
            for files, noun in ((archives_in(self.outer), "archive"), (parquets_in(self.outer), "Parquet file")):
                if len(files):
                    self.report.warnings.append(
                        f"{shown} has images of its own, so it left {counted(len(files), noun)} unopened "
                        f"({examples(sorted(files.names), len(files))}); to read such files, pass them as sources"
                    )
        return self.outer

    def _without_illustrations(self, tree: Tree) -> Tree:
        """A published set often has a few figures, in one place, beside its much larger shards."""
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


def archives_in(tree: Tree) -> Listing:
    return with_suffix(tree.others, ARCHIVE_SUFFIXES)


def parquets_in(tree: Tree) -> Listing:
    """But for the files of addresses that img2dataset puts beside each tar."""
    files = with_suffix(tree.others, PARQUET_SUFFIXES)
    stems = set(map(archive_stem, archives_in(tree).names)) if len(files) else ()
    return files.take(np.array([name.rpartition(".")[0] not in stems for name in files.names], bool))


def refusal_of(head: bytes) -> str | None:
    """What is wrong with a file that people take for a source, by its first bytes."""
    refusals: dict[bytes | tuple[bytes, ...], str] = {
        b"7z\xbc\xaf": "is a 7z archive, which pixmill does not read; unpack it",
        b"Rar!": "is a RAR archive, which pixmill does not read; unpack it",
        b"version https://git-lfs": "is a Git LFS pointer; run `git lfs pull`",
        (b"<!doctype html", b"<!DOCTYPE html"): "is a web page, as from a failed download; download it again",
    }
    return next((refusal for magic, refusal in refusals.items() if head.startswith(magic)), None)
