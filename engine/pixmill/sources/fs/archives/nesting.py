"""Lists archives inside a folder or another archive, such as ImageNet's tar of class tars."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, nullcontext
from functools import partial
from pathlib import Path

import numpy as np

from pixmill.base.addresses import is_remote
from pixmill.base.columns import encode
from pixmill.base.display import printable
from pixmill.base.errors import SourceError
from pixmill.base.formats import extension
from pixmill.base.lookup import is_repeated
from pixmill.base.prefetch import prefetched
from pixmill.sources.fs import access
from pixmill.sources.fs.archives import zip as zips
from pixmill.sources.fs.archives.files import ArchiveFiles
from pixmill.sources.fs.archives.index import Archive, archive_at, index_archive, naming_errors
from pixmill.sources.fs.archives.streams import Opener
from pixmill.sources.fs.folder import FolderFiles
from pixmill.sources.fs.tree import Folder, Tree, ignored_kind, with_suffix
from pixmill.sources.listing import Listing
from pixmill.sources.naming import ARCHIVE_SUFFIXES, archive_stem
from pixmill.sources.report import ScanReport

MAX_NESTING = 3
MAX_INNER_ARCHIVES = 200_000
_MOST_STREAMED_ZIPS = 8
"""A zip is listed from its end, so each one inside a compressed archive costs further passes over that."""
_AT_ONCE = 4
"""The archives in a bucket that are scanned side by side, since one stream does not fill a link."""

_PART = re.compile(r"(?:^|[^a-z])(?:part|shard|chunk|batch|vol)[-_ .]?\d+$", re.IGNORECASE)


def scan_archive(path: Path, report: ScanReport, encoding: str | None = None) -> Tree:
    with closing(Opener()) as opener:
        return index_archive(archive_at(access.absolute(path), str(path)), opener, report, encoding)


def open_inner(tree: Tree, shown: str, report: ScanReport, encoding: str | None) -> list[tuple[str, Tree]]:
    """Return the path and tree of each archive in `tree`. One that holds only archives is replaced by those."""
    found: list[tuple[str, Tree]] = []

    def index(depth: int, is_far: bool, named: tuple[str, Archive]) -> tuple[str, Archive, Tree, ScanReport]:
        name, archive = named
        if depth > MAX_NESTING or len(found) >= MAX_INNER_ARCHIVES:
            raise SourceError(
                f"{printable(archive.shown)}: archives may nest {MAX_NESTING} deep and number "
                f"{MAX_INNER_ARCHIVES:,}; unpack the outer one"
            )
        with closing(Opener()) if is_far else nullcontext(opener) as own_opener:  # Threads cannot share one.
            return name, archive, index_archive(archive, own_opener, own := ScanReport(), encoding), own

    def descend(holder: Tree, above: str, where: str, depth: int) -> None:
        files = with_suffix(holder.others, ARCHIVE_SUFFIXES)
        # These were counted as ignored when their holder was listed.
        report.ignored -= Counter(ignored_kind(extension(name)) for name in files.names.iter_raw())
        is_far = isinstance(holder.container, FolderFiles) and is_remote(holder.container.root)
        work, threads = partial(index, depth, is_far), _AT_ONCE if is_far else 0
        for name, archive, inner, own in prefetched(work, _archives(files, where, opener), threads, threads):
            report.ignored.update(own.ignored)
            report.warnings += own.warnings
            if len(inner.paths) or not len(with_suffix(inner.others, ARCHIVE_SUFFIXES)):
                found.append((above + name, inner))
            else:
                descend(inner, f"{above}{archive_stem(name)}/", archive.shown, depth + 1)

    with closing(Opener()) as opener:
        descend(tree, "", shown, 1 if isinstance(tree.container, FolderFiles) else 2)
    return found


def _archives(files: Listing, shown: str, opener: Opener) -> Iterator[tuple[str, Archive]]:
    holder = files.locations.containers[0]
    files = files.take(files.locations.container_ids == 0)  # Dangling links are in another container.
    if isinstance(holder, FolderFiles):
        for name in sorted(files.names):
            yield name, archive_at(holder.root + b"/" + encode(name), f"{shown}/{name}")
        return
    assert isinstance(holder, ArchiveFiles)
    if holder.is_streamed and len(with_suffix(files, (b".zip",))) > _MOST_STREAMED_ZIPS:
        raise SourceError(f"{printable(shown)}: is compressed, and holds over {_MOST_STREAMED_ZIPS} zips; unpack it")
    outermost = archive_at(holder.place.path, shown).stamp
    columns = (files.locations.offsets.tolist(), files.sizes.tolist(), files.stamps.tolist())
    for name, offset, size, stamp in zip(files.names, *columns, strict=True):
        place, where = holder.place, f"{shown}/{name}"
        if holder.is_zip:
            with naming_errors(where):
                step = zips.locate(opener.open(place), offset, stamp >> 32)
            # A stamp cannot hold a packed size past 2 GiB, and a compressed stream knows its own end.
            step = step._replace(stop=step.start + 2 * size + (1 << 20))
            place, offset = (place.inside(step), 0) if step.codec else (place, step.start)
        yield name, Archive(place, offset, offset + size, outermost, where)


def graft(outer: Tree, inner: Sequence[tuple[str, Tree]], shown: str) -> Tree:
    """Merge trees into one, in which each archive is a folder of the same name."""
    folders: dict[Folder, int] = {folder: number for number, folder in enumerate(dict.fromkeys(outer.folders))}
    images, folder_of, others = [], [], [outer.others]
    for name, tree in inner:
        way = _way(name, tree)
        prefix = encode("".join(f"{step}/" for step in way))
        for depth in range(len(way)):
            folders.setdefault(way[:depth], len(folders))
        numbers = np.array([folders.setdefault(way + folder, len(folders)) for folder in tree.folders], np.int32)
        folder_of.append(numbers[tree.folder_of])
        images.append(tree.images.below(prefix))
        others.append(tree.others.below(prefix))
    whole = Tree(Listing.concatenate(images), list(folders), np.concatenate(folder_of), Listing.concatenate(others))
    if (twice := np.flatnonzero(is_repeated(whole.paths))).size:
        raise SourceError(
            f"{printable(shown)}: more than one archive holds {printable(whole.paths[int(twice[0])])}; "
            "pass each archive as a source of its own"
        )
    return whole


def _way(name: str, tree: Tree) -> Folder:
    """Return the folder for an archive's contents.

    `train.zip` that holds `train/` adds no second `train`, and `part1.zip` that holds folders adds no name at all.
    """
    *above, base = name.split("/")
    stem = archive_stem(base)
    tops = {tree.folders[number][:1] for number in np.unique(tree.folder_of).tolist()}
    return tuple(above) if tops <= {(stem,)} or (_PART.search(stem) and () not in tops) else (*above, stem)
