"""Handles a conversion into a finished dataset: the same command changes nothing, and any other is refused."""

from dataclasses import replace

from pixmill.base.columns import TextColumn
from pixmill.base.display import counted, examples, printable
from pixmill.base.errors import RunError
from pixmill.pipeline.appending.changes import compare
from pixmill.pipeline.appending.exclusions import exclude_changes
from pixmill.pipeline.appending.existing import ExistingRows
from pixmill.pipeline.decode import resume
from pixmill.pipeline.lineage import Lineage
from pixmill.pipeline.listing import list_sources, recipe_for
from pixmill.pipeline.progress import Progress
from pixmill.pipeline.run_context import Sources
from pixmill.pipeline.summary import Summary
from pixmill.settings.options import Inputs
from pixmill.settings.request import RecipeRequest
from pixmill.sources.report import ScanReport
from pixmill.store.transaction import Transaction


def confirm_finished(
    inputs: Inputs, sources: Sources, transaction: Transaction, request: RecipeRequest, progress: Progress
) -> Summary:
    """Return the summary of a dataset that is up to date, or raise `RunError` with what differs."""
    existing, out = ExistingRows.read(transaction.out), printable(transaction.out)
    restart = transaction.restart_advice()
    lineage, kinds = Lineage.of(inputs.sources, request), existing.manifest.kinds.values()
    recipe = recipe_for(lineage.request, existing.manifest.kind, existing.manifest.columns or (), kinds)
    recipe = recipe.with_findings_of(existing.recipe)
    before, now = (resume.settings_of(each, {}) for each in (existing.recipe, lineage.stored(recipe)))
    if difference := "; ".join(
        [*resume.changed_settings(before, now), *lineage.differences(existing.manifests.values())]
    ):
        raise RunError(f"{out}: holds a dataset, but {difference}; choose another folder, or {restart}")
    listing, excluded, report = list_sources(sources, recipe, lineage, existing)
    progress.tell(listing, report)
    named, recorded = set(excluded.keys), set(existing.excluded.keys)
    if not (named <= recorded if existing.manifest.edits else named == recorded):
        raise RunError(
            f"{out}: holds a dataset, but --exclude left out {counted(len(existing.excluded), 'image')} and now names "
            f"{'other ones' if len(excluded) == len(existing.excluded) else f'{len(excluded):,}'}; delete rows with "
            f"`pixmill edit --exclude`, or {restart}"
        )
    # With `--like`, the listing already has the classes' current names.
    seen = ScanReport(
        datasets={**report.datasets, **({transaction.out: existing.snapshots[0]} if lineage.like else {})}
    )
    listing, changes = compare(listing, seen, existing, transaction.folder, replacing=True)
    changes = exclude_changes(changes, listing, existing, TextColumn.of(()), False, seen)[0]
    was_rejected = existing.has_rejected(listing.keys[changes.new])
    changes, doubtful = replace(changes, new=changes.new[~was_rejected]), changes.new[was_rejected]
    if difference := "; ".join(changes.describe(listing, existing).values()):
        raise RunError(
            f"{out}: holds a dataset, and the source differs from it: {difference}. Use `pixmill append`, or {restart}"
        )
    if len(doubtful):
        progress.warn(
            f"{counted(len(doubtful), 'rejected file')} may have been fixed "
            f"({examples(listing.keys[doubtful[:3]], len(doubtful))}); `pixmill append` tries again"
        )
    progress.note(f"{out} is up to date; nothing was changed")
    return progress.summary(transaction.out, existing.manifests)
