"""The settings and shared state of one scan."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pixmill.settings.command import Command
from pixmill.settings.recipe import TASK_NAMES, Recipe
from pixmill.sources.labels import LabelRules
from pixmill.sources.report import ScanReport
from pixmill.sources.roots import Roots


@dataclass(frozen=True)
class Request:
    """The settings, report and open roots that all steps of one scan share."""

    recipe: Recipe
    rules: LabelRules
    report: ScanReport
    known_classes: Collection[str] = ()
    """The classes of the dataset that is appended to."""
    command: Command = field(default_factory=Command)
    roots: Roots = field(default_factory=Roots)
    labels: Sequence[Path] = ()
    """The tables and annotation files that the user named."""
    masks: Sequence[Path] = ()
    is_older: bool = False
    """Whether the scan is for a dataset older than descriptions, whose masks were read without presets."""

    @property
    def is_open(self) -> bool:
        """Whether the kind of target may be detected from the source."""
        return self.recipe.task == "detect"

    @property
    def kind(self) -> str | None:
        """The kind of target that the user or the dataset asks for, as `--task` spells it."""
        if self.is_open and not (self.known_classes or self.command.keywords.get("task")):
            return None
        return next((word for word, task in TASK_NAMES.items() if task == self.recipe.task), "boxes")

    @property
    def column_kind(self) -> str | None:
        """The kind of target to look for among a table's columns, or None for any."""
        if self.is_open:
            return None
        return self.kind if self.kind in ("multilabel", "values", "captions", "masks") else "class"

    def for_field(self, name: str, kind: str) -> "Request":
        """Return the request for a further field. The flags that name classes concern only the first."""
        recipe = self.recipe.for_field(name, TASK_NAMES[kind])
        return replace(self, recipe=recipe, rules=LabelRules(None, None), known_classes=())

    @property
    def reads_cells(self) -> bool:
        """Whether tags, values or captions were asked for."""
        return self.recipe.task in ("multilabel", "values", "captions") or bool(self.recipe.source.label_columns)

    @property
    def has_source_splits(self) -> bool:
        return bool({*(self.recipe.source.source_splits or ())} - {"auto"})

    @property
    def names_columns(self) -> bool:
        """Whether a flag names a table's column of images, targets, splits or groups."""
        options = self.recipe.source
        return any((options.image_column, options.target_columns, options.split_column, options.group_column))
