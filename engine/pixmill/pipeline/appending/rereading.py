"""Scans the sources of an existing dataset, by its stored description or by a proposal that matches its rows."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pixmill.base.display import counted, quoted
from pixmill.base.errors import SourceError
from pixmill.base.lookup import find_last, is_among
from pixmill.pipeline import stamps
from pixmill.pipeline.appending.existing import ExistingRows, base_name
from pixmill.pipeline.appending.recorded_edits import as_edited
from pixmill.pipeline.run_context import Sources
from pixmill.settings.recipe import Recipe
from pixmill.sources.description.parts import holders_of_roots, joined, parts_of, with_roots
from pixmill.sources.description.syntax import Description
from pixmill.sources.listing import Listing
from pixmill.sources.report import UNMATCHED, ScanReport
from pixmill.store.manifest import Manifest

_READING_FLAGS = ("labels", "masks", "layout", "source_splits")


def reread(
    sources: Sources, existing: ExistingRows, recipe: Recipe, classes: Collection[str]
) -> tuple[Listing, ScanReport]:
    """Scan `sources` in the way that they were read when the dataset was made.

    A description that the user wrote always applies. A proposed one applies to its own sources, as long as it still
    matches them.
    """
    manifest = existing.manifest
    is_restated = any(map(sources.keywords.get, _READING_FLAGS))
    if not is_restated and (parts := _stored_parts(manifest, sources.named())):
        if manifest.is_described:
            return sources.scan(recipe, classes, parts)
        with suppress(SourceError):
            listing, report = sources.scan(recipe, classes, parts)
            if not report.ignored[UNMATCHED] and _rows_of(listing, existing)[0].size:
                return listing, report
    if manifest.description or not sources.named().keys() & {*manifest.sources}:
        return sources.scan(recipe, classes)
    return _scan_to_match_rows(sources, existing, recipe, classes)


def _stored_parts(manifest: Manifest, named: dict[str, Path]) -> list[Description] | None:
    """Return the stored parts for these sources, or None if one has none that can be read again."""
    by_name: dict[str, list[Description]] = {}
    for part in parts_of(manifest.description) if manifest.description else ():
        by_name.setdefault(part["root"], []).append(part)
    forms = {repr([{**part, "root": ""} for part in own]): own for own in by_name.values()}
    common = next(iter(forms.values())) if manifest.is_described and len(forms) == 1 else None
    parts = []
    for name, path in named.items():
        own = by_name.get(name, common)
        if not own or any(any(holders_of_roots(part)) for part in own):
            if manifest.is_described and not (path / "pixmill.yaml").exists():
                raise SourceError(
                    f"the dataset's description does not say how to read {quoted(name)} alone; "
                    "pass a description of it as SRC"
                )
            return None
        parts += [{**part, "root": str(path)} for part in own]
    return parts


def _rows_of(listing: Listing, existing: ExistingRows) -> Any:
    """Return pairs of an entry and the row that has its path, in a source of its name."""
    ours = stamps.hash_paths(listing.keys, listing.source_ids, listing.sources)
    sources, names = existing.detail("source"), existing.manifest.sources
    theirs = stamps.hash_paths(existing.keys, sources, names, existing.key_hashes)
    is_known = np.array([base_name(name) in listing.sources for name in names], bool)[sources]
    rows = find_last(ours, np.where(is_known, theirs, 0))
    return np.stack([np.flatnonzero(rows >= 0), rows[rows >= 0]])


def _scan_to_match_rows(
    sources: Sources, existing: ExistingRows, recipe: Recipe, classes: Collection[str]
) -> tuple[Listing, ScanReport]:
    """Scan with the first proposal that reproduces the rows' keys and labels, for a dataset with no description."""
    faults = []
    for each in _proposals(recipe, existing.manifest):
        try:
            listing, report = sources.scan(each, classes, [])
            for parts in () if report.is_described else _lenient(report.parts, existing.manifest):
                with suppress(SourceError):
                    other = sources.scan(each, classes, parts)
                    if _fit(other[0], existing) > _fit(listing, existing):
                        listing, report = other
        except SourceError as error:
            faults.append(error)
            continue
        if report.is_described or not (reason := _difference(listing, existing, bool(sources.keywords.get("sync")))):
            return listing, report
        faults.append(
            SourceError(
                f"the dataset was made by an older pixmill, and this one reads its source otherwise: {reason}. Append "
                "a description that gives the same keys and labels (`inspect --describe` prints one to edit), or "
                "convert anew"
            )
        )
    raise faults[0]


def _lenient(parts: Sequence[Description], manifest: Manifest) -> Iterator[list[Description]]:
    """Yield variants of `parts` that read a source as older releases did.

    Those knew fewer kinds of split list, and took an image with no box file for a background.
    """

    def undivided(part: Description) -> Description:
        rest = {key: value for key, value in part.items() if key not in ("split", "tables")}
        return rest | {
            "tables": {name: own for name, own in part.get("tables", {}).items() if f"{{{name}." in repr(rest)}
        }

    if not manifest.source_has_splits and any("split" in part for part in parts):
        yield (parts := [*map(undivided, parts)])
    if any("boxes" in part.get("targets", ()) and "missing" not in part["targets"]["boxes"] for part in parts):
        yield [
            {
                **part,
                "targets": {name: {**own, "missing": "background"} for name, own in part.get("targets", {}).items()},
            }
            for part in parts
        ]


def _fit(listing: Listing, existing: ExistingRows) -> tuple[int, bool]:
    return len(_rows_of(listing, existing)[0]), bool((listing.splits >= 0).any()) == existing.manifest.source_has_splits


def _proposals(recipe: Recipe, manifest: Manifest) -> Iterator[Recipe]:
    yield recipe
    if manifest.kind.is_the_label and recipe.layout == "auto":
        yield (
            replace(recipe, layout="classes")
            if manifest.classes
            else replace(recipe, source=replace(recipe.source, label_pattern="()"))
        )


def _difference(listing: Listing, existing: ExistingRows, may_relabel: bool) -> str:
    entries, rows = _rows_of(listing, existing)
    if not len(rows):  # No key matches, so any file in the stamp cache has changed its key.
        known = is_among(stamps.identify(listing), stamps.read(existing.out)["identity"])
        return (
            f"{quoted(listing.keys[int(known.argmax())])} has another key in it" if 2 * known.sum() > len(known) else ""
        )
    if not listing.targets.kind.is_the_label or not existing.manifest.kind.is_the_label:
        return ""
    edited = as_edited(listing, existing.edits, ScanReport())[0]
    labels, had = existing.class_ids(edited)[edited.labels[entries]], existing.labels[rows]
    differs = (labels != had) & existing.is_real[rows] & ~np.isin(rows, existing.relabelled_rows)
    differs &= (labels >= 0) | (
        not listing.classes and not existing.manifest.source_has_splits and len(rows) < len(listing)
    )
    if not differs.any() or (may_relabel and 2 * differs.sum() <= len(differs)):
        return ""
    first = quoted(existing.keys[int(rows[differs.argmax()])])
    return f"{counted(int(differs.sum()), 'row')} would get another label, such as {first}"


def described(
    manifest: Manifest, report: ScanReport, own_names: Sequence[str] = (), names: Sequence[str] = ()
) -> Manifest:
    """Return the manifest with the description that a scan has used. The dataset calls its `own_names` by `names`."""
    if not report.parts:
        return manifest
    renamed = dict(zip(own_names, names, strict=True))
    new = [*parts_of(with_roots(report.parts, {root: renamed.get(name, name) for root, name in report.names.items()}))]
    roots = {part["root"] for part in new}
    old = [
        part for part in (parts_of(manifest.description) if manifest.description else ()) if part["root"] not in roots
    ]
    return replace(
        manifest, description=joined([*old, *new]), is_described=manifest.is_described or report.is_described
    )
