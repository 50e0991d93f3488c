"""One conversion from start to end: scan, produce, place, merge, publish."""

import math
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pixmill.columns import Array
from pixmill.display import byte_size, counted, printable
from pixmill.errors import RunError
from pixmill.imaging import build
from pixmill.options import Inputs, RunOptions
from pixmill.pipeline import finished, rejects, resume
from pixmill.pipeline.cautions import cautions
from pixmill.pipeline.governor import Governor, affordable_workers
from pixmill.pipeline.merge import Merger
from pixmill.pipeline.observer import Messages, Observer, Plan
from pixmill.pipeline.order import sort_keys
from pixmill.pipeline.place import place
from pixmill.pipeline.pool import Pool
from pixmill.pipeline.produce import Producer
from pixmill.pipeline.publish import describe
from pixmill.pipeline.selection import select
from pixmill.pipeline.shards import gaps, outcome_dtype, rows_kind, stored_order
from pixmill.pipeline.summary import Summary
from pixmill.pipeline.windows import ShardRows
from pixmill.pipeline.worker import Job
from pixmill.pipeline.workspace import Workspace, check_output
from pixmill.recipe import Recipe, size_name
from pixmill.sources.listing import Listing
from pixmill.sources.scan import check_sources, scan
from pixmill.store.cifar.writer import TRAIN_BATCHES, plan_batches
from pixmill.store.files import FileSet
from pixmill.store.manifest import Manifest
from pixmill.store.report import csv_blocks
from pixmill.store.split import DETAIL

CIFAR_BY_DEFAULT_UP_TO = 16 << 30


def run_conversion(inputs: Inputs, out: Path, recipe: Recipe, options: RunOptions, observer: Observer) -> Summary:
    check_output(out, [Path(source) for source in check_sources(inputs.sources)])
    workers = affordable_workers(options.workers, options.memory)
    with (
        _plain_errors(out),
        Workspace(out, options.scratch) as space,
        Pool(workers) as pool,
        Governor(options.memory, workers, pool.pids) as governor,
    ):
        return _Run(recipe, options, space, pool, governor, Messages(observer)).convert(inputs)


@contextmanager
def _plain_errors(out: Path) -> Iterator[None]:
    kept = "Finished shards are kept: mend this, then run the same command to continue"
    try:
        yield
    except OSError as error:
        raise RunError(f"{printable(str(error.filename or out))}: {error.strerror or error}. {kept}") from error
    except MemoryError as error:
        raise RunError(f"{printable(out)}: the machine ran out of memory. {kept}") from error


class _Run:
    def __init__(
        self, recipe: Recipe, options: RunOptions, space: Workspace, pool: Pool, governor: Governor, messages: Messages
    ) -> None:
        self._recipe, self._options, self._space = recipe, options, space
        self._pool, self._governor, self._messages = pool, governor, messages
        self._workers = governor.allowed
        self._decoders = build.choose(recipe)

    def convert(self, inputs: Inputs) -> Summary:
        started = time.monotonic()
        recipe, options, space, messages = self._recipe, self._options, self._space, self._messages
        if space.datasets() and not options.restart:
            raise RunError(f"{printable(space.out)}: holds a dataset already; pass --restart to replace it")
        if self._workers < options.workers:
            messages.warn(f"--memory {byte_size(options.memory)} has room for {counted(self._workers, 'worker')}")
        outputs = [space.out, *filter(None, [options.scratch])]
        listing, findings = scan(inputs.sources, recipe, outputs, inputs.labels, inputs.label_map, space.folder)
        listing = select(listing, recipe, findings)
        for note in findings.notes:
            messages.note(note)
        for warning in findings.warnings:
            messages.warn(warning)
        listing = resume.adopt_or_begin(space, listing, resume.settings_of(recipe, self._decoders), options.restart)
        order = sort_keys(listing, recipe)

        outcomes, decoded = self._produce(listing, order)
        placement = place(listing, outcomes, recipe)
        for warning in cautions(listing, outcomes, placement, recipe):
            messages.warn(warning)
        datasets = self._stage(Merger(listing, outcomes, placement, stored_order(order)), order)
        space.publish()

        self._governor.sample()
        peak, ignored = self._governor.peak, dict(findings.ignored.most_common())
        if peak > options.memory:
            messages.warn(f"memory peaked at {byte_size(peak)}, above --memory {byte_size(options.memory)}")
        seconds = time.monotonic() - started
        return Summary(space.out, datasets, decoded, ignored, tuple(messages.warnings), seconds, peak, self._workers)

    def _produce(self, listing: Listing, order: Array) -> tuple[Array, int]:
        """Decode what no earlier run has. Returns all outcomes, and how many images were decoded now."""
        recipe, scratch, total = self._recipe, self._space.scratch, len(listing)
        shards = finished.keep_sound_shards(scratch, recipe, order)
        done = earlier = sum(span.length for span in shards)
        self._announce(listing, earlier)
        faults, allowed = finished.count_rejects(scratch, shards, recipe), self._options.max_rejects.allowed(total)
        spare = self._governor.spare(self._workers)
        job = Job(recipe, tuple(self._decoders), scratch, self._options.image_seconds, spare, self._workers)
        self._advance("decode", done, total)
        producer = Producer(job, listing, order, self._pool, self._governor, self._messages)
        for images, bad in producer.run(gaps(shards, total)):
            done, faults = done + images, faults + bad
            self._advance("decode", done, total)
            if faults > allowed:
                break
        self._governor.sample()
        self._pool.close()
        outcomes = finished.gather_outcomes(scratch, recipe, total)
        if outcomes["fault"].all():
            message = f"no image could be kept, of {total:,}. {rejects.common_ground(listing, outcomes)}"
            self._space.clear()
            raise RunError(message)
        if faults > allowed:
            raise RunError(
                f"{counted(faults, 'image')} of the first {done:,} were rejected, and the limit is "
                f"{allowed:,}. {rejects.common_ground(listing, outcomes)}. Mend the source and pass --restart, "
                "or raise --max-rejects to continue from the finished shards"
            )
        return outcomes, total - earlier

    def _announce(self, listing: Listing, earlier: int) -> None:
        """Say what is to come, and stop if the disk cannot hold it."""
        recipe, total = self._recipe, len(listing)
        output = 1 << 20
        for size, shape in zip(recipe.sizes, recipe.shapes, strict=True):
            copies = 2 if self._writes_cifar(total, shape) else 1
            output += copies * (total * (math.prod(shape) + 8) + len(listing.keys.blob)) + total * (DETAIL.itemsize + 8)
            if copies == 1 and recipe.format is None:
                self._messages.warn(
                    f"the rows of size {size_name(size)} pass {byte_size(CIFAR_BY_DEFAULT_UP_TO)}, so no CIFAR "
                    "batches are written; pass --format npy,cifar to have them"
                )
        per_outcome = outcome_dtype(recipe).itemsize
        scratch = (total - earlier) * (recipe.row_bytes + per_outcome) + total * per_outcome
        plan = Plan(
            total, len(listing.classes), output, scratch, self._workers, self._options.memory, (*self._decoders,)
        )
        self._messages.observer.planned(plan)
        shutil.rmtree(self._space.staged, ignore_errors=True)
        self._space.check_room(output, scratch)
        if earlier:
            self._messages.note(f"continuing an interrupted run, which had finished {counted(earlier, 'image')}")

    def _writes_cifar(self, images: int, shape: tuple[int, int, int]) -> bool:
        chosen = self._recipe.format
        return "cifar" in chosen if chosen else images * math.prod(shape) <= CIFAR_BY_DEFAULT_UP_TO

    def _stage(self, merger: Merger, order: Array) -> dict[Path, Manifest]:
        """Write the dataset of each size into the staging folder."""
        recipe, space, listing = self._recipe, self._space, merger.listing
        splits, reasons = merger.split_infos(), rejects.count_reasons(merger.outcomes, merger.placement)
        datasets, done = {}, 0
        for number, (size, shape) in enumerate(zip(recipe.sizes, recipe.shapes, strict=True)):
            name = size_name(size) if len(recipe.sizes) > 1 else ""
            cifar = self._writes_cifar(len(listing), shape)
            for split, info in splits.items():
                count = len(plan_batches(split, info.rows, math.prod(shape)))
                if cifar and count > (TRAIN_BATCHES if split == "train" else 1):
                    self._messages.warn(f"{split} is cut into {count} CIFAR batches, so that none passes 1 GiB")
            rows = ShardRows(space.scratch, rows_kind(number), shape, self._governor.spare(0))
            rows.compact(order)
            with FileSet(space.staged / name) as files:
                for count in merger.write(files, rows, number, shape, cifar):
                    done += count
                    self._advance("merge", done, len(listing) * len(recipe.sizes))
                moments = merger.moments(number, shape)
                manifest = Manifest(
                    recipe, size, self._decoders, listing.sources, listing.classes, splits, moments, reasons, {}
                )
                report = csv_blocks(rejects.HEADER, rejects.reject_rows(listing, merger.outcomes, merger.placement))
                datasets[space.out / name] = describe(files, manifest, report)
        return datasets

    def _advance(self, stage: str, done: int, total: int) -> None:
        self._messages.observer.advanced(stage, done, total, self._governor.current)
