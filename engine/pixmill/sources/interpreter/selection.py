"""Selects the files of a root that a part's patterns match, and records the names that each match gives."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from pixmill.base.arrays import Ints, Mask
from pixmill.base.columns import TextColumn
from pixmill.base.display import printable, quoted
from pixmill.base.errors import SourceError
from pixmill.sources.description.patterns import Names, Pattern
from pixmill.sources.description.schema import PartSpec
from pixmill.sources.frozen import compact
from pixmill.sources.fs.tree import Tree
from pixmill.sources.interpreter.texts import Texts
from pixmill.sources.listing import Listing
from pixmill.sources.paths import parents
from pixmill.sources.roots import Root

_SHOWN = 4


@dataclass(frozen=True)
class Paths:
    """Some paths with their folders."""

    paths: TextColumn
    folders: Sequence[str]
    folder_of: Ints

    @staticmethod
    def of(paths: TextColumn) -> "Paths":
        folders: dict[str, int] = {}
        numbers = [folders.setdefault(path.rpartition("/")[0], len(folders)) for path in paths]
        return Paths(paths, [*folders], np.array(numbers, np.int64))

    @staticmethod
    def of_images(tree: Tree) -> "Paths":
        return Paths(tree.paths, [*map("/".join, tree.folders)], tree.folder_of)

    def match(self, patterns: Sequence[Pattern], is_free: Mask | None = None) -> tuple[Ints, dict[str, Texts]]:
        """Return the number of the first pattern that each path matches, or -1, and the names that it gives."""
        which = np.full(len(self.paths), -1, np.int32)
        is_free = np.ones(len(which), bool) if is_free is None else is_free.copy()
        texts = defaultdict[str, list[str]](list)
        codes = {name: which.copy() for pattern in patterns for name in pattern.names}

        def record(found: Sequence[Names | None], places: Ints, rows: Ints) -> None:
            for name in next(filter(None, found), ()):
                codes[name][rows] = places + len(texts[name])
                texts[name] += (names[name] if names else "" for names in found)

        for number, pattern in enumerate(patterns):
            by_folder = [*map(pattern.match_folder, self.folders)]
            rows = np.flatnonzero(np.array([names is not None for names in by_folder], bool)[self.folder_of] & is_free)
            if not pattern.takes_any_name:
                by_file = [*map(pattern.match_name, self.paths[rows])]
                places = np.flatnonzero([names is not None for names in by_file])
                record(by_file, places, rows := rows[places])
            record(by_folder, self.folder_of[rows], rows)
            which[rows], is_free[rows] = number, False
        return which, {name: Texts(TextColumn.of(texts[name]), own) for name, own in codes.items()}


@dataclass(frozen=True)
class Selection:
    """The images that one part's patterns match."""

    listing: Listing
    """Its keys are the paths, and its splits those that the patterns are listed under."""
    names: dict[str, Texts]
    empty: Sequence[Names] = ()
    """What the patterns give for the folders that hold nothing."""
    excluded: Mask = field(default_factory=lambda: np.zeros(0, bool))
    is_matched: Mask = field(default_factory=lambda: np.zeros(0, bool))
    """`excluded` and `is_matched` have an item for each of the root's images."""


def select(files: Listing, paths: Paths, part: PartSpec, root: Root) -> Selection:
    """Return those of `files` that the part names. Raises `SourceError` if there are none."""
    patterns = [pattern for _, pattern in part.images]
    for pattern in patterns:
        if leaves_root(pattern.text):
            raise SourceError(f"{pattern.where}: {quoted(pattern.text)} leaves the root; set `root` to a folder above")
    excluded = paths.match(part.exclude)[0] >= 0
    which, names = paths.match(patterns, ~excluded)
    if not (is_matched := which >= 0).any() and len(files):
        raise no_match(patterns[0], "image", paths.paths, root)
    splits = compact(np.array([split for split, _ in part.images], np.int8)[which])
    names.setdefault("folder", Texts(TextColumn.of(paths.folders), paths.folder_of))
    listing = replace(files, splits=splits)
    if not is_matched.all():
        listing, names = listing.take(is_matched), {name: own.take(is_matched) for name, own in names.items()}
    return Selection(listing, names, (), excluded, is_matched)


def select_images(root: Root, part: PartSpec) -> Selection:
    tree = root.tree
    if not len(tree.paths):
        root.cover([""])
        tree = root.tree
    paths = Paths.of_images(tree)
    return replace(select(tree.images, paths, part, root), empty=[*_empty_folders(tree, paths, part)])


def _empty_folders(tree: Tree, paths: Paths, part: PartSpec) -> Iterator[Names]:
    """Yield the names that the patterns give for empty folders, so that an empty class keeps its id."""
    is_filled = np.bincount(tree.folder_of, minlength=len(tree.folders)) > 0
    if not (empty := {paths.folders[number] for number in np.flatnonzero(~is_filled).tolist()} - {""}):
        return
    for filled in ({paths.folders[number] for number in np.flatnonzero(is_filled).tolist()}, None):
        folders = {*map(posixpath.dirname, tree.others.names)} if filled is None else filled
        if not (empty := empty - folders - {above for folder in folders for above in parents(folder)}):
            return
    for folder in sorted(empty):
        if not any(pattern.takes_any_name and pattern.match_folder(folder) is not None for pattern in part.exclude):
            for _, pattern in part.images:
                if (names := pattern.match_folder(folder)) is not None:
                    if names != pattern.match_folder(posixpath.dirname(folder)):
                        yield names
                    break


def leaves_root(path: str) -> bool:
    return path.startswith(("/", "~/")) or os.path.isabs(path) or f"{posixpath.normpath(path)}/".startswith("../")


def no_match(pattern: Pattern, noun: str, paths: TextColumn, root: Root) -> SourceError:
    """Return the error for a pattern that matches nothing, with real paths below it."""
    if root.is_folder:
        root.cover([""])
        paths = root.tree.paths if noun == "image" else root.tree.others.names
    return SourceError(
        f"{pattern.where}: no {noun} in {printable(root.path)} matches the pattern"
        + beside(pattern.text, paths)
        + "\nA pattern begins at the root; `*` and `{name}` stay within one folder, and `**` passes any number"
    )


def beside(wanted: str, paths: TextColumn) -> str:
    """Return lines that show what was wanted above the most similar of some real paths."""
    from difflib import SequenceMatcher

    some = [*islice(paths[:: len(paths) // 300 + 1], 300)]
    some.sort(key=lambda path: (-SequenceMatcher(None, wanted[:200], path[:200]).ratio(), path))
    lines = [f"there is  {printable(path)}" for path in some[:_SHOWN]] or ["there are no such files"]
    return "".join(f"\n    {line}" for line in (f"wanted    {printable(wanted)}", *lines))
