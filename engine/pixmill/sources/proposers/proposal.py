"""Proposes a description from sources and flags. It tries formats first, then presets, then the general proposers."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pixmill.base.arrays import Ints
from pixmill.base.display import examples, printable
from pixmill.base.errors import SourceError, UsageError
from pixmill.settings.recipe import SPLIT_NAMES, SPLITS
from pixmill.sources.description.schema import WITH_COLUMNS, WITH_LABELS
from pixmill.sources.fs import access
from pixmill.sources.interpreter.files import find_files
from pixmill.sources.interpreter.parts import joined_rows, parse_parts
from pixmill.sources.interpreter.rows import Rows
from pixmill.sources.naming import TABLE_SUFFIXES, YAML_SUFFIXES, from_root, label_folder
from pixmill.sources.proposers import containers, folders, name_groups, name_labels, presets, shapes
from pixmill.sources.proposers.draft import Draft, quietly, rows_of
from pixmill.sources.proposers.folder_checks import check_folders
from pixmill.sources.proposers.levels import Layout
from pixmill.sources.proposers.source_checks import check_archives, check_exported_fields
from pixmill.sources.proposers.table_files import NamedTables, check_unmatched, find_tables
from pixmill.sources.report import SOURCES, Ambiguity, Reading, Risk
from pixmill.sources.request import Request
from pixmill.sources.roots import Root
from pixmill.sources.split_words import TEST, split_folders, split_in_name, sure_short_splits


def propose(given: Mapping[Path, int], request: Request) -> list[Draft]:
    """Return a draft for each part of the description, and add any ambiguities to the request's report.

    `given` has each source with the split that the user gave it, or -1.
    """
    opened = {request.roots.open(path): split for path, split in given.items()}
    roots = [root for root in opened if not root.is_named(*TABLE_SUFFIXES, b".xml")]
    outlines = [path for path in request.masks if path.name.lower().endswith(".json")]
    files = dict.fromkeys([*(root.path for root in opened if root not in roots), *request.labels, *outlines])
    named = {_locate(path, roots, request): given.get(path, -1) for path in files}
    request = replace(request, masks=[path for path in request.masks if path not in outlines])
    drafts, layouts, only_listed = list[Draft](), dict[Root, Layout](), not roots
    if named and request.recipe.reads_shapes:
        from pixmill.sources.proposers import documents

        boxes = documents.load_named(named, request)
        drafts = documents.propose_named([*boxes.values()], roots, request) if boxes else []
        named = {file: split for file, split in named.items() if file not in boxes}
    if not (drafts or roots):  # The images lie below the tables' folders.
        roots = _outermost([root for root, _ in named])
        named = {_locate(root.path / name, roots, request): split for (root, name), split in named.items()}
    request = replace(request, labels=[root.path / name for root, name in named])
    if not drafts:
        masks = [[each] for each in request.masks] if len(request.masks) == len(roots) else [request.masks] * len(roots)
        found = {root: _by_format(root, own, request) for root, own in zip(roots, masks, strict=True)}
        others = [draft for each in found.values() for draft in each]
        layouts = folders.layouts_of([root for root in roots if not found[root]], others, request)
        drafts = [draft for root in roots for draft in found[root] or [folders.draft_of(root, layouts[root], request)]]
    _split_sources(drafts, opened, request)
    readings = {draft.root: Reading(draft.root.path, draft.reader, (draft.reason,)) for draft in drafts}
    request.report.readings += readings.values()
    check_exported_fields(drafts, request)
    _complete(drafts, layouts, [(*file, split) for file, split in named.items()], only_listed, request)
    return drafts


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


def _by_format(root: Root, masks: Sequence[Path], request: Request) -> list[Draft]:
    """Return the drafts for a source that is more than plain folders."""
    recipe, options, shown = request.recipe, request.recipe.source, printable(root.path)
    if root.is_named(*YAML_SUFFIXES) and recipe.reads_shapes:
        from pixmill.sources.proposers import yolo

        if masks:
            raise UsageError(f"{shown}: --masks goes with a folder or archive; pass that of the whole set")
        return [yolo.propose_alone(root.path, request)]
    if draft := containers.propose_arrays(root, request) or containers.propose_shards(root, request):
        return [draft]
    if not len(root.tree.paths) or masks:
        return [shapes.propose_named(root, masks, request)] if len(root.tree.paths) else []
    if draft := presets.propose(root, request):
        return [draft]
    is_decided = recipe.layout != "auto" or (request.reads_cells and options.target_columns)
    drafts = shapes.propose(root, request) if recipe.task == "masks" or (recipe.reads_shapes and not is_decided) else []
    if drafts and (not request.labels or recipe.task == "masks" or _are_lists(drafts, request)):
        if request.kind is None:
            told = "masks" if drafts[0].target["kind"] == "masks" else f"{drafts[0].reader} boxes"
            request.report.notes.append(f"{shown}: has {told}; to read it without them, pass --task class")
        return drafts
    if request.reads_cells and not request.labels and not options.target_columns:
        from pixmill.sources.proposers.sidecars import propose_texts

        return [*filter(None, [propose_texts(root, request)])]
    return []


def _are_lists(drafts: Sequence[Draft], request: Request) -> bool:
    """Return whether the user's tables only list splits, which is no reason to drop the boxes."""
    from pixmill.sources.proposers.table_sets import Tester

    with suppress(SourceError):
        if drafts[0].target["kind"] == "boxes" and request.is_open:
            tester = Tester(rows_of(drafts, request), [], quietly(request))
            guesses = [tester.guess(*_locate(path, [drafts[0].root], request)) for path in request.labels]
            return not any(guess.target or guess.problem for guess in guesses)
    return False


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
        elif by_name and any(split < 0 for split, _ in draft.images) and draft.keys.get("format") not in WITH_LABELS:
            draft.images = [(by_name[draft.root] if split < 0 else split, pattern) for split, pattern in draft.images]
            request.report.notes.append("each source is the split that it is named after")


def _complete(
    drafts: Sequence[Draft], layouts: Mapping[Root, Layout], named: NamedTables, only_listed: bool, request: Request
) -> None:
    """Add what columns, names and tables say, and check the folders if they give the labels."""
    recipe, options = request.recipe, request.recipe.source
    for form in WITH_COLUMNS:
        if shards := [draft for draft in drafts if draft.keys.get("format") == form]:
            containers.choose_columns(shards, request)
    if options.label_field and all("format" not in draft.keys for draft in drafts):
        raise UsageError("--label-field needs WebDataset shards; for a table, use --label-column")
    if options.label_pattern:
        name_labels.label_by_pattern(drafts, request)
    drafts = [draft for draft in drafts if draft.keys.get("format") not in WITH_COLUMNS and not draft.is_whole]
    trees = [draft for draft in drafts if "format" not in draft.keys and len(draft.root.tree.paths)]
    if not (drafts := drafts if named else trees):
        return
    _check_flags(drafts, bool(named), request)
    level = next(filter(None, (each.ambiguity for each in layouts.values())), None)
    if level and not (named or options.label_pattern or request.reads_cells or recipe.task == "masks"):
        raise level
    is_plain, rows = all(draft.is_plain for draft in drafts), rows_of(drafts, request)
    is_labelled = _with_tables(drafts, trees, rows, named, only_listed, request) or bool(options.label_pattern)
    if level and not (is_labelled or request.reads_cells):
        raise level
    if is_plain and not any("split" in draft.keys for draft in drafts):
        name_labels.split_by_names(drafts, rows, request)
    classes = {name for layout in layouts.values() for name in layout.classes if not is_labelled}
    group = not options.group_column and folders.grouping(drafts, classes, request)
    for draft in drafts:
        draft.keys |= {"group": group} if group and "group" not in draft.keys else {}
        # A test split that has no label file at all is a contest's, and is kept.
        if draft.target.get("format") in ("voc", "kitti", "createml-each") and _has_bare_test(draft, request):
            draft.target["missing"] = {"test": "background"}
    if is_plain and layouts and not is_labelled:
        if not (any("tables" in draft.keys for draft in drafts) or request.known_classes or recipe.layout != "auto"):
            check_archives(trees, request)
        check_folders(layouts, rows, _stated_splits(drafts[0], rows, request), bool(group), request)
    if recipe.group_by or request.known_classes or any({"group", "split"} & draft.keys.keys() for draft in drafts):
        return
    if is_plain and not is_labelled and recipe.layout == "auto":
        name_groups.check_twins(drafts, rows.listing.keys, request)
    stays_whole = is_plain and not (classes or is_labelled) and (named or options.label_column == "none")
    if not (options.label_pattern or stays_whole or "group" in drafts[0].keys) and (rows.listing.splits < 0).all():
        name_groups.check_series(drafts, rows.listing.keys, bool(classes), request)


def _check_flags(drafts: Sequence[Draft], has_tables: bool, request: Request) -> None:
    options, kinds = request.recipe.source, {draft.target.get("kind") for draft in drafts if not draft.is_plain}
    has_flags = request.names_columns
    if "masks" in kinds and (options.target_columns or (has_flags and not has_tables)):
        raise UsageError("beside masks, a table gives only splits, groups and kept columns; name it with --labels")
    has_cells = any(draft.target.get("format") == "csv" for draft in drafts)
    if "boxes" in kinds and not has_tables and (options.group_column or (has_flags and not has_cells)):
        raise UsageError("the files of these boxes have no such column; leave the flag out, or use --group-by")


def _with_tables(
    drafts: Sequence[Draft], trees: Sequence[Draft], rows: Rows, named: NamedTables, only_listed: bool, request: Request
) -> bool:
    """Add the tables that were named or found to the drafts. Return whether one gives the targets."""
    is_plain, home = all(draft.is_plain for draft in drafts), from_root(drafts[0].root.path)
    unlabelled = int((rows.named("class").codes < 0).sum()) if is_plain else 0
    if is_plain and not request.kind and (beside := label_folder(home)) != home and access.is_folder(f"/{beside}"):
        told = "is not read; for boxes, pass the folder above it, or data.yaml"
        request.report.warnings.append(f"/{printable(beside)} {told}")
    needs_labels = unlabelled > 0 and not named and not request.recipe.source.label_pattern
    files, has_targets = find_tables(trees, request.labels, needs_labels, request), False
    is_wanted = named or (is_plain and request.names_columns) or any(draft.lists for draft in drafts)
    if is_wanted or any(file.is_likely for file in files):
        from pixmill.sources.proposers.tables import add_tables

        has_targets, files = add_tables(drafts, rows, files, named, only_listed, request)
    if is_plain and request.recipe.task == "masks" and not has_targets:
        raise SourceError(
            f"{printable(drafts[0].root.path)}: has no masks that are named as its images are, and no outlines of "
            "COCO, YOLO or LabelMe; name the masks' folder with --masks, or write a description"
        )
    check_unmatched(files, 0 if has_targets else unlabelled, request)
    return has_targets


def _stated_splits(draft: Draft, rows: Rows, request: Request) -> Ints:
    """Return each image's split by its folder or the draft's tables, or -1."""
    if "split" not in draft.keys:
        return rows.listing.splits
    ((_, spec),) = parse_parts([draft.part()], request := quietly(request))
    assert spec.split
    return joined_rows(rows, spec, request).splits(spec.split)[: len(rows)].clip(min=-1)


def _has_bare_test(draft: Draft, request: Request) -> bool:
    if "test" not in repr((draft.part().get("images"), draft.keys.get("tables"), draft.keys.get("split"))):
        return False
    ((_, spec),) = parse_parts([draft.part()], request := quietly(request))
    is_test = _stated_splits(draft, rows := rows_of([draft], request), request) == TEST
    return bool(is_test.any() and not is_test[find_files(rows, spec.targets[0], request).images].any())
