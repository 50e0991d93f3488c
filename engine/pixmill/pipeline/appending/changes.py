"""Compares the sources with the rows that a dataset already has from them, without decoding any image."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pixmill.base.arrays import Hashes, Ints, Mask, Records
from pixmill.base.columns import TextColumn, chunks, rank_within
from pixmill.base.display import counted, examples, quoted
from pixmill.base.errors import SourceError
from pixmill.base.faults import Rejected
from pixmill.base.hashing import mix
from pixmill.base.lookup import find_last, is_among
from pixmill.pipeline import stamps
from pixmill.pipeline.appending.existing import ExistingRows, base_name
from pixmill.pipeline.appending.recorded_edits import as_edited, corrected_pairs, keep_corrections
from pixmill.pipeline.decode.measure import content_digest
from pixmill.pipeline.placement.fitting import fit_targets
from pixmill.pipeline.placement.place import dictated_splits
from pixmill.sources.listing import Listing
from pixmill.sources.naming import free_name
from pixmill.sources.report import ScanReport
from pixmill.sources.spool import Spooler
from pixmill.store.report import spelt
from pixmill.targets.fields import columns_of, first_of, further_of


@dataclass(frozen=True)
class Changes:
    """The files that are new, changed, moved or gone. Entries index the listing, and rows index `ExistingRows`."""

    sources: tuple[str, ...]
    """The dataset's sources, followed by those that are new to it."""
    source_ids: Ints
    """For each entry, the index of its source in `sources`."""
    new: Ints
    copies: Ints
    """The entries that `--dedupe` dropped before."""
    changed: Ints
    """(2, N): an entry, and the row that has its path but other content."""
    moved: Ints
    """(2, N): an entry, and the row that has its content but another target, split or name."""
    reasons: Mapping[str, Ints]
    """Each way in which those differ, as words that follow "3 files", with the entries that differ so."""
    vanished: Ints
    """The rows of the given sources for which there is no entry."""
    stamps: Records
    """A record for each entry whose content is known."""

    def describe(self, listing: Listing, existing: ExistingRows) -> dict[str, str]:
        """Return a phrase for each kind of change that was found, such as "3 files changed"."""

        def phrase(words: str, keys: TextColumn, rows: Ints) -> str:
            return f"{counted(len(rows), 'file')} {words} ({examples(keys[rows[:3]], len(rows))})" if len(rows) else ""

        moved = (phrase(words, listing.keys, own[np.isin(own, self.moved[0])]) for words, own in self.reasons.items())
        phrases = {
            "new": phrase("new", listing.keys, self.new),
            "changed": phrase("changed", listing.keys, self.changed[0]),
            "moved": "; ".join(filter(None, moved)),
            "vanished": phrase("vanished", existing.keys, self.vanished),
        }
        return {name: text for name, text in phrases.items() if text}


def compare(
    listing: Listing, report: ScanReport, existing: ExistingRows, scratch: Path, replacing: bool
) -> tuple[Listing, Changes]:
    """Return the listing with the dataset's edits applied, and how it differs from the existing rows.

    `replacing` says that a source whose files all differ from those of its namesake is still that source.
    """
    listing, is_barred = as_edited(listing, existing.edits, report)
    manifest = existing.manifest
    if listing.targets.kind != manifest.kind:
        raise SourceError(
            f"the source gives no {manifest.kind.plural}, and the dataset has them; {manifest.kind.source_hint}"
        )
    stated = {name: field.kind for name, field in further_of(listing.targets).items()}
    for name in (name for name in (*manifest.fields, *stated) if stated.get(name) is not manifest.kinds.get(name)):
        raise SourceError(f"the source and the dataset differ in the field {name!r}; describe the same targets")
    if [*columns_of(listing.targets)] != [*(manifest.columns or ())]:
        raise SourceError("the source has kept columns, and the dataset has none; convert both together")
    paths = stamps.hash_paths(listing.keys, listing.source_ids, listing.sources)
    row_sources, row_contents = existing.detail("source"), existing.detail("content")
    row_paths = stamps.hash_paths(existing.keys, row_sources, manifest.sources, existing.key_hashes)
    contents = _Contents(listing, stamps.read(existing.out), scratch)
    contents.learn(np.flatnonzero(is_among(paths, row_paths)))

    files, row_files = mix(paths) ^ contents.digests, mix(row_paths) ^ row_contents
    evidence = [(files, row_files), (contents.digests, row_contents), *[(paths, row_paths)] * replacing]
    excluded, spelt_sources = existing.excluded, tuple(map(spelt, manifest.sources))
    left_out = stamps.hash_paths(excluded.keys, excluded.sources, spelt_sources)
    spelt_paths = _spelt_paths(listing) if len(excluded) else paths

    def was_emptied(number: int, entries: Ints) -> bool:
        """Return whether these entries belong to a source whose rows were all excluded."""
        gone = left_out[excluded.sources == number]
        return 2 * int(np.isin(gone, spelt_paths[entries]).sum()) >= max(1, min(len(gone), len(entries)))

    sources, ids = _identify_sources(listing, manifest.sources, row_sources, evidence, contents, was_emptied)
    source_ids = ids[listing.source_ids]
    free, row_free = np.ones(len(listing), bool), np.isin(row_sources, ids)

    def pair_by(ours: Hashes, theirs: Hashes) -> Ints:
        """Match unpaired entries and rows one to one, where they have the same source and the same hash."""
        left, right = np.flatnonzero(free), np.flatnonzero(row_free)
        found = find_last(
            _numbered(ours[left], source_ids[left], paths[left]),
            _numbered(theirs[right], row_sources[right], row_paths[right]),
        )
        pairs = np.stack([left[found >= 0], right[found[found >= 0]]])
        free[pairs[0]] = row_free[pairs[1]] = False
        return pairs

    same = pair_by(files, row_files)
    changed = pair_by(paths, row_paths)
    free &= ~(contents.is_known & is_among(files, row_files))  # The dataset has it, from a source of another name.
    for path, keys in report.held.items():  # A file that a table or --classes leaves out is not gone.
        for number in report.numbers[path]:
            held = stamps.hash_paths(keys, np.broadcast_to(number, len(keys)), listing.sources)
            row_free &= ~((row_sources == ids[number]) & np.isin(row_paths, held))
    is_out = free & np.isin(mix(spelt_paths) ^ source_ids, mix(left_out) ^ excluded.sources)
    free &= ~is_out  # An excluded copy of a row is not that row under another name.
    if row_free.any():
        contents.learn(np.flatnonzero(free))
    renamed = pair_by(contents.digests, row_contents)
    free |= is_out

    pairs = np.concatenate([same, changed, renamed], axis=1)
    corrected = corrected_pairs(listing, existing, pairs)
    listing, is_gone = keep_corrections(listing, existing, corrected), is_barred.copy()
    is_gone[corrected[0]] = False
    row_free[pairs[1, is_gone[pairs[0]]]] = True  # Its file has moved into a dropped class.
    same, changed, renamed = (each[:, ~is_gone[each[0]]] for each in (same, changed, renamed))
    differences = _differences(listing, existing, same)
    moved = np.concatenate([same[:, np.any([*differences.values()], axis=0)], renamed], axis=1)
    reasons = {words: same[0, differs] for words, differs in differences.items()}
    reasons["renamed or moved to another folder"] = renamed[0]
    if barred := int((free & is_barred).sum()):
        report.ignored["of a dropped class"] += barred
    if corrected.size:
        report.notes.append(f"kept the label that `pixmill edit` gave to {counted(corrected.shape[1], 'row')}")
    free &= ~is_barred
    new, copies = (np.flatnonzero(free & (contents.verdicts == verdict)) for verdict in (stamps.KEPT, stamps.COPY))
    return listing, Changes(
        sources, source_ids, new, copies, changed, moved, reasons, np.flatnonzero(row_free), contents.stamps()
    )


def _spelt_paths(listing: Listing) -> Hashes:
    keys = TextColumn.of(map(spelt, listing.keys))
    return stamps.hash_paths(keys, listing.source_ids, tuple(map(spelt, listing.sources)))


class _Contents:
    """The content digests of a listing's files, taken from the stamp cache where it is current, or else computed."""

    def __init__(self, listing: Listing, records: Records, scratch: Path) -> None:
        self._listing, self._scratch = listing, scratch
        self._records = stamps.of_contents(stamps.identify(listing), np.zeros(len(listing), np.uint64))
        found = find_last(self._records["identity"], records["identity"])
        self.is_known = found >= 0
        self._records[self.is_known] = records[found[self.is_known]]
        np.copyto(self._records["content"], listing.contents, where=listing.contents != 0)
        self.is_known |= listing.contents != 0
        self.digests, self.verdicts = self._records["content"], self._records["verdict"]

    def learn(self, entries: Ints) -> None:
        rows = entries[~self.is_known[entries]]
        if not len(rows):
            return
        salts = self._listing.salts
        with Spooler(self._listing.take(rows), self._scratch) as spooler:
            for part in chunks(len(rows), 256):
                for row, content in zip(rows[part], spooler.parcel(part).read(), strict=True):
                    if not isinstance(content, Rejected):
                        self.digests[row], self.is_known[row] = content_digest(content) ^ int(salts[row]), True
                spooler.release(part)

    def stamps(self) -> Records:
        known: Records = self._records[self.is_known]
        return known


def _identify_sources(
    listing: Listing,
    known: tuple[str, ...],
    row_sources: Ints,
    evidence: list[tuple[Hashes, Hashes]],
    contents: _Contents,
    was_emptied: Callable[[int, Ints], bool],
) -> tuple[tuple[str, ...], Ints]:
    """Return the names of all sources, and the index among them of each source in the listing.

    A source is one that the dataset already has if their names match and they share half the files of the smaller.
    `january/photos` and `february/photos` are two sources, the second of which becomes `photos~2`.
    """
    names, ids, claimed = dict.fromkeys(known), [], set[int]()
    rows_of, entries_of = _members(row_sources, len(known)), _members(listing.source_ids, len(listing.sources))
    namesakes: dict[str, list[int]] = {}
    for number, name in enumerate(known):
        namesakes.setdefault(base_name(name), []).append(number)

    def best_match(own: Ints, candidates: list[int]) -> int | None:
        for ours, theirs in evidence if candidates else []:
            # An unrelated folder may share some photos by chance, so a match by content must cover half the rows.
            by_content = ours is contents.digests
            if by_content:
                contents.learn(own)
            shared = {number: int(np.isin(theirs[rows_of[number]], ours[own]).sum()) for number in candidates}
            best = max(shared, key=shared.__getitem__)
            if 2 * shared[best] >= max(1, len(rows_of[best]) if by_content else min(len(own), len(rows_of[best]))):
                return best
        return next((number for number in candidates if not len(rows_of[number]) and was_emptied(number, own)), None)

    for name, own in zip(listing.sources, entries_of, strict=True):
        family = namesakes.get(base_name(name), [])
        match = best_match(own, [number for number in family if number not in claimed])
        ids.append(len(names) if match is None else match)
        claimed.add(ids[-1])
        if match is None:
            names[free_name(name, names)] = None
    return tuple(names), np.array(ids, np.uint32)


def _members(owners: Ints, count: int) -> list[Ints]:
    return np.split(np.argsort(owners, kind="stable"), np.cumsum(np.bincount(owners, minlength=count))[:-1])


def _numbered(values: Hashes, sources: Ints, order: Hashes) -> Hashes:
    """Make the hashes unique, by mixing in each one's source and its rank among equal hashes."""
    joined = mix(values) ^ sources.astype(np.uint64)
    distinct: Hashes = mix(joined) ^ rank_within(joined, order).astype(np.uint64)
    return distinct


def _differences(listing: Listing, existing: ExistingRows, pairs: Ints) -> dict[str, Mask]:
    """Return which pairs of entry and row differ in their split, label or other targets, keyed by words that say so.

    A source that gives a file no label or no split leaves the stored one as it is.
    """
    entries, rows = pairs
    labels = existing.class_ids(listing)[listing.labels[entries]]
    splits = dictated_splits(listing.splits[entries], existing.recipe)
    found = {"moved to another split": (splits >= 0) & (splits != existing.splits[rows])}
    if listing.targets.kind.is_the_label:
        found["moved to another class"] = (labels >= 0) & (labels != existing.labels[rows])
    if not listing.targets.kind.is_the_label or existing.manifest.columns or existing.manifest.fields:
        found |= _edited_targets(listing, existing, pairs)
    return {words: differs & existing.is_real[rows] for words, differs in found.items()}


def _edited_targets(listing: Listing, existing: ExistingRows, pairs: Ints) -> dict[str, Mask]:
    ordered = np.argsort(pairs[0])  # A compressed archive is read from its beginning.
    entries, rows = pairs[:, ordered]
    listing, found = listing.take(entries), dict[str, Mask]()
    listing = replace(listing, targets=listing.targets.renumbered(existing.class_ids(listing)))
    fitted = fit_targets(listing, existing.detail("width")[rows], existing.detail("height")[rows], existing.recipe)
    for number, ours in enumerate(fitted.by_size):
        theirs = existing.targets(number).take(rows)
        edits = {f"with edited {listing.targets.kind.plural}": first_of(ours).differs(first_of(theirs))}
        for name, field in further_of(ours).items():
            edits[f"with an edit in the field {quoted(name)}"] = field.differs(further_of(theirs)[name])
        for name, column in columns_of(ours).items():
            edits[f"with an edit in the column {quoted(name)}"] = column.cells.differs(columns_of(theirs)[name].cells)
        for words, differs in edits.items():
            found.setdefault(words, np.zeros(len(rows), bool))[ordered] |= differs
    return found
