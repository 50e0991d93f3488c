"""Listing all objects below a prefix.

Each page's request depends on the page before it, so several ranges of keys are listed in parallel.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from dataclasses import dataclass
from itertools import islice
from string import ascii_lowercase, ascii_uppercase, digits
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from pixmill.base.arrays import Index, Ints
from pixmill.base.columns import TextColumn
from pixmill.base.prefetch import thread_pool
from pixmill.cloud.bucket import PAGE, Bucket, tag_of

_PARALLEL_RANGES = 8


@dataclass(frozen=True)
class Objects:
    """The keys, sizes and version stamps of some objects."""

    keys: TextColumn
    sizes: Ints
    stamps: Ints

    @staticmethod
    def of(records: Sequence[Any]) -> Objects:
        return Objects(
            TextColumn.of(record["path"] for record in records),
            np.array([record["size"] for record in records], np.int64),
            np.array([stamp_of(tag_of(record)) for record in records], np.int64),
        )

    @staticmethod
    def concatenate(parts: Sequence[Objects]) -> Objects:
        parts = parts or [Objects.of([])]
        sizes, stamps = np.concatenate([part.sizes for part in parts]), np.concatenate([part.stamps for part in parts])
        return Objects(TextColumn.concatenate([part.keys for part in parts]), sizes, stamps)

    def __len__(self) -> int:
        return len(self.sizes)

    def take(self, index: Index) -> Objects:
        return Objects(self.keys[index], self.sizes[index], self.stamps[index])

    def place(self, key: bytes) -> int:
        """Return the index of the first key that is not less than `key`. The keys must be sorted."""
        return bisect_left(range(len(self)), key, key=self.keys.raw)


def stamp_of(tag: str) -> int:
    """Hash a version tag to a number that is too small to be mistaken for a time in nanoseconds."""
    return xxh3_64_intdigest(tag.strip('"').encode()) >> 6


def list_objects(bucket: Bucket, prefix: str) -> Objects:
    """Return the objects below a prefix, sorted by the bytes of their keys.

    A folder marker that a cloud console made comes without its last slash.
    """
    parts = _list_in_parallel(bucket, prefix) if bucket.lists_from_any_key else bucket.listed(prefix, _each_page)
    found = Objects.concatenate(list(parts))
    found = found.take(found.keys.argsort())
    is_first = np.append(True, found.keys[1:].differs(found.keys[:-1])) if len(found) else np.ones(0, bool)
    return found if is_first.all() else found.take(is_first)


def first_page(bucket: Bucket, prefix: str, after: str | None = None) -> list[Any]:
    return bucket.listed(prefix, lambda pages: next(iter(pages), []), after, pages=1)


def _each_page(pages: Iterable[Any]) -> list[Objects]:
    return [*map(Objects.of, pages)]


def _list_in_parallel(bucket: Bucket, prefix: str) -> Iterator[Objects]:
    """List ranges of keys in parallel, splitting the rest of a range whenever there are idle threads."""
    with thread_pool(_PARALLEL_RANGES) as threads:
        running: dict[Any, str | None] = {threads.submit(first_page, bucket, prefix): None}
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                until, records = running.pop(future), future.result()
                yield Objects.of([each for each in records if until is None or each["path"] <= until])
                last = max((record["path"] for record in records), default="")
                if len(records) < PAGE or (until is not None and last >= until):
                    continue
                guesses = _keys_beyond(records[0]["path"], last, len(prefix) + bool(prefix))
                cuts = [
                    *islice(
                        (key for key in guesses if until is None or key < until), _PARALLEL_RANGES - 1 - len(running)
                    )
                ]
                for after, end in zip([last, *cuts], [*cuts, until], strict=True):
                    running[threads.submit(first_page, bucket, prefix, after)] = end


def _keys_beyond(first: str, last: str, fixed: int) -> Iterator[str]:
    """Guess keys that lie a few pages apart after `last`, assuming that keys continue as from `first` to `last`."""
    parting = next((at for at, letter in enumerate(last) if first[at : at + 1] != letter), len(last) - 1)
    step = 3 * max(1, ord(last[parting]) - ord(first[parting : parting + 1] or last[parting]))
    for place in range(parting, fixed - 1, -1):
        for alphabet in (digits, ascii_uppercase, ascii_lowercase):
            if last[place] in alphabet:
                yield from (last[:place] + letter for letter in alphabet[alphabet.index(last[place]) + step :: step])
        step = max(1, step // 10)
