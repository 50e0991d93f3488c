"""From the sources that the user names to one listing with one label map."""

import os
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pixmill.base.addresses import Address, is_remote
from pixmill.base.display import counted, examples, natural_key, printable
from pixmill.base.errors import PixmillError, SourceError, UsageError
from pixmill.settings.command import AmbiguityError, Command
from pixmill.settings.recipe import SPLIT_NAMES, Recipe
from pixmill.sources.doubts import explain, settle_doubts
from pixmill.sources.folder_labels import label_trees
from pixmill.sources.fs import access
from pixmill.sources.fs.protocol import FileKind
from pixmill.sources.fs.tree import Tree
from pixmill.sources.join import join
from pixmill.sources.labelling import label_images
from pixmill.sources.labels import LabelRules
from pixmill.sources.listing import Listing
from pixmill.sources.naming import TABLE_SUFFIXES, YAML_SUFFIXES, distinct_names, expand
from pixmill.sources.origins import all_keys, trace
from pixmill.sources.readers.registry import read_source
from pixmill.sources.readers.source import Request, Source
from pixmill.sources.report import ScanReport
from pixmill.sources.rivals import with_later_choices
from pixmill.sources.whole_sources import name_of, with_splits
from pixmill.targets.columns import columns_of

if TYPE_CHECKING:
    from pixmill.sources.detection.box_file import BoxFile

_MOST_ASKED_SINGLY = 8
"""Objects of one folder, beyond which listing it tells of them all sooner."""
_MOST_MESSAGES = 40


@dataclass(frozen=True)
class GivenPath:
    """A file or folder, and the position of the SRC that it came from, since a pattern stands for many."""

    path: Path
    typed: int

    def __fspath__(self) -> str:
        return str(self.path)


def check_sources(paths: Sequence[os.PathLike[str]]) -> list[GivenPath]:
    """Expand patterns, and refuse what can be refused before any work is done."""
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
    scratch: Path | None = None,
    known_classes: Collection[str] = (),
    command: Command | None = None,
    masks: Sequence[Path] = (),
    is_for_dataset: bool = True,
) -> tuple[Listing, ScanReport]:
    """`outputs` are folders to leave out, and `known_classes` those of a dataset that is appended to."""
    command = command or Command()

    def scanned(recipe: Recipe = recipe, labels: Sequence[Path] = labels) -> tuple[Listing, ScanReport]:
        return _scan(paths, recipe, outputs, labels, label_map, known_classes, command, masks, is_for_dataset)

    try:
        listing, report = scanned()
        if labels and recipe.task == "detect" and recipe.reading > 1 and not listing.classes and report.unused:
            with suppress(PixmillError):  # Lists that only divide the images are no reason to drop their boxes.
                boxed, told = scanned(labels=())
                used = {Path(name).name for reading in told.readings for name in reading.files}
                if not boxed.targets.kind.is_the_label and used >= {path.name for path in labels}:
                    return boxed, told
        return listing, report
    except AmbiguityError as error:
        raise explain(with_later_choices(error, recipe, scanned), command) from None


def _scan(
    paths: Sequence[os.PathLike[str]],
    recipe: Recipe,
    outputs: Collection[Path],
    labels: Sequence[Path],
    label_map: Path | None,
    known_classes: Collection[str],
    command: Command,
    masks: Sequence[Path],
    is_for_dataset: bool,
) -> tuple[Listing, ScanReport]:
    sources = check_sources(paths)
    given = _given_splits(sources, recipe)
    if masks and not recipe.has_masks:
        raise UsageError("--masks is for a dataset of masks, and this one has none; leave it out")
    masks = [found for path in masks for found in expand(path)]
    outlines = [path for path in masks if _is_file(path, (b".json",))]
    labels = [*(found for path in labels for found in expand(path)), *outlines]
    coco_files = _box_files(list(given), labels, recipe, known_classes) if recipe.reads_shapes else {}
    tables = {path: split for path, split in given.items() if _is_file(path, TABLE_SUFFIXES) and path not in coco_files}
    are_labels = bool(coco_files and given.keys() - coco_files.keys())
    holders = [path for path in given if path not in tables and not (are_labels and path in coco_files)]
    only_tables = not holders
    holders = holders or _outermost([table.parent for table in tables])
    tables.update({path: -1 for path in labels if path not in tables and path not in coco_files})
    rules, report = LabelRules(_label_map(label_map), recipe.classes), ScanReport()
    request = Request(recipe, rules, report, outputs, bool(tables), known_classes, coco_files, command)
    request = replace(request, is_for_dataset=is_for_dataset)
    request = replace(request, masks=_masks_of(holders, [path for path in masks if path not in outlines]))

    contents, trees = [], {}
    for source in (Source(path, request) for path in holders):
        contents.append(read_source(source))
        trees[source.path] = source.listed
    _check_flags(recipe, contents)
    parts, layouts = label_trees(contents, holders, request)
    parts = list(with_splits(parts, holders, [given.get(path, -1) for path in holders], request))
    _check_targets(parts, holders, request)
    names = distinct_names(name_of(path.parent if _is_file(path, YAML_SUFFIXES) else path) for path in holders)
    listing = join(parts, names)
    held = {path: all_keys(part, trees[path]) for path, part in zip(holders, parts, strict=True)}
    del contents, parts
    listing = label_images(listing, trees, layouts, tables, request, only_tables)
    if len(listing):
        settle_doubts(listing, request)
    return trace(_concluded(listing, holders, request), held, report), report


def _masks_of(holders: Sequence[Path], masks: Sequence[Path]) -> dict[Path, Sequence[Path]]:
    """Where there are as many as sources, each has its own."""
    if len(masks) == len(holders):
        return {holder: [own] for holder, own in zip(holders, masks, strict=True)}
    return dict.fromkeys(holders, masks)


def _concluded(listing: Listing, holders: Sequence[Path], request: Request) -> Listing:
    recipe, report = request.recipe, request.report
    if listing.masks and len(listing):
        from pixmill.sources.masks.concluding import conclude_masks

        listing = conclude_masks(listing, request)
    elif not listing.targets.kind.is_the_label:
        from pixmill.sources.concluding import conclude_targets

        listing = conclude_targets(listing, recipe, report)
    elif recipe.classes is not None:
        listing = _keep_classes(listing, recipe.classes, report)
    if not len(listing):
        ignored = ", ".join(f"{count:,} {printable(kind)}" for kind, count in report.ignored.most_common(5))
        raise SourceError(
            f"{', '.join(map(printable, holders[:5]))}: found no images{f' (ignored: {ignored})' if ignored else ''}; "
            + ("check the names in --classes" if recipe.classes else "pass the folder of images and labels")
        )
    if recipe.source.keep_columns and not columns_of(listing.targets):
        raise UsageError("--keep-column needs a table, Parquet files or shards with JSON; pass the table as --labels")
    if recipe.task == "crops":
        from pixmill.sources.detection.crops import cut

        listing = cut(listing, report)
    report.notes, report.warnings = _shortened(report.notes, "note"), _shortened(report.warnings, "warning")
    return listing


def _is_file(path: Path, suffixes: tuple[bytes, ...]) -> bool:
    return os.fsencode(path.name).lower().endswith(suffixes) and access.is_file(path)


def _label_map(path: Path | None) -> dict[int, str] | None:
    if path is None:
        return None
    from pixmill.sources.label_map import read_label_map

    return read_label_map(path)


def _box_files(
    sources: Sequence[Path], labels: Sequence[Path], recipe: Recipe, known_classes: Collection[str]
) -> "dict[Path, BoxFile]":
    """The files of boxes among what would be label tables."""
    suspects = [path for path in (*sources, *labels) if _is_file(path, (b".json", b".xml", b".csv", b".tsv", b".txt"))]
    if not suspects:
        return {}
    from pixmill.sources.readers.box_files import load_named

    files = load_named(suspects, recipe, recipe.task == "crops" or bool(known_classes))
    holders = [path for path in sources if path not in files]
    if files and (len(holders) > 1 or (labels and not holders)):
        raise UsageError("files of boxes go with one folder or archive of images; pass that one, or the files alone")
    return files


def _check_targets(parts: Sequence[Listing], paths: Sequence[Path], request: Request) -> None:
    bare = [path for part, path in zip(parts, paths, strict=True) if part.targets.kind.is_the_label]
    if bare and request.coco_files:
        raise UsageError(f"{printable(bare[0])}: files of boxes label a folder or an archive, with no table beside")
    if len(bare) < len(parts) and request.has_tables and not request.recipe.has_masks:
        raise UsageError("a source with boxes takes no label table; leave out the table")
    forms = [(part.targets.kind, [*columns_of(part.targets)]) for part in parts]
    odd = next((number for number, form in enumerate(forms) if form != forms[0]), 0)
    if odd and not (forms[0][0].label_serves and forms[odd][0].label_serves and forms[0][1] == forms[odd][1]):
        first, second = (f"{kind.plural}{' and kept columns' * bool(own)}" for kind, own in (forms[0], forms[odd]))
        raise SourceError(
            f"{printable(paths[0])} has {first}, and {printable(paths[odd])} has {second}; convert them one by one"
        )
    if 0 < len(bare) < len(parts):
        raise SourceError(
            f"{printable(bare[0])}: has no boxes, and other sources do; give its images label files, "
            "empty ones for backgrounds, or pass --no-boxes"
        )


def _given_splits(sources: Sequence[GivenPath], recipe: Recipe) -> dict[Path, int]:
    typed = sources[-1].typed + 1
    names = recipe.source.source_splits or ("auto",) * typed
    if len(names) not in (typed, 1):
        raise UsageError(f"--source-splits needs one name for each of the {typed} sources; got {len(names)}")
    if len(names) == 1:
        return dict.fromkeys((source.path for source in sources), SPLIT_NAMES.get(names[0], -1))
    return {source.path: SPLIT_NAMES.get(names[source.typed], -1) for source in sources}


def _outermost(folders: Sequence[Path]) -> list[Path]:
    real = {Path(access.resolve(folder)): folder for folder in folders}
    return [folder for path, folder in real.items() if not any(parent in real for parent in path.parents)]


def _check_flags(recipe: Recipe, contents: Sequence[Tree | Listing]) -> None:
    """A flag that would do nothing is a mistake, and would leave the user with other labels than they asked for."""
    options = recipe.source
    if options.group_column and recipe.group_by:
        raise UsageError("--group-column and --group-by both name the groups; keep one")
    if all(isinstance(content, Tree) for content in contents) and options.label_field:
        raise UsageError("--label-field needs WebDataset shards; for a table, use --label-column")


def _keep_classes(listing: Listing, classes: tuple[str, ...], report: ScanReport) -> Listing:
    used = [listing.classes[label] for label in np.unique(listing.labels) if label >= 0]
    listing = listing.with_classes(classes)
    outside = listing.labels == -2
    if count := int(outside.sum()):
        names = sorted(set(used) - set(classes), key=natural_key)
        report.ignored["outside --classes"] += count
        report.warnings.append(
            f"left out {counted(count, 'image')} whose class is not in --classes: {examples(names, len(names))}"
        )
        listing = listing.take(~outside)
    return replace(listing, class_order="own")


def _shortened(messages: list[str], noun: str) -> list[str]:
    """Thousands of shards can each have the same to say. What is said last concerns them all."""
    distinct, half = list(dict.fromkeys(messages)), _MOST_MESSAGES // 2
    if len(distinct) <= _MOST_MESSAGES:
        return distinct
    return [*distinct[:half], f"... and {counted(len(distinct) - 2 * half, f'more {noun}')}", *distinct[-half:]]
