"""Builds the writer's input for a dataset's next version, from its existing rows and the newly decoded ones."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pixmill.base.arrays import Ints, Records
from pixmill.base.columns import encode
from pixmill.base.display import counted, examples
from pixmill.base.hashing import hash_texts
from pixmill.pipeline.appending.copied_rows import checked_read, find_unmoved, moments_of
from pixmill.pipeline.appending.existing import ExistingRows
from pixmill.pipeline.appending.plan import Update, Version, gather_targets
from pixmill.pipeline.decode.measure import total_sums
from pixmill.pipeline.merge.shard_rows import shard_rows
from pixmill.pipeline.placement.dataset_warnings import leak_warnings, outcome_warnings
from pixmill.pipeline.placement.report import reject_rows
from pixmill.store.edits import Relabelled
from pixmill.store.excluded import Excluded
from pixmill.store.manifest import Moments
from pixmill.store.metadata import Reports
from pixmill.store.own_splits import SPLIT_FLAGS
from pixmill.store.report import RejectRow, spelt
from pixmill.store.rows.extents import Extents
from pixmill.store.rows.storages import layer_numbers
from pixmill.store.split import PLACEHOLDER
from pixmill.store.streaming import RowSource
from pixmill.store.unchanged_splits import Unmoved
from pixmill.store.writer import Contents


@dataclass(frozen=True)
class NextVersion:
    """Supplies the columns, rows and reports of a planned version to the writer."""

    existing: ExistingRows
    update: Update
    version: Version

    def warnings(self) -> Iterator[str]:
        decoded, version, placement = self.update.decoded, self.version, self.version.placement
        if len(broken := np.flatnonzero((self.update.replaced >= 0) & (decoded.outcomes["fault"] != 0))):
            names = examples(decoded.listing.keys[broken[:3]], len(broken))
            yield f"{counted(len(broken), 'changed file')} cannot be decoded, so the old row stays: {names}"
        yield from outcome_warnings(decoded.listing.keys, decoded.outcomes)
        for fitted in version.fitted:
            yield from fitted.cautions
        pixels = version.pixels[:, 0, 0] * ((placement.splits >= 0) & ~placement.placeholders)
        yield from leak_warnings(version.keys, placement.labels, placement.splits, pixels, version.named_groups)

    def contents(self, number: int, excluded: Excluded) -> Contents:
        version, placement = self.version, self.version.placement
        return Contents(
            order=np.arange(len(version.keys)),
            splits=placement.splits,
            labels=placement.labels,
            placeholders=placement.placeholders,
            keys=version.keys,
            targets=gather_targets(self.existing, version.fitted, version.name_origins, number),
            details=lambda rows: self._details(rows, number),
            moments=lambda: self._moments(number),
            reports=Reports(self.rejects(), self._faults(), excluded, self._relabelled()),
        )

    def unmoved(self, number: int) -> Unmoved:
        existing, version, moved, old = self.existing, self.version, self.update.moved, len(self.existing)
        touched = version.pixel_origins[:old] != np.arange(old)
        touched |= version.placement.groups[:old] != existing.detail("group")
        touched |= version.named_groups[:old] != existing.detail("named_group")
        touched[moved] |= hash_texts(version.keys[moved]) != existing.key_hashes[moved]
        has_classes = bool(self.update.decoded.listing.classes)
        return find_unmoved(existing, number, version.placement.splits, touched, has_classes)

    def _relabelled(self) -> Relabelled:
        """Return the updated record of relabelled rows.

        An item follows its row to a new key, and is dropped when the source gives that row yet another label.
        """
        existing, placement, rows = self.existing, self.version.placement, self.existing.relabelled_rows
        rows = rows[(placement.splits[rows] >= 0) & (placement.labels[rows] == existing.labels[rows])]
        pairs = zip(existing.keys[rows], self.version.keys[rows], strict=True)
        return {spelt(key): existing.relabelled[spelt(old)] for old, key in pairs}

    def sources(self, number: int, memory: int) -> list[RowSource]:
        recipe = self.existing.recipe
        return [self._source(layer, memory) for layer in layer_numbers(recipe, recipe.sizes[number])]

    def _source(self, number: int, memory: int) -> RowSource:
        shards, window = shard_rows(self.update.decoded, number, memory)
        extents = Extents.concatenate([self.existing.extents(number), shards]).take(self.version.pixel_origins)
        if number >= len(self.existing.snapshots):  # A layer beside the pixels was checked as a whole file.
            return RowSource(extents.lengths, extents.read, window)
        snapshot, pixels = self.existing.snapshots[number], self.version.pixels[:, number]
        return RowSource(
            extents.lengths, checked_read(snapshot, extents, pixels.__getitem__, self.version.keys), window
        )

    def rejects(self) -> Iterator[RejectRow]:
        """Return the rows of the next `rejects.csv`.

        A file that was tried again appears only with its new result. A changed file whose old row stays is not a
        reject.
        """
        existing, keys = self.existing, self.update.decoded.listing.keys
        tried = set(map(spelt, keys[existing.has_rejected(keys)]))
        outcomes = np.array(self.update.decoded.outcomes[["fault", "note"]])
        outcomes["fault"][np.append(existing.is_real, False)[self.update.replaced]] = 0
        earlier = (row for row in existing.snapshots[0].rejects() if row[0] not in tried)
        found = reject_rows(keys, outcomes, self.version.placement.copies)
        later = ((spelt(key), reason, spelt(detail)) for key, reason, detail in found)
        return heapq.merge(earlier, later, key=lambda row: encode(row[0]))

    def _faults(self) -> Iterator[tuple[str, ...]]:
        """Yield the rows of the next annotation fault report.

        A row whose annotations were read again has only its new faults.
        """
        version, old = self.version, len(self.existing)
        is_fresh, stays = version.name_origins >= old, version.placement.splits >= 0
        outdated = set(map(spelt, self.existing.keys[(is_fresh | ~stays)[:old]]))
        earlier = (row for row in self.existing.snapshots[0].faults() if row[0] not in outdated)
        rows, parts = (
            np.flatnonzero(is_fresh & stays),
            [self.update.decoded.listing.targets, self.update.movers.targets],
        )
        later = parts[0].concatenate(parts).take(version.name_origins[rows] - old).fault_rows(version.keys[rows])
        yield from heapq.merge(earlier, later, key=lambda row: encode(row[0]))

    def _details(self, rows: Ints, number: int) -> Records:
        version, decoded = self.version, self.update.decoded
        origins, old = version.pixel_origins[rows], len(self.existing)
        details = self.existing.details(origins, number)
        details[origins >= old] = decoded.details(origins[origins >= old] - old, number)
        details["flags"] = details["flags"] & ~SPLIT_FLAGS | version.split_flags[rows]
        details["flags"][version.placement.placeholders[rows]] |= PLACEHOLDER
        details["group"], details["named_group"] = version.placement.groups[rows], version.named_groups[rows]
        return details

    def _moments(self, number: int) -> Moments:
        old, outcomes = len(self.existing), self.update.decoded.outcomes
        counts = np.zeros(old + len(outcomes), bool)
        counts[self.version.pixel_origins[self.version.placement.is_in_statistics]] = True
        kept = moments_of(self.existing, number, counts[:old])
        totals = kept.totals + total_sums(outcomes, counts[old:], number)
        return Moments.of(self.existing.recipe.sizes[number], self.existing.recipe, int(counts.sum()), totals)
