"""`--like`: converts further data with the settings and class ids of a reference dataset, to suit its model."""

import json
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from pixmill.base.display import counted, examples, natural_key, printable
from pixmill.base.errors import SourceError, UsageError
from pixmill.pipeline.appending.recorded_edits import as_edited
from pixmill.settings.recipe import Size, flag
from pixmill.settings.request import RecipeRequest
from pixmill.sources.listing import Listing
from pixmill.sources.report import ScanReport
from pixmill.store.consistent_reads import read_consistently, read_manifests
from pixmill.store.edits import Edits
from pixmill.store.manifest import Manifest
from pixmill.store.snapshot import Snapshot
from pixmill.targets.kinds import FOUND_UNASKED

_OWN = {
    *("layout", "source", "classes", "limit_per_class", "split", "group_by", "dedupe", "seed", "shuffle"),
    *("keep_rejects", "min_size", "max_aspect", "max_pixels", "format"),
}
"""The settings that choose images and their splits, which `--like` does not copy. All others shape the rows."""


def read_like(path: Path) -> dict[Size, Manifest]:
    """Return the verified manifests of the reference dataset, by size."""

    def read() -> dict[Size, Manifest]:
        manifests = read_manifests(path)
        for folder, manifest in manifests.items():
            Snapshot(folder, manifest, {}).check_manifest()
        return {manifest.size: manifest for manifest in manifests.values()}

    found = read_consistently(path, read)
    if not all(manifest.moments.count for manifest in found.values()):
        raise UsageError(f"{printable(path)}: has no train split, and so no mean and std; give --like one that has")
    return found


def request_like(request: RecipeRequest, like: dict[Size, Manifest]) -> RecipeRequest:
    """Return the request with the reference dataset's settings.

    Raises `UsageError` if the user gave a different one.
    """
    model = next(iter(like.values()))
    recipe = replace(model.recipe, sizes=tuple(size for size in model.recipe.sizes if size in like))
    taken = {name: getattr(recipe, name) for name in asdict(recipe).keys() - _OWN}
    named = request.named | ({"task"} if request.task else set())
    for name, value in {**taken, "classes": model.classes}.items():
        if name in named and getattr(request.recipe, name) != value:
            raise UsageError(
                printable(f"--like takes {flag(name)} from {request.like}, which has {json.dumps(value)[:200]}; ")
                + f"leave out {flag(name)}"
            )
    if "format" not in named:
        taken["format"] = recipe.format
    asked = None if model.kind is FOUND_UNASKED or recipe.cuts_out else model.kind.name
    return replace(
        request,
        recipe=replace(request.recipe, **taken),
        named=request.named | (set() if recipe.pack else {"sizes", "fit"}),
        crops=recipe.cuts_out,
        asked=asked,
    )


def list_like(listing: Listing, report: ScanReport, model: Manifest, shown: Path) -> Listing:
    """Return the listing with the reference dataset's classes and ids."""
    listing, is_barred = as_edited(listing, Edits((model.edits or Edits()).classes), report)
    if is_barred.all():
        raise SourceError(f"{printable(shown)}: has dropped every class that the source has; choose another source")
    if barred := int(is_barred.sum()):
        report.ignored["of a dropped class"] += barred
        report.warnings.append(f"left out {counted(barred, 'image')} of a class that {printable(shown)} has dropped")
        listing = listing.take(~is_barred)
    if odd := listing.further_fields().keys() ^ model.fields.keys():
        raise SourceError(
            f"{printable(shown)} and the source differ in the field {min(odd)!r}; describe the same targets"
        )
    further = {
        name: _with_class_ids(own, model.fields[name].classes, shown, name)
        for name, own in listing.further_fields().items()
    }
    return _with_class_ids(listing, model.classes, shown).with_fields(further)


def _with_class_ids(listing: Listing, classes: tuple[str, ...], shown: Path, further: str = "") -> Listing:
    """Return the listing with the ids of `classes` in its first field."""
    used = np.unique(listing.targets.shown_classes(listing.labels).values)
    if unknown := sorted({listing.classes[label] for label in used} - {*classes}, key=natural_key):
        names, label_map = examples(unknown, len(unknown), 10), printable(shown / "label_map.json")
        advice = (
            f"if the numbers are its ids, pass --label-map {label_map}"
            if all(map(str.isdigit, unknown))
            else f"fix the name, or leave such images out with --classes {label_map}"
        )
        if further:  # Those flags concern the first field alone.
            names, advice = f"{names} in the field {further!r}", "fix the name, or `exclude` such images"
        raise SourceError(f"{printable(shown)}: has no class {names}, so its model cannot know it; {advice}")
    listing = listing.with_classes(classes)
    if listing.targets.kind.matrix:  # It needs a column even for a class that the source never names.
        listing = replace(listing, targets=listing.targets.renumbered(np.arange(len(classes))))
    return listing
