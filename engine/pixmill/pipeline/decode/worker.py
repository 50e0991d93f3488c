"""The code that runs in a worker process: it decodes one shard and writes the shard's files."""

import gc
import socket
import uuid
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from pixmill.base.arrays import Hashes, Pixels
from pixmill.base.faults import MISFITS, Fault, Rejected
from pixmill.imaging.boxes import read_header
from pixmill.imaging.evidence import Evidence, collecting
from pixmill.imaging.profiles import foreign_profile
from pixmill.pipeline.decode import measure
from pixmill.pipeline.decode.field_writers import FieldFiller
from pixmill.pipeline.decode.order import stored_order
from pixmill.pipeline.decode.pixel_settings import store_evidence
from pixmill.pipeline.decode.row_writers import Filler, filler_for
from pixmill.pipeline.decode.shards import DRAFT_SUFFIX, OUTCOMES, Span, count_failures, outcome_dtype, rows_kind
from pixmill.pipeline.execution.admission import Admission
from pixmill.settings.recipe import Recipe, Size
from pixmill.sources.listing import Listing
from pixmill.store.npy import create_map
from pixmill.store.rows.storages import layers_of
from pixmill.system.files import retry_while_held
from pixmill.system.processes import set_cpu_deadline

FLIGHT = "flight"
"""A shard's file that holds the position of the image being decoded, or -1. It outlives a crash."""


@dataclass(frozen=True)
class DecodeJob:
    """The settings that all shards of a run share."""

    recipe: Recipe
    decoders: tuple[tuple[str, str], ...]
    """The name and version of each decoder."""
    scratch: Path
    image_seconds: float
    decode_memory: int
    workers: int


@dataclass(frozen=True)
class ShardTask:
    """Everything that a worker needs to decode one shard."""

    job: DecodeJob
    span: Span
    listing: Listing
    order: Hashes
    """The entries' sort keys."""
    culprits: dict[int, Fault]
    """Entries that must not be decoded, by their position in the shard."""
    is_trial: bool = False
    """A trial only shows whether the worker survives, and keeps no files."""


@dataclass(frozen=True)
class ShardReport:
    """A finished shard's number of rejects, and the most memory that an image has needed in its worker."""

    rejects: int
    largest_need: int


def decode_shard(task: ShardTask) -> ShardReport:
    """Decode one shard and write its files.

    It is idempotent: files appear whole, by rename, and any two attempts give the same bytes.
    """
    job, span = task.job, task.span
    kinds = [*map(rows_kind, range(len(layers_of(job.recipe)))), OUTCOMES]
    attempt = uuid.uuid4().hex
    drafts = [span.file(job.scratch, kind).with_suffix(f".{attempt}{DRAFT_SUFFIX}") for kind in kinds]
    try:
        with collecting() as evidence:
            report = _fill(task, drafts, evidence)
        gc.collect()  # This ends the drafts' maps too, which some systems want before a rename.
        if not task.is_trial:
            for draft, kind in zip(drafts, kinds, strict=True):
                retry_while_held(draft.replace, span.file(job.scratch, kind))
    finally:
        for path in (*drafts, span.file(job.scratch, FLIGHT)):
            with suppress(FileNotFoundError, PermissionError):  # An error's traceback may still hold its map.
                path.unlink()
    return report


@lru_cache(maxsize=1)
def _tools(job: DecodeJob) -> tuple[Filler, Admission]:
    admission = Admission(job.scratch / f"memory.{socket.gethostname()}.lock", job.decode_memory, job.workers)
    return filler_for(job.recipe, dict(job.decoders), admission.reserve), admission


def _fill(task: ShardTask, drafts: list[Path], evidence: list[Evidence]) -> ShardReport:
    job, count = task.job, task.span.length
    filler, admission = _tools(job)
    fields, salts = FieldFiller(job.recipe, drafts, count), task.listing.salts.tolist()
    readers = [task.listing.read(), *(stated.read() for stated in task.listing.pixel_fields.values())]
    filler.begin(drafts[: -1 - fields.layers], count)
    outcomes = create_map(drafts[-1], outcome_dtype(job.recipe), (count,))
    flight = create_map(task.span.file(job.scratch, FLIGHT), np.int64, (1,)).data
    flight[0] = -1
    slots, minds_profiles = np.argsort(stored_order(task.order)), not (job.recipe.srgb or job.recipe.deep)
    contents, widths, heights = [0] * count, [0] * count, [0] * count  # A list takes an item faster than an array.
    for index, (slot, content, *partners) in enumerate(zip(slots.tolist(), *readers, strict=True)):
        try:
            if isinstance(content, Rejected):
                raise content
            contents[index] = measure.content_digest(content) ^ salts[index]
            for partner in partners:
                if isinstance(partner, Rejected):
                    raise partner
            if index in task.culprits:
                raise Rejected(task.culprits[index])
            flight[0] = index
            set_cpu_deadline(job.image_seconds)
            widths[index], heights[index] = size = _add(filler, slot, content, job.recipe)
            if partners:
                outcomes["remark"][index] = fields.add(slot, partners, content, size)
            if minds_profiles and isinstance(content, bytes) and foreign_profile(content):
                outcomes["unconverted"][index] = True
        except Rejected as reject:
            outcomes["fault"][index], outcomes["note"][index] = reject.fault, min(reject.note, (1 << 63) - 1)
            filler.add_placeholder(slot)
        finally:
            flight[0] = -1
            set_cpu_deadline(0)
            admission.release()
        if evidence:
            store_evidence(outcomes, index, evidence)
            evidence.clear()
    outcomes["content"], outcomes["width"], outcomes["height"] = np.array(contents, np.uint64), widths, heights
    filler.finish(outcomes, slots)
    fields.finish(outcomes, slots)
    outcomes["flat"] = measure.is_flat(outcomes, job.recipe)
    return ShardReport(count_failures(outcomes), admission.largest)


def _add(filler: Filler, slot: int, content: bytes | Pixels, recipe: Recipe) -> Size:
    try:
        size = filler.add(slot, content)
    except Rejected as reject:
        # These faults stop the run, which an image that is to be left out anyway must not do.
        if reject.fault in (Fault.OFF_SCALE, Fault.INVISIBLE, *MISFITS) and (header := read_header(content)):
            _check_sides(header[0], recipe)
        raise
    if recipe.min_size or recipe.max_aspect:
        _check_sides(size, recipe)
    return size


def _check_sides(size: Size, recipe: Recipe) -> None:
    shorter, longer = sorted(size)
    if recipe.min_size and shorter < recipe.min_size:
        raise Rejected(Fault.TOO_SMALL, shorter)
    if recipe.max_aspect and longer > recipe.max_aspect * shorter:
        raise Rejected(Fault.TOO_OBLONG)
