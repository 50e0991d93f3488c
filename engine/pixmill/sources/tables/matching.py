"""Matches the cells of a table to the images that they name."""

import os
import posixpath
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial

import numpy as np
from xxhash import xxh3_64_intdigest

from pixmill.base.arrays import Hashes, Ints, Mask
from pixmill.base.columns import TextColumn, encode
from pixmill.base.display import quoted
from pixmill.base.errors import SourceError
from pixmill.base.lookup import find_last
from pixmill.base.text import folded
from pixmill.settings.recipe import SPLIT_NAMES
from pixmill.sources.labels import class_name
from pixmill.sources.listing import Listing
from pixmill.sources.locations import Locations
from pixmill.sources.paths import has_extension
from pixmill.system.paths import slashed

_MOST_DEPTHS = 16

_Form = Callable[[str], str]


def tidy_path(cell: str) -> str:
    path = class_name(cell.replace("\\", "/"))
    return posixpath.normpath(path) if "./" in path or ("//" in path and "://" not in path) else path


def _stem(path: str) -> str:
    return path.rpartition(".")[0] if has_extension(path) else path


def fold(path: str) -> str:
    """Normalise a path's letter case, and the id 7.0, which a spreadsheet or pandas writes for 7."""
    return folded(path[:-2] if path.endswith(".0") and path[:-2].isdigit() else path)


def _loose(path: str) -> str:
    """Return a name without folder, case or extension, which a file shares with any cell that names it."""
    name = fold(path.rpartition("/")[2])
    while has_extension(name):
        name = name.rpartition(".")[0]
    return name


def _ends(key: bytes, path: bytes) -> bool:
    """Return whether a key ends in a path, with or without its extension. The two are known to have the same name."""
    return key.endswith(path) or key.rpartition(b".")[0].endswith(path)


def _hashes(texts: Iterable[str]) -> Hashes:
    return np.fromiter((xxh3_64_intdigest(encode(text)) for text in texts), np.uint64)


def _tail(path: str, depth: int) -> str:
    return "/".join(path.rsplit("/", depth)[-depth:])


class Matcher:
    """An index of a listing's images by name.

    `roots` holds the absolute path of each source, which for an archive is that of the folder it would unpack to.
    """

    def __init__(self, listing: Listing, roots: Sequence[str]) -> None:
        self.listing, self._roots = listing, [class_name(root).rstrip("/") + "/" for root in roots]
        self._loose = _hashes(_loose(class_name(name)) for name in listing.keys)
        self._known = np.unique(self._loose)
        self.known: dict[object, tuple[Ints, TextColumn]] = {}
        """A cache of what `match` gave for some columns, with their normalised paths."""

    @staticmethod
    def of(paths: TextColumn) -> "Matcher":
        return Matcher(Listing(paths, Locations((), paths)), ["/"])

    @cached_property
    def folder_names(self) -> set[str]:
        folders = {name.rpartition("/")[0] for name in self.listing.keys} | set(self._roots)
        return {class_name(name).casefold() for folder in folders for name in folder.split("/")}

    def _is_known(self, hashes: Hashes) -> Mask:
        if not len(self._known):
            return np.zeros(len(hashes), bool)
        found: Mask = self._known[np.searchsorted(self._known, hashes) % len(self._known)] == hashes
        return found

    def resembles(self, cells: Iterable[str]) -> Mask:
        """Return a mask of the cells that name some image, whatever its folder, letter case and extension."""
        return self._is_known(_hashes(_loose(tidy_path(cell)) for cell in cells))

    def evidence(self, cells: Sequence[str]) -> int:
        """Score how strongly a few cells point to the images. A cell that repeats counts once, as labels repeat."""
        paths = [*map(tidy_path, set(cells))]
        folders = (path.rpartition("/")[0].rpartition("/")[2].casefold() for path in paths)
        return sum(
            4 * is_known + has_extension(path) + (is_known and (not folder or folder in self.folder_names))
            for path, folder, is_known in zip(paths, folders, self.resembles(paths).tolist(), strict=True)
        )

    def distinct_hits(self, cells: TextColumn) -> int:
        hashes = _hashes(_loose(tidy_path(cell)) for cell in cells)
        return len(np.unique(hashes[self._is_known(hashes)]))

    def match(self, paths: TextColumn, base: str, splits: Ints, place: Callable[[int], str]) -> Ints:
        """Return each path's entry, or -1. The table's folder, `base`, or a row's split chooses among equal names.

        A path is tried from the table's folder, from each source's top, then as the end of an image's path:
        first as it is, then as a stem, then both again in any letter case.
        """
        found, loose = np.full(len(paths), -1, np.int64), _hashes(map(_loose, paths))
        depths = np.fromiter((path.count(b"/") + 1 for path in paths.iter_raw()), np.int32, len(paths))
        base = class_name(base)

        def attempt(chosen: Mask, row_form: _Form, file_form: _Form, whole: bool) -> None:
            rows = np.flatnonzero(chosen & (found < 0))
            if len(rows):
                files = np.flatnonzero(np.isin(self._loose, loose[rows]))
                hashes = _hashes(map(file_form, self._paths(files, whole)))
                order = np.argsort(hashes)
                hashes, files, wanted = hashes[order], files[order], _hashes(map(row_form, paths[rows]))
                first, stop = np.searchsorted(hashes, wanted), np.searchsorted(hashes, wanted, side="right")
                found[rows[stop - first == 1]] = files[first[stop - first == 1]]
                for at in np.flatnonzero(stop - first > 1):
                    row = int(rows[at])
                    found[row] = self._choose(files[first[at] : stop[at]], base, splits[row], place(row), paths[row])

        hopeful = self._is_known(loose)
        self._match_plainly(paths, loose, found)
        forms: list[tuple[_Form, _Form]] = [(str, str), (str, _stem), (fold, str), (fold, _stem)]
        for case, cut in forms:
            shape = partial(_shaped, case, cut, 0)
            attempt(hopeful, partial(_anchored, case, base), shape, whole=True)
            attempt(hopeful, case, shape, whole=False)
            for depth in np.unique(depths[hopeful & (found < 0)])[:_MOST_DEPTHS].tolist():
                attempt(hopeful & (depths == depth), case, partial(_shaped, case, cut, depth), whole=True)
        return found

    def _match_plainly(self, paths: TextColumn, loose: Hashes, found: Ints) -> None:
        """Fill in the usual case in one pass: a path ends that of the only image with such a name."""
        files, counts = find_last(loose, self._loose), np.unique(self._loose, return_counts=True)[1]
        rows = np.flatnonzero(files >= 0)
        rows = rows[counts[np.searchsorted(self._known, loose[rows])] == 1]
        pairs = zip(paths[rows].iter_raw(), self.listing.keys[files[rows]].iter_raw(), strict=True)
        rows = rows[np.fromiter((_ends(b"/" + key, b"/" + path) for path, key in pairs), bool, len(rows))]
        found[rows] = files[rows]

    def _paths(self, files: Ints, whole: bool) -> Iterator[str]:
        names = map(class_name, self.listing.keys[files])
        if not whole:
            return names
        sources = self.listing.source_ids[files]
        return (self._roots[source] + name for source, name in zip(sources, names, strict=True))

    def _choose(self, files: Ints, base: str, split: int, where: str, path: str) -> int:
        inside = files[self.listing.splits[files] == split]
        if split >= 0 and len(inside) == 1:
            return int(inside[0])
        if split == 1 and len(spare := files[self.listing.splits[files] == 0]) == 1 and not len(inside):
            return int(spare[0])  # A validation list is often drawn from the train folder.
        below = files[[each.startswith(f"{base}/") for each in self._paths(files, whole=True)]]
        if len(below) == 1:
            return int(below[0])
        shared = [len(posixpath.commonpath([f"/{base}", f"/{each}"])) for each in self._paths(files, whole=True)]
        if shared.count(max(shared)) == 1 and not len(below) and base.rpartition("/")[2] not in ("", base):
            nearest = files[shared.index(max(shared))]
            if max(shared) > len(self._roots[self.listing.source_ids[nearest]]):
                return int(nearest)  # It lies in the same folder of the source as the table.
        first, second, *_ = sorted(self.listing.keys[(inside if len(inside) > 1 else files)[:100]])
        raise SourceError(
            f"{where}: {quoted(path)} matches both {quoted(first)} and {quoted(second)}; give the folder and the "
            "extension in the table, or pass a source that holds only one of them"
        )


def _shaped(fold: _Form, cut: _Form, depth: int, path: str) -> str:
    return fold(cut(_tail(path, depth) if depth else path))


def _anchored(fold: _Form, base: str, path: str) -> str:
    is_plain = not (path.startswith((".", "/")) or (path[1:2] == ":" and os.path.isabs(path)))
    return fold(f"{base}/{path}" if is_plain else slashed(os.path.normpath(os.path.join(base, path))))


def shared_prefixes(paths: TextColumn) -> Iterator[str]:
    """Yield ever longer prefixes of folders that all paths share, up to one that is named after a split."""
    prefix = ""
    for name, other in zip(min(paths).split("/")[:-1][:32], max(paths).split("/")[:-1], strict=False):
        if name != other or name.lower() in SPLIT_NAMES:
            return
        prefix += name + "/"
        yield prefix
