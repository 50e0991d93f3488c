"""Reads bytes by offset, from a file or from the decompressed form of a range of it."""

from __future__ import annotations

import bz2
import importlib
import lzma
import re
import sys
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from zlib_ng import zlib_ng

from pixmill.base.errors import SourceError, install_hint
from pixmill.sources.fs.access import file_system
from pixmill.sources.fs.protocol import Version

_PIECE = 1 << 18
_MAGIC = re.compile(
    rb"(?P<gzip>\x1f\x8b\x08)|(?P<bzip2>BZh[1-9](?:1AY&SY|\x17rE8P))|(?P<xz>\xfd7zXZ\0)"
    rb"|(?P<zstd>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)"
)
CUT = "is cut short"


class ArchiveDamage(SourceError):
    """An archive's bytes are not what its format demands. The message continues a sentence about the archive."""


class Step(NamedTuple):
    start: int
    stop: int
    codec: str


@dataclass(frozen=True)
class Place:
    """A file, and the nested compressed ranges to unpack in order to reach some bytes."""

    path: bytes
    steps: tuple[Step, ...] = ()
    version: Version | None = field(default=None, repr=False)
    """The only version of the file that may be read. The `repr` leaves it out, since that names the location."""

    def inside(self, step: Step) -> Place:
        return replace(self, steps=(*self.steps, step))


def codec_of(head: bytes) -> str | None:
    match = _MAGIC.match(head)
    return match.lastgroup if match else None


def decompressor(codec: str) -> Any:
    if codec in ("gzip", "deflate"):
        return zlib_ng.decompressobj(31 if codec == "gzip" else -15)
    if codec == "bzip2":
        return bz2.BZ2Decompressor()
    if codec == "xz":
        return lzma.LZMADecompressor()
    if codec == "lzma":
        return _ZipLzma()
    try:
        zstd = importlib.import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
    except ImportError:
        raise SourceError(f"is compressed with Zstandard; {install_hint('zstd')}") from None
    return zstd.ZstdDecompressor(options={zstd.DecompressionParameter.window_log_max: 31})


class _ZipLzma:
    """Decompresses zip's LZMA, which is the `.lzma` format with four bytes before it and the size left out."""

    def __init__(self) -> None:
        self._inner = lzma.LZMADecompressor(lzma.FORMAT_ALONE)
        self._is_new = True

    def decompress(self, data: bytes, most: int) -> bytes:
        if self._is_new:
            data, self._is_new = data[4:9] + b"\xff" * 8 + data[9:], False
        return self._inner.decompress(data, most)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)


def unpack(engine: Any, data: bytes, most: int) -> bytes:
    try:
        piece: bytes = engine.decompress(data, most)
    except MemoryError:
        raise
    except Exception as error:  # Each codec has a type of its own, and bzip2's is OSError.
        raise ArchiveDamage("has damaged compressed data") from error
    return piece


class FileBytes:
    def __init__(self, path: bytes, version: Version | None) -> None:
        self.place = Place(path, version=version)
        self.file = file_system(path).open(path, version)
        self.read_at = self.file.read_at


class UnpackedBytes:
    """Reads a compressed range by offset. Reading forwards is cheap, and going back restarts from the beginning."""

    def __init__(self, parent: Ranges, step: Step) -> None:
        self.place: Place = parent.place.inside(step)
        self._parent, self._step = parent, step
        self._restart()

    def _restart(self) -> None:
        self._engine = decompressor(self._step.codec)
        self._taken = self._step.start
        self._held, self._held_from = bytearray(), 0

    def read_at(self, offset: int, size: int) -> bytes:
        if offset < self._held_from:
            self._restart()
        while self._held_from + len(self._held) < offset + size and (piece := self._more()):
            passed = min(offset - self._held_from, len(self._held))
            del self._held[:passed]
            self._held_from += passed
            self._held += piece
        start = offset - self._held_from
        return bytes(memoryview(self._held)[start : start + size])

    def _take(self) -> bytes:
        data = self._parent.read_at(self._taken, min(_PIECE, self._step.stop - self._taken))
        self._taken += len(data)
        return data

    def _more(self) -> bytes:
        while self._engine is not None:
            data, is_starved = getattr(self._engine, "unconsumed_tail", b""), False
            if self._engine.eof:
                # Parallel compressors write many streams, one after another.
                data = self._engine.unused_data.lstrip(b"\0")
                if len(data) < 16:
                    data = (data + self._take()) if data else self._take().lstrip(b"\0")
                if codec_of(data) != self._step.codec:
                    self._engine = None
                    break
                self._engine = decompressor(self._step.codec)
            elif not data and getattr(self._engine, "needs_input", True):
                data = self._take()
                is_starved = not data
            if piece := unpack(self._engine, data, _PIECE):
                return piece
            if is_starved and not self._engine.eof:
                raise ArchiveDamage(CUT)
        return b""


Ranges = FileBytes | UnpackedBytes


class Opener:
    """Keeps one `Place` open. The next one reuses the decompressors that it shares, with their positions."""

    def __init__(self) -> None:
        self._file: FileBytes | None = None
        self._chain: list[UnpackedBytes] = []

    def open(self, place: Place) -> Ranges:
        if self._file is None or (self._file.place.path, self._file.place.version) != (place.path, place.version):
            self.close()
            self._file = FileBytes(place.path, place.version)
        while self._chain and self._chain[-1].place.steps != place.steps[: len(self._chain)]:
            self._chain.pop()
        for step in place.steps[len(self._chain) :]:
            self._chain.append(UnpackedBytes(self._chain[-1] if self._chain else self._file, step))
        return self._chain[-1] if self._chain else self._file

    def close(self) -> None:
        if self._file is not None:
            self._file.file.close()
        self._file, self._chain = None, []
