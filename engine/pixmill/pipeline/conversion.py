"""Runs one conversion through its stages: scan, decode, place, merge and commit."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from pixmill.base.arrays import Hashes, Ints, Records
from pixmill.base.columns import sorted_distinct
from pixmill.base.display import printable
from pixmill.base.errors import RunError
from pixmill.base.observer import Observer
from pixmill.imaging import build
from pixmill.pipeline import stamps
from pixmill.pipeline.advice import decoder_advice, deep_advice, large_rows_advice
from pixmill.pipeline.appending.rereading import described
from pixmill.pipeline.decode import resume
from pixmill.pipeline.decode.measure import total_sums
from pixmill.pipeline.decode.order import final_order
from pixmill.pipeline.decode.rejects import check_losses, describe_rejects
from pixmill.pipeline.decode.shards import pixel_digests
from pixmill.pipeline.decode.stage import DecodedShards, DecodeRequest, decode_all
from pixmill.pipeline.lineage import Lineage, inherited_corrections, is_stated
from pixmill.pipeline.listing import list_sources, recipe_for, recipe_of
from pixmill.pipeline.merge.follower import Follower, in_final_order, is_worth_following
from pixmill.pipeline.merge.shard_rows import draining
from pixmill.pipeline.merge.staging import stage_dataset
from pixmill.pipeline.placement.dataset_warnings import dataset_warnings, reference_warnings
from pixmill.pipeline.placement.fitting import fit_targets
from pixmill.pipeline.placement.place import Candidates, Placement, place
from pixmill.pipeline.placement.report import reject_rows
from pixmill.pipeline.progress import Progress
from pixmill.pipeline.run_context import open_run
from pixmill.pipeline.summary import Summary
from pixmill.pipeline.train_overlap import training_digests
from pixmill.pipeline.up_to_date import confirm_finished
from pixmill.settings.options import Inputs, RunOptions
from pixmill.settings.recipe import Size
from pixmill.settings.request import RecipeRequest
from pixmill.store.batches import wants_batches
from pixmill.store.manifest import Manifest, Moments
from pixmill.store.metadata import Reports
from pixmill.store.own_splits import split_flags
from pixmill.store.reference import is_trained_on
from pixmill.store.rows.storages import expected_bytes, layer_numbers
from pixmill.store.split import PLACEHOLDER
from pixmill.store.transaction import output_bytes
from pixmill.store.writer import Contents
from pixmill.targets.kinds import FOUND_UNASKED
from pixmill.targets.protocol import Targets


def run_conversion(
    inputs: Inputs, out: Path, request: RecipeRequest, options: RunOptions, observer: Observer
) -> Summary:
    """Convert the sources into the local folder `out`, continuing an interrupted run if there is one."""
    with (
        open_run("convert", inputs, out, options, observer) as (sources, transaction, workers, progress),
        ExitStack() as stack,
    ):
        if transaction.datasets() and not options.restart and not resume.is_interrupted(transaction, "convert"):
            return confirm_finished(inputs, sources, transaction, request, progress)
        transaction.refuse_unrelated_files()
        with progress.stage("scan"):
            lineage = Lineage.of(inputs.sources, request)
            decoders = build.choose(lineage.request.recipe)
            listing, excluded, report = list_sources(sources, recipe_for(lineage.request, FOUND_UNASKED), lineage)
            progress.tell(listing, report)
            if any(model.decoders != decoders for model in lineage.like.values()):
                progress.warn("--like names a dataset of another decoder build, so pixels may differ slightly")
        recipe, reports = (
            recipe_of(lineage.request, listing),
            Reports(excluded=excluded, relabelled=inherited_corrections(report)),
        )
        cifar = wants_batches(recipe, len(listing), progress.warn)
        if not request.like and (advice := large_rows_advice(recipe, len(listing), cifar)):
            progress.note(advice)
        if advice := deep_advice(recipe):
            progress.note(advice)
        if advice := decoder_advice(recipe, decoders):
            progress.note(advice)
        output = output_bytes(expected_bytes(recipe, listing.total_sizes), cifar, len(listing), len(listing.keys.blob))
        with progress.stage("decode"), ThreadPoolExecutor(1) as aside:
            # Another dataset's rows affect the placement, and the follower cannot predict that.
            is_alone, spare = not (lineage.like or report.datasets), workers.governor.spare(workers.pool.local_workers)
            if follows := is_alone and is_worth_following(listing, recipe, spare):
                listing = in_final_order(listing, recipe)
            listing = resume.resume_or_begin(transaction, listing, recipe, decoders, "convert", options.restart)
            follower = stack.enter_context(Follower(transaction, listing, recipe, cifar)) if follows else None
            wanted = DecodeRequest(listing, recipe, decoders, output, gives_back=True, consumer=follower)
            identities = aside.submit(stamps.identify, listing)
            decoded = decode_all(wanted, transaction, workers, progress)
        if decoded.outcomes["fault"].all():
            stack.close()
            message = f"no image could be kept, of {len(listing):,}. {describe_rejects(listing.keys, decoded.outcomes)}"
            transaction.clear()
            raise RunError(message)
        check_losses(decoded.listing, decoded.outcomes, recipe, options.max_rejects, transaction.scratch)
        with progress.stage("place"):
            digests = [snapshot.reference() for snapshot in report.datasets.values()]
            digests += [training_digests(lineage.model, decoded)] if lineage.model else []
            reference = np.asarray(sorted_distinct(np.concatenate([np.zeros(0, np.uint64), *digests])), np.uint64)
            placement, targets = _place(decoded, reference, bool(lineage.like), progress)
        if not ((placement.splits >= 0) & ~placement.placeholders).any():
            transaction.clear()
            raise RunError(
                f"{printable(request.like or (*inputs.sources, out)[0])}: every image of the source was trained on, "
                "so none is left to test with; choose other images, or pass --split train to convert these as "
                "training data"
            )
        first = lineage.template(_template(decoded, decoders, 0))
        flags = split_flags(first, placement.splits, is_stated(decoded.listing, report))
        reports = replace(reports, reference=reference)
        datasets: dict[Path, Manifest] = {}
        with progress.stage("merge"), ThreadPoolExecutor(1) as aside:
            written = follower.finish(placement, partial(progress.advance, "merge")) if follower else {}
            stamping = aside.submit(_write_stamps, transaction.staged, identities.result(), decoded, placement)
            for number, contents in enumerate(_contents(decoded, placement, flags, targets, reports)):
                template, memory = lineage.template(_template(decoded, decoders, number)), workers.governor.spare(0)
                template = described(template, report)
                layers = layer_numbers(recipe, template.size)
                rows = [
                    written.get(each) or draining(decoded, each, memory, transaction.keep_staged) for each in layers
                ]
                datasets.update([stage_dataset(transaction, template, contents, rows, progress, cifar=cifar[number])])
            stamping.result()
        with progress.stage("commit"):
            transaction.commit(afresh=True)
        return progress.summary(out, datasets, decoded.count, written=True)


def _place(
    decoded: DecodedShards, reference: Hashes, is_like: bool, progress: Progress
) -> tuple[Placement, list[Targets]]:
    listing, outcomes, recipe = decoded.listing, decoded.outcomes, decoded.recipe
    columns = listing.labels, listing.splits, listing.groups, pixel_digests(outcomes, recipe), outcomes["fault"] == 0
    fitted = fit_targets(listing, outcomes["width"], outcomes["height"], recipe)
    candidates = Candidates(listing.keys, decoded.key_hashes, *columns, targets=lambda: fitted.by_size[0])
    if len(reference):
        contents = np.where(listing.contents != 0, listing.contents, outcomes["content"])
        is_trained = is_trained_on(reference, contents, candidates.pixels[:, 0, 0], listing.groups)
        candidates = replace(candidates, is_trained=is_trained & candidates.is_real)
    placement = place(candidates, recipe, is_like=is_like)
    warnings = [*dataset_warnings(listing, outcomes, placement, recipe), *fitted.cautions]
    if candidates.is_trained is not None:
        warnings += reference_warnings(listing.keys, candidates.is_trained, placement)
    for warning in warnings:
        progress.warn(warning)
    return placement, fitted.by_size


def _write_stamps(folder: Path, identities: Hashes, decoded: DecodedShards, placement: Placement) -> None:
    stamps.write(folder, stamps.of_outcomes(identities, decoded.outcomes, placement.copies.entries))


def _template(decoded: DecodedShards, decoders: build.Build, number: int) -> Manifest:
    listing, recipe, has_split = decoded.listing, decoded.recipe, decoded.listing.splits >= 0
    # A stray image beside the split folders makes no difference.
    has_own_splits = bool(has_split.any() and (has_split | (listing.labels < 0)).all())
    names = listing.sources, listing.classes
    return Manifest(
        recipe, recipe.sizes[number], decoders, *names, {}, Moments(0, (), ()), {}, {}, source_has_splits=has_own_splits
    )


def _contents(
    decoded: DecodedShards, placement: Placement, flags: Ints, targets: list[Targets], known: Reports
) -> Iterator[Contents]:
    """Yield the writer's `Contents` for each size."""
    listing, order, counted_rows = decoded.listing, final_order(decoded.sort_keys), placement.is_in_statistics
    for number, size in enumerate(decoded.recipe.sizes):

        def details(entries: Ints, number: int = number) -> Records:
            records, placeholders = decoded.details(entries, number), placement.placeholders[entries]
            records["flags"] |= flags[entries]
            records["flags"][placeholders] = PLACEHOLDER
            records["group"], records["named_group"] = (
                placement.groups[entries],
                listing.groups[entries] * ~placeholders,
            )
            return records

        def moments(number: int = number, size: Size = size) -> Moments:
            totals = total_sums(decoded.outcomes, counted_rows, number)
            return Moments.of(size, decoded.recipe, int(counted_rows.sum()), totals)

        rejects = reject_rows(listing.keys, decoded.outcomes, placement.copies)
        reports = replace(known, rejects=rejects, faults=listing.targets.fault_rows(listing.keys))
        columns = placement.splits, placement.labels, placement.placeholders, listing.keys, targets[number]
        yield Contents(order, *columns, details, moments, reports)
