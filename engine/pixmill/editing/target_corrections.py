"""Corrects tags, values and captions from a table, which is read as a conversion reads its tables."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pixmill.base.arrays import Ints
from pixmill.base.display import printable
from pixmill.base.errors import SourceError, UsageError
from pixmill.editing.classes import ClassChange
from pixmill.editing.label_corrections import label_ids
from pixmill.editing.table import read_corrections
from pixmill.pipeline.appending.existing import ExistingRows
from pixmill.sources.labels import LabelRules
from pixmill.sources.listing import Listing
from pixmill.sources.locations import Locations
from pixmill.sources.proposers.columns import Columns
from pixmill.sources.report import ScanReport
from pixmill.sources.request import Request
from pixmill.sources.targets.cells import Cells
from pixmill.sources.targets.from_cells import with_targets
from pixmill.sources.targets.tags import are_marks
from pixmill.targets.fields import first_of, with_first
from pixmill.targets.protocol import Targets


class TargetCorrector:
    """Applies tables one after another. `targets` and `classes` are the dataset's so far."""

    def __init__(self, existing: ExistingRows, change: ClassChange, allow_new: bool, warnings: list[str]) -> None:
        self._existing, self._change, self._allow_new, self._warnings = existing, change, allow_new, warnings
        self.targets: Targets = change.targets_of(existing, 0)
        self.classes = change.after

    def apply(self, given: Path | Mapping[str, object], column: str | None, label_map: dict[int, str] | None) -> None:
        existing, kind = self._existing, self._existing.manifest.kind
        if not kind.correct:
            raise UsageError(
                f"{printable(existing.out)}: has {kind.plural}, which a table cannot give; "
                "fix them in the source, and run `pixmill append --sync`"
            )
        known = dict.fromkeys([*existing.edits.classes, *self._change.before, *self.classes]).keys()
        cells = self._cells(given, column, known)
        report = ScanReport(warnings=self._warnings)
        request = Request(existing.recipe, LabelRules(label_map), report, known_classes=known)
        stated = with_targets(Listing(existing.keys, Locations((), existing.keys)), kind.task, [cells], request)
        ids = self._ids(stated.classes)
        # A row of 0/1 columns corrects only those classes, while a list of tags replaces all of them.
        named = (
            np.isin(np.arange(len(self.classes)), ids) if (is_marked := kind.balances and are_marks(cells)) else None
        )
        is_filled = np.any([np.diff(cells.grid.column(number).offsets) for number in cells.numbers], axis=0)
        rows = np.isin(np.arange(len(existing)), cells.owners[is_filled | is_marked])
        corrected = kind.correct(first_of(self.targets), stated.targets.renumbered(ids), rows, named)
        self.targets = with_first(self.targets, corrected)

    def _cells(self, given: Path | Mapping[str, Any], column: str | None, known: Collection[str]) -> Cells:
        existing, kind = self._existing, self._existing.manifest.kind
        table = read_corrections(given, column, existing, self._warnings)
        grid, kept = table.grid, existing.manifest.columns or ()
        taken = {table.key_column, *(grid.find(name) for name in kept if name not in known)}
        free = [number for number in range(grid.width) if number not in taken]
        own = [number for number in free if grid.name(number) in known]
        if column or own:
            numbers = [grid.require(column, "--label-column")] if column else own
            numbers = free if self._allow_new and not column else numbers
        elif choice := Columns(grid, free).require(kind.name, takes_any=True):
            numbers = [*choice.numbers]
        else:
            raise SourceError(f"{grid.where}: has no {kind.plural} beside its keys; name them with --label-column")
        if idle := [] if column else sorted({*free} - {*numbers}):
            self._warnings.append(f"{grid.where}: passed over {grid.titles(idle)}")
        if not kind.balances and len(numbers) == 1 == len(self.classes) and not own and not self._allow_new:
            grid = replace(grid, header=self.classes * grid.width)  # The one value needs no name.
        return Cells(grid, numbers, np.where(existing.is_real[table.rows], table.rows, -1))

    def _ids(self, names: tuple[str, ...]) -> Ints:
        ids, classes = label_ids(dict(enumerate(names)), self._change, self._existing, self._allow_new)
        self.classes = tuple(dict.fromkeys((*self.classes, *classes)))
        places = {name: number for number, name in enumerate(self.classes)}
        return np.array([*map(places.get, classes), -1], np.int32)[ids]
