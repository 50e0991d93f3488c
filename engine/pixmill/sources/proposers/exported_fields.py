"""Stops the conversion of an export with several fields, of which a proposed description would read only one."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress

from pixmill.base.display import examples, printable, quoted
from pixmill.base.errors import SourceError
from pixmill.settings.command import Flags
from pixmill.settings.request import TASK_NAMES
from pixmill.sources.fs import access
from pixmill.sources.fs.tree import with_suffix
from pixmill.sources.proposers.draft import Draft
from pixmill.sources.report import Ambiguity, Risk
from pixmill.sources.request import Request
from pixmill.sources.roots import Root
from pixmill.store.manifest import EXPORTED_FIELDS

_PIECE = re.compile(r"(train|val|test)(-[0-9]{6}\.tar)?")
"""The name of an export's split folder or shard."""


def check_exported_fields(drafts: Sequence[Draft], request: Request) -> None:
    """Record an ambiguity if the source is such an export, and no flag chooses a field."""
    options = request.recipe.source
    if request.kind or request.labels or options.target_columns or options.label_field or options.label_pattern:
        return
    for draft in {(_PIECE.fullmatch(d.root.path.name) and d.root.path.parent) or d.root: d for d in drafts}.values():
        if fields := _fields_of(draft.root, request):
            choices = _choices(fields, draft.keys.get("format") == "webdataset")
            message = (
                f"{printable(draft.root.path)}: is an export of the fields {examples(fields, len(fields), 12)}, and "
                "only one would be kept; choose it, or write a description with a target for each"
            )
            request.report.ambiguities.insert(0, Ambiguity(Risk.ROWS, message, choices))
            return


def _choices(fields: dict[str, str], is_shard: bool) -> dict[str, Flags]:
    """Return the flags that read each field alone, for those that a column holds."""
    choices: dict[str, Flags] = {}
    for number, (name, kind) in enumerate(fields.items()):
        if number:
            column = {"label_field": f"fields.{name}"} if is_shard else {"label_column": name}
        else:  # A shard's `.cls` has only the class's id.
            column = {"label_field": "label"} if is_shard and kind == "class" else {}
        if kind in ("class", "multilabel", "values", "captions"):
            choices[f"for {quoted(name)} alone"] = {"task": kind, **column}
    return choices


def _fields_of(root: Root, request: Request) -> dict[str, str]:
    """Return the kind of each field that the export lists, or nothing for any other source."""
    names = [*with_suffix(root.outer.others, (EXPORTED_FIELDS.encode(),)).names] if root.outer else []
    if not names and _PIECE.fullmatch(root.path.name) and access.kind_of(root.path.parent / EXPORTED_FIELDS):
        root, names = request.roots.open(root.path.parent), [EXPORTED_FIELDS]
    with suppress(SourceError, ValueError, AttributeError, TypeError):
        return {
            name: kind for file in names for name, kind in json.loads(root.text(file)).items() if kind in TASK_NAMES
        }
    return {}
