"""How a dataset marks the rows that `augment` added."""

import posixpath

COPY = 8
"""The flag of an augmented copy. Its other details, the group among them, are its original's, but for `pixels`."""


def copy_key(key: str, number: int) -> str:
    """`cat/7.jpg` gives `cat/7#copy1.jpg`, which keeps its folder and its extension."""
    stem, extension = posixpath.splitext(key)
    return f"{stem}#copy{number}{extension}"
