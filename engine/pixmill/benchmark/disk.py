"""Times the reading of a sample and the writing of its rows."""

import os
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pixmill.base.arrays import Ints
from pixmill.base.faults import Rejected
from pixmill.benchmark.results import DiskResult, cache_state
from pixmill.benchmark.spool import Spool
from pixmill.pipeline.execution.pool import Runner
from pixmill.sources.listing import Content, Listing
from pixmill.store.files import FileSet
from pixmill.system.files import evict_file
from pixmill.system.machine import fetched_bytes

_LEAST_SHARE = 32
_WRITTEN_BYTES = 16 << 20


class TimedRead(NamedTuple):
    images: int
    size: int
    seconds: float
    fetched: int | None


class Copied(NamedTuple):
    sizes: dict[int, int]
    """The bytes of each image in the spool, by its number."""
    skipped: Counter[str]
    seconds_each: float


def forget(source: Path, sample: Listing) -> None:
    """Ask the system to drop the sample's loose files from its cache. It need not obey, so the reading is checked."""
    for name in sample.names.iter_raw():
        evict_file(os.fsencode(source) + b"/" + name)


def time_first_read(sample: Listing, workers: Sequence[Runner], seconds: float) -> tuple[DiskResult, Ints]:
    """Time reading on all workers at once, as a conversion does.

    Return the result and the entries that were read in time.
    """
    shares = np.array_split(np.arange(len(sample)), max(1, min(len(workers), len(sample) // _LEAST_SHARE)))
    futures = [
        worker.submit(_read, sample.parcel(share), seconds) for worker, share in zip(workers, shares, strict=False)
    ]
    readings = [future.result() for future in futures]
    reached = np.concatenate([share[: reading.images] for share, reading in zip(shares, readings, strict=True)])
    size, elapsed = sum(reading.size for reading in readings), max(reading.seconds for reading in readings)
    fetched = [reading.fetched for reading in readings if reading.fetched is not None]
    uncached = min(1.0, sum(fetched) / max(1, size)) if fetched else None
    return DiskResult(len(reached) / elapsed, size / elapsed / 1e6, uncached, cache_state(uncached)), reached


def _read(parcel: Listing, seconds: float) -> TimedRead:
    before, started = fetched_bytes(), time.perf_counter()
    images = size = 0
    for content in parcel.read():
        images += 1
        size += _size(content)
        if time.perf_counter() - started > seconds:
            break
    elapsed, after = time.perf_counter() - started, fetched_bytes()
    return TimedRead(images, size, elapsed, None if before is None or after is None else after - before)


def _size(content: Content) -> int:
    return 0 if isinstance(content, Rejected) else len(content) if isinstance(content, bytes) else content.nbytes


def copy_sample(sample: Listing, spool: Spool, seconds: float) -> Copied:
    """Read the sample a second time, now from the cache, into the spool."""
    sizes: dict[int, int] = {}
    skipped: Counter[str] = Counter()
    spent, started = 0.0, time.perf_counter()
    for number, content in enumerate(sample.read()):
        spent += time.perf_counter() - started
        if isinstance(content, Rejected):
            skipped[content.fault.reason] += 1
        else:
            spool.put(number, content)
            sizes[number] = _size(content)
        if spent > seconds and sizes:
            break
        started = time.perf_counter()
    return Copied(sizes, skipped, spent / (len(sizes) + skipped.total()))


def time_write(spool: Spool, numbers: Sequence[int]) -> float:
    """Return the seconds to hash, write and sync one row, measured over enough rows that one sync counts for little."""
    row_bytes = spool.reference(numbers[0]).nbytes
    block = np.stack([spool.reference(number) for number in numbers[: 1 + (1 << 20) // row_bytes]])
    repeats = max(1, min(1024, _WRITTEN_BYTES // block.nbytes))
    with FileSet(spool.folder) as files:
        started = time.perf_counter()
        file = files.create("rows")
        for _ in range(repeats):
            file.write(block)
        files.finish("rows")
        return (time.perf_counter() - started) / (repeats * len(block))
