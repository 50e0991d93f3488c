"""Parses tar headers. `tarfile` is several times slower, and can take a truncated file for a whole one."""

import zlib
from collections.abc import Iterator
from typing import NamedTuple

from pixmill.base.errors import SourceError
from pixmill.sources.fs.archives.streams import CUT, ArchiveDamage, Ranges

BLOCK = 512
FILE, FOLDER, HARD_LINK, SOFT_LINK, SPECIAL = range(5)

_KINDS = {0: FILE, ord("0"): FILE, ord("7"): FILE, ord("1"): HARD_LINK, ord("2"): SOFT_LINK, ord("5"): FOLDER}
_MAX_EXTENSION = 1 << 20
_MAX_PADDING = 16 << 20
_ZEROS = bytes(BLOCK)


class TarMember(NamedTuple):
    name: bytes
    kind: int
    offset: int
    size: int
    target: bytes


def is_tar(head: bytes) -> bool:
    return head == _ZEROS or (len(head) == BLOCK and _is_header(head))


def _number(field: bytes) -> int:
    if field[0] == 0x80:
        return int.from_bytes(field[1:], "big")
    try:
        return int(field.partition(b"\0")[0].strip() or b"0", 8)
    except ValueError:
        return -1


def _is_header(block: bytes) -> bool:
    field = block[148:156]
    stated = _number(field) - 8 * ord(" ")
    # Adler-32's low half is the sum of the bytes, modulo 65,521, at a tenth of the cost of `sum`.
    if stated >= 0 and ((zlib.adler32(block, 0) & 0xFFFF) - sum(field) - stated) % 65521 == 0:
        return True
    return stated == sum(byte - 256 * (byte > 127) for byte in block[:148] + block[156:])


def tar_members(data: Ranges, start: int, stop: int) -> Iterator[TarMember]:
    """Yield a tar's members, reading only forwards.

    It reads past end blocks, since tar files can be concatenated. A file without end blocks is damaged.
    """
    position, padding = start, 0
    extended: dict[bytes, bytes] = {}
    while position + BLOCK <= stop and len(block := data.read_at(position, BLOCK)) == BLOCK:
        position += BLOCK
        if block == _ZEROS:
            padding += BLOCK
            if padding > _MAX_PADDING:
                raise ArchiveDamage("has a long stretch of zeros, as an unfinished download does")
            continue
        padding, flag = 0, block[156]
        size = _number(block[124:136])
        if size < 0 or not _is_header(block):
            raise ArchiveDamage(f"has a damaged header at byte {position - BLOCK - start:,}")
        if flag in b"xXgLK":
            if size > _MAX_EXTENSION:
                raise ArchiveDamage(f"has an extended header of {size:,} bytes")
            body = data.read_at(position, size)
            if len(body) < size:
                raise ArchiveDamage(CUT)
            if flag in b"LK":
                extended[b"path" if flag == ord("L") else b"linkpath"] = body.partition(b"\0")[0]
            elif flag != ord("g"):
                extended.update(_pax_records(body))
        else:
            member = _member(block, extended, position, size)
            size, extended = member.size, {}
            if position + size > stop:
                raise ArchiveDamage(CUT)
            yield member
        position += -(-size // BLOCK) * BLOCK
    if not padding or (position < stop and data.read_at(position, min(BLOCK, stop - position)).strip(b"\0")):
        raise ArchiveDamage(CUT)


def _member(block: bytes, extended: dict[bytes, bytes], offset: int, size: int) -> TarMember:
    name, kind = block[:100].partition(b"\0")[0], _KINDS.get(block[156], SPECIAL)
    if block[345] and block[257:263] == b"ustar\0":
        name = block[345:500].partition(b"\0")[0] + b"/" + name
    if extended:
        name = extended.get(b"path", name)
        if stated := extended.get(b"size"):
            if not stated.isdigit() or len(stated) > 18:
                raise ArchiveDamage("has a damaged extended header")
            size = int(stated)
    if block[156] == ord("S") or b"GNU.sparse.major" in extended or b"GNU.sparse.size" in extended:
        raise SourceError("holds sparse files; pack it again without --sparse")
    if kind == FILE and not name.endswith(b"/"):
        return TarMember(name, FILE, offset, size, b"")
    target = extended.get(b"linkpath", block[157:257].partition(b"\0")[0])
    return TarMember(name, kind or FOLDER, offset, size if kind in (FILE, SPECIAL) else 0, target)


def _pax_records(body: bytes) -> Iterator[tuple[bytes, bytes]]:
    position = 0
    while position < len(body) and body[position]:
        digits = body[position : position + 9].partition(b" ")[0]
        if not digits.isdigit() or int(digits) <= len(digits):
            raise ArchiveDamage("has a damaged extended header")
        key, _, value = body[position + len(digits) + 1 : position + int(digits) - 1].partition(b"=")
        yield key, value
        position += int(digits)
