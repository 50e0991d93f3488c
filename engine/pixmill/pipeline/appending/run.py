"""Runs one append through its stages: scan, decode, place, merge and commit."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from pixmill.base.arrays import Ints
from pixmill.base.display import counted, printable, quoted
from pixmill.base.errors import RunError
from pixmill.base.hashing import hash_texts
from pixmill.base.lookup import find_last
from pixmill.base.observer import Observer
from pixmill.imaging import build
from pixmill.pipeline import stamps
from pixmill.pipeline.appending.changes import Changes, compare
from pixmill.pipeline.appending.exclusions import exclude_changes
from pixmill.pipeline.appending.existing import ExistingRows
from pixmill.pipeline.appending.intake import admit, within_limit
from pixmill.pipeline.appending.next_version import NextVersion
from pixmill.pipeline.appending.plan import Update, plan_version
from pixmill.pipeline.appending.rereading import described, reread
from pixmill.pipeline.decode import resume
from pixmill.pipeline.decode.rejects import check_losses
from pixmill.pipeline.decode.stage import DecodeRequest, Workers, decode_all
from pixmill.pipeline.merge.staging import stage_dataset
from pixmill.pipeline.progress import Progress
from pixmill.pipeline.run_context import Sources, open_run
from pixmill.pipeline.selection import select
from pixmill.pipeline.summary import Appended, Summary
from pixmill.settings.options import AppendOptions, Inputs, RunOptions
from pixmill.settings.recipe import Recipe
from pixmill.sources.listing import Listing
from pixmill.sources.report import ScanReport
from pixmill.store.excluded import Excluded
from pixmill.store.files import file_checksum
from pixmill.store.manifest import NAME, Manifest
from pixmill.store.rows.storages import expected_bytes
from pixmill.store.transaction import Transaction, output_bytes


def run_append(inputs: Inputs, out: Path, asked: AppendOptions, options: RunOptions, observer: Observer) -> Summary:
    """Add the sources' new images to the dataset in the local folder `out`, in one transaction."""
    with open_run("append", inputs, out, options, observer) as (sources, transaction, workers, progress):
        with progress.stage("scan"):
            existing = ExistingRows.to_change(out, "append to")
            existing.check_columns()
            stated, report = _scan(sources, existing, asked)
            listing, found = compare(stated, report, existing, transaction.folder, replacing=asked.sync)
            found, deleted, excluded = exclude_changes(found, listing, existing, sources.unwanted, asked.prune, report)
            progress.tell(stated, report)
            del stated
            own, firsts = np.unique(listing.source_ids, return_index=True)
            names = [listing.sources[each] for each in own], [found.sources[each] for each in found.source_ids[firsts]]
            latest = described(existing.manifest, report, *names)
            found = replace(found, new=within_limit(listing, found.new, existing))
            _report(progress, found, listing, existing, asked)
        changes = replace(
            found,
            changed=found.changed[:, : None if asked.sync else 0],
            moved=found.moved[:, : None if asked.sync else 0],
            vanished=np.union1d(found.vanished[: None if asked.prune else 0], deleted),
        )
        appended = Appended(0, found.changed.shape[1], found.moved.shape[1], len(found.vanished), existing.manifests)
        if asked.prune:
            progress.note(f"--prune deletes {len(changes.vanished):,} of {counted(len(existing), 'row')}")
        if not changes.describe(listing, existing):
            return _unchanged(progress, existing, appended, 0)

        if changes.changed.size or changes.vanished.size:  # The original of a dropped duplicate may be going.
            changes = replace(changes, new=np.union1d(changes.new, changes.copies))
        identities = stamps.identify(listing)
        listing = admit(listing, changes, existing, asked.new_classes)
        if asked.dry_run:
            progress.note("this was a dry run; nothing was changed")
            return replace(progress.summary(out, existing.manifests), appended=appended)
        in_place = not (changes.changed.size or changes.moved.size or changes.vanished.size) and _may_grow(existing)
        with progress.stage("decode"):
            recipe = _recipe(existing, asked)
            update, entries = _decode(existing, recipe, listing, changes, in_place, transaction, workers, progress)
        tried, outcomes = update.decoded.listing, update.decoded.outcomes
        check_losses(
            tried, outcomes, recipe, options.max_rejects, transaction.scratch, existing.has_rejected(tried.keys)
        )
        with progress.stage("place"):
            version = plan_version(existing, update)
            if not (version.placement.splits >= 0).any():
                raise RunError(f"{printable(out)}: no row would be left; leave out --prune")
            upcoming = NextVersion(existing, update, version)
            for warning in upcoming.warnings():
                progress.warn(warning)
        added = int(np.count_nonzero(version.placement.splits[len(existing) :] >= 0))
        if in_place and not added and list(upcoming.rejects()) == list(existing.snapshots[0].rejects()):
            transaction.clear()
            return _unchanged(progress, existing, appended, update.decoded.count)
        with progress.stage("merge"):
            datasets = dict(_stage(upcoming, latest, excluded, in_place, transaction, workers, progress))
        with progress.stage("commit"):
            fresh = stamps.of_outcomes(identities[entries], update.decoded.outcomes, version.placement.copies.entries)
            stamps.write(transaction.staged, stamps.read(out), changes.stamps, fresh)
            transaction.commit(in_place)
        summary = progress.summary(out, datasets, update.decoded.count, written=True)
        return replace(summary, appended=replace(appended, added=added))


def _unchanged(progress: Progress, existing: ExistingRows, appended: Appended, decoded: int) -> Summary:
    progress.note(f"there is nothing to add to {printable(existing.out)}; nothing was changed")
    return replace(progress.summary(existing.out, existing.manifests, decoded), appended=appended)


def _scan(sources: Sources, existing: ExistingRows, asked: AppendOptions) -> tuple[Listing, ScanReport]:
    stored, classes = existing.recipe, (*dict.fromkeys([*existing.manifest.classes, *existing.edits.classes]),)
    recipe = replace(
        stored,
        layout=asked.layout or ("classes" if stored.layout == "classes" else "auto"),
        classes=classes if stored.classes and not asked.new_classes else None,
        source=replace(stored.source, source_splits=asked.source_splits),
        limit_per_class=None,
    )
    listing, report = reread(sources, existing, recipe, classes)
    is_bare = listing.targets.kind.is_the_label and not listing.classes
    if asked.new_classes and is_bare and not existing.manifest.is_described and (listing.splits < 0).all():
        listing, report = sources.scan(replace(recipe, layout="classes"), classes)  # Its lone folder is the class.
    return select(listing, recipe, report, must_match=False), report


def _report(
    progress: Progress, changes: Changes, listing: Listing, existing: ExistingRows, asked: AppendOptions
) -> None:
    needs = {
        "changed": ("--sync", asked.sync),
        "moved": ("--sync", asked.sync),
        "vanished": ("--prune", asked.prune),
    }
    for name in changes.sources[len(existing.manifest.sources) :]:
        if name not in listing.sources:
            progress.note(f"the source shares too little with its namesake, and counts as {quoted(name)}")
    for kind, phrase in changes.describe(listing, existing).items():
        flag, is_applied = needs.get(kind, ("", True))
        if is_applied:
            progress.note(phrase)
        else:
            progress.warn(f"{phrase}; the dataset keeps what it had, unless you pass {flag}")


def _may_grow(existing: ExistingRows) -> bool:
    """Return whether the row files can be extended in place.

    A file that is linked from elsewhere, as by `cp -al`, belongs to another copy too.
    """
    return all(not path.is_symlink() and path.stat().st_nlink == 1 for path in existing.row_files)


def _recipe(existing: ExistingRows, asked: AppendOptions) -> Recipe:
    """Return the dataset's recipe. Masks are stored as they lie, so `--upright-masks` can change no old row."""
    if asked.upright_masks is None or not existing.manifest.storage.fields:
        return existing.recipe
    return replace(existing.recipe, upright_masks=asked.upright_masks)


def _decode(
    existing: ExistingRows,
    recipe: Recipe,
    listing: Listing,
    changes: Changes,
    in_place: bool,
    transaction: Transaction,
    workers: Workers,
    progress: Progress,
) -> tuple[Update, Ints]:
    """Decode the new and changed entries. Return the update, and the index in `listing` of each decoded entry."""
    entries, manifest = np.union1d(changes.new, changes.changed[0]), existing.manifest
    decoders = {name: version for name, version in build.available().items() if name in manifest.decoders}
    if decoders != manifest.decoders and len(entries):
        progress.warn(
            f"the dataset was made with {'; '.join(manifest.decoders.values())}, and this run has "
            f"{'; '.join(decoders.values())}: new rows may differ slightly from what that build would give"
        )
    part, cifar = listing.take(entries), [each.has_cifar for each in existing.manifests.values()]
    old = [int(existing.extents(number).lengths.sum()) for number in range(len(cifar))]
    lengths = np.add(old, expected_bytes(recipe, part.total_sizes)).tolist()
    key_bytes = len(existing.keys.blob) + len(part.keys.blob)
    output = output_bytes(lengths, cifar, len(existing) + len(part), key_bytes) - in_place * sum(old)
    basis = file_checksum(existing.snapshots[0].folder / NAME).sha256[:16]
    ordered = resume.resume_or_begin(
        transaction, part, recipe, decoders, "append", workers.options.restart, dataset=basis
    )
    wanted = DecodeRequest(ordered, recipe, decoders, output, old_rows=len(existing))
    decoded = decode_all(wanted, transaction, workers, progress)
    entries = entries[find_last(decoded.key_hashes, hash_texts(part.keys))]
    replaced = np.append(changes.changed[1], -1)[find_last(entries, changes.changed[0])]
    return Update(decoded, replaced, listing.take(changes.moved[0]), changes.moved[1], changes.vanished), entries


def _stage(
    upcoming: NextVersion,
    latest: Manifest,
    excluded: Excluded,
    in_place: bool,
    transaction: Transaction,
    workers: Workers,
    progress: Progress,
) -> Iterator[tuple[Path, Manifest]]:
    if in_place:
        transaction.begin_growing()
    listing, recipe = upcoming.update.decoded.listing, upcoming.update.decoded.recipe
    for number, old in enumerate(upcoming.existing.manifests.values()):
        template = replace(old, recipe=recipe, sources=listing.sources, classes=listing.classes)
        template = replace(template, description=latest.description, is_described=latest.is_described)
        contents, rows = upcoming.contents(number, excluded), upcoming.sources(number, workers.governor.spare(0))
        unmoved = upcoming.unmoved(number)
        yield stage_dataset(
            transaction, template, contents, rows, progress, cifar=old.has_cifar, in_place=in_place, unmoved=unmoved
        )
