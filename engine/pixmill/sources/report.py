"""What a scan reports besides its listing: notes, warnings, ignored files and ambiguities."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np

from pixmill.base.arrays import Ints
from pixmill.base.columns import TextColumn
from pixmill.base.display import counted, examples
from pixmill.settings.command import Flags
from pixmill.store.snapshot import Snapshot

SOURCES = "sources"
"""Among a choice's flags, the key of the paths that replace the command's SRC arguments."""
UNMATCHED = "matched by no pattern"


@dataclass(frozen=True)
class Reading:
    """How one source or table was understood."""

    source: Path
    reader: str
    reasons: tuple[str, ...]
    files: Sequence[str] = ()
    """The files that were used besides the images, by their paths in the source."""


@dataclass(frozen=True)
class Unused:
    """A table, list or annotation file that names the images but was not used."""

    file: str
    """Its path, starting with the source as the user typed it."""
    reason: str
    """It continues a sentence about the file."""
    hint: str = ""
    """The command that would use it. Empty where none would."""


class Risk(IntEnum):
    """What an ambiguity may make wrong in the dataset, the most serious first."""

    ROWS = 1
    """The rows or their classes may be wrong. It always stops the run."""
    LABELS = 2
    """The source has labels that were not read. It stops a run that would end with none."""
    SPLITS = 3
    """The source has splits that were not read. It stops a run that would split at random, unless --split asks to."""
    NOTHING = 4
    """Nothing can be wrong, so it is only reported."""


@dataclass(frozen=True)
class Ambiguity:
    """A reason to think that the proposed description misreads the source."""

    risk: Risk
    message: str
    choices: Mapping[str, Flags] = field(default_factory=dict)
    """The flags for each alternative, keyed by a phrase that says what it gives."""
    files: Sequence[str] = ()
    """The unused files, if the ambiguity is about such. `message` then continues a sentence about them."""
    is_quiet: bool = False
    """Whether to omit the warning when it does not stop the run."""
    has_classes: bool = False
    """Whether the unread labels may be classes, so that they also matter where only classes are asked for."""
    ids: int = 0
    """The number of possible patients or videos. If there are nearly as many classes, the ids are the classes' own."""


@dataclass
class ScanReport:
    """Everything that a scan has to say to the user, and what an append needs to know about its sources."""

    ignored: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    ambiguities: list[Ambiguity] = field(default_factory=list)
    missing: TextColumn | None = None
    """The ids of the table rows that have no file, as the table spells them."""
    missing_ranks: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    """Their places among the entries' ranks."""
    readings: list[Reading] = field(default_factory=list)
    """One for each source, then one for each label table."""
    unused: list[Unused] = field(default_factory=list)
    """These also appear in `warnings`."""
    parts: list[dict[str, Any]] = field(default_factory=list)
    """The parts of the description that was interpreted, each with one root."""
    names: dict[str, str] = field(default_factory=dict)
    """The name of each root that is a source."""
    is_described: bool = False
    """Whether the user wrote the description."""
    datasets: dict[Path, Snapshot] = field(default_factory=dict)
    """The sources that are pixmill datasets."""
    numbers: dict[Path, range] = field(default_factory=dict)
    """Each source's indexes into `Listing.sources`. A pixmill dataset has one for each source that it was made from."""
    held: dict[Path, TextColumn] = field(default_factory=dict)
    """The keys of all images in each source of which the listing lacks some."""

    def leave_out(self, names: TextColumn, reason: str, advice: str = "") -> None:
        """Count and name some images that get no row. `reason` continues the words "left out 3 images"."""
        if len(names):
            self.ignored[reason] += len(names)
            self.warnings.append(f"left out {counted(len(names), 'image')} {reason}: {first_few(names)}{advice}")


def first_few(names: TextColumn) -> str:
    """Quote the first names in sorted order, and count the others."""
    return examples(names[names.argsort()[:3]], len(names))
