"""What a scan has to tell besides its listing."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path

import numpy as np

from pixmill.base.arrays import Ints
from pixmill.base.columns import TextColumn
from pixmill.settings.command import Flags
from pixmill.store.snapshot import Snapshot


class Confidence(IntEnum):
    POSSIBLE = 1
    """Nothing speaks against this reading."""
    LIKELY = 2
    """The source keeps the format's conventions."""
    CERTAIN = 3
    """The source or the user names the format, so no further reader is asked."""


@dataclass(frozen=True)
class Reading:
    """How one source was understood."""

    source: Path
    reader: str
    confidence: Confidence
    reasons: tuple[str, ...]
    files: Sequence[str]
    """What was used besides the images, by the paths in the source."""
    rivals: tuple["Reading", ...] = ()
    """The other claims, the surest first."""


@dataclass(frozen=True)
class Unused:
    """A table, list or annotation file that names the images and plays no part."""

    file: str
    """Its path, by way of the source as that was typed."""
    reason: str
    """It continues a sentence about the file."""
    hint: str = ""
    """The command that would use it. Empty where none would."""


class Stake(IntEnum):
    """What a doubt may cost, the gravest first."""

    ROWS = 1
    """The rows or their classes may be wrong. It always stops the run."""
    LABELS = 2
    """The source has labels that were not read. It stops a run that would end with none."""
    SPLITS = 3
    """The source has splits that were not read. It stops a run that would split at random, unless --split asks to."""


@dataclass(frozen=True)
class Doubt:
    """A reason to think that the source was misread."""

    stake: Stake
    message: str
    choices: Mapping[str, Flags]
    """The flags of each other reading, under the words for what it gives."""
    is_reported: bool = False
    """Whether a warning already covers it, in case it does not stop the run."""


@dataclass
class ScanReport:
    ignored: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)
    missing: TextColumn | None = None
    """The ids of the table rows that have no file, as the table spells them."""
    missing_ranks: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    """Their places among the entries' ranks."""
    readings: list[Reading] = field(default_factory=list)
    """One for each source, then one for each label table."""
    used: list[TextColumn] = field(default_factory=list)
    """The files that are no images and have found a use."""
    unused: list[Unused] = field(default_factory=list)
    """`warnings` tells of them too."""
    datasets: dict[Path, Snapshot] = field(default_factory=dict)
    """The sources that are pixmill datasets."""
    numbers: dict[Path, range] = field(default_factory=dict)
    """Each source's places among the listing's, where a dataset stands for all its own sources."""
    held: dict[Path, TextColumn] = field(default_factory=dict)
    """The keys of all images in each source of which the listing lacks some."""
