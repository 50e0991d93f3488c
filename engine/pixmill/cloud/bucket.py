"""Requests to one bucket. Transient failures are retried, and others become pixmill errors that quote no secret."""

from __future__ import annotations

import errno
import os
import random
import re
import sys
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from pixmill.base.addresses import Address
from pixmill.base.display import duration, printable
from pixmill.base.errors import StorageError
from pixmill.cloud import clients

Result = TypeVar("Result")

PAGE = 1000
"""The most keys that one request lists."""
PATIENCE = 120.0
"""The seconds for which a request is retried, unless PIXMILL_PATIENCE names others."""
_FIRST_PATIENCE = 3.0
"""The retry time for a server that has never answered, whose address is probably wrong."""
_FIRST_PAUSE = 0.02
_SOCKET_BUFFER = 128 << 10
"""A body this small arrives by itself behind its headers. Taking it at once costs less CPU than awaiting it."""
_DIGEST = "pixmilldigest"
_STATUS, _CODE = re.compile(r"status code: (\d{3})"), re.compile(r"<Code>([A-Za-z]{1,60})</Code>")
_CREDENTIALS = re.compile(r"/latest/api/token|/computeMetadata/|/metadata/identity/|token request|credential", re.I)
_TRANSIENT_CODES = ("RequestTimeout", "IncompleteBody", "SlowDown", "ConditionalRequestConflict")
_EXPIRED_CODES = ("ExpiredToken", "ExpiredTokenException", "TokenRefreshRequired")
_RENEWAL_PAUSE = 2.0
"""The least number of seconds between two renewals, so that all the requests that fail at once share one."""


class Denied(StorageError):
    """The credentials are wrong, or lack the permission."""


class Changed(StorageError):
    """An object is not the version that a request depended on."""


class Unsupported(StorageError):
    """The server lacks a feature, such as conditional writes."""


class _Expired(StorageError):
    """The credentials have expired, and may be renewable."""


class Fetched(NamedTuple):
    """The result of reading an object or a range of it."""

    data: memoryview
    size: int
    """The size of the whole object. If the range begins past its end, this is where the range begins."""
    tag: str | None


class Entry(NamedTuple):
    """The metadata of one object."""

    size: int
    tag: str
    digest: str | None
    """The digest that was passed to `Bucket.write`."""
    generation: str | None = None
    """Google makes a write conditional on this, and the other clouds on the tag."""


class Bucket:
    """A thread-safe client for one bucket, with retries. A missing key raises `FileNotFoundError`."""

    def __init__(self, scheme: str, name: str) -> None:
        self.root, self.has_answered = Address(scheme, name, ""), False
        self._client = clients.make_client(scheme, name)
        self._renewing, self._renewed = threading.Lock(), -_RENEWAL_PAUSE

    @property
    def lists_from_any_key(self) -> bool:
        """Whether a listing can start at any key. Azure and S3's directory buckets list only from the beginning."""
        return self.root.scheme != "az" and not self.root.bucket.endswith("--x-s3")

    def read(
        self, key: str, span: tuple[int, int] | None = None, tag: str | None = None, may_be_first: bool = False
    ) -> Fetched:
        """Read a whole object, or as much of a span as it has. With `tag`, any other version raises `Changed`."""
        options = {name: value for name, value in (("range", span), ("if_match", tag)) if value}

        def get() -> Fetched:
            result = self._client.get(key, options=options)
            meta = result.meta
            return Fetched(memoryview(result.bytes()), meta["size"], meta["e_tag"])

        try:
            return self._call(key, get, may_be_first)
        except EOFError:
            return Fetched(memoryview(b""), span[0] if span else 0, tag)

    async def try_reading(self, key: str, most: int) -> tuple[bytes, str | None]:
        """Make one try at an object's first bytes, and return them with its ETag. Errors are the client's own."""
        result = await sys.modules["obstore"].get_async(self._client, key, options={"range": (0, most)})
        tag = result.meta["e_tag"]
        return bytes(result.bytes() if most <= _SOCKET_BUFFER else await result.buffer_async()), tag

    def entry(self, key: str) -> Entry | None:
        try:
            result = self._call(key, lambda: self._client.get(key, options={"head": True}), may_be_first=True)
        except FileNotFoundError:
            return None
        return Entry(result.meta["size"], tag_of(result.meta), result.attributes.get(_DIGEST), result.meta["version"])

    def listed(
        self, prefix: str, take: Callable[[Iterable[Any]], Result], after: str | None = None, pages: int | None = None
    ) -> Result:
        """List the objects below a prefix, and return `take(pages)`. After a failure, `take` is called again."""

        def run() -> Result:
            return take(islice(self._client.list(prefix or None, offset=after, chunk_size=PAGE), pages))

        return self._call(prefix, run, may_be_first=True)

    def children(self, prefix: str) -> tuple[list[Any], list[str]]:
        """Return the objects and the subfolders that lie directly in a folder."""
        found = self._call(prefix, lambda: self._client.list_with_delimiter(prefix or None), may_be_first=True)
        return found["objects"], found["common_prefixes"]

    def write(self, key: str, data: bytes | memoryview, digest: str) -> None:
        """Write an object, which appears whole or not at all."""
        self._put(key, data, digest, "overwrite")

    def write_if(self, key: str, data: bytes | memoryview, digest: str, expected: Entry | None) -> None:
        """Write an object only if the key still holds `expected`, or holds nothing if that is None.

        Raises `Changed` if it holds other content, and `Unsupported` if the server has no conditional writes.
        """
        version = {"e_tag": expected.tag, "version": expected.generation} if expected else {}
        try:
            self._put(key, data, digest, {name: value for name, value in version.items() if value} or "create")
        except Changed:
            if not ((found := self.entry(key)) and found.digest == digest):  # Else only the answer was lost.
                raise

    def check_conditions(self, key: str, data: bytes, digest: str) -> None:
        """Raise `Unsupported` unless the server refuses to create `key`, which already holds `data`.

        Some servers accept a conditional write and ignore the condition.
        """
        with suppress(Changed):
            for _ in range(2):  # The first succeeds on any server if someone has just deleted the object.
                self._put(key, data, digest, "create")
            raise Unsupported(f"{self.root}: the server ignores the condition of a write")

    def _put(self, key: str, data: bytes | memoryview, digest: str, mode: str | dict[str, str]) -> None:
        attributes = {_DIGEST: digest}
        self._call(key, lambda: self._client.put(key, data, attributes=attributes, mode=mode, use_multipart=False))

    def delete(self, key: str) -> None:
        with suppress(FileNotFoundError):
            self._call(key, lambda: self._client.delete(key))

    def _call(self, key: str, request: Callable[[], Result], may_be_first: bool = False) -> Result:
        pause, began = _FIRST_PAUSE, time.monotonic()
        while True:
            try:
                result = request()
            except MemoryError:
                raise
            except Exception as error:
                if type(error).__module__.partition(".")[0] not in ("obstore", "builtins", "botocore"):
                    raise
                fault = self._classify_error(key, error)
            else:
                self.has_answered = True
                return result
            if isinstance(fault, _Expired):
                self._renew()
            elif isinstance(fault, Exception):
                raise fault from None
            patience = float(os.environ.get("PIXMILL_PATIENCE") or PATIENCE)
            if may_be_first and not self.has_answered:
                patience = min(patience, _FIRST_PATIENCE)
            # One retry is always made, since a server may simply have closed an idle connection.
            if (pause > _FIRST_PAUSE and time.monotonic() - began > patience) or not threading.main_thread().is_alive():
                if isinstance(fault, _Expired):
                    raise fault from None
                raise StorageError(
                    f"{printable(str(self.root / key))}: {fault} for {duration(patience)}; check the network and the "
                    "endpoint, then run the same command again to continue"
                )
            time.sleep(random.uniform(pause / 2, pause))
            pause = min(2 * pause, 5.0)

    def _renew(self) -> None:
        """Make a new client, which reads the credentials again. Another program may have replaced them."""
        with self._renewing:
            if time.monotonic() - self._renewed >= _RENEWAL_PAUSE:
                with suppress(StorageError):  # Their file may be half written.
                    self._client = clients.make_client(self.root.scheme, self.root.bucket)
                self._renewed = time.monotonic()

    def _classify_error(self, key: str, error: Exception) -> Exception | str:
        """Return the exception to raise for a client error, or a description if the error is worth retrying."""
        text, where = str(error), printable(str(self.root / key))
        status, code = (found[1] if (found := pattern.search(text)) else "" for pattern in (_STATUS, _CODE))
        kind, told = type(error).__name__, f"{status} {code}".strip()
        self.has_answered |= status[:1] == "5" or status == "429"
        if code in ("NoSuchBucket", "ContainerNotFound"):
            return StorageError(f"{self.root}: there is no such bucket; check its name, and the endpoint")
        if isinstance(error, FileNotFoundError):
            return FileNotFoundError(errno.ENOENT, "no such object", str(self.root / key))
        if status == "416":
            return EOFError()
        if code in _TRANSIENT_CODES or status in ("408", "429") or (status[:1] == "5" and status != "501"):
            return f"the server answered {told}"
        # The answer to a HEAD request has no body, so there an expired token is a bare 400.
        if code in _EXPIRED_CODES or (told == "400" and self.root.scheme == "s3" and " HEAD " in text):
            return _Expired(
                f"{where}: the credentials have expired or are not valid here ({told}); renew them and check the "
                "region, then run the same command again to continue"
            )
        if kind in ("PreconditionError", "AlreadyExistsError"):
            return Changed(f"{where}: was changed by someone else meanwhile; run again")
        if "without LOCATION" in text or code in ("PermanentRedirect", "AuthorizationHeaderMalformed"):
            return StorageError(f"{self.root}: lies in another region; set AWS_REGION to the bucket's")
        if status in ("401", "403") or "Token" in code or (not status and _CREDENTIALS.search(text.replace(key, ""))):
            cause = f"access was refused ({told})" if status else "no credentials were found"
            return Denied(f"{where}: {cause}; {clients.credentials_hint(self.root.scheme)}")
        if "parsing Path" in text or "InvalidPath" in text or isinstance(error, UnicodeError):
            return StorageError(
                f"{where}: has a key with `//`, `.` or `..` in its path, or a control character, which no file could "
                "have; rename that object"
            )
        if "required for conditional" in text:
            return Unsupported(f"{where}: the server does not tell its version")
        if status or not kind.startswith("Generic"):
            refusal = Unsupported if status == "501" else StorageError
            return refusal(f"{where}: the request was refused ({told or kind}); check the address and endpoint")
        return "the server could not be reached"


def tag_of(record: Any) -> str:
    """Return an object's version tag, which changes whenever its content may have."""
    return str(record["e_tag"] or record["last_modified"])


def bucket_of(address: Address) -> Bucket:
    return _bucket(address.scheme, address.bucket, os.getpid(), clients.settings())


@cache
def _bucket(scheme: str, name: str, _process: int, _settings: object) -> Bucket:
    return Bucket(scheme, name)
