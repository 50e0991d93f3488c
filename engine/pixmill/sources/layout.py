"""What a tree's folders mean: wrappers, splits and classes."""

import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pixmill.base.columns import TextColumn, encode, run_starts, sorted_distinct
from pixmill.base.display import counted, examples, natural_key, printable, quoted
from pixmill.base.errors import SourceError
from pixmill.settings.command import AmbiguityError, Flags
from pixmill.settings.recipe import SPLIT_NAMES
from pixmill.sources.folder_kinds import is_plain
from pixmill.sources.frozen import compact
from pixmill.sources.fs.tree import Folder, Tree
from pixmill.sources.listing import Listing
from pixmill.sources.naming import split_like
from pixmill.sources.report import ScanReport


class Meaning(NamedTuple):
    """Of a folder's images."""

    split: int = -1
    name: str | None = None
    """Their class."""
    left_out: str = ""
    """Why they are not read."""


OUTSIDE = Meaning(left_out="outside the split folders")
MASKS = Meaning(left_out="in a folder of masks")


@dataclass(frozen=True)
class Layout:
    wrapper: Folder
    meanings: Sequence[Meaning]
    """For each of the tree's folders."""
    parts: Sequence[str] = ()
    """The folders that stand where classes would, and only cut the set into pieces."""
    doubt: AmbiguityError | None = None
    """To be raised unless the labels come from elsewhere."""
    parts_may_be_classes: bool = False
    """Whether some parts are named after more than their place in storage, as `2019` and `patient7` are."""

    @property
    def classes(self) -> set[str]:
        return {meaning.name for meaning in self.meanings if meaning.name is not None}


def stated_layout(layouts: Sequence[Layout]) -> Flags:
    """Return the `--layout` that confirms the folders as they were read."""
    have_splits = all(any(meaning.split >= 0 for meaning in layout.meanings) for layout in layouts)
    return {"layout": "splits" if have_splits else "classes"}


def _by_top_folders(tree: Tree, wrapper: Folder, splits: Collection[str] = ()) -> Layout:
    """Beside the `splits` that hold images, an empty folder counts if it has a split's plain name."""

    def meaning(folder: Folder) -> Meaning:
        if folder[: len(wrapper)] != wrapper:
            return OUTSIDE
        inner, split = folder[len(wrapper) :], -1
        if inner and splits:
            if inner[0].lower() not in SPLIT_NAMES and inner[0] not in splits:
                return OUTSIDE
            inner, split = inner[1:], split_like(inner[0])
        return Meaning(split, class_name(inner[0]) if inner else None)

    return Layout(wrapper, [*map(meaning, tree.folders)])


def class_name(text: str) -> str:
    """One spelling for a name: macOS stores an accent apart from its letter."""
    return unicodedata.normalize("NFC", text)


def find_layout(tree: Tree, shown: str, mode: str = "auto", known: Collection[str] = ()) -> Layout:
    """The top folders are the splits or the classes. That is all of reading 1, and of `--layout classes`.

    `mode` is the value of `--layout`. A split folder or a `known` class is never a wrapper.
    """
    filled = {tree.folders[number] for number in sorted_distinct(tree.folder_of[run_starts(tree.folder_of)]).tolist()}
    wrapper: Folder = ()
    while True:
        depth = len(wrapper)
        tops = {folder[depth] for folder in filled if len(folder) > depth}
        if len(tops) != 1 or wrapper in filled:
            break
        (top,) = tops
        if top.lower() in SPLIT_NAMES or class_name(top) in known or (mode == "classes" and (*wrapper, top) in filled):
            break
        has_sibling = any(len(way) > depth and way[:depth] == wrapper and way[depth] != top for way in tree.folders)
        holds_classes = len({way[depth + 1 : depth + 2] for way in filled}) > 1 and (*wrapper, top) not in filled
        if has_sibling and not holds_classes:
            break
        wrapper = (*wrapper, top)

    splits = _split_folders(tops)
    if mode == "splits" and not splits:
        raise SourceError(f"{printable(shown)}: has no train, val or test folder; leave out --layout splits")
    if mode != "auto":
        return _by_top_folders(tree, wrapper, splits if mode == "splits" else ())
    splits = {top for top in splits if top not in known or (*wrapper, top) not in filled}
    if not splits or splits == tops:
        return _by_top_folders(tree, wrapper, splits)
    if len(splits) == 1 and (*wrapper, *splits) in filled:
        return _by_top_folders(tree, wrapper)  # Pictures of trains, beside those of cars and buses.
    raise splits_or_classes(printable(shown), splits, tops - splits)


def splits_or_classes(shown: str, splits: Collection[str], others: Collection[str]) -> AmbiguityError:
    return AmbiguityError(
        f"{shown}: {examples(sorted(splits), len(splits))} may be splits or classes, since they stand "
        f"beside {examples(sorted(others), len(others))}; choose with --layout splits or --layout classes",
        {"to read only the split folders": {"layout": "splits"}, "to make each folder a class": {"layout": "classes"}},
    )


def _split_folders(tops: Collection[str]) -> set[str]:
    """Longer names count only as a set with one for each split: `test1` and `test2` may well be classes."""
    alike = {top: split for top in tops if (split := split_like(top)) >= 0}
    if 1 < len(alike) == len(set(alike.values())):
        return set(alike)
    return {top for top in tops if top.lower() in SPLIT_NAMES}


def label_by_folder(tree: Tree, layout: Layout, shown: str, report: ScanReport) -> Listing:
    classes = tuple(sorted(layout.classes, key=natural_key))
    ids = {name: number for number, name in enumerate(classes)}
    splits = np.array([meaning.split for meaning in layout.meanings], np.int8)
    labels = np.array([-1 if meaning.name is None else ids[meaning.name] for meaning in layout.meanings], np.int32)

    keys = tree.paths
    if layout.wrapper:
        prefix = "/".join(layout.wrapper) + "/"
        length = len(encode(prefix))
        keys = TextColumn.of_bytes(path[length:] for path in tree.paths.iter_raw())
        mend = "" if classes or is_plain(layout.wrapper[-1]) else "; if it is a class, name it in --classes"
        report.notes.append(f"{printable(shown)}: skipped the wrapper folder {quoted(prefix)}{mend}")
    listing = replace(
        tree.images,
        keys=keys,
        classes=classes,
        labels=compact(labels[tree.folder_of]),
        splits=compact(splits[tree.folder_of]),
    )

    inside = np.array([not meaning.left_out for meaning in layout.meanings], bool)[tree.folder_of]
    if not inside.all():
        for reason in sorted({meaning.left_out for meaning in layout.meanings} - {""}):
            is_out = np.array([meaning.left_out == reason for meaning in layout.meanings])[tree.folder_of]
            if count := int(is_out.sum()):
                report.ignored[reason] += count
                names = examples(tree.paths[np.flatnonzero(is_out)[:3]], count)
                report.warnings.append(f"{printable(shown)}: left out {counted(count, 'image')} {reason}: {names}")
        listing = listing.take(inside)
    # A split folder that has no class folders at all is a contest's test set, and nothing is astray in it.
    unlabelled = np.flatnonzero(listing.labels < 0)
    strays = unlabelled[np.isin(listing.splits[unlabelled], [-1, *sorted_distinct(splits[labels >= 0])])]
    if classes and len(strays):
        report.warnings.append(
            f"{printable(shown)} has {counted(len(strays), 'image')} outside its class folders, kept with label -1: "
            + examples(listing.keys[strays[:3]], len(strays))
        )
    return listing
