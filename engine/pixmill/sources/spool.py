"""Copies entries of sequential containers, such as compressed tars, to scratch files that workers can read."""

from __future__ import annotations

import os
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from pixmill.base.faults import Rejected
from pixmill.sources.listing import Listing
from pixmill.sources.locations import Container, Content, Cursor, Streamable, Unreadable


class Spooler:
    """Cuts a listing into parts for workers, and copies the entries of sequential containers to scratch files.

    It reads each stream once if parts are asked for in ascending order, and is correct in any order. The scratch folder
    holds only the entries of parts that are not yet released.
    """

    def __init__(self, listing: Listing, scratch: Path) -> None:
        self._listing, self._scratch = listing, scratch
        self._has_streams = any(isinstance(box, Streamable) and box.is_streamed for box in listing.locations.containers)
        self._cursors: dict[type, Cursor] = {}
        self._spools: dict[tuple[int, int], tuple[Listing, Path]] = {}

    def __enter__(self) -> Spooler:
        return self

    def __exit__(self, *_: object) -> None:
        for cursor in self._cursors.values():
            cursor.close()
        for span in list(self._spools):
            self.release(slice(*span))

    def parcel(self, entries: slice) -> Listing:
        start, stop, _ = entries.indices(len(self._listing))
        if not (self._has_streams and self._listing.is_streamed(entries).any()):
            return self._listing.parcel(entries)
        for (first, last), (spooled, _path) in self._spools.items():
            if first <= start and stop <= last:
                return spooled.parcel(slice(start - first, stop - first))
        path = self._scratch.absolute() / f"{uuid.uuid4().hex}.spool"
        try:
            spooled = self._spool(self._listing.parcel(entries), path)
        except BaseException:
            path.unlink(missing_ok=True)
            raise
        self._spools[start, stop] = spooled, path
        return spooled

    def release(self, entries: slice) -> None:
        """Delete the spool that was made for exactly these entries, if there is one."""
        start, stop, _ = entries.indices(len(self._listing))
        if held := self._spools.pop((start, stop), None):
            held[1].unlink(missing_ok=True)

    def _spool(self, parcel: Listing, path: Path) -> Listing:
        from pixmill.sources.fs.archives.files import ArchiveFiles
        from pixmill.sources.fs.archives.streams import Place

        where, spool = parcel.locations, ArchiveFiles(Place(os.fsencode(path)))
        ids, offsets, sizes = where.container_ids.copy(), where.offsets.copy(), parcel.sizes.copy()
        containers = [*where.containers, spool]
        with path.open("wb") as file:
            for row, content in self._streamed_contents(parcel):
                if isinstance(content, Rejected):
                    ids[row], sizes[row] = len(containers), 0
                    containers.append(Unreadable(content.fault, content.note))
                else:
                    ids[row], offsets[row], sizes[row] = len(where.containers), file.tell(), len(content)
                    file.write(content if isinstance(content, bytes) else content.data)
        return replace(parcel, sizes=sizes).located(containers=tuple(containers), container_ids=ids, offsets=offsets)

    def _streamed_contents(self, parcel: Listing) -> Iterator[tuple[int, Content]]:
        for box, run in parcel.runs():
            if isinstance(box, Streamable) and box.is_streamed:
                if type(box) not in self._cursors:
                    self._cursors[type(box)] = box.cursor()
                yield from enumerate(self._cursors[type(box)].read(box, parcel.take(run)), run.start)


@dataclass(frozen=True)
class _HeldSpool:
    data: bytes = field(repr=False)

    def read(self, files: Listing) -> Iterator[Content]:
        return (self.data[offset : offset + size] for offset, size in files.spans())


def carried(parcel: Listing, scratch: Path) -> Listing:
    """Return `parcel` with its scratch files loaded into memory, for a worker that cannot see `scratch`."""
    from pixmill.sources.fs.archives.files import ArchiveFiles

    def held(box: Container) -> Container:
        path = Path(os.fsdecode(box.place.path)) if isinstance(box, ArchiveFiles) else None
        return _HeldSpool(path.read_bytes()) if path and path.parent == scratch.absolute() else box

    return parcel.located(containers=tuple(map(held, parcel.locations.containers)))
