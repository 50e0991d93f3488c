"""One pass over all mask files, before any image is decoded: no single file shows what its values mean."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np
from xxhash import xxh3_64_intdigest

from pixmill.base.arrays import Hashes, Ints, Mask, Records
from pixmill.base.faults import Rejected
from pixmill.base.prefetch import prefetched
from pixmill.base.ragged import Ragged
from pixmill.imaging.masks.files import open_mask, take_census
from pixmill.sources.listing import Content, Listing
from pixmill.system.machine import usable_cores

FOUND = np.dtype([("index", "<i4"), ("colour", "<i4"), ("pixels", "<u4"), ("solid", "<u4")])
"""As in `Census`."""
MODES = ("none", "1", "P", "L", "I", "RGB")
"""The first is that of a file that cannot be read."""

_MOST_COLOURS = 300
"""Of the noise and blends in one file. There are thousands, of which the most frequent tell enough."""
_MOST_THREADS = 8
_FILES_A_TASK = 16

_Result = tuple[Records, int, bool, int, int]


@dataclass(frozen=True)
class Survey:
    """Each has an item for each file."""

    found: Ragged[np.void]
    modes: Ints
    is_lossy: Mask
    digests: Hashes
    """Of the samples, whatever the format."""
    checksums: Hashes
    """Of the file's bytes, so that a worker sees whether it reads the file that was surveyed."""

    def are(self, *modes: str) -> Mask:
        """Which of all the found values come from files in these modes."""
        return np.repeat(np.isin(self.modes, [*map(MODES.index, modes)]), self.found.counts)


def survey(files: Listing, max_pixels: int, wanted: Collection[int] | None = ()) -> Survey:
    """Count the values of each file. `wanted` colours are recorded however rare they are; None stands for all."""
    order = files.in_reading_order(np.arange(len(files)))
    contents, threads = files.take(order).read(), min(usable_cores(), _MOST_THREADS)
    tasks: Iterator[list[Content]] = iter(lambda: list(islice(contents, _FILES_A_TASK)), [])
    parts, numbers = [np.zeros(0, FOUND)], [np.zeros((0, 5), np.uint64)]
    for results in prefetched(partial(_examine_all, max_pixels, wanted), tasks, threads, 2 * threads):
        parts.append(np.concatenate([found for found, *_ in results]))
        numbers.append(np.array([(len(found), *rest) for found, *rest in results], np.uint64))
    back, (counts, modes, is_lossy, digests, checksums) = np.argsort(order), np.concatenate(numbers).T
    found = Ragged.of_counts(np.concatenate(parts), counts.astype(np.int64)).take(back)
    return Survey(found, modes[back].astype(np.int8), is_lossy[back].astype(bool), digests[back], checksums[back])


def _examine_all(max_pixels: int, wanted: Collection[int] | None, contents: list[Content]) -> list[_Result]:
    return [_examine(content, max_pixels, wanted) for content in contents]


def _examine(content: Content, max_pixels: int, wanted: Collection[int] | None) -> _Result:
    if not isinstance(content, bytes):
        return np.zeros(0, FOUND), 0, False, 0, 0
    checksum = xxh3_64_intdigest(content)
    try:
        file = open_mask(content, max_pixels)
    except Rejected:  # The worker says so.
        return np.zeros(0, FOUND), 0, False, checksum, checksum
    *columns, runs = take_census(file.image)
    found, mode = np.zeros(len(columns[0]), FOUND), file.image.mode.partition(";")[0].removesuffix("A")
    found["index"], found["colour"], found["pixels"], found["solid"] = columns
    if mode == "RGB":
        found = found[np.argsort(found["pixels"], kind="stable")]
        is_kept = np.arange(len(found)) >= len(found) - _MOST_COLOURS
        if not (is_kept.all() or file.is_lossy):
            is_kept |= True if wanted is None else (found["solid"] > 0) | np.isin(found["colour"], [*wanted])
        found = found[is_kept]
    return found, MODES.index(mode), file.is_lossy, xxh3_64_intdigest(runs, file.is_turned), checksum
