"""Checks for sources of which a proposed description would read only a part."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from pixmill.base.display import counted, examples, printable, quoted
from pixmill.base.errors import SourceError
from pixmill.settings.command import Flags
from pixmill.settings.recipe import TASK_NAMES
from pixmill.sources.fs import access
from pixmill.sources.fs.tree import with_suffix
from pixmill.sources.proposers.draft import Draft
from pixmill.sources.report import SOURCES, Ambiguity, Risk, ScanReport
from pixmill.sources.request import Request
from pixmill.sources.roots import Root, archives_in
from pixmill.store.manifest import EXPORTED_FIELDS

_MOST_NAMED = 12
_PIECE = re.compile(r"(train|val|test)(-[0-9]{6}\.tar)?")
"""The name of an export's split folder or shard."""


def check_archives(drafts: Sequence[Draft], request: Request) -> None:
    """Record an ambiguity for each folder whose unopened archives hold more images than it has loose.

    An archive that was unpacked in place is about as large as the loose images, so it is not opened to be counted.
    """
    paths = [*dict.fromkeys(draft.root.path for draft in drafts)]
    layout = "splits" if any(split >= 0 for draft in drafts for split, _ in draft.images) else "classes"
    for root in map(request.roots.open, paths):
        if not root.is_folder or root.inner or archives_in(root.tree).sizes.sum() <= 2 * root.tree.images.sizes.sum():
            continue
        counts = {name: count for name, count in _count_images(root, request).items() if root.path / name not in paths}
        if sum(counts.values()) > len(root.tree.paths):
            archives = [root.path / name for name in sorted(counts)]
            if len(archives) > _MOST_NAMED:
                archives = sorted({path.with_name(f"*{path.suffix}") for path in archives})
            others = [path for path in paths if path != root.path]
            choices: dict[str, Flags] = {
                "for the images in the archives": {SOURCES: [*others, *archives], "source_splits": None},
                "for those and the loose images": {SOURCES: [*paths, *archives], "source_splits": None},
                "for the loose images alone": {"layout": layout},
            }
            told = f"{sum(counts.values()):,} in {examples(sorted(counts), len(counts))}"
            message = f"{printable(root.path)}: has {counted(len(root.tree.paths), 'loose image')}, and {told}"
            request.report.ambiguities.append(Ambiguity(Risk.ROWS, message, choices))


def _count_images(root: Root, request: Request) -> dict[str, int]:
    """Return the number of images in each of a folder's archives that has any and can be read."""
    from pixmill.sources.fs.archives.nesting import open_inner

    counts, archives = {}, archives_in(root.tree)
    for number, name in enumerate(archives.names):
        with suppress(SourceError):
            alone = replace(root.tree, others=archives.take(slice(number, number + 1)))
            inner = open_inner(alone, str(root.path), ScanReport(), request.recipe.source.encoding)
            counts[name] = sum(len(each.paths) for _, each in inner)
    return {name: count for name, count in counts.items() if count}


def check_exported_fields(drafts: Sequence[Draft], request: Request) -> None:
    """Record an ambiguity if the source is an export with several fields, and no flag chooses one."""
    options = request.recipe.source
    if request.kind or request.labels or options.target_columns or options.label_field or options.label_pattern:
        return
    for draft in {(_PIECE.fullmatch(d.root.path.name) and d.root.path.parent) or d.root: d for d in drafts}.values():
        fields, is_shard = _fields_of(draft.root, request), draft.keys.get("format") == "webdataset"
        choices: dict[str, Flags] = {}
        for number, (name, kind) in enumerate(fields.items()):
            if number:
                column = {"label_field": f"fields.{name}"} if is_shard else {"label_column": name}
            else:  # A shard's `.cls` has only the class's id.
                column = {"label_field": "label"} if is_shard and kind == "class" else {}
            if kind in ("class", "multilabel", "values", "captions"):
                choices[f"for {quoted(name)} alone"] = {"task": kind, **column}
        if fields:
            message = (
                f"{printable(draft.root.path)}: is an export of the fields {examples(fields, len(fields), 12)}, and "
                "only one would be kept; choose it, or write a description with a target for each"
            )
            request.report.ambiguities.insert(0, Ambiguity(Risk.ROWS, message, choices))


def _fields_of(root: Root, request: Request) -> dict[str, str]:
    """Return the kind of each field that an export lists, or nothing for any other source."""
    names = [*with_suffix(root.outer.others, (EXPORTED_FIELDS.encode(),)).names] if root.outer else []
    if not names and _PIECE.fullmatch(root.path.name) and access.kind_of(root.path.parent / EXPORTED_FIELDS):
        root, names = request.roots.open(root.path.parent), [EXPORTED_FIELDS]
    with suppress(SourceError, ValueError, AttributeError, TypeError):
        return {
            name: kind for file in names for name, kind in json.loads(root.text(file)).items() if kind in TASK_NAMES
        }
    return {}
