"""Reads the archive members that a scan has listed."""

from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial

from pixmill.base.columns import TextColumn
from pixmill.base.faults import Fault, Rejected
from pixmill.base.formats import HEAD_BYTES, LARGE
from pixmill.sources.fs.archives import zip as zips
from pixmill.sources.fs.archives.streams import ArchiveDamage, FileBytes, Opener, Place, Ranges, UnpackedBytes
from pixmill.sources.fs.limits import screen
from pixmill.sources.fs.protocol import File, FileChanged
from pixmill.sources.fs.retries import with_retries
from pixmill.sources.listing import Listing
from pixmill.sources.locations import Content

_AHEAD = 16
_MOST_HEADER = 4096
_MOST_PACKED = (1 << 31) - 1


def zip_stamp(packed: int, crc: int) -> int:
    """Return a zip member's stamp. It holds the compressed size and the CRC, which reading the member needs."""
    return min(packed, _MOST_PACKED) << 32 | crc


def zip_head(data: Ranges, offset: int, stamp: int) -> bytes:
    with suppress(ArchiveDamage):
        step = zips.locate(data, offset, stamp >> 32)
        if step.codec:
            return UnpackedBytes(data, step).read_at(0, HEAD_BYTES)
        return data.read_at(step.start, min(HEAD_BYTES, step.stop - step.start))
    return b""


@dataclass(frozen=True)
class ArchiveFiles:
    """A container for an archive's members. Offsets point to the local header in a zip, and otherwise to the data."""

    place: Place
    is_zip: bool = False

    @property
    def is_streamed(self) -> bool:
        return bool(self.place.steps)

    def cursor(self) -> "ArchiveCursor":
        return ArchiveCursor()

    def read(self, files: Listing) -> Iterator[Content]:
        with closing(self.cursor()) as cursor:
            yield from cursor.read(self, files)


class ArchiveCursor(Opener):
    """Reads listed members from archives, and keeps its place between calls."""

    def read(self, container: ArchiveFiles, files: Listing) -> Iterator[Content]:
        offsets, sizes, stamps = files.locations.offsets.tolist(), files.sizes.tolist(), files.stamps.tolist()
        file = None
        with suppress(OSError):
            if offsets and not container.is_streamed and isinstance(data := self.open(container.place), FileBytes):
                file = data.file
                file.will_read(min(offsets), max(offsets) + sizes[-1] + _MOST_HEADER)
        for row, (offset, size, stamp) in enumerate(zip(offsets, sizes, stamps, strict=True)):
            if file and not row % _AHEAD:
                coming = slice(row + _AHEAD * bool(row), row + 2 * _AHEAD)
                _announce(file, offsets[coming], sizes[coming])
            yield with_retries(partial(self._read_one, container, files.names, row, offset, size, stamp))

    def _read_one(
        self, container: ArchiveFiles, names: TextColumn, row: int, offset: int, size: int, stamp: int
    ) -> Content:
        data = self.open(container.place)
        try:
            if (largest := max(size, stamp >> 32) if container.is_zip else size) > LARGE:
                of_zip, of_tar = partial(zip_head, data, offset, stamp), partial(data.read_at, offset, HEAD_BYTES)
                if stand_in := screen(names.raw(row), largest, of_zip if container.is_zip else of_tar):
                    return stand_in
            if container.is_zip:
                return zips.read_member(data, offset, stamp >> 32, size, stamp & 0xFFFFFFFF)
            content = data.read_at(offset, size)
        except ArchiveDamage:
            if container.is_streamed and not container.is_zip:
                raise FileChanged.of(container.place.path) from None
            return Rejected(Fault.CORRUPT)
        return content if len(content) == size else Rejected(Fault.TRUNCATED)


def _announce(file: File, offsets: list[int], sizes: list[int]) -> None:
    """Prefetch some entries with one request if they lie together, as they mostly do."""
    if offsets and 0 < (span := offsets[-1] + sizes[-1] - offsets[0]) <= min(64 << 20, 2 * sum(sizes) + (1 << 20)):
        with suppress(OSError):
            file.read_soon(offsets[0], span)
