"""Finds the files that a target's template names for each image."""

from __future__ import annotations

import os
import posixpath
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pixmill.base.arrays import Ints, Mask
from pixmill.base.columns import TextColumn, sorted_distinct
from pixmill.base.display import quoted
from pixmill.base.errors import SourceError
from pixmill.base.lookup import is_among
from pixmill.sources.description.patterns import Field, Matcher, plain_path
from pixmill.sources.description.schema import TargetSpec, Value
from pixmill.sources.fs import access
from pixmill.sources.interpreter.outside import check_inside, files_at
from pixmill.sources.interpreter.rows import WILDCARDS, Rows
from pixmill.sources.interpreter.selection import beside, leaves_root
from pixmill.sources.listing import Listing
from pixmill.sources.paths import find
from pixmill.sources.request import Request
from pixmill.sources.roots import Root, texts_of

_FIELDS = {sign: Field("", form) for form, sign in WILDCARDS.items()}
_WILDCARD = re.compile(f"([{''.join(_FIELDS)}])")
_MOST_TRIED = 500
"""The files that a wildcard may be tried on for each image, on average."""


@dataclass(frozen=True)
class Found:
    """The files that a target's templates name, as pairs of an image and a file."""

    files: Listing
    """All files that could be meant. Their keys are their paths."""
    homes: Ints
    """The source that each lies in, or -1."""
    roots: Mapping[int, Root]
    """The root of each number in `homes`."""
    images: Ints
    numbers: Ints
    classes: Ints
    """For each pair: the image, its file, and which of the target's templates has named it."""

    def first(self, count: int) -> Ints:
        """Return the first file of each of `count` images, or -1."""
        found = np.full(count, -1)
        found[self.images[::-1]] = self.numbers[::-1]
        return found

    def of_images(self, kept: Mask) -> Found:
        own = kept[self.images]
        images = (np.cumsum(kept) - 1)[self.images[own]]
        return replace(self, images=images, numbers=self.numbers[own], classes=self.classes[own])

    def texts(self, top: str, limit: int) -> Iterator[tuple[int, str, str | SourceError]]:
        """Yield each pair's image, its file's path from `top` and that file's text, in the order of the files."""
        order = np.argsort(self.numbers, kind="stable")
        texts = texts_of(self.files.take(self.numbers[order]), top, limit)
        return ((image, *text) for image, text in zip(self.images[order].tolist(), texts, strict=True))

    def are_among(self, listing: Listing) -> Mask:
        """Return a mask of a listing's images that are themselves another image's target file."""
        used = sorted_distinct(self.numbers)
        return is_among(listing.key_hashes(), self.files.keys[used].hashes() ^ self.homes[used].astype(np.uint64))


def find_files(rows: Rows, target: TargetSpec, request: Request) -> Found:
    """Find each image's target files.

    Of several templates the first that matches wins, and a wildcard may match many.
    """
    homes = rows.homes(target.root, request.roots)
    files, owners, pairs = list[Listing](), list[Ints](), [np.zeros((3, 0), np.int64)]
    for source, root in homes.items():
        among = _Files(root, target.is_in_images, request)
        is_own = np.full(len(rows), True) if source < 0 else rows.listing.source_ids == source
        for kind, value in enumerate(target.files.values()):
            is_free = is_own.copy()
            for each in value.alternatives:
                if is_free.any():
                    texts = rows.fill(each)
                    free = np.flatnonzero(is_free & texts.is_filled)
                    images, numbers = among.find(texts.take(free).column(), each)
                    is_other = (source < 0) | among.listing.keys[numbers].differs(rows.listing.keys[free[images]])
                    images, numbers = free[images[is_other]], numbers[is_other] + sum(map(len, files))
                    pairs.append(np.stack([images, numbers, np.full(len(images), kind)]))
                    is_free[images] = False
        files.append(among.listing)
        owners.append(np.full(len(among.listing), source))
    found = Found(Listing.concatenate(files), np.concatenate(owners), homes, *np.concatenate(pairs, axis=1))
    if len(rows) and not len(found.images):
        value = next(iter(target.files.values())).alternatives[0]
        wanted = _WILDCARD.sub(lambda match: _FIELDS[match[0]].form, rows.fill(value).take(slice(1)).column()[0])
        root.cover([""])
        real = _Files(root, target.is_in_images, request).listing.keys
        raise SourceError(
            f"{value.where}: no image has the file that {quoted(target.name)} names, such as that of "
            f"{quoted(rows.listing.keys[0])}{beside(wanted, real)}"
        )
    return found


class _Files:
    def __init__(self, root: Root, are_images: bool, request: Request) -> None:
        self._root, self._request = root, request
        self.listing = root.tree.images if are_images else root.tree.others

    @cached_property
    def _plain(self) -> TextColumn:
        return TextColumn.of(map(plain_path, self.listing.keys))

    def find(self, wanted: TextColumn, value: Value) -> tuple[Ints, Ints]:
        """Return pairs of an index into `wanted` and a file."""
        distinct, places = wanted.distinct()
        paths = [*map(_tidy, distinct)]
        if any(ord(sign) in distinct.blob for sign in _FIELDS):
            lists = [*self._glob(paths, value)]
            pairs = [(row, file) for row, place in enumerate(places.tolist()) for file in lists[place]]
            rows, files = np.array(pairs, np.int64).reshape(-1, 2).T
            return rows, files
        found, outside = find(paths, self.listing.keys), dict[str, int]()
        if len(lost := np.flatnonzero(found < 0)):
            found[lost] = find((plain_path(paths[row]) for row in lost), self._plain)
        for row in np.flatnonzero(found < 0).tolist():
            if leaves_root(paths[row]):
                check_inside(paths[row], value.where, self._request)
                if access.is_file(path := os.path.normpath(os.path.join(self._root.place, paths[row]))):
                    found[row] = len(self.listing) + outside.setdefault(path, len(outside))
        if outside:
            self.listing = Listing.concatenate([self.listing, files_at([*outside])])
        rows = np.flatnonzero(found[places] >= 0)
        return rows, found[places][rows]

    def _glob(self, paths: list[str], value: Value) -> Iterator[list[int]]:
        """Yield the files that match each path.

        Only those that share its start, its name's start or its end are tried.
        """
        names, budget = [*self._plain], _MOST_TRIED * (len(paths) + len(self._plain))
        views: list[Callable[[str], str]] = [str, posixpath.basename, lambda path: path[::-1]]
        indexes = [sorted((view(name), number) for number, name in enumerate(names)) for view in views]
        for path in map(plain_path, paths):
            if leaves_root(path):
                raise SourceError(f"{value.where}: a wildcard cannot leave the root; give the target a `root`")
            starts = [_WILDCARD.split(view(path).lstrip("/"), 1)[0].rstrip("/") for view in views]
            spans = [
                (bisect_left(own, (s,)), bisect_left(own, (s + "\U0010ffff",)))
                for own, s in zip(indexes, starts, strict=True)
            ]
            best = min(range(len(views)), key=lambda view: spans[view][1] - spans[view][0])
            tried = indexes[best][slice(*spans[best])]
            if (budget := budget - len(tried)) < 0:
                raise SourceError(f"{value.where}: its wildcards leave too many files to try; spell more of the path")
            matches = Matcher([_FIELDS.get(piece, piece) for piece in _WILDCARD.split(path) if piece], is_reused=False)
            yield sorted((number for _, number in tried if matches(names[number]) is not None), key=names.__getitem__)


def _tidy(path: str) -> str:
    """Normalise a filled template.

    An empty `{folder}` leaves a leading slash, which stays only on a real local path.
    """
    path = path.replace("\\", "/")
    if path.startswith("/") and not (path.count("/") > 2 and os.path.isdir(os.path.dirname(path))):
        path = path.lstrip("/")
    return posixpath.normpath(path) if "//" in path or "./" in path else path


def orphans_of(found: Found, images: TextColumn) -> TextColumn:
    """Return the files that have the folder and extension of used ones, but are neither used nor among `images`."""

    def kind(path: str) -> tuple[str, str]:
        return path.rpartition("/")[0], path.rpartition(".")[2]

    is_used = np.bincount(found.numbers, minlength=len(found.files)) > 0
    kinds, others = {*map(kind, found.files.keys[is_used])}, found.files.keys[~is_used]
    return TextColumn.of(path for path in others[find(others, images) < 0] if kind(path) in kinds)
