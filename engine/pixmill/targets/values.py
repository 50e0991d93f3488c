"""Regression values as a kind of target: some numbers for each row, or NaN. The dataset's classes name them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pixmill.base.arrays import Floats, Index, Ints, Mask
from pixmill.base.ragged import Ragged
from pixmill.targets.protocol import ArrayFiles, Kind, Overlay, Tally
from pixmill.targets.serving import Serving, blended
from pixmill.targets.unfitted import Unfitted

if TYPE_CHECKING:
    from pixmill.targets.fields import Field

_STRATIFIED = 3
"""The columns that splits are stratified by."""
_STRATUM_ROWS, _MOST_STRATA = 10, 1000
_MOST_SHOWN = 24


@dataclass(frozen=True)
class Values(Unfitted):
    numbers: Floats
    """Float32 (N, K). The columns of later classes may be absent, and then count as NaN."""

    @property
    def kind(self) -> Kind:
        return KIND

    @staticmethod
    def open(files: ArrayFiles, rows: int, classes: int) -> Values:
        return Values(files.array("values", "<f4", (rows, classes)))

    def arrays(self) -> dict[str, NDArray[np.generic]]:
        return {"values": self.numbers}

    def _widened(self, width: int) -> Floats:
        return np.pad(self.numbers, ((0, 0), (0, width - self.numbers.shape[1])), constant_values=np.nan)

    @staticmethod
    def concatenate(parts: Sequence[Values]) -> Values:
        width = max(part.numbers.shape[1] for part in parts)
        return Values(np.concatenate([part._widened(width) for part in parts]))

    def take(self, index: Index) -> Values:
        return Values(self.numbers[index])

    def blank(self, rows: int) -> Values:
        return Values(np.full((rows, self.numbers.shape[1]), np.nan, np.float32))

    def renumbered(self, ids: Ints) -> Values:
        """Return a copy with column `c` as `ids[c]`. Of merged columns, the first that has a number gives it."""
        numbers = np.full((len(self.numbers), int(ids.max(initial=-1)) + 1), np.nan, np.float32)
        for column, new in zip(self.numbers.T, ids.tolist(), strict=False):
            if new >= 0:
                np.copyto(numbers[:, new], column, where=np.isnan(numbers[:, new]))
        return Values(numbers)

    def cleared(self, rows: Mask) -> Values:
        return Values(np.where(rows[:, None], np.float32("nan"), self.numbers))

    def differs(self, other: Values) -> Mask:
        width = max(self.numbers.shape[1], other.numbers.shape[1])
        ours, theirs = self._widened(width), other._widened(width)
        return np.asarray(((ours != theirs) & ~(np.isnan(ours) & np.isnan(theirs))).any(axis=1))

    def shown_classes(self, labels: Ints) -> Ragged[np.int64]:
        is_there = ~np.isnan(self.numbers)
        return Ragged.of_counts(np.nonzero(is_there)[1].astype(np.int64), is_there.sum(axis=1))

    def strata(self) -> Ints:
        return _quantiles(self)

    def value(self, field: Field, row: int, pixels: Any) -> Floats:
        return np.array(self.numbers[row])

    def batch(self, serving: Serving) -> Floats:
        return blended(self.numbers[serving.rows], serving.shares)

    def batch_overlay(self, batch: Any, sample: int) -> Overlay:
        return Values(np.asarray(batch)).overlay(sample)

    def histograms(self, classes: Sequence[str]) -> dict[str, Ints | Floats]:
        return dict(zip(classes[:_MOST_SHOWN], self.numbers.T, strict=False))

    def problems(self, classes: int) -> Iterator[tuple[str, str]]:
        if np.isinf(self.numbers).any():
            yield "values", "has infinite values"

    def sound(self, classes: int) -> Values:
        return Values(np.where(np.isinf(self.numbers), np.float32("nan"), self.numbers))

    def plain(self, row: int, classes: Sequence[str]) -> dict[str, Any]:
        numbers = (None if np.isnan(number) else float(str(number)) for number in self.numbers[row])
        return {"values": dict(zip(classes, numbers, strict=True))}

    def overlay(self, row: int) -> Overlay:
        numbers = enumerate(self.numbers[row])
        return Overlay(words=[(place, str(each).removesuffix(".0")) for place, each in numbers if not np.isnan(each)])


def _correct(old: Values, new: Values, rows: Mask, classes: Mask | None) -> Values:
    """Overwrite old values with new ones. An empty cell keeps the old value."""
    before, after = np.split(Values.concatenate([old, new]).numbers, 2)
    return Values(np.where(np.isnan(after), before, after))


def _quantiles(values: Values) -> Ints:
    """Return each row's cell in a grid of the first columns' quantiles. NaN has a level of its own."""
    columns, cells = values.numbers.T[:_STRATIFIED], np.zeros(len(values.numbers), np.int64)
    levels = max(2, int(min(len(cells) // _STRATUM_ROWS, _MOST_STRATA) ** (1 / max(1, len(columns)))))
    for column in columns:
        ordered = np.sort(column[~np.isnan(column)])
        edges = ordered[np.arange(1, levels) * len(ordered) // levels] if len(ordered) else ordered
        # A value that is itself an edge gets a level of its own if it is common, so that it hides no rarer one.
        below, above = np.searchsorted(edges, column), np.searchsorted(edges, column, side="right")
        level = np.where(above - below > 1, 2 * below + 1, 2 * above)
        cells = cells * 2 * levels + np.where(np.isnan(column), 2 * levels - 1, level)
    return np.unique(cells, return_inverse=True)[1]


KIND = Kind(
    task="values",
    noun="value",
    plural="values",
    open=Values.open,
    matrix=lambda values, classes: values.numbers,
    mixings=("mixup",),
    balances=False,
    correct=_correct,
    lacking=lambda values: np.isnan(values.numbers).all(axis=1),
    tally=Tally("Values by column", "values in", "(no value)"),
    source_hint="pass a table with columns of numbers as --labels",
    readme="""
## Values

`<split>/values.npy` is float32 (N, K), with NaN where a number is missing. Its classes name the columns, and
count the numbers in each.

```python
values = np.load("{split}/values.npy")
```
""",
)
