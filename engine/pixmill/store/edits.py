"""The record of `pixmill edit` that a dataset keeps, so that a later append does not undo the edits."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

RELABELLED = "relabelled.csv"
RELABELLED_HEADER = ("key", "was")

Relabelled = Mapping[str, str]
"""Maps a row's key, escaped as in reports, to the class that its source gives it, or "" for none or a dropped one."""


@dataclass(frozen=True)
class Edits:
    """The changes that were made to a dataset's classes and splits."""

    classes: dict[str, str | None] = field(default_factory=dict)
    """Maps a class name in the sources to its name now, or to None if it was dropped."""
    pooled: tuple[str, ...] = ()
    """The sources' own splits that an edit by an earlier release divided anew."""

    @staticmethod
    def from_json(stored: Mapping[str, Any]) -> Edits:
        classes = {name: None if now is None else str(now) for name, now in stored["classes"].items()}
        return Edits(classes, tuple(map(str, stored["pooled"])))

    def then(self, renamed: Mapping[str, str | None]) -> Edits:
        """Return these edits followed by one more renaming."""
        earlier = {name: now and renamed.get(now, now) for name, now in self.classes.items()}
        classes = {name: now for name, now in sorted({**renamed, **earlier}.items()) if name != now}
        return Edits(classes, self.pooled)
