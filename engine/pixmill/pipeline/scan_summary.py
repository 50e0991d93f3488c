"""Summarises a scan, for the user to check before any image is decoded."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pixmill.base.arrays import Ints
from pixmill.base.columns import sorted_distinct
from pixmill.base.display import counted, printable, quoted
from pixmill.pipeline.placement.fitting import fit_targets
from pixmill.settings.recipe import SPLITS, Recipe
from pixmill.sources.listing import Listing
from pixmill.sources.report import Reading, ScanReport
from pixmill.targets.fields import first_of, further_of

_MOST_READINGS, _MOST_CLASSES, _MOST_LABELS, _MOST_LETTERS = 4, 5, 4, 80


class Example(NamedTuple):
    """One entry as a user is shown it."""

    key: str
    split: str | None
    labels: tuple[str, ...]
    """Its class, those of its boxes or tags, its captions, or each `name=value`."""

    def __str__(self) -> str:
        counts = Counter(self.labels)
        names = [
            f"{count} of " * (count > 1) + quoted(name[:_MOST_LETTERS])
            for name, count in counts.most_common(_MOST_LABELS)
        ]
        return f"{quoted(self.key)}: {', '.join(names + ['...'] * (len(counts) > len(names))) or 'no label'}"


def examples_of(listing: Listing, splits: Ints, count: int) -> list[Example]:
    """Return about `count` entries from all over the listing, with at least one of each split."""
    rows: Ints = np.linspace(0, len(listing) - 1, min(count, len(listing))).astype(np.int64)
    lacking = [np.argmax(splits == split) for split in set(range(len(SPLITS))) - set(splits[rows].tolist())]
    rows = sorted_distinct(np.concatenate([rows, np.array(lacking if len(listing) else [], np.int64)]))
    names = (SPLITS[split] if split >= 0 else None for split in splits[rows])
    return [*map(Example, listing.keys[rows], names, _labels(listing.take(rows)))]


def _labels(listing: Listing) -> Iterator[tuple[str, ...]]:
    kind, names = listing.targets.kind, (*listing.classes, "")
    if kind.is_the_label or kind.follows_geometry:
        shown = listing.targets.shown_classes(listing.labels)
        return (tuple(names[label] for label in shown.item(row) if label >= 0) for row in range(len(listing)))
    alone = replace(listing, targets=first_of(listing.targets))
    unknown = np.zeros(len(listing), np.int64)  # Such targets do not depend on an image's size.
    overlays = map(fit_targets(alone, unknown, unknown, Recipe()).by_size[0].overlay, range(len(listing)))
    return (tuple("=".join(filter(None, (names[label], text))) for label, text in each.words) for each in overlays)


def reading_lines(readings: Sequence[Reading]) -> Iterator[str]:
    """Yield lines that say how the sources were read.

    Sources that were read alike share a line, and a table with two uses gets only one.
    """
    alike = defaultdict[tuple[str, tuple[str, ...]], list[str]](list)
    for reading in {(each.source, each.reader): each for each in readings}.values():
        alike[reading.reader, reading.reasons].append(printable(reading.source))
    for (reader, reasons), (first, *others) in list(alike.items())[:_MOST_READINGS]:
        more = f" and {len(others):,} more" if others else ""
        yield f"{first}{more}: read as {reader}, since it {' and '.join(reasons)}"
    if len(alike) > _MOST_READINGS:
        yield f"... and {counted(len(alike) - _MOST_READINGS, 'more reading')}"


def summarise_scan(listing: Listing, report: ScanReport) -> str:
    """Return a few lines on how the sources were read, with their splits, classes and examples."""
    lines = [*reading_lines(report.readings)]
    stated = np.bincount(listing.splits + 1, minlength=len(SPLITS) + 1).tolist()
    splits = [f"{name} {count:,}" for name, count in zip(SPLITS, stated[1:], strict=True) if count]
    lines.append(f"  splits: {', '.join(splits + [f'none stated for {stated[0]:,}'] * bool(stated[0])) or 'none'}")
    labels = listing.targets.shown_classes(listing.labels).values
    counts = np.bincount(labels[labels >= 0], minlength=len(listing.classes))
    classes = [
        f"{quoted(name)} {count:,}" for name, count in zip(listing.classes[:_MOST_CLASSES], counts, strict=False)
    ]
    classes += [f"and {len(counts) - _MOST_CLASSES:,} more"] * (len(counts) > _MOST_CLASSES)
    kind, bare = listing.targets.kind, np.count_nonzero(listing.labels < 0)
    classes += [f"no label for {bare:,}"] * bool(kind.is_the_label and bare)
    lines += [f"  {'classes' if kind.is_the_label else kind.plural}: {', '.join(classes)}"] * bool(classes)
    further = [f"{name} ({field.kind.plural})" for name, field in further_of(listing.targets).items()]
    lines += [f"  further fields: {', '.join(further)}"] * bool(further)
    return "\n".join([*lines, *(f"  {example}" for example in examples_of(listing, listing.splits, 2))])
