"""Proposes a description from sources and flags. It tries formats first, then presets, then the general proposers."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pixmill.base.display import examples, printable
from pixmill.base.errors import SourceError, UsageError
from pixmill.settings.command import AmbiguityError, Flags
from pixmill.settings.recipe import SPLIT_NAMES, SPLITS
from pixmill.sources.description.schema import COCO_KEYS, WITH_COLUMNS
from pixmill.sources.fs import access
from pixmill.sources.fs.tree import with_suffix
from pixmill.sources.interpreter.rows import Rows
from pixmill.sources.naming import TABLE_SUFFIXES, YAML_SUFFIXES, from_root, label_folder, split_in_name
from pixmill.sources.proposers import containers, folders, mask_pairs, name_labels, presets
from pixmill.sources.proposers.draft import Draft, classes_or_shapes, quietly, rows_of
from pixmill.sources.proposers.exported_fields import check_exported_fields
from pixmill.sources.proposers.false_classes import check_classes
from pixmill.sources.proposers.levels import Layout, find_levels
from pixmill.sources.proposers.nearby import has_meta_files
from pixmill.sources.proposers.unopened import check_unopened_archives
from pixmill.sources.report import SOURCES, Ambiguity, Reading, Risk
from pixmill.sources.request import Request
from pixmill.sources.roots import Root
from pixmill.sources.split_words import split_folders, sure_short_splits

_WITHOUT_BOXES: dict[str, Flags] = {"for the images without their boxes": {"boxes": False}}


def propose(given: Mapping[Path, int], request: Request) -> list[Draft]:
    """Return a draft for each part of the description, and add any ambiguities to the request's report.

    `given` has each source with the split that the user gave it, or -1.
    """
    opened = {request.roots.open(path): split for path, split in given.items()}
    holders = [root for root in opened if not root.is_named(*TABLE_SUFFIXES, b".xml")]
    outlines = [path for path in request.masks if path.name.lower().endswith(".json")]
    files = {root.path: split for root, split in opened.items() if root not in holders}
    files |= {path: -1 for path in (*request.labels, *outlines) if path not in files}
    only_listed, masks = not holders, [path for path in request.masks if path not in outlines]
    named = {_locate(path, holders, request): split for path, split in files.items()}
    documents = {}
    if named and request.recipe.reads_shapes:
        from pixmill.sources.proposers.documents import load_named

        documents = load_named([*named], request)
    tables = [(*file, split) for file, split in named.items() if file not in documents]
    request = replace(request, labels=[root.path / name for root, name, _ in tables], masks=masks)
    if documents:
        drafts = _with_documents([*documents.values()], holders, request)
    else:
        if not holders:
            holders = _outermost([root for root, *_ in tables])
            tables = [(*_locate(root.path / name, holders, request), split) for root, name, split in tables]
        own = [[each] for each in masks] if len(masks) == len(holders) else [masks] * len(holders)
        found = [_by_format(root, own_masks, request) for root, own_masks in zip(holders, own, strict=True)]
        layouts = _layouts([root for root, each in zip(holders, found, strict=True) if not each], found, request)
        is_relabelled = bool(tables or request.recipe.source.label_pattern or request.reads_cells)
        plain = {root: folders.draft_of(root, layout, request, is_relabelled) for root, layout in layouts.items()}
        drafts = [draft for root, each in zip(holders, found, strict=True) for draft in each or [plain[root]]]
        for root, layout in layouts.items():
            plain[root].layout = layout
    _split_sources(drafts, opened, request)
    readings = {draft.root: Reading(draft.root.path, draft.reader, (draft.reason,)) for draft in drafts}
    request.report.readings += readings.values()
    check_exported_fields(drafts, request)
    return _complete(drafts, tables, only_listed, request) or propose(given, _as_classes(drafts, request))


def _as_classes(drafts: Sequence[Draft], request: Request) -> Request:
    """Return the request again, for folders that looked like parts and turn out to be all the labels there are."""
    report = request.report
    report.notes, report.warnings, report.ambiguities, report.readings = [], [], [], []
    layout = "splits" if any(split >= 0 for draft in drafts for split, _ in draft.images) else "classes"
    return replace(request, recipe=replace(request.recipe, layout=layout))


def _locate(path: Path, holders: Sequence[Root], request: Request) -> tuple[Root, str]:
    """Return the root of a file that the user named, and its path there. It may lie in a source's archive."""
    if access.kind_of(path):
        real = Path(from_root(path))
        for root in (each for each in holders if each.is_folder and Path(from_root(each.path)) in real.parents):
            if root.has_file(name := real.relative_to(from_root(root.path)).as_posix()):
                return root, name
        return request.roots.open(path.parent), path.name
    matches = []
    for root in (each for each in holders if each.outer):
        inside = path.relative_to(root.path).as_posix() if root.path in path.parents else None
        matches += [
            (root, name)
            for name in root.tree.others.names
            if name == inside or f"/{name}".endswith(f"/{path.as_posix()}")
        ]
    if len(matches) > 1:
        raise SourceError(
            f"{printable(path)}: may be any of {examples((name for _, name in matches), len(matches))} in "
            "the sources; give its folder too"
        )
    if not matches:
        raise SourceError(f"{printable(path)}: no such file, on disk or in a source; check the path")
    return matches[0]


def _outermost(roots: Sequence[Root]) -> list[Root]:
    real = {Path(access.resolve(root.path)): root for root in roots}
    return [root for path, root in real.items() if not any(parent in real for parent in path.parents)]


def _with_documents(named: Sequence[Any], holders: Sequence[Root], request: Request) -> list[Draft]:
    from pixmill.sources.proposers import documents

    if len(holders) > 1:
        raise UsageError("files of boxes go with one folder or archive of images; pass that one, or the files alone")
    if request.masks:
        raise UsageError(f"{printable(request.masks[0])} and {named[0][2].shown} both give masks; keep one")
    return documents.propose(holders[0], named, request, True) if holders else documents.propose_alone(named, request)


def _by_format(root: Root, masks: Sequence[Path], request: Request) -> list[Draft]:
    """Return the drafts for a source that is more than plain folders."""
    recipe, options = request.recipe, request.recipe.source
    if root.is_named(*YAML_SUFFIXES) and recipe.reads_shapes:
        from pixmill.sources.proposers import yolo

        if masks:
            raise UsageError(
                f"{printable(root.path)}: --masks goes with a folder or archive; pass that of the whole set"
            )
        return [yolo.propose_alone(root.path, request)]
    if draft := containers.propose_arrays(root, request) or (
        recipe.task != "masks" and containers.propose_shards(root, request)
    ):
        return [draft]
    if not len(root.tree.paths):
        return []
    if masks:
        return [_with_named_masks(root, masks, request)]
    is_open = recipe.layout == "auto" and not (
        request.labels
        or options.label_pattern
        or options.target_columns
        or options.keep_columns
        or options.group_column
    )
    if is_open and not (request.is_older and recipe.task == "masks") and (draft := presets.propose(root, request)):
        draft.is_whole = True
        return [draft]
    is_decided = recipe.layout != "auto" or (request.reads_cells and options.target_columns)
    if recipe.task == "masks" or (recipe.reads_shapes and not is_decided):
        try:
            drafts = next(filter(None, _with_shapes(root, request)), [])
        except SourceError as error:
            raise AmbiguityError(str(error), _WITHOUT_BOXES if request.kind is None else {}) from None
        if drafts and (not request.labels or recipe.task == "masks" or _are_lists(drafts, request)):
            for draft in drafts:
                draft.is_unasked &= request.kind is None
                draft.fallback = _WITHOUT_BOXES if request.kind is None and draft.target["kind"] == "boxes" else {}
            kind, shown = drafts[0].target["kind"], printable(root.path)
            if request.kind is None:
                way = (
                    "to read it without them, pass --task class"
                    if kind == "masks"
                    else "to take classes from folders, pass --no-boxes"
                )
                request.report.notes.append(
                    f"{shown}: has {'masks' if kind == 'masks' else drafts[0].reader + ' boxes'}; {way}"
                )
            return drafts
    if request.reads_cells and not request.labels and not options.target_columns:
        from pixmill.sources.proposers.sidecars import propose_texts

        return [*filter(None, [propose_texts(root, request)])]
    return []


def _are_lists(drafts: Sequence[Draft], request: Request) -> bool:
    """Return whether the user's tables only list splits, which is no reason to drop the boxes."""
    from pixmill.sources.proposers.table_sets import TableTester

    if drafts[0].target["kind"] != "boxes" or not request.is_open:
        return False
    tester = TableTester(rows_of(drafts, request), [], quietly(request))
    with suppress(SourceError):
        guesses = [tester.guess(*_locate(path, [drafts[0].root], request), is_alone=False) for path in request.labels]
        return not any(guess.has_classes or guess.label.ambiguity for guess in guesses)
    return False


def _with_shapes(root: Root, request: Request) -> Iterator[list[Draft]]:
    """Yield what each format of boxes or masks makes of a source, the surest first."""

    def has(*endings: bytes) -> bool:
        return len(with_suffix(root.tree.others, endings)) > 0

    def listed(draft: Draft | None) -> list[Draft]:
        return [draft] if draft else []

    has_masks, needs_shapes = request.recipe.task == "masks", request.recipe.task in COCO_KEYS
    if has_masks:
        yield listed(mask_pairs.propose(root, request))
    if has(b".txt", b".json", b".xml", b".csv", b".tsv"):
        from pixmill.sources.proposers import documents, sidecars, yolo

        if has_masks:
            yield listed(sidecars.propose_outlines(root, root, [""], request))
        if needs_shapes:
            yield documents.propose_found(root, ["coco"], request)
        yield listed(
            (has(b".txt") and (yolo.propose_found(root, request) or sidecars.propose_yolo(root, request))) or None
        )
        if not needs_shapes:
            yield documents.propose_found(root, ["coco"], request)
            for form in (sidecars.VOC, sidecars.LABELME, sidecars.CREATE_ML, sidecars.KITTI):
                yield listed(sidecars.propose_boxes(root, form, request))
            yield documents.propose_found(root, documents.FORMATS[1:], request)
    is_open = request.kind is None and not request.labels and request.recipe.source.label_column != "none"
    if is_open and (draft := mask_pairs.propose(root, request)):
        with suppress(SourceError):  # CUB-200 may have its masks beside its class folders.
            if len(classes := sorted(find_levels(root.tree, str(root.path)).classes)) > 1:
                error = classes_or_shapes(
                    f"{printable(root.path)}: its folders {examples(classes, len(classes))} may be classes", "masks"
                )
                request.report.ambiguities.insert(0, Ambiguity(Risk.ROWS, str(error), error.choices))
        yield [draft]


def _with_named_masks(root: Root, masks: Sequence[Path], request: Request) -> Draft:
    from pixmill.sources.proposers.sidecars import propose_outlines

    home, places = mask_pairs.named_places(root, masks, request)
    if draft := mask_pairs.propose_named(root, home, places, request) or propose_outlines(root, home, places, request):
        return draft
    held = sorted(
        name
        for names in (home.tree.paths, home.tree.others.names)
        for name in names[:1000]
        if name.startswith(tuple(places))
    )
    has = f"it has {examples(held, 1, 1)}" if held else "it is empty"
    raise SourceError(
        f"{printable(masks[0])}: no file in it is named as an image is ({has}, and the source has "
        f"{examples(root.tree.paths, 1, 1)}); write a description that says how the names go together"
    )


def _layouts(roots: Sequence[Root], others: Sequence[Sequence[Draft]], request: Request) -> dict[Root, Layout]:
    """Return the layout of each root. A lone folder in one source is a class if another source has that class."""
    recipe, known = request.recipe, {*(request.recipe.classes or ()), *request.known_classes}

    def layout_of(root: Root) -> Layout:
        try:
            return find_levels(root.tree, str(root.path), recipe.layout, known)
        except SourceError:
            if (
                not (request.labels or request.reads_cells or recipe.task == "masks")
                or recipe.layout != "auto"
                or not root.outer
            ):
                raise
        message = (
            f"{printable(root.path)} has other folders beside those named after splits, so none is taken as a split"
        )
        request.report.ambiguities.append(Ambiguity(Risk.SPLITS, message, {"to read only those": {"layout": "splits"}}))
        return find_levels(root.tree, str(root.path), "classes", known)

    if roots and len(others) > 1:
        arrays = [draft for each in others for draft in each if draft.is_plain]
        known = known.union(*(layout.classes for layout in map(layout_of, roots) if not layout.ambiguity))
        known |= {name for draft in arrays for name in rows_of([draft], request).listing.classes}
    return {root: layout_of(root) for root in roots}


def _split_sources(drafts: Sequence[Draft], given: Mapping[Root, int], request: Request) -> None:
    """Put each source into the split that the user gave it, or that all are named after."""
    roots = [*dict.fromkeys(draft.root for draft in drafts)]
    names, own = [root.name for root in roots], [given.get(root, -1) for root in roots]
    named = [
        SPLIT_NAMES.get(root.name.lower(), -1) if root.is_folder else split_in_name(root.path.name) for root in roots
    ]
    if len(roots) > 1 and min(named) < 0:
        splits = split_folders({*names}, are_deep=any(draft.target for draft in drafts))
        if not splits and max(own) < 0:
            splits = sure_short_splits(names, may_be_classes=all(draft.is_plain for draft in drafts))
            likely = sure_short_splits(names, may_be_classes=False)
            if likely and not splits and not request.recipe.source.source_splits:
                flags = {
                    SOURCES: [root.path for root in roots],
                    "source_splits": [SPLITS[likely[name]] for name in names],
                }
                message = f"the sources {examples(names, len(names))} may be splits"
                request.report.ambiguities.append(Ambiguity(Risk.SPLITS, message, {"to make them splits": flags}))
        named = [splits.get(name, split) for name, split in zip(names, named, strict=True)]
    by_name = dict(zip(roots, named, strict=True)) if len(roots) > 1 and min(map(max, named, own)) >= 0 else {}
    if len(given) == 1 and roots[0] not in given:  # It is a file that names its own root.
        given = dict.fromkeys(roots, *given.values()) if not request.labels else {}
    for draft in drafts:
        if (split := given.get(draft.root, -1)) >= 0:
            draft.images, draft.lists = [(split, pattern) for _, pattern in draft.images], ()
            draft.keys.pop("split", None)
        elif (
            by_name
            and any(split < 0 for split, _ in draft.images)
            and draft.keys.get("format") not in ("cifar", "dataset")
        ):
            draft.images = [(by_name[draft.root] if split < 0 else split, pattern) for split, pattern in draft.images]
            request.report.notes.append("each source is the split that it is named after")


def _complete(
    drafts: list[Draft], named: Sequence[tuple[Root, str, int]], only_listed: bool, request: Request
) -> list[Draft] | None:
    """Add what columns, names and tables say. Return None if folders that were taken for parts are the classes."""
    options = request.recipe.source
    for form in WITH_COLUMNS:
        if shards := [draft for draft in drafts if draft.keys.get("format") == form]:
            containers.choose_columns(shards, request)
    rest = [draft for draft in drafts if draft.keys.get("format") not in WITH_COLUMNS and not draft.is_whole]
    if options.label_field and all("format" not in draft.keys for draft in drafts):
        raise UsageError("--label-field needs WebDataset shards; for a table, use --label-column")
    if options.label_pattern:
        name_labels.label_by_pattern(drafts, request)
    trees = [draft for draft in rest if "format" not in draft.keys and len(draft.root.tree.paths)]
    if not (rest := rest if named else trees):
        return drafts
    _check_flags(rest, bool(named), request)
    layouts = [draft.layout for draft in rest if draft.layout]
    ambiguity = next(
        (
            each.ambiguity
            for each in layouts
            if each.ambiguity and not options.label_pattern and not request.reads_cells
        ),
        None,
    )
    if ambiguity and not named and request.recipe.task != "masks":
        raise ambiguity
    is_plain, rows = all(draft.is_plain for draft in rest), rows_of(rest, request)
    has_labels = _with_tables(rest, trees, rows, named, only_listed, request)
    if ambiguity and not has_labels and all(draft.is_plain for draft in rest):
        raise ambiguity
    if is_plain and not any("split" in draft.keys for draft in rest):
        name_labels.split_by_names(rest, rows, request)
    classes = set() if options.label_pattern or has_labels else {name for layout in layouts for name in layout.classes}
    if not options.group_column and (
        group := folders.grouping(
            rest, classes or ({"-"} if any(d.is_plain and d.target for d in rest) else set()), request
        )
    ):
        for draft in rest:
            draft.keys.setdefault("group", group)
    if all(draft.is_plain for draft in rest) and layouts and not has_labels and not options.label_pattern:
        if not any("tables" in draft.keys for draft in rest):
            check_unopened_archives(trees, request)
        if not _check_folders(rest, layouts, rows, request):
            return None
    return drafts


def _check_flags(drafts: Sequence[Draft], has_tables: bool, request: Request) -> None:
    options, kinds = request.recipe.source, {draft.target.get("kind") for draft in drafts if not draft.is_plain}
    has_flags = request.names_columns
    if "masks" in kinds and (options.target_columns or (has_flags and not has_tables)):
        raise UsageError("beside masks, a table gives only splits, groups and kept columns; name it with --labels")
    has_cells = any(draft.target.get("format") == "csv" for draft in drafts)
    if "boxes" in kinds and not has_tables and (options.group_column or (has_flags and not has_cells)):
        raise UsageError("the files of these boxes have no such column; leave the flag out, or use --group-by")


def _with_tables(
    drafts: Sequence[Draft],
    trees: Sequence[Draft],
    rows: Rows,
    named: Sequence[tuple[Root, str, int]],
    only_listed: bool,
    request: Request,
) -> bool:
    """Add the tables that were named or found to the drafts. Return whether one gives the labels."""
    options, roots = request.recipe.source, [*dict.fromkeys(draft.root for draft in trees)]
    is_plain = all(draft.is_plain for draft in drafts)
    is_bare = rows.named("class").codes < 0
    needs_labels = is_plain and bool(is_bare.any()) and not named and not options.label_pattern
    has_flags = is_plain and request.names_columns
    if (
        is_plain
        and request.kind is None
        and len(roots) == 1
        and (beside := label_folder(home := from_root(roots[0].path))) != home
        and access.is_folder(f"/{beside}")
    ):
        request.report.warnings.append(
            f"/{printable(beside)} is not read; for boxes, pass the folder above it, or data.yaml"
        )
    if not (named or has_flags or request.recipe.task == "masks" or has_meta_files(roots, needs_labels)):
        return False
    from pixmill.sources.proposers.meta_files import check_unused_files, gather

    meta_files = gather(roots, {name for draft in drafts for name in draft.used}, needs_labels, request)
    if not is_plain:
        meta_files.ambiguities = [
            ambiguity for ambiguity in meta_files.ambiguities if not ambiguity.files[0].endswith(".txt")
        ]  # Such as calibrations.
    has_labels = False
    if (
        named
        or has_flags
        or meta_files.naming
        or request.recipe.task == "masks"
        or any(draft.lists for draft in drafts)
    ):
        from pixmill.sources.proposers.tables import add_runs, add_tables

        if request.recipe.task == "masks" and is_plain:
            if len(drafts) == 1 and add_runs(drafts[0], rows, meta_files, named, request):
                return True
            raise SourceError(
                f"{printable(drafts[0].root.path)}: has no masks that are named as its images are, and no outlines of "
                "COCO, YOLO or LabelMe; name the masks' folder with --masks, or write a description"
            )
        if named or has_flags or meta_files.naming or any(draft.lists for draft in drafts):
            has_labels = add_tables(drafts, rows, meta_files, named, only_listed, request)
    parts = rows.listing.source_splits()
    check_unused_files(
        meta_files, {*np.bincount(parts[is_bare]).tolist()} - {0} if is_plain and not has_labels else (), request
    )
    for draft in drafts:  # A test split that has no label file at all is a contest's, and is kept.
        if draft.target.get("format") in ("voc", "kitti", "createml-each") and _has_bare_test(draft, request):
            draft.target["missing"] = {"test": "background"}
    return has_labels


def _has_bare_test(draft: Draft, request: Request) -> bool:
    from pixmill.sources.interpreter.files import find_files
    from pixmill.sources.interpreter.parts import joined_rows, parse_parts

    if "test" not in repr((draft.part().get("images"), draft.keys.get("tables"), draft.keys.get("split"))):
        return False
    ((_, spec),) = parse_parts([draft.part()], request := quietly(request))
    rows = joined_rows(rows_of([draft], request), spec, request)
    is_test = (rows.splits(spec.split) if spec.split else rows.listing.splits) == SPLIT_NAMES["test"]
    return bool(is_test.any() and not is_test[find_files(rows, spec.targets[0], request).images].any())


def _check_folders(drafts: Sequence[Draft], layouts: Sequence[Layout], rows: Rows, request: Request) -> bool:
    """Record ambiguities about the class folders or their absence.

    Return False if the parts should be read as classes.
    """
    recipe, report = request.recipe, request.report
    parts = [name for layout in layouts for name in layout.parts]
    told = f"took the folders {examples(parts, len(parts))} for parts of one set, and not for classes"
    if any(layout.classes for layout in layouts) or recipe.source.label_column == "none" or request.reads_cells:
        if not (
            recipe.layout != "auto" or recipe.classes or request.known_classes or request.labels or request.reads_cells
        ):
            check_classes(rows, drafts, request)
        report.notes += [told] * bool(parts)
        return True
    by_name = name_labels.pattern_choice(rows.listing.keys)
    is_ambiguous = by_name or any(ambiguity.risk is Risk.LABELS for ambiguity in report.ambiguities)
    if parts and all(layout.parts_are_classes for layout in layouts) and not is_ambiguous and recipe.layout == "auto":
        return False
    if by_name:
        report.ambiguities.append(Ambiguity(Risk.LABELS, "found no class folders or label table", by_name))
    if parts:
        risk = Risk.LABELS if any(layout.parts_may_be_classes for layout in layouts) else Risk.NOTHING
        layout = "splits" if (rows.listing.splits >= 0).any() else "classes"
        report.ambiguities.append(Ambiguity(risk, told, {"to make them classes": {"layout": layout}}))
    return True
