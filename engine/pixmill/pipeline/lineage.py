"""The settings and records that a conversion inherits from the `--like` dataset and from datasets among its sources."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from pixmill.base.arrays import Mask
from pixmill.base.columns import TextColumn
from pixmill.base.display import printable
from pixmill.base.errors import UsageError
from pixmill.base.lookup import is_among
from pixmill.pipeline.like import list_like, read_like, request_like
from pixmill.settings.recipe import SPLITS, Recipe, Size, SourceOptions, flag
from pixmill.settings.request import RecipeRequest
from pixmill.sources.listing import Listing
from pixmill.sources.report import ScanReport
from pixmill.store.consistent_reads import read_manifests
from pixmill.store.edits import Edits
from pixmill.store.excluded import Excluded
from pixmill.store.manifest import Manifest, dataset_name, has_manifest
from pixmill.store.own_splits import is_held_out_by_source
from pixmill.store.snapshot import Snapshot

_FOR_ALL_ROWS = ("group_by", "dedupe", "exif", "background", "bit_depth", "value_range", "alpha", "srgb")
_SCALE_FLAGS = {"bit_depth", "value_range"}
_FOR_LATER_ROWS = ("split", "layout", "classes", "limit_per_class", "min_size", "max_aspect", "source")
"""Settings that a source dataset's rows have already passed. They are only stored, for later appends."""


@dataclass(frozen=True)
class Lineage:
    """What a conversion inherits from the `--like` dataset and from its `parents`, the datasets among its sources."""

    request: RecipeRequest
    """The request, with the inherited settings."""
    like: dict[Size, Manifest]
    parents: list[Manifest]
    later: dict[str, Any]
    model: Snapshot | None = None
    """The train split of the dataset that `--like` names, at the first size."""

    @staticmethod
    def of(sources: Iterable[Path], request: RecipeRequest) -> Lineage:
        found = [read_manifests(path) for path in sources if has_manifest(path)]
        parents = [manifest for each in found for manifest in each.values()]
        recipe, settled = request.recipe, set(request.named)
        settled |= {"source"} if replace(recipe.source, keep_columns=None) != SourceOptions() else set()
        settled |= {"dedupe"} if recipe.keep_rejects else set()
        settled |= {"group_by"} if recipe.source.group_column else set()
        settled |= _SCALE_FLAGS if settled & _SCALE_FLAGS else set()
        shapes = [(*each.size, *size) for each in parents for size in recipe.sizes]
        keeps_shape = not recipe.pack and all(width * down == height * across for width, height, across, down in shapes)
        taken = _agreed(parents, {*_FOR_ALL_ROWS, *("fit", "padding") * keeps_shape} - settled)
        taken |= _pixel_findings(parents)
        later = _agreed(parents, {*_FOR_LATER_ROWS} - settled, strict=False)
        named, request = request.named, replace(request, recipe=replace(recipe, **taken))
        if request.like is None:
            return Lineage(replace(request, named=named | taken.keys()), {}, parents, later)
        asked = request_like(request, like := read_like(request.like))
        folders = {manifest.size: folder for folder, manifest in read_manifests(request.like).items()}
        model = Snapshot.open(folders[asked.recipe.sizes[0]], lambda manifest: manifest.splits.keys() & {"train"})
        return Lineage(asked, like, parents, later, model)

    @property
    def known_classes(self) -> tuple[str, ...]:
        return next((each.classes for each in self.like.values()), ())

    def listing(self, listing: Listing, report: ScanReport) -> Listing:
        if self.request.like is None:
            return listing
        model = next(iter(self.like.values()))
        folder = self.request.like / (dataset_name(model.recipe, model.size) if len(self.like) > 1 else "")
        return list_like(listing, report, model, folder)

    def stored(self, recipe: Recipe) -> Recipe:
        own, stored = recipe.source, replace(recipe, **self.later)
        source = replace(stored.source, keep_columns=own.keep_columns, source_splits=own.source_splits)
        return replace(stored, source=source)

    def template(self, manifest: Manifest) -> Manifest:
        manifest = replace(manifest, recipe=self.stored(manifest.recipe))
        if self.parents:
            has_own = any(each.source_has_splits for each in self.parents)
            edits = next((each.edits for each in self.parents if each.edits), None)
            manifest = replace(manifest, source_has_splits=has_own and manifest.source_has_splits, edits=edits)
        if self.request.like is not None:
            model, name = self.like[manifest.size], self.request.like.resolve().name
            edits = Edits(model.edits.classes) if model.edits else manifest.edits
            return replace(manifest, like=name, moments=model.moments, edits=edits)
        lender = next((each for each in self.parents if each.like), None)
        if lender and (lender.size, lender.shape, len(self.parents)) == (manifest.size, manifest.shape, 1):
            return replace(manifest, like=lender.like, moments=lender.moments)
        return manifest

    def differences(self, manifests: Iterable[Manifest]) -> list[str]:
        """Return how a finished dataset's statistics and classes differ from what `--like` would give."""
        for manifest in manifests:
            model = self.like.get(manifest.size)
            if model and (not manifest.like or (model.moments, model.classes) != (manifest.moments, manifest.classes)):
                return [f"it lacks the classes, mean and std that {printable(self.request.like or '')} has"]
            if manifest.like and not model and not self.parents:
                return [f"it was made with --like {printable(manifest.like)}"]
        return []


def _pixel_findings(parents: Sequence[Manifest]) -> dict[str, Any]:
    """Return the value scales and TIFF alpha handling on which the datasets agree. Others are detected again."""
    found = {name: {getattr(each.recipe, name) for each in parents} - {None, ()} for name in ("scales", "tiff_alpha")}
    return {name: values.pop() for name, values in found.items() if len(values) == 1}


def _agreed(parents: Sequence[Manifest], names: set[str], strict: bool = True) -> dict[str, Any]:
    """Return the non-default value of each setting in `names` on which the datasets agree.

    With `strict`, a conflict raises `UsageError`.
    """
    agreed = {}
    for name in sorted(names):
        values = {getattr(each.recipe, name) for each in parents} - {getattr(Recipe, name)}
        if len(values) == 1:
            agreed[name] = values.pop()
        elif values and strict:
            raise UsageError(f"the datasets were made with different {flag(name)}; pass the one that is to hold")
    return agreed


def inherited_exclusions(report: ScanReport, own: Excluded) -> Excluded:
    """Return `own` together with the source datasets' exclusions, so that what they left out stays out."""
    parts = [(snapshot.excluded(), report.numbers[path].start) for path, snapshot in report.datasets.items()]
    keys = TextColumn.concatenate([own.keys, *(part.keys for part, _ in parts)])
    return Excluded(keys, np.concatenate([own.sources, *(part.sources + first for part, first in parts)]))


def is_stated(listing: Listing, report: ScanReport) -> Mask:
    """Return which entries their source put into val or test, not counting pixmill's own earlier random splits."""
    stated = listing.splits > 0
    for snapshot in report.datasets.values():
        for name in snapshot.splits.keys() - {"train"}:
            details = snapshot.splits[name].columns.details
            is_own = is_held_out_by_source(
                snapshot.manifest, np.full(len(details), SPLITS.index(name)), details["flags"]
            )
            stated &= ~is_among(listing.contents, details["content"][~is_own])
    return stated


def inherited_corrections(report: ScanReport) -> dict[str, str]:
    return {key: was for snapshot in report.datasets.values() for key, was in snapshot.relabelled().items()}
