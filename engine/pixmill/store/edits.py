"""What a dataset remembers of `pixmill edit`, so that its sources do not undo it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

RELABELLED = "relabelled.csv"
RELABELLED_HEADER = ("key", "was")

Relabelled = Mapping[str, str]
"""By a row's key as reports spell it: the class that its source gives it, or "" for none or a dropped one."""


@dataclass(frozen=True)
class Edits:
    classes: dict[str, str | None] = field(default_factory=dict)
    """A class as sources name it, and what it has become. None for one that was dropped."""
    pooled: tuple[str, ...] = ()
    """The sources' own splits that an edit by an earlier release divided anew."""

    @staticmethod
    def from_json(stored: Mapping[str, Any]) -> Edits:
        classes = {name: None if now is None else str(now) for name, now in stored["classes"].items()}
        return Edits(classes, tuple(map(str, stored["pooled"])))

    def then(self, renamed: Mapping[str, str | None]) -> Edits:
        """These, followed by one more edit."""
        earlier = {name: now and renamed.get(now, now) for name, now in self.classes.items()}
        classes = {name: now for name, now in sorted({**renamed, **earlier}.items()) if name != now}
        return Edits(classes, self.pooled)
