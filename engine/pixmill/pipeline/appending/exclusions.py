"""Applies `--exclude` to an append, and records the exclusions so that later appends keep them."""

from dataclasses import replace

import numpy as np

from pixmill.base.arrays import Hashes, Ints
from pixmill.base.columns import TextColumn
from pixmill.base.display import counted, examples
from pixmill.base.hashing import mix
from pixmill.pipeline.appending.changes import Changes
from pixmill.pipeline.appending.existing import ExistingRows
from pixmill.pipeline.appending.intake import with_free_keys
from pixmill.pipeline.stamps import hash_paths
from pixmill.sources.exclusion import find_named
from pixmill.sources.listing import Listing
from pixmill.sources.report import ScanReport
from pixmill.store.excluded import IGNORED_AS, Excluded
from pixmill.store.report import spelt


def exclude_changes(
    changes: Changes, listing: Listing, existing: ExistingRows, wanted: TextColumn, prune: bool, report: ScanReport
) -> tuple[Changes, Ints, Excluded]:
    """Return the changes without the excluded files, the rows to delete, and the new record of exclusions.

    A file is excluded if `wanted` names it or an earlier run excluded it. Keys are the dataset's: a new file whose path
    is taken is named by the key that it would get.
    """
    earlier, rows = existing.excluded, len(existing.keys)
    if not len(wanted) and not len(earlier):
        return changes, np.zeros(0, np.int64), earlier
    arriving = np.union1d(changes.new, changes.copies)
    source_ids = changes.source_ids[arriving]
    files = _identify(Excluded.of(listing.keys[arriving], source_ids), changes.sources)
    is_out = np.isin(files, _identify(earlier, changes.sources))

    keys = with_free_keys(listing, replace(changes, new=arriving[~is_out]), existing).keys[arriving[~is_out]]
    gone = TextColumn.concatenate([earlier.keys, existing.rejected_keys])
    named = find_named(TextColumn.concatenate([existing.keys, keys, gone]), wanted, report.warnings)
    deleted, refused = np.flatnonzero(named[:rows]), named[rows : rows + len(keys)]
    if len(deleted):
        message = (
            f"--exclude names {counted(len(deleted), 'row')} ({examples(existing.keys[deleted[:3]], len(deleted))})"
        )
        if prune:
            report.notes.append(message)
        else:
            report.warnings.append(f"{message}; the dataset keeps what it had, unless you pass --prune")
            deleted = deleted[:0]
    record = Excluded.of(
        TextColumn.concatenate([earlier.keys, existing.keys[deleted], keys[refused]]),
        np.concatenate([earlier.sources, existing.detail("source")[deleted], source_ids[~is_out][refused]]),
    )
    left_out = np.append(arriving[is_out], arriving[~is_out][refused])
    if len(left_out):
        report.ignored[IGNORED_AS] += len(left_out)
    kept = replace(
        changes,
        new=np.setdiff1d(changes.new, left_out),
        copies=np.setdiff1d(changes.copies, left_out),
        changed=changes.changed[:, ~np.isin(changes.changed[1], deleted)],
        moved=changes.moved[:, ~np.isin(changes.moved[1], deleted)],
        vanished=np.setdiff1d(changes.vanished, deleted),
    )
    return kept, deleted, record


def _identify(files: Excluded, sources: tuple[str, ...]) -> Hashes:
    paths = hash_paths(files.keys, files.sources, tuple(map(spelt, sources)))
    identities: Hashes = mix(paths) ^ files.sources.astype(np.uint64)
    return identities
