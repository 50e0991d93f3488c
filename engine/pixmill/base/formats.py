"""Recognising image files. The content decides; an extension is only a claim."""

import re

EXTENSIONS = frozenset(
    b"jpg jpeg jpe jfif mpo png apng bmp dib gif tif tiff webp avif ppm pgm pbm pnm pfm heic heif hif".split()
)
RAW_EXTENSIONS = frozenset(b"3fr arw cr2 dng erf iiq nef nrw pef sr2 srw".split())
"""Camera raw files look like TIFF, but would decode to their thumbnail."""

HEAD_BYTES = 256
"""The number of leading bytes that `sniff` needs."""

LARGE = 32 << 20
"""From this size on, a file's first bytes are checked before the rest is read."""

_GAP = rb"(?:\s|#[^\n]*\n)+"
_SIGNATURES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "GIF": rb"GIF8[79]a",
    "WEBP": rb"RIFF....WEBP",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "BMP": rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0",
    "PPM": rb"P[1-6f]" + _GAP + rb"\d+" + _GAP + rb"\d+\s",
    "AVIF": rb"....ftyp(?:avi[fs]|m[is]f1(?:....){1,6}?avi[fs])",
    "HEIF": rb"....ftyp(?:he[iv][cxms]|m[is]f1)",
}
KINDS = tuple(_SIGNATURES)
_ANY = re.compile(b"|".join(b"(?P<%b>%b)" % (name.encode(), rule) for name, rule in _SIGNATURES.items()), re.DOTALL)


def sniff(data: bytes) -> str | None:
    """Return pillow's name for the format that `data` begins with, among those that pixmill reads."""
    match = _ANY.match(data, 0, HEAD_BYTES)
    return match.lastgroup if match else None


def extension(name: bytes) -> bytes:
    """Return the last extension of a path, in lower case and without its dot."""
    _, dot, tail = name.rpartition(b".")
    return tail.lower() if dot and b"/" not in tail else b""
