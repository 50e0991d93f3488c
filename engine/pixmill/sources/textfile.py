"""Text files in the encodings that people's programs save."""

import codecs
import re
from pathlib import Path

from pixmill.display import byte_size, printable
from pixmill.errors import SourceError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def guess_encoding(raw: bytes) -> str:
    for mark, encoding in _MARKS:
        if raw.startswith(mark):
            return encoding
    if b"\0" in raw[:4096]:
        return "utf-16-le" if raw[1:4096:2].count(0) >= raw[0:4096:2].count(0) else "utf-16-be"
    if _decodes(raw, "utf-8"):
        return "utf-8"
    # Chinese characters are mostly pairs of high bytes, while an accent stands alone among plain letters.
    high = re.findall(rb"[\x80-\xff]+", raw[: 1 << 20])
    if 2 * sum(len(run) > 1 for run in high) > len(high) and _decodes(raw, "gb18030"):
        return "gb18030"
    return "cp1252" if _decodes(raw, "cp1252") else "latin-1"


def _decodes(raw: bytes, encoding: str) -> bool:
    try:
        raw.decode(encoding)
    except UnicodeError:
        return False
    return True


def read_text(path: Path, limit: int) -> str:
    """A whole file of at most `limit` bytes, with every line ending as a newline."""
    try:
        with path.open("rb") as file:
            raw = file.read(limit + 1)
    except OSError as error:
        raise SourceError(f"{printable(path)}: cannot be read ({error.strerror}); check the path") from None
    if len(raw) > limit:
        raise SourceError(f"{printable(path)}: is larger than {byte_size(limit)}; check that it is the right file")
    try:
        text = raw.decode(guess_encoding(raw))
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise SourceError(f"{printable(path)}: is not a text file; save it as UTF-8 text")
    return text.replace("\r\n", "\n").replace("\r", "\n")
