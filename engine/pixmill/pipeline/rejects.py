"""The rows of `rejects.csv`, and the error for a run with too many."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from pixmill import formats
from pixmill.columns import Array, decode
from pixmill.display import printable, quoted
from pixmill.faults import EXCUSED, Fault
from pixmill.pipeline.place import Placement
from pixmill.pipeline.shards import count_failures
from pixmill.sources.listing import Listing

HEADER = ("key", "reason", "detail")
DUPLICATE = "duplicate"

_SAMPLE = 20_000


def reject_rows(listing: Listing, outcomes: Array, placement: Placement) -> Iterator[tuple[str, str, str]]:
    """Sorted by key."""
    faulty = np.flatnonzero(outcomes["fault"])
    dropped = np.concatenate([faulty, placement.copies])
    keys, labels = listing.keys[dropped], listing.entries["label"]
    for position in keys.argsort():
        index = dropped[position]
        if position < len(faulty):
            fault = Fault(outcomes["fault"][index])
            yield keys[position], fault.reason, fault.detail(int(outcomes["note"][index]))
        else:
            original = placement.originals[position - len(faulty)]
            conflict = ", which has another label" if labels[original] != labels[index] else ""
            yield keys[position], DUPLICATE, f"same pixels as {listing.keys[original]}{conflict}"


def count_reasons(outcomes: Array, placement: Placement) -> dict[str, int]:
    reasons: Counter[str] = Counter({DUPLICATE: len(placement.copies)})
    for code, count in enumerate(np.bincount(outcomes["fault"]).tolist()):
        if code:
            reasons[Fault(code).reason] += count
    return {reason: count for reason, count in sorted(reasons.items()) if count}


def common_ground(listing: Listing, outcomes: Array) -> str:
    """What most rejects share: a fault, and where it is so, an extension and a folder."""
    faulty = np.flatnonzero(~np.isin(outcomes["fault"], EXCUSED) if count_failures(outcomes) else outcomes["fault"])
    fault = Fault(int(np.bincount(outcomes["fault"][faulty]).argmax()))
    alike = faulty[outcomes["fault"][faulty] == fault]
    detail = fault.detail(int(outcomes["note"][alike[0]]))
    facts = [f"{len(alike):,} of them: {fault.reason} ({detail}), such as {quoted(listing.keys[alike[0]])}"]
    sample = list(listing.keys[faulty[:: -(-len(faulty) // _SAMPLE)]].iter_raw())
    for phrase, values in (
        ("end in .{}", map(formats.extension, sample)),
        ("lie in {}/", (key.rpartition(b"/")[0] for key in sample)),
    ):
        value, count = Counter(values).most_common(1)[0]
        if value and 2 * count > len(sample) > 1:
            facts.append(f"{count / len(sample):.0%} {phrase.format(printable(decode(value)))}")
    return "; ".join(facts)
