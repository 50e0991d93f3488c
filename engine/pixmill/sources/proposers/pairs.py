"""Helpers for datasets with a label file for each image: templates from images to files, and lists of splits."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pixmill.base.arrays import Ints
from pixmill.base.columns import TextColumn
from pixmill.base.display import quoted
from pixmill.base.errors import SourceError
from pixmill.settings.recipe import SPLIT_NAMES, SPLITS
from pixmill.sources.description.patterns import escape, replaced
from pixmill.sources.fs.tree import with_suffix
from pixmill.sources.paths import common_folder, find, find_unique, stem
from pixmill.sources.proposers.draft import UNWANTED, Meaning, cover, one_or_all
from pixmill.sources.roots import Root, texts_of
from pixmill.sources.split_words import split_folders, split_of_folder, sure_short_splits

_MOST_RULES = 16
_LEAST_SHARE = 0.1
_KIND_FOLDER = re.compile(r"(?<![^/])(?:annotations?|(?:jpeg|png)?images|labels|xmls?)/", re.IGNORECASE)
_ANY_KIND_FOLDER = re.compile(r"(?i)(?<![^/])(?:[^/]*(?:image|label|annot|xml|json)[^/]*|data|imgs?|ann[os]*|txts?)/")
_PIECE = re.compile(r"\d+|[^\W\d_]+|.")
_DARKNET_LIST = re.compile(r"(?im)^[ \t]*(train|valid|test)[ \t]*=[ \t]*(.*\S)")
_LISTS = {**SPLIT_NAMES, "trainval": len(SPLITS)}
"""The names of lists, each with its rank. `trainval` comes last, since it repeats train and val."""


class Rule(NamedTuple):
    """Turns an image's path into that of its label file."""

    before: str
    """The text before the image's stem. It may hold `{folder}`."""
    after: str
    replace: tuple[tuple[str, str], ...] = ()

    def apply(self, path: str) -> str:
        folder, _, name = path.rpartition("/")
        text = self.before.replace("{folder}", folder) + stem(name) + self.after
        return replaced(text.replace("//", "/").lstrip("/"), self.replace)

    def written(self, has_several: bool = False) -> Any:
        after, extension = posixpath.splitext("x" + self.after)
        is_renamed = any("." in old and "/" not in old for old, _ in self.replace)
        more = "*" * (has_several and not is_renamed and len(after) > 1)
        template = (
            "{folder}".join(map(escape, self.before.split("{folder}")))
            + "{stem}"
            + escape(after[1:])
            + more
            + escape(extension)
        )
        return {"from": template, "replace": dict(self.replace)} if self.replace else template


def rule_for(image: str, file: str, is_tight: bool = False) -> Rule:
    """Return a rule for one pair that is likely to serve others. `is_tight` replaces only part of a folder's name."""
    from difflib import SequenceMatcher

    (ours, _, name), (theirs, _, other) = image.rpartition("/"), file.rpartition("/")
    first, second, extension = _PIECE.findall(stem(name)), _PIECE.findall(stem(other)), posixpath.splitext(other)[1]
    blocks = SequenceMatcher(None, first, second, autojunk=False).get_matching_blocks()
    a, b, size = max(blocks, key=lambda block: (any(map(str.isdigit, first[block.a :][: block.size])), block.size))
    if a + size < len(first) and b + size < len(second) and size > 1 and not first[a + size - 1].isalnum():
        size -= 1
    (old_start, old_end), (start, end) = (
        ("".join(own[:at]), "".join(own[at + size :])) for own, at in ((first, a), (second, b))
    )
    pairs = [(old_end + extension, end + extension)] * bool(old_end) + [("/" + old_start, "/" + start)] * bool(
        old_start
    )
    start, end = start * (not old_start), end * (not old_end) + extension
    for folder, moves in _moves(ours, theirs, is_tight):
        if (rule := Rule(f"{folder}/{start}", end, (*pairs, *moves))).apply(image) == file:
            return rule
    return Rule("{folder}/", extension, ((f"/{stem(image)}{extension}", f"/{file}"),))


def _moves(ours: str, theirs: str, is_tight: bool) -> Iterator[tuple[str, list[tuple[str, str]]]]:
    """Yield ways to turn one folder into another: a template, and what to replace in it."""
    first, second = (_PIECE.findall(each) if is_tight else [*filter(None, each.split("/"))] for each in (ours, theirs))
    lead = len(posixpath.commonprefix([first, second]))
    tail = len(posixpath.commonprefix([first[lead:][::-1], second[lead:][::-1]]))
    old, new = (own[lead : len(own) - tail] for own in (first, second))
    if is_tight and old:
        yield "{folder}", [("".join(old), "".join(new))]
    elif old:
        yield "{folder}", [("/".join(["", *old, ""]), "/".join(["", *new, ""]))]
    elif not is_tight:
        yield from (("/".join(steps), []) for steps in (["{folder}", *new], [*new, "{folder}"]))
    yield "{folder}", [(f"/{ours}/".replace("//", "/"), f"/{theirs}/".replace("//", "/"))]


def templates(images: TextColumn, files: TextColumn, found: Ints, has_several: bool = False) -> Any:
    """Return the `file` of a target that gives each image the file that `found` says, where that is not -1."""
    ours, theirs = images[found >= 0], files[found[found >= 0]]
    for is_tight in (False, True):
        rules = Counter[Rule]()
        for image, file in zip(ours, theirs, strict=True):
            rules[
                next((rule for rule in rules if rule.apply(image) == file), None) or rule_for(image, file, is_tight)
            ] += 1
            if len(rules) > _MOST_RULES:
                break
        else:
            return one_or_all(
                [rule.written(has_several) for rule in sorted(rules, key=lambda rule: (-rules[rule], rule))]
            )
    pairs = zip(map(posixpath.basename, ours), map(posixpath.basename, theirs), strict=True)
    if len(endings := {file.removeprefix(stem(image)) for image, file in pairs}) > _MOST_RULES:
        raise SourceError(
            f"no one rule leads from images such as {quoted(ours[0])} to their files; describe the source"
        )
    top = escape(common_folder(theirs))
    start = f"{top}/" if len({*map(posixpath.dirname, theirs)}) == 1 else f"{top}/**/"
    return one_or_all([f"{start}{{stem}}{escape(ending)}".lstrip("/") for ending in sorted(endings)])


def pair(images: TextColumn, files: TextColumn) -> Ints:
    """Return each image's label file, or -1: by the path without folders like `JPEGImages`, or by a unique name."""
    found = find(*(TextColumn.of(_KIND_FOLDER.sub("", stem(name)) for name in names) for names in (images, files)))
    if (found >= 0).any():
        return found
    alone = find_unique(*(TextColumn.of(stem(posixpath.basename(name)) for name in names) for names in (images, files)))
    bare = (TextColumn.of(_ANY_KIND_FOLDER.sub("", stem(name)) for name in names) for names in (images, files))
    return np.where(alone >= 0, alone, find_unique(*bare))


def is_convincing(files: TextColumn, images: int, folder: str) -> bool:
    """Return whether label files can make a source a detection set. A few strays outside their own `folder` cannot."""
    return len(files) >= max(1, _LEAST_SHARE * images) or any(folder in name.lower().split("/") for name in files)


def wrapper_of(paths: Iterable[str]) -> str:
    """Return the folders around a whole set. A split's folder or `images` is never one."""
    steps = common_folder(paths).split("/")
    inner = (depth for depth, step in enumerate(steps) if step == "images" or split_of_folder(step) >= 0)
    return "/".join(steps[: next(inner, len(steps))])


def splits_by_folder(folders: Iterable[str], top: str = "") -> dict[str, int]:
    """Return the split of each folder by its names below `top`."""
    ways = {folder: folder[len(top) :].strip("/").split("/") for folder in folders}
    splits = {folder: split_of_folder("/".join(way)) for folder, way in ways.items()}
    for depth in range(max(map(len, ways.values()), default=0) if -1 in splits.values() else 0):
        siblings = {way[depth] for way in ways.values() if len(way) > depth}
        named = split_folders(siblings, are_deep=False) or sure_short_splits(siblings, may_be_classes=False)
        if len(set(named.values())) > 1:
            splits |= {
                folder: named.get(way[depth], -1)
                for folder, way in ways.items()
                if len(way) > depth and splits[folder] < 0
            }
            break
    is_lone = -1 in splits.values() and len({*splits.values()}) == 2  # Pictures of trains, beside cars and buses.
    return dict.fromkeys(splits, -1) if is_lone else splits


def image_patterns(images: TextColumn, top: str, others: Iterable[str] = ()) -> list[tuple[int, str]]:
    """Return patterns for the folders of these images, by split. They match none of the `others`."""
    splits = splits_by_folder({*map(posixpath.dirname, images)}, top)
    meanings = dict.fromkeys(others, UNWANTED) | {folder: Meaning(split) for folder, split in splits.items()}
    return cover({(*filter(None, folder.split("/")),): meaning for folder, meaning in meanings.items()})


def split_lists(root: Root, images: TextColumn, task_folder: str) -> Sequence[tuple[str, int]]:
    """Return the lists of splits in VOC's `ImageSets`, or else those that a Darknet `.data` file or a split names."""
    texts = with_suffix(root.tree.others, (b".txt",)).names
    pattern = re.compile(rf"(?i).*ImageSets/(?:{task_folder}/)?({'|'.join(_LISTS)})\.txt")
    if lists := [(match[0], _LISTS[match[1].lower()]) for name in texts if (match := pattern.fullmatch(name))]:
        return _by_rank(lists)
    ranks = {f"{name}.txt": rank for name, rank in _LISTS.items()}
    for _, text in texts_of(with_suffix(root.tree.others, (b".data",)).take(slice(8)), "", 1 << 20):
        pairs = (
            (_LISTS[key.lower()], re.split(r"[/\\]", file)[-1].lower())
            for key, file in _DARKNET_LIST.findall(str(text))
        )
        ranks.update((file, rank) for rank, file in sorted(pairs, reverse=True))
    paths = [path for path in texts if posixpath.basename(path).lower() in ranks]
    stems = {stem(posixpath.basename(name)) for name in images} if paths else set()
    return _by_rank(
        (path, ranks[name.lower()]) for path in paths if stem(name := posixpath.basename(path)) not in stems
    )


def _by_rank(lists: Iterable[tuple[str, int]]) -> list[tuple[str, int]]:
    return [(path, rank % len(SPLITS)) for path, rank in sorted(lists, key=lambda pair: pair[::-1])]
