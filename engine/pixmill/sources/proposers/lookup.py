"""Resolves the paths that an annotation file mentions, within a source or on the whole disk."""

import os
import posixpath
import re
from functools import cached_property
from pathlib import Path

import numpy as np

from pixmill.base.arrays import Hashes
from pixmill.base.columns import TextColumn
from pixmill.base.display import examples, printable
from pixmill.base.errors import SourceError
from pixmill.sources.fs import access
from pixmill.sources.fs.tree import with_suffix
from pixmill.sources.listing import Listing
from pixmill.sources.naming import YAML_SUFFIXES
from pixmill.sources.roots import MAX_FILE_BYTES, Root, texts_of
from pixmill.system.paths import from_any_drive

_MOST_CANDIDATES = 64
"""More files of one kind than this are sidecars, and only those with a telling name are opened."""
_TELLING = re.compile("instances|coco|annotation|data|labels|project|export|result", re.IGNORECASE)
_KEY = re.compile(r"""(?:^|[{,])\s*["']?(names|nc|train|val|path)["']?\s*:""", re.MULTILINE)


class Lookup:
    """Resolves paths within one folder or archive."""

    def __init__(self, root: Root) -> None:
        self._root, self.path = root, root.path

    @cached_property
    def _ways(self) -> set[str]:
        return self._root.tree.folder_paths()

    @cached_property
    def _files(self) -> Hashes:
        return np.concatenate([self._root.tree.others.names.hashes(), self._root.tree.paths.hashes()])

    def join(self, folder: str, name: str) -> str | None:
        """Return where `name`, as a label file spells it, leads from `folder`, or None if outside the source."""
        name, top = from_any_drive(name.replace("\\", "/")), from_any_drive(os.path.abspath(self.path)) + "/"
        if name.startswith("/"):
            folder, name = "", posixpath.relpath(name, top)
        path = posixpath.normpath(posixpath.join(folder, name))
        return None if f"{path}/".startswith("../") else "" if path == "." else path

    def has_folder(self, path: str) -> bool:
        return path in self._ways

    def has_file(self, path: str) -> bool:
        return bool((self._files == TextColumn.of([path]).hashes()).any())

    def text(self, path: str) -> str:
        return self._root.text(path)

    def shown(self, path: str) -> str:
        return printable(self.path / path)


class DiskLookup(Lookup):
    """Resolves paths on the whole disk, for an annotation file that was given as the source."""

    def __init__(self) -> None:
        self.path = Path("/")

    def join(self, folder: str, name: str) -> str:
        name = from_any_drive(os.path.expanduser(name.replace("\\", "/")))
        return posixpath.normpath(posixpath.join("/" + folder, name)).lstrip("/")

    def has_folder(self, path: str) -> bool:
        return access.is_folder("/" + path)

    def has_file(self, path: str) -> bool:
        return access.is_file("/" + path)

    def text(self, path: str) -> str:
        return access.read_text(Path("/", path), MAX_FILE_BYTES)


def candidates(root: Root, suffixes: tuple[bytes, ...]) -> Listing:
    """Return the files with these endings that may describe a whole dataset."""
    files = with_suffix(root.tree.others, suffixes)
    if len(files) > _MOST_CANDIDATES:
        files = files.take(np.array([bool(_TELLING.search(name.rpartition("/")[2])) for name in files.names]))
    return files if len(files) <= _MOST_CANDIDATES else files.take(slice(0))


def find_config(root: Root) -> str | None:
    """Return the outermost YAML file that has a dataset's keys."""
    paths = []
    for path, text in texts_of(candidates(root, YAML_SUFFIXES), "", 4 << 20):
        keys = set(_KEY.findall(text)) if isinstance(text, str) else set()
        if (
            not path.endswith("pixmill.yaml")
            and keys & {"names", "nc"}
            and (keys - {"names", "nc"} or path.endswith("data.yaml"))
        ):
            paths.append(path)
    tops = sorted(path for path in paths if path.count("/") == min(other.count("/") for other in paths))
    chosen = [path for path in tops if path.rpartition("/")[2] == "data.yaml"] or tops
    if len(chosen) > 1:
        raise SourceError(f"{root.shown('')}: holds {examples(chosen, len(chosen))}; pass one of them as SRC")
    return next(iter(chosen), None)
