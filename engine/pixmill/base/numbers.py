"""Parsing the numbers in a table's column, which may use a decimal point or a decimal comma."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from pixmill.base.arrays import Floats

MISSING = frozenset(["", "na", "n/a", "#n/a", "nan", "-nan", "null", "none", "<na>", "?", "-", "–", "—", ".", "\\n"])
"""The ways of writing a missing value, in lower case."""

_PLAIN = re.compile(r"[-+.0-9eE\n]*")
_SPACED = re.compile(r"(?<=[0-9])[ '’](?=[0-9]{3}(?![0-9]))")


def _form(point: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands}][0-9]{{3}})+)"
    return re.compile(rf"[-+]?(?:{whole}(?:[{point}][0-9]*)?|[{point}][0-9]+)(?:e[-+]?[0-9]+)?")


_WITH_POINT, _WITH_COMMA = _form(".", ","), _form(",", ".")


class Numbers(NamedTuple):
    """A parsed column, or the first problem that was found in it."""

    values: Floats
    """Float64, with NaN for a cell that is empty or in `MISSING`."""
    fault: str = ""
    """What is wrong with the cell at `place`. It continues a sentence about that cell."""
    place: int = 0
    is_doubt: bool = False
    """Whether that cell is ambiguous, rather than invalid."""


def read_numbers(cells: Sequence[str]) -> Numbers:
    """Parse a column of numbers.

    A column has one decimal mark, so any of its cells may decide what a comma means in the others.
    """
    texts = [*cells]
    if _PLAIN.fullmatch("\n".join(texts)):
        with suppress(ValueError):
            return Numbers(np.array([float(text or "nan") for text in texts]))
    texts = [*map(_normalised, texts)]
    fits = [
        np.array([text in MISSING or bool(form.fullmatch(text)) for text in texts], bool)
        for form in (_WITH_POINT, _WITH_COMMA)
    ]
    if not (fits[0] | fits[1]).all():
        return Numbers(np.zeros(0), "is not a number; fix the cell, or empty it", int((fits[0] | fits[1]).argmin()))
    if not (fits[0].all() or fits[1].all()):
        first, second = sorted(int(each.argmin()) for each in fits)
        return Numbers(np.zeros(0), f'has another decimal mark than "{cells[first][:40]}"; write all alike', second)
    point, thousands = ".," if fits[0].all() else ",."
    # Only a cell such as 1,234.5 or 1,234,567 proves that a mark stands between thousands.
    parted = [place for place, text in enumerate(texts) if thousands in text and text not in MISSING]
    if parted and not any(point in texts[place] or texts[place].count(thousands) > 1 for place in parted):
        fault = f'may have "{thousands}" as its decimal mark or between thousands; write it as 1234 or as 1.2340'
        return Numbers(np.zeros(0), fault, parted[0], is_doubt=True)
    marks = str.maketrans(point, ".", thousands)
    return Numbers(np.array([np.nan if text in MISSING else float(text.translate(marks)) for text in texts]))


def is_number(cell: str) -> bool:
    """Return whether a cell is a number, with either decimal mark."""
    return any(form.fullmatch(_normalised(cell)) for form in (_WITH_POINT, _WITH_COMMA))


def _normalised(text: str) -> str:
    """Remove spaces and apostrophes between thousands, and turn a typeset minus and full-width digits into ASCII."""
    if not text.isascii():
        text = "".join(
            each if unicodedata.category(each) == "No" else unicodedata.normalize("NFKC", each) for each in text
        )
    return _SPACED.sub("", text.replace("−", "-").strip().lower())
