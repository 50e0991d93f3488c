"""Finds the archives that lie unopened beside a few loose images and hold most of the data."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from pixmill.base.display import counted, examples, printable
from pixmill.base.errors import SourceError
from pixmill.settings.command import Flags
from pixmill.sources.fs import access
from pixmill.sources.fs.tree import Tree
from pixmill.sources.proposers.draft import Draft
from pixmill.sources.proposers.levels import stated_layout
from pixmill.sources.report import SOURCES, Ambiguity, Risk, ScanReport
from pixmill.sources.request import Request
from pixmill.sources.roots import archives_in

_MOST_NAMED = 12


def check_unopened_archives(drafts: Sequence[Draft], request: Request) -> None:
    """Add an ambiguity for each source whose unopened archives hold more images than it has loose.

    An archive that was unpacked in place is about as large as the loose images, so it is not opened to be counted.
    """
    trees = {each.root.path: each.root.tree for each in drafts}
    layouts = [each.layout for each in drafts if each.layout]
    if request.known_classes or request.recipe.layout != "auto" or request.labels:
        return
    for path, tree in trees.items():
        if not len(tree.paths) or not access.is_folder(path) or _has_opened(tree):
            continue
        archives = archives_in(tree)
        archives = archives.take(np.array([path / name not in trees for name in archives.names], bool))
        if not len(archives) or archives.sizes.sum() <= 2 * tree.images.sizes.sum():
            continue
        counts = _count_images(replace(tree, others=archives), path, request)
        if sum(counts.values()) > len(tree.paths):
            names = sorted(counts)
            others = [each for each in trees if each != path]
            choices: dict[str, Flags] = {
                "for the images in the archives": {SOURCES: [*others, *_paths(path, names)], "source_splits": None},
                "for those and the loose images": {SOURCES: [*trees, *_paths(path, names)], "source_splits": None},
                "for the loose images alone": stated_layout(layouts),
            }
            message = (
                f"{printable(path)}: has {counted(len(tree.paths), 'loose image')}, and "
                f"{sum(counts.values()):,} in {examples(names, len(names))}"
            )
            request.report.ambiguities.append(Ambiguity(Risk.ROWS, message, choices))


def _has_opened(tree: Tree) -> bool:
    return any(container is not tree.container for container in tree.images.locations.containers)


def _count_images(tree: Tree, path: Path, request: Request) -> dict[str, int]:
    """Return the number of images in each of the tree's archives that has any and can be read."""
    from pixmill.sources.fs.archives.nesting import open_inner

    counts, archives = {}, tree.others
    for number, name in enumerate(archives.names):
        with suppress(SourceError):
            alone = replace(tree, others=archives.take(slice(number, number + 1)))
            inner = open_inner(alone, str(path), ScanReport(), request.recipe.source.encoding)
            counts[name] = sum(len(each.paths) for _, each in inner)
    return {name: count for name, count in counts.items() if count}


def _paths(folder: Path, names: Sequence[str]) -> list[Path]:
    """Return the archives' paths, or wildcards for them where they are too many for one command line."""
    paths = [folder / name for name in names]
    return paths if len(paths) <= _MOST_NAMED else sorted({path.with_name(f"*{path.suffix}") for path in paths})
