"""The labels and splits that come from elsewhere than folders: the images' names, and tables."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pixmill.base.errors import UsageError
from pixmill.sources.folder_labels import tell_of_classes
from pixmill.sources.fs.tree import Tree
from pixmill.sources.layout import Layout
from pixmill.sources.listing import Listing
from pixmill.sources.name_labels import label_by_pattern, split_by_names
from pixmill.sources.nearby import Place, papers_in, places_beside, root_of
from pixmill.sources.patients import group_by_patient
from pixmill.sources.readers.source import Request
from pixmill.sources.rivals import refuse_masked_classes, without_masks
from pixmill.sources.unopened import doubt_shut_archives


def label_images(
    listing: Listing,
    sources: Mapping[Path, Tree | None],
    layouts: Sequence[Layout],
    tables: Mapping[Path, int],
    request: Request,
    only_listed: bool,
) -> Listing:
    """`layouts` are those of the sources that are plain trees. `tables` are the user's, each with its split or -1."""
    recipe, report, options = request.recipe, request.report, request.recipe.source
    are_plain = len(layouts) == len(sources)
    doubt = next((layout.doubt for layout in layouts if layout.doubt and not options.label_pattern), None)
    doubt = None if request.reads_cells else doubt
    if doubt and not tables:
        raise doubt
    refuse_masked_classes(listing, sources, request)
    if are_plain and recipe.reading > 1 and recipe.layout != "classes" and not tables:
        listing = without_masks(listing, sources, request)
    if options.label_pattern:
        if not listing.targets.kind.is_the_label:
            raise UsageError("--label-pattern gives each image one class, and the source has boxes; pass --no-boxes")
        listing = label_by_pattern(listing, options.label_pattern, request.rules, report)
    if are_plain and recipe.reading > 1:
        listing = split_by_names(listing, report)

    roots = [*map(root_of, sources)]
    trees = {root: tree for root, tree in zip(roots, sources.values(), strict=True) if tree}
    whole = [Place(path, root_of(path), tree.others) for path, tree in sources.items() if tree]
    beside = places_beside(sources) if are_plain else ()
    used = [reading.files for reading in report.readings]
    places = [place for each in (*whole, *beside) if len((place := replace(each, files=papers_in(each, used))).files)]
    has_flags = any((options.image_column, options.target_columns, options.split_column, options.group_column))
    if listing.masks and (options.target_columns or (has_flags and not tables)):
        raise UsageError("beside masks, a table gives only splits, groups and kept columns; name it with --labels")
    if listing.targets.kind.task == "detect" and not tables:
        has_cells = any("CSV" in reading.reader for reading in report.readings)
        if options.group_column or (has_flags and not has_cells):
            raise UsageError("the files of these boxes have no such column; leave the flag out, or use --group-by")
    if listing.masks and tables:
        request = replace(request, recipe=replace(recipe, source=replace(options, label_column="none")))
    if tables or places or (has_flags and are_plain):
        from pixmill.sources.tables.accounting import Accounts
        from pixmill.sources.tables.applying import Labeller

        accounts, labeller = Accounts(trees, places, request), Labeller(listing, roots, request)
        if are_plain or tables:
            listing, has_labels = accounts.label(labeller, tables, whole, only_listed)
            if listing.masks:
                listing = replace(listing, classes=labeller.listing.classes, class_order=labeller.listing.class_order)
            if doubt and not has_labels:
                raise doubt
            if are_plain and recipe.reading > 2 and len(listing) < len(labeller.listing):
                listing = split_by_names(listing, report)
        else:
            if recipe.reading > 1 and not listing.targets.kind.is_the_label and (listing.splits < 0).all():
                labeller = Labeller(accounts.divide(labeller), roots, request)
            listing = accounts.tell_of_rest(labeller)
    if are_plain and listing.targets.kind.is_the_label:
        plain = {path: tree for path, tree in sources.items() if tree}
        if len(report.readings) == len(sources):  # No table was used, which would report the rows that lack a file.
            doubt_shut_archives(plain, layouts, request)
        tell_of_classes(listing, plain, layouts, request)
    if recipe.reading > 3 and not options.group_column:
        listing = group_by_patient(listing, [*filter(None, sources.values())], report)
    return listing
