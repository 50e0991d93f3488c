"""Tracks which files and table rows were used. It reports at the end, since a later part may use what one leaves."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING

import numpy as np

from pixmill.base.arrays import Ints, Mask
from pixmill.base.columns import TextColumn
from pixmill.base.display import counted
from pixmill.base.formats import extension
from pixmill.base.lookup import is_among
from pixmill.sources.fs.tree import ignored_kind
from pixmill.sources.interpreter.rows import Rows
from pixmill.sources.interpreter.selection import Selection
from pixmill.sources.listing import Listing
from pixmill.sources.paths import has_extension
from pixmill.sources.report import UNMATCHED, ScanReport
from pixmill.sources.roots import Root

if TYPE_CHECKING:
    from pixmill.sources.interpreter.table import Table


class UsageLog:
    """Records the used files and left-out images of all parts."""

    def __init__(self) -> None:
        self.used = defaultdict[Root, list[TextColumn]](list)
        self._known = defaultdict[Root, list[TextColumn]](list)
        self._left_out = defaultdict[tuple[str, str], list[Listing]](list)
        self._selections = defaultdict[Root, list[tuple[TextColumn, Selection]]](list)
        self._parts = Counter[Root]()
        self._sheets: dict[Hashable, tuple[Table, int, int, Mask]] = {}

    def use(self, root: Root, names: Iterable[str], is_read: bool = True) -> None:
        """Record files that were used or, without `is_read`, that were reported already."""
        column = names if isinstance(names, TextColumn) else TextColumn.of(names)
        self._known[root].append(column)
        self.used[root] += [column] * is_read

    def select(self, root: Root, selection: Selection) -> None:
        self._parts[root] += 1
        if len(selection.is_matched) and not selection.is_matched.all():
            self._selections[root].append((root.tree.paths, selection))

    def leave_out(self, rows: Rows, chosen: Mask, reason: str, advice: str = "") -> None:
        if chosen.any():
            self._left_out[reason, advice].append(rows.listing.take(chosen))

    def join(self, table: Table, first_rank: int) -> None:
        for number, sheet in enumerate(table.sheets):
            if isinstance(sheet.identity, tuple):
                self.use(sheet.identity[0], sheet.identity[1:])
                has_image = table.has_image[table.starts[number] : table.starts[number + 1]] | (not table.key)
                earlier = self._sheets.setdefault(sheet.identity, (table, number, first_rank, has_image))[3]
                if len(earlier) == len(has_image):
                    earlier |= has_image

    def tell(self, listing: Listing, roots: Iterable[Root], report: ScanReport) -> None:
        """Report what was left out. `listing` has the images that were kept."""
        own = ScanReport()
        for root in dict.fromkeys([*roots, *self._known]):
            names = TextColumn.concatenate([TextColumn.of(()), *self._known[root]]).distinct()[0]
            kinds = Counter(ignored_kind(extension(name)) for name in names.iter_raw())
            own.ignored += root.report.ignored - kinds
            own.notes += root.report.notes
            own.warnings += root.report.warnings
        for root, selections in self._selections.items():
            self._report_unmatched(root, selections, listing, report)
        for (reason, advice), parts in self._left_out.items():
            lost = Listing.concatenate(parts)
            ours, theirs = (each.name_hashes() for each in (lost, listing))
            firsts = np.unique(ours, return_index=True)[1]
            report.leave_out(lost.keys[firsts[~is_among(ours[firsts], theirs)]], reason, advice)
        self._report_missing(report)
        report.ignored += own.ignored
        report.notes[:0], report.warnings[:0] = own.notes, own.warnings

    def _report_unmatched(
        self, root: Root, selections: list[tuple[TextColumn, Selection]], listing: Listing, report: ScanReport
    ) -> None:
        paths = selections[0][0]
        alike = [each for own, each in selections if own is paths]
        is_lost = ~np.any([each.is_matched for each in alike], axis=0)
        known = TextColumn.concatenate([TextColumn.of(()), *self._known[root]])
        if len(known) or len(alike) < self._parts[root]:
            known = TextColumn.concatenate([TextColumn.of(filter(has_extension, known)), listing.names])
            is_lost[is_lost] = ~is_among(paths[is_lost].hashes(), known.hashes())
        is_excluded = np.any([each.excluded for each in alike], axis=0)
        if count := int((is_lost & is_excluded).sum()):
            report.ignored["excluded"] += count
        report.leave_out(paths[is_lost & ~is_excluded], UNMATCHED)

    def _report_missing(self, report: ScanReport) -> None:
        ids, ranks = list[TextColumn](), list[Ints]()
        for table, number, first_rank, has_image in self._sheets.values():
            if len(rows := np.flatnonzero(~has_image) + table.starts[number]):
                ids.append(table.ids[rows])
                ranks.append(rows + first_rank)
                told = f"{counted(len(rows), 'row')} with no file: {table.lines(rows, table.ids)}"
                report.warnings.append(f"{table.sheets[number].grid.where} has {told}")
        if ids:
            every = TextColumn.concatenate(ids)
            firsts = np.sort(np.unique(every.hashes(), return_index=True)[1])
            report.missing, report.missing_ranks = every[firsts], np.concatenate(ranks)[firsts]
