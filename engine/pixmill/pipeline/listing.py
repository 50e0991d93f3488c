"""Turns a request and its sources into the recipe and the entries that a conversion decodes."""

from collections.abc import Iterable
from dataclasses import replace

from pixmill.base.display import counted
from pixmill.base.errors import SourceError
from pixmill.pipeline.appending.existing import ExistingRows
from pixmill.pipeline.appending.rereading import reread
from pixmill.pipeline.decode.probing import probe_bands
from pixmill.pipeline.lineage import Lineage, inherited_exclusions
from pixmill.pipeline.run_context import Sources
from pixmill.pipeline.selection import select
from pixmill.settings.recipe import Recipe
from pixmill.settings.request import RecipeRequest
from pixmill.sources.exclusion import find_named
from pixmill.sources.listing import Listing
from pixmill.sources.report import ScanReport
from pixmill.store.excluded import IGNORED_AS, Excluded
from pixmill.targets.fields import columns_of, further_of
from pixmill.targets.kinds import check_flags, first_kind, kind_of
from pixmill.targets.protocol import Kind


def recipe_for(request: RecipeRequest, kind: Kind, columns: Iterable[str] = (), further: Iterable[Kind] = ()) -> Recipe:
    """Return the recipe for a source that turns out to have fields of these kinds, and these kept `columns`.

    The kind that needs the largest rows chooses the size and the fit, where the user names none.
    """
    kind = kind_of(request.task) if request.task else kind
    largest = max([kind, *further], key=lambda each: each.size)
    recipe = request(request.task or kind.task, largest.size, largest.fit)
    return replace(recipe, source=replace(recipe.source, keep_columns=recipe.source.keep_columns or tuple(columns)))


def recipe_of(request: RecipeRequest, listing: Listing) -> Recipe:
    """Return the complete recipe for `listing`. Raises `SourceError` if it lacks the targets that were asked for."""
    further = [field.kind for field in further_of(listing.targets).values()]
    recipe = recipe_for(request, listing.targets.kind, columns_of(listing.targets), further)
    if (kind := first_kind(recipe)) is not listing.targets.kind:
        raise SourceError(f"the source gives no {kind.plural}, which --task asks for; {kind.source_hint}")
    if request.like is None and recipe.scales is None:
        recipe = replace(recipe, scales=())
    if request.like is None and recipe.deep:
        recipe = probe_bands(listing, recipe)
    recipe = listing.targets.settled(replace(recipe, field_name=listing.field_name), listing)
    check_flags(recipe)
    return recipe


def list_sources(
    sources: Sources, recipe: Recipe, lineage: Lineage, existing: ExistingRows | None = None
) -> tuple[Listing, Excluded, ScanReport]:
    """Return the entries that a conversion decodes. `existing` is the dataset that it has already made."""
    if existing and not existing.manifest.description:
        listing, report = reread(sources, existing, recipe, lineage.known_classes)
    else:
        listing, report = sources.scan(recipe, lineage.known_classes)
    listing, excluded = select(lineage.listing(listing, report), recipe, report), Excluded.none()
    named = find_named(listing.keys, sources.unwanted, report.warnings)
    if named.any():
        if named.all():
            raise SourceError(f"--exclude names all {counted(len(listing), 'image')}; list only those to leave out")
        report.ignored[IGNORED_AS] += int(named.sum())
        listing, excluded = listing.take(~named), Excluded.of(listing.keys[named], listing.source_ids[named])
    return listing, inherited_exclusions(report, excluded), report
