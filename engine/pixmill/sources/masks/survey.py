"""Counts the values in all mask files before any image is decoded, since no single file shows what they mean."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice

import numpy as np
from xxhash import xxh3_64_intdigest

from pixmill.base.arrays import Hashes, Ints, Mask
from pixmill.base.faults import Rejected
from pixmill.base.prefetch import prefetched
from pixmill.base.ragged import Ragged
from pixmill.imaging.masks.files import read_mask, take_census
from pixmill.imaging.masks.samples import TALLY
from pixmill.sources.listing import Content, Listing
from pixmill.system.machine import usable_cores

MODES = ("none", "1", "P", "L", "I", "RGB")
"""The Pillow modes of mask files. "none" stands for a file that cannot be read."""

_MOST_COLOURS = 300
"""How many of a file's most frequent colours are kept. Noise and soft edges add thousands of rare ones."""
_MOST_THREADS = 8
_FILES_A_TASK = 16
_LEAST_THREADED = 1 << 16
"""Smaller masks are read without threads, since most of their time is spent holding the GIL."""

_Result = tuple[bytes, int, int, bool, int, int]
"""One file's value counts, number of pixels, mode, lossiness, digest and checksum."""


@dataclass(frozen=True)
class Survey:
    """What was found in the mask files. Each column has an item for each file."""

    found: Ragged[np.void]
    """A `TALLY` for each distinct value."""
    modes: Ints
    is_lossy: Mask
    digests: Hashes
    """A hash of the pixel values, whatever the file format."""
    checksums: Hashes
    """A hash of the file's bytes, so that a worker can check that it reads the file that was surveyed."""

    def are(self, *modes: str) -> Mask:
        """Return a mask of the found values that come from files in these modes."""
        return np.repeat(np.isin(self.modes, [*map(MODES.index, modes)]), self.found.counts)


def survey(files: Listing, max_pixels: int, wanted: Collection[int] | None = ()) -> Survey:
    """Count the values of each file. `wanted` colours are recorded however rare they are; None stands for all."""
    order = files.in_reading_order(np.arange(len(files)))
    contents, examine = files.take(order).read(), partial(_examine_all, max_pixels, wanted)
    tasks: Iterator[list[Content]] = iter(lambda: list(islice(contents, _FILES_A_TASK)), [])
    first = examine(list(islice(contents, 2)))
    are_small = all(0 < pixels < _LEAST_THREADED for _, pixels, *_ in first)
    threads = 0 if are_small else min(usable_cores(), _MOST_THREADS)
    tallies, numbers = bytearray(), np.zeros((len(files), 5), np.uint64)
    results = chain(first, chain.from_iterable(prefetched(examine, tasks, threads, 2 * threads)))
    for row, (own, _, *rest) in enumerate(results):
        tallies += own
        numbers[row] = len(own) // TALLY.itemsize, *rest
    back, (counts, modes, is_lossy, digests, checksums) = np.argsort(order), numbers.T
    found = Ragged.of_counts(np.frombuffer(tallies, TALLY), counts.astype(np.int64)).take(back)
    return Survey(found, modes[back].astype(np.int8), is_lossy[back].astype(bool), digests[back], checksums[back])


def _examine_all(max_pixels: int, wanted: Collection[int] | None, contents: list[Content]) -> list[_Result]:
    return [_examine(content, max_pixels, wanted) for content in contents]


def _examine(content: Content, max_pixels: int, wanted: Collection[int] | None) -> _Result:
    if not isinstance(content, bytes):
        return b"", 0, 0, False, 0, 0
    checksum = xxh3_64_intdigest(content)
    try:
        file = read_mask(content, max_pixels)
    except Rejected:  # The worker reports it.
        return b"", 0, 0, False, checksum, checksum
    (runs, found), mode = take_census(file), file.coding.mode
    if mode == "RGB":
        found = found[np.argsort(found["pixels"], kind="stable")]
        is_kept = np.arange(len(found)) >= len(found) - _MOST_COLOURS
        if not (is_kept.all() or file.is_lossy):
            is_kept |= True if wanted is None else (found["solid"] > 0) | np.isin(found["colour"], [*wanted])
        found = found[is_kept]
    digest = xxh3_64_intdigest(runs.astype("<i8", copy=False).data, file.is_turned)
    return found.tobytes(), file.samples.size, MODES.index(mode), file.is_lossy, digest, checksum
