"""Handles paths that leave their root, which a description or a table may only use with `--allow-outside`."""

import os
import posixpath
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from pixmill.base import formats
from pixmill.base.arrays import Ints
from pixmill.base.columns import TextColumn, decode
from pixmill.base.display import examples, quoted
from pixmill.base.errors import SourceError
from pixmill.base.lookup import is_repeated
from pixmill.sources.fs import access
from pixmill.sources.fs.folder import FolderFiles
from pixmill.sources.interpreter.rows import Rows
from pixmill.sources.interpreter.selection import leaves_root
from pixmill.sources.listing import Listing
from pixmill.sources.paths import has_extension, is_absolute
from pixmill.sources.request import Request
from pixmill.system.paths import rootless, slashed

_ENDINGS = [f".{spell(decode(end))}" for end in sorted(formats.EXTENSIONS) for spell in (str.lower, str.upper)]


def check_inside(path: str, where: str, request: Request) -> None:
    if leaves_root(path) and not request.recipe.source.allow_outside:
        raise _refusal(where, path)


def _refusal(where: str, path: str) -> SourceError:
    return SourceError(
        f"{where}: {quoted(path)} lies outside the source; pass a source that holds it, or --allow-outside"
    )


def files_at(paths: list[str]) -> Listing:
    """Return the listing of some files by their absolute paths."""
    sizes, stamps = np.array([access.stat(path).version for path in paths], np.int64).reshape(-1, 2).T
    return Listing.of(FolderFiles(b""), TextColumn.of(map(rootless, paths)), sizes=sizes, stamps=stamps)


class OutsideImages:
    """The images that tables name outside the roots. They are listed after all other images."""

    def __init__(self, rows: Rows, is_allowed: bool) -> None:
        self._rows, self._is_allowed = rows, is_allowed
        self._numbers: dict[str, int] = {}

    @cached_property
    def _tops(self) -> tuple[str, ...]:
        return tuple(access.resolve(root.place).rstrip("/") + "/" for root in self._rows.roots)

    def find(self, found: Ints, paths: TextColumn, folder: str, place: Callable[[int], str]) -> Ints:
        """Return `found`, with each -1 replaced by an image number if its path leads to a file outside the roots.

        Relative paths start at `folder`.
        """
        found, unmatched = found.copy(), np.flatnonzero(found < 0)
        for row, path in zip(unmatched.tolist(), paths[unmatched], strict=True):
            if self._is_allowed or is_absolute(path) or path.startswith("../"):
                found[row] = self._look(folder, path, place(row))
        return found

    def _look(self, folder: str, path: str, where: str) -> int:
        stem = slashed(os.path.normpath(os.path.join(folder, os.path.expanduser(path))))
        endings = [] if not access.is_folder(os.path.dirname(stem)) else [""] + _ENDINGS * (not has_extension(path))
        files = [stem + end for end in endings if access.is_file(stem + end)]
        if access.resolve(stem).startswith(self._tops):
            return -1
        if not self._is_allowed and (files or path.startswith("../")):
            raise _refusal(where, path)
        if len({access.stat(file).identity for file in files}) > 1:
            raise SourceError(f"{where}: {quoted(path)} matches {examples(files, len(files))}; give the extension")
        return len(self._rows) + self._numbers.setdefault(files[0], len(self._numbers)) if files else -1

    def added_to(self, rows: Rows) -> Rows:
        """Return `rows` with the files found so far. Their keys begin below the folder that they share."""
        if not self._numbers:
            return rows
        inside, files = self._rows.listing, files_at([*self._numbers])
        shared = len(posixpath.commonpath([posixpath.dirname(f"/{path}") for path in files.names]).rstrip("/"))
        keys = TextColumn.of(path[shared:] for path in files.names)
        while is_repeated(TextColumn.concatenate([inside.keys, keys])).any():
            keys = TextColumn.of(f"outside/{key}" for key in keys)
        lacking = np.full(len(files), -1)
        names = {name: replace(own, codes=np.append(own.codes, lacking)) for name, own in self._rows.names.items()}
        return replace(rows, listing=Listing.concatenate([inside, replace(files, keys=keys)]), names=names)
