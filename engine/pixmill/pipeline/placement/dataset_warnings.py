"""Warnings about a placed dataset, such as duplicates across splits or classes without images."""

from collections.abc import Iterator

import numpy as np

from pixmill.base.arrays import Hashes, Ints, Mask, Records
from pixmill.base.columns import TextColumn
from pixmill.base.display import counted, examples, quoted
from pixmill.base.faults import Fault
from pixmill.base.groups import mixed_groups
from pixmill.pipeline.decode.shards import pixel_digests
from pixmill.pipeline.placement.place import Placement
from pixmill.settings.recipe import DEFAULT_RATIOS, SPLITS, Recipe
from pixmill.sources.listing import Listing
from pixmill.store.manifest import count_classes


def dataset_warnings(listing: Listing, outcomes: Records, placement: Placement, recipe: Recipe) -> Iterator[str]:
    """Yield the warnings about a conversion's images, classes and splits."""
    yield from outcome_warnings(listing.keys, outcomes)
    yield from (_class_warnings if listing.targets.kind.is_the_label else _target_warnings)(listing, placement, recipe)
    is_good = outcomes["fault"] == 0
    pixels, named = pixel_digests(outcomes, recipe)[:, -1, 0] * is_good, listing.groups * is_good
    yield from leak_warnings(listing.keys, listing.labels, placement.splits, pixels, named)


def reference_warnings(keys: TextColumn, is_trained: Mask, placement: Placement) -> Iterator[str]:
    """Yield warnings about the images that the dataset named by `--like` has in train."""
    what = "that the dataset named by --like has in train"
    if len(rows := np.flatnonzero(is_trained & ((placement.splits < 0) | placement.placeholders))):
        yield f"left out {counted(len(rows), 'image')} {what}: {examples(keys[rows[:3]], len(rows))}"
    if len(rows := np.flatnonzero(is_trained & (placement.splits > 0) & ~placement.placeholders)):
        yield (
            f"the source's own val and test hold {counted(len(rows), 'image')} {what}: "
            f"{examples(keys[rows[:3]], len(rows))}"
        )


def outcome_warnings(keys: TextColumn, outcomes: Records) -> Iterator[str]:
    for fault in (Fault.NEEDS_HEIC, Fault.NEEDS_CODECS):
        if count := int(np.count_nonzero(outcomes["fault"] == fault)):
            yield f"{counted(count, 'file')} could not be read, each {fault.detail(0)}"
    if len(rows := np.flatnonzero(outcomes["unconverted"])):
        yield (
            f"kept the stored values of {counted(len(rows), 'image')} with a colour profile other than sRGB, as Pillow "
            f"and OpenCV do ({examples(keys[rows[:3]], len(rows))}); converting with --srgb gives the colours as shown"
        )
    flat = np.flatnonzero(outcomes["flat"])
    if len(flat):
        yield f"kept {counted(len(flat), 'image')} of one colour: {examples(keys[flat[:3]], len(flat))}"


def leak_warnings(keys: TextColumn, labels: Ints, splits: Ints, pixels: Hashes, named: Hashes) -> Iterator[str]:
    """Yield warnings about identical images with different labels, and about duplicates or groups across splits.

    `pixels` and `named` are each image's digest and named group, or 0 to leave it out.
    """
    for links, values, what in (
        (pixels, labels, "set of identical images has more than one label"),
        (pixels * (splits >= 0), splits, "set of identical images lies across splits that are fixed"),
        (named * (splits >= 0), splits, "named group lies across splits that are fixed"),
    ):
        first, second = mixed_groups(links, values)
        if len(first):
            pair = " and ".join(sorted(quoted(keys[int(index[0])]) for index in (first, second)))
            more = f" (and {len(first) - 1:,} more like it)" if len(first) > 1 else ""
            yield f"a {what}: {pair}{more}"


def _target_warnings(listing: Listing, placement: Placement, recipe: Recipe) -> Iterator[str]:
    shown, is_train = listing.targets.shown_classes(listing.labels), placement.is_in_statistics
    lacking = np.flatnonzero(np.equal(count_classes(shown.values[is_train[shown.owners]], listing.classes), 0))
    if len(lacking) and is_train.any():
        names = examples((listing.classes[number] for number in lacking), len(lacking))
        yield f"train has no {listing.targets.kind.noun} of {counted(len(lacking), 'class', 'classes')}: {names}"


def _class_warnings(listing: Listing, placement: Placement, recipe: Recipe) -> Iterator[str]:
    classes, labels = listing.classes, placement.labels
    if not classes:
        yield "found no classes, so every label is -1; pass the folder above the class folders, or a table as --labels"
        return
    counts = np.array([count_classes(labels[placement.splits == split], classes) for split in range(len(SPLITS))])
    is_empty = counts.sum(axis=0) == 0

    def names(chosen: Mask) -> str:
        numbers = np.flatnonzero(chosen)
        return f"{counted(len(numbers), 'class', 'classes')}: " + examples((classes[n] for n in numbers), len(numbers))

    if is_empty.any():
        yield f"there is no image, but an id is kept, for {names(is_empty)}"
    was_divided = recipe.split is not None or ((listing.splits < 0).all() and counts[0].any())
    for split, name in enumerate(SPLITS):
        lacking = (counts[split] == 0) & ~is_empty
        if counts[split].any() and lacking.any():
            yield f"{name} has no image of {names(lacking)}"
        elif was_divided and (recipe.split or DEFAULT_RATIOS)[split] and not (placement.splits == split).any():
            yield f"there is no {name} split: the images are too few, or in too few groups, to fill one"
