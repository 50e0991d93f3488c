"""The settings for reading a source's tables and shards. They are part of a recipe."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pixmill.base.errors import UsageError
from pixmill.settings.declaration import SWITCH, Form, Group, check_fields, setting
from pixmill.settings.values import parse_columns, parse_source_splits

_COLUMNS = Form("COLUMN", word=list[str], accepts=str | Sequence[str])


def check_pattern(name: str, pattern: str | None) -> None:
    try:
        re.compile(pattern or "")
    except re.error as error:
        raise UsageError(f"{name} {pattern!r} is not a regular expression: {error}") from None


def source_splits_setting() -> Any:
    form = Form("A,B,...", parse_source_splits, accepts=str | Sequence[str])
    return setting(None, form, Group.READING, "Each SRC's split: train, val, test or auto.")


@dataclass(frozen=True)
class SourceOptions:
    """Which columns and formats a source's tables have. Whatever is None is detected."""

    image_column: str | None = setting(None, Form("COLUMN"), Group.READING, "The column of images.")
    label_column: str | None = setting(
        None, _COLUMNS, Group.READING, "The column of labels; repeat it for tags or values."
    )
    group_column: str | None = setting(None, Form("COLUMN"), Group.READING, "Rows with equal values share a split.")
    split_column: str | None = setting(None, Form("COLUMN"), Group.READING, "The column of train, val and test.")
    delimiter: str | None = setting(None, Form("CHAR"), Group.READING, "A table's separator.", unset="detected")
    encoding: str | None = setting(None, Form("NAME"), Group.READING, "A table's encoding.", unset="detected")
    header: bool | None = setting(None, SWITCH, Group.READING, "Whether a table has a header.", unset="detected")
    label_field: str | None = setting(None, Form("NAME"), Group.READING, "The JSON field with a shard's labels.")
    source_splits: tuple[str, ...] | None = source_splits_setting()
    allow_outside: bool = setting(False, SWITCH, Group.READING, "Let a table's paths leave the source.")
    keep_columns: tuple[str, ...] | None = setting(
        None, _COLUMNS, Group.READING, "Store this column too; repeatable.", keyword="keep_column"
    )
    label_columns: tuple[str, ...] | None = None
    """The label columns, if several were given. `label_column` is then None."""
    label_pattern: str | None = setting(None, Form("REGEX"), Group.READING, "Finds the label in a file's name.")

    def __post_init__(self) -> None:
        check_fields(self)
        check_pattern("--label-pattern", self.label_pattern)
        object.__setattr__(self, "keep_columns", parse_columns("--keep-column", self.keep_columns) or None)
        if self.label_column is not None:
            names = parse_columns("--label-column", self.label_column)
            object.__setattr__(self, "label_column", names[0] if len(names) == 1 else None)
            object.__setattr__(self, "label_columns", names if len(names) > 1 else None)

    @property
    def target_columns(self) -> tuple[str, ...]:
        """The columns that `--label-column` names."""
        return self.label_columns or ((self.label_column,) if self.label_column else ())
