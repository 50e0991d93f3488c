"""Works out which level of a tree's folders holds the splits, which the classes, and which means nothing."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from itertools import chain, islice

import numpy as np

from pixmill.base.columns import run_starts
from pixmill.base.display import examples, natural_key, printable, quoted
from pixmill.base.errors import SourceError
from pixmill.settings.command import AmbiguityError, Flags
from pixmill.settings.recipe import SPLIT_NAMES
from pixmill.sources.description.patterns import escape
from pixmill.sources.fs.tree import Folder, Tree
from pixmill.sources.labels import class_name
from pixmill.sources.proposers import folder_names as names
from pixmill.sources.proposers.draft import CLASS, DEEP_CLASS, Meaning
from pixmill.sources.split_words import (
    TRAIN,
    speaks_of_split,
    split_and_rest,
    split_folders,
    splits_among,
    subject,
    sure_short_splits,
)

OUTSIDE = Meaning(left_out="outside the split folders")
MASKS = Meaning(left_out="in a folder of masks")
_MOST_JUDGED = 1000


class Layout:
    """The meaning of every folder of a tree, found by descending from its top.

    `mode` is `--layout`, and a folder that is named like a `known` class is one.
    """

    def __init__(self, tree: Tree, shown: str, mode: str = "auto", known: Collection[str] = ()) -> None:
        self._tree, self._shown, self._mode, self._known = tree, printable(shown), mode, {*known}
        starts = run_starts(tree.folder_of)
        numbers, firsts = np.unique(tree.folder_of[starts], return_index=True)
        self._filled = {tree.folders[n]: row for n, row in zip(numbers.tolist(), starts[firsts].tolist(), strict=True)}
        self._inner: defaultdict[Folder, dict[str, int]] = defaultdict(dict)
        """For each folder, its subfolders that lead to images, each with the index of one such image."""
        for folder, row in self._filled.items():
            while folder and folder[-1] not in (inner := self._inner[above := folder[:-1]]):
                inner[folder[-1]], folder = row, above
        self._stated: dict[Folder, Meaning] = {}
        """Meanings that apply to a folder and everything below it."""
        self._holders: dict[Folder, int] = {}
        """The folders in which any other folder is a class, with their splits."""
        self.wrapper: Folder = ()
        self.parts: dict[str, bool] = {}
        """The folders that stand where classes would and only cut the set into pieces, with whether that is sure."""
        self.ambiguity: AmbiguityError | None = None
        """The error to raise unless the labels come from elsewhere."""
        while top := self._wrapper_in(self.wrapper):
            self.wrapper = (*self.wrapper, top)
        if mode == "classes":
            self._holders[self.wrapper] = -1
        else:
            self._descend(self.wrapper, -1)
        self.meanings = [*map(self._meaning, tree.folders)]
        """One for each of the tree's folders."""
        if mode == "splits" and all(meaning.split < 0 for meaning in self.meanings):
            raise SourceError(f"{self._shown}: has no train, val or test folder; leave out --layout splits")
        # In a set with masks, folders that each lie in one split only are its cities or videos.
        named = {meaning for meaning in self.meanings if meaning.name} if MASKS in self.meanings and not known else ()
        if mode == "auto" and len(named) == len(self.classes) and len({meaning.split for meaning in named}) > 1:
            self.parts |= dict.fromkeys(self.classes, True)
            self.meanings = [Meaning(meaning.split, left_out=meaning.left_out) for meaning in self.meanings]

    @property
    def classes(self) -> set[str]:
        return {meaning.name for meaning in self.meanings if meaning.name is not None}

    def _meaning(self, folder: Folder) -> Meaning:
        for way in (folder[:length] for length in range(len(folder), -1, -1)):
            if way in self._stated:
                return self._stated[way]
            if way in self._holders:
                return Meaning(self._holders[way])
            if way and (above := way[:-1]) in self._holders:
                if way[-1] not in self._inner[above] and is_aside(way[-1]):
                    return Meaning(self._holders[above])
                return Meaning(self._holders[above], class_name(way[-1]), len(above))
        return OUTSIDE

    def _pictures_in(self, folder: Folder) -> dict[str, int]:
        """Return the subfolders that lead to images other than masks."""
        inner = self._inner[folder]
        if not 1 < len(inner) < 20 or self._mode == "classes":
            return inner
        masks = names.mask_folders(inner) - self._known
        self._stated |= {(*folder, name): MASKS for name in masks}
        return {name: row for name, row in inner.items() if name not in masks}

    def _wrapper_in(self, folder: Folder) -> str | None:
        tops = self._pictures_in(folder)
        if len(tops) != 1 or folder in self._filled:
            return None
        (top,), way = tops, (*folder, *tops)
        if top.lower() in SPLIT_NAMES or class_name(top) in self._known:
            return None
        if self._mode == "classes":
            return None if way in self._filled else top
        if names.is_plain(top) or (len(self._inner[way]) > 1 and way not in self._filled):
            return top
        # An empty folder beside it makes it a class. One with lists or annotations does not.
        depth, start = len(folder), "".join(f"{name}/" for name in folder)
        siblings = {other[depth] for other in self._tree.folders if len(other) > depth and other[:depth] == folder}
        if siblings := {name for name in siblings - {top} if not names.holds_annotations(name)}:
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
        elif len(tops) < _MOST_JUDGED and names.is_index({top: self._inner[(*folder, top)] for top in tops}):
            self._stated[folder], depth = Meaning(split), len(folder) + 1
            for way in (way for way in self._filled if way[: len(folder)] == folder and len(way) > depth):
                self._stated[way] = Meaning(split, class_name("/".join(way[depth:])), depth, DEEP_CLASS)
        else:
            self._take_classes(folder, tops, split, is_sure=self._mode == "splits")

    def _is_filler(self, folder: Folder, tops: Collection[str]) -> bool:
        """Return whether a split or part has a lone folder that adds nothing, as `val/images` does."""
        if len(tops) != 1 or folder == self.wrapper:
            return False
        (top,), way = tops, (*folder, *tops)
        if names.is_plain(top) or top == folder[-1] or (top.startswith(folder[-1]) and speaks_of_split(top)):
            return True
        is_named = names.is_unlabelled(top) or bool(splits_among(tops))
        if not is_named and (len(self._inner[way]) < 2 or way in self._filled):
            return False
        return top in folder or not any(top in inner and len(inner) > 1 for inner in self._inner.values())

    def _are_parts(self, folder: Folder, tops: dict[str, int]) -> bool:
        some = dict(islice(tops.items(), _MOST_JUDGED))
        files = dict(zip(some, (path.rpartition("/")[2] for path in self._tree.paths[[*some.values()]]), strict=True))
        start = "".join(name for name in folder if name in self.parts)  # As in `a/b/ab12.jpg`.
        are_shards = bool(start) and all(file.startswith(start + top) and len(top) < 3 for top, file in files.items())
        are_shards |= len(files) > 1 and all(map(names.is_shard, files, files.values()))
        are_leaves = not start and not any(self._inner.get((*folder, top)) for top in tops)
        are_named = all(
            names.is_storage(top) or names.is_patient(top) if are_leaves else names.is_part(top) for top in some
        )
        if self._mode == "splits" or not (are_shards or are_named):
            return False
        self.parts |= {top: are_shards or names.is_storage(top) for top in tops}
        return True

    def _splits_in(self, folder: Folder, tops: Collection[str]) -> dict[str, int]:
        if not (named := splits_among(tops)):
            if len(tops) > 3 or not self._known.isdisjoint(tops):
                return {}
            have_masks = all(len(self._pictures_in(way := (*folder, top))) < len(self._inner[way]) for top in tops)
            return sure_short_splits(tops, may_be_classes=self._mode == "auto" and not have_masks)
        rest, endings = [top for top in tops if top not in named], {re.sub("^[a-z]+", "", top) for top in tops}
        are_held_out = all(split > TRAIN and not subject(top) for top, split in named.items())
        if len(rest) == len(endings) == 1 and names.is_plain(rest[0]) and are_held_out:
            return {**named, rest[0]: TRAIN}  # Only the held-out folders say what they are.
        splits = split_folders(tops, any(self._inner[(*folder, top)] for top in tops))
        if self._mode == "splits":
            return splits
        splits = {top: n for top, n in splits.items() if top not in self._known or (*folder, top) not in self._filled}
        is_lone = len(splits) == 1 and (*folder, *splits) in self._filled
        # Pictures of trains stand beside those of cars and buses.
        return {} if is_lone and not all(map(names.is_unlabelled, {*tops} - {*splits})) else splits

    def _take_splits(self, folder: Folder, tops: Collection[str], splits: dict[str, int]) -> None:
        others = sorted({*tops} - {*splits})
        if self._mode == "auto" and not all(map(names.is_unlabelled, others)):
            raise AmbiguityError(
                f"{self._shown}: {examples(sorted(splits), len(splits))} may be splits or classes, since they stand "
                f"beside {examples(others, len(others))}; choose with --layout splits or --layout classes",
                {"to read only the split folders": {"layout": "splits"}, "for a class each": {"layout": "classes"}},
            )
        self._stated |= {folder: Meaning()} | {(*folder, top): OUTSIDE for top in others}
        subjects = Counter(map(subject, splits))  # `train_cats` and `train_dogs` stand beside `test_cats` and so on.
        name_classes = len(subjects) > 1 and min(subjects.values()) > 1 and all(subjects)
        for top, split in splits.items():
            if name_classes and not self._inner[(*folder, top)]:
                self._stated[(*folder, top)] = Meaning(split, subject(top), len(folder), _token(top, split))
            else:
                self._descend((*folder, top), split)

    def _take_classes(self, folder: Folder, tops: Collection[str], split: int, is_sure: bool) -> None:
        self._holders[folder] = split
        inner = {top: self._pictures_in(way) for top in tops if (way := (*folder, top)) in self._inner}
        if not tops or sum(map(bool, inner.values())) < len(tops):
            return
        lower, ways = (
            Counter(chain.from_iterable(inner.values())),
            [(*folder, t, name) for t in tops for name in inner[t]],
        )
        splits = split_folders(lower, are_deep=False) if split < 0 and len(lower) < _MOST_JUDGED else {}
        if has_splits := len(splits) == len(lower):
            self._stated |= {way: Meaning(splits[way[-1]], class_name(way[-2]), len(folder)) for way in ways}
        if is_skipped := has_splits or len(lower) == 1:  # Each has the splits, or the one folder `images`.
            lower = Counter(name for way in ways for name in self._pictures_in(way))
        shared = [name for name, count in lower.items() if has_splits or (count > 1 and 2 * count > len(tops))]
        if len(shared) > 1 and 2 * len(shared) >= len(lower) and not is_sure and not all(map(names.is_part, shared)):
            self.ambiguity = self.ambiguity or self._either_level(folder, tops, shared, 1 + is_skipped)

    def _either_level(self, folder: Folder, upper: Collection[str], lower: list[str], distance: int) -> AmbiguityError:
        depth = len(folder) - len(self.wrapper)
        first, second = (examples(sorted(own, key=natural_key), len(own)) for own in (upper, lower))
        choices: dict[str, Flags] = {
            f"for the classes {own}": {"label_pattern": "^" + "[^/]+/" * level + "([^/]+)/"}
            for own, level in ((first, depth), (second, depth + distance))
        }
        # Folders that are named by ids are patients or places, which must not be divided.
        are_ids, key = all(re.search("[0-9]{3}", name) for name in upper), f"for the classes {second}"
        grouped = {**choices[key], "group_by": "^(" + "[^/]+/" * (depth + 1) + ")"}
        choices = {what: flags for what, flags in choices.items() if not (are_ids and what == key)}
        choices[f"{key}, with each of {first} in one split"] = grouped
        if distance == 1 and not all(map(str.isdigit, [*upper, *lower])):  # `7/1` would be two labels.
            choices["for a class for each subfolder"] = {"label_pattern": "^" + "[^/]+/" * depth + "([^/]+/[^/]+)/"}
        where = f" in {quoted('/'.join(folder))}" if depth else ""
        told = f"the folders {first}{where} hold the same subfolders, so either level may be the classes"
        return AmbiguityError(f"{self._shown}: {told}", choices)


def is_aside(name: str) -> bool:
    """Return whether a folder without images is no class, by its name."""
    return names.holds_annotations(name) or names.is_plain(name)


def _token(name: str, split: int) -> str:
    """Return `train_{class}` for `train_cats`. The class may also occur in the split's word, as in `trainA`."""
    word = re.compile("(?i)" + ".?".join(map(re.escape, subject(name).split("_"))))
    parts = [(name[: match.start()], name[match.end() :]) for match in word.finditer(name)]
    kept = (pair for pair in parts if split_and_rest("_".join(pair))[0] == split)
    return CLASS.join(map(escape, next(kept, (name,))))
