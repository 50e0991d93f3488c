"""`pixmill.inspect`, which reports what a conversion would make of the sources and writes nothing."""

import os
import time
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from pixmill.base.arrays import Ints
from pixmill.base.display import counted, printable
from pixmill.base.errors import SourceError
from pixmill.base.hashing import hash_texts
from pixmill.pipeline.api import Source, parse_inputs, parse_request
from pixmill.pipeline.execution.governor import affordable_workers
from pixmill.pipeline.lineage import Lineage
from pixmill.pipeline.listing import list_sources, recipe_for, recipe_of
from pixmill.pipeline.placement.fitting import fit_targets
from pixmill.pipeline.placement.place import Candidates, dictated_splits, place
from pixmill.pipeline.run_context import Sources
from pixmill.pipeline.scan_summary import Example, examples_of
from pixmill.pipeline.trial import Trial, decode_sample
from pixmill.settings.command import Command
from pixmill.settings.keywords import CONVERT, with_keywords
from pixmill.settings.options import RunOptions
from pixmill.settings.recipe import SPLITS, Recipe
from pixmill.sources.description.parts import with_roots
from pixmill.sources.description.syntax import to_yaml
from pixmill.sources.listing import Listing
from pixmill.sources.report import Reading, Unused
from pixmill.store.batches import wants_batches
from pixmill.store.manifest import count_classes
from pixmill.store.report import spelt
from pixmill.store.rows.storages import expected_bytes
from pixmill.store.transaction import output_bytes
from pixmill.system.machine import usable_cores
from pixmill.targets.kinds import FOUND_UNASKED

_EXAMPLES, _MOST_FILES = 5, 20
_START_SECONDS, _ROW_SECONDS, _WRITTEN_A_SECOND = 0.4, 20e-6, 500e6
"""What a run takes besides its scan and its decoding, on an ordinary machine with a solid-state disk."""


@dataclass(frozen=True)
class Inspection:
    """What `inspect` found in the sources.

    The counts are those before decoding: rejects lower them, and identical images move to one split.
    """

    readings: tuple[Reading, ...]
    """For each source and label table: the reader, its reasons, and the files that it used."""
    description: str
    """The YAML by which the sources are read. Python data has none."""
    task: str
    images: int
    splits: dict[str, int]
    stated: int
    """The number of images whose split the source gives. `--split` divides the others."""
    classes: tuple[str, ...]
    class_counts: dict[str, list[int]]
    """The count of each class in each split. With boxes, a class counts once for each box."""
    unlabelled: dict[str, int]
    examples: tuple[Example, ...]
    unused: tuple[Unused, ...]
    ignored: dict[str, int]
    missing: int
    """The table rows that have no file."""
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    sampled: int
    rejects: dict[str, str]
    """The key and cause of each sampled image that would be rejected."""
    profiles: int
    """The sampled images with a colour profile other than sRGB."""
    workers: int
    expected_seconds: float
    expected_bytes: int

    def __repr__(self) -> str:
        readers = ", ".join(dict.fromkeys(reading.reader for reading in self.readings))
        counts = f"{counted(len(self.classes), 'class', 'classes')}, {counted(len(self.warnings), 'warning')}"
        return f"<inspection: read as {readers}, to {self.task}: {self.splits}, {counts}>"

    def to_json(self) -> dict[str, Any]:
        facts: dict[str, Any] = _spelt(
            {
                **vars(self),
                "readings": [*map(_reading_json, self.readings)],
                "examples": [example._asdict() for example in self.examples],
                "unused": [*map(vars, self.unused)],
            }
        )
        return facts


def _reading_json(reading: Reading) -> dict[str, Any]:
    return {
        "source": os.fspath(reading.source),
        "reader": reading.reader,
        "reasons": reading.reasons,
        "files": sorted(reading.files)[:_MOST_FILES],
        "file_count": len(reading.files),
    }


def _spelt(value: Any) -> Any:
    if isinstance(value, dict):
        return {spelt(key): _spelt(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [*map(_spelt, value)]
    return spelt(value) if isinstance(value, str) else value


@with_keywords(CONVERT)
def inspect(source: Source, **keywords: Any) -> Inspection:
    """Read one source, or a list of them, as `convert` would with these keywords, and decode a small sample.

    Raises the `PixmillError` with which `convert` would stop before decoding.
    """
    began, inputs = time.monotonic(), parse_inputs(source, keywords)
    request, options = parse_request(keywords), RunOptions.of(**keywords)
    stack = ExitStack()
    try:
        sources = Sources(Command("inspect", inputs.sources, keywords), inputs, [*filter(None, [options.scratch])])
        if inputs.data:
            from pixmill.pipeline.fetching import Fetcher

            sources.fetcher = Fetcher(inputs, Path(stack.enter_context(TemporaryDirectory(dir=options.scratch))))
        lineage = Lineage.of(inputs.sources, request)
        listing, _, report = list_sources(sources, recipe_for(lineage.request, FOUND_UNASKED), lineage)
        scanned, recipe = time.monotonic() - began, recipe_of(lineage.request, listing)
        trial = decode_sample(listing, recipe)
    except OSError as error:
        raise SourceError(
            f"{printable(str(error.filename or (*inputs.sources, 'the data')[0]))}: {error.strerror or error}"
        ) from error
    finally:
        stack.close()
    size = _output_bytes(listing, recipe, trial, report.warnings)
    workers = affordable_workers(options.workers or usable_cores(), options.memory)
    work = len(listing) * (trial.seconds + _ROW_SECONDS) / min(workers, len(listing), usable_cores())
    splits, shown = _splits(listing, recipe), listing.targets.shown_classes(listing.labels)
    members = {name: splits == split for split, name in enumerate(SPLITS) if (splits == split).any()}
    is_bare = (shown.counts == 0) & bool(listing.classes or listing.targets.kind.is_the_label)
    return Inspection(
        readings=tuple(report.readings),
        description=to_yaml(with_roots(report.parts)) if report.parts else "",
        task=recipe.task,
        images=len(listing),
        splits={name: int(rows.sum()) for name, rows in members.items()},
        stated=int(np.count_nonzero(dictated_splits(listing.splits, recipe) >= 0)),
        classes=listing.classes,
        class_counts={
            name: list(count_classes(shown.values[rows[shown.owners]], listing.classes))
            for name, rows in members.items()
        },
        unlabelled={name: int(is_bare[rows].sum()) for name, rows in members.items()},
        examples=tuple(examples_of(listing, splits, _EXAMPLES)),
        unused=tuple(report.unused),
        ignored=dict(report.ignored.most_common()),
        missing=len(report.missing or ()),
        notes=tuple(report.notes),
        warnings=tuple(report.warnings),
        sampled=trial.tried,
        rejects={key: str(reject) for key, reject in trial.rejects.items()},
        profiles=trial.profiles,
        workers=workers,
        expected_seconds=_START_SECONDS + scanned + work + size / _WRITTEN_A_SECOND,
        expected_bytes=size,
    )


def _splits(listing: Listing, recipe: Recipe) -> Ints:
    """Return the split that each image gets if none is rejected and no two are identical."""
    hashes = hash_texts(listing.keys)
    digests, is_real = np.repeat(hashes, 2).reshape(-1, 1, 2), np.ones(len(listing), bool)
    candidates = Candidates(listing.keys, hashes, listing.labels, listing.splits, listing.groups, digests, is_real)
    unknown = np.zeros(len(listing), np.int64)
    return place(
        replace(candidates, targets=lambda: fit_targets(listing, unknown, unknown, recipe).by_size[0]), recipe
    ).splits


def _output_bytes(listing: Listing, recipe: Recipe, trial: Trial, warnings: list[str]) -> int:
    rows = expected_bytes(recipe, listing.sizes)
    if recipe.max_side or (recipe.pack and recipe.cuts_out):  # The files' sizes then say little.
        rows = [round(trial.row_bytes * len(listing))]
    return output_bytes(
        rows, wants_batches(recipe, len(listing), warnings.append), len(listing), len(listing.keys.blob)
    )
