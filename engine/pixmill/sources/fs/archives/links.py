"""Resolves the links among an archive's members. They lead only to other members, so nothing outside is read."""

from array import array
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pixmill.base.columns import TextBuilder, TextColumn
from pixmill.base.lookup import find_last
from pixmill.sources.listing import Listing

_MOST_HOPS = 40


class Member(NamedTuple):
    offset: int
    size: int
    stamp: int


class Links:
    """Collects an archive's symbolic and hard links, and resolves them to members."""

    def __init__(self) -> None:
        self.targets: dict[bytes, bytes] = {}
        """Where each link points, as a path from the archive's top that may still hold `..` and other links."""
        self._hidden_paths, self._hidden = TextBuilder(), array("q")

    def add(self, path: bytes, target: bytes, is_hard: bool) -> None:
        if is_hard and target == path:  # tar writes this for a file that it is given twice.
            return
        above = b"" if is_hard else path.rpartition(b"/")[0]
        self.targets[path] = b".." if target.startswith(b"/") or not target else above + b"/" + target

    def add_hidden(self, path: bytes, member: Member) -> None:
        """Record a hidden member as a possible link target. DVC and git-annex keep the real files in hidden folders."""
        self._hidden_paths.add(path)
        self._hidden.extend(member)

    def resolve(self, path: bytes) -> bytes | None:
        """Return the path with all links resolved, or None if it leaves the archive or loops."""
        ahead, done, hops = path.split(b"/")[::-1], list[bytes](), 0
        while ahead:
            step = ahead.pop()
            if step == b"..":
                if not done:
                    return None
                done.pop()
            elif step not in (b"", b"."):
                done.append(step)
                if (target := self.targets.get(b"/".join(done))) is not None:
                    if (hops := hops + 1) > _MOST_HOPS:
                        return None
                    ahead += target.split(b"/")[::-1]
                    done = []
        return b"/".join(done)

    def hidden(self) -> TextColumn:
        return self._hidden_paths.finish()

    def members(self, paths: TextColumn, shown: Listing) -> Iterator[Member | None]:
        """Yield the member at each path, from among those `shown` and the hidden ones."""
        rows = find_last(paths.hashes(), np.concatenate([shown.names.hashes(), self.hidden().hashes()]))
        own = np.column_stack([shown.locations.offsets, shown.sizes, shown.stamps])
        table = np.concatenate([own, np.array(self._hidden, np.int64).reshape(-1, 3)])
        return (Member(*table[row].tolist()) if row >= 0 else None for row in rows)
