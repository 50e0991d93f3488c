"""What a user should hear about a placed dataset before training on it."""

from collections.abc import Iterator

import numpy as np

from pixmill.columns import Array
from pixmill.display import counted, examples, quoted
from pixmill.faults import Fault
from pixmill.pipeline.groups import mixed_groups
from pixmill.pipeline.place import Placement
from pixmill.recipe import DEFAULT_RATIOS, SPLITS, Recipe
from pixmill.sources.listing import Listing


def cautions(listing: Listing, outcomes: Array, placement: Placement, recipe: Recipe) -> Iterator[str]:
    labels, splits = listing.entries["label"], placement.splits
    kept = (splits >= 0) & ~placement.placeholders
    if heic := int(np.count_nonzero(outcomes["fault"] == Fault.NEEDS_HEIC)):
        yield f"{counted(heic, 'image')} could not be read, being {Fault.NEEDS_HEIC.detail(0)}"
    flat = np.flatnonzero(outcomes["flat"] & kept)
    if len(flat):
        yield f"kept {counted(len(flat), 'image')} of one colour: {examples(listing.keys[flat[:3]], len(flat))}"
    yield from _class_cautions(listing, placement, recipe)

    pixels = np.where(outcomes["fault"] == 0, outcomes["pixels"][:, -1, 0], 0)
    for links, values, what in (
        (pixels, labels, "set of identical images has more than one label"),
        (np.where(kept, pixels, 0), splits, "set of identical images lies across the source's own splits"),
        (np.where(kept, listing.entries["group"], 0), splits, "named group lies across the source's own splits"),
    ):
        first, second = mixed_groups(links, values)
        if len(first):
            pair = " and ".join(sorted(quoted(listing.keys[int(index[0])]) for index in (first, second)))
            more = f" (and {len(first) - 1:,} more like it)" if len(first) > 1 else ""
            yield f"a {what}: {pair}{more}"


def class_counts(labels: Array, classes: int) -> Array:
    return np.bincount(labels + 1, minlength=classes + 1)[1:]


def _class_cautions(listing: Listing, placement: Placement, recipe: Recipe) -> Iterator[str]:
    classes, labels = listing.classes, placement.labels
    if not classes:
        yield "found no classes, so every label is -1"
        return
    counts = np.array([class_counts(labels[placement.splits == split], len(classes)) for split in range(len(SPLITS))])
    is_empty = counts.sum(axis=0) == 0

    def names(chosen: Array) -> str:
        numbers = np.flatnonzero(chosen)
        return f"{counted(len(numbers), 'class', 'classes')}: " + examples((classes[n] for n in numbers), len(numbers))

    if is_empty.any():
        yield f"there is no image, but an id is kept, for {names(is_empty)}"
    was_divided = recipe.split is not None or (listing.entries["split"] < 0).all()
    for split, name in enumerate(SPLITS):
        lacking = (counts[split] == 0) & ~is_empty
        if counts[split].any() and lacking.any():
            yield f"{name} has no image of {names(lacking)}"
        elif was_divided and (recipe.split or DEFAULT_RATIOS)[split] and not (placement.splits == split).any():
            yield f"there is no {name} split: the images are too few, or in too few groups, to fill one"
