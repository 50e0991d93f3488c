"""Every error that pixmill raises on purpose. A message names the thing, the cause and the fix."""


class PixmillError(Exception):
    """The base class of pixmill's errors."""


class UsageError(PixmillError, ValueError):
    """An option or argument is wrong."""


class SourceError(PixmillError):
    """A source cannot be read, or can be read in more than one way."""


class ImageError(PixmillError):
    """One image cannot be decoded."""


class DatasetError(PixmillError):
    """A dataset is missing, damaged or too new."""


class RunError(PixmillError):
    """A run cannot start or continue."""


class StorageError(RunError):
    """Object storage cannot be reached, or refuses a request. No image is at fault."""


def install_hint(extra: str) -> str:
    return f"install the `{extra}` extra: run `pip install '.[{extra}]'` in pixmill's source folder"
