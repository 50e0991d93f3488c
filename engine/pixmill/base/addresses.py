"""Addresses in object storage, such as `s3://bucket/photos`.

They travel as paths, which loses the second slash and may put the working folder before them. Both are undone here.
"""

from __future__ import annotations

import os
import posixpath
import re
from pathlib import Path
from typing import NamedTuple

from pixmill.base.errors import UsageError

_START = re.compile(r"(?:^|[/\\])(s3|gs|az):[/\\]+")


class Address(NamedTuple):
    """A location in object storage: the scheme, the bucket, and a key within it."""

    scheme: str
    bucket: str
    key: str
    """The path within the bucket, with no slash at either end."""

    @staticmethod
    def of(path: bytes | str | os.PathLike[str]) -> Address:
        text = os.fsdecode(path)
        if not (start := _START.search(text)):
            raise UsageError(f"{text!r} is in no bucket; give an address that begins with s3://, gs:// or az://")
        bucket, _, key = text[start.end() :].replace(os.sep, "/").partition("/")
        if not re.fullmatch(r"[\w.-]+", bucket):
            # What stands there may be a secret, so it is not repeated.
            raise UsageError(f"write an address as {start[1]}://BUCKET/PREFIX, and give keys in the environment")
        return Address(start[1], bucket, posixpath.normpath("/" + key).strip("/"))

    def __truediv__(self, name: str) -> Address:
        return self._replace(key=f"{self.key}/{name}".strip("/"))

    def __str__(self) -> str:
        return f"{self.scheme}://{self.bucket}/{self.key}".removesuffix("/")

    @property
    def path(self) -> Path:
        return Path(str(self))


def is_remote(path: bytes | str | os.PathLike[str]) -> bool:
    return _START.search(os.fsdecode(path)) is not None


def as_typed(text: str) -> str:
    """Return an address as a user writes it, with two slashes and no backslashes. Other text is unchanged."""
    if not (start := _START.match(text)):
        return text
    rest = text[start.end() :]
    return f"{start[1]}://{rest.replace(os.sep, '/') if start[0].endswith(os.sep) else rest}"
