"""Records which source each entry came from, so that an append can match it to a dataset's rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from pixmill.base.columns import TextColumn, encode
from pixmill.base.lookup import find_last
from pixmill.sources.listing import Listing
from pixmill.sources.naming import free_name
from pixmill.sources.report import ScanReport


def trace(listing: Listing, held: Mapping[Path, TextColumn], report: ScanReport) -> Listing:
    """Fill in the report's `held` and `numbers`, and credit a dataset's rows to the files that they were made from."""
    counts = np.bincount(listing.source_ids, minlength=len(held))
    report.held = {path: keys for (path, keys), listed in zip(held.items(), counts, strict=True) if listed < len(keys)}
    report.numbers = {path: range(number, number + 1) for number, path in enumerate(held)}
    return _inherited(listing, [*held], report) if report.datasets else listing


def _inherited(listing: Listing, paths: Sequence[Path], report: ScanReport) -> Listing:
    names: list[str] = []
    source_ids, contents = np.zeros(len(listing), np.uint32), np.zeros(len(listing), np.uint64)
    for number, path in enumerate(paths):
        entries, snapshot, first = np.flatnonzero(listing.source_ids == number), report.datasets.get(path), len(names)
        for name in snapshot.manifest.sources if snapshot else [listing.sources[number]]:
            names.append(free_name(name, names))
        source_ids[entries], report.numbers[path] = first, range(first, len(names))
        if snapshot:
            columns = [split.columns for split in snapshot.splits.values()]
            keys = TextColumn.concatenate([each.keys for each in columns])
            rows = find_last(listing.names[entries].hashes(), keys.hashes())
            source_ids[entries] += np.concatenate([each.details["source"] for each in columns])[rows]
            contents[entries] = np.concatenate([each.details["content"] for each in columns])[rows] * (rows >= 0)
    keys = listing.keys
    if len(paths) > 1:  # A key that two sources share has gained its source's name, which has to be the one it keeps.
        renamed = zip(keys.iter_raw(), listing.names.iter_raw(), source_ids, contents, strict=True)
        keys = TextColumn.of_bytes(
            encode(names[source]) + b"/" + name if is_row and key != name else key
            for key, name, source, is_row in renamed
        )
    return replace(listing, keys=keys, sources=tuple(names), source_ids=source_ids, contents=contents)
