"""Decoding text files, whichever common encoding they were saved in."""

import codecs
import csv
import re
import unicodedata
from collections.abc import Iterator
from itertools import takewhile
from typing import cast

from pixmill.base.errors import SourceError, UsageError

MAX_CELL = 1 << 24

_ENCODINGS = (
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "utf-32",
    "utf-32-le",
    "utf-32-be",
    "gb18030",
    "cp932",
)
"""With one Western code page, these are all that a few class names can tell apart."""
_LEAST_CONFIDENCE = 0.0005
"""chardet's scores for a few class names are all low. Below this one, its choice is a toss-up."""
_BLOCK = 1 << 17
_FOREIGN_WORD = re.compile(rb"[A-Za-z]{0,24}[\x80-\xff][@-~\x80-\xff]*")

# Python's Windows-1252 lacks five bytes, which Windows itself reads as Latin-1 does.
codecs.register_error("pixmill.latin-1", lambda error: _as_latin_1(cast(UnicodeDecodeError, error)))


def _as_latin_1(error: UnicodeDecodeError) -> tuple[str, int]:
    return error.object[error.start : error.end].decode("latin-1"), error.end


def guess_encoding(raw: bytes, western: str = "cp1252", least_confidence: float = 0) -> str:
    """Return the encoding that chardet finds among UTF-8, UTF-16, UTF-32, GBK, Shift-JIS and `western`.

    The result is empty below `least_confidence`, except for GBK, in which any rare character scores that low.
    """
    if not (sample := _sample(raw)):
        return "utf-8"
    import chardet

    found = chardet.detect(sample, include_encodings=(*_ENCODINGS, western), no_match_encoding=western)
    name = codecs.lookup(found["encoding"] or "utf-8").name
    return name if found["confidence"] >= least_confidence or name == "gb18030" else ""


def _sample(raw: bytes) -> bytes:
    """Return what chardet is to judge, which is nothing for ASCII.

    It expects prose, so a table's ids and repeated labels would mislead it, and a short list would be too little.
    """
    if b"\0" in raw[:4096]:
        return raw[:4096] * 8
    start = next((at for at in range(0, len(raw), _BLOCK) if not raw[at : at + _BLOCK].isascii()), len(raw))
    words = takewhile(
        lambda word: word.start() < start + 2 * _BLOCK, _FOREIGN_WORD.finditer(raw, start, start + 3 * _BLOCK)
    )
    return b"".join(dict.fromkeys(word[0] + b"\n" for word in words))


def _decodes(raw: bytes, encoding: str) -> bool:
    try:
        raw.decode(encoding)
    except UnicodeError:
        return False
    return True


def decode_text(raw: bytes, where: str, encoding: str | None = None) -> tuple[str, str]:
    """Return the text with every line ending as a newline, and its encoding, which is guessed unless it is given."""
    used = encoding or guess_encoding(raw, least_confidence=0 if b"\0" in raw[:4096] else _LEAST_CONFIDENCE)
    if not encoding and not used.startswith("utf"):
        _refuse_mixture(raw, where)
    if not used:
        raise SourceError(
            f"{where}: is not UTF-8, and too short to show its encoding; save it as UTF-8, or pass --encoding"
        )
    try:
        text = raw.decode(used, "pixmill.latin-1" if used == "cp1252" and not encoding else "strict")
    except LookupError:
        raise UsageError(f"--encoding {used!r} is not a text encoding; try utf-8, gbk or cp1252") from None
    except UnicodeError as error:
        if encoding or b"\0" not in raw:
            line = raw.count(b"\n", 0, getattr(error, "start", 0)) + 1
            raise SourceError(f"{where} line {line:,}: is not valid {used}; check --encoding") from None
        text = "\0"
    if "\0" in text:
        raise SourceError(f"{where}: is not a text file; save it as UTF-8 text")
    # Files that were joined keep a byte-order mark each, and DOS ended a file with Ctrl-Z.
    text = text if "\r\r" in text else text.replace("\r\n", "\n")  # This is far quicker than the pattern.
    text = (re.sub("\r+\n?", _newlines, text) if "\r" in text else text).replace("\ufeff", "").rstrip("\x1a")
    if "```" in text:  # A code fence that was copied along.
        text = re.sub(r"(?m)^[ \t]*```\w*[ \t]*$", "", text)
    if "// " in text and re.match(r"\s*[\[{]", bare := re.sub(r"(?m)^[ \t]*// .*$", "", text)):  # Comments in JSON.
        text = bare
    return text, used


def _newlines(match: re.Match[str]) -> str:
    return "\n" if match[0][-1] == "\n" else "\n" * len(match[0])


def _refuse_mixture(raw: bytes, where: str) -> None:
    """Raise if a file is UTF-8 except for a few lines, since any one encoding would garble it."""
    lines = [line for line in raw[: 1 << 22].splitlines() if not line.isascii()]
    sound = [line for line in lines if _decodes(line, "utf-8")]
    # Short Chinese words in GBK are often valid UTF-8 by chance.
    if 2 * len(sound) >= len(lines) and sound and not (len(sound) < 0.9 * len(lines) and _decodes(raw, "gb2312")):
        line = next(number for number, line in enumerate(raw.splitlines(), 1) if not _decodes(line, "utf-8"))
        raise SourceError(f"{where} line {line:,}: is not UTF-8, though other lines are; save it all as UTF-8")


def csv_fault(error: csv.Error) -> str:
    """Return the cause of a CSV error and its fix. An overlong cell is not always a quoting mistake."""
    if "field limit" in str(error):
        return (
            f"has a cell of over {MAX_CELL:,} characters; remove that column, or close the quotation mark that opens it"
        )
    return 'has a quotation mark that is not closed at the end of its cell; write "" for one inside a quoted cell'


def allow_long_cells() -> None:
    csv.field_size_limit(max(MAX_CELL, csv.field_size_limit()))


def folded(text: str) -> str:
    """Normalise text for comparison, ignoring letter case, full-width letters and no-break spaces."""
    return unicodedata.normalize("NFKC", text).casefold()


def iter_lines(text: str) -> Iterator[str]:
    """Yield each line with its newline, without building a list of them."""
    return (match[0] for match in re.finditer(".*\n|.+", text))
