"""`.history`: the versions that a dataset has been through, so that a copy is only ever replaced by a later one.

A version is the SHA-256 of a manifest. The file lists them one a line, oldest first, and ends with the present one.
A dataset that was never changed has no such file. It is not hashed, since equal datasets may have different pasts.
"""

from __future__ import annotations

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pixmill.store.files import replace_file
from pixmill.store.manifest import NAME

HISTORY = ".history"


@dataclass(frozen=True)
class History:
    versions: tuple[str, ...]

    @staticmethod
    def parse(manifest: bytes, stored: bytes = b"") -> History:
        """Parse the file. One that does not end with this manifest was left by another dataset, and is ignored."""
        present, listed = hashlib.sha256(manifest).hexdigest(), stored.decode("ascii", "replace").split()
        return History(tuple(listed) if listed[-1:] == [present] else (present,))

    @staticmethod
    def read(folder: Path) -> History:
        stored = b""
        with suppress(FileNotFoundError):
            stored = (folder / HISTORY).read_bytes()
        return History.parse((folder / NAME).read_bytes(), stored)

    @property
    def present(self) -> str:
        return self.versions[-1]

    def includes(self, other: History) -> bool:
        """Return whether this dataset equals `other` or was made from it, so that replacing `other` loses nothing.

        An edit that undoes another can bring a version back. Counting tells the second visit from the first.
        """
        visits = other.versions.count(other.present)
        return self.present == other.present or self.versions.count(other.present) >= visits

    def shares_a_past_with(self, other: History) -> bool:
        return not set(self.versions).isdisjoint(other.versions)


def stage_history(published: Path, staged: Path) -> None:
    """Record that the dataset in `staged` is the next version of the one in `published`."""
    old, new = History.read(published), History.parse((staged / NAME).read_bytes())
    versions = old.versions if old.present == new.present else (*old.versions, new.present)
    if len(versions) > 1:
        replace_file(staged / HISTORY, "".join(f"{version}\n" for version in versions).encode())
