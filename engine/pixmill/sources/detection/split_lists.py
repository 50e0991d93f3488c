"""Text files that list the images of a split, beside a set with a label file for each image."""

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pixmill.base.arrays import Ints, Mask
from pixmill.base.columns import TextColumn
from pixmill.base.lookup import is_repeated
from pixmill.settings.recipe import SPLIT_NAMES
from pixmill.sources.detection import pairing
from pixmill.sources.detection.lookup import Lookup, candidates, find, is_below, texts_of
from pixmill.sources.fs.tree import with_suffix
from pixmill.sources.listing import Listing
from pixmill.sources.paths import stem
from pixmill.sources.readers.source import Request
from pixmill.sources.report import Doubt, Stake

_SET_FILE = re.compile(r"(.*?)/?ImageSets/(?:Main/)?(\w+)\.txt", re.IGNORECASE)
_MASK_SET_FILE = re.compile(r"(.*?)/?ImageSets/(?:Segmentation/)?(\w+)\.txt", re.IGNORECASE)
_DARKNET_LIST = re.compile(r"(?im)^[ \t]*(train|valid|test)[ \t]*=[ \t]*(.*\S)")
_RANKS = {**SPLIT_NAMES, "trainval": 3}
"""A list of a lower rank takes its images first. What is left to `trainval` is train."""
_FIRST_NAMES = ("train", "val", "valid", "test", "trainval")
_MOST_STEPS = 8


class _List(NamedTuple):
    rank: int
    path: str
    home: str
    """The folder whose images it divides."""


def splits_of(images: Listing, lookup: Lookup, request: Request) -> tuple[Ints, Mask]:
    """Each image's split, and which images the lists omit, as not fully annotated. Without lists, folders decide."""
    report, texts = request.report, with_suffix(lookup.others, (b".txt",)).names
    pattern = _MASK_SET_FILE if request.recipe.has_masks else _SET_FILE
    sets = [match for name in texts if (match := pattern.fullmatch(name))]
    known = _RANKS if request.recipe.reading > 1 else _FIRST_NAMES
    lists = [_List(_RANKS[match[2].lower()], match[0], match[1]) for match in sets if match[2].lower() in known]
    by_folder, is_loose = (
        pairing.splits_by_folder(images.keys, request.recipe.reading),
        not lists and request.recipe.reading > 1,
    )
    if is_loose:
        lists = list(_loose_lists(texts, images, lookup, request))
    splits, governed = np.full(len(images), -1, np.int8), np.zeros(len(images), bool)
    unmatched: dict[int, str] = {}
    for rank, path, home in sorted(lists):
        lines = [line for line in map(_name_in, lookup.text(path).split("\n")) if line]
        inside = is_below(images.names, [home])
        listed = inside.copy()
        listed[inside] = _listed(lines, images.names[inside], _MOST_STEPS if request.recipe.reading > 1 else 1)
        if request.recipe.reading > 3 and not listed.any():
            listed[inside] = _in_listed_folders(lines, images.names[inside])
        splits[listed & (splits < 0)] = rank % 3
        governed |= inside & listed.any()
        if lines and not listed.any():
            report.warnings.append(f"{lookup.shown(path)} names no image that is there, so it is not used")
            unmatched[rank % 3] = lookup.shown(path)
    if len(unmatched) > 1 and not governed.any():
        message = f"{' and '.join(unmatched.values())} name no image that is there; correct their lines to use them"
        report.doubts.append(Doubt(Stake.SPLITS, message, {}, is_reported=True))
    # The devkit also has lists for each class and for its other tasks.
    lookup.count_as_read({*(own.path for own in lists), *(name for name in texts if "ImageSets/" in name)}, report)
    if is_loose and len(lists) == 1 and (splits == 0).all():
        return by_folder, ~governed  # A lone list of everything divides nothing.
    if is_loose:
        rest = -1 if any(own.rank % 3 == 0 for own in lists) else 0
        splits = np.where(splits >= 0, splits, np.where(by_folder >= 0, by_folder, rest))
    return np.where(governed, splits, by_folder), governed & (splits < 0)


def _loose_lists(texts: TextColumn, images: Listing, lookup: Lookup, request: Request) -> Iterator[_List]:
    """Those that a Darknet `.data` file names, or else those that are named after a split and are no image's labels."""
    ranks = {f"{name}.txt": rank for name, rank in _RANKS.items()}
    for path, text in texts_of(candidates(lookup, (b".data",)), "", 1 << 20):
        if isinstance(text, str) and (named := _DARKNET_LIST.findall(text)):
            lookup.count_as_read([path], request.report)
            pairs = sorted((_RANKS[key.lower()], re.split(r"[/\\]", file)[-1].lower()) for key, file in named)
            ranks.update((file, rank) for rank, file in reversed(pairs))
    paths = [path for path in texts if posixpath.basename(path).lower() in ranks]
    stems = TextColumn.of(stem(posixpath.basename(name)) for name in images.names if paths)
    for path in paths:
        home, name = posixpath.split(path)
        if stem(name) not in stems:
            yield _List(ranks[name.lower()], path, home if is_below(images.names, [home]).any() else "")


def _name_in(line: str) -> str:
    return re.sub(r"[\s,;]+-?\d$|[,;]+$", "", line.strip().strip('"').replace("\\", "/"))


def _in_listed_folders(lines: list[str], names: TextColumn) -> Mask:
    """Return which images lie in a folder that a line names, as the frames of a listed video do."""
    wanted, folders = {line.strip("/") for line in lines}, [*map(posixpath.dirname, names)]
    ways = {folder: folder.split("/") for folder in set(folders)}
    listed = {folder for folder, way in ways.items() if any("/".join(way[n:]) in wanted for n in range(len(way)))}
    return np.fromiter((folder in listed for folder in folders), bool, len(folders))


def _listed(lines: list[str], names: TextColumn, most_steps: int) -> Mask:
    """Paths begin anywhere, so they are compared by their ends: by as many steps as it takes to tell images apart."""
    listed, most = np.zeros(len(names), bool), 1
    for steps in range(1, most_steps + 1):
        ends = TextColumn.of("/".join(stem(name).split("/")[-steps:]) for name in names)
        wanted = ["/".join(line.split("/")[-steps:]) for line in lines]
        spellings = TextColumn.of(spelling for line in wanted for spelling in (line, stem(line)))
        if (count := int((find(spellings, ends) >= 0).reshape(-1, 2).any(axis=1).sum())) < most:
            break
        listed, most = find(ends, spellings) >= 0, count
        if not is_repeated(ends).any():
            break
    return listed
