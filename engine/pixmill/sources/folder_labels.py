"""Classes and splits from the folders of several sources, which tell something about each other."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from pixmill.base.display import examples, printable, quoted
from pixmill.base.errors import SourceError
from pixmill.settings.command import Flags
from pixmill.sources.false_classes import doubt_classes
from pixmill.sources.fs.tree import Tree
from pixmill.sources.labels import LabelColumn, whole_number
from pixmill.sources.layout import Layout, find_layout, label_by_folder
from pixmill.sources.levels import find_levels
from pixmill.sources.listing import Listing
from pixmill.sources.name_labels import pattern_choice
from pixmill.sources.readers.source import Request
from pixmill.sources.report import Doubt, ScanReport, Stake


def label_trees(
    contents: Sequence[Tree | Listing], paths: Sequence[Path], request: Request
) -> tuple[list[Listing], list[Layout]]:
    """A listing for each source, and the layouts of those that are trees."""
    recipe, report = request.recipe, request.report

    def layout_of(tree: Tree, shown: str) -> Layout:
        try:
            if recipe.reading == 1 or recipe.layout == "classes":
                return find_layout(tree, shown, recipe.layout, known)
            return find_levels(tree, shown, recipe.reading, recipe.layout, known)
        except SourceError:
            if not (request.has_tables or request.reads_cells) or recipe.layout != "auto":
                raise
        message = f"{printable(shown)} has other folders beside those named after splits, so none is taken as a split"
        report.doubts.append(Doubt(Stake.SPLITS, message, {"to read only those": {"layout": "splits"}}))
        return find_layout(tree, shown, "classes", known)

    # A lone folder in one source is a class, and no wrapper, when another source has that class.
    known = {*(recipe.classes or ()), *request.known_classes}
    pairs = list(zip(contents, map(str, paths), strict=True))
    if len(contents) > 1:
        found = [layout_of(each, shown) if isinstance(each, Tree) else each for each, shown in pairs]
        known = known.union(*(each.classes for each in found if not (isinstance(each, Layout) and each.doubt)))
    listings, layouts = [], []
    for content, shown in pairs:
        if isinstance(content, Tree):
            layouts.append(layout_of(content, shown))
            # What folders say about classes is beside the point where a table or a pattern gives them.
            is_beside = request.has_tables or recipe.source.label_pattern or request.reads_cells
            heard = ScanReport(report.ignored) if is_beside else report
            content = _name_numbers(label_by_folder(content, layouts[-1], shown, heard), request)
            if heard is not report:
                report.warnings += (warning for warning in heard.warnings if ": left out " in warning)
        listings.append(content)
    return listings, layouts


def tell_of_classes(listing: Listing, trees: Mapping[Path, Tree], layouts: Sequence[Layout], request: Request) -> None:
    """Report the class folders that may be something else, and where a source without classes may have them."""
    recipe, report = request.recipe, request.report
    folders = {name for layout in layouts for name in layout.classes}
    is_chosen = recipe.layout != "auto" or recipe.classes or request.known_classes or recipe.source.label_pattern
    if not is_chosen and not request.has_tables and folders.issuperset(listing.classes):
        doubt_classes(listing, trees, layouts, request)
    parts = [name for layout in layouts for name in layout.parts]
    told = f"took the folders {examples(parts, len(parts))} for parts of one set, and not for classes"
    if listing.classes or recipe.source.label_column == "none":
        report.notes += [told] * bool(parts)
        return
    by_name = pattern_choice(listing)
    has_splits = (listing.splits >= 0).any()
    by_folder: dict[str, Flags] = {"to make them classes": {"layout": "splits" if has_splits else "classes"}}
    # A set with a train folder is meant to have labels. In a plain dump, names that fall into groups are only a hint.
    for message, choices, is_doubt in (
        ("found no class folders or label table", by_name, (listing.splits == 0).any()),
        (told, by_folder if parts else {}, any(layout.parts_may_be_classes for layout in layouts)),
    ):
        if choices and is_doubt:
            report.doubts.append(Doubt(Stake.LABELS, message, choices))
        elif choices:
            ((what, flags),) = choices.items()
            report.warnings.append(f"{message}; {what}: {request.command.with_flags(flags, again=True)}")


def _name_numbers(listing: Listing, request: Request) -> Listing:
    """`--label-map` also names class folders that are all called by its ids."""
    label_map = request.rules.label_map
    if not label_map or not listing.classes or any(whole_number(name) not in label_map for name in listing.classes):
        return listing
    column = LabelColumn(lambda row: f"the folder {quoted(listing.classes[row])}")
    for name in listing.classes:
        column.add(name)
    labelling = column.finish(request.rules, request.report.warnings)
    labels = np.append(labelling.ids, -1)[listing.labels]
    return replace(listing, labels=labels, classes=labelling.classes, class_order=labelling.order)
