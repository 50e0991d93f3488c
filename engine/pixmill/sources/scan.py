"""Scans the user's sources into one listing: finds or proposes a description, and interprets it."""

import os
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pixmill.base.addresses import Address, is_remote
from pixmill.base.columns import TextColumn
from pixmill.base.display import counted, printable
from pixmill.base.errors import SourceError, UsageError
from pixmill.settings.command import AmbiguityError, Command, Flags
from pixmill.settings.recipe import SPLIT_NAMES, TASK_NAMES, Recipe
from pixmill.sources.ambiguities import explain, stop_for, warn_of
from pixmill.sources.description.syntax import Description
from pixmill.sources.fs import access
from pixmill.sources.fs.protocol import FileKind
from pixmill.sources.interpreter.parts import interpret
from pixmill.sources.join import keep_classes
from pixmill.sources.labels import LabelRules
from pixmill.sources.listing import Listing
from pixmill.sources.origins import trace
from pixmill.sources.proposers.draft import PLAIN_NAMES
from pixmill.sources.proposers.proposal import propose
from pixmill.sources.report import SOURCES, Reading, ScanReport
from pixmill.sources.request import Request
from pixmill.sources.roots import Roots
from pixmill.sources.user_description import edited_by_flags, written_parts
from pixmill.sources.wildcards import expand
from pixmill.targets.fields import columns_of

_MOST_ASKED_SINGLY = 8
"""With more sources than this in one folder of a bucket, listing the folder is faster than asking for each."""
_MOST_MESSAGES = 40


@dataclass(frozen=True)
class GivenPath:
    """A file or folder, and the position of the SRC that it came from, since a pattern stands for many."""

    path: Path
    typed: int

    def __fspath__(self) -> str:
        return str(self.path)


def check_sources(paths: Sequence[os.PathLike[str]]) -> list[GivenPath]:
    """Expand wildcards, and check that the sources exist and do not overlap."""
    if not paths:
        raise UsageError("no source was given; name a folder of images")
    sources: list[GivenPath] = []
    for typed, path in enumerate(paths):
        sources += [path] if isinstance(path, GivenPath) else [GivenPath(found, typed) for found in expand(Path(path))]
    remote = Counter(Address.of(source.path).path.parent for source in sources if is_remote(source.path))
    for folder in (folder for folder, count in remote.items() if count > _MOST_ASKED_SINGLY):
        with suppress(OSError):
            access.file_system(folder).list(os.fsencode(folder))
    for source in sources:
        if (kind := access.kind_of(source.path)) is None and is_remote(source.path):
            raise SourceError(f"{printable(source)}: no object has this key or lies below it; check the address")
        if kind is None:
            raise SourceError(f"{printable(source)}: no such folder or file; check the path")
        if kind is FileKind.SPECIAL:
            raise SourceError(f"{printable(source)}: is a pipe or a device, which cannot be read twice; pass a file")
    resolved = Counter(Path(access.resolve(source.path)) for source in sources)
    for real, count in resolved.items():
        if count > 1 or (any(parent in resolved for parent in real.parents) and access.is_folder(real)):
            raise UsageError(f"{printable(real)} would be read twice; give sources that do not hold each other")
    return sources


@access.one_view()
def scan(
    paths: Sequence[os.PathLike[str]],
    recipe: Recipe,
    outputs: Collection[Path] = (),
    labels: Sequence[Path] = (),
    label_map: Path | None = None,
    known_classes: Collection[str] = (),
    command: Command | None = None,
    masks: Sequence[Path] = (),
    is_for_dataset: bool = True,
    description: Mapping[Any, Any] | None = None,
    stored: Sequence[Description] | None = None,
) -> tuple[Listing, ScanReport]:
    """Return the images of some sources with their splits and targets, and a report on the scan.

    `outputs` are folders to leave out. A `description` replaces `paths`.

    For an append, `known_classes` are the dataset's classes, and `stored` is its saved description, which is used
    unless the sources bring their own. `stored` is empty for a dataset that predates descriptions.

    An ambiguity raises an error only if `is_for_dataset` is set and the command is not `append`.
    """
    given = _given_splits(check_sources(paths), recipe) if description is None else {}
    if masks and recipe.task != "masks":
        raise UsageError("--masks is for a dataset of masks, and this one has none; leave it out")
    if recipe.source.group_column and recipe.group_by:
        raise UsageError("--group-column and --group-by both name the groups; keep one")
    rules, roots = LabelRules(None, recipe.classes), Roots(outputs, recipe.source.encoding)
    if label_map is not None:
        from pixmill.sources.label_map import read_label_map

        rules = LabelRules(read_label_map(label_map), recipe.classes)
    labels, masks = ([found for path in each for found in expand(path)] for each in (labels, masks))
    request = Request(recipe, rules, ScanReport(), known_classes, command or Command(), roots, labels, masks)
    request = replace(request, is_older=stored is not None and not stored)
    written = written_parts(given, description, request)
    request.report.is_described = bool(written)
    may_stop = is_for_dataset and request.command.name != "append"

    def trial(flags: Flags) -> Listing:
        return _read(*_with_flags(given, request, flags), written, may_stop)[0]

    try:
        listing, held = _read(given, request, written or stored, may_stop)
    except AmbiguityError as error:
        raise explain(error, request.command, trial) from None
    warn_of(request, trial)
    return trace(_concluded(listing, [*held], request), held, request.report), request.report


def _read(
    given: Mapping[Path, int], request: Request, parts: Sequence[Description] | None, may_stop: bool
) -> tuple[Listing, dict[Path, TextColumn]]:
    fallback: Mapping[str, Flags] = {}
    if parts:
        roots = dict.fromkeys(Path(part["root"]) for part in parts)
        request.report.readings += [Reading(root, "described", ("has a description",)) for root in roots]
    else:
        drafts = propose(given, request)
        parts, fallback = [draft.part() for draft in drafts], drafts[0].fallback
        if may_stop:
            stop_for(None, request)
    parts = edited_by_flags(parts, request)
    try:
        listing, held = interpret(parts, replace(request, rules=replace(request.rules, label_map=None)))
    except SourceError as error:
        raise (AmbiguityError(str(error), fallback) if fallback else error) from None
    if may_stop:
        stop_for(listing, request)
    return listing, held


def _with_flags(given: Mapping[Path, int], request: Request, flags: Flags) -> tuple[Mapping[Path, int], Request]:
    """Return the sources and the request of the same command with further flags."""
    recipe, options = request.recipe, {name: flags[name] for name in flags.keys() & vars(request.recipe.source)}
    if "label_column" in options:
        options["label_columns"] = None
    if options.get("source_splits"):
        options["source_splits"] = tuple(options["source_splits"])
    task = "masks" if flags.get("masks") else TASK_NAMES.get(flags.get("task", ""), recipe.task)
    recipe = replace(
        recipe,
        task="classify" if flags.get("boxes") is False and not flags.get("task") else task,
        source=replace(recipe.source, **options),
        split=(0.8, 0, 0.2) if "split" in flags else recipe.split,
        **{name: flags[name] for name in flags.keys() & {"layout", "group_by"}},
    )
    if SOURCES in flags:
        given = _given_splits(check_sources(flags[SOURCES]), recipe)
    command = replace(request.command, keywords={**request.command.keywords, **flags})
    paths = {name: [*map(Path, flags[name])] for name in flags.keys() & {"labels", "masks"}}
    return given, replace(request, recipe=recipe, report=ScanReport(), command=command, **paths)  # type: ignore[arg-type]


def _concluded(listing: Listing, holders: Sequence[Path], request: Request) -> Listing:
    recipe, report = request.recipe, request.report
    views = listing.further_fields().items()
    further = {name: _with_classes(own, request.for_field(name, own.targets.kind.name)) for name, own in views}
    listing = _with_classes(listing.with_fields(further), request)
    # The descriptions that older datasets store still have these names.
    is_unnamed = listing.field_name in PLAIN_NAMES and not (further or report.is_described or recipe.field_name)
    if is_unnamed or listing.field_name == listing.targets.kind.name:
        listing = replace(listing, field_name=None)
    if not len(listing):
        ignored = ", ".join(f"{count:,} {printable(kind)}" for kind, count in report.ignored.most_common(5))
        raise SourceError(
            f"{', '.join(map(printable, holders[:5]))}: found no images{f' (ignored: {ignored})' if ignored else ''}; "
            + ("check the names in --classes" if recipe.classes else "pass the folder of images and labels")
        )
    if recipe.source.keep_columns and not columns_of(listing.targets):
        raise UsageError("--keep-column needs a table, Parquet files or shards with JSON; pass the table as --labels")
    if recipe.cuts_out:
        from pixmill.sources.detection.crops import cut

        listing = cut(listing, report)
    report.notes, report.warnings = _shortened(report.notes, "note"), _shortened(report.warnings, "warning")
    return listing


def _with_classes(listing: Listing, request: Request) -> Listing:
    """Finish the first field's classes once all sources are joined."""
    if listing.targets.kind.name == "masks" and len(listing):
        from pixmill.sources.masks.class_ids import conclude_masks

        return conclude_masks(listing, request)
    if not listing.targets.kind.is_the_label:
        from pixmill.sources.final_targets import conclude_targets

        return conclude_targets(listing, request.recipe, request.report)
    classes = request.recipe.classes
    return listing if classes is None else keep_classes(listing, classes, request.report)


def _given_splits(sources: Sequence[GivenPath], recipe: Recipe) -> dict[Path, int]:
    typed = sources[-1].typed + 1
    names = recipe.source.source_splits or ("auto",) * typed
    if len(names) not in (typed, 1):
        raise UsageError(f"--source-splits needs one name for each of the {typed} sources; got {len(names)}")
    if len(names) == 1:
        return dict.fromkeys((source.path for source in sources), SPLIT_NAMES.get(names[0], -1))
    return {source.path: SPLIT_NAMES.get(names[source.typed], -1) for source in sources}


def _shortened(messages: list[str], noun: str) -> list[str]:
    """Cut a long list of messages to its start and end.

    Thousands of shards may each warn alike, and the last messages concern them all.
    """
    distinct, half = list(dict.fromkeys(messages)), _MOST_MESSAGES // 2
    if len(distinct) <= _MOST_MESSAGES:
        return distinct
    return [*distinct[:half], f"... and {counted(len(distinct) - 2 * half, f'more {noun}')}", *distinct[-half:]]
