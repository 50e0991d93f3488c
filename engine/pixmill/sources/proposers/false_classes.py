"""Detects class folders that may be something else: shards, splits, or versions of the same images."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from pixmill.base.columns import encode, sorted_distinct
from pixmill.base.display import examples, natural_key, quoted
from pixmill.settings.command import Flags
from pixmill.settings.recipe import SPLITS
from pixmill.sources.fs import access
from pixmill.sources.fs.tree import Tree
from pixmill.sources.interpreter.rows import Rows
from pixmill.sources.labels import class_name
from pixmill.sources.listing import Listing
from pixmill.sources.proposers import folder_kinds as kinds
from pixmill.sources.proposers.draft import Draft, filled_folders
from pixmill.sources.proposers.levels import CLASS, MASKS, Layout, Meaning, stated_layout
from pixmill.sources.proposers.name_labels import NO_LABEL, pattern_choice
from pixmill.sources.report import SOURCES, Ambiguity, Risk
from pixmill.sources.request import Request
from pixmill.sources.split_words import short_splits, sure_short_splits, words_of

_MOST_CLASSES = 12
_PROBES = 8
_MOST_HITS = 100
_AS_GROUPS: dict[str, Flags] = {
    "for no labels, with each folder in one split": {"label_pattern": NO_LABEL, "group_by": "^(.*)/"}
}
_VERSION = re.compile(
    "[hl][rq]|x|gt|low|high|blur(?:red|ry)?|sharp|noisy|clean|hazy|clear|(?:no)?rain|inputs?|outputs?|targets?|source"
    "|left|right|rgb|n?ir|thermal|infrared|visible|depth|before|after|originals?|aligned|cropped|resized|thumbnails"
    "|images?|pictures?|masks?"
)
"""Matches folder names that mean a version of an image, such as `lr`, `hr`, `noisy` or `clean`."""


def check_classes(rows: Rows, drafts: Sequence[Draft], request: Request) -> None:
    """Add an ambiguity to the report if the listing's class folders look like shards, splits or versions."""
    trees = {each.root.path: each.root.tree for each in drafts if each.layout}
    layouts = [each.layout for each in drafts if each.layout]
    ids = {
        name: number
        for number, name in enumerate(sorted({name for each in layouts for name in each.classes}, key=natural_key))
    }
    labels = rows.named("class").numbers(lambda name: ids.get(class_name(name), -1), -1)
    listing = replace(rows.listing, labels=labels, classes=tuple(ids))
    if len(ids) < 2 or (labels < 0).all():
        return
    folders = _Folders(trees, layouts)
    if _are_remainders(listing):
        ambiguity: Ambiguity | None = _shards_ambiguity(listing, folders)
    elif len(listing.classes) <= _MOST_CLASSES:
        ambiguity = _check_splits(listing, folders) or _check_versions(listing, folders, request)
        ambiguity = ambiguity or _check_masks(listing, folders)
    else:
        ambiguity = None
    request.report.ambiguities += filter(None, [ambiguity or _check_scenes(listing, folders)])
    if (
        not ambiguity
        and (listing.splits < 0).all()
        and not (request.recipe.group_by or request.recipe.source.group_column)
    ):
        has_groups = any("group" in draft.keys for draft in drafts)
        request.report.ambiguities += filter(
            None, [_check_records(listing, folders) or (None if has_groups else _check_depth(listing, folders))]
        )


def _check_masks(listing: Listing, folders: "_Folders") -> Ambiguity | None:
    """Return an ambiguity for a folder that is named after masks beside one that is named after images."""
    images, masks = (
        {name for name in listing.classes if not words.isdisjoint(words_of(name))}
        for words in ({"img", "imgs", "image", "images"}, {"mask", "masks", "anno", "annotations", "gt"})
    )
    if not (images - masks and masks - images):
        return None
    message = f"the folder {quoted(min(masks - images))} may hold the masks of {quoted(min(images - masks))}"
    return Ambiguity(Risk.ROWS, message, folders.as_classes)


def _check_records(listing: Listing, folders: "_Folders") -> Ambiguity | None:
    """Return an ambiguity for folders that are all named like the records of patients or shots."""
    if not all(map(kinds.is_record, listing.classes)):
        return None
    names = examples(listing.classes, len(listing.classes))
    message = f"the folders {names} are named by several numbers, so they may be patients or scenes and not classes"
    return Ambiguity(Risk.ROWS, message, folders.as_classes | _AS_GROUPS)


def _check_depth(listing: Listing, folders: "_Folders") -> Ambiguity | None:
    """Return an ambiguity if class folders have subfolders that may be finer classes, patients or videos.

    That is so if there are two more levels of subfolders, or one level that is named by ids.
    """
    levels = folders.lower_levels()
    are_ids = all(re.search("[0-9]{3}", name) for own in levels.values() for name in own)
    if len(levels) < 2 and (not are_ids or all(kinds.are_parts(dict.fromkeys(own, "")) for own in levels.values())):
        return None
    choices = dict(folders.as_classes)
    for depth, own in levels.items():
        pattern, shown = f"^({'[^/]+/' * depth}[^/]+)/", examples(sorted(own, key=natural_key), len(own))
        choices[f"to make them classes, with each of {shown} in one split"] = {"group_by": pattern}
        choices[f"for a class for each of {shown}"] = {"label_pattern": pattern}
    names = examples(listing.classes, len(listing.classes))
    message = f"the folders {names} hold further folders, which may be the classes, or patients or videos"
    return Ambiguity(Risk.ROWS, message, choices)


def _check_scenes(listing: Listing, folders: "_Folders") -> Ambiguity | None:
    """Return an ambiguity if each class folder is in one split only, as videos, patients or places would be."""
    counts = np.bincount(listing.labels * 4 + listing.splits + 5, minlength=4 * len(listing.classes) + 4)
    is_in = counts.reshape(-1, 4)[1:, 1:] > 0
    if (is_in.sum(axis=1) > 1).any() or (is_in.sum(axis=0) > 1).sum() < 2:
        return None
    names = examples(listing.classes, len(listing.classes))
    message = f"the folders {names} each lie in one split only, so they may be no classes"
    return Ambiguity(Risk.ROWS, message, folders.as_classes | _AS_GROUPS)


class _Folders:
    """Finds the folders behind each class, so that a command can name them as its sources."""

    def __init__(self, trees: Mapping[Path, Tree], layouts: Sequence[Layout]) -> None:
        self._sources = [*zip(trees.items(), layouts, strict=True)]
        self.as_classes: dict[str, Flags] = {"to make them classes": stated_layout(layouts)}
        self.have_masks = any(MASKS in layout.meanings for layout in layouts)

    def of(self, is_wanted: Callable[[Meaning], bool]) -> dict[Path, int]:
        """Return the outermost wanted folders with their splits. A folder inside an archive cannot be a source."""
        found = {
            path.joinpath(*folder): meaning.split
            for (path, tree), layout in self._sources
            for folder, meaning in zip(tree.folders, layout.meanings, strict=True)
            if is_wanted(meaning)
        }
        found = {path: split for path, split in sorted(found.items()) if found.keys().isdisjoint(path.parents)}
        return found if all(map(access.is_folder, found)) else {}

    def lower_levels(self) -> dict[int, set[str]]:
        """Return the subfolder names at each depth below the classes at which most images' folders have siblings."""
        levels = {}
        for (_, tree), layout in self._sources:
            meanings = ((tree.folders[n], layout.meanings[n]) for n in filled_folders(tree))
            ways = [(folder, meaning.depth) for folder, meaning in meanings if meaning.token == CLASS and meaning.name]
            for depth in range(max((len(folder) for folder, _ in ways), default=0)):
                own = [folder[: depth + 1] for folder, top in ways if top < depth < len(folder)]
                siblings = Counter(folder[:-1] for folder in {*own})
                if 2 * sum(siblings[folder[:-1]] > 1 for folder in own) > len(ways):
                    levels[depth - len(layout.wrapper)] = {folder[-1] for folder in own}
        return {depth: names for depth, names in levels.items() if not all(map(kinds.is_storage, names))}

    def of_class(self, name: str) -> dict[Path, int]:
        return self.of(lambda meaning: meaning.name == name)

    def versions_of(self, name: str) -> list[dict[Path, int]]:
        """Return a class's folders, or those of each version inside them, as `X2` and `X4` are inside `LR`."""
        own, inner = self.of_class(name), defaultdict[str, dict[Path, int]](dict)
        for (path, tree), _ in self._sources:
            for folder in sorted(path.joinpath(*folder) for folder in tree.folders):
                if folder.parent in own:
                    inner[folder.name][folder] = own[folder.parent]
        are_versions = len(inner) > 1 and all(any(map(_VERSION.fullmatch, words_of(each))) for each in inner)
        return [*inner.values()] if are_versions else [own]


def _as_sources(folders: Mapping[Path, int]) -> Flags:
    splits = [SPLITS[split] if split >= 0 else "auto" for split in folders.values()]
    return {SOURCES: [*folders], "source_splits": splits if max(folders.values()) >= 0 else None}


def _shards_ambiguity(listing: Listing, folders: _Folders) -> Ambiguity:
    digits = "[0-9]" * len(listing.classes[0])
    shards = {path.with_name(digits): split for path, split in folders.of(lambda each: bool(each.name)).items()}
    message = (
        f"the folders {examples(listing.classes, len(listing.classes))} may only sort the files by the last digits "
        "of their ids, and be no classes; if so, give the labels with --labels or --label-pattern"
    )
    return Ambiguity(
        Risk.ROWS, message, ({"for no labels": _as_sources(shards)} if shards else {}) | folders.as_classes
    )


def _are_remainders(listing: Listing) -> bool:
    """Return whether folders are the last digits of their files' ids, as `00` to `99` are in IMDB-WIKI.

    If file names begin with their folder's number, the folders are real classes.
    """
    classes = listing.classes
    if len(classes) < 10 or {*map(len, classes)} not in ({2}, {3}) or not all(map(str.isdigit, classes)):
        return False
    some = slice(None, None, len(listing) // 64 + 1)
    ids = [
        (classes[label], re.findall("[0-9]+|$", posixpath.basename(key))[0])
        for key, label in zip(listing.keys[some], listing.labels[some], strict=True)
        if label >= 0
    ]
    are_others = 2 * sum(own.lstrip("0") != folder.lstrip("0") for folder, own in ids) > len(ids)
    return are_others and all(own.zfill(len(folder)).endswith(folder) for folder, own in ids)


def _check_splits(listing: Listing, folders: _Folders) -> Ambiguity | None:
    splits = short_splits(listing.classes) if (listing.splits < 0).all() else {}
    if not any(len(name) > 2 for name in splits):
        return None
    choices: dict[str, Flags] = {}
    if sure_short_splits(listing.classes, may_be_classes=False):
        choices["to make them splits"] = {"layout": "splits"}
    elif sources := {path: split for name, split in splits.items() for path in folders.of_class(name)}:
        choices["to read only those, as splits"] = _as_sources(sources)
    message = f"the folders {examples(splits, len(splits))} may be splits or classes"
    return Ambiguity(Risk.ROWS, message, choices | folders.as_classes)


def _check_versions(listing: Listing, folders: _Folders, request: Request) -> Ambiguity | None:
    classes, recipe = listing.classes, request.recipe
    marks = sorted({word for name in classes for word in words_of(name) if _VERSION.fullmatch(word)} - {"x"})
    pattern = rf"(?i)([^/]+?)(?:[-_]?(?:{'|'.join(['x[0-9]', *marks])}))*\.\w+$"
    are_pairs = folders.have_masks and kinds.are_before_and_after(classes)
    if (
        recipe.group_by
        or recipe.source.group_column
        or not (pair := _same_names(listing, re.compile(pattern), are_pairs))
    ):
        return None
    masks = [*folders.of(lambda meaning: meaning == MASKS)] if are_pairs else []
    choices: dict[str, Flags] = {}
    shown = []
    for name, own in ((each, paths) for each in classes for paths in folders.versions_of(each)):
        shown.append(next(iter(own)).name if own else name)
        what = f"for {quoted(shown[-1])} alone"
        if own and [path.parent for path in own] == [path.parent for path in masks]:
            choices[f"{what}, with the masks"] = {**_as_sources(own), "masks": masks, "task": "masks", "boxes": None}
        elif own:
            choices[what] = _as_sources(own)
    choices |= pattern_choice(listing.keys)
    choices["to make them classes, with images of one name in one split"] = {"group_by": pattern}
    message = (
        f"the folders {examples(shown, len(shown))} hold the same names, such as {' and '.join(map(quoted, pair))}, "
        "so they may be versions of the same pictures and not classes"
    )
    return Ambiguity(Risk.ROWS, message, choices)


def _same_names(listing: Listing, core: re.Pattern[str], are_pairs: bool) -> tuple[str, str] | None:
    """Return two keys with the same file name if most names of the smallest class also occur in another class.

    Names that match only because both classes number their files from 1 do not count.
    """
    counts = np.bincount(listing.labels + 1, minlength=len(listing.classes) + 1)[1:]
    rows = np.flatnonzero(listing.labels == np.argmin(np.where(counts, counts, len(listing) + 1)))
    if len(rows) < _PROBES // 2:
        return None
    probes = sorted_distinct(rows[np.linspace(0, len(rows) - 1, _PROBES).astype(int)]).tolist()
    # Any two classes may both count their files from 1.
    numbers = [max(map(int, re.findall("[0-9]{1,30}", _core(listing.keys[row], core))), default=0) for row in probes]
    are_counted = max(numbers) - min(numbers) <= 4 * int(counts.max()) + 100
    if (
        are_counted
        and not are_pairs
        and sum(any(map(_VERSION.fullmatch, words_of(name))) for name in listing.classes) < 2
    ):
        return None
    pairs, misses = [], 0
    for row in probes:
        if (other := _same_name(listing, row, core)) is not None:
            pairs.append((listing.keys[row], listing.keys[other]))
        elif (misses := misses + 1) > len(probes) // 4:
            return None
    return pairs[0]


def _core(key: str, core: re.Pattern[str]) -> str:
    match = core.match(name := posixpath.basename(key))
    return match[1] if match else name


def _same_name(listing: Listing, row: int, core: re.Pattern[str]) -> int | None:
    """Find an image of the same name in another class. It searches the keys' bytes, which needs no object for each."""
    keys, wanted = listing.keys, _core(listing.keys[row], core)
    start = re.compile(b"/" + re.escape(encode(wanted)) + b"(?![0-9])")
    for hit in islice(start.finditer(keys.blob.data, keys.offsets[0], keys.offsets[-1]), _MOST_HITS):
        other = int(np.searchsorted(keys.offsets, hit.start(), side="right")) - 1
        if listing.labels[other] not in (-1, listing.labels[row]) and _core(keys[other], core) == wanted:
            return other
    return None
