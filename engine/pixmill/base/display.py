"""Formatting of names, counts, sizes and durations for messages."""

import os
import re
from collections.abc import Iterable
from dataclasses import fields
from itertools import islice
from typing import Any

from pixmill.base.addresses import as_typed

# Control characters, the marks that reorder text, and the stand-ins for bytes that are not UTF-8.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_DIGITS = re.compile("([0-9]+)")


def printable(text: str | os.PathLike[str]) -> str:
    """Escape the characters that a terminal would interpret or could not show."""
    return _UNPRINTABLE.sub(_spell_out, as_typed(os.fspath(text)))


def _spell_out(match: re.Match[str]) -> str:
    code = ord(match[0])
    return f"\\x{code & 0xFF:02x}" if code < 0x100 or 0xDC80 <= code <= 0xDCFF else f"\\u{code:04x}"


def quoted(text: str) -> str:
    return f'"{printable(text)}"'


def examples(names: Iterable[str], total: int, most: int = 3) -> str:
    """List the first few names in quotes, and say how many of `total` are left out."""
    shown = [quoted(name) for name in islice(names, most)]
    return ", ".join(shown) + (f" and {total - len(shown):,} more" if total > len(shown) else "")


def changed_fields(settings: Any) -> str:
    """Format a dataclass as the call that creates it, leaving out fields that have their defaults."""
    names = [each.name for each in fields(settings) if getattr(settings, each.name) != each.default]
    return f"{type(settings).__name__}({', '.join(f'{name}={getattr(settings, name)!r}' for name in names)})"


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def byte_size(count: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if count < 1024:
            return f"{count:.0f} {unit}" if unit == "B" or count >= 100 else f"{count:.1f} {unit}"
        count /= 1024
    return f"{count:.1f} TiB"


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    hours, minutes = divmod(int(seconds) // 60, 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min {int(seconds) % 60} s"


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Return a sort key that puts `2` before `10`, ignores case, and is the same in every locale."""
    parts = _DIGITS.split(name)
    return [int(part) if index % 2 else part.casefold() for index, part in enumerate(parts)], name
