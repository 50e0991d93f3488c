"""`excluded.csv`: the files that `--exclude` left out of a dataset."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pixmill.base.arrays import Ints
from pixmill.base.columns import TextColumn
from pixmill.store.report import spelt

EXCLUDED = "excluded.csv"
IGNORED_AS = "excluded"
"""The heading that a summary counts these files under."""
EXCLUDED_HEADER = ("key", "source")


@dataclass(frozen=True)
class Excluded:
    """The keys of excluded files, and the source of each."""

    keys: TextColumn
    """The keys, escaped as in reports."""
    sources: Ints
    """Indices into the manifest's sources."""

    @staticmethod
    def of(keys: Iterable[str], sources: Ints | Sequence[int]) -> Excluded:
        return Excluded(TextColumn.of(map(spelt, keys)), np.asarray(sources, np.uint32))

    @staticmethod
    def none() -> Excluded:
        return Excluded.of((), ())

    def __len__(self) -> int:
        return len(self.sources)

    def rows(self) -> Iterator[tuple[str, str]]:
        return ((self.keys[int(row)], str(self.sources[row])) for row in self.keys.argsort())
