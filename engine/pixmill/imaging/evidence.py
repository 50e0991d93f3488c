"""Collects what decoding shows about an image's value range and alpha band. Dataset-wide settings are chosen from it.

No single file says which sample value is white, or whether a fourth band is transparency. Decoders call `report`, a
worker stores each image's reports with its outcome, and `pipeline/decode/pixel_settings.py` decides from all of them.
An opaque 8-bit image reports nothing.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from enum import IntEnum
from typing import NamedTuple

SAMPLE_KINDS = ("integer", "float")


class Extremes(NamedTuple):
    """The lowest and highest sample of an image whose file does not say which value is white. Both include 0."""

    kind: str
    low: float
    high: float


class Alpha(IntEnum):
    """A summary of an image's alpha band, if that is not opaque throughout."""

    NONE = 0
    ORDINARY = 1
    VEILED = 2
    """It varies, and no pixel is opaque or clear. That is typical of a measured band, such as near infrared."""
    TIFF_ORDINARY = 3
    TIFF_SOFT = 4
    """It varies, and some pixels are opaque or clear, but under half of them."""
    TIFF_VEILED = 5


Evidence = Extremes | Alpha

_reports: ContextVar[list[Evidence] | None] = ContextVar("reports", default=None)


def report(*evidence: Evidence) -> None:
    """Pass evidence to the innermost `collecting` block of this thread, if there is one."""
    if (reports := _reports.get()) is not None:
        reports.extend(evidence)


@contextmanager
def collecting() -> Iterator[list[Evidence]]:
    """Yield the list that receives what is reported inside the block."""
    token = _reports.set(reports := list[Evidence]())
    try:
        yield reports
    finally:
        _reports.reset(token)
