"""Builds the rows of `rejects.csv`."""

from collections.abc import Iterator

import numpy as np

from pixmill.base.arrays import Records
from pixmill.base.columns import TextColumn
from pixmill.base.faults import Fault
from pixmill.pipeline.placement.place import Copies
from pixmill.store.report import RejectRow


def reject_rows(keys: TextColumn, outcomes: Records, copies: Copies) -> Iterator[RejectRow]:
    """Yield the key, reason and detail of each rejected or dropped entry, sorted by key."""
    faulty = np.flatnonzero(outcomes["fault"])
    dropped = keys[np.concatenate([faulty, copies.entries])]
    for position in dropped.argsort():
        if position < len(faulty):
            fault = Fault(outcomes["fault"][faulty[position]])
            yield dropped[position], fault.reason, fault.detail(int(outcomes["note"][faulty[position]]))
        elif not copies.originals[copy := position - len(faulty)]:
            yield dropped[position], "trained-on", "the dataset that --like names has it, or its group, in train"
        else:
            conflict = ", which has another label" if copies.conflicts[copy] else ""
            yield dropped[position], "duplicate", f"same pixels as {copies.originals[copy]}{conflict}"
