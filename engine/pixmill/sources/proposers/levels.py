"""Works out which level of a tree's folders holds the splits, which the classes, and which means nothing."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from pixmill.base.columns import run_starts
from pixmill.base.display import examples, natural_key, printable, quoted
from pixmill.base.errors import SourceError
from pixmill.settings.command import AmbiguityError, Flags
from pixmill.settings.recipe import SPLIT_NAMES
from pixmill.sources.description.patterns import escape
from pixmill.sources.fs.tree import Folder, Tree
from pixmill.sources.labels import class_name
from pixmill.sources.proposers import folder_kinds as kinds
from pixmill.sources.split_words import (
    TRAIN,
    speaks_of_split,
    split_and_rest,
    split_folders,
    splits_among,
    subject,
    sure_short_splits,
)

_MOST_JUDGED = 1000
CLASS, DEEP_CLASS = "{class}", "{class:**}"


class Meaning(NamedTuple):
    """The split and class that a folder gives its images."""

    split: int = -1
    name: str | None = None
    """Their class."""
    left_out: str = ""
    """Why they are not read."""
    depth: int = -1
    """The place in the path of the folder that names the class."""
    token: str = CLASS
    """What stands for that folder in a pattern."""


OUTSIDE = Meaning(left_out="outside the split folders")
MASKS = Meaning(left_out="in a folder of masks")


@dataclass(frozen=True)
class Layout:
    """The meaning of every folder of a tree."""

    wrapper: Folder
    meanings: Sequence[Meaning]
    """One for each of the tree's folders."""
    parts: Sequence[str] = ()
    """The folders that stand where classes would, and only cut the set into pieces."""
    ambiguity: AmbiguityError | None = None
    """The error to raise unless the labels come from elsewhere."""
    parts_may_be_classes: bool = False
    """Whether some parts are named after more than their place in storage, as `2019` and `patient7` are."""
    parts_are_classes: bool = False
    """Whether they are plain class folders, unless something else gives the labels."""

    @property
    def classes(self) -> set[str]:
        return {meaning.name for meaning in self.meanings if meaning.name is not None}


def without_class(pattern: str) -> str:
    """Return a pattern with a wildcard in place of its class folder."""
    return pattern.replace(CLASS, "*").replace(DEEP_CLASS, "**")


def stated_layout(layouts: Sequence[Layout]) -> Flags:
    """Return the `--layout` that confirms the folders as they were read."""
    have_splits = all(any(meaning.split >= 0 for meaning in layout.meanings) for layout in layouts)
    return {"layout": "splits" if have_splits else "classes"}


def splits_or_classes(shown: str, splits: Collection[str], others: Collection[str]) -> AmbiguityError:
    return AmbiguityError(
        f"{shown}: {examples(sorted(splits), len(splits))} may be splits or classes, since they stand "
        f"beside {examples(sorted(others), len(others))}; choose with --layout splits or --layout classes",
        {"to read only the split folders": {"layout": "splits"}, "to make each folder a class": {"layout": "classes"}},
    )


def find_levels(tree: Tree, shown: str, mode: str = "auto", known: Collection[str] = ()) -> Layout:
    """Return the meaning of each folder. `mode` is `--layout`, and a folder named like a `known` class is one."""
    return _Levels(tree, printable(shown), mode, known).layout()


def _token(name: str) -> str:
    """Return `train_{class}` for `train_cats`."""
    return re.sub("(?i)" + ".?".join(map(re.escape, subject(name).split("_"))), CLASS, escape(name), count=1)


def _are_scenes(meanings: list[Meaning]) -> bool:
    """Return whether a set with masks has each folder in one split only, as its cities or videos would be."""
    named = {meaning for meaning in meanings if meaning.name} if MASKS in meanings else set()
    are_apart = len({meaning.name for meaning in named}) == len(named)
    return are_apart and len({meaning.split for meaning in named}) > 1


class _Levels:
    """Descends a tree from its top, and decides what each level of folders means."""

    def __init__(self, tree: Tree, shown: str, mode: str, known: Collection[str]) -> None:
        self._tree, self._shown, self._mode, self._known = tree, shown, mode, set(known)
        starts = run_starts(tree.folder_of)
        numbers, firsts = np.unique(tree.folder_of[starts], return_index=True)
        self._filled = {tree.folders[n]: row for n, row in zip(numbers.tolist(), starts[firsts].tolist(), strict=True)}
        self._inner: defaultdict[Folder, dict[str, int]] = defaultdict(dict)
        """For each folder, its subfolders that lead to images, each with the index of one such image."""
        for folder, row in self._filled.items():
            while folder and folder[-1] not in (inner := self._inner[above := folder[:-1]]):
                inner[folder[-1]], folder = row, above
        self._found: dict[Folder, Meaning] = {}
        self._stated: dict[Folder, Meaning] = {}
        """Meanings that apply to a folder and everything below it."""
        self._holders: dict[Folder, int] = {}
        """The folders in which any other folder is a class, with their splits."""
        self._parts: set[str] = set()
        self._sure_parts: set[str] = set()
        """The parts that their files show to be shards or videos."""
        self._ambiguity: AmbiguityError | None = None
        self._wrapper: Folder = ()
        self._are_leaves = True

    def layout(self) -> Layout:
        if self._mode == "classes":
            return self._top_folders()
        while top := self._wrapper_in(self._wrapper):
            self._wrapper = (*self._wrapper, top)
        self._descend(self._wrapper, -1)
        meanings = [*map(self._meaning, self._tree.folders)]
        if self._mode == "splits" and all(meaning.split < 0 for meaning in meanings):
            raise SourceError(f"{self._shown}: has no train, val or test folder; leave out --layout splits")
        if self._mode == "auto" and _are_scenes(meanings) and not self._known:
            self._sure_parts.update(meaning.name for meaning in meanings if meaning.name)
            self._parts |= self._sure_parts
            meanings = [meaning._replace(name=None, depth=-1, token=CLASS) for meaning in meanings]
        may_be_classes = not all(map(kinds.is_storage, self._parts - self._sure_parts))
        are_classes = self._are_leaves and not self._sure_parts and all(map(kinds.names_a_thing, self._parts))
        return Layout(
            self._wrapper, meanings, sorted(self._parts, key=natural_key), self._ambiguity, may_be_classes, are_classes
        )

    def _top_folders(self) -> Layout:
        """Return the layout in which the first folders that differ, or that hold images, are the classes."""
        while len(tops := self._inner[self._wrapper]) == 1 and self._wrapper not in self._filled:
            if (
                (way := (*self._wrapper, *tops)) in self._filled
                or way[-1].lower() in SPLIT_NAMES
                or class_name(way[-1]) in self._known
            ):
                break
            self._wrapper = way
        self._holders[self._wrapper] = -1
        return Layout(self._wrapper, [*map(self._meaning, self._tree.folders)])

    def _meaning(self, folder: Folder) -> Meaning:
        if folder in self._stated:
            return self._stated[folder]
        if folder in self._holders:
            return Meaning(self._holders[folder])
        if not folder:
            return OUTSIDE
        above, name = folder[:-1], folder[-1]
        if above in self._holders and above not in self._stated:
            is_class = name in self._inner[above] or not (kinds.holds_meta_files(name) or kinds.is_plain(name))
            return (
                Meaning(self._holders[above], class_name(name), depth=len(above))
                if is_class
                else Meaning(self._holders[above])
            )
        if above not in self._found:
            self._found[above] = self._meaning(above)
        return self._found[above]

    @cached_property
    def _with_siblings(self) -> set[str]:
        return {name for inner in self._inner.values() if len(inner) > 1 for name in inner}

    def _pictures_in(self, folder: Folder) -> dict[str, int]:
        """Return the subfolders that lead to images other than masks."""
        inner = self._inner[folder]
        if not 1 < len(inner) < 20:
            return inner
        said = {name: self._said(folder, name) for name in inner}
        found = kinds.mask_folders(inner) or kinds.mask_folders([*said.values()])
        masks = {name for name in inner if name in found or said[name] in found} - self._known
        self._stated.update({(*folder, name): MASKS for name in masks})
        return {name: row for name, row in inner.items() if name not in masks}

    def _said(self, folder: Folder, name: str) -> str:
        """Return a name without its parent split's prefix: `Image` for `Set-TR/Set-TR-Image`.

        Other prefixes stay, since `face/face_mask` may be a kind of face.
        """
        is_repeated = folder and speaks_of_split(folder[-1])
        rest = name.removeprefix(folder[-1]) if is_repeated else name
        return rest[1:] if rest != name and rest[:1] in ("-", "_", " ") else name

    def _wrapper_in(self, folder: Folder) -> str | None:
        tops = self._pictures_in(folder)
        if len(tops) != 1 or folder in self._filled:
            return None
        (top,) = tops
        way = (*folder, top)
        if top.lower() in SPLIT_NAMES or class_name(top) in self._known:
            return None
        if kinds.is_plain(top) or (len(self._inner[way]) > 1 and way not in self._filled):
            return top
        # An empty folder beside it makes it a class. One with lists or annotations does not.
        depth, start = len(folder), "".join(f"{name}/" for name in folder)
        siblings = {other[depth] for other in self._tree.folders if len(other) > depth and other[:depth] == folder}
        siblings = {name for name in siblings - {top} if not kinds.holds_meta_files(name)}
        if siblings:
            siblings -= {name.removeprefix(start).partition("/")[0] for name in self._tree.others.names}
        return None if siblings else top

    def _descend(self, folder: Folder, split: int) -> None:
        tops = self._pictures_in(folder)
        if split < 0 and (splits := self._splits_in(folder, tops)):
            self._take_splits(folder, tops, splits)
        elif not tops or (self._known and not self._known.isdisjoint(map(class_name, tops))):
            self._take_classes(folder, tops, split, is_sure=True)
        elif self._is_filler(folder, tops) or self._are_parts(folder, tops):
            self._stated[folder] = Meaning(split)
            for top in tops:
                self._descend((*folder, top), split)
        elif len(tops) < _MOST_JUDGED and kinds.is_index({top: self._inner[(*folder, top)] for top in tops}):
            self._stated[folder], depth = Meaning(split), len(folder)
            for way in self._filled:
                if way[:depth] == folder and len(way) > depth + 1:
                    self._stated[way] = Meaning(
                        split, class_name("/".join(way[depth + 1 :])), "", depth + 1, DEEP_CLASS
                    )
        else:
            self._take_classes(folder, tops, split, is_sure=self._mode == "splits")

    def _is_filler(self, folder: Folder, tops: Collection[str]) -> bool:
        """Return whether a split or part has a lone folder that adds nothing, as `val/images` does."""
        if len(tops) != 1 or folder == self._wrapper:
            return False
        (top,) = tops
        way = (*folder, top)
        if kinds.is_plain(self._said(folder, top)) or top == folder[-1]:
            return True
        if top in self._with_siblings and top not in folder:
            return False
        is_named = kinds.is_unlabelled(top) or split_and_rest(top)[0] >= 0
        return is_named or (len(self._inner[way]) > 1 and way not in self._filled)

    def _are_parts(self, folder: Folder, tops: dict[str, int]) -> bool:
        some = dict(islice(tops.items(), _MOST_JUDGED))
        files = {
            top: path.rpartition("/")[2] for top, path in zip(some, self._tree.paths[[*some.values()]], strict=True)
        }
        start = "".join(name for name in folder if name in self._parts)  # As in `a/b/ab12.jpg`.
        are_shards = start and all(file.startswith(start + top) and len(top) < 3 for top, file in files.items())
        if self._mode == "splits" or not (are_shards or kinds.are_parts(files)):
            return False
        are_leaves = not any(self._inner.get((*folder, top)) for top in tops)
        if are_leaves and all(map(kinds.is_titled, tops)):
            return False
        if are_shards or all(map(kinds.is_shard, files, files.values())):
            self._sure_parts.update(tops)
        self._parts.update(tops)
        self._are_leaves &= are_leaves
        return True

    def _splits_in(self, folder: Folder, tops: Collection[str]) -> dict[str, int]:
        if not (named := splits_among(tops)):
            return self._short_splits_in(folder, tops)
        splits = split_folders(tops, any(self._inner[(*folder, top)] for top in tops))
        rest = [top for top in tops if top not in named]
        endings = {re.sub("^[a-z]+", "", top) for top in tops}
        are_held_out = all(split > TRAIN and not subject(top) for top, split in named.items())
        if len(rest) == len(endings) == 1 and kinds.is_plain(rest[0]) and are_held_out:
            return {**named, rest[0]: TRAIN}  # Only the held-out folders say what they are.
        if self._mode == "splits":
            return splits
        splits = {top: n for top, n in splits.items() if top not in self._known or (*folder, top) not in self._filled}
        others = [top for top in tops if top not in splits]
        if len(splits) == 1 and (*folder, *splits) in self._filled and not all(map(kinds.is_unlabelled, others)):
            return {}  # Pictures of trains, beside those of cars and buses.
        return splits

    def _short_splits_in(self, folder: Folder, tops: Collection[str]) -> dict[str, int]:
        if len(tops) > 3 or not self._known.isdisjoint(tops):
            return {}
        have_masks = all(len(self._pictures_in(way := (*folder, top))) < len(self._inner[way]) for top in tops)
        return sure_short_splits(tops, may_be_classes=self._mode == "auto" and not have_masks)

    def _take_splits(self, folder: Folder, tops: Collection[str], splits: dict[str, int]) -> None:
        others = [top for top in tops if top not in splits]
        if self._mode == "auto" and not all(map(kinds.is_unlabelled, others)):
            raise splits_or_classes(self._shown, splits, others)
        self._stated[folder] = Meaning()
        self._stated.update({(*folder, top): OUTSIDE for top in others})
        # `train_cats` and `train_dogs` beside `test_cats` and `test_dogs`.
        subjects = Counter(map(subject, splits))
        name_classes = len(subjects) > 1 and min(subjects.values()) > 1 and all(subjects)
        for top, split in splits.items():
            if name_classes and not self._inner[(*folder, top)]:
                self._stated[(*folder, top)] = Meaning(split, subject(top), "", len(folder), _token(top))
            else:
                self._descend((*folder, top), split)

    def _take_classes(self, folder: Folder, tops: Collection[str], split: int, is_sure: bool) -> None:
        self._holders[folder] = split
        inner = {top: self._pictures_in(way) for top in tops if (way := (*folder, top)) in self._inner}
        if not tops or sum(map(bool, inner.values())) < len(tops):
            return
        spread = Counter(chain.from_iterable(inner.values()))
        splits = split_folders(spread, are_deep=False) if split < 0 and len(spread) < _MOST_JUDGED else {}
        ways = ((*folder, top, name) for top in tops for name in inner[top])
        if len(splits) == len(spread):
            self._stated.update(
                stated := {way: Meaning(splits[way[-1]], class_name(way[-2]), depth=len(folder)) for way in ways}
            )
            lower = {name for way in stated for name in self._pictures_in(way)}
            if not is_sure and len(lower) > 1 and not kinds.are_parts(dict.fromkeys(lower, "")):
                self._note_ambiguous_level(folder, tops, lower, 2)
            return
        distance = 1
        if len(spread) == 1:  # Each has the one folder `images`.
            spread, distance = Counter(name for way in ways for name in self._pictures_in(way)), 2
        shared = [name for name, count in spread.items() if count > 1 and 2 * count > len(tops)]
        is_alike = len(shared) > 1 and 2 * len(shared) >= len(spread)
        if is_alike and not is_sure and not kinds.are_parts(dict.fromkeys(shared, "")):
            self._note_ambiguous_level(folder, tops, shared, distance)

    def _note_ambiguous_level(
        self, folder: Folder, upper: Collection[str], lower: Collection[str], distance: int
    ) -> None:
        depth = len(folder) - len(self._wrapper)
        first, second = (examples(sorted(names, key=natural_key), len(names)) for names in (upper, lower))
        choices: dict[str, Flags] = {
            f"for the classes {names}": {"label_pattern": "^" + "[^/]+/" * level + "([^/]+)/"}
            for names, level in ((first, depth), (second, depth + distance))
        }
        if distance == 1 and not all(map(str.isdigit, [*upper, *lower])):  # `7/1` would be two labels.
            choices["for a class for each subfolder"] = {"label_pattern": "^" + "[^/]+/" * depth + "([^/]+/[^/]+)/"}
        where = f" in {quoted('/'.join(folder))}" if depth else ""
        self._ambiguity = self._ambiguity or AmbiguityError(
            f"{self._shown}: the folders {first}{where} hold the same subfolders, so either level may be the classes",
            choices,
        )
