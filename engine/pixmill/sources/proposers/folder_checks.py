"""Checks plain folders for signs that they are no classes: shards, splits, patients, or versions of the same images."""

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from pixmill.base.arrays import Ints
from pixmill.base.columns import sorted_distinct
from pixmill.base.display import examples, natural_key, quoted
from pixmill.settings.command import Flags
from pixmill.settings.recipe import SPLITS
from pixmill.sources.fs import access
from pixmill.sources.interpreter.rows import Rows
from pixmill.sources.paths import containing
from pixmill.sources.proposers import folder_names
from pixmill.sources.proposers.draft import CLASS, Meaning, filled_folders, folder_labels
from pixmill.sources.proposers.levels import MASKS, Layout
from pixmill.sources.proposers.mask_names import folder_rank
from pixmill.sources.proposers.name_labels import NO_LABEL, pattern_choice
from pixmill.sources.report import SOURCES, Ambiguity, Risk
from pixmill.sources.request import Request
from pixmill.sources.roots import Root
from pixmill.sources.split_words import TEST, TRAIN, short_splits, sure_short_splits, words_of

_MOST_VERSIONS, _PROBES, _MOST_HITS = 12, 8, 100
_AS_GROUPS: dict[str, Flags] = {
    "for no labels, with each folder in one split": {"label_pattern": NO_LABEL, "group_by": "^(.*)/"}
}
_VERSION = re.compile(
    "[hl][rq]|x|gt|low|high|blur(?:red|ry)?|sharp|noisy|clean|hazy|clear|(?:no)?rain|inputs?|outputs?|targets?|source"
    "|left|right|rgb|n?ir|thermal|infrared|visible|depth|before|after|originals?|aligned|cropped|resized|thumbnails"
    "|images?|pictures?|masks?"
)
"""Matches folder names that mean a version of an image, such as `lr`, `hr`, `noisy` or `clean`."""

_Signs = Iterator[tuple[str, dict[str, Flags]]]
"""What is odd about the folders, and the alternatives to taking them for classes."""


def check_folders(layouts: Mapping[Root, Layout], rows: Rows, splits: Ints, has_groups: bool, request: Request) -> None:
    """Record ambiguities about the class folders or their absence.

    `splits` has each image's split, also where a table gives it. `has_groups` says that patients are known.
    """
    recipe, report = request.recipe, request.report
    folders = _ClassFolders(layouts, rows, bool(recipe.group_by or recipe.source.group_column), has_groups)
    lists = [each.source for each in report.readings if each.reader == "label table"]
    if lists and folders.classes:
        folders.as_classes = {"to make them classes": {"labels": lists}}  # `--layout` would drop the lists' splits.
    parts = {name: is_sure for layout in layouts.values() for name, is_sure in layout.parts.items()}
    told = (
        f"took the folders {examples(sorted(parts, key=natural_key), len(parts))} for parts of one set, not for classes"
    )
    if folders.classes or recipe.source.label_column == "none" or request.reads_cells:
        report.notes += [told] * bool(parts)
    else:
        if by_name := pattern_choice(rows.listing.keys):
            report.ambiguities.append(Ambiguity(Risk.LABELS, "found no class folders or label table", by_name))
        if parts:
            risk = Risk.NOTHING if all(parts.values()) else Risk.LABELS
            report.ambiguities.append(Ambiguity(risk, told, folders.as_classes))
    is_confirmed = recipe.layout != "auto" or recipe.classes or request.known_classes or request.labels
    if folders.classes and not (is_confirmed or request.reads_cells):
        for message, choices in islice(folders.signs(splits), 1):
            report.ambiguities.append(Ambiguity(Risk.ROWS, f"the folders {message}", choices))


class _ClassFolders:
    def __init__(self, layouts: Mapping[Root, Layout], rows: Rows, is_grouped: bool, has_groups: bool) -> None:
        labels = folder_labels(rows)
        self._layouts, self._is_grouped, self._has_groups = layouts, is_grouped, has_groups
        self._listing, self.classes = replace(rows.listing, labels=labels.ids), labels.classes
        self._shown = examples(self.classes, len(self.classes))
        have_splits = all(any(meaning.split >= 0 for meaning in layout.meanings) for layout in layouts.values())
        self.as_classes: dict[str, Flags] = {"to make them classes": {"layout": "splits" if have_splits else "classes"}}

    def signs(self, splits: Ints) -> _Signs:
        if len(self.classes) == 1:
            yield from self._lone_class()
            return
        yield from self._remainders()
        yield from self._numbered_with_files()
        is_split = bool((self._listing.splits >= 0).any())
        if len(self.classes) <= _MOST_VERSIONS:
            yield from () if is_split else self._short_splits()
            yield from () if self._is_grouped else self._versions()
            yield from self._masks()
        yield from self._scenes(splits)
        if not (is_split or self._is_grouped):
            yield from self._records()
            yield from () if self._has_groups else self._deeper_levels()

    def _paths(self, is_wanted: Callable[[Meaning], bool]) -> dict[Path, int]:
        """Return the outermost wanted folders with their splits. A folder inside an archive cannot be a source."""
        found = {
            root.path.joinpath(*folder): meaning.split
            for root, layout in self._layouts.items()
            for folder, meaning in zip(root.tree.folders, layout.meanings, strict=True)
            if is_wanted(meaning)
        }
        found = {path: split for path, split in sorted(found.items()) if found.keys().isdisjoint(path.parents)}
        return found if all(map(access.is_folder, found)) else {}

    def _paths_of(self, name: str) -> dict[Path, int]:
        return self._paths(lambda meaning: meaning.name == name)

    def _lone_class(self) -> _Signs:
        """Find one folder beside as many loose images, which is more likely their other version than a class."""
        labels, splits = self._listing.labels, self._listing.splits
        is_loose = (labels < 0) & np.isin(splits, splits[labels >= 0])
        if min(is_loose.sum(), (labels >= 0).sum()) >= 4 and 2 * is_loose.sum() >= (labels >= 0).sum():
            alone = _as_sources(f"for {self._shown} alone", self._paths_of(self.classes[0]))
            yield f"have only the class {self._shown}, beside {is_loose.sum():,} loose images", alone | self.as_classes

    def _numbered_with_files(self) -> _Signs:
        """Find folders that differ only in a number, where each image has another file that may hold its labels."""
        if len({re.sub("[0-9]+", "0", name) for name in self.classes}) == 1:
            for root in self._layouts:
                homes = {"/".join(root.tree.folders[number]) for number in filled_folders(root.tree)}
                files = [name for name in root.tree.others.names if posixpath.dirname(name) in homes]
                if len(files) >= 0.9 * len(root.tree.paths) >= 2 * len(homes):
                    told = f"are only numbered, and files such as {quoted(min(files))} may hold the labels"
                    yield f"{self._shown} {told}; to read those, write a description", self.as_classes | _AS_GROUPS

    def _remainders(self) -> _Signs:
        """Find folders that are the last digits of their files' ids. If the files begin with them, they are classes."""
        classes, listing = self.classes, self._listing
        if len(classes) < 10 or {*map(len, classes)} not in ({2}, {3}) or not all(map(str.isdigit, classes)):
            return
        some = slice(None, None, len(listing) // 64 + 1)
        pairs = zip(listing.keys[some], listing.labels[some], strict=True)
        ids = [(classes[n], re.findall("[0-9]+|$", posixpath.basename(key))[0]) for key, n in pairs if n >= 0]
        are_others = 2 * sum(own.lstrip("0") != folder.lstrip("0") for folder, own in ids) > len(ids)
        if are_others and all(own.zfill(len(folder)).endswith(folder) for folder, own in ids):
            paths = self._paths(lambda meaning: bool(meaning.name))
            shards = {path.with_name("[0-9]" * len(classes[0])): split for path, split in paths.items()}
            told = "may only sort the files by the last digits of their ids; if so, give the labels with --labels"
            yield f"{self._shown} {told}", _as_sources("for no labels", shards) | self.as_classes

    def _short_splits(self) -> _Signs:
        splits = short_splits(self.classes)
        if any(len(name) > 2 for name in splits):
            sources = {path: split for name, split in splits.items() for path in self._paths_of(name)}
            choices = _as_sources("to read only those, as splits", sources)
            if sure_short_splits(self.classes, may_be_classes=False):
                choices = {"to make them splits": {"layout": "splits"}}
            yield f"{examples(splits, len(splits))} may be splits or classes", choices | self.as_classes

    def _versions(self) -> _Signs:
        marks = sorted({word for name in self.classes for word in words_of(name) if _VERSION.fullmatch(word)} - {"x"})
        pattern = rf"(?i)([^/]+?)(?:[-_]?(?:{'|'.join(['x[0-9]', *marks])}))*\.\w+$"
        has_masks = any(MASKS in layout.meanings for layout in self._layouts.values())
        is_named = has_masks and self.classes == ("A", "B")
        is_named |= sum(any(map(_VERSION.fullmatch, words_of(name))) for name in self.classes) > 1
        pair = self._namesakes(re.compile(pattern), is_named)
        if not pair and is_named:  # `hazy/1_2_0.9.png` is a version of `clear/1.png`.
            pair = self._namesakes(re.compile(pattern := r"(?:^|/)([^/_]*[0-9])(?:_[^/]*)?\.\w+$"), is_named)
        if not pair:
            return
        masks, choices, shown = [*self._paths(lambda meaning: meaning == MASKS)], dict[str, Flags](), list[str]()
        are_photos = not any(map(folder_rank, self.classes))
        for name in self.classes:
            shown.append(next(iter(own := self._paths_of(name)), Path(name)).name)
            has_masks = [path.parent for path in own] == [path.parent for path in masks] and are_photos
            more = {"masks": masks, "task": "masks", "boxes": None} if has_masks else {}
            choices |= _as_sources(f"for {quoted(shown[-1])} alone{', with the masks' * has_masks}", own, **more)
        choices |= pattern_choice(self._listing.keys)
        choices["to make them classes, with images of one name in one split"] = {"group_by": pattern}
        told = f"hold the same names, such as {' and '.join(map(quoted, pair))}"
        yield f"{examples(shown, len(shown))} {told}, so they may be versions of the same pictures", choices

    def _namesakes(self, core: re.Pattern[str], is_named: bool) -> tuple[str, str] | None:
        """Return two keys with the same name, if most names of the smallest class also occur in another class.

        Any two classes may both count their files from 1, so that is a sign only if the folders are named as versions.
        """
        keys, labels = self._listing.keys, self._listing.labels

        def name_of(row: int) -> str:
            return match[1] if (match := core.match(name := posixpath.basename(keys[row]))) else name

        def namesake(row: int) -> int | None:
            others = containing(keys, f"/{name_of(row)}", _MOST_HITS)
            return next((n for n in others if labels[n] not in (-1, labels[row]) and name_of(n) == name_of(row)), None)

        counts = np.bincount(labels + 1)[1:]
        rows = np.flatnonzero(labels == np.argmin(counts))
        probes = sorted_distinct(rows[np.linspace(0, len(rows) - 1, _PROBES).astype(int)]).tolist()
        numbers = [max(map(int, re.findall("[0-9]{1,30}", name_of(row))), default=0) for row in probes]
        if len(rows) < _PROBES // 2 or (max(numbers) - min(numbers) <= 4 * int(counts.max()) + 100 and not is_named):
            return None
        pairs = [(keys[row], keys[other]) for row in probes if (other := namesake(row)) is not None]
        return pairs[0] if len(probes) - len(pairs) <= len(probes) // 4 else None

    def _masks(self) -> _Signs:
        images = {name for name in self.classes if {"img", "imgs", "image", "images"} & {*words_of(name)}}
        masks = {name for name in self.classes if folder_rank(name)}
        if images - masks and masks - images:
            told = f"{quoted(min(masks - images))} may hold the masks of {quoted(min(images - masks))}"
            yield f"{self._shown} may be no classes, since {told}", self.as_classes

    def _scenes(self, splits: Ints) -> _Signs:
        counts = np.bincount(self._listing.labels * 4 + splits + 5, minlength=4 * len(self.classes) + 4)
        is_in = counts.reshape(-1, 4)[1:, 1:] > 0
        is_apart = (is_in.sum(axis=1) <= 1).all() and (is_in.sum(axis=0) > 1).sum() > 1
        has_unseen_test = (
            is_in[:, TRAIN].any() and is_in[:, TEST].sum() > 1 and not is_in[:, [TRAIN, TEST]].all(1).any()
        )
        if is_apart or has_unseen_test:
            yield (
                f"{self._shown} are not the same in each split, so they may be no classes",
                self.as_classes | _AS_GROUPS,
            )

    def _records(self) -> _Signs:
        """Find folders that are named by rows of ids, as `0001_001_S6_00100` and `patient_004_node_4` are."""
        least = ((name, 2 if re.match(folder_names.PATIENT, name.lower()) else 4) for name in self.classes)
        if all(len(re.findall("[0-9]+", name)) >= count for name, count in least):
            told = "are named by several numbers, so they may be patients or scenes and not classes"
            yield f"{self._shown} {told}", self.as_classes | _AS_GROUPS

    def _deeper_levels(self) -> _Signs:
        """Find two more levels of folders below the classes, or one that is named by ids."""
        levels, has_ids = {}, False
        for root, layout in self._layouts.items():
            meanings = ((root.tree.folders[n], layout.meanings[n]) for n in filled_folders(root.tree))
            ways = [(folder, meaning.depth) for folder, meaning in meanings if meaning.token == CLASS and meaning.name]
            for depth in range(max((len(folder) for folder, _ in ways), default=0)):
                own = [folder[: depth + 1] for folder, top in ways if top < depth < len(folder)]
                siblings, names = Counter(folder[:-1] for folder in {*own}), {folder[-1] for folder in own}
                divided = sum(siblings[folder[:-1]] > 1 for folder in own)
                are_ids = all(re.search("[0-9]{3}", name) and not folder_names.is_part(name) for name in names)
                is_level = 2 * (len(own) if are_ids and divided else divided) > len(ways)
                if is_level and not all(map(folder_names.is_storage, names)):
                    levels[depth - len(layout.wrapper)], has_ids = names, has_ids or are_ids
        if len(levels) > 1 or has_ids:
            choices = dict(self.as_classes)
            for depth, names in levels.items():
                pattern, shown = f"^({'[^/]+/' * depth}[^/]+)/", examples(sorted(names, key=natural_key), len(names))
                choices[f"to make them classes, with each of {shown} in one split"] = {"group_by": pattern}
                choices[f"for a class for each of {shown}"] = {"label_pattern": pattern}
            yield f"{self._shown} hold further folders, which may be the classes, or patients or videos", choices


def _as_sources(what: str, folders: Mapping[Path, int], **flags: object) -> dict[str, Flags]:
    """Return the choice of passing some folders as the sources, if there are any."""
    splits = [SPLITS[split] if split >= 0 else "auto" for split in folders.values()]
    has_splits = max(folders.values(), default=-1) >= 0
    return {what: {SOURCES: [*folders], "source_splits": splits if has_splits else None, **flags}} if folders else {}
