"""Stops a run that has rejected too many images, and summarises what the rejects have in common."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pixmill.base import formats
from pixmill.base.arrays import Ints, Mask, Records
from pixmill.base.columns import TextColumn, decode
from pixmill.base.display import examples, printable, quoted
from pixmill.base.errors import RunError
from pixmill.base.faults import UNCOUNTED_FAULTS, Fault
from pixmill.pipeline.decode.shards import count_failures
from pixmill.settings.recipe import MAX_PIXELS, SPLITS, Recipe
from pixmill.settings.values import RejectLimit
from pixmill.sources.listing import Listing

_SAMPLE = 20_000
_SIZEABLE = 5
"""Fewer rejects than this never fail a run by their share: one bad file may be all that an append or a class has."""
_FAILED = "too-many-rejects"
"""An empty file among the shards of a run that `check_losses` has stopped."""


def accepts_rejects(scratch: Path, limit: RejectLimit) -> bool:
    """Return whether this run sets a limit to accept what `check_losses` refused. It then retries no reject."""
    return limit != RejectLimit() and (scratch / _FAILED).exists()


def check_losses(
    listing: Listing, outcomes: Records, recipe: Recipe, limit: RejectLimit, scratch: Path, known: Mask | None = None
) -> None:
    """Raise `RunError` if most images were rejected, or all those of a class, a split or a source.

    Images that the recipe leaves out on purpose do not count, nor do the `known`, which an earlier run rejected.
    A `limit` that the user has set accepts any result within it.
    """
    wanted = [Fault.TOO_SMALL, Fault.TOO_OBLONG, *[Fault.TOO_MANY_PIXELS] * (recipe.max_pixels < MAX_PIXELS)]
    is_kept = outcomes["fault"] == 0
    is_lost = ~is_kept & ~np.isin(outcomes["fault"], wanted) & (True if known is None else ~known)
    lost, kept = int(is_lost.sum()), int(is_kept.sum())
    if lost < _SIZEABLE or (limit != RejectLimit() and lost <= limit.allowed(len(listing))):
        return
    shown, entries = listing.targets.shown_classes(listing.labels), np.arange(len(listing))
    problems = [f"{lost:,} of {len(listing):,} images were rejected"]
    for noun, names, owners, numbers in (
        ("class", listing.classes, shown.owners, shown.values),
        ("split", SPLITS, entries, listing.splits),
        ("source", listing.sources, entries, listing.source_ids),
    ):
        if emptied := _emptied(names, numbers[is_lost[owners]], numbers[is_kept[owners]]):
            problems.append(f"no image is left of the {noun} {examples(emptied, len(emptied))}")
    if lost > kept or problems[1:]:
        # Files that the recipe leaves out can count toward the limit too, and the advice must cover them.
        enough = max(lost, count_failures(outcomes))
        (scratch / _FAILED).touch()
        raise RunError(
            f"{', and '.join(problems[:2])}. {describe_rejects(listing.keys, outcomes, is_lost)}. "
            f"Fix the source and pass --restart, or accept the result: the same command with --max-rejects {enough} "
            f"(in Python, max_rejects={enough}) finishes from the images that are decoded already"
        )


def _emptied(names: Sequence[str], lost: Ints, kept: Ints) -> list[str]:
    """Return the names whose number is frequent in `lost` and absent from `kept`."""
    losses, survivors = (np.bincount(each[each >= 0], minlength=len(names))[: len(names)] for each in (lost, kept))
    return [names[number] for number in np.flatnonzero((losses >= _SIZEABLE) & (survivors == 0)).tolist()]


def describe_rejects(keys: TextColumn, outcomes: Records, among: Mask | None = None) -> str:
    """Say what most rejects share: a fault, and where it is so, an extension and a folder."""
    if among is None:
        among = ~np.isin(outcomes["fault"], UNCOUNTED_FAULTS) if count_failures(outcomes) else outcomes["fault"] != 0
    faulty = np.flatnonzero(among)
    fault = Fault(int(np.bincount(outcomes["fault"][faulty]).argmax()))
    alike = faulty[outcomes["fault"][faulty] == fault]
    detail = fault.detail(int(outcomes["note"][alike[0]]))
    facts = [f"{len(alike):,} of them: {fault.reason} ({detail}), such as {quoted(keys[alike[0]])}"]
    sample = list(keys[faulty[:: -(-len(faulty) // _SAMPLE)]].iter_raw())
    for phrase, values in (
        ("end in .{}", map(formats.extension, sample)),
        ("lie in {}/", (key.rpartition(b"/")[0] for key in sample)),
    ):
        value, count = Counter(values).most_common(1)[0]
        if value and 2 * count > len(sample) > 1:
            facts.append(f"{count / len(sample):.0%} {phrase.format(printable(decode(value)))}")
    return "; ".join(facts)
