"""A part of an image, on its way from a source to a decoder."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Cutout:
    data: bytes
    """The whole image, encoded."""
    corners: tuple[float, ...]
    """Left, top, right and bottom, as shares of the image."""
    declared: tuple[int, int]
    """The width and height that the label file states, or zeros."""
