"""Proposes descriptions for Parquet, Arrow, WebDataset, CIFAR and pixmill sources, and chooses their columns."""

import posixpath
import re
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pixmill.base.addresses import is_remote
from pixmill.base.display import examples, natural_key, printable, quoted
from pixmill.base.errors import SourceError
from pixmill.settings.command import AmbiguityError, Flags
from pixmill.settings.recipe import Recipe
from pixmill.sources.description.patterns import Pattern, escape
from pixmill.sources.description.syntax import Description
from pixmill.sources.fs.tree import Tree, with_suffix
from pixmill.sources.naming import PARQUET_SUFFIXES, archive_stem
from pixmill.sources.proposers.draft import Draft, one_or_all
from pixmill.sources.report import SOURCES, Ambiguity, Risk, ScanReport
from pixmill.sources.request import Request
from pixmill.sources.roots import Root, parquets_in, refusal_of
from pixmill.sources.split_words import TEST, TRAIN, WORDS, split_of_file
from pixmill.store.cifar.members import cifar_folders
from pixmill.store.manifest import datasets_in

if TYPE_CHECKING:
    from pixmill.sources.tables.grid import Grid

_NUMBERED = re.compile(r"(?:^|[-_.])([0-9]+)(?:-of-[0-9]+)?$")
_MOST_CHOICES = 4
_SAMPLED = 400


def propose_arrays(root: Root, request: Request) -> Draft | None:
    """Return a draft if the root is a pixmill dataset or CIFAR batches."""
    with suppress(OSError):
        if root.is_folder and (is_remote(root.path) or datasets_in(root.path)):
            from pixmill.sources.containers.dataset import is_dataset

            if is_dataset(root):
                return Draft(
                    root, "pixmill dataset", "has a pixmill manifest", [(-1, "**")], {"format": "dataset"}, True
                )
        if request.recipe.task != "masks" and (not root.is_folder or cifar_folders(root.path)):
            from pixmill.sources.containers.cifar import has_batches

            if has_batches(root):
                keys = {"format": "cifar", "column": request.recipe.source.label_field}
                return Draft(root, "CIFAR", "has CIFAR batches and no images", [(-1, "**")], keys, True)
    return None


def propose_shards(root: Root, request: Request) -> Draft | None:
    """Return a draft if the root is Parquet, Arrow or WebDataset files. `choose_columns` completes it."""
    if request.recipe.task == "masks":
        return None
    tree, is_bare = root.outer, root.is_folder and root.outer and not len(root.outer.paths)
    if tree is None and (
        root.head.startswith(b"PAR1") or (root.is_named(*PARQUET_SUFFIXES) and not refusal_of(root.head))
    ):
        name, reason = "Parquet", "is a Parquet file"
    elif tree is None and root.is_named(b".arrow"):
        name, reason = "Arrow", "is an Arrow file"
    elif tree and is_bare and len(parquets_in(tree)) and not request.labels:
        name, reason = "Parquet", "has Parquet files and no images"
    elif tree and is_bare and len(with_suffix(tree.others, (b".arrow",))):
        name, reason = "Arrow", "has Arrow files and no images"
    elif (
        tree
        and not request.labels
        and (not root.is_folder or root.inner)
        and (reason := _why_shards(root, request.recipe))
    ):
        name = "WebDataset"
    else:
        return None
    if request.labels:
        raise SourceError(
            f"{printable(root.path)}: has its labels in a column; leave out --labels, or use --label-column"
        )
    files = sorted(import_module(f"pixmill.sources.containers.{name.lower()}").files_in(root), key=natural_key)
    is_one = not root.is_folder and files == [root.path.name]
    splits = {file: split_of_file((root.path if is_one else root.path / file).absolute()) for file in files}
    if name == "Parquet" and not is_one:
        _check_subsets(root, splits, request)
    keys = {"format": name.lower(), "column": request.recipe.source.image_column}
    return Draft(root, name, reason, _patterns(splits), keys)


def _patterns(splits: dict[str, int]) -> list[tuple[int, str]]:
    if len({*splits.values()}) == 1:
        return [(max(splits.values()), "**")]
    loose = {(split, re.sub("[0-9]+(?=[^/]*$)", "*", escape(file))) for file, split in splits.items()}
    is_exact = len(loose) < 32 and all(
        own == split for split, text in loose for file, own in splits.items() if Pattern(text).match(file) is not None
    )
    return sorted(
        loose if is_exact else ((split, escape(file)) for file, split in splits.items()),
        key=lambda pair: (pair[0] % 4, pair[1]),
    )


def _why_shards(root: Root, recipe: Recipe) -> str:
    from pixmill.sources.containers.webdataset import shards_in

    for name, tree in shards_in(root).items():
        if reason := _why_shard(tree, posixpath.basename(name), recipe):
            return f"holds {quoted(name)}, which {reason}" if root.inner else reason
    return ""


def _why_shard(tree: Tree, name: str, recipe: Recipe) -> str | None:
    """Return why a tar is a WebDataset shard, or None.

    It is one if its samples have labels, or if it is numbered and does not look like class folders.
    """
    from pixmill.sources.containers.webdataset import samples_of

    if getattr(tree.container, "is_zip", True) or recipe.layout != "auto":
        return None
    if recipe.source.label_field or recipe.source.image_column:
        return "is a tar, and a field of its samples was asked for"
    labels = with_suffix(tree.others, (b".cls", b".class"))
    if len(labels) and np.isin(samples_of(labels.names), samples_of(tree.paths)).any():
        return "has .cls members"
    number = _NUMBERED.search(archive_stem(name))
    is_padded = number and len(number[1]) > 3 and number[1].startswith("0")
    if not number or (len(tree.folders) > 1 and not is_padded):
        return None
    has_sidecars = 2 * np.isin(samples_of(tree.paths), samples_of(tree.others.names)).sum() > len(tree.paths)
    return "is numbered like a shard" if has_sidecars or (is_padded and len(tree.folders) == 1) else None


def _check_subsets(root: Root, splits: dict[str, int], request: Request) -> None:
    paths = [root.path / file for file in splits]
    homes = [path.parent.parent if path.parent.name.lower() in WORDS else path.parent for path in paths]
    if len(subsets := sorted(set(homes))) > 1:
        folders = examples(map(str, subsets), len(subsets))
        with_train = {home for home, split in zip(homes, splits.values(), strict=True) if split == TRAIN}
        if len(with_train) > 1 and not any(home in other.parents for home in with_train for other in subsets):
            # The configurations of one repository often share their images.
            choices: dict[str, Flags] = {
                f"for {quoted(home.name)}": {SOURCES: [home]} for home in subsets[:_MOST_CHOICES]
            }
            choices["to join them all"] = {SOURCES: subsets}
            request.report.ambiguities.append(
                Ambiguity(Risk.ROWS, f"the folders {folders} each hold a whole dataset", choices)
            )
        else:
            request.report.warnings.append(f"joined the Parquet files of {folders}; for one subset, pass its folder")
    if 0 < len(unnamed := [Path(file).name for file, split in splits.items() if split < 0]) < len(splits):
        request.report.warnings.append(
            f"{examples(unnamed, len(unnamed))}: named after no split, so the rows are divided by --split; "
            "to choose, pass the files as sources with --source-splits"
        )


def _sample(drafts: Sequence[Draft]) -> tuple["Grid", list[str], str]:
    """Return the first rows of a file that is no test set, the columns that declare classes, and that of the images."""
    from pixmill.sources.containers.shard import Wanted

    draft = min(drafts, key=lambda draft: all(split == TEST for split, _ in draft.images))
    module, root = import_module(f"pixmill.sources.containers.{draft.keys['format']}"), draft.root
    pattern, image = Pattern(min(draft.images, key=lambda pair: pair[0] == TEST)[1]), draft.keys["column"] or ""
    name = min((file for file in module.files_in(root) if pattern.match(file) is not None), key=natural_key)
    if draft.keys["format"] == "webdataset":
        shown = root.shown(name) if root.inner else printable(root.path)
        shard = module.read_shard(
            module.shards_in(root)[name],
            name,
            shown,
            Wanted(image, module.MEMBERS, is_sample=True),
            ScanReport(),
            _SAMPLED,
        )
        return shard.grid, [], ""
    with module.columns_of(root, name) as columns:
        return (
            columns.grid(Wanted(image, columns.names, is_sample=True), _SAMPLED),
            [*columns.class_names],
            columns.image_column(image),
        )


def choose_columns(drafts: Sequence[Draft], request: Request) -> None:
    """Give the drafts of one format their targets, splits, groups and kept columns."""
    from pixmill.sources.proposers.columns import split_value

    (grid, declared, image), options = _sample(drafts), request.recipe.source
    names, keys = grid.header or (), Description()

    def column(flag: str, name: str) -> str:
        if name not in names:
            found = f"its fields are {examples(names, len(names), 12)}" if names else "it has no .json members"
            raise SourceError(f"{grid.where}: has no field {quoted(name)}; {found}. Check {flag}")
        return f"{{row.{name}}}"

    has_splits = image and "split" in names and {*map(str.lower, grid.column(names.index("split")))} <= WORDS.keys()
    has_splits = has_splits and any(split < 0 for draft in drafts for split, _ in draft.images)
    if (split := options.split_column or "split" * bool(has_splits)) and not options.source_splits:
        template = column("--split-column", split)
        keys["split"] = [split_value(grid, names.index(split), template), "{split}"]
    keys["group"] = options.group_column and column("--group-column", options.group_column)
    keys["keep"] = {name: column("--keep-column", name) for name in options.keep_columns or ()}
    if request.reads_cells:
        taken = {split, options.group_column, *keys["keep"], "source_key", *(() if image else ("cls", "class", "txt"))}
        kind, chosen = _cell_columns(grid, [n for n, name in enumerate(names) if name not in taken], not image, request)
    else:
        kind, chosen = "class", _label_column(grid, declared, not image, request)
    flag = "--label-column" if image else "--label-field"
    keys["targets"] = chosen and {kind: {"kind": kind, "from": one_or_all([column(flag, name) for name in chosen])}}
    told = f"targets in {examples(chosen, len(chosen))}" if chosen else f"no labels ({flag} chooses them)"
    request.report.notes.append(
        f"found {drafts[0].reader} files with {f'images in {quoted(image)} and ' * bool(image)}{told}"
    )
    for draft in drafts:
        draft.keys |= keys


def _cell_columns(grid: "Grid", free: list[int], is_shard: bool, request: Request) -> tuple[str, list[str]]:
    """Return the kind and the columns of tags, values or captions."""
    from pixmill.sources.proposers.columns import PLURALS, Columns, named_target

    options, kind = request.recipe.source, request.column_kind
    wanted = options.target_columns or ((options.label_field,) if options.label_field else ())
    if is_shard and kind == "captions" and not wanted:  # It is the `.txt` member, unless the `.json` lists them all.
        wanted = tuple(name for name in ("captions", "txt", "caption") if name in (grid.header or ()))[:1]
    if wanted or not kind:
        target = named_target(grid, wanted, kind)
    elif found := Columns(grid, free, request.known_classes).require(kind):
        target = found
    else:
        titles = grid.titles(range(grid.width)) or "its fields"
        raise SourceError(f"{grid.where}: found no {PLURALS[kind]} among {titles}; name them with --label-column")
    return target.kind, [*map(grid.name, target.numbers)]


def _label_column(grid: "Grid", declared: list[str], is_shard: bool, request: Request) -> list[str]:
    """Return the column of classes, if any. A field of a shard's `.json` member is never used unasked."""
    from pixmill.sources.proposers.columns import CAPTION
    from pixmill.sources.tables.vocabulary import LABEL_WORDS, plain

    names, options, flag = grid.header or (), request.recipe.source, "label_field" if is_shard else "label_column"
    if wanted := getattr(options, flag):
        return [] if wanted == "none" and wanted not in names else [wanted]
    if usual := [name for name in names if name in (("cls", "class") if is_shard else ("label",))]:
        return usual[:1]
    likely = [name for name in names if name in declared] or [name for name in names if plain(name) in LABEL_WORDS]
    if len(likely) == 1 and not is_shard:
        return likely
    choices: dict[str, Flags] = {f"for the classes in {quoted(name)}": {flag: name} for name in likely[:_MOST_CHOICES]}
    if likely and not is_shard:
        told = f"the label may be in any of {examples(likely, len(likely), 12)}; choose with --label-column"
        raise AmbiguityError(f"{grid.where}: {told}", choices)
    texts = [name for name in names if CAPTION.fullmatch(plain(name)) and name not in (options.keep_columns or ())]
    if unused := likely + texts:
        choices |= {"for captions": {"task": "captions"}} if texts else {}
        message = f"{grid.where}: has {examples(unused, len(unused))}, which is not used"
        request.report.ambiguities.append(Ambiguity(Risk.LABELS, message, choices))
    return []
