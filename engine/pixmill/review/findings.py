"""The images that an audit would drop, and why."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixmill.base.arrays import Floats, Ints, Records
from pixmill.base.display import counted
from pixmill.review.duplicates import Duplicates
from pixmill.review.mislabels import Doubts
from pixmill.review.rows import AllRows
from pixmill.review.suspects import FAULTS
from pixmill.settings.recipe import SPLITS

KINDS = {
    "leak": "duplicates across splits",
    "label conflict": "duplicates with different labels",
    "duplicate": "exact duplicates",
    "near duplicate": "near duplicates",
    "suspect label": "suspect labels",
    "blank": "blank images",
    "noise": "images of noise",
    "dark": "images that are too dark",
    "bright": "images that are too bright",
    "odd brightness": "images far from the dataset's brightness",
}
"""Each finding's name and title, the gravest first."""

RECORD = np.dtype([("kind", "i1"), ("row", "i8"), ("other", "i8"), ("rival", "i4"), ("score", "f4"), ("exact", "?")])
_NAMES = tuple(KINDS)


@dataclass(frozen=True)
class Finding:
    """A row of the findings CSV. The `other_` fields describe the image that a duplicate repeats."""

    key: str
    finding: str
    split: str
    label: str
    detail: str
    other_key: str = ""
    other_split: str = ""
    other_label: str = ""


class Findings:
    """All findings of an audit.

    They are held as an array, since there can be millions, and iterating yields each `Finding`.
    """

    def __init__(self, rows: AllRows, records: Records) -> None:
        self._rows, self._records = rows, records

    def __len__(self) -> int:
        return len(self._records)

    def __iter__(self) -> Iterator[Finding]:
        return map(self._spell, self._records)

    def __repr__(self) -> str:
        return f"<findings: {self.counts}>"

    @property
    def counts(self) -> dict[str, int]:
        return dict(zip(KINDS, np.bincount(self._records["kind"], minlength=len(KINDS)).tolist(), strict=True))

    @property
    def images(self) -> int:
        """Return the number of images with a finding. One image can have several."""
        return len(np.unique(self._records["row"]))

    def of_kind(self, kind: str, most: int | None = None) -> Findings:
        return Findings(self._rows, self._records[self._records["kind"] == _NAMES.index(kind)][:most])

    def pairs(self) -> list[tuple[int, int]]:
        """Return each finding's row, and its other row or -1, counted through all splits."""
        return list(self._records[["row", "other"]].tolist())

    def _spell(self, record: np.void) -> Finding:
        number, row, other, rival, score, exact = record.item()
        kind = _NAMES[number]
        if other >= 0:
            detail = "same pixels" if exact else f"likeness {score:.2f}"
        elif rival >= 0:
            detail = f"looks like {self._rows.class_name(rival)} ({score:.0%})"
        else:
            detail = f"mean level {score:.0f}"
        key, split, label = self._place(row)
        return Finding(key, kind, split, label, detail, *(self._place(other) if other >= 0 else ()))

    def _place(self, row: int) -> tuple[str, str, str]:
        rows = self._rows
        if rows.kind.is_the_label:
            label = rows.class_name(rows.labels[row])
        elif rows.kind.raster:
            label = counted(int(rows.target_counts[row]), "class", "classes")
        elif not rows.kind.follows_geometry:
            label = rows.targets.overlay(row).text(rows.manifest.classes)[:80]
        else:
            label = counted(int(rows.target_counts[row]), rows.kind.noun, rows.kind.plural)
        return rows.keys[row], SPLITS[rows.splits[row]], label


def gather(rows: AllRows, faults: Ints, brightness: Floats, copies: Duplicates, doubts: Doubts | None) -> Findings:
    """Collect all findings. A duplicate that crosses splits and also has another label gets both findings."""
    ours, theirs = rows.class_hashes[copies.rows], rows.class_hashes[copies.originals]
    leaks = rows.splits[copies.rows] != rows.splits[copies.originals]
    conflicts = (ours != theirs) & (ours != 0) & (theirs != 0)
    plain, parts = ~leaks & ~conflicts, []
    for kind, mask in zip(_NAMES, (leaks, conflicts, plain & copies.exact, plain & ~copies.exact), strict=False):
        chosen = np.flatnonzero(mask)
        chosen = chosen[np.argsort(-copies.likeness[chosen], kind="stable")]
        fields = {"other": copies.originals, "score": copies.likeness, "exact": copies.exact}
        parts.append(_records(kind, copies.rows[chosen], **{name: field[chosen] for name, field in fields.items()}))
    if doubts is not None:
        sure = doubts.confident & (faults[doubts.rows] < 0)
        parts.append(
            _records("suspect label", doubts.rows[sure], rival=doubts.rivals[sure], score=doubts.rival_chances[sure])
        )
    for number, fault in enumerate(FAULTS):
        chosen = np.flatnonzero(faults == number)
        parts.append(_records(fault, chosen, score=brightness[chosen]))
    return Findings(rows, np.concatenate(parts))


def _records(kind: str, chosen: Ints, **fields: NDArray[Any]) -> Records:
    records = np.zeros(len(chosen), RECORD)
    records["kind"], records["row"], records["other"], records["rival"] = _NAMES.index(kind), chosen, -1, -1
    for name, values in fields.items():
        records[name] = values
    return records
