"""Parses zip directories and members. `zipfile` would keep some 500 bytes for each member, in each worker."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from zlib_ng import zlib_ng

from pixmill.base.columns import decode, encode
from pixmill.base.display import quoted
from pixmill.base.errors import SourceError
from pixmill.base.text import guess_encoding
from pixmill.sources.fs.archives.streams import CUT, ArchiveDamage, Ranges, Step, decompressor, unpack

_END = struct.Struct("<4s2H2xHIIH")
_END64 = struct.Struct("<4s12x2I8x3Q")
_LOCATOR_BYTES = 20
_RECORD = struct.Struct("<4sxB2xHH4xIIIHHH4xII")
_LOCAL = struct.Struct("<4s4xH16xHH")
_LONGEST_RECORD = _RECORD.size + 3 * 0xFFFF
_CODECS = {0: "", 8: "deflate", 12: "bzip2", 14: "lzma", 93: "zstd"}
_ENCRYPTED, _UTF8 = 0x1, 0x800
_UNIX_SYSTEMS, _LINK_TYPE = (3, 19), 0o12
_BAD_DIRECTORY = "has a damaged directory"


class ZipMember(NamedTuple):
    name: bytes
    is_unicode: bool
    offset: int
    """The offset of its local header."""
    size: int
    packed: int
    crc: int
    is_link: bool
    """Its content is then the path that it points to."""


def is_zip(head: bytes) -> bool:
    return head.startswith((b"PK\x03\x04", b"PK\x05\x06", b"PK\x07\x08", b"PK00PK"))


class ZipDirectory:
    """The central directory of a zip file, which lists its members."""

    def __init__(self, data: Ranges, start: int, stop: int) -> None:
        tail_start = max(start, stop - (0xFFFF + _END.size + _LOCATOR_BYTES + _END64.size))
        tail = data.read_at(tail_start, stop - tail_start)
        at = tail.rfind(b"PK\x05\x06", 0, max(0, len(tail) - _END.size + 4))
        if at < 0:
            raise ArchiveDamage(CUT)
        _, disk, _, count, size, offset, _ = _END.unpack_from(tail, at)
        at64 = at - _LOCATOR_BYTES - _END64.size
        if at64 >= 0 and tail.startswith(b"PK\x06\x07", at - _LOCATOR_BYTES) and tail.startswith(b"PK\x06\x06", at64):
            at = at64
            _, disk, _, count, size, offset = _END64.unpack_from(tail, at)
        if disk:
            raise SourceError("is one part of a split zip; join the parts with `zip -s 0 FILE --out whole.zip`")
        self._data, self._count = data, count
        self._stop = tail_start + at
        self._start = self._stop - size
        gap = self._start - offset - start
        if gap > 0 and not gap % (1 << 32):
            raise SourceError("passes 4 GiB without Zip64, as old macOS wrote them; unpack it with `ditto` or 7-Zip")
        if gap:  # The directory may be that of a stored zip inside a cut one.
            raise ArchiveDamage("has a directory that does not fit it, as when it is cut short")
        self._base = start

    def members(self, encoding: str | None) -> Iterator[ZipMember]:
        """Yield the members with their names in UTF-8. `encoding` is tried first for names that state none."""
        chosen = None
        for member in self._records():
            if not member.is_unicode and not member.name.isascii():
                chosen = chosen or self._name_encoding(encoding)
                member = member._replace(name=encode(member.name.decode(chosen, "surrogateescape")))
            yield member

    def _name_encoding(self, preferred: str | None) -> str:
        names = bytearray()
        for member in self._records():
            if not member.is_unicode and not member.name.isascii():
                names += member.name + b"/"
        tried = ["utf-8", preferred] if preferred else ["utf-8"]
        for encoding in tried:
            with suppress(UnicodeError, LookupError):
                if b"a/".decode(encoding) == "a/" and names.decode(encoding):
                    return encoding
        return guess_encoding(bytes(names), "cp437")

    def _records(self) -> Iterator[ZipMember]:
        held, at, taken, count = b"", 0, self._start, 0
        while at < len(held) or taken < self._stop:
            if len(held) - at < _LONGEST_RECORD and taken < self._stop:
                more = min(1 << 20, self._stop - taken)
                held, at, taken = held[at:] + self._data.read_at(taken, more), 0, taken + more
            try:
                member, at = self._record(held, at)
            except struct.error:
                raise ArchiveDamage(_BAD_DIRECTORY) from None
            count += 1
            yield member
        if (count - self._count) % 0x10000:  # Some writers let the count wrap around.
            raise ArchiveDamage(_BAD_DIRECTORY)

    def _record(self, held: bytes, at: int) -> tuple[ZipMember, int]:
        magic, system, flags, method, crc, packed, size, named, extra, comment, mode, offset = _RECORD.unpack_from(
            held, at
        )
        if magic != b"PK\x01\x02":
            raise ArchiveDamage(_BAD_DIRECTORY)
        at += _RECORD.size + named
        name, is_unicode = held[at - named : at], bool(flags & _UTF8)
        if flags & _ENCRYPTED:
            raise SourceError("is protected by a password; unpack it, or pack it again without one")
        if method not in _CODECS:
            how = "Deflate64" if method == 9 else f"method {method}"
            raise SourceError(f"packs {quoted(decode(name))} with {how}; unpack it with 7-Zip, or use Deflate")
        end = at + extra
        while at + 4 <= end:
            tag, length = struct.unpack_from("<HH", held, at)
            body, at = held[at + 4 : at + 4 + length], at + 4 + length
            if tag == 0x0001:
                values = [size, packed, offset]
                wide = [index for index, value in enumerate(values) if value == 0xFFFFFFFF]
                for index, value in zip(wide, struct.unpack_from(f"<{len(wide)}Q", body), strict=True):
                    values[index] = value
                size, packed, offset = values
            elif tag == 0x7075 and body[:5] == struct.pack("<BI", 1, zlib_ng.crc32(name)):
                name, is_unicode = body[5:], True
        if self._base + offset + packed > self._start or size >> 62:
            raise ArchiveDamage(_BAD_DIRECTORY)
        is_link = system in _UNIX_SYSTEMS and mode >> 28 == _LINK_TYPE
        return ZipMember(name, is_unicode, self._base + offset, size, packed, crc, is_link), end + comment


def locate(data: Ranges, offset: int, packed: int) -> Step:
    """Return the byte range and codec of the member whose header is at `offset`. A stored one has no codec."""
    header = data.read_at(offset, _LOCAL.size)
    if len(header) < _LOCAL.size:
        raise ArchiveDamage(CUT)
    magic, method, named, extra = _LOCAL.unpack(header)
    if magic != b"PK\x03\x04" or method not in _CODECS:
        raise ArchiveDamage("has a damaged member")
    start = offset + _LOCAL.size + named + extra
    return Step(start, start + packed, _CODECS[method])


def read_member(data: Ranges, offset: int, packed: int, size: int, crc: int) -> bytes:
    """Return a member's checked content. It never unpacks more than the `size` that the directory states."""
    start, _, codec = locate(data, offset, packed)
    content = data.read_at(start, packed)
    if codec and size:
        content = unpack(decompressor(codec), content, size)
    if size and (len(content) != size or zlib_ng.crc32(content) != crc):
        raise ArchiveDamage("has a damaged member")
    return content if size else b""
