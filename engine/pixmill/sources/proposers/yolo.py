"""Proposes a description from a YOLO `data.yaml`, whose paths were often written for another machine or folder."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pixmill.base.display import examples, printable, quoted
from pixmill.base.errors import SourceError
from pixmill.settings.recipe import SPLIT_NAMES, SPLITS
from pixmill.sources.description.patterns import escape
from pixmill.sources.description.syntax import Description
from pixmill.sources.detection.yolo_config import NOTHING, read_config
from pixmill.sources.fs import access
from pixmill.sources.fs.tree import with_suffix
from pixmill.sources.naming import from_root, label_folder
from pixmill.sources.paths import common_folder, is_below, parents, relative, stem
from pixmill.sources.proposers.draft import Draft
from pixmill.sources.proposers.lookup import DiskLookup, Lookup, find_config
from pixmill.sources.proposers.pairs import image_patterns, pair, templates
from pixmill.sources.proposers.sidecars import kind_of_shapes, yolo_pairs
from pixmill.sources.request import Request
from pixmill.sources.roots import Root
from pixmill.sources.split_words import TRAIN

_SAMPLED = 32


def propose_found(root: Root, request: Request) -> Draft | None:
    path = find_config(root)
    return None if path is None else _propose(Lookup(root), path, request)


def propose_alone(path: Path, request: Request) -> Draft:
    """Return a draft for a data.yaml that was given as the source. Its root holds both it and all its images."""
    return _propose(DiskLookup(), from_root(path), request)


def _propose(lookup: Lookup, path: str, request: Request) -> Draft:
    config, home = Config(path, read_config(lookup.text(path), lookup.shown(path))[1]), posixpath.dirname(path)
    places = [*config.places(lookup, request)]
    lists = {place: split for split, place in reversed(places) if not lookup.has_folder(place)}
    listed = {
        place: {*map(posixpath.dirname, _listed(lookup, place, home, split, request))} for place, split in lists.items()
    }
    folders = [(split, place) for split, place in places if place not in lists] if places else [(-1, home)]
    folders += [(-1, folder) for folder in sorted(set[str]().union(*listed.values()))]
    every = [folder for _, folder in folders]
    wrapper = common_folder([path, *(posixpath.join(folder, "-") for folder in every)])
    with_labels = [each for folder in every for each in (folder, label_folder(folder))]
    top = (
        common_folder([path, *lists, *(f"{each}/-" for each in with_labels)]) if isinstance(lookup, DiskLookup) else ""
    )
    root = request.roots.open(lookup.path / top)

    def inside(place: str) -> str:
        return relative(f"{place}/", top).strip("/")

    root.cover([*map(inside, with_labels)])
    images = root.tree.paths[is_below(root.tree.paths, map(inside, every))]
    texts = with_suffix(root.tree.others, (b".txt",)).names
    found = yolo_pairs(images, texts)
    if len(images) and not ((found := found if (found >= 0).any() else pair(images, texts)) >= 0).any():
        raise SourceError(
            f"{lookup.shown(path)}: no image has a label file, such as "
            f"{root.shown(stem(label_folder(images[0])))}.txt; put them there, or pass the folder with --no-boxes"
        )
    patterns = [(split, posixpath.join(escape(inside(folder)), "**")) for split, folder in folders]
    for (split, folder), (earlier, other) in (
        (each, before) for n, each in enumerate(folders) for before in folders[:n]
    ):
        if earlier != split >= 0 and f"{folder}/".startswith(f"{other}/"):
            request.report.warnings.append(
                f"{lookup.shown(path)} has the images of {SPLITS[split]} also in an earlier split, which keeps them"
            )
    kind = kind_of_shapes(request)
    target: Description = {"kind": kind, "format": "yolo-pose" if "kpt_shape" in config.values else "yolo"}
    target |= {
        "file": templates(images, texts, found) or "{folder}/{stem}.txt",
        "classes": inside(path),
        "missing": "background",
    }
    draft = Draft(
        root, "YOLO", f"has {quoted(inside(path))}", patterns if places else image_patterns(images, inside(wrapper))
    )
    draft.keys, draft.is_unasked = {"strip": inside(wrapper), "targets": {kind: target}}, False
    draft.lists = [(inside(place), lists[place]) for place in sorted(lists, key=lists.__getitem__) if listed[place]]
    draft.used, draft.has_own_lists = {*texts}, True
    return draft


def _listed(lookup: Lookup, path: str, home: str, split: int, request: Request) -> Iterator[str]:
    """Yield the images of a list file. Its paths start at its folder or one above, perhaps after a stale prefix."""
    lines = [line.strip().strip('"').replace("\\", "/") for line in lookup.text(path).split("\n") if line.strip()]
    own = posixpath.dirname(path)
    ways = [(base, skip) for skip in range(12) for base in dict.fromkeys([own, home, *list(parents(own))[:2]])]

    def lead(line: str, base: str, skip: int) -> str:
        return lookup.join(base, line.split("/", skip)[-1]) or ""

    sample = [*lines[:_SAMPLED], *lines[:: len(lines) // _SAMPLED + 1]]
    way = next((way for way in ways if any(lookup.has_file(lead(line, *way)) for line in sample)), None)
    if lines and way is None:
        told = f"{lookup.shown(path)}: lists images that are not there, such as {examples(lines, 1, 1)}"
        if split == TRAIN:
            raise SourceError(f"{told}; fix the paths")
        request.report.warnings.append(f"{told}, so {SPLITS[split]} is left out")
    return (found for line in lines if way and (found := lead(line, *way)))


@dataclass(frozen=True)
class Config:
    """A parsed YOLO `data.yaml`."""

    path: str
    values: dict[str, Any]

    def places(self, lookup: Lookup, request: Request) -> Iterator[tuple[int, str]]:
        """Yield each split's folders and list files, train first."""
        keys = sorted((key for key in self.values if key.lower() in SPLIT_NAMES), key=lambda k: SPLIT_NAMES[k.lower()])
        bases = self._bases(lookup, request, [self.values[key] for key in keys[:1]])
        for key in keys:
            split, value = SPLIT_NAMES[key.lower()], self.values[key]
            for entry in value if isinstance(value, list) else [value]:
                if not isinstance(entry, str):
                    raise SourceError(f"{lookup.shown(self.path)}: `{key}` must be a path or a list of paths")
                if entry in NOTHING:
                    continue
                if (place := _locate(lookup, bases, entry)) is not None:
                    yield split, place
                    continue
                told = f"{lookup.shown(self.path)}: `{key}` names {quoted(entry)}, which is not there"
                if split == TRAIN:
                    outside = "" if isinstance(lookup, DiskLookup) else ", or pass this file as SRC if it lies outside"
                    raise SourceError(f"{told}; fix the path{outside}")
                request.report.warnings.append(f"{told}, so that split is left out")

    def _bases(self, lookup: Lookup, request: Request, first: list[Any]) -> list[str]:
        """Return the folders that paths may start from.

        A relative `path` was meant for a working folder, or this one.
        """
        home, base, shown = posixpath.dirname(self.path), self.values.get("path"), lookup.shown(self.path)
        if not isinstance(base, str) or base in NOTHING:
            return [home]
        own = [folder for folder in [lookup.join(home, base)] if folder is not None]
        entries = [entry for value in first for entry in (value if isinstance(value, list) else [value])]
        if not entries or not isinstance(entries[0], str):
            return [*own, home]
        disk, working = DiskLookup(), from_root(Path())
        starts = [working, *([*parents(home), f"{working}/datasets"] if isinstance(lookup, DiskLookup) else [])]
        others = [disk.join(start, base) for start in starts]
        others = [folder for folder in others if _exists(disk, disk.join(folder, entries[0]))]
        is_here = bool(own) and _exists(lookup, lookup.join(own[0], entries[0]))
        if not isinstance(lookup, DiskLookup):
            if others and not is_here and not _is_same(others[0], from_root(lookup.path / home)):
                request.report.warnings.append(
                    f"{shown}: `path` names /{printable(others[0])}, outside the source, so the images beside the "
                    "file are read; for the others, pass this file as SRC"
                )
            return [*own, home]
        if is_here and others[:1] == [disk.join(working, base)] and not _is_same(others[0], own[0]):
            raise SourceError(
                f"{shown}: `path` may mean /{printable(others[0])}, from the working folder, or /{printable(own[0])}, "
                "from its own; write one of them there"
            )
        return [*own, home] if is_here else [*others, *own, home]


def _exists(lookup: Lookup, path: str | None) -> bool:
    return path is not None and (lookup.has_folder(path) or lookup.has_file(path))


def _is_same(*folders: str) -> bool:
    return len({access.resolve("/" + folder) for folder in folders}) == 1


def _locate(lookup: Lookup, bases: list[str], entry: str) -> str | None:
    """Find a path that may have been written for another machine or working folder, by its last steps."""
    steps = entry.replace("\\", "/").rstrip("/").split("/")
    for skipped in range(len(steps)):
        # The last step alone could be any folder's, unless only `..` came before it.
        if skipped and skipped == len(steps) - 1 and set(steps[:skipped]) != {".."} and not entry.endswith(".txt"):
            break
        for folder in bases:
            if _exists(lookup, path := lookup.join(folder, "/".join(steps[skipped:]))):
                return path
    return None
