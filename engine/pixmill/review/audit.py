"""`pixmill.audit`, which runs the checks and searches and writes their reports."""

import math
import os
from collections.abc import Iterator
from dataclasses import fields, replace
from operator import attrgetter
from pathlib import Path

import numpy as np

from pixmill.base.display import counted, printable
from pixmill.base.errors import RunError, UsageError
from pixmill.base.observer import Observer
from pixmill.review.checklist import run_checks
from pixmill.review.dataset_statistics import dataset_statistics
from pixmill.review.duplicates import choose_duplicates, find_clusters
from pixmill.review.embedding import DEFAULT_MODEL, Embedder
from pixmill.review.findings import Finding, gather
from pixmill.review.likeness import ALIKE
from pixmill.review.mislabels import LEAST_IMAGES, Doubts, rank_labels
from pixmill.review.outputs import OutputChoice, plan_outputs
from pixmill.review.page import render_page
from pixmill.review.result import MOST_LISTED, Audit, RankedLabel
from pixmill.review.rows import AllRows
from pixmill.review.survey import survey
from pixmill.review.suspects import find_suspects
from pixmill.settings.recipe import SPLITS
from pixmill.settings.values import check_number
from pixmill.store.consistent_reads import read_manifests
from pixmill.store.manifest import datasets_in
from pixmill.store.report import csv_blocks
from pixmill.store.verify import verify
from pixmill.system.machine import private_memory


def audit(
    path: str | os.PathLike[str],
    *,
    check_labels: bool = False,
    model: str | os.PathLike[str] | None = None,
    likeness: float = ALIKE,
    html: OutputChoice = True,
    csv: OutputChoice = True,
    observer: Observer | None = None,
) -> Audit:
    """Check a dataset, or CIFAR files, and look for duplicates and suspect images. Nothing in it changes.

    `check_labels` also looks for wrong labels, with a pretrained ResNet-18; `model` does so with another timm model.
    `likeness` is the least that near duplicates have; with 1, only exact ones count.
    `html` and `csv` each take a path, or False for no file. By default both are written beside the dataset.
    """
    observer = observer or Observer()
    likeness = check_number("--likeness", likeness, 0.7, 1)
    rows = AllRows(_largest_size(Path(path).expanduser(), observer))
    page, table = plan_outputs(rows.path, rows.manifest, html, csv)
    if (check_labels or model) and not rows.kind.is_the_label:
        advice = "convert with --crops, and audit that" if rows.kind.label_serves else "each image needs one class"
        raise UsageError(f"{printable(path)}: has {rows.kind.plural}; to check their labels, {advice}")
    if (check_labels or model) and rows.deep and not rows.deep.is_picture:
        raise UsageError(
            f"{printable(path)}: has {rows.deep}, and the model that checks labels needs 8-bit colour; leave out "
            "--check-labels and --model, or audit a conversion without --dtype and --channels"
        )
    embedder = Embedder(model or DEFAULT_MODEL) if check_labels or model else None
    try:
        result, doubts = _examine(rows, likeness, embedder, observer)
    except OSError as error:
        raise RunError(
            f"{printable(str(error.filename or path))}: the audit failed ({error.strerror or error})"
        ) from error
    if table:
        header = [field.name for field in fields(Finding)]
        result = replace(result, csv=table.write(csv_blocks(header, map(attrgetter(*header), result.findings))))
    if page:
        result = replace(result, html=page.write([render_page(result, rows, doubts).encode()]))
    return result


def _largest_size(path: Path, observer: Observer) -> Path:
    """Return the folder of the largest size.

    All sizes share their keys, labels and splits, so one audit covers them.
    """
    if not path.is_dir() or datasets_in(path) in ([], [path]):
        return path
    manifests = read_manifests(path)
    largest = max(manifests, key=lambda folder: math.prod(manifests[folder].size))
    observer.noted(f"auditing the largest size, {printable(largest)}")
    return largest


def _examine(
    rows: AllRows, likeness: float, embedder: Embedder | None, observer: Observer
) -> tuple[Audit, Doubts | None]:
    def advance(stage: str, done: int, total: int) -> None:
        observer.advanced(stage, done, total, private_memory(os.getpid()))

    seen = survey(rows, advance)
    verdict = verify(rows.path) if rows.manifest.files else None
    faults, notes = find_suspects(seen.traits, rows.original, math.prod(rows.manifest.size))
    clusters = find_clusters(rows, seen, likeness, advance)
    suspect, doubts = faults >= 0, None
    if embedder:
        doubts = rank_labels(rows, clusters.roots, embedder, advance)
        if doubts is not None:
            suspect[doubts.rows[doubts.confident]] = True
            suspect[doubts.outvoted(rows.labels, clusters.roots)] = True
        notes += _unchecked_notes(rows, doubts)
    copies = choose_duplicates(rows, seen, clusters, likeness, suspect)
    findings = gather(rows, faults, seen.traits["brightness"], copies, doubts)
    if added := int((rows.counted & ~rows.original).sum()):
        notes.append(f"{counted(added, 'augmented copy is', 'augmented copies are')} counted, but not searched")
    result = Audit(
        path=rows.path,
        checks=run_checks(rows, seen, verdict, findings.counts["leak"]),
        findings=findings,
        facts=dataset_statistics(rows, seen),
        model=embedder.name if embedder else None,
        label_ranking=tuple(_ranking(rows, doubts)) if doubts else (),
        notes=tuple(notes),
    )
    return result, doubts


def _unchecked_notes(rows: AllRows, doubts: Doubts | None) -> list[str]:
    if doubts is None:
        return [f"no label was checked: that takes two classes of {LEAST_IMAGES} images or more"]
    left = np.count_nonzero(rows.original & (rows.labels >= 0)) - len(doubts.rows)
    reason = f"a class needs {LEAST_IMAGES} images, in more than one group"
    return [f"{counted(int(left), 'label was', 'labels were')} not checked: {reason}"] if left else []


def _ranking(rows: AllRows, doubts: Doubts) -> Iterator[RankedLabel]:
    confident = doubts.confident
    for place, row in enumerate(doubts.rows[: min(MOST_LISTED, math.ceil(len(doubts.rows) / 10))]):
        own, rival = (round(float(chances[place]), 4) for chances in (doubts.own_chances, doubts.rival_chances))
        label, other = rows.class_name(rows.labels[row]), rows.class_name(doubts.rivals[place])
        yield RankedLabel(rows.keys[row], SPLITS[rows.splits[row]], label, own, other, rival, bool(confident[place]))
