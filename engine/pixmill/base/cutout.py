"""A region of an image that the decoder is asked to crop out."""


class Cutout(bytes):
    """The bytes of a whole encoded image, together with the box to crop from it."""

    corners: tuple[float, ...]
    """Left, top, right and bottom, as fractions of the image's size."""
    declared: tuple[int, int]
    """The image's width and height according to the annotation file, or zeros."""
